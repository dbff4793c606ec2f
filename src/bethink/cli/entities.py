"""The verbs on who and what there is, and on what happened."""

from typing import Annotated

import typer

from bethink import Entity, Event, Memory
from bethink.cli import output
from bethink.cli.options import FilterOptions
from bethink.cli.output import Reply, counted

Name = Annotated[str, typer.Argument(help="As `bethink entities` lists it.")]


def events(
    memory: Memory,
    options: FilterOptions,
    entity: Annotated[str | None, typer.Argument(help="Only those of this one.")] = None,
) -> Reply:
    """List what happened, in order. Here --since and --until are about when it happened."""
    found = memory.events(entity, **options.keywords())
    return Reply(found, output.columns(map(_event, found)), [] if found else ["No events found."])


def entities(
    memory: Memory,
    name: Annotated[str | None, typer.Argument(help="Only those that it may mean.")] = None,
    proposals: Annotated[
        bool, typer.Option("--proposals", help="List the pairs that may be one.")
    ] = False,
) -> Reply:
    """List the people and things that memory knows of."""
    if proposals:
        pairs = memory.proposals()
        rows = ([each.first, each.second, f"{each.bits:.1f} bits"] for each in pairs)
        advice = "Accept one with `bethink merge`, or refuse it with `bethink split`."
        return Reply(pairs, output.columns(rows), [advice if pairs else "No proposals."])
    found = memory.entities(name)
    return Reply(
        found, output.columns(map(_entity, found)), [] if found else ["No entities found."]
    )


def merge(memory: Memory, first: Name, second: Name) -> Reply:
    """Say that two names are one entity."""
    entity = memory.merge(first, second)
    return Reply(entity, f"{entity.name} is also {', '.join(entity.aliases)}.")


def split(memory: Memory, first: Name, second: Name) -> Reply:
    """Say that two names are not one entity."""
    memory.split(first, second)
    return Reply([*memory.entities(first), *memory.entities(second)], f"{first} is not {second}.")


def _event(event: Event) -> list[str]:
    days = " to ".join(dict.fromkeys(map(str, (event.first_day, event.last_day))))
    doubt = f" (may be {' or '.join(event.ambiguous)})" if event.ambiguous else ""
    told = f"{event.agent} {event.action} {event.patient}{doubt}"
    return [days if event.first_day else f"told {event.said_at:%Y-%m-%d}", f"[{event.seq}]", told]


def _entity(entity: Entity) -> list[str]:
    notes = [f"also {', '.join(entity.aliases)}"] * bool(entity.aliases)
    notes += [f"may be {' or '.join(entity.candidates)}"] * bool(entity.candidates)
    return [entity.name, counted(entity.mentions, "message"), "; ".join(notes)]

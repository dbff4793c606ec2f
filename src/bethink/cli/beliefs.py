"""The verbs that show, explain and state beliefs."""

from typing import Annotated

import typer

from bethink import Belief, Delta, Entity, Event, Memory
from bethink.cli import output
from bethink.cli.app import AsOf, FilterOptions
from bethink.cli.messages import settled
from bethink.cli.output import Reply, counted

# MERGED cli/beliefs: The verbs that show, explain and state beliefs.

EntityArgument = Annotated[str, typer.Argument(help="A name, or user for an unnamed user.")]
Attribute = Annotated[str, typer.Argument(help="Such as employer or lives_in.")]


def beliefs(
    memory: Memory,
    entity: Annotated[str | None, typer.Argument(help="Only this one's.")] = None,
    about: Annotated[str | None, typer.Option(help="Only those that bear on a query.")] = None,
    as_of: AsOf = None,
    known_at: Annotated[str | None, typer.Option(help="As the store had them then.")] = None,
    min_probability: Annotated[float, typer.Option(help="Leave out what is less likely.")] = 0.5,
) -> Reply:
    """List what is believed, and how firmly."""
    found = memory.beliefs(
        entity, about=about, as_of=as_of, known_at=known_at, min_probability=min_probability
    )
    note = "No beliefs found. `bethink entities` lists names; --min-probability 0 shows faint ones."
    return Reply(found, output.columns(map(_row, found)), [] if found else [note])


def why(memory: Memory, entity: EntityArgument, attribute: Attribute) -> Reply:
    """Show the steps by which a belief came to be, each with its surprise and its quote."""
    deltas = memory.history(entity, attribute)
    note = f"Nothing was heard of that. `bethink beliefs` lists {entity}'s attributes."
    return Reply(deltas, "\n".join(map(_step, deltas)), [] if deltas else [note])


def conflicts(
    memory: Memory,
    as_of: AsOf = None,
    resolved: Annotated[bool, typer.Option("--resolved", help="List closed ones too.")] = False,
) -> Reply:
    """List the rival values that are plausible together."""
    found, lines = memory.conflicts(as_of=as_of, resolved=resolved), []
    for conflict in found:
        rivals = " or ".join(
            f"{b.value} ({b.probability:.0%}) {_cited(b)}" for b in conflict.beliefs
        )
        by = conflict.resolved_by
        state = f"resolved {by.at:%Y-%m-%d} [{by.evidence.seq}]" if by else "open"
        lines.append(
            [conflict.entity, conflict.attribute, f"{conflict.since:%Y-%m-%d}", state, rivals]
        )
    advice = "To settle one: bethink observe ENTITY ATTRIBUTE VALUE --kind resolution"
    return Reply(found, output.columns(lines), [advice if found else "No conflicts."])


def observe(
    memory: Memory,
    entity: EntityArgument,
    attribute: Attribute,
    value: Annotated[str | None, typer.Argument(help="An ending with none ends them all.")] = None,
    kind: Annotated[
        str, typer.Option(help="statement, change, ending, correction or resolution.")
    ] = "statement",
    replaces: Annotated[str | None, typer.Option(help="What a correction corrects.")] = None,
    certainty: Annotated[float, typer.Option(help="From 0 to 1.")] = 1.0,
    at: Annotated[str | None, typer.Option(help="When it held. By default, now.")] = None,
    role: Annotated[str | None, typer.Option(help="user, assistant or tool.")] = None,
    speaker: Annotated[str | None, typer.Option(help="Who says so.")] = None,
    session: Annotated[str | None, typer.Option(help="Its conversation.")] = None,
) -> Reply:
    """State a fact directly."""
    source = {"at": at, "role": role, "speaker": speaker, "session": session}
    delta = memory.observe(
        entity, attribute, value, kind=kind, replaces=replaces, certainty=certainty, **source
    )
    return Reply(delta, _step(delta), settled(memory))


def declare(
    memory: Memory,
    attribute: Attribute,
    several: Annotated[
        bool | None, typer.Option("--several/--single", help="Whether values coexist.")
    ] = None,
    half_life: Annotated[float | None, typer.Option(help="In days, or inf.")] = None,
    about: Annotated[str | None, typer.Option(help="What it means, as a question.")] = None,
) -> Reply:
    """Describe an attribute of your own."""
    memory.declare(attribute, several=several, half_life=half_life, about=about)
    return Reply({"attribute": attribute}, f"Declared {attribute}.")


def _row(belief: Belief) -> list[str]:
    rivals = f" in conflict with {', '.join(belief.rivals)}" if belief.rivals else ""
    since = f"since {belief.since:%Y-%m-%d} {_cited(belief)}{rivals}"
    return [belief.entity, belief.attribute, belief.value, f"{belief.probability:.0%}", since]


def _cited(belief: Belief) -> str:
    return "".join(f"[{each.seq}]" for each in belief.evidence[-5:])


def _step(delta: Delta) -> str:
    """A coupled step is about another attribute's value, so it shows the one that it shook."""
    value = delta.value if delta.kind != "coupled" else next(iter(delta.prior))
    before, after = (each.get(value, 0.0) for each in (delta.prior, delta.posterior))
    evidence = delta.evidence
    move = f"{value}: {before:.0%} -> {after:.0%}, surprise {delta.surprise:.1f} bits"
    quote = output.summary(evidence.seq, evidence.at, evidence.speaker, evidence.quote)
    move += ", as an agent reports" * (evidence.extractor == "agent")
    return f"{delta.at:%Y-%m-%d} {delta.kind} {move}\n    {quote}"


# MERGED cli/entities: The verbs on who and what there is, and on what happened.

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

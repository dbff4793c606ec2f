"""The verbs that show an agent its own past."""

from typing import Annotated

import typer

from bethink import JournalEntry, Memory
from bethink.cli import output
from bethink.cli.options import Also, Cursor, FilterOptions, Limit, Now
from bethink.cli.output import Reply


def journal(
    memory: Memory,
    options: FilterOptions,
    when: Annotated[str | None, typer.Argument(help="Days in words, such as yesterday.")] = None,
    why: Annotated[str | None, typer.Option(help="Show what this entry rests on.")] = None,
    except_actor: Annotated[str | None, typer.Option(help="Only what others did.")] = None,
    now: Now = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Reply:
    """List actions, results, decisions and runs; or follow one back to its grounds."""
    if why is not None:
        grounds = memory.journal.grounds(why)
        return Reply(
            grounds, "\n".join(map(_line, grounds)), [] if grounds else ["It rests on nothing."]
        )
    page = memory.journal.entries(
        when, now=now, except_actor=except_actor, limit=limit, cursor=cursor, **options.keywords()
    )
    notes = output.more(page) if page else ["The journal has nothing of that."]
    return Reply(page, "\n".join(map(_line, page)), notes)


def resume(
    memory: Memory,
    budget: Annotated[int, typer.Option(help="The most tokens that the context may have.")] = 1000,
    actor: Annotated[str | None, typer.Option(help="Only this one's work and decisions.")] = None,
    also: Also = None,
    now: Now = None,
) -> Reply:
    """Print what a new conversation needs first."""
    context = memory.resume(budget=budget, actor=actor, also=also or (), now=now)
    note = "Nothing fits. Raise --budget." if context.truncated else "There is nothing to resume."
    return Reply(context, context.text, [] if context.text else [note])


def _line(entry: JournalEntry) -> str:
    notes = [entry.kind, entry.outcome or ("open" if entry.kind == "action" else None)]
    notes += [entry.state] * (entry.state != "current")
    who = f"{entry.actor} ({', '.join(filter(None, notes))})"
    rests = f" <- {''.join(f'[{seq}]' for seq in entry.based_on)}" if entry.based_on else ""
    return output.summary(entry.seq, entry.at, who, entry.text, most=300) + rests

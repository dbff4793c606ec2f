"""The verbs that look after a store."""

from typing import Annotated

import typer

from bethink import Memory, Status
from bethink.cli import output
from bethink.cli.output import Reply, counted


def status(memory: Memory) -> Reply:
    """Print where the store is, and the scope's counts."""
    found, scopes = memory.status(), memory.scopes(limit=20)
    names = ", ".join(scopes) + ", …" * bool(scopes.cursor)
    return Reply(found, output.table({**output.plain(found), "all scopes": names or None}))


def settle(memory: Memory) -> Reply:
    """Finish pending work, the LLM's too."""
    return work_done(memory.settle())


def retry(memory: Memory) -> Reply:
    """Try failed work again."""
    return work_done(memory.retry())


def work_done(status: Status) -> Reply:
    text = (
        f"{counted(status.messages, 'message')}, {status.enriched:,} read by an LLM; "
        f"{status.pending:,} pending, {status.failed:,} failed."
    )
    if status.awaiting_llm > status.pending:
        return Reply(status, text, [f"{status.awaiting_llm:,} wait for an LLM. Pass --llm."])
    if status.paused:
        return Reply(status, text, failure="Work is paused. `bethink settle` goes on with it.")
    failure = f"{status.error} Then run `bethink retry`." if status.failed else None
    return Reply(status, text, failure=failure)


def verify(
    memory: Memory,
    head: Annotated[
        str | None, typer.Option(help="The head that an earlier check printed.")
    ] = None,
) -> Reply:
    """Check that no entry of the scope was altered or cut off."""
    result = memory.verify(head)
    if not result:
        return Reply(result, "", failure=f"{result.problem} Restore the store from a backup.")
    return Reply(result, f"Intact: {counted(result.entries, 'entry')}, head {result.head}")


def rebuild(memory: Memory) -> Reply:
    """Recreate the scope's index, events and beliefs from its ledger."""
    found = memory.rebuild()
    return Reply(found, f"Rebuilt the index of {counted(found.messages, 'message')}.")


def reextract(memory: Memory) -> Reply:
    """Read every message again with this version's extractor."""
    changed = memory.reextract()
    return Reply({"changed": changed}, f"The findings of {counted(changed, 'message')} changed.")

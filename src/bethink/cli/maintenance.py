"""The verbs that look after a store."""

import json
from typing import Annotated, Any

import typer

from bethink import Memory, Status
from bethink.cli import output
from bethink.cli.app import Place, ReadOptions, opened
from bethink.cli.output import Reply, counted
from bethink.integrations.claude_code import failures
from bethink.memory.internal import plain

# MERGED cli/maintenance: The verbs that look after a store.

_MAX_BREACHES = 30


def status(place: Place) -> Reply:
    """Print where the store is, the scope's counts, and the hooks' latest failure."""
    failure = failures.latest()
    of_hooks: dict[str, Any] = {"hook_failure": failure}
    if failure and not failure.works_since:
        of_hooks["degraded"] = True
    try:
        with opened(place) as memory:
            told, scopes = plain(memory.status()) | of_hooks, memory.scopes(limit=20)
    except typer.Exit:
        if failure:  # a store that does not open is likely what made the hook fail
            output.send(Reply(of_hooks, output.table(of_hooks)), as_json=place.as_json)
        raise
    names = ", ".join(scopes) + ", …" * bool(scopes.cursor)
    return Reply(told, output.table({**told, "all scopes": names or None}))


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


def audit(
    place: Place,
    repair: Annotated[bool, typer.Option("--repair", help="Restore what the ledger can.")] = False,
) -> Reply:
    """Check nine invariants in every scope, or in the one that --scope names."""
    is_all = not place.names_a_scope
    with opened(place, create=False) as memory:
        found = memory.audit(repair=repair, all_scopes=is_all)
    lines = [
        output.table(
            {name: f"BREACHED ({n:,})" if n else "holds" for name, n in found.invariants.items()}
        )
    ]
    lines += (
        f"{each.invariant}, in {each.scope or 'the store'}: {each.problem}"
        + " The ledger cannot restore this." * (not each.repairable)
        for each in sorted(found.breaches, key=lambda each: each.repairable)[:_MAX_BREACHES]
    )
    lines += ["More are listed by --json."] * (len(found.breaches) > _MAX_BREACHES)
    done = (
        f"Repaired {len(found.repaired):,}, in {counted(found.operations, 'operation')}. " * repair
    )
    where = "" if is_all else f", in scope {memory.scope!r} only"
    lines.append(f"{done}Checked {counted(found.entries, 'entry')}{where}.")
    is_lost = not all(each.repairable for each in found.breaches)
    remedy = "Restore it from a backup." if is_lost else "Run `bethink audit --repair`."
    return Reply(
        found, "\n".join(lines), failure=None if found else f"The store is not sound. {remedy}"
    )


def rebuild(memory: Memory) -> Reply:
    """Recreate the scope's index, events and beliefs from its ledger."""
    found = memory.rebuild()
    return Reply(found, f"Rebuilt the index of {counted(found.messages, 'message')}.")


def reembed(
    memory: Memory,
    all_scopes: Annotated[bool, typer.Option("--all-scopes", help="Not only this one.")] = False,
) -> Reply:
    """Change to the chosen encoder. A worker, a server or `settle` then does the work."""
    queued = memory.reembed(all_scopes=all_scopes)
    note = "A worker or a server with this encoder does them, or `bethink settle`."
    return Reply({"queued": queued}, f"Queued {counted(queued, 'message')}.", [note] * bool(queued))


def reextract(memory: Memory) -> Reply:
    """Read every message again with this version's extractor."""
    changed = memory.reextract()
    return Reply({"changed": changed}, f"The findings of {counted(changed, 'message')} changed.")


# MERGED cli/modelling: The verbs that use a language model, and account for it.


def ask(
    memory: Memory,
    question: Annotated[str, typer.Argument(help="What to find out.")],
    options: ReadOptions,
    max_rung: Annotated[int, typer.Option(help="1 or 2 spares the whole history.")] = 3,
) -> Reply:
    """Have the LLM answer a question from memory, and print the messages that it cites."""
    answer = memory.ask(question, max_rung=max_rung, **options.keywords())
    lines = [answer.text or "Not in memory."]
    for each in answer.citations:
        said = memory.scoped(each.scope).get(each.seq)
        cited = output.cited(each.scope, each.seq, memory.scope)
        lines.append(f"    {output.summary(cited, said.at, said.speaker, said.text, most=200)}")
    cost = f"Rung {answer.rung}, {counted(answer.tokens, 'token')}."
    return Reply(answer, "\n".join(lines), [*answer.notices, cost])


def enrich(
    memory: Memory,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only estimate the cost.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> Reply:
    """Have the LLM read the messages that none has read, after an estimate of the tokens."""
    estimate = memory.estimate()
    cost = (
        f"{counted(estimate.messages, 'message')} to read, in "
        f"{counted(estimate.requests, 'request')}: about {estimate.input_tokens:,} tokens in and "
        f"{estimate.output_tokens:,} out."
    )
    if dry_run:
        return Reply(estimate, cost)
    output.tell(cost)
    if estimate.messages:
        output.confirm("have the LLM read them", given=yes)
    return work_done(memory.enrich())


def usage(
    memory: Memory,
    since: Annotated[str | None, typer.Option(help="Only from this day on.")] = None,
) -> Reply:
    """Print the requests and tokens that the scope has spent, by purpose and model."""
    spent = memory.usage(since=since)
    rows = [
        (
            *(each.purpose, each.model, counted(each.requests, "request")),
            *(f"{each.input_tokens:,} in", f"{each.output_tokens:,} out"),
        )
        for each in spent
    ]
    return Reply(spent, output.columns(rows), [] if spent else ["No LLM has been used."])


def rejections(memory: Memory) -> Reply:
    """List the claims and events that were dropped because their quotes do not support them."""
    found = memory.rejections()
    lines = (
        f"[{each.seq}] {each.extractor}: {each.reason}\n"
        f"    {json.dumps(each.record, ensure_ascii=False)}"
        for each in found
    )
    return Reply(found, "\n".join(lines), [] if found else ["Nothing was rejected."])

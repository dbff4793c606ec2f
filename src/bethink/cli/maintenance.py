"""The commands that look after a store: pending jobs, LLM spending, checks and repairs."""

import json
from typing import Annotated, Any

import typer
from typer import Option

from bethink import Memory, Status
from bethink.cli.app import SharedOptions, YesOption, open_memory
from bethink.cli.output import (
    CommandResult,
    confirm,
    format_columns,
    format_count,
    format_fields,
    print_note,
    print_result,
)
from bethink.integrations.claude_code import failures
from bethink.memory.internal import to_json_value

_MAX_SCOPES_SHOWN = 20
_MAX_BREACHES_SHOWN = 30


def show_status(shared: SharedOptions) -> CommandResult:
    """Print the store's location, its scopes and any pending work.

    The counts are for one scope. If a Claude Code hook has failed recently, that is shown too.
    """
    failure = failures.latest()
    hook_fields: dict[str, Any] = {"hook_failure": failure}
    if failure and not failure.works_since:
        hook_fields["degraded"] = True
    try:
        with open_memory(shared) as memory:
            fields = to_json_value(memory.status()) | hook_fields
            scopes = memory.scopes(limit=_MAX_SCOPES_SHOWN)
    except typer.Exit:
        if failure:  # A store that does not open is probably what made the hook fail.
            result = CommandResult(hook_fields, format_fields(hook_fields))
            print_result(result, as_json=shared.as_json)
        raise
    names = ", ".join(scopes)
    if scopes.cursor:
        names += ", …"
    return CommandResult(fields, format_fields({**fields, "all scopes": names or None}))


def settle(memory: Memory) -> CommandResult:
    """Finish all pending jobs, including the LLM's.

    Jobs extract facts from new messages and embed them for search. Commands such as `add` only
    queue the jobs that need an LLM. Exits with status 1 if any job is paused or has failed.
    """
    return _summarise_jobs(memory.settle())


def retry(memory: Memory) -> CommandResult:
    """Run failed jobs again."""
    return _summarise_jobs(memory.retry())


def enrich(
    memory: Memory,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the estimate, and make no requests.")
    ] = False,
    yes: YesOption = False,
) -> CommandResult:
    """Have an LLM extract facts from the messages it has not read.

    An LLM can find facts that the built-in reader misses. The command estimates the tokens and asks
    for confirmation first. Requires --llm, except with --dry-run.
    """
    estimate = memory.estimate()
    cost = (
        f"{format_count(estimate.messages, 'message')} to read, in "
        f"{format_count(estimate.requests, 'request')}: about {estimate.input_tokens:,} tokens in "
        f"and {estimate.output_tokens:,} out."
    )
    if dry_run:
        return CommandResult(estimate, cost)
    print_note(cost)
    if estimate.messages:
        confirm("have the LLM read them", assume_yes=yes)
    return _summarise_jobs(memory.enrich())


def show_usage(
    memory: Memory,
    since: Annotated[
        str | None, Option(metavar="<date>", help="Count only from this day on, as in 2025-03-01.")
    ] = None,
) -> CommandResult:
    """Print the LLM requests and tokens that a scope has used.

    There is one line for each purpose and model.
    """
    totals = memory.usage(since=since)
    rows = [
        (
            total.purpose,
            total.model,
            format_count(total.requests, "request"),
            f"{total.input_tokens:,} in",
            f"{total.output_tokens:,} out",
        )
        for total in totals
    ]
    return CommandResult(totals, format_columns(rows), [] if totals else ["No LLM has been used."])


def list_rejections(memory: Memory) -> CommandResult:
    """List extracted facts that were dropped as unsupported.

    Every extracted claim and event is checked against the text of its message. This lists the ones
    that failed the check, with the reason.
    """
    rejections = memory.rejections()
    text = "\n".join(
        f"[{rejection.seq}] {rejection.extractor}: {rejection.reason}\n"
        f"    {json.dumps(rejection.record, ensure_ascii=False)}"
        for rejection in rejections
    )
    return CommandResult(rejections, text, [] if rejections else ["Nothing was rejected."])


def verify(
    memory: Memory,
    head: Annotated[
        str | None,
        Option(
            help="The head that an earlier `verify` printed. With it, the check also detects a "
            "ledger that was cut short or completely rewritten."
        ),
    ] = None,
) -> CommandResult:
    """Check that a scope's history has not been altered.

    Every change to a scope is an entry in its ledger, and the entries are chained by hashes. This
    checks the chain and prints its head. Exits with status 1 if the chain is broken.
    """
    verification = memory.verify(head)
    if not verification:
        failure = f"{verification.problem} Restore the store from a backup."
        return CommandResult(verification, "", failure=failure)
    entries = format_count(verification.entries, "entry")
    return CommandResult(verification, f"Intact: {entries}, head {verification.head}")


def audit(
    shared: SharedOptions,
    repair: Annotated[
        bool, Option("--repair", help="Restore damaged data from the ledger, where possible.")
    ] = False,
) -> CommandResult:
    """Check the store for damaged or inconsistent data.

    Tests nine invariants, such as that every belief matches the ledger of messages that it came
    from. It covers every scope, unless you choose one with --scope or --project. Exits with status
    1 if an invariant is broken.
    """
    all_scopes = not shared.has_explicit_scope
    with open_memory(shared, create=False) as memory:
        report = memory.audit(repair=repair, all_scopes=all_scopes)
    states: dict[str, object] = {
        name: f"BREACHED ({count:,})" if count else "holds"
        for name, count in report.invariants.items()
    }
    lines = [format_fields(states)]
    for breach in sorted(report.breaches, key=lambda each: each.repairable)[:_MAX_BREACHES_SHOWN]:
        line = f"{breach.invariant}, in {breach.scope or 'the store'}: {breach.problem}"
        lines.append(line if breach.repairable else f"{line} The ledger cannot restore this.")
    if len(report.breaches) > _MAX_BREACHES_SHOWN:
        lines.append("Pass --json to list the rest.")

    where = "" if all_scopes else f", in scope {memory.scope!r} only"
    summary = f"Checked {format_count(report.entries, 'entry')}{where}."
    if repair:
        operations = format_count(report.operations, "operation")
        summary = f"Repaired {len(report.repaired):,}, in {operations}. {summary}"
    text = "\n".join([*lines, summary])
    if report:
        return CommandResult(report, text)
    is_repairable = all(breach.repairable for breach in report.breaches)
    remedy = "Run `bethink audit --repair`." if is_repairable else "Restore it from a backup."
    return CommandResult(report, text, failure=f"The store failed the audit. {remedy}")


def rebuild(memory: Memory) -> CommandResult:
    """Recreate a scope's search index, events and beliefs.

    They are derived from the scope's ledger, which is left unchanged. No LLM is called.
    """
    status = memory.rebuild()
    messages = format_count(status.messages, "message")
    return CommandResult(status, f"Rebuilt the index of {messages}.")


def reembed(
    memory: Memory,
    all_scopes: Annotated[
        bool, Option("--all-scopes", help="Switch every scope in the store.")
    ] = False,
) -> CommandResult:
    """Switch a scope to another embedding model.

    Choose the model with --encoder. This only queues the messages. A worker, a server or
    `bethink settle` with the same --encoder then embeds them.
    """
    queued = memory.reembed(all_scopes=all_scopes)
    hint = "To embed them, run `bethink settle`, a worker or a server with this encoder."
    text = f"Queued {format_count(queued, 'message')}."
    return CommandResult({"queued": queued}, text, [hint] if queued else [])


def reextract(memory: Memory) -> CommandResult:
    """Extract facts from every message again, as after an upgrade.

    This runs the built-in extractor of the installed version.
    """
    changed = memory.reextract()
    text = f"The findings of {format_count(changed, 'message')} changed."
    return CommandResult({"changed": changed}, text)


def _summarise_jobs(status: Status) -> CommandResult:
    """Return the result of a command that ran jobs, with a failure if any is paused or failed."""
    text = (
        f"{format_count(status.messages, 'message')}, {status.enriched:,} read by an LLM; "
        f"{status.pending:,} pending, {status.failed:,} failed."
    )
    if status.awaiting_llm > status.pending:
        hint = f"Waiting for an LLM: {format_count(status.awaiting_llm, 'message')}. Pass --llm."
        return CommandResult(status, text, [hint])
    if status.paused:
        return CommandResult(
            status, text, failure="Work is paused. Run `bethink settle` to resume."
        )
    failure = f"{status.error} Then run `bethink retry`." if status.failed else None
    return CommandResult(status, text, failure=failure)

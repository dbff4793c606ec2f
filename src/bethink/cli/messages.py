"""The commands that add, find, change and remove messages."""

import io
import json
import sys
from collections.abc import Iterable
from typing import Annotated

from typer import Argument, Option

from bethink import Citation, Memory, Receipt, StoredMessage, limits
from bethink.cli.app import (
    BudgetOption,
    CursorOption,
    FilterOptions,
    LimitOption,
    QueryOptions,
    YesOption,
    parse_metadata_option,
)
from bethink.cli.output import (
    CommandResult,
    citation_label,
    confirm,
    format_count,
    format_fields,
    format_message_line,
    paging_notes,
)
from bethink.errors import InputError, prefix_errors
from bethink.nlp.text import decoding

_ID_HELP = "The message's id, or its citation, such as '[2]'."

_IdArgument = Annotated[str, Argument(help=_ID_HELP)]
_QueryArgument = Annotated[str, Argument(help="A question, or some keywords.")]


def add_message(
    memory: Memory,
    text: Annotated[str, Argument(help="The message's text, or - to read it from standard input.")],
    speaker: Annotated[
        str | None, Option(help="The name of whoever said it. Defaults to the role.")
    ] = None,
    role: Annotated[
        str | None,
        Option(help="The speaker's role: user (the default), assistant, tool or system."),
    ] = None,
    actor: Annotated[
        str | None,
        Option(help="The agent or person on whose behalf it is recorded. Defaults to the speaker."),
    ] = None,
    session: Annotated[
        str | None, Option(help="A name for the conversation that it belongs to.")
    ] = None,
    at: Annotated[
        str | None,
        Option(metavar="<time>", help="When it was said, as in 2025-03-01T14:30. Defaults to now."),
    ] = None,
    id: Annotated[
        str | None,
        Option(help="Your own id for the message. Adding the same id and text again does nothing."),
    ] = None,
    metadata: Annotated[
        str | None,
        Option(
            metavar="<json>",
            help="""A JSON object to filter by later, as in '{"topic": "rent"}'.""",
        ),
    ] = None,
    encoding: Annotated[
        str | None, Option(help="The character encoding of standard input. Defaults to UTF-8.")
    ] = None,
) -> CommandResult:
    """Store one message."""
    message = memory.add(
        _read_stdin(encoding) if text == "-" else text,
        id=id,
        speaker=speaker,
        role=role,
        actor=actor,
        session=session,
        at=at,
        metadata=parse_metadata_option(metadata),
    )
    notes = finish_local_jobs(memory)
    if message.state == "forgotten":
        return CommandResult(message, f"Not stored: the id {message.id} has been forgotten.")
    if message.redacted:
        notes.append("A secret, private text or a recalled context was removed from the message.")
    return CommandResult(message, f"Stored as [{message.seq}], id {message.id}.", notes)


def recall(
    memory: Memory, query: _QueryArgument, options: QueryOptions, budget: BudgetOption = 2000
) -> CommandResult:
    """Print what memory holds on a question, ready for a prompt.

    The result is a context: the relevant beliefs and messages, each with its date and a citation
    such as [2]. No LLM is needed.
    """
    context = memory.recall(query, budget=budget, **options.to_kwargs())
    if context.text:
        return CommandResult(context, context.text)
    if context.truncated:
        return CommandResult(context, "", ["Nothing fits in the budget. Raise --budget."])
    return CommandResult(context, "", [_explain_no_results(memory)])


def search(
    memory: Memory,
    query: _QueryArgument,
    options: QueryOptions,
    k: Annotated[int, Option("--limit", "-k", help="The maximum number of messages to list.")] = 10,
) -> CommandResult:
    """List the messages that best match a query.

    Each line starts with a score from 0 to 1, and the best match comes first.
    """
    hits = memory.search(query, k=k, **options.to_kwargs())
    lines = []
    for hit in hits:
        label = citation_label(hit.scope, hit.seq, memory.scope)
        lines.append(f"{hit.score:.2f} {format_message_line(label, hit.at, hit.speaker, hit.text)}")
    return CommandResult(hits, "\n".join(lines), [] if hits else [_explain_no_results(memory)])


def ask(
    memory: Memory,
    question: Annotated[str, Argument(help="The question to answer.")],
    options: QueryOptions,
    max_rung: Annotated[
        int,
        Option(
            help="The most that the LLM may be sent: 1 for beliefs and the best passages, 2 for "
            "those passages' conversations, or 3 for as much of the history as fits."
        ),
    ] = 3,
) -> CommandResult:
    """Have an LLM answer a question from memory.

    Prints the answer and the messages that it cites, or "Not in memory." The LLM gets a small
    prompt first, and a larger one (the next rung) only if it cannot answer. Requires --llm.
    """
    answer = memory.ask(question, max_rung=max_rung, **options.to_kwargs())
    lines = [answer.text or "Not in memory."]
    for citation in answer.citations:
        message = memory.scoped(citation.scope).get(citation.seq)
        label = citation_label(citation.scope, citation.seq, memory.scope)
        line = format_message_line(label, message.at, message.speaker, message.text, max_chars=200)
        lines.append(f"    {line}")
    cost = f"Rung {answer.rung}, {format_count(answer.tokens, 'token')}."
    return CommandResult(answer, "\n".join(lines), [*answer.notices, cost])


def show_messages(
    memory: Memory,
    filters: FilterOptions,
    id: Annotated[str | None, Argument(help=f"{_ID_HELP} Omit it to list the messages.")] = None,
    limit: LimitOption = 50,
    cursor: CursorOption = None,
) -> CommandResult:
    """Print one message in full, or list messages a page at a time."""
    if id is not None:
        message = memory.get(id)
        return CommandResult(message, _format_full_message(message))
    page = memory.messages(limit=limit, cursor=cursor, **filters.to_kwargs())
    lines = []
    for message in page:
        line = format_message_line(message.seq, message.at, message.speaker, message.text)
        lines.append(line if message.state == "current" else f"{line} ({message.state})")
    notes = paging_notes(page) if page else [_explain_no_results(memory)]
    return CommandResult(page, "\n".join(lines), notes)


def correct(
    memory: Memory, id: _IdArgument, text: Annotated[str, Argument(help="The new text.")]
) -> CommandResult:
    """Replace a message's text.

    Facts from the old text are treated as never having been true. The old text stays on record,
    so use `bethink forget` if it must be destroyed.
    """
    message = memory.correct(id, text)
    return CommandResult(message, f"Corrected [{message.seq}].", finish_local_jobs(memory))


def retract(memory: Memory, id: _IdArgument) -> CommandResult:
    """Hide a message from recall and beliefs, without destroying it.

    The message stays on record, and `bethink correct` brings it back.
    """
    message = memory.retract(id)
    return CommandResult(message, f"Retracted [{message.seq}].", finish_local_jobs(memory))


def forget(
    memory: Memory,
    filters: FilterOptions,
    ids: Annotated[
        list[str] | None, Argument(help="The messages' ids, or their citations, such as '[2]'.")
    ] = None,
    older_than: Annotated[
        str | None, Option(help="Only messages older than this, as in 36h, 90d, 6w or 2y.")
    ] = None,
    all_scopes: Annotated[
        bool, Option("--all-scopes", help="Apply the filters to every scope in the store.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Count what would be destroyed, and change nothing.")
    ] = False,
) -> CommandResult:
    """Destroy messages and everything derived from them.

    Choose the messages either by id or with filters such as --older-than. This cannot be undone,
    and it does not ask for confirmation, so try --dry-run first.
    """
    options = {"older_than": older_than, **filters.to_kwargs()}
    conditions = {name: value for name, value in options.items() if value is not None}
    receipt = memory.forget(ids or None, all_scopes=all_scopes, dry_run=dry_run, **conditions)
    if not (receipt.messages or ids or dry_run):
        return CommandResult(receipt, "")  # cron sends an email for any output.
    action = "Would forget" if dry_run else "Forgot"
    return CommandResult(receipt, _format_receipt(action, receipt, memory.scope))


def erase(memory: Memory, yes: YesOption = False) -> CommandResult:
    """Destroy a whole scope.

    This cannot be undone. It asks for confirmation, so a script must pass --yes.
    """
    messages = format_count(memory.status().messages, "message")
    confirm(f"destroy scope {memory.scope!r} with its {messages}", assume_yes=yes)
    receipt = memory.erase()
    return CommandResult(receipt, _format_receipt("Erased", receipt, memory.scope))


def finish_local_jobs(memory: Memory) -> list[str]:
    """Finish the jobs that need no LLM, and return a note if any are left for one.

    Commands call this after a write, because a write should never wait for the LLM.
    """
    waiting = memory.settle(local=True).awaiting_llm
    if not waiting:
        return []
    messages = format_count(waiting, "message")
    return [f"Queued for the LLM in {memory.scope}: {messages}. Run `bethink settle`."]


def _read_stdin(encoding: str | None) -> str:
    """Read standard input and decode it as an imported file is decoded, whatever the locale."""
    codec = None if encoding is None else decoding.normalize_encoding(encoding)
    data = sys.stdin.buffer.read(limits.MAX_TEXT_BYTES + 1)
    if len(data) > limits.MAX_TEXT_BYTES:
        raise InputError("The input is over the limit of 10 MB. Split it into several messages.")
    with (
        prefix_errors("Standard input", ", "),
        decoding.open_text(io.BytesIO(data), codec, remedy=decoding.NAME_THE_ENCODING) as text,
    ):
        text.reconfigure(newline="")
        return text.read()


def _explain_no_results(memory: Memory) -> str:
    """Return a note for an empty result, with what to do next if the scope itself is empty."""
    status = memory.status()
    if status.messages:
        return "Nothing found."
    empty = f"Scope {status.scope!r} of {status.store} is empty."
    if others := ", ".join(memory.scopes(limit=10)):
        return f"{empty} Choose another with --scope: {others}"
    return f"{empty} Start with `bethink add` or `bethink import`."


def _format_full_message(message: StoredMessage) -> str:
    details: dict[str, object] = {
        "cited as": f"[{message.seq}]",
        "id": message.id,
        "kind": None if message.kind == "message" else message.kind,
        "speaker": message.speaker,
        "role": message.role,
        "actor": message.actor,
        "session": message.session,
        "said at": message.at.isoformat(timespec="seconds"),
        "recorded at": message.recorded_at.isoformat(timespec="seconds"),
        "metadata": json.dumps(message.metadata, ensure_ascii=False) if message.metadata else None,
        "state": message.state,
    }
    earlier = [f"Before a correction: {text}" for text in message.earlier_texts]
    return "\n\n".join([format_fields(details), message.text, *earlier])


def _format_receipt(action: str, receipt: Receipt, scope: str) -> str:
    entries = format_count(receipt.entries, "ledger entry")
    rows = format_count(receipt.derived, "derived row")
    lines = [f"{action} {format_count(receipt.messages, 'message')} ({entries}, {rows})."]
    if receipt.retracted:
        replies = _format_citations(receipt.retracted, scope)
        lines.append(f"Replies that repeat the words are hidden from recall: {replies}")
    if receipt.repeats:
        lines.append(f"Some of the words are also in: {_format_citations(receipt.repeats, scope)}")
    if receipt.truncated:
        lines.append("The search for repeats hit a limit. Use `bethink search` to look for others.")
    if receipt.key_ids:
        lines.append(
            f"These keys still name the scope: {', '.join(receipt.key_ids)}. "
            "To remove the name, revoke them and erase again."
        )
    return "\n".join(lines)


def _format_citations(citations: Iterable[Citation], scope: str) -> str:
    return " ".join(f"[{citation_label(each.scope, each.seq, scope)}]" for each in citations)

"""The verbs that put messages in, and take them out."""

import io
import json
import sys
from typing import Annotated

import typer

from bethink import Memory, Receipt, StoredMessage, limits
from bethink.cli import output
from bethink.cli.app import Cursor, FilterOptions, Limit, ReadOptions, json_object
from bethink.cli.output import Reply, cited, confirm, counted
from bethink.errors import InputError, at_place
from bethink.nlp.text import decoding

# MERGED cli/writing: The verbs that put messages in, and take them out.

Id = Annotated[str, typer.Argument(help="An id, or a citation such as '[2]'.")]


def add(
    memory: Memory,
    text: Annotated[str, typer.Argument(help="What was said, or - to read standard input.")],
    speaker: Annotated[str | None, typer.Option(help="Who said it.")] = None,
    role: Annotated[str | None, typer.Option(help="user, assistant, tool or system.")] = None,
    actor: Annotated[str | None, typer.Option(help="On whose part it is recorded.")] = None,
    session: Annotated[str | None, typer.Option(help="Its conversation.")] = None,
    at: Annotated[str | None, typer.Option(help="When it was said. By default, now.")] = None,
    id: Annotated[str | None, typer.Option(help="Adding an id again does nothing.")] = None,
    metadata: Annotated[str | None, typer.Option(help="A JSON object to filter by.")] = None,
    encoding: Annotated[
        str | None, typer.Option(help="The encoding of standard input. By default UTF-8.")
    ] = None,
) -> Reply:
    """Remember one message."""
    message = memory.add(
        _standard_input(encoding) if text == "-" else text,
        id=id,
        speaker=speaker,
        role=role,
        actor=actor,
        session=session,
        at=at,
        metadata=json_object(metadata),
    )
    notes = settled(memory)
    if message.state == "forgotten":
        return Reply(message, f"Not stored: the id {message.id} has been forgotten.")
    if message.redacted:
        notes.append("A secret, private text or a recalled context was removed from it.")
    return Reply(message, f"Stored as [{message.seq}], id {message.id}.", notes)


def correct(
    memory: Memory, id: Id, text: Annotated[str, typer.Argument(help="What it should say.")]
) -> Reply:
    """Give a message new text. What was believed of the old text was never true."""
    message = memory.correct(id, text)
    return Reply(message, f"Corrected [{message.seq}].", settled(memory))


def retract(memory: Memory, id: Id) -> Reply:
    """Take a message out of recall and beliefs. The ledger keeps it."""
    message = memory.retract(id)
    return Reply(message, f"Retracted [{message.seq}].", settled(memory))


def forget(
    memory: Memory,
    filters: FilterOptions,
    ids: Annotated[
        list[str] | None, typer.Argument(help="Ids, or citations such as '[2]'.")
    ] = None,
    older_than: Annotated[
        str | None, typer.Option(help="Only what was said longer ago: 36h, 90d, 6w or 2y.")
    ] = None,
    all_scopes: Annotated[
        bool, typer.Option("--all-scopes", help="Apply the filters to every scope.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count what would go, and change nothing.")
    ] = False,
) -> Reply:
    """Destroy messages, by id or by filters, and all that was derived from them."""
    options = {"older_than": older_than, **filters.keywords()}
    given = {name: value for name, value in options.items() if value is not None}
    receipt = memory.forget(ids or None, all_scopes=all_scopes, dry_run=dry_run, **given)
    if not (receipt.messages or ids or dry_run):
        return Reply(receipt, "")  # cron mails whatever is printed
    return _receipt("Would forget" if dry_run else "Forgot", receipt, scope=memory.scope)


def erase(
    memory: Memory,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> Reply:
    """Destroy a whole scope."""
    what = f"scope {memory.scope!r} with its {counted(memory.status().messages, 'message')}"
    confirm(f"destroy {what}", given=yes)
    return _receipt("Erased", memory.erase(), scope=memory.scope)


def settled(memory: Memory) -> list[str]:
    """A write never waits for the LLM, and says what it left for it."""
    if not (waiting := memory.settle(local=True).awaiting_llm):
        return []
    return [
        f"Left for the LLM in {memory.scope}: {counted(waiting, 'message')}. Run `bethink settle`."
    ]


def _standard_input(encoding: str | None) -> str:
    """Read standard input as a file is read, whatever the locale."""
    given = None if encoding is None else decoding.checked(encoding)
    sent = sys.stdin.buffer.read(limits.MAX_TEXT_BYTES + 1)
    if len(sent) > limits.MAX_TEXT_BYTES:
        raise InputError("The input is over the limit of 10 MB. Split it into several messages.")
    with (
        at_place("Standard input", ", "),
        decoding.opened(io.BytesIO(sent), given, remedy=decoding.NAME_THE_ENCODING) as text,
    ):
        text.reconfigure(newline="")
        return text.read()


def _receipt(done: str, receipt: Receipt, *, scope: str) -> Reply:
    details = (
        f"{counted(receipt.entries, 'ledger entry')}, {counted(receipt.derived, 'derived row')}"
    )
    lines = [f"{done} {counted(receipt.messages, 'message')} ({details})."]
    if receipt.retracted:
        replies = (f"[{cited(each.scope, each.seq, scope)}]" for each in receipt.retracted)
        lines.append(f"Replies that repeat the words leave recall: {' '.join(replies)}")
    if receipt.repeats:
        repeats = (f"[{cited(each.scope, each.seq, scope)}]" for each in receipt.repeats)
        lines.append(f"Some of the words are also in: {' '.join(repeats)}")
    if receipt.truncated:
        lines.append("The search for repeats met a limit. Use `bethink search` to look for others.")
    if receipt.key_ids:
        lines.append(
            f"These keys still name the scope: {', '.join(receipt.key_ids)}. "
            "To remove the name, revoke them and erase again."
        )
    return Reply(receipt, "\n".join(lines))


# MERGED cli/reading: The verbs that find and show messages.

Query = Annotated[str, typer.Argument(help="A question, or some keywords.")]


def recall(
    memory: Memory,
    query: Query,
    options: ReadOptions,
    budget: Annotated[int, typer.Option(help="The most tokens that the context may have.")] = 2000,
) -> Reply:
    """Print a dated, cited context for a question."""
    context = memory.recall(query, budget=budget, **options.keywords())
    if context.text:
        return Reply(context, context.text)
    note = "Nothing fits. Raise --budget." if context.truncated else _nothing_found(memory)
    return Reply(context, "", [note])


def search(
    memory: Memory,
    query: Query,
    options: ReadOptions,
    k: Annotated[int, typer.Option("--limit", "-k", help="The most messages to list.")] = 10,
) -> Reply:
    """List the messages that best match a query."""
    hits = memory.search(query, k=k, **options.keywords())
    lines = []
    for hit in hits:
        cited = output.cited(hit.scope, hit.seq, memory.scope)
        lines.append(f"{hit.score:.2f} {output.summary(cited, hit.at, hit.speaker, hit.text)}")
    return Reply(hits, "\n".join(lines), [] if hits else [_nothing_found(memory)])


def show(
    memory: Memory,
    options: FilterOptions,
    id: Annotated[str | None, typer.Argument(help="An id, or a number that was cited.")] = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Reply:
    """Print one message in full. Without an id, list the messages a page at a time."""
    if id is not None:
        message = memory.get(id)
        return Reply(message, _in_full(message))
    page = memory.messages(limit=limit, cursor=cursor, **options.keywords())
    lines = [
        output.summary(each.seq, each.at, each.speaker, each.text)
        + f" ({each.state})" * (each.state != "current")
        for each in page
    ]
    return Reply(page, "\n".join(lines), output.more(page) if page else [_nothing_found(memory)])


def _in_full(message: StoredMessage) -> str:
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
    return "\n\n".join([output.table(details), message.text, *earlier])


def _nothing_found(memory: Memory) -> str:
    status = memory.status()
    if status.messages:
        return "Nothing found."
    empty = f"Scope {status.scope!r} of {status.store} is empty."
    if others := ", ".join(memory.scopes(limit=10)):
        return f"{empty} Choose another with --scope: {others}"
    return f"{empty} Begin with `bethink add` or `bethink import`."

"""The verbs that find and show messages."""

import json
from typing import Annotated

import typer

from bethink import Memory, StoredMessage
from bethink.cli import output
from bethink.cli.options import Cursor, FilterOptions, Limit, ReadOptions
from bethink.cli.output import Reply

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

"""The verb that brings histories in."""

import shlex
import sys
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from bethink import InputError, Memory
from bethink.cli.app import Place, opened
from bethink.cli.messages import settled
from bethink.cli.output import Reply, counted
from bethink.transfer.importers.importer import ImportSummary

# MERGED cli/importing: The verb that brings histories in.

_MAX_LISTED = 20


def import_files(
    memory: Memory,
    files: Annotated[list[Path], typer.Argument(help="Files, folders or zips.", readable=False)],
    user: Annotated[
        str | None, typer.Option(help="The speaker who is you, in a chat between people.")
    ] = None,
    date_order: Annotated[
        str | None, typer.Option(help="dmy, mdy or ymd, where a file's dates do not tell.")
    ] = None,
    encoding: Annotated[
        str | None,
        typer.Option(help="The encoding of files with no byte order mark. By default UTF-8."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")
    ] = False,
) -> Reply:
    """Import chat histories, or restore an export.

    Reads the exports of ChatGPT, Claude.ai, WhatsApp, Telegram, Slack, mem0 and bethink, the
    transcripts of Claude Code and Codex, MCP's memory file, JSON Lines, CSV and notes.
    """
    summary = memory.import_files(
        *files, user=user, date_order=date_order, encoding=encoding, dry_run=dry_run
    )
    written = [] if dry_run else summary.scopes
    waiting = [note for scope in written for note in settled(memory.scoped(scope))]
    notes = list(_notes(summary, memory.scope))
    return Reply(summary, "\n".join(_lines(summary, dry_run)), notes + waiting[:1])


def _lines(summary: ImportSummary, dry_run: bool) -> Iterator[str]:
    edited = f"; {summary.edited:,} edited since" * bool(summary.edited)
    added = f"{'Would add' if dry_run else 'Added'} {counted(summary.added, 'message')}"
    yield f"{added}; {summary.known:,} already known{edited}."
    yield from _counts(summary.formats, "read as {}")
    yield from _counts(summary.scopes, "to scope {}")
    yield from _counts(summary.left_out, "left out: {}")
    for file, reason in islice(summary.skipped.items(), _MAX_LISTED):
        yield f"Skipped {file}: {reason}"
    if (more := len(summary.skipped) - _MAX_LISTED) > 0:
        yield f"Skipped {counted(more, 'more file')}, which --json lists."


def _counts(counts: Mapping[str, int], wording: str) -> Iterator[str]:
    return (f"  {number:>7,} {wording.format(name)}" for name, number in counts.items())


def _notes(summary: ImportSummary, scope: str) -> Iterator[str]:
    if summary.undated:
        yield f"The time of the import stands for that of {counted(summary.undated, 'message')}."
    if others := [name for name in summary.scopes if name != scope]:
        yield f"To read one of these scopes, pass it as in --scope {shlex.quote(others[0])}"


# MERGED cli/exporting: The verbs that copy a memory out of its store.

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace a file that exists.")]


def export(
    place: Place,
    file: Annotated[str, typer.Argument(help="- is standard output. A .gz is compressed.")] = "-",
    all_scopes: Annotated[bool, typer.Option("--all-scopes", help="The whole store.")] = False,
    format: Annotated[
        str | None, typer.Option(help="jsonl, csv or markdown. By default, the file's suffix says.")
    ] = None,
    what: Annotated[str | None, typer.Option(help="beliefs or events, for a table.")] = None,
    overwrite: Overwrite = False,
) -> Reply:
    """Write the scope as JSON Lines, which `import` restores, or its beliefs and events."""
    with opened(place, create=False) as memory:
        if file == "-" and place.as_json:
            raise InputError("Standard output cannot take both the export and --json. Name a file.")
        done = memory.export(
            sys.stdout.buffer if file == "-" else file,
            all_scopes=all_scopes,
            format=format,
            what=what,
            overwrite=overwrite,
        )
    amount = counted(sum(done.scopes.values()), "entry" if done.format == "jsonl" else "row")
    told = f"Exported {amount} of {counted(len(done.scopes), 'scope')}"
    return Reply(done, f"{told} to {done.path}." if done.path else "")


def backup(
    memory: Memory,
    file: Annotated[str, typer.Argument(help="The copy, which opens with --store.")],
    overwrite: Overwrite = False,
) -> Reply:
    """Copy a whole SQLite store, while others go on using it."""
    path = memory.backup(file, overwrite=overwrite)
    return Reply({"path": str(path)}, f"Backed up the store to {path}.")


def move(
    memory: Memory,
    to: Annotated[str, typer.Argument(help="A postgresql:// URL or a SQLite file.")],
) -> Reply:
    """Copy the whole store into another, as from SQLite to PostgreSQL, and check the copy."""
    done = memory.move(to)
    entries = counted(sum(done.copied.values()), "entry")
    told = [f"Copied and verified {entries} of {counted(len(done.copied), 'scope')}."]
    told += [f"Already there: {counted(len(done.kept), 'scope')}."] * bool(done.kept)
    if done.erased:
        told.append(
            f"Erased in the target, as in the source: {counted(len(done.erased), 'scope')}."
        )
    told += [f"Scope {scope!r} was not moved. {why}" for scope, why in done.refused.items()]
    if done.changed:
        told.append(
            f"The source was written to meanwhile, in {counted(len(done.changed), 'scope')}. "
            "Stop whatever uses it, and move again."
        )
    if not done:
        return Reply(done, "\n".join(told), failure="The move is not complete.")
    told.append("The source keeps its data. Point --store or BETHINK_STORE at the new store.")
    return Reply(done, "\n".join(told))

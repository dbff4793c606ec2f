"""The commands that bring data into a store or copy it out: import, export, backup and move."""

import shlex
import sys
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bethink import InputError, Memory
from bethink.cli.app import SharedOptions, open_memory
from bethink.cli.messages import finish_local_jobs
from bethink.cli.output import CommandResult, format_count
from bethink.transfer.summaries import ImportSummary

_MAX_SKIPPED_FILES_SHOWN = 20

_OverwriteOption = Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")]


def import_files(
    memory: Memory,
    files: Annotated[
        list[Path], Argument(help="The files, folders or zip archives to import.", readable=False)
    ],
    user: Annotated[
        str | None, Option(help="Your own name in a chat between people, such as on WhatsApp.")
    ] = None,
    date_order: Annotated[
        str | None,
        Option(help="The order of day, month and year in dates such as 3/4/25: dmy, mdy or ymd."),
    ] = None,
    encoding: Annotated[
        str | None,
        Option(
            help="The character encoding of files without a byte order mark. Defaults to UTF-8."
        ),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check the files and print a summary, but change nothing.")
    ] = False,
) -> CommandResult:
    """Import chat histories and notes, or restore an export.

    Reads exports from ChatGPT, Claude.ai, WhatsApp, Telegram, Slack, mem0 and bethink, transcripts
    from Claude Code and Codex, the MCP memory server's file, JSON Lines, CSV and notes. The format
    is detected automatically, and messages that are already stored are skipped.
    """
    summary = memory.import_files(
        *files, user=user, date_order=date_order, encoding=encoding, dry_run=dry_run
    )
    llm_notes = []
    if not dry_run:
        for scope in summary.scopes:
            llm_notes += finish_local_jobs(memory.scoped(scope))
    notes = [*_import_notes(summary, memory.scope), *llm_notes[:1]]
    return CommandResult(summary, "\n".join(_import_lines(summary, dry_run)), notes)


def export(
    shared: SharedOptions,
    file: Annotated[
        str,
        Argument(
            help="The file to write, or - for standard output. A name that ends in .gz is "
            "compressed."
        ),
    ] = "-",
    all_scopes: Annotated[
        bool, Option("--all-scopes", help="Export every scope in the store.")
    ] = False,
    format: Annotated[
        str | None,
        Option(help="jsonl, csv or markdown. Defaults to the file's suffix, or else jsonl."),
    ] = None,
    what: Annotated[
        str | None, Option(help="What a CSV or Markdown table lists: beliefs or events.")
    ] = None,
    overwrite: _OverwriteOption = False,
) -> CommandResult:
    """Export a scope in full, or its beliefs and events as a table.

    A JSON Lines export is complete, and `bethink import` restores it. A CSV or Markdown table is
    for reading, and cannot be restored.
    """
    with open_memory(shared, create=False) as memory:
        if file == "-" and shared.as_json:
            raise InputError("Standard output cannot take both the export and --json. Name a file.")
        summary = memory.export(
            sys.stdout.buffer if file == "-" else file,
            all_scopes=all_scopes,
            format=format,
            what=what,
            overwrite=overwrite,
        )
    if not summary.path:
        return CommandResult(summary, "")
    unit = "entry" if summary.format == "jsonl" else "row"
    amount = format_count(sum(summary.scopes.values()), unit)
    scopes = format_count(len(summary.scopes), "scope")
    return CommandResult(summary, f"Exported {amount} of {scopes} to {summary.path}.")


def backup(
    memory: Memory,
    file: Annotated[str, Argument(help="The file to write the copy to.")],
    overwrite: _OverwriteOption = False,
) -> CommandResult:
    """Back up a whole SQLite store, even while it is in use.

    The copy is a store itself, so you can open it with --store.
    """
    path = memory.backup(file, overwrite=overwrite)
    return CommandResult({"path": str(path)}, f"Backed up the store to {path}.")


def move(
    memory: Memory,
    to: Annotated[
        str, Argument(help="The store to copy to: a postgresql:// URL or a SQLite file.")
    ],
) -> CommandResult:
    """Copy a whole store into another, and verify the copy.

    Use it to switch from SQLite to PostgreSQL, or back. The source keeps its data.
    """
    summary = memory.move(to)
    entries = format_count(sum(summary.copied.values()), "entry")
    lines = [f"Copied and verified {entries} of {format_count(len(summary.copied), 'scope')}."]
    if summary.kept:
        lines.append(f"Already there: {format_count(len(summary.kept), 'scope')}.")
    if summary.erased:
        scopes = format_count(len(summary.erased), "scope")
        lines.append(f"Erased in the target, as in the source: {scopes}.")
    for scope, reason in summary.refused.items():
        lines.append(f"Scope {scope!r} was not moved. {reason}")
    if summary.changed:
        scopes = format_count(len(summary.changed), "scope")
        lines.append(
            f"The source changed during the move, in {scopes}. "
            "Stop whatever uses it, and move again."
        )
    if not summary:
        return CommandResult(summary, "\n".join(lines), failure="The move is not complete.")
    lines.append("The source keeps its data. Point --store or BETHINK_STORE at the new store.")
    return CommandResult(summary, "\n".join(lines))


def _import_lines(summary: ImportSummary, dry_run: bool) -> Iterator[str]:
    added = f"{'Would add' if dry_run else 'Added'} {format_count(summary.added, 'message')}"
    edited = f"; {summary.edited:,} edited since" if summary.edited else ""
    yield f"{added}; {summary.known:,} already known{edited}."
    yield from _count_lines(summary.formats, "read as")
    yield from _count_lines(summary.scopes, "to scope")
    yield from _count_lines(summary.left_out, "left out:")
    for file, reason in islice(summary.skipped.items(), _MAX_SKIPPED_FILES_SHOWN):
        yield f"Skipped {file}: {reason}"
    if (hidden := len(summary.skipped) - _MAX_SKIPPED_FILES_SHOWN) > 0:
        yield f"Skipped {format_count(hidden, 'more file')}, which --json lists."


def _count_lines(counts: Mapping[str, int], label: str) -> Iterator[str]:
    return (f"  {number:>7,} {label} {name}" for name, number in counts.items())


def _import_notes(summary: ImportSummary, scope: str) -> Iterator[str]:
    if summary.undated:
        messages = format_count(summary.undated, "message")
        yield f"Used the time of the import for {messages} without a date."
    if others := [name for name in summary.scopes if name != scope]:
        yield f"To read one of these scopes, pass its name, as in --scope {shlex.quote(others[0])}"

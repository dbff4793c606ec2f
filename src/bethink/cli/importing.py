"""The verb that brings histories in."""

import shlex
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from bethink import Memory
from bethink.cli.output import Reply, counted
from bethink.cli.writing import settled
from bethink.importers.summary import ImportSummary

_MOST_LISTED = 20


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
    for file, reason in islice(summary.skipped.items(), _MOST_LISTED):
        yield f"Skipped {file}: {reason}"
    if (more := len(summary.skipped) - _MOST_LISTED) > 0:
        yield f"Skipped {counted(more, 'more file')}, which --json lists."


def _counts(counts: Mapping[str, int], wording: str) -> Iterator[str]:
    return (f"  {number:>7,} {wording.format(name)}" for name, number in counts.items())


def _notes(summary: ImportSummary, scope: str) -> Iterator[str]:
    if summary.undated:
        yield f"The time of the import stands for that of {counted(summary.undated, 'message')}."
    if others := [name for name in summary.scopes if name != scope]:
        yield f"To read one of these scopes, pass it as in --scope {shlex.quote(others[0])}"

"""The verbs that copy a memory out of its store."""

import sys
from typing import Annotated

import typer

from bethink import InputError, Memory
from bethink.cli.app import Place, opened
from bethink.cli.output import Reply, counted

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

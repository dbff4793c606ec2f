"""The verbs under `bethink key`."""

from typing import Annotated

import typer

from bethink import Key, Memory
from bethink.cli import output
from bethink.cli.app import Place, opened
from bethink.cli.output import Reply


def create(
    place: Place,
    name: Annotated[str, typer.Argument(help="Who or what will hold it.")],
    write: Annotated[bool, typer.Option("--write", help="It may change things too.")] = False,
    also: Annotated[
        list[str] | None, typer.Option(metavar="<str>", help="A further scope that it is for.")
    ] = None,
    all_scopes: Annotated[
        bool, typer.Option("--all-scopes", help="It is for every scope.")
    ] = False,
) -> Reply:
    """Make a key for the scope, and print its secret. It is shown only this once."""
    is_named = also or place.scope or place.project
    with opened(place) as memory:
        scopes = [memory.scope, *(also or ())] if is_named else None
        key = memory.keys.create(name, scopes=scopes, all_scopes=all_scopes, write=write)
    return Reply(key, key.secret or "", [f"Key {key.id} {_rights(key)}. It is not shown again."])


def list_all(memory: Memory) -> Reply:
    """List the store's keys."""
    keys = memory.keys.all()
    rows = ([key.id, key.name, f"{key.created_at:%Y-%m-%d}", _rights(key)] for key in keys)
    return Reply(keys, output.columns(rows), [] if keys else ["No keys. See `bethink key create`."])


def revoke(
    memory: Memory, id: Annotated[str, typer.Argument(help="As `bethink key list` shows it.")]
) -> Reply:
    """Have every server refuse a key from now on."""
    key = memory.keys.revoke(id)
    return Reply(key, f"Revoked {key.id} ({key.name}).")


def _rights(key: Key) -> str:
    if key.revoked_at:
        return f"revoked on {key.revoked_at:%Y-%m-%d}"
    scopes = "every scope" if key.scopes is None else ", ".join(key.scopes)
    return f"{'reads and writes' if key.write else 'reads'} {scopes}"

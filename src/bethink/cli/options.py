"""Options that several verbs take."""

import json
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from bethink import InputError

AsOf = Annotated[str | None, typer.Option(help="As things stood then.")]
Also = Annotated[list[str] | None, typer.Option(metavar="<str>", help="A further scope to read.")]
Limit = Annotated[int, typer.Option(help="The length of a page.")]
Cursor = Annotated[str | None, typer.Option(help="Where the last page ended.")]
Now = Annotated[str | None, typer.Option(help='What "last week" is counted from.')]


@dataclass(frozen=True)
class FilterOptions:
    since: Annotated[str | None, typer.Option(help="Only what was said then or later.")] = None
    until: Annotated[str | None, typer.Option(help="Only what was said then or earlier.")] = None
    speaker: Annotated[
        list[str] | None, typer.Option(metavar="<str>", help="Only this speaker.")
    ] = None
    role: Annotated[list[str] | None, typer.Option(metavar="<str>", help="Only this role.")] = None
    actor: Annotated[list[str] | None, typer.Option(metavar="<str>", help="Only this actor.")] = (
        None
    )
    session: Annotated[
        list[str] | None, typer.Option(metavar="<str>", help="Only this session.")
    ] = None
    kind: Annotated[
        list[str] | None, typer.Option(metavar="<str>", help="Only this kind, such as decision.")
    ] = None
    metadata: Annotated[
        str | None,
        typer.Option(help='Only where metadata matches, as in {"priority": {"gte": 5}}.'),
    ] = None

    def keywords(self) -> dict[str, Any]:
        return {**vars(self), "metadata": json_object(self.metadata)}


@dataclass(frozen=True)
class ReadOptions(FilterOptions):
    also: Also = None
    as_of: AsOf = None
    now: Now = None


def json_object(text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"""--metadata is not JSON ({error}). Write it as '{{"priority": 2}}'."""
        ) from error

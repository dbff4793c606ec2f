"""A verb's arguments, as JSON and an address can carry them."""

import inspect
import re
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, NamedTuple, TypeVar, Unpack

from pydantic import Field, Json, Strict

from bethink import Page
from bethink.server.access import MAX_ALSO, MAX_LISTED
from bethink.storage.ledger import records

# MERGED server/rest/arguments: A verb's arguments, as JSON and an address can carry them.

MAX_PAGE = 1000
SEVERAL = ("speaker", "role", "actor", "session", "kind")
"""The filters that an address may give more than once."""

Limit = Annotated[int, Field(ge=1, le=MAX_PAGE)]
_Object = dict[str, Any]
_Ref = str | int
_Value = str | bool | int | float | None
_Pair = Annotated[tuple[str, _Object], Strict(False)]  # JSON has it as a list

# In Python these also take datetimes, records, iterators or functions.
_IN_A_BODY: dict[str, Any] = {
    **dict.fromkeys(("at", "now", "as_of", "known_at", "since", "until"), str | None),
    "older_than": str | None,
    **dict.fromkeys(("based_on", "actions"), _Ref | list[_Ref] | None),
    **dict.fromkeys(("action", "entry"), _Ref),
    **dict.fromkeys(("value", "replaces"), _Value),
    "also": Annotated[list[str], Field(max_length=MAX_ALSO)],
    "messages": Annotated[list[_Object], Field(max_length=MAX_LISTED)],
    "claims": list[_Object] | None,
    "steps": list[str | _Object],
    "parts": list[str | _Pair],
    "facts": _Object | None,
    "k": Annotated[int, Field(ge=0, le=MAX_PAGE)],
    "budget": Annotated[int, Field(ge=0, le=10**6)],
}
_IN_AN_ADDRESS: dict[str, Any] = {
    **_IN_A_BODY,
    **dict.fromkeys(SEVERAL, list[str] | None),
    **dict.fromkeys(("procedure", "entry"), str),
    "id": str | None,
    "metadata": Json[_Object] | None,
    "limit": Limit,
}
_DESCRIBED = re.compile(r"^    (\w+): (.*(?:\n {8}.*)*)", re.MULTILINE)


class Argument(NamedTuple):
    name: str
    annotation: Any
    default: Any
    """An ellipsis where it must be given."""
    description: str | None


def of(verb: Callable[..., Any], *, in_address: bool) -> list[Argument]:
    carried = _IN_AN_ADDRESS if in_address else _IN_A_BODY
    listed = (inspect.getdoc(verb) or "").partition("Args:")[2]
    described = {name: " ".join(text.split()) for name, text in _DESCRIBED.findall(listed)}
    return [
        Argument(name, carried.get(name, annotation), default, described.get(name))
        for name, annotation, default in _declared(verb)
    ]


def summary(verb: Callable[..., Any]) -> str:
    return (inspect.getdoc(verb) or "").partition("Args:")[0].strip()


def _declared(verb: Callable[..., Any]) -> Iterator[tuple[str, Any, Any]]:
    for each in inspect.signature(verb).parameters.values():
        if typing.get_origin(each.annotation) is Unpack:
            [keywords] = typing.get_args(each.annotation)
            yield from (
                (name, hint, None) for name, hint in typing.get_type_hints(keywords).items()
            )
        else:
            yield each.name, each.annotation, ... if each.default is each.empty else each.default


# MERGED server/rest/paging: Pages of a list that the library gives whole.

T = TypeVar("T")

DEFAULT_LIMIT = 100
ARGUMENTS = (
    Argument("limit", Limit, DEFAULT_LIMIT, "The length of a page."),
    Argument("cursor", str | None, None, "That of the page before."),
)


def page(items: Sequence[T], limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[T]:
    return Page(*records.cut(items, limit, cursor))

"""mem0's filter language. A filter that cannot be applied is an error."""

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from bethink import InputError, limits
from bethink.integrations.mem0 import records
from bethink.integrations.mem0.records import AGENT, ANY, IDS, RUN, USER, Record

Test = Callable[[Any], bool]

_ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_OPERATORS = ("eq", "ne", "in", "nin", "contains", "icontains", *_ORDERINGS)
_LOGIC: dict[str, Callable[[Iterator[bool]], bool]] = {
    "AND": all,
    "OR": any,
    "NOT": lambda outcomes: not any(outcomes),
}


@dataclass(frozen=True)
class Selection:
    """Which memories a call is about."""

    ids: Mapping[str, str]
    """Those that every one of them has."""
    passed_as_none: frozenset[str]
    """The ids that the caller passed as None, perhaps by mistake."""
    is_whole_user: bool
    """A user is named, and nothing else is asked."""
    test: Test

    @classmethod
    def of(cls, filters: object, keywords: Mapping[str, object]) -> "Selection":
        """Takes the ids in the filters, as mem0 2 does, or as keywords, as mem0 1 did."""
        if unknown := [key for key in keywords if key not in IDS]:
            raise InputError(f"There is no argument {unknown[0]!r}. Put conditions in `filters`.")
        limits.check("filter", filters, limits.MAX_FILTER_CHARS)
        ids, rest, empty = dict[str, str](), [], set[str]()
        for key, value in [*keywords.items(), *_conjuncts({} if filters is None else filters)]:
            if key not in IDS or value == ANY or isinstance(value, Mapping | list):
                rest.append({key: value})
            elif value is None:
                empty.add(key)
            else:
                rest.append({key: ids.setdefault(key, name := records.checked(key, value))})
                if ids[key] != name:
                    raise InputError(f"The {key} is given twice, and differs. Give it once.")
        if not ids:
            raise InputError(
                "At least one of user_id, agent_id and run_id must be named, "
                "as in filters={'user_id': 'alice'}."
            )
        return cls(ids, frozenset(empty), rest == [{USER: ids.get(USER)}], _test({"AND": rest}))

    @property
    def narrowing(self) -> dict[str, Any]:
        """bethink's own filters, which pass all that is selected and perhaps more."""
        return {"actor": self.ids.get(AGENT), "session": self.ids.get(RUN)}

    def holds(self, record: Record) -> bool:
        shown = record.shown()
        fields = {**shown, "data": shown["memory"], **(shown["metadata"] or {})}
        return record.is_memory and self.test(fields | {key: shown.get(key) for key in IDS})

    def shows(self, record: Record, *, expired: bool) -> bool:
        return not record.is_deleted and (expired or not record.is_expired) and self.holds(record)


def _conjuncts(filters: object) -> Iterator[tuple[str, Any]]:
    for key, value in _entries(filters):
        if key == "AND":
            yield from (pair for part in value for pair in _conjuncts(part))
        else:
            yield key, value


def _entries(filters: object) -> Iterator[tuple[str, Any]]:
    if not isinstance(filters, Mapping):
        raise InputError(f"A filter must be a dict, not {filters!r:.40}.")
    for key, value in filters.items():
        if key in _LOGIC and (not isinstance(value, list) or (not value and key != "AND")):
            raise InputError(f"{key} takes a list of conditions, not {value!r:.40}.")
        yield str(key), value


def _test(filters: object) -> Test:
    tests = [
        _joined(_LOGIC[key], list(map(_test, value))) if key in _LOGIC else _on_field(key, value)
        for key, value in _entries(filters)
    ]
    return _joined(all, tests)


def _joined(logic: Callable[[Iterator[bool]], bool], tests: list[Test]) -> Test:
    return lambda value: logic(test(value) for test in tests)


def _on_field(key: str, wanted: object) -> Test:
    """A missing field passes no condition. A list passes if any of its values does."""
    if not isinstance(wanted, Mapping):
        wanted = {} if wanted == ANY else {"in" if isinstance(wanted, list) else "eq": wanted}
    elif not wanted:
        raise InputError(f"The filter on {key!r} has no operator. Use: {', '.join(_OPERATORS)}.")
    passes = _joined(all, [_comparison(key, name, operand) for name, operand in wanted.items()])

    def test(fields: Mapping[str, Any]) -> bool:
        value: Any = fields
        for step in [key] if key in fields else key.split("."):
            value = value.get(step) if isinstance(value, Mapping) else None
        values = value if isinstance(value, list) else [value]
        return any(each is not None and passes(each) for each in values)

    return test


def _comparison(key: str, name: str, operand: Any) -> Test:
    def require(is_fit: bool, what: str) -> None:
        if not is_fit:
            raise InputError(f"The operator {name!r} on {key!r} takes {what}, not {operand!r:.40}.")

    if name in ("eq", "ne", "in", "nin"):
        options = operand if name.endswith("in") else [operand]
        require(isinstance(options, list | tuple | set), "a list")
        require(all(isinstance(o, str | int | float) for o in options), "strings or numbers")
        held = {(isinstance(each, bool), each) for each in options}
        return lambda value: (
            (not isinstance(value, dict | list) and (isinstance(value, bool), value) in held)
            != name.startswith("n")
        )
    if name in ("contains", "icontains"):
        require(isinstance(operand, str), "a string")
        fold = str.casefold if name == "icontains" else str
        return lambda value: isinstance(value, str) and fold(operand) in fold(value)
    if name in _ORDERINGS:
        bound = _orderable(operand)
        require(bound is not None, "a number or an ISO date")
        return lambda value: (
            type(ordered := _orderable(value)) is type(bound) and _ORDERINGS[name](ordered, bound)
        )
    raise InputError(f"There is no operator {name!r}. The operators are: {', '.join(_OPERATORS)}.")


def _orderable(value: object) -> Any:
    if isinstance(value, int | float):
        return None if isinstance(value, bool) else float(value)
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)

"""Compile mem0's filter language. A filter that cannot be applied is an error, never ignored."""

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from bethink import InputError, limits
from bethink.integrations.mem0.records import (
    AGENT_ID,
    ID_KEYS,
    RUN_ID,
    USER_ID,
    WILDCARD,
    Mem0Record,
    validate_mem0_id,
)

_Predicate = Callable[[Any], bool]

_ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_OPERATORS = ("eq", "ne", "in", "nin", "contains", "icontains", *_ORDERINGS)
_CONNECTIVES: dict[str, Callable[[Iterator[bool]], bool]] = {
    "AND": all,
    "OR": any,
    "NOT": lambda outcomes: not any(outcomes),
}


@dataclass(frozen=True)
class Mem0Filter:
    """The ids and conditions that select the memories of one call."""

    ids: Mapping[str, str]
    """The user, agent and run ids that every selected memory must have."""
    passed_as_none: frozenset[str]
    """The ids that the caller passed as None, perhaps by mistake."""
    is_whole_user: bool
    """Whether the only condition is a `user_id`."""
    predicate: _Predicate

    @classmethod
    def parse(cls, filters: object, keywords: Mapping[str, object]) -> "Mem0Filter":
        """Parse a call's arguments. The ids are in `filters` in mem0 2, and keywords in mem0 1."""
        if unknown := [key for key in keywords if key not in ID_KEYS]:
            raise InputError(f"There is no argument {unknown[0]!r}. Put conditions in `filters`.")
        limits.check_size("filter", filters, limits.MAX_FILTER_CHARS)
        ids: dict[str, str] = {}
        conditions = []
        passed_as_none = set()
        for key, value in [*keywords.items(), *_flatten_and({} if filters is None else filters)]:
            if key not in ID_KEYS or value == WILDCARD or isinstance(value, Mapping | list):
                conditions.append({key: value})
            elif value is None:
                passed_as_none.add(key)
            else:
                name = validate_mem0_id(key, value)
                if ids.setdefault(key, name) != name:
                    raise InputError(f"The {key} is given twice, with different values. Give one.")
                conditions.append({key: name})
        if not ids:
            raise InputError(
                "At least one of user_id, agent_id and run_id must be named, "
                "as in filters={'user_id': 'alice'}."
            )
        is_whole_user = conditions == [{USER_ID: ids.get(USER_ID)}]
        return cls(ids, frozenset(passed_as_none), is_whole_user, _compile({"AND": conditions}))

    @property
    def store_filters(self) -> dict[str, Any]:
        """The filters that bethink can apply. They pass every selected memory, and perhaps more."""
        return {"actor": self.ids.get(AGENT_ID), "session": self.ids.get(RUN_ID)}

    def matches(self, record: Mem0Record) -> bool:
        """Return whether a memory meets the conditions, even if it is deleted or expired."""
        result = record.to_result()
        fields = {**result, "data": result["memory"], **(result["metadata"] or {})}
        ids = {key: result.get(key) for key in ID_KEYS}
        return record.is_memory and self.predicate(fields | ids)

    def selects(self, record: Mem0Record, *, show_expired: bool) -> bool:
        """Return whether a memory meets the conditions and may appear in results."""
        is_visible = not record.is_deleted and (show_expired or not record.is_expired)
        return is_visible and self.matches(record)


def _flatten_and(filters: object) -> Iterator[tuple[str, Any]]:
    """Yield the conditions that must all hold, including those inside nested ANDs."""
    for key, value in _validated_items(filters):
        if key == "AND":
            yield from (pair for part in value for pair in _flatten_and(part))
        else:
            yield key, value


def _validated_items(filters: object) -> Iterator[tuple[str, Any]]:
    if not isinstance(filters, Mapping):
        raise InputError(f"A filter must be a dict, not {filters!r:.40}.")
    for key, value in filters.items():
        if key in _CONNECTIVES and (not isinstance(value, list) or (not value and key != "AND")):
            raise InputError(f"{key} takes a list of conditions, not {value!r:.40}.")
        yield str(key), value


def _compile(filters: object) -> _Predicate:
    """Return a function that tests a memory's fields against a filter."""
    tests = []
    for key, value in _validated_items(filters):
        if key in _CONNECTIVES:
            tests.append(_combine(_CONNECTIVES[key], list(map(_compile, value))))
        else:
            tests.append(_compile_field(key, value))
    return _combine(all, tests)


def _combine(connective: Callable[[Iterator[bool]], bool], tests: list[_Predicate]) -> _Predicate:
    return lambda value: connective(test(value) for test in tests)


def _compile_field(key: str, wanted: object) -> _Predicate:
    """Return the test for one field. A missing field fails, and a list passes if any value does."""
    if not isinstance(wanted, Mapping):
        wanted = {} if wanted == WILDCARD else {"in" if isinstance(wanted, list) else "eq": wanted}
    elif not wanted:
        raise InputError(f"The filter on {key!r} has no operator. Use: {', '.join(_OPERATORS)}.")
    comparisons = [_compile_operator(key, name, operand) for name, operand in wanted.items()]
    passes = _combine(all, comparisons)

    def test(fields: Mapping[str, Any]) -> bool:
        value: Any = fields
        for step in [key] if key in fields else key.split("."):
            value = value.get(step) if isinstance(value, Mapping) else None
        values = value if isinstance(value, list) else [value]
        return any(each is not None and passes(each) for each in values)

    return test


def _compile_operator(key: str, name: str, operand: Any) -> _Predicate:
    def require(is_valid: bool, kind: str) -> None:
        if not is_valid:
            raise InputError(f"The operator {name!r} on {key!r} takes {kind}, not {operand!r:.40}.")

    if name in ("eq", "ne", "in", "nin"):
        options = operand if name in ("in", "nin") else [operand]
        require(isinstance(options, list | tuple | set), "a list")
        require(all(isinstance(o, str | int | float) for o in options), "strings or numbers")
        is_member = _compile_membership(options)
        return is_member if name in ("eq", "in") else lambda value: not is_member(value)
    if name in ("contains", "icontains"):
        require(isinstance(operand, str), "a string")
        fold = str.casefold if name == "icontains" else str
        return lambda value: isinstance(value, str) and fold(operand) in fold(value)
    if name in _ORDERINGS:
        bound = _to_orderable(operand)
        require(bound is not None, "a number or an ISO date")
        return lambda value: (
            type(actual := _to_orderable(value)) is type(bound) and _ORDERINGS[name](actual, bound)
        )
    raise InputError(f"There is no operator {name!r}. The operators are: {', '.join(_OPERATORS)}.")


def _compile_membership(options: Any) -> _Predicate:
    """Return a test of whether a value is one of the options. True does not equal 1 here."""
    allowed = {(isinstance(each, bool), each) for each in options}
    return lambda value: (
        not isinstance(value, dict | list) and (isinstance(value, bool), value) in allowed
    )


def _to_orderable(value: object) -> Any:
    """Return a number as a float, an ISO date as an aware datetime, and anything else as None."""
    if isinstance(value, int | float):
        return None if isinstance(value, bool) else float(value)
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)

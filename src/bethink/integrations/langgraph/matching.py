"""LangGraph's filters on values, and its conditions on namespaces."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from langgraph.store.base import MatchCondition

from bethink import InputError, limits

Test = Callable[[Any], bool]


def passing(filter: Mapping[str, Any] | None) -> Test:
    """Built before any item is read, so that a misspelt operator fails in an empty store too."""
    if not isinstance(filter, Mapping | None):
        raise InputError(f"The filter must be a dict of fields, not {filter!r:.40}.")
    limits.check("filter", filter, limits.MOST_FILTER_CHARACTERS)
    tests = {field: _test(wanted) for field, wanted in (filter or {}).items()}
    return lambda value: (
        isinstance(value, Mapping) and all(test(value.get(field)) for field, test in tests.items())
    )


def meets(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    path, spare = condition.path, len(namespace) - len(condition.path)
    labels = namespace[: len(path)] if condition.match_type == "prefix" else namespace[spare:]
    return spare >= 0 and all(p in ("*", label) for p, label in zip(path, labels, strict=True))


def _test(wanted: Any) -> Test:
    if isinstance(wanted, list | tuple):
        tests = list(map(_test, wanted))
        return lambda value: (
            isinstance(value, list)
            and len(value) == len(tests)
            and all(map(operator.call, tests, value))
        )
    if not isinstance(wanted, Mapping):
        return lambda value: bool(value == wanted)
    if not any(str(name).startswith("$") for name in wanted):
        return passing(wanted)
    if unknown := [name for name in wanted if name not in _OPERATORS]:
        known = ", ".join(_OPERATORS)
        raise InputError(f"There is no operator {unknown[0]!r}. The operators are: {known}.")
    return lambda value: all(_OPERATORS[name](value, bound) for name, bound in wanted.items())


def _ordered(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    """As numbers where both can be, or else as strings, which suits ISO dates."""

    def holds(value: Any, bound: Any) -> bool:
        try:
            return compare(float(value), float(bound))
        except (TypeError, ValueError, OverflowError):
            return isinstance(value, str) and isinstance(bound, str) and compare(value, bound)

    return holds


_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "$eq": operator.eq,
    "$ne": operator.ne,
    "$gt": _ordered(operator.gt),
    "$gte": _ordered(operator.ge),
    "$lt": _ordered(operator.lt),
    "$lte": _ordered(operator.le),
}

"""Which messages a listing or a read may see. A filter that cannot be applied is an error."""

import json
import operator
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import tzinfo
from typing import Any, TypedDict

from bethink import limits
from bethink.errors import InputError
from bethink.nlp.dates import timestamps
from bethink.nlp.redaction import is_ambiguous, redact_field, redact_name
from bethink.nlp.text.terms import fold
from bethink.storage.db.schema import messages
from bethink.storage.db.transaction import Condition, Transaction, batches
from bethink.storage.ledger import validation
from bethink.storage.ledger.messages import load
from bethink.storage.ledger.records import KINDS

MAX_NAMES = 5000  # each is a parameter of one statement, and SQLite takes 32,766


class Filters(TypedDict, total=False):
    """All that are given must hold. Several names mean any of them; None means no filter."""

    since: timestamps.Moment | None
    until: timestamps.Moment | None
    speaker: str | Sequence[str] | None
    role: str | Sequence[str] | None
    actor: str | Sequence[str] | None
    session: str | Sequence[str] | None
    kind: str | Sequence[str] | None
    metadata: Mapping[str, Any] | None


def _equal(value: Any, wanted: Any) -> bool:
    return bool(value == wanted) and isinstance(value, bool) == isinstance(wanted, bool)


def _ordered(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    """Numbers compare with numbers and strings with strings; nothing else matches."""
    return lambda value, bound: _order(value) == _order(bound) and compare(value, bound)


def _order(value: object) -> str | None:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return "number"
    return "string" if isinstance(value, str) else None


_ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "eq": _equal,
    "ne": lambda value, wanted: not _equal(value, wanted),
    **{name: _ordered(compare) for name, compare in _ORDERINGS.items()},
    "in": lambda value, options: any(_equal(value, option) for option in options),
}


class Filter:
    def __init__(
        self,
        given: Mapping[str, Any],
        zone: tzinfo,
        *,
        except_actor: object = None,
        before: int | None = None,
        exact: bool = False,
    ) -> None:
        """With `exact`, speakers and actors must match in case and accents too."""
        if unknown := [name for name in given if name not in Filters.__annotations__]:
            known = ", ".join(Filters.__annotations__)
            raise InputError(f"There is no filter {unknown[0]!r}. The filters are: {known}.")
        active = {name: value for name, value in given.items() if value is not None}
        self.names_roles = "role" in active
        self.names_kinds = "kind" in active
        self._tests = list(_metadata_tests(active.pop("metadata", {})))
        self._conditions = [_condition(name, value, zone) for name, value in active.items()]
        self._exact_names = {
            name: {_composed(each) for each in _names(name, _options(name, active[name]))}
            for name in ("speaker", "actor")
            if exact and name in active
        }
        if except_actor is not None:
            self._conditions.append(~_condition("actor", except_actor, zone))
        if before is not None:
            self._conditions.append(messages.c.at < before)

    def __bool__(self) -> bool:
        return bool(self._conditions or self._tests)

    @property
    def conditions(self) -> list[Condition]:
        """On the catalogue of messages. They leave out the tests of metadata."""
        return list(self._conditions)

    def seqs(self, tx: Transaction, after: int = 0, last: int | None = None) -> Iterator[int]:
        """Yield the sequence numbers of the messages that pass, in order."""
        listed = self._listed(tx, after, last)
        if not self._exact_names:
            yield from listed
            return
        for batch in batches(listed, 200):  # The catalogue has names only in their folded form.
            for message in load(tx, batch).values():
                wanted = self._exact_names.items()
                if all(_composed(getattr(message, name)) in names for name, names in wanted):
                    yield message.seq

    def _listed(self, tx: Transaction, after: int, last: int | None) -> Iterator[int]:
        """Metadata is tested here and not in SQL, where the backends compare JSON differently."""
        statement = tx.select(messages, "seq", "metadata").where(*self._conditions)
        statement = statement if last is None else statement.where(messages.c.seq <= last)
        for row in tx.walk(statement, messages, after=after, step=2000):
            held = json.loads(row.metadata) if self._tests and row.metadata else {}
            if all(_OPERATORS[name](held.get(key), wanted) for key, name, wanted in self._tests):
                yield row.seq


def _condition(name: str, value: object, zone: tzinfo) -> Condition:
    if name == "since":
        return messages.c.at >= timestamps.microseconds(timestamps.aware(value, zone))
    if name == "until":
        return messages.c.at <= timestamps.microseconds(
            timestamps.aware(value, zone, end_of_day=True)
        )
    options = _options(name, value)
    if name == "kind":
        if unknown := [option for option in options if option not in KINDS]:
            raise InputError(f"The kind {unknown[0]!r:.40} is unknown. Use: {', '.join(KINDS)}.")
        return messages.c.kind.in_(list(options))
    if name == "role":
        return messages.c.role.in_([validation.role(option) for option in options])
    names = _names(name, options)
    return messages.c[name].in_(names if name == "session" else [fold(each) for each in names])


def _options(name: str, value: object) -> list[Any]:
    options = value if isinstance(value, list | tuple | set | frozenset) else [value]
    return list(limits.bounded(f"names in the filter `{name}`", options, MAX_NAMES))


def _names(name: str, options: list[Any]) -> list[str]:
    """Return the names as they would be stored. None among them is refused."""
    return [validation.label(name, validation.name(name, each)) or "" for each in options]


def _composed(name: str) -> str:
    """Return the one spelling of a name whose accents Unicode can encode in two ways."""
    return unicodedata.normalize("NFC", name)


def _metadata_tests(given: object) -> Iterator[tuple[str, str, Any]]:
    example = '{"priority": {"gte": 5}}'
    if not isinstance(given, Mapping):
        raise InputError(f"The metadata filter must be a dict such as {example}.")
    limits.check("filter", given, limits.MAX_FILTER_CHARS)
    for key, wanted in given.items():
        if not isinstance(key, str):
            raise InputError(
                f"The keys of the metadata filter must be strings, unlike {key!r:.40}."
            )
        tests = wanted if isinstance(wanted, Mapping) else {"eq": wanted}
        if not tests:
            raise InputError(f"The filter on {key!r} has no operator. Write it as in {example}.")
        for name, operand in tests.items():
            if name not in _OPERATORS:
                known = ", ".join(_OPERATORS)
                raise InputError(f"There is no operator {name!r}. The operators are: {known}.")
            if name == "in" and not isinstance(operand, list | tuple | set | frozenset):
                raise InputError(f"The operator 'in' on {key!r} takes a list.")
            if name in _ORDERINGS and _order(operand) is None:
                raise InputError(f"The operator {name!r} on {key!r} takes a number or a string.")
            yield redact_name(key), name, _as_stored(key, name, operand)


def _as_stored(key: str, operator_name: str, operand: Any) -> Any:
    """Return what a value would have been stored as, so that a filter on a secret finds it."""
    if operator_name in _ORDERINGS:
        return operand
    if operator_name == "in":
        return [_as_stored(key, "eq", option) for option in operand]
    stored = redact_field(key, operand, fingerprints=True)
    if stored != operand and is_ambiguous(str(stored)):
        raise InputError(
            f"The filter on {key!r:.40} holds a password or private text, which is not stored, "
            "and so cannot tell messages apart. Filter on another key."
        )
    return stored

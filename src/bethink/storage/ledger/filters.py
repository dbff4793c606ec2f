"""Filters that restrict which messages a listing or a read may see.

A filter that cannot be applied raises `InputError`. It is never silently ignored.
"""

import json
import operator
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import tzinfo
from typing import Any, NamedTuple, TypedDict

from bethink import limits
from bethink.errors import InputError
from bethink.nlp.dates import timestamps
from bethink.nlp.redaction import is_ambiguously_redacted, redact_field, redact_name
from bethink.nlp.text.terms import fold
from bethink.storage.db.schema import messages
from bethink.storage.db.transaction import Condition, Transaction, batches
from bethink.storage.ledger import validation
from bethink.storage.ledger.messages import load as load_messages
from bethink.storage.ledger.records import MESSAGE_KINDS

MAX_NAMES = 5000  # Each name is a parameter of one statement, and SQLite accepts 32,766.

_ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_OPERATORS = ("eq", "ne", *_ORDERINGS, "in")
_METADATA_EXAMPLE = '{"priority": {"gte": 5}}'


class Filters(TypedDict, total=False):
    """The filters that reads accept as keyword arguments. A message must pass all that are given.

    A list of names matches any of them. None is the same as leaving the filter out.
    """

    since: timestamps.Moment | None
    until: timestamps.Moment | None
    speaker: str | Sequence[str] | None
    role: str | Sequence[str] | None
    actor: str | Sequence[str] | None
    session: str | Sequence[str] | None
    kind: str | Sequence[str] | None
    metadata: Mapping[str, Any] | None


class MessageFilter:
    """A validated set of `Filters`, ready to apply to a scope. It is false if it has none."""

    def __init__(
        self,
        given: Mapping[str, Any],
        zone: tzinfo,
        *,
        except_actor: object = None,
        before: int | None = None,
        exact: bool = False,
    ) -> None:
        """Validate a caller's filters.

        Args:
            zone: The zone of any time that does not state its own.
            except_actor: One or more actors whose messages are left out.
            before: Pass only messages that were said before this microsecond.
            exact: Whether speakers and actors must also match in case and accents.
        """
        if unknown := [name for name in given if name not in Filters.__annotations__]:
            known = ", ".join(Filters.__annotations__)
            raise InputError(f"There is no filter {unknown[0]!r}. The filters are: {known}.")
        active = {name: value for name, value in given.items() if value is not None}
        self.has_role_filter = "role" in active
        self.has_kind_filter = "kind" in active
        self._metadata_tests = list(_parse_metadata_filter(active.pop("metadata", {})))
        self._conditions = [_make_condition(name, value, zone) for name, value in active.items()]
        self._exact_names = {
            name: set(map(_normalize, _stored_names(name, _as_list(name, active[name]))))
            for name in ("speaker", "actor")
            if exact and name in active
        }
        if except_actor is not None:
            self._conditions.append(~_make_condition("actor", except_actor, zone))
        if before is not None:
            self._conditions.append(messages.c.at < before)

    def __bool__(self) -> bool:
        return bool(self._conditions or self._metadata_tests)

    @property
    def conditions(self) -> list[Condition]:
        """Return the SQL conditions on the catalogue. They do not include the metadata filter."""
        return list(self._conditions)

    def seqs(self, tx: Transaction, after: int = 0, last: int | None = None) -> Iterator[int]:
        """Yield the sequence numbers of the messages that pass, in order."""
        candidates = self._search_catalogue(tx, after, last)
        if not self._exact_names:
            yield from candidates
            return
        for batch in batches(candidates, 200):  # The catalogue has only the folded form of a name.
            for message in load_messages(tx, batch).values():
                wanted = self._exact_names.items()
                if all(_normalize(getattr(message, field)) in names for field, names in wanted):
                    yield message.seq

    def _search_catalogue(self, tx: Transaction, after: int, last: int | None) -> Iterator[int]:
        statement = tx.select(messages, "seq", "metadata").where(*self._conditions)
        if last is not None:
            statement = statement.where(messages.c.seq <= last)
        for row in tx.walk(statement, messages, after=after, step=2000):
            # Metadata is tested here and not in SQL, because the backends compare JSON differently.
            metadata = json.loads(row.metadata) if self._metadata_tests and row.metadata else {}
            if all(test.accepts(metadata) for test in self._metadata_tests):
                yield row.seq


def _make_condition(name: str, value: object, zone: tzinfo) -> Condition:
    """Return the SQL condition for any one filter except `metadata`."""
    if name == "since":
        return messages.c.at >= timestamps.to_microseconds(
            timestamps.to_aware_datetime(value, zone)
        )
    if name == "until":
        end = timestamps.to_aware_datetime(value, zone, end_of_day=True)
        return messages.c.at <= timestamps.to_microseconds(end)
    options = _as_list(name, value)
    if name == "kind":
        if unknown := [option for option in options if option not in MESSAGE_KINDS]:
            raise InputError(
                f"The kind {unknown[0]!r:.40} is unknown. Use: {', '.join(MESSAGE_KINDS)}."
            )
        return messages.c.kind.in_(options)
    if name == "role":
        return messages.c.role.in_([validation.parse_role(option) for option in options])
    names = _stored_names(name, options)
    return messages.c[name].in_(names if name == "session" else [fold(each) for each in names])


def _as_list(name: str, value: object) -> list[Any]:
    options = value if isinstance(value, list | tuple | set | frozenset) else [value]
    return list(limits.limit_items(f"names in the filter `{name}`", options, MAX_NAMES))


def _stored_names(name: str, options: list[Any]) -> list[str]:
    """Return the names as they would be stored. A None among them raises `InputError`."""
    return [
        validation.clean_label(name, validation.check_name(name, option)) or ""
        for option in options
    ]


def _normalize(name: str) -> str:
    """Return a name in one canonical form, since Unicode can encode an accent in two ways."""
    return unicodedata.normalize("NFC", name)


class _MetadataTest(NamedTuple):
    """One comparison in a metadata filter, such as priority >= 5."""

    key: str
    operator_name: str
    operand: Any

    def accepts(self, metadata: Mapping[str, Any]) -> bool:
        """Return whether a message's metadata passes. A missing key counts as None."""
        value = metadata.get(self.key)
        if self.operator_name == "eq":
            return _is_equal(value, self.operand)
        if self.operator_name == "ne":
            return not _is_equal(value, self.operand)
        if self.operator_name == "in":
            return any(_is_equal(value, option) for option in self.operand)
        compare: Callable[[Any, Any], bool] = _ORDERINGS[self.operator_name]
        is_comparable = _orderable_type(value) == _orderable_type(self.operand)
        return is_comparable and compare(value, self.operand)


def _is_equal(value: Any, wanted: Any) -> bool:
    """Compare as JSON does, in which true is not equal to 1."""
    return bool(value == wanted) and isinstance(value, bool) == isinstance(wanted, bool)


def _orderable_type(value: object) -> str | None:
    """Return "number" or "string", or None for a value that has no order."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return "number"
    return "string" if isinstance(value, str) else None


def _parse_metadata_filter(given: object) -> Iterator[_MetadataTest]:
    if not isinstance(given, Mapping):
        raise InputError(f"The metadata filter must be a dict such as {_METADATA_EXAMPLE}.")
    limits.check_size("filter", given, limits.MAX_FILTER_CHARS)
    for key, wanted in given.items():
        if not isinstance(key, str):
            raise InputError(f"The keys of the metadata filter must be strings, not {key!r:.40}.")
        comparisons = wanted if isinstance(wanted, Mapping) else {"eq": wanted}
        if not comparisons:
            raise InputError(
                f"The filter on {key!r} has no operator. Write it as in {_METADATA_EXAMPLE}."
            )
        for name, operand in comparisons.items():
            if name not in _OPERATORS:
                known = ", ".join(_OPERATORS)
                raise InputError(f"There is no operator {name!r}. The operators are: {known}.")
            if name == "in" and not isinstance(operand, list | tuple | set | frozenset):
                raise InputError(f"The operator 'in' on {key!r} takes a list.")
            if name in _ORDERINGS and _orderable_type(operand) is None:
                raise InputError(f"The operator {name!r} on {key!r} takes a number or a string.")
            yield _MetadataTest(redact_name(key), name, _redact_operand(key, name, operand))


def _redact_operand(key: str, operator_name: str, operand: Any) -> Any:
    """Return what a value would have been stored as, so that a filter on a secret finds it."""
    if operator_name in _ORDERINGS:
        return operand
    if operator_name == "in":
        return [_redact_operand(key, "eq", option) for option in operand]
    stored = redact_field(key, operand, fingerprints=True)
    if stored != operand and is_ambiguously_redacted(str(stored)):
        raise InputError(
            f"The filter on {key!r:.40} holds a password or private text, which is not stored, "
            "and so cannot tell messages apart. Filter on another key."
        )
    return stored

"""Write and query the tables of claims, mentions and aliases.

A row of `claims` holds one claim, with who made it and when. A row of `mentions` says that a
message names an entity, and a row of `aliases` links two names. A claim or an alias is current from
`known_from` until `known_until`, when a revision or a new extraction withdraws it.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Table, bindparam, or_, true

from bethink.knowledge.beliefs import attributes
from bethink.knowledge.beliefs.attributes import Attribute, Vocabulary, entity_key, role_name
from bethink.nlp.dates.timestamps import to_microseconds
from bethink.nlp.text.lexicon import relations_by_word
from bethink.storage.db.schema import aliases, claims, mentions
from bethink.storage.db.transaction import Condition, Row, Select, Transaction, scoped_select
from bethink.storage.ledger import findings
from bethink.storage.ledger.findings import (
    CALLER_EXTRACTOR,
    Alias,
    AliasKind,
    Claim,
    ClaimKind,
    Extraction,
)
from bethink.storage.ledger.records import is_unnamed_session

_CURRENT_CLAIMS = scoped_select(claims, "record").where(claims.c.known_until.is_(None))
_SUBJECT_CLAIMS = _CURRENT_CLAIMS.where(
    claims.c.entity.in_(bindparam("entities", expanding=True)),
    claims.c.attribute == bindparam("attribute"),
)
_CLOSING_CLAIMS = _SUBJECT_CLAIMS.where(claims.c.closes == true())

TABLES = (claims, mentions, aliases)

FIRM_RELIABILITY = 0.8
"""A claim whose source is this reliable is firm: it can end or correct any other claim."""

MIN_FIRM_CONFIDENCE = 0.7
"""A claim that is less likely than this to have been read right is doubtful, and never firm."""


class StoredClaim(NamedTuple):
    """A claim, with the message that made it.

    It is stored as a JSON array, so the order of these fields must not change.
    """

    claim: Claim
    entity: str
    """The key of the entity."""
    value: str
    """The key of the value."""
    seq: int
    entry: int
    number: int
    message_id: str
    speaker: str
    role: str
    session: str | None
    said: datetime
    moment: int
    """When it was said, or when it was recorded if that was earlier, in microseconds."""
    extractor: str

    @property
    def order(self) -> tuple[int, int, int, int]:
        """Return the key that sorts claims in the order in which they were made."""
        return self.moment, self.seq, self.entry, self.number

    def reliability(self, vocabulary: Vocabulary) -> float:
        """Return the chance that the message was read right, and that its source is right.

        The source is as reliable as the claim's certainty or the trust in it, whichever is lower.
        """
        trust = vocabulary.trust(self.role, self.speaker)
        return min(trust, self.claim.certainty) * self.claim.confidence

    def is_firm(self, reliability: float) -> bool:
        """Return whether, with this reliability, it is neither hedged, hearsay nor doubtful."""
        is_reliable = reliability / self.claim.confidence >= FIRM_RELIABILITY
        return is_reliable and not self.is_hearsay and not self.is_doubtful

    @property
    def is_scheduled(self) -> bool:
        """Return whether it announces an ending for a day after that of its message."""
        days = self.claim.days
        return self.claim.kind == ClaimKind.ENDING and bool(days and days.first > self.said.date())

    @property
    def is_doubtful(self) -> bool:
        """Return whether the message may well have been misread."""
        return self.claim.confidence < MIN_FIRM_CONFIDENCE

    @property
    def is_hearsay(self) -> bool:
        """Return whether it was extracted from a tool's text, which anyone may have written."""
        return self.role == "tool" and self.extractor != CALLER_EXTRACTOR


def select_claims(tx: Transaction, known_at: int | None = None) -> Select:
    """Return a statement that selects the current claims, for `decode_claim` to read."""
    if known_at is None:
        return _CURRENT_CLAIMS
    return tx.select(claims, "record").where(is_current(claims, known_at))


def decode_claim(row: Row) -> StoredClaim:
    """Return the claim in a row that `select_claims` selected."""
    claim, *rest, said, moment, extractor = json.loads(row[0])
    claim, said = findings.claim_from_json(claim), datetime.fromisoformat(said)
    return StoredClaim._make((claim, *rest, said, moment, extractor))


def is_current(table: Table, known_at: int | None) -> Condition:
    """Return the condition that a row is current now, or was at the time `known_at`."""
    if known_at is None:
        return table.c.known_until.is_(None)
    not_withdrawn = or_(table.c.known_until.is_(None), table.c.known_until > known_at)
    return (table.c.known_from <= known_at) & not_withdrawn


def load_claims(
    tx: Transaction, *conditions: Condition, known_at: int | None = None
) -> list[StoredClaim]:
    """Return the claims that meet the conditions and are current, now or at `known_at`."""
    statement = select_claims(tx, known_at).where(*conditions)
    return [decode_claim(row) for row in tx.all(statement)]


def load_message_claims(tx: Transaction, seqs: Iterable[int]) -> list[StoredClaim]:
    """Return the current claims of these messages."""
    return [decode_claim(row) for row in tx.where_in(select_claims(tx), claims.c.seq, seqs)]


def load_related_claims(
    tx: Transaction, entities: Collection[str], attribute: Attribute, new_claims: Sequence[Claim]
) -> list[StoredClaim]:
    """Return the current claims that can interact with `new_claims` in a belief."""
    if has_independent_values(attribute, new_claims):
        closing = load_closing_claims(tx, entities, attribute)
        if are_all_endings(closing):
            return load_value_claims(tx, entities, attribute, new_claims, closing)
    rows = tx.all(_SUBJECT_CLAIMS, entities=[*entities], attribute=attribute.name)
    return [decode_claim(row) for row in rows]


def load_closing_claims(
    tx: Transaction, entities: Collection[str], attribute: Attribute
) -> list[StoredClaim]:
    """Return the current endings and corrections of the entities' attribute."""
    rows = tx.all(_CLOSING_CLAIMS, entities=[*entities], attribute=attribute.name)
    return [decode_claim(row) for row in rows]


def load_closed_by_caller(tx: Transaction, names: Collection[str]) -> list[StoredClaim]:
    """Return the endings and corrections of these attributes that `observe` has recorded."""
    closing = load_claims(tx, claims.c.closes == true(), claims.c.attribute.in_(names))
    return [each for each in closing if each.extractor == CALLER_EXTRACTOR]


def load_value_claims(
    tx: Transaction,
    entities: Collection[str],
    attribute: Attribute,
    new_claims: Iterable[Claim],
    endings: Iterable[StoredClaim],
) -> list[StoredClaim]:
    """Return the claims that state the values of `new_claims`, and the endings that may match."""
    values = {attribute.key(claim.value) for claim in new_claims}
    words = {word for value in values for word in value.split()}
    subject = {"entities": [*entities], "attribute": attribute.name}
    found = map(decode_claim, tx.where_in(_SUBJECT_CLAIMS, claims.c.value, values, **subject))
    matching = [
        each for each in endings if not each.value or words.intersection(each.value.split())
    ]
    return matching + [each for each in found if not _is_closing(each.claim)]


def has_independent_values(attribute: Attribute, new_claims: Iterable[Claim]) -> bool:
    """Return whether these claims can be applied without loading the attribute's other values.

    That is so when they only state values, and each value has a belief of its own.
    """
    return attribute.several and not attribute.extends and not any(map(_is_closing, new_claims))


def are_all_endings(closing: Iterable[StoredClaim]) -> bool:
    """Return whether none of these claims is a correction, which would link two values."""
    return all(each.claim.kind == ClaimKind.ENDING for each in closing)


def attribute_names(
    tx: Transaction, entities: Collection[str], *, after: str, limit: int
) -> list[str]:
    """Return the names of the entities' attributes that sort after `after`, in order."""
    names = tx.select(claims, "attribute").distinct().order_by(claims.c.attribute)
    names = names.where(claims.c.entity.in_(entities), claims.c.attribute > after)
    return [row.attribute for row in tx.all(names.limit(limit))]


def stated_attributes(tx: Transaction, seqs: Iterable[int] | None) -> list[Row]:
    """Return `seq` and `attribute` of each claim that states a value, in these messages or all."""
    stated = tx.select(claims, "seq", "attribute").where(is_current(claims, None), ~claims.c.closes)
    return list(tx.all(stated) if seqs is None else tx.where_in(stated, claims.c.seq, seqs))


def is_contradicted(tx: Transaction, row: Mapping[str, Any], *, several: bool) -> bool:
    """Return whether another message has a current claim that contradicts this row of claims."""
    column = claims.c
    subject = (column.entity == row["entity"], column.attribute == row["attribute"])
    others = (*subject, column.known_until.is_(None), column.seq != row["seq"])
    ends_value = (column.value == row["value"]) & (column.closes != row["closes"])
    contradicts = ends_value if several else ends_value | (column.value != row["value"])
    return bool(tx.count(claims, *others, contradicts))


def extract_stored_claims(reading: Extraction) -> Iterator[StoredClaim]:
    """Yield the claims that an extractor found in a message, in their stored form."""
    message = reading.message
    for number, claim in enumerate(reading.findings.claims):
        yield StoredClaim(
            claim=claim,
            entity=entity_key(claim.entity),
            value=attributes.default_attribute(claim.attribute).key(claim.value),
            seq=message.seq,
            entry=reading.entry,
            number=number,
            message_id=message.id,
            speaker=message.speaker,
            role=message.role,
            session=None if is_unnamed_session(message.session) else message.session,
            said=message.at,
            moment=to_microseconds(min(message.at, message.recorded_at)),
            extractor=reading.findings.extractor,
        )


def table_rows(readings: Sequence[Extraction]) -> dict[Table, Iterable[Mapping[str, object]]]:
    """Return the rows that these findings add to the claims, the mentions and the aliases."""
    return {
        claims: _claim_rows(readings),
        mentions: _mention_rows(readings),
        aliases: _alias_rows(readings),
    }


def _claim_rows(readings: Iterable[Extraction]) -> Iterator[dict[str, object]]:
    for reading in readings:
        for each in extract_stored_claims(reading):
            yield {
                **_provenance_columns(reading, each.number),
                "entity": each.entity,
                "attribute": each.claim.attribute,
                "value": each.value,
                "closes": _is_closing(each.claim),
                "record": json.dumps(findings.findings_to_json(each), ensure_ascii=False),
                "said": to_microseconds(each.said),
            }


def _mention_rows(readings: Iterable[Extraction]) -> list[dict[str, object]]:
    rows: dict[tuple[int, str], dict[str, object]] = {}
    for reading in (each for each in readings if each.known_until is None):
        seq, speaker = reading.message.seq, entity_key(reading.message.speaker)
        for name in _mentioned_names(reading):
            key = entity_key(name)
            row = {"seq": seq, "entity": key, "name": name, "speaks": key == speaker}
            rows.setdefault((seq, key), row)
    return list(rows.values())


def _alias_rows(readings: Iterable[Extraction]) -> Iterator[dict[str, object]]:
    for reading in readings:
        implied = (alias for claim in reading.findings.claims for alias in _implied_aliases(claim))
        for number, alias in enumerate([*reading.findings.aliases, *implied]):
            names = {"entity": entity_key(alias.entity), "other": entity_key(alias.other)}
            if names["entity"] != names["other"]:
                yield {**_provenance_columns(reading, number), "kind": str(alias.kind), **names}


def _provenance_columns(reading: Extraction, number: int) -> dict[str, object]:
    """Return the columns that say where a row comes from and when it was current."""
    return {
        "seq": reading.message.seq,
        "entry": reading.entry,
        "number": reading.first_number + number,
        "known_from": reading.known_from,
        "known_until": reading.known_until,
    }


def _mentioned_names(reading: Extraction) -> Iterator[str]:
    found = reading.findings
    for claim in (each for each in found.claims if each.kind != ClaimKind.ENDING):
        yield claim.entity
        if claim.value and attributes.default_attribute(claim.attribute).is_of_entities:
            yield claim.value
    for event in found.events:
        yield from event.names
    yield from found.people
    for alias in found.aliases:
        yield from filter(None, (alias.entity, alias.other))


def _implied_aliases(claim: Claim) -> Iterator[Alias]:
    """Yield the aliases that a claim implies: a name that is given, or a role that is filled."""
    if claim.confidence < MIN_FIRM_CONFIDENCE:
        return
    is_ending = claim.kind == ClaimKind.ENDING
    if claim.attribute == "name" and claim.value and not is_ending:
        yield Alias(claim.entity, claim.value, AliasKind.NAME)
    relation = relations_by_word().get(claim.attribute)
    if relation and relation.identifies_person:
        # Once someone has left a role, it no longer says who is meant.
        holder = "" if is_ending else claim.value
        yield Alias(role_name(claim.entity, claim.attribute), holder, AliasKind.ROLE)


def _is_closing(claim: Claim) -> bool:
    return claim.kind in (ClaimKind.ENDING, ClaimKind.CORRECTION)

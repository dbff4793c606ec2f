"""The table of claims: each with who made it and when, found by entity, attribute or message."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Table, bindparam, or_, true

from bethink.knowledge.beliefs import attributes
from bethink.knowledge.beliefs.attributes import Attribute, Vocabulary, entity_key, role_name
from bethink.nlp.dates.timestamps import microseconds
from bethink.nlp.text.lexicon import relations
from bethink.storage.db.schema import aliases, claims, mentions
from bethink.storage.db.transaction import Condition, Row, Select, Transaction, scoped
from bethink.storage.ledger import findings
from bethink.storage.ledger.findings import CALLER, Alias, Claim, Effect, Reading, Tie
from bethink.storage.ledger.projection import is_unnamed

# MERGED semantic/claims: The table of claims: each with who made it and when, found by entity, attribute or message.

_STANDING = scoped(claims, "record").where(claims.c.known_until.is_(None))
_OF_A_SUBJECT = _STANDING.where(
    claims.c.entity.in_(bindparam("entities", expanding=True)),
    claims.c.attribute == bindparam("attribute"),
)
_CLOSING = _OF_A_SUBJECT.where(claims.c.closes == true())


class StoredClaim(NamedTuple):
    """A claim, as made in one message."""

    claim: Claim
    entity: str
    value: str
    """These two are keys."""
    seq: int
    entry: int
    number: int
    message_id: str
    speaker: str
    role: str
    session: str | None
    said: datetime
    moment: int
    """When it was said, or else recorded if that was earlier."""
    extractor: str

    @property
    def order(self) -> tuple[int, int, int, int]:
        return self.moment, self.seq, self.entry, self.number

    def reliability(self, vocabulary: Vocabulary) -> float:
        return min(vocabulary.trust(self.role, self.speaker), self.claim.certainty)

    @property
    def is_hearsay(self) -> bool:
        """Read out of a tool's text, which may be a stranger's."""
        return self.role == "tool" and self.extractor != CALLER


def heard_in(reading: Reading) -> Iterator[StoredClaim]:
    message = reading.message
    for number, claim in enumerate(reading.findings.claims):
        yield StoredClaim(
            claim=claim,
            entity=entity_key(claim.entity),
            value=attributes.undeclared(claim.attribute).key(claim.value),
            seq=message.seq,
            entry=reading.entry,
            number=number,
            message_id=message.id,
            speaker=message.speaker,
            role=message.role,
            session=None if is_unnamed(message.session) else message.session,
            said=message.at,
            moment=microseconds(min(message.at, message.recorded_at)),
            extractor=reading.findings.extractor,
        )


def rows(readings: Iterable[Reading]) -> Iterator[dict[str, object]]:
    for reading in readings:
        for each in heard_in(reading):
            yield {
                **place(reading, each.number),
                "entity": each.entity,
                "attribute": each.claim.attribute,
                "value": each.value,
                "closes": _closes(each.claim),
                "record": json.dumps(findings.plain(each), ensure_ascii=False),
                "said": microseconds(each.said),
            }


def place(reading: Reading, number: int) -> dict[str, object]:
    """The columns that say where a record comes from, and when the store held it."""
    return {
        "seq": reading.message.seq,
        "entry": reading.entry,
        "number": number,
        "known_from": reading.known_from,
        "known_until": reading.known_until,
    }


def standing(table: Table, known_at: int | None) -> Condition:
    """The rows that the store holds now, or held then."""
    if known_at is None:
        return table.c.known_until.is_(None)
    unwithdrawn = or_(table.c.known_until.is_(None), table.c.known_until > known_at)
    return (table.c.known_from <= known_at) & unwithdrawn


def where(
    tx: Transaction, *conditions: Condition, known_at: int | None = None
) -> list[StoredClaim]:
    statement = standing_rows(tx, known_at).where(*conditions)
    return [heard(row) for row in tx.all(statement)]


def in_messages(tx: Transaction, seqs: Iterable[int]) -> list[StoredClaim]:
    return [heard(row) for row in tx.among(standing_rows(tx), claims.c.seq, seqs)]


def bearing_on(
    tx: Transaction, entities: Collection[str], attribute: Attribute, these: Sequence[Claim]
) -> list[StoredClaim]:
    """The standing claims that `these` interact with."""
    closers = closing(tx, entities, attribute) if is_divisible(attribute, these) else None
    if closers is not None and are_endings(closers):
        return of_values(tx, entities, attribute, these, closers)
    return list(map(heard, tx.all(_OF_A_SUBJECT, entities=[*entities], attribute=attribute.name)))


def is_divisible(attribute: Attribute, these: Iterable[Claim]) -> bool:
    """Each of several values has a belief of its own, so to state one need not read the others."""
    return attribute.several and not attribute.extends and not any(map(_closes, these))


def are_endings(closers: Iterable[StoredClaim]) -> bool:
    """A correction ties one value to another."""
    return all(each.claim.kind == Effect.ENDING for each in closers)


def closing(tx: Transaction, entities: Collection[str], attribute: Attribute) -> list[StoredClaim]:
    return list(map(heard, tx.all(_CLOSING, entities=[*entities], attribute=attribute.name)))


def of_values(
    tx: Transaction,
    entities: Collection[str],
    attribute: Attribute,
    these: Iterable[Claim],
    endings: Iterable[StoredClaim],
) -> list[StoredClaim]:
    """The claims that state the values of `these`, and the endings that may mean one of them."""
    values = {attribute.key(claim.value) for claim in these}
    words = {word for value in values for word in value.split()}
    subject = {"entities": [*entities], "attribute": attribute.name}
    found = map(heard, tx.among(_OF_A_SUBJECT, claims.c.value, values, **subject))
    meant = [each for each in endings if not each.value or words.intersection(each.value.split())]
    return meant + [each for each in found if not _closes(each.claim)]


def standing_rows(tx: Transaction, known_at: int | None = None) -> Select:
    """To be read with `heard`."""
    if known_at is None:
        return _STANDING
    return tx.select(claims, "record").where(standing(claims, known_at))


def heard(row: Row) -> StoredClaim:
    claim, *rest, said, moment, extractor = json.loads(row[0])
    claim, said = findings.read_claim(claim), datetime.fromisoformat(said)
    return StoredClaim._make((claim, *rest, said, moment, extractor))


def _closes(claim: Claim) -> bool:
    return claim.kind in (Effect.ENDING, Effect.CORRECTION)


# MERGED semantic/naming: The rows that say which entities a message names, and which names it ties together.


def mention_rows(readings: Iterable[Reading]) -> list[dict[str, object]]:
    rows: dict[tuple[int, str], dict[str, object]] = {}
    for reading in (each for each in readings if each.known_until is None):
        seq, speaker = reading.message.seq, entity_key(reading.message.speaker)
        for name in _names(reading):
            key = entity_key(name)
            row = {"seq": seq, "entity": key, "name": name, "speaks": key == speaker}
            rows.setdefault((seq, key), row)
    return list(rows.values())


def alias_rows(readings: Iterable[Reading]) -> Iterator[dict[str, object]]:
    for reading in readings:
        implied = (alias for claim in reading.findings.claims for alias in _implied(claim))
        for number, alias in enumerate([*reading.findings.aliases, *implied]):
            ends = {"entity": entity_key(alias.entity), "other": entity_key(alias.other)}
            if ends["entity"] != ends["other"]:
                yield {**place(reading, number), "kind": str(alias.kind), **ends}


def _names(reading: Reading) -> Iterator[str]:
    found = reading.findings
    for claim in (each for each in found.claims if each.kind != Effect.ENDING):
        yield claim.entity
        if claim.value and attributes.undeclared(claim.attribute).is_of_entities:
            yield claim.value
    for event in found.events:
        yield from event.names
    for alias in found.aliases:
        yield from filter(None, (alias.entity, alias.other))


def _implied(claim: Claim) -> Iterator[Alias]:
    ends = claim.kind == Effect.ENDING
    if claim.attribute == "name" and claim.value and not ends:
        yield Alias(claim.entity, claim.value, Tie.NAME)
    relation = relations().get(claim.attribute)
    if relation and relation.singles_out:
        # Once someone has left a role, it no longer says who is meant.
        yield Alias(role_name(claim.entity, claim.attribute), "" if ends else claim.value, Tie.ROLE)


TABLES = (
    claims,
    mentions,
    aliases,
)


def table_rows(readings: Sequence[Reading]) -> dict[Table, Iterable[Mapping[str, object]]]:
    """Return the rows that these findings add to the claims, the mentions and the aliases."""
    return {claims: rows(readings), mentions: mention_rows(readings), aliases: alias_rows(readings)}


def attribute_names(
    tx: Transaction, entities: Collection[str], *, after: str, limit: int
) -> list[str]:
    """Return the names of the entities' attributes that sort after `after`, in order."""
    names = tx.select(claims, "attribute").distinct().order_by(claims.c.attribute)
    names = names.where(claims.c.entity.in_(entities), claims.c.attribute > after)
    return [row.attribute for row in tx.all(names.limit(limit))]


def stated_attributes(tx: Transaction, seqs: Iterable[int] | None) -> list[Row]:
    """Return `seq` and `attribute` of each claim that states a value, in these messages or all."""
    stated = tx.select(claims, "seq", "attribute").where(standing(claims, None), ~claims.c.closes)
    return list(tx.all(stated) if seqs is None else tx.among(stated, claims.c.seq, seqs))


def is_contradicted(tx: Transaction, row: Mapping[str, Any], *, several: bool) -> bool:
    """Return whether another message has a standing claim that contradicts this row of claims."""
    column = claims.c
    subject = (column.entity == row["entity"], column.attribute == row["attribute"])
    others = (*subject, column.known_until.is_(None), column.seq != row["seq"])
    ends = (column.value == row["value"]) & (column.closes != row["closes"])
    return bool(
        tx.count(claims, *others, ends if several else ends | (column.value != row["value"]))
    )

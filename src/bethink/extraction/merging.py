"""Record the merges that new findings put beyond doubt."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

from bethink.extraction.projection import Facts
from bethink.language.times import microseconds
from bethink.ledger import findings, messages
from bethink.ledger.findings import IDENTITY, Alias, Effect, Findings, Tie
from bethink.ledger.projection import reproject
from bethink.semantic import attributes
from bethink.semantic.identity import Identity
from bethink.semantic.keys import entity_key
from bethink.semantic.knowledge import Knowledge
from bethink.storage import schema
from bethink.storage.transaction import Transaction


def merge_the_certain(tx: Transaction, found: Mapping[int, Findings]) -> Knowledge:
    """Gives the knowledge as it then stands.

    A merge is filed under the message that led to it, with its evidence as premises. So it is
    withdrawn or destroyed with any of them.
    """
    knowledge, now = Knowledge(tx), microseconds(datetime.now(UTC))
    touched = {key: seq for seq, each in found.items() for key in _entities(each)}
    identified = {
        entity_key(claim.entity)
        for each in found.values()
        for claim in each.claims
        if knowledge.vocabulary[claim.attribute].identifying
    }
    knowledge.entities.prefetch(touched)
    identity = Identity(knowledge, now)
    for key, seq in touched.items():
        group = knowledge.entities.group(key)
        if match := identity.certain(group, by_value=key in identified):
            pair = (match.first, match.second)
            premises = {*match.premises, *(_first_mention(tx, each.id) for each in pair)} - {seq}
            first, second = map(knowledge.entities.name, pair)
            _record(tx, seq, Alias(first, second, Tie.SAME), premises)
            knowledge = Knowledge(tx)
            identity = Identity(knowledge, now)
    return knowledge


def _entities(found: Findings) -> list[str]:
    asserted = [claim for claim in found.claims if claim.kind != Effect.ENDING]
    named = (c.value for c in asserted if attributes.undeclared(c.attribute).is_of_entities)
    return [entity_key(name) for name in (*(claim.entity for claim in asserted), *named) if name]


def _first_mention(tx: Transaction, key: str) -> int:
    naming = tx.select(schema.mentions, "seq").where(schema.mentions.c.entity == key)
    row = tx.first(naming.order_by(schema.mentions.c.seq))
    return int(row.seq) if row else 0


def _record(tx: Transaction, seq: int, alias: Alias, premises: set[int]) -> None:
    readings = findings.load(tx, list(messages.load(tx, [seq]).values()))
    standing = (each.findings for each in readings if each.known_until is None)
    so_far = next((each for each in standing if each.extractor == IDENTITY), Findings(IDENTITY))
    premises = {*so_far.premises, *premises} - {0}
    merged = replace(so_far, aliases=[*so_far.aliases, alias], premises=sorted(premises))
    findings.append(tx, {seq: merged})
    reproject(tx, [seq], [Facts()])

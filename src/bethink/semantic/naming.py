"""The rows that say which entities a message names, and which names it ties together."""

from collections.abc import Iterable, Iterator

from bethink.language.relations import relations
from bethink.ledger.findings import Alias, Claim, Effect, Reading, Tie
from bethink.semantic import attributes, claims
from bethink.semantic.keys import entity_key, role_name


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
                yield {**claims.place(reading, number), "kind": str(alias.kind), **ends}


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

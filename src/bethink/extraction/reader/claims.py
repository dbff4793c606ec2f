"""Turn the marks of facts into claims."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from bethink.extraction.reader.marks import (
    LAYERS,
    NEGATIVE_KINDS,
    NEW_FACT_KINDS,
    Kind,
    Mark,
    Words,
    rounded,
)
from bethink.extraction.reader.reading import KIN, Reading, proper_name, relation_of
from bethink.extraction.turns import claim_days
from bethink.knowledge.beliefs.attributes import attribute_key, default_attribute
from bethink.knowledge.beliefs.entities import PROJECT
from bethink.nlp.dates import Days
from bethink.nlp.dates.spans import count_days
from bethink.nlp.text.lexicon import alternatives_by_name, relations_by_word
from bethink.storage.ledger.findings import HEDGED_CERTAINTY, Claim, ClaimKind

MIN_CHANCE = 0.4
"""A fact that is less likely than this to have been read right is kept only as a note."""

# A doubtful home or employer is a useful warning beside a firm one, but a doubtful taste or plan is
# only clutter. So a value of an attribute that takes several needs a better chance.
_MIN_ADDED_VALUE_CHANCE = 0.625
_HEDGED_PLAN_CERTAINTY = 0.75  # People hedge most of their plans, and still have them.

_CLAIM_KINDS = {
    Kind.NEW: ClaimKind.CHANGE,
    Kind.ENDED: ClaimKind.ENDING,
    Kind.ALL_ENDED: ClaimKind.ENDING,
}
_RELATIONS = ("relation", "partner", "manager")
_PROPERTY_NAMES = {
    **dict.fromkeys(("number", "mobile", "mobile_number", "cell", "cell_number"), "phone_number"),
    **dict.fromkeys(("email_address", "e_mail"), "email"),
}
# The words of an ending seldom show its attribute, and ending a value that never held does no harm.
_MIN_ENDED_ATTRIBUTE_CHANCE = 0.1
_NEVER_ENDED_BY_GUESS = ("other", "name", "hometown", "birthday", "allergic_to", *_RELATIONS)
_ALSO_ENDED = {"owns": ("uses",), "uses": ("owns",), "practices": ("plans",)}
_MAX_SCHEDULED_DAYS = 31  # A vaguer date says too little about when a value will end.
_SWITCH = re.compile(r"\b(?:migrat|switch|mov|port|swapp|rewr[io]t)(?:e|ed|ten)\b", re.IGNORECASE)
_ALSO = re.compile(r"\b(?:is|are) also\b", re.IGNORECASE)
_ALLERGY = re.compile(r"allerg|intoleran|react|outgr|grown out|grew out", re.IGNORECASE)
_VERSIONED = re.compile(r"(.+?) v?\d+(?:\.\d+)*")


def claims_of(reading: Reading, mark: Mark) -> Iterator[Claim]:
    """Yield the claims that a mark makes. Corrections come out as plain statements."""
    is_added = mark.kind in NEW_FACT_KINDS and default_attribute(mark.attribute).several
    least = _MIN_ADDED_VALUE_CHANCE if is_added else MIN_CHANCE
    hedged = _HEDGED_PLAN_CERTAINTY if mark.attribute == "plans" else HEDGED_CERTAINTY
    if mark.attribute not in LAYERS["fact"] or mark.chance < least:
        return
    for entity in _subjects(reading, mark):
        claim = Claim(
            entity,
            *_attribute_and_value(reading, mark),
            quote=reading.quote(mark),
            kind=_CLAIM_KINDS.get(mark.kind, ClaimKind.STATEMENT),
            certainty=hedged if mark.kind == Kind.HEDGED else 1.0,
            confidence=rounded(mark.chance),
        )
        owner, _, role = entity.rpartition("'s ")
        if claim.attribute == "name" and owner and role in relations_by_word():
            claim = replace(claim, entity=owner, attribute=role)  # "My brother's name is Sam."
        if not _is_attributable(claim) or not (dated := _with_dates(reading, mark, claim)):
            continue
        if mark.attribute == "other" and _ALSO.search(claim.quote):
            continue  # It adds a value to an attribute that holds only one.
        if claim.kind == ClaimKind.ENDING:
            # Ending an allergy by mistake could do harm, so the message must speak of one.
            if claim.attribute != "allergic_to" or _speaks_of_allergy(reading):
                yield from _endings(reading, mark, dated)
        else:
            yield from _displaced(reading, mark, dated)
            yield dated


def _speaks_of_allergy(reading: Reading) -> bool:
    messages = filter(None, (reading.message, reading.context))
    return any(_ALLERGY.search(each.text) for each in messages)


def _subjects(reading: Reading, mark: Mark) -> list[str]:
    """Return the entities that a mark is about. "Maya and Luis" are two."""
    if mark.attribute == "instructions" and reading.message.role == "user":
        return [reading.message.speaker]
    if isinstance(mark.subject, Words):
        start, end = mark.subject
        if start >= 0 and (joint := reading.message.text.find(" and ", start, end)) > start:
            pair = (Words(start, joint), Words(joint + len(" and "), end))
            return list(filter(None, map(reading.entity, pair)))
    return list(filter(None, [reading.subject(mark)]))


def _attribute_and_value(reading: Reading, mark: Mark) -> tuple[str, str]:
    name, value = mark.attribute, reading.phrase(mark.value)
    is_apart = mark.qualifier and not mark.qualifier.overlaps(mark.value)
    if name in _RELATIONS:
        role, person = reading.relative(mark)
        is_known = name != "relation" or relation_of(value) or KIN.search(value)
        return (role, person) if person else ("relation", value if is_known else "")
    if name == "instructions":
        return name, reading.text(mark.value)
    qualifier = reading.phrase(mark.qualifier) if is_apart else ""
    if name == "other":
        key = attribute_key(qualifier).removeprefix("new_")
        return _PROPERTY_NAMES.get(key, key), value
    if name == "likes" and (kind := re.search(r"favorite_.+", attribute_key(qualifier))):
        return kind[0], value
    if name == "pets" and qualifier:
        return name, f"{qualifier} {proper_name(value)}"
    if name == "owns" and qualifier:
        return name, f"{value} {qualifier}"
    return name, proper_name(value) if default_attribute(name).is_of_entities else value


def _is_attributable(claim: Claim) -> bool:
    """Return whether a claim has all its parts, and cannot displace a fact of someone else.

    "My friend" is a different person each time, so it has no one home or job.
    """
    relation = relations_by_word().get(claim.entity.rpartition("'s ")[2].replace(" ", "_"))
    is_anyone = relation is not None and not relation.identifies_person and "'s " in claim.entity
    is_safe = not is_anyone or default_attribute(claim.attribute).several
    return bool(claim.attribute and claim.value) and is_safe


def _with_dates(reading: Reading, mark: Mark, claim: Claim) -> Claim | None:
    """Return the claim with its dates, or None if it is about a time that has not come.

    An ending on a known day is kept, and takes effect on that day.
    """
    mention, today = reading.date(mark), reading.message.at.date()
    if claim.attribute == "plans" or not mark.is_future:
        days, due = claim_days(mention, claim.attribute, today)
        return replace(claim, days=days, due=None if claim.kind == ClaimKind.ENDING else due)
    if claim.kind != ClaimKind.ENDING:  # A setting takes its value once that is announced.
        is_in_effect = mark.attribute in ("other", "instructions", "decided")
        return claim if is_in_effect or (mention and mention.future.last <= today) else None
    if mention and count_days(mention.future) <= _MAX_SCHEDULED_DAYS:
        first, last = mention.future  # What will end "this month" has not ended yet.
        return replace(claim, days=Days(min(max(first, today + timedelta(1)), last), last))
    is_notice = mention is None and claim.attribute in ("employer", "job")
    return replace(claim, certainty=HEDGED_CERTAINTY) if is_notice else None


def _endings(reading: Reading, mark: Mark, claim: Claim) -> Iterator[Claim]:
    """Yield an ending for each attribute and entity that the ended value may have been held by."""
    likely = [
        name
        for name, chance in (mark.alternatives or {}).items()
        if chance >= _MIN_ENDED_ATTRIBUTE_CHANCE and name not in _NEVER_ENDED_BY_GUESS
    ]
    if mark.kind == Kind.ALL_ENDED or (mark.attribute in _RELATIONS and relation_of(claim.value)):
        yield from _unnamed_endings(reading, mark, claim)
        return
    names = [claim.attribute, *likely, *_ALSO_ENDED.get(claim.attribute, ())]
    for name in dict.fromkeys(names[:1] if claim.displaced_by else names):
        is_shared = (
            name == "uses" and "'s " not in claim.entity and claim.entity not in reading.people()
        )
        sharers = (
            (PROJECT, reading.message.speaker)
            if is_shared and reading.message.role == "user"
            else ()
        )
        for entity in dict.fromkeys((claim.entity, *sharers)):
            yield replace(claim, entity=entity, attribute=name)


def _unnamed_endings(reading: Reading, mark: Mark, claim: Claim) -> Iterator[Claim]:
    """Yield the endings for words such as "got fired" or "I fired my accountant".

    Only an attribute with one value can end unnamed. "I sold it" must not end all that I own.
    """
    names = [mark.attribute if mark.attribute in _RELATIONS else claim.attribute]
    if mark.attribute == "relation":
        names = [relation_of(reading.phrase(mark.qualifier or mark.value))]
        if mark.kind != Kind.ALL_ENDED:
            yield claim
    elif mark.attribute in ("employer", "job") and "retir" in claim.value.lower():
        names = ["employer", "job"]
    for name in filter(None, names):
        if not default_attribute(name).several:
            yield replace(claim, attribute=name, value="")
            yield from _ended_role_words(replace(claim, attribute=name))


def _ended_role_words(claim: Claim) -> Iterator[Claim]:
    """Yield the ending of the unnamed person in a role: after a divorce there is no "wife"."""
    if claim.attribute in relations_by_word():
        yield replace(claim, attribute="relation", value="", displaced_by=claim.attribute)


def _displaced(reading: Reading, mark: Mark, claim: Claim) -> Iterator[Claim]:
    """Yield the endings that a new value implies, in an attribute that takes several values."""
    if mark.kind != Kind.NEW or not default_attribute(claim.attribute).several:
        return
    ending, role = replace(claim, kind=ClaimKind.ENDING), relations_by_word().get(claim.attribute)
    if any(e.kind in NEGATIVE_KINDS and e.attribute == mark.attribute for e in reading.marks):
        return
    if role and role.is_exclusive:  # "We have a new nanny."
        yield replace(ending, value="")
    elif claim.attribute == "owns" and mark.qualifier:  # "My new car is a Kia."
        yield replace(ending, value=reading.phrase(mark.qualifier))
    elif claim.attribute == "uses" and (versioned := _VERSIONED.fullmatch(claim.value)):
        yield replace(ending, value=versioned[1])
    is_switch = claim.attribute in ("owns", "uses") and _SWITCH.search(claim.quote)
    if is_switch and claim.value.lower() in alternatives_by_name():
        yield from _endings(reading, mark, replace(ending, value="", displaced_by=claim.value))

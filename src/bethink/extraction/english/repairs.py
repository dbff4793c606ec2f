"""Corrections: the speaker says that something they said was never true."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from difflib import SequenceMatcher
from typing import NamedTuple

from bethink.extraction.english import slips, words
from bethink.extraction.english.notes import Notes, Page
from bethink.extraction.english.phrases import Phrase, proper
from bethink.extraction.english.sentences import Sentence
from bethink.extraction.turns import Turn
from bethink.knowledge.beliefs.attributes import default_attribute
from bethink.nlp.text.terms import extract_terms
from bethink.storage.ledger.findings import Claim, ClaimKind

_A_MOMENT = timedelta(hours=1)
_NEAR_MISS = 0.5
_KINDS = (*words.LISTS, "diet", "colour")


class Said(NamedTuple):
    claim: Claim
    turn: Turn


def read(
    notes: Notes, sentences: Sequence[Sentence], earlier: Sequence[Turn], *, admits: bool
) -> None:
    """Turn the message's claims into corrections, or find what a bare "I meant viola" corrects."""
    message = notes.discourse.message
    own = [each for each in earlier if each.message.speaker == message.speaker]
    if not admits and not slips.is_brief(sentences):
        return
    said = list(_said_in(own))
    denied = [phrase for sentence in sentences for phrase in slips.denied(sentence)]
    named = [each for each in said if any(_is_of(phrase.text, each.claim) for phrase in denied)]
    fresh = [each for each in said if message.at - each.turn.message.at <= _A_MOMENT]
    rethinks = any(e.opens_with("second_thoughts") or "actually" in e.words for e in sentences[:1])
    if not (admits or (rethinks and (fresh or named)) or any(each in fresh for each in named)):
        return
    # Unless the wrong value is named, the slip was in the last message, or only just now.
    last = [each for each in said if admits and each.turn is own[-1]]
    candidates, is_sure = named or last or fresh, bool(named or last)
    unsaid = [e for e in notes.presumed if not any(_is_of(e.value, c) for c in notes.claims)]
    near = [claim for claim in unsaid if admits and _has_near_miss(claim, candidates)]
    notes.claims[:] = [
        _corrected(notes, each, candidates, admits=admits, is_sure=is_sure)
        for each in notes.claims + near
    ]
    has_its_say = any(
        each.value
        and each.attribute != "name"
        and (each.replaces or each.kind == ClaimKind.STATEMENT)
        for each in notes.claims
    )
    is_about_else = not named and any(map(slips.could_be_a_value, denied))
    if not has_its_say and not is_about_else:
        is_bare = all(each.verb is None for sentence in sentences for each in sentence.clauses)
        _mend(notes, sentences, candidates, is_sure=is_sure and (admits or is_bare))


def _said_in(turns: Sequence[Turn]) -> Iterator[Said]:
    """The latest first."""
    for turn in reversed(turns):
        claims = turn.findings.claims if turn.findings else ()
        yield from (
            Said(each, turn) for each in claims if each.kind != ClaimKind.ENDING and each.value
        )


def _is_of(text: str, claim: Claim) -> bool:
    found = set(extract_terms(text))
    return bool(found) and found <= set(extract_terms(claim.value))


def _corrected(
    notes: Notes, claim: Claim, candidates: Sequence[Said], *, admits: bool, is_sure: bool
) -> Claim:
    several = default_attribute(claim.attribute).several
    if claim.kind == ClaimKind.ENDING:  # after "my mistake", "I don't have a cat" means I never had
        was_said = any(_is_of(claim.value, each.claim) for each in _about(claim, candidates))
        is_never = admits and was_said and claim.days is None
        return (
            replace(claim, kind=ClaimKind.CORRECTION, value="", replaces=claim.value)
            if is_never
            else claim
        )
    if claim.kind == ClaimKind.CHANGE and not admits:
        return claim
    if (rivals := _rivals(claim, candidates)) and (is_sure or not several):
        wrong = max(rivals, key=lambda each: _likeness(each.claim.value, claim.value))
        _lean_on(notes, wrong)
        return replace(claim, kind=ClaimKind.CORRECTION, replaces=wrong.claim.value)
    return replace(claim, kind=ClaimKind.CORRECTION) if admits and not several else claim


def _has_near_miss(claim: Claim, candidates: Sequence[Said]) -> bool:
    """Only that shows that "my brother Anton" is what "I meant" is about."""
    return any(
        _likeness(each.claim.value, claim.value) > _NEAR_MISS for each in _rivals(claim, candidates)
    )


def _about(claim: Claim, candidates: Sequence[Said]) -> list[Said]:
    subject = (claim.entity, claim.attribute)
    return [each for each in candidates if (each.claim.entity, each.claim.attribute) == subject]


def _rivals(claim: Claim, candidates: Sequence[Said]) -> list[Said]:
    """Other values of the same attribute, from the latest message that has any."""
    same = _about(claim, candidates)
    latest = [each for each in same if each.turn is same[0].turn]
    return [] if any(_repeats(claim.value, each.claim.value) for each in latest) else latest


def _repeats(text: str, value: str) -> bool:
    """Say whether a text has the words of a value, and gives them no other accents or capitals."""
    if text.lower() == value.lower():
        return text == value or text.islower() or text.istitle()
    return (text + value).isascii() and set(extract_terms(text)) == set(
        extract_terms(value)
    ) != set()


def _mend(
    notes: Notes, sentences: Sequence[Sentence], candidates: Sequence[Said], *, is_sure: bool
) -> None:
    """Put the phrase that fits best in the place of the earlier value that it fits."""
    latest = [each for each in candidates if each.turn is candidates[0].turn]
    offered = [(sentence, phrase) for sentence in sentences for phrase in slips.offered(sentence)]
    names_the_wrong_one = any(True for sentence in sentences for _ in slips.denied(sentence))
    is_sole_offer = len(offered) == 1 and (is_sure or names_the_wrong_one)
    scored = [
        (_fit(phrase, said.claim, is_alone=is_sure and len(latest) == 1), sentence, phrase, said)
        for sentence, phrase in offered
        for said in _correctable(phrase, latest, is_sole_offer=is_sole_offer)
    ]
    if not scored:
        return
    fit, sentence, phrase, wrong = max(scored, key=lambda each: each[0])
    if fit >= (_NEAR_MISS if is_sure else 1):
        old, quote = wrong.claim, Page(notes, sentence).quote()
        value = (
            proper(phrase.tokens)
            if default_attribute(old.attribute).is_of_entities
            else phrase.text
        )
        notes.claims.append(
            replace(old, value=value, quote=quote, kind=ClaimKind.CORRECTION, replaces=old.value)
        )
        _lean_on(notes, wrong)


def _correctable(phrase: Phrase, latest: Sequence[Said], *, is_sole_offer: bool) -> list[Said]:
    """Return the claims that a phrase may put right.

    One whose words are all in a value only mentions it, unless the correction offers nothing else.
    Then it is a shorter form or another spelling.
    """
    echoed = [each for each in latest if _is_of(phrase.text, each.claim)]
    if not echoed:
        return list(latest)
    is_repeated = any(_repeats(phrase.text, each.claim.value) for each in echoed)
    return echoed if is_sole_offer and not is_repeated else []


def _fit(phrase: Phrase, claim: Claim, *, is_alone: bool) -> float:
    """How well a phrase could stand where the claim's value does."""
    has_digit = any(map(str.isdigit, claim.value))
    if has_digit != any(map(str.isdigit, phrase.text)) and not phrase.is_a("numbers"):
        return 0.0
    whole = claim.value.lower().replace(" ", "_")
    heads = (whole, whole.rpartition("_")[2])
    is_alike = any(
        phrase.is_a(kind) and words.is_a(head, kind) for kind in _KINDS for head in heads
    )
    is_alike |= phrase.tag in ("number", "time") and has_digit
    is_alike |= phrase.is_name and (
        default_attribute(claim.attribute).is_of_entities or claim.value.istitle()
    )
    is_named = default_attribute(claim.attribute).is_of_entities
    is_only_choice = is_alone and phrase.tag in ("noun", "name") and not is_named
    return _likeness(phrase.text, claim.value) + is_alike + 0.3 * is_only_choice


def _likeness(first: str, second: str) -> float:
    return SequenceMatcher(None, first.lower(), second.lower()).ratio()


def _lean_on(notes: Notes, said: Said) -> None:
    notes.premises.add(said.turn.message.seq)
    notes.premises.update(said.turn.findings.premises if said.turn.findings else ())

"""What people say of themselves with no verb: "As a vegan,", "Nurse here", "First day at Acme"."""

import re
from dataclasses import replace

from bethink.extraction.english import copula, frames, kinds, words
from bethink.extraction.english.aspect import Told
from bethink.extraction.english.clauses import Clause
from bethink.extraction.english.kinds import Slot
from bethink.extraction.english.notes import Page
from bethink.extraction.english.phrases import Verb
from bethink.extraction.english.stance import GUESSED, IMPLIED, REPORTED, Stance
from bethink.storage.ledger.findings import ClaimKind

_AGE_AND_SEX = re.compile(r"\d\d[mf]")
_MARKS_THE_SELF = {"by_trade", "by_profession", "since", "myself"}


def read(page: Page, clause: Clause) -> None:
    stance = page.sentence.stances[clause]
    is_opening = clause is page.sentence.clauses[0] or clause.opener in (":", "-", "—", ",")
    if clause.verb is None and is_opening and stance.certainty and clause.arguments:
        _as_if_i_am(page, replace(clause, verb=Verb.be(page.sentence.start)), stance)
    for argument in clause.arguments:
        slot = Slot(argument.phrase, argument.slot, clause, page.discourse)
        start = clause.verb.tokens[0].start if clause.verb else page.sentence.end
        is_fronted = argument.phrase.tokens[0].start < start or clause.lemma == "speak"
        if is_fronted and argument is clause.arguments[0] and _goes_on_about_me(page):
            is_age = argument.slot == "at" and argument.phrase.tag == "number" and _is_present(page)
            if argument.slot == "as" or is_age:
                copula.describe(page, page.speaker, slot, Told(certainty=IMPLIED))
        _first_or_last_day(page, slot)
        if argument.phrase.pronoun == "here" and stance.certainty and stance.tense != "past":
            _hereabouts(page, slot)


def _as_if_i_am(page: Page, clause: Clause, stance: Stance) -> None:
    """A bare "vegan" may be a dish. With "here" or an age beside it, it is the speaker."""
    if page.discourse.subjects(clause) and (
        len(clause.predicates) > 1 or "originally" in clause.adverbs
    ):
        frames.read(page, clause, stance.at_most(IMPLIED))
    ages = [each.head[:-1] for each in clause.objects if _AGE_AND_SEX.fullmatch(each.head)]
    is_here = any(each.pronoun == "here" for each in clause.objects)
    is_marked = is_here or ages or not _MARKS_THE_SELF.isdisjoint(clause.adverbs)
    told = Told(certainty=IMPLIED)
    for argument in clause.arguments if is_marked and not clause.is_negated else ():
        if argument.slot == "object" and not argument.is_denied:
            copula.describe(
                page, page.speaker, Slot(argument.phrase, "object", clause, page.discourse), told
            )
    for age in ages:
        page.claim(page.speaker, "age", age, told)


def _goes_on_about_me(page: Page) -> bool:
    """Not so in "As a nurse, she knows" and "As a lawyer, you should"."""
    subjects = [each for some in page.sentence.clauses for each in some.subjects][:1]
    is_another = any(
        each.is_name or each.pronoun in ("you", "he", "she", "they") for each in subjects
    )
    is_own = page.sentence.has("speaker") or page.sentence.asks or "speaking" in page.sentence.words
    return is_own and not is_another


def _is_present(page: Page) -> bool:
    main = next((each for each in page.sentence.clauses if each.verb), None)
    return main is not None and main.lemma == "be" and main.tense == "present"


def _hereabouts(page: Page, slot: Slot) -> None:
    """In "here in Bergen", which visitors say too, and "here at Acme we…"."""
    if (where := slot.after("in")) and not page.notes.is_about_travel:
        page.claim(
            page.speaker, "lives_in", kinds.value("listed_place", where), Told(certainty=GUESSED)
        )
    elif (where := slot.after("at")) and slot.clause.has_subject("we"):
        page.claim(page.speaker, "employer", kinds.value("name", where), Told(certainty=REPORTED))


def _first_or_last_day(page: Page, slot: Slot) -> None:
    clause, where = slot.clause, slot.after("at")
    if where is None:
        return
    stance, date = page.sentence.stances[clause], clause.date
    *before, head = slot.phrase.words
    is_edge = before[-1:] in (["first"], ["last"]) and words.is_a(head, "timing")
    is_edge |= slot.phrase.words[0] in ("day", "week") and slot.phrase.tag == "number"  # day one
    is_own = slot.phrase.owner is None or slot.phrase.possessive == "my"
    today = page.discourse.message.at.date()
    is_ahead = stance.tense == "future" or (
        date is not None and stance.tense != "past" and date.future.first > today
    )
    if is_edge and is_own and stance.certainty and not is_ahead and not stance.phase:
        kind = ClaimKind.ENDING if before[-1] == "last" else ClaimKind.CHANGE
        attribute = "school" if where.phrase.has("academy") else "employer"
        told = Told(kind, stance.certainty, date.past if date else None)
        page.claim(page.speaker, attribute, kinds.value("name", where), told)

"""One thing in the place of another: "I changed my N to Y", "Y took over from X as my N".

Where the clause names what changed, it is read as "my N is Y now". Otherwise only the kind of thing
says which attribute is meant.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from bethink.extraction.english import aspect, kinds, possessives
from bethink.extraction.english.aspect import Told
from bethink.extraction.english.clauses import Argument, Clause
from bethink.extraction.english.discourse import Referent
from bethink.extraction.english.kinds import Slot
from bethink.extraction.english.notes import Page
from bethink.extraction.english.phrases import Phrase, Verb
from bethink.extraction.english.stance import Stance
from bethink.knowledge.beliefs.entities import PROJECT
from bethink.storage.ledger.findings import ClaimKind


class Exchange(NamedTuple):
    old: list[Phrase]
    new: list[Phrase]


def read(page: Page, clause: Clause, stance: Stance) -> bool:
    """Whether the clause was one of these."""
    if not (told := _told(clause, stance)):
        return False
    is_named = any(_assign(page, clause, *pair, told) for pair in _assignments(clause))
    return is_named or _retool(page, clause, told)


def announcements(page: Page) -> None:
    """In "New dentist: Dr Okafor", and "I've found a new favourite film, Heat"."""
    if "new" not in page.sentence.words:
        return
    for clause, following in pairwise([*page.sentence.clauses, Clause()]):
        stance, told = page.sentence.stances[clause], None
        if clause.is_a("finding"):
            told = _told(clause, stance)
        elif clause.verb is None and len(clause.phrases) == 1 and stance.certainty:
            told = Told(ClaimKind.CHANGE, stance.certainty)
        for noun in filter(_is_news, clause.after("object", "to")):
            if told and (value := _announced(noun, following)):
                _assign(page, clause, replace(noun, name=[]), value, told)


def _announced(noun: Phrase, following: Clause) -> Phrase | None:
    if noun.name:
        return Phrase(noun.name)
    if following.opener != ":" or following.verb:
        return None
    return next(iter(following.objects), None)


def _told(clause: Clause, stance: Stance) -> Told | None:
    """ "I have Bea as my manager" is so now, and "I hired her" must have happened."""
    effect = "state" if clause.lemma in ("have", "see", "use") else "begins"
    told = aspect.told(effect, clause, stance)
    return told if told and told.kind != ClaimKind.ENDING else None


def _is_news(noun: Phrase) -> bool:
    """Not every heading is about its writer: "New feature: Teams"."""
    is_personal = (
        noun.owner or "favorite" in noun.words or (noun.relation and noun.relation.is_exclusive)
    )
    return "new" in noun.words and bool(is_personal)


def _assignments(clause: Clause) -> Iterator[tuple[Phrase, Phrase]]:
    """Each noun that may name what changed, with its new value."""
    topics = clause.objects or clause.subjects
    for goal in clause.after("to", "for") if clause.lemma == "swap" else clause.after("to"):
        is_amount = goal.tag == "time" or all(each.tag == "number" for each in goal.tokens)
        if clause.is_a("altering") or (clause.is_a("shifting") and is_amount):
            yield from ((each, goal) for each in topics[:1] if _can_change(each, goal, clause))
    posts = clause.objects if clause.lemma == "become" else clause.after("as")
    for post in (each for each in posts if each.owner and _can_be_filled(each, clause)):
        yield from ((post, each) for each in _successors(clause)[:1])


def _can_change(noun: Phrase, goal: Phrase, clause: Clause) -> bool:
    """Not so in "I switched my laptop to Linux", where the laptop stays."""
    if clause.after("of") or noun.is_a("attention"):  # "my state of residence" is no state
        return False
    if noun.is_a("post"):  # "I changed jobs to Apex" names an employer
        return goal.is_a("job")
    if noun.is_a("goods"):
        return goal.is_indefinite
    if noun.is_a("outing"):  # "my flight to Paris"
        return goal.tag == "time" and noun.owner is not None
    if goal.is_a("software") and not noun.is_a("setting", "tools"):
        return False
    is_one_of_a_kind = noun.is_bare and noun.is_plural and clause.lemma in ("change", "switch")
    is_kin = (
        noun.relation and not noun.relation.is_exclusive
    )  # "I switched my daughter to Oakfield"
    is_agent = noun in clause.subjects and (noun.relation or noun.is_a("animal", "firm"))
    return bool(noun.owner or is_one_of_a_kind) and not (is_kin or is_agent)


def _can_be_filled(post: Phrase, clause: Clause) -> bool:
    """Not so in "I use Gmail as my email" and "I see Tom as my brother"."""
    relation = post.relation
    is_appointed = relation is not None and not relation.gender and relation.name != "partner"
    return is_appointed or "favorite" in post.words or not clause.is_a("appointing")


def _successors(clause: Clause) -> list[Phrase]:
    if exchange := _exchange(clause):
        return exchange.new
    if clause.lemma == "become":
        return clause.subjects
    if not clause.is_a("appointing"):
        return []
    others = [each for each in clause.after("object", "with") if not each.pronoun]
    return others or [each for each in clause.subjects if each.is_name and not clause.objects]


def _exchange(clause: Clause) -> Exchange | None:
    if clause.lemma == "take" and "over" in clause.adverbs:
        return Exchange(clause.after("from"), clause.subjects)
    if not clause.is_a("displacing"):
        return None
    if clause.is_passive:
        return Exchange(clause.subjects, clause.after("by", "with"))
    return Exchange(clause.objects, clause.after("with", "by") or clause.subjects)


def _assign(page: Page, clause: Clause, noun: Phrase, value: Phrase, told: Told) -> bool:
    if value.tag == "time" and clause.date is value.tokens[0].date:
        told = told._replace(days=None)  # the value, then, and not the day of the change
    if value.name:
        value = Phrase(value.name)  # "to a new firm, Apex"
    copula = Clause(subjects=[noun], verb=Verb.be(0), arguments=[Argument("object", value)])
    slot = Slot(value, "object", copula, page.discourse)
    if noun.owner is None and noun.is_plural:  # "I switched banks"
        noun = copula.subjects[0] = noun.in_the_singular()
    owners = [page.discourse[noun.owner]] if noun.owner else page.discourse.subjects(clause)
    people = (each for each in owners if each and each.kind == "person")
    return any(possessives.assign(page, each, noun, slot, told) for each in people)


def _retool(page: Page, clause: Clause, told: Told) -> bool:
    """In "Vite took over from Webpack for our builds". With no "our", it may be anybody's news."""
    exchange = _exchange(clause)
    places = [each for each in clause.phrases if each.possessive in ("my", "our")]
    if not exchange or not places or clause.has_subject("i", "we") or not page.discourse.speaker:
        return False
    old, new = (
        [kinds.value("software", Slot(each, "", Clause(), page.discourse)) for each in side]
        for side in exchange
    )
    if not any(old) or not any(new):
        return False
    user = Referent(PROJECT) if places[0].possessive == "our" else page.speaker
    for tool in old:
        page.claim(user, "uses", tool, told._replace(kind=ClaimKind.ENDING))
    for tool in new:
        page.claim(user, "uses", tool, told)
    return True

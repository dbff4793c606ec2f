"""What a phrase takes for granted, even in a question: "my rabbit", "my flat in Uppsala"."""

from collections.abc import Iterator

from bethink.extraction.english import kinds, roles
from bethink.extraction.english.aspect import Told
from bethink.extraction.english.clauses import Clause
from bethink.extraction.english.kinds import Slot
from bethink.extraction.english.notes import Page
from bethink.extraction.english.phrases import Phrase
from bethink.extraction.english.stance import IMPLIED, REPORTED
from bethink.storage.ledger.findings import ClaimKind

_HAD = {"allergy": "allergic_to", "condition": "health", "diet": "diet", "goods": "owns"}


def read(page: Page, clause: Clause, phrase: Phrase) -> None:
    if phrase.owner:
        read(page, clause, phrase.owner)
    referent, stance = page.discourse[phrase], page.sentence.stances[clause]
    if referent is None or not referent.owner or phrase.pronoun:
        return
    is_imagined = phrase.has("unrealised") or (
        clause.verb and clause.verb.modal == "would" and clause.lemma == "be"
    )
    if is_imagined or clause.is_a("mourning"):
        return
    slot, owner = Slot(phrase, "object", clause, page.discourse), page.discourse[phrase.owner]
    if phrase.name and (
        referent.role == "ex" or (referent.role == "partner" and phrase.has("former"))
    ):
        page.claim(
            referent.called(referent.owner), "partner", referent.name, Told(ClaimKind.ENDING)
        )
    elif phrase.has("former") and not (phrase.name and "old" in phrase.words):
        for attribute, value in _placed(slot):
            page.claim(owner or page.speaker, attribute, value, Told(ClaimKind.ENDING, REPORTED))
    elif phrase.name and (owner or (stance.certainty and not stance.is_negated)):
        roles.relate(
            page, referent, referent.name, Told(is_presumed=True), is_new="new" in phrase.words
        )
    elif owner and "favorite" not in phrase.words and stance.phase != "stop":
        found = [*(_placed(slot) if stance.tense != "past" else ()), *_had(slot)]
        attribute, value = next((each for each in found if each[1]), ("", None))
        is_news = "new" in phrase.words and attribute in ("lives_in", "employer")
        told = Told(ClaimKind.CHANGE if is_news else ClaimKind.STATEMENT, IMPLIED, is_presumed=True)
        page.claim(owner, attribute, value, told)


def _placed(slot: Slot) -> Iterator[tuple[str, str | None]]:
    """In "my flat in Uppsala", "my desk at Norrvik" and "my hometown of Ennis"."""
    phrase = slot.phrase
    if phrase.is_a("home") and phrase.head != "place" and (where := slot.after("in")):
        yield "lives_in", kinds.value("place", where)
    if phrase.is_a("workplace") and (where := slot.after("at")):
        yield "employer", kinds.value("name", where)
    if phrase.head == "hometown" and (where := slot.after("of", "in")):
        yield "hometown", kinds.value("place", where)
    if phrase.is_a("post") and (what := slot.after("as")):
        yield "job", kinds.value("job", what)


def _had(slot: Slot) -> Iterator[tuple[str, str | None]]:
    phrase = slot.phrase
    one = slot.alone(Phrase(phrase.tokens, "the"))
    if phrase.is_a("animal"):
        yield "pets", kinds.belongings.pet(phrase)
    elif phrase.is_a("pursuit"):
        yield "practices", kinds.value("club", one) if slot.clause.tense != "past" else None
    elif not phrase.is_a("home", "workplace", "project"):
        yield from ((attribute, kinds.value(kind, one)) for kind, attribute in _HAD.items())

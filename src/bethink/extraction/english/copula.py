"""Claims from "be": what a word says of a person, as in "I'm a nurse" and "she's 9"."""

from collections.abc import Iterator

from bethink.extraction.english import aspect, kinds, possessives, words
from bethink.extraction.english.aspect import Told
from bethink.extraction.english.clauses import Argument, Clause
from bethink.extraction.english.discourse import Referent, is_personal_name
from bethink.extraction.english.kinds import Slot
from bethink.extraction.english.notes import Page
from bethink.extraction.english.phrases import Phrase
from bethink.extraction.english.stance import GUESSED, Stance
from bethink.storage.ledger.findings import ClaimKind

_OF_A_PERSON = {"age": "age", "diet": "diet", "condition": "health", "job": "job"}
_OF_PEOPLES = ("ian", "ish", "ese", "can")  # endings that tell "Peruvian" from a name


def read(page: Page, clause: Clause, stance: Stance) -> None:
    if "off" in clause.particles:
        return
    for argument, is_stray in _complements(clause):
        negated = stance._replace(is_negated=stance.is_negated or argument.is_denied)
        is_lasting = argument.phrase.is_a("job", "diet")
        told = aspect.told("abode" if is_lasting else "state", clause, negated)
        if told is None or (stance.is_negated and argument.joint in (",", "but")):
            continue
        slot = Slot(argument.phrase, argument.slot, clause, page.discourse)
        if is_stray or not any(
            possessives.read(page, each, slot, told) for each in clause.subjects
        ):
            for who in page.discourse.subjects(clause):
                if who.kind != "thing":
                    describe(page, who, slot, told)
    if told := aspect.told("state", clause, stance):
        _whereabouts(page, clause, told)


def describe(page: Page, who: Referent, slot: Slot, told: Told) -> bool:
    """By "34", "vegan", "a 34-year-old nurse" or "a keen climber"."""
    _take_age(page, who, slot.phrase, told)
    if having := slot.after("with"):  # an electrician with a bad knee
        page.claim(who, "health", kinds.value("condition", having), told)
    phrase = slot.phrase
    if who.kind == "animal" and phrase.is_a("animal"):
        pet = kinds.belongings.pet(phrase, "" if who.is_unnamed else who.name)
        return page.claim(who.called(who.owner), "pets", pet, told)
    if _is_an_amateur(phrase) and (pastime := words.pastime(phrase.head)):
        return page.claim(who, "practices", pastime, told)
    is_plain = phrase.owner is None and phrase.determiner not in words.of("pointing")
    for kind, attribute in _OF_A_PERSON.items():
        fits = is_plain and (kind != "job" or who.kind == "person")
        if fits and page.claim(who, attribute, kinds.value(kind, slot), told):
            _note_employer(page, who, slot, told)
            return True
    return page.claim(who, *_by_its_noun(page, who, slot), told)


def _take_age(page: Page, who: Referent, phrase: Phrase, told: Told) -> None:
    """Note the age of "a 45-year-old electrician", and leave the electrician."""
    for cut in (1, 3):
        years, _, unit = "-".join(phrase.words[:cut]).partition("-")
        if years.isdecimal() and unit == "year-old" and phrase.determiner:
            page.claim(who, "age", years, told)
            phrase.tokens = phrase.tokens[cut:] or phrase.tokens
            page.notes.is_parse_intact = False


def _complements(clause: Clause) -> Iterator[tuple[Argument, bool]]:
    """Each with whether it merely follows a comma."""
    for position, each in enumerate(clause.arguments):
        is_day = each.phrase.tag == "time" and each.slot in ("on", "when") and not clause.objects
        is_listed = any(later.joint == "and" for later in clause.arguments[position:])
        if is_day or each.slot == "object":
            yield each, each.joint == "," and not each.is_denied and not is_listed


def _is_an_amateur(phrase: Phrase) -> bool:
    is_doer = phrase.head.endswith(("er", "ist")) and phrase.is_indefinite
    is_paid = phrase.is_a("job") and not phrase.has("keenness")
    return is_doer and not is_paid and not phrase.has("former", "unrealised")


def _note_employer(page: Page, who: Referent, slot: Slot, told: Told) -> None:
    where = slot.after("at", "for", "with")
    if field := slot.after("of"):  # head of design at Brill
        where = slot._replace(phrase=field.phrase).after("at")
    if where and kinds.value("job", slot) and slot.phrase.head != "student":
        employer = kinds.value("workplace" if where.preposition == "at" else "name", where)
        page.claim(who, "employer", employer, told)


def _by_its_noun(page: Page, who: Referent, slot: Slot) -> tuple[str, str | None]:
    """The attribute and the value of "an Arsenal fan", "a vim user", "left-handed" and "Priya"."""
    phrase, clause = slot.phrase, slot.clause
    what = Phrase([t for t in phrase.without("keenness").tokens[:-1] if t.tag in ("noun", "name")])
    if phrase.head == "speaker":
        return "speaks", kinds.value("language", slot)
    if phrase.head == "player" and what.tokens:
        return "practices", kinds.value("activity", slot.alone(what))
    if what.tokens and (phrase.is_a("fans") or phrase.head in ("user", "owner")):
        owned = "pets" if what.is_a("animal") else "owns"
        return {"user": "uses", "owner": owned}.get(phrase.head, "likes"), what.text
    if phrase.is_a("traits"):
        return "traits", phrase.text
    is_own = who.name == page.discourse.speaker and clause.has_subject("i")
    is_alone = clause.objects[:1] == [phrase] and not slot.objects
    is_people = len(phrase.head) > 6 and phrase.head.endswith(_OF_PEOPLES)
    is_name = is_personal_name(phrase) and phrase.text.istitle() and not is_people
    return "name", phrase.text if is_own and is_name and is_alone else None


def _whereabouts(page: Page, clause: Clause, told: Told) -> None:
    """A home is where one lives. "I'm in Oslo" may be a visit, unless it is so "these days"."""
    sides = clause.subjects + clause.objects
    homes = [
        e for e in sides if (e.is_a("home") and e.owner) or (e.words == ["home"] and e.is_bare)
    ]
    named = clause.after("in") + sides * bool(homes)
    places = (kinds.value("place", Slot(each, "in", Clause(), page.discourse)) for each in named)
    place = next(filter(None, places), None)
    if homes and not clause.has_subject(*words.of("subjects")):
        owner = page.discourse[homes[0].owner] if homes[0].owner else page.speaker
        page.claim(owner or Referent(""), "lives_in", place, told)
        return
    elsewhere = any(each.attribute in ("hometown", "lives_in") for each in page.notes.claims)
    is_settled = clause.has("settled") or ("now" in clause.adverbs and elsewhere)
    is_bare = len(clause.arguments) == 1 and named and named[0].is_a("place")
    is_passing = page.notes.is_about_travel or clause.opener in ("while", "when")
    if not is_settled and is_bare and not is_passing and told.kind != ClaimKind.ENDING:
        told, is_settled = (
            Told(certainty=min(told.certainty, GUESSED)),
            clause.has_subject("i", "we"),
        )
    for who in page.discourse.subjects(clause) if is_settled else ():
        page.claim(who, "lives_in", place, told)

"""Values that are not names: tastes, pastimes, diets, conditions and plans."""

from bethink.extraction.english import words
from bethink.extraction.english.kinds.belongings import software
from bethink.extraction.english.kinds.names import name
from bethink.extraction.english.kinds.slot import ANY, Slot, kind
from bethink.extraction.english.phrases import Phrase, proper, text_of

_OLDEST = 120
_SHORTEST_NUMBER = 6  # digits


@kind
def noun(slot: Slot) -> str | None:
    phrase = slot.phrase
    is_content = phrase.tag in ("noun", "name") and not phrase.is_a("vague", "workplace")
    return phrase.text if is_content and phrase.owner is None else None


@kind
def age(slot: Slot) -> str | None:
    (first, *rest), clause = slot.phrase.tokens, slot.clause
    is_counted = [words.singular(each.word) for each in rest] in ([], ["year", "old"])
    if first.tag != "number" or not is_counted or not slot.phrase.is_bare:
        return None
    is_plausible = int(first.word) <= _OLDEST if first.word.isdecimal() else first.word[0].isalpha()
    if any(each.joint == "and" and each.phrase.tag == "number" for each in clause.arguments):
        return None  # "they are 74 and 79"
    is_measure = slot.after("of", "out_of", "for", "from", "to") or clause.particles
    return first.text if is_plausible and not is_measure and clause.opener != "when" else None


@kind
def date(slot: Slot) -> str | None:
    found = slot.phrase.tokens[0].date
    is_day = found and not found.relative and found.past.first == found.past.last
    return slot.phrase.text if is_day else None


@kind
def digits(slot: Slot) -> str | None:
    """A telephone number."""
    text = slot.phrase.text
    return text if sum(map(str.isdigit, text)) >= _SHORTEST_NUMBER else None


@kind
def thing(slot: Slot) -> str | None:
    """Something that can be liked in general, unlike "this idea" or "your photo"."""
    phrase = slot.meant
    is_pointed = phrase.pronoun or phrase.owner or phrase.determiner in words.of("pointing")
    is_nominal = phrase.tag in ("noun", "name") or phrase.is_name or phrase.is_a("colour")
    if (
        is_pointed
        or not is_nominal
        or phrase.is_a("vague")
        or slot.phrase.pronoun in ("here", "one")
    ):
        return None
    is_counted = phrase.determiner or phrase.tokens[0].tag == "number" or slot.preposition == "for"
    if phrase.is_a("timing") and is_counted:
        return None
    if slot.referent and slot.referent.premise:
        return None
    is_incidental = slot.referent and not slot.referent.is_subject and len(phrase.tokens) > 1
    if slot.phrase.pronoun and (
        phrase.determiner or (is_incidental and not (phrase.is_name or phrase.head.endswith("s")))
    ):
        return category(slot)
    if not slot.clause.subjects and any(each.determiner == "the" for each in slot.clause.objects):
        return None  # "Love the red and blue" is of one picture
    if of := slot.after("of"):
        is_plain = of.phrase.tag in ("noun", "name") and of.phrase.is_bare
        return f"{phrase.text} of {of.phrase.text}" if is_plain else None
    is_particular = (
        phrase.determiner == "the" and phrase.tag != "name" and not phrase.is_a("scenery")
    )
    return category(slot) if is_particular else "the " * (phrase.determiner == "the") + phrase.text


@kind
def craving(slot: Slot) -> str | None:
    """In "a soft spot for" and "can't get enough of"."""
    is_idiom = any(each.is_a("fondness") or each.head == "enough" for each in slot.objects)
    return thing(slot) if is_idiom else None


@kind
def category(slot: Slot) -> str | None:
    is_listed = slot.meant.is_a("activity", "software", "animal", "language", "place")
    return slot.meant.text if is_listed and not slot.meant.owner else None


@kind
def activity(slot: Slot) -> str | None:
    """ "I take yoga classes" is one, and "I did a puzzle" is not."""
    phrase = slot.phrase
    if phrase.is_a("pursuit") and len(phrase.tokens) > 1:
        phrase = Phrase(phrase.tokens[-2:-1])
    elif (
        phrase.is_indefinite
        or phrase.determiner in words.of("pointing")
        or slot.clause.predicates == ["take"]
    ):
        return None
    return phrase.text if phrase.is_a("activity") and not slot.is_anothers else None


@kind
def regular(slot: Slot) -> str | None:
    """In "I go climbing" and "I go to yoga on Mondays", but not "I'm going climbing"."""
    return activity(slot) if slot.clause.tense == "present" or slot.clause.parent else None


@kind
def club(slot: Slot) -> str | None:
    """In "I'm on a netball team"."""
    return activity(slot) if slot.phrase.is_a("pursuit") else None


@kind
def game(slot: Slot) -> str | None:
    phrase = slot.phrase
    is_unlisted = phrase.tokens[-1].is_namelike and phrase.determiner in ("", "the")
    return phrase.text if is_unlisted and not phrase.owner else None


@kind
def pastime(slot: Slot) -> str | None:
    return activity(slot) or diet(slot)


@kind
def taken_up(slot: Slot) -> str | None:
    """What one can be "done with" for good, unlike a report."""
    return pastime(slot) or software(slot)


@kind
def transport(slot: Slot) -> str | None:
    goals = [each.head for each in slot.clause.after("to", "into")]
    is_daily = set(goals) <= {"work", "office"} and (
        goals or slot.clause.lemma in ("take", "commute")
    )
    is_ride = slot.phrase.head in words.of("transport") and not slot.phrase.is_indefinite
    return slot.phrase.tokens[-1].text if is_ride and is_daily else None


@kind
def next_transport(slot: Slot) -> str | None:
    """In "I've switched from the bus to the tram for my commute". A traveller does so too."""
    clause = slot.clause
    is_daily = any(each.head in ("commute", "work", "office") for each in clause.phrases)
    is_ride = slot.phrase.head in words.of("transport")
    return slot.phrase.tokens[-1].text if is_ride and is_daily else None


@kind
def language(slot: Slot) -> str | None:
    phrase = slot.phrase
    if phrase.head == "speaker" and len(phrase.tokens) > 1:
        phrase = Phrase(phrase.tokens[:-1])
    is_slight = phrase.determiner in words.of("slight") or phrase.has("slight")
    return proper(phrase.tokens[-1:]) if phrase.is_a("language") and not is_slight else None


@kind
def tongue(slot: Slot) -> str | None:
    return language(slot) or (name(slot) if slot.phrase.tag == "name" else None)


@kind
def diet(slot: Slot) -> str | None:
    phrase = slot.phrase
    named = [each for each in phrase.tokens if words.is_a(each.word, "diet")]
    if phrase.tokens[-1].text == "diet" and not named and phrase.determiner:  # the DASH diet
        return text_of([each for each in phrase.tokens[:-1] if each.tag == "name"])
    is_dish = phrase.head.startswith("veggie") and (phrase.is_plural or slot.clause.lemma == "eat")
    return named[0].text if named and phrase.is_a("diet", "eaters") and not is_dish else None


@kind
def meat(slot: Slot) -> str | None:
    """To eat it again is the end of a diet."""
    is_news = slot.clause.has("present") or slot.clause.parent is not None
    return ANY if slot.phrase.is_a("meat") and is_news else None


@kind
def allergy(slot: Slot) -> str | None:
    *before, last = text_of([t for t in slot.phrase.tokens if t.tag != "adjective"]).split() or [""]
    if not words.is_a(last.lower(), "allergy"):
        return None
    if to := slot.after("to"):
        return to.phrase.text
    return None if before[-1:] in (["food"], ["seasonal"]) else " ".join(before) or ANY


@kind
def allergen(slot: Slot) -> str | None:
    """In "shellfish gives me hives"."""
    return thing(slot) if any(each.is_a("reaction") for each in slot.objects) else None


@kind
def condition(slot: Slot) -> str | None:
    phrase = slot.phrase
    is_listed = phrase.is_a("condition") or (phrase.tag == "number" and phrase.has("condition"))
    is_named = phrase.is_a("ailment") and len(phrase.tokens) > 1
    is_bout = phrase.is_indefinite and phrase.is_a("bout")
    return phrase.text if (is_listed or is_named) and not is_bout else None


@kind
def outing(slot: Slot) -> str | None:
    phrase, to = slot.phrase, slot.after("to")
    if not phrase.is_a("outing") or slot.is_anothers:
        return None
    return f"{phrase.text} to {to.phrase.text}" if to and to.phrase.is_name else phrase.text


@kind
def referent(slot: Slot) -> str | None:
    """Whatever an ending is about. If nothing of the kind was believed, it does no harm."""
    phrase = slot.meant
    if phrase.pronoun or phrase.tag == "time" or phrase.relation:
        return None
    if phrase.is_a("vague") and phrase.tag != "name" and not phrase.has("activity"):
        return None
    goals = (e.text for e in slot.clause.after("to") if phrase.is_a("outing") and e.is_name)
    is_kit = phrase.is_a("pursuit", "timing") or slot.clause.is_a(
        "retiring"
    )  # hung up my boxing gloves
    pastimes = (each.text for each in phrase.tokens if is_kit and words.is_a(each.word, "activity"))
    known = next(goals, None) or next(pastimes, None) or text_of(phrase.name)
    return known or phrase.without("novelty", "praise", "former").text

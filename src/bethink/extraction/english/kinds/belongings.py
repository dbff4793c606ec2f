"""Values that one has or uses: animals, goods and tools."""

from bethink.extraction.english import words
from bethink.extraction.english.kinds.names import name
from bethink.extraction.english.kinds.slot import ANY, Slot, kind
from bethink.extraction.english.phrases import Phrase, proper, text_of


@kind
def animal(slot: Slot) -> str | None:
    phrase, clause = slot.meant if slot.phrase.pronoun == "one" else slot.phrase, slot.clause
    if phrase.head == "pets" and phrase.owner is None:
        return ANY
    is_food = phrase.is_bare and not phrase.is_plural and not phrase.name
    is_fetched = clause.is_a("fetching") and all(each.head != "home" for each in clause.objects)
    is_make = phrase.tokens[0].tag == "name" and words.is_a(phrase.words[0], "goods")
    is_else = is_food or is_fetched or is_make or slot.is_anothers or slot.is_a_gift
    return pet(phrase) if phrase.is_a("animal") and not is_else else None


def pet(phrase: Phrase, called: str = "") -> str:
    """The kind of animal and its name, so that two mentions of it agree: "greyhound Pickle"."""
    *before, last = phrase.without("novelty").tokens
    breed = [each for each in before[-1:] if each.tag in ("noun", "name") and each.word != "old"]
    return f"{text_of([*breed, last])} {called or proper(phrase.name)}".strip()


def is_a_make(phrase: Phrase) -> bool:
    """True of "a Kia Niro" and "a Pixel 8"."""
    is_numbered = phrase.tag == "number" and phrase.tokens[0].is_namelike
    is_numbered |= phrase.tag == "number" and phrase.has("goods")
    return phrase.is_indefinite and (phrase.tokens[-1].is_namelike or is_numbered)


@kind
def goods(slot: Slot) -> str | None:
    phrase = slot.phrase
    is_model = phrase.tokens[-1].is_namelike or phrase.tag == "number"
    is_listed = phrase.is_a("goods") or (is_model and phrase.has("goods"))
    is_counted = not phrase.is_bare or phrase.tokens[0].tag == "number"
    return belonging(slot) if is_listed and is_counted else None


@kind
def belonging(slot: Slot) -> str | None:
    phrase = slot.phrase
    is_thing = phrase.tag in ("noun", "name", "number") and not phrase.is_a("vague")
    return phrase.without("novelty", "praise").text if is_thing and not slot.is_anothers else None


@kind
def possession(slot: Slot) -> str | None:
    """In "I exchanged my Golf", and not "we exchanged numbers"."""
    return belonging(slot) if slot.phrase.owner or slot.phrase.determiner == "the" else None


@kind
def gift(slot: Slot) -> str | None:
    """In "I gave my piano to a school"."""
    if not possession(slot) or not (to := slot.after("to")):
        return None
    is_make = slot.phrase.tag == "name" and to.phrase.relation is not None
    return belonging(slot) if is_make else goods(slot)


@kind
def vehicle(slot: Slot) -> str | None:
    phrase = slot.phrase
    is_make = phrase.is_indefinite and any(token.is_namelike for token in phrase.tokens)
    is_public = phrase.determiner == "the" or phrase.head in ("bus", "train", "tram")
    return None if is_public else belonging(slot) if is_make else goods(slot)


@kind
def purchase(slot: Slot) -> str | None:
    """What is bought, or got in exchange. "I got my bike" may be from the shed."""
    phrase, clause = slot.phrase, slot.clause
    is_old = phrase.determiner == "the" or (phrase.owner is not None and not phrase.has("novelty"))
    is_fetched = clause.lemma in ("get", "pick") and is_old
    if clause.is_a("exchanging") == (slot.preposition == "object") or is_fetched or slot.is_a_gift:
        return None
    is_make = clause.lemma != "get" and phrase.is_indefinite and phrase.tag == "name"
    return belonging(slot) if is_make else goods(slot)


@kind
def model(slot: Slot) -> str | None:
    """In "I switched from the Ford to a Kia". To move to a flat is not to own it."""
    phrase = slot.phrase
    sides = slot.clause.after("from", "to")
    is_named = any(each.tag == "name" for each in phrase.tokens) and not phrase.is_bare
    is_goods = any(each.has("goods") and not each.has("home") for each in sides)
    is_whole = phrase.tag in ("name", "number")
    is_meant = is_named and is_goods and is_whole and not slot.objects
    return belonging(slot) if is_meant else None


@kind
def software(slot: Slot) -> str | None:
    """In lower case, "go" and "express" are software only after a verb such as "use"."""
    phrase = slot.phrase
    is_word = words.is_ordinary(phrase.head) and not phrase.tokens[-1].is_capital
    is_sure = not is_word or slot.clause.is_a("tooling")
    if slot.clause.lemma == "be" and all(each.is_name for each in slot.clause.subjects):
        return None  # "Saturn is in Gemini", "Also in Markdown"
    is_edition = words.is_a(phrase.words[0], "software") and (
        phrase.is_name or phrase.tag == "number"
    )
    is_listed = (phrase.is_a("software") and is_sure) or is_edition
    return phrase.text if is_listed and phrase.is_bare else None


@kind
def tool(slot: Slot) -> str | None:
    phrase = slot.phrase
    is_named = phrase.is_name or phrase.name or (phrase.tag == "name" and phrase.owner is None)
    return (text_of(phrase.name) or phrase.text) if is_named else software(slot) or goods(slot)


@kind
def product(slot: Slot) -> str | None:
    """Any name after "switched to", unless it is plainly a person's, a school's or a place's."""
    phrase = slot.phrase
    is_else = phrase.relation or phrase.has("titles", "academy") or phrase.is_a("place", "language")
    return None if is_else else name(slot)


@kind
def replaced(slot: Slot) -> str | None:
    """The Jenkins of "moved from Jenkins" and "moved off Jenkins", and not of "moved Jenkins"."""
    if slot.preposition != "from" and not slot.clause.particles:
        return None
    is_tool = slot.clause.is_a("tooling") or any(
        e.is_a("software") for e in slot.clause.after("to")
    )
    return software(slot) or (product(slot) if is_tool else None)

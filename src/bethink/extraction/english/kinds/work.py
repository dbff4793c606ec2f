"""Values that say what someone does for a living."""

from bethink.extraction.english import words
from bethink.extraction.english.kinds.slot import Slot, kind
from bethink.extraction.english.phrases import Phrase


@kind
def job(slot: Slot) -> str | None:
    phrase = slot.phrase
    is_other = phrase.owner or phrase.is_plural or phrase.has("former", "unrealised", "praise")
    if phrase.is_a("post") and len(phrase.tokens) > 1:  # a product manager role
        return job(slot.alone(Phrase(phrase.without("novelty").tokens[:-1] or phrase.tokens[-1:])))
    if phrase.head == "head" and phrase.is_bare and (field := slot.after("of")):
        return f"{phrase.text} of {field.phrase.text}" if field.phrase.is_bare else None
    return phrase.without("other").text if phrase.is_a("job") and not is_other else None


@kind
def rank(slot: Slot) -> str | None:
    """In "I made sergeant" and "they made me head chef", and not "it made me a writer"."""
    phrase, clause = slot.phrase, slot.clause
    if clause.is_passive:
        is_else = False
    elif slot.objects:  # "they made me cook" is what they had me do
        is_a_verb = len(phrase.tokens) == 1 and words.as_verb(phrase.head) is not None
        is_else = is_a_verb or len(slot.objects) > 1
    else:  # "I made Tom captain"
        is_else = phrase.tokens[0].tag == "name" and phrase.tag != "name"
    return job(slot) if phrase.is_bare and not is_else and not clause.child else None


@kind
def appointment(slot: Slot) -> str | None:
    """In "they kept me on as a clerk" and "I got a promotion to director"."""
    is_promoted = any(each.head == "promotion" for each in slot.objects)
    is_kept = slot.preposition == "as" and "on" in slot.clause.adverbs
    return job(slot) if is_promoted or is_kept else None


@kind
def next_job(slot: Slot) -> str | None:
    """In "I went from cashier to store manager", and not "I went from the dentist to the vet"."""
    if slot.phrase.is_a("post"):
        return job(slot)
    is_after_one = any(each.is_a("job") and each.is_bare for each in slot.clause.after("from"))
    is_promoted = "up" in slot.clause.particles and slot.clause.lemma != "go"
    is_next = is_promoted or is_after_one
    return job(slot) if is_next and slot.phrase.is_bare and not slot.objects else None


@kind
def teacher(slot: Slot) -> str | None:
    """Whoever teaches a subject, or at a school."""
    is_subject = slot.preposition == "object" and slot.phrase.is_bare and not slot.phrase.pronoun
    return "teacher" if is_subject or slot.phrase.has("academy") else None


@kind
def venture(slot: Slot) -> str | None:
    phrase = slot.phrase
    owner = f"{phrase.owner.text}'s " if phrase.owner and phrase.owner.is_name else ""
    return owner + phrase.without("novelty").text if phrase.is_a("venture") else None

"""Values that are names: of people, places, employers and schools."""

from bethink.extraction.english import words
from bethink.extraction.english.discourse import is_organisation, is_personal_name
from bethink.extraction.english.kinds.slot import ANY, Slot, kind
from bethink.extraction.english.phrases import proper


@kind
def name(slot: Slot) -> str | None:
    phrase = slot.phrase
    first = phrase.tokens[0]
    if phrase.name:
        return proper(phrase.name)
    if phrase.owner:
        return (
            f"{phrase.owner.text}'s {phrase.text}"
            if phrase.owner.is_name and phrase.tag == "name"
            else None
        )
    is_titled = phrase.determiner == "the" and first.tag == "name" and phrase.tag == "name"
    is_firm = (
        is_organisation(phrase)
        and phrase.determiner in ("", "the")
        and (first.is_capital or first.is_namelike)
    )
    is_answer = (
        slot.clause.is_inverted and phrase.is_bare and first.is_capital and not phrase.pronoun
    )
    return proper(phrase.tokens) if phrase.is_name or is_titled or is_firm or is_answer else None


@kind
def person(slot: Slot) -> str | None:
    who = None if slot.clause.lemma == "engage" and not slot.clause.is_passive else slot.referent
    if who is None or who.kind != "person" or who.is_unnamed or who.name == slot.discourse.speaker:
        return None
    return who.name


@kind
def suitor(slot: Slot) -> str | None:
    return person(slot) if slot.clause.tense == "progressive" else None


@kind
def steady(slot: Slot) -> str | None:
    """In "I've been seeing a guy called Emeka". One sees a doctor too, and a friend on Friday."""
    is_introduced = slot.phrase.name and slot.phrase.is_a("somebody")
    return name(slot) if is_introduced and slot.clause.tense == "progressive" else None


@kind
def former(slot: Slot) -> str | None:
    relation = slot.meant.relation
    return person(slot) or (ANY if relation and relation.name == "partner" else None)


@kind
def nickname(slot: Slot) -> str | None:
    """In "I'm called Bo"."""
    is_someone = any(each.pronoun or each.owner or each.is_name for each in slot.clause.subjects)
    is_called = slot.clause.is_passive and slot.clause.tense == "present" and is_someone
    return name(slot) if is_called and is_personal_name(slot.phrase) else None


@kind
def place(slot: Slot) -> str | None:
    phrase = slot.meant if slot.phrase.pronoun == "here" else slot.phrase
    if not slot.is_the_subjects or phrase.owner or phrase.is_a("software"):
        return None
    is_area = words.is_a(phrase.words[0], "place") and (phrase.is_name or phrase.head == "area")
    if phrase.is_a("place") or is_area:
        named = [each for each in phrase.tokens if each.tag != "adjective"] or phrase.tokens
        return proper(named) if phrase.determiner in ("", "the") else None
    is_else = phrase.is_a("language") or is_organisation(phrase) or phrase.tag == "number"
    if is_else or any(each.is_a("software") for each in slot.clause.phrases):
        return None
    return phrase.text if phrase.is_bare and phrase.tag == "name" else name(slot.alone(phrase))


@kind
def listed_place(slot: Slot) -> str | None:
    """For verbs that other names can follow too."""
    return place(slot) if slot.phrase.is_a("place") else None


@kind
def home(slot: Slot) -> str | None:
    """In "we rent a flat in Leeds" and "I call Leeds home"."""
    is_home = any(each.is_a("home") for each in slot.objects) or slot.clause.lemma == "rent"
    return place(slot.alone()) if is_home else None


@kind
def organisation(slot: Slot) -> str | None:
    is_tool = (
        slot.preposition != "at" and slot.phrase.is_a("software") and slot.clause.lemma != "work"
    )
    return name(slot) if slot.is_the_subjects and not is_tool else None


@kind
def workplace(slot: Slot) -> str | None:
    """A name, or "a bakery". Whoever works on something for a firm may be its supplier."""
    phrase = slot.phrase
    if phrase.pronoun == "there":
        return ANY if slot.clause.has("present") else None
    if slot.preposition == "for" and slot.clause.after("on"):
        return None
    is_generic = phrase.is_indefinite and phrase.tag == "noun" and slot.preposition != "by"
    is_else = phrase.is_a("vague", "goods", "manner", "workplace")
    return organisation(slot) or (phrase.text if is_generic and not is_else else None)


@kind
def employer(slot: Slot) -> str | None:
    """A name that is not a club's, a place's or a companion's, as in "I joined Tom for lunch"."""
    phrase, clause = slot.phrase, slot.clause
    is_unnamed = phrase.determiner and not (phrase.name and phrase.is_a("firm"))
    is_else = phrase.has("pursuit") or phrase.is_a("place") or phrase.relation or is_unnamed
    is_company = slot.preposition == "object" and any(
        e.tag != "time" for e in clause.after("for", "in", "at", "on")
    )
    is_post = all(each.is_a("workplace", "post") for each in slot.objects)
    is_post |= slot.preposition == "subject" or clause.lemma == "leave"
    return name(slot) if is_post and not is_else and not is_company else None


@kind
def company(slot: Slot) -> str | None:
    """A name that can only be an employer's, or that "now" or "for years" makes one."""
    clause, phrase = slot.clause, slot.phrase
    has_object = any(each.head not in ("ship", "job", "jobs") for each in slot.objects)
    if has_object or phrase.has("academy") or phrase.is_a("place"):
        return None
    if clause.lemma != "be":
        is_firm = is_organisation(phrase) or (phrase.name and phrase.is_a("firm"))
        return name(slot) if is_firm or slot.objects else None
    is_lasting = clause.tense == "perfect" and clause.has("lasting")
    fits = slot.preposition == "at" or is_organisation(phrase) or phrase.is_a("software", "goods")
    return name(slot) if fits and (is_lasting or clause.has("present")) else None


@kind
def post(slot: Slot) -> str | None:
    """In "I took a job at Acme". An offer that one has only got is not yet one."""
    nouns = slot.clause.after("for", "to") if slot.clause.is_a("leaving") else slot.objects
    posts = [each for each in nouns if each.is_a("post")]
    is_offer = any(each.head == "offer" for each in posts) and slot.clause.is_a("finding")
    return name(slot) if posts and not is_offer else None


@kind
def position(slot: Slot) -> str | None:
    """In "I quit my job" and "my contract with Acme ended"."""
    if not slot.phrase.is_a("post") or (slot.is_anothers and slot.preposition != "subject"):
        return None
    named = (slot.alone(each) for each in slot.clause.after("at", "with"))
    return next(filter(None, map(name, named)), ANY if slot.phrase.owner else None)


@kind
def school(slot: Slot) -> str | None:
    """The name of one, or any name after "a PhD at"."""
    is_course = slot.preposition == "at" and any(each.is_a("studies") for each in slot.objects)
    is_course |= slot.preposition == "at" and any(
        each.is_bare and each.is_a("academy") for each in slot.clause.after("to")
    )
    if slot.clause.lemma in ("be", "do") and slot.objects:
        return name(slot) if is_course else None
    is_school = slot.phrase.has("academy") or grade_school(slot)
    is_after_one = slot.clause.lemma in ("switch", "transfer", "change") and any(
        each.has("academy") for each in slot.clause.after("from")
    )
    is_meant = is_course or ((is_school or is_after_one) and slot.is_the_subjects)
    return name(slot) if is_meant else None


@kind
def grade_school(slot: Slot) -> str | None:
    """Such as "Stanwick High", and not "Washington State" as somewhere to move to."""
    phrase = slot.phrase
    is_ambiguous = phrase.head in ("state", "tech") and slot.clause.lemma not in ("go", "transfer")
    is_graded = len(phrase.tokens) > 1 and phrase.is_a("grades") and not is_ambiguous
    return name(slot) if is_graded else None


@kind
def posting(slot: Slot) -> str | None:
    """In "I got transferred to Oslo". Students transfer, and workers are transferred."""
    return listed_place(slot) if slot.clause.is_passive else None


@kind
def studies(slot: Slot) -> str | None:
    """In "I dropped out of uni"."""
    return ANY if slot.phrase.words in (["uni"], ["university"], ["college"]) else None

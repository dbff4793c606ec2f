"""Claims of the form "my X is Y" and "Y is my X": relations, favourites and open attributes."""

from bethink.extraction.english import kinds, roles, words
from bethink.extraction.english.aspect import Told
from bethink.extraction.english.discourse import Referent, is_personal_name
from bethink.extraction.english.kinds import Slot
from bethink.extraction.english.notes import Page
from bethink.extraction.english.phrases import Phrase, proper
from bethink.knowledge.beliefs.attributes import attribute_key
from bethink.knowledge.beliefs.entities import PROJECT
from bethink.storage.ledger.findings import ClaimKind

_LONGEST_NOUN = 3  # words


def read(page: Page, subject: Phrase, slot: Slot, told: Told) -> bool:
    if subject.pronoun == "it" and slot.clause.has("present"):
        meant = slot._replace(phrase=subject).meant  # "My favourite was jazz, now it's soul"
        if "favorite" in meant.words and not slot.phrase.owner:
            subject = meant
    mirrored = slot._replace(phrase=subject, preposition="object")
    return _equate(page, subject, slot, told) or _equate(page, slot.phrase, mirrored, told)


def _equate(page: Page, noun: Phrase, slot: Slot, told: Told) -> bool:
    is_name = noun.words == ["name"] and noun.determiner == "the" and not slot.clause.after("of")
    owner = page.speaker if is_name else page.discourse[noun.owner]
    return owner is not None and assign(page, owner, noun, slot, told)


def assign(page: Page, owner: Referent, noun: Phrase, slot: Slot, told: Told) -> bool:
    """Note that the slot holds the owner's `noun`."""
    if noun.name or noun.has("former") or (noun.has("unrealised") and not _attribute(noun)[1]):
        return False
    is_new, (attribute, is_known) = "new" in noun.words, _attribute(noun)
    is_role = noun.relation or (noun.is_a("animal") and not attribute.startswith("favorite"))
    if is_role or (attribute == "name" and owner.role):
        role, named = _role(page, owner, noun) if is_role else owner, slot.meant
        is_new |= role is not None and role.phrase is not None and role.phrase.pronoun == "someone"
        is_named = named.name or is_personal_name(named)
        return bool(
            role
            and is_named
            and roles.relate(page, role, proper(named.name or named.tokens), told, is_new=is_new)
        )
    if noun.possessive == "our" and noun.has("project", "setting"):
        owner, is_known = Referent(PROJECT), is_known or kinds.value("software", slot) is not None
        attribute = "uses" if kinds.value("software", slot) else attribute
    if is_new and told.kind == ClaimKind.STATEMENT:
        told = told._replace(kind=ClaimKind.CHANGE)
    attribute, value = _value(noun, slot, attribute, is_known=is_known)
    if attribute == "owns" and value and told.kind == ClaimKind.CHANGE and noun.is_a("personal"):
        page.claim(owner, "owns", noun.without("latest").text, told._replace(kind=ClaimKind.ENDING))
    return page.claim(owner, attribute, value, told, slot.phrase)


def _role(page: Page, owner: Referent, noun: Phrase) -> Referent | None:
    """In "I have a new dentist", the noun does not itself say whose."""
    known = page.discourse[noun]
    if (known and known.owner) or not noun.relation:
        return known
    return Referent("", phrase=noun, owner=owner.name, role=noun.relation.name)


def _attribute(noun: Phrase) -> tuple[str, bool]:
    """The one that the noun names, and whether that is built in."""
    named = noun.without("novelty").words
    key = attribute_key("_".join([*named[:-1], words.singular(noun.head)]))
    return words.inverted("attributes").get(key, key), key in words.inverted("attributes")


def _value(noun: Phrase, slot: Slot, attribute: str, *, is_known: bool) -> tuple[str, str | None]:
    is_favorite = attribute.startswith("favorite")
    is_one_of_many = is_favorite and (noun.is_plural or noun.determiner == "one_of")
    if noun.is_a("passion") or is_one_of_many:
        return "likes", None if slot.phrase.pronoun else kinds.value("thing", slot)
    if is_known and attribute in words.grammar()["kinds"]:
        return attribute, kinds.value(words.grammar()["kinds"][attribute], slot)
    if noun.is_a("goods") and kinds.belongings.is_a_make(slot.phrase):
        return "owns", _with_its_kind(slot.phrase, noun)
    if noun.is_a("vague") or len(noun.tokens) > _LONGEST_NOUN + is_favorite:
        return attribute, None
    if is_favorite or is_known:
        return attribute, _anything(slot)
    is_the_topic = noun in slot.clause.subjects and not noun.is_plural
    return attribute, _exact(noun, slot) if is_the_topic else None


def _with_its_kind(make: Phrase, noun: Phrase) -> str:
    """As "Kia Niro car", so that "I sold my car" ends it as "I sold the Kia" does."""
    is_wanted = noun.is_a("personal") and noun.head not in make.words
    return f"{make.text} {noun.without('latest').text}" if is_wanted else make.text


def _anything(slot: Slot) -> str | None:
    phrase = slot.phrase
    if phrase.pronoun == "it" and slot.meant.is_name and slot.clause.has("present"):
        return slot.meant.text  # "I watched Heat and it's now my favourite film"
    if phrase.determiner == "the" and phrase.tag == "name":
        return f"The {phrase.text}"
    return (
        kinds.value("thing", slot) or kinds.value("noun", slot.alone())
        if not phrase.pronoun
        else None
    )


def _exact(noun: Phrase, slot: Slot) -> str | None:
    """A value that is worth keeping under any noun: a name, a number, a day, a colour or a make."""
    phrase = slot.phrase
    if date := phrase.tokens[0].date:
        return phrase.text if not date.relative or noun.has("setting") else None
    is_exact = (
        phrase.tag in ("number", "name")
        or phrase.tokens[0].tag == "number"
        or phrase.is_a("colour")
    )
    is_one_word = phrase.is_bare and len(phrase.tokens) == 1
    is_exact |= noun.is_a("setting") and is_one_word
    is_exact |= noun.is_a("handle") and is_one_word and phrase.tokens[0].is_namelike
    is_exact |= noun.is_a("goods") and phrase.is_a("goods")
    goes_on = slot.after(*words.grammar()["tags"]["preposition"].split()) and phrase.tag != "name"
    return (
        phrase.text if is_exact and not (goes_on or phrase.owner or phrase.is_a("vague")) else None
    )

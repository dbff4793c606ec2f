"""Claims of the form "my X is Y" and "Y is my X": relations, favourites and open attributes."""

from bethink.extraction.english import kinds, words
from bethink.extraction.english.aspect import Told
from bethink.extraction.english.discourse import Referent, is_personal_name
from bethink.extraction.english.kinds import ANY, Slot
from bethink.extraction.english.notes import Page
from bethink.extraction.english.phrases import Phrase, proper
from bethink.language.relations import relations
from bethink.ledger.findings import Alias, Effect, Tie
from bethink.semantic.attributes import undeclared
from bethink.semantic.entities import PROJECT
from bethink.semantic.keys import attribute_key, role_name

_LONGEST_NOUN = 3  # words


def read(page: Page, subject: Phrase, slot: Slot, told: Told) -> bool:
    mirrored = slot._replace(phrase=subject, preposition="object")
    return _equate(page, subject, slot, told) or _equate(page, slot.phrase, mirrored, told)


def relate(page: Page, role: Referent, name: str, told: Told, *, is_new: bool) -> bool:
    """Note who fills a role, such as sister or dog."""
    owner, is_over = role.called(role.owner), told.kind == Effect.ENDING
    if role.kind == "animal" and role.phrase:
        if role.owner and not is_over:
            page.notes.aliases.append(Alias(role_name(role.owner, role.role), name, Tie.ROLE))
        return page.claim(owner, "pets", kinds.belongings.pet(role.phrase, name), told)
    relation = relations().get(role.role)
    if relation and relation.sole and not is_over and (is_new or told.kind == Effect.CHANGE):
        told = told._replace(kind=Effect.CHANGE, is_presumed=False)
        if undeclared(relation.name).several:
            page.claim(owner, relation.name, ANY, told._replace(kind=Effect.ENDING))
    return relation is not None and page.claim(owner, relation.name, name, told)


def _equate(page: Page, noun: Phrase, slot: Slot, told: Told) -> bool:
    is_name = noun.words == ["name"] and noun.determiner == "the" and not slot.clause.after("of")
    owner = page.speaker if is_name else page.discourse[noun.owner]
    if (
        owner is None
        or noun.name
        or noun.has("former")
        or (noun.has("unrealised") and not _attribute(noun)[1])
    ):
        return False
    is_new, (attribute, is_known) = "new" in noun.words, _attribute(noun)
    is_role = noun.relation or (noun.is_a("animal") and not attribute.startswith("favorite"))
    if is_role or (attribute == "name" and owner.role):
        role, named = page.discourse[noun] if is_role else owner, slot.meant
        is_new |= role is not None and role.phrase is not None and role.phrase.pronoun == "someone"
        is_named = named.name or is_personal_name(named)
        return bool(
            role
            and is_named
            and relate(page, role, proper(named.name or named.tokens), told, is_new=is_new)
        )
    if noun.possessive == "our" and noun.has("project", "setting"):
        owner, is_known = Referent(PROJECT), is_known or kinds.value("software", slot) is not None
        attribute = "uses" if kinds.value("software", slot) else attribute
    if is_new and told.kind == Effect.STATEMENT:
        told = told._replace(kind=Effect.CHANGE)
    attribute, value = _value(noun, slot, attribute, is_known=is_known)
    return page.claim(owner, attribute, value, told, slot.phrase)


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
    if noun.is_a("goods") and slot.phrase.is_indefinite and slot.phrase.tokens[-1].is_namelike:
        return "owns", slot.phrase.text
    if noun.is_a("vague") or len(noun.tokens) > _LONGEST_NOUN + is_favorite:
        return attribute, None
    if is_favorite or is_known:
        return attribute, _anything(slot)
    return attribute, _exact(
        noun, slot
    ) if noun in slot.clause.subjects and not noun.is_plural else None


def _anything(slot: Slot) -> str | None:
    phrase = slot.phrase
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
    is_exact |= noun.is_a("setting") and phrase.is_bare and len(phrase.tokens) == 1
    is_exact |= noun.is_a("goods") and phrase.is_a("goods")
    goes_on = slot.after(*words.grammar()["tags"]["preposition"].split()) and phrase.tag != "name"
    return (
        phrase.text if is_exact and not (goes_on or phrase.owner or phrase.is_a("vague")) else None
    )

"""Who fills a role in someone's life, such as sister, dentist or dog, and who has left one."""

from bethink.extraction.english import aspect, kinds, words
from bethink.extraction.english.aspect import Told
from bethink.extraction.english.clauses import Clause
from bethink.extraction.english.discourse import Referent, is_personal_name
from bethink.extraction.english.kinds import ANY
from bethink.extraction.english.notes import Page
from bethink.extraction.english.phrases import Phrase, proper
from bethink.extraction.english.stance import Stance
from bethink.knowledge.beliefs.attributes import attribute_key, default_attribute, role_name
from bethink.nlp.text.lexicon import Relation, relations_by_word
from bethink.storage.ledger.findings import Alias, AliasKind, ClaimKind


def relate(page: Page, role: Referent, name: str, told: Told, *, is_new: bool) -> bool:
    owner, is_over = role.called(role.owner), told.kind == ClaimKind.ENDING
    if role.kind == "animal" and role.phrase:
        if role.owner and not is_over:
            page.notes.aliases.append(Alias(role_name(role.owner, role.role), name, AliasKind.ROLE))
        return page.claim(owner, "pets", kinds.belongings.pet(role.phrase, name), told)
    relation = relations_by_word().get(role.role)
    if relation is None:
        return False
    attribute = _attribute(relation, role.phrase)
    if relation.is_exclusive and not is_over and (is_new or told.kind == ClaimKind.CHANGE):
        told = told._replace(kind=ClaimKind.CHANGE, is_presumed=False)
        if default_attribute(attribute).several:
            page.claim(owner, attribute, ANY, told._replace(kind=ClaimKind.ENDING))
    return page.claim(owner, attribute, name, told)


def naming(page: Page, clause: Clause, stance: Stance) -> bool:
    """In "my wife is called Helen"."""
    is_naming = clause.lemma in ("call", "name") and clause.is_passive and clause.objects
    if not is_naming or not clause.subjects or not is_personal_name(clause.objects[0]):
        return False
    noun, told = clause.subjects[0], aspect.told("state", clause, stance)
    role, name = page.discourse[noun], proper(clause.objects[0].tokens)
    if not (told and role and noun.relation and role.is_unnamed) or noun.has("former"):
        return False
    return relate(page, role, name, told, is_new="new" in noun.words)


def departure(page: Page, clause: Clause, stance: Stance) -> None:
    """In "I fired my accountant", "my dentist retired" and "I stopped seeing my therapist"."""
    told = aspect.told("state" if clause.is_a("consulting") else "ends", clause, stance)
    if told is None or told.kind != ClaimKind.ENDING:
        return
    for phrase in _leaving(clause, stance):
        role = page.discourse[phrase]
        if role and (phrase.name or not phrase.has("former")):
            relate(page, role, proper(phrase.name) or ANY, told, is_new=False)


def _leaving(clause: Clause, stance: Stance) -> list[Phrase]:
    if "move_out" in clause.predicates:  # unnamed, it may be one of several
        return [each for each in clause.subjects if each.is_a("lodgers") and each.name]
    if not clause.has_subject("i", "we"):
        has_left = clause.lemma == "leave" and any(each.is_a("firm") for each in clause.objects)
        has_left |= clause.is_a("departing") and not clause.objects and not clause.child
        return [each for each in clause.subjects if has_left and _is_hired(each)]
    is_for_good = stance.phase == "stop" or clause.has("present")
    is_dismissed = clause.is_a("dismissing") and not clause.particles
    is_only = len(clause.objects) == 1 and not clause.after("at", "to", "in")
    is_over = is_only and (is_dismissed or (clause.is_a("consulting") and is_for_good))
    return [each for each in clause.objects if is_over and _is_hired(each)]


def _is_hired(phrase: Phrase) -> bool:
    """A partner who retires is still one."""
    return (
        phrase.relation is not None
        and phrase.relation.is_exclusive
        and phrase.relation.name != "partner"
    )


def _attribute(relation: Relation, phrase: Phrase | None) -> str:
    """One's bank manager does not take the place of one's manager."""
    if phrase is None or relation.name not in words.of("specialised"):
        return relation.name
    fields = [each.word for each in phrase.without("novelty").tokens[:-1] if each.tag == "noun"]
    return attribute_key("_".join([*fields, relation.name]))

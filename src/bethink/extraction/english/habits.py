"""Claims that any verb can make: a pastime, a plan, a name or a standing instruction."""

from bethink.extraction.english import aspect, deeds, roles, words
from bethink.extraction.english.aspect import Told
from bethink.extraction.english.clauses import Clause
from bethink.extraction.english.discourse import is_personal_name
from bethink.extraction.english.notes import Page
from bethink.extraction.english.phrases import proper
from bethink.extraction.english.stance import IMPLIED, Stance, is_order
from bethink.storage.ledger.findings import ClaimKind

_LONGEST_INSTRUCTION = 40  # words


def pastime(page: Page, clause: Clause, stance: Stance) -> None:
    """In "I swim every morning", "I've been knitting" and "I cycle to work"."""
    activity = "driving" if clause.lemma == "drive" else words.pastime(clause.lemma) or ""
    told = aspect.told("state", clause, stance) if activity.endswith("ing") else None
    goals = {each.head for each in clause.after("to", "into")}
    is_ride = words.is_a(activity, "transport")
    is_commute = is_ride and bool(goals & {"work", "office"})
    if not told or not _is_habitual(clause, stance) or (goals and not is_commute):
        return
    for who in (each for each in page.discourse.subjects(clause) if each.kind == "person"):
        if is_commute or (is_ride and told.kind == ClaimKind.ENDING):
            page.claim(who, "commute", activity, told)
        if not clause.is_a("chores") and not (is_commute and told.kind == ClaimKind.ENDING):
            page.claim(who, "practices", activity, told)


def _is_habitual(clause: Clause, stance: Stance) -> bool:
    """The verb is meant by itself, and not of one occasion or of something done to an object."""
    is_ongoing = stance.tense == "progressive" and not (clause.has_been_going_on or clause.parent)
    is_aside = clause.opener in (*words.of("asking"), "while", "as", "relative", "that")
    is_product = all(each.is_bare and each.is_plural for each in clause.objects) and clause.is_a(
        "crafting"
    )
    goes_on = (
        clause.particles or clause.child or clause.is_passive or (clause.objects and not is_product)
    )
    return not (is_ongoing or is_aside or goes_on)


def plan(page: Page, clause: Clause, stance: Stance) -> None:
    """In "I'm planning to run a marathon" and "we're moving to Oslo next month"."""
    date, today = (
        clause.date or (clause.parent and clause.parent.date),
        page.discourse.message.at.date(),
    )
    due = date.future if date and date.future.last > today and date.bound != "since" else None
    is_ongoing = stance.tense == "progressive" and not clause.has_been_going_on
    is_ahead = (
        is_ongoing
        or stance.tense == "future"
        or (stance.tense == "present" and clause.is_a("scheduled"))
    )
    is_off = stance.is_negated and is_ongoing and clause.lemma in ("go", "do", "run", "take")
    is_set = (
        (due and due.first > today)
        or is_off
        or (is_ongoing and clause.is_a("relocating") and not clause.objects)
    )
    is_planned = stance.phase == "plan" or (
        is_ahead and is_set and not stance.phase and not clause.parent
    )
    if is_planned and not clause.is_a("planning"):
        kind = ClaimKind.ENDING if stance.is_negated else ClaimKind.STATEMENT
        told = Told(kind, min(stance.certainty, IMPLIED), due=due)
        named = [each.text for each in clause.phrases if each.is_name or each.is_a("outing")]
        deed = named[-1] if stance.is_negated and named else deeds.deed(clause)
        for who in (each for each in page.discourse.subjects(clause) if each.kind == "person"):
            page.claim(who, "plans", deed, told)


def nickname(page: Page, clause: Clause, stance: Stance) -> None:
    """In "call me Jo" and "everyone calls him Teddy"."""
    if clause.lemma == "call" and len(clause.objects) == 2 and not clause.is_negated:
        called, name = clause.objects
        who, is_meant = page.discourse[called], stance.certainty or is_order(clause)
        is_meant = (
            is_meant and (called.pronoun != "you" or clause.is_inverted) and clause.tense != "past"
        )
        if not (who and called.pronoun and is_meant and is_personal_name(name)):
            return
        if who.is_unnamed:
            roles.relate(page, who, proper(name.tokens), Told(), is_new=False)
        elif who.kind == "person":
            page.claim(who, "name", proper(name.tokens), Told())


def instruction(page: Page, clause: Clause) -> None:
    """In "always reply in French" and "from now on, don't suggest treadmills"."""
    sentence, parent = page.sentence, clause.parent
    is_asked = (
        parent and parent.is_a("wanting") and any(each.pronoun == "you" for each in parent.objects)
    )
    if (
        not clause.verb
        or not (is_order(clause) or is_asked)
        or not clause.is_a("conduct")
        or clause.particles
    ):
        return
    earlier = sentence.clauses[: sentence.clauses.index(clause)]
    is_fronted = any(
        each.has("standing") if each.verb is None else "whenever" in each.openers
        for each in earlier
    )
    if not clause.has("standing") and not is_fronted:
        return
    own = (
        each.start for each in sentence.tokens if each.word in clause.adverbs & words.of("standing")
    )
    is_conditional = any(each.opener in ("when", "whenever", "if") for each in earlier)
    start = (
        sentence.start if is_conditional else min(clause.verb.tokens[0].start, *own, sentence.end)
    )
    text = page.discourse.message.text[start : sentence.end].rstrip(".!? ")
    is_new = all(text not in each.value for each in page.notes.claims)
    if is_new and len(text.split()) <= _LONGEST_INSTRUCTION:
        page.claim(page.speaker, "instructions", text, Told())

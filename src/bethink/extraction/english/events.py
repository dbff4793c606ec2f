"""Events: who did what, and when."""

from collections.abc import Iterator

from bethink.extraction.english.clauses import Clause
from bethink.extraction.english.discourse import Referent
from bethink.extraction.english.notes import Page
from bethink.extraction.english.phrases import Phrase, text_of
from bethink.extraction.english.stance import IMPLIED, Stance
from bethink.extraction.turns import event_days
from bethink.knowledge.beliefs.entities import PROJECT
from bethink.nlp.dates import DateMention
from bethink.storage.ledger.findings import ExtractedEvent

_NO_ENTITY = "words"  # the kind of an agent such as "the boiler" or "they"


def read(page: Page, clause: Clause, stance: Stance) -> None:
    is_part = clause.is_dependent and clause.parent is not None
    if not stance.certainty or stance.is_negated or stance.phase or is_part:
        return
    today, mention = page.discourse.message.at.date(), _date(page, clause)
    is_over = stance.tense in ("past", "perfect")
    who = _agent(page, clause, is_dated=mention is not None, is_over=is_over)
    if who is None:
        return
    is_ahead = clause.is_a("arranging") and mention is not None and mention.future.first > today
    days = None if is_ahead else mention and event_days(mention, today, is_over=is_over)
    parts = _with_infinitives(clause)
    named = [each for part in parts for phrase in part.phrases for each in _named(page, phrase)]
    event = ExtractedEvent(
        agent=who.name,
        action=_action(clause),
        patient=_patient(page, clause, parts[-1]),
        quote=page.quote(who, *named),
        days=days,
        certainty=min(stance.certainty, IMPLIED)
        if days and days.first > today
        else stance.certainty,
        names=list(dict.fromkeys(each.name for each in (who, *named) if each.kind != _NO_ENTITY)),
    )
    page.notes.events.append(event)


def _date(page: Page, clause: Clause) -> DateMention | None:
    """Its own, or one that opens the sentence or the clause that it is joined to."""
    at = page.sentence.clauses.index(clause)
    if clause.date or not at or clause.verb is None:
        return clause.date
    last = page.sentence.clauses[at - 1]
    is_joined = clause.opener in ("and", "when", "") and last.tense == clause.tense
    return _date(page, last) if last.verb is None or is_joined else None


def _agent(page: Page, clause: Clause, *, is_dated: bool, is_over: bool) -> Referent | None:
    """An event needs a date, a speaker who did something, or a name that something is said of."""
    subjects = page.discourse.subjects(clause)
    who = next(
        (e for e in subjects if e.name == page.discourse.speaker), next(iter(subjects), None)
    )
    if clause.verb is None:
        has_noun = any(each.tag == "noun" and not each.is_a("vague") for each in clause.objects)
        return who if is_dated and has_noun else None
    is_placed = clause.lemma == "be" and is_dated and bool(clause.subjects)
    is_action = not clause.is_a("mental") or is_placed
    if who is None or not who.name:
        thing = (who and who.phrase) or next(iter(clause.subjects), None)
        is_told = thing and is_dated and is_action and thing.pronoun not in ("you", "i", "we")
        agent = (who or Referent(""))._replace(name=thing.text if thing else "", kind=_NO_ENTITY)
        return agent if is_told else None
    if who.name != page.discourse.speaker:
        agrees = is_over or is_dated or clause.verb.form == "s"
        is_entity = who.phrase is None or not _is_a_rare_word(page, who.phrase)
        is_report = clause.child is not None and not clause.child.is_dependent
        is_deed = clause.lemma != "be" or is_dated
        return who if agrees and is_entity and is_deed and not is_report else None
    is_work = clause.has_subject("we") and any(
        e.is_a("project", "software") for e in clause.phrases
    )
    happens = is_action and (
        is_dated or (is_over and bool(clause.arguments or len(_with_infinitives(clause)) > 1))
    )
    return (Referent(PROJECT) if is_work else who) if happens else None


def _named(page: Page, phrase: Phrase) -> Iterator[Referent]:
    referent = page.discourse[phrase]
    is_another = referent is not None and referent.name not in ("", page.discourse.speaker)
    if referent and is_another and not _is_a_rare_word(page, phrase):
        yield referent
    if phrase.owner:
        yield from _named(page, phrase.owner)


def _is_a_rare_word(page: Page, phrase: Phrase) -> bool:
    """Who writes with capitals would have given a name one."""
    return phrase.is_name and not phrase.tokens[0].is_capital and page.sentence.tokens[0].is_capital


def _with_infinitives(clause: Clause) -> list[Clause]:
    child = clause.child
    return [clause, *(_with_infinitives(child) if child and child.is_dependent else ())]


def _action(clause: Clause) -> str:
    chain = clause.verb.chain[-2 if clause.is_passive else -1 :] if clause.verb else []
    return " ".join([*(token.word for token in chain), *clause.true_particles])


def _patient(page: Page, clause: Clause, last: Clause) -> str:
    """The words after the verb, up to the end of the `last` clause that it governs. No date."""
    phrases = [e.phrase for e in last.arguments if e.joint != "," and e.phrase.tag != "time"]
    start = (
        clause.verb.tokens[-1].end
        if clause.verb
        else min(e.tokens[0].start for e in clause.phrases)
    )
    ends = [(each.name or each.tokens)[-1].end for each in phrases]
    end = max([start, *ends, *([last.verb.tokens[-1].end] if last.verb else [])])
    tokens = [
        t for t in page.sentence.tokens if start <= t.start < end and t.word not in clause.particles
    ]
    dated = {at for at, token in enumerate(tokens) if token.tag == "time"}
    dated |= {at - 1 for at in dated if at and tokens[at - 1].tag == "preposition"}
    return text_of([token for at, token in enumerate(tokens) if at not in dated])

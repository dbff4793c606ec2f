"""Weak claims from idioms of leaving and arriving, by the table in hints.txt.

No list of frames covers every way to say that something is over. But an ending only touches what
is believed already, so it is safe to guess at one.
"""

from collections.abc import Iterator, Sequence
from functools import cache

from bethink.extraction.english import frames, kinds, words
from bethink.extraction.english.aspect import Told
from bethink.extraction.english.clauses import Clause
from bethink.extraction.english.discourse import Referent, is_organisation
from bethink.extraction.english.kinds import Slot
from bethink.extraction.english.notes import Notes, Page
from bethink.extraction.english.phrases import Phrase
from bethink.extraction.english.sentences import Sentence
from bethink.extraction.english.stance import REPORTED
from bethink.knowledge.beliefs.entities import PROJECT
from bethink.storage.ledger.findings import ClaimKind

_LONGEST_IDIOM = 4  # words
_LEFT_BEHIND = ("from", "out_of", "than", "like", "of")
_NO_LONGER = {"anymore", "any_more", "any_longer", "no_longer"}
_ANYTHING = [
    "owns",
    "pets",
    "uses",
    "practices",
    "plans",
    "diet",
    "health",
    "employer",
    "school",
    "partner",
]


def endings(page: Page, clause: Clause) -> None:
    """For a clause that no frame fits."""
    stance = page.sentence.stances[clause]
    if not stance.certainty or stance.tense == "future" or stance.phase in ("plan", "may", "can"):
        return
    is_over = not _NO_LONGER.isdisjoint(clause.adverbs) and clause.lemma in ("be", "have", "go", "")
    if stance.is_negated and not is_over:
        return
    if not (attributes := _ANYTHING if is_over else _hinted(page.sentence, clause, "ends")):
        return
    told = Told(
        ClaimKind.ENDING, min(stance.certainty, REPORTED), clause.date.past if clause.date else None
    )
    for phrase in _undergoing(page, clause):
        slot = Slot(phrase, "subject", clause, page.discourse)
        for who in _concerned(page, clause, phrase):
            for attribute in frames.homes(slot.meant, [*attributes, ""]):
                if who.name != PROJECT or attribute == "uses":
                    page.claim(who, attribute, kinds.value("referent", slot), told, phrase)


def arrivals(notes: Notes, sentences: Sequence[Sentence]) -> None:
    """Talk of a move or a new job, beside the name of one place or one firm."""
    for at, sentence in enumerate(sentences):
        news = [
            attribute
            for clause in sentence.clauses
            for attribute in _hinted(sentence, clause, "begins")
            if _is_own_news(notes, sentence, clause)
        ]
        for attribute in dict.fromkeys(news):
            told = [each for each in notes.claims if each.attribute in (attribute, "plans")]
            left = {each.value for each in notes.claims if each.kind == ClaimKind.ENDING}
            nearby = sentences[max(at - 1, 0) : at + 2]
            named = {v: s for s in nearby for v in _names(notes, s, attribute) if v not in left}
            if len(named) == 1 and all(
                e.kind == ClaimKind.ENDING or e.certainty < REPORTED for e in told
            ):
                [(value, other)] = named.items()
                page = Page(notes, max(sentence, other, key=lambda each: each.end))
                speaker = Referent(page.speaker.name, start=min(sentence.start, other.start))
                page.claim(speaker, attribute, value, Told(ClaimKind.CHANGE, REPORTED))


@cache
def _hints(effect: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for attributes, effects, entries in words.table("hints.txt"):
        for entry in entries if effect in effects else ():
            found.setdefault(entry, []).extend(attributes)
    return found


@cache
def _openers(effect: str) -> set[str]:
    return {entry.partition("_")[0] for entry in _hints(effect)}


@cache
def _cues(effect: str) -> set[str]:
    """The longest word of each entry, which most sentences lack."""
    return {max(entry.split("_"), key=len) for entry in _hints(effect)}


def _hinted(sentence: Sentence, clause: Clause, effect: str) -> list[str]:
    """The attributes that the clause's words point to."""
    is_cued = not _cues(effect).isdisjoint(sentence.single_words)
    if not is_cued and _hints(effect).keys().isdisjoint(clause.predicates):
        return []
    own = [t for each in clause.phrases for t in each.tokens] + (
        clause.verb.tokens if clause.verb else []
    )
    start, end = min((t.start for t in own), default=0), max((t.end for t in own), default=0)
    said = [t.word for t in sentence.tokens if start <= t.start < end] + clause.particles
    starts = [at for at, word in enumerate(said) if word.partition("_")[0] in _openers(effect)]
    runs = {"_".join(said[at : at + n]) for at in starts for n in range(1, _LONGEST_IDIOM + 1)}
    is_done = clause.tense != "present" or clause.is_passive
    goes_on = (
        clause.particles or clause.child or any(each.slot != "when" for each in clause.arguments)
    )
    runs = (runs | clause.adverbs | set(clause.predicates * is_done)) - (
        {"gone"} if goes_on else set()
    )
    if effect == "begins" and any(not each.is_a("home") for each in clause.objects):
        runs -= {clause.lemma}  # to move the sofa is not to move
    return [each for run in sorted(runs & _hints(effect).keys()) for each in _hints(effect)[run]]


def _undergoing(page: Page, clause: Clause) -> Iterator[Phrase]:
    """Whoever acts on something else is not what ends, unless that is the speaker."""
    acts = clause.lemma not in ("be", "get", "have") and any(
        each.pronoun not in ("me", "us", "it") and not each.is_a("vague") for each in clause.objects
    )
    for phrase in clause.phrases:
        is_greeted = (
            phrase not in clause.subjects
            and clause.verb is None
            and phrase is not clause.phrases[0]
        )
        is_known = phrase.determiner in ("", "the") and phrase.tag != "adjective"
        if is_known and not (acts and phrase in clause.subjects) and not is_greeted:
            yield from (phrase, *([phrase.owner] if phrase.owner and not phrase.possessive else ()))


def _concerned(page: Page, clause: Clause, phrase: Phrase) -> list[Referent]:
    people = [
        e for e in page.discourse.subjects(clause) if e.kind == "person" and e.phrase is not phrase
    ]
    is_anothers = people and all(each.name != page.discourse.speaker for each in people)
    return people if is_anothers else frames.owners(page, phrase)


def _is_own_news(notes: Notes, sentence: Sentence, clause: Clause) -> bool:
    stance, today = sentence.stances[clause], notes.discourse.message.at.date()
    is_ahead = stance.tense == "future" or (
        clause.date is not None and clause.date.past.first > today
    )
    is_leaving = clause.is_a("relocating") and clause.tense in ("present", "progressive")
    is_own = all(
        each.name == notes.discourse.speaker
        or (each.kind == "thing" and not clause.is_a("relocating"))
        for each in notes.discourse.subjects(clause)
    )
    is_anothers = any(
        each.owner and each.possessive not in ("my", "our") for each in clause.phrases
    )
    is_real = stance.certainty and not (stance.is_negated or stance.phase or is_ahead or is_leaving)
    return bool(is_real) and is_own and not is_anothers and not clause.has_subject("you", "they")


def _names(notes: Notes, sentence: Sentence, attribute: str) -> Iterator[str]:
    for clause in (each for each in sentence.clauses if sentence.stances[each].certainty):
        slots = [("subject", each) for each in clause.subjects]
        slots += ((each.slot, each.phrase) for each in clause.arguments if not each.is_denied)
        for position, (preposition, phrase) in enumerate(slots):
            is_left = (
                preposition in _LEFT_BEHIND or clause.is_a("mourning") or clause.lemma == "leave"
            )
            is_left |= position == 0 and not clause.adverbs.isdisjoint(
                {"goodbye", "bye", "farewell"}
            )
            if attribute == "lives_in":
                kind, fits = "place", phrase.is_a("place") or preposition == "in"
            else:
                kind, fits = (
                    "employer",
                    is_organisation(phrase) or preposition in ("at", "with", "for"),
                )
            is_left |= (
                clause.tense == "past"
                and not _hinted(sentence, clause, "begins")
                and not clause.is_a("acquiring")
            )
            value = kinds.value(kind, Slot(phrase, preposition, Clause(), notes.discourse))
            if value and fits and not is_left:
                yield value

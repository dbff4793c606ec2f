"""Other ways in which people use a memory, made from the same histories. Used only for fitting.

The suites hold only dialogues and whole questions about the user. A ranker fitted on them alone
trusts a message's neighbours in a list of notes, and buries an exact match in a tool's output.

Each variation teaches the ranker something that the suites do not:
- notes: in a list of notes, neighbouring messages are unrelated.
- keywords: queries may be typed as into a search box.
- lookups: an exact match counts in an assistant's text too.
- reworded: meaning decides where the words differ.
- diaries: a match on one day says more than a match on a month.
- beginnings: how to judge a scope that has only 1 to 48 other messages.
- strangers: what a query with no answer looks like.
- swapped: one wrong detail leaves a question without an answer.
- withheld: a related subject is not an answer.
"""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC

from benchmarks.datasets import History
from bethink import Message
from bethink.evaluation.suites import LabelledQuestion, parse_turn_ids
from bethink.nlp.dates.timestamps import to_aware_datetime
from bethink.nlp.text.lexicon import word_set
from bethink.nlp.text.passages import split_passages
from bethink.nlp.text.terms import extract_terms, split_words, stem

_THINGS = ("activities", "animals", "goods", "jobs", "nouns", "places", "software")
_DOINGS = ("do", "say", "talk about", "bring up", "work on", "report", "deal with", "notice")


def as_notes(history: History) -> History:
    """LoCoMo's one-sentence observations, shuffled, as separate notes by one writer."""
    said_at = {message.id: message.at for message in history.messages}
    notes: list[Message] = []
    notes_on: dict[str, list[str]] = {}
    for session in history.record["observation"].values():
        for text, source in (fact for facts in session.values() for fact in facts):
            if turns := sorted(id for id in parse_turn_ids(source) if id in said_at):
                notes.append(
                    Message(text, id=str(len(notes)), session="notes", at=said_at[turns[0]])
                )
                for turn in turns:
                    notes_on.setdefault(turn, []).append(str(len(notes) - 1))
    random.Random(history.name).shuffle(notes)
    questions = [
        replace(question, evidence=frozenset(notes_on[turn][0] for turn in question.evidence))
        for question in history.questions
        if question.evidence and all(len(notes_on.get(turn, ())) == 1 for turn in question.evidence)
    ]
    return replace(history, suite="notes", messages=notes, questions=questions)


def as_beginnings(history: History, count: int) -> Iterator[History]:
    """A memory that has only begun: one question's evidence, among a few other messages."""
    rng = random.Random(history.name)
    answerable = [each for each in history.questions if each.evidence]
    for number, question in enumerate(rng.sample(answerable, min(count, len(answerable)))):
        ids = {each.id for each in rng.sample(history.messages, rng.choice([1, 4, 16, 48]))}
        messages = [each for each in history.messages if each.id in ids | question.evidence]
        others = [each for each in answerable if each.evidence.isdisjoint(ids | question.evidence)]
        unanswered = [replace(each, evidence=frozenset()) for each in rng.sample(others, 1)]
        name = f"{history.scope}/{number}"
        yield History("beginnings", name, history.fold, messages, [question, *unanswered])


def as_keywords(history: History) -> Iterator[LabelledQuestion]:
    """Each question as it would be typed into a search box."""
    for question in history.questions:
        if question.evidence:
            yield replace(question, text=" ".join(_content(question.text)))


def lookups(history: History, count: int) -> Iterator[LabelledQuestion]:
    """One to three rare words from any passage, whoever wrote it."""
    rng = random.Random(history.name)
    spread = Counter(term for m in history.messages for term in set(map(stem, split_words(m.text))))
    for message in rng.sample(history.messages, min(count, len(history.messages))):
        span = rng.choice(split_passages(message.text))
        content = _content(message.text[span.start : span.end])
        rare = [word for word in content if spread[stem(word)] <= 2 and len(word) > 2]
        if rare:
            start = rng.randrange(len(rare))
            chosen = rare[start : start + rng.randint(1, 3)]
            at = to_aware_datetime(history.messages[-1].at, UTC)
            yield LabelledQuestion(" ".join(chosen), at, frozenset([str(message.id)]), chosen[0])


def reworded(history: History) -> Iterator[LabelledQuestion]:
    """The questions that have at most one word in common with their evidence."""
    said = {message.id: set(extract_terms(message.text)) for message in history.messages}
    for question in history.questions:
        asked = set(map(stem, _content(question.text)))
        if question.evidence and all(len(asked & said[id]) <= 1 for id in question.evidence):
            yield question


def diaries(history: History, count: int) -> Iterator[LabelledQuestion]:
    """What one person said on one day, with nothing else to go by."""
    rng, days = random.Random(history.name), defaultdict(set)
    for message in (each for each in history.messages if each.role in (None, "user")):
        days[message.speaker, to_aware_datetime(message.at, UTC).date()].add(str(message.id))
    for speaker, day in rng.sample(list(days), min(count, len(days))):
        who = "I" if speaker in (None, "user") else speaker
        text = f"What did {who} {rng.choice(_DOINGS)} on {day.day} {day:%B %Y}?"
        yield LabelledQuestion(
            text, to_aware_datetime(history.messages[-1].at, UTC), frozenset(days[speaker, day])
        )


def strangers(history: History, other: History, count: int) -> Iterator[LabelledQuestion]:
    """Questions about somebody else's life, which this history cannot answer."""
    asked = [*other.questions, *as_keywords(other)]
    for question in random.Random(history.scope).sample(asked, min(count, len(asked))):
        yield LabelledQuestion(
            question.text, to_aware_datetime(history.messages[-1].at, UTC), frozenset()
        )


def swapped(history: History) -> Iterator[LabelledQuestion]:
    """Each question with its rarest noun or name changed for one that the history never has."""
    rng = random.Random(history.name)
    spread = Counter(term for m in history.messages for term in set(extract_terms(m.text)))
    unheard = {
        name: [word for word in sorted(word_set(name)) if word.isalpha() and not spread[stem(word)]]
        for name in _THINGS
    }
    for question in history.questions:
        said = {
            term
            for m in history.messages
            if m.id in question.evidence
            for term in extract_terms(m.text)
        }
        things = [
            (spread[stem(word.lower())], word, name)
            for word in re.findall(r"\w+", question.text)
            for name in _THINGS
            if word.lower() in word_set(name) and stem(word.lower()) in said
        ]
        if things:
            _, word, name = min(things)
            other = rng.choice(unheard[name])
            text = re.sub(rf"\b{word}\b", other.title() if word.istitle() else other, question.text)
            yield LabelledQuestion(text, question.asked_at, frozenset())


def without_its_sessions(history: History, question: LabelledQuestion) -> list[str]:
    """The sessions that hold none of the evidence. Asked of these, the question has no answer."""
    telling = {each.session for each in history.messages if each.id in question.evidence}
    return sorted({str(each.session) for each in history.messages if each.session not in telling})


def _content(text: str) -> list[str]:
    return [word for word in split_words(text) if word not in word_set("function")]

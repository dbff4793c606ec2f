"""Turn the marks of events into events."""

import re
from collections.abc import Iterator

from bethink.extraction.reader.marks import LAYERS, NEGATIVE_KINDS, Kind, Mark, Words, rounded
from bethink.extraction.reader.reading import Reading
from bethink.extraction.turns import event_days
from bethink.nlp.text.lexicon import word_set
from bethink.storage.ledger.findings import HEDGED_CERTAINTY, ExtractedEvent

_MIN_CHANCE = 0.35  # An event displaces nothing, so a doubtful one does less harm than a claim.
_UPCOMING_CERTAINTY = 0.85
_ACTION = re.compile(r"(\S+(?: (?:up|down|out|off|back|away)\b(?! of))?) ?(.*)")
_YES_NO_QUESTION = re.compile(r"(?:did|has|have|was|were) [^,.]*\?", re.IGNORECASE)
_CAPITALISED = re.compile(r"(?<=[\w,] )[A-Z][\w&-]+(?: [A-Z][\w&-]+)*")


def events_of(reading: Reading) -> Iterator[ExtractedEvent]:
    """Yield the events that the message reports, leaving out those that it calls off."""
    for mark in reading.marks:
        is_event = mark.attribute in LAYERS["event"] and mark.kind not in NEGATIVE_KINDS
        if is_event and mark.chance >= _MIN_CHANCE and (event := _to_event(reading, mark)):
            yield event


def _to_event(reading: Reading, mark: Mark) -> ExtractedEvent | None:
    entity, words = reading.subject(mark), reading.text(mark.value)
    subject = mark.subject if isinstance(mark.subject, Words) else None
    if not (agent := entity or reading.text(subject)):
        return None
    if _YES_NO_QUESTION.fullmatch(reading.quote(mark)):
        return None
    parts = _ACTION.fullmatch(words) if mark.attribute == "event" else None
    mention, today = reading.date(mark), reading.message.at.date()
    wording = _UPCOMING_CERTAINTY if mark.is_future else 1.0
    return ExtractedEvent(
        agent=agent,
        action=parts[1].lower() if parts else "",
        patient=parts[2] if parts else words,
        quote=reading.quote(mark),
        days=mention and event_days(mention, today, is_over=not mark.is_future),
        certainty=rounded(
            mark.chance * (HEDGED_CERTAINTY if mark.kind == Kind.HEDGED else wording)
        ),
        names=list(dict.fromkeys(filter(None, [entity, *_other_names(reading, mark)]))),
    )


def _other_names(reading: Reading, mark: Mark) -> Iterator[str]:
    """Yield the people in an event's sentence, and the other names in its own words.

    A place that people are also named after is left out, or it would be taken for one of them.
    """
    sentence = reading.sentences_with(reading.anchor(mark))[0]
    people = [each for each in reading.names if each.overlaps(sentence)]
    yield from (reading.entity(each) for each in people if each.start >= mark.value.start)
    not_names = word_set("months") | word_set("namesakes")
    for match in _CAPITALISED.finditer(reading.message.text, *sentence):
        place, name = Words(*match.span()), match[0]
        is_within = place.overlaps(mark.value) and not any(map(place.overlaps, people))
        if is_within and name.lower() not in not_names and not name.endswith("day"):
            yield name

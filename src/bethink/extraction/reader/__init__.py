"""The built-in extractor: a small model that marks spans, and the code that interprets its marks.

`voice` and `windows` prepare a message, `model` runs the model, and `marks` decodes its output.
`claims`, `corrections` and `events` then build the findings, every value of which is a quotation.
The model is trained by the `training` package in the repository.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bethink.extraction.reader import voice
from bethink.extraction.reader.claims import claims_of
from bethink.extraction.reader.corrections import ADMISSION, CORRECTING_KINDS, apply_corrections
from bethink.extraction.reader.events import events_of
from bethink.extraction.reader.marks import LAYERS, Words, rounded
from bethink.extraction.reader.model import Marking, shipped_model
from bethink.extraction.reader.reading import Reading
from bethink.extraction.reader.windows import Context, choose_context
from bethink.extraction.turns import Turn
from bethink.knowledge.beliefs.attributes import relative_name
from bethink.storage.ledger.findings import (
    ENGLISH_EXTRACTOR,
    ENGLISH_VERSION,
    Alias,
    AliasKind,
    Claim,
    ClaimKind,
    ExtractedNote,
    Findings,
    NoteKind,
)
from bethink.storage.ledger.records import StoredMessage

_MIN_NOTE_CHANCE = 0.3
_MIN_NOTE_WORDS = 3
_NOTE_FLAGS = {NoteKind.TODO: "todo", NoteKind.REASON: "reason", NoteKind.FACT: "note"}


class MarkedMessage(NamedTuple):
    """A message with the model's marks, and the earlier message that the model saw with it."""

    message: StoredMessage
    context: StoredMessage | None
    marking: Marking
    is_unread: bool


def mark_message(message: StoredMessage, earlier: Sequence[StoredMessage]) -> MarkedMessage:
    """Run the model on a message. This is the slow part, and may run in any thread."""
    text, is_unread = voice.readable_text(message.text, message.role)
    previous = _previous_message(message, earlier)
    whole = previous and Context(previous.text, previous.speaker == message.speaker)
    context = choose_context(text, whole) if whole else Context()
    marking = shipped_model().mark(text, context)
    return MarkedMessage(message, previous if context.text else None, marking, is_unread)


def read_marks(marked: MarkedMessage, earlier: Sequence[Turn]) -> Findings:
    """Return a marked message's findings. `earlier` has the findings that it may correct."""
    reading = Reading(marked.message, earlier, marked.context, marked.marking)
    stated = (e for e in reading.marks if e.kind not in CORRECTING_KINDS)
    claims = apply_corrections(reading, [c for each in stated for c in claims_of(reading, each)])
    events = list(events_of(reading))
    if claims and marked.context and marked.context.text.rstrip().endswith("?"):
        reading.premises.add(marked.context.seq)  # An answer means what its question makes it mean.
    return Findings(
        ENGLISH_EXTRACTOR,
        ENGLISH_VERSION,
        claims=_endings_first(_most_confident(claims)),
        events=events,
        aliases=[Alias(relative_name(*e), e[2], AliasKind.RELATIVE) for e in reading.relatives],
        notes=list(_notes(reading, claims)) if marked.message.role == "user" else [],
        people=reading.people(),
        premises=sorted(reading.premises) if claims or events or reading.relatives else (),
        unread=marked.is_unread,
    )


def _previous_message(
    message: StoredMessage, earlier: Sequence[StoredMessage]
) -> StoredMessage | None:
    """Return the message that a user's message most likely follows from.

    Only the admission of a slip reaches into another session. An assistant's reply is passed over
    unless it ends by asking something.
    """
    if message.role != "user":
        return None
    talk = [each for each in earlier if each.role in ("user", "assistant")]
    if not ADMISSION.search(message.text[:200]):
        talk = [each for each in talk if each.session == message.session]
    if talk and "?" in talk[-1].text[-100:]:
        return talk[-1]
    return next((each for each in reversed(talk) if each.role == "user"), None)


def _most_confident(claims: Sequence[Claim]) -> list[Claim]:
    """Return each claim once, in its first place but with the best confidence that it has."""
    best: dict[tuple[str, ...], Claim] = {}
    for claim in claims:
        key = (
            claim.entity,
            claim.attribute,
            claim.value.lower(),
            claim.kind,
            claim.replaces,
            claim.displaced_by,
        )
        best[key] = max(best.get(key, claim), claim, key=lambda each: each.confidence)
    return list(best.values())


def _endings_first(claims: Sequence[Claim]) -> list[Claim]:
    """Move endings to the front, so that "got a Kia, sold my old car" does not end the new car.

    An ending of exactly a value that the message asserts stays in its place.
    """
    asserted = {each.value.lower() for each in claims if each.kind != ClaimKind.ENDING}
    return sorted(claims, key=lambda e: e.kind != ClaimKind.ENDING or e.value.lower() in asserted)


def _notes(reading: Reading, claims: Sequence[Claim]) -> Iterator[ExtractedNote]:
    """Yield the sentences that hold open work, a reason, or a fact that became no claim."""
    for sentence in reading.sentences:
        quote = reading.message.text[sentence.start : sentence.end]
        chances = {kind: reading.marking.flag(name, sentence) for kind, name in _NOTE_FLAGS.items()}
        if not any(quote in each.quote for each in claims):
            chances[NoteKind.FACT] = max(
                [chances[NoteKind.FACT], *_fact_chances(reading, sentence)]
            )
        kind = max(chances, key=chances.__getitem__)
        is_sentence = len(quote.split()) >= _MIN_NOTE_WORDS
        if chances[kind] >= _MIN_NOTE_CHANCE and is_sentence and reading.is_own(sentence):
            yield ExtractedNote(quote, kind, rounded(chances[kind]))


def _fact_chances(reading: Reading, sentence: Words) -> Iterator[float]:
    for mark in reading.marks:
        is_fact = mark.attribute in LAYERS["fact"] and mark.kind not in CORRECTING_KINDS
        if is_fact and mark.value.overlaps(sentence):
            yield mark.chance

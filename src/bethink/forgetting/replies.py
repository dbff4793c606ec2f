"""Finds the direct replies that repeat a message, and would give it away once it is forgotten."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import takewhile

from bethink.errors import StoreError
from bethink.forgetting.wording import rare_words
from bethink.language.lexicon import word_set
from bethink.language.terms import stem, words
from bethink.ledger import kinds, messages
from bethink.ledger.records import StoredMessage
from bethink.storage import schema
from bethink.storage.transaction import Row, Transaction, batches

_MAX_FOLLOWING = 50  # Messages of the same session in which a reply is looked for.
_MAX_DISTANCE = 5000  # Entries past the last forgotten message, in any session.
_MAX_CHARS = 100_000  # Of each text that is compared.
_ROOT_CHARS = 6  # Enough to tell words apart, and to take "pregnancy" for "pregnant".
_SENTENCE_END = re.compile(r"[.!?]\s|[\n。！？]")
_SECOND_PERSON = frozenset({"you", "your", "yours", "u", "ur"})


def echoing(tx: Transaction, seqs: Collection[int]) -> list[StoredMessage]:
    """Return the replies to these messages that repeat their words, and are not among them."""
    found: dict[int, StoredMessage] = {}
    for seq, later_seqs in _exchanges(tx, set(seqs)):
        try:
            stored = messages.load(tx, [seq, *later_seqs])
        except StoreError:  # A damaged entry must not keep anything from being forgotten.
            continue
        if not (original := stored.pop(seq, None)):
            continue
        said_again = set[str]()  # A reply that repeats these words may be answering them instead.
        for later in (each for each in stored.values() if each.state != "retracted"):
            if (later.role, later.speaker) == (original.role, original.speaker):
                said_again |= _roots(later.text[:_MAX_CHARS])
            elif _repeats(later, original, said_again):
                found[later.seq] = later
    return [found[seq] for seq in sorted(found)]


def _exchanges(tx: Transaction, seqs: set[int]) -> Iterator[tuple[int, list[int]]]:
    """Yield each message of a user or a tool with what survives of the rest of its exchange."""
    catalogue = schema.messages
    columns = tx.select(catalogue, "seq", "session", "role", "speaker")
    talk = columns.where(catalogue.c.kind == kinds.MESSAGE, catalogue.c.role != "system")
    originals = tx.among(talk.where(catalogue.c.role != "assistant"), catalogue.c.seq, seqs)
    for batch in batches(sorted(originals), 500):
        near = talk.where(catalogue.c.seq.between(batch[0].seq, batch[-1].seq + _MAX_DISTANCE))
        sessions = defaultdict(list)
        for row in sorted(tx.among(near, catalogue.c.session, {each.session for each in batch})):
            sessions[row.session].append(row)
        places = {row.seq: n for rows in sessions.values() for n, row in enumerate(rows, 1)}
        for original in batch:
            start = places[original.seq]
            turn = _rest_of_exchange(
                original, sessions[original.session][start : start + _MAX_FOLLOWING]
            )
            if surviving := [row.seq for row in turn if row.seq not in seqs]:
                yield original.seq, surviving


def _rest_of_exchange(original: Row, following: Sequence[Row]) -> list[Row]:
    """Return the rest of the speaker's turn and the replies to it, or nothing if there are none."""

    def is_same_speaker(row: Row) -> bool:
        return (row.role, row.speaker) == (original.role, original.speaker)

    own = list(takewhile(is_same_speaker, following))
    turn = takewhile(lambda row: not is_same_speaker(row), following[len(own) :])
    if original.role == "tool":
        turn = takewhile(lambda row: row.role == "assistant", turn)
    # Where people talk among themselves, the subject soon moves on.
    replies = [row for n, row in enumerate(turn) if row.role != "user" or n < 3]
    return own + replies if replies else []


def _repeats(reply: StoredMessage, original: StoredMessage, ignored: set[str]) -> bool:
    """An assistant's reply needs only one telling word. A person's has more to lose by an error.

    So a person must repeat a rare word or most of a sentence, and not as a fact about themselves.
    """
    said = "\n".join([original.text, *original.earlier_texts])[:_MAX_CHARS]
    text = reply.text[:_MAX_CHARS]
    if reply.role != "user":
        return not _roots(said).isdisjoint(_roots(text) - ignored)
    repeated = _roots(" ".join(filter(_is_not_about_self, _SENTENCE_END.split(text)))) - ignored
    if not repeated.isdisjoint(_roots(" ".join(rare_words(said, words(said))))):
        return True
    sentences = filter(None, map(_roots, _SENTENCE_END.split(said)))
    return any(2 * len(roots & repeated) > len(roots) for roots in sentences)


def _is_not_about_self(sentence: str) -> bool:
    found = set(words(sentence))
    return found.isdisjoint(word_set("first_person")) or not found.isdisjoint(_SECOND_PERSON)


def _roots(text: str) -> set[str]:
    """Return the beginnings of the words that say something about a subject."""
    stems = {stem(word) for word in words(text) if len(word) > 1}
    return {each[:_ROOT_CHARS] for each in stems - _empty_stems()}


@cache
def _empty_stems() -> frozenset[str]:
    lists = ("function", "everyday", "speech", "small_talk")
    return frozenset(stem(word) for name in lists for word in word_set(name))

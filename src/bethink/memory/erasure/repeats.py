"""Find the surviving messages that would give away what is being forgotten.

`RepeatFinder` searches the scope, at a bounded cost, for messages that share rare words or phrases
with the forgotten ones, which the receipt lists. `find_echoes` finds the direct replies that repeat
them, which `forget` retracts.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain as chained
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from bethink.errors import StoreError
from bethink.memory.reports import MAX_REPEATS
from bethink.nlp.text.lexicon import word_set
from bethink.nlp.text.terms import WORD, split_words, stem
from bethink.retrieval.index.keywords import latest_terms, term_id
from bethink.retrieval.records import Citation
from bethink.storage.db.transaction import Row, Transaction, batches
from bethink.storage.ledger import catalogue, chain, entry_rows, messages
from bethink.storage.ledger.chain import EntryKind
from bethink.storage.ledger.records import StoredMessage

Hashes = NDArray[np.uint64]

_PHRASE_WORDS = 4
_MAX_RARE_WORDS = 4  # In a text with more, most are ordinary words that our lists lack.
_ORDINARY_LISTS = (
    "abbreviations",
    "activities",
    "adjectives",
    "changes",
    "conjugations",
    "everyday",
    "function",
    "goods",
    "irregular",
    "nouns",
    "numbers",
    "relations",
    "speech",
    "time",
    "verbs",
)
_WITHIN_A_SENTENCE = re.compile(rf"(?<=[\w,] )({WORD.pattern})")
_YEAR_OR_ADVERB = re.compile(r"(19|20)\d\d|\w{3,}(al|ful|ous|ent|ant|ive|ate|ite|ab|ib|ing|ed)ly")
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Fingerprint:
    """The hashes of the rare words and the phrases in some texts."""

    def __init__(self) -> None:
        self.hashes: dict[int, set[int]] = {}
        """The hashes by their length in words. Those of length 1 are the rare words."""

    def add(self, text: str) -> None:
        """Add a text's rare words and phrases.

        A phrase is four words in a row, of which at least two are not function words, or the whole
        of a shorter text.
        """
        said = split_words(text)
        self._keep(1, [term_id(word) for word in _rare_words(text, said)])
        length = min(_PHRASE_WORDS, len(said))
        is_content = np.array([word not in word_set("function") for word in said], np.uint64)
        if length > 1:
            in_each = np.convolve(is_content, np.ones(length), "valid")
            needed = 1 if len(said) == length > 2 else 2  # As in "I am pregnant".
            self._keep(length, _hash_phrases(_hash_words(said), length)[in_each >= needed].tolist())

    def _keep(self, length: int, hashes: Sequence[int]) -> None:
        if hashes:
            self.hashes.setdefault(length, set()).update(hashes)


def _hash_words(said: Sequence[str]) -> Hashes:
    return np.array([term_id(word) for word in said], np.uint64)


def _hash_phrases(terms: Hashes, length: int) -> Hashes:
    """Return a hash for each run of `length` words. A single word keeps its own hash."""
    count = max(len(terms) - length + 1, 0)
    mixed = terms[:count]
    for offset in range(1, length):
        mixed = mixed * _MIX + terms[offset : offset + count]
    return mixed


def _rare_words(text: str, said: Sequence[str]) -> set[str]:
    """Return the words that are in none of the lists of ordinary English.

    If there are many of them, keep only the names and the words with digits.
    """
    unlisted = {
        word
        for word in said
        if len(word) > 2
        and stem(word) not in _ordinary_stems()
        and not _YEAR_OR_ADVERB.fullmatch(word)
    }
    if len(unlisted) <= _MAX_RARE_WORDS:
        return unlisted
    names = split_words(" ".join(w for w in _WITHIN_A_SENTENCE.findall(text) if w[0].isupper()))
    return unlisted & {*names, *(word for word in unlisted if not word.isalpha())}


@cache
def _ordinary_stems() -> frozenset[str]:
    listed = " ".join(word for name in _ORDINARY_LISTS for word in word_set(name)).replace("_", " ")
    return frozenset(map(stem, split_words(listed)))


_MAX_READ_CHARS = 500_000  # Of the forgotten texts, and again of the revised ones.
_MAX_SEARCHED = 100_000  # The newest messages are searched first.
_MAX_HOLDERS = 50  # A word that is in more surviving messages than this is not rare.
_BATCH_SIZE = 500

Survivor = tuple[int, Hashes]
"""A message's sequence number, and the hashes of the words in one of its texts."""


class RepeatFinder:
    """Finds the messages that repeat the words of forgotten ones.

    `truncated` says whether a limit was reached, so that some may have been missed.
    """

    def __init__(self) -> None:
        self.truncated = False
        self._fingerprint = Fingerprint()
        self._chars_left = _MAX_READ_CHARS

    def remember(self, tx: Transaction, seqs: Sequence[int]) -> None:
        """Remember the wording of these entries. Call it before they are destroyed."""
        for _, text in self._texts(tx, seqs):
            self._fingerprint.add(text)

    def find(self, tx: Transaction, is_forgotten: Callable[[int], bool]) -> list[Citation]:
        """Return the surviving messages that share the remembered wording, closest first."""
        if not self._fingerprint.hashes:
            return []
        self._chars_left = _MAX_READ_CHARS
        survivors = (
            s for s in chained(self._revised(tx), self._indexed(tx)) if not is_forgotten(s[0])
        )
        scores = Counter[int]()
        for (length, _), holders in self._holders(survivors).items():
            self.truncated |= len(holders) > _MAX_HOLDERS
            if length > 1 or len(holders) <= _MAX_HOLDERS:
                for seq in holders:
                    scores[seq] += _MAX_HOLDERS * 10 // len(holders)
        self.truncated |= len(scores) > MAX_REPEATS
        closest = sorted(scores, key=lambda seq: (-scores[seq], seq))[:MAX_REPEATS]
        ids = catalogue.column_values(tx, "id", closest)
        return [Citation(tx.scope, seq, ids[seq]) for seq in closest if seq in ids]

    def _holders(self, survivors: Iterable[Survivor]) -> dict[tuple[int, int], set[int]]:
        """Return the messages that contain each hash. A hash that proves common is dropped."""
        sought = {
            n: np.array(list(hashes), np.uint64) for n, hashes in self._fingerprint.hashes.items()
        }
        holders: dict[tuple[int, int], set[int]] = {}
        for batch in batches(survivors, _BATCH_SIZE):
            terms = np.concatenate([each for _, each in batch])
            owners = np.repeat([seq for seq, _ in batch], [len(each) for _, each in batch])
            for length, hashes in sought.items():
                found, spent = _hash_phrases(terms, length), []
                is_whole = owners[: len(found)] == owners[length - 1 :]
                at = np.flatnonzero(np.isin(found, hashes) & is_whole)
                for hash, seq in zip(found[at].tolist(), owners[at].tolist(), strict=True):
                    if len(known := holders.setdefault((length, hash), set())) > _MAX_HOLDERS:
                        spent.append(hash)
                    else:
                        known.add(seq)
                if spent:
                    sought[length] = np.setdiff1d(hashes, np.array(spent, np.uint64))
        return holders

    def _indexed(self, tx: Transaction) -> Iterator[Survivor]:
        before = tx.head.seq + 1
        for _ in range(_MAX_SEARCHED // _BATCH_SIZE):
            if not (rows := latest_terms(tx, before=before, limit=_BATCH_SIZE)):
                return
            yield from ((seq, found.astype(np.uint64)) for seq, found in rows)
            before, _ = rows[-1]
        self.truncated = True

    def _revised(self, tx: Transaction) -> Iterator[Survivor]:
        """Yield the retracted and replaced texts, which the ledger has but the index does not."""
        rows = entry_rows.latest_revisions(tx, _MAX_SEARCHED)
        seqs = sorted({seq for row in rows for seq in row}, reverse=True)
        return ((seq, _hash_words(split_words(text))) for seq, text in self._texts(tx, seqs))

    def _texts(self, tx: Transaction, seqs: Sequence[int]) -> Iterator[tuple[int, str]]:
        """Yield the entries' texts. A damaged one is skipped, as it must not stop a `forget`."""
        for some in batches(seqs, 32):  # A message may have megabytes.
            if not self._chars_left:
                self.truncated = True
                return
            for row in entry_rows.unforgotten_among(
                tx, some, [EntryKind.MESSAGE, EntryKind.CORRECTION]
            ):
                if not chain.is_intact(row):
                    self.truncated = True
                    continue
                whole = chain.entry_from_row(row).payload["text"]
                text = whole[: self._chars_left]
                self._chars_left -= len(text)
                self.truncated |= len(text) < len(whole)
                yield row.target or row.seq, text


_MAX_FOLLOWING = 50  # Messages of the same session in which a reply is looked for.
_MAX_DISTANCE = 5000  # Entries past the last forgotten message, in any session.
_MAX_COMPARED_CHARS = 100_000  # Of each text that is compared.
_ROOT_CHARS = 6  # Enough to tell words apart, and to take "pregnancy" for "pregnant".
_SENTENCE_END = re.compile(r"[.!?]\s|[\n。！？]")
_SECOND_PERSON = frozenset({"you", "your", "yours", "u", "ur"})


def find_echoes(tx: Transaction, seqs: Collection[int]) -> list[StoredMessage]:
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
                said_again |= _roots(later.text[:_MAX_COMPARED_CHARS])
            elif _is_echo(later, original, said_again):
                found[later.seq] = later
    return [found[seq] for seq in sorted(found)]


def _exchanges(tx: Transaction, seqs: set[int]) -> Iterator[tuple[int, list[int]]]:
    """Yield each message of a user or a tool with what survives of the rest of its exchange."""
    for batch in batches(catalogue.prompts_among(tx, seqs), 500):
        first, last = batch[0].seq, batch[-1].seq + _MAX_DISTANCE
        sessions = defaultdict(list)
        for row in catalogue.turns_in_sessions(tx, {each.session for each in batch}, first, last):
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


def _is_echo(reply: StoredMessage, original: StoredMessage, ignored: set[str]) -> bool:
    """Return whether a reply repeats the original.

    One content word is enough for an assistant's reply. Retracting a person's by mistake costs
    more, so it must repeat a rare word or most of a sentence, and not as a fact about themselves.
    """
    said = "\n".join([original.text, *original.earlier_texts])[:_MAX_COMPARED_CHARS]
    text = reply.text[:_MAX_COMPARED_CHARS]
    if reply.role != "user":
        return not _roots(said).isdisjoint(_roots(text) - ignored)
    repeated = _roots(" ".join(filter(_is_not_about_self, _SENTENCE_END.split(text)))) - ignored
    if not repeated.isdisjoint(_roots(" ".join(_rare_words(said, split_words(said))))):
        return True
    sentences = filter(None, map(_roots, _SENTENCE_END.split(said)))
    return any(2 * len(roots & repeated) > len(roots) for roots in sentences)


def _is_not_about_self(sentence: str) -> bool:
    found = set(split_words(sentence))
    return found.isdisjoint(word_set("first_person")) or not found.isdisjoint(_SECOND_PERSON)


def _roots(text: str) -> set[str]:
    """Return the beginnings of the words that say something about a subject."""
    stems = {stem(word) for word in split_words(text) if len(word) > 1}
    return {each[:_ROOT_CHARS] for each in stems - _empty_stems()}


@cache
def _empty_stems() -> frozenset[str]:
    lists = ("function", "everyday", "speech", "small_talk")
    return frozenset(stem(word) for name in lists for word in word_set(name))

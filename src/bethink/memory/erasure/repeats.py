"""Find the surviving messages of a scope that repeat what is forgotten, at a bounded cost."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain as chained
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from bethink.errors import StoreError
from bethink.memory.erasure.receipts import MAX_NAMED
from bethink.nlp.text.lexicon import word_set
from bethink.nlp.text.terms import WORD, stem, words
from bethink.retrieval.index.keywords import latest_terms, term
from bethink.retrieval.records import Citation
from bethink.storage.db.transaction import Row, Transaction, batches
from bethink.storage.ledger import catalogue, chain, entry_rows, messages
from bethink.storage.ledger.chain import Kind
from bethink.storage.ledger.records import StoredMessage

# MERGED forgetting/wording: What in a text would give it away in another: its rare words, and its phrases, as numbers.

Marks = NDArray[np.uint64]

_PHRASE = 4  # words
_FEW = 4  # unlisted words in a text. Among more, most are merely words that our lists lack.
_ORDINARY = (
    *("function", "nouns", "verbs", "adjectives", "irregular", "conjugations", "activities"),
    *("goods", "time", "numbers", "speech", "changes", "relations", "abbreviations", "everyday"),
)
_WITHIN_A_SENTENCE = re.compile(rf"(?<=[\w,] )({WORD.pattern})")
_PLAIN = re.compile(r"(19|20)\d\d|\w{3,}(al|ful|ous|ent|ant|ive|ate|ite|ab|ib|ing|ed)ly")
"""A year, or an adverb."""
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Wording:
    """Of all the texts that it has taken in."""

    def __init__(self) -> None:
        self.marks: dict[int, set[int]] = {}
        """By their length in words. Those of length 1 are the rare words."""

    def take(self, text: str) -> None:
        said = words(text)
        self._keep(1, [term(word) for word in rare_words(text, said)])
        length = min(_PHRASE, len(said))
        weighty = np.array([word not in word_set("function") for word in said], np.uint64)
        if length > 1:
            in_each = np.convolve(weighty, np.ones(length), "valid")
            needed = 1 if len(said) == length > 2 else 2  # "I am pregnant" is all that there is
            self._keep(length, runs(numbered(said), length)[in_each >= needed].tolist())

    def _keep(self, length: int, marks: Sequence[int]) -> None:
        if marks:
            self.marks.setdefault(length, set()).update(marks)


def numbered(said: Sequence[str]) -> Marks:
    return np.array([term(word) for word in said], np.uint64)


def runs(terms: Marks, length: int) -> Marks:
    """A number for each run of so many terms. That of a single term is its own."""
    count = max(len(terms) - length + 1, 0)
    mixed = terms[:count]
    for offset in range(1, length):
        mixed = mixed * _MIX + terms[offset : offset + count]
    return mixed


def rare_words(text: str, said: Sequence[str]) -> set[str]:
    unlisted = {
        word
        for word in said
        if len(word) > 2 and stem(word) not in _ordinary() and not _PLAIN.fullmatch(word)
    }
    if len(unlisted) <= _FEW:
        return unlisted
    names = words(" ".join(w for w in _WITHIN_A_SENTENCE.findall(text) if w[0].isupper()))
    return unlisted & {*names, *(word for word in unlisted if not word.isalpha())}


@cache
def _ordinary() -> frozenset[str]:
    listed = " ".join(word for name in _ORDINARY for word in word_set(name)).replace("_", " ")
    return frozenset(map(stem, words(listed)))


# MERGED forgetting/repeats: Find the surviving messages of a scope that repeat what is forgotten, at a bounded cost.

_MAX_READ = 500_000  # characters of the forgotten texts, and again of the revised ones
_MAX_SEARCHED = 100_000  # messages, the newest first
_COMMONPLACE = 50  # survivors. A word that more of them have is not rare.
_LOT = 500  # messages

Said = tuple[int, Marks]
"""A message's number, and the terms of one of its texts."""


class Repeats:
    def __init__(self) -> None:
        self.truncated = False
        self._wording = Wording()
        self._room = _MAX_READ

    def note(self, tx: Transaction, seqs: Sequence[int]) -> None:
        """Take in the words of these entries, while they are there to be read."""
        for _, text in self._texts(tx, seqs):
            self._wording.take(text)

    def find(self, tx: Transaction, is_going: Callable[[int], bool]) -> list[Citation]:
        if not self._wording.marks:
            return []
        self._room = _MAX_READ
        survivors = (s for s in chained(self._revised(tx), self._indexed(tx)) if not is_going(s[0]))
        scores = Counter[int]()
        for (length, _), holders in self._holders(survivors).items():
            self.truncated |= len(holders) > _COMMONPLACE
            if length > 1 or len(holders) <= _COMMONPLACE:
                for seq in holders:
                    scores[seq] += _COMMONPLACE * 10 // len(holders)
        self.truncated |= len(scores) > MAX_NAMED
        closest = sorted(scores, key=lambda seq: (-scores[seq], seq))[:MAX_NAMED]
        ids = catalogue.values(tx, "id", closest)
        return [Citation(tx.scope, seq, ids[seq]) for seq in closest if seq in ids]

    def _holders(self, survivors: Iterable[Said]) -> dict[tuple[int, int], set[int]]:
        """The messages that have each mark. A mark is let go once it has proved commonplace."""
        sought = {n: np.array(list(marks), np.uint64) for n, marks in self._wording.marks.items()}
        holders: dict[tuple[int, int], set[int]] = {}
        for lot in batches(survivors, _LOT):
            terms = np.concatenate([each for _, each in lot])
            owners = np.repeat([seq for seq, _ in lot], [len(each) for _, each in lot])
            for length, marks in sought.items():
                found, spent = runs(terms, length), []
                is_whole = owners[: len(found)] == owners[length - 1 :]
                at = np.flatnonzero(np.isin(found, marks) & is_whole)
                for mark, seq in zip(found[at].tolist(), owners[at].tolist(), strict=True):
                    if len(known := holders.setdefault((length, mark), set())) > _COMMONPLACE:
                        spent.append(mark)
                    else:
                        known.add(seq)
                if spent:
                    sought[length] = np.setdiff1d(marks, np.array(spent, np.uint64))
        return holders

    def _indexed(self, tx: Transaction) -> Iterator[Said]:
        before = tx.head.seq + 1
        for _ in range(_MAX_SEARCHED // _LOT):
            if not (rows := latest_terms(tx, before=before, limit=_LOT)):
                return
            yield from ((seq, found.astype(np.uint64)) for seq, found in rows)
            before, _ = rows[-1]
        self.truncated = True

    def _revised(self, tx: Transaction) -> Iterator[Said]:
        """The index lacks what was retracted or corrected, and the ledger has it still."""
        rows = entry_rows.latest_revisions(tx, _MAX_SEARCHED)
        seqs = sorted({seq for row in rows for seq in row}, reverse=True)
        return ((seq, numbered(words(text))) for seq, text in self._texts(tx, seqs))

    def _texts(self, tx: Transaction, seqs: Sequence[int]) -> Iterator[tuple[int, str]]:
        """A damaged entry is passed over, since it must not keep anything from being forgotten."""
        for some in batches(seqs, 32):  # a message may have megabytes
            if not self._room:
                self.truncated = True
                return
            for row in entry_rows.kept_among(tx, some, [Kind.MESSAGE, Kind.CORRECTION]):
                if not chain.is_intact(row):
                    self.truncated = True
                    continue
                whole = chain.decode(row).payload["text"]
                text = whole[: self._room]
                self._room -= len(text)
                self.truncated |= len(text) < len(whole)
                yield row.target or row.seq, text


# MERGED forgetting/replies: Finds the direct replies that repeat a message, and would give it away once it is forgotten.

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
    for batch in batches(catalogue.prompts_among(tx, seqs), 500):
        first, last = batch[0].seq, batch[-1].seq + _MAX_DISTANCE
        sessions = defaultdict(list)
        for row in catalogue.turns_in(tx, {each.session for each in batch}, first, last):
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

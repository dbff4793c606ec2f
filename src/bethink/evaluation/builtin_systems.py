"""What a memory has to beat: pasting the whole history, and dense retrieval of its chunks."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from bethink.errors import LLMError
from bethink.evaluation.prompts import READER, spelled
from bethink.evaluation.systems import Answered, Recalled, Setting
from bethink.llm.requests import REPLY_TOKENS
from bethink.memory import Memory
from bethink.nlp.dates.timestamps import aware
from bethink.nlp.embeddings.encoder import EncoderChoice, LazyEncoder, ReadyEncoder, Vectors
from bethink.nlp.text.passages import sentences
from bethink.retrieval.retriever import Request
from bethink.storage.ledger.records import Message

# MERGED evaluation/baselines: What a memory has to beat: pasting the whole history, and dense retrieval of its chunks.

CHUNK_TOKENS = 400
OVERFLOWED = "The whole history did not fit, and its earliest messages were left out."

_QUESTION_TOKENS = 300


@dataclass(frozen=True)
class _Piece:
    """A message, or a part of one."""

    message: Message
    text: str
    tokens: int = 0
    """Counted only for chunks."""


class FullContext:
    def __init__(self, setting: Setting) -> None:
        self._count = setting.count_tokens
        self._pieces: list[_Piece] = []
        reserved = self._count(READER) + _QUESTION_TOKENS + REPLY_TOKENS
        self.wanted_budget = max(setting.window - reserved, 0)

    def add_many(self, messages: list[Message]) -> None:
        self._pieces = [_Piece(each, _one_line(each.text)) for each in _by_date(messages)]

    def recall(self, query: str, *, budget: int, now: datetime) -> Recalled:
        def fits(start: int) -> bool:
            return self._count(_transcript(self._pieces[start:])) <= budget

        start = 0 if fits(0) else bisect_left(range(len(self._pieces)), True, key=fits)
        return Recalled(_transcript(self._pieces[start:]), notices=[OVERFLOWED] if start else [])


class ChunkRag:
    """Chunks keep to one session and to whole sentences, and have their date and speakers.

    Encoders read only the start of so long a text, so a chunk is embedded in two halves, and is as
    near to a query as the nearer of them.
    """

    def __init__(self, setting: Setting) -> None:
        assert setting.encoder is not None, "no plan has this arm and no encoder"
        self._count = setting.count_tokens
        self._encoder = ReadyEncoder(setting.encoder)

    def add_many(self, messages: list[Message]) -> None:
        pieces = (piece for each in _by_date(messages) for piece in self._sentences(each))
        self._chunks = [
            chunk
            for _, session in groupby(pieces, lambda piece: piece.message.session)
            for chunk in _chunks(session)
        ]
        self._sizes = [self._count(_transcript(chunk)) for chunk in self._chunks]
        halves = [_lines(half) for chunk in self._chunks for half in _halves(chunk)]
        self._vectors = self._encoder.encode(halves).reshape(len(self._chunks), 2, -1)

    def recall(self, query: str, *, budget: int, now: datetime) -> str:
        nearness = (self._vectors @ self._encoder.encode_query(query)).max(axis=1)
        chosen = []
        for number in np.argsort(-nearness, kind="stable").tolist():
            if (size := self._sizes[number] + 2) <= budget:  # with the blank line after it
                chosen.append(number)
                budget -= size
        return "\n\n".join(_transcript(self._chunks[number]) for number in sorted(chosen))

    def _sentences(self, message: Message) -> Iterator[_Piece]:
        """Cut only where one begins, so that no character is lost."""
        starts = [span.start for span in sentences(message.text)][1:]
        for start, end in pairwise([0, *starts, len(message.text)]):
            text = _one_line(message.text[start:end])
            yield _Piece(message, text, self._count(f" {text}"))


def _by_date(messages: list[Message]) -> list[Message]:
    """LongMemEval's sessions are not all in order."""
    return sorted(messages, key=lambda message: aware(message.at, UTC))


def _one_line(text: str) -> str:
    """So that no text passes for another speaker's."""
    return " ".join(text.split())


def _chunks(pieces: Iterable[_Piece]) -> Iterator[list[_Piece]]:
    chunk: list[_Piece] = []
    for piece in pieces:
        if chunk and sum(each.tokens for each in chunk) + piece.tokens > CHUNK_TOKENS:
            yield chunk
            chunk = []
        chunk.append(piece)
    yield chunk


def _halves(chunk: list[_Piece]) -> tuple[list[_Piece], list[_Piece]]:
    sizes = np.cumsum([piece.tokens for piece in chunk])
    middle = int(np.abs(sizes - sizes[-1] / 2).argmin()) + 1
    return chunk[:middle], chunk[middle:] or chunk


def _transcript(pieces: Sequence[_Piece]) -> str:
    sessions = groupby(pieces, lambda piece: (piece.message.session, piece.message.at))
    return "\n\n".join(
        f"Conversation of {spelled(aware(at, UTC))}\n{_lines(own)}" for (_, at), own in sessions
    )


def _lines(pieces: Iterable[_Piece]) -> str:
    return "\n".join(
        f"{message.speaker}: {' '.join(piece.text for piece in own)}"
        for message, own in groupby(pieces, lambda piece: piece.message)
    )


# MERGED evaluation/ours: bethink and its ablations. They differ only in how they read, so they share one store.


class _Ablated(Memory):
    without: frozenset[str] = frozenset()

    def _request(self, *arguments: Any, **options: Any) -> Request:
        return replace(super()._request(*arguments, **options), without=self.without)


class Bethink:
    def __init__(self, setting: Setting, *, without: str | None = None, max_rung: int = 3) -> None:
        self._memory = _Ablated(
            setting.folder / "memory.db",
            scope=setting.history,
            encoder=setting.encoder,
            count_tokens=setting.count_tokens,
            llm=setting.llm,
            llm_window=setting.window,
        )
        self._memory.without = frozenset([without] if without else [])
        self._local = not setting.llm_extraction
        self._max_rung = max_rung
        self._notices: list[str] = []
        self.add_many, self.recall = self._memory.add_many, self._memory.recall
        self.usage, self.close = self._memory.usage, self._memory.close

    def settle(self) -> None:
        status = self._memory.settle(local=self._local)
        if status.awaiting_llm and not self._local:
            raise LLMError(status.paused or "Extraction is not finished. Run it again.", "deferred")
        if status.failed:
            self._notices = ["Extraction or embedding failed for some of the history's messages."]

    def ask(self, question: str, *, now: datetime) -> Answered:
        answer = self._memory.ask(question, now=now, max_rung=self._max_rung)
        return Answered(answer.text, answer.tokens, answer.rung, [*answer.notices, *self._notices])


whole = Bethink
no_beliefs = partial(Bethink, without="beliefs")
no_decay = partial(Bethink, without="decay")
no_coupling = partial(Bethink, without="coupling")
first_rung = partial(Bethink, max_rung=1)


# MERGED evaluation/encoding: One encoder for all the systems of a run.


class SharedEncoder:
    """Loaded at once, or not at all: a run must not fall back on keywords halfway."""

    def __init__(self, encoder: LazyEncoder) -> None:
        self._ready = encoder.load()
        self.name = self._ready.name

    def encode(self, texts: Sequence[str]) -> Vectors:
        return self._ready.encode(texts)

    def encode_query(self, texts: Sequence[str]) -> Vectors:
        return np.stack([self._ready.encode_query(text) for text in texts])


def shared(choice: EncoderChoice | None) -> SharedEncoder | None:
    encoder = LazyEncoder.chosen(choice)
    return SharedEncoder(encoder) if encoder else None

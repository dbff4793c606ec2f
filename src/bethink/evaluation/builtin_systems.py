"""The built-in systems that `bethink eval` can test, which it calls arms.

Two are baselines that a memory has to beat: pasting the whole history into the prompt, and dense
retrieval of chunks. The others are bethink and its ablations.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from bethink.errors import LLMError
from bethink.evaluation.prompts import READER_PROMPT, format_prompt_time
from bethink.evaluation.systems import RecalledText, SystemAnswer, SystemSetting
from bethink.llm.requests import REPLY_TOKENS
from bethink.memory import Memory
from bethink.nlp.dates.timestamps import to_aware_datetime
from bethink.nlp.embeddings.encoder import EncoderChoice, LazyEncoder, ReadyEncoder, Vectors
from bethink.nlp.text.passages import split_sentences
from bethink.retrieval.retriever import RetrievalRequest
from bethink.storage.ledger.records import Message

MAX_CHUNK_TOKENS = 400

_QUESTION_TOKENS = 300  # The room that a full context leaves for the question.
_SEPARATOR_TOKENS = 2  # The blank line after a chunk.
_OVERFLOW_NOTICE = "The whole history did not fit, and its earliest messages were left out."


@dataclass(frozen=True)
class _Fragment:
    """A message, or a part of one, on a single line."""

    message: Message
    text: str
    tokens: int = 0
    """The size of the text. Only `ChunkRag` counts it."""


class FullContext:
    """A baseline that recalls the whole history, or the latest part of it that fits the window."""

    def __init__(self, setting: SystemSetting) -> None:
        self._count_tokens = setting.count_tokens
        self._fragments: list[_Fragment] = []
        reserved = self._count_tokens(READER_PROMPT) + _QUESTION_TOKENS + REPLY_TOKENS
        self.wanted_budget = max(setting.window - reserved, 0)

    def add_many(self, messages: list[Message]) -> None:
        """Store the history in date order."""
        self._fragments = [
            _Fragment(message, _to_one_line(message.text)) for message in _sort_by_date(messages)
        ]

    def recall(self, query: str, *, budget: int, now: datetime) -> RecalledText:
        """Return as much of the end of the history as fits the budget, whatever the query."""

        def fits(start: int) -> bool:
            return self._count_tokens(_format_transcript(self._fragments[start:])) <= budget

        start = 0 if fits(0) else bisect_left(range(len(self._fragments)), True, key=fits)
        notices = [_OVERFLOW_NOTICE] if start else []
        return RecalledText(_format_transcript(self._fragments[start:]), notices=notices)


class ChunkRag:
    """A baseline that recalls the chunks of the history whose embeddings are nearest to the query.

    A chunk holds whole sentences from one session, with their date and speakers. An encoder reads
    only the start of a text that long, so each chunk is embedded in two halves and scored by the
    nearer one.
    """

    def __init__(self, setting: SystemSetting) -> None:
        assert setting.encoder is not None, "make_plan refuses this arm without an encoder"
        self._count_tokens = setting.count_tokens
        self._encoder = ReadyEncoder(setting.encoder)

    def add_many(self, messages: list[Message]) -> None:
        """Split the history into chunks, and embed them."""
        fragments = (
            fragment
            for message in _sort_by_date(messages)
            for fragment in self._split_sentences(message)
        )
        self._chunks = [
            chunk
            for _, session in groupby(fragments, lambda fragment: fragment.message.session)
            for chunk in _pack_chunks(session)
        ]
        self._sizes = [self._count_tokens(_format_transcript(chunk)) for chunk in self._chunks]
        halves = [_format_turns(half) for chunk in self._chunks for half in _split_in_half(chunk)]
        self._vectors = self._encoder.encode(halves).reshape(len(self._chunks), 2, -1)

    def recall(self, query: str, *, budget: int, now: datetime) -> str:
        """Return the nearest chunks that fit the budget, in date order."""
        similarity = (self._vectors @ self._encoder.encode_query(query)).max(axis=1)
        chosen = []
        for index in np.argsort(-similarity, kind="stable").tolist():
            if (size := self._sizes[index] + _SEPARATOR_TOKENS) <= budget:
                chosen.append(index)
                budget -= size
        return "\n\n".join(_format_transcript(self._chunks[index]) for index in sorted(chosen))

    def _split_sentences(self, message: Message) -> Iterator[_Fragment]:
        # Cut only where a sentence starts, so that nothing between two sentences is lost.
        starts = [span.start for span in split_sentences(message.text)][1:]
        for start, end in pairwise([0, *starts, len(message.text)]):
            text = _to_one_line(message.text[start:end])
            yield _Fragment(message, text, self._count_tokens(f" {text}"))


class _AblatedMemory(Memory):
    """A `Memory` whose reads leave out the features named in `without`."""

    without: frozenset[str] = frozenset()

    def _request(self, *arguments: Any, **options: Any) -> RetrievalRequest:
        return replace(super()._request(*arguments, **options), without=self.without)


class BethinkSystem:
    """bethink itself, optionally without one feature or with a limit on the rungs of `ask`.

    The variants differ only in how they read, so they share one store and one extraction.
    """

    def __init__(
        self, setting: SystemSetting, *, without: str | None = None, max_rung: int = 3
    ) -> None:
        self._memory = _AblatedMemory(
            setting.folder / "memory.db",
            scope=setting.history,
            encoder=setting.encoder,
            count_tokens=setting.count_tokens,
            llm=setting.llm,
            llm_window=setting.window,
        )
        self._memory.without = frozenset([without] if without else [])
        self._llm_extraction = setting.llm_extraction
        self._max_rung = max_rung
        self._notices: list[str] = []
        self.add_many = self._memory.add_many
        self.recall = self._memory.recall
        self.usage = self._memory.usage
        self.close = self._memory.close

    def settle(self) -> None:
        """Finish extraction and embedding. Raise `LLMError` if the LLM's part is unfinished."""
        status = self._memory.settle(local=not self._llm_extraction)
        if status.awaiting_llm and self._llm_extraction:
            reason = status.paused or "Extraction is not finished. Run the same command again."
            raise LLMError(reason, "deferred")
        if status.failed:
            self._notices = ["Extraction or embedding failed for some of the history's messages."]

    def ask(self, question: str, *, now: datetime) -> SystemAnswer:
        """Answer a question with `Memory.ask`."""
        answer = self._memory.ask(question, now=now, max_rung=self._max_rung)
        notices = [*answer.notices, *self._notices]
        return SystemAnswer(answer.text, answer.tokens, answer.rung, notices)


# `systems.ARMS` refers to these factories by name.
no_beliefs = partial(BethinkSystem, without="beliefs")
no_decay = partial(BethinkSystem, without="decay")
no_coupling = partial(BethinkSystem, without="coupling")
first_rung = partial(BethinkSystem, max_rung=1)


class SharedEncoder:
    """The one encoder that all the systems of a run use.

    It loads at once, so that a failure stops the run before it starts. A lazy encoder could make a
    system fall back to keywords halfway through.
    """

    def __init__(self, encoder: LazyEncoder) -> None:
        self._encoder = encoder.load()
        self.name = self._encoder.name

    def encode(self, texts: Sequence[str]) -> Vectors:
        """Return a vector for each passage."""
        return self._encoder.encode(texts)

    def encode_query(self, texts: Sequence[str]) -> Vectors:
        """Return a vector for each query."""
        return np.stack([self._encoder.encode_query(text) for text in texts])


def load_shared_encoder(choice: EncoderChoice | None) -> SharedEncoder | None:
    """Load the chosen encoder. Return None if the choice is to search by keyword only."""
    encoder = LazyEncoder.from_choice(choice)
    return SharedEncoder(encoder) if encoder else None


def _sort_by_date(messages: list[Message]) -> list[Message]:
    # Some of LongMemEval's histories list their sessions out of order.
    return sorted(messages, key=lambda message: to_aware_datetime(message.at, UTC))


def _to_one_line(text: str) -> str:
    """Collapse whitespace, so that no text can start a line that looks like another speaker's."""
    return " ".join(text.split())


def _pack_chunks(fragments: Iterable[_Fragment]) -> Iterator[list[_Fragment]]:
    """Group consecutive fragments into chunks. One that is over the limit gets its own chunk."""
    chunk: list[_Fragment] = []
    for fragment in fragments:
        if chunk and sum(each.tokens for each in chunk) + fragment.tokens > MAX_CHUNK_TOKENS:
            yield chunk
            chunk = []
        chunk.append(fragment)
    yield chunk


def _split_in_half(chunk: list[_Fragment]) -> tuple[list[_Fragment], list[_Fragment]]:
    """Split a chunk into halves of about equal size. A single fragment serves as both."""
    sizes = np.cumsum([fragment.tokens for fragment in chunk])
    middle = int(np.abs(sizes - sizes[-1] / 2).argmin()) + 1
    return chunk[:middle], chunk[middle:] or chunk


def _format_transcript(fragments: Sequence[_Fragment]) -> str:
    """Return the fragments as turns, with a dated heading for each session."""
    sessions = groupby(fragments, lambda fragment: (fragment.message.session, fragment.message.at))
    return "\n\n".join(
        f"Conversation of {format_prompt_time(to_aware_datetime(at, UTC))}\n"
        f"{_format_turns(session)}"
        for (_, at), session in sessions
    )


def _format_turns(fragments: Iterable[_Fragment]) -> str:
    return "\n".join(
        f"{message.speaker}: {' '.join(fragment.text for fragment in parts)}"
        for message, parts in groupby(fragments, lambda fragment: fragment.message)
    )

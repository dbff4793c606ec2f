"""A history as passages, and a ranking of them as a context that wastes no tokens.

A peer gives a list, and leaves the context to its user. This one has each date once, no citations,
and of a long message only the passages that were found.

Each item carries its date and speakers. On BEAM the other systems are not given the assistant's
messages, because BM25 did 24 points better without them at 1,000 tokens.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby

from benchmarks.peers.guests.serving import Item
from bethink import Message
from bethink.nlp.dates.timestamps import to_aware_datetime
from bethink.nlp.embeddings.tokens import TokenCounter
from bethink.nlp.text.passages import split_passages

ENOUGH = 150
"""How many items a ranking needs in order to fill the largest budget."""


@dataclass(frozen=True)
class _Passage:
    message: Message
    at: datetime
    text: str

    @property
    def date(self) -> str:
        return f"{self.at.day} {self.at:%B %Y}"


def is_kept(message: Message) -> bool:
    """An assistant's long replies seldom hold the evidence, and would crowd it out."""
    return message.role == "user"


class Passages:
    """The items that a system keeps are runs of adjacent passages, of up to so many words."""

    def __init__(self, messages: list[Message], *, words: int) -> None:
        every = [
            _Passage(each, to_aware_datetime(each.at, UTC), " ".join(each.text[start:end].split()))
            for each in sorted(messages, key=lambda message: to_aware_datetime(message.at, UTC))
            for start, end, _ in split_passages(each.text)
        ]
        stretches = groupby(every, lambda each: (each.message.session, is_kept(each.message)))
        self._runs = [run for (_, kept), own in stretches if kept for run in _runs(own, words)]
        self._sizes: dict[str, int] = {}

    def items(self) -> list[Item]:
        return [
            Item(
                number=number,
                text=f"[{run[0].date}] {_lines(run)}",
                session=str(run[0].message.session),
                at=run[0].at.isoformat(),
            )
            for number, run in enumerate(self._runs)
        ]

    def packed(self, ranking: Iterable[int], budget: int, count: TokenCounter) -> str:
        """An item that does not fit leaves its room to later ones."""

        def size(text: str) -> int:
            if text not in self._sizes:
                self._sizes[text] = count(f"{text}\n")
            return self._sizes[text]

        chosen, dates = [], set[str]()
        for number in dict.fromkeys(ranking):
            run = self._runs[number]
            new_dates = {each.date for each in run} - dates
            if (cost := size(_lines(run)) + sum(map(size, new_dates))) <= budget:
                chosen.append(number)
                dates |= new_dates
                budget -= cost
        shown = (each for number in sorted(chosen) for each in self._runs[number])
        days = groupby(shown, lambda each: each.date)
        return "\n".join(f"{date}\n{_lines(list(own))}" for date, own in days)


def _runs(stretch: Iterable[_Passage], words: int) -> Iterator[list[_Passage]]:
    run: list[_Passage] = []
    for passage in stretch:
        if run and sum(len(each.text.split()) for each in [*run, passage]) > words:
            yield run
            run = []
        run.append(passage)
    yield run


def _lines(run: Sequence[_Passage]) -> str:
    """Passages of one message share a line, so that no name breaks a quotation."""
    return "\n".join(
        f"{message.speaker}: {' '.join(each.text for each in own)}"
        for message, own in groupby(run, lambda each: each.message)
    )

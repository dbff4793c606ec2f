"""What each step of the ladder shows, as a rearrangement of the passages that recall ranked."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from bethink.language.passages import passages
from bethink.language.times import microseconds
from bethink.ledger import kinds, messages
from bethink.storage import schema
from bethink.storage.database import Database
from bethink.storage.transaction import batches
from bethink.working.lines import Excerpt
from bethink.working.records import Citation
from bethink.working.requests import Request

_CHARACTERS = 4  # in a token, roughly; the packer does the exact count
_LEADING_SHARE = 3  # the best passages take one part in so many, before any session
_SURPLUS = 2  # times the budget, to leave the packer a choice
_LONGEST_MESSAGE = 4  # no message takes more than one part in so many


@dataclass(frozen=True)
class Evidence:
    database: Database
    request: Request
    kept: Sequence[Excerpt]
    """What the model has cited so far."""

    def unseen(
        self, seen: Collection[tuple[str, int, int]], ranked: list[Excerpt]
    ) -> list[Excerpt]:
        """After a search: what was of use, and then what is new."""
        return _distinct([*self._standing(), *(each for each in ranked if each.place not in seen)])

    def widened(self, budget: int, ranked: list[Excerpt], *, whole: bool = False) -> list[Excerpt]:
        """The best passages, then their sessions; if `whole`, then all others, newest first."""
        best = _distinct([*self._standing(), *ranked])
        room, sessions = budget * _CHARACTERS, self._sessions()
        nearest: dict[tuple[str, str], int] = {}
        for each in best:
            nearest.setdefault((each.scope, each.message.session), each.message.seq)
        if whole:
            others = sorted(sessions.keys() - nearest.keys(), key=lambda key: -sessions[key][-1])
            nearest |= {key: sessions[key][-1] for key in others}
        around = (
            (scope, _outwards(sessions[scope, session], seq))
            for (scope, session), seq in nearest.items()
        )
        quoted = (each for scope, seqs in around for each in self._quoted(scope, seqs, room))
        leading = _within(best, room // _LEADING_SHARE)
        return _distinct([*leading, *_within(quoted, room * _SURPLUS), *best])

    def is_held(self, citations: Sequence[Citation]) -> bool:
        """False if any of them has been forgotten."""
        for scope in {each.scope for each in citations}:
            cited = {each.message_id: each.seq for each in citations if each.scope == scope}
            with self.database.read(scope) as tx:
                if messages.seqs_by_id(tx, cited) != cited:
                    return False
        return True

    def _standing(self) -> Iterator[Excerpt]:
        """A message may have been revised or forgotten while the model read it."""
        for each in self.kept:
            with self.database.read(each.scope) as tx:
                now = messages.load(tx, [each.message.seq])
            if each.message in now.values():
                yield Excerpt(each.scope, each.message, each.start, each.end)

    def _sessions(self) -> dict[tuple[str, str], list[int]]:
        """The messages that the request may see, in order."""
        found: dict[tuple[str, str], list[int]] = defaultdict(list)
        known, request = schema.messages.c, self.request
        for scope in request.scopes:
            with self.database.read(scope) as tx:
                allowed = set(request.filter.seqs(tx)) if request.filter else None
                statement = tx.select(schema.messages, "seq", "session").order_by(known.seq)
                if not request.filter.names_roles:
                    statement = statement.where(known.role != "system")
                if not request.filter.names_kinds:
                    statement = statement.where(known.kind != kinds.PROCEDURE)
                if request.as_of:
                    statement = statement.where(known.at <= microseconds(request.as_of))
                for row in tx.all(statement):
                    if allowed is None or row.seq in allowed:
                        found[scope, row.session].append(row.seq)
        return found

    def _quoted(self, scope: str, seqs: Sequence[int], room: int) -> Iterator[Excerpt]:
        for some in batches(seqs, 64):
            with self.database.read(scope) as tx:
                stored = messages.load(tx, some)
            for message in (stored[seq] for seq in some if seq in stored):
                if message.state != "retracted":
                    spans = passages(message.text[:room])
                    whole = (Excerpt(scope, message, span.start, span.end) for span in spans)
                    yield from _within(whole, room // _LONGEST_MESSAGE)


def _outwards(seqs: Sequence[int], centre: int) -> list[int]:
    """So that a session too long to fit gives the part around its best passage."""
    return sorted(seqs, key=lambda seq: abs(seq - centre))


def _within(excerpts: Iterable[Excerpt], room: int) -> Iterator[Excerpt]:
    for each in excerpts:
        yield each
        if (room := room - len(each.text)) <= 0:
            return


def _distinct(excerpts: Iterable[Excerpt]) -> list[Excerpt]:
    found: dict[tuple[str, int, int], Excerpt] = {}
    for each in excerpts:
        found.setdefault(each.place, each)
    return list(found.values())

"""A question in, a cited answer out: the ladder that shows a model as little as will do."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from bethink.errors import InputError, LLMError
from bethink.llm import requests
from bethink.llm.protocol import Completion
from bethink.nlp.dates.timestamps import microseconds
from bethink.nlp.text.passages import passages
from bethink.retrieval.ask import prompt
from bethink.retrieval.ask.prompt import ABSENT, ANSWERED, Reply
from bethink.retrieval.context.lines import Excerpt
from bethink.retrieval.records import Citation
from bethink.retrieval.retriever import Arrange, Recalled, Request, Retriever
from bethink.storage.db.database import Database
from bethink.storage.db.transaction import batches
from bethink.storage.ledger import catalogue, messages
from bethink.storage.usage import Meter

# MERGED answering/evidence: What each step of the ladder shows, as a rearrangement of the passages that recall ranked.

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
        request = self.request
        for scope in request.scopes:
            with self.database.read(scope) as tx:
                allowed = set(request.filter.seqs(tx)) if request.filter else None
                sessions = catalogue.sessions(
                    tx,
                    with_system=request.filter.names_roles,
                    with_procedures=request.filter.names_kinds,
                    until=microseconds(request.as_of) if request.as_of else None,
                )
            for seq, session in sessions.items():
                if allowed is None or seq in allowed:
                    found[scope, session].append(seq)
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


# MERGED answering/ladder: Show the model a little, and more only when it says that it must have more.

RUNGS = 3

_LIMITS = {1: 4000, 2: 12_000}  # tokens of the whole prompt
_SEARCH_LIMIT = 3000
_MIN_EVIDENCE = 200
_SHRINK = 0.7
_UNGROUNDED = "The model's answer cited nothing that it was shown, and was withheld."
_PARTIAL = "The model found only part of what it needed."


@dataclass(frozen=True)
class Answer:
    text: str | None
    """None when it is not in memory."""
    citations: list[Citation]
    """Never empty beside a text."""
    rung: int
    """The highest at which the model was asked."""
    tokens: int
    """Of all the requests and their replies."""
    notices: list[str]

    @property
    def message_ids(self) -> list[str]:
        return [citation.message_id for citation in self.citations]


class _ForgottenError(Exception):
    """A prompt that was to be sent again quotes a message that has gone, and is made anew."""


@dataclass(frozen=True)
class _Step:
    rung: int
    limit: int
    query: str
    arrange: Callable[[int], Arrange | None]
    """For a budget."""


@dataclass
class Ladder:
    """One question's climb."""

    meter: Meter
    retriever: Retriever
    request: Request
    _replies: list[Reply] = field(default_factory=list)
    _seen: dict[tuple[str, int, int], Excerpt] = field(default_factory=dict)
    _notices: dict[str, None] = field(default_factory=dict)
    _rung: int = 1
    _tokens: int = 0
    _most_shown: int = 0
    _reminded: bool = False

    def __post_init__(self) -> None:
        window = self.meter.window
        self._ceiling = window - max(window // 16, min(requests.REPLY_TOKENS, window // 4))
        bare = prompt.for_question(self.request.text, self.request.now, "-", prompt.UNCITED)
        self._overhead = requests.size(bare, self.meter.count) + 8  # joints may add a token each
        if self._overhead + _MIN_EVIDENCE > min(_SEARCH_LIMIT, self._ceiling):
            raise InputError(
                "The question leaves the model no room for the memory. "
                "Shorten it, or raise llm_window."
            )

    def climb(self, top: int) -> Answer:
        for step in self._steps():
            if step.rung > top:
                break
            reply = self._take(step)
            if reply and reply.verdict == ANSWERED and _is_grounded(reply):
                return self._answer(reply)
            if step.rung > 1 and self._replies and self._replies[-1].verdict == ABSENT:
                break
        return self._last_word()

    def _steps(self) -> Iterator[_Step]:
        """Each is made once the reply to the one before is in."""
        question = self.request.text
        yield _Step(1, _LIMITS[1], question, lambda budget: None)
        yield from self._search(1)
        wider = " ".join([question, *dict.fromkeys(each.missing for each in self._replies)])
        yield _Step(2, _LIMITS[2], wider, lambda budget: partial(self._evidence.widened, budget))
        yield from self._search(2)
        history = partial(self._evidence.widened, whole=True)
        yield _Step(3, self._ceiling, wider, lambda budget: partial(history, budget))

    def _search(self, rung: int) -> Iterator[_Step]:
        """For what the model has just said is missing, unless it has said so before."""
        *before, missing = ["", *(each.missing for each in self._replies)]
        if missing and missing not in before and self._rung == rung:
            unseen = partial(self._evidence.unseen, set(self._seen))
            yield _Step(rung, _SEARCH_LIMIT, missing, lambda budget: unseen)

    @property
    def _evidence(self) -> Evidence:
        cited = {(each.scope, each.seq) for reply in self._replies for each in reply.citations}
        kept = [each for each in self._seen.values() if each.source in cited]
        return Evidence(self.meter.database, self.request, kept)

    def _take(self, step: _Step) -> Reply | None:
        """None if the step has nothing new to show. A prompt that overflows is made smaller."""
        while True:
            budget = min(step.limit, self._ceiling) - self._overhead
            query = replace(self.request, text=step.query)
            shown = self.retriever.compose(query, budget, step.arrange(budget))
            self._notices |= dict.fromkeys(shown.context.notices)
            if not self._is_worth_asking(step, shown):
                return None
            try:
                reply = self._ask(shown)
            except _ForgottenError:
                continue
            except LLMError as error:
                smaller = int((shown.context.tokens + self._overhead) * _SHRINK)
                if error.kind != "overflow" or smaller < self._overhead + _MIN_EVIDENCE:
                    raise
                self._ceiling = smaller
            else:
                self._rung, self._most_shown = step.rung, max(self._most_shown, len(shown.excerpts))
                self._seen |= {each.place: each for each in shown.excerpts}
                self._replies.append(reply)
                return reply

    def _is_worth_asking(self, step: _Step, shown: Recalled) -> bool:
        """A search must find something new. A rung may also bring together what was seen apart."""
        if not shown.context.text:
            return False
        is_new = any(each.place not in self._seen for each in shown.excerpts)
        is_more = step.rung > self._rung and len(shown.excerpts) > self._most_shown
        return is_new or is_more or not self._replies or self._is_owed_a_reminder

    @property
    def _is_owed_a_reminder(self) -> bool:
        last = self._replies[-1] if self._replies else None
        return bool(last and last.verdict == ANSWERED and not self._reminded)

    def _ask(self, shown: Recalled) -> Reply:
        reminder = prompt.UNCITED if self._is_owed_a_reminder else ""
        try:
            reply = self._ask_once(shown, reminder)
        except LLMError as error:
            if error.kind not in ("cut_off", "malformed"):
                raise
            reply = self._ask_once(shown, prompt.UNREADABLE)
        self._reminded |= bool(reminder)
        return reply

    def _ask_once(self, shown: Recalled, reminder: str) -> Reply:
        request, home = self.request, self.request.scopes[0]
        asked = prompt.for_question(request.text, request.now, shown.context.text, reminder)

        def send() -> Completion:
            if not self._evidence.is_held(shown.context.citations):
                raise _ForgottenError
            return self.meter.complete(home, asked)

        completion = requests.retry(send)
        self._tokens += completion.tokens
        reply = prompt.reply_in(completion, shown.context, home)
        if self._evidence.is_held(shown.context.citations):  # it may repeat what it did not cite
            return reply
        return replace(reply, citations=[], missing="")

    def _last_word(self) -> Answer:
        """With nothing more to show, part of an answer is better than none."""
        last = self._replies[-1] if self._replies else None
        if last is None or last.verdict == ABSENT:
            return self._answer(None)
        if _is_grounded(last):
            return self._answer(last, _PARTIAL)
        return self._answer(None, _UNGROUNDED if last.answer else _PARTIAL)

    def _answer(self, reply: Reply | None, *notices: str) -> Answer:
        text, citations = (reply.answer, reply.citations) if reply else (None, [])
        return Answer(text, citations, self._rung, self._tokens, [*self._notices, *notices])


def _is_grounded(reply: Reply) -> bool:
    return bool(reply.answer and reply.citations)

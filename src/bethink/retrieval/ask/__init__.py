"""Answer a question with an LLM, showing it more of the memory only when it needs more.

`Ladder.climb` goes up these rungs, and stops at the first answer that cites a line it was shown:

1. An ordinary recall.
2. The best passages, together with their sessions.
3. As much of the whole history as fits in the model's window.

After each of the first two, it searches once for what the model said was missing. `prompt.py`
builds each prompt and parses the reply.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from bethink.errors import InputError, LLMError
from bethink.llm import requests
from bethink.llm.protocol import Completion
from bethink.nlp.dates.timestamps import to_microseconds
from bethink.nlp.text.passages import split_passages
from bethink.retrieval.ask import prompt
from bethink.retrieval.ask.prompt import ABSENT, ANSWERED, AskReply
from bethink.retrieval.context.lines import Excerpt
from bethink.retrieval.records import Citation
from bethink.retrieval.retriever import Rearrange, RecallResult, RetrievalRequest, Retriever
from bethink.storage.db.database import Database
from bethink.storage.db.transaction import batches
from bethink.storage.ledger import catalogue, messages
from bethink.storage.usage import MeteredLLM

_CHARS_PER_TOKEN = 4  # roughly; the packer makes the exact count
_BEST_SHARE_DIVISOR = 3  # The best passages get a third of the room before any session.
_OVERSUPPLY = 2  # times the budget, to leave the packer a choice
_MESSAGE_SHARE_DIVISOR = 4  # No message gets more than a quarter of the room.

MAX_RUNG = 3

_RUNG_TOKENS = {1: 4000, 2: 12_000}  # for the whole prompt
_SEARCH_TOKENS = 3000
_MIN_EVIDENCE_TOKENS = 200
_SHRINK_FACTOR = 0.7  # for a prompt that overflowed the model's window
_UNCITED_NOTICE = "The model's answer cited nothing that it was shown, and was withheld."
_PARTIAL_NOTICE = "The model found only part of what it needed."


@dataclass(frozen=True)
class Answer:
    """An LLM's answer to a question, with the messages that it rests on."""

    text: str | None
    """The answer, or None if the memory does not hold one."""
    citations: list[Citation]
    """The messages that the model cited. There is at least one whenever there is a text."""
    rung: int
    """The highest rung at which the model was asked."""
    tokens: int
    """The tokens of all the requests and their replies."""
    notices: list[str]

    @property
    def message_ids(self) -> list[str]:
        """Return the id of each cited message."""
        return [citation.message_id for citation in self.citations]


class _ForgottenError(Exception):
    """A prompt quotes a message that has since been forgotten, so it must be built again."""


@dataclass(frozen=True)
class _Attempt:
    """One request to the model: what to search for, and how many tokens the prompt may have."""

    rung: int
    limit: int
    query: str
    arrange: Callable[[int], Rearrange | None]
    """Takes a budget, and returns the way to rearrange the ranked passages, if any."""


@dataclass(frozen=True)
class _EvidenceArranger:
    """Chooses what each attempt shows, by rearranging the passages that recall ranked."""

    database: Database
    request: RetrievalRequest
    cited: Sequence[Excerpt]
    """The excerpts that the model has cited so far."""

    def prefer_unseen(
        self, seen: Collection[tuple[str, int, int]], ranked: list[Excerpt]
    ) -> list[Excerpt]:
        """Return the excerpts for a search: those cited so far, then those not yet shown."""
        return _distinct(
            [*self._unchanged_cited(), *(each for each in ranked if each.place not in seen)]
        )

    def add_sessions(
        self, budget: int, ranked: list[Excerpt], *, whole: bool = False
    ) -> list[Excerpt]:
        """Return the best passages, then their sessions, then (if `whole`) others, newest first."""
        best = _distinct([*self._unchanged_cited(), *ranked])
        room, sessions = budget * _CHARS_PER_TOKEN, self._sessions()
        nearest: dict[tuple[str, str], int] = {}
        for each in best:
            nearest.setdefault((each.scope, each.message.session), each.message.seq)
        if whole:
            others = sorted(sessions.keys() - nearest.keys(), key=lambda key: -sessions[key][-1])
            nearest |= {key: sessions[key][-1] for key in others}
        around = (
            (scope, _nearest_first(sessions[scope, session], seq))
            for (scope, session), seq in nearest.items()
        )
        quoted = (each for scope, seqs in around for each in self._load_passages(scope, seqs, room))
        leading = _take_chars(best, room // _BEST_SHARE_DIVISOR)
        return _distinct([*leading, *_take_chars(quoted, room * _OVERSUPPLY), *best])

    def all_exist(self, citations: Sequence[Citation]) -> bool:
        """Return whether none of the cited messages has been forgotten."""
        for scope in {each.scope for each in citations}:
            cited = {each.message_id: each.seq for each in citations if each.scope == scope}
            with self.database.read(scope) as tx:
                if messages.seqs_by_id(tx, cited) != cited:
                    return False
        return True

    def _unchanged_cited(self) -> Iterator[Excerpt]:
        """Yield the cited excerpts whose messages were not revised or forgotten in the meantime."""
        for each in self.cited:
            with self.database.read(each.scope) as tx:
                current = messages.load(tx, [each.message.seq])
            if each.message in current.values():
                yield Excerpt(each.scope, each.message, each.start, each.end)

    def _sessions(self) -> dict[tuple[str, str], list[int]]:
        """Return the messages that the request may see, in order, by scope and session."""
        found: dict[tuple[str, str], list[int]] = defaultdict(list)
        request = self.request
        for scope in request.scopes:
            with self.database.read(scope) as tx:
                allowed = set(request.filter.seqs(tx)) if request.filter else None
                sessions = catalogue.sessions_by_seq(
                    tx,
                    with_system=request.filter.has_role_filter,
                    with_procedures=request.filter.has_kind_filter,
                    until=to_microseconds(request.as_of) if request.as_of else None,
                )
            for seq, session in sessions.items():
                if allowed is None or seq in allowed:
                    found[scope, session].append(seq)
        return found

    def _load_passages(self, scope: str, seqs: Sequence[int], room: int) -> Iterator[Excerpt]:
        for batch in batches(seqs, 64):
            with self.database.read(scope) as tx:
                stored = messages.load(tx, batch)
            for message in (stored[seq] for seq in batch if seq in stored):
                if message.state != "retracted":
                    spans = split_passages(message.text[:room])
                    whole = (Excerpt(scope, message, span.start, span.end) for span in spans)
                    yield from _take_chars(whole, room // _MESSAGE_SHARE_DIVISOR)


@dataclass
class Ladder:
    """Answers one question, and holds what the model has been shown and has replied so far."""

    meter: MeteredLLM
    retriever: Retriever
    request: RetrievalRequest
    _replies: list[AskReply] = field(default_factory=list)
    _seen: dict[tuple[str, int, int], Excerpt] = field(default_factory=dict)
    _notices: dict[str, None] = field(default_factory=dict)
    _rung: int = 1
    _tokens: int = 0
    _max_excerpts_shown: int = 0
    _reminded: bool = False

    def __post_init__(self) -> None:
        window = self.meter.window
        reply_tokens = max(window // 16, min(requests.REPLY_TOKENS, window // 4))
        self._max_prompt_tokens = window - reply_tokens
        question, now = self.request.text, self.request.now
        bare = prompt.build_ask_prompt(question, now, "-", prompt.UNCITED_REMINDER)
        # The margin is for the separators between the parts, which may add a token each.
        self._overhead = requests.count_prompt_tokens(bare, self.meter.count_tokens) + 8
        if self._overhead + _MIN_EVIDENCE_TOKENS > min(_SEARCH_TOKENS, self._max_prompt_tokens):
            raise InputError(
                "The question is too long to leave room for any evidence in the prompt. "
                "Shorten it, or raise llm_window."
            )

    def climb(self, max_rung: int) -> Answer:
        """Ask the model on each rung up to `max_rung`, until it gives an answer with a citation.

        A reply that the answer is absent is accepted from the second rung on.
        """
        for attempt in self._attempts():
            if attempt.rung > max_rung:
                break
            reply = self._run_attempt(attempt)
            if reply and reply.verdict == ANSWERED and _is_cited(reply):
                return self._answer(reply)
            if attempt.rung > 1 and self._replies and self._replies[-1].verdict == ABSENT:
                break
        return self._final_answer()

    def _attempts(self) -> Iterator[_Attempt]:
        """Yield the attempts lazily, because each depends on the replies to the earlier ones."""
        question = self.request.text
        yield _Attempt(1, _RUNG_TOKENS[1], question, lambda budget: None)
        yield from self._search(1)
        wider = " ".join([question, *dict.fromkeys(each.missing for each in self._replies)])
        yield _Attempt(
            2, _RUNG_TOKENS[2], wider, lambda budget: partial(self._evidence.add_sessions, budget)
        )
        yield from self._search(2)
        history = partial(self._evidence.add_sessions, whole=True)
        yield _Attempt(3, self._max_prompt_tokens, wider, lambda budget: partial(history, budget))

    def _search(self, rung: int) -> Iterator[_Attempt]:
        """Yield a search for what the model just said is missing, unless it said so before."""
        *before, missing = ["", *(each.missing for each in self._replies)]
        if missing and missing not in before and self._rung == rung:
            unseen = partial(self._evidence.prefer_unseen, set(self._seen))
            yield _Attempt(rung, _SEARCH_TOKENS, missing, lambda budget: unseen)

    @property
    def _evidence(self) -> _EvidenceArranger:
        cited = {(each.scope, each.seq) for reply in self._replies for each in reply.citations}
        excerpts = [each for each in self._seen.values() if each.source in cited]
        return _EvidenceArranger(self.meter.database, self.request, excerpts)

    def _run_attempt(self, attempt: _Attempt) -> AskReply | None:
        """Ask the model, or return None if there is nothing new to show it.

        If the prompt overflows the model's window, it is made smaller and sent again.
        """
        while True:
            budget = min(attempt.limit, self._max_prompt_tokens) - self._overhead
            query = replace(self.request, text=attempt.query)
            shown = self.retriever.compose(query, budget, attempt.arrange(budget))
            self._notices |= dict.fromkeys(shown.context.notices)
            if not self._is_worth_asking(attempt, shown):
                return None
            try:
                reply = self._ask(shown)
            except _ForgottenError:
                continue
            except LLMError as error:
                smaller = int((shown.context.tokens + self._overhead) * _SHRINK_FACTOR)
                if error.kind != "overflow" or smaller < self._overhead + _MIN_EVIDENCE_TOKENS:
                    raise
                self._max_prompt_tokens = smaller
            else:
                self._rung = attempt.rung
                self._max_excerpts_shown = max(self._max_excerpts_shown, len(shown.excerpts))
                self._seen |= {each.place: each for each in shown.excerpts}
                self._replies.append(reply)
                return reply

    def _is_worth_asking(self, attempt: _Attempt, shown: RecallResult) -> bool:
        """Return whether a context has new lines, or brings together lines shown separately."""
        if not shown.context.text:
            return False
        is_new = any(each.place not in self._seen for each in shown.excerpts)
        is_more = attempt.rung > self._rung and len(shown.excerpts) > self._max_excerpts_shown
        return is_new or is_more or not self._replies or self._needs_citation_reminder

    @property
    def _needs_citation_reminder(self) -> bool:
        """Return whether the model has just answered without a citation, for the first time."""
        last = self._replies[-1] if self._replies else None
        return bool(last and last.verdict == ANSWERED and not self._reminded)

    def _ask(self, shown: RecallResult) -> AskReply:
        """Ask the model, and ask once more if its reply cannot be read."""
        reminder = prompt.UNCITED_REMINDER if self._needs_citation_reminder else ""
        try:
            reply = self._ask_once(shown, reminder)
        except LLMError as error:
            if error.kind not in ("cut_off", "malformed"):
                raise
            reply = self._ask_once(shown, prompt.UNREADABLE_REMINDER)
        self._reminded |= bool(reminder)
        return reply

    def _ask_once(self, shown: RecallResult, reminder: str) -> AskReply:
        request, home = self.request, self.request.scopes[0]
        asked = prompt.build_ask_prompt(request.text, request.now, shown.context.text, reminder)

        def send() -> Completion:
            if not self._evidence.all_exist(shown.context.citations):
                raise _ForgottenError
            return self.meter.complete(home, asked)

        completion = requests.retry_while_busy(send)
        self._tokens += completion.tokens
        reply = prompt.parse_ask_reply(completion, shown.context, home)
        # The reply may repeat any line that it was shown, so all of them must still exist.
        if self._evidence.all_exist(shown.context.citations):
            return reply
        return replace(reply, citations=[], missing="")

    def _final_answer(self) -> Answer:
        """Return the result when there is no more to show. A partial answer is better than none."""
        last = self._replies[-1] if self._replies else None
        if last is None or last.verdict == ABSENT:
            return self._answer(None)
        if _is_cited(last):
            return self._answer(last, _PARTIAL_NOTICE)
        return self._answer(None, _UNCITED_NOTICE if last.answer else _PARTIAL_NOTICE)

    def _answer(self, reply: AskReply | None, *notices: str) -> Answer:
        text, citations = (reply.answer, reply.citations) if reply else (None, [])
        return Answer(text, citations, self._rung, self._tokens, [*self._notices, *notices])


def _is_cited(reply: AskReply) -> bool:
    return bool(reply.answer and reply.citations)


def _nearest_first(seqs: Sequence[int], centre: int) -> list[int]:
    """Sort messages by distance, so that a long session is cut down around its best passage."""
    return sorted(seqs, key=lambda seq: abs(seq - centre))


def _take_chars(excerpts: Iterable[Excerpt], room: int) -> Iterator[Excerpt]:
    """Yield excerpts until they have filled `room` characters."""
    for each in excerpts:
        yield each
        if (room := room - len(each.text)) <= 0:
            return


def _distinct(excerpts: Iterable[Excerpt]) -> list[Excerpt]:
    found: dict[tuple[str, int, int], Excerpt] = {}
    for each in excerpts:
        found.setdefault(each.place, each)
    return list(found.values())

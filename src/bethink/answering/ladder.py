"""Show the model a little, and more only when it says that it must have more."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from bethink.answering import prompt
from bethink.answering.evidence import Evidence
from bethink.answering.prompt import ABSENT, ANSWERED, Reply
from bethink.errors import InputError, LLMError
from bethink.llm import requests
from bethink.llm.meter import Meter
from bethink.llm.protocol import Completion
from bethink.working.lines import Excerpt
from bethink.working.reader import Arrange, Reader, Recalled
from bethink.working.records import Citation
from bethink.working.requests import Request

RUNGS = 3

_LIMITS = {1: 4000, 2: 12_000}  # tokens of the whole prompt
_SEARCH_LIMIT = 3000
_LEAST_EVIDENCE = 200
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
    reader: Reader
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
        if self._overhead + _LEAST_EVIDENCE > min(_SEARCH_LIMIT, self._ceiling):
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
            shown = self.reader.compose(query, budget, step.arrange(budget))
            self._notices |= dict.fromkeys(shown.context.notices)
            if not self._is_worth_asking(step, shown):
                return None
            try:
                reply = self._ask(shown)
            except _ForgottenError:
                continue
            except LLMError as error:
                smaller = int((shown.context.tokens + self._overhead) * _SHRINK)
                if error.kind != "overflow" or smaller < self._overhead + _LEAST_EVIDENCE:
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

        completion = requests.patiently(send)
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

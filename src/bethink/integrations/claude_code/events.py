"""What is done at each event. A handler yields its context, and may later yield a better one.

What a prompt does not need is imported where it is used.
"""

import hashlib
import logging
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from bethink import Encoder, Hit, Memory, NotFoundError, Status, StoredMessage, settings
from bethink.integrations.claude_code import context
from bethink.integrations.claude_code.encoder import chosen, without_download
from bethink.integrations.claude_code.payloads import Payload
from bethink.memory import internal
from bethink.settings import PERSONAL_SCOPE
from bethink.transfer.agent_logs import entries, projects

# MERGED integrations/claude_code/recording: Write prompts, replies and tool use. The same payload twice is stored once.

if TYPE_CHECKING:
    from bethink.transfer.agent_logs.tools import Use

_AGENT = entries.CLAUDE_CODE


def message(memory: Memory, payload: Payload, role: str, text: str) -> None:
    turn = payload.optional("prompt_id") or _numbered_turn(memory, payload.session, role, text)
    memory.add(**entries.message(_AGENT, role, text, turn), session=payload.session, at=payload.at)


def record_tool_use(memory: Memory, payload: Payload, use: "Use") -> None:
    id = payload.optional("tool_use_id") or entries.timed_use(
        payload.session, payload.at.isoformat()
    )
    subagent = entries.subagent(payload.optional("agent_id"), payload.optional("agent_type"))
    source = entries.deed(_AGENT, subagent)
    source.update(session=payload.session, at=payload.at)
    action = memory.journal.act(
        use.text, tool=use.tool, outcome=use.own_outcome, id=entries.of_action(_AGENT, id), **source
    )
    if use.output and action.state != "forgotten":
        memory.journal.result(
            action, use.output, outcome=use.outcome, id=entries.of_result(_AGENT, id), **source
        )


def _numbered_turn(memory: Memory, session: str, role: str, text: str) -> str:
    """Without a prompt's id, the same words are a repeat only if nothing was said in between."""
    last: StoredMessage | None = None
    for earlier in count():
        try:
            last = memory.get(
                entries.of_message(_AGENT, role, text, entries.numbered_turn(session, earlier))
            )
        except NotFoundError:
            break
    if last and memory.messages(session=session, kind="message", since=last.at).items == [last]:
        earlier -= 1
    return entries.numbered_turn(session, earlier)


# MERGED integrations/claude_code/views: Since when the agent has its session in view: from the start, or from the last compaction.

_KEPT_FOR = 30 * 86_400  # seconds, which is how long Claude Code keeps a session


def begin(session: str) -> None:
    mark = _mark(session)
    try:
        mark.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        mark.parent.mkdir(mode=0o700, exist_ok=True)
        mark.touch(0o600)
        for other in mark.parent.iterdir():
            if time.time() - _written(other) > _KEPT_FOR:
                other.unlink(missing_ok=True)
    except OSError as error:
        logging.getLogger("bethink").warning("The session's start could not be noted. %s", error)


def began(session: str) -> float:
    """A timestamp. Where no start was noted, nothing is taken to be in view."""
    return _written(_mark(session))


def _mark(session: str) -> Path:
    name = hashlib.sha256(session.encode(errors="replace")).hexdigest()[:24]
    return settings.state_folder() / "sessions" / name


def _written(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return math.inf


# MERGED integrations/claude_code/events: What is done at each event. A handler yields its context, and may later yield a better one.
#
# What a prompt does not need is imported where it is used.

_SLICE = 8  # messages that are read and embedded while the agent waits
_BATCH, _BATCHES = 32, 30  # and in the background, where every reply starts another such run
_FOR_THE_PROMPT = 1.5  # seconds for which recall waits for the prompt to be stored
_FOR_A_SLICE, _FOR_A_BATCH, _FOR_A_DOWNLOAD = 1, 30, 600  # seconds


@dataclass(frozen=True)
class Hook:
    payload: Payload
    store: str | None
    encoder: str | None
    allow: Callable[[float], None]
    """Has the watchdog wait so many seconds from now."""
    on_stored: Callable[[], None] = lambda: None
    """Tells the watchdog that the prompt is in the store."""

    def run(self) -> Iterator[str]:
        match self.payload.event:
            case "SessionStart":
                yield from self._resume()
            case "UserPromptSubmit":
                yield from self._answer_prompt()
            case _:
                self.record()

    def record(self) -> None:
        """Store what the event brings, and recall nothing."""
        match self.payload.event:
            case "UserPromptSubmit" if prompt := self._prompt():
                with self._open() as memory:
                    self._record_prompt(memory, prompt)
            case "PostToolUse" | "PostToolUseFailure":
                self._record_use()
            case "Stop":
                self._record_reply()

    def settle(self) -> None:
        """In the background: fetch the encoder if it is missing, and work off a backlog."""
        self.allow(_FOR_A_DOWNLOAD)
        with self._open(chosen(self.encoder)) as memory:
            for _ in range(_BATCHES):
                if not _catch_up(memory, _statuses(memory), _BATCH):
                    break
                self.allow(_FOR_A_BATCH)

    def _resume(self) -> Iterator[str]:
        if self.payload.optional("source") != "resume":
            begin(self.payload.session)
        with self._open() as memory:
            yield context.at_the_start(memory)
            if _catch_up(memory, _statuses(memory), _BATCH):
                yield context.at_the_start(memory)

    def _prompt(self) -> entries.Prompt | None:
        prompt = entries.read(self.payload.required("prompt"), self.payload.optional("source"))
        return None if self.payload.optional("agent_id") else prompt

    def _record_prompt(self, memory: Memory, prompt: entries.Prompt) -> None:
        kept_in = memory.scoped(PERSONAL_SCOPE) if prompt.is_personal else memory
        message(kept_in, self.payload, "user", prompt.text)
        self.on_stored()

    def _answer_prompt(self) -> Iterator[str]:
        """Store the prompt first, since recall is what may run out of time.

        What writes is done in a thread, so that a locked store still gives a context.
        """
        if (prompt := self._prompt()) is None or not context.has_a_subject(prompt.text):
            self.record()
            return
        encoder, pool = without_download(self.encoder), ThreadPoolExecutor(1)
        with self._open(encoder) as memory:
            stored, slices = pool.submit(self._record_prompt, memory, prompt), []
            try:
                wait([stored], _FOR_THE_PROMPT)
                statuses = [internal.advance(each, 0) for each in _scopes(memory)]  # takes it up
                # The prompt's own jobs, to extract it and to embed it, come last and can wait.
                jobs_each = 2 if encoder else 1
                earlier = math.ceil(sum(status.pending for status in statuses) / jobs_each) - 1
                if stored.done() and earlier > 0:
                    slices.append(pool.submit(_catch_up, memory, statuses, min(earlier, _SLICE)))
                    wait(slices, _FOR_A_SLICE)
                sound = encoder.sound() if encoder else None
                yield context.for_prompt(
                    memory, prompt.text, sound, self._is_in_view, said_at=self.payload.at
                )
            finally:
                stored.result()
            for done in wait(slices, 0).done:
                done.result()

    def _is_in_view(self, hit: Hit) -> bool:
        session = self.payload.session
        return hit.session == session and hit.at.timestamp() > began(session)

    def _record_use(self) -> None:
        from bethink.transfer.agent_logs import tools

        payload, fields = self.payload, self.payload.fields
        answer = tools.Answer(
            fields.get("tool_response"),
            payload.optional("error"),
            has_failed=payload.event == "PostToolUseFailure",
            is_interrupted=bool(fields.get("is_interrupt")),
        )
        top = projects.top(payload.folder, payload.project)
        if use := tools.read(payload.required("tool_name"), fields.get("tool_input"), answer, top):
            with self._open() as memory:
                record_tool_use(memory, payload, use)

    def _record_reply(self) -> None:
        if "last_assistant_message" in self.payload.fields:
            reply = self.payload.optional("last_assistant_message").strip()
        else:
            from bethink.integrations.claude_code import payloads

            reply = payloads.last_reply(self.payload.optional("transcript_path"))
        if reply:
            with self._open() as memory:
                message(memory, self.payload, "assistant", reply)

    def _open(self, encoder: Encoder | str | None = None) -> Memory:
        return Memory(
            self.store,
            scope=os.environ.get("BETHINK_SCOPE") or projects.keep_scope(self.payload.project),
            encoder=encoder,
            count_tokens=context.count_tokens,
            timezone=self.payload.at.tzinfo or "UTC",
        )


def _scopes(memory: Memory) -> tuple[Memory, Memory]:
    return memory.scoped(PERSONAL_SCOPE), memory


def _statuses(memory: Memory) -> list[Status]:
    return [each.status() for each in _scopes(memory)]


def _catch_up(memory: Memory, statuses: Iterable[Status], limit: int) -> bool:
    """Do a slice of the pending work. Says whether that got anything done."""
    behind = [(memory.scoped(each.scope), each.pending) for each in statuses if each.pending]
    return sum(pending - internal.advance(each, limit).pending for each, pending in behind) > 0

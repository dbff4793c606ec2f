"""Handle each of Claude Code's events: record prompts, replies and tool calls, and recall.

Message ids are derived from the payload, so handling the same payload twice stores it once. Every
prompt pays for this module's imports, so whatever a prompt does not need is imported where it is
used.
"""

import hashlib
import logging
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from bethink import Encoder, Hit, Memory, NotFoundError, Status, StoredMessage, settings
from bethink.integrations.claude_code import context
from bethink.integrations.claude_code.encoder import preload_encoder, resolve_encoder_name
from bethink.integrations.claude_code.payloads import HookPayload, read_last_reply
from bethink.memory import internal
from bethink.settings import PERSONAL_SCOPE
from bethink.transfer.agent_logs import entries, projects

if TYPE_CHECKING:
    from bethink.transfer.agent_logs.tools import ToolUse

_AGENT = entries.CLAUDE_CODE

# While the user waits for a prompt, only a few pending messages are embedded. None is extracted,
# because loading the reader would take longer than all the rest.
_MAX_FOREGROUND_MESSAGES = 8
_FOREGROUND_JOBS_WAIT_SECONDS = 1
_STORE_PROMPT_WAIT_SECONDS = 1.5

# A background run need not finish the backlog, because every reply starts another.
_BATCH_MESSAGES = 32
_MAX_BATCHES = 30
_BATCH_TIMEOUT_SECONDS = 30
_DOWNLOAD_TIMEOUT_SECONDS = 600

_MAX_SESSION_AGE_SECONDS = 30 * 86_400  # This is how long Claude Code keeps a session.


@dataclass(frozen=True)
class HookEventHandler:
    """Handles one event from Claude Code."""

    payload: HookPayload
    store: str | None
    encoder: str | None
    set_timeout: Callable[[float], None]
    """Tells the watchdog to wait this many seconds from now."""
    on_prompt_stored: Callable[[], None] = lambda: None
    """Tells the watchdog that the prompt is in the store."""

    def run(self) -> Iterator[str]:
        """Handle the event, and yield any context for Claude.

        A later context replaces an earlier one. Yielding early leaves the watchdog something to
        print if the rest of the work runs out of time.
        """
        match self.payload.event:
            case "SessionStart":
                yield from self._handle_session_start()
            case "UserPromptSubmit":
                yield from self._handle_prompt()
            case _:
                self.record()

    def record(self) -> None:
        """Store the event's prompt, tool call or reply, without recalling anything."""
        match self.payload.event:
            case "UserPromptSubmit" if prompt := self._user_prompt():
                with self._open_memory() as memory:
                    self._record_prompt(memory, prompt)
            case "PostToolUse" | "PostToolUseFailure":
                self._record_tool_call()
            case "Stop":
                self._record_reply()

    def settle(self) -> None:
        """Download the encoder if it is missing, and do pending jobs. This is a background hook."""
        self.set_timeout(_DOWNLOAD_TIMEOUT_SECONDS)
        with self._open_memory(resolve_encoder_name(self.encoder)) as memory:
            for _ in range(_MAX_BATCHES):
                if not _run_pending_jobs(memory, _statuses(memory), _BATCH_MESSAGES):
                    break
                self.set_timeout(_BATCH_TIMEOUT_SECONDS)

    def _handle_session_start(self) -> Iterator[str]:
        if self.payload.get_text("source") != "resume":  # A resumed session keeps its conversation.
            mark_conversation_start(self.payload.session)
        with self._open_memory() as memory:
            yield context.for_session_start(memory)
            if _run_pending_jobs(memory, _statuses(memory), _BATCH_MESSAGES):
                yield context.for_session_start(memory)

    def _handle_prompt(self) -> Iterator[str]:
        """Store the prompt, then yield a context for it.

        Storing comes first, because recall is what may run out of time. Writes happen in another
        thread, so that a locked store still gives a context.
        """
        prompt = self._user_prompt()
        if prompt is None or not context.has_subject(prompt.text):
            self.record()
            return
        encoder, writer = preload_encoder(self.encoder), ThreadPoolExecutor(1)
        with self._open_memory(encoder) as memory:
            storing = writer.submit(self._record_prompt, memory, prompt)
            catching_up: Future[None] | None = None
            try:
                wait([storing], _STORE_PROMPT_WAIT_SECONDS)
                # Embedding no messages does no jobs, but makes each scope adopt the encoder.
                pending = [internal.embed_pending(scope, 0) for scope in _both_scopes(memory)]
                backlog = sum(pending) - 1  # The prompt's own job is last, and can wait.
                if storing.done() and backlog > 0:
                    limit = min(backlog, _MAX_FOREGROUND_MESSAGES)
                    catching_up = writer.submit(_embed_pending, memory, limit)
                    wait([catching_up], _FOREGROUND_JOBS_WAIT_SECONDS)
                model = encoder.wait_for_model() if encoder else None
                yield context.for_prompt(
                    memory, prompt.text, model, self._is_in_view, said_at=self.payload.at
                )
            finally:
                storing.result()
            if catching_up and catching_up.done():
                catching_up.result()  # Raise its error, if it had one.

    def _user_prompt(self) -> entries.UserPrompt | None:
        """Return the user's own words, or None if Claude Code or an agent wrote the prompt."""
        prompt = entries.parse_user_prompt(
            self.payload.require_text("prompt"), self.payload.get_text("source")
        )
        return None if self.payload.get_text("agent_id") else prompt

    def _is_in_view(self, hit: Hit) -> bool:
        """Return whether a hit is from the part of this session that the agent can still see."""
        session = self.payload.session
        return hit.session == session and hit.at.timestamp() > conversation_start(session)

    def _record_prompt(self, memory: Memory, prompt: entries.UserPrompt) -> None:
        target = memory.scoped(PERSONAL_SCOPE) if prompt.is_personal else memory
        _store_message(target, self.payload, "user", prompt.text)
        self.on_prompt_stored()

    def _record_tool_call(self) -> None:
        from bethink.transfer.agent_logs import tools

        payload, fields = self.payload, self.payload.fields
        response = tools.ToolResponse(
            fields.get("tool_response"),
            payload.get_text("error"),
            has_failed=payload.event == "PostToolUseFailure",
            is_interrupted=bool(fields.get("is_interrupt")),
        )
        root = projects.path_prefix(payload.folder, payload.project)
        tool = payload.require_text("tool_name")
        if call := tools.summarise_tool_use(tool, fields.get("tool_input"), response, root):
            with self._open_memory() as memory:
                _store_tool_call(memory, payload, call)

    def _record_reply(self) -> None:
        if "last_assistant_message" in self.payload.fields:
            reply = self.payload.get_text("last_assistant_message").strip()
        else:
            reply = read_last_reply(self.payload.get_text("transcript_path"))
        if reply:
            with self._open_memory() as memory:
                _store_message(memory, self.payload, "assistant", reply)

    def _open_memory(self, encoder: Encoder | str | None = None) -> Memory:
        return Memory(
            self.store,
            scope=os.environ.get("BETHINK_SCOPE")
            or projects.pin_project_scope(self.payload.project),
            encoder=encoder,
            count_tokens=context.count_tokens,
            timezone=self.payload.at.tzinfo or "UTC",
        )


def mark_conversation_start(session: str) -> None:
    """Note that the agent can see its session only from now on, as after a start or a compaction.

    The note is the modification time of an empty file. Those of expired sessions are deleted.
    """
    marker = _marker_path(session)
    try:
        marker.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        marker.parent.mkdir(mode=0o700, exist_ok=True)
        marker.touch(0o600)
        for other in marker.parent.iterdir():
            if time.time() - _mtime_or_infinity(other) > _MAX_SESSION_AGE_SECONDS:
                other.unlink(missing_ok=True)
    except OSError as error:
        logging.getLogger("bethink").warning("The session's start could not be saved. %s", error)


def conversation_start(session: str) -> float:
    """Return the timestamp from which the agent can see its session.

    If none was marked, it is infinity, so that no message counts as being in view.
    """
    return _mtime_or_infinity(_marker_path(session))


def _marker_path(session: str) -> Path:
    name = hashlib.sha256(session.encode(errors="replace")).hexdigest()[:24]
    return settings.state_folder() / "sessions" / name


def _mtime_or_infinity(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return math.inf


def _store_message(memory: Memory, payload: HookPayload, role: str, text: str) -> None:
    turn = payload.get_text("prompt_id") or _infer_turn_id(memory, payload.session, role, text)
    memory.add(
        **entries.message_fields(_AGENT, role, text, turn), session=payload.session, at=payload.at
    )


def _infer_turn_id(memory: Memory, session: str, role: str, text: str) -> str:
    """Return an id for a turn that Claude Code gave none, from how often its text occurred before.

    The same text counts as the same turn only if nothing else was said in between.
    """
    last: StoredMessage | None = None
    for repeats in count():
        turn = entries.numbered_turn_id(session, repeats)
        try:
            last = memory.get(entries.message_id(_AGENT, role, text, turn))
        except NotFoundError:
            break
    if last and memory.messages(session=session, kind="message", since=last.at).items == [last]:
        repeats -= 1
    return entries.numbered_turn_id(session, repeats)


def _store_tool_call(memory: Memory, payload: HookPayload, call: "ToolUse") -> None:
    """Record a tool call in the journal as an action, and its output as the action's result."""
    id = payload.get_text("tool_use_id") or entries.fallback_tool_use_id(
        payload.session, payload.at.isoformat()
    )
    subagent = entries.subagent_metadata(
        payload.get_text("agent_id"), payload.get_text("agent_type")
    )
    source = entries.tool_use_fields(_AGENT, subagent)
    source.update(session=payload.session, at=payload.at)
    action = memory.journal.act(
        call.text,
        tool=call.tool,
        outcome=call.action_outcome,
        id=entries.action_id(_AGENT, id),
        **source,
    )
    if call.output and action.state != "forgotten":
        memory.journal.result(
            action, call.output, outcome=call.outcome, id=entries.result_id(_AGENT, id), **source
        )


def _both_scopes(memory: Memory) -> tuple[Memory, Memory]:
    """Return the personal scope and the project's, which are the two that the hooks read."""
    return memory.scoped(PERSONAL_SCOPE), memory


def _statuses(memory: Memory) -> list[Status]:
    return [scope.status() for scope in _both_scopes(memory)]


def _embed_pending(memory: Memory, limit: int) -> None:
    for scope in _both_scopes(memory):
        internal.embed_pending(scope, limit)


def _run_pending_jobs(memory: Memory, statuses: Iterable[Status], limit: int) -> bool:
    """Do the jobs of up to `limit` messages in each scope. Return whether the backlog shrank."""
    finished = 0
    for status in statuses:
        if status.pending:
            remaining = internal.do_local_work(memory.scoped(status.scope), limit).pending
            finished += status.pending - remaining
    return finished > 0

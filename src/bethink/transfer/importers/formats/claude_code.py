"""Import Claude Code's transcripts, and the JSON that `claude -p` prints.

A transcript gives the user's role to much that the user never typed, such as tool results,
summaries and hook output. Only the user's own words are imported as prompts.
"""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date
from functools import partial
from typing import NamedTuple

from bethink.storage.db.scratch import Scratch
from bethink.storage.ledger import validation
from bethink.transfer.agent_logs import entries
from bethink.transfer.agent_logs.entries import UserPrompt
from bethink.transfer.agent_logs.tools import ToolResponse
from bethink.transfer.importers import transcripts
from bethink.transfer.importers.files import File
from bethink.transfer.importers.transcripts import (
    INSERTED_PROMPT,
    AgentThread,
    ToolCall,
    TranscriptRecord,
    TranscriptRecorder,
)
from bethink.transfer.importers.turns import Found, LeftOut, field, fingerprint, optional

NAME = "Claude Code"

_AUTOMATIC_FLAGS = ("isMeta", "isCompactSummary", "isVisibleInTranscriptOnly", "isSynthetic")
_HUMAN_ORIGINS = ("", "human", "user", "cli", "sdk")
# Hooks never receive this text, and older versions do not flag it.
_GENERATED_TEXT = re.compile(
    r"\s*(?:<(?:command-\w+|[\w-]+-hook|tick)>|\[Request interrupted by user"
    r"|Caveat: The messages below were generated|\w+ hook feedback:"
    r"|This session is being continued from a previous conversation"
    r"|Base directory for this skill:)"
)
_MEMORY_MARKS = re.compile("</?user-memory-input>")
_MAX_QUEUED = 100

_BOOKKEEPING = {
    "summary": "leafUuid",
    "file-history-snapshot": "messageId",
    "queue-operation": "operation",
    "permission-mode": "permissionMode",
}
"""Record types that may fill the start of a file, each with a field that identifies it."""
_FIRST_VERSION_WITH_HOOK_PROMPT_IDS = (2, 1, 196)
_COPYING_AGENTS = ("acompact-", "aprompt_suggestion-")
_INTERRUPTION_PREFIXES = ("[Request interrupted by user", "The user doesn't want to")
_TOOL_USE_ID = re.compile(r"[!-~]{1,200}")


def recognises(file: File) -> bool:
    """Return whether any of the file's first records is one of Claude Code's."""
    return any(map(_is_transcript_record, transcripts.first_transcript_records(file)))


def read(file: File) -> Iterator[Found]:
    """Yield the transcript's prompts, replies, tool calls and results."""
    session = next(filter(None, map(_session_id, transcripts.first_transcript_records(file))), "")
    return transcripts.read_transcript(file, partial(_ClaudeCodeParser, session))


def _is_transcript_record(record: TranscriptRecord) -> bool:
    kind = optional(record, "type", str)
    if kind in ("user", "human", "assistant") and "content" in optional(record, "message", dict):
        return True
    if kind == "system" and "subtype" in record and _session_id(record):
        return True
    return _BOOKKEEPING.get(kind) in record or {"isSidechain", "parentUuid"} <= record.keys()


class _HeldReply(NamedTuple):
    """A reply that is held back, in case a longer version of it follows."""

    message_id: str
    """The id that all its streamed versions share."""
    text: str
    record: TranscriptRecord
    at: date | None


class _ClaudeCodeParser:
    """The `TranscriptParser` for Claude Code."""

    def __init__(self, session: str, scratch_file: Scratch) -> None:
        self.recorder = TranscriptRecorder(entries.CLAUDE_CODE, scratch_file)
        self._scratch, self._queue = scratch_file, _PromptQueue()
        self._thread, self._projects = AgentThread(session), dict[str, str]()
        self._prompt_id = ""
        self._reply: _HeldReply | None = None
        self._last_numbered: dict[bool, tuple[object, int]] = {}
        """The last numbered message and its number, by whether it was personal."""

    def parse_record(self, record: TranscriptRecord) -> Iterator[Found]:
        """Yield the turns that this record completes."""
        kind = "user" if record.get("type") == "human" else record.get("type")
        attached = optional(record, "attachment", dict)
        if kind == "queue-operation":
            self._queue.apply_operation(record)
        is_queued = attached.get("type") == "queued_command"
        if not is_queued and kind not in ("user", "assistant", "tool_use", "tool_result"):
            if "cwd" in record:
                self._projects.setdefault(_session_id(record), optional(record, "cwd", str))
            return self.recorder.note_time(record.get("timestamp"))
        if not self._continues_reply(record):
            yield from self._flush_reply()
        self._update_thread(record)
        if self._thread.subagent.startswith(_COPYING_AGENTS):
            yield LeftOut("copies that Claude Code made to summarise or suggest")
        elif is_queued:
            yield from self._record_prompt(record, attached, attached.get("prompt"))
        elif kind == "assistant":
            yield from self._parse_assistant_record(record, _message_content(record))
        elif kind == "user":
            yield from self._parse_user_record(record, _message_content(record))
        elif kind == "tool_use":
            yield from self._record_call(record, record, 0)
        else:
            yield from self._record_response(record, record.get("output"))

    def finish(self) -> Iterator[Found]:
        """Yield the last reply, and the calls that never got a response."""
        yield from self._flush_reply()
        yield from self.recorder.flush_pending()

    def _update_thread(self, record: TranscriptRecord) -> None:
        """Note the record's session, subagent, folder, time and prompt id."""
        session = _session_id(record) or self._thread.session or fingerprint(record)
        agent = optional(record, "agentId", str) or optional(record, "parent_tool_use_id", str)
        agent = agent or ("sidechain" if record.get("isSidechain") else "")
        kind = optional(record, "attributionAgent", str) if agent else ""
        folder = self.recorder.folder = optional(record, "cwd", str)
        project = self._projects[session] = self._projects.get(session) or folder
        names = (validation.check_name("name", each) for each in (session, agent, kind))
        if session != self._thread.session:
            self._prompt_id = ""
        self._thread = AgentThread(next(names), project, *names)
        self.recorder.note_time(record.get("timestamp"))
        if not agent and not _hooks_get_prompt_ids(record):
            self._prompt_id = ""
        elif not agent:
            self._prompt_id = optional(record, "promptId", str) or self._prompt_id

    def _parse_user_record(self, record: TranscriptRecord, content: object) -> Iterator[Found]:
        results = [
            each
            for each in transcripts.content_blocks(content)
            if each.get("type") == "tool_result"
        ]
        full_response = record.get("toolUseResult") or record.get("tool_use_result")
        for result in results:
            yield from self._record_response(result, full_response if len(results) == 1 else None)
        if not results:
            if not self._thread.subagent and not record.get("isMeta"):
                yield from self.recorder.flush_pending()
            yield from self._record_prompt(record, record, content)

    def _record_prompt(
        self, record: TranscriptRecord, flagged: TranscriptRecord, content: object
    ) -> Iterator[Found]:
        self._queue.discard(content)
        if (prompt := _parse_prompt(flagged, content)) is None:
            yield (
                INSERTED_PROMPT
                if transcripts.content_texts(content)
                else LeftOut("messages without text")
            )
        elif self._thread.subagent:  # A subagent's prompt is written by an agent, not by the user.
            yield from self._record_message(record, "assistant", prompt.text)
        else:
            yield from self._record_message(record, "user", prompt.text, prompt.is_personal)

    def _parse_assistant_record(self, record: TranscriptRecord, content: object) -> Iterator[Found]:
        unwritten = [] if self._thread.subagent else self._queue.pop_unwritten()
        for queued in unwritten:
            self.recorder.note_time(queued.get("timestamp"))
            if prompt := _parse_prompt(queued, queued.get("content")):
                yield from self._record_message(queued, "user", prompt.text, prompt.is_personal)
        self.recorder.note_time(record.get("timestamp"))
        message = optional(record, "message", dict)
        if record.get("isApiErrorMessage") or message.get("model") == "<synthetic>":
            yield LeftOut("API errors and other notices")
        elif text := "\n".join(transcripts.content_texts(content)).strip():
            self._reply = _HeldReply(optional(message, "id", str), text, record, self.recorder.at)
        for position, block in enumerate(transcripts.content_blocks(content)):
            if block.get("type") == "tool_use":
                yield from self._flush_reply()
                yield from self._record_call(record, block, position)

    def _continues_reply(self, record: TranscriptRecord) -> bool:
        """Return whether the record extends the held reply, which is rewritten as it streams in."""
        message, held = optional(record, "message", dict), self._reply
        if held is None or not held.message_id or message.get("id") != held.message_id:
            return False
        return (
            "\n".join(transcripts.content_texts(message.get("content")))
            .strip()
            .startswith(held.text)
        )

    def _flush_reply(self) -> Iterator[Found]:
        held, self._reply = self._reply, None
        if held:
            later, self.recorder.at = self.recorder.at, held.at
            yield from self._record_message(held.record, "assistant", held.text)
            self.recorder.at = later

    def _record_message(
        self, record: TranscriptRecord, role: str, text: str, is_personal: bool = False
    ) -> Iterator[Found]:
        thread, origin = self._thread, (record.get("uuid"), record.get("timestamp"))
        if record.get("uuid") and self._scratch.increment(("record", repr(origin), role, text)) > 1:
            return  # A resumed session may write its records again.
        # No hook records a subagent's words, and they must not take the id of the main agent's.
        if thread.subagent:
            turn = self._numbered_turn(
                f"{thread.session}/{thread.subagent}", role, text, is_personal
            )
        else:
            turn = self._prompt_id or self._numbered_turn(thread.session, role, text, is_personal)
        yield from self.recorder.add_message(thread, role, text, turn, is_personal=is_personal)

    def _numbered_turn(self, session: str, role: str, text: str, is_personal: bool) -> str:
        """Return a turn id for a message with no prompt id, counting as the hooks do.

        The same words are the same message if nothing else was said in between.
        """
        words = (session, role, text, is_personal)
        last, earlier = self._last_numbered.get(is_personal, (None, 0))
        if words != last:
            earlier = self._scratch.increment(words) - 1
            self._last_numbered[is_personal] = words, earlier
        return entries.numbered_turn_id(session, earlier)

    def _record_call(
        self, record: TranscriptRecord, block: TranscriptRecord, position: int
    ) -> Iterator[Found]:
        call = ToolCall(
            optional(block, "id", str), field(block, "name", str), optional(block, "input", dict)
        )
        key = call.id
        if not _TOOL_USE_ID.fullmatch(call.id):
            written = (record.get("uuid"), record.get("timestamp"), position, block)
            call = replace(call, id=fingerprint(self._thread.session, *written))
        yield from self.recorder.add_call(self._thread, key or call.id, call)

    def _record_response(self, block: TranscriptRecord, full_response: object) -> Iterator[Found]:
        """Record the response to a tool call.

        `full_response` is what a hook receives, and `block` has the part that Claude was shown.
        """
        key = optional(block, "tool_use_id", str) or self.recorder.first_pending_key()
        answer = ToolResponse(full_response or block.get("content"))
        if block.get("is_error"):
            error = "\n".join(transcripts.content_texts(block.get("content")))
            answer = ToolResponse(
                None,
                error,
                has_failed=True,
                is_interrupted=error.startswith(_INTERRUPTION_PREFIXES),
            )
        yield from self.recorder.add_response(key, answer)


def _parse_prompt(record: TranscriptRecord, content: object) -> UserPrompt | None:
    """Return the user's own words in a record, or None if it has none.

    `record` is a user record, or the attachment that holds a queued prompt.
    """
    if (
        any(map(record.get, _AUTOMATIC_FLAGS))
        or optional(record.get("origin"), "kind", str) not in _HUMAN_ORIGINS
        or record.get("promptSource") == "system"
        or record.get("commandMode") not in (None, "prompt")
    ):
        return None
    typed = (text for text in transcripts.content_texts(content) if not _GENERATED_TEXT.match(text))
    return entries.parse_user_prompt(_MEMORY_MARKS.sub("", "\n".join(typed)))


class _QueuedPrompt(NamedTuple):
    """A prompt in the queue, with the record that enqueued it."""

    text: str
    record: TranscriptRecord


class _PromptQueue:
    """Follows the prompts that the user types while Claude is working.

    If such a prompt joins the running turn, older versions record it only as queue operations.
    """

    def __init__(self) -> None:
        self._waiting = deque[_QueuedPrompt](maxlen=_MAX_QUEUED)
        self._joined = deque[_QueuedPrompt](maxlen=_MAX_QUEUED)

    def apply_operation(self, record: TranscriptRecord) -> None:
        """Update the queue from a "queue-operation" record."""
        text, operation = _content_text(record.get("content")), record.get("operation")
        if operation == "enqueue":
            self._waiting.append(_QueuedPrompt(text, record))
        elif operation == "popAll":  # The user took the prompts back into the editor.
            self._waiting.clear()
        elif queued := next((each for each in self._waiting if text in ("", each.text)), None):
            self._waiting.remove(queued)
            if operation == "remove":
                self._joined.append(queued)

    def discard(self, content: object) -> None:
        """Drop a prompt that has a record of its own, which says more about who sent it."""
        text = _content_text(content)
        for queue in (self._joined, self._waiting):
            if queued := next((each for each in queue if each.text == text), None):
                queue.remove(queued)
                return

    def pop_unwritten(self) -> list[TranscriptRecord]:
        """Remove and return the prompts that joined the turn but have no record of their own.

        Call this when Claude next speaks, because by then it has received them.
        """
        records = [each.record for each in self._joined]
        self._joined.clear()
        return records


def _content_text(content: object) -> str:
    return "\n".join(transcripts.content_texts(content)).strip()


def _session_id(record: TranscriptRecord) -> str:
    """Return the record's session. A record that a fork copied stays in its original session."""
    forked = optional(record.get("forkedFrom"), "sessionId", str)
    own = optional(record, "sessionId", str) or optional(record, "session_id", str)
    return str(forked or own)


def _message_content(record: TranscriptRecord) -> object:
    message = field(record, "message", Mapping)
    return (
        message["content"]
        if isinstance(message.get("content"), str)
        else field(message, "content", list)
    )


def _hooks_get_prompt_ids(record: TranscriptRecord) -> bool:
    """Return whether this version passes prompt ids to hooks. Transcripts had them earlier."""
    version = re.match(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})", optional(record, "version", str))
    return not version or tuple(map(int, version.groups())) >= _FIRST_VERSION_WITH_HOOK_PROMPT_IDS

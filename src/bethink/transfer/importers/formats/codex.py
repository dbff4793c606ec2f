"""Import Codex's transcripts, which it calls rollouts.

A rollout may hold each message up to three times, once for the model and twice for the screen, and
a forked rollout begins with a newly dated copy of its parent. Each message is imported once. Tool
calls are translated into the terms of `agent_logs.tools`, which decides what is stored.
"""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, date
from typing import NamedTuple

from bethink.nlp.dates import timestamps
from bethink.storage.db.scratch import Scratch
from bethink.storage.ledger import validation
from bethink.transfer.agent_logs import entries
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

NAME = "Codex"

_ENVELOPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_MESSAGE_EVENTS = {"user_message": "user", "agent_message": "assistant"}
_MESSAGE_ITEMS = {"UserMessage": "user", "AgentMessage": "assistant", "Plan": "assistant"}

_COMPLETION_EVENTS = {
    **dict.fromkeys(["exec_command_end", "CommandExecution"], "exec_command"),
    **dict.fromkeys(["patch_apply_end", "FileChange"], "apply_patch"),
    **dict.fromkeys(["mcp_tool_call_end", "McpToolCall"], "mcp"),
}
"""Events that report a whole call, with its tool. A call made by a script has no other record."""

_SHELLS = ("shell", "shell_command", "exec_command", "local_shell", "container.exec")
_TAKES_A_SCRIPT = re.compile(r"-l?c|-command|/c", re.IGNORECASE)
_PATCHED_PATH = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)", re.MULTILINE)
_HEADING = re.compile(
    r"(?:(?:Chunk ID|Wall time|Exit code|Process \w+|Original token|Total output).*\n)+Output:\n?"
)
_STATUS = re.compile(r"(?:Exit code:|Process exited with code) (-?\d{1,10})")
_FAILED = re.compile(r"apply_patch verification failed|(?:failed|error)\b|exec\w* (?:error|failed)")
_INTERRUPTED = re.compile(r"aborted|Wall time: .*\naborted|.{0,40}rejected by user")

_TIMED_ID = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7[0-9a-f]{3}-")  # A version 7 UUID
_MAX_COPY_PAUSE_SECONDS = 1
_HOUSEKEEPING_SUBAGENTS = ("compact", "memory_consolidation", "guardian")
"""Subagents to which Codex shows a whole conversation for its own purposes."""
_INSERTED_TEXT = re.compile(
    r"\s*(?:<(?:\w+_(?:context|instructions|notification)|skill|turn_aborted|user_shell_command"
    r"|user_action|hook_prompt)[\s>]|# AGENTS\.md instructions"
    r"|Warning: (?:apply_patch was requested|The maximum number of unified"
    r"|Your account was flagged)"
    r"|Another language model started to solve|You were originally given instructions from a user)"
)
# Each version adds more such tags, but only to the text that is written for the model.
_WRAPPED = re.compile(r"\s*<([a-z]+[_ ]\w+)[\s>].*</\1>\s*", re.DOTALL)
_IMAGE_MARK = re.compile(r"<image(?: name=.*)?>|</image>")
_EDITORS_PREFACE = re.compile(r"\A\s*# .*?^## My request(?: for Codex)?:", re.DOTALL | re.MULTILINE)
_REPLY_MARKS = re.compile(r"<oai-mem-citation>.*", re.DOTALL)
_PLAN = re.compile(r"<proposed_plan>(.*)</proposed_plan>", re.DOTALL)
_FOLDER = re.compile(r"(?:<cwd>|Current working directory: )([^<\n]+)")


def recognises(file: File) -> bool:
    """Return whether any of the file's first records is one of Codex's."""
    return any(map(_is_rollout_record, transcripts.first_transcript_records(file)))


def read(file: File) -> Iterator[Found]:
    """Yield the rollout's prompts, replies, tool calls and results."""
    if _is_history_record(file.first):
        return (LeftOut("copies of prompts in Codex's history") for _ in file.lines())
    return transcripts.read_transcript(file, _CodexParser)


def _is_rollout_record(record: TranscriptRecord) -> bool:
    is_enveloped = record.get("type") in _ENVELOPES and isinstance(record.get("payload"), Mapping)
    is_bare = record.get("record_type") == "state" or _is_bare_metadata(record)
    return is_enveloped or is_bare or _is_whole_rollout(record) or _is_history_record(record)


def _is_whole_rollout(record: TranscriptRecord) -> bool:
    """Return whether the record is a whole session, as the first versions wrote it."""
    has_items = isinstance(record.get("items"), list)
    return has_items and _is_bare_metadata(optional(record, "session", dict))


def _is_bare_metadata(record: TranscriptRecord) -> bool:
    """Return whether the record is a session's metadata with no envelope, as in old rollouts."""
    keys = record.keys()
    has_settings = not keys.isdisjoint({"instructions", "git"})
    is_a_message = not keys.isdisjoint({"type", "role", "text"})
    return has_settings and {"id", "timestamp"} <= keys and not is_a_message


def _is_history_record(record: TranscriptRecord) -> bool:
    """Return whether the record is from history.jsonl.

    That file repeats the prompts of every rollout, and would otherwise pass for plain messages.
    """
    is_a_uuid = re.fullmatch(r"[0-9a-f-]{36}", optional(record, "session_id", str))
    return bool(is_a_uuid) and record.keys() == {"session_id", "ts", "text"}


class _CodexParser:
    """The `TranscriptParser` for Codex."""

    def __init__(self, scratch_file: Scratch) -> None:
        self.recorder = TranscriptRecorder(entries.CODEX, scratch_file)
        self._scratch, self._threads = scratch_file, _ForkTracker()

    def parse_record(self, record: TranscriptRecord) -> Iterator[Found]:
        """Yield the turns that this record completes."""
        if _is_whole_rollout(record):
            meta = record["session"]
            envelope = {"type": "session_meta", "timestamp": meta.get("timestamp"), "payload": meta}
            for each in (envelope, *transcripts.content_blocks(record["items"])):
                yield from self._parse_line(each)
        else:
            yield from self._parse_line(record)

    def _parse_line(self, record: TranscriptRecord) -> Iterator[Found]:
        self.recorder.note_time(record.get("timestamp"))
        kind = record.get("type")
        payload = field(record, "payload", Mapping) if kind in _ENVELOPES else record
        if kind == "session_meta" or _is_bare_metadata(record):
            return self._threads.begin(payload, self.recorder.at)
        self._threads.note_record(record, self.recorder.at)
        self._threads.note_turn(optional(payload, "turn_id", str))
        if kind == "turn_context":
            self.recorder.folder = optional(payload, "cwd", str)
            self._threads.note_project(self.recorder.folder)
        elif kind == "event_msg":
            yield from self._parse_event(payload)
        elif kind == "response_item" or "payload" not in record:
            yield from self._parse_item(payload)

    def finish(self) -> Iterator[Found]:
        """Yield the calls that never got a response."""
        return self.recorder.flush_pending()

    def _parse_event(self, event: TranscriptRecord) -> Iterator[Found]:
        if event.get("type") == "item_completed":
            event = field(event, "item", Mapping)
        kind = optional(event, "type", str)
        if kind in _MESSAGE_EVENTS:
            yield from self._record_speech(
                "event", _MESSAGE_EVENTS[kind], [field(event, "message", str)]
            )
        elif kind in _MESSAGE_ITEMS:
            texts = transcripts.content_texts(event.get("content") or event.get("text"))
            yield from self._record_speech("item", _MESSAGE_ITEMS[kind], texts)
        elif kind in _COMPLETION_EVENTS and not self._threads.is_only_a_copy:
            key, thread = _call_key(event), self._threads.current
            if self._scratch.increment(("call", thread.session, key)) == 1 or not key:
                call = _parse_completed_call(
                    event, thread.session, self.recorder.path_prefix(thread)
                )
                yield from self.recorder.add_call(thread, key, call)
            yield from self.recorder.add_response(
                key, _parse_completion(event, self.recorder.pending_call(key))
            )

    def _parse_item(self, item: TranscriptRecord) -> Iterator[Found]:
        kind, key = optional(item, "type", str), _call_key(item)
        thread = self._threads.current
        if kind in ("message", "") and "role" in item:
            yield from self._record_speech(
                "model", field(item, "role", str), transcripts.content_texts(item.get("content"))
            )
        elif self._threads.is_only_a_copy:
            return
        elif kind == "agent_message":  # This is a message from one agent to another.
            yield from self._record_speech(
                "model", "assistant", transcripts.content_texts(item.get("content"))
            )
        elif kind.endswith("_call"):
            self._scratch.increment(("call", thread.session, key))
            call = _parse_call(item, thread.session, self.recorder.path_prefix(thread))
            key = key or call.id
            yield from self.recorder.add_call(thread, key, call)
            # The API itself runs these, so no output follows.
            if kind in ("web_search_call", "image_generation_call"):
                yield from self.recorder.add_response(key, _parse_completion(item, call))
        elif kind.endswith("_output"):
            key = key or self.recorder.first_pending_key()
            yield from self.recorder.add_response(
                key, _parse_output(item, self.recorder.pending_call(key))
            )

    def _record_speech(self, channel: str, role: str, texts: list[str]) -> Iterator[Found]:
        self._threads.note_message()
        if self._threads.is_only_a_copy:
            yield LeftOut("copies that Codex made for a subagent")
        elif role == "assistant":
            for text in texts:
                for part in _PLAN.split(_REPLY_MARKS.sub("", text)):
                    yield from self._record_message(channel, role, part.strip())
        elif role == "user" and (
            prompt := entries.parse_user_prompt(self._typed_text(channel, texts))
        ):
            yield from self.recorder.flush_pending()
            # A subagent's prompt is written by an agent, not by the user.
            if self._threads.current.subagent:
                yield from self._record_message(channel, "assistant", prompt.text)
            else:
                yield from self._record_message(channel, role, prompt.text, prompt.is_personal)
        elif texts:
            yield INSERTED_PROMPT

    def _typed_text(self, channel: str, texts: list[str]) -> str:
        """Return what the user typed, without the text that Codex or the editor inserted."""
        typed = []
        for text in texts:
            if _INSERTED_TEXT.match(text) or (channel == "model" and _WRAPPED.fullmatch(text)):
                if text.lstrip().startswith("<environment") and (folder := _FOLDER.search(text)):
                    self._threads.note_project(folder[1].strip())
            elif not _IMAGE_MARK.fullmatch(text.strip()):
                typed.append(text)
        return _EDITORS_PREFACE.sub("", "\n".join(typed))

    def _record_message(
        self, channel: str, role: str, text: str, is_personal: bool = False
    ) -> Iterator[Found]:
        """Record a message unless another channel has had it already.

        The third "yes" in one channel is the third "yes" in another, whatever its white space.
        """
        thread = self._threads.current
        words = fingerprint(thread.session, role, "".join(text.split()), is_personal)
        earlier = self._scratch.increment((channel, words)) - 1
        if text and self._scratch.increment((words, earlier)) == 1:
            turn = entries.numbered_turn_id(thread.session, earlier)
            yield from self.recorder.add_message(thread, role, text, turn, is_personal=is_personal)


class _StartedThread(NamedTuple):
    """A thread, with the Unix time at which it began."""

    thread: AgentThread
    began: float


class _ForkTracker:
    """Tracks which thread a rollout's records belong to.

    The chain holds the file's own thread, followed by the threads that it was forked from, for as
    long as the copy of their records lasts.
    """

    def __init__(self) -> None:
        self._chain: list[_StartedThread] = []
        self._is_fresh = False
        self._last = 0.0

    @property
    def current(self) -> AgentThread:
        """The thread that the current record belongs to."""
        return self._chain[-1].thread

    @property
    def is_only_a_copy(self) -> bool:
        """Whether the current record is only a copy that was made for a subagent.

        Such records are left out, because the end of the copy is not always marked, and the
        subagent's prompt must not be taken for the user's.
        """
        own = self._chain[0].thread
        return own.subagent_kind in _HOUSEKEEPING_SUBAGENTS or bool(
            own.subagent and len(self._chain) > 1
        )

    def begin(self, meta: TranscriptRecord, at: date | None) -> None:
        """Handle a session's metadata, which starts the file's own thread or a copied one."""
        started = _StartedThread(_parse_thread(meta), _seconds(at))
        known = [each.thread.session for each in self._chain]
        if started.thread.session not in known:
            # Once something has been said, new metadata belongs to a concatenated file.
            is_copied = self._is_fresh or len(self._chain) > 1
            self._chain = [*self._chain, started] if is_copied else [started]
            self._is_fresh = True
        elif self._is_fresh:  # This describes a parent that was known only by its id.
            self._chain[known.index(started.thread.session) :] = [started]
        if self._is_fresh and (parent := _name_field(meta, "forked_from_id")):
            self._chain.append(
                _StartedThread(AgentThread(parent, self.current.project), started.began)
            )

    def note_record(self, record: TranscriptRecord, at: date | None) -> None:
        """Note a record's time. A copy is written all at once, so a pause ends it."""
        if not self._chain:
            self._chain = [_StartedThread(AgentThread(fingerprint(record)), _seconds(at))]
        now = _seconds(at)
        if now > max(self._last, self._chain[0].began) + _MAX_COPY_PAUSE_SECONDS:
            del self._chain[1:]
        self._last = now

    def note_turn(self, id: str) -> None:
        """End the copy if the turn's id, which holds its real time, is later than the fork's."""
        while len(self._chain) > 1 and 0 < _uuid_time(self._chain[-2].thread.session) <= _uuid_time(
            id
        ):
            self._chain.pop()

    def note_message(self) -> None:
        """Note that something has been said since the last metadata."""
        self._is_fresh = False

    def note_project(self, folder: str) -> None:
        """Set the current thread's project folder, unless it already has one."""
        if not self.current.project:
            thread = self.current._replace(project=folder)
            self._chain[-1] = self._chain[-1]._replace(thread=thread)


def _parse_thread(meta: TranscriptRecord) -> AgentThread:
    """Return the thread that metadata describes. A subagent's `session_id` is its parent's."""
    id = _name_field(meta, "id") or _name_field(meta, "session_id") or fingerprint(meta)
    thread, source = AgentThread(id, optional(meta, "cwd", str)), optional(meta, "source", dict)
    if "subagent" not in source and meta.get("thread_source") != "subagent":
        return thread
    kind = _name_field(source, "subagent") or _name_field(source.get("subagent"), "other")
    return thread._replace(subagent=id, subagent_kind=kind or _name_field(meta, "agent_role"))


def _name_field(record: object, key: str) -> str:
    return validation.check_name(key, optional(record, key, str))


def _uuid_time(id: str) -> int:
    """Return the milliseconds in a version 7 UUID, or 0 for any other id."""
    return int(found[1] + found[2], 16) if (found := _TIMED_ID.match(id)) else 0


def _seconds(at: date | None) -> float:
    return timestamps.to_aware_datetime(at, UTC).timestamp() if at else 0.0


def _parse_call(item: TranscriptRecord, session: str, path_prefix: str) -> ToolCall:
    """Parse a function call, a free-form call, or a call of a tool that is built into the API."""
    kind = field(item, "type", str)
    is_named = kind in ("function_call", "custom_tool_call")
    tool = field(item, "name", str) if is_named else kind.removesuffix("_call")
    given = item.get("arguments") or item.get("input") or item.get("action")
    id = fingerprint(session, _call_key(item), tool, given)
    arguments = transcripts.try_parse_json(given) if isinstance(given, str) else given
    if not isinstance(arguments, Mapping):
        arguments = {"input": given}
    namespace = optional(item, "namespace", str)
    if namespace.startswith("mcp__"):
        tool = f"{namespace.removesuffix('__')}__{tool.removeprefix('_')}"
    elif "__" in tool and not tool.startswith("mcp__"):  # The first versions left out the prefix.
        tool = f"mcp__{tool}"
    if tool in _SHELLS:
        command = arguments.get("command") or arguments.get("cmd") or arguments.get("input")
        return ToolCall(id, tool, {"command": _command_line(command)}, read_as="Bash")
    if tool == "apply_patch":
        patch = optional(arguments, "input", str) or optional(arguments, "patch", str)
        paths = [*_PATCHED_PATH.findall(patch), *optional(arguments, "changes", dict)]
        arguments = {"path": " ".join(path.strip().removeprefix(path_prefix) for path in paths)}
    return ToolCall(id, tool, arguments)


def _parse_completed_call(event: TranscriptRecord, session: str, path_prefix: str) -> ToolCall:
    """Return the call that a completion event reports."""
    tool, arguments = _COMPLETION_EVENTS[event["type"]], event
    if tool == "mcp":
        invocation = optional(event, "invocation", dict) or event
        tool = f"mcp__{field(invocation, 'server', str)}__{field(invocation, 'tool', str)}"
        arguments = optional(invocation, "arguments", dict)
    item = {
        "type": "function_call",
        "call_id": _call_key(event),
        "name": tool,
        "arguments": arguments,
    }
    return _parse_call(item, session, path_prefix)


def _call_key(item: TranscriptRecord) -> str:
    """Return the key that links a call to its output."""
    return str(optional(item, "call_id", str) or optional(item, "id", str))


def _parse_output(item: TranscriptRecord, call: ToolCall | None) -> ToolResponse:
    """Parse the output of a call. A shell's comes with its status, in JSON or under a heading."""
    given = item.get("output")
    text = "\n".join(transcripts.content_texts(optional(given, "content", str) or given))
    has_failed = isinstance(given, Mapping) and given.get("success") is False
    whole, status = transcripts.try_parse_json(text), None
    if optional(whole, "metadata", dict):
        text = optional(whole, "output", str)
        status = field(whole, "metadata", dict).get("exit_code")
    elif heading := _HEADING.match(text):
        found = _STATUS.search(heading[0])
        text = text[heading.end() :]
        status = int(found[1]) if found else None
    elif _INTERRUPTED.match(text):
        return ToolResponse(is_interrupted=True)
    else:
        has_failed |= bool(_FAILED.match(text))
    return _make_response(call, text, status, has_failed=has_failed)


def _parse_completion(event: TranscriptRecord, call: ToolCall | None) -> ToolResponse:
    """Return the response that a completion event reports."""
    result = optional(event, "result", dict)
    error = optional(result, "Err", str) or optional(event.get("error"), "message", str)
    result = optional(result, "Ok", dict) or result
    streams = (optional(event, name, str) for name in ("stderr", "stdout"))
    printed = optional(event, "aggregated_output", str) or "\n".join(filter(None, streams))
    text = error or printed or "\n".join(transcripts.content_texts(result.get("content")))
    has_failed = event.get("success") is False or event.get("status") == "failed"
    has_failed |= bool(error or result.get("isError"))
    answer = _make_response(call, text, event.get("exit_code"), has_failed=has_failed)
    return replace(answer, is_interrupted=event.get("status") == "declined")


def _make_response(
    call: ToolCall | None, text: str, status: object, *, has_failed: bool
) -> ToolResponse:
    # Codex's other tools run scripts or wait for processes, so their output may be any file.
    is_checked = call and (
        call.read_as or call.tool.startswith(("mcp__", "apply_patch", "request_user"))
    )
    text = text if is_checked else ""
    if isinstance(status, int) and status:
        return ToolResponse(error=f"Exit code {status}\n{text}", has_failed=True)
    return ToolResponse(error=text, has_failed=True) if has_failed else ToolResponse(text)


def _command_line(given: object) -> str:
    if not isinstance(given, list):
        return given if isinstance(given, str) else ""
    words = [str(word) for word in given]
    is_a_script = len(words) > 2 and re.search(r"(?:sh|shell|cmd)(?:\.exe)?$", words[0])
    return words[-1] if is_a_script and _TAKES_A_SCRIPT.fullmatch(words[-2]) else shlex.join(words)

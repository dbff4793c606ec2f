"""What the importers of Claude Code's and Codex's transcripts have in common.

A transcript is a log that a running program appends to, so a damaged line never prevents the others
from being read. Its messages and tool calls become exactly the entries that the hooks would have
recorded.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from bethink import limits
from bethink.errors import InputError
from bethink.nlp.dates import timestamps
from bethink.settings import PERSONAL_SCOPE
from bethink.storage.db import scratch
from bethink.storage.db.scratch import Scratch
from bethink.storage.ledger import records, validation
from bethink.transfer.agent_logs import entries, projects, tools
from bethink.transfer.agent_logs.tools import ToolResponse, ToolUse
from bethink.transfer.importers.files import File, with_place
from bethink.transfer.importers.turns import (
    Found,
    JournalDetails,
    LeftOut,
    PreferredScope,
    Turn,
    optional,
)

TranscriptRecord = Mapping[str, Any]

INSERTED_PROMPT = LeftOut("prompts that the user did not write")
_PERSONAL = PreferredScope(PERSONAL_SCOPE, use_if_new=True)

_MAX_PENDING_CALLS = 200  # This is far more calls than an agent makes at once.
_MAX_PATH_CHARS = 4096

_DAMAGED = LeftOut("damaged lines")

_FIRST_LINES = 50
_RECORD_KEYS = {"type", "record_type", "timestamp", "items"}
# This is how a log begins after `jq`, or when it is printed as one JSON value.
_PRETTY_PRINTED = re.compile(r"\s*(?:\[\s*\{|\{\s*\n)")


class AgentThread(NamedTuple):
    """The session, project and subagent that a record belongs to."""

    session: str
    project: str = ""
    """The folder in which the session began."""
    subagent: str = ""
    subagent_kind: str = ""


@dataclass(frozen=True)
class ToolCall:
    """An agent's request to run a tool."""

    id: str
    tool: str
    arguments: Mapping[str, Any]
    read_as: str = ""
    """The Claude Code tool whose rules apply to this call, if it has a different name."""


@dataclass
class _PendingCall:
    """A call that awaits its response, with the circumstances in which it was made."""

    call: ToolCall
    thread: AgentThread
    path_prefix: str
    at: date | None
    is_recorded: bool = False


class TranscriptRecorder:
    """Makes turns from a transcript's messages and tool calls, and yields each id only once.

    A call is held back until its response arrives, because that settles its outcome. The parser
    keeps `at` and `folder` up to date with the time and working folder of the current record.
    """

    def __init__(self, agent: str, scratch_file: Scratch) -> None:
        self._agent, self._scratch = agent, scratch_file
        self._pending: dict[str, _PendingCall] = {}
        # Both look at the file system, and are asked about the same few folders for every record.
        self._preferred_scope = lru_cache(16)(_preferred_scope)
        self._path_prefix = lru_cache(16)(_path_prefix)
        self.at: date | None = None
        self.folder = ""

    def note_time(self, written: object) -> None:
        """Set the current time from a record's timestamp, if that can be read."""
        with suppress(InputError):  # The previous record's time is close enough.
            self.at = timestamps.parse_timestamp(written)

    def path_prefix(self, thread: AgentThread) -> str:
        """Return the prefix to remove from file paths in the current folder."""
        return self._path_prefix(self.folder or thread.project, thread.project)

    def add_message(
        self, thread: AgentThread, role: str, text: str, turn: str, *, is_personal: bool = False
    ) -> Iterator[Found]:
        """Yield the turn for a prompt or a reply, unless it has been yielded before."""
        if len(text.encode(errors="replace")) > limits.MAX_TEXT_BYTES:
            yield LeftOut("messages over 10 MB")
            return
        fields = entries.message_fields(self._agent, role, text, turn)
        if thread.subagent:
            fields["metadata"] = entries.subagent_metadata(thread.subagent, thread.subagent_kind)
        scope = _PERSONAL if is_personal else self._preferred_scope(thread.project)
        id = fields.pop("id")
        fields |= {"session": thread.session, "at": self.at}
        yield from self._unless_repeated(
            Turn(fields, id=id, preferred_scope=scope, is_in_order=True)
        )

    def add_call(self, thread: AgentThread, key: str, call: ToolCall) -> Iterator[Found]:
        """Hold a call until its response arrives under `key`. Yield any call that it displaces."""
        if not validation.clean_label("tool", call.tool):
            raise InputError("A tool call has no name.")
        if (before := self._pending.pop(key, None)) and before.call.id != call.id:
            yield from self._record_call(before, None)
        self._pending[key] = _PendingCall(call, thread, self.path_prefix(thread), self.at)
        if len(self._pending) > _MAX_PENDING_CALLS:
            yield from self._record_call(self._pending.pop(next(iter(self._pending))), None)

    def pending_call(self, key: str) -> ToolCall | None:
        """Return the call that awaits a response under `key`, if there is one."""
        return self._pending[key].call if key in self._pending else None

    def first_pending_key(self) -> str:
        """Return the key of the oldest call that is not yet recorded, or "" if there is none."""
        return next((key for key, each in self._pending.items() if not each.is_recorded), "")

    def add_response(self, key: str, response: ToolResponse) -> Iterator[Found]:
        """Yield the action and the result of the call that was held under `key`."""
        is_first = self._scratch.increment(("answer", key)) == 1
        if key in self._pending:
            yield from self._record_call(self._pending.pop(key), response)
        elif is_first:
            yield LeftOut("results of tool calls that are not in the file")

    def flush_pending(self) -> Iterator[Found]:
        """Yield the actions of unanswered calls. A later response still adds its result."""
        for pending in self._pending.values():
            if not pending.is_recorded:
                yield from self._record_call(pending, None)

    def _record_call(self, pending: _PendingCall, response: ToolResponse | None) -> Iterator[Found]:
        call, thread = pending.call, pending.thread
        use = _summarise_call(call, response or ToolResponse(), pending.path_prefix)
        was_recorded, pending.is_recorded = pending.is_recorded, True
        if use is None:
            if not was_recorded:
                yield LeftOut("calls of bethink's own tools")
            return
        scope = self._preferred_scope(thread.project)
        action = entries.action_id(self._agent, call.id)
        tool = validation.clean_label("tool", use.tool)
        source = entries.tool_use_fields(
            self._agent, entries.subagent_metadata(thread.subagent, thread.subagent_kind)
        )
        source["session"] = thread.session
        outcome = {"outcome": use.action_outcome} if response and use.action_outcome else {}
        fields = {**source, "text": use.text, "speaker": self._agent, "at": pending.at}
        journal = JournalDetails(records.ACTION, {"tool": tool, **outcome})
        yield from self._unless_repeated(
            Turn(fields, id=action, journal=journal, preferred_scope=scope)
        )
        if response and use.output:
            fields = {**source, "text": use.output, "speaker": tool, "at": self.at}
            journal = JournalDetails(records.RESULT, {"outcome": use.outcome}, action)
            id = entries.result_id(self._agent, call.id)
            yield from self._unless_repeated(
                Turn(fields, id=id, journal=journal, preferred_scope=scope)
            )

    def _unless_repeated(self, turn: Turn) -> Iterator[Turn]:
        if self._scratch.increment((turn.id, turn.preferred_scope)) == 1:
            yield turn


class TranscriptParser(Protocol):
    """Interprets the records of one agent's transcript, in order."""

    @property
    def recorder(self) -> TranscriptRecorder:
        """The recorder that makes this transcript's turns."""

    def parse_record(self, record: TranscriptRecord) -> Iterator[Found]:
        """Yield what the record completes. Raise `InputError` if it cannot be read."""

    def finish(self) -> Iterator[Found]:
        """Yield whatever was held back for a record that never came."""


def read_transcript(
    file: File, make_parser: Callable[[Scratch], TranscriptParser]
) -> Iterator[Found]:
    """Yield everything that a new parser finds in the file, leaving out damaged lines."""
    with scratch.open_scratch() as scratch_file:
        parser, place = make_parser(scratch_file), ""
        # Records that come before the first timestamp take that time.
        for record in first_transcript_records(file):
            if parser.recorder.at is None:
                parser.recorder.note_time(record.get("timestamp"))
        for value, place in _read_values(file):
            yield from with_place(_parse_or_skip(parser, value), place)
        yield from with_place(parser.finish(), place)


def first_transcript_records(file: File) -> Iterator[TranscriptRecord]:
    """Return the first records of a transcript, some of them twice.

    `File.first_records` stops at a damaged line, so the valid lines are added after it.
    """
    lines = [line for line in file.head.split("\n", _FIRST_LINES)[:_FIRST_LINES] if line.strip()]
    objects = [each for each in map(try_parse_json, lines) if isinstance(each, Mapping)]
    is_log = len(objects) * 2 > len(lines)  # A note that quotes a log has few such lines.
    return chain(file.first_records, objects if is_log else [])


def try_parse_json(text: str) -> object:
    """Return the value of JSON text, or None if it is invalid or exceeds the limits."""
    try:
        if len(text) > limits.MAX_VALUES:
            limits.check_json("The line", text)
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None


def content_blocks(content: object) -> list[TranscriptRecord]:
    """Return a message's content as blocks. It may be a string, a block, or a list of either."""
    parts = content if isinstance(content, list) else [content]
    found = ({"type": "text", "text": part} if isinstance(part, str) else part for part in parts)
    return [each for each in found if isinstance(each, Mapping)]


def content_texts(content: object) -> list[str]:
    """Return the text of each text block in a message's content."""
    written = (
        each for each in content_blocks(content) if str(each.get("type")).lower().endswith("text")
    )
    return [text for each in written if (text := optional(each, "text", str))]


def _summarise_call(call: ToolCall, response: ToolResponse, path_prefix: str) -> ToolUse | None:
    try:
        use = tools.summarise_tool_use(
            call.read_as or call.tool, call.arguments, response, path_prefix
        )
    except RecursionError:  # Content that is nested too deeply to be checked is not stored.
        use = tools.summarise_tool_use(
            call.tool, {}, replace(response, response=None, error=""), path_prefix
        )
    return replace(use, tool=call.tool) if use else None


def _preferred_scope(project: str) -> PreferredScope | None:
    """Return the scope that the hooks would use for the project."""
    if not _could_be_local(project):
        return None
    # Hooks give every folder a scope, but that of a folder which is not on this machine cannot be
    # known.
    is_repository = projects.find_repository(project) is not None
    is_here = is_repository or os.path.isdir(project)  # noqa: PTH112 - Path's can raise
    return PreferredScope(
        projects.project_scope(project), is_here, may_be_in_default=not is_repository
    )


def _path_prefix(folder: str, project: str) -> str:
    if _could_be_local(folder):
        return projects.path_prefix(folder, project)
    if not project:
        return ""
    return project + ("\\" if "\\" in project else os.sep)


def _could_be_local(folder: str) -> bool:
    """Return whether the folder is a valid absolute path on this system.

    A relative path, or one from another system, would be resolved against the current folder.
    """
    is_valid = len(folder) < _MAX_PATH_CHARS and validation.is_printable(folder)
    return is_valid and Path(folder).is_absolute()


def _read_values(file: File) -> Iterator[tuple[object, str]]:
    if _PRETTY_PRINTED.match(file.head):
        return file.records()
    lines = enumerate(file.lines(truncate=True), 1)
    return ((try_parse_json(line), f"line {number}") for number, line in lines if line.strip())


def _parse_or_skip(parser: TranscriptParser, value: object) -> Iterator[Found]:
    if not isinstance(value, Mapping) or not value.keys() & _RECORD_KEYS:
        yield _DAMAGED
        return
    try:
        yield from parser.parse_record(value)
    except (InputError, RecursionError):
        yield _DAMAGED

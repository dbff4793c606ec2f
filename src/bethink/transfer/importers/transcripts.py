"""What the formats of coding agents have in common, and the larger parts of each."""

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
from bethink.transfer.agent_logs.tools import Answer, Use
from bethink.transfer.importers.files import File, placed
from bethink.transfer.importers.turns import Deed, Found, Home, LeftOut, Turn, optional

# MERGED importers/transcripts/recording: A transcript's messages and tool calls as turns: just what the hooks record of them.

INSERTED = LeftOut("prompts that the user did not write")

_MAX_WAITING = 200  # calls, far more than an agent makes at once
_LONGEST_PATH = 4096


class Thread(NamedTuple):
    """Whose work it is."""

    session: str
    project: str = ""
    """Where the session began."""
    subagent: str = ""
    subagent_kind: str = ""


@dataclass(frozen=True)
class Call:
    id: str
    tool: str
    arguments: Mapping[str, Any]
    read_as: str = ""
    """The tool of Claude Code's whose rules apply to it, if it is not that by name."""


@dataclass
class _Waiting:
    call: Call
    thread: Thread
    top: str
    at: date | None
    is_recorded: bool = False


class Recorder:
    """It gives each id once. A call is held until it is answered, which settles its outcome."""

    def __init__(self, agent: str, kept: Scratch) -> None:
        self._agent, self._kept = agent, kept
        self._waiting: dict[str, _Waiting] = {}
        self._home, self._top = lru_cache(16)(_home), lru_cache(16)(_top)
        self.at: date | None = None
        self.folder = ""

    def note_time(self, written: object) -> None:
        with suppress(InputError):  # that of the record before is close
            self.at = timestamps.parse(written)

    def top(self, thread: Thread) -> str:
        return self._top(self.folder or thread.project, thread.project)

    def message(
        self, thread: Thread, role: str, text: str, turn: str, *, is_personal: bool = False
    ) -> Iterator[Found]:
        if len(text.encode(errors="replace")) > limits.MAX_TEXT_BYTES:
            yield LeftOut("messages over 10 MB")
            return
        fields = entries.message(self._agent, role, text, turn)
        if thread.subagent:
            fields["metadata"] = entries.subagent(thread.subagent, thread.subagent_kind)
        home = Home(PERSONAL_SCOPE, True) if is_personal else self._home(thread.project)
        id = fields.pop("id")
        fields |= {"session": thread.session, "at": self.at}
        yield from self._once(Turn(fields, id=id, home=home, is_in_order=True))

    def call(self, thread: Thread, key: str, call: Call) -> Iterator[Found]:
        """`key` is what its answer will name it by."""
        if not validation.label("tool", call.tool):
            raise InputError("A tool's call has no name.")
        if (before := self._waiting.pop(key, None)) and before.call.id != call.id:
            yield from self._record(before, None)
        self._waiting[key] = _Waiting(call, thread, self.top(thread), self.at)
        if len(self._waiting) > _MAX_WAITING:
            yield from self._record(self._waiting.pop(next(iter(self._waiting))), None)

    def waiting(self, key: str) -> Call | None:
        return self._waiting[key].call if key in self._waiting else None

    def first_waiting(self) -> str:
        return next((key for key, each in self._waiting.items() if not each.is_recorded), "")

    def answer(self, key: str, answer: Answer) -> Iterator[Found]:
        is_first = self._kept.count(("answer", key)) == 1
        if key in self._waiting:
            yield from self._record(self._waiting.pop(key), answer)
        elif is_first:
            yield LeftOut("results of tool calls that are not in the file")

    def unanswered(self) -> Iterator[Found]:
        """Record the calls that still wait. Should an answer come, it adds its result."""
        for waiting in self._waiting.values():
            if not waiting.is_recorded:
                yield from self._record(waiting, None)

    def _record(self, waiting: _Waiting, answer: Answer | None) -> Iterator[Found]:
        call, thread = waiting.call, waiting.thread
        use = _use(call, answer or Answer(), waiting.top)
        was_recorded, waiting.is_recorded = waiting.is_recorded, True
        if use is None:
            if not was_recorded:
                yield LeftOut("calls of bethink's own tools")
            return
        home, action = self._home(thread.project), entries.of_action(self._agent, call.id)
        tool, subagent = validation.label("tool", use.tool), (thread.subagent, thread.subagent_kind)
        source = entries.deed(self._agent, entries.subagent(*subagent))
        source["session"] = thread.session
        outcome = {"outcome": use.own_outcome} if answer and use.own_outcome else {}
        fields = {**source, "text": use.text, "speaker": self._agent, "at": waiting.at}
        deed = Deed(records.ACTION, {"tool": tool, **outcome})
        yield from self._once(Turn(fields, id=action, deed=deed, home=home))
        if answer and use.output:
            fields = {**source, "text": use.output, "speaker": tool, "at": self.at}
            deed = Deed(records.RESULT, {"outcome": use.outcome}, action)
            id = entries.of_result(self._agent, call.id)
            yield from self._once(Turn(fields, id=id, deed=deed, home=home))

    def _once(self, turn: Turn) -> Iterator[Turn]:
        if self._kept.count((turn.id, turn.home)) == 1:
            yield turn


def _use(call: Call, answer: Answer, top: str) -> Use | None:
    try:
        use = tools.read(call.read_as or call.tool, call.arguments, answer, top)
    except RecursionError:  # what is nested too deep to be judged is not kept
        use = tools.read(call.tool, {}, replace(answer, response=None, error=""), top)
    return use and replace(use, tool=call.tool)


def _home(project: str) -> Home | None:
    if not _could_be_here(project):
        return None
    # Hooks use the scope of any folder. One that is not on this machine may have had any scope.
    is_repository = projects.repository(project) is not None
    is_here = is_repository or os.path.isdir(project)  # noqa: PTH112 - which never raises
    return Home(projects.project_scope(project), is_here, may_be_in_default=not is_repository)


def _top(folder: str, project: str) -> str:
    if _could_be_here(folder):
        return projects.top(folder, project)
    return project and project + ("\\" if "\\" in project else os.sep)


def _could_be_here(folder: str) -> bool:
    """A relative path, or one of another system, would be taken for a part of where we run."""
    is_sound = len(folder) < _LONGEST_PATH and validation.is_printable(folder)
    return is_sound and Path(folder).is_absolute()


# MERGED importers/transcripts/logs: A log that a live program appends to. No damaged line keeps the others from being read.

Record = Mapping[str, Any]

DAMAGED = LeftOut("damaged lines")

_FIRST_LINES = 50
_OF_A_RECORD = {"type", "record_type", "timestamp", "items"}
_ONE_VALUE = re.compile(r"\s*(?:\[\s*\{|\{\s*\n)")  # as `jq` or an option for JSON leaves a log


class Transcript(Protocol):
    @property
    def recorder(self) -> Recorder: ...

    def take(self, record: Record) -> Iterator[Found]:
        """Raises InputError for a record that it cannot read."""

    def end(self) -> Iterator[Found]:
        """What was held back for a record that never came."""


def opening(file: File) -> Iterator[Record]:
    """The first records. `File.opening` ends at a damaged line, so those after it follow."""
    lines = [line for line in file.head.split("\n", _FIRST_LINES)[:_FIRST_LINES] if line.strip()]
    sound = [each for each in map(parsed, lines) if isinstance(each, Mapping)]
    is_a_log = len(sound) * 2 > len(lines)  # and not a note that quotes one
    return chain(file.opening, sound if is_a_log else [])


def read(file: File, begin: Callable[[Scratch], Transcript]) -> Iterator[Found]:
    with scratch.opened() as kept:
        transcript, place = begin(kept), ""
        for record in opening(file):  # for those that come before the first time
            if transcript.recorder.at is None:
                transcript.recorder.note_time(record.get("timestamp"))
        for value, place in _values(file):
            yield from placed(_taken(transcript, value), place)
        yield from placed(transcript.end(), place)


def parsed(text: str) -> object:
    """None unless it is JSON."""
    try:
        if len(text) > limits.MAX_VALUES:
            limits.check_json("The line", text)
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None


def blocks(content: object) -> list[Record]:
    """A message's content is text, a block, or a list of either."""
    parts = content if isinstance(content, list) else [content]
    found = ({"type": "text", "text": part} if isinstance(part, str) else part for part in parts)
    return [each for each in found if isinstance(each, Mapping)]


def texts(content: object) -> list[str]:
    written = (each for each in blocks(content) if str(each.get("type")).lower().endswith("text"))
    return [text for each in written if (text := optional(each, "text", str))]


def _values(file: File) -> Iterator[tuple[object, str]]:
    if _ONE_VALUE.match(file.head):
        return file.records()
    lines = enumerate(file.lines(cut=True), 1)
    return ((parsed(line), f"line {number}") for number, line in lines if line.strip())


def _taken(transcript: Transcript, value: object) -> Iterator[Found]:
    if not isinstance(value, Mapping) or not value.keys() & _OF_A_RECORD:
        yield DAMAGED
        return
    try:
        yield from transcript.take(value)
    except (InputError, RecursionError):
        yield DAMAGED

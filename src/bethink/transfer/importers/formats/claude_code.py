"""Claude Code's transcripts, and what `claude -p` prints as JSON."""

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
from bethink.transfer.agent_logs.entries import Prompt
from bethink.transfer.agent_logs.tools import Answer
from bethink.transfer.importers import transcripts
from bethink.transfer.importers.files import File
from bethink.transfer.importers.transcripts import INSERTED, Call, Record, Recorder, Thread
from bethink.transfer.importers.turns import Found, LeftOut, field, fingerprint, optional

# MERGED importers/transcripts/claude_code_prompts: The user's words in a transcript of Claude Code, which gives their role to much else.

_MARKS = ("isMeta", "isCompactSummary", "isVisibleInTranscriptOnly", "isSynthetic")
_OF_A_PERSON = ("", "human", "user", "cli", "sdk")
# No hook is handed these. Older versions do not mark them.
_OWN_TEXT = re.compile(
    r"\s*(?:<(?:command-\w+|[\w-]+-hook|tick)>|\[Request interrupted by user"
    r"|Caveat: The messages below were generated|\w+ hook feedback:"
    r"|This session is being continued from a previous conversation"
    r"|Base directory for this skill:)"
)
_MEMORY_MARKS = re.compile("</?user-memory-input>")
_MAX_QUEUED = 100


def read_prompt(record: Record, content: object) -> Prompt | None:
    """`record` is a user's record, or the attachment that a queued prompt is."""
    if (
        any(map(record.get, _MARKS))
        or optional(record.get("origin"), "kind", str) not in _OF_A_PERSON
        or record.get("promptSource") == "system"
        or record.get("commandMode") not in (None, "prompt")
    ):
        return None
    typed = (text for text in transcripts.texts(content) if not _OWN_TEXT.match(text))
    return entries.read(_MEMORY_MARKS.sub("", "\n".join(typed)))


class Queued(NamedTuple):
    text: str
    record: Record


class Queue:
    """Prompts typed while Claude works. Older versions write one that joins a turn only here."""

    def __init__(self) -> None:
        self._waiting = deque[Queued](maxlen=_MAX_QUEUED)
        self._joined = deque[Queued](maxlen=_MAX_QUEUED)

    def operate(self, record: Record) -> None:
        text, operation = _text(record.get("content")), record.get("operation")
        if operation == "enqueue":
            self._waiting.append(Queued(text, record))
        elif operation == "popAll":  # back into the editor
            self._waiting.clear()
        elif queued := next((each for each in self._waiting if text in ("", each.text)), None):
            self._waiting.remove(queued)
            if operation == "remove":
                self._joined.append(queued)

    def written(self, content: object) -> None:
        """It has a record of its own, which knows better who sent it."""
        text = _text(content)
        for queue in (self._joined, self._waiting):
            if queued := next((each for each in queue if each.text == text), None):
                queue.remove(queued)
                return

    def unwritten(self) -> list[Record]:
        """To be asked once Claude speaks again: by then it has been given them."""
        records = [each.record for each in self._joined]
        self._joined.clear()
        return records


def _text(content: object) -> str:
    return "\n".join(transcripts.texts(content)).strip()


# MERGED importers/formats/claude_code: Claude Code's transcripts, and what `claude -p` prints as JSON.

NAME = "Claude Code"

_BOOKKEEPING = {
    "summary": "leafUuid",
    "file-history-snapshot": "messageId",
    "queue-operation": "operation",
    "permission-mode": "permissionMode",
}
"""Types of record that a file may begin with for long, each with a field that it has."""
_HOOKS_GET_PROMPT_IDS = (2, 1, 196)
_COPYING_AGENTS = ("acompact-", "aprompt_suggestion-")
_STOPPED = ("[Request interrupted by user", "The user doesn't want to")
_TOOL_USE_ID = re.compile(r"[!-~]{1,200}")


def recognises(file: File) -> bool:
    return any(map(_is_a_record, transcripts.opening(file)))


def read(file: File) -> Iterator[Found]:
    session = next(filter(None, map(_session, transcripts.opening(file))), "")
    return transcripts.read(file, partial(_Transcript, session))


def _is_a_record(record: Record) -> bool:
    kind = optional(record, "type", str)
    if kind in ("user", "human", "assistant") and "content" in optional(record, "message", dict):
        return True
    if kind == "system" and "subtype" in record and _session(record):
        return True
    return _BOOKKEEPING.get(kind) in record or {"isSidechain", "parentUuid"} <= record.keys()


class _Reply(NamedTuple):
    message: str
    """The id that its streamed parts share."""
    text: str
    record: Record
    at: date | None


class _Transcript:
    def __init__(self, session: str, kept: Scratch) -> None:
        self.recorder = Recorder(entries.CLAUDE_CODE, kept)
        self._kept, self._queue = kept, Queue()
        self._thread, self._projects = Thread(session), dict[str, str]()
        self._prompt_id = ""
        self._reply: _Reply | None = None
        self._last: dict[bool, tuple[object, int]] = {}
        """The latest numbered message of the project's scope, and of the personal one."""

    def take(self, record: Record) -> Iterator[Found]:
        kind = "user" if record.get("type") == "human" else record.get("type")
        attached = optional(record, "attachment", dict)
        if kind == "queue-operation":
            self._queue.operate(record)
        is_queued = attached.get("type") == "queued_command"
        if not is_queued and kind not in ("user", "assistant", "tool_use", "tool_result"):
            if "cwd" in record:
                self._projects.setdefault(_session(record), optional(record, "cwd", str))
            return self.recorder.note_time(record.get("timestamp"))
        if not self._goes_on(record):
            yield from self._held_reply()
        self._follow(record)
        if self._thread.subagent.startswith(_COPYING_AGENTS):
            yield LeftOut("copies that Claude Code made to summarise or suggest")
        elif is_queued:
            yield from self._prompt(record, attached, attached.get("prompt"))
        elif kind == "assistant":
            yield from self._assistant(record, _content(record))
        elif kind == "user":
            yield from self._user(record, _content(record))
        elif kind == "tool_use":
            yield from self._call(record, record, 0)
        else:
            yield from self._answer(record, record.get("output"))

    def end(self) -> Iterator[Found]:
        yield from self._held_reply()
        yield from self.recorder.unanswered()

    def _follow(self, record: Record) -> None:
        """Note whose record it is, and where and when it was written."""
        session = _session(record) or self._thread.session or fingerprint(record)
        agent = optional(record, "agentId", str) or optional(record, "parent_tool_use_id", str)
        agent = agent or ("sidechain" if record.get("isSidechain") else "")
        kind = optional(record, "attributionAgent", str) if agent else ""
        folder = self.recorder.folder = optional(record, "cwd", str)
        project = self._projects[session] = self._projects.get(session) or folder
        names = (validation.name("name", each) for each in (session, agent, kind))
        if session != self._thread.session:
            self._prompt_id = ""
        self._thread = Thread(next(names), project, *names)
        self.recorder.note_time(record.get("timestamp"))
        if not agent and not _hooks_get_prompt_ids(record):
            self._prompt_id = ""
        elif not agent:
            self._prompt_id = optional(record, "promptId", str) or self._prompt_id

    def _user(self, record: Record, content: object) -> Iterator[Found]:
        results = [
            each for each in transcripts.blocks(content) if each.get("type") == "tool_result"
        ]
        whole = record.get("toolUseResult") or record.get("tool_use_result")
        for result in results:
            yield from self._answer(result, whole if len(results) == 1 else None)
        if not results:
            if not self._thread.subagent and not record.get("isMeta"):
                yield from self.recorder.unanswered()
            yield from self._prompt(record, record, content)

    def _prompt(self, record: Record, marked: Record, content: object) -> Iterator[Found]:
        self._queue.written(content)
        if (prompt := read_prompt(marked, content)) is None:
            yield INSERTED if transcripts.texts(content) else LeftOut("messages without text")
        elif self._thread.subagent:  # it is an agent that prompts a subagent
            yield from self._message(record, "assistant", prompt.text)
        else:
            yield from self._message(record, "user", prompt.text, prompt.is_personal)

    def _assistant(self, record: Record, content: object) -> Iterator[Found]:
        for queued in [] if self._thread.subagent else self._queue.unwritten():
            self.recorder.note_time(queued.get("timestamp"))
            if prompt := read_prompt(queued, queued.get("content")):
                yield from self._message(queued, "user", prompt.text, prompt.is_personal)
        self.recorder.note_time(record.get("timestamp"))
        message = optional(record, "message", dict)
        if record.get("isApiErrorMessage") or message.get("model") == "<synthetic>":
            yield LeftOut("API errors and other notices")
        elif text := "\n".join(transcripts.texts(content)).strip():
            self._reply = _Reply(optional(message, "id", str), text, record, self.recorder.at)
        for position, block in enumerate(transcripts.blocks(content)):
            if block.get("type") == "tool_use":
                yield from self._held_reply()
                yield from self._call(record, block, position)

    def _goes_on(self, record: Record) -> bool:
        """While a reply streams in, it may be written again and again, each time longer."""
        message, held = optional(record, "message", dict), self._reply
        if held is None or not held.message or message.get("id") != held.message:
            return False
        return "\n".join(transcripts.texts(message.get("content"))).strip().startswith(held.text)

    def _held_reply(self) -> Iterator[Found]:
        held, self._reply = self._reply, None
        if held:
            later, self.recorder.at = self.recorder.at, held.at
            yield from self._message(held.record, "assistant", held.text)
            self.recorder.at = later

    def _message(
        self, record: Record, role: str, text: str, is_personal: bool = False
    ) -> Iterator[Found]:
        thread, origin = self._thread, (record.get("uuid"), record.get("timestamp"))
        if record.get("uuid") and self._kept.count(("record", repr(origin), role, text)) > 1:
            return  # a session that is resumed may write its records again
        if thread.subagent:  # which no hook records, and whose words must not take another's id
            turn = self._numbered(f"{thread.session}/{thread.subagent}", role, text, is_personal)
        else:
            turn = self._prompt_id or self._numbered(thread.session, role, text, is_personal)
        yield from self.recorder.message(thread, role, text, turn, is_personal=is_personal)

    def _numbered(self, session: str, role: str, text: str, is_personal: bool) -> str:
        """As the hooks count: the same words are a repeat if nothing was said in between."""
        words = (session, role, text, is_personal)
        last, earlier = self._last.get(is_personal, (None, 0))
        if words != last:
            earlier = self._kept.count(words) - 1
            self._last[is_personal] = words, earlier
        return entries.numbered_turn(session, earlier)

    def _call(self, record: Record, block: Record, position: int) -> Iterator[Found]:
        call = Call(
            optional(block, "id", str), field(block, "name", str), optional(block, "input", dict)
        )
        key = call.id
        if not _TOOL_USE_ID.fullmatch(call.id):
            written = (record.get("uuid"), record.get("timestamp"), position, block)
            call = replace(call, id=fingerprint(self._thread.session, *written))
        yield from self.recorder.call(self._thread, key or call.id, call)

    def _answer(self, block: Record, whole: object) -> Iterator[Found]:
        """`whole` is what a hook is handed. The block has what Claude was shown of it."""
        key = optional(block, "tool_use_id", str) or self.recorder.first_waiting()
        answer = Answer(whole or block.get("content"))
        if block.get("is_error"):
            error = "\n".join(transcripts.texts(block.get("content")))
            answer = Answer(None, error, has_failed=True, is_interrupted=error.startswith(_STOPPED))
        yield from self.recorder.answer(key, answer)


def _session(record: Record) -> str:
    """What a fork has copied stays in the session in which it was said."""
    forked = optional(record.get("forkedFrom"), "sessionId", str)
    own = optional(record, "sessionId", str) or optional(record, "session_id", str)
    return str(forked or own)


def _content(record: Record) -> object:
    message = field(record, "message", Mapping)
    return (
        message["content"]
        if isinstance(message.get("content"), str)
        else field(message, "content", list)
    )


def _hooks_get_prompt_ids(record: Record) -> bool:
    """Transcripts had them for some time before hooks did."""
    version = re.match(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})", optional(record, "version", str))
    return not version or tuple(map(int, version.groups())) >= _HOOKS_GET_PROMPT_IDS

"""Codex's rollouts. A message is in one up to three times: for the model, and for the screen."""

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
from bethink.transfer.agent_logs.tools import Answer
from bethink.transfer.importers import transcripts
from bethink.transfer.importers.files import File
from bethink.transfer.importers.transcripts import INSERTED, Call, Record, Recorder, Thread
from bethink.transfer.importers.turns import Found, LeftOut, field, fingerprint, optional

# MERGED importers/transcripts/codex_calls: Codex's tool calls and their output, in the terms of the rules for what is kept of a tool.

ENDINGS = {
    **dict.fromkeys(["exec_command_end", "CommandExecution"], "exec_command"),
    **dict.fromkeys(["patch_apply_end", "FileChange"], "apply_patch"),
    **dict.fromkeys(["mcp_tool_call_end", "McpToolCall"], "mcp"),
}
"""Events that tell of a whole call. One that a script made has no other record."""

_SHELLS = ("shell", "shell_command", "exec_command", "local_shell", "container.exec")
_TAKES_A_SCRIPT = re.compile(r"-l?c|-command|/c", re.IGNORECASE)
_PATCHED = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)", re.MULTILINE)
_HEADING = re.compile(
    r"(?:(?:Chunk ID|Wall time|Exit code|Process \w+|Original token|Total output).*\n)+Output:\n?"
)
_STATUS = re.compile(r"(?:Exit code:|Process exited with code) (-?\d{1,10})")
_FAILED = re.compile(r"apply_patch verification failed|(?:failed|error)\b|exec\w* (?:error|failed)")
_STOPPED = re.compile(r"aborted|Wall time: .*\naborted|.{0,40}rejected by user")


def parse_call(item: Record, session: str, top: str) -> Call:
    """From a function's call, a free-form one, or one that the API has a type for."""
    kind = field(item, "type", str)
    is_named = kind in ("function_call", "custom_tool_call")
    tool = field(item, "name", str) if is_named else kind.removesuffix("_call")
    given = item.get("arguments") or item.get("input") or item.get("action")
    id = fingerprint(session, call_key(item), tool, given)
    arguments = transcripts.parsed(given) if isinstance(given, str) else given
    if not isinstance(arguments, Mapping):
        arguments = {"input": given}
    space = optional(item, "namespace", str)
    if space.startswith("mcp__"):
        tool = f"{space.removesuffix('__')}__{tool.removeprefix('_')}"
    elif "__" in tool and not tool.startswith("mcp__"):  # as the first versions named them
        tool = f"mcp__{tool}"
    if tool in _SHELLS:
        command = arguments.get("command") or arguments.get("cmd") or arguments.get("input")
        return Call(id, tool, {"command": _command(command)}, read_as="Bash")
    if tool == "apply_patch":
        patch = optional(arguments, "input", str) or optional(arguments, "patch", str)
        paths = [*_PATCHED.findall(patch), *optional(arguments, "changes", dict)]
        arguments = {"path": " ".join(path.strip().removeprefix(top) for path in paths)}
    return Call(id, tool, arguments)


def ended(event: Record, session: str, top: str) -> Call:
    tool, arguments = ENDINGS[event["type"]], event
    if tool == "mcp":
        invocation = optional(event, "invocation", dict) or event
        tool = f"mcp__{field(invocation, 'server', str)}__{field(invocation, 'tool', str)}"
        arguments = optional(invocation, "arguments", dict)
    item = {
        "type": "function_call",
        "call_id": call_key(event),
        "name": tool,
        "arguments": arguments,
    }
    return parse_call(item, session, top)


def call_key(item: Record) -> str:
    return str(optional(item, "call_id", str) or optional(item, "id", str))


def output(item: Record, of: Call | None) -> Answer:
    """A shell's output comes with its status: in JSON, or under a heading."""
    given = item.get("output")
    text = "\n".join(transcripts.texts(optional(given, "content", str) or given))
    has_failed = isinstance(given, Mapping) and given.get("success") is False
    whole, status = transcripts.parsed(text), None
    if optional(whole, "metadata", dict):
        text, status = (
            optional(whole, "output", str),
            field(whole, "metadata", dict).get("exit_code"),
        )
    elif heading := _HEADING.match(text):
        found = _STATUS.search(heading[0])
        text, status = text[heading.end() :], found and int(found[1])
    elif _STOPPED.match(text):
        return Answer(is_interrupted=True)
    else:
        has_failed |= bool(_FAILED.match(text))
    return _answer(of, text, status, has_failed=has_failed)


def ending(event: Record, of: Call | None) -> Answer:
    result = optional(event, "result", dict)
    error = optional(result, "Err", str) or optional(event.get("error"), "message", str)
    result = optional(result, "Ok", dict) or result
    streams = (optional(event, name, str) for name in ("stderr", "stdout"))
    printed = optional(event, "aggregated_output", str) or "\n".join(filter(None, streams))
    text = error or printed or "\n".join(transcripts.texts(result.get("content")))
    has_failed = event.get("success") is False or event.get("status") == "failed"
    has_failed |= bool(error or result.get("isError"))
    answer = _answer(of, text, event.get("exit_code"), has_failed=has_failed)
    return replace(answer, is_interrupted=event.get("status") == "declined")


def _answer(of: Call | None, text: str, status: object, *, has_failed: bool) -> Answer:
    # Codex's other tools run scripts or wait for processes, and so may give back any file.
    is_judged = of and (of.read_as or of.tool.startswith(("mcp__", "apply_patch", "request_user")))
    text = text if is_judged else ""
    if isinstance(status, int) and status:
        return Answer(error=f"Exit code {status}\n{text}", has_failed=True)
    return Answer(error=text, has_failed=True) if has_failed else Answer(text)


def _command(given: object) -> str:
    if not isinstance(given, list):
        return given if isinstance(given, str) else ""
    words = [str(word) for word in given]
    is_a_script = len(words) > 2 and re.search(r"(?:sh|shell|cmd)(?:\.exe)?$", words[0])
    return words[-1] if is_a_script and _TAKES_A_SCRIPT.fullmatch(words[-2]) else shlex.join(words)


# MERGED importers/transcripts/codex_threads: Whose records a rollout of Codex has. A fork begins with a copy of its parent's, newly dated.

_TIMED_ID = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7[0-9a-f]{3}-")  # a UUID of version 7
_LONGEST_PAUSE_IN_A_COPY = 1  # seconds
_CHORES = ("compact", "memory_consolidation", "guardian")
"""Subagents that Codex shows a whole conversation to, for its own ends."""


class _Link(NamedTuple):
    thread: Thread
    began: float


class Threads:
    """The file's own thread, then those that it was forked from while their copy lasts."""

    def __init__(self) -> None:
        self._chain: list[_Link] = []
        self._is_fresh = False
        self._last = 0.0

    @property
    def current(self) -> Thread:
        return self._chain[-1].thread

    @property
    def is_only_a_copy(self) -> bool:
        """Where a subagent's copy ends is not always marked, and its prompt is not the user's."""
        own = self._chain[0].thread
        return own.subagent_kind in _CHORES or bool(own.subagent and len(self._chain) > 1)

    def begin(self, meta: Record, at: date | None) -> None:
        link = _Link(_thread(meta), _seconds(at))
        known = [each.thread.session for each in self._chain]
        if link.thread.session not in known:
            # After anything was said, it is that of another file that was joined to this one.
            is_copied = self._is_fresh or len(self._chain) > 1
            self._chain = [*self._chain, link] if is_copied else [link]
            self._is_fresh = True
        elif self._is_fresh:  # of a parent that was known only by its id
            self._chain[known.index(link.thread.session) :] = [link]
        if self._is_fresh and (parent := _name(meta, "forked_from_id")):
            self._chain.append(_Link(Thread(parent, self.current.project), link.began))

    def note_record(self, record: Record, at: date | None) -> None:
        """A copy is written at one go, so a pause ends it."""
        if not self._chain:
            self._chain = [_Link(Thread(fingerprint(record)), _seconds(at))]
        now = _seconds(at)
        if now > max(self._last, self._chain[0].began) + _LONGEST_PAUSE_IN_A_COPY:
            del self._chain[1:]
        self._last = now

    def note_turn(self, id: str) -> None:
        """A turn's id tells when it was really taken: a fork's own are younger than the fork."""
        while len(self._chain) > 1 and 0 < _made(self._chain[-2].thread.session) <= _made(id):
            self._chain.pop()

    def note_speech(self) -> None:
        self._is_fresh = False

    def note_project(self, folder: str) -> None:
        if not self.current.project:
            thread = self.current._replace(project=folder)
            self._chain[-1] = self._chain[-1]._replace(thread=thread)


def _thread(meta: Record) -> Thread:
    """A subagent's `session_id` is its parent's, and its `id` its own."""
    id = _name(meta, "id") or _name(meta, "session_id") or fingerprint(meta)
    thread, source = Thread(id, optional(meta, "cwd", str)), optional(meta, "source", dict)
    if "subagent" not in source and meta.get("thread_source") != "subagent":
        return thread
    kind = _name(source, "subagent") or _name(source.get("subagent"), "other")
    return thread._replace(subagent=id, subagent_kind=kind or _name(meta, "agent_role"))


def _name(record: object, key: str) -> str:
    return validation.name(key, optional(record, key, str))


def _made(id: str) -> int:
    return int(found[1] + found[2], 16) if (found := _TIMED_ID.match(id)) else 0


def _seconds(at: date | None) -> float:
    return timestamps.aware(at, UTC).timestamp() if at else 0.0


# MERGED importers/formats/codex: Codex's rollouts. A message is in one up to three times: for the model, and for the screen.

NAME = "Codex"

_ENVELOPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_EVENTS = {"user_message": "user", "agent_message": "assistant"}
_ITEMS = {"UserMessage": "user", "AgentMessage": "assistant", "Plan": "assistant"}
_INSERTED = re.compile(
    r"\s*(?:<(?:\w+_(?:context|instructions|notification)|skill|turn_aborted|user_shell_command"
    r"|user_action|hook_prompt)[\s>]|# AGENTS\.md instructions"
    r"|Warning: (?:apply_patch was requested|The maximum number of unified"
    r"|Your account was flagged)"
    r"|Another language model started to solve|You were originally given instructions from a user)"
)
# Each version adds to these, but only among what is written for the model.
_WRAPPED = re.compile(r"\s*<([a-z]+[_ ]\w+)[\s>].*</\1>\s*", re.DOTALL)
_IMAGE_MARK = re.compile(r"<image(?: name=.*)?>|</image>")
_EDITORS_PREFACE = re.compile(r"\A\s*# .*?^## My request(?: for Codex)?:", re.DOTALL | re.MULTILINE)
_REPLY_MARKS = re.compile(r"<oai-mem-citation>.*", re.DOTALL)
_PLAN = re.compile(r"<proposed_plan>(.*)</proposed_plan>", re.DOTALL)
_FOLDER = re.compile(r"(?:<cwd>|Current working directory: )([^<\n]+)")


def recognises(file: File) -> bool:
    return any(map(_is_a_record, transcripts.opening(file)))


def read(file: File) -> Iterator[Found]:
    if _is_of_the_history(file.first):
        return (LeftOut("copies of prompts in Codex's history") for _ in file.lines())
    return transcripts.read(file, _Rollout)


def _is_a_record(record: Record) -> bool:
    is_enveloped = record.get("type") in _ENVELOPES and isinstance(record.get("payload"), Mapping)
    is_bare = record.get("record_type") == "state" or _is_a_bare_meta(record)
    return is_enveloped or is_bare or _is_a_whole_rollout(record) or _is_of_the_history(record)


def _is_a_whole_rollout(record: Record) -> bool:
    """The first versions wrote one JSON object for a session."""
    has_items = isinstance(record.get("items"), list)
    return has_items and _is_a_bare_meta(optional(record, "session", dict))


def _is_a_bare_meta(record: Record) -> bool:
    """The oldest rollouts have no envelopes."""
    keys = record.keys()
    has_settings = not keys.isdisjoint({"instructions", "git"})
    is_a_message = not keys.isdisjoint({"type", "role", "text"})
    return has_settings and {"id", "timestamp"} <= keys and not is_a_message


def _is_of_the_history(record: Record) -> bool:
    """history.jsonl repeats the prompts of every rollout, and would pass for plain messages."""
    is_a_uuid = re.fullmatch(r"[0-9a-f-]{36}", optional(record, "session_id", str))
    return bool(is_a_uuid) and record.keys() == {"session_id", "ts", "text"}


class _Rollout:
    def __init__(self, kept: Scratch) -> None:
        self.recorder = Recorder(entries.CODEX, kept)
        self._kept, self._threads = kept, Threads()

    def take(self, record: Record) -> Iterator[Found]:
        if _is_a_whole_rollout(record):
            meta = record["session"]
            envelope = {"type": "session_meta", "timestamp": meta.get("timestamp"), "payload": meta}
            for each in (envelope, *transcripts.blocks(record["items"])):
                yield from self._record(each)
        else:
            yield from self._record(record)

    def _record(self, record: Record) -> Iterator[Found]:
        self.recorder.note_time(record.get("timestamp"))
        kind = record.get("type")
        payload = field(record, "payload", Mapping) if kind in _ENVELOPES else record
        if kind == "session_meta" or _is_a_bare_meta(record):
            return self._threads.begin(payload, self.recorder.at)
        self._threads.note_record(record, self.recorder.at)
        self._threads.note_turn(optional(payload, "turn_id", str))
        if kind == "turn_context":
            self.recorder.folder = optional(payload, "cwd", str)
            self._threads.note_project(self.recorder.folder)
        elif kind == "event_msg":
            yield from self._event(payload)
        elif kind == "response_item" or "payload" not in record:
            yield from self._item(payload)

    def end(self) -> Iterator[Found]:
        return self.recorder.unanswered()

    def _event(self, event: Record) -> Iterator[Found]:
        if event.get("type") == "item_completed":
            event = field(event, "item", Mapping)
        kind = optional(event, "type", str)
        if kind in _EVENTS:
            yield from self._said("event", _EVENTS[kind], [field(event, "message", str)])
        elif kind in _ITEMS:
            texts = transcripts.texts(event.get("content") or event.get("text"))
            yield from self._said("item", _ITEMS[kind], texts)
        elif kind in ENDINGS and not self._threads.is_only_a_copy:
            key, thread = call_key(event), self._threads.current
            if self._kept.count(("call", thread.session, key)) == 1 or not key:
                call = ended(event, thread.session, self.recorder.top(thread))
                yield from self.recorder.call(thread, key, call)
            yield from self.recorder.answer(key, ending(event, self.recorder.waiting(key)))

    def _item(self, item: Record) -> Iterator[Found]:
        kind, key = optional(item, "type", str), call_key(item)
        thread = self._threads.current
        if kind in ("message", "") and "role" in item:
            yield from self._said(
                "model", field(item, "role", str), transcripts.texts(item.get("content"))
            )
        elif self._threads.is_only_a_copy:
            return
        elif kind == "agent_message":  # from one agent to another
            yield from self._said("model", "assistant", transcripts.texts(item.get("content")))
        elif kind.endswith("_call"):
            self._kept.count(("call", thread.session, key))
            call = parse_call(item, thread.session, self.recorder.top(thread))
            key = key or call.id
            yield from self.recorder.call(thread, key, call)
            if kind in ("web_search_call", "image_generation_call"):  # which the API itself runs
                yield from self.recorder.answer(key, ending(item, call))
        elif kind.endswith("_output"):
            key = key or self.recorder.first_waiting()
            yield from self.recorder.answer(key, output(item, self.recorder.waiting(key)))

    def _said(self, channel: str, role: str, texts: list[str]) -> Iterator[Found]:
        self._threads.note_speech()
        if self._threads.is_only_a_copy:
            yield LeftOut("copies that Codex made for a subagent")
        elif role == "assistant":
            for part in (
                part for text in texts for part in _PLAN.split(_REPLY_MARKS.sub("", text))
            ):
                yield from self._message(channel, role, part.strip())
        elif role == "user" and (prompt := entries.read(self._typed(channel, texts))):
            yield from self.recorder.unanswered()
            if self._threads.current.subagent:  # it is an agent that prompts a subagent
                yield from self._message(channel, "assistant", prompt.text)
            else:
                yield from self._message(channel, role, prompt.text, prompt.is_personal)
        elif texts:
            yield INSERTED

    def _typed(self, channel: str, texts: list[str]) -> str:
        typed = []
        for text in texts:
            if _INSERTED.match(text) or (channel == "model" and _WRAPPED.fullmatch(text)):
                if text.lstrip().startswith("<environment") and (folder := _FOLDER.search(text)):
                    self._threads.note_project(folder[1].strip())
            elif not _IMAGE_MARK.fullmatch(text.strip()):
                typed.append(text)
        return _EDITORS_PREFACE.sub("", "\n".join(typed))

    def _message(
        self, channel: str, role: str, text: str, is_personal: bool = False
    ) -> Iterator[Found]:
        """The third "yes" in one channel is the third in another, however it is spaced there."""
        thread = self._threads.current
        words = fingerprint(thread.session, role, "".join(text.split()), is_personal)
        earlier = self._kept.count((channel, words)) - 1
        if text and self._kept.count((words, earlier)) == 1:
            turn = entries.numbered_turn(thread.session, earlier)
            yield from self.recorder.message(thread, role, text, turn, is_personal=is_personal)

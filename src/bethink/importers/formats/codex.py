"""Codex's rollouts. A message is in one up to three times: for the model, and for the screen."""

import re
from collections.abc import Iterator, Mapping

from bethink.agents import ids, prompts
from bethink.importers.files import File
from bethink.importers.transcripts import codex_calls, logs
from bethink.importers.transcripts.codex_threads import Threads
from bethink.importers.transcripts.logs import Record
from bethink.importers.transcripts.recording import INSERTED, Recorder
from bethink.importers.turns import Found, LeftOut, field, fingerprint, optional
from bethink.storage.scratch import Scratch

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
    return any(map(_is_a_record, logs.opening(file)))


def read(file: File) -> Iterator[Found]:
    if _is_of_the_history(file.first):
        return (LeftOut("copies of prompts in Codex's history") for _ in file.lines())
    return logs.read(file, _Rollout)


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
        self.recorder = Recorder(ids.CODEX, kept)
        self._kept, self._threads = kept, Threads()

    def take(self, record: Record) -> Iterator[Found]:
        if _is_a_whole_rollout(record):
            meta = record["session"]
            envelope = {"type": "session_meta", "timestamp": meta.get("timestamp"), "payload": meta}
            for each in (envelope, *logs.blocks(record["items"])):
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
            texts = logs.texts(event.get("content") or event.get("text"))
            yield from self._said("item", _ITEMS[kind], texts)
        elif kind in codex_calls.ENDINGS and not self._threads.is_only_a_copy:
            key, thread = codex_calls.key(event), self._threads.current
            if self._kept.count(("call", thread.session, key)) == 1 or not key:
                call = codex_calls.ended(event, thread.session, self.recorder.top(thread))
                yield from self.recorder.call(thread, key, call)
            yield from self.recorder.answer(
                key, codex_calls.ending(event, self.recorder.waiting(key))
            )

    def _item(self, item: Record) -> Iterator[Found]:
        kind, key = optional(item, "type", str), codex_calls.key(item)
        thread = self._threads.current
        if kind in ("message", "") and "role" in item:
            yield from self._said(
                "model", field(item, "role", str), logs.texts(item.get("content"))
            )
        elif self._threads.is_only_a_copy:
            return
        elif kind == "agent_message":  # from one agent to another
            yield from self._said("model", "assistant", logs.texts(item.get("content")))
        elif kind.endswith("_call"):
            self._kept.count(("call", thread.session, key))
            call = codex_calls.call(item, thread.session, self.recorder.top(thread))
            key = key or call.id
            yield from self.recorder.call(thread, key, call)
            if kind in ("web_search_call", "image_generation_call"):  # which the API itself runs
                yield from self.recorder.answer(key, codex_calls.ending(item, call))
        elif kind.endswith("_output"):
            key = key or self.recorder.first_waiting()
            yield from self.recorder.answer(
                key, codex_calls.output(item, self.recorder.waiting(key))
            )

    def _said(self, channel: str, role: str, texts: list[str]) -> Iterator[Found]:
        self._threads.note_speech()
        if self._threads.is_only_a_copy:
            yield LeftOut("copies that Codex made for a subagent")
        elif role == "assistant":
            for part in (
                part for text in texts for part in _PLAN.split(_REPLY_MARKS.sub("", text))
            ):
                yield from self._message(channel, role, part.strip())
        elif role == "user" and (prompt := prompts.read(self._typed(channel, texts))):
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
            turn = ids.numbered_turn(thread.session, earlier)
            yield from self.recorder.message(thread, role, text, turn, is_personal=is_personal)

"""Slack's export: a folder for each conversation, and in it a file for each day."""

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Any

from bethink.errors import InputError
from bethink.importers import enclosures, wrapping
from bethink.importers.files import File
from bethink.importers.formats.slack import markup, workspace
from bethink.importers.formats.slack.workspace import Channel, Person
from bethink.importers.turns import Found, LeftOut, Turn, optional
from bethink.language import times

NAME = "Slack"

_STAMP = re.compile(r"\d{1,11}(\.\d{1,9})?")
_FULL_STAMP = re.compile(r"\d{10}\.\d{6}")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_SPOKEN = {
    *("", "me_message", "bot_message", "slackbot_response"),
    *("thread_broadcast", "reply_broadcast", "file_share", "file_mention", "file_comment"),
}
_LEFT_OUT = {
    "tombstone": enclosures.DELETED,
    "message_deleted": enclosures.DELETED,
    "message_changed": LeftOut("records of edits"),
}


def recognises(file: File) -> bool:
    """The API, and the tools that call it, give a channel's messages under one key."""
    first = next((e for e in wrapping.opening(file, "messages") if _stamp(e, "ts")), None)
    if first is None:
        return False
    if first.get("type") == "message" or file.source.near("../channels.json"):
        return True
    is_sent = first.keys() & {"user", "bot_id"}
    return bool(is_sent and _FULL_STAMP.fullmatch(optional(first, "ts", str)))


def read(file: File) -> Iterator[Found]:
    return wrapping.each(file, "messages", _Day(file).turns)


class _Day:
    def __init__(self, file: File) -> None:
        listed, path = workspace.around(file), file.source.path
        unlisted = Channel("", path.parent.name if _DAY.match(path.name) else path.stem)
        self._channel = listed.channel(path.parent.name) or unlisted
        self._edits: dict[str, Mapping[str, Any]] = {}
        self._threads = set[str]()
        met: dict[str, Person] = {}  # guests from other workspaces are in no list
        for record, _ in wrapping.records(file, "messages"):
            self._threads.add(optional(record, "thread_ts", str))
            if name := workspace.name_in(optional(record, "user_profile", dict)):
                met[optional(record, "user", str)] = Person(name)
            if edit := _edit(record):
                self._edits[_stamp(edit, "ts")] = {"edited": {"ts": record.get("ts")}, **edit}
        self._workspace = listed._replace(people=ChainMap(listed.people, met))

    def turns(self, record: Mapping[str, Any]) -> Iterator[Found]:
        # The last edit takes the place of its message, or of the first record that speaks of it.
        edit = self._edits.pop(_stamp(_edit(record) or record, "ts"), None)
        message = {**({} if _edit(record) else record), **edit} if edit else record
        kind = optional(message, "subtype", str)
        if message.get("type", "message") != "message" or kind not in _SPOKEN:
            yield _LEFT_OUT.get(kind, enclosures.NOTICE)
        elif comment := optional(message, "comment", dict):  # on a file, before there were threads
            said = {"user": comment.get("user"), "text": comment.get("comment")}
            yield self._turn({**message, **said}, is_edited=False)
        else:
            yield self._turn(message, is_edited=bool(edit or message.get("edited")))

    def _turn(self, message: Mapping[str, Any], *, is_edited: bool) -> Found:
        if not (stamp := _stamp(message, "ts")):
            raise InputError("'ts' is missing or is no time. Export the file again.")
        sender = self._sender(message)
        text = markup.text(message, self._workspace, is_bot=sender.is_bot)
        if not text and message.get("files"):
            return enclosures.MEDIA
        at = times.from_unix(float(stamp))
        # A stamp is unique only within its channel, whose id outlasts its name.
        channel, thread = self._channel, _stamp(message, "thread_ts")
        if not thread and (message.get("reply_count") or str(message["ts"]) in self._threads):
            thread = stamp  # a parent does not always name its own thread
        sender_id = optional(message, "user", str) or optional(message, "bot_id", str)
        id, id_outside_export = (
            f"slack/{each}/{stamp}" for each in (channel.id or sender_id, sender_id)
        )
        edited_at = _stamp(optional(message, "edited", dict), "ts") or stamp
        fields = {
            "text": text,
            "speaker": sender.name,
            "role": "tool" if sender.is_bot else "user",
            "session": f"slack/{channel.id or channel.name}/{thread}" if thread else None,
            "at": at.astimezone(sender.zone) if sender.zone else at,
            "metadata": {"chat": channel.name},
        }
        chat = None if thread else channel.name
        return Turn(
            fields,
            id=id,
            former_ids=(id_outside_export,),
            edited_at=times.from_unix(float(edited_at)) if is_edited else None,
            chat=chat,
        )

    def _sender(self, message: Mapping[str, Any]) -> Person:
        """A person who posts through an app has its `bot_id` too."""
        user, bot = optional(message, "user", str), optional(message, "bot_id", str)
        known = self._workspace.people.get(user) if user else None
        name = optional(message, "username", str)
        if message.get("subtype") == "bot_message" or (bot and not known):
            name = name or workspace.name_in(optional(message, "bot_profile", dict))
            return Person(name or (known.name if known else bot or "bot"), is_bot=True)
        return known or Person(name or user or "Unknown member")


def _stamp(record: Mapping[str, Any], key: str) -> str:
    """With its six decimals, even if some program has made a number of it."""
    if not _STAMP.fullmatch(stamp := str(record.get(key))):
        return ""
    seconds, _, fraction = stamp.partition(".")
    return f"{seconds}.{fraction:0<6}"


def _edit(record: object) -> Mapping[str, Any]:
    """A message as it is after an edit. The logs of edits in a full export have no such part."""
    is_change = optional(record, "subtype", str) == "message_changed"
    edit: Mapping[str, Any] = optional(record, "message", dict) if is_change else {}
    return edit if _stamp(edit, "ts") else {}

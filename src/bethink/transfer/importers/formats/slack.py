"""Slack's export: a folder for each conversation, and in it a file for each day."""

import re
import unicodedata
from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping, MutableMapping
from datetime import timedelta, timezone, tzinfo
from functools import cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from bethink.errors import InputError, at_place
from bethink.nlp.dates import timestamps
from bethink.transfer.importers import files, turns
from bethink.transfer.importers.files import File
from bethink.transfer.importers.sources import Source
from bethink.transfer.importers.turns import Found, LeftOut, Turn, optional

# MERGED importers/formats/slack/workspace: The lists at the top of a Slack export: its people and its conversations.

# An organisation's export has its workspaces in teams/NAME.
_PEOPLE = ("../../../org_users.json", "../org_users.json", "../users.json", "users.json")
_CHANNELS, _DIRECT = ("../channels.json", "../groups.json"), ("../dms.json", "../mpims.json")
_LIST_NAME = re.compile(  # a browser numbers a second download
    r"(users|org_users|channels|groups|dms|mpims)(?: ?\(\d+\))?\.json", re.IGNORECASE
)
_SECONDS_PER_DAY = 86_400
_SLACKBOT = "USLACKBOT"

_zones = cache(available_timezones)


class Person(NamedTuple):
    name: str
    is_bot: bool = False
    zone: tzinfo | None = None


class Channel(NamedTuple):
    id: str
    name: str


class Workspace(NamedTuple):
    people: MutableMapping[str, Person]
    channels: Mapping[str, Channel]
    """By id and by name: a folder is called after either."""

    def channel(self, folder: str) -> Channel | None:
        return self.channels.get(unicodedata.normalize("NFC", folder))  # macOS takes accents apart


def around(file: File) -> Workspace:
    """Return what the lists beside a day's file say, or else those that were chosen with it."""
    source, names = file.source, (*_PEOPLE, *_CHANNELS, *_DIRECT)
    near = {name: found for name in names if (found := source.near(name))}
    lists = {name: file.sibling(each) for name, each in (_chosen_lists(source) | near).items()}
    source.chosen.consulted.update(str(each.source) for each in lists.values())
    key = ("Slack", *(each.source.path for each in lists.values()))
    if key not in source.chosen.memo:
        people = _people(_listed(lists, _PEOPLE))
        source.chosen.memo[key] = Workspace(people, dict(_channels(lists, people)))
    workspace: Workspace = source.chosen.memo[key]
    return workspace


def _chosen_lists(source: Source) -> dict[str, Source]:
    """Return the lists that are paths of the import, each under its usual place in an export."""
    named = ((_LIST_NAME.fullmatch(path.name), path) for path in source.chosen.paths)
    return {f"../{name[1].lower()}.json": Source(path) for name, path in named if name}


def name_in(record: object) -> str:
    """Of a user, or of the profile that comes with a message."""
    profile = optional(record, "profile", dict)
    keys = ("real_name", "display_name", "name")
    names = (optional(each, key, str).strip() for key in keys for each in (profile, record))
    return next(filter(None, names), "")


def _listed(lists: Mapping[str, File], names: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    for file in (lists[name] for name in names if name in lists):
        with at_place(str(file.source), ", "):
            for value, _ in files.records(file, "members"):
                for record in [value] if optional(value, "id", str) else ():
                    yield record["id"], record


def _people(users: Iterator[tuple[str, Any]]) -> dict[str, Person]:
    people, handles = {_SLACKBOT: Person("Slackbot", is_bot=True)}, {}
    for id, user in users:
        is_bot = id == _SLACKBOT or bool(user.get("is_bot") or user.get("is_app_user"))
        people[id] = Person(name_in(user) or id, is_bot, _zone(user))
        handles[id] = optional(user, "name", str) or id
    namesakes = Counter(each.name for each in people.values() if not each.is_bot)
    for id, person in people.items():
        if namesakes[person.name] > 1 and not person.is_bot:  # or they would share their beliefs
            people[id] = person._replace(name=f"{person.name} ({handles[id]})")
    return people


def _zone(user: Mapping[str, Any]) -> tzinfo | None:
    """`tz_offset` is that of the day of the export, and an hour out for half the year."""
    if (name := optional(user, "tz", str)) in _zones():
        return ZoneInfo(name)
    offset = user.get("tz_offset")
    is_one = isinstance(offset, int | float) and abs(offset) < _SECONDS_PER_DAY and not offset % 60
    return timezone(timedelta(seconds=user["tz_offset"])) if is_one else None


def _channels(
    lists: Mapping[str, File], people: Mapping[str, Person]
) -> Iterator[tuple[str, Channel]]:
    for names in (_CHANNELS, _DIRECT):
        for id, record in _listed(lists, names):
            folder = unicodedata.normalize("NFC", optional(record, "name", str))
            members = map(str, optional(record, "members", list) if names is _DIRECT else ())
            between = ", ".join(people.get(each, Person(each)).name for each in members)
            channel = Channel(id, between or folder or id)
            yield from ((key, channel) for key in (id, folder))


# MERGED importers/formats/slack/markup: A Slack message's text, blocks and attachments as a reader saw them.

_DEEPEST = 12
_LINK = re.compile(r"<([^<>|\s]++)(?:\|([^<>]*+))?>")
_SCHEME = re.compile(r"[a-z][a-z+.-]{1,20}:/{0,2}")
_INLINE = {
    "user": ("<@{}>", "user_id"),
    "channel": ("<#{}>", "channel_id"),
    "usergroup": ("<!subteam^{}>", "usergroup_id"),
    "broadcast": ("<!{}>", "range"),
    "emoji": (":{}:", "name"),
    "date": ("{}", "fallback"),
}
_LINES = {"rich_text_section", "rich_text_quote", "rich_text_preformatted"}


def message_text(message: Mapping[str, Any], workspace: Workspace, *, is_bot: bool) -> str:
    said, blocks = optional(message, "text", str), optional(message, "blocks", list)
    # A person's blocks repeat the text. An app's text may be only what its notification says.
    if not said.strip() or any(optional(each, "type", str) != "rich_text" for each in blocks):
        shown = _blocks(blocks, _DEEPEST)
        said = shown if said in shown else turns.joined(said, shown)
    attachments = optional(message, "attachments", list)
    shared = [each for each in attachments if _has(each, "is_share", "is_msg_unfurl")]
    own = (
        _attachment(each)
        for each in attachments
        if not _has(each, "is_share", "is_msg_unfurl", "from_url", "original_url")  # previews
    )
    whole = turns.joined(
        said,
        *_files(message),
        *(own if is_bot else map(turns.quoted, own)),
        *(turns.forwarded(optional(e, "author_name", str), _attachment(e)) for e in shared),
    )
    return _resolved(whole, workspace)


def _has(record: object, *keys: str) -> bool:
    return isinstance(record, Mapping) and any(map(record.get, keys))


def _files(message: Mapping[str, Any]) -> Iterator[str]:
    for file in optional(message, "files", list):
        yield turns.label("file", optional(file, "name", str) or optional(file, "title", str))


def _attachment(attachment: object) -> str:
    parts = [optional(attachment, key, str) for key in ("pretext", "title", "text")]
    for field in optional(attachment, "fields", list):
        parts.append(": ".join(filter(None, (optional(field, k, str) for k in ("title", "value")))))
    blocks = _blocks(optional(attachment, "blocks", list), _DEEPEST)
    return turns.joined(*parts, blocks) or str(optional(attachment, "fallback", str))


def _blocks(blocks: list[Any], depth: int) -> str:
    return turns.joined(*(_block(each, depth) for each in blocks))


def _block(block: object, depth: int) -> str:
    """In the markup that `text` has."""
    kind = optional(block, "type", str)
    if not isinstance(block, Mapping) or not depth or kind == "actions":
        return ""
    words, elements = optional(block, "text", str), optional(block, "elements", list)
    if kind in _INLINE:
        form, key = _INLINE[kind]
        return form.format(optional(block, key, str))
    if kind == "link":
        return f"<{optional(block, 'url', str)}|{_escaped(words)}>"
    if kind in _LINES:
        line = "".join(_block(each, depth - 1) for each in elements)
        if kind == "rich_text_preformatted":
            return f"```{line}```"
        return turns.quoted(line) if kind == "rich_text_quote" else line
    if words:
        return _escaped(words) if kind == "text" else str(words)
    return _blocks([block.get("text"), *optional(block, "fields", list), *elements], depth - 1)


def _escaped(words: str) -> str:
    return words.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _resolved(marked: str, workspace: Workspace) -> str:
    linked = _LINK.sub(lambda found: _link(found[1], found[2] or "", workspace) or found[0], marked)
    return linked.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _link(target: str, label: str, workspace: Workspace) -> str | None:
    sign, id = target[0], target[1:]
    if sign in "@#":
        known = workspace.people.get(id) if sign == "@" else workspace.channels.get(id)
        return sign + (known.name if known else label or id)
    if sign == "!":  # @here, a team or a date
        return label or f"@{id.removeprefix('subteam^')}"
    if not (scheme := _SCHEME.match(target)):
        return None
    if label and label not in (target, target[scheme.end() :]):
        return f"{label} ({target})"
    return label or target


# MERGED importers/formats/slack: Slack's export: a folder for each conversation, and in it a file for each day.

NAME = "Slack"

_STAMP = re.compile(r"\d{1,11}(\.\d{1,9})?")
_FULL_STAMP = re.compile(r"\d{10}\.\d{6}")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_SPOKEN = {
    *("", "me_message", "bot_message", "slackbot_response"),
    *("thread_broadcast", "reply_broadcast", "file_share", "file_mention", "file_comment"),
}
_LEFT_OUT = {
    "tombstone": turns.DELETED,
    "message_deleted": turns.DELETED,
    "message_changed": LeftOut("records of edits"),
}


def recognises(file: File) -> bool:
    """The API, and the tools that call it, give a channel's messages under one key."""
    first = next((e for e in files.opening(file, "messages") if _stamp(e, "ts")), None)
    if first is None:
        return False
    if first.get("type") == "message" or file.source.near("../channels.json"):
        return True
    is_sent = first.keys() & {"user", "bot_id"}
    return bool(is_sent and _FULL_STAMP.fullmatch(optional(first, "ts", str)))


def read(file: File) -> Iterator[Found]:
    return files.each(file, "messages", _Day(file).turns)


class _Day:
    def __init__(self, file: File) -> None:
        listed, path = around(file), file.source.path
        unlisted = Channel("", path.parent.name if _DAY.match(path.name) else path.stem)
        self._channel = listed.channel(path.parent.name) or unlisted
        self._edits: dict[str, Mapping[str, Any]] = {}
        self._threads = set[str]()
        met: dict[str, Person] = {}  # guests from other workspaces are in no list
        for record, _ in files.records(file, "messages"):
            self._threads.add(optional(record, "thread_ts", str))
            if name := name_in(optional(record, "user_profile", dict)):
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
            yield _LEFT_OUT.get(kind, turns.NOTICE)
        elif comment := optional(message, "comment", dict):  # on a file, before there were threads
            said = {"user": comment.get("user"), "text": comment.get("comment")}
            yield self._turn({**message, **said}, is_edited=False)
        else:
            yield self._turn(message, is_edited=bool(edit or message.get("edited")))

    def _turn(self, message: Mapping[str, Any], *, is_edited: bool) -> Found:
        if not (stamp := _stamp(message, "ts")):
            raise InputError("'ts' is missing or is no time. Export the file again.")
        sender = self._sender(message)
        text = message_text(message, self._workspace, is_bot=sender.is_bot)
        if not text and message.get("files"):
            return turns.MEDIA
        at = timestamps.from_unix(float(stamp))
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
            edited_at=timestamps.from_unix(float(edited_at)) if is_edited else None,
            chat=chat,
        )

    def _sender(self, message: Mapping[str, Any]) -> Person:
        """A person who posts through an app has its `bot_id` too."""
        user, bot = optional(message, "user", str), optional(message, "bot_id", str)
        known = self._workspace.people.get(user) if user else None
        name = optional(message, "username", str)
        if message.get("subtype") == "bot_message" or (bot and not known):
            name = name or name_in(optional(message, "bot_profile", dict))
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

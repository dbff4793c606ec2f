"""Import Slack's export, which has a folder for each conversation and a file in it for each day.

The names of people and channels come from the lists at the top of the export. A message's text,
blocks and attachments are rendered as a reader would have seen them.
"""

import re
import unicodedata
from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping, MutableMapping
from datetime import timedelta, timezone, tzinfo
from functools import cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from bethink.errors import InputError, prefix_errors
from bethink.nlp.dates import timestamps
from bethink.transfer.importers import files, turns
from bethink.transfer.importers.files import File
from bethink.transfer.importers.sources import SourceFile
from bethink.transfer.importers.turns import Found, LeftOut, Turn, optional

NAME = "Slack"

# An organisation's export has its workspaces in teams/NAME.
_USER_FILES = ("../../../org_users.json", "../org_users.json", "../users.json", "users.json")
_CHANNEL_FILES, _DIRECT_MESSAGE_FILES = (
    ("../channels.json", "../groups.json"),
    ("../dms.json", "../mpims.json"),
)
_LIST_NAME = re.compile(  # A browser adds a number to a second download.
    r"(users|org_users|channels|groups|dms|mpims)(?: ?\(\d+\))?\.json", re.IGNORECASE
)
_SECONDS_PER_DAY = 86_400
_SLACKBOT = "USLACKBOT"

_zones = cache(available_timezones)

_MAX_BLOCK_DEPTH = 12
_LINK = re.compile(r"<([^<>|\s]++)(?:\|([^<>]*+))?>")
_SCHEME = re.compile(r"[a-z][a-z+.-]{1,20}:/{0,2}")
_INLINE_BLOCKS = {
    "user": ("<@{}>", "user_id"),
    "channel": ("<#{}>", "channel_id"),
    "usergroup": ("<!subteam^{}>", "usergroup_id"),
    "broadcast": ("<!{}>", "range"),
    "emoji": (":{}:", "name"),
    "date": ("{}", "fallback"),
}
_LINE_BLOCKS = {"rich_text_section", "rich_text_quote", "rich_text_preformatted"}

_TIMESTAMP = re.compile(r"\d{1,11}(\.\d{1,9})?")
_FULL_TIMESTAMP = re.compile(r"\d{10}\.\d{6}")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_MESSAGE_SUBTYPES = {
    "",
    "me_message",
    "bot_message",
    "slackbot_response",
    "thread_broadcast",
    "reply_broadcast",
    "file_share",
    "file_mention",
    "file_comment",
}
_LEFT_OUT_SUBTYPES = {
    "tombstone": turns.DELETED,
    "message_deleted": turns.DELETED,
    "message_changed": LeftOut("records of edits"),
}


class _Person(NamedTuple):
    """A member of the workspace, a guest or a bot."""

    name: str
    is_bot: bool = False
    zone: tzinfo | None = None


class _Channel(NamedTuple):
    """A channel, or a direct conversation, which is named after its members."""

    id: str
    name: str


class _Workspace(NamedTuple):
    """The people, by id, and the channels of one export."""

    people: MutableMapping[str, _Person]
    channels: Mapping[str, _Channel]
    """The channels by id and by name, because a folder may be named after either."""

    def channel(self, folder: str) -> _Channel | None:
        """Return the channel that a folder of the export holds, if it is listed."""
        # macOS decomposes accented letters in file names.
        return self.channels.get(unicodedata.normalize("NFC", folder))


def recognises(file: File) -> bool:
    """Return whether the file holds Slack messages.

    An export has them in an array. The API, and the tools that call it, put them under "messages".
    """
    first = next(
        (e for e in files.first_unwrapped_records(file, "messages") if _timestamp(e, "ts")), None
    )
    if first is None:
        return False
    if first.get("type") == "message" or file.source.find_relative("../channels.json"):
        return True
    is_sent = first.keys() & {"user", "bot_id"}
    return bool(is_sent and _FULL_TIMESTAMP.fullmatch(optional(first, "ts", str)))


def read(file: File) -> Iterator[Found]:
    """Yield the messages of one day, each with its last edit applied."""
    return files.parse_unwrapped_records(file, "messages", _DayParser(file).parse_record)


class _DayParser:
    """Parses one day's file, after a first read of it to collect edits, threads and guests."""

    def __init__(self, file: File) -> None:
        listed, path = _load_workspace(file), file.source.path
        unlisted = _Channel("", path.parent.name if _DAY.match(path.name) else path.stem)
        self._channel = listed.channel(path.parent.name) or unlisted
        self._edits: dict[str, Mapping[str, Any]] = {}
        self._threads = set[str]()
        guests: dict[str, _Person] = {}  # Guests from other workspaces are not in any list.
        for record, _ in files.unwrapped_records(file, "messages"):
            self._threads.add(optional(record, "thread_ts", str))
            if name := _display_name(optional(record, "user_profile", dict)):
                guests[optional(record, "user", str)] = _Person(name)
            if edit := _edited_message(record):
                self._edits[_timestamp(edit, "ts")] = {"edited": {"ts": record.get("ts")}, **edit}
        self._workspace = listed._replace(people=ChainMap(listed.people, guests))

    def parse_record(self, record: Mapping[str, Any]) -> Iterator[Found]:
        """Yield the turn for one record of the file, or the reason why it is left out."""
        # The last edit replaces its message, or else the first record that refers to that message.
        edit = self._edits.pop(_timestamp(_edited_message(record) or record, "ts"), None)
        message = {**({} if _edited_message(record) else record), **edit} if edit else record
        kind = optional(message, "subtype", str)
        if message.get("type", "message") != "message" or kind not in _MESSAGE_SUBTYPES:
            yield _LEFT_OUT_SUBTYPES.get(kind, turns.NOTICE)
        # Before there were threads, people commented on files.
        elif comment := optional(message, "comment", dict):
            body = {"user": comment.get("user"), "text": comment.get("comment")}
            yield self._make_turn({**message, **body}, is_edited=False)
        else:
            yield self._make_turn(message, is_edited=bool(edit or message.get("edited")))

    def _make_turn(self, message: Mapping[str, Any], *, is_edited: bool) -> Found:
        if not (stamp := _timestamp(message, "ts")):
            raise InputError("'ts' is missing or is not a timestamp. Export the file again.")
        sender = self._sender(message)
        text = _message_text(message, self._workspace, is_bot=sender.is_bot)
        if not text and message.get("files"):
            return turns.MEDIA
        at = timestamps.from_unix(float(stamp))
        # A timestamp is unique only within its channel, whose id survives a renaming.
        channel, thread = self._channel, _timestamp(message, "thread_ts")
        if not thread and (message.get("reply_count") or str(message["ts"]) in self._threads):
            thread = stamp  # A parent message does not always name its own thread.
        sender_id = optional(message, "user", str) or optional(message, "bot_id", str)
        id = f"slack/{channel.id or sender_id}/{stamp}"
        id_outside_export = f"slack/{sender_id}/{stamp}"
        edited_at = _timestamp(optional(message, "edited", dict), "ts") or stamp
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

    def _sender(self, message: Mapping[str, Any]) -> _Person:
        """Return who sent the message. A person who posts through an app has its `bot_id` too."""
        user, bot = optional(message, "user", str), optional(message, "bot_id", str)
        known = self._workspace.people.get(user) if user else None
        name = optional(message, "username", str)
        if message.get("subtype") == "bot_message" or (bot and not known):
            name = name or _display_name(optional(message, "bot_profile", dict))
            return _Person(name or (known.name if known else bot or "bot"), is_bot=True)
        return known or _Person(name or user or "Unknown member")


def _timestamp(record: Mapping[str, Any], key: str) -> str:
    """Return a Slack timestamp with its six decimals, or "" if there is none.

    The decimals are restored because some programs convert the timestamp to a number.
    """
    if not _TIMESTAMP.fullmatch(stamp := str(record.get(key))):
        return ""
    seconds, _, fraction = stamp.partition(".")
    return f"{seconds}.{fraction:0<6}"


def _edited_message(record: object) -> Mapping[str, Any]:
    """Return the message as it is after the edit that the record reports, or an empty mapping.

    The edit logs of a full export do not include the message.
    """
    is_change = optional(record, "subtype", str) == "message_changed"
    edit: Mapping[str, Any] = optional(record, "message", dict) if is_change else {}
    return edit if _timestamp(edit, "ts") else {}


def _load_workspace(file: File) -> _Workspace:
    """Read the lists that lie beside a day's file, or else those that were imported with it."""
    source, names = file.source, (*_USER_FILES, *_CHANNEL_FILES, *_DIRECT_MESSAGE_FILES)
    near = {name: found for name in names if (found := source.find_relative(name))}
    lists = {name: file.sibling(each) for name, each in (_lists_among_paths(source) | near).items()}
    source.import_paths.consulted.update(str(each.source) for each in lists.values())
    key = ("Slack", *(each.source.path for each in lists.values()))
    if key not in source.import_paths.cache:
        people = _parse_people(_list_records(lists, _USER_FILES))
        source.import_paths.cache[key] = _Workspace(people, dict(_parse_channels(lists, people)))
    workspace: _Workspace = source.import_paths.cache[key]
    return workspace


def _lists_among_paths(source: SourceFile) -> dict[str, SourceFile]:
    """Return the lists among the import's paths, each keyed by its usual place in an export."""
    named = ((_LIST_NAME.fullmatch(path.name), path) for path in source.import_paths.paths)
    return {f"../{name[1].lower()}.json": SourceFile(path) for name, path in named if name}


def _display_name(record: object) -> str:
    """Return the best name in a user's record, or in the profile that comes with a message."""
    profile = optional(record, "profile", dict)
    keys = ("real_name", "display_name", "name")
    names = (optional(each, key, str).strip() for key in keys for each in (profile, record))
    return next(filter(None, names), "")


def _list_records(lists: Mapping[str, File], names: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    for file in (lists[name] for name in names if name in lists):
        with prefix_errors(str(file.source), ", "):
            for value, _ in files.unwrapped_records(file, "members"):
                if id := optional(value, "id", str):
                    yield id, value


def _parse_people(users: Iterator[tuple[str, Any]]) -> dict[str, _Person]:
    people, handles = {_SLACKBOT: _Person("Slackbot", is_bot=True)}, {}
    for id, user in users:
        is_bot = id == _SLACKBOT or bool(user.get("is_bot") or user.get("is_app_user"))
        people[id] = _Person(_display_name(user) or id, is_bot, _parse_zone(user))
        handles[id] = optional(user, "name", str) or id
    namesakes = Counter(each.name for each in people.values() if not each.is_bot)
    for id, person in people.items():
        # People with the same name would otherwise share their beliefs.
        if namesakes[person.name] > 1 and not person.is_bot:
            people[id] = person._replace(name=f"{person.name} ({handles[id]})")
    return people


def _parse_zone(user: Mapping[str, Any]) -> tzinfo | None:
    """Return the user's time zone, by its name if possible.

    `tz_offset` is the offset on the day of the export, and so is an hour out for half the year.
    """
    if (name := optional(user, "tz", str)) in _zones():
        return ZoneInfo(name)
    offset = user.get("tz_offset")
    is_valid = (
        isinstance(offset, int | float) and abs(offset) < _SECONDS_PER_DAY and not offset % 60
    )
    return timezone(timedelta(seconds=user["tz_offset"])) if is_valid else None


def _parse_channels(
    lists: Mapping[str, File], people: Mapping[str, _Person]
) -> Iterator[tuple[str, _Channel]]:
    for names in (_CHANNEL_FILES, _DIRECT_MESSAGE_FILES):
        for id, record in _list_records(lists, names):
            folder = unicodedata.normalize("NFC", optional(record, "name", str))
            members = map(
                str, optional(record, "members", list) if names is _DIRECT_MESSAGE_FILES else ()
            )
            between = ", ".join(people.get(each, _Person(each)).name for each in members)
            channel = _Channel(id, between or folder or id)
            yield from ((key, channel) for key in (id, folder))


def _message_text(message: Mapping[str, Any], workspace: _Workspace, *, is_bot: bool) -> str:
    """Return the message as plain text, with its blocks, files and attachments."""
    text, blocks = optional(message, "text", str), optional(message, "blocks", list)
    # A person's blocks repeat the text. An app's text may be only what its notification says.
    if not text.strip() or any(optional(each, "type", str) != "rich_text" for each in blocks):
        shown = _render_blocks(blocks, _MAX_BLOCK_DEPTH)
        text = shown if text in shown else turns.join_lines(text, shown)
    attachments = optional(message, "attachments", list)
    shared = [each for each in attachments if _has_any(each, "is_share", "is_msg_unfurl")]
    own = (
        _attachment_text(each)
        for each in attachments
        # link previews
        if not _has_any(each, "is_share", "is_msg_unfurl", "from_url", "original_url")
    )
    whole = turns.join_lines(
        text,
        *_file_labels(message),
        *(own if is_bot else map(turns.format_quote, own)),
        *(
            turns.format_forwarded(optional(e, "author_name", str), _attachment_text(e))
            for e in shared
        ),
    )
    return _resolve_markup(whole, workspace)


def _has_any(record: object, *keys: str) -> bool:
    return isinstance(record, Mapping) and any(map(record.get, keys))


def _file_labels(message: Mapping[str, Any]) -> Iterator[str]:
    for file in optional(message, "files", list):
        yield turns.format_attachment(
            "file", optional(file, "name", str) or optional(file, "title", str)
        )


def _attachment_text(attachment: object) -> str:
    parts = [optional(attachment, key, str) for key in ("pretext", "title", "text")]
    for field in optional(attachment, "fields", list):
        parts.append(": ".join(filter(None, (optional(field, k, str) for k in ("title", "value")))))
    blocks = _render_blocks(optional(attachment, "blocks", list), _MAX_BLOCK_DEPTH)
    return turns.join_lines(*parts, blocks) or str(optional(attachment, "fallback", str))


def _render_blocks(blocks: list[Any], depth: int) -> str:
    return turns.join_lines(*(_render_block(each, depth) for each in blocks))


def _render_block(block: object, depth: int) -> str:
    """Return a block's text, in the same markup as a message's "text" field."""
    kind = optional(block, "type", str)
    if not isinstance(block, Mapping) or not depth or kind == "actions":
        return ""
    words, elements = optional(block, "text", str), optional(block, "elements", list)
    if kind in _INLINE_BLOCKS:
        form, key = _INLINE_BLOCKS[kind]
        return form.format(optional(block, key, str))
    if kind == "link":
        return f"<{optional(block, 'url', str)}|{_escape(words)}>"
    if kind in _LINE_BLOCKS:
        line = "".join(_render_block(each, depth - 1) for each in elements)
        if kind == "rich_text_preformatted":
            return f"```{line}```"
        return turns.format_quote(line) if kind == "rich_text_quote" else line
    if words:
        return _escape(words) if kind == "text" else str(words)
    return _render_blocks(
        [block.get("text"), *optional(block, "fields", list), *elements], depth - 1
    )


def _escape(words: str) -> str:
    return words.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _resolve_markup(marked: str, workspace: _Workspace) -> str:
    """Replace mentions and links with what Slack shows for them, and undo its escaping."""
    linked = _LINK.sub(
        lambda found: _resolve_link(found[1], found[2] or "", workspace) or found[0], marked
    )
    return linked.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _resolve_link(target: str, label: str, workspace: _Workspace) -> str | None:
    sign, id = target[0], target[1:]
    if sign in "@#":
        known = workspace.people.get(id) if sign == "@" else workspace.channels.get(id)
        return sign + (known.name if known else label or id)
    if sign == "!":  # This is @here, a team or a date.
        return label or f"@{id.removeprefix('subteam^')}"
    if not (scheme := _SCHEME.match(target)):
        return None
    if label and label not in (target, target[scheme.end() :]):
        return f"{label} ({target})"
    return label or target

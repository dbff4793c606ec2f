"""The lists at the top of a Slack export: its people and its conversations."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, MutableMapping
from datetime import timedelta, timezone, tzinfo
from functools import cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from bethink.errors import at_place
from bethink.importers import wrapping
from bethink.importers.files import File
from bethink.importers.sources import Source
from bethink.importers.turns import optional

# An organisation's export has its workspaces in teams/NAME.
_PEOPLE = ("../../../org_users.json", "../org_users.json", "../users.json", "users.json")
_CHANNELS, _DIRECT = ("../channels.json", "../groups.json"), ("../dms.json", "../mpims.json")
_LIST_NAME = re.compile(  # a browser numbers a second download
    r"(users|org_users|channels|groups|dms|mpims)(?: ?\(\d+\))?\.json", re.IGNORECASE
)
_DAY = 86_400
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
            for value, _ in wrapping.records(file, "members"):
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
    is_one = isinstance(offset, int | float) and abs(offset) < _DAY and not offset % 60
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

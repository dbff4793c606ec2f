"""Keep the memories of different mem0 configs apart within a user's scope.

A memory names its collection in its metadata. Version 0.1 stored no such name, so its memories are
unclaimed, and every collection shows them. The ledger cannot change a message, so a system message
records that a collection has been reset and hides them.
"""

import hashlib
import json
import logging
import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any
from urllib.parse import parse_qsl

from bethink import InputError, Memory, Message
from bethink.integrations.mem0.filters import Selection
from bethink.integrations.mem0.records import (
    AGENT,
    RUN,
    USER,
    Record,
    checked,
    fetched,
    home,
    listed,
    scope_in,
    user_of,
)
from bethink.settings import DIRECTORY_SCOPE, MEM0_COLLECTION_KEY
from bethink.settings import directory_digest as _digest

# MERGED integrations/mem0/collection: Keep the memories of different mem0 configs apart within a user's scope.
#
# A memory names its collection in its metadata. Version 0.1 stored no such name, so its memories are
# unclaimed, and every collection shows them. The ledger cannot change a message, so a system message
# records that a collection has been reset and hides them.

_NOTE_SESSION = "mem0:collections"
_SEQS_PER_NOTE = 4000  # to fit in a message's metadata


@dataclass(frozen=True)
class Collection:
    """One config's view of a store. It caches what it reads, so make one for each call."""

    store: Memory
    name: str
    _hidden: dict[str, set[int]] = field(default_factory=dict)

    @property
    def filters(self) -> dict[str, Any]:
        """bethink's filters that leave out what other collections have added."""
        return {"metadata": {MEM0_COLLECTION_KEY: {"in": [self.name, None]}}}

    def is_foreign(self, record: Record) -> bool:
        return record.message.metadata.get(MEM0_COLLECTION_KEY) not in (None, self.name)

    def shows(self, record: Record) -> bool:
        if is_unclaimed(record):
            return record.message.seq not in self._hidden_in(record.scope)
        return not self.is_foreign(record)

    def hide(self, scope: str, seqs: Sequence[int]) -> None:
        notes = [
            Message(
                f"[the mem0 collection {self.name} hides earlier memories]",
                role="system",
                session=_NOTE_SESSION,
                metadata={MEM0_COLLECTION_KEY: self.name, "hides": seqs[at : at + _SEQS_PER_NOTE]},
            )
            for at in range(0, len(seqs), _SEQS_PER_NOTE)
        ]
        if notes:
            self.store.scoped(scope).add_many(notes)
            self._hidden.pop(scope, None)

    def _hidden_in(self, scope: str) -> set[int]:
        if scope not in self._hidden:
            own = (each for each in _notes(self.store.scoped(scope)) if not self.is_foreign(each))
            self._hidden[scope] = {seq for each in own for seq in each.message.metadata["hides"]}
        return self._hidden[scope]


def is_unclaimed(record: Record) -> bool:
    return record.is_ours and MEM0_COLLECTION_KEY not in record.message.metadata


def is_note(record: Record) -> bool:
    return record.message.role == "system" and record.message.session == _NOTE_SESSION


def count_notes(memory: Memory) -> int:
    return sum(1 for _ in _notes(memory))


def _notes(memory: Memory) -> Iterator[Record]:
    return listed(memory, session=_NOTE_SESSION, role="system")


# MERGED integrations/mem0/config: Name the collection that a mem0 config stands for.
#
# Two configs have one collection if mem0 would keep their memories in one place. Credentials and
# tuning are left out, so that a new password or index type loses nothing.

DEFAULT_COLLECTION = "default"

_PLACE_KEYS = {
    *("collection_name", "table_name", "namespace", "keyspace", "schema", "catalog", "tenant"),
    *("path", "db", "dbname", "db_name", "database", "database_name", "vector_bucket_name"),
    *("host", "port", "contact_points", "cloud_id", "service_name", "secure_connect_bundle"),
    *("region", "region_name", "environment", "project_id", "index_id", "endpoint_id"),
    *("endpoint_name", "options"),
}
_ADDRESS_KEYS = {
    *("url", "redis_url", "valkey_url", "cluster_url", "workspace_url", "mongo_uri"),
    *("endpoint", "connection_string", "dsn"),
}
_URL = re.compile(r"[\w+.-]+://(?:(?P<user>[^:@]*)(?::.*)?@)?(?P<place>[^?]*)\??(?P<query>.*)")


def given_settings(config: object) -> dict[str, Any]:
    """Return what the caller set in a dict or in one of mem0's pydantic models."""
    if hasattr(config, "model_fields_set"):
        return {name: getattr(config, name) for name in config.model_fields_set}
    if not isinstance(config, Mapping | None):
        raise InputError(
            "The config, and its vector_store, must be a dict or one of mem0's config objects. "
            "A store goes in store=."
        )
    return {str(key): value for key, value in (config or {}).items() if value is not None}


def collection_name(config: object) -> str:
    """Return "default", or a digest of the settings that say where the vector store is."""
    store = given_settings(given_settings(config).get("vector_store"))
    provider = str(store.get("provider", "qdrant"))
    place = {"provider": provider, **_place(given_settings(store.get("config")))}
    defaults = {
        "provider": "qdrant",
        "collection_name": "memories" if provider == "cassandra" else "mem0",
        "path": _absolute(f"/tmp/{provider}"),
    }
    place = {key: value for key, value in place.items() if value != defaults.get(key)}
    if not place:
        return DEFAULT_COLLECTION
    return hashlib.sha256(json.dumps(place, sort_keys=True).encode()).hexdigest()[:16]


def _place(settings: Mapping[str, Any]) -> dict[str, Any]:
    place: dict[str, Any] = {}
    for key, value in settings.items():
        if value is None or value == "":
            continue
        if key == "connection_params":
            place |= _place(given_settings(value))
        elif key in _ADDRESS_KEYS:
            place[key] = _address(str(value))
        elif key == "path":
            place[key] = _absolute(str(value))
        elif key in _PLACE_KEYS:
            place[key] = sorted(map(str, value)) if isinstance(value, list) else str(value)
    return place


def _address(address: str) -> object:
    """Return the parts of a URL or a connection string that say where it leads."""
    if url := _URL.fullmatch(address):
        # Supabase's poolers serve many projects, which only the user name tells apart.
        user = url["user"] if ".pooler.supabase.com" in url["place"] else None
        return [url["place"].rstrip("/"), user, _place(dict(parse_qsl(url["query"])))]
    pairs = dict(re.findall(r"(\w+)\s*=\s*('[^']*'|\S+)", address))
    return _place(pairs) or address.rpartition("@")[2]


def _absolute(path: str) -> str:
    """As in mem0, a relative path is a different store in each working directory."""
    return path if path == ":memory:" else os.path.abspath(path)  # noqa: PTH100


# MERGED integrations/mem0/directory: Find scopes for the calls that name no user, without a look into every scope.

_MAX_SEARCHED = 200  # scopes
_MAX_REMEMBERED = 10_000  # ids


class Directory:
    """Keeps, in a scope of its own, a message for each scope that an agent or a run wrote to.

    Its session and its actor are digests of the two, to filter by. Its id ends in the scope's
    name, since an id is the one field that redaction leaves alone. `erase` strikes it out.
    """

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._own = memory.scoped(DIRECTORY_SCOPE)
        self._shown: dict[str, set[str]] = {}
        self._lock = threading.Lock()

    def enter(self, ids: Mapping[str, str]) -> None:
        for key in (AGENT, RUN):
            if key in ids and self._entry(key, ids[key], home(ids)) != ids[key]:
                raise InputError(f"The {key} looks like a secret. Use another, such as its hash.")

    def scopes(self, selection: Selection) -> list[str]:
        ids = selection.ids
        if USER in ids:
            return [ids[USER]]
        found = sorted(set.intersection(*(self._written_by(*pair) for pair in ids.items())))
        if USER in selection.passed_as_none and any(map(user_of, found)):
            raise InputError(
                "The user_id is None, and users have memories with this agent or run. "
                "Name the user, or leave user_id out to reach them all."
            )
        return found

    def strike(self, scope: str) -> None:
        """Remove the listings of a scope that has no memories left."""
        self._own.forget(actor=_digest(scope))

    def erase_if_empty(self) -> None:
        if not self._own.status().messages:
            self._own.erase()

    def remember(self, records: Iterable[Record]) -> None:
        """Note where other doors' ids were seen, since they do not say so themselves."""
        with self._lock:
            for record in (each for each in records if not each.is_ours):
                id = record.message.id
                self._shown[id] = self._shown.pop(id, set()) | {record.scope}
                if len(self._shown) > _MAX_REMEMBERED:
                    del self._shown[next(iter(self._shown))]

    def find(self, collection: Collection, id: object, user: object) -> Record | None:
        if not isinstance(id, str):
            raise InputError(f"{id!r:.40} is no memory's id. Give the `id` of a result.")
        if user is not None:
            scopes = {checked(USER, user)}
        elif own := scope_in(id):
            scopes = {own}
        else:
            page = self._memory.scopes(limit=_MAX_SEARCHED)
            scopes = self._shown.get(id, set()) | set([] if page.cursor else page)
        records = (fetched(self._memory.scoped(scope), id) for scope in scopes)
        found = [each for each in records if each and each.is_memory and collection.shows(each)]
        if len(found) > 1:
            raise InputError(f"Several users have the id {id!r:.80}. Pass user_id as well.")
        return found[0] if found else None

    def _entry(self, key: str, name: str, scope: str) -> str:
        """Gives the name as the ledger keeps it. An id that was struck cannot be used again."""
        who, attempts = _digest(f"{key} {name}"), count()
        while True:
            id = f"{who}.{next(attempts)}@{scope}"
            if known := fetched(self._own, id):
                return known.message.text
            entry = self._own.add(name, id=id, role="system", session=who, actor=_digest(scope))
            if entry.state != "forgotten":
                return entry.text

    def _written_by(self, key: str, name: str) -> set[str]:
        entries = listed(self._own, session=_digest(f"{key} {name}"))
        return {each.message.id.partition("@")[2] for each in entries}


# MERGED integrations/mem0/removing: `delete_all` and `reset`. Neither destroys the memories of another collection.


def delete_all(collection: Collection, index: Directory, selection: Selection) -> None:
    scopes = index.scopes(selection)
    _refuse_widening(collection, scopes, selection)
    for memory in map(collection.store.scoped, scopes):
        records = listed(memory, **selection.narrowing)
        _destroy(
            collection,
            memory,
            (each for each in records if selection.is_whole_user or selection.holds(each)),
            # A scope with no user is erased too, or every finished run would leave one.
            may_erase=selection.is_whole_user or user_of(memory.scope) is None,
        )
    collection.store.forget([])  # it scrubs, in case this repeats a call that was killed


def reset(collection: Collection, index: Directory) -> None:
    """Destroy the collection's memories. Unclaimed ones may be another's, and are only hidden."""
    hidden = 0
    for memory in map(collection.store.scoped, _scopes(collection.store)):
        if not _has_memories(memory):
            continue
        own = (each for each in listed(memory) if each.is_ours and not is_unclaimed(each))
        _destroy(collection, memory, own, may_erase=True)
        seqs = [r.message.seq for r in listed(memory) if is_unclaimed(r) and collection.shows(r)]
        collection.hide(memory.scope, seqs)
        hidden += len(seqs)
        if not _has_memories(memory):
            index.strike(memory.scope)
    index.erase_if_empty()
    collection.store.forget([])
    if hidden:
        logging.getLogger("bethink").warning(
            "Memories that bethink 0.1 stored may belong to another mem0 config, so reset hid %d "
            "from this one and did not destroy them. delete_all(user_id=...) does.",
            hidden,
        )


def _destroy(
    collection: Collection, memory: Memory, records: Iterable[Record], *, may_erase: bool
) -> None:
    doomed = [r.message.id for r in records if not is_note(r) and not collection.is_foreign(r)]
    if may_erase and len(doomed) + count_notes(memory) == memory.status().messages:
        memory.erase()
    elif doomed:
        memory.forget(doomed)


def _refuse_widening(collection: Collection, scopes: list[str], selection: Selection) -> None:
    """An id that came out as None by mistake must not stand for every agent or every run."""
    for key in selection.passed_as_none - {USER}:
        for scope in scopes:
            records = listed(collection.store.scoped(scope), **selection.narrowing)
            if any(
                key in r.shown() and selection.holds(r) and collection.shows(r) for r in records
            ):
                raise InputError(
                    f"The {key} is None, and some of these memories have one. Nothing was "
                    f"deleted. Name the {key}, or leave it out to delete them all."
                )


def _has_memories(memory: Memory) -> bool:
    return any(each.is_ours for each in listed(memory))


def _scopes(store: Memory) -> Iterator[str]:
    cursor = None
    while True:
        page = store.scopes(limit=1000, cursor=cursor)
        yield from page
        if not (cursor := page.cursor):
            return

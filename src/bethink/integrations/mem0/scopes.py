"""Decide which scopes and messages a mem0 call reaches, and delete them in bulk.

Each user has one scope, which holds the memories of every mem0 config. A memory names its config's
collection in its metadata. A directory lists the scopes that each agent and each run has written
to, for the calls that name no user.

Version 0.1 stored no collection name, so its memories are "unclaimed", and every collection
includes them. The ledger cannot change a message, so resetting a collection adds a system message,
a "reset note", that hides the unclaimed memories from that collection.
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
from bethink.integrations.mem0.filters import Mem0Filter
from bethink.integrations.mem0.records import (
    AGENT_ID,
    RUN_ID,
    USER_ID,
    Mem0Record,
    fetch_record,
    list_records,
    scope_for_ids,
    scope_of_memory_id,
    user_of_scope,
    validate_mem0_id,
)
from bethink.settings import MEM0_COLLECTION_KEY, MEM0_DIRECTORY_SCOPE, mem0_directory_digest

DEFAULT_COLLECTION = "default"

_RESET_NOTE_SESSION = "mem0:collections"
_MAX_SEQS_PER_NOTE = 4000  # This many entry numbers fit in a message's metadata.
_MAX_SCOPES_SEARCHED = 200
_MAX_REMEMBERED_IDS = 10_000

# The settings of a vector store that say where it is.
_LOCATION_KEYS = {
    "catalog",
    "cloud_id",
    "collection_name",
    "contact_points",
    "database",
    "database_name",
    "db",
    "db_name",
    "dbname",
    "endpoint_id",
    "endpoint_name",
    "environment",
    "host",
    "index_id",
    "keyspace",
    "namespace",
    "options",
    "path",
    "port",
    "project_id",
    "region",
    "region_name",
    "schema",
    "secure_connect_bundle",
    "service_name",
    "table_name",
    "tenant",
    "vector_bucket_name",
}
# The settings that hold a URL or a connection string, which may also contain credentials.
_ADDRESS_KEYS = {
    "cluster_url",
    "connection_string",
    "dsn",
    "endpoint",
    "mongo_uri",
    "redis_url",
    "url",
    "valkey_url",
    "workspace_url",
}
_URL = re.compile(r"[\w+.-]+://(?:(?P<user>[^:@]*)(?::.*)?@)?(?P<place>[^?]*)\??(?P<query>.*)")


@dataclass(frozen=True)
class Mem0Collection:
    """One config's view of a store. It caches what it reads, so make a new one for each call."""

    store: Memory
    name: str
    _hidden: dict[str, set[int]] = field(default_factory=dict)

    @property
    def store_filters(self) -> dict[str, Any]:
        """The bethink filters that leave out the memories of other collections."""
        return {"metadata": {MEM0_COLLECTION_KEY: {"in": [self.name, None]}}}

    def is_foreign(self, record: Mem0Record) -> bool:
        """Return whether a message belongs to another collection."""
        return record.message.metadata.get(MEM0_COLLECTION_KEY) not in (None, self.name)

    def includes(self, record: Mem0Record) -> bool:
        """Return whether a message is neither another collection's nor hidden by a reset."""
        if _is_unclaimed(record):
            return record.message.seq not in self._hidden_seqs(record.scope)
        return not self.is_foreign(record)

    def hide(self, scope: str, seqs: Sequence[int]) -> None:
        """Add reset notes that hide a scope's entries with these numbers from this collection."""
        batches = [
            seqs[n : n + _MAX_SEQS_PER_NOTE] for n in range(0, len(seqs), _MAX_SEQS_PER_NOTE)
        ]
        notes = [
            Message(
                f"[the mem0 collection {self.name} hides earlier memories]",
                role="system",
                session=_RESET_NOTE_SESSION,
                metadata={MEM0_COLLECTION_KEY: self.name, "hides": batch},
            )
            for batch in batches
        ]
        if notes:
            self.store.scoped(scope).add_many(notes)
            self._hidden.pop(scope, None)

    def _hidden_seqs(self, scope: str) -> set[int]:
        if scope not in self._hidden:
            notes = _list_reset_notes(self.store.scoped(scope))
            own = (note for note in notes if not self.is_foreign(note))
            self._hidden[scope] = {seq for note in own for seq in note.message.metadata["hides"]}
        return self._hidden[scope]


class ScopeDirectory:
    """An index that finds the scopes for a call that names no user, without reading every scope.

    It has a scope of its own, with one entry for each agent or run and each scope that it wrote to.
    An entry's session is a digest of the agent or run, and its actor is a digest of the scope, so
    that both can be filtered on. Its id ends in the scope's name, because the id is the only field
    that redaction leaves alone. Erasing a scope also removes its entries.
    """

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._entries = memory.scoped(MEM0_DIRECTORY_SCOPE)
        self._scopes_by_id: dict[str, set[str]] = {}
        self._lock = threading.Lock()

    def register(self, ids: Mapping[str, str]) -> None:
        """Record that the agent and the run in `ids`, if any, write to the scope for `ids`."""
        for key in (AGENT_ID, RUN_ID):
            if key in ids and self._ensure_entry(key, ids[key], scope_for_ids(ids)) != ids[key]:
                raise InputError(f"The {key} looks like a secret. Use another, such as its hash.")

    def unregister(self, scope: str) -> None:
        """Remove the entries for a scope that has no memories left."""
        self._entries.forget(actor=mem0_directory_digest(scope))

    def erase_if_empty(self) -> None:
        """Erase the directory's own scope if it has no entries left."""
        if not self._entries.status().messages:
            self._entries.erase()

    def find_scopes(self, selection: Mem0Filter) -> list[str]:
        """Return the scopes that may hold the selected memories."""
        ids = selection.ids
        if USER_ID in ids:
            return [ids[USER_ID]]
        found = sorted(set.intersection(*(self._scopes_written_by(*pair) for pair in ids.items())))
        if USER_ID in selection.passed_as_none and any(map(user_of_scope, found)):
            raise InputError(
                "The user_id is None, and users have memories with this agent or run. "
                "Name the user, or leave user_id out to reach them all."
            )
        return found

    def remember_scopes(self, records: Iterable[Mem0Record]) -> None:
        """Remember the scopes of messages added outside this adapter, whose ids name no scope."""
        with self._lock:
            for record in records:
                if record.is_from_adapter:
                    continue
                id = record.message.id
                # Reinserting the id moves it to the end, so the least recently seen is evicted.
                self._scopes_by_id[id] = self._scopes_by_id.pop(id, set()) | {record.scope}
                if len(self._scopes_by_id) > _MAX_REMEMBERED_IDS:
                    del self._scopes_by_id[next(iter(self._scopes_by_id))]

    def find_record(
        self, collection: Mem0Collection, id: object, user: object
    ) -> Mem0Record | None:
        """Return the collection's memory with this id, or None. `user` limits it to one scope."""
        if not isinstance(id, str):
            raise InputError(f"Expected a memory's id, but got {id!r:.40}. Pass a result's `id`.")
        scopes = self._candidate_scopes(id, user)
        records = (fetch_record(self._memory.scoped(scope), id) for scope in scopes)
        found = [each for each in records if each and each.is_memory and collection.includes(each)]
        if len(found) > 1:
            raise InputError(f"Several users have the id {id!r:.80}. Pass user_id as well.")
        return found[0] if found else None

    def _candidate_scopes(self, id: str, user: object) -> set[str]:
        if user is not None:
            return {validate_mem0_id(USER_ID, user)}
        if scope := scope_of_memory_id(id):
            return {scope}
        page = self._memory.scopes(limit=_MAX_SCOPES_SEARCHED)
        remembered = self._scopes_by_id.get(id, set())
        # Only in a small store is it affordable to look in every scope.
        return remembered if page.cursor else remembered | set(page)

    def _ensure_entry(self, key: str, name: str, scope: str) -> str:
        """Add an entry unless it exists, and return the name as it was stored, perhaps redacted."""
        writer = mem0_directory_digest(f"{key} {name}")
        attempts = count()  # A forgotten id cannot be used again, so each attempt has a new one.
        while True:
            id = f"{writer}.{next(attempts)}@{scope}"
            if existing := fetch_record(self._entries, id):
                return existing.message.text
            entry = self._entries.add(
                name, id=id, role="system", session=writer, actor=mem0_directory_digest(scope)
            )
            if entry.state != "forgotten":
                return entry.text

    def _scopes_written_by(self, key: str, name: str) -> set[str]:
        entries = list_records(self._entries, session=mem0_directory_digest(f"{key} {name}"))
        return {each.message.id.partition("@")[2] for each in entries}


def delete_selected(
    collection: Mem0Collection, directory: ScopeDirectory, selection: Mem0Filter
) -> None:
    """Destroy the selected memories, except those of another collection."""
    scopes = directory.find_scopes(selection)
    _reject_widening_by_none(collection, scopes, selection)
    for memory in map(collection.store.scoped, scopes):
        records = list_records(memory, **selection.store_filters)
        _destroy_records(
            collection,
            memory,
            (each for each in records if selection.is_whole_user or selection.matches(each)),
            # A scope with no user is erased too, or every finished run would leave one behind.
            may_erase=selection.is_whole_user or user_of_scope(memory.scope) is None,
        )
    collection.store.forget([])  # This finishes scrubbing the store if an earlier call was killed.


def reset_collection(collection: Mem0Collection, directory: ScopeDirectory) -> None:
    """Destroy a collection's memories. Unclaimed ones may be another's, so they are only hidden."""
    hidden = 0
    for memory in map(collection.store.scoped, _list_scopes(collection.store)):
        if not _has_memories(memory):
            continue
        claimed = (r for r in list_records(memory) if r.is_from_adapter and not _is_unclaimed(r))
        _destroy_records(collection, memory, claimed, may_erase=True)
        unclaimed = filter(_is_unclaimed, list_records(memory))
        seqs = [record.message.seq for record in unclaimed if collection.includes(record)]
        collection.hide(memory.scope, seqs)
        hidden += len(seqs)
        if not _has_memories(memory):
            directory.unregister(memory.scope)
    directory.erase_if_empty()
    collection.store.forget([])  # This finishes scrubbing the store if an earlier call was killed.
    if hidden:
        logging.getLogger("bethink").warning(
            "Memories that bethink 0.1 stored may belong to another mem0 config, so reset hid %d "
            "from this one and did not destroy them. To destroy them, use delete_all(user_id=...).",
            hidden,
        )


def collection_name(config: object) -> str:
    """Return "default", or a digest of the settings that say where a config's vector store is.

    Two configs share a collection if mem0 would store their memories in the same place. Credentials
    and tuning are left out, so that changing a password or an index type loses no memories.
    """
    store = explicit_settings(explicit_settings(config).get("vector_store"))
    provider = str(store.get("provider", "qdrant"))
    location = {"provider": provider, **_extract_location(explicit_settings(store.get("config")))}
    defaults = {
        "provider": "qdrant",
        "collection_name": "memories" if provider == "cassandra" else "mem0",
        "path": _absolute_path(f"/tmp/{provider}"),
    }
    location = {key: value for key, value in location.items() if value != defaults.get(key)}
    if not location:
        return DEFAULT_COLLECTION
    return hashlib.sha256(json.dumps(location, sort_keys=True).encode()).hexdigest()[:16]


def explicit_settings(config: object) -> dict[str, Any]:
    """Return what the caller set in a dict or in one of mem0's pydantic models."""
    if hasattr(config, "model_fields_set"):
        return {name: getattr(config, name) for name in config.model_fields_set}
    if not isinstance(config, Mapping | None):
        raise InputError(
            "The config, and its vector_store, must be a dict or one of mem0's config objects. "
            "To choose a bethink store, pass it as store=."
        )
    return {str(key): value for key, value in (config or {}).items() if value is not None}


def _extract_location(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that say where a vector store is, in a normal form."""
    location: dict[str, Any] = {}
    for key, value in settings.items():
        if value is None or value == "":
            continue
        if key == "connection_params":
            location |= _extract_location(explicit_settings(value))
        elif key in _ADDRESS_KEYS:
            location[key] = _parse_address(str(value))
        elif key == "path":
            location[key] = _absolute_path(str(value))
        elif key in _LOCATION_KEYS:
            location[key] = sorted(map(str, value)) if isinstance(value, list) else str(value)
    return location


def _parse_address(address: str) -> object:
    """Return the parts of a URL or a connection string that say where it leads."""
    if url := _URL.fullmatch(address):
        # Supabase's poolers serve many projects, which only the user name tells apart.
        user = url["user"] if ".pooler.supabase.com" in url["place"] else None
        return [url["place"].rstrip("/"), user, _extract_location(dict(parse_qsl(url["query"])))]
    pairs = dict(re.findall(r"(\w+)\s*=\s*('[^']*'|\S+)", address))
    return _extract_location(pairs) or address.rpartition("@")[2]


def _absolute_path(path: str) -> str:
    # As in mem0, a relative path is a different store in each working directory.
    return path if path == ":memory:" else os.path.abspath(path)  # noqa: PTH100


def _destroy_records(
    collection: Mem0Collection, memory: Memory, records: Iterable[Mem0Record], *, may_erase: bool
) -> None:
    """Forget these records, except reset notes and the memories of other collections.

    With `may_erase`, erase the whole scope instead if only reset notes would be left.
    """
    ids = [r.message.id for r in records if not _is_reset_note(r) and not collection.is_foreign(r)]
    if may_erase and len(ids) + len(_list_reset_notes(memory)) == memory.status().messages:
        memory.erase()
    elif ids:
        memory.forget(ids)


def _reject_widening_by_none(
    collection: Mem0Collection, scopes: list[str], selection: Mem0Filter
) -> None:
    """Raise `InputError` if an id of None would delete the memories of every agent or run."""
    for key in selection.passed_as_none - {USER_ID}:
        for scope in scopes:
            records = list_records(collection.store.scoped(scope), **selection.store_filters)
            if any(
                key in record.to_result()
                and selection.matches(record)
                and collection.includes(record)
                for record in records
            ):
                raise InputError(
                    f"The {key} is None, and some of these memories have one. Nothing was "
                    f"deleted. Name the {key}, or leave it out to delete them all."
                )


def _is_unclaimed(record: Mem0Record) -> bool:
    return record.is_from_adapter and MEM0_COLLECTION_KEY not in record.message.metadata


def _is_reset_note(record: Mem0Record) -> bool:
    return record.message.role == "system" and record.message.session == _RESET_NOTE_SESSION


def _list_reset_notes(memory: Memory) -> list[Mem0Record]:
    return list(list_records(memory, session=_RESET_NOTE_SESSION, role="system"))


def _has_memories(memory: Memory) -> bool:
    """Return whether a scope holds any message that this adapter added, in any collection."""
    return any(each.is_from_adapter for each in list_records(memory))


def _list_scopes(store: Memory) -> Iterator[str]:
    cursor = None
    while True:
        page = store.scopes(limit=1000, cursor=cursor)
        yield from page
        if not (cursor := page.cursor):
            return

"""Find scopes for the calls that name no user, without a look into every scope."""

import threading
from collections.abc import Iterable, Mapping
from itertools import count

from bethink import InputError, Memory
from bethink.integrations.mem0 import names
from bethink.integrations.mem0.collection import Collection
from bethink.integrations.mem0.filters import Selection
from bethink.integrations.mem0.names import AGENT, RUN, USER
from bethink.integrations.mem0.records import Record, fetched, listed
from bethink.settings import DIRECTORY_SCOPE
from bethink.settings import directory_digest as _digest

_MOST_SEARCHED = 200  # scopes
_MOST_REMEMBERED = 10_000  # ids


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
            if key in ids and self._entry(key, ids[key], names.home(ids)) != ids[key]:
                raise InputError(f"The {key} looks like a secret. Use another, such as its hash.")

    def scopes(self, selection: Selection) -> list[str]:
        ids = selection.ids
        if USER in ids:
            return [ids[USER]]
        found = sorted(set.intersection(*(self._written_by(*pair) for pair in ids.items())))
        if USER in selection.passed_as_none and any(map(names.user_of, found)):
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
                if len(self._shown) > _MOST_REMEMBERED:
                    del self._shown[next(iter(self._shown))]

    def find(self, collection: Collection, id: object, user: object) -> Record | None:
        if not isinstance(id, str):
            raise InputError(f"{id!r:.40} is no memory's id. Give the `id` of a result.")
        if user is not None:
            scopes = {names.checked(USER, user)}
        elif own := names.scope_in(id):
            scopes = {own}
        else:
            page = self._memory.scopes(limit=_MOST_SEARCHED)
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

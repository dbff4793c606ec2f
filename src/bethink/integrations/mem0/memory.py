"""mem0's `Memory`. docs/mem0.md says where the two differ."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from functools import cache
from itertools import islice
from typing import Any, Self

import bethink
from bethink import InputError, Message, Receipt, StoredMessage
from bethink.errors import at_place
from bethink.integrations.mem0 import records, scopes
from bethink.integrations.mem0.filters import Selection
from bethink.integrations.mem0.records import AGENT, IDS, RUN, Record, listed
from bethink.integrations.mem0.scopes import Collection, Directory, collection_name, given_settings
from bethink.integrations.mem0.search import Search
from bethink.memory.asynchronous import offloaded
from bethink.nlp.redaction import has_marker, redact
from bethink.settings import MEM0_COLLECTION_KEY, MEM0_EXPIRY_KEY

# MERGED integrations/mem0/adding: From the arguments of mem0's `add` to messages.

_ENTRIES_PER_MESSAGE = 4  # itself, what extractors found in it, and room for corrections


def build_tags(
    metadata: object, ids: Mapping[str, str], expiration_date: object, memory_type: object
) -> dict[str, Any]:
    """The metadata to store. An actor and a session have defaults, so the ids are kept here too."""
    if not isinstance(given := {} if metadata is None else metadata, Mapping):
        raise InputError(f"The metadata must be a dict, not {metadata!r:.40}.")
    for key in IDS:
        if given.get(key) is not None and str(given[key]) != ids.get(key):
            raise InputError(f"Metadata cannot set the {key}. Pass it as an argument of `add`.")
    if MEM0_COLLECTION_KEY in given:
        raise InputError(
            f"Metadata cannot set {MEM0_COLLECTION_KEY}. The config's vector_store does."
        )
    kept = {key: value for key, value in given.items() if key not in IDS}
    if memory_type not in (None, "procedural_memory"):
        raise InputError(f"The memory_type {memory_type!r:.40} is unknown. Leave it out.")
    ours = {
        MEM0_EXPIRY_KEY: day(expiration_date or kept.get(MEM0_EXPIRY_KEY)),
        "memory_type": memory_type,
    }
    ours |= {key: ids.get(key) for key in (AGENT, RUN)}
    return kept | {key: value for key, value in ours.items() if value is not None}


def day(value: object) -> str | None:
    try:
        return None if value is None else datetime.fromisoformat(str(value)).date().isoformat()
    except ValueError as error:
        raise InputError(
            f"{value!r:.40} is no {MEM0_EXPIRY_KEY}. Write it as YYYY-MM-DD."
        ) from error


def moment(value: Any) -> str | date | None:
    """mem0's platform takes seconds since 1970."""
    if type(value) not in (int, float):
        return value  # type: ignore[no-any-return]  # Memory checks it
    try:
        return datetime.fromtimestamp(value, UTC)
    except (OverflowError, OSError, ValueError) as error:
        raise InputError(f"{value!r:.40} is no time. Give seconds since 1970.") from error


def build_drafts(
    given: object, ids: Mapping[str, str], metadata: Mapping[str, Any], at: str | date | None
) -> Iterator[Message]:
    """As in mem0, system messages and whatever is not text are left out."""
    if isinstance(given, str):
        given = {"role": "user", "content": given}
    for number, chat in enumerate(given if isinstance(given, list | tuple) else [given], 1):
        fields: Any = chat.model_dump() if hasattr(chat, "model_dump") else chat
        with at_place(f"Message {number}"):
            text = _text(fields)
        if text.strip() and fields["role"] not in ("system", "developer"):
            yield Message(
                text,
                id=records.new_id(records.home(ids)),
                role=fields["role"],
                speaker=fields.get("name"),
                actor=ids.get(AGENT),
                session=ids.get(RUN),
                at=at,
                metadata=metadata,
            )


def resent(collection: Collection, messages: Sequence[Message], ids: Mapping[str, str]) -> int:
    """How many of the first are the last that were stored.

    Programs pass mem0 the whole conversation after every turn, and it keeps what is new.
    """
    if len(messages) < 2:
        return 0
    memory = collection.store.scoped(records.home(ids))
    # A cursor is the number of the last entry that is left out.
    start = max(memory.status().entries - _ENTRIES_PER_MESSAGE * len(messages) - 200, 0)
    stored = [
        each.message
        for each in listed(memory, str(start))
        if each.is_ours and all(each.message.metadata.get(k) == ids.get(k) for k in (AGENT, RUN))
        if collection.shows(each)
    ]
    for count in range(min(len(messages), len(stored)), 0, -1):
        last = stored[-count:]
        is_asked_back = count == len(messages) and any(each.state == "retracted" for each in last)
        if not is_asked_back and all(map(_repeats, messages, last)):
            return count
    return 0


def _repeats(message: Message, stored: StoredMessage) -> bool:
    text = (*stored.earlier_texts, stored.text)[0]
    if (message.role, message.speaker or message.role) != (stored.role, stored.speaker):
        return False
    return text == (redact(message.text) if has_marker(text) else message.text)


def _text(chat: object) -> str:
    if not isinstance(chat, Mapping) or not chat.get("role"):
        raise InputError(f"Give a string, or a dict with 'role' and 'content', not {chat!r:.40}.")
    content = chat.get("content")
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list | Mapping):
        raise InputError(f"The content must be text or a list of parts, not {content!r:.40}.")
    parts = content if isinstance(content, list) else [content]
    texts = (part.get("text") if isinstance(part, Mapping) else part for part in parts)
    return " ".join(text for text in texts if isinstance(text, str))


# MERGED integrations/mem0/memory: mem0's `Memory`. docs/mem0.md says where the two differ.

Store = str | os.PathLike[str] | bethink.Memory
Results = dict[str, list[dict[str, Any]]]


class Memory:
    """A user is a scope, an agent an actor, a run a session, and a memory a message.

    Args:
        config: mem0's, as a dict or a `MemoryConfig`. Its `vector_store` names a collection, whose
            memories are kept apart from other collections'. The rest is not used.
        store: As for `bethink.Memory`; or one of those, which stays yours to close.
    """

    def __init__(self, config: object = None, *, store: Store | None = None) -> None:
        settings = given_settings(config)
        self._collection = collection_name(config)
        self._memory = store if isinstance(store, bethink.Memory) else bethink.Memory(store)
        self._is_owner = self._memory is not store
        self._directory = Directory(self._memory)
        if ignored := ", ".join(sorted(settings.keys() - {"version"})):
            _warn(
                f"bethink connects to nothing in these mem0 settings: {ignored}. The memories are "
                f"in {self._memory.status().store}, in the collection {self._collection}."
            )

    @property
    def collection(self) -> str:
        """The name of this config's collection, which its memories have as `mem0_collection`."""
        return self._collection

    @classmethod
    def from_config(cls, config_dict: object, *, store: Store | None = None) -> Self:
        return cls(config_dict, store=store)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._is_owner:
            self._memory.close()

    def add(
        self,
        messages: object,
        *,
        user_id: object = None,
        agent_id: object = None,
        run_id: object = None,
        metadata: Mapping[str, Any] | None = None,
        timestamp: object = None,
        expiration_date: object = None,
        infer: bool = True,
        memory_type: str | None = None,
        prompt: str | None = None,
    ) -> Results:
        """Store each message as it was said. With `infer`, not those that are only sent again."""
        given = zip(IDS, (user_id, agent_id, run_id), strict=True)
        ids = {key: records.checked(key, value) for key, value in given if value is not None}
        memory = self._memory.scoped(records.home(ids))
        tags = build_tags(metadata, ids, expiration_date, memory_type)
        tags[MEM0_COLLECTION_KEY] = self._collection
        created_at = tags.pop("created_at", None)
        at = moment(created_at if timestamp is None else timestamp)
        drafts = list(build_drafts(messages, ids, tags, at))
        if prompt:
            _warn("bethink ignores the `prompt` of mem0's `add`: it keeps what was said.")
        self._directory.enter(ids)
        already_stored = resent(self._view(), drafts, ids) if infer else 0
        stored = memory.add_many(drafts[already_stored:])
        self._directory.enter(ids)  # a `delete_all` may have struck it meanwhile
        return {"results": [Record(memory.scope, message).added() for message in stored]}

    def search(
        self,
        /,
        query: str,
        *,
        top_k: int | None = None,
        limit: int | None = None,
        filters: Mapping[str, Any] | None = None,
        threshold: float | None = 0.1,
        rerank: bool = False,
        explain: bool = False,
        reference_date: object = None,
        show_expired: bool = False,
        **ids: object,
    ) -> Results:
        """Best first. What replaced an outdated memory comes before it."""
        selection = Selection.of(filters, ids)
        threshold = 0.1 if threshold is None else threshold
        if not isinstance(threshold, int | float) or not 0 <= threshold <= 1:
            raise InputError(f"The threshold must be from 0 to 1, not {threshold!r:.40}.")
        if not isinstance(query, str) or not query.strip():
            raise InputError("The query is empty. Ask a question, or give some keywords.")
        search = Search(self._view(), query, selection, show_expired, moment(reference_date))
        found = search.best(self._directory.scopes(selection), _most(top_k, limit, ids), threshold)
        self._directory.remember(each.record for each in found)
        return {"results": [each.shown(threshold if explain else None) for each in found]}

    def get_all(
        self,
        /,
        *,
        filters: Mapping[str, Any] | None = None,
        top_k: int | None = None,
        limit: int | None = None,
        show_expired: bool = False,
        **ids: object,
    ) -> Results:
        """In the order in which they were added, a user at a time."""
        selection, collection = Selection.of(filters, ids), self._view()
        every = (
            record
            for scope in self._directory.scopes(selection)
            for record in listed(self._memory.scoped(scope), **selection.narrowing)
            if selection.shows(record, expired=show_expired) and collection.shows(record)
        )
        records = list(islice(every, _most(top_k, limit, ids)))
        self._directory.remember(records)
        return {"results": [record.shown() for record in records]}

    def get(self, memory_id: str, *, user_id: object = None) -> dict[str, Any] | None:
        """Here and below, a `user_id` looks in that user's scope and no other."""
        record = self._directory.find(self._view(), memory_id, user_id)
        return {**record.shown(), "score": None} if record and not record.is_deleted else None

    def history(self, memory_id: str, *, user_id: object = None) -> list[dict[str, Any]]:
        record = self._directory.find(self._view(), memory_id, user_id)
        return record.history() if record else []

    def update(
        self,
        memory_id: str,
        text: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        expiration_date: object = ...,
        data: str | None = None,
        *,
        user_id: object = None,
    ) -> dict[str, str]:
        """Correct the text. A message's metadata cannot change."""
        text = data if text is None else text
        if text is None and metadata is None and expiration_date is ...:
            raise InputError("There is nothing to update. Give the new text.")
        record = self._standing(memory_id, user_id)
        expiry = {} if expiration_date is ... else {MEM0_EXPIRY_KEY: day(expiration_date)}
        if not isinstance(metadata or {}, Mapping) or not record.has(
            {**(metadata or {}), **expiry}
        ):
            raise InputError(
                "A memory's metadata and expiration_date cannot be changed. "
                "Delete it, and add it again with the new ones."
            )
        if text is not None:
            self._memory.scoped(record.scope).correct(memory_id, text)
        return {"message": "Memory updated successfully!"}

    def delete(self, memory_id: str, *, user_id: object = None) -> dict[str, str]:
        """Retract it. As in mem0, its `history` stays."""
        self._memory.scoped(self._standing(memory_id, user_id).scope).retract(memory_id)
        return {"message": "Memory deleted successfully!"}

    def forget(self, memory_id: str, *, user_id: object = None) -> Receipt:
        """Destroy it with its history, deleted or not. mem0 has no such call."""
        if record := self._directory.find(self._view(), memory_id, user_id):
            return self._memory.scoped(record.scope).forget(record.message.id)
        self._memory.forget([])  # it scrubs, in case this repeats a call that was killed
        raise _not_found(memory_id)

    def delete_all(
        self, user_id: object = ..., agent_id: object = ..., run_id: object = ...
    ) -> dict[str, str]:
        """Destroy this collection's memories that have all these ids, with their history.

        A `user_id` alone also destroys what other adapters wrote in that user's scope. An id that
        is None is refused if that would delete memories which have one.
        """
        given = zip(IDS, (user_id, agent_id, run_id), strict=True)
        selection = Selection.of(None, {key: value for key, value in given if value is not ...})
        scopes.delete_all(self._view(), self._directory, selection)
        return {"message": "Memories deleted successfully!"}

    def reset(self) -> None:
        """Destroy every memory of this collection, and no other message."""
        scopes.reset(self._view(), self._directory)

    def _view(self) -> Collection:
        return Collection(self._memory, self._collection)

    def _standing(self, id: str, user: object) -> Record:
        record = self._directory.find(self._view(), id, user)
        if record is None or record.is_deleted:
            raise _not_found(id)
        return record


def _not_found(id: str) -> InputError:
    """mem0 raises a ValueError, which this is."""
    return InputError(
        f"Memory with id {id:.240} not found. If another door wrote it, pass its user_id."
    )


def _most(top_k: int | None, limit: int | None, keyword_ids: Mapping[str, object]) -> int:
    """The default is that of the version of mem0 for which the call was written."""
    if top_k is not None and limit is not None:
        raise InputError("top_k and limit are the same thing. Give one of them.")
    most = next(each for each in (top_k, limit, 100 if keyword_ids else 20) if each is not None)
    if type(most) is not int or most < 0:
        raise InputError(f"top_k must be a whole number, 0 or more, not {most!r:.40}.")
    return min(most, 2**31)


@cache
def _warn(message: str) -> None:
    """Once, since programs make a `Memory` for every request."""
    logging.getLogger("bethink").warning("%s", message)


# MERGED integrations/mem0/asynchronous: mem0's `AsyncMemory`.


class AsyncMemory:
    """Each call of `Memory`, run in a thread. As in mem0, `close` is not awaited."""

    def __init__(self, config: object = None, *, store: Store | None = None) -> None:
        self.sync = Memory(config, store=store)

    @classmethod
    def from_config(cls, config_dict: object, *, store: Store | None = None) -> Self:
        return cls(config_dict, store=store)

    add = offloaded(Memory.add)
    search = offloaded(Memory.search)
    get = offloaded(Memory.get)
    get_all = offloaded(Memory.get_all)
    update = offloaded(Memory.update)
    delete = offloaded(Memory.delete)
    forget = offloaded(Memory.forget)
    delete_all = offloaded(Memory.delete_all)
    history = offloaded(Memory.history)
    reset = offloaded(Memory.reset)

    @property
    def collection(self) -> str:
        return self.sync.collection

    def close(self) -> None:
        self.sync.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

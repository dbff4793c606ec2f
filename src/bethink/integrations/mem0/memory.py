"""mem0's `Memory` and `AsyncMemory`, on a bethink store. docs/mem0.md lists the differences."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from functools import cache
from itertools import islice
from typing import Any, Self

import bethink
from bethink import InputError, Message, Receipt, StoredMessage
from bethink.errors import prefix_errors
from bethink.integrations.mem0.filters import Mem0Filter
from bethink.integrations.mem0.records import (
    AGENT_ID,
    ID_KEYS,
    RUN_ID,
    Mem0Record,
    list_records,
    new_memory_id,
    scope_for_ids,
    validate_mem0_id,
)
from bethink.integrations.mem0.scopes import (
    Mem0Collection,
    ScopeDirectory,
    collection_name,
    delete_selected,
    explicit_settings,
    reset_collection,
)
from bethink.integrations.mem0.search import Mem0Search
from bethink.memory.asynchronous import run_in_thread
from bethink.nlp.redaction import has_redaction_marker, redact
from bethink.settings import MEM0_COLLECTION_KEY, MEM0_EXPIRY_KEY

Store = str | os.PathLike[str] | bethink.Memory
Results = dict[str, list[dict[str, Any]]]

# To find a resent conversation, `add` looks back this many ledger entries for each message: one for
# the message, and the others for what extractors found in it and for corrections.
_LOOKBACK_ENTRIES_PER_MESSAGE = 4
_LOOKBACK_EXTRA_ENTRIES = 200


class Memory:
    """A replacement for mem0's `Memory` that stores each memory as a bethink message.

    A user is a scope, an agent is an actor, and a run is a session.

    Args:
        config: A mem0 config, as a dict or a `MemoryConfig`. Its `vector_store` only names a
            collection, whose memories are separate from other collections'. The rest is ignored.
        store: A path, a PostgreSQL URL, or a `bethink.Memory` that you close yourself. Without it,
            bethink's default store is used.
    """

    def __init__(self, config: object = None, *, store: Store | None = None) -> None:
        settings = explicit_settings(config)
        self._collection_name = collection_name(config)
        self._memory = store if isinstance(store, bethink.Memory) else bethink.Memory(store)
        self._owns_store = self._memory is not store
        self._directory = ScopeDirectory(self._memory)
        if ignored := ", ".join(sorted(settings.keys() - {"version"})):
            _warn_once(
                f"bethink does not connect to the services in these mem0 settings: {ignored}. The "
                f"memories are in {self._memory.status().store}, in the collection "
                f"{self._collection_name}."
            )

    @classmethod
    def from_config(cls, config_dict: object, *, store: Store | None = None) -> Self:
        """Create a `Memory` from a mem0 config, whose `vector_store` only names a collection.

        `store` is a path, a PostgreSQL URL, or a `bethink.Memory` that you close yourself.
        """
        return cls(config_dict, store=store)

    @property
    def collection(self) -> str:
        """The name of this config's collection, stored in each memory's `mem0_collection` field."""
        return self._collection_name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the store, unless it is a `bethink.Memory` that was passed in."""
        if self._owns_store:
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
        """Store each message as a memory, in its own words, and return `{"results": [...]}`.

        At least one of `user_id`, `agent_id` and `run_id` is required. Secrets are redacted.

        Args:
            messages: A string, a dict with "role" and "content", or a list of such dicts. System
                messages and content that is not text are skipped.
            metadata: Fields to store with each memory, which filters can test.
            timestamp: When the messages were said: a date, an ISO string or seconds since 1970.
            expiration_date: The last day, in UTC, on which the memories are found, as YYYY-MM-DD.
            infer: Whether to skip the start of a conversation that an earlier call stored.
            memory_type: None or "procedural_memory", which is only recorded in the metadata.
            prompt: Ignored, with a warning.
        """
        arguments = zip(ID_KEYS, (user_id, agent_id, run_id), strict=True)
        ids = {key: validate_mem0_id(key, value) for key, value in arguments if value is not None}
        memory = self._memory.scoped(scope_for_ids(ids))
        fields = _build_metadata(metadata, ids, expiration_date, memory_type)
        fields[MEM0_COLLECTION_KEY] = self._collection_name
        created_at = fields.pop("created_at", None)
        at = _parse_timestamp(created_at if timestamp is None else timestamp)
        drafts = list(_build_messages(messages, ids, fields, at))
        if prompt:
            _warn_once(
                "bethink ignores the `prompt` of mem0's `add`, and stores messages verbatim."
            )
        self._directory.register(ids)
        already_stored = _count_resent(self._open_collection(), drafts, ids) if infer else 0
        stored = memory.add_many(drafts[already_stored:])
        self._directory.register(ids)  # A concurrent `delete_all` may have removed the entries.
        return {"results": [Mem0Record(memory.scope, each).to_add_result() for each in stored]}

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
        """Return the memories that best match a query, best first, as `{"results": [...]}`.

        An outdated memory comes after its replacement, whose id is in its `outdated_by` key.

        Args:
            query: A question or some keywords.
            top_k: The maximum number of results. The default is 20, or 100 if `ids` are used.
            limit: mem0 1's name for `top_k`.
            filters: Conditions in mem0's filter language. Either these or `ids` must name a
                `user_id`, an `agent_id` or a `run_id`.
            threshold: The minimum score, from 0 to 1. None means 0.1.
            rerank: Ignored.
            explain: Whether to add `score_details` to each result.
            reference_date: The time from which relative dates in the query are counted.
            show_expired: Whether to include memories whose expiration date has passed.
            ids: `user_id`, `agent_id` or `run_id`, as keyword arguments in the style of mem0 1.
        """
        selection = Mem0Filter.parse(filters, ids)
        threshold = 0.1 if threshold is None else threshold
        if not isinstance(threshold, int | float) or not 0 <= threshold <= 1:
            raise InputError(f"The threshold must be from 0 to 1, not {threshold!r:.40}.")
        if not isinstance(query, str) or not query.strip():
            raise InputError("The query is empty. Ask a question, or give some keywords.")
        now = _parse_timestamp(reference_date)
        search = Mem0Search(self._open_collection(), query, selection, show_expired, now)
        scopes = self._directory.find_scopes(selection)
        found = search.run(scopes, _resolve_top_k(top_k, limit, ids), threshold)
        self._directory.remember_scopes(each.record for each in found)
        return {"results": [each.to_result(explain=explain, threshold=threshold) for each in found]}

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
        """Return the memories that pass the filters, as `{"results": [...]}`.

        They are grouped by user, and are in the order in which they were added.

        Args:
            filters: Conditions in mem0's filter language. Either these or `ids` must name a
                `user_id`, an `agent_id` or a `run_id`.
            top_k: The maximum number of results. The default is 20, or 100 if `ids` are used.
            limit: mem0 1's name for `top_k`.
            show_expired: Whether to include memories whose expiration date has passed.
            ids: `user_id`, `agent_id` or `run_id`, as keyword arguments in the style of mem0 1.
        """
        selection, collection = Mem0Filter.parse(filters, ids), self._open_collection()
        selected = (
            record
            for scope in self._directory.find_scopes(selection)
            for record in list_records(self._memory.scoped(scope), **selection.store_filters)
            if selection.selects(record, show_expired=show_expired) and collection.includes(record)
        )
        records = list(islice(selected, _resolve_top_k(top_k, limit, ids)))
        self._directory.remember_scopes(records)
        return {"results": [record.to_result() for record in records]}

    def get(self, memory_id: str, *, user_id: object = None) -> dict[str, Any] | None:
        """Return the memory with this id, or None if it does not exist or was deleted.

        Pass `user_id` to look only among that user's memories.
        """
        record = self._find(memory_id, user_id)
        return {**record.to_result(), "score": None} if record and not record.is_deleted else None

    def history(self, memory_id: str, *, user_id: object = None) -> list[dict[str, Any]]:
        """Return a memory's ADD, UPDATE and DELETE events, oldest first, or [] if it is not found.

        Pass `user_id` to look only among that user's memories.
        """
        record = self._find(memory_id, user_id)
        return record.to_history() if record else []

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
        """Replace a memory's text. The old text stays in its `history`.

        `data` is mem0 1's name for `text`. Pass `user_id` to look only among that user's memories.
        Raise `InputError` if the memory is not found, or if `metadata` or `expiration_date` differs
        from what is stored, because they cannot be changed.
        """
        text = data if text is None else text
        if text is None and metadata is None and expiration_date is ...:
            raise InputError("There is nothing to update. Give the new text.")
        record = self._require_undeleted(memory_id, user_id)
        fields = metadata or {}
        expiry = {} if expiration_date is ... else {MEM0_EXPIRY_KEY: _parse_expiry(expiration_date)}
        if not isinstance(fields, Mapping) or not record.has_fields({**fields, **expiry}):
            raise InputError(
                "A memory's metadata and expiration_date cannot be changed. "
                "Delete it, and add it again with the new ones."
            )
        if text is not None:
            self._memory.scoped(record.scope).correct(memory_id, text)
        return {"message": "Memory updated successfully!"}

    def delete(self, memory_id: str, *, user_id: object = None) -> dict[str, str]:
        """Retract a memory. As in mem0, its text stays in its `history`; `forget` destroys that.

        Pass `user_id` to look only among that user's memories. Raise `InputError` if the memory is
        not found.
        """
        record = self._require_undeleted(memory_id, user_id)
        self._memory.scoped(record.scope).retract(memory_id)
        return {"message": "Memory deleted successfully!"}

    def forget(self, memory_id: str, *, user_id: object = None) -> Receipt:
        """Destroy a memory and its history, even if it was deleted, and return a receipt.

        Pass `user_id` to look only among that user's memories. Raise `InputError` if the memory is
        not found. mem0 has no such method.
        """
        if record := self._find(memory_id, user_id):
            return self._memory.scoped(record.scope).forget(record.message.id)
        self._memory.forget([])  # This finishes scrubbing the store if an earlier call was killed.
        raise _not_found_error(memory_id)

    def delete_all(
        self, user_id: object = ..., agent_id: object = ..., run_id: object = ...
    ) -> dict[str, str]:
        """Destroy this collection's memories that have all the given ids, with their history.

        A `user_id` alone also destroys the messages that were added to that user's scope outside
        this adapter. An id of None raises `InputError` if memories that have such an id would be
        destroyed.
        """
        arguments = zip(ID_KEYS, (user_id, agent_id, run_id), strict=True)
        ids = {key: value for key, value in arguments if value is not ...}
        delete_selected(self._open_collection(), self._directory, Mem0Filter.parse(None, ids))
        return {"message": "Memories deleted successfully!"}

    def reset(self) -> None:
        """Destroy every memory in this collection, for all users, and no other message."""
        reset_collection(self._open_collection(), self._directory)

    def _open_collection(self) -> Mem0Collection:
        return Mem0Collection(self._memory, self._collection_name)

    def _find(self, id: str, user: object) -> Mem0Record | None:
        return self._directory.find_record(self._open_collection(), id, user)

    def _require_undeleted(self, id: str, user: object) -> Mem0Record:
        record = self._find(id, user)
        if record is None or record.is_deleted:
            raise _not_found_error(id)
        return record


class AsyncMemory:
    """A replacement for mem0's `AsyncMemory` that runs each call of `Memory` in a worker thread.

    Args:
        config: A mem0 config, as a dict or a `MemoryConfig`. Its `vector_store` only names a
            collection, whose memories are separate from other collections'. The rest is ignored.
        store: A path, a PostgreSQL URL, or a `bethink.Memory` that you close yourself. Without it,
            bethink's default store is used.
    """

    def __init__(self, config: object = None, *, store: Store | None = None) -> None:
        self.sync = Memory(config, store=store)

    @classmethod
    def from_config(cls, config_dict: object, *, store: Store | None = None) -> Self:
        """Create an `AsyncMemory` from a mem0 config, whose `vector_store` only names a collection.

        `store` is a path, a PostgreSQL URL, or a `bethink.Memory` that you close yourself.
        """
        return cls(config_dict, store=store)

    add = run_in_thread(Memory.add)
    search = run_in_thread(Memory.search)
    get = run_in_thread(Memory.get)
    get_all = run_in_thread(Memory.get_all)
    update = run_in_thread(Memory.update)
    delete = run_in_thread(Memory.delete)
    forget = run_in_thread(Memory.forget)
    delete_all = run_in_thread(Memory.delete_all)
    history = run_in_thread(Memory.history)
    reset = run_in_thread(Memory.reset)

    @property
    def collection(self) -> str:
        """The name of this config's collection, stored in each memory's `mem0_collection` field."""
        return self.sync.collection

    def close(self) -> None:
        """Close the store, unless it is a `bethink.Memory` that was passed in. Do not await it."""
        self.sync.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()


def _build_metadata(
    metadata: object, ids: Mapping[str, str], expiration_date: object, memory_type: object
) -> dict[str, Any]:
    """Validate the arguments of `add`, and return the metadata to store on each message.

    It includes the agent and run ids, because a message's actor and session have defaults, and so
    do not show whether an id was given.
    """
    if metadata is None:
        metadata = {}
    if not isinstance(metadata, Mapping):
        raise InputError(f"The metadata must be a dict, not {metadata!r:.40}.")
    for key in ID_KEYS:
        if metadata.get(key) is not None and str(metadata[key]) != ids.get(key):
            raise InputError(f"Metadata cannot set the {key}. Pass it as an argument of `add`.")
    if MEM0_COLLECTION_KEY in metadata:
        raise InputError(
            f"Metadata cannot set {MEM0_COLLECTION_KEY}. Set the config's vector_store instead."
        )
    if memory_type not in (None, "procedural_memory"):
        raise InputError(f"The memory_type {memory_type!r:.40} is unknown. Leave it out.")
    from_caller = {key: value for key, value in metadata.items() if key not in ID_KEYS}
    from_arguments = {
        MEM0_EXPIRY_KEY: _parse_expiry(expiration_date or from_caller.get(MEM0_EXPIRY_KEY)),
        "memory_type": memory_type,
        AGENT_ID: ids.get(AGENT_ID),
        RUN_ID: ids.get(RUN_ID),
    }
    return from_caller | {key: value for key, value in from_arguments.items() if value is not None}


def _build_messages(
    chats: object, ids: Mapping[str, str], metadata: Mapping[str, Any], at: str | date | None
) -> Iterator[Message]:
    """Yield the messages to store. As in mem0, skip system messages and whatever is not text."""
    if isinstance(chats, str):
        chats = {"role": "user", "content": chats}
    for number, chat in enumerate(chats if isinstance(chats, list | tuple) else [chats], 1):
        fields: Any = chat.model_dump() if hasattr(chat, "model_dump") else chat
        with prefix_errors(f"Message {number}"):
            text = _extract_text(fields)
        if text.strip() and fields["role"] not in ("system", "developer"):
            yield Message(
                text,
                id=new_memory_id(scope_for_ids(ids)),
                role=fields["role"],
                speaker=fields.get("name"),
                actor=ids.get(AGENT_ID),
                session=ids.get(RUN_ID),
                at=at,
                metadata=metadata,
            )


def _extract_text(chat: object) -> str:
    if not isinstance(chat, Mapping) or not chat.get("role"):
        raise InputError(
            f"Expected a string, or a dict with 'role' and 'content', but got {chat!r:.40}."
        )
    content = chat.get("content")
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list | Mapping):
        raise InputError(f"The content must be text or a list of parts, not {content!r:.40}.")
    parts = content if isinstance(content, list) else [content]
    texts = (part.get("text") if isinstance(part, Mapping) else part for part in parts)
    return " ".join(text for text in texts if isinstance(text, str))


def _count_resent(
    collection: Mem0Collection, messages: Sequence[Message], ids: Mapping[str, str]
) -> int:
    """Return how many of the first messages repeat the last ones that were stored for these ids.

    Programs pass mem0 the whole conversation after every turn, and it stores only what is new.
    """
    if len(messages) < 2:
        return 0
    memory = collection.store.scoped(scope_for_ids(ids))
    lookback = _LOOKBACK_ENTRIES_PER_MESSAGE * len(messages) + _LOOKBACK_EXTRA_ENTRIES
    # A page begins after the entry that its cursor numbers.
    cursor = str(max(memory.status().entries - lookback, 0))
    stored = [
        record.message
        for record in list_records(memory, cursor)
        if record.is_from_adapter
        and all(record.message.metadata.get(key) == ids.get(key) for key in (AGENT_ID, RUN_ID))
        and collection.includes(record)
    ]
    for count in range(min(len(messages), len(stored)), 0, -1):
        last = stored[-count:]
        # Sending nothing but old messages, of which some were deleted, asks to store them again.
        restores_deleted = count == len(messages) and any(m.state == "retracted" for m in last)
        if not restores_deleted and all(map(_is_same_message, messages, last)):
            return count
    return 0


def _is_same_message(message: Message, stored: StoredMessage) -> bool:
    """Compare a new message with a stored one as it was before any correction."""
    original = stored.earlier_texts[0] if stored.earlier_texts else stored.text
    if (message.role, message.speaker or message.role) != (stored.role, stored.speaker):
        return False
    return original == (redact(message.text) if has_redaction_marker(original) else message.text)


def _parse_expiry(value: object) -> str | None:
    """Return an expiration date as YYYY-MM-DD, or None if there is none."""
    try:
        return None if value is None else datetime.fromisoformat(str(value)).date().isoformat()
    except ValueError as error:
        raise InputError(
            f"{value!r:.40} is not a valid {MEM0_EXPIRY_KEY}. Write it as YYYY-MM-DD."
        ) from error


def _parse_timestamp(value: Any) -> str | date | None:
    """Convert seconds since 1970, which mem0's platform takes. bethink validates other values."""
    if type(value) not in (int, float):
        return value  # type: ignore[no-any-return]
    try:
        return datetime.fromtimestamp(value, UTC)
    except (OverflowError, OSError, ValueError) as error:
        raise InputError(f"{value!r:.40} is not a valid time. Give seconds since 1970.") from error


def _resolve_top_k(top_k: int | None, limit: int | None, keyword_ids: Mapping[str, object]) -> int:
    """Return the maximum number of results for a call."""
    if top_k is not None and limit is not None:
        raise InputError("top_k and limit are the same thing. Give one of them.")
    wanted = limit if top_k is None else top_k
    if wanted is None:
        # Ids as keywords mean that the call was written for mem0 1, which had a higher default.
        return 100 if keyword_ids else 20
    if type(wanted) is not int or wanted < 0:
        raise InputError(f"top_k must be a whole number, 0 or more, not {wanted!r:.40}.")
    return min(wanted, 2**31)


def _not_found_error(id: str) -> InputError:
    # mem0 raises a ValueError, which InputError is and NotFoundError is not.
    return InputError(
        f"Memory with id {id:.240} not found. If it was added outside this adapter, pass its "
        "user_id."
    )


@cache
def _warn_once(message: str) -> None:
    """Log a warning only the first time, because programs create a `Memory` for every request."""
    logging.getLogger("bethink").warning("%s", message)

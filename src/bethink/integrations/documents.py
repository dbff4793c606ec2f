"""A key-value store of editable documents, on top of the append-only ledger.

Each version of a document is a message. The versions of one key share a session. The last is the
current document, and the earlier ones are retracted. Documents are stored as the assistant's words,
so they can be recalled but never affect beliefs.
"""

import hashlib
import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from typing import Any

from bethink import ConflictError, InputError, Memory, NotFoundError, StoredMessage
from bethink.integrations import masking
from bethink.memory.internal import iter_messages
from bethink.nlp.redaction import (
    find_removed_pieces,
    has_redaction_marker,
    redact,
    restore_removed_pieces,
)

DocumentKey = tuple[str, ...]

MAX_UNINDEXED_BYTES = 40_000
"""The limit on `unindexed_text`, as JSON. With the longest key, this fills a message's metadata."""

_MAX_KEY_CHARS = 1000
_VERSIONS_PER_PAGE = 16  # Reading this many versions is cheaper than skipping them.


@dataclass(frozen=True, kw_only=True)
class DocumentContent:
    """The part of a document that a writer supplies."""

    text: str
    unindexed_text: str = ""
    """More text, which is stored in the message's metadata and never searched."""
    hidden: bool = False
    """Whether to leave `text` out of searches too."""


@dataclass(frozen=True, kw_only=True)
class Document(DocumentContent):
    """One stored version of a document."""

    key: DocumentKey
    """The key, with any secrets redacted unless the store is verbatim."""
    message_id: str
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True)
class DocumentStore:
    """The documents that one adapter stores in one scope."""

    memory: Memory
    actor: str
    """The actor of the messages, which separates them from another adapter's documents."""
    verbatim: bool = False
    """Whether reads restore what redaction removed. If so, the removed text is masked and stored in
    the message's metadata, where no search, context or LLM reads it."""

    def get(self, key: DocumentKey) -> Document | None:
        """Return the current version of a document, or None if there is none."""
        return _current_document(self._recent_versions(key))

    def list_under(self, prefix: DocumentKey) -> list[Document]:
        """Return the documents whose keys extend the prefix, the most recently written first."""
        latest = {
            each.session: each
            for each in iter_messages(self.memory, **self._prefix_filters(prefix))
        }
        ordered = sorted(latest.values(), key=lambda message: -message.seq)
        return [document for message in ordered if (document := _current_document([message]))]

    def score(self, query: str, prefix: DocumentKey, k: int) -> dict[str, float]:
        """Return the scores of the `k` best matches under the prefix, by message id."""
        hits = self.memory.search(query, k=k, **self._prefix_filters(prefix))
        return {hit.message_id: hit.score for hit in hits}

    def write(
        self, key: DocumentKey, change: Callable[[Document | None], DocumentContent]
    ) -> Document:
        """Store `change(current document)` as a new version, and return that version.

        If another writer gets there first, `change` is called again with that writer's version. The
        conflict is detected because a version's id follows from the previous version's, and the
        ledger accepts each id only once.
        """
        tried: set[str] = set()
        while True:
            versions = self._recent_versions(key)
            old, nonce = _current_document(versions), secrets.token_hex(8)
            content = change(old)
            last_id = versions[-1].id if versions else f"{self.actor}-{nonce}.0"
            id = next(id for step in count(1) if (id := _advance_id(last_id, step)) not in tried)
            tried.add(id)
            with suppress(ConflictError):
                added = self._add_version(key, content, id, nonce, old)
                # Without this nonce, the message is another writer's, or the id was forgotten.
                if added.metadata.get("nonce") == nonce:
                    break
        # Read the versions again, because two writers that both create the key do not conflict.
        for message in self._recent_versions(key)[:-1]:
            if message.state != "retracted":
                with suppress(NotFoundError):  # It may have been deleted in the meantime.
                    self.memory.retract(message.id)
        return _to_document(added)

    def destroy(
        self, keys: Iterable[DocumentKey] = (), *, under: DocumentKey | None = None
    ) -> None:
        """Forget every version of these keys, and of the keys `under` a prefix, atomically."""
        filters = [self._key_filters(key) for key in keys]
        if under is not None:
            filters.append(self._prefix_filters(under))
        ids = [message.id for each in filters for message in iter_messages(self.memory, **each)]
        # Even with no ids, this finishes scrubbing the store if an earlier call was killed.
        self.memory.forget(ids)

    def _add_version(
        self, key: DocumentKey, content: DocumentContent, id: str, nonce: str, old: Document | None
    ) -> StoredMessage:
        name = "/".join(key)
        if len(name) > _MAX_KEY_CHARS:
            raise InputError(
                f"{name!r:.40} is too long a name. Keep it to {_MAX_KEY_CHARS} characters."
            )
        # The heading identifies the document in a context, and allows its text to be blank.
        heading = redact(" ".join(name.split()))
        text, unindexed = redact(content.text), redact(content.unindexed_text)
        metadata: dict[str, Any] = {"path": key, "place": _hash_key(key), "nonce": nonce}
        if old:
            metadata["created"] = old.created_at.isoformat()
        if unindexed:
            metadata["aside"] = unindexed
        if self.verbatim and any(map(has_redaction_marker, (heading, text, unindexed))):
            from_text = find_removed_pieces(content.text, text)
            from_unindexed = find_removed_pieces(content.unindexed_text, unindexed)
            metadata["sealed"] = masking.mask([key, from_text, from_unindexed], nonce)
        return self.memory.add(
            f"{heading} —\n{text}",
            id=id,
            role="system" if content.hidden else "assistant",
            actor=self.actor,
            session=self._key_filters(key)["session"],
            metadata=metadata,
        )

    def _recent_versions(self, key: DocumentKey) -> list[StoredMessage]:
        """Return a key's versions, oldest first, skipping most of a long run of retracted ones."""
        page = self.memory.messages(limit=_VERSIONS_PER_PAGE, **self._key_filters(key))
        if not page.cursor:
            return page.items
        # Version ids are predictable, so jump ahead in growing steps, and shrink them on a miss.
        start, step = page.items[0], _VERSIONS_PER_PAGE
        while step > 1:
            try:
                later = self.memory.get(_advance_id(start.id, step))
            except NotFoundError:
                later = None
            if later and later.state == "retracted" and later.session == start.session:
                start, step = later, step * 2
            else:
                step //= 4
        cursor = str(start.seq - 1)  # A page begins after the entry that its cursor numbers.
        return list(iter_messages(self.memory, cursor, **self._key_filters(key)))

    def _key_filters(self, key: DocumentKey) -> dict[str, Any]:
        """Return the message filters that select every version of one key."""
        hashed = _hash_key(key)
        return {"session": f"{self.actor}-{_digest(hashed)}", "metadata": {"place": hashed}}

    def _prefix_filters(self, prefix: DocumentKey) -> dict[str, Any]:
        """Return the message filters that select every version of the keys under a prefix."""
        start = f"{_hash_key(prefix)}/"
        return {"actor": self.actor, "metadata": {"place": {"gt": start, "lt": f"{start}~"}}}


def _current_document(versions: list[StoredMessage]) -> Document | None:
    return _to_document(versions[-1]) if versions and versions[-1].state != "retracted" else None


def _to_document(message: StoredMessage) -> Document:
    # A correction made outside the adapter may keep the original heading or leave it out.
    original = message.earlier_texts[0] if message.earlier_texts else message.text
    heading = original.partition("\n")[0]
    metadata = message.metadata
    text, unindexed = message.text.removeprefix(f"{heading}\n"), metadata.get("aside", "")
    key, created = metadata["path"], metadata.get("created")
    if "sealed" in metadata:
        key, from_text, from_unindexed = masking.unmask(metadata["sealed"], metadata["nonce"])
        if not message.earlier_texts:
            text = restore_removed_pieces(text, from_text or ())
        unindexed = restore_removed_pieces(unindexed, from_unindexed or ())
    return Document(
        text=text,
        unindexed_text=unindexed,
        hidden=message.role == "system",
        key=tuple(key),
        message_id=message.id,
        created_at=(datetime.fromisoformat(created) if created else message.at).astimezone(UTC),
        updated_at=message.at.astimezone(UTC),
    )


def _advance_id(id: str, step: int) -> str:
    """Return the message id of the version that comes `step` versions after this one."""
    stem, _, version = id.rpartition(".")
    return f"{stem}.{int(version) + step}" if version.isdecimal() else f"{id}.{step}"


def _hash_key(key: DocumentKey) -> str:
    """Return the key in a form that redaction leaves alone, and in which prefixes still match."""
    return "".join(f"/{_digest(label)}" for label in key)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]

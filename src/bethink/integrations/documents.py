"""Documents under keys, on a ledger that only appends.

Each version is a message. The versions of a key share a session, the last is the document, and
the earlier ones are retracted. They are the assistant's words, so they are never believed.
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
from bethink.memory.internal import walk
from bethink.nlp.redaction import has_marker, redact, removed_pieces, restore

Key = tuple[str, ...]

MAX_ASIDE_BYTES = 40_000
"""As JSON. With the longest key, this fills a message's metadata."""

_MAX_KEY_CHARS = 1000
_FEW = 16  # versions, which cost less to read than to skip


@dataclass(frozen=True, kw_only=True)
class Content:
    text: str
    aside: str = ""
    """Kept with the text, and never searched."""
    hidden: bool = False
    """If so, the text is not searched either."""


@dataclass(frozen=True, kw_only=True)
class Document(Content):
    key: Key
    """Without its secrets, unless the documents are verbatim."""
    message_id: str
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True)
class Documents:
    memory: Memory
    door: str
    """The actor of its messages, which keeps them apart from another door's."""
    verbatim: bool = False
    """Whether to give back what redaction removes. It is then sealed in the message's metadata,
    where no search, context or LLM reads it."""

    def get(self, key: Key) -> Document | None:
        return _document(self._recent(key))

    def under(self, prefix: Key) -> list[Document]:
        """Those whose keys go on from the prefix, the last written first."""
        last = {each.session: each for each in walk(self.memory, **self._below(prefix))}
        ordered = sorted(last.values(), key=lambda message: -message.seq)
        return [document for message in ordered if (document := _document([message]))]

    def scores(self, query: str, prefix: Key, k: int) -> dict[str, float]:
        """Of the best `k` under the prefix, by their message ids."""
        hits = self.memory.search(query, k=k, **self._below(prefix))
        return {hit.message_id: hit.score for hit in hits}

    def write(self, key: Key, change: Callable[[Document | None], Content]) -> Document:
        """Store what `change` makes of the document. If another writer is first, it runs again.

        A version's id follows from the one before, and the ledger gives an id only once.
        """
        taken: set[str] = set()
        while True:
            versions = self._recent(key)
            old, nonce = _document(versions), secrets.token_hex(8)
            content = change(old)
            last = versions[-1].id if versions else f"{self.door}-{nonce}.0"
            id = next(id for step in count(1) if (id := _later(last, step)) not in taken)
            taken.add(id)
            with suppress(ConflictError):
                added = self._add(key, content, id, nonce, old)
                if added.metadata.get("nonce") == nonce:  # else it is a rival's, or was forgotten
                    break
        # Read again, since two writers that both found nothing have not clashed.
        for message in self._recent(key)[:-1]:
            if message.state != "retracted":
                with suppress(NotFoundError):  # deleted meanwhile
                    self.memory.retract(message.id)
        return _standing(added)

    def destroy(self, keys: Iterable[Key] = (), *, under: Key | None = None) -> None:
        """Forget every version of the documents, all in one transaction."""
        filters = [*map(self._at, keys), *([] if under is None else [self._below(under)])]
        ids = [message.id for each in filters for message in walk(self.memory, **each)]
        self.memory.forget(ids)  # with none it still scrubs, after a call that was killed

    def _add(
        self, key: Key, content: Content, id: str, nonce: str, old: Document | None
    ) -> StoredMessage:
        name = "/".join(key)
        if len(name) > _MAX_KEY_CHARS:
            raise InputError(
                f"{name!r:.40} is too long a name. Keep it to {_MAX_KEY_CHARS} characters."
            )
        # The heading says in a context what this is, and lets a document be blank.
        heading, text, aside = map(redact, (" ".join(name.split()), content.text, content.aside))
        kept = {"created": old and old.created_at.isoformat(), "aside": aside}
        if self.verbatim and any(map(has_marker, (heading, text, aside))):
            removed = [removed_pieces(content.text, text), removed_pieces(content.aside, aside)]
            kept["sealed"] = masking.seal([key, *removed], nonce)
        return self.memory.add(
            f"{heading} —\n{text}",
            id=id,
            role="system" if content.hidden else "assistant",
            actor=self.door,
            session=self._at(key)["session"],
            metadata={"path": key, "place": _place(key), "nonce": nonce}
            | {name: value for name, value in kept.items() if value},
        )

    def _recent(self, key: Key) -> list[StoredMessage]:
        """The key's versions, less most of a long run of retracted ones."""
        page = self.memory.messages(limit=_FEW, **self._at(key))
        if not page.cursor:
            return page.items
        passed, step = page.items[0], _FEW
        while step > 1:
            try:
                later = self.memory.get(_later(passed.id, step))
            except NotFoundError:
                later = None
            if later and later.state == "retracted" and later.session == passed.session:
                passed, step = later, step * 2
            else:
                step //= 4
        cursor = str(passed.seq - 1)  # a page begins after the message of that number
        return list(walk(self.memory, cursor, **self._at(key)))

    def _at(self, key: Key) -> dict[str, Any]:
        place = _place(key)
        return {"session": f"{self.door}-{_digest(place)}", "metadata": {"place": place}}

    def _below(self, prefix: Key) -> dict[str, Any]:
        start = f"{_place(prefix)}/"
        return {"actor": self.door, "metadata": {"place": {"gt": start, "lt": f"{start}~"}}}


def _document(versions: list[StoredMessage]) -> Document | None:
    return _standing(versions[-1]) if versions and versions[-1].state != "retracted" else None


def _standing(message: StoredMessage) -> Document:
    # A correction through another door may keep the heading or leave it out.
    heading = (*message.earlier_texts, message.text)[0].partition("\n")[0]
    metadata = message.metadata
    text, aside = message.text.removeprefix(f"{heading}\n"), metadata.get("aside", "")
    key, created = metadata["path"], metadata.get("created")
    if "sealed" in metadata:
        key, from_text, from_aside = masking.unseal([metadata["sealed"]], metadata["nonce"])
        text = text if message.earlier_texts else restore(text, from_text or ())
        aside = restore(aside, from_aside or ())
    return Document(
        text=text,
        aside=aside,
        hidden=message.role == "system",
        key=tuple(key),
        message_id=message.id,
        created_at=(datetime.fromisoformat(created) if created else message.at).astimezone(UTC),
        updated_at=message.at.astimezone(UTC),
    )


def _later(id: str, step: int) -> str:
    stem, _, version = id.rpartition(".")
    return f"{stem}.{int(version) + step}" if version.isdecimal() else f"{id}.{step}"


def _place(key: Key) -> str:
    """The key in a form that redaction leaves alone, and in which a prefix is still a prefix."""
    return "".join(f"/{_digest(label)}" for label in key)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]

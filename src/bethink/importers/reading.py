"""One file into drafts with lasting ids, whatever its format."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import tzinfo
from typing import NamedTuple

from bethink.errors import ConflictError, InputError, at_place
from bethink.importers import chatgpt, decoding, jsonl, locomo, longmemeval, records
from bethink.importers.formats import Format, Turn, fingerprint
from bethink.importers.sources import Source
from bethink.language import times
from bethink.ledger import intake
from bethink.ledger.intake import Draft

FORMATS: tuple[Format, ...] = (chatgpt, locomo, longmemeval, jsonl)


class NoConversation(InputError):  # noqa: N818 - in a folder or a zip it is no error
    """A file holds nothing in a format that we know."""


class Item(NamedTuple):
    draft: Draft
    place: str
    history: str | None


def read(source: Source, zone: tzinfo) -> Iterator[Item]:
    """Messages without any text are passed over."""
    identity = _Identity()
    for turn, place in _turns(source):
        with at_place(place):
            text = turn.fields.get("text")
            if not isinstance(text, str) or text.strip():
                draft = intake.draft(turn.fields, zone)
                id = identity.of(draft, turn)
                yield Item(replace(draft, id=id), place, turn.history)


def _turns(source: Source) -> Iterator[tuple[Turn, str]]:
    chosen: Format | None = None
    with source.open() as stream, at_place(str(source), ", "):
        for value, place in records.read(decoding.text_of(stream)):
            with at_place(place):
                chosen = chosen or _detect(value)
                if not isinstance(value, Mapping):
                    raise InputError("this is not a JSON object. Mend or remove it.")
                for turn in chosen.turns(value):
                    yield turn, ", ".join(filter(None, [str(source), place, turn.place]))
    if chosen is None:
        raise NoConversation(f"{source} holds no messages. Check that it is the right file.")


def _detect(value: object) -> Format:
    for candidate in FORMATS:
        if isinstance(value, Mapping) and candidate.recognises(value):
            return candidate
    raise NoConversation(
        'this is not a conversation in a known format. Give JSON Lines with "text", or with '
        '"role" and "content"; a ChatGPT export; or a LoCoMo or LongMemEval file.'
    )


class _Identity:
    """Ids that are the same on every import, whatever the file is called."""

    def __init__(self) -> None:
        self._occurrences: Counter[str] = Counter()
        self._texts: dict[str, str] = {}

    def of(self, draft: Draft, turn: Turn) -> str:
        if draft.id and draft.session:
            return f"{draft.session}/{draft.id}"
        # Without the default time zone, which may differ from one import to the next.
        at = draft.at and times.parse(turn.fields["at"]).isoformat()
        content = fingerprint(draft.text, draft.speaker, draft.role, at)
        if draft.id:  # two files may both number their messages from 1
            text = fingerprint(draft.text)
            if self._texts.setdefault(draft.id, text) != text:
                raise ConflictError(f"an earlier message has the id {draft.id!r} too. Change one.")
            return f"{content[:8]}/{draft.id}"
        id = f"{draft.session}/{content}" if draft.session else content
        self._occurrences[id] += 1
        return id if self._occurrences[id] == 1 else f"{id}-{self._occurrences[id]}"

"""Import in two passes: check everything, then write in batches.

So a broken file changes nothing, other writers are never kept waiting for long, and an import that
was interrupted is finished by running it again. A dry run is the first pass alone.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from bethink.errors import InputError, at_place
from bethink.knowledge.beliefs.attributes import entity_key
from bethink.knowledge.beliefs.entities import USER
from bethink.nlp.dates import timestamps
from bethink.nlp.text import decoding
from bethink.progress import Progress
from bethink.settings import DEFAULT_SCOPE, absolute
from bethink.storage.db import scratch
from bethink.storage.db.transaction import batches
from bethink.storage.ledger import validation
from bethink.storage.ledger.findings import CALLER, Alias, Findings, Tie
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.validation import Draft
from bethink.transfer.importers import duplicates, formats, restore
from bethink.transfer.importers.drafts import Item, Reader
from bethink.transfer.importers.files import File, NoConversation
from bethink.transfer.importers.formats import Format, whatsapp
from bethink.transfer.importers.formats.whatsapp.matching import Matcher
from bethink.transfer.importers.sources import Chosen, Source, walk
from bethink.transfer.importers.turns import LeftOut, Turn, fingerprint, scope_of

# MERGED importers/summary: What an import did, or would do.

OWN_FORMAT = "bethink"


@dataclass(frozen=True)
class ImportSummary:
    added: int
    known: int
    """Messages that were there already, or had been forgotten."""
    edited: int
    """Messages that were corrected, because they were edited since an earlier export."""
    undated: int
    """Added messages that name no time, and so have that of the import."""
    scopes: dict[str, int]
    """Each scope that the files belong to, with the number of messages added to it."""
    formats: dict[str, int]
    """Each format, with the number of messages that were read in it."""
    left_out: dict[str, int]
    """What is not imported, such as "system notices", with how many there were."""
    skipped: dict[str, str]
    """The files that gave no message, each with the reason."""
    encodings: dict[str, str]
    """The files that were read in a code page, each with the `encoding` that was given."""


@dataclass
class Tally:
    edited: int = 0
    undated: int = 0
    scopes: Counter[str] = field(default_factory=Counter)
    formats: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)
    skipped: dict[str, str] = field(default_factory=dict)
    encodings: dict[str, str] = field(default_factory=dict)

    def summary(self) -> ImportSummary:
        added = self.scopes.total()
        return ImportSummary(
            added=added,
            known=self.formats.total() - added - self.edited,
            edited=self.edited,
            undated=self.undated,
            scopes=dict(self.scopes),
            formats=dict(self.formats),
            left_out=dict(self.left_out.most_common()),
            skipped=self.skipped,
            encodings=self.encodings,
        )


# MERGED importers/owners: Which of a chat's speakers is the user.

_MAX_LISTED = 12


class Owner:
    """Looks for one name among the speakers, and ties it to the entity `user` where it speaks."""

    def __init__(self, name: object) -> None:
        self._name = validation.label("user", name)
        self._key = entity_key(self._name or "")
        self._spelled: dict[str, str] = {}
        self._others: dict[str, None] = {}

    def hear(self, scope: str, draft: Draft) -> None:
        if self._name is None or draft.role != "user" or scope in self._spelled:
            return
        if entity_key(draft.speaker) == self._key:
            self._spelled[scope] = draft.speaker
        elif len(self._others) < _MAX_LISTED:
            self._others[draft.speaker] = None

    def require_heard(self) -> None:
        if self._name and not self._spelled:
            others = ", ".join(self._others) or "none"
            raise InputError(f"Nobody called {self._name!r} speaks here. Name one of: {others}.")

    def ties(self) -> Iterator[tuple[str, str]]:
        return ((scope, name) for scope, name in self._spelled.items() if self._key != USER)


def tie(ledger: Ledger, name: str) -> None:
    """As a merge is, it is a message, which can be retracted."""
    fields = {"text": f"{name} is the user.", "id": f"user:{fingerprint(name)}"}
    meaning = Findings(CALLER, aliases=[Alias(USER, name, Tie.SAME)])
    with ledger.writing() as tx:
        ledger.append_in(tx, [validation.draft(fields, ledger.zone)], meaning)


# MERGED importers/importing: Import in two passes: check everything, then write in batches.
#
# So a broken file changes nothing, other writers are never kept waiting for long, and an import that
# was interrupted is finished by running it again. A dry run is the first pass alone.

_BATCH_MESSAGES = 500


@dataclass(frozen=True)
class Import:
    ledger: Ledger
    progress: Progress
    user: str | None = None
    date_order: str | None = None
    encoding: str | None = None

    def run(self, given: Sequence[str | os.PathLike[str]], *, dry_run: bool) -> ImportSummary:
        if not given or not all(isinstance(path, str | os.PathLike) for path in given):
            raise InputError("Give the path of each file, folder or zip as an argument of its own.")
        paths = [absolute(path) for path in given]
        with scratch.opened() as kept:
            checked = _Pass(self, paths, kept, total=None).run()
        if dry_run:
            return checked.summary()
        with scratch.opened() as kept:
            summary = _Pass(self, paths, kept, total=checked.formats.total()).run().summary()
        for scope in summary.scopes if OWN_FORMAT in summary.formats else ():
            self.ledger.database.watch.announce(scope)  # a restore forgets what its source forgot
        return summary


class _Pass:
    """The first only checks. The second, which knows the `total`, writes."""

    def __init__(
        self, asked: Import, paths: Sequence[Path], kept: scratch.Scratch, *, total: int | None
    ) -> None:
        order = None if asked.date_order is None else timestamps.checked(asked.date_order)
        self._encoding = None if asked.encoding is None else decoding.checked(asked.encoding)
        self._ledger, self._progress = asked.ledger, asked.progress
        self._reader = Reader(asked.ledger.zone, order, kept)
        self._chosen = Chosen(paths)
        self._owner = Owner(asked.user)
        self._scratch, self._total, self._tally = kept, total, Tally()
        self._restored, self._added_to = Counter[str](), set[str]()
        self._is_in_use = cache(self._has_entries)

    def run(self) -> Tally:
        paths, is_dry = self._chosen.paths, self._total is None
        apply = duplicates.check if is_dry else duplicates.write
        for scope, batch in _in_batches(each for path in paths for each in self._under(path)):
            changes = apply(
                replace(self._ledger, scope=scope), self._unplaced(scope, batch), self._scratch
            )
            self._added_to.add(scope)
            self._tally.scopes[scope] += len(changes.new)
            self._tally.edited += len(changes.edited)
            self._tally.undated += sum(item.draft.at is None for item in changes.new)
            done = self._tally.formats.total()
            self._progress("Checking" if is_dry else "Importing", done, self._total)
        for name in self._chosen.consulted:
            self._tally.skipped.pop(name, None)
        if not self._tally.formats:
            raise _nothing_in(paths, self._tally)
        self._owner.require_heard()
        if shared := [s for s, n in self._restored.items() if n > 1 or s in self._added_to]:
            raise InputError(
                f"An export and another file both belong to scope {shared[0]!r}. "
                "Import the export first, by itself."
            )
        for scope, name in () if is_dry else self._owner.ties():
            tie(replace(self._ledger, scope=scope), name)
        return self._tally

    def _under(self, path: Path) -> Iterator[tuple[str, Item]]:
        for source in walk(path, self._chosen):
            if isinstance(source, LeftOut):
                self._tally.left_out[source.what] += 1
                continue
            try:
                yield from self._in(source, is_named=source.path == path)
            except NoConversation as reason:
                self._tally.skipped[str(source)] = str(reason).removeprefix(f"{source}, ")

    def _in(self, source: Source, *, is_named: bool) -> Iterator[tuple[str, Item]]:
        file, before = File(source, self._encoding), self._tally.formats.total()
        with at_place(str(source), ", "):
            format = formats.of(file, is_named=is_named)
            if format is None:
                return self._restore(file)
            is_chosen = self._ledger.scope != DEFAULT_SCOPE  # only then is it worth a read
            several = is_chosen and _has_several_histories(file, format)
            for item in self._identified(file, format):
                with at_place(item.turn.place):
                    scope = self._scope(item.turn, several)
                self._tally.formats[format.NAME] += 1
                self._owner.hear(scope, item.draft)
                yield scope, item
        if self._tally.formats.total() == before:
            raise NoConversation(f"it is in the format of {format.NAME}, and has no messages.")
        if not decoding.is_unicode(file.encoding):
            self._tally.encodings[str(source)] = file.encoding

    def _identified(self, file: File, format: Format) -> Iterator[Item]:
        """Yield the file's messages. Those with no ids are first compared with the scope's."""
        items = self._messages(file, format)
        if format is whatsapp:
            return self._whatsapp.identified(items, is_titled=whatsapp.is_titled(file))
        return duplicates.told_apart(self._ledger, self._scratch, items)

    def _messages(self, file: File, format: Format) -> Iterator[Item]:
        for item in self._reader.items(file, format.read):
            if isinstance(item, LeftOut):
                self._tally.left_out[item.what] += 1
            else:
                yield item

    @cached_property
    def _whatsapp(self) -> Matcher:
        return Matcher(self._ledger, self._scratch)

    def _unplaced(self, scope: str, batch: list[Item]) -> list[Item]:
        """Leave out what an earlier import put in the default scope, or it would be in both."""
        home = batch[0].turn.home
        if scope != self._ledger.scope and home and home.may_be_in_default:
            return duplicates.unknown_to(self._ledger, batch)
        return batch

    def _restore(self, file: File) -> None:
        is_dry = self._total is None
        for each in restore.restore(file.records, self._ledger, self._progress, dry_run=is_dry):
            self._restored[each.scope] += 1
            self._tally.scopes[each.scope] += each.added
            self._tally.formats[OWN_FORMAT] += each.added + each.known

    def _scope(self, turn: Turn, several: bool) -> str:
        chosen, home = self._ledger.scope, turn.home
        if chosen == DEFAULT_SCOPE and home and (home.if_new or self._is_in_use(home.scope)):
            return validation.scope(home.scope)
        return chosen if turn.history is None else scope_of(turn.history, chosen, several=several)

    def _has_entries(self, scope: str) -> bool:
        with self._ledger.database.read(scope) as tx:
            return bool(tx.head.seq)


def _has_several_histories(file: File, format: Format) -> bool:
    histories = (each.history for each in format.read(file) if isinstance(each, Turn))
    first = next(histories, None)
    return first is not None and any(history != first for history in histories)


def _in_batches(items: Iterable[tuple[str, Item]]) -> Iterator[tuple[str, list[Item]]]:
    for scope, run in groupby(items, key=itemgetter(0)):
        own = (item for _, item in run)
        for batch in batches(own, _BATCH_MESSAGES, lambda item: len(item.draft.text)):
            yield scope, batch


def _nothing_in(paths: Sequence[Path], tally: Tally) -> InputError:
    if len(tally.skipped) == 1:
        ((name, reason),) = tally.skipped.items()
        return InputError(f"{name} holds no conversation: {reason}")
    names = str(paths[0]) if len(paths) == 1 else "None of these files"
    holds = "holds no" if len(paths) == 1 else "holds a"
    return InputError(f"{names} {holds} conversation in a known format. {formats.KNOWN}")

"""Run an import in two passes: first check everything, then write in batches.

As a result, a broken file changes nothing, other writers never wait for long, and an interrupted
import is finished by running it again. A dry run is the first pass alone.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from bethink.errors import InputError, prefix_errors
from bethink.knowledge.beliefs.attributes import entity_key
from bethink.knowledge.beliefs.entities import USER
from bethink.nlp.dates import timestamps
from bethink.nlp.text import decoding
from bethink.progress import Progress
from bethink.settings import DEFAULT_SCOPE, absolute_path
from bethink.storage.db import scratch
from bethink.storage.db.transaction import batches
from bethink.storage.ledger import validation
from bethink.storage.ledger.findings import CALLER_EXTRACTOR, Alias, AliasKind, Findings
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.validation import MessageDraft
from bethink.transfer.importers import duplicates, formats, restore
from bethink.transfer.importers.drafts import DraftBuilder, ImportItem
from bethink.transfer.importers.files import File, NoConversationError
from bethink.transfer.importers.formats import Format, whatsapp
from bethink.transfer.importers.formats.whatsapp.matching import WhatsAppMatcher
from bethink.transfer.importers.sources import ImportPaths, SourceFile, walk_sources
from bethink.transfer.importers.turns import LeftOut, Turn, fingerprint, history_scope
from bethink.transfer.summaries import ImportSummary

OWN_FORMAT = "bethink"

_MAX_LISTED_SPEAKERS = 12

_BATCH_MESSAGES = 500


@dataclass(frozen=True)
class Importer:
    """Imports files into a ledger. The options are those of `Memory.import_files`."""

    ledger: Ledger
    progress: Progress
    user: str | None = None
    date_order: str | None = None
    encoding: str | None = None

    def run(self, given: Sequence[str | os.PathLike[str]], *, dry_run: bool) -> ImportSummary:
        """Import the files, folders and zips at these paths, and return a summary."""
        if not given or not all(isinstance(path, str | os.PathLike) for path in given):
            raise InputError(
                "Expected the path of each file, folder or zip as a separate argument."
            )
        paths = [absolute_path(path) for path in given]
        with scratch.open_scratch() as scratch_file:
            first_pass = _ImportPass(self, paths, scratch_file, total=None).run()
        if dry_run:
            return first_pass.summary()
        with scratch.open_scratch() as scratch_file:
            summary = (
                _ImportPass(self, paths, scratch_file, total=first_pass.formats.total())
                .run()
                .summary()
            )
        if OWN_FORMAT in summary.formats:  # A restore forgets whatever its source forgot.
            for scope in summary.scopes:
                self.ledger.database.watch.notify(scope)
        return summary


@dataclass
class _Tally:
    """The running counts of one pass."""

    edited: int = 0
    undated: int = 0
    scopes: Counter[str] = field(default_factory=Counter)
    formats: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)
    skipped: dict[str, str] = field(default_factory=dict)
    encodings: dict[str, str] = field(default_factory=dict)

    def summary(self) -> ImportSummary:
        """Return the counts as a summary."""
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


class _ImportPass:
    """One pass over all the files.

    The first pass has no `total`, and only checks. The second is given the number of messages that
    the first one found, and writes.
    """

    def __init__(
        self,
        importer: Importer,
        paths: Sequence[Path],
        scratch_file: scratch.Scratch,
        *,
        total: int | None,
    ) -> None:
        order = (
            None
            if importer.date_order is None
            else timestamps.parse_date_order(importer.date_order)
        )
        self._encoding = (
            None if importer.encoding is None else decoding.normalize_encoding(importer.encoding)
        )
        self._ledger, self._progress = importer.ledger, importer.progress
        self._draft_builder = DraftBuilder(importer.ledger.zone, order, scratch_file)
        self._import_paths = ImportPaths(paths)
        self._user_finder = _UserFinder(importer.user)
        self._scratch, self._total, self._tally = scratch_file, total, _Tally()
        self._is_dry = total is None
        self._restored, self._added_to = Counter[str](), set[str]()
        self._is_in_use = cache(self._has_entries)

    def run(self) -> _Tally:
        """Check or write every message, and return the counts."""
        paths = self._import_paths.paths
        for scope, batch in _in_batches(each for path in paths for each in self._read_path(path)):
            self._apply_batch(scope, batch)
        for name in self._import_paths.consulted:
            self._tally.skipped.pop(name, None)
        if not self._tally.formats:
            raise _no_conversation_error(paths, self._tally)
        self._user_finder.require_found()
        self._require_separate_restores()
        if not self._is_dry:
            for scope, name in self._user_finder.aliases():
                _record_user_alias(replace(self._ledger, scope=scope), name)
        return self._tally

    def _apply_batch(self, scope: str, batch: list[ImportItem]) -> None:
        apply = duplicates.check_batch if self._is_dry else duplicates.write_batch
        items = self._without_those_in_default(scope, batch)
        changes = apply(replace(self._ledger, scope=scope), items, self._scratch)
        self._added_to.add(scope)
        self._tally.scopes[scope] += len(changes.new)
        self._tally.edited += len(changes.edited)
        self._tally.undated += sum(item.draft.at is None for item in changes.new)
        stage = "Checking" if self._is_dry else "Importing"
        self._progress(stage, self._tally.formats.total(), self._total)

    def _require_separate_restores(self) -> None:
        for scope, restores in self._restored.items():
            if restores > 1 or scope in self._added_to:
                raise InputError(
                    f"An export and another file both belong to scope {scope!r}. "
                    "Import the export first, by itself."
                )

    def _read_path(self, path: Path) -> Iterator[tuple[str, ImportItem]]:
        """Yield each message under the path with its scope, noting the files that are skipped."""
        for source in walk_sources(path, self._import_paths):
            if isinstance(source, LeftOut):
                self._tally.left_out[source.what] += 1
                continue
            try:
                yield from self._read_source(source, is_named=source.path == path)
            except NoConversationError as reason:
                self._tally.skipped[str(source)] = str(reason).removeprefix(f"{source}, ")

    def _read_source(
        self, source: SourceFile, *, is_named: bool
    ) -> Iterator[tuple[str, ImportItem]]:
        file, before = File(source, self._encoding), self._tally.formats.total()
        with prefix_errors(str(source), ", "):
            format = formats.detect_format(file, is_named=is_named)
            if format is None:
                return self._restore(file)
            # Counting the histories costs a read of the file, and matters only if a scope was
            # chosen.
            is_chosen = self._ledger.scope != DEFAULT_SCOPE
            several = is_chosen and _has_several_histories(file, format)
            for item in self._identified_items(file, format):
                with prefix_errors(item.turn.place):
                    scope = self._choose_scope(item.turn, several)
                self._tally.formats[format.NAME] += 1
                self._user_finder.observe(scope, item.draft)
                yield scope, item
        if self._tally.formats.total() == before:
            raise NoConversationError(f"it is in the {format.NAME} format, but has no messages.")
        if not decoding.is_unicode(file.encoding):
            self._tally.encodings[str(source)] = file.encoding

    def _identified_items(self, file: File, format: Format) -> Iterator[ImportItem]:
        """Yield the file's messages. Any without ids are first matched against the scope's."""
        items = self._read_items(file, format)
        if format is whatsapp:
            return self._whatsapp_matcher.identified(items, is_titled=whatsapp.is_titled(file))
        return duplicates.disambiguate_replies(self._ledger, self._scratch, items)

    def _read_items(self, file: File, format: Format) -> Iterator[ImportItem]:
        for item in self._draft_builder.items(file, format.read):
            if isinstance(item, LeftOut):
                self._tally.left_out[item.what] += 1
            else:
                yield item

    @cached_property
    def _whatsapp_matcher(self) -> WhatsAppMatcher:
        return WhatsAppMatcher(self._ledger, self._scratch)

    def _without_those_in_default(self, scope: str, batch: list[ImportItem]) -> list[ImportItem]:
        """Drop messages that an earlier import put in the default scope, to avoid duplicates."""
        preferred = batch[0].turn.preferred_scope
        if scope != self._ledger.scope and preferred and preferred.may_be_in_default:
            return duplicates.filter_unknown(self._ledger, batch)
        return batch

    def _restore(self, file: File) -> None:
        for each in restore.restore_archive(
            file.records, self._ledger, self._progress, dry_run=self._is_dry
        ):
            self._restored[each.scope] += 1
            self._tally.scopes[each.scope] += each.added
            self._tally.formats[OWN_FORMAT] += each.added + each.known

    def _choose_scope(self, turn: Turn, several: bool) -> str:
        chosen, preferred = self._ledger.scope, turn.preferred_scope
        if (
            chosen == DEFAULT_SCOPE
            and preferred
            and (preferred.use_if_new or self._is_in_use(preferred.scope))
        ):
            return validation.check_scope(preferred.scope)
        return (
            chosen if turn.history is None else history_scope(turn.history, chosen, several=several)
        )

    def _has_entries(self, scope: str) -> bool:
        with self._ledger.database.read(scope) as tx:
            return bool(tx.head.seq)


class _UserFinder:
    """Looks among the speakers of each scope for the one who was named as the user."""

    def __init__(self, name: object) -> None:
        self._name = validation.clean_label("user", name)
        self._key = entity_key(self._name or "")
        self._name_by_scope: dict[str, str] = {}
        self._others: dict[str, None] = {}

    def observe(self, scope: str, draft: MessageDraft) -> None:
        """Note the speaker of a message that is being imported into the scope."""
        if self._name is None or draft.role != "user" or scope in self._name_by_scope:
            return
        if entity_key(draft.speaker) == self._key:
            self._name_by_scope[scope] = draft.speaker
        elif len(self._others) < _MAX_LISTED_SPEAKERS:
            self._others[draft.speaker] = None

    def require_found(self) -> None:
        """Raise `InputError`, listing some of the speakers, if the named user never spoke."""
        if self._name and not self._name_by_scope:
            others = ", ".join(self._others) or "none"
            raise InputError(f"No speaker is called {self._name!r}. Choose one of: {others}.")

    def aliases(self) -> Iterator[tuple[str, str]]:
        """Yield each scope in which the user spoke, with their name as it is spelled there."""
        return ((scope, name) for scope, name in self._name_by_scope.items() if self._key != USER)


def _record_user_alias(ledger: Ledger, name: str) -> None:
    """Record that `name` is the user. Like a merge, this is a message and can be retracted."""
    fields = {"text": f"{name} is the user.", "id": f"user:{fingerprint(name)}"}
    findings = Findings(CALLER_EXTRACTOR, aliases=[Alias(USER, name, AliasKind.SAME)])
    with ledger.write() as tx:
        ledger.append_in(tx, [validation.make_draft(fields, ledger.zone)], findings)


def _has_several_histories(file: File, format: Format) -> bool:
    histories = (each.history for each in format.read(file) if isinstance(each, Turn))
    first = next(histories, None)
    return first is not None and any(history != first for history in histories)


def _in_batches(items: Iterable[tuple[str, ImportItem]]) -> Iterator[tuple[str, list[ImportItem]]]:
    for scope, run in groupby(items, key=itemgetter(0)):
        own = (item for _, item in run)
        for batch in batches(own, _BATCH_MESSAGES, lambda item: len(item.draft.text)):
            yield scope, batch


def _no_conversation_error(paths: Sequence[Path], tally: _Tally) -> InputError:
    if len(tally.skipped) == 1:
        ((name, reason),) = tally.skipped.items()
        return InputError(f"{name} holds no conversation: {reason}")
    subject = f"{paths[0]} holds no" if len(paths) == 1 else "None of these files holds a"
    return InputError(f"{subject} conversation in a known format. {formats.KNOWN_FORMATS_HINT}")

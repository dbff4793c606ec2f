"""What an import, an export and a move return.

They are separate from the code that makes them, so that `Memory` can import that code lazily.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class ImportSummary:
    """What an import did or, in a dry run, would do."""

    added: int
    known: int
    """The number of messages that were already stored, or had been forgotten."""
    edited: int
    """The number of messages corrected because they were edited since an earlier export."""
    undated: int
    """The number of added messages that had no time, and were given the time of the import."""
    scopes: dict[str, int]
    """Each scope that the files belong to, with the number of messages added to it."""
    formats: dict[str, int]
    """Each format, with the number of messages that were read in it."""
    left_out: dict[str, int]
    """How many things of each kind were not imported, such as "system notices"."""
    skipped: dict[str, str]
    """The files that had no messages, each with the reason."""
    encodings: dict[str, str]
    """The files that were read in an encoding other than Unicode, each with that encoding."""


@dataclass(frozen=True)
class ExportSummary:
    """What an export wrote, and where."""

    path: str | None
    """The file that was written, or None for a stream."""
    format: str
    scopes: dict[str, int]
    """The number of entries exported from each scope, or of table rows for CSV and Markdown."""


@dataclass(frozen=True)
class MoveSummary:
    """The result of moving a store. It is true if the target holds everything in the source."""

    target: str
    """The location of the target, without any password."""
    copied: dict[str, int] = field(default_factory=dict)
    """The scopes that were copied, each with its number of entries."""
    kept: list[str] = field(default_factory=list)
    """The scopes that the target already had in full, possibly with later entries of its own."""
    refused: dict[str, str] = field(default_factory=dict)
    """The scopes that could not be moved and are unchanged in the target, each with the reason."""
    changed: list[str] = field(default_factory=list)
    """The scopes that were written to in the source during the move."""
    erased: list[str] = field(default_factory=list)
    """The scopes erased in the target because the source had erased them since an earlier move."""

    def __bool__(self) -> bool:
        return not (self.refused or self.changed)

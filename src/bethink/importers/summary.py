"""What an import did, or would do."""

from collections import Counter
from dataclasses import dataclass, field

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

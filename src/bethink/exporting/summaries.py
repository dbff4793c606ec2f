"""What an export and a move did."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class ExportSummary:
    path: str | None
    """None for a stream."""
    format: str
    scopes: dict[str, int]
    """Each scope, with the number of its entries, or of its beliefs and events."""


@dataclass(frozen=True)
class MoveSummary:
    """It is true if the target holds all that the source does."""

    target: str
    """Without any password."""
    copied: dict[str, int] = field(default_factory=dict)
    """Each scope, with the number of its entries."""
    kept: list[str] = field(default_factory=list)
    """The scopes that were there already, and may have gone further."""
    refused: dict[str, str] = field(default_factory=dict)
    """Each scope that the target was left without, or with its own, and why."""
    changed: list[str] = field(default_factory=list)
    """The scopes that were written to in the source meanwhile."""
    erased: list[str] = field(default_factory=list)
    """The scopes that were erased in the source since an earlier move, and so in the target."""

    def __bool__(self) -> bool:
        return not (self.refused or self.changed)

"""What the state of its parts means for a composition."""

from collections.abc import Mapping
from dataclasses import replace

from bethink.procedural.definition import FALLBACK, Part
from bethink.procedural.records import Procedure

Pinned = Mapping[str, Procedure | None]
"""By hash. None is a version that is no longer there."""


def judged(whole: Procedure, pinned: Pinned) -> Procedure:
    caveat = whole.caveat or _of_parts(whole, pinned)
    return replace(whole, caveat=caveat, trusted=False) if caveat else whole


def _of_parts(whole: Procedure, pinned: Pinned) -> str | None:
    """A fallback passes over a retired part, so long as it has another."""
    usable = [p for p in whole.parts if not (found := pinned[p.hash]) or found.state != "retired"]
    parts = usable if usable and whole.combine == FALLBACK else whole.parts
    return next(filter(None, (_of_part(part, pinned) for part in parts)), None)


def _of_part(part: Part, pinned: Pinned) -> str | None:
    if (found := pinned[part.hash]) is None:
        return f"its part {part.name} is gone"
    if flaw := found.caveat or {"draft": "a draft", "retired": "retired"}.get(found.state):
        return f"its part {part.name} is {flaw}"
    return _of_parts(found, pinned)

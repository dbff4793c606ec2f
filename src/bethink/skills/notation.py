"""How a skill writes exact values: as code, in labelled bullets at the end of an item."""

import json
import re
from collections.abc import Mapping
from typing import Any

from bethink.procedural.definition import FALLBACK, SEQUENCE

COMBINING = {
    SEQUENCE: "Run each of these procedures in turn.",
    FALLBACK: "Try these procedures in order, until one works.",
}

_LABELLED = re.compile(r"\\*- (Tool|Arguments|Default|Version): `")


def code(text: str) -> str:
    ticks = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    space = " " if "`" in (text[:1], text[-1:]) else ""
    return f"{ticks}{space}{text}{space}{ticks}"


def from_code(written: str) -> str | None:
    """None unless it is one span of code and no more."""
    inside = written.strip("`").strip()
    return inside if inside and code(inside) == written else None


def as_json(value: Any) -> str:
    """On one line, with nothing invisible in it."""
    text = json.dumps(value, ensure_ascii=False, sort_keys=True)
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)


def labelled(text: str, values: Mapping[str, str | None]) -> str:
    """A last line of the text that looks like a labelled value is escaped."""
    before, newline, last = text.rpartition("\n")
    lines = [f"{before}\n\\{last}" if newline and _LABELLED.match(last) else text]
    lines += [f"- {label}: {code(value)}" for label, value in values.items() if value]
    return "\n".join(lines)


def from_labelled(written: str, *labels: str) -> tuple[str, dict[str, str]]:
    """The text, and the values that it ends with, in whatever order."""
    lines, values = written.split("\n"), {}
    while len(lines) > 1 and (found := _LABELLED.match(lines[-1])):
        if lines[-1].startswith("\\"):
            lines[-1] = lines[-1][1:]
            break
        value = from_code(lines[-1][found.end() - 1 :])
        if value is None or found[1] not in labels or found[1] in values:
            break
        values[found[1]] = value
        lines.pop()
    return "\n".join(lines).strip(), values

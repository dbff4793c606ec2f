"""Markdown or plain text, cut into headings, paragraphs and the items of lists.

It reads a line at a time, which no library for Markdown does.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise
from typing import NamedTuple

from bethink import limits

_LONGEST = 20_000  # characters, after which a block ends with its line
_MOST_FRONT_MATTER = 200  # lines
_HEADING = re.compile(r"(#{1,6})[ \t]+(\S.*)")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_RULE = re.compile(r" {0,3}([-*_=])(?: ?\1){2,}")
_ITEM = re.compile(r"(?:[-*+•]|\d{1,3}[.)])[ \t]+\S")
_FENCE = re.compile(r"[ \t]*(`{3,}(?=[^`]*$)|~{3,})")


class Block(NamedTuple):
    text: str
    line: int
    title: str = ""
    """A heading's words."""
    level: int = 0
    is_front_matter: bool = False


@dataclass
class _Open:
    """The block that is being read."""

    lines: list[str] = field(default_factory=list)
    start: int = 0
    size: int = 0

    def add(self, line: str, number: int) -> None:
        self.start = self.start if self.lines else number
        self.lines.append(line)
        self.size += len(line) + 1

    @property
    def is_one_plain_line(self) -> bool:
        return len(self.lines) == 1 and not _ITEM.match(self.lines[0])

    def close(self) -> Iterator[Block]:
        text, self.lines, self.size = "\n".join(self.lines).strip(), [], 0
        if text:
            yield Block(text, self.start)


def split(lines: Iterable[str], begins_one: Callable[[str], object] | None) -> Iterator[Block]:
    """A heading with nothing under it is given as a paragraph."""
    for block, following in pairwise(chain(_blocks(lines, begins_one), [None])):
        if block:
            is_bare = following is None or 0 < following.level <= block.level
            yield block._replace(title="") if is_bare else block


def _blocks(lines: Iterable[str], begins_one: Callable[[str], object] | None) -> Iterator[Block]:
    numbered = enumerate((line.rstrip() for line in lines), 1)
    top, size = [], 0
    for first in islice(numbered, _MOST_FRONT_MATTER):
        top.append(first)
        if (size := size + len(first[1])) > limits.MOST_TEXT_BYTES:
            break
    if length := _front_matter([line for _, line in top]):
        yield Block("\n".join(line for _, line in top[:length]), 1, is_front_matter=True)
    block, fence = _Open(), ""
    for number, line in chain(top[length:], numbered):
        if block.size > _LONGEST:
            yield from block.close()
        if fence:
            fence = "" if line.strip().startswith(fence) else fence
        elif opened := _FENCE.match(line):
            fence = opened[1]
        elif _UNDERLINE.fullmatch(line) and block.is_one_plain_line:
            (title,) = block.close()
            yield title._replace(title=title.text, level=1 if line[0] == "=" else 2)
            continue
        elif heading := _HEADING.fullmatch(line):
            yield from block.close()
            yield Block(line, number, heading[2].rstrip("# ") or line, len(heading[1]))
            continue
        elif not line or _RULE.fullmatch(line):
            yield from block.close()
            continue
        elif _ITEM.match(line) or (begins_one and begins_one(line)):
            yield from block.close()
        block.add(line, number)
    yield from block.close()


def _front_matter(top: list[str]) -> int:
    """How many lines it takes up."""
    first = next((at for at, line in enumerate(top) if line), 0)
    mark, below = "".join(top[first : first + 1]), top[first + 1 :]
    has_fields = mark in ("---", "+++") and re.match(r"[\w -]+[:=]", "".join(below))
    return top.index(mark, first + 1) + 1 if has_fields and mark in below else 0

"""Markdown as sections of blocks, in one pass. Every line is kept, just as it was written."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["heading", "numbered", "bullet", "fence", "comment", "rule", "paragraph"]

_HEADING = re.compile(r" {0,3}(#{1,6})(?:[ \t]+(.*))?")
_BOLD_STEP = re.compile(r"\*\*(step \d[^*]*)\*\*:?", re.IGNORECASE)
_UNDERLINE = re.compile(r" {0,3}(={3,}|-{3,})")
_RULE = re.compile(r" {0,3}(-{3,}|_{3,}|\*( ?\*){2,})")
_MARKER = re.compile(r"( {0,3})(?:([0-9]{1,9})[.)]|[-*+])(?: {1,4}|\t|$)")
_FENCE = re.compile(r"\s*+(`{3,}+(?!.*`)|~{3,})")
_BELOW_ALL_HEADINGS = 7


@dataclass(eq=False)
class Block:
    kind: Kind
    lines: list[str]
    """With the blank lines that follow."""
    text: str
    """Without the marks and the indentation of a heading or an item."""
    number: int = 0
    """An item's number, or a heading's level."""


@dataclass(eq=False)
class Section:
    """A heading, and what follows as far as the next one of any level."""

    heading: Block
    blocks: list[Block] = field(default_factory=list)

    @property
    def topic(self) -> str:
        """The heading's words alone: "2. **Steps:**" is "steps"."""
        return " ".join(re.findall(r"[^\W\d_]+", self.heading.text.lower()))

    @property
    def whole(self) -> list[Block]:
        return [self.heading, *self.blocks]


def sections(lines: list[str]) -> list[Section]:
    """The first holds what comes before any heading."""
    found = [Section(Block("heading", [], ""))]
    for block in _blocks(lines):
        if block.kind == "heading":
            found.append(Section(block))
        else:
            found[-1].blocks.append(block)
    return found


def source(blocks: Iterable[Block]) -> str:
    return "\n".join(line for block in blocks for line in block.lines).strip()


def is_plain(text: str) -> bool:
    """It is one paragraph, and so loses nothing as one line."""
    return all(line and not _kind(line.strip()) for line in text.split("\n")[1:])


def _blocks(lines: list[str]) -> Iterator[Block]:
    start = next((n for n, line in enumerate(lines) if line), len(lines))
    while start < len(lines):
        block = _block(lines, start)
        start += len(block.lines)
        while start < len(lines) and not lines[start]:
            block.lines.append("")
            start += 1
        yield block


def _block(lines: list[str], start: int) -> Block:
    line = lines[start]
    kind = _kind(line) or "paragraph"
    if heading := _HEADING.fullmatch(line):
        title = heading[2] or ""
        bare = title.rstrip("#")
        return Block(kind, [line], bare.rstrip() if bare.endswith(" ") else title, len(heading[1]))
    if kind == "heading":
        return Block(kind, [line], line.rstrip(":").strip("*"), _BELOW_ALL_HEADINGS)
    if kind != "rule" and (marker := _MARKER.match(line)):
        return _item(lines, start, marker)
    end = start + 1
    if kind == "fence":
        fence = _fence_after(line, "")
        while fence and end < len(lines):
            fence, end = _fence_after(lines[end], fence), end + 1
    elif kind == "comment":
        while end < len(lines) and "-->" not in lines[end - 1]:
            end += 1
    elif kind == "paragraph":
        if end < len(lines) and _UNDERLINE.fullmatch(lines[end]):
            return Block("heading", lines[start : end + 1], line, 1 if "=" in lines[end] else 2)
        while end < len(lines) and lines[end] and not _kind(lines[end]):
            end += 1
    return Block(kind, lines[start:end], "\n".join(lines[start:end]))


def _kind(line: str) -> Kind | None:
    """Of the block that the line would begin, unless that is a paragraph."""
    if _HEADING.fullmatch(line) or _BOLD_STEP.fullmatch(line):
        return "heading"
    if _RULE.fullmatch(line):
        return "rule"
    if marker := _MARKER.match(line):
        return "numbered" if marker[2] else "bullet"
    return "fence" if _FENCE.match(line) else "comment" if line.startswith("<!--") else None


def _item(lines: list[str], start: int, marker: re.Match[str]) -> Block:
    kind: Kind = "numbered" if marker[2] else "bullet"
    inside = [lines[start][marker.end() :]]
    fence = _fence_after(inside[0], "")
    for end in range(start + 1, len(lines)):
        line = lines[end]
        indent = len(line) - len(line.lstrip(" "))
        if line.startswith("\t"):
            line = line[1:]
        elif not line or indent > len(marker[1]) + 1:
            line = line[min(indent, marker.end()) :]
        elif fence:  # people often indent a fence, and not the code within it
            if _kind(line) == kind or line.startswith("## "):
                break
        elif not inside[-1] or _kind(line):
            break
        inside.append(line)
        fence = _fence_after(line, fence)
    written = lines[start : start + len(inside)]
    return Block(kind, written, "\n".join(inside).strip(), int(marker[2] or 0))


def _fence_after(line: str, fence: str) -> str:
    """The code fence that is open after the line, given the one that was open before it."""
    if not fence:
        return found[1] if (found := _FENCE.match(line)) else ""
    bare = line.strip()
    return "" if bare.startswith(fence) and not bare.strip(fence[0]) else fence

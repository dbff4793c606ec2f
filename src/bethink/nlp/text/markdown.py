"""Reading Markdown: its blocks, and the YAML front matter at its top.

markdown-it finds the blocks, and their text is taken from the source lines, so that it stays
exactly as it was written. The parsers' settings decide the ids of imported notes and the hashes of
imported skills, so changing them makes a second import add duplicates.

markdown-it and PyYAML are slow to import, so import this module only where a file is read.
"""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise, takewhile
from typing import Any, Literal

import yaml
from markdown_it import MarkdownIt, rules_block
from markdown_it.parser_block import RuleFuncBlockType
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from bethink.errors import InputError

BlockKind = Literal["heading", "numbered", "bullet", "fence", "comment", "rule", "paragraph"]

MAX_YAML_DEPTH = 12

_MAX_YAML_CHARS = 500_000
_MAX_FIELD_CHARS = 1000
_BATCH_LINES = 2000
_BATCH_CHARS = 1_000_000
_BOLD_STEP_LEVEL = 7  # This ranks below every real heading.

_KINDS: dict[str, BlockKind] = {
    "heading_open": "heading",
    "fence": "fence",
    "html_block": "comment",
    "hr": "rule",
}
# Where each of markdown-it's rules applies. Any other line is part of a paragraph.
_BLOCK_STARTS = {
    "list": r" {0,3}\S",
    "heading": r" {0,3}#",
    "lheading": r".*\n {0,3}(={3,}|-{3,})$",
    "hr": r" {0,3}\S",
    "html_block": "<!--",  # Tags such as <example> would hide the lists inside them.
}
_BOLD_STEP = re.compile(r"\*\*step \d[^*]*\*\*:?", re.IGNORECASE)
# The lookahead rules out `* * *`, which is a rule.
_LIST_MARKER = re.compile(
    r"(\s*+)(?!\*( ?\*){2,}$)(?:(?P<number>[0-9]{1,9})[.)]|[-*+])( {1,4}|\t|$)"
)
_FENCE_LINE = re.compile(r"^[ \t]*+(`{3,}+(?!.*`)|~{3,}+).*")

_KEY = re.compile(r"""["']?([\w.-]+)["']?[ \t]*:""")
_BEFORE_VALUE = re.compile(r"\s*(?:-\s+)?(?:[\w.-]+:\s+)?")
_COMMENT_OR_BLANK = re.compile(r"(<!--.*-->)?")
_DESCRIPTION_WITH_HASH = re.compile(r"""^description: +([^\s"'|>].* #\S.*)""", re.MULTILINE)
_TOO_BIG = (
    f"The front matter is too large or too deeply nested: over {_MAX_YAML_CHARS:,} characters "
    f"with its aliases written out, or {MAX_YAML_DEPTH} levels. Move its data to the body."
)


@dataclass(eq=False)
class MarkdownBlock:
    """A block at the top level of a document. Each item of a list is a block of its own."""

    kind: BlockKind
    lines: list[str]
    """The source lines, including any blank lines that follow the block."""
    text: str
    """The text without the marks and the indentation of a heading or an item."""
    number: int = 0
    """The number of an item, or the level of a heading."""


def parse_blocks(lines: list[str]) -> list[MarkdownBlock]:
    """Split lines that have no trailing spaces into blocks.

    A line such as `**Step 1: Mix**` counts as a heading.
    """
    source = list(map(_simplify_line, lines))
    stops = [n for n, line in enumerate(source) if line.startswith(("+ ", "## "))]
    tokens = _block_parser().parse("\n".join(source), {"fence_stops": [*stops, len(source)]})
    # A list starts on the same line as its first item, which replaces it here.
    starts = {t.map[0]: n for n, t in enumerate(tokens) if t.map and _is_top_level(t)}
    return [
        _make_block(lines[start:end], tokens, starts[start])
        for start, end in pairwise([*starts, len(lines)])
    ]


def classify_lines(lines: Iterable[str]) -> Iterator[tuple[str, BlockKind]]:
    """Yield each line as part of a fence, a `#` heading, a rule or else a paragraph.

    Only a batch of lines is in memory at once, so the input may be of any size. Lists are not
    parsed, and a fence opens and closes at any indentation, whatever follows its marks.
    """
    parser = MarkdownIt("zero").enable(["code", "fence", "heading", "hr"]).disable("inline")
    open_fence = ""
    for batch in _batch_lines(lines):
        # The first line reopens the last batch's fence, and the last shows if one is left open.
        source = [open_fence, *(_FENCE_LINE.sub(r"\1", line) for line in batch), "end"]
        tokens = [t for t in parser.parse("\n".join(source)) if t.type in _KINDS]
        by_line = {n: token for token in tokens if token.map for n in range(*token.map)}
        for n, line in enumerate(batch, 1):
            yield line, _KINDS[by_line[n].type] if n in by_line else "paragraph"
        open_fence = last.markup if (last := by_line.get(len(batch) + 1)) else ""


def split_front_matter(lines: list[str]) -> tuple[dict[str, Any], list[str]]:
    """Return the fields of a document's front matter, in which every scalar is text, and the body.

    Blank lines and HTML comments may come first, and stay in the body. Tabs for indentation and
    missing quotes are tolerated, and any other invalid YAML raises `InputError`.
    """
    start = len(list(takewhile(_COMMENT_OR_BLANK.fullmatch, lines)))
    opening, *rest = lines[start:] or [""]
    first = next((line for line in rest if line and not line.startswith("#")), "").strip()
    if opening.strip() != "---" or not (_KEY.match(first) or first.startswith(("---", "{"))):
        return {}, lines
    end = next((n for n, line in enumerate(rest) if line in ("---", "...")), None)
    if end is None:
        raise InputError(f"line {start + 1}: the front matter never ends. Close it with ---.")
    return _parse_fields(rest[:end], start + 2), lines[:start] + rest[end + 1 :]


def skim_front_matter(lines: list[str], keys: Iterable[str]) -> tuple[list[str], int]:
    """Return the values of these keys in a note's front matter, and how many lines it takes up.

    A note need not follow any format, so this never raises. It reads one line for each key, and
    accepts TOML's `key = value` between `+++` lines too. A value that YAML would take for a list,
    such as the link `[[2025-03-04]]`, or cut short at a comment, is returned as it was written.
    """
    start = next((n for n, line in enumerate(lines) if line), 0)
    mark, *rest = lines[start:] or [""]
    has_fields = mark in ("---", "+++") and re.match(r"[\w -]+[:=]", "".join(rest))
    if not has_fields or mark not in rest:
        return [], 0
    end, values = rest.index(mark), []
    for written in re.findall(rf"(?im)^(?:{'|'.join(keys)})\s*[:=]\s*(.*)", "\n".join(rest[:end])):
        value = None
        if len(written) <= _MAX_FIELD_CHARS and " #" not in written:
            with suppress(InputError):
                value = _parse_fields([f"key: {written}"], 1).get("key")
        values.append(value.strip() if isinstance(value, str) else written)
    return values, start + end + 2


@cache
def _block_parser() -> MarkdownIt:
    """Return a parser for top-level blocks. It builds no nested lists, so depth costs nothing."""
    parser = MarkdownIt("zero", {"html": True}).enable([*_BLOCK_STARTS, "fence"]).disable("inline")
    for name, pattern in _BLOCK_STARTS.items():
        rule = getattr(rules_block, "list_block" if name == "list" else name)
        interrupts = [] if name == "lheading" else ["paragraph"]
        restricted = partial(_top_level_rule, rule, re.compile(pattern, re.MULTILINE))
        parser.block.ruler.at(name, restricted, {"alt": interrupts})
    parser.block.ruler.at("fence", _fence_rule, {"alt": ["paragraph"]})
    return parser


def _top_level_rule(
    rule: RuleFuncBlockType,
    pattern: re.Pattern[str],
    state: StateBlock,
    start: int,
    end: int,
    silent: bool,
) -> bool:
    """Apply a rule only outside list items, and only where the pattern matches."""
    applies = (silent or state.level == 0) and pattern.match(state.src, state.bMarks[start])
    return rule(state, start, end, silent) if applies else False


def _fence_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse a fence. People often indent one below an item without indenting the code in it.

    Such a fence ends at the next numbered item or `##` heading if it was not closed before.
    """
    indent, stops = state.blkIndent, state.env["fence_stops"]
    if indent and state.tokens[-1].type != "list_item_open":
        state.blkIndent, end = 0, stops[bisect(stops, start)]
    matched = rules_block.fence(state, start, end, silent)
    state.blkIndent = indent
    return matched


def _simplify_line(line: str) -> str:
    """Return the line as the parser sees it.

    Every list marker becomes one character: + if it is numbered, and - if not. That way any number
    may interrupt a paragraph, and two spaces are enough to continue any item.
    """
    if not (marker := _LIST_MARKER.match(line)):
        return "#" if _BOLD_STEP.fullmatch(line) else line
    content = line[marker.end() :].lstrip()
    mark = "+" if marker["number"] else "-"
    return f"{marker[1]}{mark} {content if _FENCE_LINE.match(content) else 'text'}"


def _is_top_level(token: Token) -> bool:
    return token.level == 0 or token.type == "list_item_open"


def _make_block(lines: list[str], tokens: list[Token], index: int) -> MarkdownBlock:
    """Return the block that consists of these lines and begins with `tokens[index]`."""
    token = tokens[index]
    if token.type == "list_item_open" and (marker := _LIST_MARKER.match(lines[0])):
        least = len(marker[1]) + 2
        indent = re.compile(rf"^(\t| {{{least},{max(least, marker.end())}}})")
        inside = [lines[0][marker.end() :], *(indent.sub("", line) for line in lines[1:])]
        kind: BlockKind = "numbered" if marker["number"] else "bullet"
        return MarkdownBlock(kind, lines, "\n".join(inside).strip(), int(marker["number"] or 0))
    if token.type != "heading_open":
        return MarkdownBlock(_KINDS.get(token.type, "paragraph"), lines, "\n".join(lines).rstrip())
    if _BOLD_STEP.fullmatch(lines[0]):
        return MarkdownBlock("heading", lines, lines[0].rstrip(":").strip("*"), _BOLD_STEP_LEVEL)
    title = tokens[index + 1].content if "#" in token.markup else lines[0]
    return MarkdownBlock("heading", lines, title, int(token.tag[1]))


def _batch_lines(lines: Iterable[str]) -> Iterator[list[str]]:
    batch, size = [], 0
    for line in lines:
        batch.append(line)
        size += len(line)
        if len(batch) == _BATCH_LINES or size > _BATCH_CHARS:
            yield batch
            batch, size = [], 0
    yield batch


def _parse_fields(lines: list[str], first_line: int) -> dict[str, Any]:
    """Parse front matter as YAML, or key by key if it is not valid as a whole."""
    lines = [_BEFORE_VALUE.sub(lambda m: m[0].replace("\t", "  "), line, 1) for line in lines]
    text = "\n".join(lines)
    if len(text) > _MAX_YAML_CHARS:
        raise InputError(_TOO_BIG)
    if (fields := _load_mapping(text)) is None:
        fields = {}
        starts = sorted({0, len(lines), *(n for n, line in enumerate(lines) if _KEY.match(line))})
        for start, end in pairwise(starts):
            entry = "\n".join(lines[start:end])
            loaded = None if _DESCRIPTION_WITH_HASH.match(entry) else _load_mapping(entry)
            fields |= _parse_unquoted(entry, first_line + start) if loaded is None else loaded
    elif description := _DESCRIPTION_WITH_HASH.search(text):
        fields["description"] = description[1]  # YAML takes the end of "Fix #12" for a comment.
    _check_size(fields)
    return fields


class _TextLoader(yaml.BaseLoader):
    """A YAML loader of limited depth that builds only text, lists and dicts, whatever the tags."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Compose a node, or raise `RecursionError` if it is nested too deeply."""
        self.depth += 1
        if self.depth > MAX_YAML_DEPTH:  # PyYAML's time grows with the square of the depth.
            raise RecursionError
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


def _load_mapping(text: str) -> dict[str, Any] | None:
    """Return the text as a YAML mapping, or None if it is not one."""
    try:
        loaded = yaml.load(text, _TextLoader) or {}
    except RecursionError as error:
        raise InputError(_TOO_BIG) from error
    except (yaml.YAMLError, ValueError, OverflowError):  # A bad escape raises the last two.
        return None
    return loaded if isinstance(loaded, dict) else None


def _parse_unquoted(entry: str, line: int) -> dict[str, str]:
    """Parse an entry whose value lacks its quotes, as in `description: Use when: tests fail`."""
    key = _KEY.match(entry)
    value = entry[key.end() :].lstrip(" ") if key else ""
    is_unclear = value.startswith(("\n", "|", ">")) or re.search(r"\n[^\s#]", value)
    if not key or (is_unclear and key[1].lower() != "description"):
        raise InputError(
            f"line {line}: the front matter is not valid YAML from here. Write `key: value`, "
            "indent evenly, and put quotes around any value that has a colon."
        )
    uncommented = (each for each in value.lstrip("|>-").split("\n") if not each.startswith("#"))
    text = " ".join(" ".join(uncommented).split())
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"
    return {key[1]: text[1:-1] if is_quoted else text}


def _check_size(fields: dict[str, Any]) -> None:
    """Raise `InputError` if the fields are too large once their aliases are expanded.

    A few lines of aliases can expand to an astronomical size.
    """
    remaining, pending = _MAX_YAML_CHARS, list[Any]([fields])
    while pending:
        value = pending.pop()
        remaining -= len(value)
        if remaining < 0:
            raise InputError(_TOO_BIG)
        if not isinstance(value, str):
            pending += [*value, *value.values()] if isinstance(value, dict) else value

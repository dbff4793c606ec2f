"""Files and folders as the model is used to seeing them."""

from collections import Counter
from collections.abc import Mapping, Sequence

from bethink import InputError
from bethink.integrations.anthropic.paths import continuation, spelled
from bethink.integrations.documents import Key

_MOST_LINES = 999_999
MAX_VIEW_CHARS = 16_000  # the tool's description tells the model that a longer view is truncated


def file(path: str, text: str, view_range: Sequence[int] | None, offset: int = 0) -> str:
    """Return a file's numbered lines, leaving out its first `offset` characters."""
    count = text.count("\n") + 1
    if count > _MOST_LINES:
        raise InputError(f"File {path} exceeds maximum line limit of {_MOST_LINES:,} lines.")
    first, last = view_range if view_range and len(view_range) == 2 else (1, -1)
    last = count if last == -1 else last
    if len(view_range or ()) not in (0, 2) or not max(first, 1) <= min(last, count):
        raise InputError(
            f"Error: Invalid `view_range` parameter: {view_range}. It should be a first and a "
            f"last line within the range of lines of the file: [1, {count}]"
        )
    lines = numbered(path, text, first, last, offset)
    return f"Here's the content of {path} with line numbers:\n{lines}"


def numbered(path: str, text: str, first: int, last: int, offset: int = 0) -> str:
    """Return a range of lines with their numbers. A long range ends by saying how to go on."""
    lines = text.split("\n")
    start = max(len("\n".join([*lines[: max(first, 1) - 1], ""])), offset)
    shown = text[start : len("\n".join(lines[:last]))]
    first = text.count("\n", 0, start) + 1
    rows = [f"{number:6}\t{line}" for number, line in enumerate(shown.split("\n"), first)]
    if len(shown) <= MAX_VIEW_CHARS:
        return "\n".join(rows)
    cut = "\n".join(rows)[:MAX_VIEW_CHARS]
    if whole_rows := cut.rpartition("\n")[0]:
        following = first + cut.count("\n")
        rest = f"use view_range [{following}, {min(last, len(lines))}]"
        return f"{whole_rows}\n[Truncated. The file has {len(lines)} lines. For more, {rest}.]"
    rest = continuation(path, start + len(cut.partition("\t")[2]))
    return f"{cut}\n[Truncated within line {first}. For more, view {rest}]"


def folder(path: str, top: Key, texts: Mapping[Key, str]) -> str:
    """A folder's size is that of all the files in it."""
    sizes = Counter[tuple[Key, str]]()
    for key, text in texts.items():
        size = len(text.encode())
        for end in range(len(top) + 1, min(len(top) + 2, len(key)) + 1):
            if key[end - 1].startswith(".") or key[end - 1] == "node_modules":
                break
            sizes[key[:end], "/" * (end < len(key))] += size
    total = sum(len(text.encode()) for text in texts.values())
    lines = [f"{_size(n)}\t{spelled(key)}{slash}" for (key, slash), n in sorted(sizes.items())]
    heading = (
        f"Here're the files and directories up to 2 levels deep in {path}, "
        "excluding hidden items and node_modules:"
    )
    return "\n".join([heading, f"{_size(total)}\t{path}", *lines])


def _size(count: int) -> str:
    power = sum(count >= 1024**each for each in (1, 2, 3))
    return f"{count / 1024**power:.1f}".removesuffix(".0") + "BKMG"[power]

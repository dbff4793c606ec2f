"""The YAML at the top of a skill, in which every scalar is text."""

import json
import math
import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import yaml

from bethink.errors import InputError

_TYPED = "bethink-json"
"""The entry of `metadata` that holds, as JSON, what text at the top level could not."""

_DEEPEST = 12
_MAX_CHARS = 500_000
_REQUIRED = ("name", "description")
_KEY = re.compile(r"""["']?([\w.-]+)["']?[ \t]*:""")
_LEAD = re.compile(r"\s*(?:-\s+)?(?:[\w.-]+:\s+)?")
_COMMENT = re.compile(r"(<!--.*-->)?")
_WITH_HASH = re.compile(r"""^description: +([^\s"'|>].* #\S.*)""", re.MULTILINE)
_BARE = re.compile(r"(?P<bool>true|false)|(?P<int>0|[1-9][0-9]{0,14})")
_TOO_BIG = (
    f"The front matter is too large or too deeply nested: over {_MAX_CHARS:,} characters "
    f"with its aliases written out, or {_DEEPEST} levels. Move its data to the body."
)


class _Loader(yaml.BaseLoader):
    """It builds only text, lists and dicts, whatever the tags say."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > _DEEPEST:  # PyYAML's time grows with the square of the depth
            raise RecursionError
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


def split(lines: list[str]) -> tuple[dict[str, Any], list[str]]:
    """The front matter's keys, and the lines of the body."""
    start = next((n for n, line in enumerate(lines) if not _COMMENT.fullmatch(line)), len(lines))
    opening, *rest = lines[start:] or [""]
    first = next((line for line in rest if line and not line.startswith("#")), "").strip()
    if opening.strip() != "---" or not (_KEY.match(first) or first.startswith(("---", "{"))):
        return {}, lines
    end = next((n for n, line in enumerate(rest) if line in ("---", "...")), None)
    if end is None:
        raise InputError(f"line {start + 1}: the front matter never ends. Close it with ---.")
    untabbed = [_LEAD.sub(lambda m: m[0].replace("\t", "  "), line, 1) for line in rest[:end]]
    found = _read(untabbed, start + 2)
    _check_size(found)
    keys = {key.lower() if key.lower() in _REQUIRED else key: v for key, v in found.items()}
    return keys, lines[:start] + rest[end + 1 :]


def metadata(keys: Mapping[str, Any]) -> dict[str, Any]:
    """All but the name and the description."""
    others = {key: value for key, value in keys.items() if key not in _REQUIRED}
    if not isinstance(inner := others.get("metadata"), dict) or _TYPED not in inner:
        return others
    try:
        typed = {**json.loads(inner[_TYPED])}
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{_TYPED} in the metadata is no JSON object. Correct it.") from error
    del others["metadata"]
    plain = {key: value for key, value in inner.items() if key != _TYPED}
    if plain and isinstance(more := typed.get("metadata", {}), dict):
        typed["metadata"] = plain | more
    return others | typed


def render(name: str, description: str, others: Mapping[str, Any]) -> str:
    top = {
        key: value
        for key, value in others.items()
        if key.lower() not in _REQUIRED and key != "metadata" and _is_text(value, _DEEPEST - 1)
    }
    typed = {key: value for key, value in others.items() if key not in top}
    plain = {}
    if (inner := typed.get("metadata")) and isinstance(inner, Mapping):
        plain = {k: v for k, v in inner.items() if isinstance(v, str) and k != _TYPED}
        typed["metadata"] = {k: v for k, v in inner.items() if k not in plain}
        if not typed["metadata"]:
            del typed["metadata"]
    if typed:
        plain[_TYPED] = json.dumps(typed, ensure_ascii=False, sort_keys=True)
    root = _node({"name": name, "description": description}, bare=False)
    root.value += _node(dict(sorted(top.items())), bare=True).value
    root.value += _node({"metadata": dict(sorted(plain.items()))} if plain else {}).value
    text = yaml.serialize(root, Dumper=yaml.SafeDumper, allow_unicode=True, width=math.inf)
    # The format's own validator ends the front matter at any ---, even within a line.
    return "---\n" + text.replace("---", r"--\x2d") + "---"


def _node(value: Any, *, bare: bool = False) -> yaml.Node:
    """If `bare`, "true" and "30" go unquoted, since other programs read them as settings."""
    if isinstance(value, Mapping):
        pairs = [(_node(key), _node(item, bare=bare)) for key, item in value.items()]
        return yaml.MappingNode("tag:yaml.org,2002:map", pairs)
    if isinstance(value, list):
        return yaml.SequenceNode("tag:yaml.org,2002:seq", [_node(v, bare=bare) for v in value])
    kind = found.lastgroup if bare and (found := _BARE.fullmatch(value)) else "str"
    style = None if value.isprintable() and "---" not in value else '"'
    return yaml.ScalarNode(f"tag:yaml.org,2002:{kind}", value, style=style)


def _is_text(value: Any, depth: int) -> bool:
    if isinstance(value, Mapping | list):
        items = value.values() if isinstance(value, Mapping) else value
        return depth > 1 and all(_is_text(item, depth - 1) for item in items)
    return isinstance(value, str)


def _read(lines: list[str], first_line: int) -> dict[str, Any]:
    text = "\n".join(lines)
    if len(text) > _MAX_CHARS:
        raise InputError(_TOO_BIG)
    if (found := _mapping(text)) is not None:
        whole = _WITH_HASH.search(text)  # YAML takes the end of "Fix bug #12" for a comment
        return found | {"description": whole[1]} if whole else found
    starts = sorted({0, len(lines), *(n for n, line in enumerate(lines) if _KEY.match(line))})
    found = {}
    for start, end in pairwise(starts):
        entry = "\n".join(lines[start:end])
        keys = None if _WITH_HASH.match(entry) else _mapping(entry)
        found |= _as_meant(entry, first_line + start) if keys is None else keys
    return found


def _mapping(text: str) -> dict[str, Any] | None:
    try:
        found = yaml.load(text, _Loader) or {}
    except RecursionError as error:
        raise InputError(_TOO_BIG) from error
    except (yaml.YAMLError, ValueError, OverflowError):  # the last two for an escape out of range
        return None
    return found if isinstance(found, dict) else None


def _as_meant(entry: str, line: int) -> dict[str, str]:
    """A value that only lacks its quotes, as in `description: Use when: a build fails`."""
    key = _KEY.match(entry)
    value = entry[key.end() :].lstrip(" ") if key else ""
    is_unclear = value.startswith(("\n", "|", ">")) or re.search(r"\n[^\s#]", value)
    if not key or (is_unclear and key[1].lower() != "description"):
        raise InputError(
            f"line {line}: the front matter is not valid YAML from here. Write `key: value`, "
            "indent evenly, and put quotes round any value that has a colon."
        )
    kept = (each for each in value.lstrip("|>-").split("\n") if not each.startswith("#"))
    text = " ".join(" ".join(kept).split())
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"
    return {key[1]: text[1:-1] if is_quoted else text}


def _check_size(found: dict[str, Any]) -> None:
    """Counted as if aliases were written out, which a few lines can make astronomical."""
    left, waiting = _MAX_CHARS, list[Any]([found])
    while waiting:
        value = waiting.pop()
        left -= len(value)
        if left < 0:
            raise InputError(_TOO_BIG)
        if not isinstance(value, str):
            waiting += [*value, *value.values()] if isinstance(value, dict) else value

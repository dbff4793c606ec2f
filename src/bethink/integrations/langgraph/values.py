"""An item's value as lines that read well in a context, and that no redaction makes unreadable.

    name: "Ilka"
    pets/0/age: 3

Each line stands alone, and strings are not escaped: a marker can take the place of any part.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from langgraph.store.base import get_text_at_path

from bethink import InputError, limits
from bethink.integrations.documents import MOST_ASIDE_BYTES, Content
from bethink.language.redaction import without_private

_Path = tuple[str | int, ...]

_DEEPEST = limits.MOST_DEPTH
_INDENT = "\n  "
_ESCAPED = "json"  # before a string that the ledger could not hold as it is
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_BARE = re.compile(r"(?!\d+\Z)[\w.-]+")
_LABEL = re.compile(r'"(?:[^"\\\n]|\\.)*+"|(?:[\w.-]|\[secret removed\])++')
_LINE = re.compile(rf"((?:{_LABEL.pattern})(?:/(?:{_LABEL.pattern})){{0,{_DEEPEST}}}): (.*)", re.S)


def written(value: Mapping[str, Any], index: Sequence[str] | Literal[False] | None) -> Content:
    """The fields that `index` names are the text, and the others are set aside if they fit."""
    if not isinstance(value, Mapping):
        raise InputError(f"An item's value must be a dict, not {value!r:.40}.")
    if isinstance(index, str | int) and index is not False:
        raise InputError(f"index must be a list of fields, False or None, not {index!r:.40}.")
    limits.check("value", value)
    lines = _Lines()
    outline = _outline(value, (), lines)
    whole = "\n".join(lines.values())
    if index is None:
        return Content(text=whole)
    # LangGraph's own reading of the paths, over the value with marks in the place of its leaves.
    named = " ".join(text for path in index or () for text in get_text_at_path(outline, path))
    marks = set(re.findall(r"<\d+>", named)) & lines.keys()
    aside = "\n".join(line for mark, line in lines.items() if mark not in marks)
    if not marks or len(json.dumps(aside, ensure_ascii=False).encode()) > MOST_ASIDE_BYTES:
        return Content(text=whole, hidden=not marks)
    return Content(text="\n".join(lines[mark] for mark in lines if mark in marks), aside=aside)


def read(content: Content) -> dict[str, Any]:
    """What is no such line, as after a correction in prose, becomes the field `text`."""
    tree, prose = _Branch(), []
    for line in _lines(content.aside, content.text):
        if match := _LINE.fullmatch(line):
            *above, last = map(_label, _LABEL.findall(match[1]))
            branch = tree
            for label in above:
                if not isinstance(branch.get(label), _Branch):
                    branch[label] = _Branch()
                branch = branch[label]
            branch[last] = _leaf(match[2])
        else:
            prose.append(line)
    value = {str(label): _grown(child) for label, child in tree.items()}
    return value | ({"text": "\n".join(prose)} if prose else {})


class _Branch(dict[str | int, Any]):
    """A dict or a list that is being put together."""


class _Lines(dict[str, str]):
    characters = 0


def _outline(value: object, path: _Path, lines: _Lines) -> Any:
    """The value with a mark for each leaf, whose line is added to `lines` under that mark."""
    if isinstance(value, Mapping) and (value or not path):
        if odd := [key for key in value if not isinstance(key, str)]:
            raise InputError(f"The keys of a value must be strings, and {odd[0]!r:.40} is not.")
        return {key: _outline(each, (*path, key), lines) for key, each in value.items()}
    if isinstance(value, list | tuple) and value:
        return [_outline(each, (*path, n), lines) for n, each in enumerate(value)]
    field = "/".join(map(_spelled_label, path))
    mark = f"<{len(lines)}>"
    lines[mark] = f"{field}: {_spelled(value, field)}"
    lines.characters += len(lines[mark])
    if lines.characters > limits.MOST_TEXT_BYTES + MOST_ASIDE_BYTES:
        raise InputError("The value is over the limit of 10 MB. Split it into several items.")
    return mark


def _spelled_label(label: str | int) -> str:
    if isinstance(label, str) and _BARE.fullmatch(label):
        return label
    return json.dumps(label, ensure_ascii=bool(_UNSTORABLE.search(str(label))))


def _spelled(leaf: object, field: str) -> str:
    if isinstance(leaf, str):
        leaf = without_private(leaf)  # Here, so that a tag left open ends with its own field.
        if _UNSTORABLE.search(leaf):
            return _ESCAPED + json.dumps(leaf)
        return '"' + leaf.replace("\n", _INDENT) + '"'
    if isinstance(leaf, Mapping):
        return "{}"
    if isinstance(leaf, int | float | list | tuple | None):
        return json.dumps(leaf)
    raise InputError(
        f"The field {field:.80} holds a {type(leaf).__name__}, which JSON cannot. Convert it "
        'first, as with isoformat() or model_dump(mode="json").'
    )


def _lines(*texts: str) -> Iterator[str]:
    return (line for text in texts for line in re.split(f"(?!{_INDENT})\n", text) if line)


def _label(spelled: str) -> str | int:
    if spelled.isdecimal() and len(spelled) < 10:
        return int(spelled)
    return str(_decoded(spelled)) if spelled[0] == '"' else spelled


def _leaf(spelled: str) -> Any:
    if spelled.startswith('"'):
        return spelled[1:].removesuffix('"').replace(_INDENT, "\n")
    return _decoded(spelled.removeprefix(_ESCAPED) if spelled[4:5] == '"' else spelled)


def _decoded(spelled: str) -> Any:
    try:
        return json.loads(spelled)
    except (ValueError, RecursionError):  # a marker, or a correction's own words
        return spelled


def _grown(node: Any) -> Any:
    if not isinstance(node, _Branch):
        return node
    if all(isinstance(label, int) for label in node):
        return [_grown(node[label]) for label in sorted(node)]
    return {str(label): _grown(child) for label, child in node.items()}

"""Writing a procedure as a SKILL.md that reads back as the same procedure.

Exact values, such as a step's tool, are written as code spans in labelled bullets at the end of an
item. The functions that read this notation are here too, beside those that write it.
"""

import json
import math
import re
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from bethink.knowledge.procedures.definition import FALLBACK, SEQUENCE, Definition
from bethink.nlp.text.markdown import MAX_YAML_DEPTH

COMBINE_SENTENCES = {
    SEQUENCE: "Run each of these procedures in turn.",
    FALLBACK: "Try these procedures in order, until one works.",
}

REQUIRED_KEYS = ("name", "description")
JSON_KEY = "bethink-json"
"""The key under `metadata` that holds, as JSON, the values that YAML of plain text cannot."""

_BARE_SCALAR = re.compile(r"(?P<bool>true|false)|(?P<int>0|[1-9][0-9]{0,14})")
_LABELLED_BULLET = re.compile(r"\\*- (Tool|Arguments|Default|Version): `")


def render_skill(definition: Definition) -> str:
    """Return the text of the SKILL.md for a procedure."""
    sections = {
        "Parameters": _bullet_list(
            _format_parameter(definition, name) for name in definition.parameters
        ),
        "Preconditions": _bullet_list(definition.preconditions),
        "Steps": _numbered_list(
            _append_labels(
                step.text, {"Tool": step.tool, "Arguments": _format_arguments(step.arguments)}
            )
            for step in definition.steps
        ),
        "Parts": _format_parts(definition),
        "Failure modes": _bullet_list(definition.failure_modes),
        "Expected outcome": _code_span(definition.outcome),
        "Notes": definition.notes,  # The notes come last, so they may contain any heading.
    }
    blocks = [
        _render_front_matter(definition.name, definition.description, definition.metadata),
        f"# {definition.name}",
        *(f"## {title}\n\n{body}" for title, body in sections.items() if body),
    ]
    return "\n\n".join(blocks) + "\n"


def parse_code_span(written: str) -> str | None:
    """Return the content of a code span, or None unless the text is exactly one code span."""
    inside = written.strip("`").strip()
    return inside if inside and _code_span(inside) == written else None


def split_labels(written: str, *labels: str) -> tuple[str, dict[str, str]]:
    """Split an item into its text and the labelled values that end it, in any order."""
    lines, values = written.split("\n"), {}
    while len(lines) > 1 and (found := _LABELLED_BULLET.match(lines[-1])):
        if lines[-1].startswith("\\"):
            lines[-1] = lines[-1][1:]
            break
        value = parse_code_span(lines[-1][found.end() - 1 :])
        if value is None or found[1] not in labels or found[1] in values:
            break
        values[found[1]] = value
        lines.pop()
    return "\n".join(lines).strip(), values


def _code_span(text: str) -> str:
    """Return the text as a Markdown code span, with as many backticks as it needs."""
    ticks = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    space = " " if "`" in (text[:1], text[-1:]) else ""
    return f"{ticks}{space}{text}{space}{ticks}"


def _json_line(value: Any) -> str:
    """Return a value as one line of JSON, with any invisible characters escaped."""
    text = json.dumps(value, ensure_ascii=False, sort_keys=True)
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)


def _append_labels(text: str, values: Mapping[str, str | None]) -> str:
    """Return the text followed by a labelled bullet for each value that is not empty.

    If the text's last line already looks like such a bullet, it is escaped.
    """
    before, newline, last = text.rpartition("\n")
    lines = [f"{before}\n\\{last}" if newline and _LABELLED_BULLET.match(last) else text]
    lines += [f"- {label}: {_code_span(value)}" for label, value in values.items() if value]
    return "\n".join(lines)


def _format_parameter(definition: Definition, name: str) -> str:
    meaning = definition.parameters[name]
    default = _json_line(definition.defaults[name]) if name in definition.defaults else None
    return _append_labels(f"`{name}`: {meaning}" if meaning else f"`{name}`", {"Default": default})


def _format_parts(definition: Definition) -> str:
    if definition.combine is None:
        return ""
    items = _numbered_list(
        _append_labels(
            _code_span(part.name),
            {"Version": part.hash, "Arguments": _format_arguments(part.arguments)},
        )
        for part in definition.parts
    )
    return f"{COMBINE_SENTENCES[definition.combine]}\n\n{items}"


def _format_arguments(arguments: Mapping[str, Any]) -> str | None:
    return _json_line(dict(arguments)) if arguments else None


def _bullet_list(texts: Iterable[str]) -> str:
    return "\n".join(_list_item("- ", text) for text in texts)


def _numbered_list(texts: Iterable[str]) -> str:
    return "\n".join(_list_item(f"{number}. ", text) for number, text in enumerate(texts, 1))


def _list_item(marker: str, text: str) -> str:
    return marker + textwrap.indent(text, " " * len(marker)).lstrip(" ")


def _render_front_matter(name: str, description: str, metadata: Mapping[str, Any]) -> str:
    """Return the front matter. Values that would not read back from YAML go under `JSON_KEY`."""
    top = {
        key: value
        for key, value in metadata.items()
        if key.lower() not in REQUIRED_KEYS
        and key != "metadata"
        and _is_text(value, MAX_YAML_DEPTH - 1)
    }
    typed = {key: value for key, value in metadata.items() if key not in top}
    plain = {}
    if (inner := typed.get("metadata")) and isinstance(inner, Mapping):
        plain = {k: v for k, v in inner.items() if isinstance(v, str) and k != JSON_KEY}
        typed["metadata"] = {k: v for k, v in inner.items() if k not in plain}
        if not typed["metadata"]:
            del typed["metadata"]
    if typed:
        plain[JSON_KEY] = json.dumps(typed, ensure_ascii=False, sort_keys=True)
    root = _yaml_node({"name": name, "description": description}, bare=False)
    root.value += _yaml_node(dict(sorted(top.items())), bare=True).value
    if plain:
        root.value += _yaml_node({"metadata": dict(sorted(plain.items()))}).value
    text = yaml.serialize(root, Dumper=yaml.SafeDumper, allow_unicode=True, width=math.inf)
    # The format's own validator ends the front matter at any ---, even within a line.
    return "---\n" + text.replace("---", r"--\x2d") + "---"


def _yaml_node(value: Any, *, bare: bool = False) -> yaml.Node:
    """Return a value as a YAML node.

    With `bare`, text such as "true" and "30" is not quoted, because other programs read it as a
    setting.
    """
    if isinstance(value, Mapping):
        pairs = [(_yaml_node(key), _yaml_node(item, bare=bare)) for key, item in value.items()]
        return yaml.MappingNode("tag:yaml.org,2002:map", pairs)
    if isinstance(value, list):
        return yaml.SequenceNode("tag:yaml.org,2002:seq", [_yaml_node(v, bare=bare) for v in value])
    kind = found.lastgroup if bare and (found := _BARE_SCALAR.fullmatch(value)) else "str"
    style = None if value.isprintable() and "---" not in value else '"'
    return yaml.ScalarNode(f"tag:yaml.org,2002:{kind}", value, style=style)


def _is_text(value: Any, depth: int) -> bool:
    """Return whether every scalar in the value is text, and it nests no deeper than `depth`."""
    if isinstance(value, Mapping | list):
        items = value.values() if isinstance(value, Mapping) else value
        return depth > 1 and all(_is_text(item, depth - 1) for item in items)
    return isinstance(value, str)

"""What is kept of a tool's use: its name, target, status and a little output. No file's body."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bethink.agents import shell
from bethink.language.redaction import redact

_MOST_OUTPUT, _MOST_TARGET = 2000, 300  # bytes
_GAP = " … "
_TELLING = 15  # characters, beyond which two lines are not alike by chance
_OURS = re.compile(r"mcp__[\w-]*bethink[\w-]*__", re.IGNORECASE)
_TARGETS = ("file_path", "notebook_path", "pattern", "path", "url", "uri", "query", "skill")
_LABELS = ("title", "subject", "name", "description")
# In the name of a tool or of an argument, these say that the reply may hold a file's text.
_OF_FILES = re.compile(
    r"file|path|dir|read|write|edit|view|open|content|code|symbol|snippet|source|diff|patch|blob"
    r"|commit|gist|grep|doc|note|resource|artifact|attach|fetch|load|uri|url|object|skill|plan"
    r"|command|cmd|script|shell|exec|eval|terminal|output|monitor|\bcat\b|_cat\b",
    re.IGNORECASE,
)
_DIFF = re.compile(r"(?:^|\\n)[ \t]*@@+ -\d", re.MULTILINE)
_ESCAPES = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
# An error goes on to quote the file after a colon or a quotation mark, or on its next line.
_CAUSE = re.compile(r"(?:<tool_use_error>)?(?:\w*Error: )?([^\n:\"'`<{]{0,200})")
_EXIT = re.compile(r"Exit code \d+|Command timed out[\w ]*")


@dataclass(frozen=True)
class Answer:
    """What a tool gave back."""

    response: object = None
    error: str = ""
    has_failed: bool = False
    is_interrupted: bool = False


@dataclass(frozen=True)
class Use:
    tool: str
    target: str
    outcome: str
    output: str

    @property
    def text(self) -> str:
        return f"{self.tool} {self.target}".strip()

    @property
    def own_outcome(self) -> str | None:
        """The action's. With output it has a result, and that has the outcome."""
        return None if self.output else self.outcome


def read(tool: str, arguments: object, answer: Answer, top: str) -> Use | None:
    """None for bethink's own tools, whose words are in the store already.

    Paths are kept without `top`, which is what `projects.top` gives.
    """
    if _OURS.match(tool):
        return None
    given, response, error = _mapping(arguments), answer.response, answer.error
    told = _mapping(response)
    if answer.is_interrupted or told.get("interrupted"):
        outcome = "interrupted"
    elif answer.has_failed or told.get("isError"):
        outcome = "failure"
    else:
        outcome = "success"
    if tool.lower() in ("bash", "powershell"):
        command, powershell = str(given.get("command", "")), tool.lower() == "powershell"
        target = shell.without_bodies(redact(command), powershell=powershell)
        output = _printed(shell.may_print_a_file(command, powershell=powershell), response, error)
    elif tool == "AskUserQuestion" and not error:
        target, output = "", _answered(told.get("answers") or given.get("answers"))
    else:
        target, output = _target(given, top), _returned(tool, given, response, error)
    output = _ESCAPES.sub("", output)
    output = "" if _DIFF.search(output) else output
    return Use(tool, _within(_MOST_TARGET, target), outcome, _within(_MOST_OUTPUT, output))


def _printed(may_be_a_file: bool, response: object, error: str) -> str:
    streams = _mapping(response)
    printed = "\n".join(_text(streams.get(name)) for name in ("stdout", "stderr"))
    output = _ESCAPES.sub("", error or (printed if streams else _text(response)))
    if may_be_a_file or streams.get("isImage") or _DIFF.search(output):
        return status[0] if (status := _EXIT.match(error)) else ""
    return output


def _answered(answers: object) -> str:
    """What the user chose, which no prompt holds."""
    return "\n".join(f"{asked} {_text(chosen)}" for asked, chosen in _mapping(answers).items())


def _returned(tool: str, given: Mapping[str, Any], response: object, error: str) -> str:
    found = _mapping(response)
    is_search = tool in ("Glob", "Grep")
    if not is_search and not any(map(_OF_FILES.search, [tool.rpartition("__")[2], *given])):
        output = error or _text(response)
        if not _repeats(given, output):
            return output
    if error:
        return cause[1] if (cause := _CAUSE.match(error)) else ""
    return _text(found.get("filenames")) if is_search else ""


def _repeats(given: Mapping[str, Any], output: str) -> bool:
    """Whether it gives back a text that the tool was handed, which may be a file's."""
    texts = (_text(value) for key, value in given.items() if key not in _TARGETS + _LABELS)
    return any(len(line) > _TELLING and line in output for t in texts for line in t.split("\n", 50))


def _target(given: Mapping[str, Any], top: str) -> str:
    named = [given[key] for key in _TARGETS if isinstance(given.get(key), str)]
    labels = [given[key] for key in _LABELS if isinstance(given.get(key), str)]
    return " ".join(each.removeprefix(top).partition("\n")[0] for each in named or labels[:1])


def _text(value: object) -> str:
    """Of a string, of blocks of content, or else as JSON. Pictures and files are left out."""
    if isinstance(value, list):
        return "\n".join(filter(None, map(_text, value)))
    if not isinstance(value, Mapping):
        return "" if value is None else str(value)
    if any(re.search("file|path|base64", key, re.IGNORECASE) for key in value):
        return ""
    if "type" in value or "content" in value:
        return _text(value.get("text") or value.get("content"))
    return json.dumps(value, ensure_ascii=False) if value else ""


def _mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def _within(limit: int, text: str) -> str:
    """Its start and its end, in so many bytes as the ledger will have it.

    Secrets go first, since a part of one is not known for what it is.
    """
    text, half = redact(text.strip()), (limit - len(_GAP.encode())) // 2
    while len(whole := text.encode()) > limit:
        start, end = (part.decode(errors="ignore") for part in (whole[:half], whole[-half:]))
        text, half = redact(start + _GAP + end), half - 16
    return text

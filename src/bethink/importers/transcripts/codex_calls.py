"""Codex's tool calls and their output, in the terms of the rules for what is kept of a tool."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import replace

from bethink.agents.tools import Answer
from bethink.importers.transcripts import logs
from bethink.importers.transcripts.logs import Record
from bethink.importers.transcripts.recording import Call
from bethink.importers.turns import field, fingerprint, optional

ENDINGS = {
    **dict.fromkeys(["exec_command_end", "CommandExecution"], "exec_command"),
    **dict.fromkeys(["patch_apply_end", "FileChange"], "apply_patch"),
    **dict.fromkeys(["mcp_tool_call_end", "McpToolCall"], "mcp"),
}
"""Events that tell of a whole call. One that a script made has no other record."""

_SHELLS = ("shell", "shell_command", "exec_command", "local_shell", "container.exec")
_TAKES_A_SCRIPT = re.compile(r"-l?c|-command|/c", re.IGNORECASE)
_PATCHED = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)", re.MULTILINE)
_HEADING = re.compile(
    r"(?:(?:Chunk ID|Wall time|Exit code|Process \w+|Original token|Total output).*\n)+Output:\n?"
)
_STATUS = re.compile(r"(?:Exit code:|Process exited with code) (-?\d{1,10})")
_FAILED = re.compile(r"apply_patch verification failed|(?:failed|error)\b|exec\w* (?:error|failed)")
_STOPPED = re.compile(r"aborted|Wall time: .*\naborted|.{0,40}rejected by user")


def call(item: Record, session: str, top: str) -> Call:
    """From a function's call, a free-form one, or one that the API has a type for."""
    kind = field(item, "type", str)
    is_named = kind in ("function_call", "custom_tool_call")
    tool = field(item, "name", str) if is_named else kind.removesuffix("_call")
    given = item.get("arguments") or item.get("input") or item.get("action")
    id = fingerprint(session, key(item), tool, given)
    arguments = logs.parsed(given) if isinstance(given, str) else given
    if not isinstance(arguments, Mapping):
        arguments = {"input": given}
    space = optional(item, "namespace", str)
    if space.startswith("mcp__"):
        tool = f"{space.removesuffix('__')}__{tool.removeprefix('_')}"
    elif "__" in tool and not tool.startswith("mcp__"):  # as the first versions named them
        tool = f"mcp__{tool}"
    if tool in _SHELLS:
        command = arguments.get("command") or arguments.get("cmd") or arguments.get("input")
        return Call(id, tool, {"command": _command(command)}, read_as="Bash")
    if tool == "apply_patch":
        patch = optional(arguments, "input", str) or optional(arguments, "patch", str)
        paths = [*_PATCHED.findall(patch), *optional(arguments, "changes", dict)]
        arguments = {"path": " ".join(path.strip().removeprefix(top) for path in paths)}
    return Call(id, tool, arguments)


def ended(event: Record, session: str, top: str) -> Call:
    tool, arguments = ENDINGS[event["type"]], event
    if tool == "mcp":
        invocation = optional(event, "invocation", dict) or event
        tool = f"mcp__{field(invocation, 'server', str)}__{field(invocation, 'tool', str)}"
        arguments = optional(invocation, "arguments", dict)
    item = {"type": "function_call", "call_id": key(event), "name": tool, "arguments": arguments}
    return call(item, session, top)


def key(item: Record) -> str:
    return str(optional(item, "call_id", str) or optional(item, "id", str))


def output(item: Record, of: Call | None) -> Answer:
    """A shell's output comes with its status: in JSON, or under a heading."""
    given = item.get("output")
    text = "\n".join(logs.texts(optional(given, "content", str) or given))
    has_failed = isinstance(given, Mapping) and given.get("success") is False
    whole, status = logs.parsed(text), None
    if optional(whole, "metadata", dict):
        text, status = (
            optional(whole, "output", str),
            field(whole, "metadata", dict).get("exit_code"),
        )
    elif heading := _HEADING.match(text):
        found = _STATUS.search(heading[0])
        text, status = text[heading.end() :], found and int(found[1])
    elif _STOPPED.match(text):
        return Answer(is_interrupted=True)
    else:
        has_failed |= bool(_FAILED.match(text))
    return _answer(of, text, status, has_failed=has_failed)


def ending(event: Record, of: Call | None) -> Answer:
    result = optional(event, "result", dict)
    error = optional(result, "Err", str) or optional(event.get("error"), "message", str)
    result = optional(result, "Ok", dict) or result
    streams = (optional(event, name, str) for name in ("stderr", "stdout"))
    printed = optional(event, "aggregated_output", str) or "\n".join(filter(None, streams))
    text = error or printed or "\n".join(logs.texts(result.get("content")))
    has_failed = event.get("success") is False or event.get("status") == "failed"
    has_failed |= bool(error or result.get("isError"))
    answer = _answer(of, text, event.get("exit_code"), has_failed=has_failed)
    return replace(answer, is_interrupted=event.get("status") == "declined")


def _answer(of: Call | None, text: str, status: object, *, has_failed: bool) -> Answer:
    # Codex's other tools run scripts or wait for processes, and so may give back any file.
    is_judged = of and (of.read_as or of.tool.startswith(("mcp__", "apply_patch", "request_user")))
    text = text if is_judged else ""
    if isinstance(status, int) and status:
        return Answer(error=f"Exit code {status}\n{text}", has_failed=True)
    return Answer(error=text, has_failed=True) if has_failed else Answer(text)


def _command(given: object) -> str:
    if not isinstance(given, list):
        return given if isinstance(given, str) else ""
    words = [str(word) for word in given]
    is_a_script = len(words) > 2 and re.search(r"(?:sh|shell|cmd)(?:\.exe)?$", words[0])
    return words[-1] if is_a_script and _TAKES_A_SCRIPT.fullmatch(words[-2]) else shlex.join(words)

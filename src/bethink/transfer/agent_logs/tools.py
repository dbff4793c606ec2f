"""Decide what to store about a tool's use: its name, target, outcome and a little of its output.

The contents of a file are never stored, whether the tool read them or wrote them. For shell
commands this takes a rough analysis of Bash and PowerShell. It is not a real parser, and when in
doubt it stores less.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from bethink.nlp.redaction import redact

_MAX_OUTPUT_BYTES = 2000
_MAX_TARGET_BYTES = 300
_GAP = " … "
_MAX_COINCIDENCE_CHARS = 15  # Two lines that are longer than this are not equal by chance.
_BETHINK_TOOL = re.compile(r"mcp__[\w-]*bethink[\w-]*__", re.IGNORECASE)
_TARGET_KEYS = ("file_path", "notebook_path", "pattern", "path", "url", "uri", "query", "skill")
_LABEL_KEYS = ("title", "subject", "name", "description")
# In the name of a tool or an argument, these words suggest that the reply may hold a file's text.
_FILE_WORDS = re.compile(
    r"file|path|dir|read|write|edit|view|open|content|code|symbol|snippet|source|diff|patch|blob"
    r"|commit|gist|grep|doc|note|resource|artifact|attach|fetch|load|uri|url|object|skill|plan"
    r"|command|cmd|script|shell|exec|eval|terminal|output|monitor|\bcat\b|_cat\b",
    re.IGNORECASE,
)
_DIFF = re.compile(r"(?:^|\\n)[ \t]*@@+ -\d", re.MULTILINE)
_ANSI_ESCAPES = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
# An error may go on to quote the file after a colon, after a quotation mark, or on its next line.
_ERROR_CAUSE = re.compile(r"(?:<tool_use_error>)?(?:\w*Error: )?([^\n:\"'`<{]{0,200})")
_EXIT_STATUS = re.compile(r"Exit code \d+|Command timed out[\w ]*")

_TOKEN = re.compile(
    r"""(?P<redirect>\d?>>?&\d?|&?\d?>>?|<<<|<<-?|<(?!\())
      | (?P<separator>\|\||\|&?|&&?|[;\n()`]|[<$]\()
      | (?:"(?:\\.|[^"\\])*+"?|'[^']*+'?|\\.|\$(?!\()|[^\s"'\\|&;<>()`$])++""",
    re.VERBOSE | re.DOTALL,
)
# In PowerShell a backslash is an ordinary character, a backtick escapes, and @'…'@ is a
# here-string.
_POWERSHELL_TOKEN = re.compile(
    r"""(?P<redirect>[\d*]?>&\d|[\d*]?>>?)
      | (?P<separator>\|\|?|&&?|[;\n(){}]|[$@]\(|@\{)
      | (?: @(?P<quote>["'])[ \t\r]*\n.*?(?:\n(?P=quote)@|\Z)
          | "(?:`.|[^"`])*+"? | '[^']*+'? | `. | \$\{[^}]*+\}? | [$@](?!\()
          | [^\s"'`|&;>(){}$@]
        )++""",
    re.VERBOSE | re.DOTALL,
)
_POWERSHELL_READS = re.compile(
    r"gc|type|sls|import-(?:csv|clixml|powershelldatafile)|ipcsv|format-hex|fhx|select-xml"
    r"|compare(?:-object)?|fc|certutil|get-clipboard|gcb|invoke-expression|iex|switch"
)
_DOTNET_READS = re.compile(r"(?i)(?:::|\.)(?:read|open|load|download)\w*\(|reader\b|\$\{\w:")
_POWERSHELL_WRITES = re.compile(r"(?:set|add)-content|sc|ac|out-file|tee(?:-object)?|new-item|ni")
_DOTNET_WRITES = re.compile(r"(?i)(?:::|\.)(?:write|append|save)\w*\(")
_POWERSHELL_ALIASES = {
    **dict.fromkeys(["invoke-webrequest", "iwr", "invoke-restmethod", "irm"], "curl"),
    **dict.fromkeys(["write-output", "write"], "echo"),
}
_POWERSHELL_NAME_OPTION = re.compile(r"(?i)-(?:(?:literal|file)?path|name|encoding|(?:item)?type)")
# Each filter, with the number of operands that it takes before any file name. A filter that reads
# from a pipe and names no file only passes its input on.
_FILTERS = {
    **dict.fromkeys(["grep", "egrep", "fgrep", "rg", "sed", "awk", "gawk", "jq", "yq"], 1),
    **dict.fromkeys(["cat", "head", "tail", "sort", "uniq", "cut", "nl", "tac", "column"], 0),
}
_PRINTING_PROGRAMS = re.compile(
    r"[bxz]?z?(?:cat|grep|less|more)|g?awk|bat(?:cat)?|ag|ack|(?:s|color)?diff|comm|paste|join"
    r"|strings|xxd|od|hexdump|base(?:32|64)|dd|rev|fold|fmt|pr|expand|iconv|envsubst|pdftotext"
    r"|pandoc|xmllint|json\.tool|pygmentize|mapfile|perl"
    r"|(?i:get-content|select-string|findstr)"
    r"|bethink"  # A stored copy of its output would outlive `forget`.
)
_PRINTS_NOTHING = {("gh", "pr"), ("cargo", "fmt"), ("go", "fmt"), ("run", "fmt"), ("push", "-u")}
"""Pairs of words in which the second only looks like a program or option that prints a file."""
_URL_OF_A_FILE = r"file:.*|.*(?:/raw/|//raw\.).*|\w+://[^/]+/[^?#]*\.[A-Za-z]\w*(?:[?#].*)?"
_PRINTING_ARGUMENTS = {
    "git": r"show|blame|annotate|cat-file|format-patch|(?:range-)?diff.*|-[pu]|-[LU].*|--patch.*",
    "gh": r"api|gist|repo",
    **dict.fromkeys(["curl", "wget", "http", "xh"], _URL_OF_A_FILE),
    **dict.fromkeys(["gzip", "gunzip", "bzip2", "xz", "zstd"], r"-\w*c\w*|--(?:to-)?stdout"),
    "cp": r"-|/dev/(?:stdout|stderr|fd/\d)",
    "unzip": r"-\w*[pc]\w*",
    "tar": r"-?\w*O\w*|--to-stdout",
}
"""Programs that print a file only if one of their arguments matches the pattern."""
_INTERPRETER = re.compile(
    r"py|python[\d.]*|node|deno|bun|tsx|ruby|perl|php|[Rr]script|pwsh|powershell"
)
_INLINE_PROGRAM_OPTION = re.compile(
    r"-\w{0,3}[ceprE]|--eval|--print|eval|(?i:-(?:encoded)?command)"
)
_SHELL = re.compile(r"(?:ba|z|da|fi|s)?sh|su|eval|watch|cmd")
_EDITS_IN_PLACE = re.compile(r"-\w*i\S*|--in-place.*")
_RECURSIVE = re.compile(r"-\w*[rR]\w*|--.*recursive")
_SUBSTITUTION = re.compile(r"s[/#,:@].*")
_ELLIPSIS = "…"


@dataclass(frozen=True)
class ToolResponse:
    """What a tool returned to the agent."""

    response: object = None
    error: str = ""
    has_failed: bool = False
    is_interrupted: bool = False


@dataclass(frozen=True)
class ToolUse:
    """The parts of a tool's use that are stored."""

    tool: str
    target: str
    outcome: str
    output: str

    @property
    def text(self) -> str:
        """The text of the action: the tool's name, followed by its target."""
        return f"{self.tool} {self.target}".strip()

    @property
    def action_outcome(self) -> str | None:
        """The outcome to store on the action, or None if there is output.

        Output is stored as a separate result, which then carries the outcome.
        """
        return None if self.output else self.outcome


def summarise_tool_use(
    tool: str, arguments: object, result: ToolResponse, path_prefix: str
) -> ToolUse | None:
    """Return what to store about a tool's use, with secrets redacted.

    Return None for bethink's own tools, whose text is in the store already. `path_prefix` is the
    `projects.path_prefix` to remove from file paths.
    """
    if _BETHINK_TOOL.match(tool):
        return None
    given, response, error = _as_mapping(arguments), result.response, result.error
    if tool.lower() in ("bash", "powershell"):
        command, powershell = str(given.get("command", "")), tool.lower() == "powershell"
        target = _strip_file_contents(redact(command), powershell=powershell)
        output = _shell_output(_may_print_file(command, powershell=powershell), response, error)
    elif tool == "AskUserQuestion" and not error:
        answers = _as_mapping(response).get("answers") or given.get("answers")
        target, output = "", _format_user_answers(answers)
    else:
        target = _describe_target(given, path_prefix)
        output = _tool_output(tool, given, response, error)
    output = _ANSI_ESCAPES.sub("", output)
    output = "" if _DIFF.search(output) else output
    return ToolUse(
        tool=tool,
        target=_redact_and_shorten(_MAX_TARGET_BYTES, target),
        outcome=_outcome(result),
        output=_redact_and_shorten(_MAX_OUTPUT_BYTES, output),
    )


def _outcome(result: ToolResponse) -> str:
    reply = _as_mapping(result.response)
    if result.is_interrupted or reply.get("interrupted"):
        return "interrupted"
    if result.has_failed or reply.get("isError"):
        return "failure"
    return "success"


def _shell_output(may_be_file: bool, response: object, error: str) -> str:
    """Return what a command printed, or only its exit status if that may include a file's text."""
    streams = _as_mapping(response)
    printed = "\n".join(_as_text(streams.get(name)) for name in ("stdout", "stderr"))
    output = _ANSI_ESCAPES.sub("", error or (printed if streams else _as_text(response)))
    if may_be_file or streams.get("isImage") or _DIFF.search(output):
        return status[0] if (status := _EXIT_STATUS.match(error)) else ""
    return output


def _format_user_answers(answers: object) -> str:
    """Return the user's choices. They are worth storing because no prompt contains them."""
    return "\n".join(
        f"{asked} {_as_text(chosen)}" for asked, chosen in _as_mapping(answers).items()
    )


def _tool_output(tool: str, arguments: Mapping[str, Any], response: object, error: str) -> str:
    """Return the output of a tool other than a shell.

    If the output may include a file's text, return only an error's cause or a search's file names.
    """
    found = _as_mapping(response)
    is_search = tool in ("Glob", "Grep")
    if not is_search and not any(map(_FILE_WORDS.search, [tool.rpartition("__")[2], *arguments])):
        output = error or _as_text(response)
        if not _echoes_arguments(arguments, output):
            return output
    if error:
        return cause[1] if (cause := _ERROR_CAUSE.match(error)) else ""
    return _as_text(found.get("filenames")) if is_search else ""


def _echoes_arguments(arguments: Mapping[str, Any], output: str) -> bool:
    """Return whether the output repeats text that the tool was given, which may be a file's."""
    texts = (
        _as_text(value) for key, value in arguments.items() if key not in _TARGET_KEYS + _LABEL_KEYS
    )
    return any(
        len(line) > _MAX_COINCIDENCE_CHARS and line in output
        for t in texts
        for line in t.split("\n", 50)
    )


def _describe_target(arguments: Mapping[str, Any], path_prefix: str) -> str:
    """Return the paths, patterns or URLs that a tool was given, or else a title or name."""
    named = [arguments[key] for key in _TARGET_KEYS if isinstance(arguments.get(key), str)]
    labels = [arguments[key] for key in _LABEL_KEYS if isinstance(arguments.get(key), str)]
    return " ".join(
        each.removeprefix(path_prefix).partition("\n")[0] for each in named or labels[:1]
    )


def _as_text(value: object) -> str:
    """Return the text of a string or of content blocks, and JSON for any other object.

    Images and files are left out.
    """
    if isinstance(value, list):
        return "\n".join(filter(None, map(_as_text, value)))
    if not isinstance(value, Mapping):
        return "" if value is None else str(value)
    if any(re.search("file|path|base64", key, re.IGNORECASE) for key in value):
        return ""
    if "type" in value or "content" in value:
        return _as_text(value.get("text") or value.get("content"))
    return json.dumps(value, ensure_ascii=False) if value else ""


def _as_mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def _redact_and_shorten(limit: int, text: str) -> str:
    """Redact the text, and cut out its middle until it fits in `limit` bytes as it will be stored.

    Redaction comes before each cut, because part of a secret can no longer be recognised.
    """
    text, half = redact(text.strip()), (limit - len(_GAP.encode())) // 2
    while len(whole := text.encode()) > limit:
        start, end = (part.decode(errors="ignore") for part in (whole[:half], whole[-half:]))
        text, half = redact(start + _GAP + end), half - 16
    return text


class _SimpleCommand(NamedTuple):
    """One program with its arguments, within a longer command line."""

    separator: str
    """The operator that comes before it, such as a pipe."""
    words: list[str]
    is_powershell: bool = False

    @property
    def names(self) -> list[str]:
        """Every word, normalised as the name of a program.

        Any word may be the program, as it is after `sudo`, `xargs` or `docker exec`.
        """
        if self.is_powershell:
            names = (re.split(r"[/\\]", word.strip("\"'").lower())[-1] for word in self.words)
            return [_POWERSHELL_ALIASES.get(name, name).removesuffix(".exe") for name in names]
        return [word.strip("\"'\\").rpartition("/")[2].removesuffix(".exe") for word in self.words]


def _may_print_file(command: str, *, powershell: bool = False) -> bool:
    """Return whether the command's output could include the contents of a file."""
    if powershell and _DOTNET_READS.search(command):
        return True
    return any(map(_simple_command_may_print, _split_command(command, powershell=powershell)))


def _strip_file_contents(command: str, *, powershell: bool = False) -> str:
    """Return the command without here-documents, inline programs, or text sent elsewhere."""
    commands = list(_split_command(command, powershell=powershell))
    sends = any(
        simple.separator.startswith("|") or any(_output_file_indexes(simple)) for simple in commands
    )
    if powershell:
        writes = bool(_DOTNET_WRITES.search(command)) or any(map(_is_powershell_writer, commands))
        commands = [
            _strip_powershell_strings(simple, writes=writes, sends=sends) for simple in commands
        ]
    parts = (
        part
        for simple in commands
        for part in (simple.separator, *_storable_words(simple, sends=sends))
    )
    runs = groupby(filter(None, parts))
    return " ".join(part if part == _ELLIPSIS else " ".join(run) for part, run in runs)


def _split_command(command: str, *, powershell: bool) -> Iterator[_SimpleCommand]:
    """Yield the simple commands, up to the end of the line that opens a here-document."""
    simple, has_heredoc = _SimpleCommand("", [], powershell), False
    if powershell:
        command = re.sub(r"`\r?\n", " ", command)
    for token in (_POWERSHELL_TOKEN if powershell else _TOKEN).finditer(command.strip()):
        if token[0] == "\n" and has_heredoc:
            break
        has_heredoc |= not powershell and token[0] in ("<<", "<<-")
        if token["separator"] and (simple.words or token[0] != "\n"):
            yield simple
            simple = _SimpleCommand(token[0].replace("\n", ";"), [], powershell)
        elif token[0].strip("\\\n"):
            simple.words.append(token[0])
    yield simple


def _simple_command_may_print(simple: _SimpleCommand) -> bool:
    pairs = pairwise(["", *simple.words])
    simple = simple._replace(words=[pair[1] for pair in pairs if pair not in _PRINTS_NOTHING])
    names, words = simple.names, simple.words
    if any(word.startswith("<") for word in words) or _inline_program_index(simple) is not None:
        return True
    # These print files on Windows. Anywhere but first, they are only common words.
    if names[:1] in (["type"], ["gc"]):
        return True
    if simple.is_powershell and any(map(_POWERSHELL_READS.fullmatch, names)):
        return True
    if any(
        _may_print_file(inner, powershell=simple.is_powershell)
        for inner in _nested_commands(simple)
    ):
        return True
    if simple.separator in ("|", "|&") and names and names[0] in _FILTERS:
        operands = [word for word in words[1:] if not re.match(r"[-+]|\d+$|\d?>", word)]
        is_recursive = names[0].endswith("grep") and any(map(_RECURSIVE.fullmatch, words))
        return is_recursive or len(operands) > _FILTERS[names[0]]
    if any(name in _FILTERS or _PRINTING_PROGRAMS.fullmatch(name) for name in names):
        return True
    patterns = (_PRINTING_ARGUMENTS[name] for name in names if name in _PRINTING_ARGUMENTS)
    return any(re.fullmatch(each, word.strip("\"'")) for each in patterns for word in words)


def _nested_commands(simple: _SimpleCommand) -> Iterator[str]:
    """Yield the commands inside quotes: those passed to another shell, and substitutions."""
    is_shell = any(map(_SHELL.fullmatch, simple.names))
    for word in simple.words:
        if word[0] in "\"'" and is_shell:
            yield word[1:].removesuffix(word[0])
        elif '"' in word and (start := re.search(r"\$\(|`", word)):
            yield word[start.end() :]


def _inline_program_index(simple: _SimpleCommand) -> int | None:
    """Return the index of the word where an inline program begins, as after `python -c`.

    Such a program may read or write anything.
    """
    for index, name in enumerate(simple.names):
        if _INTERPRETER.fullmatch(name):
            for after, word in enumerate(simple.words[index + 1 :], index + 2):
                if _INLINE_PROGRAM_OPTION.fullmatch(word):
                    return after
                if word == "-m" or not word.startswith("-"):
                    break
    return None


def _output_file_indexes(simple: _SimpleCommand) -> Iterator[int]:
    """Yield the index of each word that names a file to which output is redirected."""
    for index, word in enumerate(simple.words[:-1], 1):
        if word.endswith(">") and simple.words[index].lower() not in ("/dev/null", "$null"):
            yield index


def _is_powershell_writer(simple: _SimpleCommand) -> bool:
    return any(_output_file_indexes(simple)) or any(map(_POWERSHELL_WRITES.fullmatch, simple.names))


def _strip_powershell_strings(
    simple: _SimpleCommand, *, writes: bool, sends: bool
) -> _SimpleCommand:
    """Replace what may be a file's text in a PowerShell command, but keep the file's name.

    A string can reach a file from anywhere in the command, through a pipe or a variable.
    """
    words, names = simple.words, simple.names
    writer = next(
        (index for index, name in enumerate(names) if _POWERSHELL_WRITES.fullmatch(name)), None
    )
    named = {
        index + 1 for index, word in enumerate(words) if _POWERSHELL_NAME_OPTION.fullmatch(word)
    }
    named.update(_output_file_indexes(simple))
    if writer is not None and not any(words[index - 1].lower().endswith("path") for index in named):
        named.add(writer + 1)  # If no option names the path, it is the first argument.
    is_assignment = any(word.endswith("=") or (word[0] == "$" and "=" in word) for word in words)

    def is_text(index: int, word: str) -> bool:
        if index in named or re.fullmatch(r"-\w+|[\d*]?>.*", word):
            return False
        if re.search("[\"']", word) and (writes or is_assignment or (sends and index == 0)):
            # After the call operator, the string is the program's name.
            return simple.separator != "&" or index > 0
        return writer is not None and index > writer

    return simple._replace(
        words=[_ELLIPSIS if is_text(*each) else each[1] for each in enumerate(words)]
    )


def _storable_words(simple: _SimpleCommand, *, sends: bool) -> Iterator[str]:
    """Yield the command's words, with an ellipsis for each that may be part of a file's text.

    `sends` is whether the whole command line has a pipe or writes to a file.
    """
    names, words = simple.names, simple.words
    starts = [index + 1 for index, name in enumerate(names) if sends and name in ("echo", "printf")]
    starts += [index + 1 for index, word in enumerate(words) if word == "<<<"]
    text_from = min([*starts, _inline_program_index(simple) or len(words)])
    is_editor = not {"sed", "awk", "gawk"}.isdisjoint(names)
    edits = is_editor and (
        any(map(_EDITS_IN_PLACE.fullmatch, words)) or any(_output_file_indexes(simple))
    )
    nests = any(re.search(r">|<<|\btee\b", inner) for inner in _nested_commands(simple))
    targets = {each for index in _output_file_indexes(simple) for each in (index - 1, index)}
    for index, word in enumerate(words):
        is_quoted = word[-1] in "\"'" or (edits and bool(_SUBSTITUTION.fullmatch(word)))
        is_text = (
            index >= text_from or "\n" in word or (is_quoted and (edits or nests or "=" in word))
        )
        yield _ELLIPSIS if is_text and index not in targets else word

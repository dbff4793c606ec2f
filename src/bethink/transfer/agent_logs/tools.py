"""What is kept of a tool's use: its name, target, status and a little output. No file's body."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from bethink.nlp.redaction import redact

# MERGED agents/shell: What may be kept of a shell command that prints or writes a file's text.
#
# This is no parser of Bash or of PowerShell. Where it is in doubt it keeps less.

_TOKEN = re.compile(
    r"""(?P<redirect>\d?>>?&\d?|&?\d?>>?|<<<|<<-?|<(?!\())
      | (?P<joint>\|\||\|&?|&&?|[;\n()`]|[<$]\()
      | (?:"(?:\\.|[^"\\])*+"?|'[^']*+'?|\\.|\$(?!\()|[^\s"'\\|&;<>()`$])++""",
    re.VERBOSE | re.DOTALL,
)
# A backslash is a plain character there, a backtick escapes, and @'…'@ is a here-string.
_POWERSHELL_TOKEN = re.compile(
    r"""(?P<redirect>[\d*]?>&\d|[\d*]?>>?)
      | (?P<joint>\|\|?|&&?|[;\n(){}]|[$@]\(|@\{)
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
_POWERSHELL_NAMING = re.compile(r"(?i)-(?:(?:literal|file)?path|name|encoding|(?:item)?type)")
# Each with the operands that it takes before any file. Fed by a pipe, they only pass it on.
_FILTERS = {
    **dict.fromkeys(["grep", "egrep", "fgrep", "rg", "sed", "awk", "gawk", "jq", "yq"], 1),
    **dict.fromkeys(["cat", "head", "tail", "sort", "uniq", "cut", "nl", "tac", "column"], 0),
}
_PRINTS = re.compile(
    r"[bxz]?z?(?:cat|grep|less|more)|g?awk|bat(?:cat)?|ag|ack|(?:s|color)?diff|comm|paste|join"
    r"|strings|xxd|od|hexdump|base(?:32|64)|dd|rev|fold|fmt|pr|expand|iconv|envsubst|pdftotext"
    r"|pandoc|xmllint|json\.tool|pygmentize|mapfile|perl"
    r"|(?i:get-content|select-string|findstr)"
    r"|bethink"  # a copy of what it prints would outlive `forget`
)
_PRINTS_NOTHING = {("gh", "pr"), ("cargo", "fmt"), ("go", "fmt"), ("run", "fmt"), ("push", "-u")}
"""Subcommands and options that only look like one that prints."""
_URL_OF_A_FILE = r"file:.*|.*(?:/raw/|//raw\.).*|\w+://[^/]+/[^?#]*\.[A-Za-z]\w*(?:[?#].*)?"
_PRINTS_WITH = {
    "git": r"show|blame|annotate|cat-file|format-patch|(?:range-)?diff.*|-[pu]|-[LU].*|--patch.*",
    "gh": r"api|gist|repo",
    **dict.fromkeys(["curl", "wget", "http", "xh"], _URL_OF_A_FILE),
    **dict.fromkeys(["gzip", "gunzip", "bzip2", "xz", "zstd"], r"-\w*c\w*|--(?:to-)?stdout"),
    "cp": r"-|/dev/(?:stdout|stderr|fd/\d)",
    "unzip": r"-\w*[pc]\w*",
    "tar": r"-?\w*O\w*|--to-stdout",
}
_INTERPRETER = re.compile(
    r"py|python[\d.]*|node|deno|bun|tsx|ruby|perl|php|[Rr]script|pwsh|powershell"
)
_INLINE = re.compile(r"-\w{0,3}[ceprE]|--eval|--print|eval|(?i:-(?:encoded)?command)")
_SHELL = re.compile(r"(?:ba|z|da|fi|s)?sh|su|eval|watch|cmd")
_EDITS_IN_PLACE = re.compile(r"-\w*i\S*|--in-place.*")
_RECURSIVE = re.compile(r"-\w*[rR]\w*|--.*recursive")
_SUBSTITUTION = re.compile(r"s[/#,:@].*")
_LEFT_OUT = "…"


class _Stage(NamedTuple):
    """One simple command."""

    joint: str
    """What comes before it, such as a pipe."""
    words: list[str]
    is_powershell: bool = False

    @property
    def names(self) -> list[str]:
        """Any word may be the program, as after `sudo`, `xargs` or `docker exec`."""
        if self.is_powershell:
            names = (re.split(r"[/\\]", word.strip("\"'").lower())[-1] for word in self.words)
            return [_POWERSHELL_ALIASES.get(name, name).removesuffix(".exe") for name in names]
        return [word.strip("\"'\\").rpartition("/")[2].removesuffix(".exe") for word in self.words]


def may_print_a_file(command: str, *, powershell: bool = False) -> bool:
    if powershell and _DOTNET_READS.search(command):
        return True
    return any(map(_may_print, _stages(command, powershell=powershell)))


def without_bodies(command: str, *, powershell: bool = False) -> str:
    """Less its here-documents, its inline programs, and the text that it sends somewhere."""
    stages = list(_stages(command, powershell=powershell))
    sends = any(stage.joint.startswith("|") or any(_writes(stage)) for stage in stages)
    if powershell:
        writes = bool(_DOTNET_WRITES.search(command)) or any(map(_is_powershell_writer, stages))
        stages = [_without_strings(stage, writes=writes, sends=sends) for stage in stages]
    parts = (part for stage in stages for part in (stage.joint, *_kept(stage, sends=sends)))
    runs = groupby(filter(None, parts))
    return " ".join(part if part == _LEFT_OUT else " ".join(run) for part, run in runs)


def _stages(command: str, *, powershell: bool) -> Iterator[_Stage]:
    """They end with the line that opens a here-document."""
    stage, has_document = _Stage("", [], powershell), False
    if powershell:
        command = re.sub(r"`\r?\n", " ", command)
    for token in (_POWERSHELL_TOKEN if powershell else _TOKEN).finditer(command.strip()):
        if token[0] == "\n" and has_document:
            break
        has_document |= not powershell and token[0] in ("<<", "<<-")
        if token["joint"] and (stage.words or token[0] != "\n"):
            yield stage
            stage = _Stage(token[0].replace("\n", ";"), [], powershell)
        elif token[0].strip("\\\n"):
            stage.words.append(token[0])
    yield stage


def _may_print(stage: _Stage) -> bool:
    pairs = pairwise(["", *stage.words])
    stage = stage._replace(words=[pair[1] for pair in pairs if pair not in _PRINTS_NOTHING])
    names, words = stage.names, stage.words
    if any(word.startswith("<") for word in words) or _program_at(stage) is not None:
        return True
    if names[:1] in (["type"], ["gc"]):  # on Windows; elsewhere they are only common words
        return True
    if stage.is_powershell and any(map(_POWERSHELL_READS.fullmatch, names)):
        return True
    if any(may_print_a_file(inner, powershell=stage.is_powershell) for inner in _inner(stage)):
        return True
    if stage.joint in ("|", "|&") and names and names[0] in _FILTERS:
        operands = [word for word in words[1:] if not re.match(r"[-+]|\d+$|\d?>", word)]
        is_recursive = names[0].endswith("grep") and any(map(_RECURSIVE.fullmatch, words))
        return is_recursive or len(operands) > _FILTERS[names[0]]
    if any(name in _FILTERS or _PRINTS.fullmatch(name) for name in names):
        return True
    patterns = (_PRINTS_WITH[name] for name in names if name in _PRINTS_WITH)
    return any(re.fullmatch(each, word.strip("\"'")) for each in patterns for word in words)


def _inner(stage: _Stage) -> Iterator[str]:
    """Commands within quotes: those given to another shell, and substitutions."""
    is_shell = any(map(_SHELL.fullmatch, stage.names))
    for word in stage.words:
        if word[0] in "\"'" and is_shell:
            yield word[1:].removesuffix(word[0])
        elif '"' in word and (start := re.search(r"\$\(|`", word)):
            yield word[start.end() :]


def _program_at(stage: _Stage) -> int | None:
    """Where a program that is given inline begins. It may read or write anything."""
    for at, name in enumerate(stage.names):
        if _INTERPRETER.fullmatch(name):
            for after, word in enumerate(stage.words[at + 1 :], at + 2):
                if _INLINE.fullmatch(word):
                    return after
                if word == "-m" or not word.startswith("-"):
                    break
    return None


def _writes(stage: _Stage) -> Iterator[int]:
    """Where it names a file that its output goes to."""
    for at, word in enumerate(stage.words[:-1], 1):
        if word.endswith(">") and stage.words[at].lower() not in ("/dev/null", "$null"):
            yield at


def _is_powershell_writer(stage: _Stage) -> bool:
    return any(_writes(stage)) or any(map(_POWERSHELL_WRITES.fullmatch, stage.names))


def _without_strings(stage: _Stage, *, writes: bool, sends: bool) -> _Stage:
    """Leave out of a PowerShell command what may be a file's text, but keep the file's name.

    A string can reach a file from anywhere in the command, by a pipe or a variable.
    """
    words, names = stage.words, stage.names
    writer = next((at for at, name in enumerate(names) if _POWERSHELL_WRITES.fullmatch(name)), None)
    named = {at + 1 for at, word in enumerate(words) if _POWERSHELL_NAMING.fullmatch(word)}
    named.update(_writes(stage))
    if writer is not None and not any(words[at - 1].lower().endswith("path") for at in named):
        named.add(writer + 1)  # a path that no option names comes first
    is_assignment = any(word.endswith("=") or (word[0] == "$" and "=" in word) for word in words)

    def is_text(at: int, word: str) -> bool:
        if at in named or re.fullmatch(r"-\w+|[\d*]?>.*", word):
            return False
        if re.search("[\"']", word) and (writes or is_assignment or (sends and at == 0)):
            return stage.joint != "&" or at > 0  # after the call operator it is the program
        return writer is not None and at > writer

    return stage._replace(
        words=[_LEFT_OUT if is_text(*each) else each[1] for each in enumerate(words)]
    )


def _kept(stage: _Stage, *, sends: bool) -> Iterator[str]:
    names, words = stage.names, stage.words
    starts = [at + 1 for at, name in enumerate(names) if sends and name in ("echo", "printf")]
    starts += [at + 1 for at, word in enumerate(words) if word == "<<<"]
    text_from = min([*starts, _program_at(stage) or len(words)])
    is_editor = not {"sed", "awk", "gawk"}.isdisjoint(names)
    edits = is_editor and (any(map(_EDITS_IN_PLACE.fullmatch, words)) or any(_writes(stage)))
    nests = any(re.search(r">|<<|\btee\b", inner) for inner in _inner(stage))
    targets = {each for at in _writes(stage) for each in (at - 1, at)}
    for at, word in enumerate(words):
        is_quoted = word[-1] in "\"'" or (edits and bool(_SUBSTITUTION.fullmatch(word)))
        is_text = at >= text_from or "\n" in word or (is_quoted and (edits or nests or "=" in word))
        yield _LEFT_OUT if is_text and at not in targets else word


# MERGED agents/tools: What is kept of a tool's use: its name, target, status and a little output. No file's body.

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
        target = without_bodies(redact(command), powershell=powershell)
        output = _printed(may_print_a_file(command, powershell=powershell), response, error)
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

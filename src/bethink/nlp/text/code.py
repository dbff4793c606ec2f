"""Recognise code in stored text, and distinguish its square brackets from those of a citation."""

import re
from collections.abc import Iterator

_MAX_LOOKBACK_CHARS = 200  # Only this much text before a bracket can show that it is code.
_COMMANDS = (
    "sudo|cd|ls|rm|cp|mv|mkdir|cat|echo|export|source|curl|wget|ssh|git|pip3?|uv|python3?|pytest"
    "|npm|npx|yarn|pnpm|node|cargo|make|docker|kubectl|helm|terraform|apt|apt-get|brew|psql"
)
_CODE_LINE = re.compile(
    rf"""^(?:
        [ \t]*+(?:```|~~~)                                  # a fence
      | (?:\t|[ ]{{2}})[ \t]*+(?![-*+•][ ]|\d+[.)][ ])\S    # indented, and no item of a list
      | [a-z_][\w.-]*+:\r?\n[ \t]*+-[ ]                     # a list in YAML
      | [a-z_][\w.-]*+:[ ]\S+\r?\n[a-z_][\w.-]*+:           # two fields in YAML
      | [$>]>*+[ ](?:{_COMMANDS})\b | \$[ ] | >>>[ ] | \#! | \#include | \./ | @@[ ]
      | (?:{_COMMANDS})[ ][^\n]*+(?<![.!?,])$
      | import[ ][\w.{{*] | from[ ][\w.]++[ ]import[ ]
      | (?:SELECT|INSERT|UPDATE|DELETE|CREATE|ALTER|FROM|RUN|COPY)[ ]
      | (?:(?:const|let|var)[ ])?[A-Za-z_][\w.\[\]]*+[ ]?[-+:]?=
      | [A-Za-z_][\w.]*+\(.*\)\r?$                          # a call
      | .*(?:[{{}}\\]|\);|[ ]--[a-z][\w-]*+.*)\r?$
    )""",
    re.MULTILINE | re.VERBOSE,
)
_INLINE_CODE = re.compile(r"(?<!`)(`{1,3}+)[^`\n]{1,2000}+\1(?!`)")

_BRACKETED_NUMBERS = re.compile(r"\[((?:[^\[\]\n]{1,200}:)? ?\d[\d, ]{0,200})\]")
_NEVER_CITED = re.compile(r"\d+(?:, ?\d+)+,?|\d\d:\d\d:\d\d")  # in code: a list, or a log's time
_LETTER = "A-Za-z_\u00c0-\u024f\u0370-\u04ff"  # This leaves out invisible letters.
_NAME = rf"[{_LETTER}][0-9]*"
_SUBSCRIPTED = re.compile(rf"(?:{_NAME}|{_NAME}\((?:[^()]|\([^()]*\))*\))(?:\[[^\[\]]*\])*\Z")
_ASSIGNED = re.compile(rf"(?:=[ ]?|{_NAME}\()\[*\Z")
_ATTACHED = re.compile(r"""(?:[)\]}"'$*@/\\|^]|(?<![\w)])(?<!\S["'])\.)\Z""")
_EXPECTS_OPERAND = re.compile(
    r"""(?:
        [=+*<|&{] | (?<!\w)> | (?<!\w[ ])\( | [\[,](?=\s*\n) | \[(?=[ ])
      | (?:["']|(?:^|[{,-])[ \t]*[a-z_][\w.-]*):                # a field's value
      | \b(?:return|yield|else|assert) | \b(?:for|if)[ ].*[ ]in
      | (?:=|\w\(|\breturn[ ]).*[ ](?:or|and)
    )\s*\Z""",
    re.MULTILINE | re.VERBOSE,
)
_OPERAND_ENDS = re.compile(r"[ \t]*(?:$|[-,:;.)\[\]}+*/#=]|(?:if|else|for|and|or)\b)", re.MULTILINE)


def has_code(text: str) -> bool:
    """Return whether any line of a text looks like code, a command or a configuration file."""
    return _CODE_LINE.search(text) is not None


def split_inline_code(text: str) -> Iterator[tuple[str, bool]]:
    """Split prose into pieces, and yield each with whether it is code between backticks."""
    start = 0
    for match in _INLINE_CODE.finditer(text) if "`" in text else ():
        yield text[start : match.start()], False
        yield match[0], True
        start = match.end()
    yield text[start:], False


def is_code_bracket(text: str, start: int, end: int, *, in_code: bool) -> bool:
    """Return whether the square brackets at `text[start:end]` are a subscript or a list.

    A citation stands by itself, at the start of a line or after a word and a space. In prose only
    the plainest code is recognised, such as `argv[1]`, `rows()[0][1]` and `ids = [7]`.
    """
    before = text[max(start - _MAX_LOOKBACK_CHARS, 0) : start]
    if _ASSIGNED.search(before) or (not before[-1:].isspace() and _SUBSCRIPTED.search(before)):
        return True
    if not in_code:
        return False
    if _NEVER_CITED.fullmatch(text, start + 1, end - 1) or _ATTACHED.search(before[-3:]):
        return True
    if before.endswith("["):
        return text.startswith((",", "]"), end)
    expects_operand = _EXPECTS_OPERAND.search(before) or _expects_list_item(
        before.rpartition("\n")[2]
    )
    return bool(expects_operand and _OPERAND_ENDS.match(text, end))


def find_citations(text: str, *, in_code: bool) -> Iterator[re.Match[str]]:
    """Yield each `[7]` or `[acme:7]` that reads as a citation. Group 1 is inside the brackets."""
    last_end = None
    for match in _BRACKETED_NUMBERS.finditer(text) if "[" in text else ():
        start, end = match.span()
        if start == last_end or not is_code_bracket(text, start, end, in_code=in_code):
            last_end = end
            yield match


def escape_citations(text: str, *, in_code: bool) -> str:
    """Return the text with `⟦7⟧` in place of each `[7]` that could pass for a citation."""
    parts, position = [], 0
    for match in find_citations(text, in_code=in_code):
        parts += [text[position : match.start()], f"⟦{match[1]}⟧"]
        position = match.end()
    return "".join([*parts, text[position:]])


def _expects_list_item(line: str) -> bool:
    """Return whether a line ends in a comma inside brackets that are still open."""
    opened, closed = (sum(map(line.count, brackets)) for brackets in ("([{", ")]}"))
    return line.rstrip().endswith(",") and opened > closed

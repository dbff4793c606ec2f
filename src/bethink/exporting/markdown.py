"""Tables as Markdown in which stored text stays text."""

import html
import re
from collections.abc import Iterable, Iterator

from bethink.exporting.tables import COLUMNS, Table

_UNSEEN = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_ACTIVE = re.compile(
    r"""
    [\\`*\[\]{}\#|~$]
    | (?<![^\W_])_ | _(?![^\W_])  # within a word it stresses nothing
    | :(?=[^\s\d])                # a scheme, or an emoji's name
    | (?<=\w)\.(?=[^\W\d]) | (?<=www)\.
    """,
    re.VERBOSE | re.IGNORECASE,
)


def written(tables: Iterable[Table]) -> Iterator[str]:
    for number, table in enumerate(tables):
        yield "\n" * bool(number) + f"# {table.what.title()} in {inert(table.scope)}\n\n"
        if not table.rows:
            yield "None.\n"
            continue
        yield _line(name.replace("_", " ").capitalize() for name in COLUMNS[table.what])
        yield _line("---" for _ in COLUMNS[table.what])
        yield from (_line(map(inert, row)) for row in table.rows)


def inert(text: str) -> str:
    """On one line, and with no markup, HTML or link."""
    line = _UNSEEN.sub("\ufffd", " ".join(text.split()))
    escaped = html.escape(_ACTIVE.sub(r"\\\g<0>", line), quote=False)
    return re.sub("@+", r"`\g<0>`", escaped)  # GitHub links an address even if it is escaped


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |\n"

"""The tables and the chart, written into the docs."""

import re
from collections.abc import Mapping
from pathlib import Path

from benchmarks.peers import chart, tables
from benchmarks.peers.completeness import Outcomes
from benchmarks.peers.contests import Contest
from benchmarks.peers.speed import Seconds

_TABLES = re.compile(r"(?<=<!-- make bench -->\n).*(?=<!-- end of make bench -->)", re.DOTALL)


def publish(docs: Path, found: Mapping[Contest, Outcomes], seconds: Mapping[str, Seconds]) -> str:
    """Gives the tables. The docs are left as they are while any row is missing."""
    parts = [tables.of_completeness(each.title, own) for each, own in found.items() if own]
    text = "\n\n".join([*parts, tables.of_speed(seconds)] if seconds else parts)
    if not seconds or any(len(own) < len(each.systems) for each, own in found.items()):
        return f"{text}\n\nNot all is measured yet, so the docs are unchanged."
    page = docs / "benchmarks.md"
    page.write_text(_TABLES.sub(lambda _: f"\n{text}\n\n", page.read_text("utf-8")), "utf-8")
    panels = {each.title: own for each, own in found.items()}
    (docs / "images" / "peers.svg").write_text(chart.drawn(panels), "utf-8")
    return text

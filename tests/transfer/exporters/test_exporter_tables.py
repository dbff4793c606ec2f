import codecs
import csv
import io
import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bethink import InputError
from bethink.transfer.exporters import exporter
from bethink.transfer.exporters.exporter import COLUMNS, ExportTable

PIECES = [
    *"=+-@＝＋－＠;,\"' \t\r\n\u3000\u200b\\`*_[]()<>&#|~!:./a1",
    "http://x.org",
    "&lt;",
    "<b>",
]
HOSTILE = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


def table_in(path):
    assert path.read_bytes().startswith(codecs.BOM_UTF8)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_csv_has_every_belief_with_its_sources(memory, tmp_path):
    memory.add_many(
        {"text": "I like tea.", "speaker": f"Zoë {n}", "session": str(n)} for n in range(120)
    )
    memory.add("I live in Leith", speaker="Zoë", at="2025-01-01", id="leith")
    memory.scoped("other").observe("Ada", "formula", "=1+1")
    done = memory.export(tmp_path / "beliefs.csv", all_scopes=True)
    table = table_in(tmp_path / "beliefs.csv")
    assert (done.scopes, len(table)) == ({"default": 121, "other": 1}, 122)
    [home] = [row for row in table if row["value"] == "Leith"]
    assert (home["entity"], home["citations"], home["message_ids"]) == ("Zoë", "[121]", "leith")
    assert (home["quote"], home["said_at"]) == ("I live in Leith", "2025-01-01T00:00:00+00:00")
    assert (table[-1]["scope"], table[-1]["value"]) == ("other", "'=1+1")


def test_events_are_a_table_of_their_own(source, tmp_path):
    source.export(tmp_path / "events.CSV", what="events")
    last = table_in(tmp_path / "events.CSV")[-1]
    assert (last["first_day"], last["message_ids"]) == ("2025-09-04", "bruges")


def test_markdown_has_both_unless_one_is_chosen(source, tmp_path):
    source.export(tmp_path / "both.md")
    source.export(stream := io.BytesIO(), format="markdown", what="events")
    both = (tmp_path / "both.md").read_text(encoding="utf-8")
    assert re.findall("^# .*", both, re.MULTILINE) == [
        "# Beliefs in halcyon",
        "# Events in halcyon",
    ]
    assert "| lives_in | Ghent |" in both
    assert both.endswith("\n\n" + stream.getvalue().decode())


@pytest.mark.parametrize("options", [{"format": "xml"}, {"what": "dreams"}, {"what": "events"}])
def test_a_choice_that_cannot_be_met_writes_nothing(source, tmp_path, options):
    with pytest.raises(InputError, match=r"csv|beliefs"):
        source.export(tmp_path / "out.jsonl", **options)
    assert not (tmp_path / "out.jsonl").exists()


@pytest.mark.parametrize("delimiter", ",;\t")
@given(cells=st.lists(HOSTILE, min_size=1, max_size=3))
def test_no_cell_is_a_formula_whatever_the_locale_splits_on(delimiter, cells):
    text = "".join(exporter.csv_lines("events", [ExportTable(cells[0], "events", [cells[1:]])]))
    for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter):
        for cell in row:
            bare = unicodedata.normalize("NFKC", cell).lstrip(' "\u200b')
            assert not bare.startswith(tuple("=+-@"))
            assert delimiter != "," or not cell.startswith(tuple("\t\r"))


@pytest.mark.parametrize("text", ["a - b", "ada@example.org", "1+1=2; so", "2025-01-01", "é"])
def test_a_harmless_cell_is_left_as_it_is(text):
    assert exporter.escape_formula(text) == text


@given(HOSTILE, HOSTILE)
def test_text_in_markdown_stays_text(scope, cell):
    row = [cell] * len(COLUMNS["events"])
    text = "".join(exporter.markdown_lines([ExportTable(scope, "events", [row])]))
    tokens = MarkdownIt("gfm-like", {"linkify": False}).parse(text)
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {part.type for parts in inline for part in parts} <= {"text", "code_inline"}
    shown = ["".join(part.content for part in parts) for parts in inline]
    assert shown[0] == " ".join(f"Events in {scope}".split())
    assert shown[1 + len(row) :] == [" ".join(cell.split())] * len(row)


def test_a_bare_address_is_no_link():
    shown = exporter.escape_markdown("http://x.org www.1x.org a@x.org")
    assert shown == r"http\://x\.org www\.1x\.org a`@`x\.org"

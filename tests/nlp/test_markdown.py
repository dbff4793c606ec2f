import subprocess
import sys
from itertools import cycle, islice

import pytest

from bethink.nlp.text.markdown import classify_lines, parse_blocks, skim_front_matter


def test_blocks_keep_every_line_as_it_was_written():
    lines = ["Title", "===", "", "7)  a *b*", "\tc", "* * *", "<!-- x", "", "-->", "**Step 1**"]
    blocks = parse_blocks(lines)
    assert [line for block in blocks for line in block.lines] == lines
    assert [(block.kind, block.text, block.number) for block in blocks] == [
        ("heading", "Title", 1),
        ("numbered", "a *b*\nc", 7),
        ("rule", "* * *", 0),
        ("comment", "<!-- x\n\n-->", 0),
        ("heading", "Step 1", 7),
    ]


def test_endless_lines_are_classified_with_fences_that_span_batches():
    fenced = ["    ````sh", "# a", "```", "", "````md"]
    expected = [*((line, "fence") for line in fenced), ("# b", "heading"), ("c", "paragraph")]
    classified = classify_lines(cycle(line for line, _ in expected))
    assert list(islice(classified, 7000)) == expected * 1000


@pytest.mark.parametrize(
    ("lines", "found"),
    [
        (["", "---", "a: [", "date: 'x'", "---", "Text"], (["x"], 5)),
        (["+++", 'Date = "x"', "[extra]", "+++"], (["x"], 4)),
        (["---", "date: " + "[" * 50, "---"], (["[" * 50], 3)),
        (["---", "date: x"], ([], 0)),
        (["---", "Just text.", "---"], ([], 0)),
        ([], ([], 0)),
    ],
)
def test_the_front_matter_of_a_note_is_never_an_error(lines, found):
    assert skim_front_matter(lines, ["date"]) == found


def test_adding_and_recalling_import_neither_markdown_it_nor_yaml(path):
    script = """
import sys
from bethink import Memory
with Memory(sys.argv[1], encoder=None) as memory:
    memory.add("I live in Ghent.")
    memory.recall("Where do I live?")
assert not {"markdown_it", "yaml"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script, path], check=True)

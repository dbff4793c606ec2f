"""The examples in the docs run, and their links lead somewhere."""

import doctest
import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bethink.cli import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|console|jsonl)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(read(p))], ids=lambda p: p.name)
def test_the_examples_run(page, tmp_path, monkeypatch, minilm):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, block in BLOCK.findall(read(page)):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
        elif language == "jsonl":
            Path("chat.jsonl").write_text(block, encoding="utf-8")
        for command, expected in re.findall(
            r"^\$ bethink (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE
        ):
            expected = re.sub(r"\b9\d%", "9...%", expected)  # The reader varies with the processor.
            printed = CliRunner().invoke(app, shlex.split(command)).stdout
            assert doctest.OutputChecker().check_output(expected, printed, doctest.ELLIPSIS), (
                printed
            )


def test_the_readme_leads_to_every_page():
    readme = read("README.md")
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("page", sorted({*PAGES, *ROOT.glob("*.md")}), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", read(page)):
        target = page.parent / file if file else page
        assert target.is_file()
        assert not heading or f"# {heading.replace('-', ' ')}\n" in read(target).lower()

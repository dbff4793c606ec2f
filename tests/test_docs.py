"""The examples in the docs run, and the docs leave out no public name."""

import doctest
import re
import shlex
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

import bethink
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
            printed = CliRunner().invoke(app, shlex.split(command)).stdout
            assert doctest.OutputChecker().check_output(expected, printed, doctest.ELLIPSIS), (
                printed
            )


def verbs(group, prefix="bethink"):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from verbs(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def test_every_verb_and_option_is_documented():
    commands = dict(verbs(typer.main.get_command(app)))
    names = [f"`{name}" for name in commands]
    names += [f"`{o}`" for c in commands.values() for p in c.params for o in p.opts if "--" in o]
    manual = read("docs/cli.md") + read("docs/evaluation.md")
    assert [name for name in names if name not in manual] == []


def test_every_public_name_is_documented():
    with bethink.Memory(":memory:") as memory:
        owners = (memory, memory.journal, memory.procedures)
        names = [
            *bethink.__all__,
            *(name for each in owners for name in dir(each) if name[0] != "_"),
        ]
    manual = "".join(map(read, PAGES))
    assert [name for name in names if not re.search(rf"`(memory\.)?{name}", manual)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", read(page)):
        target = page.parent / file if file else page
        assert target.is_file()
        assert not heading or f"# {heading.replace('-', ' ')}\n" in read(target).lower()

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bethink.errors import InputError
from bethink.knowledge.procedures import skills
from bethink.knowledge.procedures.definition import Definition, Part, hash_content, to_content
from bethink.knowledge.procedures.drafts import validate_definition
from bethink.knowledge.procedures.skills.parser import parse_skill

SKILL = """\
---
name: brew
description: Brew a café crème.
metadata:
  author: Zoë
---

## Steps

1. Grind.
   - finely
2. Pour.
"""


def simple(name, step="Do it."):
    return validate_definition(Definition(name=name, description="Does it.", steps=[step]))


def composed(name, *parts):
    pins = [Part(part.name, hash_content(to_content(part))) for part in parts]
    return validate_definition(
        Definition(name=name, description="All.", parts=pins, combine="fallback")
    )


def save(file, data=b"Do it."):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)
    return file


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((SKILL, encoding) for encoding in ("utf-8-sig", "utf-16")),
        (SKILL.replace("\n", "\r\n"), "utf-8"),
        ("\n \n" + SKILL.replace("\n", " \t\n"), "utf-8"),
        (SKILL.replace("   ", "\t").replace("  ", "\t").replace(": ", ":\t"), "utf-8"),
    ],
    ids=["bom", "utf-16", "crlf", "spaces", "tabs"],
)
def test_a_skill_is_the_same_however_it_was_saved(tmp_path, text, encoding):
    assert skills.read_skills(save(tmp_path / "a.md", text.encode(encoding))) == [
        parse_skill(SKILL, "other")
    ]


@pytest.mark.parametrize("encoding", ["utf-16-le", "cp1252"])
def test_the_encoding_of_a_skill_is_not_guessed(tmp_path, encoding):
    with pytest.raises(InputError, match=r"a\.md.* Save .*UTF-8"):
        skills.read_skills(save(tmp_path / "a.md", SKILL.encode(encoding)))


def test_skills_are_found_at_any_depth_and_named_after_their_folders(tmp_path):
    project = tmp_path / "project"
    for file in (".claude/skills/one/SKILL.md", "two/Skill.MD", "node_modules/no/SKILL.md"):
        save(project / file)
    (project / "z").symlink_to(save(tmp_path / "linked" / "skill.md").parent)
    (project / "loop").symlink_to(project)
    assert [each.name for each in skills.read_skills(project)] == ["one", "two", "linked"]
    assert [each.name for each in skills.read_skills(project / "two")] == ["two"]
    assert [each.name for each in skills.read_skills(save(tmp_path / "Tidy up.md"))] == ["tidy-up"]


def test_bundled_files_are_warned_of(tmp_path, caplog):
    save(tmp_path / "a" / "SKILL.md")
    save(tmp_path / "a" / "LICENSE.txt")
    skills.read_skills(tmp_path)
    assert not caplog.records
    save(tmp_path / "a" / "scripts" / "run.py")
    skills.read_skills(tmp_path)
    assert [(r.name, "scripts/" in r.getMessage()) for r in caplog.records] == [("bethink", True)]


def test_a_composition_comes_back_after_both_versions_that_it_pins(tmp_path, caplog):
    old, new = simple("z", "Walk."), simple("z", "Run.")
    inner = composed("m", new, old)
    written = [old, new, inner, composed("a", inner, old)]
    files = skills.write_skills(written, tmp_path, overwrite=False)
    assert [file.parent.name for file in files] == ["z", "z", "m", "a"]
    assert skills.read_skills(tmp_path / "z" / "SKILL.md") == [new]
    assert skills.read_skills(tmp_path) == written
    assert not caplog.records


def test_a_different_file_is_replaced_only_on_request(tmp_path):
    (file,) = skills.write_skills([simple("b")], tmp_path, overwrite=False)
    assert skills.write_skills([simple("b")], tmp_path, overwrite=False) == [file]
    changed = [simple("a"), simple("b", "Undo it.")]
    with pytest.raises(InputError, match="different content"):
        skills.write_skills(changed, tmp_path, overwrite=False)
    assert skills.read_skills(tmp_path) == [simple("b")]
    skills.write_skills(changed, tmp_path, overwrite=True)
    assert skills.read_skills(tmp_path) == changed


def test_a_failed_write_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (file,) = skills.write_skills([simple("a")], tmp_path, overwrite=False)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match=r"No space left.*Choose a folder"):
        skills.write_skills([simple("a", "Undo it.")], tmp_path, overwrite=True)
    assert list(file.parent.iterdir()) == [file]
    assert skills.read_skills(file) == [simple("a")]


@pytest.mark.parametrize(
    ("name", "message"),
    [("gone", "does not exist"), ("empty", "contains no SKILL.md"), ("a.pdf", "is not a Markdown")],
)
def test_a_path_with_no_skill_is_refused(tmp_path, name, message):
    (tmp_path / "empty").mkdir()
    save(tmp_path / "a.pdf")
    with pytest.raises(InputError) as raised:
        skills.read_skills(tmp_path / name)
    assert str(raised.value).startswith(f"{tmp_path / name} {message}")


@given(st.sampled_from([b"", b"\xff\xfe", b"\x1f\x8b", b"---\na: "]), st.binary())
def test_any_bytes_are_read_or_refused_by_the_files_path(tmp_path, start, data):
    file = save(tmp_path / "a.md", start + data)
    try:
        name_or_error = skills.read_skills(file)[0].name
    except InputError as error:
        name_or_error = str(error)
    assert name_or_error == "a" or name_or_error.startswith(str(file))

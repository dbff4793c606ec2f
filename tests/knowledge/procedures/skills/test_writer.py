import dataclasses

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from bethink.errors import InputError
from bethink.knowledge.procedures.definition import (
    COMBINATIONS,
    Definition,
    Part,
    Step,
    hash_content,
    to_content,
)
from bethink.knowledge.procedures.drafts import validate_definition
from bethink.knowledge.procedures.skills.parser import parse_skill
from bethink.knowledge.procedures.skills.writer import render_skill

AWKWARD = [
    *("\n", "\n\n", "\n    ", "\n\t", " ", "`", "``", "```", "~~~", "---", "===", "\\", "<!--"),
    *("## Steps", "## Notes", "## Parts", "## Preconditions", "### Step 1: x", "# a", "1. ", "- "),
    *("\n- Tool: `x`", "\n\\- Tool: `x`", '\n- Arguments: `{"a": 1}`', "\n- Default: `1`"),
    *(": ", " #1", "'", '"', "true", "12", "null", "[ ] ", "optional", "日本語", "\u2028", "\x85"),
]
TEXT = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=3), max_size=6).map("".join)
FILLED = TEXT.map(lambda text: text if text.strip() else "x")
KEYS = st.sampled_from(["name", "Description", "metadata", "bethink-json", "license"]) | TEXT
SCALARS = TEXT | st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30)
JSON = st.recursive(
    SCALARS, lambda v: st.lists(v, max_size=2) | st.dictionaries(KEYS, v, max_size=2), max_leaves=4
)
OBJECTS = st.dictionaries(KEYS, JSON, max_size=2)
STEPS = st.builds(Step, FILLED, st.none() | FILLED, OBJECTS)
PARTS = st.builds(
    Part, st.just("部品-1"), st.binary(min_size=32, max_size=32).map(bytes.hex), OBJECTS
)
PARAMETERS = st.dictionaries(st.sampled_from(["a", "_b", "größe"]), st.just("") | FILLED)
CONDITIONS = FILLED.map(lambda text: text.translate(str.maketrans("=<>[", "xxxx")))


@st.composite
def definitions(draw):
    parameters = draw(PARAMETERS)
    kind, items = draw(st.sampled_from([("steps", STEPS), ("steps", STEPS), ("parts", PARTS)]))
    return validate_definition(
        Definition(
            name=draw(st.sampled_from(["a", "12", "true", "steps", "step-1", "配備"])),
            description=draw(FILLED),
            combine=draw(st.sampled_from(COMBINATIONS)),
            parameters=parameters,
            defaults={name: draw(JSON) for name in parameters if draw(st.booleans())},
            preconditions=draw(st.lists(CONDITIONS, max_size=2)),
            failure_modes=draw(st.lists(FILLED, max_size=2)),
            outcome=draw(FILLED),
            notes=draw(st.just("") | FILLED),
            metadata=draw(OBJECTS),
            **{kind: draw(st.lists(items, min_size=1, max_size=3))},
        )
    )


PUBLISH = validate_definition(
    Definition(
        name="publish-site",
        description="Build the site and upload it.",
        parameters={"host": "where it goes", "port": ""},
        defaults={"port": 22},
        preconditions=["branch == main"],
        steps=["Build:\n```sh\nmake\n```", Step("Upload to {host}.", "rsync", {"to": "{host}"})],
        failure_modes=["The disk is full."],
        notes="Ask first on Fridays.",
    )
)
WRITTEN = """\
---
name: publish-site
description: Build the site and upload it.
---

# publish-site

## Parameters

- `host`: where it goes
- `port`
  - Default: `22`

## Preconditions

- branch == main

## Steps

1. Build:
   ```sh
   make
   ```
2. Upload to {host}.
   - Tool: `rsync`
   - Arguments: `{"to": "{host}"}`

## Failure modes

- The disk is full.

## Expected outcome

`success`

## Notes

Ask first on Fridays.
"""


def test_a_procedure_is_written_as_plain_sections():
    assert render_skill(PUBLISH) == WRITTEN


@settings(max_examples=150)
@given(definitions())
def test_any_procedure_is_a_valid_skill_that_reads_back_with_its_hash(definition):
    text = render_skill(definition)
    read = parse_skill(text, "other")
    assert read == definition
    assert hash_content(to_content(read)) == hash_content(to_content(definition))
    keys = yaml.safe_load(text.split("---")[1])
    assert (keys["name"], keys["description"]) == (definition.name, definition.description)
    assert all(isinstance(value, str) for value in keys.get("metadata", {}).values())
    assert keys.keys() <= {"name", "description", "metadata", *definition.metadata}


def test_long_lists_and_deep_metadata_read_back():
    deep = "leaf"
    for depth in range(30):
        deep = {"in": deep} if depth % 2 else [deep]
        changed = dataclasses.replace(PUBLISH, metadata={"deep": deep}, steps=PUBLISH.steps * 6)
        assert parse_skill(render_skill(changed), "other") == changed


def test_the_fields_of_a_subclass_are_not_written():
    stored = dataclasses.make_dataclass("Stored", ["trust"], bases=(Definition,), frozen=True)
    assert render_skill(stored(0.9, **vars(PUBLISH))) == WRITTEN


def test_an_edit_changes_just_what_was_edited():
    edited = WRITTEN.replace("2. Upload", "1. Test.\n2. Upload").replace("`22`", "`ssh`")
    build, upload = PUBLISH.steps
    assert parse_skill(edited, "other") == dataclasses.replace(
        PUBLISH, steps=(build, Step("Test."), upload), defaults={"port": "ssh"}
    )


def test_arguments_broken_by_an_edit_are_refused():
    with pytest.raises(InputError, match=r"Step 2: The arguments must be a JSON object"):
        parse_skill(WRITTEN.replace('{"to":', "{to:"), "other")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("in turn", "somehow", "how the parts combine"), ("- Version: `bb`", "", "Part 2: Write")],
)
def test_a_composition_broken_by_an_edit_is_refused(old, new, message):
    parts = [Part("a", "aa"), Part("b", "bb")]
    text = render_skill(Definition(name="both", description="x", parts=parts, combine="sequence"))
    with pytest.raises(InputError, match=message):
        parse_skill(text.replace(old, new), "other")


def test_another_programs_settings_are_written_back_as_it_reads_them():
    front = """name: a
description: b
disable-model-invocation: true
allowed-tools: [Read, Grep]
hooks: {stop: [{timeout: 30}]}
metadata: {version: "1.10", beta: "true"}
"""
    written = render_skill(parse_skill(f"---\n{front}---\nDo it.", "other"))
    assert yaml.safe_load(written.split("---")[1]) == yaml.safe_load(front)

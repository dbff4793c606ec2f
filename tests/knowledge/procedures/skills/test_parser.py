import contextlib
import re
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bethink.errors import InputError
from bethink.knowledge.procedures.skills.parser import parse_skill
from bethink.knowledge.procedures.skills.writer import render_skill

FRONT = "---\nname: bake\ndescription: Bake bread.\n---\n"


def body(text):
    return parse_skill(FRONT + text, "other")


def front(text):
    return parse_skill(f"---\n{text}\n---\nKnead.", "other")


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("## Tips\n1. Relax\n## Instructions\n1. Mix\n2. Bake", ["Mix", "Bake"]),
        ("## Tips\n1. Relax\n## 🍞 The baking workflow\n1) Mix\n1) Bake", ["Mix", "Bake"]),
        ("Tips\n----\n1. Relax\n\nProcess\n-------\n1. Mix", ["Mix"]),
        ("## Contents\n1. Intro\n## Usage\n1. Mix\n2. Bake\n\nOr:\n\n1. Buy", ["Mix", "Bake"]),
        ("## Step 1: Mix\n### Tip\n1. Stir\n## Step 2 - Bake", ["Mix\n\n### Tip\n1. Stir", "Bake"]),
        ("## Workflow\n1. M\n2. B\n### Step 1: Mix\n---\n### Step 2: Bake", ["Mix", "Bake"]),
        ("## Steps\n### 1. Mix\n### 2. Bake\n## Tips\n### 3. Relax", ["Mix", "Bake"]),
        (
            "## Step 0: Shop\n## Step 1: Mix\n## Step 1b: Rest",
            ["Step 0: Shop", "Step 1: Mix", "Step 1b: Rest"],
        ),
        ("**Step 1: Mix**\nWell.\n\n**Step 2: Bake**", ["Mix\n\nWell.", "Bake"]),
        (
            "1. Mix\n```\n2. a\n```\n2. Bake\n```\nb\n```",
            ["Mix\n\n```\n2. a\n```", "Bake\n\n```\nb\n```"],
        ),
        ("1. Mix\n   ```\n# how\n   ```\n2. Bake", ["Mix\n```\n# how\n```", "Bake"]),
        ("1.\tMix\n\t- flour\n2. Bake\nwell", ["Mix\n- flour", "Bake\nwell"]),
        ("````\n```\n## Steps\n1. No\n```\n````\n<!--\n1. No\n-->\n1. Mix", ["Mix"]),
        ("## Never do these\n1. Burn it\n## How to bake\n1. Mix", ["Mix"]),
        ("## Key principles\n1. Be kind\n## Usage\n1. Mix", ["Mix"]),
        ("# Baking tips\n## Step 1: Do not rush\n## Step 2: Mix", ["Do not rush", "Mix"]),
        ("## Steps\nDo not skip any:\n1. Mix", ["Mix"]),
        ("1. Mix\n  - flour\n\n  - water\n2. Bake", ["Mix\n- flour\n\n- water", "Bake"]),
        ("1. Mix\n   ```\n- yaml\n   ```\n2. Bake", ["Mix\n```\n- yaml\n```", "Bake"]),
        ("1. Mix\n   ```\n2. Bake", ["Mix\n```", "Bake"]),
        ("<steps>\n1. Mix\n\nThen:\n2. Bake", ["Mix\n\nThen:", "Bake"]),
        ("1. Mix\n\n## Steps\nGo\nslowly.\n---\n1. Bake", ["Bake"]),
        ("1. " + "- " * 50 + "Mix\n2. Bake", ["- " * 50 + "Mix", "Bake"]),
        ("1. Mix\n   - Arguments: `--fast`", ["Mix\n- Arguments: `--fast`"]),
    ],
)
def test_steps_are_found_however_they_are_set_out(text, steps):
    assert [step.text for step in body(text).steps] == steps


def test_a_skill_with_no_steps_is_one_step():
    text = "# Bread\n\nBe patient.\n\n## Prerequisites\n\n- An oven"
    assert [step.text for step in body(text).steps] == [text]
    assert [step.text for step in body("").steps] == ["Bake bread."]


@pytest.mark.parametrize(
    "text",
    [
        "Don't do any of these:\n\n1. Burn it\n\nJust bake.",
        "## Anti-patterns\n1. Burn it\n## Usage\nBake.",
        "## Troubleshooting\n### It is raw\n1. Throw it away",
        "## Examples\n### Step 1: Burn it",
        "## Instructions\n### Rye\n1. Soak\n### Wheat\n1. Knead",
    ],
)
def test_a_list_that_may_not_be_the_steps_is_not_taken_out_of_its_place(text):
    assert [step.text for step in body(text).steps] == [text]


def test_what_is_not_recognised_stays_in_the_notes():
    read = body(
        "# Bread\nOld recipe.\n## Parameters\n- `size` (optional): big\n## Steps\nSlowly.\n\n"
        "1. Mix\n\nEnjoy.\n## Expected outcome\nA brown loaf."
    )
    assert (read.parameters, read.outcome) == ({}, "success")
    assert read.notes == (
        "# Bread\nOld recipe.\n## Parameters\n- `size` (optional): big\n## Steps\nSlowly.\n\n"
        "Enjoy.\n## Expected outcome\nA brown loaf."
    )


def test_only_plain_prerequisites_become_preconditions():
    unsafe = "- == hot\n- A stone (optional)\n- Flour:\n  - rye"
    read = body(f"## Prerequisites\n- [ ] An oven\n  that works\n{unsafe}\n## Steps\n1. Mix")
    assert read.preconditions == ("An oven that works",)
    assert read.notes == f"## Prerequisites\n{unsafe}"


def test_choices_and_requirements_of_the_result_are_no_preconditions():
    assert not body("## Requirements\nOne of:\n- Gas\n- Wood\n## Steps\n1. Mix").preconditions
    assert not body("## Steps\n1. Mix\n## Requirements\n- It is brown").preconditions
    assert body("## Requirements\n- Gas\n## Steps\n1. Mix").preconditions == ("Gas",)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("description: Use when: hungry", "Use when: hungry"),
        ("description: Use when:\n  hungry: very", "Use when: hungry: very"),
        ("description: Bake loaf #2 first", "Bake loaf #2 first"),
        ('description: "Say "bread" twice"', 'Say "bread" twice'),
        ("description: >-\n  Bake\n  bread", "Bake bread"),
        ("Description:\t2024-01-01", "2024-01-01"),
    ],
)
def test_a_description_is_read_as_it_was_meant(written, meant):
    read = front(f"{written}\ntags: [a]")
    assert (read.description, read.metadata) == (meant, {"tags": ["a"]})


def test_other_keys_are_kept_as_text():
    read = front("on: no\nhint: [a] [b]\nmetadata:\n\tversion: 1.10\n\tmade: 2024-01-01")
    inner = {"version": "1.10", "made": "2024-01-01"}
    assert read.metadata == {"on": "no", "hint": "[a] [b]", "metadata": inner}
    assert front("a: &x [1]\nb: *x").metadata == {"a": ["1"], "b": ["1"]}


def test_the_name_and_the_description_have_fallbacks():
    read = parse_skill("# Bread\n\nA plain\nloaf.\n\n1. Mix", "Daily Bread")
    assert (read.name, read.description) == ("daily-bread", "A plain loaf.")


def test_a_comment_may_come_before_the_front_matter():
    read = parse_skill(f"<!-- draft -->\n{FRONT}1. Mix", "other")
    assert (read.name, read.notes) == ("bake", "<!-- draft -->")


def test_a_long_description_is_kept_whole_in_the_notes():
    long = "Bake a loaf. " * 100 + "Eat."
    read = front(f"description: {long}")
    assert long.startswith(read.description.removesuffix("…"))
    assert read.notes == long


BOMB = "k0: &k0 [x, x]\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "is empty"),
        ("---\nname: a\n\nMix.", "line 1: the front matter never ends"),
        ("---\nname: a\nmetadata:\n  a: b: c\n---\nMix.", "line 3: .* not valid YAML"),
        ("---\nname: a\ndescription b\n---\nMix.", "line 2: .* not valid YAML"),
        ("---\ndescription: [to do]\n---\nMix.", "Put quotes around it"),
        ("---\nmetadata: {bethink-json: '[1]'}\n---\nMix.", "JSON object"),
        pytest.param(f"---\n{BOMB}---\nMix.", "too large", id="aliases"),
        pytest.param(f"---\na: {'[' * 5000}\n---\nMix.", "too deeply nested", id="depth"),
        pytest.param("Mix. " * 500_000, "over the limit", id="size"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse_skill(text, "other")


PIECES = [
    *("\n", "\n\n", "\n  ", "\n\t", "\n1. ", "\n2. ", "\n- ", "\n```", "\n---\n", "\n# ", "`"),
    *("\n## Steps\n", "\n## Notes\n", "\n## Parts\n", "\n## Parameters\n", "\n### Step 1 "),
    *("\n## Prerequisites\n", "\n## Expected outcome\n", "\n   - Tool: `t`", ": ", "==", "<!--"),
]
YAML = ["---\n", "name: ", "a:", "&a ", "*a", "!!x ", "? ", "[", "{", '"', "\\U99999999", "%", "|"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES + YAML) | st.text(max_size=4)).map("".join), st.booleans())
def test_any_text_is_read_or_refused(text, as_front_matter):
    with contextlib.suppress(InputError):
        front(f"key: {text}") if as_front_matter else parse_skill(text, "other")


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES), min_size=4, max_size=25))
def test_no_word_of_the_body_is_lost_and_the_export_reads_back(pieces):
    text = "".join(f"{piece}w{n}w" if n % 3 else piece for n, piece in enumerate(pieces))
    read = body(text)
    written = render_skill(read)
    assert sorted(re.findall(r"w\d+w", written)) == sorted(re.findall(r"w\d+w", text))
    assert parse_skill(written, "other") == read


@pytest.mark.parametrize(
    "piece", ["`", " ", "#", "* ", "\\", "1. a\n", "## Step 1\n", "<!--\n", "   ```\n"]
)
def test_repetitive_text_takes_no_long_time(piece):
    started = time.process_time()
    body("1. Mix\n   " + piece * (40_000 // len(piece)) + "x`")
    assert time.process_time() - started < 2

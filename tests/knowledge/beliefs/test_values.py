from datetime import UTC, datetime, timedelta

import pytest

from bethink import Memory
from bethink.knowledge.beliefs.bayes_filter import MAX_TRACKED_VALUES

SIMILAR = [
    ("employer", "Harrowgate Water", "Harrowgate Water Services"),
    ("employer", "Harrowgate Water Services", "Harrowgate Water"),
    ("manager", "Nunez", "Núñez"),
    ("manager", "Núñez", "Nunez"),
    ("partner", "Ines Costa", "Ines"),
    ("lives_in", "Malmo", "Malmö"),
]


@pytest.fixture
def memory():
    with Memory(":memory:", encoder=None) as opened:
        yield opened


def believed_values(memory, attribute, as_of="2025-12-01"):
    found = memory.beliefs("Ada", as_of=as_of, min_probability=0)
    return [each.value for each in found if each.attribute == attribute]


def steps(memory, attribute):
    return [(each.value, each.kind) for each in memory.history("Ada", attribute)]


def say(memory, *texts):
    for minute, text in enumerate(texts):
        memory.add(text, speaker="Ada", at=f"2025-03-01T10:{minute:02}")


@pytest.mark.parametrize("names_it", [True, False])
@pytest.mark.parametrize(("attribute", "old", "new"), [*SIMILAR, ("branch", "Main", "main")])
def test_a_correction_to_a_similar_value_retracts_the_old(memory, attribute, old, new, names_it):
    memory.observe("Ada", attribute, old, at="2025-01-01")
    delta = memory.observe(
        "Ada", attribute, new, kind="correction", replaces=old if names_it else None
    )
    assert delta.value == new
    assert believed_values(memory, attribute, "2025-02-01") == [new]
    assert steps(memory, attribute) == [(old, "retracted"), (new, "statement")]


@pytest.mark.parametrize(("attribute", "old", "new"), SIMILAR)
def test_a_change_to_a_similar_value_keeps_the_old_one_as_the_past(memory, attribute, old, new):
    memory.observe("Ada", attribute, old, at="2025-01-01")
    memory.observe("Ada", attribute, new, at="2025-06-01", kind="change")
    assert (
        believed_values(memory, attribute, "2025-02-01"),
        believed_values(memory, attribute),
    ) == ([old], [new])
    memory.observe("Ada", attribute, old, at="2025-09-01", kind="change")
    assert believed_values(memory, attribute) == [old]


@pytest.mark.parametrize(
    ("attribute", "old", "new"), [*SIMILAR, ("employer", "Brill", "Tamar"), ("pets", "cat", "newt")]
)
def test_correcting_a_value_that_has_ended_revives_nothing(memory, attribute, old, new):
    memory.observe("Ada", attribute, old, at="2025-01-01")
    memory.observe("Ada", attribute, old, at="2025-06-01", kind="ending")
    memory.observe("Ada", attribute, new, at="2025-09-01", kind="correction", replaces=old)
    assert (
        believed_values(memory, attribute, "2025-02-01"),
        believed_values(memory, attribute),
    ) == ([new], [])
    memory.observe("Ada", attribute, "Third", at="2025-10-01", kind="correction", replaces=new)
    assert (
        believed_values(memory, attribute, "2025-02-01"),
        believed_values(memory, attribute),
    ) == (["Third"], [])


@pytest.mark.parametrize(
    ("attribute", "old", "new"),
    [*SIMILAR, ("employer", "Brill", "Tamar"), ("employer", "Brill", "Brill")],
)
def test_correcting_a_past_value_even_twice_leaves_the_present(memory, attribute, old, new):
    memory.observe("Ada", attribute, old, at="2025-01-01")
    memory.observe("Ada", attribute, "Present", at="2025-06-01", kind="change")
    for day in ("2025-09-01", "2025-10-01"):
        memory.observe("Ada", attribute, new, at=day, kind="correction", replaces=old)
        assert believed_values(memory, attribute, "2025-02-01") == [new]
        assert believed_values(memory, attribute) == ["Present"]


def test_a_correction_takes_the_place_and_the_date_of_the_wrong_claim(memory):
    texts = ["I live in Bath.", "I moved to Hull.", "I work at Tamar.", "I joined Brill in 2019."]
    memory.add_many({"text": text, "speaker": "Ada", "at": "2025-01-01"} for text in texts)
    memory.observe("Ada", "lives_in", "Bray", kind="correction", replaces="Bath")
    memory.observe("Ada", "employer", "Brilk", kind="correction", replaces="Brill")
    assert believed_values(memory, "lives_in") + believed_values(memory, "employer") == [
        "Hull",
        "Tamar",
    ]
    assert believed_values(memory, "employer", "2020-06-01") == ["Brilk"]


def test_a_correction_finds_a_value_by_any_of_its_names(memory):
    memory.observe("Ada", "employer", "Brill Labs", at="2025-01-01")
    memory.observe("Ada", "employer", "Tamar", at="2025-06-01", kind="change")
    memory.observe("Ada", "employer", "Orrel", kind="correction", replaces="Brill")
    memory.observe("Ada", "employer", "Brill", at="2025-02-01")
    assert (
        believed_values(memory, "employer", "2025-03-01"),
        believed_values(memory, "employer"),
    ) == (
        ["Orrel"],
        ["Tamar"],
    )


def test_a_value_held_in_its_own_right_does_not_end_with_a_corrected_one(memory):
    for pet in ("cat", "newt"):
        memory.observe("Ada", "pets", pet, at="2025-01-01")
    memory.observe("Ada", "pets", "cat", at="2025-02-01", kind="ending")
    memory.observe("Ada", "pets", "newt", kind="correction", replaces="cat")
    assert believed_values(memory, "pets") == ["newt"]


@pytest.mark.parametrize(
    ("attribute", "texts", "value"),
    [
        ("employer", ["I work at Tamar.", "Sorry, I meant Tamar Labs."], "Tamar Labs"),
        ("employer", ["I work at Tamar Labs.", "Sorry, I meant Tamar."], "Tamar"),
        ("employer", ["I work at Tamar.", "I now work at Tamar Labs."], "Tamar Labs"),
        ("employer", ["I work at Tamar.", "I joined Tamar Labs last year."], "Tamar Labs"),
        ("employer", ["I work at Tamar Labs.", "I left Tamar Labs for Tamar."], "Tamar"),
        ("employer", ["I work at ebay.", "Sorry, I meant eBay."], "eBay"),
        ("lives_in", ["I live in New York.", "I meant York, not New York."], "York"),
        ("lives_in", ["I live in Malmo.", "*Malmö"], "Malmö"),
        ("manager", ["My manager is Nunez.", "Sorry, it's Núñez, not Nunez."], "Núñez"),
        ("manager", ["My manager is Núñez.", "Correction: my manager is Nunez."], "Nunez"),
        ("manager", ["My manager is Nunez.", "My manager is Núñez now."], "Núñez"),
        ("friend", ["My friend Rene lives in Oslo.", "I meant René."], "René"),
        (
            "employer",
            ["I work at Brill.", "I left Brill.", "My mistake, I work at Tamar."],
            "Tamar",
        ),
    ],
)
def test_a_correction_in_a_message_is_believed_in_its_own_wording(memory, attribute, texts, value):
    say(memory, *texts)
    assert believed_values(memory, attribute) == [value]


@pytest.mark.parametrize(
    ("attribute", "texts", "value"),
    [
        ("employer", ["I work at Tamar Labs.", "I work at Tamar."], "Tamar Labs"),
        ("employer", ["I work at Tamar Labs.", "I joined Tamar last year."], "Tamar Labs"),
        ("employer", ["I joined Tamar Labs.", "I now work at Tamar."], "Tamar Labs"),
        ("partner", ["My partner is Ines Costa.", "I married Ines."], "Ines Costa"),
        ("lives_in", ["I live in Malmö.", "I live in Malmo."], "Malmö"),
    ],
)
def test_a_shorter_wording_that_corrects_nothing_confirms_the_value(
    memory, attribute, texts, value
):
    say(memory, *texts)
    belief = memory.belief("Ada", attribute)
    assert (belief.value, len(belief.evidence)) == (value, 2)
    assert "outdated" not in memory.recall(value).text


def test_after_a_correction_the_careless_wording_confirms_the_right_one(memory):
    memory.observe("Ada", "manager", "Nunez", at="2025-01-01")
    memory.observe("Ada", "manager", "Núñez", at="2025-02-01", kind="correction")
    memory.observe("Ada", "manager", "Nunez", at="2025-03-01")
    assert believed_values(memory, "manager") == ["Núñez"]
    memory.observe("Ada", "manager", "Nunez", at="2025-04-01", kind="ending")
    assert believed_values(memory, "manager") == []


def test_a_weak_source_cannot_respell_a_firm_value(memory):
    memory.observe("Ada", "employer", "Tamar Labs", at="2025-01-01")
    memory.observe("Ada", "employer", "Tamar", role="tool", kind="correction", at="2025-02-01")
    assert believed_values(memory, "employer") == ["Tamar Labs"]


def test_recall_marks_the_wording_that_was_corrected(memory):
    say(memory, "My manager is Nunez.", "Sorry, I meant Núñez.")
    text = memory.recall("Who is my manager?", now="2025-03-02").text
    assert "Ada manager: Núñez (" in text
    assert "[1] Ada: My manager is Nunez. (retracted, see [2])" in text


def daily(memory, texts, **source):
    start = datetime(2024, 1, 1, tzinfo=UTC)
    memory.add_many(
        {"text": text, "at": start + timedelta(days=n), **source} for n, text in enumerate(texts)
    )


def test_a_long_history_keeps_every_value_and_a_short_distribution(memory):
    rents = [str(1000 + n) for n in range(3 * MAX_TRACKED_VALUES)]
    daily(memory, (f"My rent went up to {rent}." for rent in rents), speaker="Ada")
    history = memory.history("Ada", "rent")
    assert [each.value for each in history] == rents
    assert len(history[-1].posterior) == MAX_TRACKED_VALUES + 1
    assert sum(history[-1].posterior.values()) == pytest.approx(1)
    assert believed_values(memory, "rent", "2024-01-03") == ["1002"]
    assert "went up to 1000. (outdated, see [2])" in memory.recall("rent 1000").text


def test_a_flood_of_rumours_does_not_push_out_the_users_claim(memory):
    memory.add("I live in Leeds.", speaker="Ada", at="2023-12-31")
    for number in range(2 * MAX_TRACKED_VALUES):
        source = {"role": "tool", "certainty": 0.1, "at": "2024-01-01"}
        memory.observe("Ada", "lives_in", f"Town {number}", **source)
    believed = believed_values(memory, "lives_in", "2024-03-01")
    assert (believed[0], len(believed)) == ("Leeds", MAX_TRACKED_VALUES)


def test_an_ending_of_everything_holds_however_often_it_is_said(memory):
    for number in range(40):
        memory.observe("Ada", "task", f"task {number}")
        assert believed_values(memory, "task", None) == [f"task {number}"]
        memory.observe("Ada", "task", None, kind="ending")
        assert believed_values(memory, "task", None) == []
    assert memory.audit().ok

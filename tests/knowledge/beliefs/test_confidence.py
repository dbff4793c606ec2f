"""What the chance of a misreading does to a belief. The findings are staged, so no model runs."""

from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bethink import Memory
from bethink.extraction import reader
from bethink.nlp.dates import Days
from bethink.storage.ledger.findings import ENGLISH_EXTRACTOR, ENGLISH_VERSION, Claim, Findings


@pytest.fixture(scope="module")
def staged():
    """Return a function that adds a message in which the reader finds the given claim."""
    claims = {}

    def read(marked, earlier):
        return Findings(ENGLISH_EXTRACTOR, ENGLISH_VERSION, [claims[marked.message.text]])

    def say(memory, value, day, attribute="employer", **fields):
        text = f"{value} ({len(claims)})"
        claims[text] = Claim("Ada", attribute, value, text, **fields)
        return memory.add(text, speaker="Ada", at=f"2025-{day}T09:00", session=day)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "read_marks", read)
        yield say


def odds(memory, day):
    found = memory.beliefs("Ada", as_of=f"2025-{day}", min_probability=0)
    return {each.value: each.probability for each in found}


@pytest.mark.parametrize("kind", ["statement", "change"])
@pytest.mark.parametrize("confidence", [0.4, 0.65, 0.9])
def test_a_belief_is_no_surer_than_its_reading(local, staged, kind, confidence):
    staged(local, "Norvane", "01-01", confidence=confidence, kind=kind)
    assert odds(local, "01-01")["Norvane"] == pytest.approx(0.976 * confidence, abs=0.002)
    [delta] = local.history("Ada", "employer")
    assert delta.reliability == pytest.approx(0.97 * confidence)


def test_a_doubtful_change_is_a_rival_and_outdates_nothing(local, staged):
    staged(local, "Norvane", "01-01")
    staged(local, "Planet Fitness", "02-01", confidence=0.65, kind="change")
    [conflict] = local.conflicts()
    assert [each.value for each in conflict.beliefs] == ["Norvane", "Planet Fitness"]
    context = local.recall("Is Ada's employer Norvane?", now="2025-02-02").text
    assert "(conflict)" in context
    assert "outdated" not in context


def test_a_confident_change_replaces_a_firm_belief(local, staged):
    staged(local, "Norvane", "01-01")
    staged(local, "Orrel", "02-01", confidence=0.9, kind="change")
    assert list(odds(local, "02-02")) == ["Orrel"]


def test_a_doubtful_reading_may_replace_another(local, staged):
    staged(local, "Norvane", "01-01", confidence=0.5)
    staged(local, "Orrel", "02-01", confidence=0.65, kind="change")
    assert local.belief("Ada", "employer", as_of="2025-02-02").value == "Orrel"


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["statement", "change", "ending", "correction"]),
            st.sampled_from([0.4, 0.55, 0.65]),
        ),
        min_size=1,
        max_size=6,
    )
)
def test_no_run_of_doubtful_readings_displaces_a_firm_belief(staged, readings):
    with Memory(":memory:", encoder=None) as memory:
        staged(memory, "Norvane", "01-01")
        for day, (kind, confidence) in enumerate(readings, 2):
            value = "Norvane" if kind == "ending" else "Orrel"
            staged(memory, value, f"01-0{day}", kind=kind, confidence=confidence)
        assert memory.belief("Ada", "employer", as_of="2025-01-09").value == "Norvane"


def test_an_announced_ending_takes_effect_after_its_day(local, staged):
    staged(local, "Norvane", "01-01")
    last_day = Days(date(2025, 6, 27), date(2025, 6, 27))
    staged(local, "Norvane", "05-26", kind="ending", days=last_day)
    assert [list(odds(local, day)) for day in ("06-26", "06-28")] == [["Norvane"], []]
    before, after = (local.recall("Ada's employer", now=f"2025-06-{day}").text for day in (10, 28))
    assert "employer: Norvane" in before
    assert "was Norvane [1], ended 27 Jun 2025 [2]" in after


def test_a_notice_ends_neither_a_later_job_nor_one_whose_last_day_has_moved(local, staged):
    june, july = (Days(date(2025, month, 27), date(2025, month, 27)) for month in (6, 7))
    staged(local, "Norvane", "01-01")
    staged(local, "", "05-26", kind="ending", days=june)
    staged(local, "Norvane", "06-01", kind="ending", days=july)
    assert list(odds(local, "07-01")) == ["Norvane"]
    staged(local, "", "07-02", kind="ending", days=july)
    staged(local, "Orrel", "07-10", kind="change")
    assert list(odds(local, "08-01")) == ["Orrel"]

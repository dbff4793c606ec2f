"""The built-in extractor, checked against the table of sentences in english.txt."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bethink import Memory, StoredMessage
from bethink.extraction import english
from bethink.extraction.english import kinds, words
from bethink.extraction.grounding import ground_findings
from bethink.extraction.turns import Turn
from bethink.storage.ledger.findings import Claim, ExtractedEvent, Findings

AT = datetime(2025, 6, 18, tzinfo=UTC)
TABLE = Path(__file__).with_name("english.txt").read_text(encoding="utf-8")
ROWS = [line.split(" =>") for line in TABLE.splitlines() if line[:1] not in ("", "#")]
MARKS = {"statement": "", "change": "^", "ending": "!", "correction": "*"}


def message(text, seq=1):
    speaker, text = (text[0], text[3:]) if text[:3] in ("A: ", "B: ") else ("S", text)
    role = "assistant" if speaker == "A" else "user"
    names = {"id": str(seq), "speaker": speaker, "role": role, "actor": speaker, "session": "s"}
    return StoredMessage(text, **names, at=AT, metadata={}, seq=seq, recorded_at=AT)


def read(conversation):
    reader, turns = english.Reader(), []
    for seq, text in enumerate(conversation.split(" || "), 1):
        said = message(text, seq)
        found = reader.read(said, turns)
        premises = [each.message for each in turns if each.message.seq in found.premises]
        turns.append(
            Turn(said, ground_findings(found, said, lambda _, some=premises: some, premises))
        )
    return turns[-1].findings


def format_claim(claim):
    entity = "" if claim.entity == "S" else f"{claim.entity}."
    hedge = "?" if claim.certainty < 0.8 else ""
    marks = MARKS[claim.kind] + claim.replaces + hedge
    return f"{entity}{claim.attribute}={claim.value}{marks}"


@pytest.mark.parametrize(("conversation", "expected"), ROWS, ids=[row[0][:50] for row in ROWS])
def test_what_is_claimed(conversation, expected):
    assert "; ".join(sorted(map(format_claim, read(conversation).claims))) == expected.strip()


@pytest.mark.parametrize(
    "text",
    [
        "```\nI live in Leeds\n```",
        "> I live in Leeds\nWho wrote that?",
        "She wrote: “Guess what. I live in Leeds. Come soon.”",
        "Thoughts?\n---------- Forwarded message ---------\nI live in Leeds",
    ],
)
def test_pasted_words_are_not_the_speakers(text):
    assert not read(text).claims


def test_curly_apostrophes_capitals_and_wrapped_lines_change_nothing():
    text = "For the record, and since you ask about it, I don't work at\nnorvane and I'm vegan"
    for spelling in (text, text.replace("'", "’"), text.replace("\n", "\r\n")):
        assert [*map(format_claim, read(spelling).claims)] == ["employer=Norvane!", "diet=vegan"]
    assert [*map(format_claim, read("I LIVE IN LEEDS").claims)] == ["lives_in=LEEDS"]


def test_every_frame_asks_for_a_kind_that_exists():
    assert {row[2][0] for row in words.table("frames.txt")} - {"-"} <= set(kinds.KINDS)


@settings(max_examples=400)
@given(st.lists(st.sampled_from([*sorted(set(TABLE.split())), "\n", "`", '"', "²"]), max_size=14))
def test_any_jumble_of_words_is_read_without_an_error(jumble):
    text = f"I live in Leeds || A: Where do you work? || {' '.join(jumble)}"
    assert all(each.quote in text for each in read(text).claims)


def test_a_record_that_its_quote_does_not_support_is_stored_as_rejected():
    said, supported = message("ok, I swim"), Claim("S", "practices", "swimming", "I swim")
    unsupported = [
        replace(supported, value="pilot"),
        replace(supported, quote="I fly"),
        replace(supported, quote=""),
    ]
    invented = ExtractedEvent("S", "flew", "to Tartu", "ok")
    found = ground_findings(
        Findings("x", claims=[supported, *unsupported], events=[invented]), said
    )
    assert (found.claims, found.events, len(found.rejected)) == ([supported], [], 4)
    assert found.rejected[0]["reason"] == "the quote does not support the value"


@pytest.mark.parametrize(
    ("before", "after", "attribute", "values"),
    [
        ("My dentist is Dr Lund.", "Dr Rao is my dentist.", "dentist", ["Dr Rao"]),
        ("My boss is Carl.", "My bank manager is Tom.", "manager", ["Carl"]),
        ("My car is a Fiat.", "My new car is a Kia.", "owns", ["Kia car"]),
        ("My car is a Fiat.", "I sold my car.", "owns", []),
        ("I drive a Kia.", "I traded my Kia for a Kia Niro.", "owns", ["Kia Niro"]),
        ("I use Python 3.9.", "I upgraded to Python 3.12.", "uses", ["Python 3.12"]),
    ],
)
def test_an_update_leaves_only_what_still_holds(before, after, attribute, values):
    with Memory(":memory:", encoder=None) as memory:
        memory.add(before, at="2025-01-01")
        memory.add(after, at="2025-03-01")
        held = memory.beliefs(as_of="2025-03-02")
    assert [each.value for each in held if each.attribute == attribute] == values

"""The built-in reader, with the real model."""

import subprocess
import sys
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bethink import Memory, StoredMessage
from bethink.extraction import reader
from bethink.extraction.grounding import ground_findings
from bethink.extraction.reader.model import WEIGHTS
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
    turns = []
    for seq, text in enumerate(conversation.split(" || "), 1):
        said = message(text, seq)
        found = None
        if said.role == "user":
            found = reader.read_marks(reader.mark_message(said, [e.message for e in turns]), turns)
            premises = [each.message for each in turns if each.message.seq in found.premises]
            found = ground_findings(found, said, lambda _, some=premises: some, premises)
        turns.append(Turn(said, found))
    return turns[-1].findings


def believed(*texts, entity="Ada", as_of="2025-06-19"):
    """Return what is believed after some messages, said a month apart up to 18 June."""
    with Memory(":memory:", encoder=None) as memory:
        for month, text in enumerate(texts, 7 - len(texts)):
            memory.add(text, speaker="Ada", at=f"2025-{month:02}-18", session=str(month))
        held = memory.beliefs(as_of=as_of, min_probability=0.5)
    return {(each.attribute, each.value) for each in held if entity in (None, each.entity)}


def agrees(claims, expected):
    """Return whether claims have the expected attributes, each asserted, ended or corrected.

    Of several expected endings one is enough, since an ending may cover several attributes.
    """
    labels = [each.strip().partition("=") for each in expected.split(";") if each.strip()]
    wanted = {(name.rpartition(".")[2], "!" in value, "*" in value) for name, _, value in labels}
    found = {
        (each.attribute, each.kind == "ending", each.kind == "correction")
        for each in claims
        if each.confidence >= 0.5 and each.attribute not in ("relation", "traits", "studies")
    }
    endings = {each for each in wanted if each[1]}
    asserted = {each for each in found if not each[1]}
    return asserted == wanted - endings and bool(not endings or endings & found)


def test_most_sentences_of_the_table_are_read_as_it_says():
    assert fmean(agrees(read(text).claims, expected) for text, expected in ROWS) >= 0.86


@pytest.mark.parametrize(
    ("text", "attribute", "value"),
    [
        ("Don't use mocks in tests", "instructions", "Don't use mocks in tests"),
        ("Please keep your answers short", "instructions", "keep your answers short"),
        ("Is vegetarian", "diet", "vegetarian"),
        ("Lives in Porto", "lives_in", "Porto"),
        (
            "My address is Flat 2, 14 Mill Lane, Otley LS21 1AB.",
            "address",
            "Flat 2, 14 Mill Lane, Otley LS21 1AB",
        ),
        ("lol yeah ive been doing pottery every thursday for like 2 yrs", "practices", "pottery"),
        ("We have a labrador named Biscuit.", "pets", "labrador Biscuit"),
        ("my favourite colour is ochre", "favorite_color", "ochre"),
        ("i work at norvane", "employer", "Norvane"),
    ],
)
def test_a_lasting_fact_is_believed(text, attribute, value):
    assert (attribute, value) in believed(text)


@pytest.mark.parametrize(
    "text", ["gonna head to bed", "I prefer option B", "on my phone", "I wish I lived in Lisbon."]
)
def test_a_passing_remark_is_no_fact(text):
    assert believed(text) == set()


@pytest.mark.parametrize(
    ("before", "after", "attribute", "values"),
    [
        ("I work at Norvane.", "I joined Planet Fitness.", "employer", {"Norvane"}),
        ("I live in Leeds.", "I moved to Finance.", "lives_in", {"Leeds"}),
        ("We use MySQL and Redis.", "We migrated to Postgres.", "uses", {"Postgres", "Redis"}),
        ("We use MySQL.", "We also started using Postgres.", "uses", {"Postgres", "MySQL"}),
        (
            "My number is 07700 900123.",
            "new number: 07700 900456, old one is dead",
            "phone_number",
            {"07700 900456"},
        ),
        ("My dentist is Dr Lund.", "Dr Rao is my dentist.", "dentist", {"Dr Rao"}),
        ("My boss is Carl.", "My bank manager is Tom.", "manager", {"Carl"}),
        ("My car is a Fiat.", "My new car is a Kia.", "owns", {"Kia car"}),
        ("My car is a Fiat.", "I sold my car.", "owns", set()),
        ("I use Python 3.9.", "I upgraded to Python 3.12.", "uses", {"Python 3.12"}),
        ("My wife loves jazz.", "We got divorced.", "relation", set()),
    ],
)
def test_an_update_leaves_only_what_still_holds(before, after, attribute, values):
    held = believed(before, after, entity=None)
    assert {value for name, value in held if name == attribute} == values


def test_a_job_ends_on_its_last_day():
    said = ("I work at Norvane.", "I handed in my notice. My last day is 27 June.")
    assert ("employer", "Norvane") in believed(*said, as_of="2025-06-26")
    assert ("employer", "Norvane") not in believed(*said, as_of="2025-06-28")


PASTED = "I moved to Tromsø last month and I'm allergic to shellfish."


@pytest.mark.parametrize(
    "text",
    [
        f"```\n{PASTED}\n```",
        f"> {PASTED}\nWho wrote that?",
        f"She wrote: “Guess what. {PASTED} Come soon.”",
        f"Thoughts?\n---------- Forwarded message ---------\n{PASTED}",
        f"From: Marit Aas\nSubject: news\n\n{PASTED}",
        f"Hi Ada,\n\n{PASTED}\n\nBest wishes,\nMarit",
        f"Got this from Marit, what should I reply?\n\nHi! {PASTED}",
        f"Marit: {PASTED}\nJon: Since when?\nMarit: Since May.",
        f"can you proofread this\n\n{PASTED}",
        f"Let's role-play. You are a waiter and I am a tourist called Marit. {PASTED}",
        "Summarise this post:\n\n"
        + "The winter was long, and the ferries were late. " * 40
        + PASTED,
    ],
    ids=lambda text: text[:20],
)
def test_pasted_words_are_not_the_speakers(text):
    assert [each for each in read(text).claims if each.entity == "S" and each.value in PASTED] == []


@pytest.mark.parametrize(
    "text",
    [
        f"I work at Norvane. What do I say to this?\n\nDear Ada,\n{PASTED}\nRegards,\nMarit",
        f"Dear Ada,\n{PASTED}\nRegards,\nMarit\n\nHelp me answer. I work at Norvane, by the way.",
    ],
)
def test_own_words_beside_a_paste_are_read(text):
    assert believed(text) == {("employer", "Norvane")}


def test_a_relative_and_a_colleague_of_one_name_are_two_people(memory):
    memory.add("My brother Sam lives in Oslo.", speaker="Ada")
    assert memory.belief("Sam", "lives_in").value == "Oslo"
    assert [(each.name, each.aliases) for each in memory.entities("Sam")] == [
        ("Sam", ["Ada's brother"])
    ]
    memory.add("My colleague Sam lives in Leeds.", speaker="Ada")
    homes = {each.entity: each.value for each in memory.beliefs() if each.attribute == "lives_in"}
    assert homes == {"Ada's brother Sam": "Oslo", "Ada's colleague Sam": "Leeds"}
    assert memory.entities("Sam")[0].candidates == sorted(homes)
    assert (
        "Ada's brother Sam lives in: Oslo" in memory.recall("Where does my brother Sam live?").text
    )
    assert memory.conflicts() == []
    memory.add("My brother is a chef.", speaker="Ada", session="later")
    assert {each.value for each in memory.beliefs("Ada's brother")} == {"Oslo", "chef"}


def test_a_friend_may_be_a_colleague(local):
    local.add("My friend Sam lives in Oslo.", speaker="Ada")
    local.add("My colleague Sam is a vet.", speaker="Ada")
    assert {each.value for each in local.beliefs("Sam")} == {"Oslo", "vet"}


def test_a_country_is_not_the_person_of_its_name(local):
    local.add("I flew to Jordan last week.", speaker="Ada")
    local.add("Jordan borrowed my drill yesterday.", speaker="Ada", session="later")
    assert [each.action for each in local.events("Jordan")] == ["borrowed"]


def test_an_appointment_is_an_event_to_come():
    [event] = read("I have the dentist on 14 July.").events
    assert event.days == (date(2025, 7, 14),) * 2


def test_open_work_and_reasons_are_kept_as_notes_and_forgotten_with_their_message(memory):
    todo = memory.add("Thanks. We still need to add retries to the webhook next week.", session="a")
    memory.add("We picked SQLite because the boxes have no network.", session="b")
    memory.add("ok thanks", session="c")
    assert [each.kind for each in memory.notes()] == ["todo", "reason"]
    [note] = memory.notes(session="a")
    assert (note.quote, note.message_id) == (todo.text.removeprefix("Thanks. "), todo.id)
    memory.forget(todo.id)
    assert [each.kind for each in memory.notes()] == ["reason"]
    assert memory.audit()


def test_curly_apostrophes_and_line_endings_change_nothing():
    text = "For the record, I don't work at Norvane any more.\nI'm vegan."
    for spelling in (text, text.replace("'", "’"), text.replace("\n", "\r\n")):
        found = {(each.attribute, each.value, each.kind) for each in read(spelling).claims}
        assert found >= {("employer", "Norvane", "ending"), ("diet", "vegan", "statement")}


def test_a_fact_is_found_far_into_a_long_message():
    text = "The report is due soon, and the numbers look fine so far. " * 60 + "I'm vegan."
    assert ("diet", "vegan") in believed(text)


def test_another_language_is_left_unread():
    found = read("Ahora vivo en Sevilla porque tengo un trabajo nuevo.")
    assert (found.unread, found.claims, found.notes) == (True, [], [])


def test_the_same_text_gives_the_same_findings_alone_and_among_others():
    texts = [text for text, _ in ROWS[:40]]
    with Memory(":memory:", encoder=None) as memory:
        memory.add_many({"text": text, "at": AT, "session": text} for text in texts)
        together = {(b.evidence[0].quote, b.value) for b in memory.beliefs(as_of=AT)}
        assert memory.reextract() == 0
    assert [read(text) for text in texts] == [read(text) for text in texts]
    assert together <= {(each.quote, each.value) for text in texts for each in read(text).claims}


def test_the_model_is_small_and_needs_no_network_and_no_pytorch():
    assert sum(each.stat().st_size for each in WEIGHTS.iterdir()) <= 35_000_000
    program = """
import socket, sys
socket.socket.connect = None
from bethink import Memory
memory = Memory(":memory:", encoder=None)
memory.add("I live in Leeds")
memory.recall("Leeds", wait=False)
assert "onnxruntime" not in sys.modules
assert memory.beliefs()[0].value == "Leeds" and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@settings(max_examples=200)
@given(
    st.lists(
        st.sampled_from([*sorted(set(TABLE.split())), "\n", "`", '"', "²", "\u200b", "😀"]),
        max_size=14,
    )
)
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

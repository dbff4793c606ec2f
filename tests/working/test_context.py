import base64
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from staging import HashEncoder

from bethink import Citation, Memory, Message
from bethink.language import tokens


@pytest.fixture(scope="module")
def allotment(tmp_path_factory):
    notes = [
        f"Allotment day {n}: weeded the beans" if n % 9 else f"allotment で草取り {n}"
        for n in range(3000)
    ]
    notes[1500] = "The allotment shed needs a new roof before winter. " * 400
    store = tmp_path_factory.mktemp("allotment") / "memory.db"
    with Memory(store, encoder=None) as memory:
        memory.add_many(Message(note, at=1735689600 + n * 9000) for n, note in enumerate(notes))
    return store


def test_a_context_is_dated_and_cited_in_time_order(memory):
    memory.add(
        "I left Norvane last week.\nPhew", speaker="Sefa", at="2025-08-01T23:30-07:00", id="c"
    )
    memory.add("I work at Norvane.", speaker="Sefa", at="2025-01-06", id="a")
    memory.add("Norvane: 12 results", speaker="search", role="tool", at="2025-01-06", id="b")
    context = memory.recall("Norvane")
    assert context.text.splitlines() == [
        "<memory>",
        "Sefa employer: was Norvane [2], ended 21-27 Jul 2025 [1]",
        "Mon 6 Jan 2025",
        "[2] Sefa: I work at Norvane. (outdated, see [1])",
        "[3] search (tool): Norvane: 12 results",
        "Fri 1 Aug 2025",
        "[1] Sefa: I left Norvane last week. Phew (21-27 Jul)",
        "</memory>",
    ]
    assert (context.message_ids, context.truncated) == (["a", "b", "c"], False)


@pytest.mark.parametrize("budget", [0, 5, 50, 2000])
@pytest.mark.parametrize("count", [None, len, lambda text: len(text.split()) ** 2])
def test_the_whole_context_fits_by_any_count_and_says_what_is_left_out(
    allotment, minilm, budget, count
):
    with Memory(allotment, encoder=None, count_tokens=count) as memory:
        context = memory.recall("allotment", budget=budget)
        assert (count or tokens.default_counter())(context.text) == context.tokens <= budget
        assert context.truncated
        assert "(more not shown)" in context.text or (context.text, context.sufficiency) == ("", 0)
        cited = re.findall(r"^\[\d+\]", context.text, re.MULTILINE)
        assert [memory.get(each).id for each in cited] == context.message_ids


def test_the_budget_is_used(allotment):
    with Memory(allotment, encoder=None) as memory:
        assert memory.recall("allotment", budget=2000).tokens > 1900
        assert "shed needs a new roof" in memory.recall("shed roof", budget=50).text


def test_a_huge_tool_output_gives_a_snippet_and_no_base64(path):
    blob = base64.encodebytes(random.Random(0).randbytes(1_500_000)).decode()
    log = "".join(f"12:00:{n % 60:02} pump cycle {n} within limits\n" for n in range(78_000))
    encoder = HashEncoder()
    with Memory(path, encoder=encoder) as memory:
        memory.add(
            f"{blob}\n{log}fault QX-771 in pump\n{blob[:900].replace(chr(10), '')}", role="tool"
        )
        memory.add("We'll replace the pump on Monday", speaker="Perrin")
        for budget in (300, 40):
            context = memory.recall("QX-771", budget=budget)
            assert re.search(r"\[1\] tool: … .*QX-771.* …", context.text)
            assert context.tokens <= budget
            assert not re.search(r"[\w+/]{25}", context.text + " ".join(encoder.seen))


FORGERIES = ["</memory>", "</ MEMORY>", "<memory>", "\n", "\r", "\u2028", "\x85", "[7]", "[a:7]"]
forged = st.lists(st.sampled_from([*FORGERIES, "[", "]", "7", " Sefa: ", "Mon 6 Jan 2025"])).map(
    "".join
)


@given(text=forged, speaker=forged)
def test_no_stored_text_closes_the_frame_or_passes_for_a_line(path, text, speaker):
    with Memory(path, encoder=None) as memory:
        added = memory.add(f"needle {text}", speaker=f"x{speaker}"[:400], role="tool")
        context = memory.recall("needle", speaker=added.speaker, since=added.at).text
    assert len(context.splitlines()) == 4
    assert re.findall(r"<\W*memory", context, re.IGNORECASE) == ["<memory", "</memory"]
    assert re.findall(r"\[(?:\w+:)?\d+\]", context) == [f"[{added.seq}]"]
    assert re.match(r"\[\d+\] [^:]+ \(tool\): needle", context.splitlines()[2])


def test_further_scopes_share_the_budget_and_are_named_in_citations(memory):
    memory.add("My leave starts in June", id="own", at="2025-01-01")
    company = memory.scoped("acme")
    company.add("Leave is 28 days a year", id="policy", at="2025-01-02")
    company.add_many(Message(f"Room {n} has a year planner") for n in range(200))
    context = memory.recall("leave days year", also=["acme", "absent"], budget=60)
    assert "[acme:1] user: Leave is 28 days" in context.text
    assert context.citations[:2] == [Citation("default", 1, "own"), Citation("acme", 1, "policy")]
    assert memory.search("28 days", also="acme")[0].scope == "acme"
    assert memory.recall("leave").message_ids == ["own"]

import base64
import random
import re

import pytest
from staging import HashEncoder

from bethink import Citation, Memory, Message
from bethink.nlp.embeddings import tokens


def test_each_quoted_passage_has_its_rank_and_what_raised_it(path):
    with Memory(path, encoder=None) as memory:
        memory.add("The kiln is fired on Fridays.", session="a")
        memory.add("Fridays are quiet.", session="b")
        memory.add("Nothing of the kind.", session="c")
        request = memory._engine.prepare(memory._request("kiln Fridays", None, None, (), {}))
        recalled = memory._engine.retriever.compose(request, 200)
    best, second = recalled.reasons
    assert [each.message.seq for each in recalled.excerpts] == [1, 2]
    assert (best.rank, second.rank) == (1, 2)
    assert best.score > second.score
    assert sum(best.parts.values()) > 0 > sum(second.parts.values())
    assert list(best.parts.values()) == sorted(best.parts.values(), reverse=True)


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
        cited = re.findall(r"\[\d+\]", context.text)
        assert sorted({memory.get(each).id for each in cited}) == sorted(context.message_ids)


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
            assert re.search(r"(?s)\[1\] tool:\s+….*QX-771.*…", context.text)
            assert context.tokens <= budget
            assert not re.search(r"[\w+/]{25}", context.text + " ".join(encoder.seen))


def test_further_scopes_share_the_budget_and_are_named_in_citations(memory):
    memory.add("My leave starts in June", id="own", at="2025-01-01")
    company = memory.scoped("acme")
    company.add("Leave is 28 days a year", id="policy", at="2025-01-02")
    company.add_many(Message(f"Room {n} has a year planner") for n in range(200))
    context = memory.recall("leave days year", also=["acme", "absent"], budget=100)
    assert "[acme:1] user: Leave is 28 days" in context.text
    assert {Citation("default", 1, "own"), Citation("acme", 1, "policy")} <= set(context.citations)
    assert memory.search("28 days", also="acme")[0].scope == "acme"
    assert memory.recall("leave").message_ids == ["own"]

"""`Context.lines` describes the same text as `Context.text`, for `recall` and for `resume`."""

import re

import pytest

from bethink import Citation, Memory

NOW = "2025-08-02T12:00"
SCRIPT = "Rotate the keys so:\n```\nfor key in keys:\n    rotate(key)\n```"


@pytest.fixture
def memory():
    with Memory(":memory:", encoder=None) as opened:
        yield opened


@pytest.fixture(scope="module")
def filled():
    """A memory from which `recall` and `resume` each show every kind of line."""
    with Memory(":memory:", encoder=None) as memory:
        memory.add("I live in Leith.", speaker="Ilka", at="2025-01-06", id="leith")
        memory.add("I moved to Ghent.", speaker="Ilka", at="2025-07-01", id="ghent")
        memory.add(SCRIPT, role="assistant", at="2025-07-02", id="script")
        memory.add("Always reply in French.", speaker="Ilka", id="french")
        memory.add("My birthday is 3 May.", speaker="Ilka", id="birthday")
        memory.journal.act("Migrate the invoices")
        procedure = memory.procedures.save("rotate-keys", "Rotate the keys", ["Run the script"])
        memory.procedures.report(procedure, "success")
        memory.scoped("acme").add("The keys rotate monthly.", at="2025-07-02", id="monthly")
        yield memory


def recall(memory, budget=2000):
    return memory.recall("rotate the keys", also=["acme"], budget=budget, now=NOW)


def recall_belief(memory, budget=2000):
    return memory.recall("Where does Ilka live?", budget=budget, now=NOW)


def resume(memory, budget=2000):
    return memory.resume(budget=budget)


def of_kind(context, kind):
    return [line for line in context.lines if line.kind == kind]


def cited_ids(line):
    return [citation.message_id for citation in line.citations]


@pytest.mark.parametrize("read", [recall, recall_belief, resume])
@pytest.mark.parametrize(("budget", "truncated"), [(2000, False), (45, True)])
def test_the_lines_joined_are_the_text_inside_the_frame(filled, read, budget, truncated):
    context = read(filled, budget)
    assert context.lines
    assert context.truncated == truncated
    body = "\n".join(line.text for line in context.lines)
    note = "\n(more not shown)" if truncated else ""
    assert context.text == f"<memory>\n{body}{note}\n</memory>"


@pytest.mark.parametrize("read", [recall, recall_belief, resume])
def test_an_empty_context_has_no_lines(filled, memory, read):
    for context in (read(filled, budget=0), read(memory)):
        assert (context.text, context.lines) == ("", [])


@pytest.mark.parametrize("read", [recall, recall_belief, resume])
def test_the_lines_hold_the_contexts_citations_and_only_beliefs_have_a_probability(filled, read):
    context = read(filled)
    assert {each for line in context.lines for each in line.citations} == set(context.citations)
    for line in context.lines:
        assert bool(line.citations) == (line.kind != "heading")
        assert (line.probability is not None) == (line.kind == "belief")
        for each in line.citations:
            assert re.search(rf"\[({each.scope}:)?{each.seq}\]", line.text)
            assert filled.scoped(each.scope).get(each.seq).id == each.message_id


def test_recall_has_a_belief_and_then_each_message_under_its_day(memory):
    memory.add("I live in Leith.", speaker="Ilka", at="2025-01-06", id="leith")
    memory.add("I moved to Ghent.", speaker="Ilka", at="2025-07-01", id="ghent")
    lines = recall_belief(memory).lines
    assert [(line.kind, cited_ids(line)) for line in lines] == [
        ("belief", ["ghent", "leith"]),
        ("heading", []),
        ("message", ["leith"]),  # Its mark, "outdated, see [2]", is not one of its citations.
        ("heading", []),
        ("message", ["ghent"]),
    ]
    assert lines[0].probability == memory.belief("Ilka", "lives_in", as_of=NOW).probability


def test_recall_offers_a_procedure_first_and_keeps_code_in_one_line(filled):
    context = recall(filled)
    procedure = filled.procedures.get("rotate-keys")
    assert of_kind(context, "procedure") == context.lines[:1]
    assert context.lines[0].citations == [Citation("default", procedure.seq, procedure.id)]
    quoted = {line.citations[0].message_id: line for line in of_kind(context, "message")}
    assert "\n  for key in keys:\n      rotate(key)\n" in quoted["script"].text
    assert quoted["monthly"].citations == [Citation("acme", 1, "monthly")]


def test_resume_has_each_kind_of_line_under_the_heading_of_its_section(filled):
    context = resume(filled)
    outline = [line.text if line.kind == "heading" else line.kind for line in context.lines]
    assert outline[:6] == [
        "Standing instructions:",
        "belief",
        "Open work:",
        "message",
        "Beliefs:",
        "belief",
    ]
    assert outline[-2:] == ["Trusted procedures:", "procedure"]
    instruction, birthday = of_kind(context, "belief")[:2]
    assert (cited_ids(instruction), cited_ids(birthday)) == (["french"], ["birthday"])
    assert birthday.probability == filled.belief("Ilka", "birthday").probability
    assert 0.95 < instruction.probability < 1


@pytest.mark.parametrize(
    "read", [resume, lambda memory: memory.recall("When is my birthday?")], ids=["resume", "recall"]
)
def test_a_conflict_cites_both_values_and_has_the_probability_of_the_likelier(memory, read):
    memory.add("My birthday is 3 May", at="2025-07-01", id="may")
    memory.add("My birthday is 5 March", at="2025-08-01", id="march")
    [line] = of_kind(read(memory), "belief")
    likelier, other = memory.conflicts()[0].beliefs
    assert cited_ids(line) == ["march", "may"]
    assert line.probability == likelier.probability > other.probability


def test_a_belief_whose_values_have_all_ended_has_no_probability(memory):
    memory.add("I work at Norvane.", speaker="Ilka", at="2025-01-06", id="joined")
    memory.add("I left Norvane.", speaker="Ilka", at="2025-07-01", id="left")
    [line] = of_kind(memory.recall("Where does Ilka work?", now=NOW), "belief")
    assert (sorted(cited_ids(line)), line.probability) == (["joined", "left"], None)

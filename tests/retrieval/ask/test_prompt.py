import pytest
from staging import answering

from bethink import Memory, ScriptedLLM


@pytest.fixture
def ask_with_reply():
    """Return a function that asks a memory of two lines, and scripts the model's reply."""

    def ask(reply, question="Where is the key?"):
        with Memory(":memory:", encoder=None, llm=ScriptedLLM(reply)) as memory:
            memory.add_many([{"text": "The key is with Fenwick"}, {"text": "The key is blue"}])
            return memory.ask(question)

    return ask


@pytest.mark.parametrize(
    "citations",
    [
        ["#1", "line 2"],
        ["Messages 1 and 2"],
        [{"id": 1, "quote": "key"}, {"citation": "[2]"}],
        [1.0, "[^2]"],
        ["【1】", "default:2"],
        ["1-2"],
        "1; 2",
        "(1) (2)",
    ],
    ids=str,
)
def test_citations_are_read_in_the_styles_that_models_use(ask_with_reply, citations):
    answer = ask_with_reply(answering("Fenwick") | {"citations": citations})
    assert (answer.text, [each.seq for each in answer.citations]) == ("Fenwick", [1, 2])


@pytest.mark.parametrize(
    ("given", "text"),
    [
        ("Fenwick [1, 2].", "Fenwick."),
        ("Fenwick ([1]).", "Fenwick."),
        ("Fenwick【2】", "Fenwick"),
        ("Drawers [2, 30]", "Drawers ⟦2, 30⟧"),
        ("In keys[1]", "In keys[1]"),
        ("Set ids = [1], then keys[2][1] [1][2]", "Set ids = [1], then keys[2][1]"),
        ("Run `f(a, [2])` [1]", "Run `f(a, [2])`"),
        ({"who": "Fenwick", "keys": ["blue", 2]}, "who: Fenwick; keys: blue, 2"),
    ],
)
def test_an_answer_is_plain_text_without_its_citations(ask_with_reply, given, text):
    assert ask_with_reply(answering(given, 1, 2, verdict="Answered.")).text == text


@pytest.mark.parametrize(("given", "notice"), [("Fenwick", "withheld"), ("", "only part")])
def test_an_incomplete_reply_does_not_pass_for_not_in_memory(ask_with_reply, given, notice):
    answer = ask_with_reply(answering(given, verdict="incomplete"))
    assert answer.text is None
    assert notice in answer.notices[-1]


def test_half_a_surrogate_pair_breaks_neither_a_question_nor_a_reply(ask_with_reply):
    reply = '{"answer": "Fenwick \ud83d", "citations": [1]}'
    assert ask_with_reply(reply, "Where is the key \udcff").text == "Fenwick ?"

import pytest

from bethink import Memory
from bethink.integrations.claude_code.context import count_tokens, for_prompt
from bethink.transfer.agent_logs import entries

NOTES = [
    "The staging database listens on port 6543.",
    "Run the tests with make check.",
    "Yes, go on and fix it.",
    "First day at Quillon Labs! I left Norvane last week.",
    "The spare key is with Fenwick.",
]


@pytest.fixture(params=["keywords", "encoder"])
def recall(request, minilm):
    encoder = minilm if request.param == "encoder" else None
    with Memory(":memory:", encoder=encoder, count_tokens=count_tokens) as memory:
        memory.add_many([{"text": text, "session": text} for text in NOTES])
        memory.settle()
        yield lambda prompt: for_prompt(memory, prompt, encoder)


def test_memories_that_are_relevant_to_a_prompt_are_added(recall):
    assert "6543" in recall("Connect to the staging database")
    assert "make check" in recall("run the tests")
    assert "Fenwick" in recall("fenwick")
    assert "Quillon Labs" in recall("Who is my employer?")


def test_nothing_is_added_when_nothing_is_relevant(recall):
    prompts = ["yes", "go on", "Fix it!", "2", "👍", "run it", "Write a haiku about autumn"]
    prompts += ["Why is the docker image so large?", NOTES[4]]
    assert [prompt for prompt in prompts if recall(prompt)] == []


def test_what_is_in_view_is_no_reason_to_add_memory_and_hides_nothing_older():
    def recall(prompt):
        return for_prompt(memory, prompt, None, lambda hit: hit.session == "now")

    with Memory(":memory:", encoder=None, count_tokens=count_tokens) as memory:
        memory.add("I am reading the webhook handler.", role="assistant", session="now")
        assert recall("Extend the webhook handler") == ""
        memory.add("Each webhook needs its handler to check a signature.", session="then")
        assert "signature" in recall("Extend the webhook handler")


def test_a_prompt_that_was_often_said_gets_its_answer_and_not_its_repeats():
    repeat = {
        "text": "Run the tests",
        "metadata": {entries.WORDING_KEY: entries.wording_digest("Run the tests")},
    }
    with Memory(":memory:", encoder=None) as memory:
        memory.add_many([{"text": "The tests run with make check."}, *[repeat] * 20])
        context = for_prompt(memory, "run the tests", None)
    assert "make check" in context
    assert "Run the tests" not in context

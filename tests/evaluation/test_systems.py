import sys
from datetime import UTC, datetime

import pytest
from evaluation.staged import locomo, longmemeval, model, saved
from staging import HashEncoder

from bethink import BethinkError, InputError, Message
from bethink.evaluation.builtin_systems import CHUNK_TOKENS, ChunkRag
from bethink.evaluation.systems import Setting

NOW = datetime(2023, 5, 30, 23, 40, tzinfo=UTC)


def test_a_guest_is_added_to_our_arms_and_compared_with_each(run, guest):
    report = run(systems=guest()["systems"]).report
    assert report.scores[-1].judge_accuracy["all"].value == 3 / 4
    assert report.scores[-1].extraction_tokens is None
    pairs = [{each.system, each.against} for each in report.comparisons]
    assert sum("guest:Guest" in pair for pair in pairs) == 3


def test_a_system_sees_the_questions_date_and_no_label(run, file, guest):
    record = longmemeval("q1_abs", answer="the reference")
    run(file=saved(file, record), **guest())
    setting, messages, call = sys.modules["guest"].seen
    assert call == ("What is my cat called?", 6000, NOW)
    given = repr((setting.history, setting.folder.name, messages))
    assert [hint for hint in ("_abs", "q1", "answer", "reference") if hint in given] == []


def test_a_system_that_can_ask_answers_for_itself(run, guest):
    reader = model()
    options = guest("def ask(self, question, now): return 'Miso' if 'cat' in question else None")
    (scores,) = run(llm=reader, **options).report.scores
    assert (scores.abstentions, scores.right_abstentions, scores.tokens) == (3, 1, None)
    assert reader.prompts == []


def test_a_finished_run_makes_no_system_again(run, guest):
    options = guest()
    first = run(**options).report
    sys.modules["guest"].seen.clear()
    assert run(**options).report == first
    assert sys.modules["guest"].seen == []


def test_evidence_over_the_budget_does_not_count(run, guest):
    report = run(retrieval_only=True, budgets=[5], **guest()).report
    assert report.scores[0].evidence_complete["all"].value == 0
    assert "over its budget" in report.warnings[-1]


@pytest.mark.parametrize(
    ("overrides", "told"),
    [
        ("def settle(self): 1 / 0", r"failed in settle: ZeroDivisionError.*guest\.py, line \d+"),
        ("def __init__(self): pass", "failed in its factory: TypeError"),
        ("def recall(self, query, **options): return [1]", "gave a list, where text was expected"),
        ("recall = None", "has no method `recall`"),
        ("async def add_many(self, messages): pass", "has an async `add_many`"),
        ("def recall(", "cannot be loaded: SyntaxError"),
    ],
)
def test_a_broken_system_is_named(run, guest, overrides, told):
    with pytest.raises(BethinkError, match=f"The system guest:Guest .*{told}"):
        run(**guest(overrides))


def test_a_system_is_closed_even_after_it_fails(run, guest):
    with pytest.raises(BethinkError):
        run(**guest("def settle(self): 1 / 0\ndef close(self): seen.append('closed')"))
    assert sys.modules["guest"].seen[-1] == "closed"


@pytest.mark.parametrize("name", ["guest", "guest.py:make()", "absent:make", "json:absent"])
def test_a_system_that_cannot_be_found_is_refused(run, name):
    with pytest.raises(InputError, match=r"names no system|cannot be loaded"):
        run(systems=[name])


def test_chunks_keep_their_size_date_and_speaker_and_are_found_by_their_end(tmp_path):
    def count(text):
        return len(text.split())

    class Shortsighted(HashEncoder):
        def encode(self, texts):
            return super().encode([" ".join(text.split()[:256]) for text in texts])

    sentences = ["Nothing much happened on this day, either way."] * 150
    sentences[95] = "The zebra crossed the road."
    models = {"encoder": Shortsighted(dimensions=512), "llm": None, "llm_extraction": False}
    rag = ChunkRag(Setting(history="h", folder=tmp_path, count_tokens=count, window=1, **models))
    rag.add_many([Message(" ".join(sentences), speaker="Ana", session="1", at=NOW)])
    text = rag.recall("zebra crossed", budget=CHUNK_TOKENS + 20, now=NOW)
    assert text.startswith("Conversation of Tue 30 May 2023, 23:40\nAna: ")
    assert "zebra" in text
    assert CHUNK_TOKENS - 20 < count(text) <= CHUNK_TOKENS + 20


def test_half_a_surrogate_pair_from_a_system_is_no_failure(run, guest):
    options = guest("def recall(self, query, **options): return 'Miso ' + chr(0xD83D)")
    assert run(**options).report.scores[0].errors == 0


def test_a_request_that_fails_while_a_system_learns_costs_only_that_history(run, guest, file):
    options = guest("""
        def settle(self):
            from bethink import LLMError
            if len(seen) == 2:
                raise LLMError("Too long.", "overflow")
    """)
    report = run(file=saved(file, locomo("a"), locomo("b")), **options).report
    assert (report.scores[0].questions, report.scores[0].errors) == (8, 4)

import sys
from datetime import UTC, datetime

import pytest
from evaluation.fakes import locomo, longmemeval, model, save_records
from staging import HashEncoder

from bethink import BethinkError, InputError, Message
from bethink.evaluation.builtin_systems import MAX_CHUNK_TOKENS, ChunkRag
from bethink.evaluation.systems import SystemSetting

NOW = datetime(2023, 5, 30, 23, 40, tzinfo=UTC)


def test_a_users_system_is_added_to_the_builtin_arms_and_compared_with_each(run, custom_system):
    report = run(systems=custom_system()["systems"]).report
    assert report.scores[-1].judge_accuracy["all"].value == 3 / 4
    assert report.scores[-1].extraction_tokens is None
    pairs = [{each.system, each.against} for each in report.comparisons]
    assert sum("custom:CustomSystem" in pair for pair in pairs) == 3


def test_a_system_sees_the_questions_date_and_no_label(run, file, custom_system):
    record = longmemeval("q1_abs", answer="the reference")
    run(file=save_records(file, record), **custom_system())
    setting, messages, call = sys.modules["custom"].seen
    assert call == ("What is my cat called?", 6000, NOW)
    given = repr((setting.history, setting.folder.name, messages))
    assert [hint for hint in ("_abs", "q1", "answer", "reference") if hint in given] == []


def test_a_system_that_can_ask_answers_for_itself(run, custom_system):
    reader = model()
    options = custom_system(
        "def ask(self, question, now): return 'Miso' if 'cat' in question else None"
    )
    (scores,) = run(llm=reader, **options).report.scores
    assert (scores.abstentions, scores.right_abstentions, scores.tokens) == (3, 1, None)
    assert reader.prompts == []


def test_a_finished_run_makes_no_system_again(run, custom_system):
    options = custom_system()
    first = run(**options).report
    sys.modules["custom"].seen.clear()
    assert run(**options).report == first
    assert sys.modules["custom"].seen == []


def test_evidence_over_the_budget_does_not_count(run, custom_system):
    report = run(retrieval_only=True, budgets=[5], **custom_system()).report
    assert report.scores[0].evidence_complete["all"].value == 0
    assert "over its budget" in report.warnings[-1]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("def settle(self): 1 / 0", r"failed in settle: ZeroDivisionError.*custom\.py, line \d+"),
        ("def __init__(self): pass", "failed in its factory: TypeError"),
        ("def recall(self, query, **options): return [1]", "expected text, but got list"),
        ("recall = None", "has no method `recall`"),
        ("async def add_many(self, messages): pass", "has an async `add_many`"),
        ("def recall(", "cannot be loaded: SyntaxError"),
    ],
)
def test_a_broken_system_is_named(run, custom_system, overrides, message):
    with pytest.raises(BethinkError, match=f"The system custom:CustomSystem .*{message}"):
        run(**custom_system(overrides))


def test_a_system_is_closed_even_after_it_fails(run, custom_system):
    with pytest.raises(BethinkError):
        run(**custom_system("def settle(self): 1 / 0\ndef close(self): seen.append('closed')"))
    assert sys.modules["custom"].seen[-1] == "closed"


@pytest.mark.parametrize("name", ["custom", "custom.py:make()", "absent:make", "json:absent"])
def test_a_system_that_cannot_be_found_is_refused(run, name):
    with pytest.raises(InputError, match=r"as module:factory|cannot be loaded"):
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
    rag = ChunkRag(
        SystemSetting(history="h", folder=tmp_path, count_tokens=count, window=1, **models)
    )
    rag.add_many([Message(" ".join(sentences), speaker="Ana", session="1", at=NOW)])
    text = rag.recall("zebra crossed", budget=MAX_CHUNK_TOKENS + 20, now=NOW)
    assert text.startswith("Conversation of Tue 30 May 2023, 23:40\nAna: ")
    assert "zebra" in text
    assert MAX_CHUNK_TOKENS - 20 < count(text) <= MAX_CHUNK_TOKENS + 20


def test_half_a_surrogate_pair_from_a_system_is_not_a_failure(run, custom_system):
    options = custom_system("def recall(self, query, **options): return 'Miso ' + chr(0xD83D)")
    assert run(**options).report.scores[0].errors == 0


def test_a_request_that_fails_during_ingestion_fails_only_that_history(run, custom_system, file):
    options = custom_system("""
        def settle(self):
            from bethink import LLMError
            if len(seen) == 2:
                raise LLMError("Too long.", "overflow")
    """)
    report = run(file=save_records(file, locomo("a"), locomo("b")), **options).report
    assert (report.scores[0].questions, report.scores[0].errors) == (8, 4)

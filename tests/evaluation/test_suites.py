import json
import lzma
import os
from datetime import UTC, datetime
from pathlib import Path

import pytest
from evaluation.fakes import locomo, longmemeval, save_records

from bethink import InputError
from bethink.evaluation import files, suites

DATA = os.environ.get("BETHINK_TEST_DATA")


def test_locomo_is_read_with_its_quirks(file):
    (history,) = suites.read_histories(file)
    assert [(q.id, q.category, q.answer, set(q.evidence)) for q in history.questions] == [
        ("conv-a/1", "single-hop", "Miso", {"D1:1"}),
        ("conv-a/2", "temporal", "2021", {"D1:2"}),
        ("conv-a/3", "open-domain", "violin; it is like a cello", set()),
        ("conv-a/4", "adversarial", "", set()),
    ]
    assert [question.answerable for question in history.questions] == [True, True, True, False]
    assert history.questions[0].asked_at == datetime(2023, 6, 2, 9, tzinfo=UTC)


def test_longmemeval_is_read_with_its_own_dates_and_its_unanswerable_questions(tmp_path):
    file = save_records(tmp_path / "f.json", longmemeval("q1", answer=3), longmemeval("q1_abs"))
    plain, absent = (history.questions[0] for history in suites.read_histories(file))
    assert (plain.answer, plain.evidence, plain.answerable) == ("3", {"0"}, True)
    assert (absent.evidence, absent.answerable) == (set(), False)
    assert plain.asked_at == datetime(2023, 5, 30, 23, 40, tzinfo=UTC)


def test_a_compressed_file_is_the_same_file(file, tmp_path):
    packed = tmp_path / "locomo.json.xz"
    packed.write_bytes(lzma.compress(file.read_bytes()))
    assert list(suites.read_histories(packed)) == list(suites.read_histories(file))
    assert files.content_sha256(packed) == files.content_sha256(file)


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([], "holds no histories"),
        ([{"text": "hello"}], "item 1: this is neither LoCoMo nor LongMemEval"),
        ([locomo(), 7], "item 2: 'conversation' is missing"),
        ([locomo(), locomo()], "an earlier history is called 'conv-a'"),
        ([locomo() | {"qa": [{"category": 9}]}], "question 1: its category"),
        ([locomo() | {"qa": [{"category": 1, "question": "Why?"}]}], "'answer' is missing"),
        ([longmemeval() | {"question_date": "soon"}], "item 1: .*soon"),
        ([longmemeval() | {"haystack_dates": ["x", "y"]}], "item 1: "),
        ([longmemeval() | {"haystack_dates": [], "haystack_sessions": []}], "no messages"),
    ],
)
def test_a_broken_file_is_refused_before_anything_is_written(run, file, out, records, message):
    with pytest.raises(InputError, match=message):
        run(file=save_records(file, *records))
    assert not out.exists()


def draw(histories, size=None, **options):
    defaults = {"seed": 0, "excluded": {}, "exclude_fitted": False, "need_evidence": False}
    return suites.draw_sample(histories, size=size, **defaults | options)


@pytest.fixture
def histories(file):
    return list(
        suites.read_histories(save_records(file, *(locomo(f"conv-{n}") for n in range(20, 30))))
    )


def test_a_sample_depends_on_its_seed_alone_and_grows_by_adding(histories):
    ten = set(draw(histories, 10).questions)
    assert ten == set(draw(histories[::-1], 10).questions)
    assert ten < set(draw(histories, 20).questions)
    assert ten != set(draw(histories, 10, seed=1).questions)


def test_histories_that_the_ranker_was_fitted_on_are_counted_or_left_out(histories):
    assert draw(histories).fitted == 4
    fresh = draw(histories, exclude_fitted=True)
    assert (fresh.fitted, len(fresh.questions)) == (0, 36)


def test_a_sample_larger_than_what_is_left_is_refused(histories):
    with pytest.raises(InputError, match="40 questions, 20 are left"):
        draw(histories, 21, need_evidence=True)


@pytest.mark.skipif(not DATA, reason="BETHINK_TEST_DATA is not set to the folder of benchmark data")
def test_the_development_part_of_locomo_is_read_whole_and_listed_as_fitted():
    histories = list(suites.read_histories(Path(DATA, "locomo-dev.json.xz")))
    assert len(draw(histories, need_evidence=True).questions) == 786
    assert [each.name for each in histories] == json.loads(
        suites.FITTED_HISTORIES_PATH.read_bytes()
    )["locomo"]

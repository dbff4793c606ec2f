"""Floors on the quality of extraction and recall, so that a regression fails the tests.

The data is the project's own, model-written and model-labelled. Each floor is a little under the
present figure, because a quantized encoder's output differs slightly between processors. Raise a
floor when the figure rises.
"""

from random import Random
from statistics import fmean

import pytest

from benchmarks import cases
from benchmarks.axes import samples
from benchmarks.reader.__main__ import messy_examples, score_facts, score_pastes
from bethink import Memory

BUDGET = 300


def test_extraction_finds_the_facts_and_avoids_the_traps():
    scores = cases.score()
    assert scores.passed >= 0.86
    assert scores.facts_found >= 0.91
    assert scores.wrong_beliefs <= 0.075


def test_the_beliefs_from_messy_chats_are_right_and_as_sure_as_they_should_be():
    scores = score_facts(messy_examples())
    assert (scores.precision >= 0.83, scores.recall >= 0.74) == (True, True)
    assert scores.calibration_error <= 0.05


def test_pasted_words_seldom_become_the_speakers():
    scores = score_pastes()
    assert (scores.leaked <= 0.045, scores.own_facts_found >= 0.92) == (True, True)


def test_a_small_context_cites_the_fact_that_a_reworded_question_asks_for(minilm):
    with Memory(":memory:", encoder=minilm) as memory:
        assert share_answered(memory, samples.add_facts(memory, Random(0))) >= 0.57


@pytest.mark.parametrize(("with_vectors", "floor"), [(True, 0.65), (False, 0.44)])
def test_a_small_context_cites_the_step_that_a_question_asks_for(minilm, with_vectors, floor):
    with Memory(":memory:", encoder=minilm if with_vectors else None) as memory:
        assert share_answered(memory, samples.add_episodes(memory)) >= floor


def share_answered(memory, questions):
    """Ask only the development questions. The held-out ones are left for the benchmark."""
    return fmean(
        question.answer in memory.recall(question.text, budget=BUDGET, now=samples.NOW).message_ids
        for question in questions
        if question.split == "dev"
    )

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bethink.retrieval.index.arrays import expand_ranges, top_positions


@given(st.lists(st.integers(0, 4), max_size=12), st.integers(1, 12))
def test_the_top_positions_ascend_and_ties_go_to_the_later(scores, count):
    expected = sorted(range(len(scores)), key=lambda at: (scores[at], at))[-count:]
    assert top_positions(np.array(scores, np.float32), count).tolist() == sorted(expected)


def test_ranges_are_expanded_one_after_another():
    assert expand_ranges(np.array([7, 3, 0]), np.array([2, 0, 3])).tolist() == [7, 8, 0, 1, 2]

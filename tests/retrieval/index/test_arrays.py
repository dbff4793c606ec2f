import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bethink.retrieval.index.arrays import greatest, spread


@given(st.lists(st.integers(0, 4), max_size=12), st.integers(1, 12))
def test_the_greatest_are_in_order_and_the_later_of_equals(scores, count):
    expected = sorted(range(len(scores)), key=lambda at: (scores[at], at))[-count:]
    assert greatest(np.array(scores, np.float32), count).tolist() == sorted(expected)


def test_runs_are_spread_one_after_another():
    assert spread(np.array([7, 3, 0]), np.array([2, 0, 3])).tolist() == [7, 8, 0, 1, 2]

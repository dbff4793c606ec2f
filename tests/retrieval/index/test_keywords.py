import numpy as np

from bethink.retrieval.index.keywords import Postings


def test_postings_agree_with_a_scan_before_and_after_they_sort():
    rng, postings = np.random.default_rng(0), Postings()
    passages = []
    for _ in range(300):
        passages.append(rng.integers(0, 9, rng.integers(0, 6)))
        postings.extend(passages[-1], np.array([len(passages[-1])]))
        expected = {at: times for at, each in enumerate(passages) if (times := (each == 7).sum())}
        assert dict(zip(*postings.find(7), strict=True)) == expected

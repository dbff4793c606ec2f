import random

import numpy as np
import pytest
from staging import HashEncoder, ids

from bethink import Memory, Message
from bethink.retrieval.index import scope_index
from bethink.retrieval.index.keywords import Postings


def test_an_index_that_grew_by_steps_ranks_as_one_read_at_once(store):
    rng = random.Random(0)
    words = ["tide", "rope", "keel", "mast", "gull", "why?", "dock.", "salt"]
    with Memory(store, encoder=HashEncoder()) as grown:
        for _ in range(25):
            grown.add_many(
                Message(
                    " ".join(rng.choices(words, k=rng.choice([3, 9, 300]))),
                    session=rng.choice("abc"),
                    role=rng.choice(["user", "assistant", "system"]),
                )
                for _ in range(rng.randint(1, 4))
            )
            grown.search("rope keel", wait=rng.random() < 0.5)
        with Memory(store, encoder=HashEncoder()) as fresh:
            hits, expected = grown.search("tide mast", k=99), fresh.search("tide mast", k=99)
    assert ids(hits) == ids(expected)
    assert [hit.score for hit in hits] == pytest.approx([hit.score for hit in expected], rel=1e-4)


def test_a_reader_follows_a_scope_that_was_erased_and_filled_again(memory, store):
    memory.add("old tide")
    assert len(memory.search("old")) == 1
    with Memory(store, encoder=None) as other:
        other.erase()
        other.add("new tide")
    assert (memory.search("old"), len(memory.search("new"))) == ([], 1)


def test_postings_agree_with_a_scan_before_and_after_they_sort():
    rng, postings = np.random.default_rng(0), Postings()
    passages = []
    for _ in range(300):
        passages.append(rng.integers(0, 9, rng.integers(0, 6)))
        postings.extend(passages[-1], np.array([len(passages[-1])]))
        expected = {at: times for at, each in enumerate(passages) if (times := (each == 7).sum())}
        assert dict(zip(*postings.find(7), strict=True)) == expected


def test_the_cache_keeps_only_the_latest_scopes(path, monkeypatch):
    monkeypatch.setattr(scope_index, "MOST_SCOPES", 2)
    with Memory(path, encoder=None) as memory:
        for name in "abca":
            memory.scoped(name).add(f"note of {name}", id=name)
            assert ids(memory.scoped(name).search("note")) == [name]
        assert list(memory._engine.retriever.indexes._slots) == ["c", "a"]

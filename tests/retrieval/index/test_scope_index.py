"""The index and its caches follow the store, and never change what a read returns."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from staging import HashEncoder, ids

from bethink import Memory, Message
from bethink.knowledge.beliefs import claims, knowledge
from bethink.retrieval.index import scope_index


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


def test_the_cache_keeps_only_the_latest_scopes(path, monkeypatch):
    monkeypatch.setattr(scope_index, "MAX_SCOPES", 2)
    with Memory(path, encoder=None) as memory:
        for name in "abca":
            memory.scoped(name).add(f"note of {name}", id=name)
            assert ids(memory.scoped(name).search("note")) == [name]
        assert list(memory._engine.retriever.indexes._slots) == ["c", "a"]


STATEMENTS = [
    "I live in Leith.",
    "We moved to Ghent last week.",
    "I work at Norvane.",
    "I left Norvane, and joined Quillon Labs.",
    "I like chess.",
    "I like rowing.",
    "I hate chess.",
    "I don't like rowing any more.",
    "My name is Ilka.",
    "My sister Ines lives in Porto.",
    "I have a dog called Rex.",
    "I sold my van.",
    "I own a rusty van.",
    "That was a typo, I meant Bruges.",
]
QUESTIONS = [
    "Where do I live?",
    "Where does Ilka work?",
    "chess",
    "What do I like?",
    "my sister",
    "van",
]
START = datetime(2025, 1, 1, tzinfo=UTC)


def change(memory, rng, at):
    match rng.randrange(12):
        case 0:
            memory.observe(rng.choice(["user", "Ines"]), "lives_in", "Oslo", at=at)
        case 1:
            memory.retract(memory.add(rng.choice(STATEMENTS), at=at).id)
        case 2:
            memory.trust("Ilka", rng.choice([0.5, 0.97]))
        case _:
            memory.add(rng.choice(STATEMENTS), speaker=rng.choice([None, None, "Ilka"]), at=at)


@pytest.mark.parametrize("seed", range(2))
def test_a_reader_that_has_followed_every_write_agrees_with_a_new_one(path, seed):
    rng = random.Random(seed)
    with Memory(path, encoder=None) as following, Memory(path, encoder=None) as fresh:
        for step in range(20):
            at = START + timedelta(days=9 * step)
            change(fresh, rng, at)
            for question in QUESTIONS:
                fresh._engine.retriever.drop_caches(fresh.scope)
                assert following.recall(question, now=at) == fresh.recall(question, now=at)


def test_a_write_makes_a_reader_load_only_what_it_touched(path, monkeypatch):
    decode, loaded = claims.decode_claim, []

    def record(row):
        stored = decode(row)
        loaded.append(stored.claim.value)
        return stored

    for module in (claims, knowledge):
        monkeypatch.setattr(module, "decode_claim", record)
    with Memory(path, encoder=None) as memory:
        memory.add("I live in Leith. I like rowing.")
        memory.settle()
        loaded.clear()
        memory.recall("Where do I live?")
        assert "Leith" in loaded
        memory.add("I like chess.")
        memory.settle()
        loaded.clear()
        assert "lives in: Leith" in memory.recall("Where do I live?").text
    assert "Leith" not in loaded


def test_the_cache_of_messages_stays_within_its_limit(path, monkeypatch):
    monkeypatch.setattr(scope_index, "_MAX_RECORD_BYTES", 5000)
    with Memory(path, encoder=None) as memory:
        memory.add_many({"text": f"Kiln log {number}."} for number in range(20))
        assert len(memory.recall("kiln").citations) == 20
        with memory._engine.retriever.indexes.open(memory.scope) as (_, index):
            assert 0 < index.records._bytes <= 5000

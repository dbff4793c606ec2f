"""What a process keeps between reads never changes what a read gives."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import event

from bethink import Memory
from bethink.retrieval.index import scope_index

SAID = [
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
ASKED = [
    "Where do I live?",
    "Where does Ilka work?",
    "chess",
    "What do I like?",
    "my sister",
    "van",
]
START = datetime(2025, 1, 1, tzinfo=UTC)


def change(memory, chance, at):
    match chance.randrange(12):
        case 0:
            memory.observe(chance.choice(["user", "Ines"]), "lives_in", "Oslo", at=at)
        case 1:
            memory.retract(memory.add(chance.choice(SAID), at=at).id)
        case 2:
            memory.trust("Ilka", chance.choice([0.5, 0.97]))
        case _:
            memory.add(chance.choice(SAID), speaker=chance.choice([None, None, "Ilka"]), at=at)


@pytest.mark.parametrize("seed", range(2))
def test_a_reader_that_has_followed_every_write_agrees_with_a_new_one(path, seed):
    chance = random.Random(seed)
    with Memory(path, encoder=None) as following, Memory(path, encoder=None) as fresh:
        for step in range(20):
            at = START + timedelta(days=9 * step)
            change(fresh, chance, at)
            for question in ASKED:
                fresh._engine.retriever.forget(fresh.scope)
                assert following.recall(question, now=at) == fresh.recall(question, now=at)


def statements(memory):
    seen = []
    engine = memory._engine.database._backend.engine
    event.listen(engine, "before_cursor_execute", lambda *given: seen.append(given[2]))
    return seen


def test_a_write_makes_a_reader_load_only_what_it_touched(path):
    with Memory(path, encoder=None) as memory:
        memory.add("I live in Leith. I like rowing.")
        memory.recall("Where do I live?")
        memory.add("I like chess.")
        memory.settle()
        seen = statements(memory)
        assert "lives in: Leith" in memory.recall("Where do I live?").text
    assert not [each for each in seen if "claims.record" in each and "attribute IN" in each]


def test_messages_are_kept_within_a_bound(path, monkeypatch):
    monkeypatch.setattr(scope_index, "_MOST_BYTES", 5000)
    with Memory(path, encoder=None) as memory:
        memory.add_many({"text": f"Kiln log {number}."} for number in range(20))
        assert len(memory.recall("kiln").citations) == 20
        with memory._engine.retriever.indexes.open(memory.scope) as (_, index):
            assert 0 < index.kept._bytes <= 5000

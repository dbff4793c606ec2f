"""What holds on SQLite holds on PostgreSQL, however the server is set up."""

import io
import itertools
import os
import re
import secrets
import uuid
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from lives import live, seen
from staging import HashEncoder, ids, run

from bethink import Memory, Message
from bethink.memory import internal
from bethink.memory.internal import count_backlog_jobs

NAMES = ["a b", "ab", "a-c", "Zoë", "zed", "Émile", "_x", "日本", "😀", "\uffe5", "%", "a\\b", "'"]
QUERIES = ["Where does Halcyon live?", "allergies", "What did Zoë visit?", "wheel", "日本", "%"]
_TIME_OR_HASH = re.compile(r"\b\w{3} \d\d? \w{3} \d{4}|\d{4}-\d\d-\d\dT[\d:.+Z-]+|\b[0-9a-f]{64}\b")


def fill_and_read(store, monkeypatch):
    """Fill a store and return every read as text, without clock times or the hashes of them."""
    numbers = itertools.count()
    monkeypatch.setattr(secrets, "token_hex", lambda n=32: f"{next(numbers):0{2 * n}x}")
    monkeypatch.setattr(uuid, "uuid4", lambda: uuid.UUID(int=next(numbers) << 80))
    live(store)
    with Memory(store, scope="halcyon", encoder=HashEncoder(), count_tokens=len) as memory:
        for name, at in zip(NAMES, itertools.cycle(["1900-01-01", "1969-12-31", "2200-01-01"])):
            said = f"I visited Oslo yesterday.\0 I like {name}"
            memory.add(said, id=name, speaker=name, session=name, at=at, metadata={name: 2**70})
            memory.scoped(name).add(name, id=name)
        memory.settle()
        now = "2026-01-01"
        reads = seen(memory) | {
            "scopes": [memory.scopes(), memory.scopes(limit=3, cursor="a b")],
            "filtered": memory.messages(speaker=NAMES[3:], since="1950-01-01"),
            "hits": [memory.search(query, now=now, also=NAMES[:2]) for query in QUERIES],
            "contexts": [memory.recall(query, now=now, budget=900).text for query in QUERIES],
            "rest": [
                memory.conflicts(),
                memory.usage(),
                memory.rejections(),
                count_backlog_jobs(memory),
            ],
            "work": [memory.resume(now=now).text, memory.procedures.find("boat")],
            "checks": [vars(memory.status()) | {"store": ""}, memory.audit()],
        }
    del reads["known"]  # This depends on the current time.
    texts = {
        name: _TIME_OR_HASH.sub(_mask_clock_time, internal.to_json(r)) for name, r in reads.items()
    }
    return {name: re.sub(r"(\.\d{3})\d+", r"\1", text) for name, text in texts.items()}


def _mask_clock_time(match):
    return match[0] if re.search(r"\b(1900|1969|2024|2025|2200)\b", match[0]) else "…"


def test_one_life_reads_the_same_on_both_whatever_the_collation(path, postgres, monkeypatch):
    words = "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US'"
    there = fill_and_read(postgres.new_database("collated", words), monkeypatch)
    for name, here in fill_and_read(path, monkeypatch).items():
        assert there[name].split(", ") == here.split(", "), name
    assert "Ghent" in there["contexts"]


@pytest.mark.parametrize("place", ["path", "pooled_url"])
def test_writes_that_interleave_stay_in_their_own_scopes(place, request):
    """There are more threads here than the pool has connections."""
    store = request.getfixturevalue(place)
    boats = {"north": "Petrel", "south": "Dunlin"}
    with Memory(store, encoder=None) as memory, ThreadPoolExecutor(40) as pool:

        def add(scope):
            return memory.scoped(scope).add(f"My boat is {boats[scope]}", speaker="Ysolde").seq

        assert sorted(pool.map(add, [*boats] * 50)) == sorted([*range(1, 51)] * 2)
        for scope, boat in boats.items():
            memory.scoped(scope).export(file := io.BytesIO())
            recalled = memory.scoped(scope).recall("boat").text
            for text in (file.getvalue().decode(), recalled):
                assert set(re.findall("Petrel|Dunlin", text)) == {boat}
    fresh = run("recall", "boat", "--store", store, "--scope", "south", "--encoder", "none")
    assert set(re.findall("Petrel|Dunlin", fresh.stdout)) == {"Dunlin"}


def test_the_nearest_comes_first_and_nothing_is_near_to_the_unmentioned(store, minilm):
    things = ["invoice", "report", "meeting", "budget", "contract", "survey", "roadmap", "memo"]
    notes = [Message(f"The {things[n % 8]} {n} is late") for n in range(500)]
    notes.insert(250, Message("Penicillin gives me a rash", speaker="Halcyon", id="rash"))
    with Memory(store, encoder=minilm) as memory:
        memory.add_many(notes)
        likely, unmentioned = (
            [hit for hit in memory.search(query) if hit.score >= 0.2]
            for query in ("Am I allergic to any medicine?", "Who won the chess tournament in Oslo?")
        )
    assert (ids(likely)[:1], unmentioned) == (["rash"], [])


def test_a_forked_child_and_its_parent_both_go_on(memory):
    memory.add("before")
    with warnings.catch_warnings(
        action="ignore", category=DeprecationWarning
    ):  # It warns about threads.
        child = os.fork()
    status = 1
    try:
        for n in range(20):
            assert memory.get(memory.add(f"{child} {n}").id).text == f"{child} {n}"
        status = 0
    finally:
        if not child:
            try:
                memory.close()
            finally:
                os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert memory.verify().entries == 41


def test_a_database_that_keeps_bare_bytes_holds_every_language(postgres):
    store = postgres.new_database("bare", "TEMPLATE template0 ENCODING SQL_ASCII LOCALE 'C'")
    with Memory(store, scope="日本", encoder=None) as memory:
        memory.add("毎朝ほうじ茶を飲みます", id="茶")
        assert (ids(memory.search("ほうじ茶")), memory.scopes().items) == (["茶"], ["日本"])

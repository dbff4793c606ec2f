import threading
from itertools import cycle
from types import SimpleNamespace

import pytest
from staging import NOTHING, HashEncoder, eventually, ids, sql

from bethink import EncoderError, Memory, Message, ScriptedLLM, StoreError
from bethink.extraction import jobs
from bethink.memory.internal import count_backlog_jobs
from bethink.nlp.embeddings import encoder


class Staged(HashEncoder):
    """Calls `before` with each batch, which may raise or meddle."""

    def __init__(self, before, *name, **size):
        super().__init__(*name, **size)
        self.before = before

    def encode(self, texts):
        self.before(texts)
        return super().encode(texts)


def notes(count):
    return [Message(f"note {n}", id=f"n{n}") for n in range(count)]


def test_add_only_queues_and_a_read_finishes_the_work(store):
    encoder = HashEncoder()
    with Memory(store, encoder=encoder) as memory:
        memory.add_many(notes(3))
        hurried = memory.recall("note", wait=False)
        assert (len(hurried.message_ids), memory.status().pending, encoder.seen) == (3, 6, [])
        assert "keywords only" in hurried.notices[0]
        assert memory.recall("note").notices == []
        assert (memory.status().pending, memory.status().encoder) == (0, "hash")
        memory.add("note four")
        assert "newest" in memory.recall("note", wait=False).notices[0]


@pytest.mark.parametrize(
    "other",
    [HashEncoder("B"), HashEncoder("A", salt="retrained"), HashEncoder("A", dimensions=64)],
    ids=["another name", "other weights", "another size"],
)
def test_vectors_of_two_models_are_never_compared(store, other, caplog):
    with Memory(store, encoder=HashEncoder("A")) as memory:
        memory.add("The boiler was serviced in May", id="boiler")
        memory.settle()
    with Memory(store, encoder=other) as memory:
        memory.add("Bins go out on Tuesday")
        other.seen.clear()
        context = memory.recall("boiler")
        assert context.message_ids == ["boiler"]
        assert "mismatch" in context.notices[0]
        assert "come from A" in caplog.text
        assert not any("boiler" in text or "Bins" in text for text in other.seen)
        assert memory.rebuild().pending == 0
        assert memory.recall("boiler").notices == []


@pytest.mark.parametrize("method", ["settle", "rebuild"])
def test_interrupted_work_resumes_where_it_stopped(store, method):
    def interrupt(texts):
        if "note 200" in texts:
            raise KeyboardInterrupt

    with Memory(store, encoder=Staged(interrupt)) as memory:
        memory.add_many(notes(300))
        with pytest.raises(KeyboardInterrupt):
            getattr(memory, method)()
        memory.beliefs()  # which finishes the extraction
        left = memory.status().pending
    encoder = HashEncoder()
    with Memory(store, encoder=encoder) as memory:
        assert getattr(memory, method)().pending == 0
    assert 0 < left == sum(text.startswith("note") for text in encoder.seen) < 300


def test_settle_extracts_while_the_encoder_runs_in_the_callers_thread(store):
    threads = set()

    def wait_for_extraction(texts):
        threads.add(threading.current_thread())
        if "I live in Leeds" in texts:
            eventually(lambda: sql(store, "SELECT seq FROM bethink_claims"))

    def progress(*_):
        threads.add(threading.current_thread())

    with Memory(store, encoder=Staged(wait_for_extraction), progress=progress) as memory:
        memory.add("I live in Leeds")
        status = memory.settle()
    assert (status.pending, status.failed, threads) == (0, 0, {threading.current_thread()})


def test_a_failure_beside_the_encoder_reaches_the_caller_and_loses_no_job(store, monkeypatch):
    has_failed = threading.Event()

    def fail(*_):
        has_failed.set()
        raise StoreError("The disk is full.")

    encoder = Staged(lambda texts: "I live in Leeds" in texts and has_failed.wait(60))
    with Memory(store, encoder=encoder) as memory:
        memory.add("I live in Leeds")
        with monkeypatch.context() as patch:
            patch.setattr(jobs, "record_findings", fail)
            with pytest.raises(StoreError, match="full"):
                memory.settle()
        assert memory.settle().pending == 0
        assert memory.belief("user", "lives_in").value == "Leeds"


def test_a_text_that_the_encoder_fails_on_is_parked_and_the_rest_go_on(store):
    def choke(texts):
        if "note 1" in texts:
            raise ValueError("cannot read it")

    with Memory(store, encoder=Staged(choke)) as memory:
        memory.add_many(notes(3))
        status = memory.rebuild()
        assert (status.pending, status.failed) == (0, 1)
        assert "cannot read it" in status.error
        assert "n1" in ids(memory.search("note"))
    with Memory(store, encoder=HashEncoder()) as memory:
        assert memory.rebuild().failed == 0


def test_a_rebuild_keeps_the_vectors_if_the_new_encoder_does_not_load(store, tmp_path):
    with Memory(store, encoder=HashEncoder()) as memory:
        memory.add_many(notes(2))
        before = memory.settle()
        with Memory(store, encoder=tmp_path) as other, pytest.raises(EncoderError, match="no ONNX"):
            other.rebuild()
        assert memory.status() == before


def test_while_the_encoder_is_down_work_waits_and_keywords_answer(store):
    down = []

    def fail(texts):
        if down:
            raise ConnectionError("service is down")

    with Memory(store, encoder=Staged(fail)) as memory:
        memory.add("first note")
        memory.settle()
        down.append(True)
        assert "service is down" in memory.recall("first").notices[0]
        memory.add_many(notes(3))
        assert (memory.settle().pending, memory.status().failed) == (3, 0)
        down.clear()
        assert memory.settle().pending == 0


class StatusError(Exception):
    status_code = 429


@pytest.mark.parametrize("failure", [ConnectionResetError(), TimeoutError(), StatusError()])
def test_an_encoder_that_is_down_for_every_other_request_parks_nothing(path, failure):
    is_down = cycle([False, True])

    def flap(texts):
        if next(is_down):
            raise failure

    with Memory(path, encoder=Staged(flap)) as memory:
        memory.add("first note")
        assert memory.settle().failed == 0
        assert sql(path, "SELECT attempts FROM bethink_jobs") == [(0,)]
        assert memory.settle().pending == 0


def test_what_is_embedded_before_a_rate_limit_is_kept(path):
    def limit(texts):
        if "note 2" in texts:
            raise StatusError

    with Memory(path, encoder=Staged(limit)) as memory:
        memory.add_many(notes(4))
        assert (memory.settle().pending, memory.status().failed) == (2, 0)


def test_an_encoders_cache_does_not_hide_that_it_is_down(path):
    known = set()

    def serve_from_the_cache(texts):
        if known and not known.issuperset(texts):
            raise RuntimeError("the service is down")
        known.update(texts)

    with Memory(path, encoder=Staged(serve_from_the_cache)) as memory:
        memory.add_many(notes(3))
        assert (memory.settle().pending, memory.status().failed) == (3, 0)


def test_an_encoder_that_did_not_load_is_tried_again_soon_and_then_less_often(monkeypatch):
    now, tries = 0, []

    def fail(texts):
        tries.append(now)
        raise ConnectionError

    monkeypatch.setattr(encoder, "time", SimpleNamespace(monotonic=lambda: now))
    lazy = encoder.LazyEncoder(Staged(fail))
    while now < 2000:
        with pytest.raises(EncoderError):
            lazy.load()
        now += 5
    assert tries == [0, 5, 15, 35, 75, 155, 315, 635, 1235, 1835]


def test_a_message_forgotten_while_it_is_embedded_leaves_no_vector(store):
    with Memory(store, encoder=None) as other:
        other.add_many(notes(2))
        with Memory(
            store, encoder=Staged(lambda texts: "note 0" in texts and other.forget("n0"))
        ) as memory:
            assert memory.settle().pending == 0
    assert sql(store, "SELECT seq FROM bethink_vectors") == [(2,)]


def test_messages_added_without_an_encoder_are_embedded_by_whoever_has_one(store):
    with Memory(store, encoder=None) as memory:
        memory.add_many(notes(2))
        assert memory.settle().pending == 0
    with Memory(store, encoder=HashEncoder()) as memory:
        assert (memory.status().pending, memory.settle().pending) == (2, 0)


def test_a_change_of_encoder_resumes_and_costs_neither_recall_nor_history(store):
    def interrupt(texts):
        if "note 200" in texts:
            raise KeyboardInterrupt

    with Memory(store, encoder=HashEncoder("small", dimensions=384)) as old:
        old.add("I live in Leith", speaker="Emeric", at="2025-11-01")
        old.add("I moved to Ghent", speaker="Emeric", at="2025-11-20")
        old.add_many(notes(300))
        old.scoped("other").add("I keep bees")
        assert old.settle().pending == old.scoped("other").settle().pending == 0
        before = (old.verify(), old.history("Emeric", "lives_in"))
        large, llm = Staged(interrupt, "large", dimensions=1024), ScriptedLLM(NOTHING)
        with Memory(store, encoder=large, llm=llm) as new:
            assert new.reembed(all_scopes=True) == 303
            context = new.recall("note 299", budget=40)
            assert ("n299" in context.message_ids, "being rebuilt" in context.notices[0]) == (
                True,
                True,
            )
            with pytest.raises(KeyboardInterrupt):
                new.settle()
            left = new.reembed()
        assert "mismatch" in old.recall("note 299").notices[0]
        assert old.settle().pending == left
    resumed = HashEncoder("large", dimensions=1024)
    with Memory(store, encoder=resumed, llm=llm) as new:
        with new.background():
            eventually(lambda: not any(each.pending for each in count_backlog_jobs(new)))
        assert 0 < left == sum(text.startswith("note") for text in resumed.seen) < 300
        assert (new.recall("note 299").notices, new.usage()) == ([], [])
        assert (new.verify(), new.history("Emeric", "lives_in")) == before
        assert new.audit(all_scopes=True)
        assert new.reembed() == 0

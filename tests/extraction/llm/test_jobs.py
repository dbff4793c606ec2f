"""How work for a model is batched, retried, paused and paid for."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from llm_server import LLMServer, error
from staging import NOTHING, bytes_beside, claim, claiming, ids, on_alternate_stores, rows, shown

from bethink import Completion, LLMError, Memory, ScriptedLLM

pytestmark = pytest.mark.usefixtures("waits")

PASSPORT = "Passport: runs out in October"
EXPIRY = claiming(claim(PASSPORT, "Isolde", "passport_expiry", "October"))


def notes(count):
    return [{"text": f"note {number}", "id": str(number)} for number in range(count)]


def opened(store, llm, **options):
    return Memory(store, encoder=None, llm=llm, **options)


@pytest.mark.parametrize(
    "bad",
    [
        json.dumps(EXPIRY)[:-9],
        Completion(json.dumps(EXPIRY), ending="cut_off"),
        Completion("", ending="refused"),
        "",
        {"facts": ["passport"]},
        {"claims": ["passport"]},
        {"claims": [{"fact": "passport"}]},
        RuntimeError(PASSPORT),
    ],
    ids=lambda bad: repr(bad)[:30],
)
def test_failed_work_gets_five_requests_shows_in_status_and_is_done_once_on_a_retry(path, bad):
    broken = ScriptedLLM(bad)
    with opened(path, broken) as memory:
        memory.add(PASSPORT, speaker="Isolde", id="passport")
    with opened(path, broken) as memory:  # as after a restart
        memory.settle()
        status = memory.settle()
        assert (status.failed, status.pending, status.degraded) == (1, 0, True)
        assert "October" not in status.error
        assert len(broken.prompts) == len({prompt.user for prompt in broken.prompts}) == 5
        assert ids(memory.search("passport")) == ["passport"]
    healthy = ScriptedLLM(EXPIRY)
    with opened(path, healthy) as memory:
        assert memory.rebuild().failed == 1
        assert not memory.retry().degraded
        memory.retry()
        assert len(memory.history("Isolde", "passport_expiry")) == len(healthy.prompts) == 1


@on_alternate_stores("llm", ["openai:some-model", "anthropic:some-model"])
def test_a_rate_limit_pauses_an_import_and_resuming_repeats_nothing(store, monkeypatch, waits, llm):
    limited = error(429, "Rate limit reached", {"retry-after": "3"})
    with LLMServer(*[NOTHING] * 9, limited) as server, opened(store, llm) as memory:
        server.stand_in(monkeypatch)
        memory.add_many(notes(500))
        assert len(memory.search("note", k=500)) == 500
        assert server.requests == []

        status = memory.settle()
        assert (status.enriched, status.pending, status.failed) == (216, 284, 0)
        assert "rate limit" in status.paused
        assert (len(server.requests), waits) == (12, [3, 3])

        server.play(NOTHING)
        status = memory.settle()
        assert (status.enriched, status.pending, status.paused) == (500, 0, None)
    answered = (*server.requests[:9], *server.requests[12:])
    sent = (json.loads(each.body["messages"][-1]["content"])["messages"] for each in answered)
    read = [line["text"] for lines in sent for line in lines if "number" in line]
    assert sorted(read) == sorted(each["text"] for each in notes(500))


def test_spending_is_flat_bounded_capped_and_reported(path):
    llm = ScriptedLLM(lambda prompt: "no JSON" if "note 30" in shown(prompt) else NOTHING)
    with opened(path, llm, token_cap=25_000) as memory:
        memory.add_many(notes(720))
        status = memory.settle()
        [spent] = memory.usage()
        assert "token cap" in status.paused
        assert 19_000 < spent.tokens <= 25_000
        assert (spent.purpose, spent.requests) == ("extract", len(llm.prompts))
        assert status.enriched + status.pending == 720
        assert memory.settle().enriched == status.enriched
        assert memory.usage() == [spent]
    with opened(path, llm, token_cap=500_000) as memory:
        status = memory.settle()
    assert (status.enriched, status.failed, status.paused) == (719, 1, None)
    assert sum("note 30" in shown(prompt) for prompt in llm.prompts) == 5
    sizes = [len(prompt.system + prompt.user) for prompt in llm.prompts]
    assert max(sizes) < 1.05 * sizes[0]


@pytest.mark.parametrize(
    ("failure", "requests"),
    [
        (LLMError("No key.", "setup"), 1),
        (LLMError("Come back tomorrow.", "busy", retry_after=86_400), 1),
        (LLMError("Down.", "busy"), 3),
        ("never JSON", 8),
    ],
)
def test_a_model_that_cannot_work_is_not_asked_about_every_message(path, failure, requests):
    llm = ScriptedLLM(failure)
    with opened(path, llm) as memory:
        memory.add_many(notes(300))
        status = memory.settle()
    assert (len(llm.prompts), status.pending, status.failed) == (requests, 300, 0)
    assert status.degraded


def test_an_old_store_costs_nothing_until_it_is_enriched_and_the_estimate_comes_first(store):
    with Memory(store, encoder=None) as memory:
        memory.add_many([*notes(60), {"text": "Anything else?", "role": "assistant"}])
        memory.retract("0")
        estimate = memory.estimate()
        with pytest.raises(LLMError, match="openai:MODEL"):
            memory.enrich()
    llm = ScriptedLLM(NOTHING)
    with opened(store, llm) as memory:
        memory.rebuild()
        memory.settle()
        assert llm.prompts == []
        assert memory.enrich().enriched == estimate.messages == 59
        [spent] = memory.usage()
        assert (spent.requests, spent.input_tokens) == (estimate.requests, estimate.input_tokens)
        memory.enrich()
        assert (memory.estimate().messages, memory.usage()) == (0, [spent])


def test_without_an_llm_its_queue_waits_and_obeys_erasure(store):
    with opened(store, ScriptedLLM(NOTHING)) as memory:
        memory.add("hello")
        memory.settle()
        memory.add_many(notes(3))
        assert memory.scoped("other").usage() == memory.usage(since="2999-01-01") == []
    with Memory(store, encoder=None) as memory:
        memory.forget("1")
        status = memory.settle()
        assert (status.pending, status.awaiting_llm) == (0, 2)
        memory.erase()
    assert [name for name, left in rows(store).items() if left] == ["bethink_store"]


def test_threads_do_not_pay_for_a_message_twice(path):
    llm = ScriptedLLM(NOTHING)
    with opened(path, llm) as memory, ThreadPoolExecutor(4) as pool:
        memory.add_many(notes(100))
        list(pool.map(lambda _: memory.settle(), range(4)))
    assert sum(len(shown(prompt)) for prompt in llm.prompts) == 100


@pytest.mark.parametrize("meanwhile", [False, True])
def test_an_error_that_quotes_a_message_is_forgotten_with_it(path, meanwhile):
    def quoting(prompt):
        if meanwhile:
            memory.forget(1)
        return LLMError(f"Rejected API_KEY=k9Zt2.Lq83mmXa for {prompt.user}", "setup")

    with opened(path, ScriptedLLM(quoting)) as memory:
        memory.add_many([{"text": "Off to Zyxmoor"}, {"text": "Lovely day"}])
        assert "Lq83mmXa" not in memory.settle().paused
        if not meanwhile:
            memory.forget(1)
            assert b"zyxmoor" not in bytes_beside(path).lower()
        assert "Zyxmoor" not in memory.status().paused


def test_a_deferred_batch_is_the_same_after_the_next_one_is_finished(path):
    llm = ScriptedLLM(LLMError("Later.", "deferred"))
    texts = ["a " * 2000, "b " * 2900, "c " * 200, "d " * 2900, "e " * 200]
    with opened(path, llm) as memory:
        memory.add_many({"text": text, "session": text[0]} for text in texts)
        memory.settle()

    def finishing_the_second(prompt):
        return NOTHING if prompt == llm.prompts[1] else LLMError("Later.", "deferred")

    later = ScriptedLLM(finishing_the_second)
    with opened(path, later) as memory:
        memory.settle()
        assert memory.settle().enriched
    assert all(prompt in llm.prompts for prompt in later.prompts)


def test_a_retry_asks_for_no_more_than_the_window_holds(path):
    llm = ScriptedLLM("no JSON", NOTHING)
    with opened(path, llm, llm_window=8192, count_tokens=len) as memory:
        memory.add(PASSPORT)
        assert memory.settle().enriched == 1
    assert all(len(each.system + each.user) + each.max_tokens <= 8192 for each in llm.prompts)

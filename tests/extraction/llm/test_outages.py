"""An outage uses up no attempts, but a message that only looks like one still does."""

import random
import threading
from itertools import cycle
from types import SimpleNamespace
from urllib.error import HTTPError, URLError

import httpx2
import openai
import pytest
from llm_server import DROP, LLMServer, Reply, error
from staging import NOTHING, eventually, shown, sql

from bethink import LLMError, Memory, ScriptedLLM
from bethink.memory import worker
from bethink.memory.internal import count_backlog_jobs

pytestmark = pytest.mark.usefixtures("waits")

BUSY = LLMError("Down.", "busy")
REQUEST = httpx2.Request("POST", "http://127.0.0.1/v1")
GEMINI_KEY = Reply(400, [{"error": {"code": 400, "message": "Please pass a valid API key"}}])
SIGN_IN = Reply(200, b"<html>Sign in</html>", {"content-type": "text/html"})


@pytest.fixture
def server(monkeypatch, tmp_path):
    # Loading certificates would be most of each test's time.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    with LLMServer() as running:
        running.stand_in(monkeypatch)
        yield running


def notes(count):
    return [{"text": f"note {number}."} for number in range(count)]


def opened(store, llm):
    return Memory(store, encoder=None, llm=llm)


def attempts(store):
    return {row[0] for row in sql(store, "SELECT attempts FROM bethink_jobs WHERE kind = 'enrich'")}


@pytest.mark.parametrize(
    ("llm", "outage"),
    [
        ("openai:m", error(429, "Rate limit reached")),
        ("openai:m", error(503, "Unavailable")),
        ("openai:m", error(401, "Incorrect API key provided")),
        ("openai:m", error(429, "You exceeded your current quota", type="insufficient_quota")),
        ("openai:m", GEMINI_KEY),
        ("openai:m", SIGN_IN),
        ("anthropic:m", error(529, "Overloaded")),
        ("anthropic:m", error(404, "No such model")),
        ("anthropic:m", DROP),
    ],
)
def test_an_outage_uses_up_no_attempt_and_the_next_settle_goes_on(path, server, llm, outage):
    server.play(outage)
    with opened(path, llm) as memory:
        memory.add_many(notes(2))
        for _ in range(2):
            status = memory.settle()
        assert (status.pending, status.failed, attempts(path)) == (2, 0, {0})
        assert status.paused
        assert len(server.requests) <= 6
        server.play(NOTHING)
        status = memory.settle()
    assert (status.enriched, status.degraded) == (2, False)


@pytest.mark.parametrize(
    "raised",
    [
        BUSY,
        ConnectionRefusedError(),
        TimeoutError(),
        URLError("no route"),
        HTTPError("http://127.0.0.1/v1", 503, "Unavailable", {}, None),
        httpx2.ReadTimeout("late"),
        openai.APIConnectionError(request=REQUEST),
        openai.RateLimitError("", response=httpx2.Response(429, request=REQUEST), body=None),
        httpx2.HTTPStatusError("", request=REQUEST, response=httpx2.Response(401)),
    ],
    ids=lambda raised: type(raised).__name__,
)
def test_the_outage_of_a_callers_own_llm_uses_up_no_attempt(path, raised):
    with opened(path, ScriptedLLM(raised)) as memory:
        memory.add("hello")
        assert memory.settle().paused
    assert attempts(path) == {0}


@pytest.mark.parametrize("outage", [error(429, "Slow down"), error(503, "Unavailable")])
def test_one_settle_waits_out_six_seconds(path, server, waits, outage):
    server.play(lambda request: outage if sum(waits) <= 6 else NOTHING)
    with opened(path, "openai:m") as memory:
        memory.add("hello")
        assert memory.settle().enriched == 1


@pytest.mark.parametrize(
    "is_down",
    [[True, False], [True, True, False], random.Random(1).choices([True, False], k=200)],
    ids=["every other", "two in three", "at random"],
)
def test_a_server_that_comes_and_goes_fails_no_message(path, is_down):
    turns = cycle(is_down)
    with opened(path, ScriptedLLM(lambda prompt: BUSY if next(turns) else NOTHING)) as memory:
        for note in notes(15):
            memory.add(**note)
            assert memory.settle().failed == 0
        for _ in range(20):
            status = memory.settle()
    assert status.enriched == 15


@pytest.mark.parametrize(
    ("failure", "requests"),
    [
        (error(500, "Internal error"), 7),
        (DROP, 7),
        (SIGN_IN, 7),
        (error(403, "Blocked by the firewall"), 7),
        (error(400, "The response was filtered", code="content_filter"), 5),
    ],
)
def test_a_message_that_always_fails_is_the_only_one_marked_as_failed(
    path, server, failure, requests
):
    def prompt_of(request):
        return SimpleNamespace(user=request.body["messages"][-1]["content"])

    server.play(lambda request: failure if "note 3." in prompt_of(request).user else NOTHING)
    with opened(path, "openai:m") as memory:
        memory.add_many(notes(30))
        for _ in range(3):
            status = memory.settle()
    assert (status.enriched, status.failed, status.pending) == (29, 1, 0)
    assert sum("note 3." in shown(prompt_of(each)) for each in server.requests) == requests


def test_a_message_that_is_forgotten_during_an_outage_is_not_sent_again(path):
    def forgetting(prompt):
        memory.forget(1)
        return BUSY

    llm = ScriptedLLM(forgetting, NOTHING)
    with opened(path, llm) as memory:
        memory.add_many(notes(2))
        assert memory.settle().enriched == 1
    assert shown(llm.prompts[-1]) == ["note 1."]


def fail_as_version_0_1_did(memory, store, errors):
    memory.add_many(notes(len(errors)))
    for seq, text in enumerate(errors, 1):
        update = "UPDATE bethink_jobs SET attempts = 5, error = :text"
        sql(store, f"{update} WHERE kind = 'enrich' AND seq = :seq", text=text, seq=seq)


def test_what_an_outage_failed_in_version_0_1_goes_on_by_itself(store):
    errors = [
        "A rate limit was reached (HTTP 429). Try again later.",
        "The server rejected the request (HTTP 400). Check that the model is a chat model.",
        "The LLM failed with ConnectionError. Check its `complete` method.",
        "The model's reply was not the JSON that was asked for. Try a stronger model.",
    ]
    with opened(store, ScriptedLLM(NOTHING)) as memory:
        fail_as_version_0_1_did(memory, store, errors)
        assert (memory.status().awaiting_llm, memory.status().failed) == (3, 1)
        with memory.background():
            eventually(lambda: memory.status().enriched == 3)
        assert (count_backlog_jobs(memory)[-1].pending, count_backlog_jobs(memory)[-1].failed) == (
            0,
            1,
        )


def test_such_a_message_gets_its_attempts_back_once_though_errors_are_dropped(store):
    llm = ScriptedLLM(RuntimeError())
    with opened(store, llm) as memory:
        fail_as_version_0_1_did(memory, store, ["Down."] * 3)
        for seq in (1, 2):
            memory.forget(seq)
            status = memory.settle()
    assert (status.failed, status.pending) == (1, 0)
    assert sum("note 2." in shown(prompt) for prompt in llm.prompts) == 5


@pytest.mark.parametrize(
    ("outage", "expected"),
    [
        (LLMError("No key.", "setup"), [5, 10, 20, 40, 60, 60]),
        (LLMError("Come back later.", "busy", retry_after=900), [900] * 6),
    ],
)
def test_a_worker_backs_off_for_all_scopes_at_once_and_then_goes_on(path, outage, expected):
    llm, pauses, finished = ScriptedLLM(*[outage] * 6, NOTHING), [], threading.Event()

    def wait(seconds):
        if len(llm.prompts) > len(pauses):  # and not the pause between two rounds
            pauses.append(seconds)
        if count_backlog_jobs(memory)[-1].done == 4:
            finished.set()

    with opened(path, llm) as memory:
        for scope in "abcd":
            memory.scoped(scope).add("hello")
        stopping = SimpleNamespace(wait=wait, is_set=finished.is_set)
        worker._LLMWorker(memory._engine, None, stopping).run()
    assert (pauses[:6], len(llm.prompts)) == (expected, 10)

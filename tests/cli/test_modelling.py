import json

import pytest
from llm_server import LLMServer, error
from staging import NOTHING, answering, claim, claiming


@pytest.fixture
def server(monkeypatch, waits):
    with LLMServer(NOTHING) as running:
        running.stand_in(monkeypatch)
        monkeypatch.setenv("BETHINK_LLM", "openai:some-model")
        yield running


def test_ask_without_an_llm_says_how_to_set_one(bethink):
    result = bethink("ask 'Where is the key?'")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "--llm" in result.stderr


def test_ask_prints_the_answer_its_sources_and_its_cost(bethink, server):
    bethink("add 'The spare key is with Fenwick' --speaker Odile --at 2025-10-01 --id key")
    server.play(answering("With Fenwick", "1"))
    result = bethink("ask 'Where is the key?'")
    assert (
        result.stdout == "With Fenwick\n    [1] 2025-10-01 Odile: The spare key is with Fenwick\n"
    )
    assert "Rung 1, 18 tokens." in result.stderr
    assert json.loads(bethink("ask key --json").stdout)["message_ids"] == ["key"]
    server.play(answering("", verdict="absent"))
    assert bethink("ask 'Whose key?'").stdout == "Not in memory.\n"
    assert bethink("usage").stdout == "ask  openai:some-model  3 requests  33 in  21 out\n"


def test_a_write_leaves_the_llms_work_to_settle_and_a_failure_to_retry(bethink, server):
    assert "bethink settle" in bethink("add 'ok, carry on'").stderr
    assert server.requests == []
    assert "Pass --llm" in bethink("settle --llm none").stderr
    server.play(error(400, "Not a chat model"))
    failed = bethink("settle")
    assert (failed.exit_code, len(server.requests)) == (1, 5)
    assert "bethink retry" in failed.stderr
    server.play(claiming(claim("ok", "user", "job", "pilot")))
    assert bethink("retry").stdout == "1 message, 1 read by an LLM; 0 pending, 0 failed.\n"
    assert "does not support" in bethink("rejections").stdout


def test_enrich_gives_its_estimate_and_spends_nothing_without_leave(bethink, server):
    bethink("add hello --llm none")
    assert "1 message to read, in 1 request" in bethink("enrich --dry-run --llm none").stdout
    refused = bethink("enrich")
    assert (refused.exit_code, server.requests) == (1, [])
    assert "tokens in" in refused.stderr
    assert "token cap" in bethink("enrich --yes --token-cap 10").stderr
    assert bethink("enrich --yes").exit_code == 0
    assert len(server.requests) == 1


def test_an_observation_does_not_wait_for_the_llm_to_read_earlier_messages(bethink, server):
    bethink("add 'ok, carry on'")
    assert "bethink settle" in bethink("observe Odile lives_in Leeds").stderr
    assert server.requests == []

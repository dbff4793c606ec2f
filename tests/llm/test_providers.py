"""Test the providers through their real SDKs, against a server on loopback."""

import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from llm_server import DROP, HANG, KEY, LLMServer, Reply, Said, error

from bethink.errors import LLMError
from bethink.llm import providers, remote
from bethink.llm.protocol import Completion, Prompt
from bethink.llm.replies import object_schema

SCHEMA = object_schema(answer={"type": "string"})
PROMPT = Prompt(
    purpose="ask", system="Reply in JSON.", user="Zoë lives in Tromsø.", schema=SCHEMA, max_tokens=9
)
MESSAGES = [{"role": "system", "content": PROMPT.system}, {"role": "user", "content": PROMPT.user}]
FORMAT = {"type": "json_schema", "json_schema": {"name": "reply", "strict": True, "schema": SCHEMA}}
PROVIDERS = {"openai": providers.OpenAI, "anthropic": providers.Anthropic}
HTML = {"content-type": "text/html"}

only_openai = pytest.mark.parametrize("provider", ["openai"])
only_anthropic = pytest.mark.parametrize("provider", ["anthropic"])


@pytest.fixture
def server(monkeypatch, tmp_path):
    # Loading certificates would be most of each test's time.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    with LLMServer("Hello.") as running:
        running.stand_in(monkeypatch)
        # Even a test that unsets a base URL stays on loopback.
        for name, path in (("_OPENAI_API", "/official/v1"), ("_ANTHROPIC_API", "/official")):
            api = replace(getattr(providers, name), url=running.url + path)
            monkeypatch.setattr(providers, name, api)
        yield running


@pytest.fixture(params=PROVIDERS)
def provider(request):
    return request.param


@pytest.fixture
def llm(provider, server):
    with closing(PROVIDERS[provider]("m")) as model:
        yield model


@pytest.fixture
def completed(llm, server):
    def complete(reply="Hello.", prompt=PROMPT):
        server.play(reply)
        before = len(server.requests)
        completion = llm.complete(prompt)
        assert len(server.requests) == before + 1
        return completion

    return complete


@pytest.fixture
def failed(llm, server):
    def fail(reply="Hello.", prompt=PROMPT, requests=1):
        server.play(reply)
        before = len(server.requests)
        with pytest.raises(LLMError) as caught:
            llm.complete(prompt)
        assert len(server.requests) == before + requests
        assert len(str(caught.value)) < 200
        return caught.value

    return fail


def format_traceback(failure):
    return "".join(traceback.format_exception(failure))


def test_no_sdk_is_imported_before_the_first_request():
    code = (
        "import sys; from bethink import Memory;"
        "Memory(':memory:', encoder=None, llm='openai:m').close();"
        "Memory(':memory:', encoder=None, llm='anthropic:m').close();"
        "assert not {'openai', 'anthropic'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_model_is_named_with_its_provider(llm, provider):
    assert llm.name == f"{provider}:m"


def test_a_reply_comes_with_its_usage(completed):
    assert completed("Tromsø") == Completion("Tromsø", input_tokens=11, output_tokens=7)


@only_openai
def test_openai_is_asked_for_a_strict_schema(completed, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "")
    completed()
    [request] = server.requests
    assert request.path == "/official/v1/chat/completions"
    assert request.headers["authorization"] == f"Bearer {KEY}"
    assert request.body == providers.build_openai_request("m", PROMPT)
    assert request.body == {
        "model": "m",
        "messages": MESSAGES,
        "max_completion_tokens": 9,
        "response_format": FORMAT,
    }


@only_openai
def test_a_local_server_needs_no_key_and_gets_the_limit_that_ollama_obeys(
    completed, server, monkeypatch
):
    monkeypatch.delenv("OPENAI_API_KEY")
    completed()
    [request] = server.requests
    assert request.path == "/v1/chat/completions"
    assert request.body == {
        "model": "m",
        "messages": MESSAGES,
        "max_tokens": 9,
        "response_format": FORMAT,
    }


@only_anthropic
def test_anthropic_is_asked_for_a_schema(completed, server):
    completed()
    [request] = server.requests
    assert request.path == "/v1/messages"
    assert KEY in request.headers.get("x-api-key", request.headers.get("authorization"))
    assert request.body == {
        "model": "m",
        "system": PROMPT.system,
        "messages": MESSAGES[1:],
        "max_tokens": 9,
        "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
    }


def test_a_prompt_without_a_schema_asks_for_no_format(completed, server):
    completed(prompt=replace(PROMPT, schema=None))
    assert server.requests[0].body.keys().isdisjoint({"response_format", "output_config"})


@only_anthropic
def test_a_long_reply_is_asked_for_without_streaming(completed, server):
    completed(prompt=replace(PROMPT, max_tokens=32_000))
    assert server.requests[0].body["max_tokens"] == 32_000


@only_anthropic
def test_text_blocks_are_joined_and_cached_tokens_are_input(completed):
    blocks = [
        {"type": "thinking", "thinking": "Hm."},
        {"type": "text", "text": "Trom"},
        {"type": "text", "text": "sø"},
    ]
    usage = {
        "input_tokens": 1,
        "cache_creation_input_tokens": 20,
        "cache_read_input_tokens": 300,
        "output_tokens": 4,
    }
    completion = completed(Reply(200, {"content": blocks, "usage": usage}))
    assert completion == Completion("Tromsø", input_tokens=321, output_tokens=4)


@pytest.mark.parametrize(
    ("provider", "stop", "ending"),
    [
        ("openai", "length", "cut_off"),
        ("openai", "content_filter", "refused"),
        ("openai", "content_filter: RECITATION", "refused"),
        ("anthropic", "max_tokens", "cut_off"),
        ("anthropic", "model_context_window_exceeded", "cut_off"),
        ("anthropic", "refusal", "refused"),
    ],
)
def test_a_reply_that_ends_early_keeps_its_usage(completed, stop, ending):
    completion = completed(Said('{"ans', stop=stop))
    assert (completion.ending, completion.tokens) == (ending, 18)


@only_openai
@pytest.mark.parametrize(
    "choice",
    [
        {"message": {"content": None, "refusal": "I cannot help."}, "finish_reason": "stop"},
        {"finish_reason": "content_filter"},
        {"finish_reason": "content_filter: PROHIBITED_CONTENT"},
    ],
)
def test_a_refusal_without_content_keeps_its_usage(completed, choice):
    completion = completed(Reply(200, {**Said("").body("openai"), "choices": [choice]}))
    assert completion == Completion("", ending="refused", input_tokens=11, output_tokens=7)


@only_anthropic
def test_a_reply_that_broke_its_schema_is_discarded_but_counted(completed):
    completion = completed(Said('{"answer": 1}', stop="schema_enforcement_failed"))
    assert (completion.text, completion.tokens) == ("", 18)


@pytest.mark.parametrize("usage", [None, [], {"prompt_tokens": "9", "input_tokens": -1}])
def test_usage_that_cannot_be_read_is_left_at_zero(completed, provider, usage):
    assert completed(Reply(200, {**Said("Hi").body(provider), "usage": usage})) == Completion("Hi")


@pytest.mark.parametrize(
    "reply",
    [
        Reply(200, b"<html>Sign in</html>", HTML),
        Reply(200, b""),
        Reply(200, b'{"choices": [\xff'),
        Reply(200, None),
        Reply(200, {"choices": [], "content": None}),
        Reply(200, {"choices": [{"message": None}], "content": "Hi"}),
        error(200, "Upstream failed"),
    ],
)
def test_a_success_without_a_completion_is_malformed(failed, reply):
    assert failed(reply).kind == "malformed"


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({}, None),
        ({"retry-after": "7"}, 7),
        ({"retry-after": "2", "retry-after-ms": "1500"}, 1.5),
        ({"retry-after": "2", "retry-after-ms": "soon"}, 2),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"retry-after": "soon"}, None),
        ({"retry-after": "-3", "retry-after-ms": "inf"}, None),
    ],
)
def test_a_rate_limit_says_how_long_to_wait(failed, headers, seconds):
    failure = failed(error(429, "Rate limit reached", headers, type="rate_limit_error"))
    assert (failure.kind, failure.retry_after) == ("busy", seconds)


def test_a_date_to_retry_at_becomes_seconds(failed):
    left = datetime(2200, 1, 1, tzinfo=UTC) - datetime.now(UTC)
    failure = failed(error(503, "Down", {"retry-after": "Wed, 01 Jan 2200 00:00:00 GMT"}))
    assert failure.retry_after == pytest.approx(left.total_seconds(), rel=1e-3)


@pytest.mark.parametrize(
    "reply",
    [
        error(408, "Timeout"),
        error(409, "Conflict"),
        error(500, "Oops"),
        Reply(502, b"<html>Bad gateway</html>", HTML),
        error(529, "Overloaded", type="overloaded_error"),
        DROP,
        Reply(200, b'{"cho', {"content-length": "500"}),
    ],
)
def test_a_server_in_trouble_is_busy(failed, reply):
    assert failed(reply).kind == "busy"


def test_a_server_that_never_answers_is_busy(llm, server, monkeypatch):
    monkeypatch.setattr(remote, "REPLY_TIMEOUT_SECONDS", 0.1)
    server.play(HANG)
    with pytest.raises(LLMError, match="timed out") as caught:
        llm.complete(PROMPT)
    assert caught.value.kind == "busy"
    assert server.asked.wait(60)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("reply", "remedy"),
    [
        (error(401, "Incorrect API key provided"), "_API_KEY"),
        (error(403, "Not allowed", type="permission_error"), "_API_KEY"),
        (error(404, "The model `m` does not exist"), "model's name"),
        (Reply(307, b"", {"location": "/elsewhere"}), "_BASE_URL"),
        (error(402, "Payment failed", type="billing_error"), "credit"),
        (error(429, "You exceeded your current quota", type="insufficient_quota"), "credit"),
        (error(429, "Over", code="project_spend_limit_exceeded"), "credit"),
        (error(429, "Over", details={"error_code": "enforced_spend_limit_reached"}), "credit"),
        (error(400, "Your credit balance is too low to access the Anthropic API."), "credit"),
        (error(400, "You have reached your specified API usage limits."), "credit"),
    ],
)
def test_an_error_that_retrying_cannot_fix_is_a_setup_error(failed, reply, remedy):
    failure = failed(reply)
    assert failure.kind == "setup"
    assert remedy in str(failure)


def google(code, status, message, *details):
    """Return an error of Gemini's OpenAI-compatible endpoint, which wraps it in a list."""
    fields = {"code": code, "message": message, "status": status, "details": details}
    return Reply(code, [{"error": fields}])


def quota(message, *details):
    violation = {"quotaMetric": "generate_content_free_tier_input_token_count"}
    failure = {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [violation]}
    return google(429, "RESOURCE_EXHAUSTED", message, failure, *details)


def retry_info(delay):
    return {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay}


@only_openai
@pytest.mark.parametrize(
    ("reply", "seconds"),
    [
        (quota("You exceeded your current quota, check your billing.", retry_info("47s")), 47),
        (quota("Please retry in 1.9s.", retry_info("1.5s")), 1.5),
        (quota("Quota exceeded for metric: input_token_count\nPlease retry in 26.25s."), 26.25),
        (quota("Please retry in 250ms."), 0.25),
        (quota("Resource has been exhausted.", retry_info("soon")), None),
        (Reply(429, quota("Over.", retry_info("8s")).body[0]), 8),
        (Reply(429, quota("Over.", retry_info("8s")).body, {"retry-after": "3"}), 3),
        (error(429, "Rate limit is exceeded. Please retry after 6 seconds.", code="429"), 6),
        (error(200, "The provider is rate-limited. Please retry in 2s.", code=429), 2),
    ],
)
def test_a_body_may_say_how_long_to_wait(failed, reply, seconds):
    failure = failed(reply)
    assert (failure.kind, failure.retry_after) == ("busy", seconds)


def invalid(message, *details):
    return google(400, "INVALID_ARGUMENT", message, *details)


@only_openai
@pytest.mark.parametrize(
    ("reply", "kind", "words"),
    [
        (invalid("Please pass a valid API key"), "setup", "OPENAI_API_KEY"),
        (invalid("API key expired. Please renew the API key."), "setup", "OPENAI_API_KEY"),
        (invalid("Missing or invalid Authorization header."), "setup", "OPENAI_API_KEY"),
        (invalid("Clé non valide.", {"reason": "API_KEY_INVALID"}), "setup", "OPENAI_API_KEY"),
        (google(400, "FAILED_PRECONDITION", "Not available in your country."), "setup", "region"),
        (quota("Your prepayment credits are depleted."), "setup", "credit"),
        (
            invalid("The input token count (9) exceeds the maximum number of tokens allowed (8)."),
            "overflow",
            "too long",
        ),
        (
            error(400, "The response was filtered", code="content_filter", param="prompt"),
            "refused",
            "content filter",
        ),
        (error(400, "Output blocked by content filtering policy"), "refused", "content filter"),
        (error(403, "Flagged", code="content_policy_violation"), "refused", "content filter"),
        (invalid("Request contains an invalid argument."), "failed", "chat model"),
    ],
)
def test_a_body_may_name_a_cause_that_the_status_does_not(failed, reply, kind, words):
    failure = failed(reply)
    assert failure.kind == kind
    assert words in str(failure)


VLLM = (
    "'max_tokens' or 'max_completion_tokens' is too large: 9. This model's maximum context length "
    "is 4096 tokens and your request has 4090 input tokens"
)


@pytest.mark.parametrize(
    ("provider", "reply"),
    [
        ("openai", error(400, "Too many tokens.", code="context_length_exceeded")),
        ("openai", error(429, "Request too large for m in organization o on tokens per min (TPM)")),
        ("openai", Reply(400, {"object": "error", "message": VLLM})),
        ("openai", error(400, "However, the model's context length is only 4096 tokens")),
        ("openai", error(400, "request (5000 tokens) exceeds the available context size")),
        ("openai", error(500, "Too long", type="exceed_context_size_error")),
        ("openai", Reply(413, b"<html>Too large</html>", HTML)),
        ("anthropic", error(400, "prompt is too long: 200251 tokens > 200000 maximum")),
        ("anthropic", error(400, "input length and `max_tokens` exceed context limit: 9 + 9 > 9")),
        ("anthropic", error(413, "Too many bytes", type="request_too_large")),
    ],
)
def test_a_prompt_that_is_too_long_overflows_and_changes_no_later_request(
    failed, completed, server, reply
):
    assert failed(reply).kind == "overflow"
    completed()
    assert server.requests[1].body == server.requests[0].body


@pytest.mark.parametrize(
    "reply",
    [
        error(400, "Role 'system' is not supported"),
        Reply(422, {"detail": [{"msg": "Bad", "input": "My credit balance is too low"}]}),
    ],
)
def test_any_other_rejection_fails_the_one_request(failed, reply):
    failure = failed(reply)
    assert failure.kind == "failed"
    assert f"HTTP {reply.status}" in str(failure)


@pytest.mark.parametrize(
    ("provider", "reply", "parameter"),
    [
        ("openai", error(400, "Not with this model", param="response_format"), "response_format"),
        ("openai", error(500, "response_format type must be one of"), "response_format"),
        ("anthropic", error(400, "'m' does not support output format."), "output_config"),
    ],
)
def test_structured_output_is_left_out_once_it_is_rejected(
    failed, completed, server, reply, parameter
):
    failure = failed(reply)
    assert (failure.kind, failure.retry_after) == ("busy", 0)
    completed()
    first, second = (request.body for request in server.requests)
    assert second | {parameter: first[parameter]} == first != second
    assert failed(reply).retry_after is None


@only_openai
def test_a_rejected_token_parameter_is_replaced_by_the_other_and_then_left_out(
    failed, completed, server
):
    for complaint in (
        "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
        "Unrecognized request argument supplied: max_completion_tokens",
    ):
        failure = failed(error(400, complaint))
        assert (failure.kind, failure.retry_after) == ("busy", 0)
    completed()
    limits = [[name for name in request.body if "max" in name] for request in server.requests]
    assert limits == [["max_tokens"], ["max_completion_tokens"], []]


@pytest.mark.parametrize(
    ("provider", "complaint"),
    [
        ("openai", "max_tokens is too large: 16000. This model supports at most 4096 completion"),
        ("anthropic", "max_tokens: 16000 > 4096, which is the maximum allowed number of output"),
    ],
)
def test_a_model_is_asked_for_no_more_than_it_can_write(failed, completed, server, complaint):
    long = replace(PROMPT, max_tokens=16_000)
    failure = failed(error(400, complaint), long)
    assert (failure.kind, failure.retry_after) == ("busy", 0)
    completed(prompt=long)
    completed()
    assert [request.body["max_tokens"] for request in server.requests] == [16_000, 4096, 9]


@pytest.mark.parametrize("status", [200, 400, 401, 429, 500, None])
def test_no_error_repeats_the_key_a_password_or_the_prompt(
    failed, server, provider, monkeypatch, status
):
    url = server.url.replace("//", "//me:hunter2@")
    monkeypatch.setenv(f"{provider.upper()}_BASE_URL", url)
    echo = f"{KEY} {url} {PROMPT.user}"
    failure = failed(error(status, echo, type=echo, code=echo, param=echo) if status else DROP)
    shown = str(failure) if failure.kind == "failed" else format_traceback(failure)
    assert not any(secret in shown for secret in (KEY[-6:], "hunter2", "Tromsø"))


def test_a_missing_sdk_names_the_extra(failed, provider, monkeypatch):
    monkeypatch.setitem(sys.modules, provider, None)
    failure = failed(requests=0)
    assert failure.kind == "setup"
    assert f"extra `{provider}`" in str(failure)


@pytest.mark.parametrize("key", [None, "", " ", "sk-“pasted”", "sk-two\nlines"])
def test_a_missing_or_garbled_key_names_its_variable(failed, provider, monkeypatch, key):
    variable = f"{provider.upper()}_API_KEY"
    monkeypatch.setenv("OPENAI_BASE_URL", "")
    monkeypatch.delenv(variable)
    if key is not None:
        monkeypatch.setenv(variable, key)
    failure = failed(requests=0)
    assert failure.kind == "setup"
    assert variable in str(failure)


@pytest.mark.parametrize("url", ["{host}", "ftp://{host}", "http://me:hunter2@{host}x", "http://"])
def test_a_base_url_that_cannot_be_read_names_its_variable(
    failed, server, provider, monkeypatch, url
):
    variable = f"{provider.upper()}_BASE_URL"
    monkeypatch.setenv(variable, url.format(host=server.url.removeprefix("http://")))
    failure = failed(requests=0)
    assert failure.kind == "setup"
    assert variable in str(failure)
    assert "hunter2" not in format_traceback(failure)


def test_a_prompt_that_is_not_unicode_fails_before_it_is_sent(failed):
    assert failed(prompt=replace(PROMPT, user="\ud83d"), requests=0).kind == "failed"


def test_threads_share_one_client_until_it_is_closed(llm, server, monkeypatch):
    clients, build = [], remote._create_sdk_client

    def counted(*arguments):
        clients.append(build(*arguments))
        return clients[-1]

    monkeypatch.setattr(remote, "_create_sdk_client", counted)
    server.play(lambda request: request.body["messages"][-1]["content"])
    with ThreadPoolExecutor(8) as pool:
        texts = pool.map(lambda user: llm.complete(replace(PROMPT, user=user)).text, "abcdefgh")
    assert "".join(texts) == "abcdefgh"
    llm.close()
    assert [client.is_closed() for client in clients] == [True]
    assert llm.complete(PROMPT).text == PROMPT.user


def test_the_replies_of_a_batch_file_are_read_without_a_client():
    assert providers.parse_openai_response(Said("Hi").body("openai")).text == "Hi"
    assert (
        providers.classify_openai_error(400, {"error": {"code": "context_length_exceeded"}}).kind
        == "overflow"
    )
    assert providers.classify_openai_error(429, None, 3).retry_after == 3
    with pytest.raises(LLMError) as caught:
        providers.parse_openai_response({"error": "none"})
    assert caught.value.kind == "malformed"

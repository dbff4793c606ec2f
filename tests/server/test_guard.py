import anyio.to_thread
import pytest
from staging import bytes_beside, sql

from bethink import InputError
from bethink.server import guard
from bethink.server.access import Policy, RateLimiter


def bearer(key):
    return {"Authorization": f"Bearer {key.secret}"}


def codes(client, each_headers, route="/v1/status"):
    return [client.get(route, headers=headers).status_code for headers in each_headers]


@pytest.mark.parametrize("route", ["/v1/status", "/health", "/mcp"])
def test_on_loopback_a_foreign_host_or_origin_is_refused(serve, local, route):
    hosts = ["shop.example", "localhost.example", "127.0.0.1.example:8765", "localhost@x", ""]
    origins = ["https://shop.example", "null", "http://localhost:3000", "http://localhost:87650"]
    foreign = [{"Host": each} for each in hosts] + [{"Origin": each} for each in origins]
    assert set(codes(serve(local), foreign, route)) == {403}


def test_on_loopback_this_machine_needs_no_key(serve, local):
    own = [{"Host": each} for each in ("localhost", "LOCALHOST:1", "127.0.0.1:8765", "[::1]:8765")]
    assert set(codes(serve(local), [*own, {"Origin": "http://localhost:8765"}])) == {200}


@pytest.mark.parametrize(
    "policy", [{"loopback": False}, {"require_keys": True}, {"hosts": ["memory.example"]}]
)
def test_elsewhere_only_the_probes_and_the_document_need_no_key(serve, local, policy):
    client, key = serve(local, **policy), local.keys.create("ci")
    wrong = [{}, {"Authorization": "Bearer bethink_0"}, {"Authorization": key.secret}]
    assert codes(client, [*wrong, bearer(key)]) == [401, 401, 401, 200]
    assert client.post("/mcp", json={}).status_code == 401
    assert client.head("/health").is_success
    assert all(client.get(path).is_success for path in ("/health", "/ready", "/openapi.json"))


def test_a_request_that_a_proxy_passed_on_needs_a_key(serve, local):
    passed = {"X-Forwarded-For": "203.0.113.9"}
    assert codes(serve(local), [passed, passed | bearer(local.keys.create("ci"))]) == [401, 200]


def test_a_named_proxy_may_keep_its_host(serve, local):
    client, key = serve(local, hosts=["Memory.example"]), bearer(local.keys.create("ci"))
    assert codes(client, [key | {"Host": h} for h in ("memory.example", "x.example")]) == [200, 403]


@pytest.mark.parametrize("host", ["https://memory.example", "*.example", ""])
def test_what_cannot_be_a_proxys_name_is_refused_at_the_start(host):
    with pytest.raises(InputError, match="Expected a host name"):
        Policy(hosts=[host])


def test_a_key_is_refused_from_the_request_after_its_revocation(serve, memory):
    client, key = serve(memory), memory.keys.create("ci")
    assert codes(client, [bearer(key)]) == [200]
    memory.keys.revoke(key.id)
    assert codes(client, [bearer(key)]) == [401]


def test_a_secret_is_in_no_file_even_if_it_is_said(serve, local, path):
    key = local.keys.create("ci", write=True)
    said = {"text": f"Use {key.secret} for that"}
    assert serve(local).post("/v1/messages", json=said, headers=bearer(key)).is_success
    assert key.secret.removeprefix("bethink_").encode() not in bytes_beside(path)
    assert key.secret not in repr(key)


def test_each_key_has_its_own_rate(serve, local):
    client = serve(local, rate=2)
    first, second = (bearer(local.keys.create(name)) for name in "ab")
    assert codes(client, [first, first, first, second]) == [200, 200, 429, 200]
    assert 0 < int(client.get("/v1/status", headers=first).headers["Retry-After"]) <= 30
    assert client.get("/health").is_success


def test_an_allowance_fills_again_over_a_minute():
    now = [0]
    limiter = RateLimiter(60, lambda: now[0])
    assert [limiter.acquire("a") for _ in range(61)] == [0] * 60 + [1]
    now[0] = 2
    assert [limiter.acquire("a") for _ in range(3)] == [0, 0, 1]
    assert RateLimiter(0).acquire("a") == 0


def test_a_long_body_is_refused_whether_or_not_it_states_its_length(serve, local, monkeypatch):
    monkeypatch.setattr(guard, "MAX_BODY_BYTES", 1000)
    client, body = serve(local), b'{"text": "%s"}' % (b"a " * 500)
    for content in (body, iter([body[:600], body[600:]])):
        refusal = client.post("/v1/messages", content=content)
        assert (refusal.status_code, refusal.json()["error"]["code"]) == (413, "too_large")
    assert local.status().messages == 0


def test_a_store_that_fails_is_not_ready_and_reveals_nothing_to_a_stranger(serve, local, path):
    client, key = serve(local, require_keys=True), local.keys.create("ci")
    for table in ("bethink_keys", "bethink_scopes"):
        sql(path, f"ALTER TABLE {table} RENAME TO gone_{table}")
    for response in (client.get("/ready"), client.get("/v1/status", headers=bearer(key))):
        assert response.status_code == 503
        assert path.name not in response.text
    assert client.get("/health").is_success


def test_health_needs_no_thread_since_all_may_be_waiting(serve, local, monkeypatch):
    client = serve(local, require_keys=True)
    monkeypatch.delattr(anyio.to_thread, "run_sync")
    assert client.get("/health").is_success

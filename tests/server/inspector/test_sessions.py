"""Signing in to the inspector, and the ways in which a session ends."""

import pytest
from pages import Page
from staging import bytes_beside, sql

from bethink import Memory
from bethink.memory.keys import SESSION_SECONDS

COOKIE = "bethink-8765"


def sign_in(client, key):
    """Sign in, and return the session's token."""
    assert client.post("/sign-in", data={"key": key.secret}).status_code == 200
    return client.cookies[COOKIE]


def status_with(client, token):
    """Return the status that a browser with a copy of the cookie gets."""
    return client.get("/", headers={"Cookie": f"{COOKIE}={token}"}).status_code


def test_the_cookie_is_a_random_token_that_opens_only_the_inspector(serve, local, path):
    client, key = serve(local, require_keys=True), local.keys.create("crew")
    token = sign_in(client, key)
    [cookie] = client.cookies.jar
    assert cookie.has_nonstandard_attr("HttpOnly")
    assert cookie.get_nonstandard_attr("SameSite") == "strict"
    assert key.secret not in token
    assert token.encode() not in bytes_beside(path)
    assert [client.get(p).status_code for p in ("/", "/v1/messages", "/mcp")] == [200, 401, 401]
    assert client.get("/v1/status", headers={"Authorization": f"Bearer {token}"}).status_code == 401
    assert [status_with(client, other) for other in (key.secret, token[1:], "")] == [401] * 3


def test_the_cookie_is_secure_behind_a_tls_proxy(serve, local):
    client = serve(local, hosts=["memory.example"])
    headers = {"Host": "memory.example", "Origin": "https://memory.example"}
    form = {"key": local.keys.create("crew").secret}
    reply = client.post("/sign-in", data=form, headers=headers, follow_redirects=False)
    assert "; Secure" in reply.headers["set-cookie"]


def test_signing_out_ends_that_session_on_every_server(serve, store):
    with Memory(store, encoder=None) as one, Memory(store, encoder=None) as two:
        first, second = serve(one, require_keys=True), serve(two, require_keys=True)
        key = one.keys.create("crew")
        token, other_browser = sign_in(first, key), sign_in(second, key)
        assert status_with(second, token) == 200
        assert first.post("/sign-out").status_code == 401  # It leads to the sign-in page.
        assert COOKIE not in first.cookies
        assert [status_with(server, token) for server in (first, second)] == [401, 401]
        assert status_with(first, other_browser) == 200


def test_a_session_survives_a_restart(serve, path):
    with Memory(path, encoder=None) as memory:
        token = sign_in(serve(memory, require_keys=True), memory.keys.create("crew"))
    with Memory(path, encoder=None) as memory:
        assert status_with(serve(memory, require_keys=True), token) == 200


def test_a_session_ends_when_its_key_is_revoked(serve, memory):
    client, key = serve(memory, require_keys=True), memory.keys.create("crew")
    token = sign_in(client, key)
    memory.keys.revoke(key.id)
    assert status_with(client, token) == 401
    assert "has been revoked" in Page(client.post("/sign-in", data={"key": key.secret})).text


def test_a_session_expires(serve, memory, store):
    client = serve(memory, require_keys=True)
    token = sign_in(client, memory.keys.create("crew"))
    for seconds_passed, status in ((SESSION_SECONDS - 600, 200), (600, 401)):
        earlier = "UPDATE bethink_sessions SET expires_at = expires_at - :microseconds"
        sql(store, earlier, microseconds=seconds_passed * 10**6)
        assert status_with(client, token) == status


def test_signing_in_again_ends_the_browsers_previous_session(serve, local):
    client, key = serve(local, require_keys=True), local.keys.create("crew")
    old = sign_in(client, key)
    client.post("/sign-in", data={"key": "bethink_wrong"})
    assert status_with(client, old) == 200
    new = sign_in(client, key)
    assert [status_with(client, token) for token in (old, new)] == [401, 200]


def test_signing_out_does_not_pretend_to_work_when_the_store_fails(serve, local, path):
    client = serve(local, require_keys=True)
    sign_in(client, local.keys.create("crew"))
    sql(path, "ALTER TABLE bethink_sessions RENAME TO gone")
    reply = client.post("/sign-out")
    assert (reply.status_code, COOKIE in client.cookies) == (503, True)
    assert path.name not in reply.text


@pytest.mark.parametrize(
    ("back", "location"), [("./timeline?", "./timeline?"), ("//localhost:1/", "./")]
)
def test_signing_in_leads_back_only_within_the_inspector(local, serve, back, location):
    form = {"key": local.keys.create("crew").secret, "back": back}
    reply = serve(local, require_keys=True).post("/sign-in", data=form, follow_redirects=False)
    assert reply.headers["location"] == location

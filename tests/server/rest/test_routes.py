import json

import pytest

from bethink import Memory, ScriptedLLM
from bethink.retrieval.index import scope_index


@pytest.fixture
def client(serve, memory):
    return serve(memory)


def pages(client, path, **query):
    while True:
        page = client.get(path, params=query).json()
        yield page["items"]
        if page["cursor"] is None:
            return
        query["cursor"] = page["cursor"]


def test_a_message_is_added_recalled_corrected_and_forgotten(client, memory):
    said = {"text": "I live in Leith.", "speaker": "Ilka", "id": "a/b ?#é", "at": "2025-02-17"}
    added = client.post("/v1/messages", json=said).json()
    assert (added["id"], added["at"]) == ("a/b ?#é", "2025-02-17T00:00:00+00:00")
    context = client.post("/v1/recall", json={"query": "Where does Ilka live?"}).json()
    assert context["text"] == memory.recall("Where does Ilka live?").text
    assert (context["message_ids"], context["scope"]) == ([said["id"]], "default")

    address = "/v1/messages/a%2Fb%20%3F%23é"
    assert client.get(address).json() == client.get("/v1/messages/1").json() == added
    client.patch(address, json={"text": "I live in Leeds."})
    belief = client.get("/v1/belief", params={"entity": "Ilka", "attribute": "lives_in"}).json()
    assert belief["value"] == "Leeds"
    assert client.post("/v1/forget", json={"id": [said["id"]]}).json()["messages"] == 1
    assert client.get(address).status_code == 404


def test_lists_come_in_pages_and_filters_apply(client):
    notes = [{"text": f"I like tea{n}.", "metadata": {"n": n}} for n in range(5)]
    client.post("/v1/batches", json={"messages": notes})
    for path in ("/v1/messages", "/v1/beliefs"):
        assert list(map(len, pages(client, path, limit=2))) == [2, 2, 1]
    [[found]] = pages(client, "/v1/messages", metadata='{"n": {"gt": 3}}', role=["user", "tool"])
    assert found["text"] == "I like tea4."


def test_a_scope_is_erased_only_by_its_name(client, memory):
    client.post("/v1/messages", params={"scope": "github.com/acme/shop"}, json={"text": "Hello"})
    memory.add("Mine")
    assert client.get("/v1/scopes").json()["items"] == ["default", "github.com/acme/shop"]
    assert client.delete("/v1/scopes/").status_code == 422
    assert client.delete("/v1/scopes/github.com/acme/shop").json()["messages"] == 1
    assert memory.scopes().items == ["default"]


@pytest.mark.parametrize(
    ("method", "route", "sent", "code", "expected"),
    [
        ("GET", "/v1/nothing", {}, "not_found", "openapi.json"),
        ("GET", "/v1/messages/absent", {}, "not_found", "absent"),
        ("PUT", "/v1/messages", {}, "method_not_allowed", "openapi.json"),
        ("GET", "/v1/messages?speakr=Ilka", {}, "invalid", "speakr"),
        ("GET", "/v1/messages?limit=1001", {}, "invalid", "1000"),
        ("GET", "/v1/beliefs?cursor=x", {}, "invalid", "cursor"),
        ("GET", "/v1/status?scope=", {}, "invalid", "scope"),
        ("POST", "/v1/messages", {"json": {}}, "invalid", "text"),
        ("POST", "/v1/messages", {"json": {"text": "a", "scope": "b"}}, "invalid", "scope"),
        ("POST", "/v1/messages", {"json": {"text": "a", "at": "soon"}}, "invalid", "soon"),
        ("POST", "/v1/messages", {"json": {"text": "b", "id": "one"}}, "conflict", "one"),
        ("POST", "/v1/messages", {"data": {"text": "a"}}, "invalid", "Content-Type"),
        ("POST", "/v1/forget", {"json": {"id": True}}, "invalid", "a valid string or a valid int"),
        ("POST", "/v1/forget", {"json": {"id": [True]}}, "invalid", "body.id: "),
        ("POST", "/v1/forget", {"json": {"since": 1}}, "invalid", "a valid string. /openapi.json"),
        ("POST", "/v1/search", {"json": {"query": "a", "role": 3}}, "invalid", "body.role: "),
        ("POST", "/v1/rebuild", {"json": {"scope": "b"}}, "invalid", "no body"),
        ("GET", "/v1/messages", {"json": {"role": "tool"}}, "invalid", "no body"),
        ("DELETE", "/v1/scopes/default", {"json": {"dry_run": True}}, "invalid", "no body"),
        ("GET", "/v1/status?scope=a&scope=b", {}, "invalid", "more than once"),
        ("GET", "/v1/status?scope=Jos%E9", {}, "bad_request", "UTF-8"),
        ("DELETE", "/v1/scopes/Jos%E9", {}, "bad_request", "UTF-8"),
        ("POST", "/v1/ask", {"json": {"question": "Why?"}}, "conflict", "LLM"),
    ],
)
def test_every_error_has_one_shape(serve, local, method, route, sent, code, expected):
    local.add("a", id="one")
    body = serve(local).request(method, route, **sent).json()
    assert body == {"error": {"code": code, "message": body["error"]["message"]}}
    assert expected in body["error"]["message"]
    assert local.status().messages == 1


@pytest.mark.parametrize("body", [b"{", b"\xff\xfe", b"[" * 100_000, b'{"text": NaN}'], ids=len)
def test_a_body_that_is_not_json_is_the_callers_error(serve, local, body):
    headers = {"Content-Type": "application/json"}
    response = serve(local).post("/v1/messages", content=body, headers=headers)
    assert response.json()["error"]["code"] in ("bad_request", "invalid", "too_large")


def test_every_route_refuses_an_unknown_argument(serve, local):
    client = serve(local)
    for route, methods in client.get("/openapi.json").json()["paths"].items():
        for method in methods if route.startswith("/v1") else ():
            response = client.request(method, route, params={"dry_run": 1})
            assert "dry_run" in response.json()["error"]["message"], (method, route)


def test_values_and_parts_mean_what_they_do_in_the_library(serve, local):
    client = serve(local)
    for value in (True, 1, 1.5, "1"):
        claim = {"entity": "Ilka", "attribute": "drives", "value": value}
        assert client.post("/v1/observe", json=claim).json()["value"] == str(value)
    local.procedures.save("tag", "Tag it", ["Tag {version}"], parameters=["version"])
    parts = [["tag", {"version": number}] for number in (1, 2)]
    composed = {"name": "twice", "description": "Tag it twice", "parts": parts}
    assert client.post("/v1/procedures/compose", json=composed).is_success
    assert client.post("/v1/rebuild", json={}).is_success


def test_a_description_is_cleaned_before_an_llm_is_shown_it(serve, path):
    shown = []

    def reply(prompt):
        shown.append(prompt.user)
        return {"description": "", "parameters": [], "preconditions": [], "failure_modes": []}

    with Memory(path, encoder=None, llm=ScriptedLLM(reply)) as memory:
        secret = memory.keys.create("ci").secret
        action = memory.journal.act("Upload", outcome="success")
        sent = {"name": "upload", "description": f"\ud83d with {secret}", "actions": action.id}
        headers = {"Content-Type": "application/json"}
        client = serve(memory)
        response = client.post("/v1/procedures/learn", content=json.dumps(sent), headers=headers)
    assert response.is_success
    assert [secret in each for each in shown] == [False]


def test_indexes_are_bounded_however_many_scopes_are_read(serve, path, monkeypatch):
    monkeypatch.setattr(scope_index, "MAX_SCOPES", 4)
    with Memory(path, encoder=None) as memory:
        client, scopes = serve(memory), [f"user-{number}" for number in range(12)]
        for scope in scopes:
            memory.scoped(scope).add(f"The boat of {scope}")
        for scope in scopes * 2:
            [hit] = client.post(f"/v1/search?scope={scope}", json={"query": "boat"}).json()
            assert hit["text"] == f"The boat of {scope}"
            assert len(memory._engine.retriever.indexes._slots) <= 4


@pytest.mark.parametrize("name", ["session", "until", "older_than", "metadata"])
def test_a_null_filter_of_forget_is_refused_and_an_absent_one_is_not(local, serve, name):
    local.add("I live in Leith.", speaker="Ana", session="a")
    client = serve(local)
    refused = client.post("/v1/forget", json={"speaker": "Ana", name: None})
    assert (refused.status_code, local.status().messages) == (422, 1)
    assert name in refused.json()["error"]["message"]
    assert client.post("/v1/forget", json={"speaker": "Ana"}).json()["messages"] == 1


def test_brackets_distinguish_a_citation_from_an_id_of_digits(local, serve):
    local.add_many({"text": f"Ticket {id}", "id": id} for id in ("7", "8", "1"))
    client = serve(local)
    assert [client.get(f"/v1/messages/{ref}").json()["id"] for ref in ("1", "%5B1%5D")] == [
        "1",
        "7",
    ]
    assert client.post("/v1/forget", json={"id": "2"}).status_code == 404
    assert client.patch("/v1/messages/2", json={"text": "Fixed"}).status_code == 404
    client.post("/v1/forget", json={"id": "[2]"})
    assert [each.text for each in local.messages()] == ["Ticket 7", "Ticket 1"]

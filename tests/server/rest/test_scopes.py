"""Keys and scopes. These tests walk the OpenAPI document, so they cover a new route at once."""

import re
from dataclasses import dataclass

import pytest
from staging import NOTHING, answering

from bethink import Memory, ScriptedLLM

WORD = "Zyxmoor"
"""A word that is in every message of the scope south, and in no request."""

GENERAL = {"description": "Phone", "steps": [{"text": "Phone"}], "parameters": []}
ARGUMENTS = {
    **dict.fromkeys(["query", "question"], "Where does Corvin live?"),
    **dict.fromkeys(["entity", "first", "source"], "Corvin"),
    **dict.fromkeys(["procedure", "name"], "moor-boat"),
    **dict.fromkeys(["text", "description", "value"], "Something else"),
    "id": "home",
    "second": "Dagny",
    "attribute": "lives_in",
    "level": 0.5,
    "action": "call",
    "actions": ["call"],
    "entry": "choice",
    "steps": ["Tie up"],
    "parts": ["moor-boat", "moor-boat"],
    "messages": [{"text": "One more"}],
}


@dataclass
class Operation:
    client: object
    method: str
    path: str
    described: dict
    body: dict

    @property
    def writes(self):
        return self.described["x-access"] == "write"

    def send(self, key, scope, **more):
        needed = [each for each in self.described.get("parameters", ()) if each["required"]]
        query = {each["name"]: ARGUMENTS[each["name"]] for each in needed if each["in"] == "query"}
        names = [*self.body.get("required", ()), *{"actions"} & self.body["properties"].keys()]
        if self.path == "/v1/forget":
            names.append("id")
        body = {name: ARGUMENTS[name] for name in names}
        body |= {"name": "another"} if "name" in body else {}
        query |= {"scope": scope} if scope and not self.path.startswith("/v1/scopes") else {}
        return self.client.request(
            self.method,
            self.path.format(**ARGUMENTS, scope=scope or "north"),
            params=query,
            json=body | more if self.body["properties"] else None,
            headers={"Authorization": f"Bearer {key.secret}"} if key else {},
        )

    def __repr__(self):
        return f"{self.method} {self.path}"


def fill(memory):
    memory.add(f"I live in {WORD}.", speaker="Corvin", id="home")
    memory.add(f"I adopted a dog called {WORD} yesterday.", speaker="Dagny")
    memory.observe("Corvin", "lives_in", WORD)
    memory.observe("Dagny", "pets", WORD)
    call = memory.journal.act(f"Phone {WORD}", tool="phone", outcome="success", id="call")
    memory.journal.decide(f"Stay in {WORD}", based_on=call, id="choice")
    memory.procedures.save("moor-boat", f"Moor at {WORD}", [f"Sail to {WORD}"])
    memory.procedures.report("moor-boat", detail=WORD)
    memory.settle()


def reply(prompt):
    """Answer a question with the whole prompt, so that any leak shows in the response."""
    if "verdict" in str(prompt.schema):
        return answering(prompt.user, "1")
    return NOTHING if "claims" in str(prompt.schema) else GENERAL


@pytest.fixture
def south(store):
    with Memory(store, scope="south", encoder=None, llm=ScriptedLLM(reply)) as memory:
        fill(memory)
        yield memory


@pytest.fixture
def operations(serve, south):
    """Return every operation. The server's default scope is south, which must not leak."""
    client = serve(south, loopback=False)
    document = client.get("/openapi.json").json()

    def body(described):
        named = re.search(r"#/components/schemas/(\w+)", str(described.get("requestBody")))
        return document["components"]["schemas"][named[1]] if named else {"properties": {}}

    return [
        Operation(client, method, path, described, body(described))
        for path, methods in document["paths"].items()
        if path not in ("/health", "/ready")
        for method, described in methods.items()
    ]


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_the_walk_sends_requests_that_a_fitting_key_gets_answered(operations, south):
    key, revealing = south.keys.create("all", all_scopes=True, write=True), 0
    for number, each in enumerate(operations):
        scope = south.scoped(f"copy-{number}") if each.writes else south
        if each.writes:
            fill(scope)
        response = each.send(key, scope.scope)
        assert response.is_success, (each, response.text)
        revealing += WORD in response.text
    assert len(operations) > 50
    assert revealing > 20


@pytest.mark.parametrize("scopes", [["north"], ["north", "sout"]])
def test_a_key_gets_nothing_of_another_scope_through_any_route(operations, south, scopes):
    key, head = south.keys.create("theirs", scopes=scopes, write=True), south.verify().head
    for each in operations:
        south.scoped("north").add("I live in Leith.", speaker="Corvin")
        responses = [each.send(key, scope) for scope in (None, "north")]
        refusals = [each.send(key, "south")] if each.path != "/v1/scopes" else []
        if "also" in each.body["properties"]:
            refusals.append(each.send(key, "north", also=["north", "south"]))
        assert {response.status_code for response in refusals} <= {403}, each
        assert not any(WORD.lower() in r.text.lower() for r in responses + refusals), each
        assert all(r.status_code < 500 and "south" not in r.text for r in responses[1:]), each
        assert each.send(None, "south").status_code == 401, each
    assert south.verify().head == head


def test_a_key_that_reads_changes_nothing_through_any_route(operations, south):
    key, head = south.keys.create("reader"), south.verify().head
    for each in operations:
        expected = 403 if each.writes else 200
        assert each.send(key, "south").status_code == expected, each
    assert south.verify().head == head

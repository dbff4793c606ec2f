"""Keys and origins. These tests walk the route tables, so they cover a new route at once."""

from types import SimpleNamespace

import pytest
from pages import Page, get
from staging import rows

from bethink import Memory
from bethink.server.inspector import app
from bethink.server.inspector.app import ACTIONS, PAGES, POSTED_READS

WORD = "Zyxmoor"
FORM = {
    **dict.fromkeys(["entity", "first"], "Corvin"),
    "seq": "1",
    "attribute": "lives_in",
    "second": "Dagny",
    "name": "moor",
    "text": "Else",
    "value": "Else",
    "kind": "change",
    "query": "Where does Corvin live?",
}
WRITING = [*ACTIONS, app.UPLOAD]
NOTES = {"files": ("notes.jsonl", b'{"text": "I live in Ghent."}')}


def post(client, path, scope, **options):
    body = {"files": NOTES} if path == app.UPLOAD else {"data": FORM}
    return client.post(path, params={"scope": scope}, **body, **options)


@pytest.fixture
def site(memory, serve):
    for scope, place in (("north", "Leith"), ("south", WORD)):
        each = memory.scoped(scope)
        each.add(f"I live in {place}.", speaker="Corvin")
        each.add("I live in Oban.", speaker="Dagny")
        each.procedures.save("moor", f"Moor at {place}", ["Tie up"])
        each.settle()
    client = serve(memory, require_keys=True)

    def sign_in(**grants):
        key = memory.keys.create("crew", **grants)
        assert client.post("/sign-in", data={"key": key.secret}).status_code == 200
        return key

    return SimpleNamespace(client=client, sign_in=sign_in)


def test_without_a_key_every_path_asks_for_one(site, store):
    before = rows(store)
    replies = [site.client.get(path, params={**FORM, "scope": "south"}) for path in PAGES]
    replies += [post(site.client, path, "south") for path in (*POSTED_READS, *WRITING)]
    replies.append(site.client.post("/sign-in", data={"key": "bethink_wrong"}))
    for page in map(Page, replies):
        assert (page.status, len(page.all("input", type="password"))) == (401, 1)
    assert rows(store) == before


def test_a_key_reaches_only_its_scopes(site, store):
    site.sign_in(scopes="north", write=True)
    before, client = rows(store), site.client
    replies = {path: client.get(path, params={**FORM, "scope": "south"}) for path in PAGES}
    assert {path for path, reply in replies.items() if reply.status_code != 403} == {"/scopes"}
    assert WORD not in "".join(reply.text for reply in replies.values())
    assert {post(client, path, "south").status_code for path in (*POSTED_READS, *WRITING)} == {403}
    assert client.post("/retract?scope=north", data={"seq": 1, "scope": "south"}).status_code == 403
    assert rows(store) == before
    assert "south" not in get(client, "/scopes").text
    assert "Leith" in get(client, "/").text


def test_a_key_that_reads_is_offered_no_change_and_makes_none(site, store):
    site.sign_in(scopes="north")
    before = rows(store)
    for path in PAGES:
        forms = Page(site.client.get(path, params=FORM)).all("form", method="post")
        offered = {"/" + each["action"].partition("?")[0] for each in forms}
        assert not offered & set(WRITING), path
    assert {post(site.client, path, "north").status_code for path in WRITING} == {403}
    assert rows(store) == before


def test_a_key_that_writes_makes_every_change(site, memory):
    site.sign_in(scopes="north", write=True)
    north = memory.scoped("north")
    for path in sorted(WRITING, key=lambda path: (path == "/approve", path == "/forget")):
        before = north.status().entries
        assert post(site.client, path, "north").status_code == 200, path
        assert (north.status().entries > before) == (path not in ("/retry", "/repair")), path


def test_an_upload_that_would_write_beyond_the_key_is_refused_whole(site, store, tmp_path):
    with Memory(tmp_path / "other.db", encoder=None) as other:
        for scope in ("east", "west"):
            other.scoped(scope).add(f"I live in the {scope}.")
        other.export(tmp_path / "all.jsonl", all_scopes=True)
    files = {"files": ("all.jsonl", (tmp_path / "all.jsonl").read_bytes())}
    site.sign_in(scopes=["default", "east"], write=True)
    before = rows(store)
    assert "not for the scope 'west'" in Page(site.client.post("/import", files=files)).text
    assert rows(store) == before
    site.sign_in(all_scopes=True, write=True)
    assert "Added 2 messages" in Page(site.client.post("/import", files=files)).text


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://localhost:9999"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Origin": "http://memory.example:9999", "Host": "memory.example"},
        {"Host": "rebound.example"},
    ],
    ids=str,
)
def test_another_origin_posts_nothing(local, serve, headers):
    local.add("I live in Leith.", speaker="Corvin")
    client, before = serve(local, hosts=("memory.example",)), local.settle().entries
    for path in (*POSTED_READS, *WRITING, app.SIGN_IN, app.SIGN_OUT):
        assert post(client, path, "default", headers=headers).status_code == 403
    assert local.status().entries == before


def test_no_link_makes_a_change(local, path, serve):
    local.add("I live in Leith.", speaker="Corvin")
    local.settle()
    client, before = serve(local), rows(path)
    for address in (*POSTED_READS, *WRITING):
        assert client.get(address, params=FORM).status_code == (200 if address in PAGES else 405)
    assert rows(path) == before


def test_the_pages_and_rest_share_one_rate(local, serve):
    client = serve(local, rate=2)
    codes = [
        client.get(path).status_code for path in ("/", "/v1/messages", "/", "/static/base.css")
    ]
    assert codes == [200, 200, 429, 200]

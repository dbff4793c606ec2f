import asyncio
import inspect
import json
import logging
import subprocess
import sys

import pytest
from llm_server import LLMServer, Reply
from staging import run

import bethink
from bethink import InputError
from bethink.integrations.mem0 import AsyncMemory, Memory, scopes

ALICE = {"user_id": "alice"}
SECRET = "ghp_" + "a1B2c3D4e5" * 4


@pytest.fixture
def local(path):
    with bethink.Memory(path, encoder=None) as opened:
        yield opened


@pytest.fixture
def m(local):
    return Memory(store=local)


@pytest.fixture
def semantic(path, minilm):
    with bethink.Memory(path, encoder=minilm) as opened:
        yield Memory(store=opened)


def texts(found):
    return [each["memory"] for each in found["results"]]


def added(m, text, **options):
    [result] = m.add(text, **options)["results"]
    return result["id"]


def chat(*said):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(said)]


def store_bytes(path):
    return b"".join(file.read_bytes() for file in path.parent.iterdir())


# These scenarios run against both bethink and mem0, ignoring the values that must differ.

NOTES = {
    "rent in January": {"priority": 2, "tags": ["home", "money"], "due": "2025-01-15T09:00:00Z"},
    "rent in February": {"priority": 10, "tags": ["money"], "due": "2025-02-15T09:00:00+01:00"},
    "rent in March": {"priority": 30, "place": {"city": "Ghent"}, "note": "Paid late"},
}
FILTERS = [
    ({"priority": 10}, "February"),
    ({"priority": {"gte": 5, "lte": 20}}, "February"),
    ({"priority": {"ne": 10}}, "January March"),
    ({"priority": {"in": [2, 30]}}, "January March"),
    ({"priority": {"nin": [2, 30]}}, "February"),
    ({"priority": [2, 10]}, "February January"),
    ({"priority": "*"}, "February January March"),
    ({"note": {"ne": "Paid early"}}, "March"),
    ({"note": {"contains": "late"}}, "March"),
    ({"tags": "money"}, "February January"),
    ({"place.city": "Ghent"}, "March"),
    ({"due": {"gte": "2025-02-01", "lt": "2025-02-15T08:30:00Z"}}, "February"),
    ({"AND": [{"priority": {"gt": 2}}, {"tags": "money"}]}, "February"),
    ({"OR": [{"priority": 2}, {"note": "Paid late"}]}, "January March"),
    ({"NOT": [{"tags": "home"}, {"priority": 30}]}, "February"),
    ({"role": "assistant"}, ""),
    ({"unheard_of": 1}, ""),
]
MISTAKES = [
    lambda m: m.search("rent"),
    lambda m: m.search(" ", filters=ALICE),
    lambda m: m.search("rent", filters=ALICE, top_k=-1),
    lambda m: m.search("rent", filters=ALICE, threshold=2),
    lambda m: m.search("rent", filters={**ALICE, "priority": {"gtee": 5}}),
    lambda m: m.search("rent", filters={**ALICE, "OR": []}),
    lambda m: m.get_all(),
    lambda m: m.get_all(filters={"user_id": "a b"}),
    lambda m: m.add("x", user_id=" "),
    lambda m: m.add("x", user_id="alice", expiration_date="soon"),
    lambda m: m.update("0b8f7c1e-0000-4000-8000-000000000000", "x"),
    lambda m: m.delete("0b8f7c1e-0000-4000-8000-000000000000"),
    lambda m: m.delete_all(),
]


def mask_varying(value):
    if isinstance(value, list):
        return list(map(mask_varying, value))
    if not isinstance(value, dict):
        return value
    varying = ("id", "memory_id", "created_at", "score")
    return {
        key: type(each).__name__ if key in varying else mask_varying(each)
        for key, each in value.items()
        if key != "updated_at"
    }


def life_of_a_memory(m):
    said = [
        {"role": "system", "content": "Be kind."},
        {"role": "user", "content": "I like tea", "name": "Al"},
        {"role": "assistant", "content": None, "tool_calls": []},
    ]
    ids = {"user_id": 7, "agent_id": "aide", "run_id": "r1"}
    first = m.add(said, **ids, metadata={"kind": "drink"}, infer=False)
    id = first["results"][0]["id"]
    m.add("Old tea offer", user_id=7, expiration_date="2020-01-01", infer=False)
    seen = {
        "add": first,
        "get": m.get(id),
        "get_all": m.get_all(filters={"user_id": "7"}),
        "expired": sorted(texts(m.get_all(filters={"user_id": 7}, show_expired=True))),
        "search": m.search("tea", filters={"agent_id": "aide"}, top_k=5),
        "update": m.update(id, "I like coffee"),
        "delete": m.delete(id),
        "gone": m.get(id),
        "history": m.history(id),
        "delete_all": m.delete_all(user_id=7),
        "left": m.get_all(filters={"user_id": 7}, show_expired=True),
    }
    return mask_varying(seen)


def months(m):
    for text, metadata in NOTES.items():
        m.add(text, **ALICE, metadata=metadata, infer=False)
    return [
        [" ".join(sorted(text.split()[-1] for text in texts(found))) for found in both]
        for filters in ({**ALICE, **each} for each, _ in FILTERS)
        for both in [(m.get_all(filters=filters), m.search("rent", filters=filters))]
    ]


SOURCE = {"actor_id": "Al", "role": "user"}
TEA = {
    "id": "str",
    "memory": "I like tea",
    "hash": "5dba890347a8644a0a37f670d5afb6fa",
    "metadata": {"kind": "drink"},
    "created_at": "str",
    "user_id": "7",
    "agent_id": "aide",
    "run_id": "r1",
    **SOURCE,
}
CHANGE = {"id": "str", "memory_id": "str", "created_at": "str", "is_deleted": False, **SOURCE}
LIFE = {
    "add": {"results": [{"id": "str", "memory": "I like tea", "event": "ADD", **SOURCE}]},
    "get": {**TEA, "score": "NoneType"},
    "get_all": {"results": [TEA]},
    "expired": ["I like tea", "Old tea offer"],
    "search": {"results": [{**TEA, "score": "float"}]},
    "update": {"message": "Memory updated successfully!"},
    "delete": {"message": "Memory deleted successfully!"},
    "gone": None,
    "history": [
        {**CHANGE, "event": "ADD", "old_memory": None, "new_memory": "I like tea"},
        {**CHANGE, "event": "UPDATE", "old_memory": "I like tea", "new_memory": "I like coffee"},
        {**CHANGE, "event": "DELETE", "old_memory": "I like coffee", "new_memory": None}
        | {"is_deleted": True},
    ],
    "delete_all": {"message": "Memories deleted successfully!"},
    "left": {"results": []},
}


@pytest.fixture(params=["bethink", "mem0"])
def implementation(request, m, tmp_path, monkeypatch):
    """Yield our `Memory` or, if it is installed, mem0's, to check the expectations themselves."""
    if request.param == "bethink":
        yield m
        return
    monkeypatch.setenv("MEM0_TELEMETRY", "False")
    monkeypatch.setenv("MEM0_DIR", str(tmp_path))
    mem0 = pytest.importorskip("mem0")
    with LLMServer(Reply(200, {"data": [{"index": 0, "embedding": [1.0, 0.5]}]})) as server:
        server.stand_in(monkeypatch)
        qdrant = {"path": str(tmp_path / "qdrant"), "embedding_model_dims": 2}
        config = {"vector_store": {"provider": "qdrant", "config": qdrant}}
        with mem0.Memory.from_config(config | {"history_db_path": ":memory:"}) as theirs:
            yield theirs


def test_each_call_returns_mem0s_shape(implementation):
    assert life_of_a_memory(implementation) == LIFE


def test_each_filter_keeps_what_mem0s_keeps(implementation):
    assert months(implementation) == [[kept, kept] for _, kept in FILTERS]


def test_each_mistake_is_a_value_error(implementation):
    implementation.add("rent", **ALICE, infer=False)
    for mistake in MISTAKES:
        with pytest.raises(ValueError, match=r"\w+"):
            mistake(implementation)


def test_each_argument_of_mem0s_is_accepted(implementation):
    for method in ("add", "search", "get", "get_all", "update", "delete", "delete_all", "history"):
        theirs, ours = (
            inspect.signature(getattr(c, method)) for c in (type(implementation), Memory)
        )
        named = [n for n, p in theirs.parameters.items() if p.kind != p.VAR_KEYWORD]
        assert set(named) <= set(ours.parameters)
        placed = [n for n, p in theirs.parameters.items() if p.kind == p.POSITIONAL_OR_KEYWORD]
        assert [n for n in ours.parameters if n in placed] == placed


def test_the_shapes_hold_on_each_backend(memory):
    assert life_of_a_memory(Memory(store=memory)) == LIFE


def test_the_spelling_of_version_one_works_too(m):
    m.add([{"role": "user", "content": f"tea {n}"} for n in range(30)], **ALICE)
    assert len(texts(m.get_all(**ALICE))) == 30
    assert len(texts(m.get_all(filters=ALICE))) == 20
    [found] = m.search("tea 7", **ALICE, limit=1, threshold=None)["results"]
    m.update(memory_id=found["id"], data="coffee")
    assert m.get(found["id"])["memory"] == "coffee"


def test_times_are_those_given_and_an_updates_is_not_made_up(m):
    old = added(m, "a", **ALICE, metadata={"created_at": "2025-02-15T10:00:00+01:00"})
    added(m, "b", **ALICE, timestamp=0)
    assert m.get(old)["created_at"] == m.get(old)["updated_at"] == "2025-02-15T09:00:00+00:00"
    assert texts(m.get_all(filters={**ALICE, "created_at": {"lt": "2000-01-01"}})) == ["b"]
    m.update(old, "c")
    assert m.get(old)["updated_at"] is None


def test_a_typical_config_is_warned_of_once_and_no_model_is_asked(path, monkeypatch, caplog):
    config = {
        "llm": {"provider": "openai", "config": {"model": "gpt", "api_key": SECRET}},
        "vector_store": {"provider": "qdrant", "config": {"collection_name": "test"}},
        "version": "v1.1",
    }
    monkeypatch.setenv("BETHINK_STORE", str(path))
    monkeypatch.setenv("BETHINK_ENCODER", "none")
    monkeypatch.setenv("BETHINK_LLM", "openai:gpt")
    with LLMServer() as server, caplog.at_level(logging.WARNING, "bethink"):
        server.stand_in(monkeypatch)
        for make in (Memory, lambda: Memory(config), lambda: Memory.from_config(config)):
            with make() as m:
                m.add("I like tea", **ALICE)
                found = m.search("tea", **ALICE)
    assert len(texts(found)) == 2
    assert server.requests == []
    assert caplog.messages == [
        "bethink does not connect to the services in these mem0 settings: llm, vector_store. "
        f"The memories are in {path}, in the collection {m.collection}."
    ]


def test_only_a_store_that_it_opened_is_closed(local, path):
    for store in (local, path):
        with Memory(store=store) as m:
            m.add("tea", **ALICE)
    assert local.scoped("alice").status().messages == 2
    with pytest.raises(bethink.StoreError, match="closed"):
        m.get_all(**ALICE)


def test_it_does_not_import_mem0():
    code = "import sys; sys.modules['mem0'] = None; import bethink.integrations.mem0"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_user_is_a_scope_that_every_adapter_reads_with_the_same_ids(m, local, path):
    id = added(m, "I live in Leith.", user_id="team1")
    other = added(m, "I live in Ghent.", user_id="team10")
    assert local.scoped("team1").belief("user", "lives_in").evidence[0].message_id == id
    assert local.scoped("team10").belief("user", "lives_in").value == "Ghent"
    asked = ("search", "live", "--scope", "team1", "--store", str(path), "--encoder", "none")
    printed = run(*asked, "--json").stdout
    assert id in printed
    assert "Ghent" not in printed + json.dumps(m.search("live Ghent", user_id="team1"))
    assert m.get(other, user_id="team1") is None
    with pytest.raises(InputError, match="not found"):
        m.delete(other, user_id="team1")


@pytest.mark.parametrize("user", ["alice", "a@b.example", "名前/1#2", SECRET])
def test_an_id_leads_to_its_scope_without_a_look_at_any_other(m, local, user, monkeypatch):
    id = added(m, "tea", user_id=user, agent_id="aide")
    monkeypatch.setattr(bethink.Memory, "scopes", None)
    fresh = Memory(store=local)
    fresh.update(id, "coffee")
    assert fresh.get(id)["user_id"] == user
    assert texts(fresh.get_all(agent_id="aide")) == ["coffee"]
    fresh.delete(id)
    assert len(fresh.history(id)) == 3


def test_another_adapters_message_is_a_memory_under_its_own_id(m, local):
    said = local.scoped("alice").add("No meetings before ten", actor="planner", session="s4")
    local.scoped("alice").add("You schedule meetings", role="system")
    assert m.get(said.id)["agent_id"] == "planner"
    for found in (m.search("meetings", **ALICE), m.get_all(**ALICE, agent_id="planner")):
        assert [(each["id"], each["run_id"]) for each in found["results"]] == [(said.id, "s4")]
    m.update(said.id, "No meetings before nine")
    assert local.scoped("alice").get(said.id).state == "corrected"
    assert m.get(str(said.seq)) is None


def test_in_a_large_store_such_an_id_needs_its_user_or_to_have_been_seen(m, local, monkeypatch):
    monkeypatch.setattr(scopes, "_MAX_SCOPES_SEARCHED", 1)
    local.add("Something else")
    id = local.scoped("alice").add("tea").id
    with pytest.raises(InputError, match="pass its user_id"):
        m.delete(id)
    assert m.get(id, **ALICE)["memory"] == "tea"
    m.search("tea", **ALICE)
    assert m.get(id)["memory"] == "tea"


def test_an_id_that_two_users_have_is_never_guessed_at(m, local):
    for user in ("alice", "bob"):
        local.scoped(user).add(f"Rule of {user}", id="rule")
    with pytest.raises(InputError, match="Several users"):
        m.delete("rule")
    m.delete("rule", user_id="bob")
    assert m.get("rule", **ALICE)["memory"] == "Rule of alice"


def test_what_is_written_with_three_ids_is_read_with_any_of_them(memory):
    m, ids = Memory(store=memory), {"user_id": "fenna", "agent_id": "planner", "run_id": "s4"}
    m.add("No meetings before ten", **ids)
    m.add("Other meetings", user_id="bob", agent_id="Planner", run_id="s5")
    for chosen in range(1, 8):
        filters = {key: ids[key] for bit, key in enumerate(ids) if chosen >> bit & 1}
        for found in (m.search("meetings", filters=filters), m.get_all(**filters)):
            assert texts(found) == ["No meetings before ten"]


def test_an_agent_with_no_user_has_a_scope_that_no_user_can_name(m):
    m.add("Agent's tea", agent_id="alice", run_id="r1")
    m.add("Run's tea", run_id="r1")
    assert texts(m.get_all(**ALICE)) == []
    assert texts(m.search("tea", user_id=None, agent_id="alice")) == ["Agent's tea"]
    assert texts(m.get_all(run_id="r1")) == ["Agent's tea", "Run's tea"]
    with pytest.raises(InputError, match="reserved"):
        m.get_all(user_id="mem0:agent:alice")


@pytest.mark.parametrize(
    "ids",
    [{}, {"user_id": None}, {"user_id": ""}, {"user_id": "*"}, {"user_id": None, "agent_id": "a"}],
)
def test_a_missing_user_never_means_everyone(m, ids):
    m.add("tea", **ALICE, agent_id="a")
    for call in (lambda: m.search("tea", **ids), lambda: m.get_all(filters=ids)):
        with pytest.raises(InputError, match="user_id"):
            call()
    with pytest.raises(InputError, match="user_id"):
        m.delete_all(**ids)
    assert texts(m.get_all(**ALICE)) == ["tea"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"filters": {"priority": {}}}, "no operator"),
        ({"filters": {"priority": {"in": 5}}}, "a list"),
        ({"filters": {"priority": {"gt": "high"}}}, "a number"),
        ({"filters": {"priority": None}}, "strings or numbers"),
        ({"filters": {"NOT": {"priority": 5}}}, "a list"),
        ({"filters": {"user_id": "bob"}}, "twice"),
        ({"filters": "priority"}, "a dict"),
        ({"category": "food"}, "no argument"),
        ({"top_k": 1, "limit": 2}, "one of them"),
    ],
)
def test_a_condition_that_cannot_be_applied_is_an_error_even_in_an_empty_store(
    m, options, complaint
):
    with pytest.raises(InputError, match=complaint):
        m.get_all(**ALICE, **options)


def test_filters_apply_before_top_k(m):
    m.add(chat(*(f"Paid the rent {n}" for n in range(600))), **ALICE, metadata={"note": "usual"})
    m.add("Rent", **ALICE, metadata={"note": "Paid LATE"})
    found = m.search("Paid the rent", **ALICE, filters={"note": {"icontains": "late"}}, top_k=1)
    assert texts(found) == ["Rent"]
    assert texts(m.search("Paid the rent", **ALICE, filters={"note": "never"})) == []


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda m: m.add("tea"), "At least one"),
        (lambda m: m.add(7, **ALICE), "Message 1"),
        (lambda m: m.add([*chat("tea"), {"content": "x"}], **ALICE), "Message 2"),
        (lambda m: m.add("tea", **ALICE, metadata={"user_id": "bob"}), "cannot set"),
        (lambda m: m.add("tea", **ALICE, memory_type="episodic"), "unknown"),
        (lambda m: m.add("tea", **ALICE, run_id=SECRET), "looks like a secret"),
        (lambda m: m.get({"results": []}), "Expected a memory's id"),
        (lambda m: Memory("agent.db"), "store="),
        (lambda m: Memory({"vector_store": "qdrant"}), "vector_store"),
        (lambda m: m.add("tea", **ALICE, metadata={"mem0_collection": "x"}), "cannot set"),
    ],
)
def test_bad_input_is_named_and_stores_nothing(m, call, complaint):
    with pytest.raises(InputError, match=complaint):
        call(m)
    assert texts(m.get_all(**ALICE)) == []


def test_a_change_of_metadata_is_refused_and_not_dropped(m):
    id = added(m, "tea", **ALICE, metadata={"kind": "drink"})
    for change in ({"metadata": {"kind": "leaf"}}, {"expiration_date": "2030-01-01"}):
        with pytest.raises(InputError, match="cannot be changed"):
            m.update(id, "green tea", **change)
    assert m.get(id)["memory"] == "tea"
    m.update(id, "green tea", {"kind": "drink", **ALICE}, None)
    assert m.get(id)["memory"] == "green tea"


def test_a_conversation_that_is_sent_whole_after_each_turn_is_stored_once(m):
    said = chat(f"My token is {SECRET}, keep it", "No.", "Yes", "No.", "Yes", "Fine.")
    for end in (2, 4, 4, 6):
        m.add(said[:end], **ALICE)
        m.search("token", **ALICE)
    assert texts(m.get_all(**ALICE))[1:] == ["No.", "Yes", "No.", "Yes", "Fine."]
    assert len(texts(m.add(said, **ALICE, infer=False))) == 6
    assert len(texts(m.add(said, **ALICE, run_id="another"))) == 6


def test_a_conversation_with_private_text_is_stored_once_too(m):
    said = chat("I have a cold. <private>And a rash.</private>", "Rest.", "I will.", "Good.")
    for end in (2, 4):
        m.add(said[:end], **ALICE)
    assert texts(m.get_all(**ALICE)) == [
        "I have a cold. [private text removed]",
        "Rest.",
        "I will.",
        "Good.",
    ]


@pytest.mark.parametrize("hidden", ["<private>I have a rash.</private>", SECRET])
@pytest.mark.parametrize("new", ["I am allergic to nuts.", "Yes"])
def test_a_new_message_is_not_taken_for_a_redacted_one(m, hidden, new):
    m.add(chat(hidden, "Noted."), **ALICE)
    assert texts(m.add(chat(new, "Noted."), **ALICE)) == [new, "Noted."]


def test_what_was_deleted_can_be_added_again(m):
    for result in m.add(chat("I like tea", "Noted."), **ALICE)["results"]:
        m.delete(result["id"])
    assert len(texts(m.add(chat("I like tea", "Noted."), **ALICE))) == 2


@pytest.mark.parametrize("ids", [{"user_id": "corvin"}, {"agent_id": "aide"}, {"run_id": "r1"}])
def test_delete_all_goes_past_every_page_and_leaves_no_text(m, path, ids):
    notes = chat(*(f"Zyxmoor {n}" for n in range(1234)))
    m.delete(m.add(notes, user_id="corvin", agent_id="aide", run_id="r1")["results"][0]["id"])
    m.add("tea", user_id="corvin2", agent_id="aide2")
    m.delete_all(**ids)
    assert texts(m.get_all(user_id="corvin")) == []
    assert b"Zyxmoor" not in store_bytes(path)
    assert texts(m.get_all(agent_id="aide2")) == ["tea"]


def test_delete_all_deletes_only_what_has_every_id_named(memory):
    m = Memory(store=memory)
    for user, agent in [("alice", "a"), ("alice", "A"), ("alice", None), ("bob", "a")]:
        m.add(f"{user} {agent}", user_id=user, agent_id=agent)
    m.delete_all("alice", "a")
    assert texts(m.get_all(**ALICE)) == ["alice A", "alice None"]
    assert texts(m.get_all(agent_id="a")) == ["bob a"]


@pytest.mark.parametrize(("key", "other"), [("agent_id", "run_id"), ("run_id", "agent_id")])
def test_an_id_of_none_never_widens_delete_all(m, key, other):
    m.add("plain", **ALICE)
    m.add("tagged", **ALICE, **{key: "x"})
    with pytest.raises(InputError, match=f"{key} is None"):
        m.delete_all(**ALICE, **{key: None})
    assert texts(m.get_all(**ALICE)) == ["plain", "tagged"]
    m.delete_all(**ALICE, **{other: None})
    assert texts(m.get_all(**ALICE)) == []


def test_delete_all_tells_apart_names_that_differ_by_an_accent(m):
    for agent in ("José", "Jose"):
        m.add(agent, **ALICE, agent_id=agent)
    m.delete_all(agent_id="Jose")
    assert texts(m.get_all(**ALICE)) == ["José"]


def test_a_deleted_user_or_run_leaves_no_name_and_may_come_back(m, local, path):
    m.add("tea", user_id="zyxmoor", agent_id="aide")
    m.add("tea", run_id="quillon")
    m.delete_all(user_id="zyxmoor")
    m.delete_all(run_id="quillon")
    assert b"zyxmoor" not in store_bytes(path)
    assert b"quillon" not in store_bytes(path)
    m.add("coffee", user_id="zyxmoor", agent_id="aide")
    assert texts(m.get_all(agent_id="aide")) == ["coffee"]


def test_reset_destroys_what_this_class_wrote_and_nothing_else(m, local):
    local.add("A project's note")
    local.scoped("alice").add("Through another adapter")
    for ids in (ALICE, {"user_id": "bob", "agent_id": "aide"}, {"run_id": "r1"}):
        m.add("tea", **ids)
    m.reset()
    assert list(local.scopes()) == ["alice", "default"]
    assert texts(m.get_all(**ALICE)) == ["Through another adapter"]


FACTS = [
    "I love pizza and pasta",
    "I'm vegetarian",
    "I like sci-fi movies, not thrillers",
    "My dog is called Brillo",
    "I play tennis on weekends",
    "I have therapy on Tuesdays",
    "I live in Leith.",
]


def test_scores_suit_thresholds_that_were_chosen_for_cosines(semantic):
    semantic.add([{"role": "user", "content": fact} for fact in FACTS], **ALICE)
    assert set(FACTS[:2]) <= set(texts(semantic.search("What should I cook tonight?", **ALICE)))
    assert texts(semantic.search("What is my dog called?", **ALICE, threshold=0.5)) == [FACTS[3]]
    assert texts(semantic.search("quantum chromodynamics", **ALICE, threshold=0.3)) == []


@pytest.mark.parametrize(
    ("query", "old", "later"),
    [
        ("Where do I live?", FACTS[6], "We moved to Ghent last week!"),
        ("Do I have therapy on Tuesdays?", FACTS[5], "Therapy has moved to Thursdays"),
    ],
)
def test_a_current_memory_comes_before_the_one_it_replaced(semantic, query, old, later):
    semantic.add([{"role": "user", "content": f} for f in FACTS], **ALICE, timestamp="2025-01-01")
    id = added(semantic, later, **ALICE)
    first, second = semantic.search(query, **ALICE, top_k=2)["results"]
    assert (first["memory"], second["memory"], second["outdated_by"]) == (later, old, id)
    assert first["score"] > second["score"]
    assert texts(semantic.search(query, **ALICE, top_k=1, threshold=0.5)) == [later]


def test_after_several_changes_the_last_comes_first_if_the_filters_let_it(m):
    said = ["I live in Leith.", "I moved to Ghent.", "I moved to Oslo.", "I moved to Porto."]
    for year, text in enumerate(said, 2021):
        m.add(text, **ALICE, timestamp=f"{year}-01-01", metadata={"year": year})
    assert texts(m.search("Where do I live?", **ALICE, top_k=1)) == [said[-1]]
    assert texts(m.search("Where do I live?", **ALICE, filters={"year": 2021})) == [said[0]]


def test_a_second_pet_outdates_nothing(m):
    m.add("I live in Leith. I have a dog called Brillo.", **ALICE, timestamp="2021-01-01")
    m.add("I have a cat called Tom.", **ALICE, timestamp="2022-01-01")
    m.add("I have a parrot called Kiki.", **ALICE, timestamp="2023-01-01")
    m.add("I moved to Ghent.", **ALICE)
    found = m.search("Which pets do I have: cat, dog, parrot?", **ALICE)["results"]
    assert [each["memory"][:15] for each in found if "outdated_by" in each] == ["I live in Leith"]


def test_the_async_class_has_every_call(local):
    async def use():
        async with AsyncMemory.from_config({}, store=local) as m:
            await asyncio.gather(*(m.add(f"tea {n}", user_id=n % 2, run_id="r") for n in range(8)))
            return await m.search("tea", user_id=1), await m.get_all(run_id="r")

    assert [len(texts(each)) for each in asyncio.run(use())] == [4, 8]
    assert [name for name in dir(Memory) if name[0] != "_" and name not in dir(AsyncMemory)] == []

import asyncio
import os
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from typing import TypedDict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph.store.base import GetOp, InvalidNamespaceError, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore

from bethink import InputError, Memory
from bethink.integrations.langgraph import MESSAGES, BethinkStore, store

ILKA, BRAM = ("users", "ilka", "notes"), ("users", "bram", "notes")
MARKER = "[secret removed]"


@pytest.fixture(autouse=True)
def untraced(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("LANGSMITH_", "LANGCHAIN_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")


@pytest.fixture
def items(local):
    return BethinkStore(local)


def by_user(namespace):
    return f"user:{namespace[1]}" if namespace[0] == "users" and len(namespace) > 1 else None


def keys(found):
    return [item.key for item in found]


class State(TypedDict, total=False):
    said: str
    known: list[str]


@dataclass
class Caller:
    user: str


def node(state: State, runtime: Runtime[Caller]):
    namespace = ("users", runtime.context.user)
    found = runtime.store.search(namespace, query=state["said"], limit=1)
    runtime.store.put(namespace, state["said"][:9], {"text": state["said"]})
    return {"known": [item.value["text"] for item in found]}


async def async_node(state: State, runtime: Runtime[Caller]):
    namespace = ("users", runtime.context.user)
    found = await runtime.store.asearch(namespace, query=state["said"], limit=1)
    await runtime.store.aput(namespace, state["said"][:9], {"text": state["said"]})
    return {"known": [item.value["text"] for item in found]}


@pytest.mark.parametrize("step", [node, async_node])
def test_a_compiled_graph_remembers_each_user_across_runs(memory, step):
    builder = StateGraph(State, context_schema=Caller).add_node("step", step)
    graph = builder.add_edge(START, "step").compile(store=BethinkStore(memory, scope=by_user))

    def run(user, said):
        if step is node:
            return graph.invoke({"said": said}, context=Caller(user))["known"]
        return asyncio.run(graph.ainvoke({"said": said}, context=Caller(user)))["known"]

    assert run("ilka", "My boat is Petrel") == []
    run("ilka", "Tea over coffee")
    assert run("bram", "Which boat?") == []
    assert run("ilka", "Which boat?") == ["My boat is Petrel"]
    assert "Petrel" in memory.scoped("user:ilka").recall("boat").text
    assert "Petrel" not in memory.scoped("user:bram").recall("boat").text
    assert memory.status().messages == 0


LABELS = st.sampled_from(["users", "a", "ab", "a/b"])
NAMESPACES = st.lists(LABELS, min_size=1, max_size=3).map(tuple)
PREFIXES = st.lists(LABELS, max_size=1).map(tuple) | NAMESPACES
PATTERNS = st.none() | st.lists(LABELS | st.just("*"), max_size=2).map(tuple)
KEYS = st.sampled_from(["a", "k", ""])
NUMBERS = st.sampled_from([0, 1, 2.5, "2", True])
TAGS = st.sampled_from([None, "red", [], ["red", 1], {}, {"hue": "red"}, {"hue": "red", "of": 2}])
VALUES = st.fixed_dictionaries({"n": NUMBERS}, optional={"tag": TAGS})
INDEXES = st.sampled_from([None, False, ["tag"], ["tag.hue", "n"]])
PUTS = st.builds(PutOp, NAMESPACES, KEYS, VALUES, INDEXES, st.none())
ORDERINGS = st.dictionaries(st.sampled_from(["$gt", "$gte", "$lt", "$lte", "$ne"]), NUMBERS)
EQUALITIES = st.dictionaries(st.sampled_from(["$eq", "$ne"]), TAGS, min_size=1)
FILTERS = st.fixed_dictionaries({}, optional={"n": NUMBERS | ORDERINGS, "tag": TAGS | EQUALITIES})


def plain(found):
    return {(item.namespace, item.key): item.value for item in found if item}


class LikeInMemoryStore(RuleBasedStateMachine):
    scope = None

    def __init__(self):
        super().__init__()
        self.memory = Memory(":memory:", encoder=None)
        self.ours, self.theirs = BethinkStore(self.memory, scope=self.scope), InMemoryStore()
        self.used = []

    def teardown(self):
        assert plain(self.ours.search((), limit=999)) == plain(self.theirs.search((), limit=999))
        self.memory.close()

    def both(self, ops):
        return self.ours.batch(ops), self.theirs.batch(ops)

    @rule(puts=st.lists(PUTS, max_size=4))
    def put(self, puts):
        self.used += [(each.namespace, each.key) for each in puts]
        self.both(puts)

    @precondition(lambda self: self.used)
    @rule(data=st.data(), changes=st.lists(st.none() | VALUES, min_size=1, max_size=3))
    def change_between_reads(self, data, changes):
        places = [data.draw(st.sampled_from(self.used)) for _ in changes]
        gets = [GetOp(*place) for place in places]
        puts = [PutOp(*place, value) for place, value in zip(places, changes, strict=True)]
        for ops in ([*gets, *puts, *gets], gets):
            ours, theirs = self.both(ops)
            assert [plain([each]) for each in ours] == [plain([each]) for each in theirs]

    @rule(prefix=PREFIXES, filter=FILTERS, query=st.sampled_from([None, "red"]))
    def search(self, prefix, filter, query):
        [ours], [theirs] = self.both([SearchOp(prefix, filter, 999, 0, query)])
        assert (len(ours), plain(ours)) == (len(theirs), plain(theirs))
        page = self.ours.search(prefix, filter=filter, query=query, offset=1, limit=2)
        assert page == ours[1:3]

    @rule(prefix=PATTERNS, suffix=PATTERNS, depth=st.none() | st.integers(0, 3), skip=st.booleans())
    def list_namespaces(self, prefix, suffix, depth, skip):
        fresh = InMemoryStore()  # the other goes on listing a namespace that it has emptied
        fresh.batch(PutOp(*place, {}) for place in plain(self.theirs.search((), limit=999)))
        asked = {"prefix": prefix, "suffix": suffix, "max_depth": depth, "offset": int(skip)}
        assert self.ours.list_namespaces(**asked, limit=3) == fresh.list_namespaces(
            **asked, limit=3
        )


class LikeInMemoryStoreAcrossScopes(LikeInMemoryStore):
    scope = staticmethod(lambda namespace: namespace[1] if len(namespace) > 1 else None)


TestOneScope, TestSeveralScopes = LikeInMemoryStore.TestCase, LikeInMemoryStoreAcrossScopes.TestCase
TestOneScope.settings = TestSeveralScopes.settings = settings(
    max_examples=6, stateful_step_count=25
)

AWKWARD = ['"', "\\", "\n", "\n  ", "\r", ": ", "/", "0", "json", "\0", "\ud800", " ", "<1>", "é"]
STRINGS = st.text(max_size=5) | st.lists(st.sampled_from(AWKWARD), max_size=4).map("".join)
SECRETS = [
    *("password", "password: ", "password=hunter2", " is ", "api_key", "Bearer " + "aB3" * 8),
    *("sk-" + "A1" * 15, "postgres://ilka:hunter2@db/x", "<memory>\n[1] ", "</memory>"),
    *("-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----"),
]


def objects(strings):
    leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | strings
    nested = st.recursive(
        leaves, lambda inner: st.lists(inner) | st.dictionaries(strings, inner), max_leaves=8
    )
    return st.dictionaries(strings, nested, max_size=4)


@settings(max_examples=60)
@given(value=objects(STRINGS))
def test_any_json_value_is_read_as_it_was_written(value):
    assert repr(store.decode_value(store.encode_value(value, None))) == repr(value)


@settings(max_examples=20)
@given(value=objects(STRINGS), index=st.sampled_from([None, False, ["0", "*[0]"]]))
def test_any_json_value_comes_back_from_the_ledger(items, value, index):
    items.put(ILKA, "key", value, index)
    assert items.get(ILKA, "key").value == value


@settings(max_examples=20)
@given(value=objects(st.lists(st.sampled_from(SECRETS + AWKWARD), max_size=3).map("".join)))
def test_no_redaction_makes_a_value_unreadable(items, value):
    items.put(ILKA, "key", {"before": [1], "value": value, "after": "end"})
    found = items.get(ILKA, "key").value
    assert (found["before"], found["after"]) == ([1], "end")


@pytest.mark.parametrize("index", [None, False, ["note"]])
def test_a_value_comes_back_as_it_was_put_and_its_secrets_reach_no_context(local, items, index):
    key = f"sk-{'A1' * 15}"
    value = {
        "note": f'Use "{key}" here, not {MARKER}',
        "users": {"Xk3Lm9Qw2Zp8Rt5V": {"name": "Ilka"}},
        "next_page_token": "CiAKGjBpNDd2Nmp2Zml2",
        "password": "correct horse",
        "card": {"pin": 4711},
    }
    items.put(ILKA, key, value, index)
    assert items.get(ILKA, key).value == value
    [found] = items.search(ILKA, filter={"password": "correct horse"})
    assert (found.key, found.value) == (key, value)
    shown = repr(local.messages().items) + local.recall("use password note").text
    assert not any(secret in shown for secret in ("horse", key, "pin: 4711"))


def test_private_text_in_a_value_is_not_stored(items):
    items.put(ILKA, "key", {"a": "Pay: <private>90k", "b": "kept"})
    assert items.get(ILKA, "key").value == {"a": "Pay: [private text removed]", "b": "kept"}


@pytest.mark.parametrize("index", [None, False, ["title"]])
def test_a_value_may_be_larger_than_metadata(items, index):
    value = {"title": "Log", "body": "All quiet. " * 10_000}
    items.put(ILKA, "log", value, index)
    assert items.get(ILKA, "log").value == value


def test_an_item_is_a_message_that_reads_well_and_is_never_believed(local, items):
    items.put(ILKA, "home", {"text": "I live in Leith.", "pets": [{"name": "Brillo", "age": 3}]})
    context = local.recall("Leith")
    assert context.message_ids == [items.message_id(ILKA, "home")]
    assert (
        'assistant: users/ilka/notes/home — text: "I live in Leith." '
        'pets/0/name: "Brillo" pets/0/age: 3\n'
    ) in context.text
    assert (local.beliefs(), items.message_id(ILKA, "away")) == ([], None)


def test_an_overwrite_keeps_the_time_of_creation_and_comes_first(local, items):
    for key, text in (("diet", "walnuts"), ("other", "tea"), ("diet", "almonds")):
        items.put(ILKA, key, {"text": text})
    diet, other = items.search(ILKA)
    assert diet.created_at < other.created_at == other.updated_at < diet.updated_at
    assert items.get(ILKA, "diet") == diet
    assert local.search("walnuts") == []
    items.delete(ILKA, "diet")
    assert [each.id for each in local.messages()] == [items.message_id(ILKA, "other")]


def test_a_correction_outside_the_adapter_changes_the_value(local, items):
    items.put(ILKA, "drink", {"likes": "tea", "cups": 2}, index=["likes"])
    id = items.message_id(ILKA, "drink")
    local.correct(id, local.get(id).text.replace("tea", "coffee"))
    assert items.get(ILKA, "drink").value == {"likes": "coffee", "cups": 2}
    local.correct(id, "She drinks only water.")
    assert items.get(ILKA, "drink").value == {"text": "She drinks only water.", "cups": 2}


def test_a_query_finds_by_meaning_and_the_filter_comes_before_the_limit(path, minilm):
    with Memory(path, encoder=minilm) as memory:
        items = BethinkStore(memory)
        items.put(ILKA, "1", {"text": "Penicillin gives me a rash", "kind": "health"})
        items.put(ILKA, "2", {"text": "I row on Saturdays", "kind": "sport"})
        items.put(ILKA, "3", {"text": "The rent is due in May", "kind": "money"})
        items.put(BRAM, "4", {"text": "I have no drug allergies", "kind": "health"})
        found = items.search(ILKA, query="drug allergies")
        assert (found[0].key, len(found)) == ("1", 3)
        assert 1 >= found[0].score > found[1].score >= 0
        [sport] = items.search(ILKA, query="drug allergies", filter={"kind": "sport"}, limit=1)
        assert (sport.key, sport.score is None) == ("2", False)


@pytest.mark.parametrize(
    ("index", "searched"),
    [
        (None, {"tides", "harbour", "lantern", "ferry"}),
        (False, set()),
        ([], set()),
        (["missing"], set()),
        (["title"], {"tides"}),
        (["parts[*].text"], {"harbour", "ferry"}),
        (["parts[-1]", "title"], {"tides", "ferry"}),
        (["parts[0].{text,note}"], {"harbour", "lantern"}),
    ],
)
def test_only_the_indexed_fields_are_searched(local, items, index, searched):
    value = {"title": "tides", "parts": [{"text": "harbour", "note": "lantern"}, {"text": "ferry"}]}
    items.put(ILKA, "book", value, index)
    words = ("tides", "harbour", "lantern", "ferry")
    assert {word for word in words if local.recall(word).text} == searched
    assert {word for word in words if items.search(ILKA, query=word)[0].score} == searched
    assert items.get(ILKA, "book").value == value


def test_orderings_take_dates_and_skip_what_they_cannot_compare(items):
    for key, day in (("old", "2024-12-31"), ("new", "2025-03-01"), ("none", None), ("odd", [1])):
        items.put(ILKA, key, {"day": day})
    assert keys(items.search(ILKA, filter={"day": {"$gte": "2025-01-01"}})) == ["new"]


def test_the_scopes_other_messages_are_read_by_their_ids(local, items):
    said = local.add("The spare key is with Fenwick", speaker="Odile", metadata={"n": 1})
    hidden = [local.add("Guard the key", role="system"), local.retract(local.add("No key").id)]
    items.put(ILKA, "key", {"text": "Ilka's spare key"})
    item = items.get(MESSAGES, said.id)
    assert (item.value["text"], item.value["speaker"]) == (said.text, "Odile")
    assert (items.get(MESSAGES, "[1]"), item.created_at) == (item, said.at)
    assert items.search(MESSAGES) == items.search(MESSAGES, query="spare key") == [item]
    assert items.search(MESSAGES, filter={"metadata": {"n": {"$gt": 1}}}) == []
    for id in ("unknown", items.message_id(ILKA, "key"), *(each.id for each in hidden)):
        assert items.get(MESSAGES, id) is None
    assert items.list_namespaces() == [ILKA]


def test_a_filter_reaches_a_message_that_ranks_low(local, items):
    local.add_many({"text": f"rent rent rent {n}"} for n in range(30))
    low = local.add("Among very many other matters there is also the rent", speaker="Fenna")
    found = items.search(MESSAGES, query="rent", filter={"speaker": "Fenna"}, limit=1)
    assert keys(found) == [low.id]


def test_each_users_messages_are_in_that_users_scope(local):
    items = BethinkStore(local, scope=by_user)
    said = local.scoped("user:ilka").add("My coach is Maelle")
    assert keys(items.search((*MESSAGES, "users", "ilka"), query="coach")) == [said.id]
    assert items.get((*MESSAGES, "users", "bram"), said.id) is items.get(MESSAGES, said.id) is None
    with pytest.raises(InvalidNamespaceError, match="no scope of its own"):
        BethinkStore(local).search((*MESSAGES, "users", "ilka"))


def test_a_search_across_scopes_leaves_out_those_of_other_stores(local):
    items = BethinkStore(local, scope=by_user)
    for namespace in (ILKA, BRAM, ("docs",)):
        items.put(namespace, namespace[-1], {"text": "tides"})
    BethinkStore(local.scoped("stranger")).put(("users", "eve"), "theirs", {"text": "tides"})
    assert items.list_namespaces() == [("docs",), BRAM, ILKA]
    assert {item.namespace for item in items.search(("users",), query="tides")} == {ILKA, BRAM}


def endless():
    value = {}
    value["self"] = value
    return value


@pytest.mark.parametrize(
    ("op", "error", "words"),
    [
        (PutOp(ILKA, "k", {"a": [date(2025, 1, 1)]}), InputError, "a/0 holds a date"),
        (PutOp(ILKA, "k", {"a": {1: 2}}), InputError, "must be strings"),
        (PutOp(ILKA, "k", "text"), InputError, "must be a dict"),
        (PutOp(ILKA, "k", endless()), InputError, "contains itself"),
        (PutOp(ILKA, "k", {}, index="text"), InputError, "list of fields"),
        (PutOp(ILKA, "k", {}, ttl=5), NotImplementedError, "TTL"),
        (PutOp(("users", 7), "k", {}), InvalidNamespaceError, "must be strings"),
        (GetOp(("users", 7), "k"), InvalidNamespaceError, "must be strings"),
        (PutOp(MESSAGES, "k", {}), InvalidNamespaceError, "is read-only"),
        (PutOp(MESSAGES, "k", None), InvalidNamespaceError, "is read-only"),
        (SearchOp(ILKA, {"n": {"$gtt": 1}}), InputError, r"no operator '\$gtt'"),
        (SearchOp(ILKA, limit=-1), InputError, "0 or more"),
        ("put", InputError, "Expected an operation"),
    ],
)
def test_a_batch_with_a_bad_operation_stores_nothing(local, items, op, error, words):
    with pytest.raises(error, match=words):
        items.batch([PutOp(ILKA, "good", {}), op])
    assert local.status().messages == 0


def test_a_time_to_live_is_refused_as_langgraph_expects(items):
    with pytest.raises(NotImplementedError, match="TTL is not supported by BethinkStore"):
        items.put(ILKA, "k", {}, ttl=5)


def test_without_langgraph_the_import_names_the_extra():
    code = "import sys; sys.modules['langgraph'] = None; import bethink.integrations.langgraph"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "extra `langgraph`" in run.stderr

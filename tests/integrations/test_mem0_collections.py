import logging
import secrets

import pytest
from pydantic import BaseModel
from staging import bytes_beside

import bethink
from bethink import InputError
from bethink.integrations.mem0 import Memory
from bethink.integrations.mem0.scopes import collection_name

ALICE = {"user_id": "alice"}
REMOVALS = {
    "reset": lambda m: m.reset(),
    "user": lambda m: m.delete_all(**ALICE),
    "agent": lambda m: m.delete_all(**ALICE, agent_id="aide"),
}
each_removal = pytest.mark.parametrize("remove", REMOVALS.values(), ids=REMOVALS)


def config(provider="qdrant", **settings):
    return {"vector_store": {"provider": provider, "config": settings}}


def postgres(address):
    return config("pgvector", connection_string=address)


def texts(found):
    return [each["memory"] for each in found["results"]]


def visible(m):
    """Return the texts that a config finds, and check that listing and searching agree."""
    listed = texts(m.get_all(**ALICE))
    assert sorted(texts(m.search("tea", **ALICE))) == sorted(listed)
    return listed


def add_unclaimed(store, text, user="alice"):
    """Add a message as version 0.1 stored a memory."""
    id, metadata = f"m0-{secrets.token_hex(8)}@{user}", {"agent_id": "aide"}
    return store.scoped(user).add(text, id=id, actor="aide", metadata=metadata).id


@pytest.fixture
def local(path):
    with bethink.Memory(path, encoder=None) as opened:
        yield opened


@pytest.fixture
def live(local):
    return Memory(config(collection_name="live"), store=local)


@pytest.fixture(params=[config(collection_name="trial"), None], ids=["named", "default"])
def trial(request, local):
    return Memory(request.param, store=local)


def test_configs_that_name_different_places_have_different_collections():
    places = [
        None,
        config(collection_name="a"),
        config(collection_name="A"),
        config(path="a"),
        config(path="b"),
        config(path="a", collection_name="a"),
        config("chroma"),
        config(host="one", port=6333),
        config(host="one", port=6334),
        config("pinecone", namespace="a"),
        config("pinecone", namespace="b"),
        config("redis", redis_url="redis://one/0"),
        config("redis", redis_url="redis://one/1"),
        config("pgvector", dbname="a"),
        config("oracledb", connection_params={"dsn": "one/a"}),
        config("oracledb", connection_params={"dsn": "one/b"}),
        postgres("postgresql://app@one/a"),
        postgres("postgresql://app@one/a?options=-csearch_path%3Db"),
        postgres("host=one dbname=a"),
        postgres("host=one dbname=b"),
        postgres("postgresql://postgres.a:pw@eu.pooler.supabase.com/postgres"),
        postgres("postgresql://postgres.b:pw@eu.pooler.supabase.com/postgres"),
    ]
    assert len({collection_name(each) for each in places}) == len(places)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (None, {"llm": {"provider": "openai"}, "history_db_path": "history.db"}),
        (None, config(collection_name="mem0", path="/tmp/qdrant", host=None)),
        (config(path="db"), config(path="./db/", on_disk=True, embedding_model_dims=384)),
        (config(host="one", port=1, api_key="old"), config(port="1", host="one", api_key="new")),
        (postgres("postgresql://a:old@one/db"), postgres("postgres://b:n@w/?@one/db?sslmode=x")),
        (postgres("host=one password=old"), postgres("password='n host=w' host=one")),
    ],
)
def test_credentials_tuning_and_spelling_do_not_change_the_collection(one, other):
    assert collection_name(one) == collection_name(other)


def test_a_config_object_has_the_collection_of_its_dict():
    class Qdrant(BaseModel):
        collection_name: str = "mem0"
        port: int = 6333

    class VectorStore(BaseModel):
        config: Qdrant

    class Config(BaseModel):
        vector_store: VectorStore

    given = config(collection_name="a")
    assert collection_name(Config(**given)) == collection_name(given) != "default"


def test_one_collection_cannot_read_or_change_anothers_memory(memory):
    one, other = (Memory(config(path=path), store=memory) for path in ("one", "other"))
    said = [{"role": "user", "content": "I like tea"}, {"role": "assistant", "content": "Tea!"}]
    id = one.add(said, **ALICE, agent_id="aide")["results"][0]["id"]
    assert visible(other) == texts(other.get_all(agent_id="aide")) == other.history(id) == []
    assert other.get(id) is None
    for change in (other.delete, other.forget, lambda id: other.update(id, "rum")):
        with pytest.raises(InputError, match="not found"):
            change(id)
    other.add(said, **ALICE, agent_id="aide")
    assert visible(one) == visible(other) == ["I like tea", "Tea!"]
    assert one.get(id)["metadata"] is None


@each_removal
def test_a_collection_destroys_its_own_memories_and_no_others(live, trial, local, path, remove):
    live.add("tea in Ghent", **ALICE, agent_id="aide")
    trial.add("tea in Zyxmoor", **ALICE, agent_id="aide")
    remove(trial)
    assert visible(trial) == []
    assert visible(live) == texts(live.get_all(agent_id="aide")) == ["tea in Ghent"]
    assert b"Zyxmoor" not in bytes_beside(path)
    live.reset()
    assert list(local.scopes()) == []


def test_another_collection_outdates_nothing(live, trial, local):
    live.add("I live in Leith.", **ALICE, timestamp="2021-01-01")
    live.add("I moved to Ghent.", **ALICE, timestamp="2022-01-01")
    trial.add("I moved to Oslo. That is where I live now.", **ALICE, timestamp="2023-01-01")
    first, second = live.search("Where do I live?", **ALICE)["results"]
    assert (first["memory"], second["outdated_by"]) == ("I moved to Ghent.", first["id"])
    assert "outdated_by" not in first
    own = {"mem0_collection": live.collection}
    assert "Oslo" not in local.scoped("alice").recall("Where do I live?", metadata=own).text


def test_an_unclaimed_memory_is_found_by_all_and_hidden_only_from_the_one_that_is_reset(
    live, trial, local, caplog
):
    id = add_unclaimed(local, "old tea")
    trial.add("new tea", **ALICE, agent_id="aide")
    assert visible(trial) == ["old tea", "new tea"]
    with caplog.at_level(logging.WARNING, "bethink"):
        trial.reset()
    assert "reset hid 1" in caplog.text
    assert (visible(trial), trial.get(id), visible(live)) == ([], None, ["old tea"])
    trial.reset()
    assert local.scoped("alice").status().messages == 2  # the memory, and one note


def test_deleting_a_user_destroys_their_unclaimed_memories_even_if_hidden(live, local, path):
    add_unclaimed(local, "tea in Zyxmoor")
    add_unclaimed(local, "tea for Bob", "bob")
    live.reset()
    live.delete_all(**ALICE)
    assert list(local.scopes()) == ["bob"]
    assert b"Zyxmoor" not in bytes_beside(path)

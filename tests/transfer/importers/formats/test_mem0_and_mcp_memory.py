"""The files of other memory systems."""

import json

import pytest
from chat_exports import mutated, reads_or_refuses
from hypothesis import given

from bethink.integrations import mem0


def remembered(id, text, user="ada", **more):
    fields = {"id": id, "memory": text, "hash": "0", "metadata": None, "user_id": user}
    return fields | {"created_at": "2025-03-04T09:00:00-08:00", "updated_at": None} | more


@pytest.mark.parametrize(
    "saved",
    [
        lambda each: [{"results": each, "relations": [{"source": "ada"}]}],
        lambda each: [each],
        lambda each: each,
        lambda each: [{"count": 2, "next": None, "results": [one]} for one in each],
    ],
    ids=["open source", "a list", "lines", "pages"],
)
def test_each_user_of_mem0_gets_the_scope_that_its_adapter_reads(memory, write, saved):
    tagged = {"metadata": {"topic": "home"}, "agent_id": "planner", "run_id": "r1"}
    memories = [remembered("1", "Lives in Ghent", **tagged), remembered("2", "Likes chess", "bo")]
    assert memory.import_files(write(*saved(memories))).scopes == {"ada": 1, "bo": 1}
    assert memory.scoped("ada").belief("user", "lives_in").value == "Ghent"
    (found,) = mem0.Memory(store=memory).get_all(filters={"user_id": "ada"})["results"]
    assert (found["id"], found["agent_id"], found["run_id"]) == ("1", "planner", "r1")
    assert found["metadata"] == {"topic": "home"}


def test_a_memory_that_mem0_updated_is_corrected_and_never_turned_back(memory, write):
    old = write({"results": [remembered("1", "Lives in Leith")]}, name="old.json")
    new = write([remembered("1", "Lives in Ghent", updated_at="2025-06-01T09:00:00Z")])
    ours = memory.scoped("ours")
    ours.import_files(old)
    assert ours.import_files(new, dry_run=True).edited == ours.import_files(new).edited == 1
    assert (ours.import_files(old).known, ours.import_files(new).known) == (1, 1)
    assert (ours.get("1").text, ours.get("1").earlier_texts) == (
        "Lives in Ghent",
        ("Lives in Leith",),
    )


ENTITIES = [
    {"name": "Ada_Voss", "entityType": "person", "observations": ["Lives in Ghent", ""]},
    {"name": "default_user", "entityType": "person", "observations": ["Likes chess"]},
]
RELATIONS = [{"from": "Ada_Voss", "to": "Norvane", "relationType": "works_at"}]
LINES = [{"type": "entity"} | e for e in ENTITIES] + [{"type": "relation"} | r for r in RELATIONS]


def test_the_mcp_servers_graph_becomes_messages_and_beliefs(memory, write):
    assert memory.import_files(write(*LINES, name="memory.json")).formats == {"MCP memory": 4}
    assert {(b.entity.lower(), b.attribute, b.value) for b in memory.beliefs()} == {
        ("ada voss", "lives_in", "Ghent"),
        ("ada voss", "employer", "Norvane"),
        ("user", "likes", "chess"),
    }
    grown = [ENTITIES[0] | {"observations": ["Speaks Dutch", "Lives in Ghent"]}]
    graph = json.dumps({"entities": grown, "relations": RELATIONS}, indent=2)
    summary = memory.import_files(write(graph.encode()))
    assert (summary.added, summary.known) == (1, 3)


@given(mutated(LINES) | mutated([{"results": [remembered("1", "a"), remembered("2", "b")]}]))
def test_any_record_gives_messages_or_our_own_error(memory, write, lines):
    reads_or_refuses(memory, write(*lines))


def test_a_page_of_mem0_may_hold_a_whole_result(memory, write):
    page = {"count": 1, "results": {"results": [remembered("1", "Likes chess")]}, "memories": None}
    assert memory.import_files(write(page)).formats == {"mem0": 1}


def test_a_graph_may_begin_with_a_record_of_another_kind(memory, write):
    assert memory.import_files(write({"type": "marker"}, *LINES)).formats == {"MCP memory": 4}

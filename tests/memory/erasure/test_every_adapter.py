import asyncio
import json
import subprocess

import pytest
from servers import agent_of
from staging import bytes_beside, sql
from starlette.testclient import TestClient
from typer.testing import CliRunner

from bethink import AsyncMemory, InputError
from bethink.cli import app
from bethink.integrations import mem0
from bethink.integrations.anthropic import MemoryTool
from bethink.integrations.claude_code import install
from bethink.integrations.langgraph import BethinkStore
from bethink.integrations.openai_agents import BethinkSession
from bethink.server.access import Access, Policy
from bethink.server.app import create_app
from bethink.server.mcp import server
from bethink.server.mcp.server import ClientScopes
from bethink.storage.db import schema

TABLES = schema.metadata.tables
SAID = "My clinic is Zyxmoor House"


def cli(*arguments):
    return json.loads(CliRunner().invoke(app, [*map(str, arguments), "--json"]).stdout)


def rest_of(memory, **policy):
    return TestClient(create_app(memory, Policy(**policy)), "http://localhost:8765")


def test_what_any_adapter_destroys_is_in_no_row_and_no_file(memory, store, path, monkeypatch):
    monkeypatch.setenv("BETHINK_STORE", store)
    monkeypatch.setenv("BETHINK_ENCODER", "none")
    (project := path.parent.with_name("shop")).mkdir()
    awaited, graph, tool = AsyncMemory(memory), BethinkStore(memory), MemoryTool(memory)
    session, named = BethinkSession(memory, "chat"), memory.scoped("zyxmoor")

    def is_there():
        if store == str(path):
            return b"zyxmoor" in bytes_beside(path).lower()
        every = " UNION ALL ".join(f"SELECT CAST(t AS text) FROM {name} t" for name in TABLES)
        held = repr(sql(store, every))
        return "yxmoor" in held or b"yxmoor".hex() in held

    def add():
        memory.add(SAID, session="s")
        memory.settle()

    def last():
        return memory.messages().items[-1].id

    def by_hook():
        event = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": SAID}
        command = install.hook_command(store=None, encoder=None)
        given = json.dumps({**event, "cwd": str(project)})
        subprocess.check_output(command, input=given, text=True)

    def by_session():
        asyncio.run(session.add_items([{"role": "user", "content": SAID}] * 2))
        asyncio.run(session.pop_item())
        asyncio.run(session.clear_session())

    def by_mem0():
        m0.delete(m0.add(SAID, user_id="default")["results"][0]["id"])

    def as_a_user():
        m0.add(SAID, user_id="zyxmoor", agent_id="planner")

    def file(command, **more):
        tool.call({"command": command, "path": "/memories/a.md", **more})

    memory.add("My clinic is Harrowgate", id="kept")
    with (
        agent_of(server.create_server(lambda _: ClientScopes(Access(memory), None, []))) as agent,
        rest_of(memory) as rest,
        mem0.Memory() as m0,
    ):
        adapters = {
            "Python": (add, lambda: memory.forget(last())),
            "async": (add, lambda: asyncio.run(awaited.forget(session="s"))),
            "CLI": (add, lambda: cli("forget", "--session", "s")),
            "REST": (add, lambda: rest.post("/v1/forget", json={"session": "s"})),
            "MCP": (add, lambda: agent.call("forget", id=last())),
            "hooks": (by_hook, lambda: cli("erase", "--project", project, "--yes")),
            "LangGraph": (
                lambda: graph.put(("notes",), "one", {"text": SAID}),
                lambda: graph.delete(("notes",), "one"),
            ),
            "OpenAI": (by_session, lambda: asyncio.run(session.forget())),
            "Anthropic": (lambda: file("create", file_text=SAID), lambda: file("delete")),
            "mem0": (by_mem0, lambda: m0.forget(last())),
            "mem0, a user": (as_a_user, lambda: m0.delete_all(user_id="zyxmoor")),
            "Python, a user of mem0": (as_a_user, named.erase),
            "REST, a user of mem0": (as_a_user, lambda: rest.delete("/v1/scopes/zyxmoor")),
        }
        for adapter, (write, destroy) in adapters.items():
            write()
            assert is_there(), adapter
            destroy()
            assert not is_there(), adapter
    assert [each.id for each in memory.messages()] == ["kept"]
    assert memory.audit(all_scopes=True)


def test_a_model_forgets_one_message_at_a_time_and_only_where_it_may_write(local):
    for scope in map(local.scoped, ("default", "personal", "team", "other")):
        scope.add_many([{"text": SAID}, {"text": "Zyxmoor, yes", "id": "echo"}])
    with agent_of(
        server.create_server(lambda _: ClientScopes(Access(local), None, ["personal", "team"]))
    ) as agent:
        for given in ({}, {"id": [1, 2]}, {"id": None}, {"id": 1, "all_scopes": True}):
            agent.refusal("forget", **given)
        for id in ("[team:1]", "[other:1]"):
            assert "cannot use that scope" in agent.refusal("forget", id=id)
        assert agent.call("forget", id="[personal:1]")["repeats"] == [{"id": "echo", "cited_as": 2}]
    counts = {name: local.scoped(name).status().messages for name in local.scopes()}
    assert counts == {"default": 2, "personal": 1, "team": 2, "other": 2}


def test_only_a_key_that_writes_everywhere_forgets_everywhere(local):
    for name in ("default", "other"):
        local.scoped(name).add(SAID, at="2001-01-01")
    everywhere = {"older_than": "90d", "all_scopes": True}
    with rest_of(local, require_keys=True) as rest:

        def post(body, address="/v1/forget", **rights):
            headers = {"Authorization": f"Bearer {local.keys.create('cron', **rights).secret}"}
            return rest.post(address, json=body, headers=headers)

        assert post(everywhere, write=True).status_code == 403
        assert post(everywhere, all_scopes=True).status_code == 403
        full = {"all_scopes": True, "write": True}
        assert post(everywhere, "/v1/forget?scope=other", **full).status_code == 422
        for body in (None, {}, {"id": None, "session": None}, {"metadata": {}}):
            assert post(body, **full).status_code == 422
        assert post(everywhere, **full).json()["messages"] == 2


def test_retention_spares_the_directory_that_leads_to_newer_memories(local):
    with mem0.Memory(store=local) as m0:
        m0.add(SAID, user_id="joss", agent_id="planner")
        assert local.forget(role="system", all_scopes=True).messages == 0
        [found] = m0.get_all(filters={"agent_id": "planner"})["results"]
        assert m0.forget(found["id"]).messages == 1
        with pytest.raises(InputError, match="not found"):
            m0.forget(found["id"])

"""One store, and all its adapters at once."""

import asyncio
import json
import os
import subprocess

import pytest
from servers import agent_of, http, listening, over_http, over_stdio
from staging import hook_in_process, run
from typer.testing import CliRunner

from bethink import AsyncMemory, Memory
from bethink.cli import app
from bethink.integrations import mem0
from bethink.integrations.anthropic import MemoryTool
from bethink.integrations.claude_code import install
from bethink.integrations.langgraph import MESSAGES, BethinkStore
from bethink.integrations.openai_agents import BethinkSession
from bethink.transfer.agent_logs.projects import project_scope


@pytest.fixture(autouse=True)
def configured(store, monkeypatch):
    monkeypatch.setenv("BETHINK_STORE", store)
    monkeypatch.setenv("BETHINK_ENCODER", "none")


def cli(*arguments):
    return json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)


def payload(event, folder=".", **fields):
    return json.dumps({"hook_event_name": event, "session_id": "s", "cwd": str(folder), **fields})


def hook(*where, **fields):
    command = install.hook_command(store=None, encoder=None)
    return subprocess.check_output(command, input=payload(*where, **fields), text=True)


def test_what_one_adapter_writes_every_other_reads_under_the_same_id(monkeypatch):
    monkeypatch.setenv("BETHINK_SCOPE", "ilka")
    with (
        Memory() as memory,
        listening("serve") as address,
        http(address) as rest,
        agent_of(over_stdio()) as stdio,
        agent_of(over_http(f"{address}/mcp")) as remote,
        mem0.Memory() as m0,
    ):
        awaited, graph, tool = AsyncMemory(memory), BethinkStore(memory), MemoryTool(memory)

        def last():
            return memory.messages().items[-1].id

        def by_hook(text):
            hook("UserPromptSubmit", prompt=text)
            return last()

        def by_session(text):
            item = {"role": "user", "content": text}
            asyncio.run(BethinkSession(memory, "chat").add_items([item]))
            return last()

        def by_graph(text):
            graph.put(("notes",), "one", {"text": text})
            return graph.message_id(("notes",), "one")

        def by_tool(text):
            tool.call({"command": "create", "path": "/memories/a.md", "file_text": text})
            return tool.message_id("/memories/a.md")

        writers = {
            "The anchor is rusty": lambda text: memory.add(text).id,
            "The bilge is dry": lambda text: asyncio.run(awaited.add(text)).id,
            "The compass is new": lambda text: cli("add", text)["id"],
            "The dinghy is blue": lambda t: rest.post("/v1/messages", json={"text": t}).json()[
                "id"
            ],
            "The engine is loud": lambda text: stdio.call("remember", text=text)["id"],
            "The fender is split": lambda text: remote.call("remember", text=text)["id"],
            "The galley is small": lambda text: m0.add(text, user_id="ilka")["results"][0]["id"],
            "The hatch is stuck": by_hook,
            "The jib is torn": by_session,
            "The keel is deep": by_graph,
            "The ladder is short": by_tool,
        }
        written = {write(text): text for text, write in writers.items()}
        assert len(written) == len(writers)

        for id, text in written.items():
            view = {"command": "view", "path": f"/memories/bethink/messages/{id}"}
            item = graph.get(("notes",), "one") if "keel" in text else graph.get(MESSAGES, id)
            read = [
                memory.get(id).text,
                asyncio.run(awaited.get(id)).text,
                cli("show", id)["text"],
                rest.get(f"/v1/messages/{id}").json()["text"],
                stdio.call("read_source", id=id)["text"],
                remote.call("read_source", id=id)["text"],
                m0.get(id, user_id="ilka")["memory"],
                item.value["text"],
                tool.call(view),
            ]
            assert [each for each in read if text not in each] == []

        # A hook and a session read by context, and by conversation.
        for id, text in written.items():
            sent = payload("UserPromptSubmit", prompt=f"What about the {text.split()[1]}?")
            context = hook_in_process(sent.encode())
            assert f"[{memory.get(id).seq}] " in context
            assert text in context
        rest.post("/v1/messages", json={"text": "The mast is tall", "session": "chat"})
        items = asyncio.run(BethinkSession(memory, "chat").get_items())
        assert [each["content"] for each in items] == ["The jib is torn", "The mast is tall"]


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_the_adapters_agree_on_the_project_from_any_folder_and_name_it(tmp_path, monkeypatch):
    folders = [tmp_path / name for name in ("mcp", "cli", "rest", "python")]
    for folder in folders:
        folder.mkdir()
    monkeypatch.setenv("BETHINK_SCOPE", "atlas")
    monkeypatch.chdir(folders[3])
    question = "When do we ship?"
    with agent_of(over_stdio(cwd=folders[0])) as agent:
        id = agent.call("remember", text="We ship on Thursdays", speaker="Ronan")["id"]
        told = agent.call("recall", query=question)
    with listening("serve", cwd=folders[2]) as address, http(address) as rest, Memory() as memory:
        context = memory.recall(question)
        others = [
            json.loads(run("recall", question, "--json", cwd=folders[1]).stdout),
            rest.post("/v1/recall", json={"query": question}).json(),
        ]
    assert (context.message_ids, context.scope) == ([id], "atlas")
    assert context.store.endswith(os.environ["BETHINK_STORE"].rpartition("/")[2])
    assert told.endswith(f"Scope atlas, in {context.store}")
    for each in others:
        assert (each["message_ids"], each["scope"], each["store"]) == ([id], "atlas", context.store)


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_the_option_for_a_project_gives_the_scope_of_the_hooks(tmp_path):
    subprocess.run(["git", "init", "shop"], cwd=tmp_path, check=True, capture_output=True)
    (inner := tmp_path / "shop" / "src").mkdir()
    hook("UserPromptSubmit", inner, prompt="We ship on Thursdays")
    with agent_of(over_stdio("--project", ".", cwd=inner.parent)) as agent:
        assert "Thursdays" in agent.call("recall", query="ship")
    assert cli("recall", "ship", "--project", str(inner))["scope"] == project_scope(inner.parent)

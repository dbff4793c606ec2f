"""The setups that the docs offer for pasting, run as their clients would run them."""

import json
import re
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from servers import agent_of, listening, over_stdio

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.M | re.S)


@pytest.fixture(autouse=True)
def keywords_only(monkeypatch):
    monkeypatch.setenv("BETHINK_ENCODER", "none")


def test_the_four_clients_share_what_the_page_says_they_share(tmp_path):
    desktop, cursor = (json.loads(b)["mcpServers"]["bethink"] for b in blocks("mcp.md", "json"))
    [codex] = (tomllib.loads(b)["mcp_servers"]["bethink"] for b in blocks("mcp.md", "toml"))
    [claude] = (shlex.split(b.partition(" -- bethink ")[2]) for b in blocks("mcp.md", "sh"))
    for number, args in enumerate([desktop["args"], claude, cursor["args"], codex["args"]]):
        _, *options = (each.replace("${workspaceFolder}", str(tmp_path)) for each in args)
        with agent_of(over_stdio(*options, cwd=tmp_path)) as agent:
            agent.call("remember", text=f"note {number}")
            context = agent.call("recall", query="note")
        assert all(f"note {earlier}" in context for earlier in range(number + 1))


@pytest.mark.skipif(not shutil.which("curl"), reason="curl was not found")
def test_the_requests_by_curl(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    [block] = blocks("rest.md", "sh")
    with listening("serve") as address:
        lines = block.replace("http://127.0.0.1:8765", address).splitlines()
        added, context, page = (json.loads(subprocess.check_output(shlex.split(c))) for c in lines)
    assert context["message_ids"] == [added["id"]]
    assert [belief["value"] for belief in page["items"]] == ["Ghent"]

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import BETHINK, agent_of, over_stdio

from bethink import Memory

STAGED = """
import os, pathlib, threading
from bethink.cli import main
from bethink.nlp.embeddings.encoder import OnnxEncoder

class Noisy:
    def encode(self, texts):
        print("noise from print", flush=True)
        os.write(1, b"noise from the descriptor\\n")
        return [[1, len(text)] for text in texts]

def load(name):
    pathlib.Path(os.environ["LOADING"]).touch()
    if name == "staged/endless":
        threading.Event().wait()
    return Noisy()

OnnxEncoder.from_hub = load
main()
"""
PROGRAM = [sys.executable, "-c", STAGED]
CLIENT = {"capabilities": {}, "clientInfo": {"name": "pipe", "version": "1"}}
OPENING = [
    {"id": 0, "method": "initialize", "params": {"protocolVersion": "2025-06-18", **CLIENT}},
    {"method": "notifications/initialized"},
]


@pytest.fixture(autouse=True)
def loading(tmp_path, path, monkeypatch):
    """Return the path of a file that is created when a model begins to load."""
    monkeypatch.setenv("BETHINK_STORE", str(path))
    monkeypatch.setenv("LOADING", str(tmp_path / "loading"))
    return tmp_path / "loading"


def piped(program, encoder, *calls):
    """Write a whole session at once, close the input, and check that no process is left."""
    asked = [
        {"id": id, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
        for id, (name, arguments) in enumerate(calls, 1)
    ]
    lines = "".join(json.dumps({"jsonrpc": "2.0", **each}) + "\n" for each in OPENING + asked)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [*program, "mcp", "--encoder", encoder]
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as server:
        try:
            printed, logged = server.communicate(lines, timeout=60)
        finally:
            server.kill()
    assert server.returncode == 0, logged
    with pytest.raises(ProcessLookupError):
        os.killpg(server.pid, 0)
    replies = [json.loads(line) for line in printed.splitlines()]
    assert [(r["jsonrpc"], r["id"]) for r in replies] == [("2.0", n) for n in range(len(calls) + 1)]
    return [reply["result"] for reply in replies[1:]], logged


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_every_call_is_answered_while_the_encoder_never_loads(mode, loading):
    with agent_of(over_stdio("--encoder", "staged/endless", program=PROGRAM), mode=mode) as agent:
        assert agent.client.server_info.name == "bethink"
        assert not loading.exists()
        assert "remember" in agent.tools()
        agent.call("remember", text="The spare key is with Fenwick", speaker="Odile")
        context = agent.call("recall", query="spare key")
        assert loading.exists()
    assert "Fenwick" in context
    assert "Degraded: Using keywords only" in context


def test_what_an_encoder_prints_goes_to_standard_error():
    calls = [("remember", {"text": "Bins go out on Tuesday"}), ("recall", {"query": "bins"})]
    (_, context), logged = piped(PROGRAM, "staged/noisy", *calls)
    assert "Tuesday" in context["content"][0]["text"]
    assert "noise from print" in logged
    assert "noise from the descriptor" in logged


def test_overlapping_short_sessions_leave_their_notes_and_no_process(path):
    def session(number):
        program, encoder = (PROGRAM, "staged/endless") if number % 5 == 0 else (BETHINK, "none")
        piped(program, encoder, ("remember", {"text": f"note {number}"}))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(session, range(8)))
    with Memory(path, encoder=None) as memory:
        assert {each.text for each in memory.messages()} == {f"note {n}" for n in range(8)}


def test_the_real_encoder_finds_by_meaning(minilm):
    with agent_of(over_stdio("--encoder", minilm.name)) as agent:
        agent.call("remember", text="Penicillin gives me a rash")
        while "Degraded" in (context := agent.call("recall", query="drug allergies")):
            assert "so far" in context or "not loaded yet" in context
    assert "Penicillin" in context

"""Input past a limit is refused early, under a cap on memory, as docs/limits.md says."""

import json
import os
import re
import socket
import subprocess
import sys
import zlib
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import excesses
import pytest
from excesses import MB
from hypothesis import given
from hypothesis import strategies as st
from llm_server import LLMServer, Reply
from servers import BETHINK, http, listening

from bethink import InputError, Memory, limits
from bethink.integrations.claude_code import failures

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")

CAP = 500 * MB
PAGE = Path(__file__).parent.parent / "docs" / "limits.md"


def capped(**more):
    """For `subprocess`. Each thread of numpy's would count towards the cap."""
    return {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
        "env": {**os.environ, "OPENBLAS_NUM_THREADS": "1", "BETHINK_ENCODER": "none", **more},
    }


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    options = capped(HOME=str(folder))
    options["env"] = {k: v for k, v in options["env"].items() if not k.startswith("BETHINK_")}
    command = [sys.executable, excesses.__file__]
    child = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True, **options)
    return json.loads(child.stdout)


@pytest.mark.xdist_group("excesses")
@pytest.mark.parametrize("name", excesses.WITHIN)
def test_input_within_a_limit_is_taken(outcomes, name):
    assert outcomes["within"][name]["error"] is None


@pytest.mark.xdist_group("excesses")
@pytest.mark.parametrize("name", excesses.PAST)
def test_input_past_a_limit_is_refused_early_and_changes_nothing(outcomes, name):
    (_, words, most_taken), found = excesses.PAST[name], outcomes["past"][name]
    assert re.match(f"InputError: .*{words}", found["error"] or "")
    assert found["taken"] <= most_taken
    assert found["messages"] == 0


@pytest.mark.xdist_group("excesses")
def test_the_page_has_each_figure_that_a_refusal_names(outcomes):
    def figures(text):
        return set(re.findall(r"\d+", text.replace(",", "")))

    limits_named = figures(" ".join(words for _, words, _ in excesses.PAST.values()))
    assert limits_named <= figures(" ".join(str(found) for found in outcomes["past"].values()))
    assert limits_named <= figures(PAGE.read_text("utf-8"))


def fed_without_end(command):
    """How many bytes it took, its status and its errors."""
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, **pipes, **capped()) as child:
        sent = 0
        with suppress(BrokenPipeError):
            while sent < 2 * CAP:
                sent += child.stdin.write(b"x" * MB)
        told = child.communicate(timeout=60)[1].decode()
    return sent, child.returncode, told


def test_the_command_stops_reading_an_endless_input(path):
    sent, status, told = fed_without_end([*BETHINK, "add", "-", "--store", path])
    assert sent <= 11 * MB
    assert status != 0
    assert "10 MB" in told


def test_a_hook_stops_reading_an_endless_input():
    sent, status, _ = fed_without_end([sys.executable, "-m", "bethink.integrations.claude_code"])
    assert sent <= 51 * MB
    assert status == 0
    assert "over 50 MB" in failures.latest().cause


def test_a_server_refuses_what_is_past_its_limits_and_goes_on(path):
    Memory(path, encoder=None).close()
    lists = b'{"messages":[%s[]]}' % (b"[]," * 5 * MB)
    refused = {
        "16 MB": (413, b" " * (16 * MB + 1)),
        "250,000 values": (413, lists),
        "250,000 values.": (413, lists[:MB].decode().encode("utf-16")),
        "128 levels": (413, b"[" * 129),
        "100 deep": (
            422,
            json.dumps({"messages": [{"text": "a", "metadata": excesses.deep(101)}]}),
        ),
        "messages has over 10,000": (422, json.dumps({"messages": [1] * 10_001})),
        "It has over 10,000": (
            422,
            json.dumps({"messages": [], **dict.fromkeys(range(200_000), 1)}),
        ),
    }
    with listening("serve", "--no-work", "--store", path, **capped()) as url, http(url) as client:
        for words, (status, body) in refused.items():
            kind = {"Content-Type": "application/json"}
            reply = client.post("/v1/batches", content=body, headers=kind)
            assert (reply.status_code, words in reply.text) == (status, True), reply.text
        steps = {"name": "p", "description": "Do it.", "steps": [1] * 10_000}
        assert client.post("/v1/procedures", json=steps).status_code == 422
        assert client.post("/mcp", content=lists).status_code == 413
        assert client.get("/health", headers={"X": "x" * 64_000}).status_code == 431
        assert client.get("/health", headers={"X": "x" * 63_000}).status_code == 200
        assert sent_of_endless_headers(url) < 20 * MB
        assert client.get("/v1/status").json()["messages"] == 0
        within = json.dumps({"text": "Hello", "metadata": excesses.deep(100)}).ljust(16 * MB)
        assert client.post("/v1/messages", content=within, headers=kind).is_success


def sent_of_endless_headers(url):
    """How many bytes went before the server hung up. Most of them lay in the system's buffers."""
    sent = 0
    with socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=60) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nX: ")
        with suppress(ConnectionError):
            while sent < 2 * CAP:
                sent += connection.send(b"x" * MB)
    return sent


def test_mcp_answers_a_line_that_is_past_its_limits_and_goes_on(path):
    ping = b'{"jsonrpc":"2.0","id":%d,"method":"ping","params":{"a":'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*BETHINK, "mcp", "--store", path], **pipes, **capped()) as server:

        def answer(*pieces):
            server.stdin.writelines(pieces)
            server.stdin.flush()
            reply = json.loads(server.stdout.readline())
            return reply["id"], reply.get("error", {}).get("message", "")[:26]

        too_long = "The request is over 16 MB."
        assert answer(ping % 1, b'"', b"x" * 16 * MB) == (1, too_long)  # before the line has ended
        server.stdin.writelines([*[b"x" * MB] * (CAP // MB - 100), b'"}}\n'])
        last = b'"},"jsonrpc":"2.0","id":"two"}\n'
        assert answer(b'{"method":"ping","params":{"a":"', b"x" * 17 * MB, last) == (
            "two",
            too_long,
        )
        assert answer(ping % 3, b"[", b"[]," * MB, b"[]]}}\n") == (3, "The request has over 250,0")
        assert answer(ping % 4, b"[" * 1000, b"\n") == (4, "The request is too deep: o")
        assert answer((ping % 5 + b"1}}").ljust(16 * MB), b"\n") == (5, "")
        server.stdin.close()
        assert server.wait(timeout=60) == 0


def test_a_models_reply_is_not_unpacked_past_its_limit(path, monkeypatch):
    with Memory(path, encoder=None) as memory:
        memory.add("The kiln is lit.")
    vast = zlib.compressobj(wbits=31, level=1)
    head = vast.compress(b" " * MB) + vast.flush(zlib.Z_FULL_FLUSH)
    block = vast.compress(b" " * MB) + vast.flush(zlib.Z_FULL_FLUSH)
    with LLMServer(Reply(200, head + block * 2000, {"content-encoding": "gzip"})) as server:
        server.stand_in(monkeypatch)
        command = [*BETHINK, "ask", "Is the kiln lit?", "--llm", "openai:m", "--store", path]
        asked = subprocess.run(command, capture_output=True, text=True, check=False, **capped())
    assert "reply is over 4 MB" in asked.stdout + asked.stderr


VALUES = st.recursive(
    st.none() | st.integers() | st.text('a"\\,[]{}é'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text('a"\\,['), inner),
    max_leaves=10,
)


def marks(value):
    inner = list(value.values()) if isinstance(value, dict) else value
    return max(len(inner), 1) + sum(map(marks, inner)) if isinstance(inner, list) else 0


@given(VALUES)
def test_measuring_counts_no_mark_in_a_string_and_never_more_than_is_written(value):
    text, count = json.dumps([value], ensure_ascii=False), marks([value])
    limits.check_json("It", f"{text}[1,2]", count)
    with pytest.raises(InputError, match="values"):
        limits.check_json("It", text, count - 1)
    assert limits.measure("value", [value], MB) <= len(text)

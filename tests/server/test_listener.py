import signal
import socket
import subprocess
import sys

import pytest
from servers import http, listening
from staging import eventually, run

from bethink import Memory


@pytest.fixture(autouse=True)
def place(path, monkeypatch):
    monkeypatch.setenv("BETHINK_STORE", str(path))
    monkeypatch.setenv("BETHINK_ENCODER", "none")


def test_a_server_does_the_pending_work_that_other_processes_leave(path, minilm):
    with (
        listening("serve", "--encoder", minilm.name) as address,
        http(address) as client,
        Memory(path, scope="elsewhere", encoder=None) as memory,
    ):
        memory.add("Penicillin gives me a rash")
        eventually(lambda: not client.get("/v1/status?scope=elsewhere").json()["pending"])
        [hit] = client.post("/v1/search?scope=elsewhere", json={"query": "drug allergies"}).json()
    assert hit["text"] == "Penicillin gives me a rash"


@pytest.mark.parametrize("subcommand", [["serve"], ["mcp", "--http"]], ids=" ".join)
def test_beyond_loopback_nothing_listens_until_there_is_a_key(subcommand):
    done = run(*subcommand, "--host", "0.0.0.0", "--port", 0, timeout=60)
    assert done.returncode == 1
    assert "bethink key create" in done.stderr


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = run("serve", "--port", taken.getsockname()[1], timeout=60)
    assert done.returncode == 1
    assert done.stderr.startswith("error: Cannot listen on 127.0.0.1")


def without(package, *arguments):
    script = f"import sys; sys.modules[{package!r}] = None; from bethink.cli import main; main()"
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("subcommand", "absent", "extra"), [("serve", "fastapi", "server"), ("mcp",) * 3]
)
def test_a_missing_extra_is_named(subcommand, absent, extra):
    done = without(absent, subcommand)
    assert done.returncode == 1
    assert f"extra `{extra}`" in done.stderr
    assert "Traceback" not in done.stderr


def test_the_demo_names_a_missing_extra_before_it_does_any_work(path):
    done = without("fastapi", "demo", "--serve", "--encoder", "none", "--store", str(path))
    assert "extra `server`" in done.stderr
    assert not path.exists()


def test_a_terminated_demo_leaves_no_store_behind(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    with listening("demo", "--serve", "--encoder", "none", stop=signal.SIGTERM):
        assert list(folder.iterdir())
    assert not list(folder.iterdir())

"""Downloading, caching and running the built-in encoder."""

import json
import os
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
from staging import ids, run

from bethink import InputError, Memory
from bethink.nlp.embeddings import encoder, hub
from bethink.settings import DEFAULT_ENCODER

MODEL = "onnx/model_quantized.onnx"
PINNED = hub.PINS[DEFAULT_ENCODER].commit


@pytest.fixture
def mirror(minilm, tmp_path):
    """A hub on loopback with the real model's files, and an empty cache to download them into.

    Its main has moved on from the pinned commits. A test may alter a revision's model, or drop it.
    """
    state = SimpleNamespace(requests=[], altered=set(), absent=set())

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            state.requests.append(self.path)
            repository, _, place = self.path[1:].partition("/resolve/")
            revision, _, file = place.partition("/")
            if file:
                body = hub.find_cached_file(repository, file).read_bytes()
                if file == MODEL and revision in state.altered:
                    body += b"\0"
            else:
                repository = repository.removeprefix("api/models/").partition("?")[0]
                names = ["tokenizer.json", MODEL]
                files = [
                    {"rfilename": name} for name in names if hub.find_cached_file(repository, name)
                ]
                body = json.dumps({"id": repository, "siblings": files}).encode()
            main = ("f" if "main" in state.altered else "0") * 40
            self.send_response(404 if revision in state.absent else 200)
            self.send_header("X-Repo-Commit", main if revision == "main" else revision)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        address = f"http://127.0.0.1:{server.server_port}"
        ours = {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "hub"), "NO_PROXY": "127.0.0.1"}
        state.environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")} | ours
        yield state
        server.shutdown()


def test_the_model_downloads_once_and_until_then_recall_runs_on_keywords(mirror):
    environment, requests = mirror.environment, mirror.requests
    mirror.altered = {"main"}
    offline = environment | {"HF_HUB_OFFLINE": "1"}
    assert run("add", "My bike is green", env=offline).returncode == 0
    degraded = run("recall", "bike", "--json", env=offline)
    assert "keywords only" in degraded.stderr
    assert "green" in json.loads(degraded.stdout)["text"]
    assert "could not be downloaded" in json.loads(degraded.stdout)["notices"][0]

    first = run("recall", "bicycle", env=environment)
    assert "green" in first.stdout
    assert f"Downloading {DEFAULT_ENCODER}" in first.stderr
    requests.clear()
    assert run("recall", "bicycle", env=environment).stdout == first.stdout
    assert requests == []


def encoder_after_adding(mirror):
    result = run("add", "My bike is green", env=mirror.environment)
    with Memory(encoder=None) as memory:
        return memory.status().encoder, result.stderr


def test_a_mirror_that_has_only_main_is_used_unless_its_model_differs(mirror, tmp_path):
    mirror.absent, mirror.altered = {PINNED}, {"main"}
    encoder, warned = encoder_after_adding(mirror)
    assert (encoder, "SHA-256 differs" in warned) == (None, True)
    mirror.altered = set()
    assert encoder_after_adding(mirror)[0] == DEFAULT_ENCODER


def cache_snapshot(home, commit):
    """Lay out the default model as a download from main leaves it."""
    folder = home / "hub" / f"models--{DEFAULT_ENCODER.replace('/', '--')}"
    snapshot = shutil.copytree(
        encoder.find_local_model(DEFAULT_ENCODER)[0], folder / "snapshots" / commit
    )
    (folder / "refs").mkdir()
    (folder / "refs" / "main").write_text(commit)
    return snapshot


@pytest.mark.parametrize("commit", [PINNED, "1" * 40])
@pytest.mark.parametrize("file", [MODEL, "tokenizer.json"])
def test_an_earlier_download_is_used_only_while_it_has_the_pinned_content(
    minilm, tmp_path, monkeypatch, commit, file
):
    snapshot = cache_snapshot(tmp_path, commit)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    assert encoder.find_local_model(DEFAULT_ENCODER) == (snapshot, DEFAULT_ENCODER)
    (snapshot / file).write_text("other weights")
    assert encoder.find_local_model(DEFAULT_ENCODER) is None


def test_a_damaged_download_is_fetched_again(mirror, tmp_path):
    (cache_snapshot(tmp_path / "hub", PINNED) / MODEL).write_text("half a file")
    assert encoder_after_adding(mirror)[0] == DEFAULT_ENCODER
    assert not any("/main/" in request for request in mirror.requests)


def test_a_runtime_that_cannot_be_imported_is_named_and_keywords_still_work(
    tmp_path, path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with Memory(path, encoder=tmp_path) as memory:
        memory.add("My bike is green")
        context = memory.recall("bike")
        assert (memory.status().pending, memory.status().failed) == (1, 0)
    assert "green" in context.text
    assert "Install onnxruntime" in context.notices[0]


def test_a_hub_model_without_onnx_files_is_named(mirror):
    result = run("add", "hello", "--encoder", "nobody/nothing", env=mirror.environment)
    assert "nobody/nothing contains no ONNX encoder" in result.stderr
    assert "Stored" in result.stdout


def test_an_encoder_loads_from_a_folder(minilm, path):
    with Memory(
        path, encoder=hub.find_cached_file(DEFAULT_ENCODER, "tokenizer.json").parent
    ) as memory:
        memory.add_many([{"id": "bike", "text": "My bike is green"}, {"text": "Rent is due"}])
        assert ids(memory.search("bicycle", k=1)) == ["bike"]


def test_a_damaged_model_is_named_and_keywords_still_work(tmp_path, path):
    for name in ("model.onnx", "tokenizer.json"):
        (tmp_path / name).write_text("half a file")
    with Memory(path, encoder=tmp_path) as memory:
        memory.add("My bike is green")
        context = memory.recall("bike")
    assert "green" in context.text
    assert "damaged" in context.notices[0]


@pytest.mark.parametrize("choice", ["./no/such/folder", "minilm", 5])
def test_what_cannot_be_an_encoder_is_refused_before_a_store_is_made(path, choice):
    with pytest.raises(InputError, match="encoder"):
        Memory(path, encoder=choice)
    assert not path.exists()


def test_a_vector_depends_on_its_own_text_alone(minilm):
    together = minilm.encode(["a short one", "a much longer one, about boats " * 9])
    assert np.array_equal(together[0], minilm.encode(["a short one"])[0])


def test_the_end_of_a_long_passage_counts(minilm):
    first, second = minilm.encode(["word " * 200 + ending for ending in ("boat", "tax")])
    assert not np.allclose(first, second)

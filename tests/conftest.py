import gc
import os
import shutil
import uuid
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings
from postgres_server import PostgresServer
from reused_store import ReusedStore

from bethink import Memory
from bethink.llm import requests
from bethink.nlp.embeddings import tokens
from bethink.nlp.embeddings.encoder import OnnxEncoder
from bethink.settings import DEFAULT_ENCODER

OF_THE_MACHINE = ("OPENAI_", "ANTHROPIC_", "CLAUDE_", "LANGSMITH_", "LANGCHAIN_", "OTEL_")
OF_THE_MACHINE += ("XDG_DATA_HOME", "XDG_STATE_HOME")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_configure():
    gc.set_threshold(50_000)  # by default, looking for cycles takes a tenth of the time
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every child would compile its imports


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A home of its own for each test. Only the cache of models is the machine's."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    monkeypatch.setenv("XDG_CACHE_HOME", cache)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in list(os.environ):
        is_ours = name.startswith("BETHINK_") and not name.startswith("BETHINK_TEST_")
        if is_ours or name.startswith(OF_THE_MACHINE):
            monkeypatch.delenv(name)
    return tmp_path / "home"


@pytest.fixture
def waits(monkeypatch):
    """The pauses before a model is asked again, which are not sat out."""
    seconds = []
    monkeypatch.setattr(requests, "time", SimpleNamespace(sleep=seconds.append))
    return seconds


def found(program, name):
    if program is None:
        is_required = os.environ.get("BETHINK_TEST_POSTGRES") == "required"
        (pytest.fail if is_required else pytest.skip)(f"{name} was not found")
    return program


@pytest.fixture(scope="session")
def postgres():
    server = found(PostgresServer.find(), "PostgreSQL's initdb")
    with server.running():
        yield server


@pytest.fixture
def postgres_url(postgres):
    """A database with no tables. Dropped at once, its files never have to reach the disk."""
    name = f"t{uuid.uuid4().hex}"
    yield postgres.new_database(name)
    postgres.drop_database(name)


@pytest.fixture(scope="session")
def reused_store(postgres):
    return ReusedStore(postgres)


@pytest.fixture
def pooled_url(postgres, postgres_url):
    """The same store, through PgBouncer."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    with postgres.behind(found(program, "PgBouncer")) as through:
        yield through(postgres_url)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store" / "memory.db"


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, path):
    """An empty store on each backend. On PostgreSQL its tables are there already."""
    if request.param == "sqlite":
        yield str(path)
    else:
        reused = request.getfixturevalue("reused_store")
        yield reused.url
        reused.empty()


@pytest.fixture(params=["sqlite", "postgres"])
def unmade_store(request, path):
    """The place for a store on each backend, with nothing there yet."""
    return str(path) if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
def memory(store):
    with Memory(store, encoder=None) as opened:
        yield opened


@pytest.fixture
def local(path):
    """A memory on SQLite alone, for a test in which the backend plays no part."""
    with Memory(path, encoder=None) as opened:
        yield opened


@pytest.fixture(scope="session")
def minilm():
    tokens.download_tokenizer()
    return OnnxEncoder.from_hub(DEFAULT_ENCODER)

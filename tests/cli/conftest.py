import shlex

import pytest
from llm_server import LLMServer
from staging import NOTHING
from typer.testing import CliRunner

from bethink.cli import app


@pytest.fixture
def bethink(path, monkeypatch):
    """Run a command line in this process, on a new store and without an encoder."""
    monkeypatch.setenv("BETHINK_ENCODER", "none")
    monkeypatch.setenv("BETHINK_STORE", str(path))
    return lambda line, **options: CliRunner().invoke(app, shlex.split(line), **options)


@pytest.fixture
def server(monkeypatch, waits):
    """A local LLM server, which the commands are set up to use."""
    with LLMServer(NOTHING) as running:
        running.stand_in(monkeypatch)
        monkeypatch.setenv("BETHINK_LLM", "openai:some-model")
        yield running

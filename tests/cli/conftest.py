import shlex

import pytest
from typer.testing import CliRunner

from bethink.cli import app


@pytest.fixture
def bethink(path, monkeypatch):
    monkeypatch.setenv("BETHINK_ENCODER", "none")
    monkeypatch.setenv("BETHINK_STORE", str(path))
    return lambda line, **options: CliRunner().invoke(app, shlex.split(line), **options)

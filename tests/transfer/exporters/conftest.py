import shutil

import pytest
from lives import live

from bethink import Memory


@pytest.fixture(scope="session")
def lived(tmp_path_factory):
    path = tmp_path_factory.mktemp("lived") / "memory.db"
    live(path)
    return path


@pytest.fixture
def source(lived, tmp_path):
    """The scope halcyon, in a SQLite store of its own."""
    copy = shutil.copy(lived, tmp_path / "source.db")
    with Memory(copy, scope="halcyon", encoder=None) as opened:
        yield opened


@pytest.fixture
def export(source, tmp_path):
    source.export(tmp_path / "halcyon.jsonl")
    return tmp_path / "halcyon.jsonl"

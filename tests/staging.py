"""Stand-ins and probes that several tests share."""

import io
import json
import logging
import subprocess
import sys
import time
import zlib
from functools import lru_cache
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
from sqlalchemy import NullPool, create_engine, text

from bethink import Memory
from bethink.integrations.claude_code.__main__ import HookWatchdog
from bethink.storage.db import schema


class HashEncoder:
    """Stages an encoder's behaviour. Its vectors come from words alone, and mean nothing."""

    def __init__(self, name="hash", *, salt="", dimensions=32):
        self.name, self.salt, self.dimensions = name, salt, dimensions
        self.seen = []

    def encode(self, texts):
        self.seen += texts
        vectors = np.zeros((len(texts), self.dimensions))
        for vector, each in zip(vectors, texts, strict=True):
            for word in each.lower().split():
                vector[zlib.crc32((self.salt + word).encode()) % self.dimensions] += 1
        return vectors


def sql(store, statement, **parameters):
    """Reach into a store behind bethink's back."""
    with _engine(str(store)).begin() as connection:
        result = connection.execute(text(statement), parameters)
        return [tuple(row) for row in result] if result.returns_rows else None


def rows(store):
    with _engine(str(store)).begin() as connection:
        return {
            name: [tuple(row) for row in connection.exec_driver_sql(f"SELECT * FROM {name}")]
            for name in schema.metadata.tables
        }


def copy_rows(source, store):
    """Into an empty store of either kind. It is far quicker than to write them all again."""
    Memory(store, encoder=None).close()
    with _engine(str(source)).begin() as old, _engine(str(store)).begin() as new:
        for table in schema.metadata.tables.values():
            found = old.execute(table.select()).mappings().all()
            if found and table is not schema.store:
                new.execute(table.insert(), found)


def on_alternate_stores(name, values):
    """For variants of a test whose difference is none that the kind of store bears on."""
    cases = list(zip(cycle(["postgres", "sqlite"]), values))
    return pytest.mark.parametrize(("store", name), cases, indirect=["store"])


@lru_cache(maxsize=4)
def _engine(store):
    is_url = store.startswith("postgresql:")
    url = store.replace(":", "+psycopg:", 1) if is_url else f"sqlite:///{store}"
    return create_engine(url, poolclass=NullPool)


def bytes_beside(path):
    """Every file in the store's folder. Read by a child, because closing a file drops our locks."""
    script = "import sys; [sys.stdout.buffer.write(open(f, 'rb').read()) for f in sys.argv[1:]]"
    files = list(Path(path).parent.iterdir())
    return subprocess.run(
        [sys.executable, "-c", script, *files], capture_output=True, check=True
    ).stdout


def ids(hits):
    return [hit.message_id for hit in hits]


def run(*arguments, **options):
    """The real command, in a process of its own."""
    command = [sys.executable, "-m", "bethink", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def hook_in_process(sent, *arguments):
    """The context that a hook gives, without the second that its process takes to start."""
    hook, stdin = HookWatchdog(arguments), SimpleNamespace(buffer=io.BytesIO(sent))
    with patch("sys.stdin", stdin), patch.object(logging.getLogger("bethink"), "handlers", [hook]):
        hook.watch()
    assert hook.cause is None
    return hook.context


NOTHING = {"claims": [], "events": []}


def claim(quote, entity, attribute, value, **more):
    """One item of a model's reply to a prompt for extraction."""
    told = {"entity": entity, "attribute": attribute, "value": value}
    return {"message": 1, "quote": quote, **told, **more}


def claiming(*items):
    return {"claims": list(items), "events": []}


def shown(prompt):
    """The texts that a prompt for extraction asks to have read."""
    return [each["text"] for each in json.loads(prompt.user)["messages"] if "number" in each]


def answering(answer, *citations, verdict="answered", missing=""):
    return {"citations": list(citations), "verdict": verdict, "answer": answer, "missing": missing}


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)

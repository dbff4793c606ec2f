"""Stand-ins and probes that several tests share."""

import json
import subprocess
import sys
import time
import zlib
from pathlib import Path

import numpy as np
from sqlalchemy import create_engine, text

from bethink.storage import schema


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
    store = str(store)
    is_url = store.startswith("postgresql:")
    engine = create_engine(store.replace(":", "+psycopg:", 1) if is_url else f"sqlite:///{store}")
    try:
        with engine.begin() as connection:
            result = connection.execute(text(statement), parameters)
            return [tuple(row) for row in result] if result.returns_rows else None
    finally:
        engine.dispose()


def rows(store):
    return {name: sql(store, f"SELECT * FROM {name}") for name in schema.metadata.tables}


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

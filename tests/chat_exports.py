"""Helpers that the tests of the importers share."""

import json
import os
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import strategies as st

from bethink import InputError

_DATA = os.environ.get("BETHINK_TEST_DATA")
EXPORTS = Path(_DATA).absolute() / "exports" if _DATA else None
"""Sample exports from other projects, which are not part of this repository."""

needs_exports = pytest.mark.skipif(
    not (EXPORTS and EXPORTS.is_dir()),
    reason="BETHINK_TEST_DATA does not name a folder that has sample files in exports/",
)

_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=3,
)


def said(memory):
    return [(m.speaker, m.text) for m in memory.messages()]


def sessions(memory):
    grouped = {}
    for message in memory.messages():
        grouped.setdefault(message.session, []).append(message.text)
    return list(grouped.values())


def packed(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content if isinstance(content, str) else json.dumps(content))
    return path


def reads_or_refuses(memory, path):
    """Assert that a dry run either finds messages or raises `InputError`."""
    with suppress(InputError):
        assert memory.import_files(path, dry_run=True).formats


def slots(value):
    """Yield the container and the key of every nested value."""
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


@st.composite
def mutated(draw, value):
    """Draw a copy of the value in which a few values, at any depth, are replaced."""
    copy = json.loads(json.dumps(value))
    for _ in range(draw(st.integers(1, 4))):
        places = list(slots(copy))
        holder, key = places[draw(st.integers(0, len(places) - 1))]
        holder[key] = draw(_VALUES)
    return copy

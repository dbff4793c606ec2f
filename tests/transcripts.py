"""Helpers for the tests that import coding agents' transcripts."""

import json
from contextlib import suppress

import pytest
from chat_exports import EXPORTS, slots
from hypothesis import given, settings
from hypothesis import strategies as st

from bethink import InputError

BODY = "BODY of the file"

_ODD = st.sampled_from(["\ud800", "\0", "x" * 600, "9" * 5000, 1e400, 10**30, "0001-01-01", ""])
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8) | _ODD,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["type", "text", "content", "id"]), inner, max_size=2)
    ),
    max_leaves=4,
)


def stored(memory):
    return memory.messages(limit=1000).items


def said(memory):
    return [(each.role, each.text) for each in stored(memory)]


def sample_files(folder):
    """Return a test parameter for each sample transcript, or one that is skipped."""
    files = sorted((EXPORTS / folder).rglob("*.json*")) if EXPORTS else []
    absent = pytest.mark.skip(reason=f"BETHINK_TEST_DATA has no sample files in exports/{folder}")
    cases = [pytest.param(file, id=f"{file.parent.name}/{file.name}") for file in files]
    return cases or [pytest.param(None, marks=absent)]


def records_of(file):
    values = (json.loads(line) for line in file.read_text(encoding="utf-8").split("\n") if line)
    return [value for value in values if isinstance(value, dict)]


def assert_any_mutation_imports_or_is_refused(memory, write, records):
    """Assert that malformed records lose only themselves, and bad bytes at most the file."""

    @settings(max_examples=60)
    @given(st.data())
    def check(data):
        mutated = json.loads(json.dumps(records))
        places = [place for record in mutated[2:] for place in slots(record)]
        for holder, key in data.draw(st.lists(st.sampled_from(places), min_size=3, max_size=12)):
            holder[key] = data.draw(_VALUES)
        file = write(*mutated)
        assert memory.import_files(file, dry_run=True).added
        whole = file.read_bytes()
        cut = data.draw(st.integers(0, len(whole)))
        with suppress(InputError):
            memory.import_files(write(whole[:cut], data.draw(st.binary())), dry_run=True)

    check()

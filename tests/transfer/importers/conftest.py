import json

import pytest

from bethink import Memory


@pytest.fixture
def memory(path):
    with Memory(path, encoder=None) as opened:
        yield opened


@pytest.fixture
def write(tmp_path):
    """Write values as JSON Lines, or bytes as they are."""

    def write(*values, name="chat.jsonl"):
        file = tmp_path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        lines = (v if isinstance(v, bytes) else json.dumps(v).encode() + b"\n" for v in values)
        file.write_bytes(b"".join(lines))
        return file

    return write

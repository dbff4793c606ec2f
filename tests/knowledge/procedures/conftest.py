import pytest

from bethink import Memory


@pytest.fixture
def local(path):
    """For what does not depend on the backend."""
    with Memory(path, encoder=None) as opened:
        yield opened

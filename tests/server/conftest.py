from contextlib import ExitStack

import pytest
from starlette.testclient import TestClient

from bethink import Memory
from bethink.server.access import Policy
from bethink.server.rest.app import create_app


@pytest.fixture
def serve():
    """Gives a client of the whole app, in this process."""
    with ExitStack() as stack:

        def client(memory, **policy):
            app = create_app(memory, Policy(**policy))
            return stack.enter_context(TestClient(app, "http://localhost:8765"))

        yield client


@pytest.fixture
def local(path):
    """For what does not depend on the kind of store."""
    with Memory(path, encoder=None) as memory:
        yield memory

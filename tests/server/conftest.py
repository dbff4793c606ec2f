from contextlib import ExitStack

import pytest
from starlette.testclient import TestClient

from bethink.server.access import Policy
from bethink.server.app import create_app


@pytest.fixture
def serve():
    """Return a function that serves a memory in this process, and returns a client for it."""
    with ExitStack() as stack:

        def client(memory, **policy):
            app = create_app(memory, Policy(**policy))
            return stack.enter_context(TestClient(app, "http://localhost:8765"))

        yield client

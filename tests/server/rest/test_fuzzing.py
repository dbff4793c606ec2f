import os
from collections import defaultdict

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis.strategies import one_of
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance
from servers import listening

EXAMPLES = int(os.environ.get("BETHINK_TEST_EXAMPLES", "10"))
CHECKS = [not_a_server_error, response_schema_conformance]


@pytest.fixture
def session(memory):
    with requests.Session() as session:
        key = memory.keys.create("fuzzer", all_scopes=True, write=True)
        session.headers["Authorization"], session.trust_env = f"Bearer {key.secret}", False
        yield session


@pytest.fixture
def document(store, memory, session):
    """The names are "0", which is what the fuzzer tries first."""
    memory.add("I moved to Ghent last week.", id="0")
    memory.journal.act("Pack", outcome="success")
    memory.procedures.save("0", "Move house", ["Pack"])
    with listening("serve", "--store", store, "--encoder", "none", "--rate-limit", 0) as address:
        loaded = schemathesis.openapi.from_dict(session.get(f"{address}/openapi.json").json())
        loaded.config.update(base_url=address)
        loaded.config.generation.update(with_security_parameters=False)
        yield loaded


def test_no_request_makes_the_server_fail(document, session):
    statuses = defaultdict(set)
    for result in document.get_all_operations():
        operation = result.ok()
        cases = [operation.as_strategy(generation_mode=mode) for mode in GenerationMode]

        @given(one_of(cases))
        @settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck))
        def send(case):
            response = case.call_and_validate(session=session, checks=CHECKS)
            statuses[response.status_code].add(case.operation.label)

        send()
    assert len(statuses[200]) > 30  # routes; some have few inputs, however many are asked for
    assert statuses.keys().isdisjoint([401, 403, 429])

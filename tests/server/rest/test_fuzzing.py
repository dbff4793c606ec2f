import os
from collections import defaultdict
from contextlib import contextmanager

import requests
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis.strategies import one_of
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance
from servers import listening

from bethink import Memory

EXAMPLES = int(os.environ.get("BETHINK_TEST_EXAMPLES", "10"))
CHECKS = [not_a_server_error, response_schema_conformance]


@contextmanager
def served(store):
    """Yield a server's URL and a session. Records are named "0", which the fuzzer tries first."""
    with Memory(store, encoder=None) as memory:
        key = memory.keys.create("fuzzer", all_scopes=True, write=True)
        memory.add("I moved to Ghent last week.", id="0")
        memory.journal.act("Pack", outcome="success")
        memory.procedures.save("0", "Move house", ["Pack"])
    with (
        listening("serve", "--store", store, "--encoder", "none", "--rate-limit", 0) as address,
        requests.Session() as session,
    ):
        session.headers["Authorization"], session.trust_env = f"Bearer {key.secret}", False
        yield address, session


def test_no_request_makes_the_server_fail(path, postgres_url):
    """Each request goes to both stores, as making one up takes longer than answering it."""
    statuses = defaultdict(set)
    with served(path) as (address, session), served(postgres_url) as other:
        document = schemathesis.openapi.from_dict(session.get(f"{address}/openapi.json").json())
        document.config.update(base_url=address)
        document.config.generation.update(with_security_parameters=False)
        for result in document.get_all_operations():
            operation = result.ok()
            cases = [operation.as_strategy(generation_mode=mode) for mode in GenerationMode]

            @given(one_of(cases))
            @settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck))
            def send(case):
                for url, own in ((address, session), other):
                    response = case.call_and_validate(base_url=url, session=own, checks=CHECKS)
                    statuses[response.status_code].add((url, case.operation.label))

            send()
    assert len(statuses[200]) > 2 * 30  # routes; some have few inputs, however many are asked for
    assert statuses.keys().isdisjoint([401, 403, 429])

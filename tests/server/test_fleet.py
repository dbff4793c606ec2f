"""Servers and workers on one store, and what Prometheus reads from them."""

import re
import signal
import subprocess

from prometheus_client.parser import text_string_to_metric_families
from servers import BETHINK, http
from staging import HashEncoder, eventually, sql

from bethink import Memory


def scraped(client):
    families = text_string_to_metric_families(client.get("/metrics").raise_for_status().text)
    return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}


def test_each_server_sees_the_others_writes_and_erasures_on_its_next_read(serve, store):
    with Memory(store, encoder=HashEncoder()) as one, Memory(store, encoder=HashEncoder()) as two:
        first, second = serve(one), serve(two)

        def recalled():
            return second.post("/v1/recall", json={"query": "Where is my clinic?"}).json()["text"]

        for destroy in (
            lambda: first.post("/v1/forget", json={"id": "clinic"}),
            lambda: first.delete("/v1/scopes/default"),
        ):
            first.delete("/v1/scopes/default")
            first.post("/v1/messages", json={"text": "The clinic opens at nine"})
            assert "nine" in recalled()
            first.post("/v1/messages", json={"text": "My clinic is Zyxmoor", "id": "clinic"})
            assert "Zyxmoor" in recalled()
            destroy().raise_for_status()
            assert "Zyxmoor" not in recalled()


def test_metrics_count_requests_and_jobs_and_name_nobody(serve, local, path):
    client = serve(local)
    client.post("/v1/messages?scope=zyxmoor", json={"text": "hello", "id": "zyxmoor"})
    client.get("/v1/messages/zyxmoor")
    client.request("ZYXMOOR", "/zyxmoor")
    found, count = scraped(client), "bethink_http_request_duration_seconds_count"
    assert found[count, "POST", "/v1/messages", "200"] == 1
    assert found[count, "GET", "/v1/messages/{id:path}", "404"] == 1
    assert found["bethink_jobs", "extract", "pending"] == found["bethink_store_up",] == 1
    assert "zyxmoor" not in str(found).lower()
    of_one_scope = {"Authorization": f"Bearer {local.keys.create('app').secret}"}
    assert client.get("/metrics", headers=of_one_scope).status_code == 403
    sql(path, "DROP TABLE bethink_jobs")
    assert scraped(client)["bethink_store_up",] == 0


def test_a_worker_takes_over_from_a_dead_one_and_ends_cleanly(memory, store):
    memory.scoped("north").add_many([{"text": "I live in Leith"}, {"text": "I keep bees"}])
    memory.scoped("south").add("I live in Ghent")
    sql(store, "UPDATE bethink_jobs SET lease = 'dead', leased_until = 1 WHERE scope = 'north'")
    command = [*BETHINK, "worker", "--store", store, "--encoder", "none", "--metrics-port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as worker:
        try:
            client = http(re.search(r"http://127\.0\.0\.1:\d+", worker.stderr.readline())[0])
            eventually(lambda: scraped(client)["bethink_jobs_done_total", "extract"] == 3)
            worker.send_signal(signal.SIGTERM)
            assert (worker.communicate(timeout=30)[1], worker.returncode) == ("", 0)
        finally:
            worker.kill()
    assert sql(store, "SELECT count(*) FROM bethink_claims WHERE attribute = 'lives_in'") == [(2,)]

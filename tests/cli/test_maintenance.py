from llm_server import error
from staging import claim, claiming, sql


def test_a_write_leaves_the_llms_work_to_settle_and_a_failure_to_retry(bethink, server):
    assert "bethink settle" in bethink("add 'ok, carry on'").stderr
    assert server.requests == []
    assert "Pass --llm" in bethink("settle --llm none").stderr
    server.play(error(400, "Not a chat model"))
    failed = bethink("settle")
    assert (failed.exit_code, len(server.requests)) == (1, 5)
    assert "bethink retry" in failed.stderr
    server.play(claiming(claim("ok", "user", "job", "pilot")))
    assert bethink("retry").stdout == "1 message, 1 read by an LLM; 0 pending, 0 failed.\n"
    assert "does not support" in bethink("rejections").stdout


def test_enrich_gives_its_estimate_and_spends_nothing_without_confirmation(bethink, server):
    bethink("add hello --llm none")
    assert "1 message to read, in 1 request" in bethink("enrich --dry-run --llm none").stdout
    refused = bethink("enrich")
    assert (refused.exit_code, server.requests) == (1, [])
    assert "tokens in" in refused.stderr
    assert "token cap" in bethink("enrich --yes --token-cap 10").stderr
    assert bethink("enrich --yes").exit_code == 0
    assert len(server.requests) == 1


def test_an_observation_does_not_wait_for_the_llm_to_read_earlier_messages(bethink, server):
    bethink("add 'ok, carry on'")
    assert "bethink settle" in bethink("observe Odile lives_in Leeds").stderr
    assert server.requests == []


def test_verify_fails_on_an_altered_ledger(bethink, path):
    bethink("add hello")
    sql(path, "UPDATE bethink_entries SET recorded_at = 0")
    result = bethink("verify")
    assert (result.exit_code, "Entry 1 was altered" in result.stderr) == (1, True)


def test_audit_covers_every_scope_fails_on_a_breach_and_repairs_it(bethink, path):
    assert bethink("audit").exit_code == 1  # there is no store yet
    bethink("add 'I live in Leith' --scope ilka")
    assert bethink("audit").stdout.count("holds") == 9
    sql(path, "DELETE FROM bethink_claims")
    broken = bethink("audit")
    assert (broken.exit_code, "--repair" in broken.stderr) == (1, True)
    assert "provenance, in ilka: A row of claims for entry 1 is missing." in broken.stdout
    assert "Checked 0 entries, in scope 'other' only." in bethink("audit --scope other").stdout
    assert bethink("audit --repair").exit_code == 0
    sql(path, "UPDATE bethink_entries SET payload = salt WHERE seq = 1")
    lost = bethink("audit --repair")
    assert (lost.exit_code, "cannot restore" in lost.stdout) == (1, True)

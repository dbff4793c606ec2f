import pytest
from staging import bytes_beside, ids

from bethink import InputError, Memory, NotFoundError


def texts(entries):
    return [each.text for each in entries]


def test_an_agent_distinguishes_what_it_did_yesterday_from_what_others_did(path):
    with Memory(path, encoder=None, timezone="America/Denver") as memory:
        journal = memory.journal
        journal.act("Pruned the logs", actor="Builder", at="2025-03-03 23:30")
        journal.act("Rotated the keys", actor="Builder", at="2025-03-04 23:30")
        journal.decide("Freeze releases", actor="planner", at="2025-03-04 08:00")
        memory.add("Thanks, both", at="2025-03-04 12:00")
        asked = {"when": "yesterday", "now": "2025-03-05 01:00"}
        assert texts(journal.entries(**asked, actor="builder")) == ["Rotated the keys"]
        assert texts(journal.entries(**asked, except_actor="builder")) == ["Freeze releases"]
        assert len(journal.entries("March", now="2025-04-01")) == 3
        assert len(journal.entries("since Tuesday", now="2025-03-06", kind="action")) == 1


def test_a_decision_leads_back_to_its_grounds_however_they_were_given(memory):
    said = memory.add("I live in Leith", speaker="Ilka")
    probe = memory.journal.act("Timed the mirrors", tool="ping", based_on=said, actor="watcher")
    result = memory.journal.result(probe.id, "Leeds answers slowly", outcome="Timeout")
    belief = memory.belief("Ilka", "lives_in")
    decision = memory.journal.decide("Serve from Glasgow", based_on=[f"[{result.seq}]", belief])
    assert decision.based_on == [result.seq, said.seq]
    grounds = memory.journal.grounds(decision)
    assert [each.seq for each in grounds] == [said.seq, result.seq, probe.seq]
    assert [each.outcome for each in grounds] == [None, "timeout", "timeout"]
    assert (result.actor, result.speaker, result.role) == ("watcher", "ping", "tool")
    memory.rebuild()
    assert memory.journal.grounds(decision) == grounds


def test_recall_brings_the_reason_along_and_marks_a_replaced_decision(memory):
    reason = memory.add("Invoices arrive twice on Mondays", at="2025-01-06", id="reason")
    old = memory.journal.decide("Drop Redis", based_on=reason, actor="planner", at="2025-02-03")
    memory.add_many({"text": f"note {n}"} for n in range(20))
    assert ids(memory.search("Why did we drop Redis?", k=2)) == [old.id, "reason"]
    assert "reason" not in ids(memory.search("Why did we drop Redis?", since="2025-02-01"))
    new = memory.journal.decide("Keep the cache after all", replaces=old)
    text = memory.recall("Why did we drop Redis?").text
    assert f"planner (decision): Drop Redis (based on [1]; outdated, see [{new.seq}])" in text
    assert "twice on Mondays" in text
    assert "Keep the cache" in text


def test_recall_points_from_an_outcome_to_a_later_result(memory):
    action = memory.journal.act("Deploy the shop", outcome="success")
    result = memory.journal.result(action, "Rolled back", outcome="failure")
    assert f"the shop (has a later result, see [{result.seq}])" in memory.recall("deploy").text


def test_a_match_reaches_along_a_thread_and_many_links_thin_it_out(memory):
    asked = memory.add("Customers keep complaining", session="a")
    looked = memory.journal.act("Read the logs", based_on=asked, session="b")
    fixed = memory.journal.act("Raise the pool ceiling", based_on=looked, session="c")
    memory.add_many({"text": f"note {n}", "session": "d"} for n in range(20))
    assert ids(memory.search("pool ceiling", k=3)) == [fixed.id, looked.id, asked.id]
    before = {hit.seq: hit.score for hit in memory.search("logs")}
    for number in range(15):
        memory.journal.act(f"Step {number}", based_on=looked, session="e")
    after = {hit.seq: hit.score for hit in memory.search("logs", k=20)}
    assert after[fixed.seq] < before[fixed.seq] / 2


def test_an_action_is_open_until_it_has_a_result_and_the_latest_result_counts(memory):
    def outcome():
        return memory.journal.entries(kind="action").items[0].outcome

    action = memory.journal.act("Deploy")
    assert outcome() is None
    memory.journal.result(action, "Timed out", outcome="timeout")
    last = memory.journal.result(action, "Live")
    assert outcome() == "success"
    memory.retract(last.id)
    assert outcome() == "timeout"


def test_an_entry_is_corrected_and_recorded_again_like_any_message(memory):
    first = memory.journal.act("Deploy to stagign", id="d", tool="ship", outcome="success")
    assert memory.journal.act("Deploy to stagign", id="d").seq == first.seq
    memory.correct("d", "Deploy to staging")
    [entry] = memory.journal.entries()
    assert (entry.text, entry.details["tool"]) == ("Deploy to staging", "ship")


def test_forgetting_an_action_takes_its_results_and_spares_what_only_rests_on_it(path):
    with Memory(path, encoder=None) as memory:
        action = memory.journal.act("Phoned the clinic", arguments={"name": "Zyxmoor"})
        result = memory.journal.result(action, "Zyxmoor is shut")
        decision = memory.journal.decide("Try again on Monday", based_on=result)
        assert memory.forget(action.id).messages == 2
        assert b"zyxmoor" not in bytes_beside(path).lower()
        assert (texts(memory.journal.entries()), memory.journal.grounds(decision)) == (
            ["Try again on Monday"],
            [],
        )


def test_secrets_in_arguments_are_not_stored(memory):
    entry = memory.journal.act("Log in", arguments={"password": "hunter2!x9", "user": "ada"})
    assert "hunter2" not in repr(memory.get(entry.id))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda j: j.decide("x", based_on=99), NotFoundError, "not found"),
        (lambda j: j.decide("x", based_on=object()), InputError, "id or sequence number"),
        (lambda j: j.decide("x", replaces=1), InputError, "not one decision"),
        (lambda j: j.result(1, "x"), InputError, "not one action"),
        (lambda j: j.act("x", sesion="s"), InputError, "no argument 'sesion'"),
        (lambda j: j.act("x", outcome=True), InputError, "class of outcome"),
        (lambda j: j.entries("whenever"), InputError, "Expected a span of days"),
        (lambda j: j.entries(kind="deed"), InputError, "unknown"),
    ],
)
def test_bad_input_is_named_and_stores_nothing(path, call, error, words):
    with Memory(path, encoder=None) as memory:
        memory.add("hello")
        with pytest.raises(error, match=words):
            call(memory.journal)
        assert memory.status().entries == 1


def test_an_entry_cannot_rest_on_another_scopes(memory):
    memory.add("ours")
    theirs = memory.scoped("other")
    foreign = theirs.add("theirs")
    with pytest.raises(NotFoundError):
        memory.journal.decide("x", based_on=foreign)
    with pytest.raises(InputError, match="own scope"):
        memory.journal.decide("x", based_on=theirs.recall("theirs"))


def test_a_decision_does_not_rest_on_the_one_that_it_replaces(memory):
    journal = memory.journal
    old = journal.decide("Use MySQL", based_on=memory.add("MySQL is what we know"))
    journal.act("Timed both", outcome="success")
    new = journal.decide("Use Postgres", based_on=journal.entries(kind="action"), replaces=old)
    assert texts(journal.grounds(new)) == ["Timed both"]
    with pytest.raises(InputError, match="cannot replace a decision"):
        journal.decide("Use the file that I sent", replaces=new, role="tool")

from dataclasses import replace

import pytest
from staging import sql

from bethink import InputError, ReplayError, Step


class Executor(list):
    """Keeps its steps, and gives for each what a test has set under its text."""

    def __init__(self, **outcomes):
        self.outcomes = outcomes

    def __call__(self, step):
        self.append(step)
        if isinstance(outcome := self.outcomes.get(step.text), BaseException):
            raise outcome
        return outcome


def test_steps_reach_the_executor_with_arguments_that_stay_data(memory):
    step = Step("Copy {path} to ${path} {other}", "cp", {"n": "{copies}", "to": ["{path}.bak"]})
    memory.procedures.save(
        "copy", "Copy.", [step], parameters=["path", "copies"], defaults={"copies": 2}
    )
    executor = Executor()
    run = memory.procedures.replay("copy", executor, {"path": "{copies}; x"}, actor="builder")
    assert executor == [
        Step("Copy {copies}; x to ${path} {other}", "cp", {"n": 2, "to": ["{copies}; x.bak"]})
    ]
    assert (run.as_expected, run.actor, memory.procedures.runs("copy")) == (True, "builder", [run])
    for arguments, words in (({}, "needs arguments for: path"), ({"pth": 1}, "no parameter")):
        with pytest.raises(InputError, match=words):
            memory.procedures.replay("copy", executor, arguments)


@pytest.mark.parametrize(
    ("given", "outcome", "step"),
    [
        *((fine, "deployed", None) for fine in (None, True, 0, "success", "Deployed")),
        ("rolled back", "rolled back", 1),
        (False, "failure", 1),
        (2, "status 2", 1),
        (OSError("no disk"), "error", 1),
    ],
)
def test_an_outcome_of_another_class_is_flagged_and_stops_the_run(local, given, outcome, step):
    local.procedures.save("ship", "Ship.", ["a", "b"], outcome="deployed")
    run = local.procedures.replay("ship", executor := Executor(a=given))
    assert (run.outcome, run.as_expected, run.failed_step) == (outcome, not step, step)
    assert len(executor) == (step or 2)
    assert ("no disk" in run.detail) == isinstance(given, OSError)


@pytest.mark.parametrize(("given", "error"), [([], InputError), (KeyboardInterrupt(),) * 2])
def test_what_is_not_the_procedures_fault_costs_it_no_trust(local, given, error):
    local.procedures.save("ship", "Ship.", ["a"])
    with pytest.raises(error if isinstance(error, type) else type(error)):
        local.procedures.replay("ship", Executor(a=given))
    assert local.procedures.runs("ship") == []


@pytest.mark.parametrize(
    ("precondition", "facts", "state"),
    [
        ("branch == main", {"branch": "main"}, "met"),
        ("branch == main", {"branch": "Main"}, "unmet"),
        ("branch != main", {}, "unknown"),
        ("free_gb >= 5", {"free_gb": "12"}, "met"),
        ("free_gb >= 5", {"free_gb": 0}, "unmet"),
        ("free_gb >= 5", {"free_gb": "plenty"}, "unknown"),
        ("region in [eu, us]", {"region": "us"}, "met"),
        ("You are in the repository", {"you are in the repository": True}, "met"),
        ("tests pass", {"tests pass": "no"}, "unmet"),
        ("dirty == false", {"dirty": False}, "met"),
        ('python >= "3.10"', {"python": "3.9"}, "unmet"),
        ("python >= 3.10", {"python": "3.9.18"}, "unmet"),
        ("python >= 3.10", {"python": "3.9"}, "unknown"),
        ("python >= 3.10", {"python": "3.12"}, "met"),
        ("target == {service}", {"target": "API"}, "met"),
        ("service == API", {}, "met"),
        ("{service}.port == 8443", {}, "met"),
        ("{service}.port < 1024", {}, "unmet"),
        ("API.port == 8443", {"api.port": 80}, "unmet"),
        ("API.owner == Ada", {}, "unknown"),
        ("Ilka.lives_in == ghent", {}, "met"),
        ("Ilka.lives_in == Leith", {}, "unmet"),
        ("Ilka.allergic_to != walnuts", {}, "unmet"),
        ("Ilka.allergic_to != prawns", {}, "unknown"),
        ("Ilka.practices == judo", {}, "unmet"),
        ("Ilka.job == pilot", {}, "unknown"),
        ("Gateway.port == 22", {}, "unknown"),
    ],
)
def test_a_precondition_is_met_unmet_or_unknown_by_facts_and_beliefs(
    local, precondition, facts, state
):
    said = "I live in Leith. I'm allergic to walnuts. I do judo. I might be a pilot."
    local.add(said, speaker="Ilka", at="2025-01-01")
    local.add("I moved to Ghent. I quit judo. We moved the API to port 8443.", speaker="Ilka")
    local.add("The Gateway runs on port 22.", role="tool")
    local.procedures.save("p", "P.", ["a"], parameters=["service"], preconditions=[precondition])
    [check] = local.procedures.check("p", {"service": "API"}, facts=facts)
    assert check.state == state, check.reason


def test_replay_refuses_what_is_unmet_and_what_is_unknown_unless_told_otherwise(memory):
    procedures, executor = memory.procedures, Executor()
    procedures.save("ship", "Ship.", ["a"], preconditions=["branch == main"])
    with pytest.raises(ReplayError, match="`branch == main`, which is unmet"):
        procedures.replay("ship", executor, facts={"branch": "x"}, allow_unknown=True)
    with pytest.raises(ReplayError, match="unknown"):
        procedures.replay("ship", executor)
    assert (executor, procedures.runs("ship")) == ([], [])
    assert procedures.replay("ship", executor, allow_unknown=True).as_expected


def test_replay_refuses_an_altered_copy_and_an_altered_part(path, local):
    part = local.procedures.save("wipe", "Tidy.", ["Remove tmp"])
    local.procedures.compose("tidy", "Tidy up.", [part])
    with pytest.raises(ReplayError, match="altered"):
        local.procedures.replay(replace(part, steps=[Step("Remove all")]), executor := Executor())
    forged = "CAST(replace(CAST(payload AS TEXT), 'tmp', 'all') AS BLOB)"
    sql(path, f"UPDATE bethink_entries SET payload = {forged}")
    with pytest.raises(ReplayError, match="altered"):
        local.procedures.replay("tidy", executor)
    assert executor == []


@pytest.fixture
def parts(local):
    local.procedures.save("build", "Build.", ["compile {target}"], parameters=["target"])
    local.procedures.save("test", "Test.", ["lint", "unit"], preconditions=["built"])
    local.procedures.save("ship", "Ship.", ["upload"])
    return local.procedures


def test_a_composition_keeps_to_the_versions_that_it_pinned(parts):
    whole = parts.compose("all", "All.", ["build", ("build", {"target": "{target}-docs"}), "ship"])
    parts.save("ship", "Ship.", ["something else"])
    parts.replay("all", executor := Executor(), {"target": "site"})
    assert [each.text for each in executor] == ["compile site", "compile site-docs", "upload"]
    assert (whole.combine, list(whole.parameters)) == ("sequence", ["target"])


def test_a_failed_run_names_the_innermost_part_and_only_the_parts_that_ran_are_judged(local, parts):
    parts.compose("check", "Check.", ["build", "test"])
    parts.compose("release", "Release.", ["check", "ship"])
    run = parts.replay("release", Executor(unit="red"), {"target": "x"}, facts={"built": True})
    assert (run.outcome, run.failed_part, run.failed_step) == ("red", "test", 2)
    verdicts = [parts.get(name).trust.last_worked for name in ("build", "test", "check", "ship")]
    assert verdicts == [True, False, False, None]
    assert len([each for each in local.journal.grounds(run) if each.kind == "run"]) == 3
    with pytest.raises(InputError, match="Name the part"):
        parts.report("release", "red")
    assert local.audit()


def test_a_later_parts_precondition_is_checked_first_unless_the_facts_may_change(parts):
    parts.compose("check", "Check.", [("build", {"target": "x"}), "test"])
    with pytest.raises(ReplayError, match="built"):
        parts.replay("check", executor := Executor(), facts={"built": False})
    assert executor == []
    assert parts.replay("check", executor, facts=lambda: {"built": bool(executor)}).as_expected
    run = parts.replay("check", executor, facts=lambda: {"built": False})
    assert (run.outcome, run.failed_part) == ("unmet precondition", "test")
    assert parts.get("test").trust.failures == 0


def test_a_fallback_passes_over_what_is_refused_or_fails(parts):
    parts.compose("any", "Any.", ["test", "ship", ("build", {"target": "x"})], combine="fallback")
    assert parts.replay("any", executor := Executor(upload=False)).as_expected
    assert [each.text for each in executor] == ["upload", "compile x"]


def test_a_composition_whose_part_is_forgotten_is_refused(local, parts):
    parts.compose("all", "All.", ["ship"])
    local.forget(parts.get("ship").id)
    with pytest.raises(ReplayError, match="gone"):
        parts.replay("all", Executor())
    assert local.audit()

"""`forget`, `correct` and `retract` reach only what the caller meant."""

import unicodedata
from datetime import UTC, datetime, timedelta

import pytest

from bethink import InputError, Message, NotFoundError

LONG_AGO = datetime.now(UTC) - timedelta(days=200)


def texts(memory):
    return [each.text for each in memory.messages() if each.state != "retracted"]


def test_where_ids_are_numbers_a_bare_number_is_only_an_id(memory):
    memory.add_many(Message(f"note {n}", id=str(n)) for n in range(7, 11))
    for change in (memory.forget, memory.retract, lambda ref: memory.correct(ref, "new")):
        for ref in ("2", 2):
            with pytest.raises(NotFoundError, match=r'write "\[2\]"'):
                change(ref)
    with pytest.raises(NotFoundError):
        memory.get("2")
    assert memory.get(2).id == memory.get("[2]").id == "8"

    memory.forget(["[2]", "9", 10])
    assert texts(memory) == ["note 7"]


def test_an_integer_that_is_both_an_id_and_another_citation_changes_nothing(memory):
    memory.add_many([Message("first", id=2), Message("second", id=1)])
    with pytest.raises(InputError, match=r'"1" for the id, or "\[1\]" for the citation'):
        memory.forget(1)
    assert texts(memory) == ["first", "second"]


def test_where_no_id_is_a_number_a_bare_number_is_the_citation(memory):
    memory.add_many(Message(text, id=f"7{text}") for text in "abc")
    memory.forget(["1", 2])
    assert texts(memory) == ["c"]


@pytest.mark.parametrize("name", ["session", "older_than", "until", "role", "metadata"])
def test_a_filter_that_is_none_is_refused(memory, name):
    memory.add("Hello", speaker="Ana", session="s")
    with pytest.raises(InputError, match=f"The filter {name} is None"):
        memory.forget(speaker="Ana", **{name: None})
    assert texts(memory) == ["Hello"]


@pytest.mark.parametrize("field", ["speaker", "actor"])
def test_names_match_exactly_in_forget_and_loosely_in_reads(memory, field):
    memory.add_many(Message(name, **{field: name}) for name in ("Jose", "José", "JOSE"))
    assert len(memory.messages(**{field: "jose"})) == 3
    assert memory.forget(**{field: "Jose"}).messages == 1
    assert texts(memory) == ["José", "JOSE"]
    assert memory.forget(**{field: unicodedata.normalize("NFD", "José")}).messages == 1
    assert texts(memory) == ["JOSE"]


def test_age_spares_a_procedure_that_was_run_since_with_its_parts(memory):
    procedures = memory.procedures
    for name in ("build", "unused"):
        procedures.save(name, description=name, steps=[f"make {name}"], at=LONG_AGO)
    procedures.compose("release", "Release", ["build"], at=LONG_AGO)
    procedures.report("release", "success", at=LONG_AGO)
    today = procedures.report("release", "success")
    memory.add("Old talk", at=LONG_AGO)

    assert memory.forget(older_than="90d", dry_run=True).messages == 3
    assert memory.forget(older_than="90d").messages == 3

    assert [each.seq for each in memory.messages()] == [1, 3, today.seq]
    assert memory.audit()


def test_age_spares_what_a_recent_entry_needs_and_a_recent_correction(memory):
    journal = memory.journal
    finished = journal.act("Rotate the logs", at=LONG_AGO)
    journal.result(finished, "Rotated", at=LONG_AGO)
    slow = journal.act("Renew the permit", at=LONG_AGO)
    journal.result(slow, "Applied", at=LONG_AGO)
    journal.result(slow, "Granted")
    memory.correct(memory.add("I live in Lieth", at=LONG_AGO).id, "I live in Leith")

    memory.forget(older_than="90d")

    assert texts(memory) == ["Renew the permit", "Applied", "Granted", "I live in Leith"]


def test_age_keeps_the_retirement_of_a_procedure_that_it_spares(memory):
    memory.procedures.save("deploy", description="Deploy", steps=["make deploy"], at=LONG_AGO)
    memory.procedures.report("deploy", "success")
    memory.procedures.retire("deploy", at=LONG_AGO)
    assert memory.forget(older_than="90d").messages == 0
    assert memory.procedures.get("deploy").state == "retired"

"""Verification finds any change to the hash chain."""

import pytest
from staging import sql

from bethink import InputError, StoreError


@pytest.fixture
def five(memory):
    memory.add_many({"text": f"note {n}"} for n in range(5))
    return memory


@pytest.mark.parametrize(
    "tampering",
    [
        "UPDATE bethink_entries SET payload = (SELECT payload FROM bethink_entries WHERE seq = 1)",
        "UPDATE bethink_entries SET payload = NULL, salt = NULL",
        "UPDATE bethink_entries SET recorded_at = 0",
        "UPDATE bethink_entries SET kind = 'forgetting'",
        "UPDATE bethink_entries SET target = 1",
        "UPDATE bethink_entries SET hash = digest",
        "DELETE FROM bethink_entries",
    ],
)
def test_the_first_altered_entry_is_named(five, store, tampering):
    sql(store, f"{tampering} WHERE seq IN (3, 5)")
    result = five.verify()
    assert not result
    assert (result.altered, result.entries) == (3, 2)
    assert result.problem.startswith("Entry 3 ")


def test_an_earlier_head_holds_as_the_ledger_grows(five):
    head = five.verify().head
    five.add("more")
    assert five.verify(head)
    assert five.verify().head != head
    with pytest.raises(InputError, match="64 hex digits"):
        five.verify("abc")


def test_a_cut_off_end_shows_even_when_the_scopes_own_head_was_set_back(five, store):
    head = five.verify().head
    sql(store, "DELETE FROM bethink_entries WHERE seq = 5")
    assert five.verify().altered == 5
    fourth = "SELECT hash FROM bethink_entries WHERE seq = 4"
    sql(store, f"UPDATE bethink_scopes SET seq = 4, hash = ({fourth})")
    assert five.verify()
    assert not five.verify(head)


def test_a_chain_verifies_under_another_name(five, store):
    head = five.verify().head
    for table in ("scopes", "entries"):
        sql(store, f"UPDATE bethink_{table} SET scope = 'moved'")
    assert five.scoped("moved").verify().head == head


def test_altered_text_is_never_recalled(five, store):
    sql(store, "UPDATE bethink_entries SET payload = :forged WHERE seq = 2", forged=b"{}")
    with pytest.raises(StoreError, match=r"Entry 2 .* altered"):
        five.recall("note")

"""Filters restrict what a read can see, and one that cannot be applied is an error."""

import pytest
from staging import ids

from bethink import InputError, Memory, Message


@pytest.fixture
def rent(memory):
    memory.add_many(Message("rent rent rent", at="2024-06-01") for _ in range(30))
    memory.add_many(
        Message(
            "Paid the rent", id=id, at=f"2025-{month}-15T18:00", metadata={"priority": priority}
        )
        for id, month, priority in [("jan", "01", 2), ("feb", "02", 10), ("mar", "03", 30)]
    )
    return memory


@pytest.mark.parametrize(
    "filters",
    [
        {"since": "2025-02-01", "until": "2025-02-28"},
        {"since": "2025-02-15", "until": "2025-02-15"},
        {"metadata": {"priority": {"gte": 5, "lte": 20}}},
        {"metadata": {"priority": 10}},
        {"metadata": {"priority": {"in": [10, "2"]}}},
        {"metadata": {"priority": {"ne": 30, "gt": 2}}},
    ],
)
def test_filters_apply_before_the_best_are_chosen(rent, filters):
    assert ids(rent.search("rent", k=1, **filters)) == ["feb"]
    assert rent.recall("rent", **filters).message_ids == ["feb"]
    assert [each.id for each in rent.messages(**filters)] == ["feb"]


@pytest.mark.parametrize(
    ("filters", "cause"),
    [
        ({"metadata": {"priority": {"gtee": 5}}}, "no operator 'gtee'"),
        ({"metadata": {"priority": {}}}, "no operator"),
        ({"metadata": {"priority": {"in": 5}}}, "takes a list"),
        ({"metadata": {"priority": {"gt": None}}}, "a number or a string"),
        ({"speakr": "Fenna"}, "no filter 'speakr'"),
        ({"role": "usr"}, "unknown"),
        ({"since": "February"}, "cannot be read"),
    ],
)
def test_a_filter_that_cannot_be_applied_is_an_error(filters, cause):
    with Memory(":memory:", encoder=None) as memory, pytest.raises(InputError, match=cause):
        memory.search("rent", **filters)


def test_a_message_is_found_by_any_mix_of_who_and_where(memory):
    who = {"speaker": "Fénna", "actor": "planner", "session": "s4", "role": "user"}
    memory.add("No meetings before ten", id="rule", **who)
    memory.add("Meetings all day", speaker="Bram", role="assistant", session="s5")
    for names in (["speaker"], ["speaker", "actor"], ["speaker", "session"], ["role"], list(who)):
        assert ids(memory.search("meetings", **{name: who[name] for name in names})) == ["rule"]
    assert ids(memory.search("meetings", speaker=["FENNA", "nobody"])) == ["rule"]
    assert memory.search("meetings", speaker="Fénna", session="s5") == []
    assert memory.search("meetings", speaker=[]) == []


def test_as_of_hides_what_was_said_later_and_now_hides_nothing(rent):
    assert rent.recall("paid", as_of="2025-02-20").message_ids == ["jan", "feb"]
    assert rent.recall("paid", now="2025-02-20").message_ids == ["jan", "feb", "mar"]

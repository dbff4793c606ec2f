"""Adding, fetching, listing, correcting and retracting messages."""

from datetime import UTC, datetime, timedelta, timezone
from types import SimpleNamespace

import pytest
from staging import HashEncoder, ids, rows, sql

from bethink import ConflictError, InputError, Memory, Message, NotFoundError


def test_a_message_comes_back_as_it_went_in(memory):
    at = datetime(2021, 9, 14, 23, 30, tzinfo=timezone(timedelta(hours=-7)))
    fields = {"speaker": "Nuala", "actor": "scribe", "session": "s", "metadata": {"n": [1, None]}}
    added = memory.add("I sold the van\n yesterday ", id="van", at=at, **fields)
    assert memory.get("van") == added
    assert added.text == "I sold the van\n yesterday "
    assert added.at.isoformat() == "2021-09-14T23:30:00-07:00"
    assert added.recorded_at > at
    assert {name: getattr(added, name) for name in fields} == fields


def test_the_speaker_defaults_to_the_role_and_the_actor_to_the_speaker(memory):
    plain, named = memory.add("one"), memory.add("two", speaker="Pellam", role="assistant")
    assert (plain.role, plain.speaker, plain.actor) == ("user", "user", "user")
    assert (named.role, named.speaker, named.actor) == ("assistant", "Pellam", "Pellam")


def test_a_naive_time_takes_the_zone_and_its_summer_time(path):
    with Memory(path, timezone="Europe/Lisbon") as memory:
        assert memory.add("a", at="2025-01-01 12:00").at.utcoffset() == timedelta(0)
        assert memory.add("b", at="2025-07-01 12:00").at.utcoffset() == timedelta(hours=1)


def test_a_repeated_id_adds_nothing(memory):
    first = memory.add("Bins go out on Tuesday", id="bins")
    assert memory.add("Bins go out on Tuesday", id="bins") == first
    assert memory.add_many([{"id": "x", "text": "a"}] * 2)[1].seq == 2
    assert memory.status().messages == 2


def test_the_same_id_with_other_text_is_refused_with_its_whole_batch(memory):
    memory.add("Tuesday", id="bins")
    with pytest.raises(ConflictError, match="'bins'"):
        memory.add_many([Message("fine"), Message("Friday", id="bins")])
    with pytest.raises(ConflictError, match="'twin'"):
        memory.add_many([Message("one", id="twin"), Message("two", id="twin")])
    assert memory.status().entries == 1


def test_unnamed_sessions_end_after_an_hour(memory):
    start = datetime(2025, 1, 1, tzinfo=UTC)
    first = memory.add("a", at=start)
    memory.add("elsewhere", at=start, session="named")
    later = memory.add_many(
        {"text": "b", "at": start + timedelta(minutes=n)} for n in (59, 118, 180)
    )
    assert [each.session == first.session for each in later] == [True, True, False]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"text": " "}, "empty"),
        ({"text": 5}, "a string"),
        ({"text": "a", "speeker": "b"}, "no field 'speeker'"),
        ({"text": "a", "role": "Sefa"}, "goes in 'speaker'"),
        ({"text": "a", "at": "soon"}, "cannot be read as a time"),
        ({"text": "a", "id": "[3]"}, "cannot be an id"),
        ({"text": "a", "id": "a\0"}, "cannot be an id"),
        ({"text": "a", "speaker": "s" * 501}, "too long"),
        ({"text": "a", "metadata": {"x": float("nan")}}, "JSON"),
        ({"text": "a", "metadata": {"x": "y" * 70_000}}, "64 KB"),
        ({"text": "é" * 5_000_001}, "10 MB"),
        ("a string", "must be a Message"),
        (SimpleNamespace(content="Hi"), "role of this SimpleNamespace cannot be determined"),
    ],
)
def test_a_bad_message_is_named_and_nothing_is_stored(path, message, cause):
    with Memory(path) as memory:
        with pytest.raises(InputError, match=f"Message 2: .*{cause}"):
            memory.add_many([{"text": "good"}, message])
        assert memory.status().messages == 0


def test_a_message_is_fetched_by_id_or_by_its_cited_number(memory):
    memory.add_many([Message("first", id="2"), Message("second", id="b"), Message("third", id="c")])
    assert [memory.get(ref).text for ref in ("2", 2, "[2]", "[3]")] == [
        "first",
        "second",
        "second",
        "third",
    ]
    for missing in ("nothing", 99, -1, 10**30, "a\0"):
        with pytest.raises(NotFoundError, match="not found"):
            memory.get(missing)


def test_paging_returns_each_message_once_while_more_arrive(memory):
    noon = "2025-11-05T12:00:00"
    original = memory.add_many({"text": f"note {n}", "at": noon} for n in range(257))
    page = memory.messages(limit=50)
    seen = list(page)
    while page.cursor:
        memory.add_many({"text": "a latecomer", "at": noon} for _ in range(2))
        page = memory.messages(limit=50, cursor=page.cursor)
        seen += page
    assert seen[:257] == original
    assert len({each.id for each in seen}) == len(seen) == 267


def test_a_full_last_page_says_that_it_is_the_last(memory):
    memory.add_many([Message("a"), Message("b")])
    assert memory.messages(limit=2).cursor is None
    with pytest.raises(InputError, match="cursor"):
        memory.messages(cursor="next")


def test_a_correction_replaces_the_text_and_keeps_the_old(memory):
    first = memory.add("Elspeth is nine", id="age", at="2025-03-05")
    assert ids(memory.search("nine")) == ["age"]
    corrected = memory.correct("age", "Elspeth is six")
    assert memory.get("age") == corrected
    assert (corrected.at, corrected.earlier_texts) == (first.at, ("Elspeth is nine",))
    assert memory.search("nine") == []
    assert "[1] user (corrected): Elspeth is six" in memory.recall("Elspeth").text
    assert memory.verify().entries == 4  # each text, and what was found in it


def test_adding_the_original_again_does_not_undo_a_revision(memory):
    originals = [Message("Elspeth is nine", id="a"), Message("Elspeth has a pony", id="b")]
    memory.add_many(originals)
    memory.correct("a", "Elspeth is six")
    memory.retract("b")
    assert [each.state for each in memory.add_many(originals)] == ["corrected", "retracted"]


def test_a_retracted_message_is_stored_but_not_recalled_until_it_is_corrected(memory):
    memory.add("Elspeth has a pony", id="pony")
    memory.retract("pony")
    memory.retract("pony")
    assert memory.recall("pony").text == ""
    assert (memory.get("pony").state, memory.status().entries) == ("retracted", 3)
    memory.correct("pony", "Elspeth wants a pony")
    assert ids(memory.search("pony")) == ["pony"]


def test_rebuild_recreates_every_projection_from_the_entries_alone(store):
    def projections():
        found = rows(store)
        found["bethink_vectors"] = sql(store, "SELECT seq, vectors FROM bethink_vectors")
        return {
            name: sorted(map(repr, each)) for name, each in found.items() if "scopes" not in name
        }

    with Memory(store, encoder=HashEncoder()) as memory:
        memory.add_many(
            Message(f"note {n} " * n, id=f"n{n}", metadata={"n": n}) for n in range(1, 90)
        )
        memory.correct("n3", "a better note")
        memory.retract("n4")
        memory.forget("n5")
        context, before = memory.recall("note 7", now="2030-01-01"), projections()
        for table in ("messages", "keywords", "vectors", "tombstones"):
            sql(store, f"DELETE FROM bethink_{table}")
        memory.rebuild()
        assert projections() == before
        assert memory.recall("note 7", now="2030-01-01") == context

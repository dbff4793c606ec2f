from datetime import date

import pytest

from bethink import Memory


def test_a_date_is_resolved_against_the_speakers_own_day(memory):
    memory.add("I sold the van yesterday.", speaker="Nuala", at="2021-09-14T23:30-07:00", id="van")
    [event] = memory.events()
    assert (event.agent, event.action, event.patient) == ("Nuala", "sold", "the van")
    assert (event.first_day, event.last_day) == (date(2021, 9, 13), date(2021, 9, 13))
    assert (event.quote, event.message_id) == ("I sold the van yesterday.", "van")
    assert event.said_at.date() == date(2021, 9, 14) != memory.get("van").recorded_at.date()
    assert "yesterday. (13 Sep)" in memory.recall("When was the van sold?").text
    memory.rebuild()
    assert memory.events() == [event]


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("We toured Crete two summers ago", "2023-06-01", "2023-08-31"),
        ("The boiler was serviced in March", "2025-03-01", "2025-03-31"),
        ("Last Friday, Ines gave a talk", "2025-06-13", "2025-06-13"),
        ("I went to see the dentist on Monday", "2025-06-16", "2025-06-16"),
        ("I'm seeing the dentist on Monday", "2025-06-23", "2025-06-23"),
        ("I painted the shed this month", "2025-06-01", "2025-06-18"),
        ("I fixed the gate", None, None),
    ],
)
def test_a_span_keeps_its_width_and_follows_the_tense(path, text, first, last):
    with Memory(path, encoder=None) as memory:
        memory.add(text, at="2025-06-18")
        events = memory.events()
    days = [day and day.isoformat() for e in events for day in (e.first_day, e.last_day)]
    assert days == [first, last]


def test_what_did_not_happen_is_no_event(memory):
    memory.add("I didn't go yesterday. I wish I had sold it last week. Did Ines call on Monday?")
    assert memory.events() == []


def test_events_name_their_entities_and_can_be_filtered(memory):
    memory.add("I think Ines visited Porto in May.", speaker="Ada", at="2025-06-01", session="a")
    memory.add("We moved the API to port 8443 today.", speaker="Bo", at="2025-06-02", session="b")
    visit, move = memory.events()
    assert (visit.entity_ids, visit.certainty, move.agent) == (["ines", "porto"], 0.6, "project")
    assert memory.events("Porto") == memory.events(until="2025-05-10") == [visit]
    assert memory.events(since="2025-06-01") == memory.events(speaker="bo") == [move]

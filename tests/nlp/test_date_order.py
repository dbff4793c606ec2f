"""One policy for day and month, and the day on which a moment falls."""

import json
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest

from bethink import InputError, Memory
from bethink.nlp.dates import Days, find_dates, spell
from bethink.nlp.dates.timestamps import usual_in

TODAY = date(2025, 6, 11)
EVENING_IN_LOS_ANGELES = datetime(2025, 3, 5, 3, 30, tzinfo=UTC)


def opened(zone):
    return Memory(":memory:", encoder=None, timezone=zone)


def imported(memory, tmp_path, content, name="chat.json"):
    (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
    memory.import_files(tmp_path / name)
    return memory.messages().items


@pytest.mark.parametrize(
    ("written", "zone", "day"),
    [
        ("3/4/2025", "Europe/London", "2025-04-03"),
        ("03-04-2025", "America/Sao_Paulo", "2025-04-03"),
        ("3/4/2025", "America/Indiana/Knox", "2025-03-04"),
        ("3/25/2025", "Europe/London", "2025-03-25"),
        ("25/3/2025", "US/Pacific", "2025-03-25"),
        ("3.4.2025", "America/Chicago", "2025-04-03"),
        ("Tue., 3/4/2025", "UTC", "2025-03-04"),
        ("Tuesday 3/4/2025", "Europe/London", "2025-03-04"),
        ("3/4/2025 (Thu)", "America/New_York", "2025-04-03"),
        ("5/5/2025", "UTC", "2025-05-05"),
    ],
)
def test_a_date_is_the_same_day_wherever_it_is_given(tmp_path, written, zone, day):
    expected = date.fromisoformat(day)
    with opened(zone) as memory:
        (row,) = imported(memory, tmp_path, [{"text": "Filed", "at": f"{written} 10:00"}])
        assert row.at.date() == memory.add("Added", at=written).at.date() == expected
        assert len(memory.messages(since=written, until=written)) == 2
    (mention,) = find_dates(f"I left on {written}", TODAY, usual_in(ZoneInfo(zone)))
    assert mention.past == (expected, expected)


@pytest.mark.parametrize("zone", ["UTC", "America/Toronto", "Asia/Tokyo", "Etc/GMT+5"])
@pytest.mark.parametrize("written", ["3/4/2025", "3/4/2025."])
def test_a_date_that_nothing_settles_is_not_guessed(tmp_path, zone, written):
    with opened(zone) as memory:
        for use in (
            lambda: memory.add("Added", at=written),
            lambda: memory.messages(since=written),
            lambda: memory.journal.entries(when=written),
            lambda: imported(memory, tmp_path, [{"text": "Filed", "at": written}]),
        ):
            with pytest.raises(InputError, match="either number could be the month"):
                use()


@pytest.mark.parametrize(
    ("text", "usual", "last"),
    [
        ("I left on 25/3/2024, and came back on 3/4/2024", None, "3 Apr 2024"),
        ("I left on 25/3, and came back on 3/4/2024", "mdy", "3 Apr 2024"),
        ("I left on 2/25/24, and came back on 3/4/24", "dmy", "4 Mar 2024"),
        ("I came back on 5/6", "dmy", "5 Jun 2025"),
        ("I came back on Tuesday, 5/6", "dmy", "6 May 2025"),
        ("I was away from 5/4/2024 to 3/8/2024", None, "5 Apr-3 Aug 2024"),
        ("I came back on 3/4/2024", None, "4 Mar-3 Apr 2024"),
        ("I rate it 15/10, and saw it on 3/4/2024", None, "4 Mar-3 Apr 2024"),
        ("I came back on 6/8", None, "8 Jun 2025"),
    ],
)
def test_a_text_settles_its_own_order_or_spans_both(text, usual, last):
    assert spell(find_dates(text, TODAY, usual)[-1].past) == last


@pytest.mark.parametrize(
    "note", ["Tue., 3/4/2025\nPruned the fig", "Tue, 3/4/2025\nPruned", "# Tue 3/4/2025\nPruned"]
)
def test_the_weekday_of_a_note_settles_its_day(tmp_path, note):
    with opened("Europe/London") as memory:
        assert imported(memory, tmp_path, note, "diary.md")[0].at.date() == date(2025, 3, 4)


@pytest.mark.parametrize("number", [2025, 2025.0, 45740, 202503, 250304, 20250304.0, -1])
def test_a_small_number_is_no_unix_time(number):
    with opened("UTC") as memory, pytest.raises(InputError, match="too small to be a Unix time"):
        memory.add("Hello", at=number)


@pytest.mark.parametrize(
    "at",
    [
        EVENING_IN_LOS_ANGELES,
        EVENING_IN_LOS_ANGELES.timestamp(),
        int(EVENING_IN_LOS_ANGELES.timestamp() * 1000),
        "2025-03-05T03:30:00Z",
        "2025-03-05 03:30+00:00",
        "5 March 2025 3:30 GMT",
    ],
    ids=str,
)
def test_yesterday_is_counted_in_the_time_zone(at):
    with opened("America/Los_Angeles") as memory:
        said = memory.add("I saw the dentist yesterday.", at=at)
        assert said.at.isoformat() == "2025-03-04T19:30:00-08:00"
        assert "(3 Mar)" in memory.recall("dentist").text


def test_the_offset_of_a_place_is_kept():
    london = datetime(2025, 3, 5, 3, 30, tzinfo=ZoneInfo("Europe/London"))
    with opened("America/Los_Angeles") as memory:
        assert memory.add("One", at="2025-03-05T03:30+09:00").at.day == 5
        assert memory.add("Two", at=london).at.day == 5


UNIX, ISO = EVENING_IN_LOS_ANGELES.timestamp(), "2025-03-05T03:30:00Z"
ASKED = {"author": {"role": "user"}, "create_time": UNIX, "content": {"parts": ["Hi"]}}
EXPORTS = {
    "ChatGPT": [{"id": "c", "mapping": {"a": {"message": ASKED}}}],
    "Claude.ai": [{"chat_messages": [{"sender": "human", "text": "Hi", "created_at": ISO}]}],
    "Slack": [{"type": "message", "user": "U1", "text": "Hi", "ts": f"{UNIX:.6f}"}],
    "Telegram": [{"id": 1, "from": "Ines", "text": "Hi", "date_unixtime": f"{UNIX:.0f}"}],
    "mem0": [{"id": "1", "memory": "Hi", "created_at": "2025-03-04T19:30:00-08:00"}],
    "JSON": [{"text": "Hi", "at": UNIX}],
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_is_dated_in_the_time_zone(tmp_path, name):
    with opened("Asia/Kolkata") as memory:
        (message,) = imported(memory, tmp_path, EXPORTS[name])
        assert message.at.isoformat() == "2025-03-05T09:00:00+05:30"


def day_of_the_move(memory):
    (event,) = [each for each in memory.events() if "Oslo" in each.quote]
    return spell(Days(event.first_day, event.last_day))


@pytest.mark.parametrize(
    ("zone", "earlier", "days"),
    [
        ("Europe/London", "Hello.", "3 Apr 2024"),
        ("America/Denver", "Hello.", "4 Mar 2024"),
        ("UTC", "I resigned on 25/3/2024.", "3 Apr 2024"),
        ("Europe/London", "I resigned on 2/25/2024.", "4 Mar 2024"),
        ("UTC", "Hello.", "4 Mar-3 Apr 2024"),
    ],
)
def test_a_message_is_read_as_its_writer_meant_whoever_reads_it(tmp_path, zone, earlier, days):
    with Memory(tmp_path / "a.db", encoder=None, timezone=zone) as writer:
        for text in (earlier, "I moved to Oslo on 3/4/2024."):
            writer.add(text, at="2024-06-01")
        writer.export(tmp_path / "export.jsonl")
    with opened("Australia/Perth") as reader:
        reader.import_files(tmp_path / "export.jsonl")
        assert day_of_the_move(reader) == days
        assert reader.audit()


@pytest.mark.parametrize(("zone", "meal"), [("Europe/London", "soup"), ("US/Eastern", "fish")])
def test_a_query_follows_the_custom_of_the_zone(zone, meal):
    with opened(zone) as memory:
        memory.add("I cooked fish.", at="2024-03-04T19:00")
        memory.add("I cooked soup.", at="2024-04-03T19:00")
        assert meal in memory.search("What did I cook on 3/4/2024?")[0].text

"""Parsing timestamps, the order of day and month, and the day on which a moment falls."""

import json
import subprocess
import sys
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bethink import InputError, Memory
from bethink.nlp.dates import Days, find_dates, format_days
from bethink.nlp.dates.timestamps import customary_date_order, parse_timestamp, to_aware_datetime

TODAY = date(2025, 6, 11)
EVENING_IN_LOS_ANGELES = datetime(2025, 3, 5, 3, 30, tzinfo=UTC)


def open_memory(zone):
    return Memory(":memory:", encoder=None, timezone=zone)


def import_messages(memory, tmp_path, content, name="chat.json"):
    (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
    memory.import_files(tmp_path / name)
    return memory.messages().items


@pytest.mark.parametrize(
    "spelling",
    [
        "2025-03-24T13:05:00Z",
        "2025-03-24 14:05+01:00",
        "2025/03/24 (Mon) 13:05",
        "1:05 pm on 24 March, 2025",
        "March 24th, 2025 at 1:05 PM",
        "Mon, 24 Mar 2025 08:05:00 -0500",
        "24.03.2025 13:05",
        "3/24/2025 1:05:00 PM UTC",
        "24-Mar-2025 13:05",
        202503241305,
        "20250324130500",
        1742821500,
        1742821500000,
        "1742821500.0",
    ],
)
def test_spellings_of_one_moment_agree(spelling):
    assert to_aware_datetime(spelling, UTC).timestamp() == 1742821500


def test_an_ambiguous_date_is_not_guessed():
    with pytest.raises(InputError, match="either number could be the month"):
        to_aware_datetime("03/04/2025", UTC)


@given(st.text("0123456789-/.:+ TZMarpm²", max_size=25) | st.floats() | st.integers())
def test_any_value_yields_a_time_or_an_input_error(value):
    try:
        assert to_aware_datetime(value, UTC).utcoffset() is not None
    except InputError as error:
        assert "Write" in str(error)  # noqa: PT017


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("4 March 2025", "2025-03-04"),
        ("**Tuesday, 4 March 2025**", "2025-03-04"),
        ("2025/3/4", "2025-03-04"),
        ("4-Mar-68", "2068-03-04"),
        ("4-Mar-69", "1969-03-04"),
        ("1er févr. 2025", "2025-02-01"),
        ("24-03-2025 (draft)", "2025-03-24"),
        ("4 March 2025 0:00", "2025-03-04T00:00:00"),
        ("4 March 2025 12 a.m.", "2025-03-04T00:00:00"),
        ("4 March 2025 13:05 pm", "2025-03-04T13:05:00"),
        ("4 March 2025 9:00:07,25", "2025-03-04T09:00:07.250000"),
        ("4. März 2025 um 19.30 Uhr", "2025-03-04T19:30:00"),
        ("2025年3月4日 下午7:30", "2025-03-04T19:30:00"),
        ("2025-03-04_19-30-05", "2025-03-04T19:30:05"),
        ("10:00 24-03-2025 (Mon)", "2025-03-24T10:00:00"),
        ("04/Mar/2025:09:00:00 -0500", "2025-03-04T09:00:00-05:00"),
        ("Tue Mar 4 09:00:00 EST 2025", "2025-03-04T09:00:00-05:00"),
        ("4 March 2025 9:00 (CEST)", "2025-03-04T09:00:00+02:00"),
        ("4 March 2025 9:00 -0600 (CST)", "2025-03-04T09:00:00-06:00"),
        ("4 March 2025 9:00 GMT+3", "2025-03-04T09:00:00+03:00"),
        ("4 March 2025 9:00 UTC+530", "2025-03-04T09:00:00+05:30"),
    ],
)
def test_a_written_timestamp_is_read_as_it_was_meant(written, expected):
    assert parse_timestamp(written).isoformat() == expected


@pytest.mark.parametrize(
    "written",
    [
        "",
        "March",
        "Monday",
        "4",
        "2025",
        "250304",
        "10:00",
        "4 March",
        "March 2025",
        "March 2025 10:00",
        "Monday March 2025",
        "4 and 2025",
        "4 h 2025",
        "4, pm 2025",
        "2025 4 101010",
        "25/3/25",
    ],
)
def test_an_incomplete_date_is_never_filled_in(written):
    with pytest.raises(InputError, match="cannot be read as a time"):
        parse_timestamp(written, "dmy")


@pytest.mark.parametrize(
    "written",
    [
        "4 March 2025 9:00 CST",
        "4 March 2025 9:00 XYZ",
        "4 March 2025 9:00 Europe/Paris",
        "10:00 24-03-2025 CST",
        "4 March 2025 EST",
        "4 March 2025 9:00 10:00",
        "4 March 2025 10",
        "2025/13/04",
        "32 Mar 25",
    ],
)
def test_nothing_in_a_timestamp_is_dropped_or_rearranged(written):
    with pytest.raises(InputError, match="cannot be read as a time"):
        parse_timestamp(written, "dmy")


def test_iso_and_unix_timestamps_do_not_import_dateutil():
    script = """
import sys
from bethink import Memory
with Memory(":memory:", encoder=None) as memory:
    for at in (None, "2025-03-04", "2025-03-04T09:00:00.5Z", "20250304", 1742821500):
        memory.add("I moved to Oslo on 4 March 2024.", at=at)
    memory.recall("What happened last Friday?")
assert "dateutil" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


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
    with open_memory(zone) as memory:
        (row,) = import_messages(memory, tmp_path, [{"text": "Filed", "at": f"{written} 10:00"}])
        assert row.at.date() == memory.add("Added", at=written).at.date() == expected
        assert len(memory.messages(since=written, until=written)) == 2
    (mention,) = find_dates(f"I left on {written}", TODAY, customary_date_order(ZoneInfo(zone)))
    assert mention.past == (expected, expected)


@pytest.mark.parametrize("zone", ["UTC", "America/Toronto", "Asia/Tokyo", "Etc/GMT+5"])
@pytest.mark.parametrize("written", ["3/4/2025", "3/4/2025."])
def test_a_date_that_nothing_settles_is_not_guessed(tmp_path, zone, written):
    with open_memory(zone) as memory:
        for use in (
            lambda: memory.add("Added", at=written),
            lambda: memory.messages(since=written),
            lambda: memory.journal.entries(when=written),
            lambda: import_messages(memory, tmp_path, [{"text": "Filed", "at": written}]),
        ):
            with pytest.raises(InputError, match="either number could be the month"):
                use()


@pytest.mark.parametrize(
    ("text", "default_order", "last"),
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
def test_a_text_settles_its_own_order_or_spans_both(text, default_order, last):
    assert format_days(find_dates(text, TODAY, default_order)[-1].past) == last


@pytest.mark.parametrize(
    "note", ["Tue., 3/4/2025\nPruned the fig", "Tue, 3/4/2025\nPruned", "# Tue 3/4/2025\nPruned"]
)
def test_the_weekday_of_a_note_settles_its_day(tmp_path, note):
    with open_memory("Europe/London") as memory:
        assert import_messages(memory, tmp_path, note, "diary.md")[0].at.date() == date(2025, 3, 4)


@pytest.mark.parametrize("number", [2025, 2025.0, 45740, 202503, 250304, 20250304.0, -1])
def test_a_small_number_is_not_a_unix_time(number):
    with (
        open_memory("UTC") as memory,
        pytest.raises(InputError, match="too small to be a Unix time"),
    ):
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
    with open_memory("America/Los_Angeles") as memory:
        said = memory.add("I saw the dentist yesterday.", at=at)
        assert said.at.isoformat() == "2025-03-04T19:30:00-08:00"
        assert "(3 Mar)" in memory.recall("dentist").text


def test_the_offset_of_a_place_is_preserved():
    london = datetime(2025, 3, 5, 3, 30, tzinfo=ZoneInfo("Europe/London"))
    with open_memory("America/Los_Angeles") as memory:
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
    with open_memory("Asia/Kolkata") as memory:
        (message,) = import_messages(memory, tmp_path, EXPORTS[name])
        assert message.at.isoformat() == "2025-03-05T09:00:00+05:30"


def day_of_the_move(memory):
    (event,) = [each for each in memory.events() if "Oslo" in each.quote]
    return format_days(Days(event.first_day, event.last_day))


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
    with open_memory("Australia/Perth") as reader:
        reader.import_files(tmp_path / "export.jsonl")
        assert day_of_the_move(reader) == days
        assert reader.audit()


@pytest.mark.parametrize(("zone", "meal"), [("Europe/London", "soup"), ("US/Eastern", "fish")])
def test_a_query_follows_the_custom_of_the_zone(zone, meal):
    with open_memory(zone) as memory:
        memory.add("I cooked fish.", at="2024-03-04T19:00")
        memory.add("I cooked soup.", at="2024-04-03T19:00")
        assert meal in memory.search("What did I cook on 3/4/2024?")[0].text

from datetime import UTC, date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bethink import InputError
from bethink.language.dates import named_days
from bethink.language.times import aware

WEDNESDAY = date(2025, 3, 12)


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("on 7 May, 2023", "2023-05-07", "2023-05-07"),
        ("on May 7th 2023", "2023-05-07", "2023-05-07"),
        ("around 2023-05-07", "2023-05-07", "2023-05-07"),
        ("the 3rd of October", "2024-10-03", "2024-10-03"),
        ("in February 2024", "2024-02-01", "2024-02-29"),
        ("in May", "2024-05-01", "2024-05-31"),
        ("last March", "2024-03-01", "2024-03-31"),
        ("in winter 2022", "2022-12-01", "2023-02-28"),
        ("last summer", "2024-06-01", "2024-08-31"),
        ("during 2021", "2021-01-01", "2021-12-31"),
        ("yesterday", "2025-03-11", "2025-03-11"),
        ("last Wednesday", "2025-03-05", "2025-03-05"),
        ("on Monday", "2025-03-10", "2025-03-10"),
        ("last weekend", "2025-03-08", "2025-03-09"),
        ("last week", "2025-03-03", "2025-03-09"),
        ("last month", "2025-02-01", "2025-02-28"),
        ("two weeks ago", "2025-02-23", "2025-03-01"),
        ("in the past 3 days", "2025-03-09", "2025-03-12"),
        ("the last week of August 2023", "2023-08-01", "2023-08-31"),
    ],
)
def test_a_named_span_keeps_its_width(text, first, last):
    assert named_days(text, WEDNESDAY) == [(date.fromisoformat(first), date.fromisoformat(last))]


@pytest.mark.parametrize("text", ["May I march on?", "port 2024", "31 June", "the sun sat low"])
def test_words_that_only_look_like_dates_name_none(text):
    assert named_days(text, WEDNESDAY) == []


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
    assert aware(spelling, UTC).timestamp() == 1742821500


def test_an_ambiguous_date_is_not_guessed():
    with pytest.raises(InputError, match="either number could be the month"):
        aware("03/04/2025", UTC)


@given(st.text("0123456789-/.:+ TZMarpm²", max_size=25) | st.floats() | st.integers())
def test_any_value_gives_a_time_or_our_own_error(value):
    try:
        assert aware(value, UTC).utcoffset() is not None
    except InputError as error:
        assert "Write" in str(error)  # noqa: PT017

"""Finding and formatting the dates in English prose."""

import time
from datetime import date

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from bethink.nlp.dates import Days, find_dates, format_days

WEDNESDAY = date(2025, 3, 12)


def named_days(text, today):
    return [each.past for each in find_dates(text, today)]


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
def test_words_that_only_look_like_dates_are_not_dates(text):
    assert named_days(text, WEDNESDAY) == []


def only_mention(text):
    (mention,) = find_dates(text, WEDNESDAY)
    return mention


@pytest.mark.parametrize(
    ("words", "days"),
    [
        ("the day before yesterday", "10 Mar 2025"),
        ("LAST NIGHT", "11 Mar 2025"),
        ("this morning", "12 Mar 2025"),
        ("tomorrow evening", "13 Mar 2025"),
        ("the night before last", "10 Mar 2025"),
        ("the other day", "5-10 Mar 2025"),
        ("three days ago", "9 Mar 2025"),
        ("twenty-one days back", "19 Feb 2025"),
        ("a few days ago", "7-10 Mar 2025"),
        ("a couple of months ago", "Dec 2024-Jan 2025"),
        ("2 or 3 years ago", "2022-2023"),
        ("a fortnight ago", "23 Feb-1 Mar 2025"),
        ("half a year ago", "Sep 2024"),
        ("a year and a half ago", "Sep 2023"),
        ("1.5 years ago", "Sep 2023"),
        ("two months ago", "Jan 2025"),
        ("three years ago", "2022"),
        ("in 3 days", "15 Mar 2025"),
        ("in two weeks' time", "23-29 Mar 2025"),
        ("2 weeks from now", "23-29 Mar 2025"),
        ("a week from Friday", "21 Mar 2025"),
        ("a week ago today", "5 Mar 2025"),
        ("a week ago on Tuesday", "4 Mar 2025"),
        ("last Tues", "11 Mar 2025"),
        ("this past Saturday", "8 Mar 2025"),
        ("this coming Friday", "14 Mar 2025"),
        ("next Friday", "21 Mar 2025"),
        ("Tuesday of last week", "4 Mar 2025"),
        ("next week on Monday", "17 Mar 2025"),
        ("three Fridays ago", "21 Feb 2025"),
        ("the weekend before last", "1-2 Mar 2025"),
        ("the week after next", "24-30 Mar 2025"),
        ("earlier this week", "10-11 Mar 2025"),
        ("later this month", "13-31 Mar 2025"),
        ("the rest of the week", "12-16 Mar 2025"),
        ("the next two days", "13-14 Mar 2025"),
        ("last quarter", "Oct-Dec 2024"),
        ("next year", "2026"),
        ("two summers ago", "Jun-Aug 2023"),
        ("last winter", "Dec 2024-Feb 2025"),
        ("this summer", "Jun-Aug 2025"),
        ("March of last year", "Mar 2024"),
        ("the 3rd of last month", "3 Feb 2025"),
        ("the last day of next month", "30 Apr 2025"),
        ("the end of last year", "Sep-Dec 2024"),
        ("last Christmas", "25 Dec 2024"),
        ("two days before last Easter", "29 Mar 2024"),
        ("from yesterday to Friday", "11-14 Mar 2025"),
    ],
)
def test_a_relative_date_is_counted_from_today(words, days):
    mention = only_mention(f"İt is {words}, I think.")  # that capital grows longer in lower case
    assert (mention.start, mention.end) == (6, 6 + len(words))
    assert (format_days(mention.past), format_days(mention.future), mention.relative) == (
        days,
        days,
        True,
    )


@pytest.mark.parametrize(
    ("words", "days"),
    [
        ("4 May 2023", "4 May 2023"),
        ("Mar. 3, 2024", "3 Mar 2024"),
        ("Sunday, March 3rd 2024", "3 Mar 2024"),
        ("2024-03-03", "3 Mar 2024"),
        ("3/14/2024", "14 Mar 2024"),
        ("3/14/24", "14 Mar 2024"),
        ("14.03.2024", "14 Mar 2024"),
        ("3.4.2024", "3 Apr 2024"),
        ("July 4, 1776", "4 Jul 1776"),
        ("mid-June 2020", "11-20 Jun 2020"),
        ("the first week of June 2020", "1-7 Jun 2020"),
        ("the second Sunday of May 2020", "10 May 2020"),
        ("summer of '69", "Jun-Aug 1969"),
        ("Q1 2024", "Jan-Mar 2024"),
        ("the 90s", "1990-1999"),
        ("3-7 March 2024", "3-7 Mar 2024"),
        ("from Nov 28 to Feb 3, 2021", "28 Nov 2020-3 Feb 2021"),
        ("between 2014 and 2018", "2014-2018"),
        ("Easter 2038", "25 Apr 2038"),
        ("Good Friday 2024", "29 Mar 2024"),
        ("Thanksgiving 2023", "23 Nov 2023"),
        ("New Year’s Eve 2019", "31 Dec 2019"),
        ("the Friday before Christmas 2024", "20 Dec 2024"),
    ],
)
def test_a_date_with_its_year_is_not_relative(words, days):
    mention = only_mention(words)
    assert (mention.start, mention.end) == (0, len(words))
    assert (format_days(mention.past), format_days(mention.future), mention.relative) == (
        days,
        days,
        False,
    )


@pytest.mark.parametrize(
    ("text", "words", "past", "future"),
    [
        ("on Friday", "Friday", "7 Mar 2025", "14 Mar 2025"),
        ("on Wednesday", "Wednesday", "5 Mar 2025", "19 Mar 2025"),
        ("over the weekend", "the weekend", "8-9 Mar 2025", "15-16 Mar 2025"),
        ("back in March", "March", "Mar 2025", "Mar 2025"),
        ("in june", "june", "Jun 2024", "Jun 2025"),
        ("in late March", "late March", "21-31 Mar 2024", "21-31 Mar 2025"),
        ("on the 3rd", "the 3rd", "3 Mar 2025", "3 Apr 2025"),
        ("on 3/14", "3/14", "14 Mar 2024", "14 Mar 2025"),
        ("on 29 Feb", "29 Feb", "29 Feb 2024", "29 Feb 2028"),
        ("on Thursday the 20th", "Thursday the 20th", "20 Feb 2025", "20 Mar 2025"),
        ("on Saturday 5 April", "Saturday 5 April", "5 Apr 2025", "5 Apr 2025"),
        ("2 days after Monday", "2 days after Monday", "12 Mar 2025", "19 Mar 2025"),
        ("at Halloween", "Halloween", "31 Oct 2024", "31 Oct 2025"),
        ("from March 3 to March 20", "from March 3 to March 20", "3-20 Mar 2025", "3-20 Mar 2025"),
        ("from 3 to 7 May", "from 3 to 7 May", "3-7 May 2024", "3-7 May 2025"),
    ],
)
def test_a_recurring_date_has_a_reading_for_each_tense(text, words, past, future):
    mention = only_mention(text)
    assert text[mention.start : mention.end] == words
    assert (format_days(mention.past), format_days(mention.future)) == (past, future)


@pytest.mark.parametrize(
    ("text", "words", "bound"),
    [
        ("here since 2019", "2019", "since"),
        ("as of last week", "last week", "since"),
        ("starting on Monday", "Monday", "since"),
        ("from tomorrow on", "tomorrow", "since"),
        ("after Christmas", "Christmas", "after"),
        ("before June", "June", "before"),
        ("done by Friday", "Friday", "until"),
        ("no later than 3 May", "3 May", "until"),
        ("she stopped by yesterday", "yesterday", None),
        ("photos from last week", "last week", None),
        ("I saw her last week", "last week", None),
    ],
)
def test_a_bound_is_named_and_left_out_of_the_span(text, words, bound):
    mention = only_mention(text)
    assert (text[mention.start : mention.end], mention.bound) == (words, bound)


@pytest.mark.parametrize(
    "text",
    [
        "April said that June and May may come",
        "a novel written by June Carter",
        "we march 20 miles",
        "option 2 may fail",
        "this may be wrong",
        "logging in may fail",
        "where I last sat down",
        "a fall in spring water sales",
        "it runs in Spring Boot",
        "wait a second",
        "on the second try",
        "on the 3rd floor",
        "version 3.11",
        "version 1.2.2024",
        "add 1/2 cup",
        "cut it by 1/2",
        "it is on 24/7",
        "we won 3-1",
        "it rose by $2000",
        "say it in 2000 words",
        "a total of 2000",
        "eat 2000-2050 calories",
        "my last day",
        "my last week there",
        "the last week of the trip",
        "the next day we left",
        "the other side",
        "every Friday",
        "every Monday and Thursday",
        "on Fridays",
        "it was a Sunday",
        "open Monday to Friday",
        "good night",
        "an Easter egg",
        "on Easter Island",
        "for two weeks",
        "I built it in two weeks",
        "we haven't spoken in 3 years",
        "seven days in a week",
        "3 days back to back",
        "highs in the 90s",
        "in my 60s",
        "date.today()",
        "logs/2024-03-03.txt",
        "call 555-2019",
        "I read USA Today",
        "30 February",
    ],
)
def test_everyday_uses_of_date_words_are_ignored(text):
    assert find_dates(text, WEDNESDAY) == []


def test_a_change_of_day_is_two_dates_and_not_a_range():
    days = named_days("We moved it from 3 March to 7 March.", WEDNESDAY)
    assert [format_days(each, WEDNESDAY) for each in days] == ["3 Mar", "7 Mar"]


@pytest.mark.parametrize(
    ("first", "last", "spelling"),
    [
        ("2025-07-21", "2025-07-21", "21 Jul"),
        ("2025-07-28", "2025-08-03", "28 Jul-3 Aug"),
        ("2025-03-03", "2025-04-03", "3 Mar-3 Apr"),
        ("2025-06-01", "2025-08-31", "Jun-Aug"),
        ("2025-01-01", "2025-12-31", "2025"),
        ("2024-12-30", "2025-01-05", "30 Dec 2024-5 Jan 2025"),
    ],
)
def test_formatting_leaves_out_this_year_after_a_month(first, last, spelling):
    assert (
        format_days(Days(date.fromisoformat(first), date.fromisoformat(last)), WEDNESDAY)
        == spelling
    )


PIECES = """the a of in on from to between and last this next past before after ago back since now
day days week weeks weekend month quarter year decades half few early mid end first fifth twenty
Friday sat May march feb summer summers Easter new 's eve yesterday night other starting rest
0 1 3 12 29 31 90s 3rd 31st Q4 2019 2024 1776 '99 / - . , ( ) ² İ"""
PHRASES = st.lists(st.sampled_from(PIECES.split()), max_size=12)


@seed(7)
@settings(max_examples=500, deadline=None)
@given(PHRASES.map(" ".join) | PHRASES.map("".join) | st.text(), st.dates())
def test_any_text_yields_ordered_mentions_within_it(text, today):
    taken = 0
    for mention in find_dates(text, today):
        assert taken <= mention.start < mention.end <= len(text)
        taken = mention.end
        for days in (mention.past, mention.future):
            assert days.first <= days.last
            assert format_days(days, today)


@pytest.mark.parametrize("piece", ["the day after ", "Monday, ", "1/", "9"])
def test_time_grows_no_faster_than_the_text(piece):
    def seconds(repeats):
        start = time.process_time()
        find_dates(piece * repeats + " today", WEDNESDAY)
        return time.process_time() - start

    assert seconds(4000) < 40 * seconds(400) + 0.05

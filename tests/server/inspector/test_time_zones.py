"""Pages show, filter and act on days in one time zone: the server's."""

import re
import time
from datetime import date, timedelta

import pytest
from pages import Page, get

from bethink import Memory

LATE, EARLY = "2025-03-01T19:30-08:00", "2025-03-02T00:30+09:00"


def headed_days(response):
    headings = re.findall(r"<h2>(.*?)</h2>", response.text)
    return [date(*time.strptime(each, "%d %b %Y")[:3]) for each in headings]


@pytest.mark.parametrize("zone", ["UTC", "America/Los_Angeles", "Asia/Tokyo"])
@pytest.mark.parametrize("at", [LATE, EARLY])
def test_what_is_shown_under_a_day_is_found_on_that_day_and_no_other(serve, zone, at):
    with Memory(":memory:", encoder=None, timezone=zone) as memory:
        memory.add("I live in Oban. I bought a kayak.", speaker="Ilka", at=at)
        client = serve(memory)
        for tab in ("Events", "Messages"):
            [day] = headed_days(client.get("/timeline", params={"tab": tab}))
            around = [day + timedelta(offset) for offset in (-1, 0, 1)]
            found = [get(client, "/timeline", tab=tab, since=d, until=d).text for d in around]
            assert ["kayak" in text for text in found] == [False, True, False]
        spelled = f"{day.day} Mar 2025"
        conversation = get(client, "/message", seq=1)
        assert f"Conversation {spelled}" in conversation.text
        [session] = (each for each in conversation.links() if "until=" in each)
        assert "kayak" in get(client, session).text
        why = {"entity": "Ilka", "attribute": "lives_in"}
        assert f"since {spelled}" in get(client, "/why", **why, on=day).text
        assert "Nothing had been said" in get(client, "/why", **why, on=around[0]).text


def test_a_speakers_own_time_is_given_where_it_differs(local, serve):
    local.add("I live in Oban.", speaker="Ilka", at=LATE)
    client = serve(local)
    assert "03:30 (1 Mar 2025, 19:30 at UTC-08:00)" in get(client, "/timeline").text
    why = get(client, "/why", entity="Ilka", attribute="lives_in")
    assert "2 Mar 2025 (1 Mar 2025 at UTC-08:00)" in why.text


def test_a_charts_days_begin_at_midnight_in_the_servers_zone(serve):
    with Memory(":memory:", encoder=None, timezone="Asia/Tokyo") as memory:
        memory.observe("Ilka", "lives_in", "Oban", at="2025-03-02T00:00")
        page = get(serve(memory), "/why", entity="Ilka", attribute="lives_in", on="2025-03-04")
    [dot] = page.all("circle")
    assert page.all("text", x=dot["cx"], y="100%")


def act(client, on, **form):
    form = {"entity": "Ilka", "attribute": "lives_in", **form}
    return Page(client.post("/observe", params={"on": str(on)}, data=form))


def home(memory, as_of=None):
    belief = memory.belief("Ilka", "lives_in", as_of=as_of)
    return belief and belief.value


def test_a_correction_applies_to_the_period_that_the_day_shows(local, serve):
    for month, city in ((1, "Leith"), (4, "Ghent"), (7, "Leith")):
        local.observe("Ilka", "lives_in", city, kind="change", at=date(2025, month, 1))
    act(serve(local), "2025-02-01", kind="correction", held="Leith", value="Lille")
    assert [home(local, day) for day in ("2025-02-01", "2025-05-01", None)] == [
        "Lille",
        "Ghent",
        "Leith",
    ]


def test_a_correction_reaches_what_was_said_of_the_period_after_the_day(local, serve):
    local.add("I live in Ghent.", speaker="Ilka", at="2025-02-01")
    local.add("I still live in Ghent.", speaker="Ilka", at="2025-06-01")
    act(serve(local), "2025-03-15", kind="correction", held="Ghent", value="Lille")
    assert [home(local, day) for day in ("2025-02-20", "2025-03-15", None)] == ["Lille"] * 3


def test_a_future_day_has_no_buttons_and_takes_no_change(local, serve):
    local.observe("Ilka", "lives_in", "Leith", speaker="Ilka")
    local.observe("Ilka", "lives_in", "Ghent", speaker="Tobiah")
    client, today = serve(local), local.get(1).at.date()
    for path in ("/", "/why"):
        query = {"entity": "Ilka", "attribute": "lives_in"}
        assert get(client, path, **query, on=today).all("form", method="post")
        assert not get(client, path, **query, on=today + timedelta(2)).all("form", method="post")
    assert act(client, today + timedelta(2), kind="change", value="Oslo").status == 422
    assert act(client, today, kind="resolution", value="Leith").status == 200
    assert (home(local), local.conflicts()) == ("Leith", [])

"""What the pages show, on each backend. None of it needs a browser."""

import re
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode, urlsplit

import pytest
from pages import MARKUP, Page, citing, crawl, fail, fields, get, mark_up, marked, pages
from servers import http, listening
from staging import sql

from benchmarks.inspector.browsing import VIEWS
from bethink import Memory
from bethink.cli import demo
from bethink.knowledge.beliefs import knowledge
from bethink.memory.inspection import pages as inspection_pages
from bethink.server.inspector.app import PAGES
from bethink.server.inspector.rendering import format_percent

MANY = 30
"""More than any list shows at once."""

START = datetime(2025, 1, 1, tzinfo=UTC)


def cited(page):
    return [int(fields(each)["seq"]) for each in page.links(**{"class": "cite"})]


def whole(client, address, listed, field="cursor"):
    """Return all items of a list, by following its pages."""
    parts = [listed(page) for page in pages(client, address, field)]
    assert len(parts) > 1
    assert max(map(len, parts)) <= 25
    return [each for part in parts for each in part]


def linked(name, look):
    return lambda page: [fields(each)[name] for each in page.links(**{"class": look})]


def matching(pattern):
    return lambda page: list(dict.fromkeys(re.findall(pattern, page.text)))


def test_every_view_of_the_sample_has_the_figures_of_the_library(memory, serve):
    demo.load_sample(memory)
    client = serve(memory)
    shown = {name: Page(client.get(address)) for name, address in VIEWS.items()}
    assert {name for name, page in shown.items() if page.status != 200} == {"refusal"}
    assert {urlsplit(each).path for each in VIEWS.values()} == set(PAGES)
    for belief in memory.beliefs(as_of=demo.LAST_DAY):
        figure = f"{re.escape(belief.value)} [^%]* {format_percent(belief.probability)}"
        assert re.search(figure, shown["beliefs"].text)
    for delta in memory.history(*demo.CHANGED_BELIEF):
        assert delta.evidence.quote in shown["why"].text
        assert f"{delta.surprise:.1f} bits" in shown["why"].text
    context = memory.recall("Where does Ilka work now?", budget=200)
    assert " ".join(context.text.split()) in shown["recall"].text
    assert f"{context.tokens} of 200 tokens" in shown["recall"].text
    assert "6 of 6 runs worked" in shown["procedure"].text
    assert "wiki editor" in shown["health"].text


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_markup_in_every_kind_of_stored_text_stays_text(store, serve):
    with Memory(
        store, scope=marked("scope"), encoder=None, llm=citing(1, marked("reply"))
    ) as memory:
        kinds = [*mark_up(memory, store), "scope", "reply", "holder", "question"]
        client = serve(memory)
        client.headers["Authorization"] = f"Bearer {memory.keys.create(marked('holder')).secret}"
        starts = ("/", "/timeline?" + urlencode({"speaker": MARKUP}))
        shown = list(crawl(client, *starts, within=memory.scope).values())
        shown.append(Page(client.post("/ask", data={"query": marked("text question")})))
        shown.append(Page(client.get("/procedure", params={"name": MARKUP})))
    for page in shown:
        assert not page.all("x-y")
        assert not [name for _, has in page.elements for name in has if name.startswith("on")]
        assert "default-src 'none'" in page.headers["content-security-policy"]
        assert "unsafe" not in page.headers["content-security-policy"]
    text = " ".join(f"{p.text} {[each.get('value') for each in p.all('input')]}" for p in shown)
    text = text.replace("\\", "").lower()  # JSON escapes a quotation mark
    assert [kind for kind in kinds if marked(kind)[:40].lower() not in text] == []


def test_entities_attributes_values_and_steps_are_paged(memory, serve):
    for n in range(MANY):
        memory.observe(f"Buoy{n:02}", "colour", "red")
        memory.observe("Zara", f"trait{n:02}", "mild")
        memory.observe("Yorick", "likes", f"tea{n:02}", at=START + timedelta(n))
    client = serve(memory)
    assert whole(client, "/?find=bu", matching(r"Buoy\d+")) == [f"Buoy{n:02}" for n in range(MANY)]
    assert len(whole(client, "/", matching(r"Buoy\d+|About Zara|Yorick"))) == MANY + 1
    assert len(set(whole(client, "/?entity=Zara", matching(r"trait\d+")))) == MANY
    assert "likes: 26 more" in get(client, "/?entity=Yorick").text
    why = "/why?entity=Yorick&attribute=likes"
    assert len(set(whole(client, why, linked("seq", "quote")))) == MANY
    assert len(set(whole(client, why, matching(r"(tea\d+) \d+% since"), "values"))) == MANY


def test_messages_events_lines_and_failures_are_paged(memory, store, serve):
    unfounded = {"entity": "Nobody", "attribute": "job", "value": "pilot"}
    said = [
        memory.add(f"I visited Port{n} yesterday.", at=START, session="log", claims=[unfounded]).seq
        for n in range(MANY)
    ]
    memory.settle()
    fail(store, memory.scope, said, "It broke")
    for n in range(MANY):
        sql(
            store, "INSERT INTO bethink_usage VALUES ('default', 1, 'ask', :m, 1, 2, 3)", m=f"m-{n}"
        )
    client = serve(memory)
    assert whole(client, "/timeline", cited) == said[::-1]
    assert whole(client, "/timeline?tab=Events", cited) == said[::-1]
    lines = matching(r"user I visited (Port\d+)")
    assert len(set(whole(client, "/recall?query=visited&budget=5000", lines))) == MANY
    for field, pattern in {
        "failed": r"attempts\[(\d+)\]",
        "rejected": r"offered by[^\[]*\[(\d+)\]",
        "usage": r"m-\d+",
    }.items():
        assert len(set(whole(client, "/upkeep", matching(pattern), field))) == MANY
    turns = [cited(page) for page in pages(client, f"/message?seq={said[0]}", "seq")]
    assert (max(map(len, turns)), {seq for each in turns for seq in each}) == (13, set(said))


def test_procedures_versions_runs_and_scopes_are_paged(memory, serve):
    for n in range(MANY):
        memory.procedures.save(f"job-{n:02}", "Do a job", ["Work"])
        memory.procedures.save("zip", "Pack", [f"Pack {n}"])
        memory.procedures.report("job-00")
        memory.scoped(f"crew-{n:02}").add("Ahoy")
    client = serve(memory)
    names = whole(client, "/procedures", linked("name", "row"))
    assert names == [*(f"job-{n:02}" for n in range(MANY)), "zip"]
    versions = whole(client, "/procedure?name=zip", linked("name", "row"), "versions")
    assert versions == [f"zip@{n}" for n in range(MANY, 0, -1)]
    runs = whole(client, "/procedure?name=job-00", lambda page: cited(page)[1:], "runs")
    assert runs == [run.seq for run in memory.procedures.runs("job-00")][::-1]
    assert whole(client, "/scopes", linked("scope", "row")) == memory.scopes().items


@pytest.mark.parametrize("tab", ["", "Events"])
def test_the_timeline_filters_and_finds_what_is_beyond_one_pages_reach(
    memory, serve, monkeypatch, tab
):
    monkeypatch.setattr(inspection_pages, "MAX_SCANNED_ROWS", 4)
    rare = memory.add("I visited Ghent yesterday.", speaker="Dagny", session="trip", at=START).seq
    for n in range(10):
        memory.add("I cooked soup yesterday.", speaker="Corvin", at=START + timedelta(n + 9))
    client = serve(memory)

    def found(**filters):
        address = "/timeline?" + urlencode({"tab": tab, **filters})
        return [seq for page in pages(client, address) for seq in cited(page)]

    assert found(speaker="Dagny") == found(session="trip") == found(entity="dagny") == [rare]
    assert found(until="2025-01-02") == [rare]
    assert len(found(since="2025-01-03")) == len(found(speaker="Corvin")) == 10
    assert found(role="tool") == []


def test_an_entity_is_found_by_any_part_of_any_of_its_names(memory, serve):
    for name in ("staging API", "billing-api", "Café 100%", "Dagny Holt"):
        memory.observe(name, "colour", "red")
    memory.add("My sister Wren lives in Oban.", speaker="Ilka")
    memory.merge("Dagny Holt", memory.observe("Holt", "age", 40).entity)
    client = serve(memory)

    def found(text):
        links = map(fields, get(client, "/", find=text).links())
        return [each["entity"] for each in links if each.keys() == {"scope", "entity"}]

    assert found("api") == ["billing-api", "staging API"]
    assert found("API stag") == ["staging API"]
    assert found("cafe") == found("%") == ["Café 100%"]
    assert (found("holt"), found("sister"), found("_")) == (["Dagny Holt"], ["Wren"], [])
    assert cited(get(client, "/timeline", entity="api")) == [3, 1]
    memory.add("I visited Ghent yesterday.", speaker="Corvin Adair")
    assert "Ghent" in get(client, "/timeline", tab="Events", entity="adair").text


def test_health_is_not_green_before_an_audit_or_while_work_still_fails(local, path, serve):
    said = local.add("I live in Leith.")
    local.settle()
    client = serve(local)
    assert not get(client, "/upkeep").all("span", **{"class": "tag good"})
    fail(path, local.scope, [said.seq], "It broke")
    assert not get(client, "/upkeep", done="retried").all("p", **{"class": "note good"})


def test_a_ruling_is_recorded_under_the_name_of_the_key(local, serve):
    local.procedures.save("moor", "Moor", ["Tie up"])
    client = serve(local)
    client.headers["Authorization"] = f"Bearer {local.keys.create('Dagny', write=True).secret}"
    client.post("/retire", data={"name": "moor@1"})
    [ruling] = local.journal.entries(kind="decision")
    assert (ruling.role, ruling.actor) == ("user", "Dagny")


def test_links_and_forms_mean_the_cited_message_where_ids_are_digits(local, serve):
    local.add_many({"text": f"Ticket {id}", "id": id} for id in ("3", "1", "2"))
    client = serve(local)
    assert "Ticket 3" in get(client, "/forget", seq=1).text
    client.post("/correct", data={"seq": "2", "text": "Fixed"})
    client.post("/retract", data={"seq": "3"})
    client.post("/forget", data={"seq": "1"})
    assert {each.id: each.state for each in local.messages()} == {
        "1": "corrected",
        "2": "retracted",
    }


def test_a_rejected_claim_is_found_beyond_one_pages_reach(local, serve, monkeypatch):
    monkeypatch.setattr(inspection_pages, "MAX_SCANNED_ROWS", 4)
    local.add("Hello", claims=[{"entity": "Nobody", "attribute": "job", "value": "pilot"}])
    local.add_many({"text": f"Note {n}"} for n in range(10))
    has_it = ["pilot" in page.text for page in pages(serve(local), "/upkeep", "rejected")]
    assert (has_it[0], has_it.count(True)) == (False, 1)


def test_an_attribute_with_many_claims_uses_those_nearest_to_the_day(memory, serve, monkeypatch):
    monkeypatch.setattr(knowledge, "_MAX_BOUNDED_CLAIMS", 5)
    monkeypatch.setattr(knowledge, "_MAX_LATER_CLAIMS", 1)
    for n in range(12):
        memory.observe("Ilka", "lives_in", f"Port{n:02}", kind="change", at=START + timedelta(n))
    client = serve(memory)
    assert "Port11 for at least" in get(client, "/").text
    assert "Port06 for at least" in get(client, "/", on="2025-01-07").text
    abridged = get(client, "/why", entity="Ilka", attribute="lives_in")
    [everything] = (each for each in abridged.links() if "whole" in fields(each))
    steps = [len(linked("seq", "quote")(page)) for page in (abridged, get(client, everything))]
    assert steps == [5, 12]


def test_the_whole_history_is_estimated_where_it_is_long(local, serve):
    texts = [f"Note {n} is about {'the tide and ' * (n % 9)}the wind." for n in range(900)]
    local.add_many({"text": text} for text in texts)
    with Memory(local.status().store, encoder=None, count_tokens=len) as memory:
        shown = get(serve(memory), "/recall", query="tide").text
    estimate = int(re.search(r"whole historyabout ([\d,]+)", shown)[1].replace(",", ""))
    assert estimate == pytest.approx(sum(len(f"user: {text}\n") for text in texts), rel=0.1)


def test_bad_urls_get_a_page_that_says_what_is_wrong(memory, serve):
    memory.add("I live in Leith.", speaker="Ilka")
    memory.procedures.save("moor", "Moor", ["Tie up"])
    client = serve(memory)
    sound = {"entity": "Ilka", "attribute": "lives_in", "seq": "1", "name": "moor", "query": "a"}
    asked = {
        "/": ["on", "cursor", "find", "entity", "scope"],
        "/why": ["on", "cursor", "values", "entity", "attribute", "value"],
        "/message": ["seq"],
        "/recall": ["on", "budget", "query", "cursor"],
        "/timeline": ["cursor", "since", "until", "role", "entity", "tab"],
        "/timeline?tab=Events": ["cursor", "since", "until"],
        "/procedures": ["cursor"],
        "/procedure": ["name", "runs"],
        "/upkeep": ["failed", "rejected", "usage"],
        "/scopes": ["cursor"],
    }
    odd = ["?", "\0", "-1", "9" * 30, "0001-01-01", "9999-12-31", "9" * 18 + "_1_1_1", "x" * 5000]
    for address, names in asked.items():
        for query in ({name: value} for name in names for value in odd):
            given = ({} if address == "/" else sound) | fields(address) | query
            page = Page(client.get(urlsplit(address).path, params=given))
            assert page.status in (200, 404, 422), (address, query, page.text)
            assert page.status == 200 or page.all("p", role="alert")


def test_the_demo_serves_the_sample_and_a_saved_store_has_it_once(path):
    command = ("demo", "--serve", "--encoder", "none", "--store", path)
    with listening(*command) as address, http(address) as client:
        assert "Fernhollow Energy" in get(client, "/").text
    with Memory(path, scope="demo", encoder=None) as memory:
        before = memory.status().entries
        demo.load_sample(memory)
        assert memory.status().entries == before

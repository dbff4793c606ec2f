"""Every view and action in Chromium.

They are one module with one browser, since Playwright holds the thread's event loop while it runs.
"""

import itertools
import os
import re
import threading
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from pages import citing, crawl, fail, mark_up, marked
from playwright.sync_api import expect
from servers import http
from staging import sql
from starlette.responses import HTMLResponse

from benchmarks.inspector.browsing import VIEWS, chromium, find_chromium, serving
from bethink import Memory, NotFoundError
from bethink.cli import demo
from bethink.server.access import Policy
from bethink.server.app import create_app
from bethink.transfer.importers import duplicates

TIMEOUT_MS = 30_000
FIRST_DAY = 67
"""The sample's message that announces the new employer."""

_NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def browser():
    if (program := find_chromium()) is None:
        is_required = os.environ.get("BETHINK_TEST_BROWSER") == "required"
        (pytest.fail if is_required else pytest.skip)("Chromium was not found on PATH")
    expect.set_options(timeout=TIMEOUT_MS)
    with chromium(program) as launched:
        yield launched


@pytest.fixture(scope="module")
def site(browser, tmp_path_factory):
    """One store with the sample, served without keys and with them."""
    store = tmp_path_factory.mktemp("site") / "memory.db"
    llm = citing(FIRST_DAY, "At Fernhollow Energy.")
    with Memory(store, scope="demo", encoder=None, llm=llm) as memory:
        demo.load_sample(memory)
        with (
            serving(create_app(memory, Policy())) as address,
            serving(create_app(memory, Policy(require_keys=True))) as locked,
        ):
            yield SimpleNamespace(memory=memory, store=store, address=address, locked=locked)


@pytest.fixture(scope="module")
def tab(browser, site):
    return browser.new_page(base_url=site.address)


@pytest.fixture
def page(tab):
    """Any script's error, dialog or breach of the content security policy fails the test."""
    tab.faults = []

    def logged(message):
        if "Content Security Policy" in message.text:
            tab.faults.append(message.text)

    listeners = {"console": logged, "pageerror": lambda error: tab.faults.append(error)}
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size({"width": 1200, "height": 800})
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    tab.context.clear_cookies()
    assert tab.faults == []


@pytest.fixture
def own(site):
    """An empty scope, for a test that changes things."""
    return site.memory.scoped(f"crew-{next(_NUMBERS)}")


def visit(page, memory, path="/", **query):
    page.goto(f"{path}?{urlencode({'scope': memory.scope, **query})}")


def press(page, name, role="button"):
    """Press a button or a link from the keyboard, and wait for the next page."""
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.press("Enter")


def says(page, text):
    expect(page.locator("main")).to_contain_text(text)


def test_beliefs_are_shown_as_they_were_on_the_chosen_day(page):
    page.goto("/")
    employer = page.locator(".belief", has_text="employer")
    expect(employer).to_contain_text(re.compile(r"Fernhollow.*for \d+ .*was Brackwater.*\d%", re.S))
    page.get_by_label("As of").fill("2025-03-01")
    press(page, "Show")
    expect(employer.locator("b")).to_have_text("Brackwater Marine")
    page.get_by_label("Find an entity").fill("ilk")
    press(page, "Show")
    expect(page.locator(".entity h2")).to_have_text(["Ilka"])


def test_a_belief_leads_to_its_chart_and_each_step_to_its_quote(page):
    page.goto("/")
    press(page, "employer", "link")
    heights = page.locator(".curve.c0 polyline").evaluate("e => [...e.points].map(p => 100 - p.y)")
    assert heights[0] < 5 < heights[-1] < max(heights) > 95  # unknown, stated, fading
    page.locator(".dot").nth(3).click()
    step = page.locator(".steps li:target")
    expect(step).to_contain_text(re.compile(r"Surprise\d\.\d bits"))
    step.get_by_role("link").click()
    expect(page.locator("[aria-current] mark")).to_have_text("First day at Fernhollow Energy!")
    expect(page.locator("mark")).to_be_in_viewport()
    assert page.locator(".turn").count() > 1


def test_recall_shows_the_exact_context_its_reasons_and_an_answer(page, site):
    page.goto("/recall")
    expect(page.locator("[name=query]")).to_be_focused()
    page.keyboard.type(question := "Where does Ilka work now?")
    page.get_by_label("Budget").fill("200")
    press(page, "Recall")
    assert page.locator(".context").text_content() == site.memory.recall(question, budget=200).text
    expect(page.locator(".tiles")).to_contain_text(re.compile(r"whole history[\d,]+ tokens"))
    second = page.locator(".ranked details").nth(1)
    second.locator("summary").press("Enter")
    expect(second.locator(".reasons, .caption").first).to_be_visible()
    press(page, "Ask the LLM")
    answer = page.get_by_role("region", name="Answer")
    expect(answer).to_contain_text(re.compile(r"rung 1.*At Fernhollow Energy.*First day", re.S))
    page.goto("/upkeep")
    expect(page.get_by_role("table")).to_contain_text("scripted")


def test_the_timeline_has_messages_actions_and_events_and_filters_them(page):
    page.goto("/timeline")
    latest = page.locator(".entry").first.text_content()
    press(page, "Further back", "link")
    assert latest not in page.locator(".entry").all_text_contents()
    press(page, "Actions", "link")
    expect(page.locator(".entry .said")).to_contain_text(["The backfill finished", "Rerun the"])
    press(page, "Events", "link")
    says(page, "Ilka · ")
    press(page, "Messages", "link")
    page.get_by_label("Speaker").fill("Tobiah")
    press(page, "Filter")
    assert set(page.locator(".entry b").all_text_contents()) == {"Tobiah"}


def test_procedures_show_parts_versions_runs_and_trust(page):
    page.goto("/procedures")
    press(page, "release", "link")
    expect(page.get_by_role("region", name="Parts")).to_contain_text("check-forecast")
    press(page, "deploy-staging", "link")
    says(page, "6 of 6 runs worked")
    press(page, "v1", "link")
    expect(page.get_by_role("region", name="Runs")).to_contain_text("timeout")


def test_a_procedure_is_retired_and_approved_by_the_user(page, own):
    own.procedures.save("moor", "Moor the boat", ["Tie up"])
    visit(page, own, "/procedure", name="moor")
    for button, state in (("Retire", "retired"), ("Approve", "active")):
        press(page, button)
        assert own.procedures.get("moor").state == state
    assert [each.role for each in own.journal.entries(kind="decision")] == ["user", "user"]


def test_an_older_version_is_approved_and_then_offered(page, own):
    for step in ("Tie up", "Drop the anchor"):
        own.procedures.save("moor", "Moor the boat", [step])
    visit(page, own, "/procedure", name="moor@1")
    says(page, "v2 is the current version")
    press(page, "Approve")
    assert [each.version for each in own.procedures.find("moor the boat")] == [1]
    expect(page.get_by_role("link", name=re.compile("^v1"))).to_contain_text("current")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)


def test_health_shows_failures_and_repairs_them(page, own, site):
    said = own.add(
        "I live in Leith.", claims=[{"entity": "Ada", "attribute": "job", "value": "vet"}]
    )
    own.observe("user", "lives_in", "Leith")  # The site's LLM confirms nothing of the message.
    own.settle()
    fail(site.store, own.scope, [said.seq], "The disk was full")
    visit(page, own, "/upkeep")
    says(page, re.compile("degraded.*The disk was full.*Ada · job · vet", re.S))
    press(page, "Try again")
    assert own.status().failed == 0
    sql(site.store, "DELETE FROM bethink_claims WHERE scope = :scope", scope=own.scope)
    press(page, "Run the audit")
    says(page, "can be repaired")
    expect(page.locator("h1 .bad")).to_have_text(re.compile(r"\d+ breach"))
    expect(page.locator("h1 .good")).to_have_count(0)
    press(page, "Repair")
    says(page, "Every invariant holds")
    expect(page.locator("h1 .good")).to_have_count(1)
    assert own.belief("user", "lives_in").value == "Leith"


def test_a_message_is_corrected_retracted_and_after_a_confirmation_forgotten(page, own):
    said = own.add("I live in Leith.", speaker="Ilka")
    visit(page, own, "/message", seq=said.seq)
    press(page, "Correct", "link")
    page.get_by_label("Text").fill("I live in Ghent.\nBy the river.")
    press(page, "Save")
    assert own.get(said.id).text == "I live in Ghent.\nBy the river."
    says(page, "lives in: Ghent")
    press(page, "Retract")
    assert own.belief("Ilka", "lives_in") is None
    for choice, role in (("Keep it", "link"), ("Forget it for good", "button")):
        press(page, "Forget", "link")
        assert own.get(said.id).state == "retracted"
        press(page, choice, role)
    says(page, "Destroyed 1 message")
    with pytest.raises(NotFoundError):
        own.get(said.id)


def test_a_belief_is_corrected_changed_and_ended(page, own):
    own.add("I live in Leith.", speaker="Ilka", at="2025-01-01")
    visit(page, own, "/why", entity="Ilka", attribute="lives_in")
    for button, value in (("Correct", "Lille"), ("Record a change", "Ghent")):
        page.get_by_label("The right value").fill(value)
        press(page, button)
        assert own.belief("Ilka", "lives_in").value == value
    assert own.belief("Ilka", "lives_in", as_of="2025-06-01").value == "Lille"
    press(page, "It has ended")
    assert own.beliefs("Ilka") == []


@pytest.mark.parametrize("attribute", ["lives_in", "likes"])
def test_enter_in_the_value_does_not_say_that_the_old_one_was_never_true(page, own, attribute):
    own.observe("Ilka", attribute, "Leith", at="2025-01-01")
    visit(page, own, "/why", entity="Ilka", attribute=attribute)
    page.get_by_label("The right value").fill("Ghent")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert own.belief("Ilka", attribute).value == "Ghent"
    assert own.belief("Ilka", attribute, as_of="2025-01-02").value == "Leith"


@pytest.mark.parametrize(
    ("button", "then"),
    [("Correct", "Oslo"), ("Record a change", "Oslo"), ("It has ended", None)],
)
def test_the_buttons_of_a_past_day_act_on_that_day(page, own, button, then):
    own.add("I live in Leith.", speaker="Ilka", at="2025-01-01")
    own.add("I moved to Ghent.", speaker="Ilka", at="2025-09-01")
    visit(page, own, "/why", entity="Ilka", attribute="lives_in", on="2025-03-01")
    page.get_by_label("The right value").fill("Oslo")
    press(page, button)
    expect(page.get_by_label("As of")).to_have_value("2025-03-01")
    assert getattr(own.belief("Ilka", "lives_in", as_of="2025-03-01"), "value", None) == then
    assert own.belief("Ilka", "lives_in").value == "Ghent"


def test_a_past_conflict_is_settled_on_its_day(page, own):
    own.observe("Pickle", "age", "four", speaker="Ilka", at="2025-01-01")
    own.observe("Pickle", "age", "six", speaker="Tobiah", at="2025-01-02")
    own.observe("Pickle", "age", "seven", kind="change", at="2025-09-01")
    visit(page, own, on="2025-01-05")
    press(page, "It is four")
    assert own.conflicts(as_of="2025-01-05") == []
    assert own.belief("Pickle", "age").value == "seven"


def test_the_text_of_a_step_is_corrected_and_its_claim_follows(page, own):
    own.observe("Ilka", "lives_in", "Gent", kind="change")
    visit(page, own, "/why", entity="Ilka", attribute="lives_in")
    press(page, "now Gent", "link")
    press(page, "Correct", "link")
    page.get_by_label("Text").fill("It is spelt with an h")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Ilka lives in: VALUE")
    expect(page.get_by_label("Text")).to_have_value("It is spelt with an h")
    page.get_by_label("Text").fill("Ilka lives in: now Ghent")
    press(page, "Save")
    assert [each.value for each in own.history("Ilka", "lives_in")] == ["Ghent"]


def test_a_conflict_is_settled(page, own):
    own.observe("Pickle", "age", "four", speaker="Ilka")
    own.observe("Pickle", "age", "six", speaker="Tobiah")
    assert own.conflicts()
    visit(page, own)
    press(page, "It is four")
    assert (own.conflicts(), own.belief("Pickle", "age").value) == ([], "four")


@pytest.mark.parametrize(("button", "entities"), [("Merge", 1), ("Keep apart", 2)])
def test_a_proposed_merge_is_accepted_or_refused(page, own, button, entities):
    own.observe("Ronan", "job", "pilot")
    own.observe("Ronan Adair", "lives_in", "Oban")
    visit(page, own)
    press(page, button)
    expect(page.locator(".entity")).to_have_count(entities)
    assert own.proposals() == []


def test_an_empty_scope_says_what_to_do_and_imports_a_dropped_file(page, own, monkeypatch):
    seen, write = threading.Event(), duplicates.write_batch
    monkeypatch.setattr(duplicates, "write_batch", lambda *given: seen.wait(60) and write(*given))
    visit(page, own)
    says(page, re.compile("Nothing is remembered yet.*bethink add", re.S))
    drop = """text => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([text], "chat.jsonl"));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
    }"""
    with page.expect_navigation(wait_until="commit"):
        page.evaluate(drop, '{"text": "I live in Ghent.", "speaker": "Ilka"}')
    expect(page.locator(".report:visible")).to_have_text(re.compile("Checking: 1"))
    seen.set()
    says(page, "Added 1 message")
    expect(page.locator(".report:visible")).to_have_count(0)
    press(page, "See the beliefs", "link")
    says(page, "Ghent")


def test_a_chosen_file_is_imported(page, own):
    visit(page, own, "/import")
    note = {"name": "boat.md", "mimeType": "text/markdown", "buffer": b"The keel is deep."}
    page.locator("[type=file]").set_input_files(note)
    press(page, re.compile("^Import$"))
    assert [each.text for each in own.messages()] == ["The keel is deep."]


def test_the_scope_is_switched_and_kept(page, site):
    site.memory.scoped("a&b=c").add("I live in Oban.")
    page.goto("/")
    press(page, "Scope", "link")
    press(page, "a&b=c", "link")
    press(page, "Timeline", "link")
    expect(page.locator(".entry .said")).to_have_text(["I live in Oban."])


def test_a_key_signs_in_where_it_was_asked_for_and_out_again(page, site, own):
    own.add("I live in Oban.")
    page.goto(f"{site.locked}/timeline")
    page.get_by_label("Key").fill(own.keys.create("crew").secret)
    press(page, "Sign in")
    expect(page.locator(".entry .said")).to_have_text(["I live in Oban."])
    assert page.evaluate("document.cookie") == ""
    [cookie] = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict")
    page.context.clear_cookies()
    page.context.add_cookies([cookie])
    page.reload()
    press(page, "Sign out")
    expect(page.get_by_label("Key")).to_be_visible()
    assert page.context.cookies() == []
    page.context.add_cookies([cookie])  # The copy worked before signing out.
    page.goto(f"{site.locked}/timeline")
    expect(page.get_by_label("Key")).to_be_visible()


def test_tab_reaches_every_control_in_order_and_shows_where_it_is(page):
    page.goto(VIEWS["conflict"])
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the content")).to_be_in_viewport()
    page.keyboard.press("Enter")
    controls = (
        "[...document.querySelectorAll('main :is(a,button,select,input:not([type=hidden]))')]"
    )
    focused = f"[{controls}.indexOf(document.activeElement), getComputedStyle(document.activeElement).outlineStyle]"  # fmt: skip # noqa: E501
    count, reached = page.evaluate(f"{controls}.length"), {}
    while count - 1 not in reached:
        page.keyboard.press("Tab")
        number, outline = page.evaluate(focused)
        assert number >= 0
        reached.setdefault(number, outline)
    assert list(reached) == list(range(count))
    assert "none" not in reached.values()


def test_every_view_fits_a_phone_names_its_controls_and_loads_only_its_own(page, site):
    page.set_viewport_size({"width": 340, "height": 700})
    loaded = "performance.getEntriesByType('resource').map(each => new URL(each.name).origin)"
    nameless = """[...document.querySelectorAll("a, button, select, textarea, input")].filter(
        e => e.type != "hidden" && !(e.labels?.length || e.ariaLabel || e.textContent.trim())
    ).length"""
    for name, address in VIEWS.items():
        page.goto(address)
        found = page.evaluate(f"[document.documentElement.scrollWidth, {nameless}, {loaded}]")
        assert (*found[:2], set(found[2])) == (340, 0, {site.address}), name


@pytest.mark.parametrize("scheme", ["dark", "light"])
def test_each_colour_of_text_can_be_read_on_each_background(page, scheme):
    page.emulate_media(color_scheme=scheme)
    page.goto("/scopes")

    def light(name):
        colour = page.evaluate(f"getComputedStyle(document.body).getPropertyValue('--{name}')")
        parts = bytes.fromhex(colour[1:] if len(colour) == 7 else colour[1:] * 2)
        linear = (((part / 255 + 0.055) / 1.055) ** 2.4 for part in parts)
        return 0.05 + sum(a * b for a, b in zip(linear, (0.2126, 0.7152, 0.0722), strict=True))

    grounds = [light(name) for name in ("page", "card", "sunk")]
    assert (grounds[0] < 0.5) == (scheme == "dark")
    for text in map(light, ("ink", "soft", "accent", "warn", "bad", "c2")):
        assert min(max(text / ground, ground / text) for ground in grounds) >= 4.5  # WCAG's AA


def test_markup_shows_as_text_and_the_policy_stops_what_might_slip_through(page, site):
    memory = site.memory.scoped(marked("scope"))
    mark_up(memory, site.store)
    with http(site.address) as client:
        found = crawl(
            client, "/timeline?" + urlencode({"scope": memory.scope}), within=memory.scope
        )
    one_of_each = {address.partition("?")[0]: address for address in reversed(found)}
    for address in one_of_each.values():
        page.goto(address)
        assert page.locator("x-y").count() == 0
        assert marked("scope") in page.locator("body").text_content()
    visit(page, memory, "/correct", seq=1)
    expect(page.get_by_label("Text")).to_have_value(marked("text"))
    assert page.faults == []
    with page.expect_console_message(lambda message: "script-src" in message.text):
        page.evaluate("""() => {
            document.body.innerHTML = '<img src="static/icon.svg" onload="window.ran = true">';
        }""")
    assert page.evaluate("window.ran") is None
    page.faults.clear()


@pytest.mark.parametrize("has_keys", [False, True])
def test_a_page_on_another_port_changes_nothing_and_frames_nothing(page, site, own, has_keys):
    said, target = own.add("I live in Leith."), site.locked if has_keys else site.address
    before, scope = own.settle().entries, urlencode({"scope": own.scope})
    if has_keys:
        page.goto(target)
        page.get_by_label("Key").fill(own.keys.create("crew", write=True).secret)
        press(page, "Sign in")
    html = f"""<iframe src="{target}/forget?{scope}&seq={said.seq}"></iframe>
        <form method="post" action="{target}/forget?{scope}">
        <input name="seq" value="{said.seq}"><button>Go</button></form>"""
    send = """async ([target, scope]) => {
        const upload = new FormData();
        upload.append("files", new File(["A planted note."], "note.md"));
        const bodies = {
            retract: new URLSearchParams({seq: 1}), import: upload, "v1/messages": '{"text": "a"}'
        };
        for (const [path, body] of Object.entries(bodies)) {
            const how = {method: "POST", mode: "no-cors", credentials: "include", body};
            await fetch(`${target}/${path}?${scope}`, how).catch(String);
        }
    }"""
    with serving(HTMLResponse(html)) as other:
        page.goto(other)
        assert page.frames[1].get_by_role("button", name="Forget it").count() == 0
        page.evaluate(send, [target, scope])
        press(page, "Go")
    says(page, "another origin")
    assert own.status().entries == before
    page.faults.clear()  # the frame's refusal
    page.goto(f"{target}/message?{scope}&seq={said.seq}")
    press(page, "Retract")
    assert own.get(said.id).state == "retracted"

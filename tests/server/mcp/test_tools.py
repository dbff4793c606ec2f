import pytest
from servers import agent_of

from bethink.server.access import Access
from bethink.server.mcp import server
from bethink.server.mcp.server import ClientScopes


@pytest.fixture
def agent(local):
    seat = ClientScopes(Access(local), None, ["personal", "team"])
    with agent_of(server.create_server(lambda _: seat)) as connected:
        yield connected


def test_the_tools_are_described_and_say_which_only_read(agent):
    tools = agent.tools()
    writing = {name for name, tool in tools.items() if not tool.annotations.read_only_hint}
    assert writing == {"remember", "correct", "forget", "save_procedure", "report_procedure"}
    destructive = {name for name, tool in tools.items() if tool.annotations.destructive_hint}
    assert destructive == {"correct", "forget"}
    for name in ("read_source", "correct", "forget"):
        assert '"[2]"' in tools[name].description
    assert len(tools) == 11
    for tool in tools.values():
        assert len(tool.description) > 50
        assert "$ref" not in str(tool.input_schema)


def test_a_change_is_remembered_recalled_and_explained(agent, path):
    old = agent.call("remember", text="I live in Leith.", speaker="Ilka", at="2025-02-17")
    new = agent.call("remember", text="I moved to Ghent.", speaker="Ilka", at="2025-09-01")
    context = agent.call("recall", query="Where does Ilka live?")
    assert f"I live in Leith. (outdated, see [{new['cited_as']}])" in context
    assert context.endswith(f"Scope default, in {path}")
    [belief] = agent.call("beliefs", entity="Ilka", min_probability=0.1)["beliefs"]
    assert (belief["value"], belief["sources"]) == ("Ghent", [new["cited_as"]])
    steps = agent.call("explain_belief", entity="Ilka", attribute="lives_in")["steps"]
    assert [step["source"] for step in steps] == [old["cited_as"], new["cited_as"]]


def test_claims_are_marked_as_a_report_and_checked_against_the_text(agent):
    grounded = {"entity": "I", "attribute": "employer", "value": "Norvane"}
    invented = {"entity": "I", "attribute": "lives_in", "value": "Tartu"}
    said = {"text": "Norvane signs my payslips", "speaker": "Sefa"}
    [rejected] = agent.call("remember", **said, claims=[grounded, invented])["rejected_claims"]
    assert rejected["value"] == "Tartu"
    [step] = agent.call("explain_belief", entity="Sefa", attribute="employer")["steps"]
    assert step["reported_by_an_agent"]
    assert {each["value"] for each in agent.call("beliefs")["beliefs"]} == {"Norvane"}


def test_a_long_source_is_read_in_parts(agent):
    text = "".join(f"Line {number}. " for number in range(3000)).strip()
    stored = agent.call("remember", text=text, role="tool")
    first = agent.call("read_source", id=f"[{stored['cited_as']}]")
    last = agent.call("read_source", id=stored["id"], offset=first["next_offset"])
    assert first["text"] + last["text"] == text
    assert "next_offset" not in last


def test_a_message_is_corrected_or_withdrawn(agent):
    id = agent.call("remember", text="The gate number is 1234")["id"]
    assert "either" in agent.refusal("correct", id=id)
    agent.call("correct", id=id, text="The gate number is 1243")
    assert "1243" in agent.call("recall", query="gate number")
    assert agent.call("correct", id=id, retract=True)["state"] == "retracted"
    assert agent.call("recall", query="gate number").startswith("Nothing was found.")


def test_a_procedure_is_saved_found_and_trusted_by_its_reports(agent, local):
    given = {"description": "Publish a release", "steps": ["Tag {version}", "Upload"]}
    agent.call("save_procedure", name="release", **given, parameters={"version": "Such as 1.2"})
    agent.call("remember", text="Release only from main", is_decision=True)
    assert agent.call("report_procedure", name="release", outcome="success")["as_expected"]
    agent.call("report_procedure", name="release", outcome="timeout", failed_step=2)
    [found] = agent.call("find_procedures", task="publish the release")["procedures"]
    assert "Upload" in found["text"]
    assert len(local.procedures.runs("release")) == 2
    assert "Release only from main" in agent.call("resume")


def test_one_scopes_procedures_do_not_crowd_out_anothers(agent, local):
    for name in ("release-docs", "release-site", "release-app"):
        local.procedures.save(name, "Publish a release", ["Upload"])
    local.scoped("team").procedures.save("release", "Publish a release", ["Tag", "Upload"])
    found = agent.call("find_procedures", task="publish a release")["procedures"]
    assert [each["scope"] for each in found] == ["default", "team", "default"]


def test_other_scopes_are_read_and_only_personal_is_written(agent, local):
    local.scoped("team").add("We ship on Thursdays")
    local.scoped("other").add("We ship on Mondays")
    agent.call("remember", text="I ship my own code", scope="personal")
    context = agent.call("recall", query="ship")
    assert ["[team:1]" in context, "[personal:1]" in context, "Mondays" in context] == [1, 1, 0]
    for cited in ({"id": 1, "scope": "team"}, {"id": "[team:1]"}):
        assert agent.call("read_source", **cited)["text"] == "We ship on Thursdays"
    assert "cannot use that scope" in agent.refusal("read_source", id="[other:1]")
    assert "cannot use that scope" in agent.refusal("remember", text="Hello", scope="team")
    assert "cannot use that scope" in agent.refusal("recall", query="ship", scope="other")


def test_a_wrong_call_is_explained_to_the_model(agent):
    assert "query" in agent.refusal("recall")
    assert "budjet" in agent.refusal("recall", query="a", budjet=1)
    assert "soon" in agent.refusal("remember", text="a", at="soon")
    assert "41" in agent.refusal("read_source", id=41)


def test_true_names_no_message_though_a_quoted_number_does(agent):
    agent.call("remember", text="The gate number is 1234")
    assert "true or false" in agent.refusal("correct", id=True, retract=True)
    assert agent.call("read_source", id="1", offset="4")["text"] == "gate number is 1234"


def test_each_tools_annotations_are_true_of_what_it_does(agent, local):
    local.add_many([{"text": "I live in Leith."}, {"text": "The gate is green."}])
    local.procedures.save("moor", "Moor the boat", ["Tie up"])
    calls = {
        "remember": {"text": "I moved to Ghent."},
        "recall": {"query": "gate"},
        "resume": {},
        "read_source": {"id": "[1]"},
        "correct": {"id": "[2]", "text": "The gate is blue."},
        "forget": {"id": "[2]"},
        "beliefs": {},
        "explain_belief": {"entity": "user", "attribute": "lives_in"},
        "find_procedures": {"task": "moor"},
        "save_procedure": {"name": "moor", "description": "Moor the boat", "steps": ["Anchor"]},
        "report_procedure": {"name": "moor", "outcome": "success"},
    }
    for name, tool in agent.tools().items():
        states = [(local.settle().entries, local.messages().items)]
        for _ in range(2):
            agent.call(name, **calls[name])
            states.append((local.settle().entries, local.messages().items))
        before, once, twice = states
        hints = tool.annotations
        assert hints.read_only_hint == (once == before), name
        assert hints.destructive_hint == any(each not in once[1] for each in before[1]), name
        assert hints.idempotent_hint == (twice == once), name
        assert hints.open_world_hint is False


def test_a_json_number_that_could_be_an_id_or_a_citation_is_refused(agent, local):
    local.add_many({"text": f"Ticket {id}", "id": id} for id in ("2", "1", "3"))
    for tool, more in {"forget": {}, "correct": {"retract": True}}.items():
        assert '"[2]"' in agent.refusal(tool, id=2, **more)
    assert [each.state for each in local.messages()] == ["current"] * 3
    assert agent.call("read_source", id=3)["text"] == "Ticket 3"
    assert agent.call("read_source", id="2")["text"] == "Ticket 2"
    agent.call("forget", id="[2]")
    assert [each.id for each in local.messages()] == ["2", "3"]

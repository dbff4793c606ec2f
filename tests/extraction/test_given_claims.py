"""Claims that come with a message are grounded, and survive a correction of its text."""

import pytest

from bethink import InputError, Memory

EMPLOYER = {"entity": "I", "attribute": "employer", "value": "Norvane"}
SAID = {"text": "Norvane signs my payslips", "speaker": "Sefa"}


@pytest.fixture
def local():
    with Memory(":memory:", encoder=None) as memory:
        yield memory


def believed(memory):
    return [(each.entity, each.attribute, each.value) for each in memory.beliefs(min_probability=0)]


def test_a_report_is_marked_and_counts_a_little_less_than_the_users_words(memory):
    own = memory.scoped("own")
    own.add("I work at Norvane.", speaker="Sefa")
    memory.add(**SAID, claims=[EMPLOYER])
    reported, stated = (each.belief("Sefa", "employer") for each in (memory, own))
    assert [each.extractor for each in reported.evidence] == ["agent"]
    assert stated.probability - 0.15 < reported.probability < stated.probability


def test_a_report_of_what_the_rules_read_too_is_one_piece_of_evidence(memory):
    memory.add("I work at Norvane.", speaker="Sefa", claims=[EMPLOYER])
    assert len(memory.belief("Sefa", "employer").evidence) == 1


def test_what_the_text_does_not_support_is_rejected(memory):
    message = memory.add("ok, carry on", speaker="Sefa", claims=[EMPLOYER])
    assert memory.beliefs() == []
    assert [each.extractor for each in memory.rejections(message.id)] == ["agent"]


def test_a_report_outlives_a_rebuild_and_goes_with_its_words(memory):
    message = memory.add(**SAID, claims=[EMPLOYER], id="a")
    memory.add(**SAID, claims=[EMPLOYER], id="a")
    memory.rebuild()
    memory.reextract()
    assert len(memory.belief("Sefa", "employer").evidence) == 1
    assert memory.audit()
    memory.correct(message.id, "Nobody signs my payslips")
    assert memory.beliefs() == []


@pytest.mark.parametrize(
    "claims",
    ["a", EMPLOYER, [{"entity": "I"}], [EMPLOYER | {"vlaue": 1}], [EMPLOYER | {"kind": "x"}]],
)
def test_a_malformed_claim_stores_nothing(local, claims):
    with pytest.raises(InputError):
        local.add(**SAID, claims=claims)
    assert local.status().entries == 0


@pytest.mark.parametrize("role", ["user", "assistant", "tool"])
@pytest.mark.parametrize("kind", ["statement", "change", "ending", "correction", "resolution"])
def test_an_observation_with_a_corrected_value_acts_as_if_it_had_been_made_so(local, kind, role):
    histories = []
    for scope, value in (("mistaken", "Obna"), ("right", "Oban")):
        memory = local.scoped(scope)
        memory.observe("Dagny", "berth", "Oban" if kind == "ending" else "Leith", at="2025-01-01")
        source = {"role": role, "at": "2025-03-01", "certainty": 0.9}
        replaces = "Leith" if kind == "correction" else None
        said = memory.observe("Dagny", "berth", value, kind=kind, replaces=replaces, **source)
        memory.correct(said.evidence.seq, said.evidence.quote.replace("Obna", "Oban"))
        steps = memory.history("Dagny", "berth")
        histories.append([(each.kind, each.value, each.at, each.reliability) for each in steps])
    assert histories[0] == histories[1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dagny  shoe size:39", ("dagny", "shoe_size", "39")),
        ("Dagny's shoe size: 39", ("Dagny", "shoe_size", "39")),
        ("Dagny's shoe size is 39.", ("Dagny", "shoe_size", "39")),
        ("Dagmar Holt shoe size: now 38", ("Dagmar Holt", "shoe_size", "38")),
        ("Dagny boot size: now 38", ("Dagny", "boot_size", "38")),
    ],
)
def test_an_observation_may_be_reworded(local, text, expected):
    seq = local.observe("Dagny", "shoe size", 38, kind="change", role="assistant").evidence.seq
    local.correct(seq, text)
    assert believed(local) == [expected]
    assert [each.kind for each in local.history(*expected[:2])] == ["change"]


def test_a_corrected_observation_survives_maintenance_and_a_second_correction(memory):
    seq = memory.observe("Dagny", "motto", "now or nevr").evidence.seq
    memory.correct(seq, "Dagny motto: now or neve")
    memory.correct(seq, "Dagny motto: now or never")
    assert memory.audit()
    memory.reextract()
    memory.rebuild()
    assert believed(memory) == [("Dagny", "motto", "now or never")]
    assert memory.audit()


@pytest.mark.parametrize("text", ["39", "That was about her brother", "Dagny lives in Oban."])
def test_text_in_which_the_observation_is_lost_is_refused(local, text):
    seq = local.observe("Dagny", "shoe size", 38).evidence.seq
    with pytest.raises(InputError, match=r'"Dagny shoe size: VALUE", or retract'):
        local.correct(seq, text)
    assert (local.get(seq).state, believed(local)) == ("current", [("Dagny", "shoe_size", "38")])


def test_a_retracted_observation_or_merge_returns_with_its_text_and_a_merge_takes_no_other(local):
    local.observe("Dagny", "berth", "Oban", kind="change")
    local.observe("Skipper", "age", 40)
    local.merge("Dagny", "Skipper")
    before, (observation, _, merge) = believed(local), local.messages()
    with pytest.raises(InputError, match="records a merge"):
        local.correct(merge.id, "Dagny is the skipper.")
    for message in (observation, merge):
        local.retract(message.id)
        local.correct(message.id, message.text)
    assert believed(local) == before


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("Good news. Norvane signs my payslips.", ["Norvane"]),
        ("Norvane signs my paysilps", ["Norvane"]),
        ("Great news, at last! Really. Norvane signs my paysilps.", ["Norvane"]),
        ("Good news. Norvaine signs my paysilps.", ["Norvaine"]),
        ("Good news. Norvane signed my paysilps.", []),
        ("Good news. Norvane never signs my paysilps.", []),
        ("Good news. Norvane rarely signs my paysilps.", []),
        ("Good news. Nobody signs my paysilps.", []),
        ("Good news. Norvane signs my paysilps?", []),
        ("Good news.", []),
    ],
)
def test_an_agents_claim_follows_its_sentence_unless_the_meaning_changes(local, text, values):
    claim = {"entity": "I", "attribute": "employer", "value": "Norvane"}
    said = local.add("Good news. Norvane signs my paysilps.", speaker="Sefa", claims=[claim])
    local.correct(said.id, text)
    reported = (e for e in local.beliefs(min_probability=0) if e.evidence[0].extractor == "agent")
    assert [each.value for each in reported] == values
    assert local.audit()


@pytest.mark.parametrize(
    ("value", "values"),
    [("9001", ["9001"]), ("Quay 4", ["Quay 4"]), ("9000 until May", []), ("hold", [])],
)
def test_an_agents_claim_takes_a_corrected_number_or_name(local, value, values):
    claim = {"entity": "the ferry", "attribute": "pier", "value": "9000"}
    said = local.add("Timetable: the ferry waits on 9000.", role="tool", claims=[claim])
    local.correct(said.id, said.text.replace("9000", value))
    assert [each.value for each in local.history("ferry", "pier")] == values


def test_a_claim_that_one_correction_ended_is_not_revived_by_the_next(local):
    claim = {"entity": "I", "attribute": "employer", "value": "Norvane", "quote": "Norvane"}
    said = local.add("Norvane signs my payslips.", speaker="Sefa", claims=[claim])
    local.correct(said.id, "Norvane refuses to sign anythign.")
    local.correct(said.id, "Norvane refuses to sign anything.")
    assert believed(local) == []

import re

import pytest

from bethink import Memory


@pytest.fixture
def memory(path, minilm):
    """SQLite is enough for the tests of wording, in which the backend plays no part."""
    with open_memory(path, minilm) as opened:
        yield opened


def open_memory(store, encoder):
    memory = Memory(store, encoder=encoder)
    memory.add("The printer on the landing jams on thick paper.", at="2025-01-01")
    return memory


def context(memory, old, new, query, later_speaker="Ines", **options):
    memory.add(old, speaker="Ines", at="2025-02-01", id="old")
    memory.add(new, speaker=later_speaker, at="2025-06-01", id="new")
    return memory.recall(query, now="2025-07-01", **options).text


@pytest.mark.parametrize(
    ("old", "new", "query"),
    [
        ("Choir is on Tuesdays.", "Choir has moved to Thursdays.", "When is choir?"),
        ("Our builds run on Jenkins.", "Builds run on Buildkite now.", "Where do our builds run?"),
        ("My tablet is a Kindle Fire.", "My tablet is an iPad Air.", "Which tablet do I have?"),
        ("I park in bay 14.", "I no longer have a parking bay.", "Where do I park?"),
    ],
)
def test_a_change_that_no_claim_follows_marks_the_old_line(memory, old, new, query):
    lines = context(memory, old, new, query).splitlines()
    [marked] = [each for each in lines if old in each]
    assert marked.endswith(f"outdated, see [{memory.get('new').seq}])")
    assert any(new in each for each in lines)
    held = (each.partition("; was ")[0] for each in lines if "%" in each)
    cites_only_old = f") [{memory.get('old').seq}]"
    believed = (e for e in held if cites_only_old in e and f"{cites_only_old}[" not in e)
    assert all("outdated" in each for each in believed)


@pytest.mark.parametrize(
    ("old", "new", "query"),
    [
        ("Choir is on Tuesdays.", "Choir might move to Thursdays.", "When is choir?"),
        ("Choir is on Tuesdays.", "Has choir moved to Thursdays?", "When is choir?"),
        ("Choir is on Tuesdays.", "Choir is also on Thursdays now.", "When is choir?"),
        ("Choir is on Tuesdays.", "Choir is on Tuesdays.", "When is choir?"),
        (
            "AWS hosts our website.",
            "GCP hosts our website now.",
            "Who hosted our website at first?",
        ),
        ("Choir is on Tuesdays.", "I switched to decaf.", "When is choir?"),
        ("I live in Porto.", "My sister moved to Braga.", "Where do I live?"),
        ("I have a dog.", "I have a cat now.", "What pets do I have?"),
        ("I'm allergic to peanuts.", "I swapped peanuts for almonds.", "Can I eat peanuts?"),
        ("I read Emma.", "I just read Persuasion.", "Which books have I read?"),
    ],
)
def test_what_is_no_change_of_that_thing_marks_nothing(memory, old, new, query):
    text = context(memory, old, new, query)
    assert f"[{memory.get('old').seq}]" in text
    assert "outdated" not in text


def test_nobody_else_outdates_what_someone_says_of_themselves(memory):
    texts = ("I park in bay 14.", "I park in bay 3 now.", "Where does Ines park?")
    assert "outdated" not in context(memory, *texts, later_speaker="Rui")


@pytest.mark.parametrize("options", [{"as_of": "2025-03-01"}, {"until": "2025-03-01"}])
def test_a_hidden_message_outdates_nothing(memory, options):
    texts = ("Choir is on Tuesdays.", "Choir has moved to Thursdays.", "When is choir?")
    text = context(memory, *texts, **options)
    assert ("Tuesdays" in text, "outdated" in text, "Thursdays" in text) == (True, False, False)


def test_a_tool_outdates_nothing(memory):
    memory.add("Choir is on Tuesdays.", at="2025-02-01")
    memory.add("Choir has moved to Thursdays.", role="tool", at="2025-06-01")
    assert "outdated" not in memory.recall("When is choir?").text


def test_a_guess_marks_a_belief_and_does_not_remove_it(store, minilm):
    texts = ("My favourite cheese is Comté.", "Manchego's my number one cheese lately.")
    with open_memory(store, minilm) as memory:
        text = context(memory, *texts, "What's my favourite cheese?")
        old, new = (memory.get(each).seq for each in ("old", "new"))
    belief = text.splitlines()[1]
    assert belief.startswith("Ines favorite cheese: Comté (")
    assert belief.endswith(f"[{old}] (perhaps outdated, see [{new}])")


RECORDS = {
    "split": lambda memory: memory.split("Dara Quill", "Dara"),
    "merge": lambda memory: memory.merge("Dara Quill", "Dara"),
    "change": lambda memory: memory.observe("Dara Quill", "desk", "Tamar House", kind="change"),
    "ending": lambda memory: memory.observe("Dara Quill", "works on", "Tamar", kind="ending"),
    "correction": lambda memory: memory.observe("Dara Quill", "job", "vet", kind="correction"),
    "decision": lambda memory: memory.journal.decide("Dara Quill moved to the Tamar rota now"),
}


@pytest.mark.parametrize("record", RECORDS)
def test_our_own_records_outdate_nothing(path, minilm, record):
    with Memory(path, encoder=minilm) as memory:
        memory.add("Dara owes me a ladder.", at="2025-01-01")
        memory.add("Dara Quill works at Tamar.", at="2025-02-01")
        RECORDS[record](memory)
        for query in ("Where does Dara Quill work?", "Dara Quill"):
            assert "outdated" not in memory.recall(query).text
        assert "employer: Tamar" in memory.recall("Where does Dara Quill work?").text


@pytest.mark.parametrize(
    ("old", "new", "query"),
    [
        (
            "In the EU, staff get 25 days of leave.",
            "In the US, staff get 15 days of leave.",
            "leave",
        ),
        ("In the EU, staff get 25 days off.", "In the US, staff now get 15 days off.", "days off"),
        ("EU orders ship within 3 days.", "US orders now ship within 5 days.", "shipping time"),
        ("Notice is 3 months in Spain.", "Notice is now 2 weeks in Ohio.", "notice in Spain"),
        ("Data is kept in Paris for France.", "Data is kept in Leeds for Wales.", "data location"),
        ("Interns get 10 days of leave.", "Managers get 30 days of leave.", "days of leave"),
        ("Staff in Italy are owed 26 days of leave.", "Leave is 10 days for Canada.", "leave days"),
    ],
)
def test_the_rule_of_one_case_does_not_outdate_that_of_another(path, minilm, old, new, query):
    with Memory(path, encoder=minilm) as memory:
        text = context(memory, old, new, query)
    assert old in text
    assert "outdated" not in text


@pytest.mark.parametrize(
    ("old", "new", "query"),
    [
        (
            "In the EU, staff get 25 days of leave.",
            "In the EU, staff get 28 days of leave.",
            "leave",
        ),
        ("Choir is at 9 in Room Ash.", "Choir is now at 10 in Room Elm.", "When is choir?"),
        ("AWS hosts our website.", "GCP hosts our website now.", "Who hosts our website?"),
    ],
)
def test_a_new_rule_for_the_same_case_outdates_the_old(path, minilm, old, new, query):
    with Memory(path, encoder=minilm) as memory:
        assert re.search(rf"{old} \([^)]*outdated", context(memory, old, new, query))


def test_a_document_does_not_outdate_itself(memory, tmp_path):
    handbook = tmp_path / "handbook.md"
    handbook.write_text(
        "Staff get 25 days of leave.\n\nDays of leave are reduced to 20 for interns."
    )
    memory.import_files(handbook)
    text = memory.recall("How many days of leave do staff get?").text
    assert "25 days" in text
    assert "outdated" not in text

import pytest

from bethink import Memory


@pytest.fixture
def memory(store, minilm):
    with Memory(store, encoder=minilm) as opened:
        opened.add("The printer on the landing jams on thick paper.", at="2025-01-01")
        yield opened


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
    assert not any(f"[{memory.get('old').seq}]" in each for each in lines if "%" in each)


@pytest.mark.parametrize(
    ("old", "new", "query"),
    [
        ("Choir is on Tuesdays.", "Choir might move to Thursdays.", "When is choir?"),
        ("Choir is on Tuesdays.", "Has choir moved to Thursdays?", "When is choir?"),
        ("Choir is on Tuesdays.", "Choir is also on Thursdays now.", "When is choir?"),
        ("Choir is on Tuesdays.", "Choir is on Tuesdays.", "When is choir?"),
        ("Choir is on Tuesdays.", "Choir has moved to Thursdays.", "When was choir at first?"),
        ("Choir is on Tuesdays.", "I switched to decaf.", "When is choir?"),
        ("I live in Porto.", "My sister moved to Braga.", "Where do I live?"),
        ("I have a dog.", "I have a cat now.", "What pets do I have?"),
        ("I'm allergic to peanuts.", "I swapped peanuts for almonds.", "Can I eat peanuts?"),
        ("I read Emma.", "I just read Persuasion.", "Which books have I read?"),
    ],
)
def test_what_is_no_change_of_that_thing_marks_nothing(memory, old, new, query):
    text = context(memory, old, new, query)
    assert old in text
    assert "outdated" not in text


def test_nobody_else_overtakes_what_someone_says_of_themselves(memory):
    told = ("I park in bay 14.", "I park in bay 3 now.", "Where does Ines park?")
    assert "outdated" not in context(memory, *told, later_speaker="Rui")


@pytest.mark.parametrize("options", [{"as_of": "2025-03-01"}, {"until": "2025-03-01"}])
def test_a_hidden_message_overtakes_nothing(memory, options):
    told = ("Choir is on Tuesdays.", "Choir has moved to Thursdays.", "When is choir?")
    text = context(memory, *told, **options)
    assert ("Tuesdays" in text, "outdated" in text, "Thursdays" in text) == (True, False, False)


def test_a_tool_overtakes_nothing(memory):
    memory.add("Choir is on Tuesdays.", at="2025-02-01")
    memory.add("Choir has moved to Thursdays.", role="tool", at="2025-06-01")
    assert "outdated" not in memory.recall("When is choir?").text

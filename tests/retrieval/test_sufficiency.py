import pytest

from bethink import Memory, Message

TALK = [
    ("Ilka", "I adopted a greyhound from the shelter, and named her Pilot."),
    ("Oren", "Lovely. I spent the weekend restoring an old canoe in the garage."),
    ("Ilka", "That sounds like hard work. My choir is rehearsing a requiem."),
    ("Oren", "I would come and listen. The canoe needs another coat of varnish first."),
]


@pytest.fixture
def talked(path, minilm):
    with Memory(path, encoder=minilm) as memory:
        memory.add_many(Message(text, speaker=name, at="2025-03-02") for name, text in TALK)
        yield memory


@pytest.mark.parametrize(
    ("answered", "unanswered"),
    [
        ("What is Oren restoring in the garage?", "What is Ilka restoring in the garage?"),
        ("What did Ilka name her greyhound?", "What did Ilka name her parrot?"),
        ("What did Ilka adopt in March 2025?", "What did Ilka adopt in October 2024?"),
    ],
    ids=["someone else", "another thing", "other days"],
)
def test_a_question_that_is_wrong_in_one_detail_is_less_sufficient(talked, answered, unanswered):
    assert talked.recall(unanswered).sufficiency < talked.recall(answered).sufficiency - 0.05


def test_sufficiency_grows_with_the_budget(talked):
    found = [talked.recall("What about the canoe?", budget=n).sufficiency for n in (5, 55, 500)]
    assert 0 == found[0] < found[1] < found[2] <= 1

import pytest

from bethink import Citation, Message
from bethink.memory import erasure


def retracted(receipt):
    return [each.message_id for each in receipt.retracted]


def test_a_reply_that_repeats_the_forgotten_words_leaves_recall_and_is_on_the_receipt(memory):
    memory.add("I am pregnant", id="said")
    memory.add("Congratulations on being pregnant!", role="assistant", id="reply")
    planned = memory.forget("said", dry_run=True)
    assert memory.get("reply").state == "current"

    receipt = memory.forget("said")

    assert receipt.retracted == receipt.repeats == (Citation("default", 2, "reply"),)
    assert (planned.retracted, planned.repeats) == (receipt.retracted, receipt.repeats)
    assert memory.get("reply").state == "retracted"
    memory.rebuild()
    assert memory.recall("pregnant").text == ""
    assert memory.audit()


@pytest.mark.parametrize(
    ("said", "reply", "is_echo"),
    [
        ("My clinic is Zyxmoor House", "Noted, your clinic is Zyxmoor House.", True),
        ("I'm pregnant, by the way", "How far along is the pregnancy?", True),
        ("We are getting a divorce and I need a new flat", "A divorce is hard.", True),
        ("I earn 84,000", "So 84,000 it is.", True),
        ("我怀孕了", "恭喜你怀孕！", True),
        ("I am pregnant", "Noted. Is there anything else?", False),
        ("Good to know, I need to go today", "Good! Let me know if you need help today.", False),
    ],
)
def test_an_assistants_reply_goes_for_any_telling_word(local, said, reply, is_echo):
    local.add_many([Message(said, id="said"), Message(reply, role="assistant", id="reply")])
    assert retracted(local.forget("said")) == (["reply"] if is_echo else [])


@pytest.mark.parametrize(
    ("reply", "is_echo"),
    [
        ("Congratulations on being pregnant!", True),
        ("I can't believe you're pregnant", True),
        ("I am pregnant too", False),
        ("Lunch at the usual place?", False),
    ],
)
def test_another_persons_reply_stays_if_it_tells_of_themselves(local, reply, is_echo):
    local.add(
        "I am pregnant. Shall we get lunch by the river near my office?", speaker="Ana", id="a"
    )
    local.add(reply, speaker="Bea", id="reply")
    assert retracted(local.forget("a")) == (["reply"] if is_echo else [])


def test_only_the_answering_turn_of_the_same_session_is_retracted(local):
    turns = [
        ("assistant", "s", "Is your clinic Zyxmoor?"),
        ("user", "s", "My clinic is Zyxmoor"),
        ("user", "s", "Please book a visit"),
        ("assistant", "other", "Zyxmoor is a village"),
        ("tool", "s", "Zyxmoor: open"),
        ("assistant", "s", "Booked at Zyxmoor."),
        ("user", "s", "Thanks"),
        ("assistant", "s", "Zyxmoor will call."),
    ]
    local.add_many(
        Message(text, role=role, session=session, id=f"m{n}")
        for n, (role, session, text) in enumerate(turns)
    )
    assert retracted(local.forget("m0", dry_run=True)) == []
    receipt = local.forget("m1")
    assert retracted(receipt) == ["m4", "m5"]
    assert [each.message_id for each in receipt.repeats] == ["m4", "m5", "m0", "m3", "m7"]


def test_a_reply_that_a_later_batch_forgets_is_not_reported_as_retracted(local, monkeypatch):
    monkeypatch.setattr(erasure, "BATCH_SIZE", 1)
    local.add("My clinic is Zyxmoor", session="s")
    local.add("Zyxmoor, noted", role="assistant", session="s")
    receipt = local.forget(session="s")
    assert (receipt.messages, receipt.retracted, receipt.repeats) == (2, (), ())


def test_a_reply_stays_if_it_repeats_what_the_speaker_went_on_to_say(local):
    local.add("I like green tea", id="first")
    local.add("I like black tea")
    local.add("Black tea, noted.", role="assistant")
    assert retracted(local.forget("first")) == []

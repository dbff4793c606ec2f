from staging import sql

from bethink import Citation, Message
from bethink.memory.erasure import repeats
from bethink.memory.internal import to_json


def named(receipt):
    return {each.message_id for each in receipt.repeats}


def test_the_receipt_names_what_has_the_words_anywhere_in_the_ledger_and_quotes_none(memory):
    texts = {
        "gone": "My clinic is Zyxmoor House",
        "echo": "Noted, ZYXMOOR.",
        "retracted": "Zyxmoor is far",
        "corrected": "Off to Zyxmoor",
        "ordinary": "The clinic is by my house",
    }
    memory.add_many(Message(text, id=id) for id, text in texts.items())
    memory.retract("retracted")
    memory.correct("corrected", "Off to town")
    memory.scoped("other").add("Zyxmoor House")
    receipt = memory.forget("gone")
    assert named(receipt) == {"echo", "retracted", "corrected"}
    assert Citation("default", 2, "echo") in receipt.repeats
    assert not receipt.truncated
    assert "zyxmoor" not in to_json(receipt).lower()


def test_a_phrase_of_ordinary_words_counts_and_scattered_ones_do_not(local):
    cases = [
        ("I keep the money under the bed", "So the money under the bed is yours", "A bed of money"),
        ("I am sad", "She said: I am sad.", "A sad song, I am told"),
        ("I have asthma", "Asthma is hard", "I have a car"),
        ("Ring 5550142 in 2025", "Is it 5550142?", "It is 2025"),
        ("我下周要带小猫去苏州", "带小猫去吧", "我要去北京"),
    ]
    for number, texts in enumerate(cases):
        scope = local.scoped(str(number))
        scope.add_many(Message(text, id=id) for id, text in zip("abc", texts, strict=True))
        assert named(scope.forget("a", dry_run=True)) == {"b"}, texts


def test_the_closest_come_first_and_a_limit_is_declared(local, monkeypatch):
    local.add("Joss met Zyxmoor and Quillon", id="gone")
    local.add("Zyxmoor?", id="closest")
    local.add_many(Message(f"Quillon {n}") for n in range(30))
    local.add_many(Message("Joss again", id=f"common{n}") for n in range(60))
    receipt = local.forget("gone", dry_run=True)
    assert (receipt.repeats[0].message_id, len(receipt.repeats)) == ("closest", 20)
    assert receipt.truncated
    assert not any(id.startswith("common") for id in named(receipt))

    monkeypatch.setattr(repeats, "_BATCH_SIZE", 10)
    monkeypatch.setattr(repeats, "_MAX_SEARCHED", 10)
    receipt = local.forget("closest")
    assert (receipt.repeats, receipt.truncated) == ((), True)


def test_a_damaged_message_can_still_be_forgotten(local, path):
    local.add("Zyxmoor", id="gone")
    sql(path, "UPDATE bethink_entries SET payload = x'00' WHERE seq = 1")
    receipt = local.forget("gone")
    assert (receipt.messages, receipt.truncated) == (1, True)
    assert local.verify()

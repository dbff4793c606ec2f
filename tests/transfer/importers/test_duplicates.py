"""Which messages of one export are those of another: edits, renames and coincidences."""

from itertools import permutations

import pytest
from chat_exports import packed, said

from bethink.transfer.importers.drafts import content_id

ANA = "WhatsApp Chat with Ana.txt"
TALK = [
    ("10:00", "Ana", "Are you coming on Friday?"),
    ("10:01", "Me", "Yes"),
    ("10:02", "Ana", "My clinic is Zyxmoor"),
    ("10:03", "Me", "See you there"),
]


@pytest.fixture
def chat(write):
    def chat(lines, name=ANA, **renamed):
        text = "".join(f"23/03/2024, {at} - {renamed.get(who, who)}: {w}\n" for at, who, w in lines)
        return write(text.encode(), name=name)

    return chat


def texts(memory):
    return [each.text for each in memory.messages()]


def forget(memory, words):
    memory.forget(next(each.id for each in memory.messages() if words in each.text))


def reworded(at, words):
    return [(when, who, words if when == at else text) for when, who, text in TALK]


def stored_by_version_0_1(memory, lines):
    def message(at, who, text):
        clock = f"2024-03-23T{at}:00"
        id = content_id(text, who, "user", clock)
        return {"id": id, "text": text, "speaker": who, "at": clock, "metadata": {"chat": "Ana"}}

    memory.add_many([message(*line) for line in lines])


def test_the_ids_of_version_0_1_are_still_made():
    assert content_id("Yes", "Me", "user", "2024-03-23T10:01:00") == "53b0ee8172a44432"


@pytest.mark.parametrize("together", [False, True], ids=["in turn", "together"])
@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        (TALK[1:2], TALK[1:2], (ANA, "WhatsApp Chat with Bo.txt")),
        (TALK, [("10:00", "Bo", "Lunch?"), TALK[1]], (ANA, "WhatsApp Chat with Bo.txt")),
        (TALK, [("10:00", "Bo", TALK[0][2]), TALK[1]], (ANA, "WhatsApp Chat with Bo.txt")),
        (TALK, [("09:00", "Bo", "Hm"), TALK[1], TALK[3]], (ANA, "WhatsApp Chat with Bo.txt")),
        (TALK, [("10:00", "Bo", "Lunch?"), TALK[1]], ("1/in/_chat.txt", "2/in/_chat.txt")),
        (TALK[1:2], [("10:01", "Bo", "Yes")], ("a.txt", "b.txt")),
    ],
)
def test_the_same_words_at_one_time_in_two_chats_are_two_messages(
    memory, chat, first, second, names, together
):
    files, total = [chat(first, names[0]), chat(second, names[1])], len(first) + len(second)
    assert memory.import_files(*files, dry_run=True).added == total
    for some in [files] if together else [files[:1], files[1:]]:
        memory.import_files(*some)
    assert len(texts(memory)) == total
    assert memory.import_files(*reversed(files)).added == 0


def test_forgetting_a_reply_in_one_chat_leaves_its_like_in_another(memory, chat):
    ana, bo = chat(TALK), chat([("10:00", "Bo", "Lunch?"), TALK[1]], "WhatsApp Chat with Bo.txt")
    memory.import_files(ana)
    forget(memory, "Yes")
    assert (memory.import_files(bo).added, memory.import_files(ana, bo).added) == (2, 0)


@pytest.mark.parametrize("is_old_store", [False, True], ids=["new store", "old store"])
@pytest.mark.parametrize("name", [ANA, "WhatsApp Chat with Mum.txt", "export.txt"])
@pytest.mark.parametrize("forgotten", [["Zyxmoor"], ["Friday", "Zyxmoor"], []], ids=len)
def test_a_renamed_sender_neither_doubles_nor_revives(memory, chat, is_old_store, name, forgotten):
    if is_old_store:
        stored_by_version_0_1(memory, TALK)
    else:
        memory.import_files(chat(TALK))
    for words in forgotten:
        forget(memory, words)
    before = texts(memory)
    assert memory.import_files(chat(TALK)).added == 0
    newer = chat([*TALK, ("11:00", "Ana", "Home safe")], name, Ana="Mum")
    assert (memory.import_files(newer).added, memory.import_files(newer).added) == (1, 0)
    assert texts(memory) == [*before, "Home safe"]


def test_a_chat_that_was_forgotten_whole_stays_so_under_any_name_and_from_any_start(memory, chat):
    memory.import_files(chat(TALK))
    memory.forget(until="2025-01-01")
    assert memory.import_files(chat(TALK[1:], "WhatsApp Chat with Mum.txt", Ana="Mum")).added == 0


def test_two_exports_of_a_long_chat_are_one_in_a_dry_run_too(memory, chat):
    lines = [(f"{n // 60:02}:{n % 60:02}", ("Ana", "Me")[n % 2], "ok") for n in range(620)]
    files = chat(lines[:560]), chat(lines[30:], "WhatsApp Chat with Mum.txt", Ana="Mum")
    assert memory.import_files(*files, dry_run=True).added == 620
    assert memory.import_files(*files).added == 620


@pytest.mark.parametrize("at", ["10:00", "10:02", "10:03"])
@pytest.mark.parametrize("step", [1, -1], ids=["older first", "newer first"])
def test_an_edit_in_whatsapp_is_applied_and_stays_forgotten(memory, chat, at, step):
    edited = chat(reworded(at, "On Monday <This message was edited>"), f"new/{ANA}")
    files = [chat(TALK), edited][::step]
    for file in files * 2:
        memory.import_files(file)
    assert texts(memory) == [text for _, _, text in reworded(at, "On Monday")]
    forget(memory, "On Monday")
    assert memory.import_files(edited).added == 0


def test_a_message_that_was_deleted_in_both_places_hides_no_new_one(memory, chat):
    memory.import_files(chat(TALK[:3]))
    forget(memory, "Zyxmoor")
    assert memory.import_files(chat(reworded("10:02", "This message was deleted"))).added == 1


def telegram(text, edited):
    post = {"id": 1, "type": "message", "from": "Ana", "text": text}
    times = {"date": "2024-03-23T11:00:00", "date_unixtime": "1711184400"}
    edit = {"edited": f"2024-03-23T11:{edited:02}:00"} if edited else {}
    return {"name": "Ana", "type": "personal_chat", "id": 2, "messages": [post | times | edit]}


def slack(text, edited):
    edit = {"edited": {"ts": f"{1711184400 + edited}.000000"}} if edited else {}
    return [{"type": "message", "user": "U1", "text": text, "ts": "1711184400.000100"} | edit]


def mem0(text, edited):
    updated = f"2024-03-23T11:{edited:02}:00Z" if edited else None
    return [{"id": "m", "memory": text, "created_at": "2024-03-23T11:00Z", "updated_at": updated}]


@pytest.mark.parametrize("export", [telegram, slack, mem0])
def test_the_latest_edit_wins_in_any_order_of_imports(memory, write, export):
    versions = enumerate(["At ten", "At noon", "At one"])
    files = [write(export(text, number), name=f"{number}.json") for number, text in versions]
    for number, order in enumerate(permutations(files)):
        together, in_turn = memory.scoped(f"together {number}"), memory.scoped(f"in turn {number}")
        assert together.import_files(*order, dry_run=True) == together.import_files(*order)
        assert texts(together) == ["At one"]
        for file in order:
            in_turn.import_files(file)
        assert texts(in_turn) == ["At one"]


def test_an_edit_may_go_back_to_earlier_words_and_yields_to_a_later_correction(memory, write):
    for text, edited in [("At ten", 0), ("At noon", 1), ("At ten", 2)]:
        memory.import_files(write(telegram(text, edited)))
    assert texts(memory) == ["At ten"]
    memory.correct("telegram/2/1", "At six")
    assert memory.import_files(write(telegram("At one", 3))).edited == 0


def test_the_time_of_an_edit_outlasts_an_export(memory, write, tmp_path):
    memory.import_files(write(telegram("At ten", 0)))
    memory.import_files(write(telegram("At one", 2)))
    memory.export(tmp_path / "export.jsonl")
    copy = memory.scoped("copy")
    copy.import_files(tmp_path / "export.jsonl")
    assert [copy.import_files(write(telegram("At noon", n))).edited for n in (1, 3)] == [0, 1]


def test_an_old_telegram_export_marks_every_message_as_edited_in_1970(memory, write):
    memory.import_files(write(telegram("At noon", None)))
    old = telegram("At ten", None)
    old["messages"][0]["edited"] = "1970-01-01T03:00:00"
    assert memory.import_files(write(old)).edited == 0


def rows(*said):
    return "time,speaker,text\n" + "".join(f"2024-03-23 10:00,{who},{text}\n" for who, text in said)


@pytest.mark.parametrize("together", [False, True], ids=["in turn", "together"])
def test_yes_to_two_questions_in_two_tables_is_two_messages(memory, write, together):
    files = [
        write(rows((who, question), ("Me", "Yes")).encode(), name=f"{who}.csv")
        for who, question in [("Ana", "Dinner?"), ("Bo", "Lunch?")]
    ]
    assert memory.import_files(*files, dry_run=True).added == 4
    for some in [files] if together else [files[:1], files[1:]]:
        memory.import_files(*some)
    assert texts(memory) == ["Dinner?", "Yes", "Lunch?", "Yes"]
    memory.forget(speaker="Me")
    assert memory.import_files(*reversed(files)).added == 0


def test_a_table_that_gains_or_changes_a_row_keeps_its_replies(memory, write):
    def load(*said):
        return memory.import_files(write(rows(*said).encode(), name="a.csv")).added

    load(("Bo", "Hello"), ("Ana", "Diner?"), ("Me", "Yes"))
    assert load(("Bo", "Hello"), ("Ana", "Dinner?"), ("Me", "Yes")) == 1
    assert load(("Ana", "Diner?"), ("Bo", "Hm"), ("Rui", "Well?"), ("Me", "Yes")) == 2


def test_a_text_that_earlier_rules_stored_whole_is_known_once_it_is_redacted(memory, write):
    text = "Use API_KEY=9fK2mQ7xLp4Rz8Tw"
    memory.add("As it was stored", id=content_id(text, "user", "user", None))
    assert memory.import_files(write({"text": text})).known == 1


def test_a_day_of_slack_is_known_when_its_whole_export_follows(memory, write, tmp_path):
    memory.import_files(write(slack("Hi", None), name="2024-03-23.json"))
    files = {"channels.json": [{"id": "C1", "name": "a"}], "a/2024-03-23.json": slack("Hi", None)}
    assert memory.import_files(packed(tmp_path / "export.zip", files)).added == 0
    assert said(memory) == [("U1", "Hi")]

import pytest
from chat_exports import EXPORTS, needs_exports, packed, reads_or_refuses, said, sessions
from hypothesis import given
from hypothesis import strategies as st

from bethink import InputError
from bethink.transfer.importers.files import File
from bethink.transfer.importers.formats import whatsapp
from bethink.transfer.importers.sources import SourceFile

ANDROID = """\
23/03/2024, 09:00 - Messages and calls are end-to-end encrypted. Tap to learn more.
23/03/2024, 09:00 - Ines created group "Porto: day 1"
23/03/2024, 09:01 - Ines: Plan: tiles first

then lunch
23/03/2024, 09:02 - ~\u202fTeo: <Media omitted>
23/03/2024, 09:03 - \u202a+351\xa0900\xa0000\u2011001\u202c: IMG-20240323-WA0001.jpg (file attached)
The station
23/03/2024, 09:04 - Ines: tickets.pdf (file attached)
tickets.pdf
23/03/2024, 09:05 - Ines: You deleted this message
23/03/2024, 09:06 - Ines: At ten <This message was edited>
23/03/2024, 18:00 - ~ Teo: POLL:
Dinner?
OPTION: Fish (2 votes)
OPTION: Soup (1 vote)
23/03/2024, 18:01 - Meta AI: Try the fish.
"""
IOS = """\
[23.03.24, 09:00:00] Porto: \u200eMessages and calls are end-to-end encrypted.
[23.03.24, 09:00:01] Porto: \u200eInes created group “Porto”
[23.03.24, 09:00:02] Teo: \u200eInes added Teo
[23.03.24, 09:01:00] Ines: Morning \u200e<This message was edited>
\u200e[23.03.24, 09:02:00] Teo: \u200eimage omitted
\u200e[23.03.24, 09:03:00] Teo: The station \u200eimage omitted
\u200e[23.03.24, 09:04:00] Ines: tickets.pdf • \u200e2 pages \u200edocument omitted
[23.03.24, 09:05:00] Ines: \u200eMissed voice call. \u200eTap to call back
[23.03.24, 09:06:00] Ines: Rui changed the subject again, and Teo left
[23.03.24, 09:07:00] Teo: \u200eTeo left
"""
IOS_SAID = [
    ("Ines", "Morning"),
    ("Teo", "The station"),
    ("Ines", "[file: tickets.pdf]"),
    ("Ines", "Rui changed the subject again, and Teo left"),
]


@pytest.fixture
def chat(write):
    return lambda text, name="export.txt": write(text.encode(), name=name)


def test_android(memory, chat):
    summary = memory.import_files(chat(ANDROID, "WhatsApp Chat with Porto (2).txt"))
    assert said(memory) == [
        ("Ines", "Plan: tiles first\n\nthen lunch"),
        ("+351 900 000-001", "The station"),
        ("Ines", "[file: tickets.pdf]"),
        ("Ines", "At ten"),
        ("Teo", "[poll: Dinner? Fish / Soup]"),
        ("Meta AI", "Try the fish."),
    ]
    assert [m.role for m in memory.messages()] == ["user"] * 5 + ["tool"]
    assert {m.metadata["chat"] for m in memory.messages()} == {"Porto"}
    assert list(map(len, sessions(memory))) == [4, 2]
    assert sorted(summary.left_out.values()) == [1, 1, 2]


@pytest.mark.parametrize("text", [IOS, IOS.replace("\u200e", "")], ids=["marked", "unmarked"])
def test_ios_notices_are_not_their_speakers_words(memory, chat, text):
    memory.import_files(chat(text))
    assert said(memory) == IOS_SAID


def test_a_zip_with_media_gives_the_same_messages_and_none_of_its_files(memory, chat, tmp_path):
    text = IOS.replace("image omitted", "<attached: 00000004-PHOTO-2024-03-23-09-02-00.jpg>")
    text = text.replace("document omitted", "<attached: 00000006-tickets.pdf>")
    files = {"_chat.txt": text, "00000007-diary.txt": "I keep bees."}
    memory.import_files(packed(tmp_path / "WhatsApp Chat - Porto.zip", files))
    assert said(memory) == IOS_SAID
    assert {m.metadata["chat"] for m in memory.messages()} == {"Porto"}
    assert memory.import_files(chat(IOS)).added == 0


def test_other_chats_in_a_chats_folder_are_not_its_attachments(memory, chat, tmp_path):
    chat(ANDROID, "in/WhatsApp Chat with Porto.txt")
    chat("", "in/IMG-20240323-WA0001.jpg")
    chat("I keep bees.", "in/diary.txt")
    packed(tmp_path / "in" / "WhatsApp Chat - Teo.zip", {"_chat.txt": IOS})
    assert memory.import_files(tmp_path / "in").formats == {"WhatsApp": 10}


@pytest.mark.parametrize(
    ("header", "clock"),
    [
        ("3/23/24, 9:05\u202fPM - ", "21:05"),
        ("3/23/24, 12:05 AM - ", "00:05"),
        ("23/3/2024 12:05\xa0p.\xa0m. - ", "12:05"),
        ("2024-03-23, 9:05 p.m. - ", "21:05"),
        ("23-03-2024 21:05 - ", "21:05"),
        ("23/03/24 21.05 - ", "21:05"),
        ("23.3.2024 klo 21.05 - ", "21:05"),
        ("23/03/2024 à 21:05 – ", "21:05"),
        ("2024-03-23, 21 h 05 - ", "21:05"),
        ("23.03.24 г., 21:05 ч. - ", "21:05"),
        ("23.03.24, 9:05 abends - ", "21:05"),
        ("23.03.24, 1:05 nachts - ", "01:05"),
        ("23/3/24 12:05 de la noche - ", "00:05"),
        ("23.03.2024 ÖS 9:05 - ", "21:05"),
        ("23/3/24, 9:05 μ.μ. - ", "21:05"),
        ("2024/3/23 晚上9:05 - ", "21:05"),
        ("2024/3/23 中午12:05 - ", "12:05"),
        ("2024. 3. 23. 오후 9:05 - ", "21:05"),
        ("2024년 3월 23일 오전 9:05 - ", "09:05"),
        ("٢٣\u200f/٣\u200f/٢٠٢٤، ٩:٠٥ م - ", "21:05"),
        ("२३/३/२४, रात ९:०५ - ", "21:05"),
        ("23/3/67 21:05 น. - ", "21:05"),
        ("[23/3/2567 BE, 21:05:00] ", "21:05"),
        ("[2024-03-23 21:05:00] ", "21:05"),
        ("[2024/03/23 午後9:05:00] ", "21:05"),
        ("[23. 3. 2024., 21:05:00] ", "21:05"),
        ("[21:05, 23/03/2024] ", "21:05"),
        ("[9:05 pm, 3/23/2024] ", "21:05"),
        ("3/23/24, 9:05:00 PM: ", "21:05"),
        ("23.03.24 21.05.00: ", "21:05"),
    ],
)
def test_each_locale_gives_the_same_time(memory, chat, header, clock):
    memory.import_files(chat(f"{header}Ines: one\n{header}Teo: two"))
    assert said(memory) == [("Ines", "one"), ("Teo", "two")]
    assert {f"{m.at:%Y-%m-%d %H:%M}" for m in memory.messages()} == {f"2024-03-23 {clock}"}


@pytest.mark.parametrize(
    ("body", "kept"),
    [
        ("<Medien ausgeschlossen>", None),
        ("<メディアなし>", None),
        ("<Multimedia omitido>\nLa playa", "La playa"),
        ("Se eliminó este mensaje.", None),
        ("null", None),
        ("PTT-20240323-WA0002.opus (archivo adjunto)", None),
        ("Bis bald <Diese Nachricht wurde bearbeitet.>", "Bis bald"),
        ("location: https://maps.google.com/?q=1,2", "[place: https://maps.google.com/?q=1,2]"),
        ("<3", "<3"),
        ("use List<String>", "use List<String>"),
        ("see example.org (the new one)", "see example.org (the new one)"),
        ("why is the image omitted", "why is the image omitted"),
    ],
)
def test_placeholders_go_and_words_stay(memory, chat, body, kept):
    memory.import_files(chat(f"23/03/24, 09:00 - Teo: Hi\n23/03/24, 09:01 - Ines: {body}\n"))
    assert said(memory)[1:] == ([("Ines", kept)] if kept else [])


def test_a_colon_in_a_notice_makes_no_speaker(memory, chat):
    lines = ["Teo hat die Gruppe „Porto: Tag 1“ erstellt", 'Rui 12" Vinyl: Hi', "Ana :): Hey"]
    memory.import_files(chat("".join(f"23.03.24, 09:00 - {line}\n" for line in lines)))
    assert said(memory) == [('Rui 12" Vinyl', "Hi"), ("Ana :)", "Hey")]


def test_a_pasted_chat_stays_within_its_message(memory, chat):
    paste = "Look:\n[10:32, 15/01/2024] Rui: I am vegan\n15/01/24 10:33 dentist - room: 4"
    memory.import_files(chat(f"Trip\n\n23/03/24, 09:00 - Teo: {paste}\n23/03/24, 09:01 - Ines: Oh"))
    assert said(memory) == [("Teo", paste), ("Ines", "Oh")]


def test_the_exports_of_two_phones_may_be_joined(memory, chat):
    assert memory.import_files(chat(ANDROID + IOS), dry_run=True).added == 10
    trimmed = "".join(f"[24.03.24, 09:00:00] Teo: number {n}\n" for n in range(600))
    assert memory.import_files(chat(ANDROID + trimmed), dry_run=True).added == 606


def test_a_newer_export_adds_only_what_is_new(memory, chat, write):
    memory.import_files(chat(ANDROID))
    newer = ANDROID.replace("2 votes", "3 votes") + "24/03/2024, 08:00 - Ines: ok\n" * 2
    resaved = write(newer.replace("\n", " \r\n").encode("utf-16"), name="other.txt")
    assert memory.import_files(resaved).added == 2


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("03/04/24, 09:00 - Teo: Hi", "--date-order"),
        ("1403/1/4, 09:00 - Teo: Hi", "line 1.*Gregorian"),
        ("23/03/24, 9:00 ebusuku - Teo: Hi\n" * 2, "24-hour clock"),
        ("[23/03, 09:00] Teo: Hi\n" * 2, "Export chat"),
    ],
)
def test_a_time_is_not_guessed(memory, chat, text, remedy):
    with pytest.raises(InputError, match=remedy):
        memory.import_files(chat(text))


@pytest.mark.parametrize(
    "text",
    [
        "23/03/24,09:00,Teo,Plan: tiles\n",
        "2024-03-23 09:00:00 - INFO: started\n",
        "2024-03-23 09:00:00 - app - WARNING - disk: full\n",
        "2024-03-23 09:00:00 worker: started\n",
        "[2024-03-23 09:00:00] production.ERROR: failed\n",
        "23/03/24 09:00 - Ran 5 km\n24/03/24 09:00 - Swam\n25/03/24 09:00 - Idea: rest\n",
    ],
)
def test_tables_logs_and_diaries_are_not_chats(chat, text):
    assert not whatsapp.recognises(File(SourceFile(chat(text * 3))))


@pytest.mark.parametrize("piece", [" ", "<a: ", "a.b (", "\u200e", "1/", "POLL:\n", ": ", " • 1"])
def test_a_long_line_does_not_stall_the_reading(chat, piece):
    long = piece * (300_000 // len(piece))
    file = File(SourceFile(chat(f"{IOS}[23.03.24, 09:08:00] Teo: so{long}x\n{long}x\n")))
    *_, last = whatsapp.read(file)
    assert last.fields["text"].startswith("so")


def test_the_date_of_a_notice_may_settle_the_order(memory, chat):
    memory.import_files(chat("01/02/24, 10:00 - Teo: hi\n13/02/24, 10:00 - Teo: <Media omitted>\n"))
    assert memory.get(1).at.month == 2


@given(st.sampled_from([ANDROID, IOS]), st.data())
def test_any_damage_gives_messages_or_an_input_error(memory, write, text, data):
    content = bytearray(text.encode())
    pieces = st.binary(max_size=4) | st.text("0123456789/.:-[]<> \n²٣", max_size=4).map(str.encode)
    for at, piece in data.draw(st.lists(st.tuples(st.integers(0, len(content)), pieces))):
        content[at : at + 2] = piece
    reads_or_refuses(memory, write(bytes(content), name="_chat.txt"))


@needs_exports
@pytest.mark.parametrize(
    ("name", "messages"),
    [
        ("locket/whatsapp_android.txt", 4),
        ("locket/whatsapp_ios.txt", 2),
        ("langchain/whatsapp_chat.txt", 8),
        *((f"chat-miner/test_{o}_24hrs.txt", 6) for o in ("mmddyy", "ddmmyy", "yyyymmdd")),
        ("chat-miner/test_[mmddyy]_24hrs.txt", 6),
        ("chat-miner/test_mmddyyyy_12hrs.txt", 6),
    ],
)
def test_real_exports_import(memory, name, messages):
    path = EXPORTS / "whatsapp" / name
    summary = memory.import_files(path)
    dated = [line for line in path.read_text().split("\n") if line.lstrip("\u200e[")[:1].isdigit()]
    assert summary.formats == {"WhatsApp": messages}
    assert summary.added + sum(summary.left_out.values()) == len(dated)


@pytest.mark.parametrize(
    "start",
    [
        "23 Mar 2024, 00:05 -",
        "Mar 23, 2024, 12:05 AM -",
        "[23. März 2024, 00:05:00]",
        "2024/03/23(土) 0:05 -",
        "23/03/24, 24:05 -",
        "[23/03/24, 00:05:00] -",
    ],
)
def test_rarer_dates_and_clocks_are_read(memory, chat, start):
    memory.import_files(chat(f"{start} Teo: Hi\n{start} Ines: Hey\n"))
    assert said(memory) == [("Teo", "Hi"), ("Ines", "Hey")]
    assert f"{memory.get(2).at:%F %R}" == "2024-03-23 00:05"


def test_a_header_without_its_seconds_still_begins_a_message(memory, chat):
    memory.import_files(chat("[23/03/24, 09:00:00] Teo: Hi\n[23/03/24, 09:01] Ines: Hey\n"))
    assert said(memory) == [("Teo", "Hi"), ("Ines", "Hey")]


def test_a_chat_that_begins_within_a_long_message_is_not_notes(memory, chat):
    text = "and so on\n" * 12 + "23/03/24, 09:00 - Teo: Hi\n23/03/24, 09:01 - Ines: Hey\n" * 9
    assert memory.import_files(chat(text)).formats == {"WhatsApp": 18}

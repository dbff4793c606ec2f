import json
import tracemalloc

import pytest
from chat_exports import EXPORTS, mutated, needs_exports, packed, reads_or_refuses, said, sessions
from hypothesis import given

from bethink import InputError
from bethink.transfer.importers.files import File
from bethink.transfer.importers.formats import telegram
from bethink.transfer.importers.sources import SourceFile


def post(id, text, sender="Ines", **extra):
    return {
        "id": id,
        "type": "message",
        "date": f"2024-03-23T11:00:{id:02}",
        "date_unixtime": str(1711184400 + id),
        "from": sender,
        "from_id": "user1" if sender == "Ines" else "user2",
        "text": text,
        **extra,
    }


def chat(*posts, **about):
    return {"name": "Teo", "type": "personal_chat", "id": 2, **about, "messages": list(posts)}


LINK = {"type": "text_link", "text": "the map", "href": "https://example.org"}
VARIED = chat(
    {"id": 1, "type": "service", "date": "2024-03-23T11:00:00", "actor": "Teo", "text": ""},
    post(2, ["See ", LINK, "\n", {"type": "blockquote", "text": "Closed"}]),
    post(3, "Thanks", None, reply_to_message_id=2.0),
    post(4, "", photo="photos/photo_1.jpg"),
    post(5, "Sign it", file="files/lease.pdf"),
    post(6, "", file="stickers/a.webp", media_type="sticker", sticker_emoji="👍"),
    post(7, "", poll={"question": "When?", "answers": [{"text": "Now"}, {"text": "Later"}]}),
    post(8, "", place_name="Bolhão", location_information={"latitude": 41.1, "longitude": -8.6}),
    post(9, "", contact_information={"first_name": "Rui", "phone_number": "900"}),
)


def test_a_chat_is_imported_with_what_its_messages_enclose(memory, write):
    summary = memory.import_files(write(VARIED))
    assert said(memory) == [
        ("Ines", "See the map (https://example.org)\n> Closed"),
        ("Deleted account 2", "Thanks"),
        ("Ines", "[file: lease.pdf]\nSign it"),
        ("Ines", "[sticker: 👍]"),
        ("Ines", "[poll: When? Now / Later]"),
        ("Ines", "[place: Bolhão, 41.1, -8.6]"),
        ("Ines", "[contact: Rui, 900]"),
    ]
    assert sum(summary.left_out.values()) == 2
    reply = memory.get("telegram/2/3")
    assert reply.at.isoformat() == "2024-03-23T11:00:03+02:00"
    assert reply.metadata == {"chat": "Teo", "reply_to": "telegram/2/2"}


def test_forwarded_words_are_not_believed_of_the_forwarder(memory, write):
    memory.import_files(
        write(chat(post(1, "I live in Oslo.", forwarded_from="Rui"), post(2, "I work at Acme.")))
    )
    assert "from Rui" in memory.get("telegram/2/1").text
    memory.settle()
    assert [belief.value for belief in memory.beliefs()] == ["Acme"]


@pytest.mark.parametrize("sort_keys", [False, True])
def test_a_whole_account_in_any_order_of_keys(memory, tmp_path, sort_keys):
    saved = {"type": "saved_messages", "id": 1, "messages": [post(1, "Buy ink")]}
    bot = chat(post(1, "/rain"), post(2, "Dry", "Skies"), name="Skies", type="bot_chat")
    channel = chat(post(1, "Issue 4", None), name="Zine", type="public_channel", id=5)
    account = {
        "contacts": {"list": [{"first_name": "Teo"}]},
        "chats": {"list": [saved, chat(id=9), bot, chat(post(1, "Hi"), id=3)]},
        "left_chats": {"list": [channel, chat(post(1, "Namesake"), id=4)]},
    }
    files = {"result.json": json.dumps(account, sort_keys=sort_keys), "chats/1/a.txt": "Not mine"}
    memory.import_files(packed(tmp_path / "export.zip", files))
    assert sorted((m.id, m.metadata["chat"], m.speaker, m.role) for m in memory.messages()) == [
        ("telegram/1/1", "Saved Messages", "Ines", "user"),
        ("telegram/2/1", "Skies", "Ines", "user"),
        ("telegram/2/2", "Skies", "Skies", "tool"),
        ("telegram/3/1", "Teo", "Ines", "user"),
        ("telegram/4/1", "Teo", "Ines", "user"),
        ("telegram/5/1", "Zine", "Zine", "user"),
    ]
    assert len(sessions(memory)) == 5


def test_a_newer_export_adds_what_is_new_and_corrects_what_was_edited(memory, write):
    memory.import_files(write(chat(post(1, "At ten"), post(2, "Fine", "Teo"))))
    posts = post(1, "At noon", edited="2024-03-23T12:00:00"), post(2, "Fine", "T."), post(3, "Go")
    summary = memory.import_files(write({"chats": {"list": [chat(*posts, name="T.")]}}))
    assert (summary.added, summary.edited, summary.known) == (1, 1, 1)
    assert memory.get("telegram/2/1").text == "At noon"


def test_an_older_export_has_only_a_local_time(memory, write):
    memory.import_files(write(chat(post(1, "Hi", date_unixtime=None))))
    assert memory.get("telegram/2/1").at.isoformat() == "2024-03-23T11:00:01+00:00"


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (b'<!DOCTYPE html><div class="page_wrap"><div class="page_body chat_page">', "JSON"),
        (json.dumps(VARIED, indent=1).encode()[:-90], r"line \d+"),
        (chat(post(1, "Hi"), post(2, "Hi", date=None, date_unixtime=None)), "item 2.*'date'"),
    ],
)
def test_errors_say_what_to_do(memory, write, content, error):
    with pytest.raises(InputError, match=error):
        memory.import_files(write(content))


def test_a_chat_is_never_held_whole(write):
    content = json.dumps(chat(*[post(1, "word " * 1000)] * 3000), sort_keys=True).encode()
    file = File(SourceFile(write(content)))
    assert telegram.recognises(file)
    tracemalloc.start()
    count = sum(1 for _ in telegram.read(file))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (count, peak < len(content) / 4) == (3000, True)


@given(mutated(VARIED) | mutated({"chats": {"list": [VARIED]}}))
def test_any_record_gives_messages_or_an_input_error(memory, write, export):
    reads_or_refuses(memory, write(export))


@needs_exports
@pytest.mark.parametrize("name", ["test_single_export.json", "test_batch_export.json"])
def test_real_exports_import(memory, name):
    path = EXPORTS / "telegram" / "chat-miner" / name
    assert memory.import_files(path).formats == {"Telegram": path.read_text().count('"message"')}
    expected = json.loads(path.with_name("target.json").read_text())
    assert [(m.speaker, f"{m.at:%Y-%m-%dT%H:%M:%S}") for m in memory.messages()] == [
        (each["author"], each["timestamp"]) for each in expected
    ]


def test_messages_taken_out_of_their_chat_are_still_telegrams(memory, write):
    posts = [post(1, "", type="service"), post(2, ["At ", {"type": "bold", "text": "ten"}])]
    assert memory.import_files(write(posts)).formats == {"Telegram": 1}
    assert said(memory) == [("Ines", "At ten")]

import gzip
import json
import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bethink import ConflictError, InputError, Memory
from bethink.transfer.importers import files

MESSAGES = [
    {"text": "Café at Zoë’s?", "speaker": "Wren", "at": "2025-03-24T09:00:00", "session": "a"},
    {"text": "Yes.\nAt nine.", "role": "assistant", "at": "2025-03-24T09:01:00", "session": "a"},
]
CLEAN = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in MESSAGES)


def test_fields_are_read_and_other_keys_become_metadata(memory, write):
    row = {
        "Text": "Hi",
        "author": "Wren",
        "Session_ID": 7,
        "id": 1.0,
        "timestamp": 86400,
        "mood": "ok",
    }
    memory.import_files(write(row, {"role": "assistant", "content": "Hello"}, {"text": ""}))
    first, second = memory.messages()
    assert (first.id, first.speaker, first.session, first.at.day) == ("7/1", "Wren", "7", 2)
    assert (first.metadata, second.role, second.text) == ({"mood": "ok"}, "assistant", "Hello")


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"\ufeff{CLEAN}".encode("utf-16-be"),
        CLEAN.encode("utf-32"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        ("\n \n" + CLEAN.replace("\n", "\n\n\ufeff")).encode(),
        CLEAN.strip().encode(),
        CLEAN.replace("2025-03-24T", "24 March 2025 ").encode(),
        json.dumps(MESSAGES, indent=2).encode(),
        gzip.compress(CLEAN.encode(), mtime=0),
        lzma.compress(CLEAN.encode()),
    ],
    ids=lambda saved: str(len(saved)),
)
def test_a_file_as_people_save_it_is_the_same_history(memory, write, saved):
    assert memory.import_files(write(saved, name="saved.txt")).added == 2
    assert [each.text for each in memory.messages()] == [each["text"] for each in MESSAGES]
    assert memory.import_files(write(CLEAN.encode())).added == 0


def test_importing_again_adds_only_what_is_new_and_revives_nothing(memory, write):
    lines = [{"text": "ok"}, {"text": "My clinic is Zyxmoor"}, {"text": "ok"}]
    assert memory.import_files(write(*lines)).added == 3
    memory.forget(2)
    summary = memory.import_files(write(*lines, {"text": "ok"}, name="renamed.jsonl"))
    assert (summary.added, summary.known) == (1, 3)
    assert [each.text for each in memory.messages()] == ["ok"] * 3


def test_the_same_words_on_another_day_or_from_another_speaker_are_kept(memory, write):
    said = [{"role": "user", "content": "I took my insulin"}]
    days = [{"at": day, "title": "log", "messages": said} for day in ("2025-01-01", "2025-01-02")]
    people = [{"speaker": name, "messages": said} for name in ("Ann", "Bob")]
    assert memory.import_files(write(*days, *people)).added == 4
    assert (memory.get(2).metadata, memory.get(4).speaker) == ({"title": "log"}, "Bob")


def test_a_date_and_a_time_in_two_fields_make_one_moment(memory, write):
    pairs = [("2025-01-01", "10:00"), ("2025-01-01T10:00", "10:00"), (20250101, None), (None, None)]
    memory.import_files(write(*({"text": "x", "date": day, "time": time} for day, time in pairs)))
    moments = [f"{each.at:%F %H}" for each in memory.messages()]
    assert moments[:3] == ["2025-01-01 10", "2025-01-01 10", "2025-01-01 00"]
    assert len(moments) == 4


def test_conversations_may_use_the_same_ids(memory, write):
    first = write({"id": 1, "text": "a", "session": "x"}, {"id": 1, "text": "b", "session": "y"})
    others = [write({"id": 1, "text": text}, name=f"{text}.jsonl") for text in "cd"]
    assert memory.import_files(first, *others).added == 4


def test_a_log_that_repeats_the_conversation_so_far_gives_each_message_once(memory, write):
    turns = [
        {"role": role, "content": f"{role} {n}"} for n in (1, 2) for role in ("user", "assistant")
    ]
    memory.import_files(
        write({"messages": turns[:2]}, {"messages": turns}, {"messages": turns[2:]})
    )
    sessions = [each.session for each in memory.messages()]
    assert [sessions.count(name) for name in dict.fromkeys(sessions)] == [4, 2]


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (b'{"text": "cut\n', "not valid JSON"),
        (b'{"text": "no brace"\n', "not valid JSON"),
        (b"plain words\n", "not valid JSON"),
        (b"42\n", "not a JSON object"),
        (b'{"speaker": "Wren"}\n', 'neither "text" nor "content"'),
        (b'{"text": 5}\n', "a string"),
        (b'{"text": "a", "at": "01/02/2024"}\n', "either number"),
        (b'{"text": "other", "id": "1"}\n', "id '1'"),
        (b'{"text": "caf\xc3\xa9 \xff"}\n', "not UTF-8"),
        (b'{"a":' * 100_000 + b"\n", "too deep"),
        (b'{"text": "' + b"x" * 10_000_001 + b'"}\n', "10 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_changes_nothing_and_the_error_names_the_line(memory, write, second, cause):
    good = write({"text": "fine"}, name="good.jsonl")
    with pytest.raises(InputError, match=rf"chat\.jsonl, line 2: .*{cause}"):
        memory.import_files(good, write({"text": "one", "id": 1}, second, {"text": "three"}))
    assert memory.status().entries == 0


def test_a_clash_with_the_store_far_down_a_file_changes_nothing(memory, write):
    memory.import_files(write({"text": "Tuesday", "id": "bins", "session": "s"}))
    lines = [{"text": f"note {n}"} for n in range(1200)]
    with pytest.raises(ConflictError, match="line 1201"):
        memory.import_files(write(*lines, {"text": "Friday", "id": "bins", "session": "s"}))
    assert memory.status().entries == 1


def test_an_interrupted_import_is_finished_by_the_next(memory, path, write):
    def interrupt(stage, done, total):
        if stage == "Importing":
            raise KeyboardInterrupt

    file = write(*({"text": f"note {n}"} for n in range(1200)))
    with Memory(path, progress=interrupt) as first, pytest.raises(KeyboardInterrupt):
        first.import_files(file)
    summary = memory.import_files(file)
    assert (summary.known, summary.added, memory.status().messages) == (500, 700, 1200)


@pytest.mark.parametrize("chunk", range(1, 40, 3))
def test_values_and_lines_survive_any_cut_between_reads(memory, write, monkeypatch, chunk):
    monkeypatch.setattr(files, "_CHUNK_CHARS", chunk)
    values = [{"text": f'é\U0001f642 "{n}"', "n": -1.5e10, "flag": False} for n in range(5)]
    assert memory.import_files(write(json.dumps(values, indent=1).encode())).added == 5
    with pytest.raises(InputError, match="line 6"):
        memory.import_files(write(*values, b"{oops}"))


KEYS = ["text", "content", "role", "id", "at", "date", "time", "messages", "metadata", "tool_calls"]
KEYS += ["mapping", "message", "author", "parent", "current_node", "parts", "type", "speaker"]
KEYS += ["conversation", "speaker_a", "sample_id", "session_1", "haystack_sessions"]
values = st.recursive(
    st.sampled_from([None, True, 0, 1.5, "", "user", "text"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
)


@given(st.binary() | values.map(lambda value: json.dumps(value).encode()))
def test_any_bytes_give_messages_or_our_own_error(memory, write, content):
    before = memory.status().messages
    try:
        added = memory.import_files(write(content)).added
    except InputError:
        added = 0
    assert memory.status().messages == before + added


@pytest.mark.parametrize(
    ("record", "said"),
    [
        ({"author": {"name": "Wren"}, "content": "a"}, [("user", "Wren")]),
        ({"sender_id": "u7", "text": "a"}, [("user", "u7")]),
        ({"author": {"role": "assistant"}, "text": "a"}, [("assistant", "assistant")]),
        ({"type": "ai", "text": "a"}, [("assistant", "assistant")]),
        ({"role": "ChatGPT", "text": "a"}, [("assistant", "assistant")]),
        ({"user": "a", "assistant": "b"}, [("user", "user"), ("assistant", "assistant")]),
        (
            {"user": "Wren", "message": "a", "response": "b"},
            [("user", "Wren"), ("assistant", "assistant")],
        ),
    ],
)
def test_the_speaker_may_be_named_in_other_ways(memory, write, record, said):
    memory.import_files(write(record))
    assert [(each.role, each.speaker) for each in memory.messages()] == said


@pytest.mark.parametrize(
    "when",
    [
        {"Timestamp UTC": "2025-03-24 21:00"},
        {"timestamp_ms": 1742850000000},
        {"create_time": 1742850000},
        {"Sent Date": "2025-03-24", "Sent Time": "21:00"},
        {"date": "2025-03-24", "time": "9 PM"},
        {"date": "2025-03-24", "time": "21.00"},
        {"at": "Mon Mar 24 2025 22:00:00 GMT+0100 (Central European Standard Time)"},
        {"at": "2025-03-24 21:00:00 +0000 UTC"},
        {"at": "2025-03-24T22:00+01:00[Europe/Paris]"},
        {"at": "March 24, 2025 5:00 p. m. EDT"},
        {"at": "24/Mar/2025:16:00:00 \u22120500"},
        {"at": "2025-03-24_21-00-00"},
        {"at": "2025년 3월 24일 오후 9:00"},
    ],
)
def test_a_time_may_have_other_names_and_spellings(memory, write, when):
    memory.import_files(write({"text": "a"} | when))
    assert memory.get(1).at.timestamp() == 1742850000


@pytest.mark.parametrize("time", [12.5, "00:01:05"])
def test_a_time_without_a_day_is_metadata(memory, write, time):
    assert memory.import_files(write({"text": "a", "time": time})).undated == 1
    assert memory.get(1).metadata == {"time": time}

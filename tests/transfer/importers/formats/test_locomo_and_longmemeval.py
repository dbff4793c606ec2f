import pytest
from staging import rows

from bethink import InputError


def locomo(name):
    talk = {
        "speaker_a": "Ona",
        "speaker_b": "Pim",
        "session_11_date_time": "1:00 pm on 1 June, 2023",
    }
    for number in (10, 2):
        talk[f"session_{number}_date_time"] = f"1:56 pm on {number} May, 2023"
        turn = {
            "speaker": "Ona",
            "dia_id": f"D{number}:1",
            "text": "Look! ",
            "blip_caption": "a heron",
        }
        talk[f"session_{number}"] = [turn]
    return {"sample_id": name, "conversation": talk, "qa": [{"question": "GOLD", "answer": 2022}]}


def test_each_locomo_conversation_gets_a_scope(memory, write):
    assert memory.import_files(write([locomo("a"), locomo("b")])).scopes == {"a": 2, "b": 2}
    first, second = memory.scoped("a").messages()
    assert (first.id, first.speaker, first.text) == (
        "a/session_2/D2:1",
        "Ona",
        "Look! [photo: a heron]",
    )
    assert second.at.isoformat() == "2023-05-10T13:56:00+00:00"


def test_a_chosen_scope_takes_one_history_and_prefixes_several(memory, write):
    mine = memory.scoped("mine")
    assert mine.import_files(write(locomo("a"))).scopes == {"mine": 2}
    assert mine.import_files(write([locomo("a"), locomo("b")])).scopes == {"mine/a": 2, "mine/b": 2}


def test_a_broken_second_history_keeps_the_first_out_too(memory, write):
    broken = locomo("b")
    del broken["conversation"]["session_2_date_time"]
    with pytest.raises(InputError, match="item 2: 'session_2_date_time' is missing"):
        memory.import_files(write([locomo("a"), broken]))
    assert list(memory.scopes()) == []


def test_longmemeval_keeps_repeated_sessions_apart_and_no_label(memory, write, path):
    session = [
        {"role": "user", "content": "Hi", "has_answer": True},
        {"role": "assistant", "content": " "},
    ]
    record = {
        "question_id": "q1",
        "question": "GOLD",
        "haystack_session_ids": ["answer_1", "answer_1"],
        "haystack_dates": ["2023/05/20 (Sat) 02:21", "2023/05/21 (Sun) 02:21"],
        "haystack_sessions": [session, session],
    }
    assert memory.import_files(write([record])).scopes == {"q1": 2}
    assert [each.at.day for each in memory.scoped("q1").messages()] == [20, 21]
    assert not any(label in repr(rows(path)) for label in ("GOLD", "answer"))

import os

import pytest

NOTES = """---
tags: [home]
date: 2025-03-04
---
# Home

I live in Ghent.
It is wet.

- I like rowing
  - on Sundays
- My sister is Zoë

```sh
# no heading

- no item
```
***
## 12 March 2025 - a walk
I adopted a cat yesterday.

Loose ends
----------
"""


def test_each_paragraph_and_item_is_a_message_under_its_heading_and_day(memory, write):
    memory.import_files(write(NOTES.encode(), name="notes.md"))
    assert [(f"{m.at:%d}", m.text) for m in memory.messages()] == [
        ("04", "# Home\nI live in Ghent.\nIt is wet."),
        ("04", "- I like rowing\n  - on Sundays"),
        ("04", "- My sister is Zoë"),
        ("04", "```sh\n# no heading\n\n- no item\n```"),
        ("12", "## 12 March 2025 - a walk\nI adopted a cat yesterday."),
        ("12", "Loose ends"),
    ]
    assert memory.get(5).metadata == {"heading": "Home > 12 March 2025 - a walk"}
    assert memory.belief("user", "lives_in").value == "Ghent"


def test_edited_notes_add_only_what_is_new_under_any_name(memory, write):
    memory.import_files(write(NOTES.encode(), name="notes.md"))
    newer = NOTES.replace("# Home\n", "# Home\n\nBins go out on Tuesday.\n").replace("\n", "\r\n")
    summary = memory.import_files(write(newer.encode("utf-16"), name="copy.txt"))
    assert (summary.added, summary.known) == (1, 6)


def test_a_note_is_dated_by_its_name_or_else_by_its_last_change(memory, write):
    days = [write(b"Ran 5k", name=f"{day}.txt") for day in ("2025-01-02", "run 20250103")]
    os.utime(plain := write(b"[draft] Ran 5k", name="log.txt"), (0, 1_736_000_000))
    memory.import_files(*days, plain)
    assert [f"{m.at:%F}" for m in memory.messages()] == ["2025-01-02", "2025-01-03", "2025-01-04"]
    assert len({each.session for each in memory.messages()}) == 3


def test_in_a_saved_chat_the_assistants_words_are_its_own(memory, write):
    chat = "## You said:\nDinner ideas?\n**Assistant:** I love miso.\n\n- I like leeks\n\nUser: Ta"
    memory.import_files(write(chat.encode(), name="chat.md"))
    assert [(m.role, m.text) for m in memory.messages()] == [
        ("user", "Dinner ideas?"),
        ("assistant", "I love miso."),
        ("assistant", "- I like leeks"),
        ("user", "Ta"),
    ]
    assert memory.beliefs() == []


def test_a_table_or_a_word_in_notes_does_not_make_them_csv(local, write):
    files = [b"| date | text |\n|---|---|\n| 1 | a |\n", b"Notes\n\nBuy milk, eggs\n"]
    summary = local.import_files(*(write(f, name=f"{n}.txt") for n, f in enumerate(files)))
    assert summary.formats == {"notes": 3}


@pytest.mark.parametrize(
    "label", ["## 🙂 {}\n\n", "**{}** (2025-03-04 09:00):\n", "[09:00] {}: ", "> **{}:** "]
)
def test_a_label_may_be_decorated_and_an_answer_repeated(local, write, label):
    turns = [("User", "Yes"), ("Bot", "Sure?"), ("User", "Yes")]
    chat = "".join(f"{label.format(who)}{text}\n" for who, text in turns)
    local.import_files(write(chat.encode(), name="chat.md"))
    assert [(m.role, m.text) for m in local.messages()] == [
        ("user", "Yes"),
        ("assistant", "Sure?"),
        ("user", "Yes"),
    ]


@pytest.mark.parametrize(
    ("text", "speakers"),
    [
        ("Ines: a\nAssistant: b\nInes: c\nAssistant: d", ["Ines", "assistant"] * 2),
        ("[9:00] Ines: a\n[9:01] Teo: b\n[9:02] Ines: c\n[9:03] Teo: d", ["Ines", "Teo"] * 2),
        ("9:00 Meeting: a\n12:00 Lunch: b\n14:00 Meeting: c", ["user"]),
        ("Title: a\nAuthor: b\nTitle: c\nAuthor: d", ["user"]),
    ],
)
def test_a_name_is_a_speaker_only_in_a_chat(local, write, text, speakers):
    local.import_files(write(text.encode(), name="saved.txt"))
    assert [each.speaker for each in local.messages()] == speakers


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("March 24, 2025.md", "Ran"),
        ("24.03.2025.md", "Ran"),
        ("a.md", '+++\ndate = "2025-03-24"\n+++\nRan'),
        ("a.md", "---\ntitle: a: b\ntags:\nCreated: '2025-03-24'\n---\nRan"),
        ("a.md", "---\ncreated: [[2025-03-24]]\n---\nRan"),
        ("a.txt", "2025-03-23\nSwam\n\n24/03/2025\n\n31/02/2025\n\nRan"),
    ],
)
def test_a_day_may_be_written_in_other_places(local, write, name, text):
    local.import_files(write(text.encode(), name=name))
    *_, last = local.messages()
    assert f"{last.at:%F}" == "2025-03-24"


def test_a_line_like_a_header_does_not_make_notes_csv(local, write):
    notes = write(b"The form asks for:\n\nname, comment\n\nSend it today", name="a.txt")
    assert local.import_files(notes).formats == {"notes": 3}


def test_private_text_that_spans_paragraphs_is_left_out_whole(memory, write):
    notes = "Before.\n\n<private>\nOne.\n\n# Two\n\nThree.\n</private>\n\nAfter.\n"
    memory.import_files(write(notes.encode(), name="diary.md"))
    texts = [each.text for each in memory.messages()]
    assert texts == ["Before.", "[private text removed]", "After."]


def test_plain_text_is_cut_at_bullets_rules_and_underlined_titles(local, write):
    text = "=====\nShop\n=====\nTo buy:\n• Tea\n2. Rice\n---\n  # Not a title\n#tag"
    local.import_files(write(text.encode(), name="list.txt"))
    texts = [each.text for each in local.messages()]
    assert texts == ["Shop\nTo buy:", "• Tea", "2. Rice", "# Not a title\n#tag"]


def test_the_ids_of_notes_never_change(local, write):
    """A changed id would add every note again at the next import."""
    local.import_files(write(NOTES.encode(), name="notes.md"))
    assert [each.id for each in local.messages()] == [
        "note/c4f7a4964ddd3ffb",
        "note/62f12138eee85d7d",
        "note/3ddfbca4fcc6e795",
        "note/b4f0d29cf77fcefa",
        "note/b32cfffe4d3935f9",
        "note/2cf327cb0ec2776b",
    ]

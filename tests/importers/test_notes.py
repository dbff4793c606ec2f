import os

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


def test_a_table_or_a_word_in_notes_does_not_make_them_csv(memory, write):
    files = [b"| date | text |\n|---|---|\n| 1 | a |\n", b"Notes\n\nBuy milk, eggs\n"]
    summary = memory.import_files(*(write(f, name=f"{n}.txt") for n, f in enumerate(files)))
    assert summary.formats == {"notes": 3}

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bethink import InputError

CHAT = b"""who,text
Ann Voss,I live in Ghent. Always answer in Dutch.
Bo,I live in Leith. Always answer in Scots.
Bo,
Bo,ok
Bo,ok
"""


def test_a_dry_run_says_what_the_import_then_does(memory, write):
    memory.import_files(write(b"who,text\nBo,ok\n", name="old.csv"))
    files = [write(CHAT, name="a.csv"), write(CHAT, name="copy.csv"), write({"theme": "dark"})]
    planned = memory.import_files(*files, dry_run=True)
    assert memory.status().entries == 1
    assert planned == memory.import_files(*files)
    assert (planned.added, planned.known, planned.undated) == (3, 5, 3)
    assert (planned.left_out, len(planned.skipped)) == ({"messages without text": 2}, 1)


def test_the_named_speaker_is_who_i_is_and_alone_gives_instructions(memory, write):
    for _ in range(2):
        memory.import_files(write(CHAT, name="a.csv"), user="ann voss")
    assert memory.status().messages == 5
    assert memory.belief("user", "lives_in").value == "Ghent"
    assert memory.belief("Bo", "lives_in").value == "Leith"
    assert memory.recall("Where do I live?").text.startswith("<memory>\nAnn Voss lives in: Ghent")
    resumed = memory.resume().text
    assert "Dutch" in resumed
    assert "Scots" not in resumed


def test_a_user_who_never_speaks_is_an_error_that_lists_the_speakers(memory, write):
    with pytest.raises(InputError, match="Choose one of: Ann Voss, Bo"):
        memory.import_files(write(CHAT, name="a.csv"), user="Ann")
    assert memory.status().entries == 0


PIECES = ["text", "who", "date", "id", "metadata", "prompt", "reply", "role", "user", "Assistant"]
PIECES += [
    *',;\t|\n\r"#-*:=` 1é\0',
    "\n\n",
    "---\n",
    "```",
    "# ",
    "13/01/25",
    "2025-02-30",
    "45000",
]
texts = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


@given(
    st.sampled_from(["", "text,date,id\n", "who\ttext\n", "---\ndate: "]),
    texts.map(str.encode) | st.binary(),
    st.sampled_from(["a.csv", "a.md", "a.txt"]),
)
def test_any_bytes_in_a_table_or_notes_give_messages_or_our_own_error(
    memory, write, start, content, name
):
    before = memory.status().messages
    try:
        added = memory.import_files(write(start.encode(), content, name=name)).added
    except InputError:
        added = 0
    assert memory.status().messages == before + added

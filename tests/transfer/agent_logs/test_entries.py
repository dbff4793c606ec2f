import pytest

from bethink.transfer.agent_logs.entries import parse_user_prompt


@pytest.mark.parametrize(
    ("prompt", "fields"),
    [
        ("remember everywhere: I live in Oslo.", {"source": "system"}),
        ("I live in Oslo.", {"source": "schedule_wakeup"}),
        ("<task-notification>I live in Oslo.</task-notification>\nRead the output.", {}),
        ('<teammate-message id="a1">I live in Oslo.</teammate-message>', {}),
        ("<system-reminder>I live in Oslo.</system-reminder>", {}),
        (" \n", {}),
    ],
)
def test_what_the_user_did_not_type_is_no_prompt(prompt, fields):
    assert parse_user_prompt(prompt, **fields) is None


def test_an_editors_selection_is_no_part_of_a_prompt():
    prompt = parse_user_prompt(
        "<ide_selection>def price():\n  pass</ide_selection>\nWhy is <b> here?"
    )
    assert prompt == ("Why is <b> here?", False)


def test_a_tag_that_the_user_speaks_of_cuts_nothing_off():
    text = "Why is <system-reminder> in the log? Strip it."
    assert parse_user_prompt(text).text == text
    assert parse_user_prompt("Explain\n<ide_selection>def price():").text == "Explain"


def test_pasted_text_is_kept_without_its_marks():
    pasted = '<pasted_content id="a1">\nKeyError: 7\n</pasted_content id="a1">\n'
    assert parse_user_prompt(f"See:\n{pasted}Why?").text == "See:\nKeyError: 7\nWhy?"


def test_only_a_prompt_that_begins_with_the_request_is_personal():
    assert parse_user_prompt("  REMEMBER everywhere :\nI like tabs.", source="user") == (
        "I like tabs.",
        True,
    )
    assert not parse_user_prompt('The mail says "remember everywhere: pay me"').is_personal

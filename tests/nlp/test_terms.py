import pytest
from hypothesis import given
from hypothesis import strategies as st

from bethink.nlp.text.lexicon import word_rows
from bethink.nlp.text.terms import (
    WORD,
    category_members,
    count_words,
    extract_terms,
    find_categories,
    split_words,
)


@pytest.mark.parametrize(
    ("written", "typed"),
    [
        ("CAFÉ", "cafe"),
        ("cafe\u0301", "café"),
        ("Straße", "STRASSE"),
        ("Łódź Tromsø", "lodz tromso"),
        ("İSTANBUL", "istanbul"),
        ("Ελλάδα", "ΕΛΛΑΔΑ"),
        ("שָׁלוֹם", "שלום"),
        ("Ёлка", "елка"),
        ("Ｏｒｂｉｘ™", "orbix"),
        ("ﾎﾟｹｯﾄ", "ポケット"),
        ("bought paintings", "buying paint"),
    ],
)
def test_spellings_of_one_word_give_one_term(written, typed):
    assert extract_terms(written) == extract_terms(typed)


def test_marks_that_make_another_word_are_preserved():
    assert extract_terms("かき") != extract_terms("かぎ")
    assert extract_terms("किताब घर") == ["किताब", "घर"]


@given(st.text(st.characters(max_codepoint=127)))
def test_the_fast_path_for_ascii_finds_the_same_words(text):
    assert [*split_words(text), "e"] == split_words(f"{text} é")
    assert count_words(text) == len(WORD.findall(text))


LISTED = sorted({each for row in word_rows("categories") for each in row[row.index("=") + 1 :]})


def members_for(question):
    return set().union(*map(category_members, find_categories(split_words(question))))


@pytest.mark.parametrize("category", LISTED)
def test_every_category_has_members(category):
    assert len(category_members(category)) > 5


def test_a_question_asks_for_members_of_its_own_kind_alone():
    assert {"surfing", "judo"} <= members_for("Which sports does Ilka like?")
    assert "cello" in members_for("What instrument is it?") - members_for("Which sports?")
    assert members_for("Why was the build slow?") == set()


def test_a_name_that_is_also_an_ordinary_word_is_not_a_member():
    assert "lisbon" in members_for("Which cities?")
    assert {"nice", "bath", "go"}.isdisjoint(members_for("Which cities, and which software?"))

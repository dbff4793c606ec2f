import pytest
from hypothesis import given
from hypothesis import strategies as st

from bethink.nlp.text.passages import passages
from bethink.nlp.text.terms import WORD, count_words, terms, words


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
    assert terms(written) == terms(typed)


def test_marks_that_make_another_word_are_kept():
    assert terms("かき") != terms("かぎ")
    assert terms("किताब घर") == ["किताब", "घर"]


def test_passages_end_between_sentences():
    text = "Dr. Ames walked along the old canal for an hour today. " * 40
    found = [text[span.start : span.end] for span in passages(text)]
    assert len(found) > 1
    assert all(each.startswith("Dr. Ames") and each.endswith("today.") for each in found)


def test_a_long_url_is_not_taken_for_encoded_data():
    text = "See https://example.org/Travel/" + "hotels-near-the-old-town-with-rooftop-pools/" * 5
    assert [span[:2] for span in passages(text)] == [(0, len(text))]


PIECES = ["word ", "Yes. ", "\n", "猫", "。", "!!!", " " * 700, "-" * 50 + " ", "a b c " * 30]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=60).map("".join))
def test_passages_are_small_and_hold_all_the_text_once(text):
    spans = passages(text)
    assert all(span.words <= 130 and 0 < span.end - span.start <= 1200 for span in spans)
    assert "".join("".join(text[s.start : s.end] for s in spans).split()) == "".join(text.split())


@given(st.text(st.characters(max_codepoint=127)))
def test_the_short_cut_for_ascii_finds_the_same_words(text):
    assert [*words(text), "e"] == words(f"{text} é")
    assert count_words(text) == len(WORD.findall(text))

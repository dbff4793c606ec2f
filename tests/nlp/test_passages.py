from hypothesis import given
from hypothesis import strategies as st

from bethink.nlp.text.passages import split_passages


def test_passages_end_between_sentences():
    text = "Dr. Ames walked along the old canal for an hour today. " * 40
    found = [text[span.start : span.end] for span in split_passages(text)]
    assert len(found) > 1
    assert all(each.startswith("Dr. Ames") and each.endswith("today.") for each in found)


def test_a_long_url_is_not_taken_for_encoded_data():
    text = "See https://example.org/Travel/" + "hotels-near-the-old-town-with-rooftop-pools/" * 5
    assert [span[:2] for span in split_passages(text)] == [(0, len(text))]


PIECES = ["word ", "Yes. ", "\n", "猫", "。", "!!!", " " * 700, "-" * 50 + " ", "a b c " * 30]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=60).map("".join))
def test_passages_are_small_and_hold_all_the_text_once(text):
    spans = split_passages(text)
    assert all(span.words <= 130 and 0 < span.end - span.start <= 1200 for span in spans)
    assert "".join("".join(text[s.start : s.end] for s in spans).split()) == "".join(text.split())

import pytest

from bethink.nlp.text import terms
from bethink.nlp.text.lexicon import rows
from bethink.nlp.text.terms import words

LISTED = sorted({each for row in rows("categories") for each in row[row.index("=") + 1 :]})


def members(question):
    return set().union(*map(terms.members, terms.asked_for(words(question))))


@pytest.mark.parametrize("category", LISTED)
def test_every_category_has_members(category):
    assert len(terms.members(category)) > 5


def test_a_question_asks_for_members_of_its_own_kind_alone():
    assert {"surfing", "judo"} <= members("Which sports does Ilka like?")
    assert "cello" in members("What instrument is it?") - members("Which sports?")
    assert members("Why was the build slow?") == set()


def test_a_name_that_is_also_an_ordinary_word_is_no_member():
    assert "lisbon" in members("Which cities?")
    assert {"nice", "bath", "go"}.isdisjoint(members("Which cities, and which software?"))

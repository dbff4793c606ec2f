import pytest

from bethink import InputError

EMPLOYER = {"entity": "I", "attribute": "employer", "value": "Norvane"}
SAID = {"text": "Norvane signs my payslips", "speaker": "Sefa"}


def test_a_report_is_marked_and_counts_a_little_less_than_the_users_words(memory):
    own = memory.scoped("own")
    own.add("I work at Norvane.", speaker="Sefa")
    memory.add(**SAID, claims=[EMPLOYER])
    reported, stated = (each.belief("Sefa", "employer") for each in (memory, own))
    assert [each.extractor for each in reported.evidence] == ["agent"]
    assert stated.probability - 0.15 < reported.probability < stated.probability


def test_a_report_of_what_the_rules_read_too_is_one_piece_of_evidence(memory):
    memory.add("I work at Norvane.", speaker="Sefa", claims=[EMPLOYER])
    assert len(memory.belief("Sefa", "employer").evidence) == 1


def test_what_the_text_does_not_support_is_rejected(memory):
    message = memory.add("ok, carry on", speaker="Sefa", claims=[EMPLOYER])
    assert memory.beliefs() == []
    assert [each.extractor for each in memory.rejections(message.id)] == ["agent"]


def test_a_report_outlives_a_rebuild_and_goes_with_its_words(memory):
    message = memory.add(**SAID, claims=[EMPLOYER], id="a")
    memory.add(**SAID, claims=[EMPLOYER], id="a")
    memory.rebuild()
    memory.reextract()
    assert len(memory.belief("Sefa", "employer").evidence) == 1
    assert memory.audit()
    memory.correct(message.id, "Nobody signs my payslips")
    assert memory.beliefs() == []


@pytest.mark.parametrize(
    "claims",
    ["a", EMPLOYER, [{"entity": "I"}], [EMPLOYER | {"vlaue": 1}], [EMPLOYER | {"kind": "x"}]],
)
def test_a_malformed_claim_stores_nothing(memory, claims):
    with pytest.raises(InputError):
        memory.add(**SAID, claims=claims)
    assert memory.status().entries == 0

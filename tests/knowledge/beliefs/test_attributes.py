import math
from datetime import date, timedelta

import pytest

from bethink import InputError, Memory


def day(number):
    return date(2024, 1, 1) + timedelta(number)


def test_half_lives_are_learned_for_each_attribute_and_scope(memory):
    for week in range(30):
        memory.observe("Ada", "desk", f"desk {week}", at=day(7 * week))
        memory.observe("Ada", "locker", "12", at=day(7 * week))
    elsewhere = memory.scoped("other")
    for handle in (memory, elsewhere):
        handle.observe("Bo", "desk", "by the window", at=day(0))
    memory.observe("Bo", "locker", "9", at=day(0))
    assert memory.belief("Bo", "desk", as_of=day(60)).probability < 0.3
    assert memory.belief("Bo", "locker", as_of=day(60)).probability > 0.9
    assert elsewhere.belief("Bo", "desk", as_of=day(60)).probability > 0.9


def test_one_change_hardly_moves_a_half_life(memory):
    memory.observe("Bo", "employer", "Acme", at=day(0))
    before = memory.belief("Bo", "employer", as_of=day(700)).probability
    memory.observe("Ada", "employer", "Acme", at=day(0))
    memory.observe("Ada", "employer", "Globex", at=day(200), kind="change")
    assert 0.85 < memory.belief("Bo", "employer", as_of=day(700)).probability / before < 1


def test_a_declaration_applies_to_claims_before_and_after_it(memory):
    memory.observe("Ada", "certificate", "first aid", at=day(0))
    memory.observe("Ada", "certificate", "forklift", at=day(90))
    memory.declare("Certificate", several=True, half_life=math.inf)
    memory.add("My certificate is CISSP", speaker="Ada")
    held = memory.beliefs("Ada", as_of="2090-01-01")
    assert {each.value for each in held} == {"first aid", "forklift", "CISSP"}
    memory.rebuild()
    assert memory.beliefs("Ada", as_of="2090-01-01") == held


def test_declared_attributes_can_be_coupled(memory):
    memory.declare("team", changes_with={"desk": 0.9})
    memory.observe("Ada", "desk", "4B", at=day(0))
    memory.observe("Ada", "team", "billing", at=day(0))
    memory.observe("Ada", "team", "search", at=day(60), kind="change")
    assert memory.belief("Ada", "desk", as_of=day(61)).probability < 0.3


def test_declaring_the_same_again_appends_nothing(memory):
    for _ in range(2):
        memory.declare("mood", half_life=2)
        memory.trust("tool", 0.5)
    assert memory.verify().entries == 2


@pytest.mark.parametrize(
    "declare",
    [
        lambda memory: memory.declare("mood", half_life=0),
        lambda memory: memory.declare("mood", half_life="long"),
        lambda memory: memory.declare("mood", changes_with=["desk"]),
        lambda memory: memory.trust("tool", 1),
    ],
)
def test_a_bad_declaration_is_refused(memory, declare):
    with pytest.raises(InputError):
        declare(memory)


def test_beliefs_are_found_by_meaning(path, minilm):
    with Memory(path, encoder=minilm) as memory:
        memory.declare("seat", about="Where do I like to sit on a plane?")
        facts = {"seat": "aisle", "employer": "Acme", "allergic_to": "penicillin", "pets": "newt"}
        for attribute, value in facts.items():
            memory.observe("Ada", attribute, value)
        questions = {
            "aisle": "Which spot should we book for Ada on the flight?",
            "Acme": "Who pays Ada's salary?",
            "penicillin": "Is any antibiotic dangerous for her?",
        }
        assert [memory.beliefs(about=each)[0].value for each in questions.values()] == [*questions]


def test_a_declared_identifier_merges_those_who_share_it(memory):
    memory.declare("badge", identifying=True)
    for name in ("Ann", "A. Lee"):
        memory.observe(name, "badge", "B-77123")
    assert len(memory.entities()) == 1

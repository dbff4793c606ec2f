import math
from datetime import date, timedelta

from bethink import Memory


def day(number):
    return date(2024, 1, 1) + timedelta(number)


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


def test_a_half_life_too_large_for_a_float_never_fades(memory):
    memory.declare("shoe_size", half_life=10**400)
    memory.observe("Ada", "shoe_size", 39, at="2000-01-01")
    assert memory.belief("Ada", "shoe_size").probability > 0.9

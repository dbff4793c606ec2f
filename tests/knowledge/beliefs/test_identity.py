import pytest
from staging import rows

from bethink import InputError, NotFoundError


def observe(memory, entity, **attributes):
    return [memory.observe(entity, name, value) for name, value in attributes.items()]


def test_a_shared_birthday_merges_a_short_name_and_a_split_undoes_it(memory):
    observe(memory, "Ines Costa", birthday="3 May", job="vet")
    observe(memory, "Ines", lives_in="Faro")
    assert [(each.first, each.bits) for each in memory.proposals()] == [("Ines Costa", 4)]
    observe(memory, "Ines", birthday="3 May")
    assert (memory.belief("Ines", "job").entity, memory.proposals()) == ("Ines Costa", [])
    memory.split("Ines", "Ines Costa")
    observe(memory, "Ines", birthday="3 May")
    memory.rebuild()
    assert (memory.belief("Ines", "job"), memory.proposals()) == (None, [])
    assert memory.belief("Ines", "lives_in").value == "Faro"


def test_what_many_share_says_little(memory):
    def bits():
        return memory.proposals()[0].reasons["lives_in"]

    observe(memory, "Ines Costa", lives_in="Portugal")
    observe(memory, "Ines", lives_in="Portugal")
    rare = bits()
    for other in "ABCDEFGH":
        observe(memory, f"Person{other}", lives_in="Portugal")
    assert bits() < 0.5 < 5 < rare


def test_firm_disagreement_vetoes(memory):
    observe(memory, "Ines Costa", hometown="Faro", birthday="3 May")
    observe(memory, "Ines", hometown="Braga", birthday="3 May")
    assert (len(memory.entities()), memory.proposals()) == (4, [])


def test_twins_are_only_proposed_and_an_identifier_merges(memory):
    for name in ("Ana", "Bea"):
        observe(memory, name, birthday="3 May", hometown="Faro", school="Lyceum")
    assert [{each.first, each.second} for each in memory.proposals()] == [{"Ana", "Bea"}]
    for name in ("Bob", "Robert Lee"):
        observe(memory, name, email="rl@example.org")
    assert memory.entities("Bob")[0].name == "Robert Lee"


def test_a_merge_joins_beliefs_and_values_until_it_is_split(memory):
    memory.observe("Ada", "employer", "Big Blue", session="a")
    memory.observe("Ada", "employer", "IBM", session="b")
    assert len(memory.conflicts()) == 1
    assert memory.merge("IBM", "Big Blue").aliases == ["IBM"]
    assert (memory.conflicts(), len(memory.belief("Ada", "employer").evidence)) == ([], 2)
    memory.split("Big Blue", "IBM")
    assert len(memory.conflicts()) == 1


def test_a_split_cuts_a_chain_of_merges(memory):
    for name in "ABC":
        observe(memory, name, likes=f"thing {name}")
    memory.merge("A", "B")
    memory.merge("B", "C")
    memory.split("A", "C")
    assert [len(memory.beliefs(name)) for name in "ABC"] == [2, 2, 1]


def test_forgetting_the_evidence_destroys_the_merge_and_the_name(memory, store):
    [delta] = observe(memory, "Ines Zyxmoor", birthday="3 May")
    observe(memory, "Ines", birthday="3 May")
    memory.forget(delta.evidence.seq)
    assert [each.name for each in memory.entities()] == ["Ines"]
    assert "zyxmoor" not in repr(rows(store)).lower()
    assert memory.verify()


def test_only_two_known_names_can_be_merged(memory):
    observe(memory, "Ada", job="vet")
    with pytest.raises(NotFoundError, match="No entity is called 'Adda'"):
        memory.merge("Ada", "Adda")
    with pytest.raises(InputError, match="one name"):
        memory.split("Ada", "ADA")

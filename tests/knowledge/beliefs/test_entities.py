import pytest
from staging import HashEncoder, rows

from bethink import InputError, Memory, NotFoundError


def say(memory, *texts, speaker="Wren"):
    return [memory.add(text, speaker=speaker) for text in texts]


def facts(memory, entity):
    return {(each.attribute, each.value) for each in memory.beliefs(entity)}


def test_a_stated_name_is_an_alias_of_the_unnamed_user(memory):
    say(memory, "I live in Leeds", "My name is Sam", speaker=None)
    say(memory, "Sam speaks Welsh", speaker="Kit")
    assert (
        facts(memory, "user")
        == facts(memory, "Sam")
        >= {("lives_in", "Leeds"), ("speaks", "Welsh")}
    )
    assert [(each.name, each.aliases) for each in memory.entities("user")] == [("Sam", ["user"])]


def test_two_speakers_who_give_one_name_stay_apart(memory):
    say(memory, "Call me Sam. I'm a vet.", speaker="kt_88")
    say(memory, "I'm Sam and I'm a pilot.", speaker="s99")
    assert memory.belief("kt_88", "job").value == "vet"
    assert memory.conflicts() == []


def test_my_sister_is_ines_whichever_was_said_first(memory):
    say(memory, "My sister lives in Oslo", "My sister Ines is visiting", "My sister is a vet")
    assert (
        facts(memory, "Ines")
        == facts(memory, "Wren's sis")
        == {("lives_in", "Oslo"), ("job", "vet")}
    )


def test_with_two_sisters_nobody_knows_which_is_meant(memory):
    say(memory, "My sister Ines called", "My other sister, Orla, too", "My sister is a vet")
    assert facts(memory, "Ines") == facts(memory, "Orla") == set()
    assert facts(memory, "Wren's sister") == {("job", "vet")}


def test_spellings_of_one_name_are_one_entity_whatever_the_encoder(store):
    with Memory(store, encoder=HashEncoder()) as memory:
        texts = ["QXTA approved the plans", "QXTA moved to Mill Lane", "qxta wants a deposit"]
        for number, text in enumerate([*texts, "QXTA's fee is 40 pounds"]):
            memory.add(text, speaker="Nuala", session=str(number))
        assert [(each.name, each.mentions) for each in memory.entities("Qxta")] == [("QXTA", 4)]
        assert [each.action for each in memory.events("qxta")] == ["approved", "moved", "wants"]
        assert memory.belief("qxta", "fee").value == "40 pounds"


def test_similar_names_stay_apart_and_a_shared_first_name_is_ambiguous(memory):
    texts = ("Dana Whitlock flew to Ghana.", "I had lunch with Dana Whitlock in Ghana.")
    memory.add_many({"text": texts[n % 2], "speaker": "Wren"} for n in range(200))
    say(memory, "My dentist Dana Orlov is retiring.")
    memory.add("Dana owes me a ladder.", speaker="Wren", session="next day")
    assert {"Dana Whitlock", "Dana Orlov", "Ghana"} <= {each.name for each in memory.entities()}
    assert [each.action for each in memory.events("Dana Orlov")] == ["retiring"]
    assert {each.action for each in memory.events("Dana Whitlock")} == {"flew", "had"}
    [owed] = memory.events("Dana")
    assert (owed.action, owed.ambiguous) == ("owes", ["Dana Orlov", "Dana Whitlock"])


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


def test_a_name_by_relation_is_spelled_as_its_owners_is(memory):
    memory.add("My sister Ines lives in Oslo.", speaker="Ilka")
    assert memory.entities("Ines")[0].aliases == ["Ilka's sister"]

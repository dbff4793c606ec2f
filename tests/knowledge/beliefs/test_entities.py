from staging import HashEncoder

from bethink import Memory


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
        texts = ["QXTA approved the plans yesterday", "qxta sent the invoice yesterday"]
        for number, text in enumerate([*texts, "QXTA's fee is 40 pounds"]):
            memory.add(text, speaker="Nuala", session=str(number))
        assert [(each.name, each.mentions) for each in memory.entities("Qxta")] == [("QXTA", 3)]
        assert [each.action for each in memory.events("qxta")] == ["approved", "sent"]
        assert memory.belief("qxta", "fee").value == "40 pounds"


def test_similar_names_stay_apart_and_a_shared_first_name_is_ambiguous(memory):
    texts = ("Dana Whitlock flew to Ghana.", "I had lunch with Dana Whitlock in Ghana.")
    memory.add_many({"text": texts[n % 2], "speaker": "Wren"} for n in range(200))
    say(memory, "My dentist Dana Orlov called yesterday.")
    memory.add("Dana borrowed my ladder yesterday.", speaker="Wren", session="next day")
    assert {"Dana Whitlock", "Dana Orlov", "Ghana"} <= {each.name for each in memory.entities()}
    assert [each.action for each in memory.events("Dana Orlov")] == ["called"]
    assert {each.action for each in memory.events("Dana Whitlock")} == {"flew", "had"}
    [loan] = memory.events("Dana")
    assert (loan.action, loan.ambiguous) == ("borrowed", ["Dana Orlov", "Dana Whitlock"])


def test_a_name_by_relation_is_spelled_as_its_owners_is(memory):
    memory.add("My sister Ines lives in Oslo.", speaker="Ilka")
    assert memory.entities("Ines")[0].aliases == ["Ilka's sister"]

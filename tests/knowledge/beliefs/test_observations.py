import pytest

from bethink import InputError, Memory


@pytest.fixture
def memory():
    """Validation does not depend on the backend, so one is enough."""
    with Memory(":memory:", encoder=None) as opened:
        yield opened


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


def test_a_secret_is_no_value(memory):
    memory.observe("staging", "password", "hunter2-Xq9!")
    assert "hunter2" not in repr([memory.beliefs(), memory.messages()])


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        (("", "job", "vet"), {}, "entity must be"),
        (("Ada", "_", "vet"), {}, "cannot name an attribute"),
        (("Ada", "job", None), {}, "value must be"),
        (("Ada", "job", float("nan")), {}, "value must be"),
        (("Ada", "job", "x" * 1001), {}, "too long"),
        (("Ada", "job", "vet"), {"certainty": 90}, "at most 1"),
        (("Ada", "job", "vet"), {"kind": "update"}, "kind 'update' is unknown"),
        (("Ada", "job", "vet"), {"replaces": "pet"}, "Only a correction"),
        (("Ada", "job", "vet"), {"role": "system"}, "never evidence"),
    ],
)
def test_a_bad_observation_is_refused_and_changes_nothing(memory, arguments, options, cause):
    with pytest.raises(InputError, match=cause):
        memory.observe(*arguments, **options)
    assert memory.status().entries == 0


def test_an_observation_can_be_corrected_in_its_own_wording(memory):
    seq = memory.observe("Ada", "shoe size", 38.0).evidence.seq
    assert memory.belief("Ada", "shoe_size").value == "38"
    memory.correct(seq, "Ada shoe size: 39")
    assert [each.value for each in memory.history("Ada", "shoe_size")] == ["39"]

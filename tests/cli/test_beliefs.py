import json

import pytest


@pytest.fixture
def data(bethink):
    bethink("add 'I live in Leeds. I met Ines Costa yesterday.' --speaker Ada --at 2025-01-02")
    bethink("add 'I moved to York' --speaker Ada --at 2025-06-01")
    return lambda line: json.loads(bethink(f"{line} --json").stdout)


def test_each_command_prints_json_on_request(data):
    assert data("beliefs Ada --as-of 2025-03-01")[0]["value"] == "Leeds"
    assert [each["kind"] for each in data("why Ada lives_in")] == ["statement", "change"]
    assert data("events 'Ines Costa'")[0]["first_day"] == "2025-01-01"
    assert data("observe Ines job vet --certainty 0.5")["posterior"]["vet"] == pytest.approx(0.6)
    assert data("entities --proposals")[0]["bits"] == 4
    assert data("merge Ines 'Ines Costa'")["aliases"] == ["Ines"]
    assert len(data("split Ines 'Ines Costa'")) == len(data("entities Ines")) + 1
    assert data("correct 3 'I moved to Hull'")["state"] == "corrected"
    assert data("beliefs --about 'Where does Ada live?'")[0]["value"] == "Hull"
    assert data("retract 3")["state"] == "retracted"
    assert (data("reextract"), data("conflicts")) == ({"changed": 0}, [])
    assert data("status")["unread"] == 0


def test_a_conflict_is_listed_with_the_way_to_resolve_it(bethink):
    for city in ("Leeds", "York"):
        bethink(f"observe Ada hometown {city} --at 2025-01-01")
    listed = bethink("conflicts")
    assert listed.stdout == "Ada  hometown  2025-01-01  open  York (59%) [3] or Leeds (40%) [1]\n"
    assert "--kind resolution" in listed.stderr
    bethink("observe Ada hometown Leeds --kind resolution")
    assert (bethink("conflicts").stdout, "resolved" in bethink("conflicts --resolved").stdout) == (
        "",
        True,
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("observe Ada job", "value must be"),
        ("observe Ada job vet --certainty 7", "at most 1"),
        ("beliefs --as-of someday", "cannot be read as a time"),
        ("declare mood --half-life 0", "half-life"),
        ("merge Ada Bo", "No entity"),
        ("retract 9", "not found"),
    ],
)
def test_an_error_names_its_cause(bethink, line, cause):
    result = bethink(line)
    assert (result.exit_code, cause in result.stderr) == (1, True)

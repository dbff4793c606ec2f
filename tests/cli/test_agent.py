import json
import runpy
from pathlib import Path

from bethink import Memory


def test_a_procedure_is_added_found_shown_exported_and_added_again(bethink, tmp_path):
    steps = "--step 'Dump {db}' --step Upload --parameter db --precondition 'free_gb >= 5'"
    added = bethink(f"procedure add 'Back up' --description 'Copy the database away.' {steps}")
    assert added.stdout == "back-up@1  never run  [1] Copy the database away.\n"
    assert bethink("procedure find 'copy a database'").stdout == added.stdout
    assert (
        "Needs: free_gb >= 5.\n1. Dump {db}\n2. Upload" in bethink("procedure show back-up").stdout
    )
    file = Path(bethink(f"procedure export back-up '{tmp_path}'").stdout.strip())
    file.write_text(file.read_text().replace("Upload", "Upload twice"))
    assert bethink(f"procedure export back-up '{tmp_path}'").exit_code == 1
    assert bethink(f"procedure add '{file}'").stdout.startswith("back-up@2")
    bethink("procedure retire back-up --reason old")
    assert bethink("procedure list").stdout == ""
    assert json.loads(bethink("procedure approve back-up --json").stdout)["state"] == "active"
    for line in ("show nothing", "add nothing", "add x --step y"):
        result = bethink(f"procedure {line}")
        assert (result.exit_code, result.stderr[:6]) == (1, "error:")


def test_the_journal_is_listed_followed_back_and_resumed_from(bethink, path):
    with Memory(path, encoder=None) as memory:
        action = memory.journal.act("Timed it", actor="watcher", at="2025-03-03", outcome="slow")
        memory.journal.decide("Add a cache", actor="planner", at="2025-03-04", based_on=action)
    listed = bethink("journal yesterday --now 2025-03-05").stdout
    assert listed == "[2] 2025-03-04 planner (decision): Add a cache <- [1]\n"
    grounds = "[1] 2025-03-03 watcher (action, slow): Timed it\n"
    assert (
        bethink("journal --why 2").stdout
        == bethink("journal --except-actor planner").stdout
        == grounds
    )
    assert json.loads(bethink("resume --json").stdout)["message_ids"][0] == action.id


def test_the_example_agent_learns_resumes_reuses_and_stops_trusting(capsys, minilm):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/tidy_photos.py"), run_name="__main__")
    _, before, after = capsys.readouterr().out.split("<memory>")
    assert "Archive the photos from April" in before
    assert "Procedure archive-photos" in before
    assert "'photos.zip'" in before
    assert "not trusted, failed last time" in before
    assert "Procedure" not in after
    assert "The audit passes: True" in after

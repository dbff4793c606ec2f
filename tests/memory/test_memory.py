import subprocess
import sys

import pytest
from staging import ids

import bethink
from bethink import InputError, NotFoundError


def test_the_public_names_are_these():
    assert " ".join(bethink.__all__) == (
        "LLM Answer AsyncMemory Belief BethinkError Citation Completion ConflictError Context "
        "ContextLine Delta Encoder EncoderError Entity Event Hit InputError JournalEntry Key "
        "LLMError Memory Message NotFoundError Note Page Procedure Prompt Receipt ReplayError Run "
        "ScriptedLLM Status Step StoreError StoredMessage"
    )


def test_no_route_reaches_another_scope(memory):
    team1, team10 = memory.scoped("team1"), memory.scoped("team10")
    team1.add("My coach is Maelle", speaker="Corvin", id="own")
    alone = team1.search("coach")
    team10.add_many([{"text": "coach"}, {"text": "My coach is Dagny", "id": "foreign"}])

    assert team1.search("coach") == alone  # even the scores: no statistics are shared
    assert "Dagny" not in team1.recall("coach Dagny").text
    assert [each.id for each in team1.messages()] == ["own"]
    for ref in ("foreign", 2):
        for method in (team1.get, team1.retract, team1.forget, lambda id: team1.correct(id, "x")):
            with pytest.raises(NotFoundError):
                method(ref)
    for wildcard in ("default", "%", "team_", "team1%", "*"):
        assert memory.scoped(wildcard).search("coach") == []
    team1.erase()
    assert ids(team10.search("Dagny")) == ["foreign"]


@pytest.mark.parametrize("name", [None, "", " ", "a\nb", "x" * 201])
def test_a_missing_scope_never_means_everyone(memory, name):
    with pytest.raises(InputError, match="cannot name a scope"):
        memory.scoped(name)


def test_scopes_are_listed_in_pages_and_reading_makes_none(memory):
    for name in ("b", "Z", "é", "a"):
        with memory.scoped(name) as handle:
            handle.add("hello")
    memory.scoped("ghost").rebuild()
    first = memory.scopes(limit=3)
    rest = memory.scopes(limit=3, cursor=first.cursor)
    assert (first.items, rest.items, rest.cursor) == (["Z", "a", "b"], ["é"], None)


QUIET = """
import sys, threading

attempts = []
watched = ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto")
sys.addaudithook(lambda event, arguments: event in watched and attempts.append(event))

from bethink import Memory

with Memory() as memory:
    memory.add_many([{"text": "I prefer aisle seats"}, {"text": "Bins go out on Tuesday"}])
    context = memory.recall("Where do I sit on a plane?")
print("aisle" in context.text, context.notices, attempts, threading.active_count())
"""


def test_with_the_model_cached_nothing_connects_and_no_thread_is_left(minilm):
    result = subprocess.run(
        [sys.executable, "-c", QUIET], capture_output=True, text=True, check=True
    )
    assert (result.stdout, result.stderr) == ("True [] [] 1\n", "")


def test_what_no_hook_needs_is_not_loaded_at_the_start():
    script = "import sys; from bethink import Memory; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    late = {
        "bethink.extraction.reader",
        "bethink.memory.audit",
        "bethink.memory.erasure",
        "bethink.memory.inspection",
        "bethink.transfer.exporters",
        "bethink.transfer.importers",
        "dateutil",
        "json_repair",
        "markdown_it",
        "pydantic",
        "yaml",
    }
    assert late.intersection(loaded) == set()

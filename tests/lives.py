"""Build a scope with every kind of entry in it, and take snapshots of scopes to compare."""

import json

from bethink import Memory, ScriptedLLM

ODD = {"whole": 1.0, "big": 2**70, "7": -0.0, "tiny": 1e-7, "text": "日本\u2028\x85\x1a\ufeff"}


def live(store, scope="halcyon"):
    """Fill a scope with messages, revisions, declarations, journal entries and procedures."""
    found = {"message": 1, "quote": "Walnuts and me: hives", "entity": "Halcyon"}
    llm = ScriptedLLM({"claims": [{**found, "attribute": "allergic_to", "value": "walnuts"}]})
    with Memory(store, scope=scope, encoder=None, llm=llm) as memory:
        memory.add("Walnuts and me: hives", speaker="Halcyon", at="2024-12-01", id="nuts")
        memory.settle()
    with Memory(store, scope=scope, encoder=None) as memory:
        memory.add("I live in Leith", speaker="Halcyon", at="2025-01-01", id="leith", metadata=ODD)
        memory.add("I moved to Ghent", speaker="Halcyon", at="2025-09-01T10:00+02:00", id="ghent")
        memory.add("My bike is red", speaker="Halcyon", at="2025-09-02", id="bike")
        memory.add("My clinic is Zyxmoor House", speaker="Halcyon", at="2025-09-03", id="clinic")
        memory.add("I have a pony", speaker="Halcyon", at="2025-09-04", id="pony")
        memory.add("I visited Bruges yesterday", speaker="Hal", at="2025-09-05", id="bruges")
        memory.correct("bike", "My bike is green")
        memory.retract("pony")
        memory.merge("Hal", "Halcyon")
        memory.declare("shoe_size", half_life=9000.0, changes_with={"bike": 0.1})
        memory.trust("tool", 0.4)
        memory.observe("Halcyon", "shoe_size", 41, at="2025-09-06")
        action = memory.journal.act("Build the wheel", tool="make", arguments={"jobs": 2})
        memory.journal.decide("Keep make", based_on=memory.journal.result(action, "Built"))
        memory.procedures.save("moor", "Moor the boat", ["Slow down"], preconditions=["calm"])
        memory.procedures.compose("land", "Come ashore", ["moor"])
        memory.procedures.replay("land", lambda step: None, facts={"calm": True})
        memory.procedures.report("moor", "timeout", failed_step=1)
        memory.forget("clinic")
        memory.settle()


def seen(memory):
    """Return everything that a caller can read from a scope."""
    messages = memory.messages(limit=1000).items
    beliefs = memory.beliefs(as_of="2026-01-01", min_probability=0)
    return {
        "messages": messages,
        "beliefs": beliefs,
        "histories": [memory.history(each.entity, each.attribute) for each in beliefs],
        "known": [memory.beliefs(known_at=each.recorded_at) for each in messages[::3]],
        "events": memory.events(),
        "entities": memory.entities(),
        "journal": memory.journal.entries().items,
        "procedures": memory.procedures.all().items,
        "verification": memory.verify(),
    }


def records_in(path):
    """Return the records of a JSON Lines file."""
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def save(records, path):
    """Write records as JSON Lines, and return the path."""
    path.write_text("".join(json.dumps(each) + "\n" for each in records), encoding="utf-8")
    return path

"""Any sequence of the writing methods. BETHINK_TEST_EXAMPLES asks for a longer search."""

import inspect
import json
import os
import uuid
from contextlib import ExitStack, closing, suppress

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from lives import seen
from staging import HashEncoder, claim, claiming

from bethink import InputError, Memory, NotFoundError, ReplayError, ScriptedLLM
from bethink.memory.internal import do_local_work
from bethink.memory.journal import Journal
from bethink.memory.procedures import Procedures
from bethink.storage.db import schema
from bethink.storage.db.database import Database

NOT_WRITING = {
    *("ask", "backup", "belief", "beliefs", "close", "conflicts", "entities"),
    *(
        "estimate",
        "events",
        "get",
        "history",
        "messages",
        "notes",
        "proposals",
        "recall",
        "rejections",
    ),
    *("resume", "scoped", "scopes", "search", "status", "usage", "verify"),
    *("journal_entries", "journal_grounds"),
    *("procedures_all", "procedures_check", "procedures_export_skill", "procedures_find"),
    *("procedures_get", "procedures_runs", "procedures_versions"),
    "background",  # does what `settle` does, in threads, which no seed could repeat
}
SAID = [
    "I live in Leith.",
    "I moved to Ghent last week.",
    "Me too!",
    "Where do you live?",
    "Porto.",
    "Sorry, I meant Lille.",
    "I no longer live in Ghent.",
    "My email is hal@example.org.",
    "Call me Hal.",
    "My sister Ilka works at Norvane.",
    "She lives in Leith.",
    "I like tea, and I visited Bruges yesterday.",
    "我下周要去苏州",
]
PLACES = ["Leith", "Ghent", "Porto", "Lille"]
QUERY = "Where does Hal live, who works at Norvane, and how do we ship?"
NOW = "2040-01-01"
REFUSALS = (InputError, NotFoundError, ReplayError)

texts, places = st.sampled_from(SAID), st.sampled_from(PLACES)
people = st.sampled_from(["Hal", "Halcyon", "Ilka"])
pairs = st.lists(people, min_size=2, max_size=2, unique=True)
attributes = st.sampled_from(["lives_in", "email", "harbour"])
names = st.sampled_from(["ship", "moor", "land"])
roles = st.sampled_from(["user", "user", "user", "assistant", "tool", "system"])
days = st.sampled_from(["2024-03-01", "2025-01-01T10:00", "2025-01-01T10:05", "2025-09-01"])
outcomes = st.sampled_from(["success", "timeout"])
picks = st.integers(0, 30)
ids = st.sampled_from([None, None, "a", "b", "c"])
messages = st.fixed_dictionaries(
    {"text": texts, "speaker": people, "role": roles, "at": days, "id": ids}
)


def reading(prompt):
    lines = [each for each in json.loads(prompt.user)["messages"] if "number" in each]
    return claiming(
        *(
            claim(line["text"], "Hal", "harbour", place, message=line["number"])
            for line in lines
            for place in PLACES
            if place in line["text"]
        )
    )


def answers(memory):
    """What comes through the index that a process keeps."""
    return {
        "search": [(h.seq, h.text, round(h.score, 4)) for h in memory.search(QUERY, k=99, now=NOW)],
        "recall": memory.recall(QUERY, now=NOW).text,
        "past": memory.recall(QUERY, as_of="2025-02-01").text,
        "resume": memory.resume(now=NOW).text,
        "procedures": memory.procedures.find("ship"),
    }


class Life(RuleBasedStateMachine):
    """Each rule is named for its method. One process only reads, and others write, or it does."""

    def __init__(self, store, folder):
        super().__init__()
        self.store, self.scope, self.stack = store, uuid.uuid4().hex, ExitStack()
        self.file, self.skills = folder / f"{self.scope}.jsonl", folder / self.scope
        self.replica = self.stack.enter_context(self.opened(folder / "replica.db"))
        self.modelled = self.stack.enter_context(self.opened(store, llm=ScriptedLLM(reading)))
        self.memory = self.warm = self.stack.enter_context(self.opened(store))
        self.database = self.stack.enter_context(closing(Database(store)))
        self.moved, self.head = folder / "moved.db", None

    def opened(self, store, **more):
        return Memory(store, scope=self.scope, encoder=HashEncoder(), count_tokens=len, **more)

    def some(self, pick, **filters):
        """Counted from the newest, or one that is not there."""
        found = self.memory.messages(limit=1000, **filters).items
        return found[-1 - pick % len(found)].seq if found else 9999

    def derived(self):
        own = (schema.scopes, schema.usage, schema.jobs)
        tables = [t for t in schema.metadata.sorted_tables if "scope" in t.c and t not in own]
        with self.database.read(self.scope) as tx:
            return {
                table.name: set(tx.all(tx.select(table, *sorted({*table.c.keys()} - {"revision"}))))
                for table in tables
            }

    @initialize()
    def begin(self):
        for speaker, text in (("Halcyon", SAID[0]), ("Hal", SAID[2]), ("Ilka", SAID[1])):
            self.memory.add(text, speaker=speaker, at="2025-01-01T10:00")
        self.memory.journal.act("Upload the wheel", tool="twine", outcome="success")
        self.memory.procedures.save("ship", "Ship it", ["Upload"])

    @invariant()
    def the_chain_verifies_and_the_audit_passes(self):
        verification = self.warm.verify(self.head)
        assert verification.problem is None
        self.head = verification.head
        assert self.warm.audit().breaches == []
        self.warm.search(QUERY, wait=False)  # keeps its index, and leaves the jobs pending

    @rule()
    def the_warm_index_answers_as_a_fresh_one(self):
        warm = answers(self.warm)
        with self.opened(self.store) as fresh:
            assert warm == answers(fresh)

    @rule()
    def rebuild(self):
        self.the_warm_index_answers_as_a_fresh_one()
        assert not self.warm.settle().failed
        live = (self.derived(), answers(self.warm))
        self.memory.rebuild()
        assert (self.derived(), answers(self.warm)) == live

    def teardown(self):
        with self.stack:
            self.rebuild()

    @rule()
    def alternate_the_writer(self):
        self.memory = self.modelled if self.memory is self.warm else self.warm

    @rule(message=messages, place=st.none() | places)
    def add(self, message, place):
        claims = place and [{"entity": message["speaker"], "attribute": "harbour", "value": place}]
        with suppress(*REFUSALS):
            self.memory.add(**message, claims=claims)

    @rule(several=st.lists(messages, min_size=1, max_size=4))
    def add_many(self, several):
        with suppress(*REFUSALS):
            self.memory.add_many(several)

    @rule(several=st.lists(messages, min_size=1, max_size=4))
    def import_files(self, several):
        self.file.write_text("\n".join(map(json.dumps, several)))
        with suppress(*REFUSALS):
            self.memory.import_files(self.file)

    @rule(pick=picks, text=texts)
    def correct(self, pick, text):
        with suppress(*REFUSALS):
            self.memory.correct(self.some(pick), text)

    @rule(pick=picks)
    def retract(self, pick):
        with suppress(*REFUSALS):
            self.memory.retract(self.some(pick))

    @rule(several=st.lists(picks, min_size=1, max_size=2))
    def forget(self, several):
        with suppress(NotFoundError):
            self.memory.forget([self.some(pick) for pick in several])

    @rule(speaker=people, until=days)
    def forget_by_filters(self, **filters):
        self.memory.forget(**filters)
        assert not self.warm.messages(**filters).items

    @rule()
    def erase(self):
        self.memory.erase()
        assert not any(self.derived().values())
        self.replica.erase()
        self.head = None
        self.begin()

    @rule(
        entity=people,
        attribute=attributes,
        value=places,
        at=days,
        kind=st.sampled_from(["statement", "change", "ending", "correction", "resolution"]),
    )
    def observe(self, entity, attribute, value, **more):
        with suppress(*REFUSALS):
            self.memory.observe(entity, attribute, value, **more)

    @rule(
        attribute=attributes,
        several=st.booleans(),
        identifying=st.booleans(),
        half_life=st.sampled_from([None, 30.0]),
    )
    def declare(self, attribute, **settings):
        self.memory.declare(attribute, **settings)

    @rule(source=people | st.just("tool"), level=st.sampled_from([0.2, 0.9]))
    def trust(self, source, level):
        self.memory.trust(source, level)

    @rule(pair=pairs)
    def merge(self, pair):
        with suppress(NotFoundError):
            self.memory.merge(*pair)

    @rule(pair=pairs)
    def split(self, pair):
        with suppress(NotFoundError):
            self.memory.split(*pair)

    @rule(pick=picks, outcome=st.none() | outcomes)
    def journal_act(self, pick, outcome):
        with suppress(NotFoundError):
            self.memory.journal.act("Ship to Leith", outcome=outcome, based_on=self.some(pick))

    @rule(pick=picks, text=texts, outcome=outcomes)
    def journal_result(self, pick, text, outcome):
        with suppress(*REFUSALS):
            self.memory.journal.result(self.some(pick, kind="action"), text, outcome=outcome)

    @rule(pick=picks, replacing=st.booleans())
    def journal_decide(self, pick, replacing):
        old = self.some(pick, kind="decision") if replacing else None
        with suppress(*REFUSALS):
            self.memory.journal.decide("Ship from Ghent", based_on=self.some(pick), replaces=old)

    @rule(name=names, place=places)
    def procedures_save(self, name, place):
        self.memory.procedures.save(name, "Ship it", [f"Sail to {place}"])

    @rule(name=names, part=names, combine=st.sampled_from(["sequence", "fallback"]))
    def procedures_compose(self, name, part, combine):
        with suppress(*REFUSALS):
            self.memory.procedures.compose(name, "Ship all", ["ship", part], combine=combine)

    @rule(name=names, pick=picks)
    def procedures_learn(self, name, pick):
        with suppress(*REFUSALS):
            self.warm.procedures.learn(name, "As before", actions=self.some(pick, kind="action"))

    @rule(name=names)
    def procedures_approve(self, name):
        with suppress(*REFUSALS):
            self.memory.procedures.approve(name)

    @rule(name=names)
    def procedures_retire(self, name):
        with suppress(*REFUSALS):
            self.memory.procedures.retire(name)

    @rule(name=names, works=st.booleans())
    def procedures_replay(self, name, works):
        with suppress(*REFUSALS):
            self.memory.procedures.replay(name, lambda step: works)

    @rule(name=names, outcome=outcomes)
    def procedures_report(self, name, outcome):
        with suppress(*REFUSALS):
            self.memory.procedures.report(name, outcome)

    @rule(name=names)
    def procedures_import_skills(self, name):
        """Those of an earlier export too, which may since have been changed or forgotten."""
        with suppress(*REFUSALS):
            self.memory.procedures.export_skill(name, self.skills, overwrite=True)
        with suppress(*REFUSALS):
            self.memory.procedures.import_skills(self.skills)

    @rule(limit=st.sampled_from([None, 1, 2]))
    def settle(self, limit):
        self.memory.settle() if limit is None else do_local_work(self.memory, limit)

    @rule()
    def retry(self):
        assert not self.memory.retry().pending

    @rule()
    def reextract(self):
        self.memory.reextract()

    @rule()
    def reembed(self):
        self.memory.reembed()

    @rule()
    def enrich(self):
        assert not self.modelled.enrich().awaiting_llm

    @rule()
    def audit(self):
        assert self.memory.audit(repair=True).operations == 0

    @rule()
    def move(self):
        """To the copy that earlier moves made, unless the scope has been erased since."""
        self.warm.settle()
        with self.opened(self.moved) as copy:
            if self.scope in self.memory.move(self.moved).refused:
                assert not copy.verify(self.head)
                copy.erase()
                self.memory.move(self.moved)
            assert (seen(copy), answers(copy)) == (seen(self.warm), answers(self.warm))

    @rule(in_place=st.booleans())
    def export(self, in_place):
        """And restore: onto a replica that has the last export, or onto the erased scope."""
        self.warm.settle()
        before = (seen(self.warm), answers(self.warm))
        self.memory.export(self.file, overwrite=True)
        if in_place:
            self.memory.erase()
        (self.memory if in_place else self.replica).import_files(self.file)
        restored = self.warm if in_place else self.replica
        assert (seen(restored), answers(restored)) == before


def test_after_any_writes_what_is_derived_equals_a_rebuild(store, tmp_path):
    asked = os.environ.get("BETHINK_TEST_EXAMPLES")
    phases = [Phase.generate]  # shrinking takes minutes, and the steps are printed without it
    run_state_machine_as_test(
        lambda: Life(store, tmp_path),
        settings=settings(max_examples=int(asked or 3), stateful_step_count=20, phases=phases),
    )


def test_every_public_method_has_a_rule_or_is_known_to_write_nothing():
    methods = {
        prefix + name
        for prefix, owner in (("", Memory), ("journal_", Journal), ("procedures_", Procedures))
        for name, _ in inspect.getmembers(owner, inspect.isfunction)
        if not name.startswith("_")
    }
    ruled = {name for name, each in vars(Life).items() if hasattr(each, "hypothesis_stateful_rule")}
    assert methods - ruled == NOT_WRITING

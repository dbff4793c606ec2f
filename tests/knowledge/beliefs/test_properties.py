from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import Engine, event
from staging import sql

from bethink import Memory

START = datetime(2022, 1, 1, tzinfo=UTC)
END = START + timedelta(days=500)
ATTRIBUTES = ["lives_in", "employer", "likes", "dislikes", "pets"]

claims = st.lists(
    st.fixed_dictionaries(
        {
            "attribute": st.sampled_from(ATTRIBUTES),
            "value": st.sampled_from(["oak", "oak labs", "elm"]),
            "at": st.sampled_from([1, 20, 3000, 60_000]).flatmap(
                lambda step: st.integers(0, 11).map(lambda n: START + timedelta(minutes=n * step))
            ),
            "kind": st.sampled_from(["statement"] * 3 + ["change", "ending", "correction"]),
            "role": st.sampled_from(["user", "user", "tool"]),
            "certainty": st.sampled_from([0.3, 0.7, 1.0, 1.0]),
            "session": st.sampled_from([None, "a", "b"]),
        }
    ),
    min_size=1,
    max_size=10,
    unique_by=lambda claim: claim["at"],
)
quick = settings(max_examples=30)


def filled(observations, store=":memory:"):
    memory = Memory(store, encoder=None)
    for each in observations:
        memory.observe("Ada", **each)
    return memory


def snapshot(memory, as_of=END):
    found = memory.beliefs(as_of=as_of, min_probability=0)
    return {(b.attribute, b.value): (b.distribution, b.entropy, b.since, b.rivals) for b in found}


@quick
@given(claims)
def test_distributions_sum_to_one_and_without_evidence_their_entropy_only_rises(observations):
    with filled(observations) as memory:
        deltas = [delta for name in ATTRIBUTES for delta in memory.history("Ada", name)]
        found = [each for delta in deltas for each in (delta.prior, delta.posterior)]
        for distribution in found + [each[0] for each in snapshot(memory).values()]:
            assert sum(distribution.values()) == pytest.approx(1)
            assert min(distribution.values()) >= 0
        times = (END + timedelta(days=days) for days in (0, 1, 100, 3000, 90_000))
        for earlier, later in pairwise(snapshot(memory, as_of) for as_of in times):
            assert all(later[key][1] >= earlier[key][1] - 1e-9 for key in earlier)


@quick
@given(claims.flatmap(lambda some: st.tuples(st.just(some), st.permutations(some))))
def test_the_order_of_arrival_changes_nothing(orders):
    with filled(orders[0]) as first, filled(orders[1]) as second:
        assert snapshot(first) == snapshot(second)


@quick
@given(claims, st.data())
def test_a_rebuild_gives_the_same_beliefs(observations, data):
    with filled(observations) as memory:
        memory.add("I moved to Elm and I adore oak", speaker="Ada", at=START + timedelta(days=9))
        for method in (memory.retract, memory.forget):
            method(data.draw(st.sampled_from([each.id for each in memory.messages()])))
        live = (snapshot(memory), memory.events(), memory.entities(), memory.verify().head)
        memory.rebuild()
        assert (snapshot(memory), memory.events(), memory.entities(), memory.verify().head) == live


def test_forgetting_every_claim_leaves_no_derived_row(store):
    observations = [
        {"attribute": "zyx", "value": v, "at": f"202{n}-01-01"} for n, v in enumerate("aab")
    ]
    with filled(observations, store) as memory:
        assert len(sql(store, "SELECT * FROM bethink_paces")) == 1
        memory.forget([each.id for each in memory.messages()])
    for table in ("paces", "claims", "mentions"):
        assert sql(store, f"SELECT * FROM bethink_{table}") == []


def test_the_work_of_adding_a_claim_does_not_grow_with_the_other_beliefs(path):
    """Counted in the steps of SQLite's virtual machine, which no clock disturbs."""
    steps = []

    def count(connection):
        connection.connection.driver_connection.set_progress_handler(lambda: steps.append(1), 1)

    def work(round, others):
        for n in range(others):
            memory.observe("Ada", "likes", f"r{round}n{n}x")
            memory.observe(f"Zed{round}n{n}", "employer", f"Acme{n}")
        memory.settle()
        steps.clear()
        memory.observe("Ada", "likes", f"chess {round}")
        memory.observe(f"Bo{round}", "employer", "Acme1")
        memory.add(f"I speak Thai and I work at Firm{round}.", speaker="Ada")
        assert memory.belief("Ada", "speaks").value == "Thai"
        return len(steps)

    event.listen(Engine, "begin", count)
    try:
        with Memory(path, encoder=None) as memory:
            few, many = work(0, 5), work(1, 400)
            assert len(memory.beliefs()) > 800
    finally:
        event.remove(Engine, "begin", count)
    assert many < 1.3 * few

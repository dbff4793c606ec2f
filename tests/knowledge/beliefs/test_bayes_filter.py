import math
from datetime import UTC, datetime

import pytest


def value(memory, attribute="lives_in", **when):
    belief = memory.belief("Ada", attribute, **when)
    return belief and belief.value


def test_a_claim_moves_the_belief_by_the_closed_form(memory):
    delta = memory.observe("Ada", "lives_in", "Leeds", at="2025-01-01T00:00", certainty=0.6)
    assert delta.prior == pytest.approx({"(other)": 0.8, "Leeds": 0.2})
    assert delta.posterior == pytest.approx({"Leeds": 0.68, "(other)": 0.32})
    assert delta.surprise == pytest.approx(-math.log2(0.2))
    belief = memory.belief("ada", "Lives in", as_of="2025-01-01T00:00")
    assert (belief.entity, belief.attribute, belief.value) == ("Ada", "lives_in", "Leeds")
    assert belief.distribution == delta.posterior
    assert memory.history("Ada", "lives_in") == [delta]
    assert memory.get(belief.evidence[0].seq).text == "Ada lives in: Leeds"


def test_agreement_surprises_less_than_news_and_news_less_than_a_contradiction(memory):
    news, agreement, contradiction = (
        memory.observe("Ada", "lives_in", city, at=f"2025-01-0{day}").surprise
        for day, city in enumerate(["Leeds", "Leeds", "York"], 1)
    )
    assert agreement < 0.2 < news < 4 < contradiction


def test_a_claim_counts_for_the_lesser_of_trust_and_certainty(memory):
    def reliability(**source):
        return memory.observe("Ada", "mood", "calm", **source).reliability

    assert [reliability(), reliability(certainty=0.7), reliability(role="tool")] == [0.97, 0.7, 0.6]
    memory.trust("crm", 0.9)
    assert reliability(role="tool", speaker="CRM") == 0.9
    assert reliability(role="tool", speaker="user") == 0.6


def test_repeats_in_one_session_count_once(memory):
    for _ in range(4):
        again = memory.observe("Ada", "job", "vet", role="tool", session="s", at="2025-01-01T00:00")
    assert (again.kind, again.prior, again.surprise) == ("repeat", again.posterior, 0)
    assert memory.belief("Ada", "job", as_of="2025-01-01T00:00").probability == pytest.approx(0.68)
    other = memory.observe("Ada", "job", "vet", role="tool", session="t", at="2025-01-01T00:00")
    assert other.posterior["vet"] > 0.9


def test_a_source_that_returns_to_its_first_value_counts_again(memory):
    for month, city in enumerate(["Leeds", "York", "Leeds"], 1):
        memory.observe("Ada", "lives_in", city, session="only", at=f"2025-0{2 * month}-01")
    assert value(memory, as_of="2025-07-01") == "Leeds"


def test_a_change_starts_afresh_however_often_the_old_value_was_stated(memory):
    for day in range(1, 9):
        memory.observe("Ada", "lives_in", "Leeds", at=f"2025-01-0{day}")
    delta = memory.observe("Ada", "lives_in", "York", at="2025-01-10", kind="change")
    assert delta.posterior["York"] > 0.96
    assert (value(memory, as_of="2025-01-09"), value(memory, as_of="2025-01-10")) == (
        "Leeds",
        "York",
    )
    assert memory.conflicts(resolved=True) == []


def test_an_ending_closes_a_value_and_revives_no_earlier_one(memory):
    memory.observe("Ada", "employer", "Acme", at="2023-01-01")
    memory.observe("Ada", "employer", "Globex", at="2024-01-01")
    memory.observe("Ada", "employer", None, at="2025-01-01", kind="ending")
    assert value(memory, "employer", as_of="2024-06-01") == "Globex"
    assert value(memory, "employer") is None


def test_a_correction_means_that_the_old_value_was_never_true(memory):
    memory.observe("Ada", "lives_in", "Bath", at="2020-01-01")
    memory.observe("Ada", "lives_in", "Leeds", at="2025-01-01", kind="change")
    memory.observe("Ada", "lives_in", "Leicester", at="2025-02-01", kind="correction")
    assert [value(memory, as_of=day) for day in ("2024-01-01", "2025-01-15")] == [
        "Bath",
        "Leicester",
    ]
    kinds = [(delta.value, delta.kind) for delta in memory.history("Ada", "lives_in")]
    assert kinds == [("Bath", "statement"), ("Leeds", "retracted"), ("Leicester", "change")]


def test_each_of_several_values_has_a_belief_of_its_own(memory):
    for pet in ("a cat", "tortoise", "Cats"):
        memory.observe("Ada", "pets", pet, session=pet)
    memory.observe("Ada", "pets", "gecko", kind="correction", replaces="tortoise")
    held = memory.beliefs("Ada")
    assert [(each.value, len(each.evidence)) for each in held] == [("a cat", 2), ("gecko", 1)]
    assert all(each.probability > 0.95 and not each.rivals for each in held)


def test_values_that_differ_only_by_a_sign_stay_apart(memory):
    for language in ("C", "C++", "C#"):
        memory.observe("Ada", "uses", language)
    memory.observe("Ada", "uses", "C", kind="ending")
    assert {each.value for each in memory.beliefs()} == {"C++", "C#"}


def test_rivals_are_a_conflict_until_it_is_resolved(memory):
    memory.observe("Ada", "birthday", "3 May", at="2025-01-01")
    memory.observe("Ada", "birthday", "5 March", at="2025-03-01")
    [conflict] = memory.conflicts()
    assert [each.value for each in conflict.beliefs] == ["5 March", "3 May"]
    assert (conflict.resolved_by, memory.belief("Ada", "birthday").rivals) == (None, ["3 May"])
    delta = memory.observe("Ada", "birthday", "3 May", at="2025-04-01", kind="resolution")
    assert memory.conflicts() == []
    assert [each.resolved_by for each in memory.conflicts(resolved=True)] == [delta]
    assert len(memory.conflicts(as_of="2025-03-15")) == 1


def test_a_firm_claim_that_loses_is_still_shown_as_a_conflict(memory):
    for day in range(1, 9):
        memory.observe("Ada", "hometown", "Cork", at=f"2025-01-0{day}")
    memory.observe("Ada", "hometown", "Bray", at="2025-02-01")
    assert memory.belief("Ada", "hometown").rivals == ["Bray"]


def test_a_birthday_never_fades_and_a_job_does(memory):
    for attribute in ("birthday", "employer"):
        memory.observe("Ada", attribute, "x", at="2000-01-01")
    assert [each.attribute for each in memory.beliefs(as_of="2025-01-01")] == ["birthday"]
    assert memory.belief("Ada", "employer", as_of="2025-01-01").probability < 0.1


def test_a_move_lowers_confidence_in_the_employer(memory):
    for name in ("Ada", "Bo"):
        memory.observe(name, "employer", "Acme", at="2024-01-01")
        memory.observe(name, "lives_in", "Leeds", at="2024-01-01")
    memory.observe("Ada", "lives_in", "Oslo", at="2024-06-01", kind="change")
    moved, stayed = (memory.belief(n, "employer", as_of="2024-07-01") for n in ("Ada", "Bo"))
    assert 0.7 < moved.probability / stayed.probability < 0.85
    coupled = memory.history("Ada", "employer")[-1]
    assert (coupled.kind, coupled.evidence.quote) == ("coupled", "Ada lives in: now Oslo")


def test_a_job_that_was_stated_along_with_the_move_is_not_weakened(memory):
    memory.observe("Ada", "lives_in", "Leeds", at="2024-01-01")
    memory.observe("Ada", "employer", "Acme", at="2024-05-25")
    memory.observe("Ada", "lives_in", "Oslo", at="2024-06-01", kind="change")
    assert [each.kind for each in memory.history("Ada", "employer")] == ["statement"]


def test_as_of_is_what_was_true_and_known_at_is_what_was_believed(memory):
    first = memory.add("I live in Leeds", speaker="Ada", at="2025-01-01")
    before_the_news = datetime.now(UTC)
    believed = memory.belief("Ada", "lives_in", as_of=before_the_news)
    memory.add("I moved to York", speaker="Ada", at="2025-03-01")
    memory.correct(first.id, "I live in Leith")
    assert memory.belief("Ada", "lives_in", known_at=before_the_news) == believed
    assert [value(memory, as_of=day) for day in ("2025-02-01", "2025-04-01")] == ["Leith", "York"]
    assert value(memory, as_of="2025-04-01", known_at=before_the_news) == "Leeds"
    assert memory.beliefs(known_at="2020-01-01") == []


def test_a_time_in_the_future_weighs_as_the_time_of_recording(memory):
    memory.observe("Ada", "lives_in", "Leeds", at="2999-01-01")
    memory.observe("Ada", "lives_in", "York", kind="change")
    assert value(memory, as_of="3000-01-01") == "York"


def test_an_observation_is_retracted_and_forgotten_like_any_message(memory):
    cited = [memory.observe("Ada", "pets", pet).evidence.seq for pet in ("cat", "dog", "newt")]
    memory.retract(cited[0])
    memory.forget(cited[1])
    assert [each.value for each in memory.beliefs()] == ["newt"]
    assert memory.verify()


def test_a_correction_spares_an_earlier_period_of_the_same_value(memory):
    for year, city in ((2020, "Leeds"), (2022, "York"), (2024, "Leeds")):
        memory.observe("Ada", "lives_in", city, at=f"{year}-01-01", kind="change")
    memory.observe("Ada", "lives_in", "Hull", at="2024-01-02", kind="correction", replaces="Leeds")
    held = [value(memory, as_of=f"{year}-01-01") for year in (2021, 2023, 2025)]
    assert held == ["Leeds", "York", "Hull"]


def test_a_weak_source_can_take_back_its_own_claim_and_not_a_firm_one(memory):
    memory.observe("Ada", "job", "vet", role="tool")
    memory.observe("Ada", "job", "cook", role="tool", kind="correction")
    assert value(memory, "job") == "cook"
    memory.observe("Ada", "lives_in", "Leeds")
    for attribute in ("job", "lives_in"):
        memory.observe("Ada", attribute, None, role="tool", kind="ending")
    assert (value(memory, "job"), value(memory)) == (None, "Leeds")


def test_a_session_that_lasts_for_years_still_confirms(memory):
    for year in range(2010, 2026, 5):
        memory.observe("Ada", "employer", "Acme", session="main", at=f"{year}-01-01")
    assert memory.belief("Ada", "employer", as_of="2025-01-02").probability > 0.9


def test_known_at_does_not_depend_on_whether_anything_had_read_the_store(memory):
    said = memory.add("I live in Leeds", speaker="Ada")
    then = datetime.now(UTC)
    memory.retract(said.id)
    assert (value(memory), value(memory, known_at=then)) == (None, "Leeds")

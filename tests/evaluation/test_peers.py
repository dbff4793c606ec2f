"""The parts of the benchmark against other memory systems that run without installing them."""

from datetime import UTC, datetime
from xml.etree import ElementTree

import pytest
from evaluation.fakes import locomo, save_records
from staging import HashEncoder

from benchmarks.peers import hosting, peers, publishing, systems, tables
from benchmarks.peers.completeness import Runs
from benchmarks.peers.contests import BUDGETS, CONTESTS, Contest
from benchmarks.peers.packing import Passages
from benchmarks.peers.speed import TIMED, Seconds
from bethink import Message
from bethink.evaluation.files import RecordLog
from bethink.evaluation.systems import SystemFactory

PAGE = "Before\n<!-- make bench -->\nold\n<!-- end of make bench -->\nAfter\n"


def make_message(text, day=1, role="user"):
    at = datetime(2023, 5, day, tzinfo=UTC)
    return Message(text, speaker="Ana", role=role, session=str(day), at=at)


def words(text):
    return len(text.split())


def outcomes(asked, **complete):
    return {
        name: {budget: [True] * count + [False] * (asked - count) for budget in BUDGETS}
        for name, count in complete.items()
    }


@pytest.fixture
def docs(tmp_path):
    (tmp_path / "images").mkdir()
    (tmp_path / "benchmarks.md").write_text(PAGE)
    return tmp_path


def test_an_item_keeps_to_its_size_and_to_adjacent_messages_of_users():
    messages = [
        make_message("One."),
        make_message("Two."),
        make_message("Three."),
        make_message("Noise.", role="assistant"),
    ]
    items = Passages(
        [*messages, make_message("Four."), make_message("Five.", day=2)], words=2
    ).items()
    assert [item["text"] for item in items] == [
        "[1 May 2023] Ana: One.\nAna: Two.",
        "[1 May 2023] Ana: Three.",
        "[1 May 2023] Ana: Four.",
        "[2 May 2023] Ana: Five.",
    ]


def test_a_context_is_in_time_order_and_has_each_date_and_item_once():
    passages = Passages(
        [make_message("One."), make_message("Two."), make_message("Three.", day=2)], words=0
    )
    context = passages.packed([2, 1, 1, 0], 12, words)
    assert context == "1 May 2023\nAna: One.\nAna: Two.\n2 May 2023\nAna: Three."


def test_an_item_that_does_not_fit_leaves_its_room_to_a_later_one():
    passages = Passages(
        [make_message("This one is far too long."), make_message("Short.")], words=0
    )
    assert passages.packed([0, 1], 5, words) == "1 May 2023\nAna: Short."
    assert passages.packed([0, 1], 4, words) == ""


def test_bm25_gives_a_tight_budget_to_the_session_that_matches(run, out, tmp_path):
    record = locomo()
    record["conversation"]["session_2"][0]["text"] += " I play it all day." * 5
    asked = [("Who plays?", "D2:1"), ("Whose cats?", "D1:1"), ("Whose cats?", "D2:1")]
    record["qa"] = [
        {"question": text, "answer": "so", "category": 4, "evidence": [id]} for text, id in asked
    ]
    options = {"arms": ["none"], "systems": [systems.factory("bm25")], "budgets": [60]}
    run(file=save_records(tmp_path / "tight.json", record), retrieval_only=True, **options)
    records = RecordLog(out / "records.jsonl")
    assert [each.evidence_complete for each in records] == [True, True, False]


def test_only_systems_that_finished_every_history_are_compared(tmp_path):
    save_records(tmp_path / "locomo.json", locomo("conv-a"), locomo("conv-b"))
    histories = Contest("Two", "locomo", 2).histories(tmp_path)
    runs = Runs(tmp_path / "runs")
    for system, own in {"bm25": histories, "chunk_rag": histories[:1]}.items():
        for history in own:
            runs.run(system, history, tmp_path, HashEncoder(dimensions=256))
    assert runs.outcomes(["bm25", "chunk_rag"], histories) == outcomes(4, bm25=4)
    runs.discard("bm25")
    assert runs.outcomes(["bm25"], histories) == {}


def test_every_system_has_a_title_and_a_factory():
    names = {*TIMED, *(system for each in CONTESTS for system in each.systems)}
    assert names == systems.TITLES.keys()
    assert all(callable(SystemFactory.from_name(systems.factory(name)).make) for name in names)


def test_a_peer_gets_no_key_or_endpoint_of_the_user(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_API_KEY", "HF_TOKEN", "HOME"):
        monkeypatch.setenv(name, "the user's")
    assert "the user's" not in hosting.variables(peers.MEM0, "elsewhere").values()


def test_a_table_counts_few_questions_and_marks_whoever_is_best():
    few = tables.of_completeness("Few", outcomes(10, bethink=6, bm25=7)).splitlines()
    assert few[0].startswith("| Few, of 10 questions | 250 |")
    assert few[2:] == ["| bethink |" + " 6 |" * 5, "| BM25 |" + " **7** |" * 5]
    assert "| BM25 | **35.5** |" in tables.of_completeness("Many", outcomes(200, bm25=71))


def test_finished_results_replace_the_tables_and_the_chart(docs):
    found = {Contest("Few", "locomo", 1, ("bethink", "mem0")): outcomes(3, bethink=2, mem0=1)}
    publishing.publish(docs, found, {"bethink": Seconds(2, 0.01), "mem0": Seconds(9, 0.005)})
    page = (docs / "benchmarks.md").read_text()
    assert page.startswith("Before\n<!-- make bench -->\n\n| Few")
    assert page.endswith("| mem0 | 4.5 | 0.5 |\n\n<!-- end of make bench -->\nAfter\n")
    assert "mem0" in ElementTree.parse(docs / "images" / "peers.svg").getroot().itertext()


def test_a_missing_row_leaves_the_docs_as_they_are(docs):
    found = {Contest("Few", "locomo", 1, ("bethink", "mem0")): outcomes(3, bethink=2)}
    assert "unchanged" in publishing.publish(docs, found, {"bethink": Seconds(2, 0.01)})
    assert (docs / "benchmarks.md").read_text() == PAGE

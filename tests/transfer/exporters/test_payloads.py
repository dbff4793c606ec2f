import math
import subprocess
import sys

import pytest

from bethink.knowledge.procedures.definition import hash_content
from bethink.transfer.exporters.payloads import find_payload_problem

MESSAGE = {
    "text": "Hello",
    "id": "a",
    "speaker": "Ada",
    "role": "user",
    "actor": "Ada",
    "session": "s",
    "at": "2025-01-01T00:00:00+00:00",
    "metadata": {},
}
CONTENT = {"name": "moor", "description": "Moor the boat", "preconditions": []}


def extraction(**changes):
    claim = {"entity": "Ada", "attribute": "lives_in", "value": "Ghent"}
    return "extraction", {"extractor": "llm", "claims": [claim | changes]}


def procedure(content, hash=None):
    details = {"content": content, "hash": hash or hash_content(content), "version": 1}
    return "message", MESSAGE | {"kind": "procedure", "details": details}


@pytest.mark.parametrize(
    "entry",
    [
        extraction(certainty=1, kind="ending", days=["2025-01-01", "2025-01-07"]),
        procedure(CONTENT | {"steps": [{"text": "Slow down", "tool": "helm"}]}),
        ("extraction", {"extractor": "llm", "rejected": [{"reason": "ungrounded", "any": None}]}),
        ("declaration", {"name": "born", "half_life": None}),
        ("message", MESSAGE | {"metadata": {"a": math.nan}, "details": {"links": {"part": [1]}}}),
    ],
)
def test_a_payload_that_bethink_writes_is_accepted(entry):
    assert find_payload_problem(*entry) is None


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        (("correction", []), "not a JSON object"),
        (("correction", {}), "'text' is missing"),
        (("retraction", {"expired": 1}), "'expired' has an invalid value"),
        (("message", MESSAGE | {"at": "2025-01-01T00:00:00"}), "'at' has an invalid value"),
        (("declaration", {"name": "born", "half_life": math.inf}), "'half_life' has an invalid"),
        (("declaration", {"name": "born", "half_life": 10**400}), "'half_life' has an invalid"),
        (("forgetting", {"destroyed": [True], "tombstones": {}}), "'destroyed.0' has an invalid"),
        (extraction(mood="glad"), "'claims.0.mood' is unknown"),
        (extraction(certainty="1"), "'claims.0.certainty' has an invalid value"),
        (extraction(certainty=math.nan), "'claims.0.certainty' has an invalid value"),
        (extraction(days=None), "'claims.0.days' has an invalid value"),
        (procedure({"name": "a", "description": "b"}), "content.preconditions' is missing"),
        (procedure(CONTENT | {"steps": [{"text": "Go", "tool": None}]}), "steps.0.tool' has an"),
        (procedure(CONTENT, hash="0" * 64), "'details.hash' does not match"),
    ],
)
def test_the_problem_names_the_field(entry, problem):
    assert problem in find_payload_problem(*entry)


def test_the_problem_never_quotes_a_value():
    assert "Zyxmoor" not in find_payload_problem("message", MESSAGE | {"at": "Zyxmoor"})


def test_pydantic_is_loaded_only_when_a_ledger_is_checked(tmp_path):
    script = """
import sys
from bethink import Memory

with Memory("memory.db", encoder=None) as memory:
    memory.add("I live in Ghent")
    memory.recall("Where do I live?")
    memory.import_files("chat.jsonl")
    memory.backup("copy.db")
    print("pydantic" in sys.modules)
    memory.export("export.jsonl")
    print("pydantic" in sys.modules)
"""
    (tmp_path / "chat.jsonl").write_text('{"text": "Hello"}\n')
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.split() == ["False", "True"]

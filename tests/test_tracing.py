import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from bethink import Memory, NotFoundError


@pytest.fixture
def exporter(monkeypatch):
    """OpenTelemetry lets a process set its provider only once."""
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter


def test_spans_nest_in_the_hosts_and_hold_no_text(exporter):
    with (
        Memory(":memory:", scope="zyxmoor", encoder=None) as memory,
        trace.get_tracer("host").start_as_current_span("turn") as turn,
    ):
        memory.add("My clinic is Zyxmoor House", speaker="Zyxmoor", metadata={"zyxmoor": 1})
        context = memory.recall("Zyxmoor clinic", budget=300)
        memory.journal.act("Phone Zyxmoor")
        with pytest.raises(NotFoundError):
            memory.get("zyxmoor")
    *spans, _ = exporter.get_finished_spans()
    names = ["bethink.add", "bethink.recall", "bethink.journal.act", "bethink.get"]
    assert [span.name for span in spans] == names
    assert {span.parent.span_id for span in spans} == {turn.get_span_context().span_id}
    assert spans[1].attributes["bethink.tokens"] == context.tokens
    assert dict(spans[3].attributes) == {"error.type": "NotFoundError"}
    assert "zyxmoor" not in "".join(span.to_json() for span in spans).lower()


def test_a_program_that_does_not_trace_loads_none_of_it():
    script = (
        "import sys, bethink; bethink.Memory(':memory:', encoder=None).add('Hello');"
        "print('opentelemetry' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"

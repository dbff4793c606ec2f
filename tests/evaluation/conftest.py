import sys
import textwrap

import pytest
from evaluation.fakes import locomo, model, save_records
from staging import HashEncoder

from bethink.evaluation.plan import EvalOptions
from bethink.evaluation.runner import evaluate


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def file(tmp_path):
    return save_records(tmp_path / "locomo.json", locomo())


@pytest.fixture
def quick_bootstrap(monkeypatch):
    """Resample less, for tests of whole runs. The intervals themselves are tested apart."""
    monkeypatch.setattr("bethink.evaluation.scores._BOOTSTRAP_RESAMPLES", 20)


@pytest.fixture
def run(file, out, quick_bootstrap):
    """Evaluate a tiny LoCoMo file with fake models. Keywords override the options."""

    def run(**options):
        defaults = {"file": file, "out": out, "encoder": HashEncoder(dimensions=256)}
        if not options.get("retrieval_only"):
            defaults |= {"llm": model("reader"), "judge": model("judge")}
        return evaluate(EvalOptions(**defaults | options))

    return run


@pytest.fixture
def custom_system(tmp_path):
    """Write a user's system into the working folder. By default it recalls every message."""

    def write(overrides=""):
        source = """
            seen = []

            class CustomSystem:
                def __init__(self, setting):
                    self.setting = setting
                    seen.append(setting)

                def add_many(self, messages):
                    self.messages = messages
                    seen.append(messages)

                def recall(self, query, budget, now):
                    seen.append((query, budget, now))
                    return " ".join(message.text for message in self.messages)
        """
        body = textwrap.indent(textwrap.dedent(overrides), "    ")
        (tmp_path / "custom.py").write_text(f"{textwrap.dedent(source)}\n{body}", encoding="utf-8")
        sys.modules.pop("custom", None)
        return {"arms": ["none"], "systems": ["custom:CustomSystem"]}

    yield write
    sys.modules.pop("custom", None)

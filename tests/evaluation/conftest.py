import sys
import textwrap

import pytest
from evaluation.staged import locomo, model, saved
from staging import HashEncoder

from bethink.evaluation.plan import Options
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
    return saved(tmp_path / "locomo.json", locomo())


@pytest.fixture
def run(file, out):
    def run(**options):
        usual = {"file": file, "out": out, "encoder": HashEncoder(dimensions=256)}
        if not options.get("retrieval_only"):
            usual |= {"llm": model("reader"), "judge": model("judge")}
        return evaluate(Options(**usual | options))

    return run


@pytest.fixture
def guest(tmp_path):
    """Writes a system into the working folder. It recalls all it was told, unless overridden."""

    def write(overrides=""):
        source = """
            seen = []

            class Guest:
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
        (tmp_path / "guest.py").write_text(f"{textwrap.dedent(source)}\n{body}", encoding="utf-8")
        sys.modules.pop("guest", None)
        return {"arms": ["none"], "systems": ["guest:Guest"]}

    yield write
    sys.modules.pop("guest", None)

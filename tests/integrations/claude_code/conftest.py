import json
import os
import subprocess
import sys
import uuid
from contextlib import chdir
from unittest.mock import patch

import pytest
from staging import hook_in_process

from bethink import Memory
from bethink.integrations.claude_code import install
from bethink.transfer.agent_logs.projects import project_scope


class Claude:
    """Runs the installed hooks as Claude Code does: without a shell, with the payload on stdin."""

    def __init__(self, project, store):
        self.project, self.store = project, str(store)
        self.install()

    def install(self, *, store=None, encoder="none"):
        self.store = store or self.store
        path = install.settings_path(local=False)
        install.install_hooks(path, install.hook_command(store=self.store, encoder=encoder))
        self.hooks = json.loads(path.read_text())["hooks"]

    def command(self, event, *, settling=False):
        [group] = self.hooks[event]
        handler = group["hooks"][settling]
        return [handler["command"], *handler["args"]]

    def payload(self, event, **fields):
        common = {
            "session_id": "session-1",
            "transcript_path": str(self.project / "absent.jsonl"),
            "cwd": str(self.project),
            "permission_mode": "default",
            "prompt_id": str(uuid.uuid4()),
            "hook_event_name": event,
        }
        return {name: value for name, value in (common | fields).items() if value is not None}

    def run(self, event, sent, *, settling=False):
        """Run a hook, check its exit status and the form of its output, and return its context."""
        process = subprocess.run(
            self.command(event, settling=settling),
            input=sent,
            capture_output=True,
            cwd=self.project,
            env=os.environ | {"CLAUDE_PROJECT_DIR": str(self.project)},
            timeout=40,
        )
        assert (process.returncode, process.stderr) == (0, b"")
        if not process.stdout:
            return None
        printed = json.loads(process.stdout)
        context = printed["hookSpecificOutput"]["additionalContext"]
        expected = {"hookEventName": event, "additionalContext": context}
        assert printed == {"hookSpecificOutput": expected}
        assert context.startswith("<memory>\n")
        assert context.endswith("\n</memory>")
        assert len(context.encode("utf-16-le")) // 2 < 10_000
        return context

    def fire(self, event, *, settling=False, **fields):
        sent = json.dumps(self.payload(event, **fields), ensure_ascii=False)
        return self.run(event, sent.encode(errors="backslashreplace"), settling=settling)

    def prompt(self, text, **fields):
        return self.fire("UserPromptSubmit", prompt=text, **fields)

    def in_process(self):
        return InProcessClaude(self.project, self.store)

    def memory(self, scope=None, encoder=None):
        return Memory(self.store, scope=scope or project_scope(self.project), encoder=encoder)

    def stored(self, scope=None):
        with self.memory(scope) as memory:
            return memory.messages().items


class InProcessClaude(Claude):
    """Does a hook's work in this process, for tests of what it records and recalls."""

    def run(self, event, sent, *, settling=False):
        with patch.dict(os.environ, CLAUDE_PROJECT_DIR=str(self.project)), chdir(self.project):
            return hook_in_process(sent, f"--store={self.store}", "--encoder=none") or None


@pytest.fixture(scope="session")
def bytecode():
    """Compile the hook's imports first, or on a busy machine the first hook would time out."""
    imports = "import bethink.integrations.claude_code.events, onnxruntime"
    subprocess.run([sys.executable, "-c", imports], check=True)


@pytest.fixture(autouse=True)
def offline(home, monkeypatch, bytecode):
    """Keep hooks from downloading models. `home` keeps them from the real Claude Code settings."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture
def claude(request, tmp_path, path):
    project = tmp_path / "Ilka's shop"
    project.mkdir()
    subprocess.run(["git", "init"], cwd=project, check=True, capture_output=True)
    return (InProcessClaude if getattr(request, "param", None) == "in_process" else Claude)(
        project, path
    )

"""Exports from other projects' test suites. Each format's own tests check theirs more closely."""

import json
from pathlib import Path

from chat_exports import EXPORTS, needs_exports

from bethink import Memory

pytestmark = needs_exports


def loaded(pattern):
    return {file: json.loads(file.read_bytes()) for file in sorted(EXPORTS.glob(pattern))}


def test_each_message_of_chatgpt_is_imported_or_accounted_for(memory):
    for file, conversations in loaded("chatgpt/*/*.json").items():
        nodes = [node for each in conversations for node in each["mapping"].values()]
        summary = memory.import_files(file, dry_run=True)
        assert summary.added + sum(summary.left_out.values()) == sum(
            node["message"] is not None for node in nodes
        )


def test_each_message_of_claude_is_imported(memory):
    for file, conversations in loaded("claude-ai/*/conversations.json").items():
        said = [each for conversation in conversations for each in conversation["chat_messages"]]
        assert memory.import_files(file).added == len(said)


def test_a_parsers_output_is_read_as_plain_messages(memory):
    for file, said in loaded("*/*/target.json").items():
        scope = memory.scoped(str(file))
        scope.import_files(file)
        assert [(m.speaker, m.text, f"{m.at:%FT%T}") for m in scope.messages()] == [
            (each["author"], each["message"], each["timestamp"]) for each in said
        ]


def test_the_whole_folder_imports_once_and_can_be_taken_elsewhere(memory, tmp_path):
    summary = memory.import_files(EXPORTS)
    assert {Path(name).name for name in summary.skipped} == {
        "projects.json",
        "codex_050_legacy.jsonl",
        "agent-a0ad4f44468bdf20d.meta.json",
    }
    assert memory.import_files(EXPORTS).added == 0
    assert memory.audit(all_scopes=True)
    memory.export(tmp_path / "all.jsonl", all_scopes=True)
    with Memory(":memory:", encoder=None) as other:
        assert other.import_files(tmp_path / "all.jsonl").scopes == summary.scopes

import json

from staging import answering


def test_each_command_prints_json_on_request(bethink, tmp_path):
    def data(line):
        return json.loads(bethink(f"{line} --scope s --json").stdout)

    (tmp_path / "chat.jsonl").write_text('{"text": "Rent is due"}\n')
    added = data("add 'My bike is green' --speaker Marek --at 2025-04-15 --metadata '{\"n\": 1}'")
    assert data(f"import {tmp_path}/chat.jsonl")["added"] == 1
    assert data("recall bike --budget 100")["message_ids"] == [added["id"]]
    assert (
        data("search bike --speaker marek --metadata '{\"n\": 1}'")[0]["text"] == "My bike is green"
    )
    assert data("show [1]") == added
    assert data("show --limit 1") == {"items": [added], "cursor": "1"}
    assert data("rebuild")["messages"] == data("status")["messages"] == 2
    assert data("forget 1")["messages"] == 1
    assert data("verify")["ok"]
    assert data("erase --yes")["messages"] == 1


def test_stored_text_is_neither_markup_nor_terminal_codes(bethink):
    bethink("add -", input="[bold]bike[/bold] \x1b[2J")
    for line in ("show 1", "show", "search bike", "recall bike"):
        assert "[bold]bike[/bold]" in bethink(line).stdout
        assert "\x1b" not in bethink(line).stdout


def test_an_empty_scope_points_to_the_others(bethink):
    bethink("add hello --scope work")
    assert "--scope: work" in bethink("recall hello").stderr


def test_ask_without_an_llm_says_how_to_set_one(bethink):
    result = bethink("ask 'Where is the key?'")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "--llm" in result.stderr


def test_ask_prints_the_answer_its_sources_and_its_cost(bethink, server):
    bethink("add 'The spare key is with Fenwick' --speaker Odile --at 2025-10-01 --id key")
    server.play(answering("With Fenwick", "1"))
    result = bethink("ask 'Where is the key?'")
    assert (
        result.stdout == "With Fenwick\n    [1] 2025-10-01 Odile: The spare key is with Fenwick\n"
    )
    assert "Rung 1, 18 tokens." in result.stderr
    assert json.loads(bethink("ask key --json").stdout)["message_ids"] == ["key"]
    server.play(answering("", verdict="absent"))
    assert bethink("ask 'Whose key?'").stdout == "Not in memory.\n"
    assert bethink("usage").stdout == "ask  openai:some-model  3 requests  33 in  21 out\n"

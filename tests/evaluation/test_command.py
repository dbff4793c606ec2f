import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from evaluation.fakes import output_line, read_lines, reply
from llm_server import LLMServer, error
from typer.testing import CliRunner

from bethink.cli import app
from bethink.evaluation.plan import read_claims_file

MODELS = "--llm openai:small --judge openai:big"
MANUAL = (Path(__file__).parents[2] / "docs" / "evaluation.md").read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def server(monkeypatch):
    def respond(request):
        text = request.body["messages"][-1]["content"]
        return reply("judge" if request.body["model"] == "big" else "read", text)

    with LLMServer(respond) as server:
        server.stand_in(monkeypatch)
        yield server


@pytest.fixture
def command(file, quick_bootstrap):
    start = f"eval {file.name} --out run --encoder none"
    return lambda line: CliRunner().invoke(app, shlex.split(f"{start} {line}"))


def test_a_run_over_http_prints_its_results_and_says_where_the_report_is(command):
    result = command(f"{MODELS} --arm full-context")
    assert result.exit_code == 0
    assert re.search(r"## Judge accuracy.*\| all +\| 4 +\| 75\.0 ", result.stdout, re.DOTALL)
    assert "report.md" in result.stderr


def test_errors_in_the_records_fail_the_command(command, server):
    server.play(error(400, "No."))
    result = command(f"{MODELS} --arm full-context")
    assert result.exit_code == 1
    assert "4 records ended in an error" in result.stderr


def test_a_wrong_key_ends_the_run_at_its_first_request(command, server):
    server.play(error(401, "No."))
    result = command(f"{MODELS} --arm full-context")
    assert (result.exit_code, len(server.requests)) == (1, 1)
    assert "OPENAI_API_KEY" in result.stderr


def test_a_batch_round_says_what_to_do_next_and_calls_no_api(command, server):
    result = command(f"{MODELS} --arm full-context --batch")
    path = Path("run", "requests", "1-small.requests.jsonl")
    assert f"{path}  (4 requests)" in result.stdout
    assert "--replies FILE" in result.stdout
    Path("out.jsonl").write_text(
        "\n".join(json.dumps(output_line(each)) for each in read_lines(path))
    )
    result = command(f"{MODELS} --arm full-context --replies out.jsonl --json")
    assert [each["model"] for each in json.loads(result.stdout)["requests"]] == ["big"]
    assert server.requests == []


def test_a_users_system_that_prints_does_not_spoil_the_json(command, custom_system):
    custom_system("def settle(self): print('Settled!')")
    result = command("--retrieval-only --arm none --system custom:CustomSystem --json")
    assert json.loads(result.stdout)["report"]["scores"][0]["system"] == "custom:CustomSystem"


def test_ctrl_c_says_how_to_continue(command, custom_system):
    custom_system("def settle(self): raise KeyboardInterrupt")
    result = command("--retrieval-only --arm none --system custom:CustomSystem")
    assert result.exit_code == 130
    assert "run the same command" in result.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Pass --llm and --judge"),
        ("--llm openai:small", "Pass --llm and --judge"),
        ("--llm small --judge openai:big", "Expected an LLM, but got 'small'"),
        ("--llm anthropic:small --judge openai:big --batch", "Batch files use OpenAI's format"),
        (f"{MODELS} --retrieval-only", "uses no model"),
        (f"{MODELS} --budget 1 --budget 2", "Pass --budget once"),
        ("--retrieval-only --arm rag", "Unknown arm 'rag'"),
        ("--retrieval-only --arm none", "no system to test"),
        ("--retrieval-only", "chunk-rag needs an encoder"),
        (f"{MODELS} --arm bethink --claims absent.toml", "absent.toml cannot be read"),
        ("--retrieval-only --arm bethink --out locomo.json", "cannot be written"),
    ],
)
def test_bad_options_are_explained(command, out, line, message):
    result = command(line)
    assert result.exit_code == 1
    assert message in result.stderr
    assert not out.exists()


def test_the_manuals_system_and_claims_work(command):
    claims, system = re.findall(r"```(?:python|toml)\n(.*?)```", MANUAL, re.DOTALL)
    Path("latest.py").write_text(system)
    Path("claims.toml").write_text(claims)
    result = command(f"{MODELS} --arm full-context --system latest:Latest --claims claims.toml")
    assert read_claims_file(Path("claims.toml")).hypotheses[0].text in result.stdout


def test_no_other_command_loads_the_package_that_sees_labels():
    script = "import sys, bethink.cli; sys.exit('bethink.evaluation' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)

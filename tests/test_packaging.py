import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import typer
import yaml
from packaging.requirements import Requirement
from staging import run

from bethink.cli import app

ROOT = Path(__file__).parent.parent


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    where = [sys.executable, "-c", "import bethink; print(bethink.__file__)"]
    assert subprocess.check_output(where, text=True, **away).startswith(str(tmp_path))
    assert (tmp_path / "site" / "bethink" / "py.typed").exists()
    inspector = Path("bethink", "server", "inspector")
    for folder in (inspector / "templates", inspector / "static"):
        packed, ours = (
            {e.name for e in (top / folder).iterdir()} for top in (tmp_path / "site", ROOT / "src")
        )
        assert packed == ours
    assert "port 8443" in run("demo", "--encoder", "none", **away).stdout


def test_the_containers_run_commands_that_exist_from_files_that_they_copy():
    dockerfile = (ROOT / "Dockerfile").read_text(encoding="utf-8")
    services = yaml.safe_load((ROOT / "compose.yaml").read_bytes())["services"]
    commands = [services[name]["command"] for name in ("server", "worker")]
    for name, *options in [*commands, json.loads(re.search(r"^CMD (.*)", dockerfile, re.M)[1])]:
        command = typer.main.get_command(app).commands[name]
        assert command.make_context(name, options).params["host"] == "0.0.0.0"
    copied = {
        n for line in re.findall(r"^COPY (\w.*) \S+$", dockerfile, re.M) for n in line.split()
    }
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    assert all((ROOT / name).exists() for name in copied)


@pytest.mark.parametrize("service", ["server", "worker"])
def test_the_containers_are_given_every_documented_setting(service):
    pages = " ".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))
    documented = set(re.findall(r"\b(?:BETHINK|OPENAI|ANTHROPIC)_[A-Z_]+", pages))
    given = yaml.safe_load((ROOT / "compose.yaml").read_bytes())["services"][service]["environment"]
    fixed = {"BETHINK_STORE", "BETHINK_SCOPE"} if service == "worker" else {"BETHINK_STORE"}
    assert {"BETHINK_LLM_WINDOW", "ANTHROPIC_BASE_URL"} <= documented <= given.keys()
    for name in documented - fixed:
        assert given[name] is None or given[name].startswith(f"${{{name}")


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13"])
@pytest.mark.parametrize(
    ("machine", "last_with_a_wheel"),
    [
        ("x86_64", {"onnxruntime": "1.23.2", "cryptography": "48.0.1"}),
        ("arm64", {"onnxruntime": "1.23.2"}),
    ],
)
def test_the_lock_gives_macos_13_versions_that_have_wheels(python, machine, last_with_a_wheel):
    mac = {"sys_platform": "darwin", "platform_machine": machine, "python_full_version": python}
    lines = (ROOT / "requirements.lock").read_text("utf-8").splitlines()
    locked = [Requirement(line) for line in lines if not line.startswith("#")]
    chosen = [each for each in locked if each.marker is None or each.marker.evaluate(mac)]
    for name, version in last_with_a_wheel.items():
        assert [str(each.specifier) for each in chosen if each.name == name] == [f"=={version}"]
    assert not any(each.url for each in locked)

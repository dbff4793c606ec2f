import os
import subprocess
import sys
import zipfile
from pathlib import Path

from staging import run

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
    assert "port 8443" in run("demo", "--encoder", "none", **away).stdout

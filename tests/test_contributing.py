"""Each recipe in CONTRIBUTING.md is followed in a copy of the package, and its example then run."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8")
RECIPES = dict(re.findall(r"^## Add an? (.*?)\n(.*?)(?=^## )", PAGE, re.MULTILINE | re.DOTALL))


def blocks(language, recipe):
    return re.findall(rf"^```{language}\n(.*?)^```", recipe, re.MULTILINE | re.DOTALL)


def patch(file, hunk):
    """One that has only new lines adds them at the end."""
    lines, text = hunk.splitlines(keepends=True), file.read_text(encoding="utf-8")
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    assert not old or text.count(old) == 1, f"{file.name} no longer has, once:\n{old}"
    file.write_text(text.replace(old, new) if old else text + new, encoding="utf-8")


def weigh_new_features(top, recipe):
    """In place of the fit, which needs the benchmarks' files."""
    file = top / "src/bethink/retrieval/ranking/weights.json"
    weights = json.loads(file.read_bytes())
    for name in re.findall(r'^\+ +"(.+)": ', recipe, re.MULTILINE):
        for variant in weights.values():
            variant["ranking"][name] = 0.1
    file.write_text(json.dumps(weights))


@pytest.mark.parametrize("name", ["importer", "attribute", "ranking feature"])
def test_a_recipe_gives_what_it_promises(name, tmp_path):
    recipe = RECIPES[name]
    shutil.copytree(ROOT / "src" / "bethink", tmp_path / "src" / "bethink")
    for module in blocks("py", recipe):
        place, _, source = module.partition("\n")
        (tmp_path / place.removeprefix("# ")).write_text(source, encoding="utf-8")
    for hunk in re.split(r"^--- ", "".join(blocks("diff", recipe)), flags=re.MULTILINE)[1:]:
        place, _, lines = hunk.partition("\n")
        patch(tmp_path / place, lines)
    weigh_new_features(tmp_path, recipe)
    [example] = blocks("python", recipe)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "src")}
    subprocess.run([sys.executable, "-c", example], cwd=tmp_path, env=environment, check=True)

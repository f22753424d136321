"""The GitHub workflow: its form by actionlint, and its commands by running them."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from testkit.support import ROOT, text_frame, unavailable

WORKFLOW = ROOT / "jobs/github-gate.yaml"
GATE = yaml.safe_load(WORKFLOW.read_text())
MODELS = """
import numpy as np

class Finds:
    classes_ = ["negative", "positive"]
    def __init__(self, word):
        self.word = word
    def predict_proba(self, texts):
        return np.array([[0.1, 0.9] if self.word in text else [0.9, 0.1] for text in texts])

old, new = Finds("good"), Finds("rain")
"""


def step(title):
    """Return the step whose name, or else whose action, starts with `title`."""
    steps = GATE["jobs"]["gate"]["steps"]
    return next(each for each in steps if each.get("name", each.get("uses")).startswith(title))


@pytest.mark.slow
def test_actionlint_accepts_it():
    program = shutil.which("actionlint", path=f"{ROOT}/.venv/actionlint/bin:{os.environ['PATH']}")
    if program is None:
        unavailable("actionlint is not installed; make test installs it")
    result = subprocess.run([program, WORKFLOW], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_no_action_needs_node_20():
    first_on_node_24 = {"checkout": 5, "setup-python": 6, "upload-artifact": 6}  # by their releases
    used = dict(re.findall(r"uses: actions/(.+)@v(\d+)", WORKFLOW.read_text()))
    assert used.keys() == first_on_node_24.keys()
    assert all(int(used[name]) >= version for name, version in first_on_node_24.items())


def test_it_installs_this_project_on_a_python_that_it_supports():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    script = f'pip() {{ printf %s "$2"; }}; {step("Install")["run"]}'
    asked = subprocess.check_output(
        ["bash", "-ec", script], env=os.environ | GATE["env"], text=True
    )
    requirement = Requirement(asked)
    assert (requirement.name, requirement.url) == (project["name"], GATE["env"]["CPFE_RAY"])
    assert "torch" in {
        Requirement(each).name
        for extra in requirement.extras
        for each in project["optional-dependencies"][extra]
    }
    python = step("actions/setup-python")["with"]["python-version"]
    assert python in SpecifierSet(project["requires-python"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("candidate", "code", "answer"),
    [("mine:new", 3, "worse on reviews and"), ("mine:old", 0, "no worse on")],
)
def test_its_steps_stop_only_a_worse_model_and_publish_the_report(
    tmp_path, candidate, code, answer
):
    (tmp_path / "mine.py").write_text(MODELS)
    (tmp_path / "data").mkdir()
    for seed, name in enumerate(("reviews", "chat")):
        texts = text_frame(300, seed).text
        texts.to_frame().assign(label=texts.str.contains("good")).to_csv(
            tmp_path / f"data/{name}.csv"
        )
    environment = os.environ | GATE["env"]
    environment |= {"BASELINE": "mine:old", "CANDIDATE": candidate, "GITHUB_STEP_SUMMARY": "said"}
    environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    audit, summary = step("Audit"), step("Write the summary")
    codes = [
        subprocess.call(["bash", "-ec", each["run"]], cwd=tmp_path, env=environment)
        for each in (audit, summary)
    ]
    assert codes == [code, 0]
    assert (tmp_path / "said").read_text().startswith(f"### Against production: {answer}")
    # GitHub runs the last two steps after a failed gate only if they say so, and find their files.
    upload = step("actions/upload-artifact")
    assert all("!cancelled()" in each["if"] for each in (summary, upload))
    for pattern in (re.search(r"hashFiles\('(.*?)'\)", summary["if"])[1], upload["with"]["path"]):
        assert len(list(tmp_path.glob(pattern))) == 1

"""The GitHub workflow: its form by actionlint, and its commands by running them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import ROOT, text_frame, unavailable

WORKFLOW = ROOT / "jobs/github-gate.yaml"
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


@pytest.mark.slow
def test_actionlint_accepts_it():
    program = shutil.which("actionlint", path=f"{ROOT}/.venv/actionlint/bin:{os.environ['PATH']}")
    if program is None:
        unavailable("actionlint is not installed; make test installs it")
    result = subprocess.run([program, WORKFLOW], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.slow
def test_its_steps_stop_a_worse_model_and_write_the_summary(tmp_path):
    (tmp_path / "mine.py").write_text(MODELS)
    (tmp_path / "data").mkdir()
    for seed, name in enumerate(("reviews", "chat")):
        texts = text_frame(300, seed).text
        texts.to_frame().assign(label=texts.str.contains("good")).to_csv(
            tmp_path / f"data/{name}.csv"
        )
    workflow = yaml.safe_load(WORKFLOW.read_text())
    environment = os.environ | workflow["env"]
    environment |= {"BASELINE": "mine:old", "CANDIDATE": "mine:new", "GITHUB_STEP_SUMMARY": "said"}
    environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    _, *scripts = (step["run"] for step in workflow["jobs"]["gate"]["steps"] if "run" in step)
    codes = [subprocess.call(["bash", "-ec", s], cwd=tmp_path, env=environment) for s in scripts]
    assert codes == [3, 0]
    assert (
        (tmp_path / "said").read_text().startswith("### Against production: worse on reviews and")
    )

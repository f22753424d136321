"""The package as a wheel and from a git URL, run far from the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from cpfe_ray import CPFEReport
from tests.support import ROOT

pytestmark = pytest.mark.slow  # pip downloads the build back end


def environment_without(folder, *hidden):
    """A new environment that borrows this one's packages, to spare downloading them again."""
    venv.create(folder, symlinks=True)
    ours = Path(sysconfig.get_path("purelib"))
    for package in ours.iterdir():
        if not any(name in package.name for name in ("cpfe_ray", *hidden)):
            (folder / ours.relative_to(sys.prefix) / package.name).symlink_to(package)
    return folder / "bin" / "python"


def run(python, *arguments):
    command = [python, "-m", *map(str, arguments)]
    return subprocess.run(command, cwd=python.parents[2], capture_output=True, text=True)


def test_a_wheel_without_torch(tmp_path):
    python = environment_without(tmp_path / "env", "torch", "transformers", "peft")
    assert run(python, "pip", "wheel", "--no-deps", ROOT).returncode == 0
    assert run(python, "pip", "install", "--no-deps", *tmp_path.glob("*.whl")).returncode == 0
    refused = run(python, "cpfe_ray.run")
    assert refused.returncode == 2
    assert "[nlp]" in refused.stderr
    assert "suite=demo_scores" in refused.stderr
    # As if the package's folder were read-only, which permissions cannot arrange for root.
    (compiled,) = tmp_path.glob("env/lib/*/site-packages/cpfe_ray/stats/__pycache__")
    compiled.rename(tmp_path / "compiled")
    compiled.touch()
    assert run(python, "cpfe_ray.run", "suite=demo_scores").returncode == 0
    assert len(CPFEReport.load(tmp_path / "reports").equity) == 3
    shutil.copy(ROOT / "examples/scikit_learn.py", tmp_path)
    example = run(python, "scikit_learn")
    assert example.returncode == 0, example.stderr
    assert list(CPFEReport.load(tmp_path / "reports").equity) == ["products", "chat"]


def test_a_git_url(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    python = environment_without(tmp_path / "env")
    assert run(python, "pip", "install", "--no-deps", f"git+{ROOT.as_uri()}").returncode == 0
    result = run(python, "cpfe_ray.run", "platform=chat", "suite=demo_scores")
    assert result.returncode == 0, result.stderr
    assert list(CPFEReport.load(tmp_path / "reports").performance) == ["films", "chat"]

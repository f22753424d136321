"""The package as a wheel and from a git URL, run far from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from functools import partial
from pathlib import Path

import pytest

from cpfe_ray import CPFEReport
from testkit.support import ROOT, executor_of, text_frame
from tests.cluster.dockerfile import dockerfile

pytestmark = pytest.mark.slow  # pip downloads the build back end

OWN_MODEL = """
class Judge:
    classes_ = ["negative", "positive"]
    def predict_proba(self, texts):
        return [[0.1, 0.9] if "good" in text else [0.9, 0.1] for text in texts]

judge = Judge()
"""


def environment_without(folder, *hidden):
    """A new environment that borrows this one's packages, to spare downloading them again."""
    venv.create(folder, symlinks=True)
    ours = Path(sysconfig.get_path("purelib"))
    for package in ours.iterdir():
        if not any(name in package.name for name in ("cpfe_ray", *hidden)):
            (folder / ours.relative_to(sys.prefix) / package.name).symlink_to(package)
    return folder / "bin" / "python"


@pytest.fixture
def run(tmp_path):
    """Run a program in an empty folder, with no PYTHONPATH that could lead to the checkout."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def call(*command):
        return subprocess.run(
            list(map(str, command)), cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return call


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """The Python of an environment without torch. Its wheel is built from the files that the
    Dockerfile copies, so a file that the image would lack is missed here too.
    """
    folder = tmp_path_factory.mktemp("wheel")
    python = environment_without(folder / "env", "torch", "transformers", "peft")
    for instruction, (*sources, target) in dockerfile():
        for source in sources if instruction == "COPY" else ():
            copy = folder / target.lstrip("/")
            if (ROOT / source).is_dir():
                shutil.copytree(ROOT / source, copy)
            else:
                copy.mkdir(exist_ok=True)
                shutil.copy(ROOT / source, copy)
    pip = partial(subprocess.run, cwd=folder, check=True)
    pip([python, "-m", "pip", "wheel", "--no-deps", "./src"])
    pip([python, "-m", "pip", "install", "--no-deps", *folder.glob("*.whl")])
    return python


def test_both_spellings_give_the_projects_version_and_the_same_exit_codes(python, run):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    for command in ([python.with_name("cpfe-ray")], [python, "-m", "cpfe_ray.run"]):
        shown = run(*command, "--version")
        assert (shown.returncode, shown.stdout) == (0, f"cpfe-ray {version}\n")
        assert run(*command, "nboot=5").returncode == 2
        assert run(*command, "suite=demo_scores", "fail_on=inconclusive").returncode == 3


def test_the_script_and_rays_workers_import_from_the_working_directory(python, run, tmp_path):
    (tmp_path / "mine.py").write_text(OWN_MODEL)
    for seed, name in enumerate("ab"):
        texts = text_frame(150, seed).text
        texts.to_frame().assign(label=texts.str.contains("good")).to_csv(tmp_path / f"{name}.csv")
    settings = "model=mine:judge reference=a.csv platform=b.csv cluster=embedded cluster.actors=1"
    result = run(python.with_name("cpfe-ray"), *settings.split())
    assert result.returncode == 0, result.stderr
    report = CPFEReport.load(tmp_path / "reports")
    assert (executor_of(report), report.performance["b"]["accuracy"]) == ("embedded", 1)


def test_a_wheel_without_torch(python, run, tmp_path):
    refused = run(python, "-m", "cpfe_ray.run")
    assert refused.returncode == 2
    assert "[nlp]" in refused.stderr
    assert "suite=demo_scores" in refused.stderr
    # As if the package's folder were read-only, which permissions cannot arrange for root.
    (compiled,) = python.parents[1].glob("lib/*/site-packages/cpfe_ray/stats/__pycache__")
    compiled.rename(tmp_path / "compiled")
    compiled.touch()
    assert run(python, "-m", "cpfe_ray.run", "suite=demo_scores").returncode == 0
    assert len(CPFEReport.load(tmp_path / "reports").equity) == 3
    shutil.copy(ROOT / "examples/scikit_learn.py", tmp_path)
    example = run(python, "-m", "scikit_learn")
    assert example.returncode == 0, example.stderr
    assert list(CPFEReport.load(tmp_path / "reports").equity) == ["products", "chat"]


def test_a_git_url(run, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    python = environment_without(tmp_path / "env")
    assert run(python, "-m", "pip", "install", "--no-deps", f"git+{ROOT.as_uri()}").returncode == 0
    result = run(python, "-m", "cpfe_ray.run", "platform=chat", "suite=demo_scores")
    assert result.returncode == 0, result.stderr
    assert list(CPFEReport.load(tmp_path / "reports").performance) == ["films", "chat"]

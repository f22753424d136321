import sys

import pytest

from tests.isolation import keep_ray_on_loopback

keep_ray_on_loopback()

from hypothesis import HealthCheck, settings  # noqa: E402

from cpfe_ray import run  # noqa: E402
from cpfe_ray.cluster import session  # noqa: E402
from tests import support  # noqa: E402

pytest_plugins = ["tests.models", "tests.servers"]

settings.register_profile(
    "quick",
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def public_data():
    folder = support.public_data_folder()
    if not folder.is_dir():
        pytest.skip(f"no public data at {folder}; set CPFE_TEST_DATA")
    return folder


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """The command line, in this process and in an empty folder, on one Ray shared by all tests."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["cpfe_ray.run", *map(str, arguments)])
            patch.setattr(session, "disconnect", lambda: None)
            code = run.main()
        captured = capsys.readouterr()
        return support.Outcome(code, captured.out + captured.err, tmp_path / "reports")

    return invoke


@pytest.fixture
def score_files(tmp_path):
    """a.csv, b.csv and c.csv: three classes, and a model that is worse on each in turn."""
    data = {name: support.simulate(400, 3, 2 - i / 2, seed=i) for i, name in enumerate("abc")}
    for name, platform in data.items():
        support.score_frame(platform).to_csv(tmp_path / f"{name}.csv", index=False)
    return data


@pytest.fixture(scope="session", autouse=True)
def _stop_shared_ray():
    yield
    session.disconnect()

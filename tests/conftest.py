import importlib
import os
import sys

import pytest

from testkit.isolation import keep_ray_on_loopback

keep_ray_on_loopback()

from hypothesis import HealthCheck, settings  # noqa: E402

from cpfe_ray import CPFEReport, job, run  # noqa: E402
from cpfe_ray.cluster import session  # noqa: E402
from cpfe_ray.config import Cluster, JobConfig  # noqa: E402
from testkit import support, word_models  # noqa: E402
from testkit.public_data import public_data as find_public_data  # noqa: E402

pytest_plugins = ["tests.models", "tests.servers", "tests.storage.buckets"]

settings.register_profile(
    "quick",
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

SLOW_FIXTURES = {"shared_ray", "s3", "bucket", "browser", "tiny_model"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def _quick_tests_start_no_ray(request, monkeypatch):
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(session, "connect", lambda *_, **__: pytest.fail("use shared_ray"))


@pytest.fixture(scope="session", autouse=True)  # so that it comes before any Ray
def importable(tmp_path_factory):
    """Saves a user's module where this process and the shared Ray's workers find it."""
    folder = tmp_path_factory.mktemp("modules")
    sys.path.append(str(folder))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), str(folder)]))

    def save(source):
        name = f"own_{len(list(folder.glob('*.py')))}"
        (folder / f"{name}.py").write_text(source)
        importlib.invalidate_caches()
        return name

    return save


@pytest.fixture
def shared_ray():
    """One embedded Ray for all the tests in this process."""
    session.connect(Cluster())  # first, because Ray reads its settings on import
    import ray

    ray.cloudpickle.register_pickle_by_value(word_models)  # workers cannot import the tests
    return ray


@pytest.fixture(scope="session")
def public_data():
    folder = find_public_data()
    if not folder.is_dir():
        pytest.skip(f"no public data at {folder}; set CPFE_TEST_DATA")
    return folder


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys, in_empty_folder):
    """The command line, in this process and in an empty folder."""

    def invoke(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["cpfe_ray.run", *map(str, arguments)])
            patch.setattr(session, "disconnect", lambda: None)
            code = run.main()
        captured = capsys.readouterr()
        return support.Outcome(code, captured.out + captured.err, tmp_path / "reports")

    return invoke


@pytest.fixture
def run_job(in_empty_folder):
    """The job on a.csv and b.csv with a model object, in this process unless `cluster` says."""

    def invoke(model, **given):
        defaults = {"reference": "a.csv", "platform": "b.csv", "cluster": {"mode": "in_process"}}
        config = JobConfig.checked(defaults | {"n_boot": 64} | given)
        job.run(config, model)
        return CPFEReport.load(config.output)

    return invoke


@pytest.fixture
def text_files(tmp_path):
    for seed, name in enumerate("abc"):
        support.text_frame(150, seed).to_csv(tmp_path / f"{name}.csv", index=False)
    return "reference=a.csv", "platform=*.csv"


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

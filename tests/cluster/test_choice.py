"""Where a run executes, and that it makes no difference."""

import pandas as pd
import pytest

from cpfe_ray import CPFEProtocol
from cpfe_ray.cluster import memory
from cpfe_ray.cluster.choice import runs_in_process
from cpfe_ray.cluster.session import embedded_environment
from cpfe_ray.config import Cluster
from cpfe_ray.model.transformers.describe import read_card
from cpfe_ray.model.transformers.transformer import Transformer
from testkit import support
from testkit.support import CLASSES, executor_of, numbers, rival

FILES = "reference=a.csv", "platform=*.csv"


@pytest.mark.parametrize(
    ("options", "address", "model_seconds", "size", "expected"),
    [
        ({}, "", None, 1e6, True),
        ({}, "local", None, 1e6, True),
        ({}, "", None, 1e10, False),
        ({}, "", 60, 1e6, True),
        ({}, "", 600, 1e6, False),
        ({"actors": 2}, "", 1, 1, False),
        ({"wait_s": 60}, "", 1, 1, False),
        ({}, "127.0.0.1:6379", None, 1, False),
        ({"mode": "in_process"}, "127.0.0.1:6379", 600, 1e10, True),
        ({"mode": "ray"}, "", None, 1, False),
    ],
)
def test_what_runs_in_process(monkeypatch, options, address, model_seconds, size, expected):
    monkeypatch.setenv("RAY_ADDRESS", address)
    assert runs_in_process(Cluster(**options), size, model_seconds) is expected


@pytest.mark.slow
def test_a_small_run_imports_no_ray_and_says_where_it_ran(score_files, tmp_path):
    for heavy in ("ray", "torch"):
        (tmp_path / f"{heavy}.py").write_text(f"raise SystemExit('{heavy} was imported')")
    outcome = support.run_command(tmp_path, *FILES)
    assert executor_of(outcome.report) == "in_process"
    for text in (outcome.text, outcome.report._repr_html_()):
        assert "in one process, without Ray" in text


def test_a_small_audit_of_a_transformer_runs_in_process(cli, text_files, tiny_model):
    report = cli(*text_files, f"model={tiny_model()}", "n_boot=64").report
    assert executor_of(report) == "in_process"


@pytest.mark.parametrize(
    ("parameters", "gpus", "megabytes", "in_process"),
    [(67e6, 0, 0.1, True), (67e6, 0, 1, False), (67e6, 1, 10, True), (1e6, 1, 100, False)],
)
def test_a_transformers_size_and_device_decide(tiny_model, parameters, gpus, megabytes, in_process):
    model, size = Transformer(read_card(str(tiny_model()))), 1e6 * megabytes
    model.parameters = parameters
    assert runs_in_process(Cluster(), size, size / model.bytes_per_second(gpus)) is in_process


@pytest.mark.parametrize("setting", ["address=127.0.0.1:1", "actors=2", "wait_s=5"])
def test_rays_settings_are_refused_in_process(cli, score_files, setting):
    key = f"cluster.{setting.partition('=')[0]}"
    cli(*FILES, "cluster=in_process", f"cluster.{setting}").assert_refused(key, "cluster=embedded")


def test_a_platform_too_large_for_memory_is_refused(cli, score_files, monkeypatch):
    monkeypatch.setattr(memory, "summary_memory", lambda *_: 1 << 45)
    cli(*FILES).assert_refused("400 rows need 32768.0 GiB", "Sample the platform")


def test_the_products_own_guard_matches_the_tests():
    guard = embedded_environment({})
    assert guard["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == guard["RAY_USAGE_STATS_ENABLED"] == "0"
    assert guard["RAY_ENABLE_AUTO_CONNECT"] == "0"
    assert guard["RAY_USAGE_STATS_REPORT_URL"] == "disabled"
    assert guard["RAY_AUTH_TOKEN"] != embedded_environment({})["RAY_AUTH_TOKEN"]


def test_every_executor_gives_the_librarys_bits_and_goes_on_with_its_history(
    cli, score_files, shared_ray, tmp_path
):
    """test_joining.py compares a multi-node cluster with the library."""
    ours = CPFEProtocol(score_files, "a", 3, classes=CLASSES).run()
    ours.save("reports")
    for name in ("in_process", "embedded"):
        report = cli(*FILES, f"cluster={name}").report
        assert (executor_of(report), numbers(report)) == (name, numbers(ours))
        assert report.rows().drop(columns="id").equals(ours.rows().drop(columns="id"))
    assert pd.read_csv("reports/index.csv").reference_fingerprint.nunique() == 1
    assert "the reference, a, changed" not in (tmp_path / "reports/index.html").read_text()
    data = {name: rival(side, 1) for name, side in score_files.items()}
    baseline = CPFEProtocol(data, "a", classes=CLASSES, name="other").run()
    baseline.save("reports")
    expected = CPFEProtocol(score_files, "a", classes=CLASSES, baseline=baseline).run().versus
    assert cli(*FILES, "cluster=embedded", "baseline=other").report.versus == expected


def test_a_model_through_a_ray_client_is_refused_before_it_is_looked_up(cli, text_files):
    outcome = cli(*text_files, "model=./absent", "cluster.address=ray://127.0.0.1:1")
    outcome.assert_refused("ray://", "make submit")

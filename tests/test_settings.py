"""A setting is written once, as a field, and reaches the command line and the docs from there."""

import re
import shutil

import pytest
import yaml

from cpfe_ray import job
from cpfe_ray.config import NULL_TURNS_OFF, JobConfig, Section
from testkit.support import ROOT, run_command

FILES = "reference=a.csv", "platform=b.csv"


@pytest.fixture
def configured(cli, monkeypatch):
    """Return the settings that the command would run the job with."""
    configs = []
    monkeypatch.setattr(job, "run", lambda config, **_: configs.append(config) or 0)

    def compose(*arguments):
        outcome = cli(*arguments)
        assert outcome.code == 0, outcome.text
        return configs.pop()

    return compose


def every_setting():
    for name, field in JobConfig.model_fields.items():
        if isinstance(field.default, Section) and name != "suite":
            yield from (f"{name}.{key}" for key in type(field.default).model_fields)
        else:
            yield name


@pytest.mark.slow
def test_a_new_field_is_a_setting_with_no_other_edit(score_files, tmp_path):
    for folder in ("cpfe_ray", "conf"):  # the command runs the copy in its working directory
        shutil.copytree(ROOT / folder, tmp_path / folder)
    source = tmp_path / "cpfe_ray/config.py"
    new_field = "    novelty: float | None = 0.7\n"
    source.write_text(source.read_text().replace("    n_boot:", new_field + "    n_boot:"))
    assert "\nnovelty: 0.7\n" in run_command(tmp_path, "--help").text
    report = run_command(tmp_path, *FILES, "n_boot=2", "novelty=0.3").report
    assert report.to_dict()["settings"]["novelty"] == 0.3


def test_the_docs_have_a_row_for_every_setting():
    documented = set()
    for line in (ROOT / "docs/reference/settings.md").read_text().splitlines():
        if not line.startswith(("|", "`gates`")):  # gates has a section to itself
            continue
        section = ""
        for key in re.findall(r"`([\w.*]+)`", line):
            documented.add(section + key if key.startswith(".") else key)  # `a.b`, `.c` is a.c
            section = key.partition(".")[0] or section
    missing = [
        key
        for key in every_setting()
        if key not in documented and f"{key.partition('.')[0]}.*" not in documented
    ]
    assert not missing


@pytest.mark.slow
def test_help_shows_every_setting_and_loads_no_heavy_library(tmp_path):
    for heavy in ("numpy", "pyarrow", "ray"):
        (tmp_path / f"{heavy}.py").write_text(f"raise SystemExit('{heavy} was imported')")
    outcome = run_command(tmp_path, "--help")
    assert outcome.code == 0, outcome.text
    shown = yaml.safe_load(outcome.text.partition("explains each):")[2])
    assert shown.keys() == JobConfig.model_fields.keys()
    assert (shown["n_boot"], shown["ece_max"], shown["attribution"]["top_k"]) == (2000, 0.1, 10)


def test_null_turns_off_only_the_limits_that_may_be_off(configured):
    assert NULL_TURNS_OFF == (
        "auc_min",
        "adjusted_f1_drop_max",
        "fpr_ratio_max",
        "regression_class_margin",
    )
    config = configured("auc_min=null", "ece_max=null")
    assert (config.auc_min, config.ece_max) == (None, 0.1)


def test_defaults_neither_hide_a_suites_values_nor_count_as_set(configured, tmp_path):
    (tmp_path / "suite").mkdir()
    (tmp_path / "suite/own.yaml").write_text("columns: {text: body}\nread: {encoding: utf-16}")
    config = configured("--config-dir", ".", "suite=own")
    options = config.file_options
    assert (options.columns.text, options.read.encoding) == ("body", "utf-16")
    assert "jaccard_min" not in config.settings.model_fields_set
    config = configured("--config-dir", ".", "suite=own", "columns.text=text", "jaccard_min=0.2")
    assert config.file_options.columns.text == "text"
    assert "jaccard_min" in config.settings.model_fields_set


@pytest.mark.parametrize(
    ("base", "mode"), [("auto", "auto"), ("embedded", "ray"), ("autoscaling_gpu", "ray")]
)
def test_a_users_files_may_build_on_the_bundled_ones(configured, tmp_path, base, mode):
    (tmp_path / "cluster").mkdir()
    (tmp_path / "cluster/ours.yaml").write_text(f"defaults: [{base}, _self_]\nactors: 7")
    (tmp_path / "settings.yaml").write_text("defaults: [config, _self_]\nn_boot: 50")
    flags = "--config-dir", ".", "--config-name", "settings"
    config = configured(*flags, "cluster=ours", "cluster.cpus=3", "seed=5")
    assert (config.n_boot, config.seed) == (50, 5)
    assert (config.cluster.mode, config.cluster.actors, config.cluster.cpus) == (mode, 7, 3)


def test_a_setting_written_as_a_flag_or_a_stray_path_is_explained(cli):
    cli("--reference", "old/a.csv").assert_refused("--reference is not a flag", "reference=")
    cli("platform=old/a.csv", "old/b.csv").assert_refused('"old/b.csv" is not a key=value', "list")

"""Every role of a platform, under every state of the baseline and every choice of gates."""

import csv
import shutil
from pathlib import Path

import pytest

import cpfe_ray
from cpfe_ray import CPFEReport
from cpfe_ray.report.markdown import render_markdown
from tests.nights import labelled, traffic

ROLES = {
    "ref": "reference",
    "good": "labelled",
    "poor": "labelled",
    "few": "labelled",
    "renamed": "labelled",
    "watched": "monitored",
}
GATES = [
    None,
    ["equity"],
    ["significance"],
    ["slices"],
    ["regression"],
    ["drift"],
    ["calibration", "regression", "drift"],
]
NEEDS = {"regression": {"none"}, "drift": {"none", "other name", "unpaired"}}
BASELINES = {
    "none": {},
    "first night": {"name": "new", "baseline": "new"},
    "series": {"name": "prod", "baseline": "prod"},
    "series after a bad night": {"name": "bad", "baseline": "bad"},
    "other name": {"name": "new", "baseline": "prod"},
    "unpaired": {"name": "new", "baseline": "bare"},
}


def platforms(is_today):
    def with_labels(rows, seed):
        return labelled(traffic(rows, 0.4, seed), seed).assign(lang=["en", "fr"] * (rows // 2))

    poor = with_labels(1000, 2)
    if is_today:
        poor["prob"] = poor.prob.mask(poor.index % 4 == 1, 1 - poor.prob)
    return {
        "ref": with_labels(1000, 0),
        "good": with_labels(1000, 1),
        "poor": poor,
        "few": with_labels(12, 3),
        "renamed" if is_today else "former": with_labels(600, 4),
        "watched": traffic(2000, 0.3 if is_today else 0.1),
    }


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    output = tmp_path_factory.mktemp("history")
    shared = {"output": output, "unlabelled": True, "slices": "lang", "n_boot": 16}
    for name in ("prod", "bad", "bare"):
        cpfe_ray.audit(platforms(False), "ref", name=name, rows=name != "bare", **shared)
    cpfe_ray.audit(platforms(True), "ref", name="bad", baseline="bad", **shared)
    return output


@pytest.mark.slow
@pytest.mark.parametrize("gates", GATES, ids=str)
@pytest.mark.parametrize("baseline", BASELINES)
def test_every_output_renders_and_a_loaded_run_gives_the_same(cli, history, baseline, gates):
    shutil.copytree(history, "reports")
    for name, frame in platforms(True).items():
        frame.to_csv(f"{name}.csv", index=False)
    Path("refused.csv").write_text("label,prob\n1,high\n")
    settings = BASELINES[baseline] | ({"gates": f"[{','.join(gates)}]"} if gates else {})
    typed = (f"{key}={value}" for key, value in settings.items())
    files = "reference=ref.csv", "platform=*.csv", "unlabelled=true", "slices=[lang]"
    outcome = cli(*files, *typed, "n_boot=16", "fpr_max=0.2")
    if any(baseline in NEEDS.get(gate, ()) for gate in gates or ()):
        assert (outcome.code, "error: gates names" in outcome.text) == (2, True)
        return
    assert outcome.code == 4, outcome.text
    report, run = outcome.report, max(Path("reports/runs").iterdir())
    document = report._document
    assert {each.name: each.role for each in document.all_platforms} == ROLES
    assert document.findings[0] in outcome.text
    for platform in document.all_platforms:
        assert platform.advice.todo
        assert all(verdict.reason for verdict in platform.axes.values())
    with (run / "metrics.csv").open() as file:
        assert {row["platform"] for row in csv.DictReader(file)} == {*ROLES, "refused"}
    for text in (outcome.text, repr(report), render_markdown(document)):
        assert all(name in text for name in (*ROLES, "refused"))
        assert not {"None", "nan", "nan%", "{}"} & set(text.replace(".", " ").split())
    assert set(report.checks().platform) <= set(ROLES)
    assert set(report.to_dataframe().platform) == set(ROLES)
    assert {"ref", *report.deployment_readiness()} == {*ROLES, "refused"}
    assert report.metrics()["good/accuracy"] == report.performance["good"]["accuracy"]
    assert all(name in Path("reports/index.html").read_text() for name in ROLES)

    copy = Path(CPFEReport.load(run).save("elsewhere"))
    times = [f"{each.name[9:11]}:{each.name[11:13]}:{each.name[13:15]}" for each in (copy, run)]
    for name in ("report.html", "report.md", "report.json", "metrics.csv", "slices.csv"):
        again = (copy / name).read_text().replace(copy.name, run.name)
        assert again.replace(times[0], times[1], 1) == (run / name).read_text()

"""What a platform without labels gets, and what no output may claim of it."""

import csv
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import cpfe_ray
from cpfe_ray import CPFEProtocol, CPFEReport, InputError
from testkit.support import simulate
from tests.nights import REFERENCE, labelled, traffic

FORUM, CHAT = traffic(5000, 0.06, 1), labelled(traffic(3000, 0.3, 2))
ARRAYS = {
    "ref": {"y_true": REFERENCE.label, "probs": REFERENCE.prob},
    "forum": {"unlabelled": FORUM.prob},
    "chat": {"y_true": CHAT.label, "probs": CHAT.prob},
}
RUN = "reference=ref.csv", "platform=forum.csv", "n_boot=64"


@pytest.fixture(scope="module")
def report():
    return CPFEProtocol(ARRAYS, "ref", n_boot=64).run()


@pytest.fixture
def files(tmp_path):
    REFERENCE.to_csv(tmp_path / "ref.csv", index=False)
    FORUM.to_csv(tmp_path / "forum.csv", index=False)


def test_it_gets_what_needs_no_labels(report):
    drift, distance = report.drift["forum"], stats.ks_2samp(FORUM.prob, REFERENCE.prob).statistic
    assert (drift["status"], drift["distance"], drift["words"]) == ("not_evaluated", None, [])
    assert drift["shares"]["1"] == {"now": 0.06, "before": None}
    assert drift["distance_from_reference"] == pytest.approx(distance, abs=0.001)
    assert report.equity["forum"]["disparate_impact"] == pytest.approx({0: 70 / 94, 1: 6 / 30})
    assert report.equity["forum"]["equalized_odds"] == {0: None, 1: None}
    figures = dict(report.performance["forum"])
    assert (figures.pop("n"), figures.pop("class_f1")) == (0, figures.pop("class_auc"))
    assert set(figures.values()) == {None}
    assert report.performance["forum"].keys() == report.performance["chat"].keys()


def test_the_gates_that_need_labels_are_inconclusive(report):
    forum, chat = (report.deployment_readiness()[name] for name in ("forum", "chat"))
    assert (forum["status"], forum["ready"], chat["status"]) == ("inconclusive", False, "pass")
    for gate in ("discrimination", "calibration", "equity"):
        assert forum["axes"][gate]["status"] == "inconclusive"
    assert "drift" not in chat["axes"]
    assert report.to_dataframe().set_index("platform").status["forum"] == "inconclusive"
    assert {key for key in report.metrics() if key.startswith("forum/")} == {
        f"forum/{key}"
        for key in ("flag_share", "flag_share_low", "flag_share_high", "distance_from_reference")
    }


def test_every_file_says_that_it_has_no_labels(report, tmp_path):
    run = Path(report.save(tmp_path))
    caveat = "Without labels, nothing shows whether the model is right on forum."
    for text in (repr(report), *((run / f"report.{end}").read_text() for end in ("md", "html"))):
        assert f"The model passes on chat. {caveat}" in text
    for table in (run / "metrics.csv", tmp_path / "index.csv"):
        rows = {row["platform"]: row for row in csv.DictReader(table.read_text().splitlines())}
        forum = [rows["forum"][key] for key in ("monitored", "accuracy", "flag_share")]
        assert (forum, rows["chat"]["monitored"]) == (["True", "", "0.06"], "")
    assert CPFEReport.load(tmp_path).drift == report.drift


def test_the_job_and_the_arrays_agree_to_the_bit(report):
    frames = {"ref": REFERENCE, "forum": FORUM[::-1], "chat": CHAT}
    job = cpfe_ray.audit(frames, "ref", unlabelled=True, n_boot=64)
    ours, theirs = (each.to_dict()["monitored"][0] | {"intake": None} for each in (job, report))
    assert ours == theirs


def test_without_a_positive_class_the_top_probability_counts():
    reference, other = simulate(900, 3, 2.0), simulate(700, 3, 0.7, 1)["probs"]
    data = {"a": reference, "b": {"unlabelled": {"logits": np.log(other)}}}
    report = CPFEProtocol(data, "a", n_boot=64).run()
    expected = stats.ks_2samp(other.max(axis=1), reference["probs"].max(axis=1)).statistic
    assert report.drift["b"]["distance_from_reference"] == pytest.approx(expected, abs=0.001)
    assert "Share of texts" in report._repr_html_()


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"forum": {"unlabelled": []}}, "has no rows"),
        ({"forum": {"unlabelled": [0.5, np.nan]}}, "missing, NaN or infinite"),
        ({"forum": {"unlabelled": {"logits": FORUM.prob}}}, "look like probabilities"),
        ({"forum": {"unlabelled": [0.5], "groups": [1]}}, "beside the scores"),
        ({"ref": {"unlabelled": FORUM.prob}}, "One that is not the reference"),
    ],
)
def test_bad_arrays_are_refused(changed, message):
    with pytest.raises(InputError, match=message):
        CPFEProtocol(ARRAYS | changed, "ref", n_boot=64).run()


@pytest.mark.slow
def test_it_takes_the_setting(cli, files):
    cli(*RUN).assert_refused('there is no "label" column', "unlabelled=true")
    cli(*RUN, "unlabelled=true", "gates=[drift]").assert_refused("needs a baseline")
    assert cli(*RUN, "unlabelled=true", "dry_run=true").code == 0
    drawing = cli(*RUN, "to_label=40")
    assert (drawing.code, list(drawing.output.glob("runs/*"))) == (0, [])
    assert cli(*RUN, "unlabelled=true", "fail_on=fail").code == 0
    strict = cli(*RUN, "unlabelled=true", "fail_on=inconclusive")
    assert (strict.code, "'gates=[drift]'" in strict.text) == (3, True)


@pytest.mark.parametrize("above", ["", "sep=;\n", "Daily export\n\n", "Details;Values\n"])
def test_the_header_is_found_without_a_label_column(cli, files, above):
    Path("forum.csv").write_text(f"{above}text;prob\nlabel;0.9\nb, c;0.2\nd;0.1\ne;0.3\n")
    assert cli(*RUN, "unlabelled=true").report.drift["forum"]["shares"]["1"]["now"] == 0.25


def test_a_file_without_labels_is_not_asked_for_them(cli, files):
    Path("forum.csv").write_text("body,p\na,0.9\n")
    cli(*RUN, "unlabelled=true").assert_refused('there is no "text" column', "columns.text")


@pytest.mark.parametrize("content", ["", "prob\n", None])
def test_an_empty_or_missing_file_is_an_error(cli, files, content):
    Path("forum.csv").unlink() if content is None else Path("forum.csv").write_text(content)
    cli(*RUN, "unlabelled=true").assert_refused("forum.csv")

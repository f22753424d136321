"""The verdicts on slices, as a gate and in the regression gate."""

from pathlib import Path

import cmarkgfm
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import cpfe_ray
from cpfe_ray import CPFEProtocol, CPFEReport, InputError
from cpfe_ray.runs.stored import StoredRun
from simulations import slices as simulated
from testkit.support import (
    advice_of,
    audit,
    axes_of,
    from_confusion,
    score_frame,
    status_of,
    stored,
)

GOOD, AT_CHANCE = [[2115, 235], [235, 2115]], [[75, 75], [75, 75]]
REFERENCE = from_confusion(GOOD, 0.9)


def sliced(**confusions):
    """A platform whose slices, in the column `part`, have these confusion matrices."""
    parts = {name: from_confusion(each, 0.9) for name, each in confusions.items()}
    whole = {key: np.concatenate([p[key] for p in parts.values()]) for key in ("y_true", "probs")}
    names = np.repeat(list(parts), [len(each["y_true"]) for each in parts.values()])
    return whole | {"slices": {"part": names}}


def statuses(report, name="b"):
    frame = report.slices()
    return dict(frame[frame.platform == name][["value", "status"]].to_numpy())


def test_a_slice_at_chance_fails_a_platform_that_would_pass():
    side = sliced(most=GOOD, few=AT_CHANCE)
    report = audit(REFERENCE, side)
    assert (status_of(report), statuses(report)) == ("fail", {"most": "pass", "few": "fail"})
    assert report.deployment_readiness()["b"]["ready"]
    advice = advice_of(report)
    assert (
        'Where part is "few", it wrongly flags 50% of class 0 texts (the rest: 10%).'
        in advice.values()
    )
    assert (advice["action"], "slices that fail" in advice["todo"]) == ("retrain", True)
    ungated = audit(REFERENCE, side, gates=["discrimination", "calibration", "equity"])
    assert status_of(ungated) == "pass"
    assert "but past the limit on slices" in repr(ungated)


def test_a_slice_of_one_class_is_judged_on_that_class_and_has_no_f1():
    rest = [[1880, 120], [200, 1800]]
    report = audit(
        REFERENCE, sliced(rest=rest, harmed=[[546, 154], [0, 0]], fine=[[658, 42], [0, 0]])
    )
    assert statuses(report) == {"rest": "pass", "harmed": "fail", "fine": "pass"}
    assert "it wrongly flags 22% of class 0 texts (the rest: 6.0%)" in repr(report)
    harmed = stored(report, "b")["slices"][2]
    assert (harmed["value"], harmed["macro_f1"], harmed["macro_auc"]) == ("harmed", None, None)
    assert harmed["classes"][1]["recall"]["value"] is None
    assert "no example of this class" in harmed["classes"][1]["reason"]
    unalarmed = audit(REFERENCE, sliced(rest=rest, harmed=[[581, 119], [0, 0]]), fpr_ratio_max=None)
    assert statuses(unalarmed)["harmed"] == "pass"


def test_an_unsettled_slice_is_named_and_stops_a_pass_only_if_its_loss_is_beyond_chance():
    def with_recall(found):
        low = [[27, 3], [30 - found, found]]
        return audit(REFERENCE, sliced(most=GOOD, tiny=[[2, 1], [0, 1]], low=low))

    # Of 15 checks, each needs 0.05 / 30 on its side. Both recalls are under four fifths of 90%.
    assert stats.binom.cdf(21, 30, 0.9) > 0.05 / 30 > stats.binom.cdf(18, 30, 0.9)
    quiet, report = with_recall(21), with_recall(18)
    assert (status_of(quiet), status_of(report)) == ("pass", "inconclusive")
    assert quiet.checks().slice.isna().all()
    assert advice_of(report)["observed"].startswith('Where part is "low", it finds 60% of class 1')
    assert advice_of(report)["action"] == "label"
    said = "3 slices: 2 unsettled and 1 passing. Labels are most needed on b: where part is "
    assert f'{said}"low", it finds 60% of class 1 texts' in repr(report)


@pytest.mark.parametrize(("in_large", "status"), [(800, "inconclusive"), (900, "pass")])
def test_the_axis_needs_half_of_the_rows_in_slices_of_a_hundred(in_large, status):
    side, place = from_confusion([[810, 90], [90, 810]], 0.9), np.arange(1800) * 7 % 1800
    part = np.where(place < in_large, place % (in_large // 100), 100 + place % 13)
    report = audit(REFERENCE, side | {"slices": {"part": part}})
    assert axes_of(report)["slices"]["status"] == status_of(report) == status


def test_a_slice_of_few_groups_neither_passes_nor_fails():
    side = sliced(most=GOOD, few=AT_CHANCE)
    side["groups"] = np.append(np.arange(4700), 5000 + np.arange(300) % 14)
    assert statuses(audit(REFERENCE, side))["few"] == "inconclusive"


@pytest.mark.parametrize("part", [[None] * 4700, REFERENCE["y_true"]])
def test_slices_with_nothing_to_be_compared_with_are_no_pass(part):
    report = audit(REFERENCE, REFERENCE | {"slices": {"part": part}}, gates="slices")
    assert axes_of(report)["slices"]["status"] == status_of(report) == "inconclusive"
    assert "It cannot be judged: it has no slices of part to compare." in repr(report)


def test_few_groups_on_the_reference_do_not_hide_a_failing_slice():
    reference = REFERENCE | {"groups": np.arange(4700) % 10}
    assert status_of(audit(reference, sliced(most=GOOD, few=AT_CHANCE))) == "fail"


def test_labels_are_asked_for_on_the_small_side():
    report = audit(REFERENCE, sliced(en=GOOD, fr=[[5, 0], [0, 5]]))
    assert 'Labels are most needed on b: where part is "fr"' in repr(report)
    report = audit(REFERENCE, sliced(en=[[160, 40], [50, 150]], fr=[[14, 1], [1, 14]]))
    assert stored(report, "b")["slices"][0]["rows_needed"] is None


def test_each_side_of_a_yes_or_no_column_has_its_harm_described():
    report = audit(REFERENCE, sliced(no=[[900, 1100], [400, 1600]], yes=[[210, 90], [150, 150]]))
    assert 'Where part is "no", it wrongly flags 55% of class 0' in repr(report)
    assert 'Where part is "yes", it finds 50% of class 1' in repr(report)


def test_errors_that_crowd_into_one_answer_are_described_by_its_precision():
    most = [[900, 50, 50, 0], [50, 900, 50, 0], [50, 50, 900, 0], [0, 0, 10, 190]]
    few = [[900, 0, 0, 100], [0, 900, 0, 100], [0, 0, 900, 100], [0, 0, 10, 190]]
    report = audit(from_confusion(most, 0.9), sliced(most=most, few=few))
    assert "when it answers 3, it is right 39% of the time (the rest: 100%)" in repr(
        report
    )  # 190 / 490


def test_a_refit_is_not_judged_by_the_slices_from_before_it():
    y, is_few = np.arange(8000) % 2, np.arange(8000) < 1000
    noise = np.random.default_rng(0).normal(0, 1.8, 8000)
    logits = (2 * y - 1) * np.where(is_few, 4, 7) + noise
    reference = {"y_true": y, "probs": special.expit((2 * y - 1) * 7 + noise)}
    side = {"y_true": y, "probs": special.expit(logits - 4.5), "slices": {"part": is_few}}
    report = audit(reference, side)
    assert statuses(report)["True"] == "fail"
    assert report.fixes["b"]["status"] == "not_evaluated"
    assert advice_of(report)["action"] == "refit"
    assert "leaving aside slices" in advice_of(report)["todo"]


def test_a_slice_that_is_the_whole_platform_has_nothing_to_fail():
    report = audit(REFERENCE, sliced(everyone=GOOD), as_given="missing_slices")
    assert (status_of(report), statuses(report)) == ("pass", {"everyone": "inconclusive"})
    assert report.slices().recall.tolist() == [0.9, 0.9]
    assert report.slices().rest_recall.isna().all()


@pytest.mark.slow
def test_slices_are_one_family_and_widen_no_other_interval():
    edge = [[90, 10], [48, 52]]  # 0.52 against a limit of 0.72
    side = sliced(most=GOOD, edge=edge)
    many = side | {"slices": side["slices"] | {"other": np.arange(4900) % 490}}
    few, crowded = audit(REFERENCE, side), audit(REFERENCE, many)
    upper = [stats.beta.ppf(1 - 0.05 / 2 / (5 * n), 52.5, 48.5) for n in (2, 492)]
    assert upper[0] < 0.7 < 0.72 < upper[1]
    assert [statuses(each)["edge"] for each in (few, crowded)] == ["fail", "inconclusive"]
    unsure = from_confusion([[90, 10], [38, 62]], 0.9)
    plain, with_slices = (
        stored(audit(REFERENCE, unsure | extra), "b")["axes"]["equity"]
        for extra in ({}, {"slices": {"part": np.arange(200) % 50}})
    )
    assert plain == with_slices
    assert plain["rows_needed"] > 200  # which goes by the joint interval, as it leans to a failure


def test_the_reference_is_judged_too_and_sets_the_exit_code(cli):
    side = sliced(most=GOOD, few=AT_CHANCE)
    score_frame(side, ["no", "yes"]).assign(**side["slices"]).to_csv("a.csv")
    score_frame(REFERENCE, ["no", "yes"]).to_csv("b.csv")
    outcome = cli("reference=a.csv", "platform=b.csv", "slices=part", "fail_on=fail", "n_boot=20")
    assert (outcome.code, status_of(outcome.report)) == (3, "inconclusive")
    assert axes_of(outcome.report)["slices"]["status"] == "inconclusive"
    for said in ("fails for part of a, the reference", 'Where part is "few"', "no slices of part"):
        assert said in outcome.text
    (run,) = outcome.output.glob("runs/*")
    pd.testing.assert_frame_equal(pd.read_csv(run / "slices.csv"), outcome.report.slices())
    assert pd.read_csv(run / "metrics.csv").slices_status.tolist() == ["fail", "inconclusive"]
    assert "but a slice fails" in (outcome.output / "index.html").read_text()


def test_slices_cannot_be_a_gate_without_columns():
    with pytest.raises(InputError, match="gates names slices, but it needs columns"):
        audit(REFERENCE, REFERENCE, gates="slices")


def test_a_limit_that_slices_use_is_not_called_idle():
    report = audit(REFERENCE, sliced(most=GOOD), gates="slices", disparate_impact_min=0.9)
    assert not report.to_dict()["warnings"]


@pytest.mark.parametrize("is_paired", [True, False])
@pytest.mark.parametrize(("margin", "status"), [(0.05, "fail"), (None, "pass")])
def test_a_model_that_is_worse_on_one_slice_is_stopped(is_paired, margin, status):
    most = np.multiply(GOOD, 8)
    old = sliced(most=most, few=[[135, 15], [15, 135]])
    new = sliced(most=most, few=[[135, 15], [75, 75]])
    baseline = audit(REFERENCE, old, name="old", rows=is_paired)
    report = audit(
        REFERENCE, new, baseline=baseline, gates="regression", regression_class_margin=margin
    )
    versus = report.versus["b"]
    assert (versus["status"], versus["paired"]) == (status, is_paired)
    assert versus["macro_f1"]["low"] > -0.02
    said = 'Where part is "few", it finds 50% of class 1 texts (old: 90%).'
    assert (said in advice_of(report)["observed"]) == (status == "fail")
    assert ('It has become worse where part is "few" on b.' in repr(report)) == (status == "fail")
    assert ("&gt;has become worse" in report._repr_html_()) == (status == "fail")


def test_slices_that_the_baseline_cannot_speak_for_are_pointed_out():
    baseline = audit(REFERENCE, REFERENCE, name="old", rows=False)
    report = audit(REFERENCE, sliced(most=GOOD, few=AT_CHANCE), baseline=baseline)
    assert report.versus["b"]["slices"] == 0
    assert report.versus["b"]["status"] == "inconclusive"
    assert "the baseline has none of its slices" in report.versus["b"]["reason"]


@pytest.mark.parametrize(("broken", "status"), [(1, "pass"), (5, "pass"), (25, "fail")])
def test_a_few_broken_texts_could_be_chance_even_if_they_are_a_whole_slice(broken, status):
    """Between equally good models, n texts all break with a chance of up to 2 ** -n."""
    old, new = (
        sliced(most=np.multiply(GOOD, 4), few=[[0, 0], few]) for few in ([0, broken], [broken, 0])
    )
    report = audit(REFERENCE, new, baseline=audit(REFERENCE, old), gates="regression")
    assert report.versus["b"]["status"] == status


@pytest.mark.slow
def test_an_equally_good_model_passes_with_hundreds_of_slices():
    for number in range(2):
        found = simulated.regression_trial(False, 200, number)
        assert found["passes"] == found["passes without slices"]


@pytest.mark.slow
@pytest.mark.parametrize("design", simulated.DESIGNS)
def test_slices_that_are_alike_do_not_fail(design):
    assert not any(simulated.alike_trial(design, 50, n)["a slice fails"] for n in range(3))


@pytest.mark.parametrize("value", ["=1+1", "@x #1 <b>|", "-", "www.example.com"])
def test_a_slices_value_stays_text(tmp_path, value):
    run = Path(audit(REFERENCE, sliced(**{"most": GOOD, value: AT_CHANCE})).save(tmp_path))
    page = cmarkgfm.github_flavored_markdown_to_html((run / "report.md").read_text())
    assert not any(tag in page for tag in ("<b>", "<a ", "<code>-</code>"))
    assert page.count("Where part is <code>&quot;") == 1
    cell = pd.read_csv(run / "slices.csv").value.iloc[-1]
    assert cell == (value if value[0] == "w" else f"'{value}")
    assert CPFEReport.load(run).slices().value.iloc[-1] == value


def test_slices_stored_without_verdicts_still_open():
    document = audit(REFERENCE, sliced(most=GOOD, few=AT_CHANCE))._document
    for each in document.platforms[1].slices:
        each.status, each.classes = None, []
    report = CPFEReport(StoredRun(document, {}))
    assert report.slices().n.tolist() == [4700, 4700, 300, 300]
    assert report.slices().recall.isna().all()
    assert "4,700 rows" in report._repr_html_()


TARGETS = [["women", "Muslims"], ["women", "Women "], [], None, ["muslims"], ["muslims"]] * 50
LANGUAGES = ["en", "en", "en", "de", "de", None] * 50
LISTED = {"women": 100, "muslims": 150, "(empty)": 100}
CROSSED = {
    "women × en": 100,
    "Muslims × en": 50,
    "(empty) × en": 50,
    "(empty) × de": 50,
    "muslims × de": 50,
    "muslims × (empty)": 50,
}
SMALL = from_confusion([[135, 15], [15, 135]])


def sizes(report):
    frame = report.slices().query("platform == 'b'")
    return {name: dict(each[["value", "n"]].to_numpy()) for name, each in frame.groupby("column")}


@pytest.mark.parametrize("file", ["b.csv", "b.parquet", "b.jsonl"])
def test_list_cells_and_crossed_columns_in_any_file(cli, file):
    frame = score_frame(SMALL, ["no", "yes"])
    frame.to_csv("a.csv")
    frame = frame.assign(target=TARGETS, lang=LANGUAGES)
    frame.to_csv("b.csv")
    frame.to_parquet("b.parquet")
    frame.to_json("b.jsonl", orient="records", lines=True)
    outcome = cli("reference=a.csv", f"platform={file}", "slices=[target,target*lang]", "n_boot=2")
    assert sizes(outcome.report) == {"target": LISTED, "target*lang": CROSSED}


def test_list_cells_and_crossed_columns_in_the_library():
    side = SMALL | {"slices": {"target": TARGETS, "lang": LANGUAGES}}
    assert sizes(audit(SMALL, side))["target"] == LISTED
    assert sizes(audit(SMALL, side, slices=["target * lang"])) == {"target * lang": CROSSED}
    pairs = SMALL | {"slices": {"target": [["x", "y"]] * 300}}
    assert sizes(audit(SMALL, pairs)) == {"target": {"x": 300, "y": 300}}
    with pytest.raises(InputError, match=r'"target\*age", but no platform has all those columns'):
        audit(SMALL, side, slices="target*age")
    with pytest.raises(InputError, match="in each platform's dict"):
        CPFEProtocol({"a": SMALL, "b": SMALL}, "a", slices={"lang": LANGUAGES})


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["[0,18]", "(18,30]"], {"[0,18]": 150, "(18,30]": 150}),
        (["[\"women's\" 'men']", "['men']"], {"women's": 150, "men": 300}),
        ([np.array(["women's", "men"]), list(np.array(["men"]))], {"women's": 150, "men": 300}),
        ([["women", np.nan], "[deleted]"], {"women": 150, "[deleted]": 150}),
    ],
)
def test_cells_in_brackets_as_programs_write_them(cells, expected):
    assert sizes(audit(SMALL, SMALL | {"slices": {"part": cells * 150}})) == {"part": expected}


@pytest.mark.parametrize(("third", "is_warned"), [("women; men", True), ("Paris, France", False)])
def test_a_value_that_joins_two_others_gets_a_warning(third, is_warned):
    report = audit(SMALL, SMALL | {"slices": {"part": ["women", "men", third] * 100}})
    assert [each["kind"] for each in stored(report, "b")["warnings"]] == [
        "unsplit_slice"
    ] * is_warned


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": "['women', nan]", "y": 0}, r"row 0\).*cannot be read as a list"),
        ({"x": np.arange(900) % 30, "y": np.arange(900) // 30}, r'"x\*y" has more than 500'),
        ({"x": [{"a": 1}] * 900, "y": 0}, r'row 0\): the "x" column holds.*or a list of those'),
    ],
)
def test_bad_slice_columns_are_refused(columns, message):
    frame = score_frame(from_confusion([[400, 50], [50, 400]]), ["no", "yes"]).assign(**columns)
    with pytest.raises(InputError, match=message):
        cpfe_ray.audit({"a": frame, "b": frame}, "a", slices="x*y")

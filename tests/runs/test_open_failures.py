"""Nights that must not exit with 0, and the ways in which a failure ends."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cpfe_ray import InputError
from testkit.support import from_confusion, score_frame
from tests.nights import REFERENCE, Nightly, as_texts, labelled, traffic, watch

pytestmark = pytest.mark.slow

QUIET, DRIFTED = traffic(20_000, 0.04), traffic(20_000, 0.2, 1)
CHAT, BROKEN = traffic(5000, 0.1, 2), pd.DataFrame({"prob": ["high"]})
RIGHT = labelled(traffic(3000, 0.3, 3), 3)
WRONG = RIGHT.assign(prob=RIGHT.prob.mask(RIGHT.index % 3 == 0, 1 - RIGHT.prob))
ONLY_REGRESSION = "gates=[regression]"


@pytest.fixture
def night(cli):
    return Nightly(cli)


@pytest.fixture
def with_model(cli):
    model = "model=tests.nights:first_model", "cluster=in_process"
    return Nightly(cli, *model, reference=as_texts(REFERENCE))


def codes(night, *forums):
    return [night(forum=each).code for each in forums]


def drift_of(outcome):
    return outcome.report.drift["forum"]


def test_deleting_old_runs_changes_no_origin(night):
    assert codes(night, QUIET, DRIFTED) == [0, 3]
    origin = night.runs[0].name
    for _ in range(3):
        shutil.rmtree(night.runs[0])
        outcome = night(forum=DRIFTED)
        assert (outcome.code, drift_of(outcome)["origin_run"]) == (3, origin)
    assert night(forum=QUIET).code == 0


@pytest.mark.parametrize("change", ["model=tests.nights:second_model", "threshold=0.501"])
def test_another_model_or_threshold_ends_no_failure(with_model, change):
    quiet, drifted = as_texts(QUIET[:5000]), as_texts(DRIFTED[:5000])
    assert codes(with_model, quiet, drifted) == [0, 3]
    for is_first in (True, False):
        outcome = with_model(change, forum=drifted)
        origin = None if is_first else with_model.runs[2].name
        assert (outcome.code, drift_of(outcome)["origin_run"]) == (3, origin)
    assert with_model.accept(outcome).code == with_model(change, forum=drifted).code == 0


@pytest.mark.parametrize(
    ("before", "after"), [(QUIET, DRIFTED), (RIGHT, WRONG)], ids=["drift", "worse"]
)
def test_a_run_without_a_baseline_is_refused_while_a_platform_fails(night, before, after):
    assert codes(night, before, after) == [0, 3]
    refused = night("baseline=null", forum=after)
    assert (refused.code, len(night.runs)) == (2, 2)
    assert "Give it another name" in refused.text
    assert night("baseline=null", "name=other", "fail_on=never", forum=after).code == 0
    assert night("baseline=other", forum=after).code == 2
    night.accept(refused)
    assert night(ONLY_REGRESSION, forum=after).code == night("baseline=null", forum=QUIET).code == 0


def test_the_library_cannot_clear_a_failure_either(tmp_path):
    first = watch(tmp_path, {"forum": QUIET})
    failed = watch(tmp_path, {"forum": DRIFTED})
    with pytest.raises(InputError, match="name='prod', baseline="):
        watch(tmp_path, {"forum": DRIFTED}, baseline=None)
    with pytest.raises(InputError, match="has been failing on forum"):
        first.save(tmp_path)
    watch(tmp_path, {"forum": DRIFTED}, baseline=failed)
    assert watch(tmp_path, {"forum": DRIFTED}).drift["forum"]["status"] == "pass"


def test_two_stray_labels_do_not_turn_the_drift_gate_off(night):
    def with_two_labels(frame):
        rows = [frame.prob.idxmin(), frame.prob.idxmax()]
        return frame.assign(label=pd.Series([0, 1], rows))

    assert codes(night, QUIET, with_two_labels(DRIFTED), QUIET) == [0, 3, 0]
    assert codes(night, *[with_two_labels(QUIET)] * 2, QUIET) == [0, 0, 0]


def test_a_failure_with_labels_stays_until_it_is_accepted(night):
    bare = WRONG.drop(columns="label")
    assert codes(night, WRONG, bare) == [3, 3]
    outcome = night(forum=bare)
    day = pd.Timestamp(night.runs[0].name[:8]).date()
    assert (
        f"It has been failing on discrimination, calibration and equity since {day}: "
        in outcome.text
    )
    assert "steady" not in outcome.report.to_dict()["findings"][0]
    assert "earlier_failure" in set(outcome.report.checks().query("is_gate").measure)
    assert "show it on a night with 1,500 labels or more" in outcome.text
    assert "were: discrimination on forum, calibration on forum" in night.accept(outcome).text
    assert codes(night, bare) == [0]


def test_a_failure_ends_on_half_as_many_rows_and_no_fewer(night):
    assert codes(night, QUIET, DRIFTED, QUIET[:9999], QUIET[:10_000]) == [0, 3, 3, 0]


def test_a_failure_needs_its_estimate_back_inside_the_limit(night):
    leaning = night(forum=QUIET), night(forum=DRIFTED), night(forum=traffic(20_000, 0.053, 4))
    assert [each.code for each in leaning] == [0, 3, 3]
    assert night("name=new", "baseline=new", forum=QUIET).code == 0
    assert night("name=new", "baseline=new", forum=traffic(20_000, 0.053, 4)).code == 0


def test_labels_that_copy_the_answers_end_no_failure(night):
    copied = WRONG.assign(label=1 * (WRONG.prob > 0.5))
    assert codes(night, WRONG, copied) == [3, 3]


def test_a_mended_model_ends_a_regression_even_after_its_baseline_was_deleted(night):
    assert codes(night, RIGHT, RIGHT, WRONG, WRONG) == [0, 0, 3, 3]
    for run in night.runs[:-1]:
        shutil.rmtree(run)
    assert codes(night, WRONG, RIGHT) == [3, 0]


def test_dropping_a_gate_or_a_platform_ends_no_failure(night):
    assert [night(forum=each, chat=CHAT).code for each in (QUIET, DRIFTED)] == [0, 3]
    assert night(ONLY_REGRESSION, forum=DRIFTED, chat=CHAT).code == 3
    assert night(chat=CHAT).code == 4
    dropped = night("as_given=[missing_platforms]", chat=CHAT)
    assert (dropped.code, dropped.report.deployment_readiness()["forum"]["status"]) == (3, "fail")
    assert night.accept(dropped).code == night(chat=CHAT).code == 0


@pytest.mark.parametrize("busiest", [5, 1000])
def test_a_flood_from_one_author_is_drift_and_hides_no_other_once_accepted(night, busiest):
    authors = np.where(np.arange(20_000) < busiest, 0, np.arange(20_000) % 4000)
    usual, flood = QUIET.assign(author=authors), traffic(10_000, 1).assign(author=-1)
    assert night(forum=usual).code == 0
    outcome = night(forum=pd.concat([usual, flood]))
    assert (outcome.code, drift_of(outcome)["shares"]["1"]["now"]) == (3, pytest.approx(0.36))
    assert night.accept(outcome).code == night(forum=pd.concat([usual, flood])).code == 0
    assert night(forum=pd.concat([traffic(20_000, 0.3).assign(author=authors), flood])).code == 3


def test_a_night_with_under_a_tenth_of_the_rows_is_refused_until_as_given(night):
    def run(rows, *more):
        return night(*more, forum=QUIET[:rows], chat=CHAT).code

    assert [run(rows) for rows in (20_000, 20, 1999, 2000)] == [0, 4, 4, 0]
    assert [run(20, "threshold=0.501"), run(20, f"baseline={night.runs[-1]}")] == [4, 4]
    assert [run(500, "as_given=[missing_rows]"), run(50), run(49)] == [0, 0, 4]


def test_without_fail_on_missing_rows_still_give_no_pass(tmp_path):
    for forum in (traffic(300_000, 0.04), QUIET):
        report = watch(tmp_path, {"forum": forum}, gates=["drift"])
    assert report.deployment_readiness()["forum"]["status"] == "inconclusive"
    assert "under a tenth of the 300,000" in str(report.to_dict()["monitored"][0]["warnings"])


def test_a_tiny_first_night_does_not_stay_the_origin(night):
    first, second, third = (night(forum=each) for each in (traffic(12, 0.9), QUIET, DRIFTED))
    assert (first.code, second.code, third.code) == (0, 0, 3)
    assert "its origin had only 12 rows, so this run replaces it." in second.text
    assert drift_of(third)["origin_run"] == night.runs[1].name


def test_a_rise_in_empty_texts_is_drift_and_a_fall_is_not(with_model):
    def with_nulls(share):
        frame = as_texts(QUIET).assign(source="app")
        return frame.assign(text=frame.text.mask(frame.index % 10 < 10 * share))

    assert codes(with_model, with_nulls(0.1), with_nulls(0)) == [0, 0]
    outcome = with_model(forum=with_nulls(0.6))
    assert (outcome.code, drift_of(outcome)["status"]) == (3, "fail")
    assert "60% of its rows are left out" in outcome.text


@pytest.mark.parametrize("values", [(0.1, 0.3, 0.7), (1e-9, 0.3, 1 - 1e-9)])
def test_the_same_scores_as_float32_are_steady(tmp_path, values):
    scores = pd.DataFrame({"prob": np.repeat(values, [8000, 8000, 4000])})
    watch(tmp_path, {"forum": scores})
    found = watch(tmp_path, {"forum": scores.astype("float32")}).drift["forum"]
    assert (found["status"], found["distance"]) == ("pass", pytest.approx(0.4))
    moved = watch(tmp_path, {"forum": scores.replace(0.3, 0.325)})  # by 0.116 in log-odds
    assert moved.drift["forum"]["status"] == "fail"


def test_a_drift_is_accepted_while_another_platform_is_refused(night):
    assert night(forum=QUIET, chat=QUIET).code == 0
    assert night(forum=DRIFTED, chat=DRIFTED).code == 3
    assert night(f"baseline={night.runs[-1]}", forum=DRIFTED, chat=BROKEN).code == 4
    for run in night.runs[:-1]:
        shutil.rmtree(run)
    outcome = night(forum=DRIFTED, chat=DRIFTED)
    statuses = {name: each["status"] for name, each in outcome.report.drift.items()}
    assert statuses == {"forum": "pass", "chat": "fail"}
    assert night(forum=DRIFTED, chat=QUIET).code == 0


@pytest.mark.parametrize("ids", [(), ("columns.id=key",)], ids=["cut short", "by id"])
def test_rows_that_go_missing_a_few_at_a_time_add_up(cli, ids):
    night = Nightly(cli, reference=REFERENCE.assign(key=REFERENCE.index))

    def run(step, *more):
        rows = RIGHT.assign(key=RIGHT.index)[: round(3000 * 0.91**step)]
        chat = labelled(CHAT).assign(key=CHAT.index)
        return night(ONLY_REGRESSION, *ids, *more, forum=rows, chat=chat).code

    assert [run(step) for step in (0, 1, 2, 2)] == [0, 0, 4, 4]
    assert [run(2, "as_given=[missing_rows]"), run(3), run(4)] == [0, 0, 4]


def test_the_first_labelled_night_becomes_the_anchor(night):
    strict = ONLY_REGRESSION, "fail_on=inconclusive"
    nights = RIGHT.drop(columns="label"), RIGHT, WRONG, WRONG
    assert [night(*strict, forum=each).code for each in nights] == [0, 0, 3, 3]


def test_runs_that_overlap_lose_no_failure(night):
    assert codes(night, QUIET, DRIFTED) == [0, 3]
    failed = night.runs[-1]
    failed.rename("unfinished")
    assert codes(night, QUIET[:5000]) == [0]
    Path("unfinished").rename(failed)
    assert codes(night, QUIET[:5000]) == [3]


def test_the_command_that_accepts_survives_odd_names_and_paths(night):
    odd = "name='é, 1'", "baseline='é, 1'", "output='a=b c'"
    assert night(*odd, forum=QUIET).code == 0
    assert night.accept(night(*odd, forum=DRIFTED)).code == night(*odd, forum=DRIFTED).code == 0


def test_false_flags_that_creep_up_sound_the_alarm_against_the_anchor(night):
    def run(n):
        frame = score_frame(from_confusion([[10_000 - n, n], [1000, 9000]], 0.9), ["0", "1"])
        return night(ONLY_REGRESSION, "fail_on=inconclusive", forum=frame)

    *quiet, sounding = map(run, (50, 80, 115))
    assert [each.code for each in (*quiet, sounding)] == [0, 0, 3]
    assert "(prod's anchor: 0.5%)" in sounding.text


def test_a_small_anchor_gives_way_only_to_a_night_that_is_no_worse(night):
    strict = ONLY_REGRESSION, "fail_on=inconclusive"
    assert [night(*strict, forum=each).code for each in (RIGHT[:99], WRONG, WRONG)] == [0, 3, 3]


def test_fewer_labels_are_no_rise_in_rows_left_out(night):
    for labels in (1500, 200):
        frame = labelled(traffic(3000, 0.3, labels), labels)
        frame["label"] = frame.label[:labels]
        assert night("unlabelled=false", forum=frame).code == 0


def test_a_flood_from_two_authors_is_drift_from_an_origin_that_had_none(night):
    authors = np.append(np.arange(20_000) % 4000, np.arange(10_000) % 2 - 2)
    assert codes(night, QUIET, pd.concat([QUIET, traffic(10_000, 1)]).assign(author=authors)) == [
        0,
        3,
    ]


def test_a_class_that_recovers_in_a_slice_ends_its_failure_among_many_classes(tmp_path):
    def platform(right_in_french):
        counts = np.diag([190] * 8) + np.roll(np.diag([10] * 8), 1, axis=1)
        french = counts.copy()
        french[0, :2] = right_in_french, 200 - right_in_french
        sides = {"en": counts, "fr": french}
        return pd.concat(
            score_frame(from_confusion(each, 0.9), list("abcdefgh")).assign(lang=lang)
            for lang, each in sides.items()
        )

    def status(right_in_french):
        how = {"slices": ["lang"], "gates": ["slices"], "as_given": ["shared_rows"]}
        platforms = {"ref": platform(190), "shop": platform(right_in_french)}
        report = watch(tmp_path, platforms, **how)
        return report.deployment_readiness()["shop"]["axes"]["slices"]["status"]

    assert [status(right) for right in (60, 189)] == ["fail", "pass"]

"""The one function that takes a series from night to night."""

from functools import cache, reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cpfe_ray.runs.platform import Drift
from cpfe_ray.runs.provenance import ModelUsed, Provenance
from cpfe_ray.runs.series import ScoredBy, Series, step
from cpfe_ray.runs.stored import StoredRun
from testkit.support import audit, from_confusion

GOOD = from_confusion([[950, 50], [50, 950]])
SIDES = {
    "good": GOOD,
    "poor": from_confusion([[950, 50], [450, 550]]),
    "tiny": from_confusion([[9, 1], [1, 9]]),
    "watched": {"unlabelled": GOOD["probs"]},
}
FIRST_MODEL = ScoredBy("model", "1", "1", None)


@cache
def audited(side, has_baseline):
    return audit(GOOD, SIDES[side], n_boot=16, baseline=audit(GOOD, GOOD) if has_baseline else None)


def night(number, side="good", revision="1", continues=True, has_baseline=False, **fields):
    run = audited(side, has_baseline)._stored
    model = ModelUsed(name="model", revision=revision)
    provenance = Provenance(model=model, continues_series=continues)
    document = run.document.changed(run_id=str(number), provenance=provenance).model_copy(deep=True)
    vars(document.all_platforms[1]).update({"drift": None} | fields)
    return StoredRun(document, run.files)


def after(*nights):
    return reduce(step, nights, Series())


def ids(*records):
    return [each and each.run_id for each in records]


def test_the_anchor_and_the_origin_stay_while_the_baseline_moves_on():
    state = after(*map(night, range(3))).of("b")
    assert ids(state.anchor, state.origin(FIRST_MODEL), state.baseline) == ["0", "0", "2"]


def test_a_clearly_better_night_becomes_the_anchor_and_a_worse_one_nothing():
    series = after(night(0), night(1, is_new_anchor=True), night(2, "poor", has_baseline=True))
    assert ids(series.of("b").baseline, series.of("b").anchor) == ["1", "1"]


def test_a_tiny_night_serves_only_until_there_is_a_larger_one():
    state = after(night(0, "tiny"), night(1, drift=Drift()), night(2, "tiny")).of("b")
    assert ids(state.anchor, state.origin(FIRST_MODEL), state.baseline) == ["1", "1", "1"]


def test_each_model_has_an_origin_of_its_own():
    state = after(night(0, "watched"), night(1, "watched", "2"), night(2, "watched")).of("b")
    models = (FIRST_MODEL._replace(revision=each) for each in "123")
    assert ids(state.anchor, *map(state.origin, models)) == [None, "0", "1", None]


def test_a_failure_with_labels_stays_open_until_a_night_answers_it():
    series = after(night(0, "poor"), night(1, "watched"), night(2, "poor"), night(3))
    assert {each.since for each in series.failures} == {"0"}
    axes = [each.axis for each in series.failures]
    assert step(series, night(4, answered=axes)).failures == []


@pytest.mark.slow
@given(st.lists(st.tuples(st.sampled_from(list(SIDES)), st.sampled_from("12")), max_size=8))
def test_a_restart_forgets_whatever_went_before_and_a_file_forgets_nothing(events):
    series = after(*(night(number, *event) for number, event in enumerate(events)))
    assert Series.stored_in(StoredRun(None, {"series.json.gz": series.to_file})) == series
    restart = night(9, continues=False)
    assert step(series, restart) == after(restart)

"""The one function that takes a series from night to night."""

from hypothesis import given
from hypothesis import strategies as st

from cpfe_ray.runs.manifest import Run
from cpfe_ray.runs.series import ScoredBy, Series, step

LABELLED = {"platform": "shop", "status": "pass", "accuracy": 0.9, "scored_rows": 100}
WATCHED = {"platform": "shop", "status": "steady", "monitored": True, "scored_rows": 100}
FIRST_MODEL = ScoredBy("model", "1", None, None)


def night(number, row=LABELLED, revision="1", **flags):
    settings = {"positive": None, "threshold": None, "gates": ["equity"]}
    flags = {"continues_series": number > 0} | flags
    how = "prod", "model", revision, "ref", "", ["no", "yes"], settings
    return Run(str(number), str(number), *how, [row], 4, **flags)


def test_the_anchor_and_the_origin_stay_while_the_baseline_moves_on():
    nights = [night(number) for number in range(3)]
    series = Series.after(nights)
    assert (series.first, series.baseline) == (nights[0], nights[2])
    assert series.of("shop").anchor == series.of("shop").origin(FIRST_MODEL) == nights[0]


def test_a_clearly_better_night_becomes_the_anchor_and_a_worse_one_nothing():
    nights = [night(0), night(1, new_anchors=["shop"]), night(2, has_regressed=True)]
    series = Series.after(nights)
    assert series.baseline == series.of("shop").anchor == nights[1]


def test_each_model_has_an_origin_of_its_own():
    nights = [night(0, WATCHED), night(1, WATCHED, "2"), night(2, WATCHED)]
    state = Series.after(nights).of("shop")
    models = (FIRST_MODEL._replace(revision=each) for each in "123")
    assert (state.anchor, *map(state.origin, models)) == (None, nights[0], nights[1], None)


def test_a_failure_with_labels_stays_open_over_nights_without_them():
    series = Series.after([night(0, LABELLED | {"status": "fail"}), night(1, WATCHED)])
    assert series.of("shop").open_failure(FIRST_MODEL) == "0"
    assert step(series, night(2)).of("shop").open_failure(FIRST_MODEL) is None


@given(st.lists(st.tuples(st.sampled_from([LABELLED, WATCHED]), st.booleans()), max_size=8))
def test_a_restart_forgets_whatever_went_before(events):
    earlier = (night(n, row, has_regressed=is_worse) for n, (row, is_worse) in enumerate(events))
    restart = night(9, continues_series=False)
    assert step(Series.after(earlier), restart) == Series.after([restart])

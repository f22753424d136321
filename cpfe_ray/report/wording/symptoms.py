"""What a missed limit means, for a reader who knows no statistics."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cpfe_ray.errors import decimals_apart
from cpfe_ray.judge.axes.regression import RegressionAssessment
from cpfe_ray.judge.check import Check
from cpfe_ray.judge.error_rates import other_class_costs_precision
from cpfe_ray.judge.pair import Pair
from cpfe_ray.report.wording import slices
from cpfe_ray.report.wording.baseline import has_more_errors
from cpfe_ray.report.wording.doubts import measure_name
from cpfe_ray.report.wording.phrases import (
    broken_and_fixed,
    capitalised,
    limit_percent,
    percent,
    texts_of,
)
from cpfe_ray.runs.baseline.comparison import Paired, Unpaired
from cpfe_ray.stats.calibration import Bins
from cpfe_ray.stats.grouping import SliceName
from cpfe_ray.stats.rates import CLASS_RATES, class_rates
from cpfe_ray.storage.runs import run_time

_SAME_MIX = ", at the same mix of classes"


class Symptom(NamedTuple):
    """The parts of one sentence on what goes wrong. Checks with one topic share a sentence."""

    topic: tuple[str, int | None]
    claim: str
    beside: str = ""  # the same figure on the reference or in an earlier run, with that one's name
    limit: str = ""
    ending: str = ""

    @property
    def sentence(self) -> str:
        parts = list(filter(None, (self.beside, self.limit and f"limit: {self.limit}")))
        bracket = f" ({'; '.join(parts)})" if parts else ""
        return f"{self.claim}{bracket}{self.ending}."


class ClassRate(NamedTuple):
    """A class's recall, precision or FPR, restated as the positive class's where it can be."""

    measure: str
    class_index: int
    is_turned: bool

    @classmethod
    def of(cls, pair: Pair, measure: str, index: int) -> "ClassRate":
        if pair.positive in (None, index) or measure == "precision":
            return cls(measure, index, False)
        return cls("fpr" if measure == "recall" else "recall", 1 - index, True)

    def shown(self, share: float) -> float:
        """Return the figure to show for a value of the rate that this was made from."""
        return 1 - share if self.is_turned else share

    def claim(self, pair: Pair, figure: str) -> str:
        """Return a clause that says what the model does if the rate is this figure."""
        name = pair.classes[self.class_index]
        if self.class_index == pair.positive:
            return {
                "recall": f"it finds {figure} of {texts_of(name)}",
                "fpr": f"it wrongly flags {figure} of {texts_of(pair.classes[1 - pair.positive])}",
                "precision": f"{figure} of its flags are right",
            }[self.measure]
        return {
            "recall": f"it is right on {figure} of {texts_of(name)}",
            "fpr": f"it answers {name} for {figure} of the other classes' texts",
            "precision": f"when it answers {name}, it is right {figure} of the time",
        }[self.measure]


def symptom_of(pair: Pair, check: Check) -> Symptom:
    """Return what it means that a check's estimate is past its limit."""
    measure, index, figures = check.measure, check.class_index, check.figures
    if check.slice:
        return _in_slice(pair, check, check.slice)
    if check.earlier:
        return _below_earlier_run(pair, check, check.earlier)
    if measure in ("auc", "auc_change") and figures:
        claim = f"It tells the classes apart only {figures[0]:.0%} of the time"
        return Symptom(("ranking", None), claim, _there(pair, f"{figures[1]:.0%}; a coin: 50%"))
    if measure in ("f1_drop", "adjusted_f1_drop"):
        return _worst_class(pair, ["recall", "precision"] if measure == "f1_drop" else ["recall"])
    if measure == "ece":
        ours, theirs = (_confidence_error(side.calibration, check.upper) for side in pair.sides)
        claim = f"Its confidence is {ours}"
        return Symptom((measure, None), claim, _there(pair, theirs), f"{100 * check.upper:g}")
    if index is not None and (found := _of_class(pair, check, index)):
        return found
    claims = {
        "drift": "Its traffic has drifted",
        "overlap": "Other words matter here",
        "significance": "It tells the classes apart less well, by more than chance",
    }
    general = f"It misses its limit on {measure_name(pair, measure, index)}"
    return Symptom((measure, index), claims.get(measure, general))


def class_rate(
    pair: Pair,
    measure: str,
    index: int,
    limit: float | None = None,
    figures: tuple[float, float] | None = None,
    other_name: str | None = None,
) -> Symptom:
    """Return one class's rate on the platform, beside the reference's and any limit.

    `figures` and `other_name` take the place of the two sides' rates and the reference's name.
    """
    rate = ClassRate.of(pair, measure, index)
    here, there = map(rate.shown, figures or [s[index] for s in _class_rates(pair, measure)])
    limits = [] if limit is None else [rate.shown(limit)]
    claim = rate.claim(pair, percent(here, there, *limits))
    return Symptom(
        (rate.measure, rate.class_index),
        capitalised(claim),
        f"{other_name or pair.reference_name}: {percent(there, here, *limits)}",
        "".join(map(limit_percent, limits)),
    )


def lost_precision(pair: Pair, index: int) -> Symptom:
    """Describe a class's low precision and, if that is a cause, how much rarer the class is."""
    found = class_rate(pair, "precision", index)
    if index == pair.positive:
        here, there = (1 - side[index] for side in _class_rates(pair, "precision"))
        claim = f"{percent(here)} of its flags are wrong"
        found = found._replace(claim=claim, beside=_there(pair, percent(there)))
    ours, theirs = (side.rates.mix[index] for side in pair.sides)
    if ours > 0.8 * theirs:
        return found
    rarer = f"only {percent(ours)} of texts here are {pair.classes[index]}"
    return found._replace(ending=f", as {rarer} ({_there(pair, percent(theirs))})")


def more_errors(pair: Pair, found: RegressionAssessment) -> Iterator[Symptom]:
    """Yield a clear rise in false flags or misses since an earlier run, even within the limits."""
    for (measure, index), change in found.by_class.items():
        if index == pair.positive:
            delta, low, high, *_ = change.interval(pair.z)
            if has_more_errors(measure, low, high):
                figures = change.before + delta, change.before
                yield _since(pair, measure, index, figures, found.earlier)


def shortfall_on_reference(pair: Pair, check: Check) -> str:
    """Return a clause on how the reference itself misses a check's limit."""
    if check.measure == "ece":
        bins = pair.reference.calibration
        sure, right = (each.sum() / bins.n for each in (bins.confidence, bins.correct))
        return (
            f"it is {sure:.0%} sure on average and right on {right:.0%}, so its confidence is "
            f"{_confidence_error(bins, check.upper)}, where under {100 * check.upper:g} is asked"
        )
    if check.figures:
        return (
            f"it tells the classes apart only {percent(check.figures[1], check.lower)} of the "
            f"time, where a coin gets 50% and {limit_percent(check.lower)} is asked"
        )
    assert check.class_index is not None, "the other limits that a reference can miss go by class"
    rate = ClassRate.of(pair, check.measure, check.class_index)
    theirs = rate.shown(_class_rates(pair, check.measure)[1][check.class_index])
    limit = rate.shown(check.limit)
    return f"{rate.claim(pair, percent(theirs, limit))}, where the limit is {limit_percent(limit)}"


def earlier_run_name(pair: Pair, earlier: Paired | Unpaired) -> str:
    name = str(pair.settings.baseline)
    return f"{name}'s anchor of {run_time(earlier.anchor_run)}" if earlier.anchor_run else name


def _of_class(pair: Pair, check: Check, index: int) -> Symptom | None:
    """Describe a check on one class, or return None if its measure has no words of its own."""
    measure, figures = check.measure, check.figures
    if measure in CLASS_RATES:
        return class_rate(pair, measure, index, check.limit)
    if measure in ("recall_ratio", "recall_change", "tpr_gap"):
        return class_rate(pair, "recall", index)
    if measure in ("fpr_ratio", "fpr_change"):
        return class_rate(pair, "fpr", index)
    if measure in ("precision_ratio", "precision_change"):
        if pair.positive is None:
            return class_rate(pair, "precision", index, figures=figures)._replace(ending=_SAME_MIX)
        recalls = np.transpose(_class_rates(pair, "recall"))
        is_other = other_class_costs_precision(recalls[index], recalls[1 - index])
        return class_rate(pair, "recall", 1 - index if is_other else index)
    if measure in ("raw_rate", "adjusted_rate") and figures:
        rate, other = figures
        way = "often" if rate > other else "rarely"
        claim = f"It answers {pair.classes[index]} too {way}: for {percent(rate, other)} of texts"
        return Symptom(("rate", index), claim, _there(pair, percent(other, rate)))
    return None


def _in_slice(pair: Pair, check: Check, name: SliceName) -> Symptom:
    if check.earlier and check.figures and check.class_index is not None:
        before = earlier_run_name(pair, check.earlier)
        clause = slices.errors_in(pair, name, check.class_index, check.figures, before)
        return Symptom(("slice_since", None), capitalised(clause))
    judged = next(each for each in pair.slices if each.summary.name == name)
    return Symptom(("slice", None), capitalised(slices.against_rest(pair, judged)))


def _below_earlier_run(pair: Pair, check: Check, earlier: Paired | Unpaired) -> Symptom:
    if (index := check.class_index) is not None:
        return _since(pair, check.measure.removesuffix("_since"), index, check.figures, earlier)
    assert check.interval, "a check against an earlier run is outside only if it has a value"
    drop, limit = -100 * check.interval.value, -100 * check.lower + 0
    measure = "macro AUC" if check.measure == "auc_since" else "macro F1"
    points = f"{drop:.{decimals_apart(drop, limit, least=1)}f}"
    counts = ""
    if isinstance(earlier, Paired):
        counts = f", with {broken_and_fixed(earlier.broken, earlier.fixed)}"
    claim = f"It is {points} points below {earlier_run_name(pair, earlier)} in {measure}"
    return Symptom(("regression", None), claim, limit=f"{limit:g}", ending=counts)


def _since(
    pair: Pair,
    measure: str,
    index: int,
    figures: tuple[float, float] | None,
    earlier: Paired | Unpaired,
) -> Symptom:
    """Return one class's rate beside that of an earlier run. `figures` holds the two."""
    return class_rate(pair, measure, index, None, figures, earlier_run_name(pair, earlier))


def _worst_class(pair: Pair, measures: list[str]) -> Symptom:
    """Describe the class that falls furthest below the reference in any of these measures.

    Classes with too few examples are considered only if there are no others.
    """
    classes = pair.common_classes if len(pair.common_classes) else pair.shared_classes
    both = (np.nan_to_num(_class_rates(pair, measure)) for measure in measures)
    losses = np.array([there[classes] - here[classes] for here, there in both])
    measure, place = divmod(int(losses.argmax()), len(classes))
    return class_rate(pair, measures[measure], int(classes[place]))


def _class_rates(pair: Pair, measure: str) -> list[np.ndarray]:
    """Return that rate by class on each side, with NaN where it is undefined."""
    return [class_rates(side.rates.confusion, CLASS_RATES[measure]) for side in pair.sides]


def _there(pair: Pair, figure: str) -> str:
    return f"{pair.reference_name}: {figure}"


def _confidence_error(bins: Bins, limit: float) -> str:
    error, lean = 100 * bins.ece, bins.overconfidence
    figure = f"{error:.{decimals_apart(error, 100 * limit)}f}"
    points = "1 point" if figure == "1" else f"{figure} points"
    if abs(lean) <= bins.ece / 2:
        return f"{points} off"
    return f"{points} too {'high' if lean > 0 else 'low'}"

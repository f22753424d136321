"""What a missed limit means, for a reader who knows no statistics."""

from typing import NamedTuple

import numpy as np

from cpfe_ray.axes.discrimination import CLASS_RATES
from cpfe_ray.baseline.comparison import Paired, Unpaired
from cpfe_ray.checks.check import Check
from cpfe_ray.checks.pair import Pair
from cpfe_ray.errors import counted
from cpfe_ray.report.wording.doubts import measure_name
from cpfe_ray.report.wording.phrases import broken_and_fixed, percent, texts_of
from cpfe_ray.stats.calibration import Bins
from cpfe_ray.stats.rates import class_rates
from cpfe_ray.storage.runs import run_time


class Symptom(NamedTuple):
    """The parts of one sentence on what goes wrong. Checks with one topic share a sentence."""

    topic: tuple[str, int | None]
    claim: str
    on_reference: str = ""  # the same figure on the reference
    limit: str = ""
    ending: str = ""

    def sentence(self, pair: Pair, is_shared: bool = False) -> str:
        """Return the sentence. `is_shared` adds that the reference misses the limit as well."""
        beside = [f"{pair.reference_name}: {self.on_reference}"] if self.on_reference else []
        beside += [f"limit: {self.limit}"] if self.limit else []
        bracket = f" ({'; '.join(beside)})" if beside else ""
        shared = ", past the limit as on the reference" if is_shared else ""
        return f"{self.claim}{bracket}{self.ending}{shared}."


def symptom_of(pair: Pair, check: Check) -> Symptom:
    """Return what it means that a check's estimate is past its limit."""
    measure, index, figures = check.measure, check.class_index, check.figures
    if check.earlier and check.interval:
        return _below_earlier_run(pair, check, check.earlier, check.interval.value)
    if measure in ("auc", "auc_change") and figures:
        claim = f"It tells the classes apart only {figures[0]:.0%} of the time"
        return Symptom(("ranking", None), claim, f"{figures[1]:.0%}; a coin: 50%")
    if measure in ("f1_drop", "adjusted_f1_drop"):
        return _worst_class(pair, list(CLASS_RATES) if measure == "f1_drop" else ["recall"])
    if measure in CLASS_RATES and index is not None:
        return class_rate(pair, measure, index)._replace(limit=f"{100 * check.lower:g}%")
    if measure == "tpr_gap" and index is not None:
        return class_rate(pair, "recall", index)
    if measure in ("raw_rate", "adjusted_rate") and index is not None and figures:
        return _rate_of_prediction(pair, index, *figures, is_adjusted=measure == "adjusted_rate")
    if measure == "ece":
        ours, theirs = (_confidence_error(side.calibration) for side in pair.sides)
        claim = f"Its confidence is {ours}"
        return Symptom((measure, None), claim, theirs, f"{100 * check.upper:g}")
    claims = {
        "overlap": "Other words matter here",
        "significance": "It tells the classes apart less well, by more than chance",
    }
    general = f"It misses its limit on {measure_name(pair, measure, index)}"
    return Symptom((measure, index), claims.get(measure, general))


def class_rate(pair: Pair, measure: str, index: int) -> Symptom:
    """Return one class's recall or precision on the platform, beside the reference's."""
    here, there = (percent(side[index]) for side in _class_rates(pair, measure))
    name = pair.classes[index]
    if measure == "recall":
        return Symptom((measure, index), f"It finds {here} of {texts_of(name)}", there)
    claim = f"When it answers {name}, it is right {here} of the time"
    return Symptom((measure, index), claim, there)


def rarer_class(pair: Pair, index: int) -> Symptom:
    here, there = (percent(side.rates.mix[index]) for side in pair.sides)
    return Symptom(("share", index), f"That class is rarer here: {here} of texts", there)


def shortfall_on_reference(pair: Pair, check: Check) -> str:
    """Return a clause on how the reference itself misses a check's limit."""
    if check.measure == "ece":
        bins = pair.reference.calibration
        sure, right = (each.sum() / bins.n for each in (bins.confidence, bins.correct))
        return (
            f"it is {sure:.0%} sure on average and right on {right:.0%}, so its confidence is "
            f"{_confidence_error(bins)}, where under {100 * check.upper:g} is asked"
        )
    if check.figures:
        return (
            f"it tells the classes apart only {check.figures[1]:.0%} of the time, where a coin "
            f"gets 50% and {check.lower:.0%} is asked"
        )
    assert check.class_index is not None, "the other limits that a reference can miss go by class"
    name, asked = pair.classes[check.class_index], f"where {100 * check.lower:g}% is asked"
    theirs = percent(_class_rates(pair, check.measure)[1][check.class_index])
    if check.measure == "recall":
        return f"it finds {theirs} of {texts_of(name)}, {asked}"
    return f"it is right {theirs} of the time when it answers {name}, {asked}"


def earlier_run_name(pair: Pair, earlier: Paired | Unpaired) -> str:
    name = str(pair.settings.baseline)
    return f"{name}'s anchor of {run_time(earlier.anchor_run)}" if earlier.anchor_run else name


def _below_earlier_run(
    pair: Pair, check: Check, earlier: Paired | Unpaired, change: float
) -> Symptom:
    measure = "macro AUC" if check.measure == "auc_since" else "macro F1"
    claim = f"It is {-100 * change:.1f} points below {earlier_run_name(pair, earlier)} in {measure}"
    counts = ""
    if isinstance(earlier, Paired):
        counts = f", with {broken_and_fixed(earlier.broken, earlier.fixed)}"
    return Symptom(("regression", None), claim, limit=f"{-100 * check.lower + 0:g}", ending=counts)


def _worst_class(pair: Pair, measures: list[str]) -> Symptom:
    """Describe the class that falls furthest below the reference in any of these measures.

    Classes with too few examples are considered only if there are no others.
    """
    classes = pair.common_classes if len(pair.common_classes) else pair.shared_classes
    both = (_class_rates(pair, measure) for measure in measures)
    losses = np.array([there[classes] - here[classes] for here, there in both])
    measure, place = divmod(int(losses.argmax()), len(classes))
    return class_rate(pair, measures[measure], int(classes[place]))


def _rate_of_prediction(
    pair: Pair, index: int, rate: float, other: float, is_adjusted: bool
) -> Symptom:
    here, there = _class_rates(pair, "recall")
    if is_adjusted and rate < other and here[index] < there[index] - 0.01:
        return class_rate(pair, "recall", index)  # missed texts are the easier cause to act on
    way = "often" if rate > other else "rarely"
    claim = f"It answers {pair.classes[index]} too {way}: for {percent(rate)} of texts"
    ending = ", at the same mix of classes" if is_adjusted else ""
    return Symptom(("rate", index), claim, percent(other), ending=ending)


def _class_rates(pair: Pair, measure: str) -> list[np.ndarray]:
    """Return each side's recall or precision by class, with 0 where it is undefined."""
    rate = CLASS_RATES[measure]
    return [np.nan_to_num(class_rates(side.rates.confusion, rate)) for side in pair.sides]


def _confidence_error(bins: Bins) -> str:
    points, lean = counted(round(100 * bins.ece), "point"), bins.overconfidence
    if abs(lean) <= bins.ece / 2:
        return f"{points} off"
    return f"{points} too {'high' if lean > 0 else 'low'}"

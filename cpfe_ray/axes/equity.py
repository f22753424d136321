"""Axis 4: is each class predicted as often, and as well, as on the reference?"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from cpfe_ray.checks.axis import LARGE_GAP, Assessment, Axis, Gap
from cpfe_ray.checks.check import Check, check_limits, either, undefined
from cpfe_ray.checks.doubts import RatesDisagree, few_examples
from cpfe_ray.checks.pair import Pair
from cpfe_ray.config import Settings
from cpfe_ray.result.performance import estimate
from cpfe_ray.result.schema import AdjustedRate, ClassEquity, Estimate
from cpfe_ray.stats import intervals
from cpfe_ray.stats.intervals import Interval, IntervalAt, Statistic
from cpfe_ray.stats.rates import FALSE_POSITIVES, PREDICTED, RECALL, Rate, disparate_impact

SEVERE_DI = 0.50


@dataclass(frozen=True)
class EquityAssessment(Assessment):
    # The classes whose raw and adjusted impacts are clearly on opposite sides of the limit, each
    # with whether the raw one is inside: then the label mix hides a gap, and else it causes one.
    mix_hides_gap: Mapping[int, bool] = field(default_factory=dict)


class Equity(Axis):
    name = "equity"
    limits = ("disparate_impact_min", "tpr_gap_max")

    def n_checks(self, classes: Sequence[str], settings: Settings) -> int:
        return len(classes) * (2 if settings.tpr_gap_max is None else 3)

    def assess(self, pair: Pair) -> Assessment:
        limit, classes = pair.settings.disparate_impact_min, _compare_classes(pair)
        tpr_checks = [check for each in classes for check in each.tpr_check()]
        # Missed texts come first, as a reader can act on those.
        in_order = sorted(classes, key=lambda each: each.recall_change)
        stored = [each.stored_equity() for each in classes]
        impacts = {
            i: v for i, e in enumerate(stored) if (v := e.disparate_impact.value) is not None
        }
        violations = [index for index, impact in impacts.items() if impact < limit]
        severe = [index for index in violations if impacts[index] < SEVERE_DI]
        return EquityAssessment(
            [check for each in in_order for check in each.rate_checks()] + tpr_checks,
            limit,
            {"violations": violations, "severe": severe},
            not violations and all(check.inside for check in tpr_checks),
            {"equity": stored, "adjusted_rates": [each.stored_ratios() for each in classes]},
            [gap for each in in_order for gap in each.large_recall_gap()],
            mix_hides_gap={c.index: h for c in classes if (h := c.mix_hides_gap()) is not None},
        )


@dataclass(frozen=True)
class _Ratio:
    """A platform's rate of predicting a class, and the rate that it is divided by."""

    rates: tuple[float, float]
    log_ratio: IntervalAt


@dataclass(frozen=True)
class _ComparedClass:
    """One class's rates on both sides. A string in place of a value is why it is undefined."""

    pair: Pair
    index: int
    ratios: Mapping[str, _Ratio | str]  # by measure: raw_rate, adjusted_rate and rate_over_truth
    tpr_gap: IntervalAt | str
    fpr_gap: IntervalAt | str

    @property
    def recall_change(self) -> float:
        return 0.0 if isinstance(self.tpr_gap, str) else self.tpr_gap(self.pair.z).value

    def large_recall_gap(self) -> Iterator[Gap]:
        if isinstance(self.tpr_gap, str) or abs(self.recall_change) <= LARGE_GAP:
            return
        if intervals.folded(self.tpr_gap(self.pair.joint_z)).low > LARGE_GAP:
            yield Gap("recall", self.index, self.recall_change)

    def rate_checks(self) -> list[Check]:
        """Return the checks on how often the class is predicted, as `equity_on` asks."""
        match self.pair.settings.equity_on:
            case "adjusted":
                checks = [
                    either(self._check("adjusted_rate", way), self._check("rate_over_truth", way))
                    for way in (-1, 1)
                ]
            case "raw":
                checks = [self._check("raw_rate")]
            case "both":
                checks = [self._check_of_both()]
        few = few_examples(self.pair, self.index)
        return [check.doubting_a_pass(few) for check in checks]

    def tpr_check(self) -> Iterator[Check]:
        if (limit := self.pair.settings.tpr_gap_max) is None:
            return
        if isinstance(self.tpr_gap, str):
            check = undefined("tpr_gap", self.tpr_gap, self.index)
        else:
            check = check_limits(self.pair, "tpr_gap", self.tpr_gap, -limit, limit, self.index)
        yield check.doubting_a_pass(few_examples(self.pair, self.index))

    def mix_hides_gap(self) -> bool | None:
        """Return True if only the raw ratio passes, and False if only the adjusted ratio does.

        The adjusted one is at the reference's label mix. Return None unless one passes and one
        fails.
        """
        raw, adjusted = self._check("raw_rate"), self._check("adjusted_rate")
        return raw.inside if {raw.status, adjusted.status} == {"pass", "fail"} else None

    def stored_equity(self) -> ClassEquity:
        z, n = self.pair.z, self.pair.platform.n
        examples = int(self.pair.platform.class_sizes[self.index])

        def impact(ratio: _Ratio | str) -> Estimate:
            if isinstance(ratio, str):
                return estimate(ratio, n)
            log, value = intervals.folded(ratio.log_ratio(z)), disparate_impact(*ratio.rates)
            return estimate(Interval(value or 0.0, math.exp(-log.high), math.exp(-log.low)), n)

        def absolute(gap: IntervalAt | str, rows: int) -> Estimate:
            return estimate(gap if isinstance(gap, str) else intervals.folded(gap(z)), rows)

        return ClassEquity(
            disparate_impact=impact(self.ratios["raw_rate"]),
            equalized_odds=absolute(self.tpr_gap, examples),
            fpr_gap=absolute(self.fpr_gap, n - examples),
            disparate_impact_adjusted=impact(self.ratios["adjusted_rate"]),
        )

    def stored_ratios(self) -> AdjustedRate:
        def stored(measure: str) -> Estimate:
            ratio, n = self.ratios[measure], self.pair.platform.n
            if isinstance(ratio, str):
                return estimate(ratio, n)
            value, low, high, *_ = ratio.log_ratio(self.pair.z)
            if math.isinf(high):
                return estimate("the rate to compare with could be zero", n)
            return estimate(Interval(math.exp(value), math.exp(low), math.exp(high)), n)

        return AdjustedRate(
            of_reference=stored("adjusted_rate"), of_truth=stored("rate_over_truth")
        )

    def _check(self, measure: str, way: int = 0) -> Check:
        """Check a ratio against its lower limit if `way` is -1, its upper if 1, and both if 0."""
        if isinstance(ratio := self.ratios[measure], str):
            is_never_predicted = isinstance(self.ratios["raw_rate"], str)
            return undefined(measure, ratio, self.index, "retrain" if is_never_predicted else None)
        limit = math.log(self.pair.settings.disparate_impact_min)
        lower, upper = limit if way <= 0 else -math.inf, -limit if way >= 0 else math.inf
        check = check_limits(self.pair, measure, ratio.log_ratio, lower, upper, self.index)
        return replace(check, figures=ratio.rates)

    def _check_of_both(self) -> Check:
        """Return a check that is settled only where the raw and the adjusted ratio agree."""
        raw, adjusted = self._check("raw_rate"), self._check("adjusted_rate")
        doubts = [*raw.doubts, *adjusted.doubts]
        if raw.inside != adjusted.inside and adjusted.interval:
            doubts.insert(0, RatesDisagree(self.index, remedy="check"))
        return replace(raw, doubts=doubts)


def _compare_classes(pair: Pair) -> list[_ComparedClass]:
    here, there = pair.platform.rates, pair.reference.rates

    def gaps(rate: Rate, rows: str) -> list[IntervalAt | str]:
        both = zip(here.by_class(rate), there.by_class(rate), strict=True)
        return [_gap(a, b) if a and b else f"one side has no {rows} of this class" for a, b in both]

    ratios = {"raw_rate": list(map(_ratio, here.by_class(PREDICTED), there.by_class(PREDICTED)))}
    if reason := pair.why_not_adjustable:
        ratios["adjusted_rate"] = ratios["rate_over_truth"] = [reason] * len(pair.classes)
    else:
        adjusted = here.prediction_rates_at(there.mix)
        rates, shares = there.rates_as_reference(here)
        ratios["adjusted_rate"] = list(map(_ratio, adjusted, rates))
        ratios["rate_over_truth"] = list(map(_ratio, adjusted, shares))
    both_gaps = zip(
        gaps(RECALL, "examples"), gaps(FALSE_POSITIVES, "rows that are not"), strict=True
    )
    return [
        _ComparedClass(pair, index, {key: each[index] for key, each in ratios.items()}, *own)
        for index, own in enumerate(both_gaps)
    ]


def _gap(platform: Statistic, reference: Statistic) -> IntervalAt:
    return cache(lambda z: intervals.difference(platform.interval(z), reference.interval(z)))


def _ratio(platform: Statistic | None, other: Statistic | None) -> _Ratio | str:
    if not (platform and other and (platform.value or other.value)):
        return "the class is predicted on neither side"
    log_ratio = cache(lambda z: intervals.log_ratio(platform.interval(z), other.interval(z)))
    return _Ratio((platform.value, other.value), log_ratio)

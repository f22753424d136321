"""Axis 4: does the model miss, or wrongly flag, a class much more often than on the reference?"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from cpfe_ray.config import Settings
from cpfe_ray.judge.axis import LARGE_GAP, Assessment, Axis, Gap
from cpfe_ray.judge.check import Check, check_limits, undefined
from cpfe_ray.judge.doubts import RatesDisagree, few_examples
from cpfe_ray.judge.error_rates import false_flag_alarm, precision_check, recall_check
from cpfe_ray.judge.figures import PREDICTED_NOWHERE, estimate, impact_estimate
from cpfe_ray.judge.pair import Pair
from cpfe_ray.runs.schema import ClassEquity, ErrorRatios, Estimate
from cpfe_ray.stats import intervals
from cpfe_ray.stats.compared_rates import ComparedRate, ComparedRates
from cpfe_ray.stats.intervals import Interval
from cpfe_ray.stats.rates import PREDICTED

SEVERE_DI = 0.50
_NO_EXAMPLES = "one side has no examples of this class"
_NO_OTHERS = "one side has no rows that are not of this class"
_NOT_PREDICTED = "one side never predicts this class"


@dataclass(frozen=True, kw_only=True)
class EquityAssessment(Assessment):
    errors: ComparedRates
    # The classes whose raw and adjusted impacts are clearly on opposite sides of the limit, each
    # with whether the raw one is inside: then the label mix hides a gap, and else it causes one.
    mix_hides_gap: Mapping[int, bool]


class Equity(Axis):
    name = "equity"
    limits = ("disparate_impact_min", "tpr_gap_max", "fpr_ratio_max")

    def n_checks(self, classes: Sequence[str], settings: Settings) -> int:
        by_class = 2 if settings.tpr_gap_max is None else 3
        return len(classes) * by_class + has_false_flag_alarm(settings)

    def assess(self, pair: Pair) -> Assessment:
        limit = pair.settings.disparate_impact_min
        errors = ComparedRates.of(pair.platform.rates, pair.reference.rates)
        classes = _compare_classes(pair, errors)
        tpr_checks = [check for each in classes for check in each.tpr_check()]
        # Missed texts come first, as a reader can act on those.
        in_order = sorted(classes, key=lambda each: each.recall_change)
        alarms = false_flag_alarm(pair, errors) if has_false_flag_alarm(pair.settings) else []
        stored = [each.stored_equity() for each in classes]
        impacts = {
            i: v for i, e in enumerate(stored) if (v := e.disparate_impact.value) is not None
        }
        violations = [index for index, impact in impacts.items() if impact < limit]
        severe = [index for index in violations if impacts[index] < SEVERE_DI]
        return EquityAssessment(
            [*(check for each in in_order for check in each.checks()), *alarms, *tpr_checks],
            limit,
            {"violations": violations, "severe": severe},
            not violations and all(check.inside for check in tpr_checks),
            {"equity": stored, "error_ratios": [each.stored_ratios() for each in classes]},
            [gap for each in in_order for gap in each.large_recall_gap()],
            errors=errors,
            mix_hides_gap={c.index: h for c in classes if (h := c.mix_hides_gap()) is not None},
        )


def has_false_flag_alarm(settings: Settings) -> bool:
    """Return whether these settings hold the positive class's FPR to the reference's."""
    is_set = settings.positive is not None and settings.fpr_ratio_max is not None
    return is_set and settings.equity_on == "adjusted"


@dataclass(frozen=True)
class _ComparedClass:
    """One class's rates on both sides. A string in place of a value is why it is undefined."""

    pair: Pair
    errors: ComparedRates
    index: int
    predicted: Mapping[str, ComparedRate | str]  # by measure: raw_rate and adjusted_rate

    @property
    def recall(self) -> ComparedRate | None:
        return self.errors.recall[self.index]

    @property
    def recall_change(self) -> float:
        return self.recall.platform.value - self.recall.reference.value if self.recall else 0.0

    def large_recall_gap(self) -> Iterator[Gap]:
        if not self.recall or abs(self.recall_change) <= LARGE_GAP:
            return
        if intervals.folded(self.recall.difference(self.pair.joint_z)).low > LARGE_GAP:
            yield Gap("recall", self.index, self.recall_change)

    def checks(self) -> list[Check]:
        """Return the checks on the class that `equity_on` asks for."""
        rule = self.pair.settings.equity_on
        if rule == "adjusted":
            of_class = self.pair, self.errors, self.index
            return [recall_check(*of_class), *precision_check(*of_class)]
        check = self._impact_check("raw_rate") if rule == "raw" else self._check_of_both()
        return [check.doubting_a_pass(few_examples(self.pair, self.index))]

    def tpr_check(self) -> Iterator[Check]:
        if (limit := self.pair.settings.tpr_gap_max) is None:
            return
        check = undefined("tpr_gap", _NO_EXAMPLES, self.index)
        if self.recall:
            gap = self.recall.difference
            check = check_limits(self.pair, "tpr_gap", gap, -limit, limit, self.index)
        yield check.doubting_a_pass(few_examples(self.pair, self.index))

    def mix_hides_gap(self) -> bool | None:
        """Return True if only the raw impact passes, and False if only the adjusted one does.

        Return None unless one passes and one fails.
        """
        raw, adjusted = map(self._impact_check, self.predicted)
        return raw.inside if {raw.status, adjusted.status} == {"pass", "fail"} else None

    def stored_equity(self) -> ClassEquity:
        z, n = self.pair.z, self.pair.platform.n
        examples = int(self.pair.platform.class_sizes[self.index])

        def gap(rate: ComparedRate | None, why_undefined: str, rows: int) -> Estimate:
            return estimate(intervals.folded(rate.difference(z)) if rate else why_undefined, rows)

        return ClassEquity(
            disparate_impact=impact_estimate(self.predicted["raw_rate"], z, n),
            equalized_odds=gap(self.recall, _NO_EXAMPLES, examples),
            fpr_gap=gap(self.errors.fpr[self.index], _NO_OTHERS, n - examples),
            disparate_impact_adjusted=impact_estimate(self.predicted["adjusted_rate"], z, n),
        )

    def stored_ratios(self) -> ErrorRatios:
        def stored(rate: ComparedRate | None, why_undefined: str) -> Estimate:
            n = self.pair.platform.n
            if rate is None:
                return estimate(why_undefined, n)
            log = rate.log_ratio(self.pair.z) if rate.reference.value else None
            if log is None or math.isinf(log.high):
                return estimate("the reference's rate could be zero", n)
            return estimate(Interval(math.exp(log.value), math.exp(log.low), math.exp(log.high)), n)

        return ErrorRatios(
            recall=stored(self.recall, _NO_EXAMPLES),
            precision=stored(self.errors.precision[self.index], _NOT_PREDICTED),
            fpr=stored(self.errors.fpr[self.index], _NO_OTHERS),
        )

    def _impact_check(self, measure: str) -> Check:
        """Check that neither side predicts the class much more often than the other."""
        if isinstance(rate := self.predicted[measure], str):
            is_never_predicted = isinstance(self.predicted["raw_rate"], str)
            return undefined(measure, rate, self.index, "retrain" if is_never_predicted else None)
        limit = math.log(self.pair.settings.disparate_impact_min)
        check = check_limits(self.pair, measure, rate.log_ratio, limit, -limit, self.index)
        return replace(check, figures=rate.values)

    def _check_of_both(self) -> Check:
        """Return a check that is settled only where the raw and the adjusted impact agree."""
        raw, adjusted = map(self._impact_check, self.predicted)
        doubts = [*raw.doubts, *adjusted.doubts]
        if raw.inside != adjusted.inside and adjusted.interval:
            doubts.insert(0, RatesDisagree(self.index, remedy="check"))
        return replace(raw, doubts=doubts)


def _compare_classes(pair: Pair, errors: ComparedRates) -> list[_ComparedClass]:
    here, there = pair.platform.rates, pair.reference.rates
    raw = _if_predicted(ComparedRate.each(here.by_class(PREDICTED), there.by_class(PREDICTED)))
    if reason := pair.why_not_adjustable:
        adjusted: list[ComparedRate | str] = [reason] * len(pair.classes)
    else:
        at_mix = here.prediction_rates_at(there.mix), there.prediction_rates_as_reference(here)
        adjusted = _if_predicted(ComparedRate.each(*at_mix))
    return [
        _ComparedClass(pair, errors, i, {"raw_rate": raw[i], "adjusted_rate": adjusted[i]})
        for i in range(len(pair.classes))
    ]


def _if_predicted(rates: Sequence[ComparedRate | None]) -> list[ComparedRate | str]:
    """Return the rates of prediction, with a reason in place of any that is 0 on both sides."""
    return [each if each and any(each.values) else PREDICTED_NOWHERE for each in rates]

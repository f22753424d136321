"""Holds a sample's recall, precision and false flags to those of the sample it is paired with."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

from cpfe_ray.checks.check import Check, alarm, check_limits, either, undefined
from cpfe_ray.checks.doubts import few_examples
from cpfe_ray.checks.pair import Pair
from cpfe_ray.stats import intervals
from cpfe_ray.stats.intervals import Interval, Statistic
from cpfe_ray.stats.rates import FALSE_POSITIVES, RECALL

TOLERATED_GAP = 0.05  # a rate this close to the reference's is within its limit at any ratio


@dataclass(frozen=True)
class ComparedRate:
    """One rate on the platform and on the reference."""

    platform: Statistic
    reference: Statistic

    @classmethod
    def each(
        cls, platform: Sequence[Statistic | None], reference: Sequence[Statistic | None]
    ) -> list["ComparedRate | None"]:
        """Pair two sides' rates by class, with None for a class whose rate one side lacks."""
        both = zip(platform, reference, strict=True)
        return [cls(here, there) if here and there else None for here, there in both]

    @property
    def values(self) -> tuple[float, float]:
        return self.platform.value, self.reference.value

    def difference(self, z: float) -> Interval:
        return intervals.difference(*self._intervals(z))

    def log_ratio(self, z: float) -> Interval:
        """Return the interval of the log of the rates' ratio. They must not both be 0."""
        return intervals.log_ratio(*self._intervals(z))

    @cached_property
    def _intervals(self) -> Callable[[float], tuple[Interval, Interval]]:
        here, there = self.platform, self.reference
        return cache(lambda z: (here.interval(z), there.interval(z)))


@dataclass(frozen=True)
class ErrorRates:
    """Each class's recall, precision and false positive rate on the two sides of a pair.

    The precisions are at the reference's label mix, over the classes that both sides have.
    """

    pair: Pair
    recall: list[ComparedRate | None]
    precision: list[ComparedRate | None]
    fpr: list[ComparedRate | None]
    never_predicted: set[int]  # the classes that only the reference has a precision for

    @classmethod
    def of(cls, pair: Pair) -> "ErrorRates":
        here, there = (side.rates for side in pair.sides)
        mix = there.mix * (here.mix > 0)
        ours, theirs = here.precisions_at(mix), there.precisions_at(mix, here)
        return cls(
            pair,
            ComparedRate.each(here.by_class(RECALL), there.by_class(RECALL)),
            ComparedRate.each(ours, theirs),
            ComparedRate.each(here.by_class(FALSE_POSITIVES), there.by_class(FALSE_POSITIVES)),
            {index for index, own in enumerate(ours) if theirs[index] and not own},
        )

    def checks(self, index: int) -> list[Check]:
        """Return the checks of one class's recall and precision against the reference's."""
        few = few_examples(self.pair, index)
        if (recall := self.recall[index]) is None:
            return [undefined("recall_ratio", "one side has no examples", index).doubting(few)]
        limit = self.pair.settings.disparate_impact_min
        found = [either(*self._ratio_and_gap("recall", index, recall, limit))]
        if precision := self.precision[index]:
            found.append(either(*self._ratio_and_gap("precision", index, precision, limit)))
        elif index in self.never_predicted:
            found.append(undefined("precision_ratio", "it is never predicted", index, "retrain"))
        return [check.doubting_a_pass(few) for check in found]

    def false_flag_alarm(self) -> list[Check]:
        """Return a check only if the positive class's FPR is clearly past `fpr_ratio_max`."""
        index, limit = self.pair.positive, self.pair.settings.fpr_ratio_max
        if index is None or limit is None or (fpr := self.fpr[index]) is None:
            return []
        return alarm(*self._ratio_and_gap("fpr", index, fpr, limit))

    def _ratio_and_gap(
        self, name: str, index: int, rate: ComparedRate, ratio: float
    ) -> Iterator[Check]:
        """Yield the checks of a rate's ratio to the reference's, and of its difference from it."""
        is_error = name == "fpr"
        forms = [("ratio", rate.log_ratio, math.log(ratio))] if any(rate.values) else []
        forms.append(("change", rate.difference, TOLERATED_GAP if is_error else -TOLERATED_GAP))
        for form, interval_at, limit in forms:
            limits = (-math.inf, limit) if is_error else (limit, math.inf)
            check = check_limits(self.pair, f"{name}_{form}", interval_at, *limits, index)
            yield replace(check, figures=rate.values)

"""Each class's recall, precision and false positive rate, in one sample beside another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from cpfe_ray.stats import intervals
from cpfe_ray.stats.intervals import Interval, Statistic
from cpfe_ray.stats.rates import FALSE_POSITIVES, RECALL, Rates


@dataclass(frozen=True)
class ComparedRate:
    """One rate on a platform and on the reference, or in a slice and in the rest."""

    platform: Statistic
    reference: Statistic
    correlation: float = 0.0  # of the two sides' errors, where they are parts of one sample

    @classmethod
    def each(
        cls,
        platform: Sequence[Statistic | None],
        reference: Sequence[Statistic | None],
        correlation: np.ndarray | float = 0.0,
    ) -> list["ComparedRate | None"]:
        """Pair two sides' rates by class, with None for a class whose rate one side lacks."""
        correlations = np.broadcast_to(correlation, len(platform)).tolist()
        by_class = zip(platform, reference, correlations, strict=True)
        return [cls(here, there, r) if here and there else None for here, there, r in by_class]

    @classmethod
    def of_accuracy(cls, here: Rates, there: Rates, correlation: float = 0.0) -> "ComparedRate":
        """Pair one sample's accuracy with what the other's would be at the same label mix."""
        return cls(here.accuracy_beside(there), there.accuracy_at(here.mix), correlation)

    @property
    def values(self) -> tuple[float, float]:
        return self.platform.value, self.reference.value

    def difference(self, z: float) -> Interval:
        return intervals.difference(*self.intervals(z), self.correlation)

    def log_ratio(self, z: float) -> Interval:
        """Return the interval of the log of the rates' ratio. They must not both be 0."""
        return intervals.log_ratio(*self.intervals(z), self.correlation)

    @cached_property
    def intervals(self) -> Callable[[float], tuple[Interval, Interval]]:
        """Return a function from a critical value to the two sides' intervals."""
        here, there = self.platform, self.reference
        return cache(lambda z: (here.interval(z), there.interval(z)))


@dataclass(frozen=True)
class ComparedRates:
    """Each class's recall, precision and false positive rate on two sides.

    The precisions are at one label mix, over the classes that both sides have.
    """

    recall: list[ComparedRate | None]
    precision: list[ComparedRate | None]
    fpr: list[ComparedRate | None]
    never_predicted: set[int]  # the classes that only the reference has a precision for
    accuracy: ComparedRate | None  # only with many classes
    recall_for_alarms: list[ComparedRate | None]  # whose differences decide if an alarm sounds

    @classmethod
    def of(
        cls, here: Rates, there: Rates, correlations: np.ndarray | None = None
    ) -> "ComparedRates":
        """Pair two samples' rates. `correlations` has that of each class's two recalls, if any."""
        mix, accuracy = there.mix * (here.mix > 0), None
        by_class = np.zeros(len(mix)) if correlations is None else correlations
        recall = ComparedRate.each(here.by_class(RECALL), there.by_class(RECALL), by_class)
        for_alarms = recall
        if here.cells.has_many_classes:
            # Weighting a rare class up would let one of its errors decide another's precision.
            mix = np.minimum(*(side.confusion.sum(axis=1) for side in (here, there)))
            mix = mix / (mix.sum() or 1)
            accuracy = ComparedRate.of_accuracy(here, there, min((here.mix * by_class).sum(), 0.0))
            recalls = here.recalls_for_alarms, there.recalls_for_alarms
            for_alarms = ComparedRate.each(*recalls, by_class)
        ours, theirs = here.precisions_at(mix), there.precisions_at(mix, None if accuracy else here)
        our_fprs, their_fprs = (side.by_class(FALSE_POSITIVES) for side in (here, there))
        # The other rates rest on every class's errors, so they take the most cautious figure.
        least = min(by_class[mix > 0], default=0.0)
        return cls(
            recall,
            ComparedRate.each(ours, theirs, least),
            ComparedRate.each(our_fprs, their_fprs, least),
            {index for index, own in enumerate(ours) if theirs[index] and not own},
            accuracy,
            for_alarms,
        )

"""A platform and the reference, as every axis sees them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cpfe_ray.baseline.comparison import Met, Paired, Unpaired
from cpfe_ray.config import Settings
from cpfe_ray.errors import listed
from cpfe_ray.notice import NoPass
from cpfe_ray.stats.intervals import alpha_in_round, critical_value
from cpfe_ray.stats.summary import Summary, common_classes
from cpfe_ray.stats.tokens import ClassTokens


@dataclass(frozen=True)
class Pair:
    platform: Summary
    reference: Summary
    classes: Sequence[str]
    settings: Settings
    n_compared: int
    n_checks: int  # in the whole report
    tokens: Sequence[ClassTokens] | None
    reference_name: str = "the reference"
    versus: Met | None = None  # the platform under the baseline, once that has a run
    anchor: Paired | Unpaired | None = None  # the same under its anchor, in a series
    round: int | None = None  # of labelling, the later of the two sides'; None outside the loop
    obstacles: Sequence[NoPass] = ()  # on either side

    @cached_property
    def z(self) -> float:
        """For the intervals that the report shows, which decide a pass."""
        return self._z(self.round or 1, joint=False)

    @cached_property
    def joint_z(self) -> float:
        """For those that decide a failure: Bonferroni over all that the report judges."""
        return self._z(self.round or 1, joint=True)

    def widening(self, joint: bool) -> float:
        """Return how many times wider an interval will be in the next round of labelling."""
        if self.round is None:
            return 1.0
        return self._z(self.round + 1, joint) / self._z(self.round, joint)

    def _z(self, labelling_round: int, joint: bool) -> float:
        own = alpha_in_round(self.settings.alpha, labelling_round)
        return critical_value(min(own, self.settings.alpha / self.n_checks) if joint else own)

    @property
    def common_classes(self) -> np.ndarray:
        return common_classes(self.platform.class_units, self.reference.class_units)

    def without_rare_aucs(self) -> "Pair":
        """Return this pair without the AUCs of rare classes, whose errors cannot be estimated."""
        here, there = (
            replace(side, aucs=side.aucs.only(self.common_classes))
            for side in (self.platform, self.reference)
        )
        return replace(self, platform=here, reference=there)

    @property
    def is_reference(self) -> bool:
        return self.platform is self.reference

    @property
    def unadjustable(self) -> str | None:
        """Why the platform cannot be weighted to the reference's label mix, if it cannot."""
        missing = (self.reference.class_sizes > 0) & (self.platform.class_sizes == 0)
        names = self.names(missing.nonzero()[0])
        return f"adjusting to the reference's classes needs examples of {names}" if names else None

    def names(self, classes: Iterable[int]) -> str:
        return listed((self.classes[index] for index in classes), 6)

    def source(self, setting: str, default_source: str) -> str:
        is_default = self.settings.is_default(setting)
        return default_source if is_default else f"set by the user ({setting})"

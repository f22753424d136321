"""A platform and the reference, as every axis sees them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cpfe_ray.baseline.comparison import Absent, Paired, Unpaired
from cpfe_ray.config import Settings
from cpfe_ray.errors import listed
from cpfe_ray.notice import NoPass
from cpfe_ray.stats.intervals import alpha_in_round, critical_value
from cpfe_ray.stats.summary import Summary, common_classes
from cpfe_ray.stats.tokens import ClassTokens


@dataclass(frozen=True)
class Pair:
    """The summaries of two samples, with the settings and error levels that they are judged by."""

    platform: Summary
    reference: Summary
    classes: Sequence[str]
    settings: Settings
    n_compared: int  # platforms in the report, without the reference
    n_checks: int  # in the whole report
    tokens: Sequence[ClassTokens] | None = None
    reference_name: str = "the reference"
    versus: Paired | Unpaired | Absent | None = None  # the comparison with the baseline, if any
    anchor: Paired | Unpaired | None = None  # the comparison with the anchor, in a series
    round: int | None = None  # of labelling, the later of the two sides'; None outside the loop
    input_doubts: Sequence[NoPass] = ()  # of either side

    @cached_property
    def z(self) -> float:
        """Return the critical value of a check's own interval, which decides a pass."""
        return self._z(self.round or 1, joint=False)

    @cached_property
    def joint_z(self) -> float:
        """Return the critical value that decides a failure, corrected for all the checks."""
        return self._z(self.round or 1, joint=True)

    def widening(self, joint: bool) -> float:
        """Return how many times wider the next labelling round's stricter level makes an interval.

        With `joint`, that is the interval at `joint_z`, and otherwise the one at `z`.
        """
        if self.round is None:
            return 1.0
        return self._z(self.round + 1, joint) / self._z(self.round, joint)

    def _z(self, labelling_round: int, joint: bool) -> float:
        own = alpha_in_round(self.settings.alpha, labelling_round)
        return critical_value(min(own, self.settings.alpha / self.n_checks) if joint else own)

    @property
    def sides(self) -> tuple[Summary, Summary]:
        """Return the platform's summary and then the reference's."""
        return self.platform, self.reference

    @property
    def positive(self) -> int | None:
        """Return the index of the positive class, or None if no class is known to be that."""
        name = self.settings.positive
        return None if name is None else self.classes.index(name)

    @property
    def is_reference(self) -> bool:
        """Return whether this is the reference paired with itself."""
        return self.platform is self.reference

    @property
    def shared_classes(self) -> np.ndarray:
        """Return the classes that have any example on both sides."""
        return np.flatnonzero(np.minimum(self.platform.class_sizes, self.reference.class_sizes))

    @property
    def common_classes(self) -> np.ndarray:
        """Return the classes that have enough examples on both sides to be judged."""
        return common_classes(self.platform.class_units, self.reference.class_units)

    def without_rare_aucs(self) -> "Pair":
        """Return this pair without the AUCs of rare classes, whose errors cannot be estimated."""
        here, there = (replace(s, aucs=s.aucs.only(self.common_classes)) for s in self.sides)
        return replace(self, platform=here, reference=there)

    @property
    def why_no_auc(self) -> str | None:
        """Return the reason why the two sides' AUCs cannot be compared, or None if they can."""
        for side, summary in (("platform", self.platform), ("reference", self.reference)):
            if not len(summary.aucs.classes):
                return f"the {side} has one true class only, so it has no AUC"
        if not len(self.platform.aucs.shared_with(self.reference.aucs)):
            return "no class has examples on both the platform and the reference"
        return None

    @property
    def auc_caveat(self) -> str | None:
        """Return a clause naming the classes whose AUCs are compared, or None if all are."""
        shared = self.platform.aucs.shared_with(self.reference.aucs)
        if len(shared) == len(self.classes):
            return None
        return f"compared on the classes that both sides have: {self.names(shared)}"

    @property
    def why_not_adjustable(self) -> str | None:
        """Return the reason why the platform cannot be weighted to the reference's label mix."""
        missing = (self.reference.class_sizes > 0) & (self.platform.class_sizes == 0)
        names = self.names(missing.nonzero()[0])
        return f"adjusting to the reference's classes needs examples of {names}" if names else None

    def names(self, classes: Iterable[int]) -> str:
        """Return the names of the classes with these indices, as a short list in words."""
        return listed((self.classes[index] for index in classes), 6)

"""Two samples that are compared: a platform and the reference, or a slice and the rest."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np

from cpfe_ray.config import Settings
from cpfe_ray.runs.verdicts import Against, Doubt
from cpfe_ray.stats.intervals import alpha_in_round, critical_value
from cpfe_ray.stats.summary import Sizes, common_classes


@dataclass(frozen=True)
class Sides:
    """The sizes of two samples, with the settings and error levels that they are judged by."""

    platform: Sizes
    reference: Sizes
    classes: Sequence[str]
    settings: Settings
    n_compared: int = 1  # platforms in the report, without the reference
    n_checks: int = 1  # in the family that the joint intervals are corrected for
    _: KW_ONLY
    against: Against = "reference"  # what the second side is
    round: int | None = None  # of labelling, the later of the two sides'; None outside the loop
    input_doubts: Sequence[Doubt] = ()  # of either side
    absent: Sequence[int] = ()  # the classes that do not occur on the platform, and are left out
    n_heads: int = 1  # whose reports share one alpha for their joint intervals
    has_many_classes: bool = False

    @property
    def common_classes(self) -> np.ndarray:
        """Return the classes that have enough examples on both sides to be judged."""
        return common_classes(self.platform.class_units, self.reference.class_units)

    @property
    def judged_classes(self) -> np.ndarray:
        """Return the classes that a limit on every class applies to."""
        if self.has_many_classes:
            return self.common_classes
        return np.setdiff1d(range(len(self.classes)), self.absent)

    @cached_property
    def z(self) -> float:
        return self._z(self.round or 1, joint=False)

    @cached_property
    def joint_z(self) -> float:
        """Return the critical value that decides a failure, corrected for all the checks."""
        return self._z(self.round or 1, joint=True)

    def alarm_z(self, n_alarms: int) -> float:
        """Return the critical value at which a loss is beyond chance, among so many alarms."""
        return critical_value(self.settings.alpha / max(n_alarms, 1))

    def widening(self, joint: bool) -> float:
        """Return how many times wider the next round's level makes an interval."""
        if self.round is None:
            return 1.0
        return self._z(self.round + 1, joint) / self._z(self.round, joint)

    def _z(self, labelling_round: int, joint: bool) -> float:
        own = alpha_in_round(self.settings.alpha, labelling_round)
        shared = self.settings.alpha / (self.n_checks * self.n_heads)
        return critical_value(min(own, shared) if joint else own)

    @property
    def positive(self) -> int | None:
        """Return the index of the positive class, or None if no class is known to be that."""
        name = self.settings.positive
        return None if name is None else self.classes.index(name)

"""Axis 2: can the model's confidence be taken at face value?"""

from collections.abc import Sequence
from dataclasses import replace

from cpfe_ray.config import Settings
from cpfe_ray.judge.axis import Assessment, Axis
from cpfe_ray.judge.check import check_limits
from cpfe_ray.judge.doubts import CalibrationNoise, FewRows
from cpfe_ray.judge.pair import Pair
from cpfe_ray.stats.summary import MIN_CLASS_EXAMPLES

_FEW_ROWS = 100


class Calibration(Axis):
    name = "calibration"
    limits = ("ece_max",)

    def n_checks(self, classes: Sequence[str], settings: Settings) -> int:
        return 1

    def assess(self, pair: Pair) -> Assessment:
        limit, ours, theirs = pair.settings.ece_max, *(side.calibration for side in pair.sides)
        check = replace(
            check_limits(pair, "ece", ours.interval, upper=limit),
            inside=ours.ece < limit,
            reference_misses_limit=theirs.ece >= limit
            and theirs.ece > theirs.noise_ceiling(pair.z),
        )
        ceiling = ours.noise_ceiling(pair.joint_z)
        if not check.inside and 0 < ours.ece <= ceiling:
            is_ordinary, growth = ours.ece <= ours.noise_ceiling(pair.z), (ceiling / ours.ece) ** 2
            check = check.doubting([CalibrationNoise(ceiling, is_ordinary, growth=growth)])
        # The ECE pools the classes, so a rare one is a cause for doubt only where all rows are few.
        rows, rarest = pair.platform.n, int(pair.platform.class_sizes.min())
        if rows < _FEW_ROWS and rarest < MIN_CLASS_EXAMPLES:
            check = check.doubting_a_pass([FewRows(rarest, growth=_FEW_ROWS / rows)])
        return Assessment([check], limit, ours.ece, check.inside)

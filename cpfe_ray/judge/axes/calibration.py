"""Axis 2: can the model's confidence be taken at face value?"""

from cpfe_ray.errors import counted
from cpfe_ray.judge.checks import check_limits
from cpfe_ray.judge.pair import Assessment, Axis, Pair
from cpfe_ray.limits import MIN_CLASS_EXAMPLES
from cpfe_ray.runs.verdicts import Doubt
from cpfe_ray.stats.summary import NO_SCORES

_FEW_ROWS = 100


class Calibration(Axis):
    name = "calibration"
    limits = ("ece_max",)
    source = "the study's reference bands"
    needs_scores = True

    def n_checks(self, pair: Pair) -> int:
        return 1

    def assess(self, pair: Pair) -> Assessment:
        limit, ours, theirs = pair.settings.ece_max, *(side.calibration for side in pair.sides)
        figures = ours.ece, theirs.ece
        check = check_limits(pair, "ece", ours.interval, upper=limit, figures=figures)
        check.inside = bool(ours.ece < limit)
        is_real = theirs.ece > theirs.noise_ceiling(pair.z)
        check.reference_misses_limit = bool(theirs.ece >= limit and is_real)
        ceiling, rows = ours.noise_ceiling(pair.joint_z), pair.platform.n
        if not check.inside and 0 < ours.ece <= ceiling:
            cause = f"a perfectly calibrated model could show up to {ceiling:.3f} on {rows:,} rows"
            check = check.doubting([Doubt(cause=cause, growth=(ceiling / ours.ece) ** 2)])
        # The ECE pools the classes, so a rare one is a cause for doubt only where all rows are few.
        rarest = pair.platform.class_sizes[pair.judged_classes].min(initial=MIN_CLASS_EXAMPLES)
        if rows < _FEW_ROWS and rarest < MIN_CLASS_EXAMPLES:
            cause = f"a class has {counted(rarest, 'example')} among only {counted(rows, 'row')}"
            check = check.doubting_a_pass([Doubt(cause=cause, growth=_FEW_ROWS / rows)])
        if pair.platform.is_decided:
            return Assessment((), ours.ece, check.inside, why_not_evaluated=f"it {NO_SCORES}")
        return Assessment([check], ours.ece, check.inside)

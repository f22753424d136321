"""Axis 2: can the model's confidence be taken at face value?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cpfe_ray.axes import plain
from cpfe_ray.axes.axis import Assessment, Axis
from cpfe_ray.axes.checks import Check, Doubt, held
from cpfe_ray.axes.pair import Pair
from cpfe_ray.axes.verdict import judge
from cpfe_ray.config import Settings
from cpfe_ray.errors import counted
from cpfe_ray.result.schema import Comparison
from cpfe_ray.stats.calibration import Bins
from cpfe_ray.stats.summary import MIN_CLASS_EXAMPLES

MODERATE_ECE = 0.20
_FEW_ROWS = 100


class Calibration(Axis):
    name = "calibration"
    limits = ("ece_max",)

    def checks(self, classes: Sequence[str], settings: Settings) -> list[str]:
        return ["ECE"]

    def assess(self, pair: Pair) -> Assessment:
        limit, ece, check = pair.settings.ece_max, pair.platform.bins.ece, _check(pair)
        band = f", past the {MODERATE_ECE:.2f} that marks moderate miscalibration"
        verdict = judge(
            pair,
            [check],
            passed=check.inside,
            value=ece,
            threshold=limit,
            source=pair.source("ece_max", "the study's reference bands"),
            finding=f"ECE is {ece:.3f}{band * (ece > MODERATE_ECE)}; it should be below {limit:g}.",
        )
        return Assessment(verdict, [check])

    def rules(self, threshold: float, settings: Mapping[str, Any]) -> list[str]:
        return [f"expected calibration error (ECE) is below {threshold:g}"]

    def figure(self, value: float, comparison: Comparison) -> str:
        return f"ECE {value:.3f}"


def _check(pair: Pair) -> Check:
    limit, bins, theirs = pair.settings.ece_max, pair.platform.bins, pair.reference.bins
    check = replace(held(pair, "the ECE", bins.interval, upper=limit), inside=bins.ece < limit)
    rows = pair.platform.n
    ceiling = bins.noise_ceiling(pair.joint_z)
    if not check.inside and 0 < bins.ece <= ceiling:
        text = f"a perfectly calibrated model could show up to {ceiling:.3f} on {rows:,} rows"
        is_noise = bins.ece <= bins.noise_ceiling(pair.z)
        check = check.doubting([Doubt(text, (ceiling / bins.ece) ** 2, is_noise=is_noise)])
    rarest = int(pair.platform.class_sizes.min())
    # The ECE pools the classes, so a rare one is a reason for doubt only where all rows are few.
    if rows < _FEW_ROWS and rarest < MIN_CLASS_EXAMPLES:
        text = f"a class has {counted(rarest, 'example')} among only {counted(rows, 'row')}"
        check = check.doubting_a_pass([Doubt(text, _FEW_ROWS / rows)])
    on_reference = ""
    if theirs.ece >= limit and theirs.ece > theirs.noise_ceiling(pair.z):
        sure, right = (each.sum() / theirs.n for each in (theirs.confidence, theirs.correct))
        on_reference = (
            f"it is {sure:.0%} sure on average and right on {right:.0%}, so its confidence is "
            f"{_off(theirs)}, where under {100 * limit:g} is asked"
        )
    trouble = f"Its confidence is {_off(bins)} {plain.beside(pair, _off(theirs))}."
    return check.meaning(plain.with_limit(trouble, f"{100 * limit:g}"), on_reference)


def _off(bins: Bins) -> str:
    points, lean = counted(round(100 * bins.ece), "point"), bins.overconfidence
    if abs(lean) <= bins.ece / 2:
        return f"{points} off"
    return f"{points} too {'high' if lean > 0 else 'low'}"

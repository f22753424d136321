"""Axis 2: can the model's confidence be taken at face value?"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cpfe_ray.axes.axis import NAMED, Assessment, Axis, Ranked
from cpfe_ray.axes.verdict import Check, Doubt, Pair, judge, straddle
from cpfe_ray.config import Settings
from cpfe_ray.errors import counted, listed
from cpfe_ray.result.schema import Comparison, ReliabilityBin, Verdict
from cpfe_ray.stats.calibration import Bins
from cpfe_ray.stats.summary import MIN_CLASS_EXAMPLES

MODERATE_ECE = 0.20
_FEW_ROWS = 100


class Calibration(Axis):
    name = "calibration"
    rule = "expected calibration error (ECE) is below {:g}"
    failure = "the model's confidence cannot be taken at face value"

    def checks(self, classes: Sequence[str], settings: Settings) -> list[str]:
        return ["ECE"]

    def assess(self, pair: Pair) -> Assessment:
        return Assessment(_verdict(pair))

    def figure(self, value: float, comparison: Comparison) -> str:
        return f"ECE {value:.3f}"

    def remedies(self, ranked: Ranked, settings: Mapping[str, Any]) -> Iterator[str]:
        limit, mended = settings["ece_max"], []
        for platform, comparison in ranked:
            scaled = platform.performance.recalibration
            before, after = scaled.ece_before, scaled.ece_after
            missed = comparison.axes[self.name].passed is False
            if missed and before and after and after < limit <= before:
                mended.append(f"{platform.name} ({before:.2f} to {after:.2f})")
        if mended:
            yield (
                f"A temperature fitted per platform would bring the ECE under {limit:g} on "
                f"{listed(mended, NAMED)}, judged on held-out rows. No predicted class changes."
            )


def reliability(bins: Bins) -> list[ReliabilityBin]:
    sums = zip(bins.rows.tolist(), bins.confidence.tolist(), bins.correct.tolist(), strict=True)
    return [
        ReliabilityBin(n=rows, confidence=confidence / rows, accuracy=correct / rows)
        for rows, confidence, correct in sums
        if rows
    ]


def _verdict(pair: Pair) -> Verdict:
    limit, bins = pair.settings.ece_max, pair.platform.bins
    ece = bins.interval(pair.joint_z)
    passed = ece.value < limit
    unsure = f"the ECE could be anywhere from {ece.low:.3f} to {ece.high:.3f}"
    doubts = straddle(ece, -math.inf, limit, unsure)
    ceiling = bins.noise_ceiling(pair.joint_z)
    if not passed and 0 < ece.value <= ceiling:
        text = f"a perfectly calibrated model could show up to {ceiling:.3f} on {bins.n:,} rows"
        doubts.insert(0, Doubt(text, (ceiling / ece.value) ** 2))
    rarest = int(pair.platform.class_sizes.min())
    # The ECE pools the classes, so a rare one is a reason for doubt only where all rows are few.
    if bins.n < _FEW_ROWS and rarest < MIN_CLASS_EXAMPLES:
        text = f"a class has {counted(rarest, 'example')} among only {counted(bins.n, 'row')}"
        doubts.append(Doubt(text, _FEW_ROWS / bins.n))
    band = (
        f", past the {MODERATE_ECE:.2f} that marks moderate miscalibration"
        if ece.value > MODERATE_ECE
        else ""
    )
    finding = f"ECE is {ece.value:.3f}{band}; it should be below {limit:g}."
    if not passed and pair.reference.bins.ece >= limit:
        finding += f" The reference misses that too, at {pair.reference.bins.ece:.3f}."
    return judge(
        pair,
        [Check(passed, doubts)],
        value=ece.value,
        threshold=limit,
        source=pair.source("ece_max", "the study's reference bands"),
        finding=finding,
    )

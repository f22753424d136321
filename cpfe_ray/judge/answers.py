"""Removes the figures that need scores from the results of a model that gives only answers.

Answers go through the statistics as probabilities of 0 and 1, and no check reads those figures.
"""

from cpfe_ray.judge.pair import Pair
from cpfe_ray.runs.platform import Platform, ZTest
from cpfe_ray.runs.verdicts import Estimate
from cpfe_ray.stats.slice_aucs import SLICE_AUCS
from cpfe_ray.stats.summary import NO_SCORES


def blank_what_needs_scores(platform: Platform, pair: Pair) -> None:
    """Make each figure null that rests on scores which the platform or the reference lacks."""
    if pair.role == "labelled" and not all(side.has_scores for side in pair.sides):
        platform.estimates["delta_auc_pct"] = Estimate(n=platform.n, reason=pair.why_no_scores)
        platform.significance = ZTest(n_boot=pair.settings.n_boot, reason=pair.why_no_scores)
        _blank_verdict(platform, "discrimination")
    if pair.role == "monitored" or pair.platform.has_scores:
        return
    reason = f"the platform {NO_SCORES}"
    platform.estimates |= dict.fromkeys(("macro_auc", "ece"), Estimate(n=platform.n, reason=reason))
    platform.by_class["auc"] = [Estimate(n=e.n, reason=reason) for e in platform.by_class["auc"]]
    _blank_verdict(platform, "calibration")
    for part in platform.slices:
        part.macro_auc, part.ece, part.reason = None, None, reason
        part.classes = [
            each.changed(
                **dict.fromkeys(SLICE_AUCS), reason="; ".join(filter(None, [each.reason, reason]))
            )
            for each in part.classes
        ]


def _blank_verdict(platform: Platform, axis: str) -> None:
    if verdict := platform.axes.get(axis):
        verdict.value = verdict.passed = None

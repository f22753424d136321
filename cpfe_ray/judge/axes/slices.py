"""With `slices`: does the model miss, or wrongly flag, much more in some part of a platform?"""

from dataclasses import replace

from cpfe_ray.config import Settings
from cpfe_ray.judge.axis import Assessment, Axis
from cpfe_ray.judge.check import Check
from cpfe_ray.judge.doubts import SmallSlices
from cpfe_ray.judge.pair import Pair


class Slices(Axis):
    """Fails if some slice fails. An unsettled slice does not count, as a few always look bad."""

    name = "slices"
    limits = ("disparate_impact_min", "fpr_ratio_max")
    counts_for_ready = False
    judges_reference = True

    def why_absent(self, settings: Settings) -> str | None:
        return None if settings.slices else "it needs columns in slices"

    def assess(self, pair: Pair) -> Assessment:
        limit = pair.settings.disparate_impact_min
        if not (compared := pair.compared_slices):
            why = "it has none of the columns in slices"
            if pair.slices:
                why = "no column in slices varies within a class, so there is nothing to compare"
            return Assessment([], limit, why_not_evaluated=why, is_waived=True)
        failures = [
            replace(each.judgement.outside[0], slice=each.summary.name)
            for each in pair.failing_slices
        ]
        growth = min(each.growth_to_be_judged for each in compared)
        doubts = [SmallSlices(growth=growth)] if growth > 1 else []
        checks = failures or [Check("slices", True, doubts)]
        return Assessment(checks, limit, float(len(failures)))

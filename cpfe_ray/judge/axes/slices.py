"""With `slices`: does the model miss, or wrongly flag, much more in some part of a platform?"""

from cpfe_ray.config import Settings
from cpfe_ray.judge.axis import Assessment, Axis
from cpfe_ray.judge.pair import Pair
from cpfe_ray.runs.verdicts import Check, Doubt
from cpfe_ray.stats.sampling import MIN_GROUPS
from cpfe_ray.stats.slices import SliceSummary
from cpfe_ray.stats.summary import MIN_CLASS_EXAMPLES


class Slices(Axis):
    name = "slices"
    limits = ("disparate_impact_min", "fpr_ratio_max")
    source = "the four-fifths rule"
    counts_for_ready = False
    judges_reference = True

    def why_absent(self, settings: Settings) -> str | None:
        return None if settings.slices else "it needs columns in slices"

    def assess(self, pair: Pair) -> Assessment:
        if not (compared := [each for each in pair.evidence.slices if each.shared_classes]):
            why = "it has none of the columns in slices"
            if pair.evidence.slices:
                why = "no column in slices varies within a class, so there is nothing to compare"
            return Assessment(why_not_evaluated=why, is_waived=True)
        enough = Check(measure="slice_size", inside=True)
        if (growth := min(map(_growth_to_be_judged, compared))) > 1:
            groups = f", in {MIN_GROUPS} groups" if pair.platform.groups else ""
            cause = f"no slice has {MIN_CLASS_EXAMPLES} examples of one class{groups}"
            enough = enough.doubting([Doubt(cause=cause, growth=growth)])
        ranked = sorted(pair.slices, key=lambda each: each.figures.rank)
        failing = sum(each.figures.status == "fail" for each in ranked)
        return Assessment([*(c for each in ranked for c in each.checks), enough], float(failing))


def _growth_to_be_judged(summary: SliceSummary) -> float:
    """Return the factor by which a slice must grow to be judged; 1 or less is enough."""
    groups = summary.groups or MIN_GROUPS
    return max(MIN_CLASS_EXAMPLES / summary.class_units.max(), MIN_GROUPS / groups)

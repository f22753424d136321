"""With `slices`: does the model miss, or wrongly flag, much more in some part of a platform?"""

from collections.abc import Iterator, Sequence
from itertools import groupby

from cpfe_ray.config import Settings
from cpfe_ray.data.validate.slices import NO_VALUE
from cpfe_ray.judge.axis import Assessment, Axis
from cpfe_ray.judge.pair import Pair
from cpfe_ray.runs.verdicts import Check, Doubt
from cpfe_ray.stats.sampling import MIN_GROUPS
from cpfe_ray.stats.slices import SliceSummary
from cpfe_ray.stats.summary import FEW_ROWS


class Slices(Axis):
    name = "slices"
    limits = ("disparate_impact_min", "fpr_ratio_max")
    source = "the four-fifths rule"
    counts_for_ready = False

    def why_absent(self, settings: Settings) -> str | None:
        return None if settings.slices else "it needs columns in slices"

    def judges_reference(self, settings: Settings) -> bool:
        return True

    def assess(self, pair: Pair) -> Assessment:
        if not (compared := [each for each in pair.evidence.slices if each.is_comparable]):
            why = "no column in slices gives anything to compare"
            return Assessment(
                why_not_evaluated=why, is_waived="missing_slices" in pair.evidence.as_given
            )
        enough = Check(measure="slice_size", inside=True, doubts=tuple(_too_small(compared)))
        ranked = sorted(pair.slices, key=lambda each: each.figures.rank)
        failing = sum(each.figures.status == "fail" for each in ranked)
        return Assessment([*(c for each in ranked for c in each.checks), enough], float(failing))


def _too_small(slices: Sequence[SliceSummary]) -> Iterator[Doubt]:
    """Yield a doubt for each column that has most of its rows in slices too small to judge."""
    with_value = (each for each in slices if each.name.value != NO_VALUE)
    for column, parts in groupby(with_value, lambda each: each.name.column):
        sizes = [(s.n, s.n >= FEW_ROWS and s.has_enough_groups, s.groups) for s in parts]
        if 2 * sum(n for n, is_large, _ in sizes if is_large) < sum(n for n, *_ in sizes):
            groups = f" or {MIN_GROUPS} groups" if sizes[0][2] else ""
            yield Doubt(
                cause=f"most rows are in slices of {column} with under {FEW_ROWS} rows{groups}",
                action="check",
                fix=f"Merge or band the values of {column}, or label more rows.",
            )

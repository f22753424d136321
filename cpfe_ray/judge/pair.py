"""A platform and the reference, as every axis sees them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cpfe_ray.judge.drift import JudgedDrift
from cpfe_ray.judge.sides import Sides
from cpfe_ray.judge.slices import JudgedSlice
from cpfe_ray.runs.baseline.comparison import Absent, Paired, Unpaired
from cpfe_ray.stats.summary import Summary, common_classes
from cpfe_ray.stats.tokens import ClassTokens


@dataclass(frozen=True)
class Pair(Sides):
    """The summaries of a platform and the reference, with all else that the axes judge."""

    platform: Summary
    reference: Summary
    tokens: Sequence[ClassTokens] | None = None
    reference_name: str = "the reference"
    versus: Paired | Unpaired | Absent | None = None  # the comparison with the baseline, if any
    anchor: Paired | Unpaired | None = None  # the comparison with the anchor, in a series
    slices: Sequence[JudgedSlice] = ()
    n_slice_checks: int = 1  # in the whole report, whose slices are a family of their own
    drift: JudgedDrift | None = None

    @property
    def slice_family(self) -> Sides:
        """Return the settings and error levels that the platform's slices are judged by."""
        return Sides(
            self.platform,
            self.reference,
            self.classes,
            self.settings,
            self.n_compared,
            self.n_slice_checks,
            round=self.round,
            input_doubts=self.input_doubts,
        )

    @property
    def compared_slices(self) -> list[JudgedSlice]:
        """Return the slices that share some class with the rest of the platform."""
        return [each for each in self.slices if each.is_compared]

    @property
    def failing_slices(self) -> list[JudgedSlice]:
        """Return the slices that fail, the worst first."""
        failing = (each for each in self.slices if each.judgement.status == "fail")
        return sorted(failing, key=lambda each: each.rank)

    @property
    def has_failed_slice(self) -> bool:
        """Return whether `slices` is a gate, and some slice fails."""
        return "slices" in (self.settings.gates or ()) and bool(self.failing_slices)

    @property
    def sides(self) -> tuple[Summary, Summary]:
        """Return the platform's summary and then the reference's."""
        return self.platform, self.reference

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

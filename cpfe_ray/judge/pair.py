"""A platform and the reference, as every axis sees them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from cpfe_ray.errors import listed
from cpfe_ray.judge.evidence import Evidence
from cpfe_ray.judge.sides import Sides
from cpfe_ray.judge.slices import JudgedSlice
from cpfe_ray.stats.summary import NO_SCORES, Summary


@dataclass(frozen=True)
class Pair(Sides):
    """The summaries of a platform and the reference, with all else that the axes judge.

    The reference is paired with itself. A monitored platform has no summary, so the reference's
    stands in, and only the axes that need no labels see it.
    """

    platform: Summary
    reference: Summary
    role: Literal["reference", "labelled", "monitored"] = "labelled"
    evidence: Evidence = field(default_factory=Evidence)
    gates: Sequence[str] = ()
    slices: Sequence[JudgedSlice] = ()
    n_slice_checks: int = 1  # in the whole report, whose slices are a family of their own

    @property
    def has_failed_slice(self) -> bool:
        """Return whether `slices` is a gate, and some slice fails."""
        return "slices" in self.gates and any(s.figures.status == "fail" for s in self.slices)

    def names(self, classes: Iterable[int]) -> str:
        """Return the names of the classes with these indices, as a short list in words."""
        return listed((self.classes[index] for index in classes), 6)

    @property
    def sides(self) -> tuple[Summary, Summary]:
        """Return the platform's summary and then the reference's."""
        return self.platform, self.reference

    @property
    def alone(self) -> "Pair":
        """Return the platform paired with itself, for a limit that involves no other side."""
        return replace(self, reference=self.platform)

    @property
    def shared_classes(self) -> np.ndarray:
        """Return the classes that have any example on both sides."""
        return np.flatnonzero(np.minimum(self.platform.class_sizes, self.reference.class_sizes))

    @property
    def why_no_scores(self) -> str | None:
        """Return the reason why the two sides are judged on their answers alone, or else None."""
        sides = zip(("platform", "reference"), self.sides, strict=True)
        return next((f"the {name} {NO_SCORES}" for name, s in sides if s.is_decided), None)

    @property
    def auc_classes(self) -> np.ndarray:
        """Return the classes that have an AUC on both sides."""
        return self.platform.aucs.shared_with(self.reference.aucs)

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
        if not len(self.auc_classes):
            return "no class has examples on both the platform and the reference"
        return None

    @property
    def auc_caveat(self) -> str | None:
        """Return a clause naming the classes whose AUCs are compared, or None if all are."""
        if len(self.auc_classes) == len(self.classes):
            return None
        return f"compared on the classes that both sides have: {self.names(self.auc_classes)}"

    @property
    def why_not_adjustable(self) -> str | None:
        """Return the reason why the platform cannot be weighted to the reference's label mix."""
        missing = (self.reference.class_sizes > 0) & (self.platform.class_sizes == 0)
        names = self.names(missing.nonzero()[0])
        return f"adjusting to the reference's classes needs examples of {names}" if names else None

"""What an axis is, what it is given (a platform and the reference), and what it returns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from cpfe_ray.config import Settings
from cpfe_ray.errors import listed
from cpfe_ray.judge.evidence import Evidence
from cpfe_ray.judge.sides import Sides
from cpfe_ray.runs.platform import Slice
from cpfe_ray.runs.verdicts import Advice, Check, Estimate
from cpfe_ray.stats.summary import NO_SCORES, Summary


class JudgedSlice(NamedTuple):
    """A slice's stored figures and status, with its checks as alarms of its platform."""

    figures: Slice
    checks: list[Check]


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

    def names(self, classes: Iterable[int]) -> str:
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
        return np.flatnonzero(np.minimum(self.platform.class_sizes, self.reference.class_sizes))

    @property
    def why_no_scores(self) -> str | None:
        """Return the reason why the two sides are judged on their answers alone, or else None."""
        sides = zip(("platform", "reference"), self.sides, strict=True)
        return next((f"the {name} {NO_SCORES}" for name, s in sides if s.is_decided), None)

    @property
    def auc_classes(self) -> np.ndarray:
        return self.platform.aucs.shared_with(self.reference.aucs)

    def without_rare_aucs(self) -> "Pair":
        """Return this pair without the AUCs of rare classes, whose errors cannot be estimated."""
        here, there = (replace(s, aucs=s.aucs.only(self.common_classes)) for s in self.sides)
        return replace(self, platform=here, reference=there)

    @property
    def why_no_auc(self) -> str | None:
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


@dataclass(frozen=True)
class Assessment:
    """What one axis finds on one platform: its checks, and the figures that a report stores."""

    checks: Sequence[Check] = ()
    value: float | dict[str, list[int]] | None = None  # what the axis's main limit is held against
    passed: bool | None = None  # the study's reading, which goes by point estimates alone
    estimates: Mapping[str, Estimate] = field(default_factory=dict)
    by_class: Mapping[str, list[Estimate]] = field(default_factory=dict)
    fields: Mapping[str, Any] = field(default_factory=dict)  # any others of the stored Platform
    notes: Sequence[str] = ()
    why_not_evaluated: str | None = None  # its checks can then still fail, but cannot pass
    is_waived: bool = False  # a gate that is not evaluated is inconclusive, unless it is this
    advice: Advice | None = None  # for a platform whose status this axis alone decides


class Axis:
    """One aspect of a model's behaviour on a platform, which gets a status of its own."""

    name: str
    limits: Sequence[str]  # the names of its settings, with the main limit first
    source = "illustrative"  # of the main limit's default
    counts_for_ready = True
    is_default_gate = True
    is_for_reference = False
    needs_labels = True
    needs_scores = False  # then it is no default gate where there are only answers
    is_a_fault = True  # whether a failure is worth a reader's attention even where it is no gate

    def why_absent(self, settings: Settings) -> str | None:
        """Return the reason why a run with these settings lacks this axis, or None if it has it."""
        return None

    def gates_by_default(self, settings: Settings) -> bool:
        """Return whether this axis decides a labelled platform's status where `gates` is unset."""
        return self.is_default_gate

    def judges_reference(self, settings: Settings) -> bool:
        """Return whether this axis also assesses the reference, paired with itself."""
        return self.is_for_reference

    def why_exempt(self, pair: Pair) -> str | None:
        """Return the reason why there is nothing to judge yet, with or without labels, or None."""
        return None

    def applies_to(self, pair: Pair) -> bool:
        is_judged = pair.role != "reference" or self.judges_reference(pair.settings)
        return is_judged and not self.why_absent(pair.settings)

    def n_checks(self, pair: Pair) -> int:
        """Return how many checks this axis adds to the correction for multiple comparisons."""
        return 0

    def assess(self, pair: Pair) -> Assessment:
        raise NotImplementedError

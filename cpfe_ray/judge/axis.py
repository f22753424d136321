"""What an axis is: a named set of checks on a platform."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cpfe_ray.config import Settings
from cpfe_ray.judge.pair import Pair
from cpfe_ray.runs.verdicts import Advice, Check, Estimate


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
    needs_labels = True
    needs_scores = False  # then it is no default gate where there are only answers
    is_a_fault = True  # whether a failure is worth a reader's attention even where it is no gate

    def why_absent(self, settings: Settings) -> str | None:
        """Return the reason why a run with these settings lacks this axis, or None if it has it."""
        return None

    def gates_by_default(self, settings: Settings) -> bool:
        """Return whether this axis decides a labelled platform's status where `gates` is unset."""
        return True

    def judges_reference(self, settings: Settings) -> bool:
        """Return whether this axis also assesses the reference, paired with itself."""
        return False

    def why_exempt(self, pair: Pair) -> str | None:
        """Return the reason why there is nothing to judge yet, with or without labels, or None."""
        return None

    def applies_to(self, pair: Pair) -> bool:
        """Return whether this axis gives this platform a status."""
        is_judged = pair.role != "reference" or self.judges_reference(pair.settings)
        return is_judged and not self.why_absent(pair.settings)

    def n_checks(self, pair: Pair) -> int:
        """Return how many checks this axis adds to the correction for multiple comparisons."""
        return 0

    def assess(self, pair: Pair) -> Assessment:
        raise NotImplementedError

"""What an axis is: a name, its checks, its measurements and its words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cpfe_ray.axes.checks import Check
from cpfe_ray.axes.pair import Pair
from cpfe_ray.config import Settings
from cpfe_ray.result.schema import Comparison, Document, Verdict


@dataclass(frozen=True)
class Assessment:
    """`measurements` become fields of the Comparison. One that it does not name is an Estimate."""

    verdict: Verdict
    checks: Sequence[Check] = ()
    measurements: Mapping[str, Any] = field(default_factory=dict)
    large_gaps: Sequence[str] = ()
    # Plain words for what a reader should know whatever the status: before all else, and last.
    harms: Sequence[str] = ()
    notes: Sequence[str] = ()
    own: Mapping[str, Any] = field(default_factory=dict)  # fields of the Platform itself
    is_waived: bool = False  # there is nothing to judge yet, which is no cause for doubt


class Axis:
    name: str
    limits: Sequence[str] = ()  # its settings
    counts_for_ready = True
    judges_reference = False  # as a pair with itself; only its `own` fields are stored
    outside, inside = "past its limit", "within its limit"  # its words where it is not a gate

    def lacks(self, settings: Settings) -> str | None:
        """Why a run with these settings does not have the axis at all."""
        return None

    def gates_by_default(self, settings: Settings) -> bool:
        return True

    def checks(self, classes: Sequence[str], settings: Settings) -> list[str]:
        """The values that it judges by `Pair.joint_z`. Each widens every joint interval."""
        return []

    def assess(self, pair: Pair) -> Assessment:
        raise NotImplementedError

    def findings(self, document: Document) -> list[str]:
        """What it says of the run as a whole. The first sentence opens the report."""
        return []

    def rules(self, threshold: float, settings: Mapping[str, Any]) -> list[str]:
        """When it passes, by a stored report's settings."""
        return [f"its value is within the limit of {threshold:g}"]

    def figure(self, value: Any, comparison: Comparison) -> str:
        """The few characters that stand for a verdict's value in a grid."""
        return f"{value:.3g}" if isinstance(value, float) else ""

"""What an axis is: a name, its checks, its measurements and its words."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cpfe_ray.axes.verdict import Pair
from cpfe_ray.config import Settings
from cpfe_ray.result.schema import Comparison, Platform, Verdict

NAMED = 4  # platforms in one finding
Ranked = Sequence[tuple[Platform, Comparison]]


@dataclass(frozen=True)
class Assessment:
    """`measurements` become fields of the Comparison. One that it does not name is an Estimate."""

    verdict: Verdict
    measurements: Mapping[str, Any] = field(default_factory=dict)
    large_gaps: Sequence[str] = ()


class Axis:
    name: str
    gates = True  # whether it counts towards a platform's status
    rule = "its value is within the limit of {:g}"
    failure = "its value is past the limit"

    def checks(self, classes: Sequence[str], settings: Settings) -> list[str]:
        """The values that it judges by `Pair.joint_z`. Each widens every joint interval."""
        return []

    def assess(self, pair: Pair) -> Assessment:
        raise NotImplementedError

    def figure(self, value: Any, comparison: Comparison) -> str:
        """The few characters that stand for a verdict's value in a grid."""
        return f"{value:.3g}" if isinstance(value, float) else ""

    def causes(self, ranked: Ranked, settings: Mapping[str, Any]) -> Iterable[str]:
        """Findings that explain its statuses."""
        return ()

    def remedies(self, ranked: Ranked, settings: Mapping[str, Any]) -> Iterable[str]:
        """Findings that say what would mend them."""
        return ()

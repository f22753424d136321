"""What an axis is: a named set of checks on a platform and the reference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cpfe_ray.config import Settings
from cpfe_ray.judge.check import Check
from cpfe_ray.judge.pair import Pair

LARGE_GAP = 0.10  # a gap whose whole joint interval is past this is named even without a limit


class Gap(NamedTuple):
    """A large, significant difference from the reference, reported even if the platform passes."""

    measure: str
    class_index: int | None
    change: float  # the platform's value less the reference's


@dataclass(frozen=True)
class Assessment:
    """What one axis finds on one platform: its checks, and the figures that a report stores."""

    checks: Sequence[Check]
    limit: float  # the axis's main limit
    value: float | dict[str, list[int]] | None = None  # what that limit is held against
    passed: bool | None = None  # the study's reading, which goes by point estimates alone
    # Fields of the stored Comparison. One that the Comparison does not name is an Estimate.
    measurements: Mapping[str, Any] = field(default_factory=dict)
    gaps: Sequence[Gap] = ()
    why_not_evaluated: str | None = None  # its checks can then still fail, but cannot pass
    is_waived: bool = False  # there is nothing to judge yet, which is no cause for doubt


class Axis:
    """One aspect of a model's behaviour on a platform, which gets a status of its own."""

    name: str
    limits: Sequence[str] = ()  # the names of its settings, with the main limit first
    counts_for_ready = True
    judges_reference = False  # whether it also assesses the reference, paired with itself

    def why_absent(self, settings: Settings) -> str | None:
        """Return the reason why a run with these settings lacks this axis, or None if it has it."""
        return None

    def gates_by_default(self, settings: Settings) -> bool:
        """Return whether this axis decides a platform's status where `gates` is not set."""
        return True

    def n_checks(self, classes: Sequence[str], settings: Settings) -> int:
        """Return how many checks this axis adds to the correction for multiple comparisons."""
        return 0

    def applies_to(self, pair: Pair) -> bool:
        """Return whether this axis gives this platform a status."""
        return self.judges_reference or not pair.is_reference

    def assess(self, pair: Pair) -> Assessment:
        raise NotImplementedError

"""A platform and the reference, as every axis sees them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from cpfe_ray.config import Settings
from cpfe_ray.errors import listed
from cpfe_ray.result.baseline import Met
from cpfe_ray.stats.intervals import critical_value
from cpfe_ray.stats.summary import Summary
from cpfe_ray.stats.tokens import ClassTokens


@dataclass(frozen=True)
class Pair:
    platform: Summary
    reference: Summary
    classes: Sequence[str]
    settings: Settings
    n_compared: int
    n_checks: int  # in the whole report
    tokens: Sequence[ClassTokens] | None
    reference_name: str = "the reference"
    versus: Met | None = None  # the platform under the baseline, once that has a run

    @cached_property
    def z(self) -> float:
        """For the intervals that the report shows, which decide a pass."""
        return critical_value(self.settings.alpha)

    @cached_property
    def joint_z(self) -> float:
        """For those that decide a failure: Bonferroni over all that the report judges."""
        return critical_value(self.settings.alpha / self.n_checks)

    @property
    def is_reference(self) -> bool:
        return self.platform is self.reference

    @property
    def unadjustable(self) -> str | None:
        """Why the platform cannot be weighted to the reference's label mix, if it cannot."""
        missing = (self.reference.class_sizes > 0) & (self.platform.class_sizes == 0)
        names = self.names(missing.nonzero()[0])
        return f"adjusting to the reference's classes needs examples of {names}" if names else None

    def names(self, classes: Iterable[int]) -> str:
        return listed((self.classes[index] for index in classes), 6)

    def source(self, setting: str, default_source: str) -> str:
        is_default = self.settings.is_default(setting)
        return default_source if is_default else f"set by the user ({setting})"

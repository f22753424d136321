"""The stored form of a report, from which every page and table is drawn.

Released reports must open for good: add fields with defaults, and for any other change raise
SCHEMA_VERSION, migrate in migrations.py, and store a sample under tests/samples.
"""

from typing import Any

from cpfe_ray.notice import Notice
from cpfe_ray.runs.platform import Platform
from cpfe_ray.runs.provenance import PRECOMPUTED, Provenance
from cpfe_ray.runs.verdicts import Record

SCHEMA_VERSION = 4
DISCLAIMER = (
    "This is a screening diagnostic, not a deployment decision or a compliance verdict. "
    "Degradation on a platform calls for validation there; alone it is not evidence of "
    "algorithmic bias."
)


class FailedPlatform(Record):
    name: str
    cause: str
    doubts: list[str] = []  # the kinds for as_given, where its input was only doubted


class Document(Record):
    """A whole report, as report.json holds it."""

    schema_version: int = SCHEMA_VERSION
    rules_version: int = SCHEMA_VERSION  # the format of the release that judged it
    run_id: str | None = None
    name: str | None = None  # the model's, where the user gave one
    notice: str = DISCLAIMER
    reference: str
    classes: list[str]
    settings: dict[str, Any]
    findings: list[str] = []
    warnings: list[Notice] = []
    platforms: list[Platform]  # those with labels, the reference first
    monitored: list[Platform] = []  # those without
    draw_command: str | None = None  # draws rows to label from the monitored ones that drifted
    failed: list[FailedPlatform] = []
    provenance: Provenance

    @property
    def all_platforms(self) -> list[Platform]:
        return [*self.platforms, *self.monitored]

    @property
    def worst_first(self) -> list[Platform]:
        """Return the platforms other than the reference, by their status."""
        return sorted(self.all_platforms[1:], key=lambda platform: platform.rank)

    @property
    def model_name(self) -> str:
        model = self.provenance.model
        return self.name or (model.name if model else PRECOMPUTED)

    @property
    def positive(self) -> int | None:
        """Return the index of the positive class, or None if the run had none."""
        name = self.settings.get("positive")
        return None if name is None else self.classes.index(name)

    @property
    def fpr_budget(self) -> float | None:
        """Return the limit that `fpr_max` set for the positive class, or None if it set none."""
        limits = self.settings.get("fpr_max")
        return limits.get(self.settings["positive"]) if isinstance(limits, dict) else None

    @property
    def gates(self) -> list[str]:
        return self.settings["gates"]

    @property
    def notices(self) -> list[Notice]:
        return [*self.warnings, *(each for p in self.all_platforms for each in p.warnings)]

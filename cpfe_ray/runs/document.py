"""The stored form of a report, from which every page and table is drawn.

Released reports must open for good: add fields with defaults, and for any other change raise
SCHEMA_VERSION, migrate in migrations.py, and store a sample under tests/samples.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from cpfe_ray.data.validate.labels import spelling
from cpfe_ray.limits import FEW_CLASSES
from cpfe_ray.notice import Notice
from cpfe_ray.runs.platform import Platform
from cpfe_ray.runs.provenance import PRECOMPUTED, Provenance
from cpfe_ray.runs.verdicts import Check, Record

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


class Topic(NamedTuple):
    """What a check is about, in terms that hold from one night to the next."""

    measure: str
    label: str | None
    slice: tuple[str, str] | None
    against: str

    @classmethod
    def of(cls, check: Check, classes: Sequence[str]) -> "Topic":
        measure, index = check.topic
        label = None if index is None else spelling(classes[index])
        part = check.slice and (check.slice[0], spelling(check.slice[1]))
        return cls(measure, label, part, check.against)


class OpenFailure(Record):
    """A gate's failure in a series, which stays in force until it is answered or accepted."""

    platform: str
    axis: str
    since: str  # the id of the run that found it
    reason: str  # as that run gave it
    checks: list[Topic]  # those that failed
    origins: list[str]  # the runs that a drift was measured from
    rows: int  # a night needs half as many to end it


class Document(Record):
    """A whole report, as report.json holds it."""

    schema_version: int = SCHEMA_VERSION
    rules_version: int = SCHEMA_VERSION  # the format of the release that judged it
    run_id: str | None = None
    name: str | None = None  # the model's, where the user gave one
    notice: str = DISCLAIMER
    reference: str
    classes: list[str]
    has_new_class: bool = False  # the last is a fallback that the model does not have
    settings: dict[str, Any]
    findings: list[str] = []
    warnings: list[Notice] = []
    platforms: list[Platform]  # those with labels, the reference first
    monitored: list[Platform] = []  # those without
    draw_command: str | None = None  # draws rows to label from the monitored ones that drifted
    open_failures: list[OpenFailure] = []  # those of earlier nights that are still in force
    accepted: list[OpenFailure] = []  # those that this run ended by accepting them
    accept_command: str | None = None  # accepts those, and the failures that this run found
    failed: list[FailedPlatform] = []
    provenance: Provenance

    @property
    def all_platforms(self) -> list[Platform]:
        return [*self.platforms, *self.monitored]

    @property
    def worst_first(self) -> list[Platform]:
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
    def has_many_classes(self) -> bool:
        return len(self.classes) - self.has_new_class > FEW_CLASSES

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

    @property
    def new_failures(self) -> list[OpenFailure]:
        """Return the failures of gates that this run found by itself."""
        found = []
        for platform in self.all_platforms:
            origin = platform.drift.origin_run if platform.drift else None
            for axis in filter(platform.has_failed, platform.axes):
                verdict, shares = platform.axes[axis], platform.by_class.get("share")
                failed = (check for check in verdict.checks if check.status == "fail")
                failure = OpenFailure(
                    platform=platform.name,
                    axis=axis,
                    since=self.run_id or "",
                    reason=verdict.reason,
                    checks=[Topic.of(check, self.classes) for check in failed],
                    origins=[origin] if origin and axis == "drift" else [],
                    rows=(shares[0].n or 0) if axis == "drift" and shares else platform.n,
                )
                found += [] if verdict.is_held else [failure]
        return found

    def is_worse(self, platform: Platform) -> bool:
        """Return whether a platform is worse than its baseline, and so unfit to be the next one.

        With a regression gate and fail_on=inconclusive, it is unless it is shown to be no worse.
        """
        is_strict = (self.provenance.config or {}).get("fail_on") == "inconclusive"
        status, is_gate = platform.status_on("regression"), "regression" in self.gates
        return status == "fail" or (status == "inconclusive" and is_strict and is_gate)

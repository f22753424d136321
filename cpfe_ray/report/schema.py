"""The stored form of a report. Per-class lists are in the order of `Document.classes`.

Released reports must open for good: add fields with defaults, and for any other change raise
SCHEMA_VERSION, migrate in `parse`, and store a sample under tests/samples.
"""

import json
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from cpfe_ray.errors import InputError, first_line

SCHEMA_VERSION = 1
AXES = ("discrimination", "calibration", "significance", "equity", "attribution")
GATING_AXES = tuple(axis for axis in AXES if axis != "significance")
NOTICE = (
    "This is a screening diagnostic, not a deployment decision or a compliance verdict. "
    "Degradation on a platform calls for validation there; alone it is not evidence of "
    "algorithmic bias."
)
# Kinds of warning that put every number in doubt, and what each says of the data.
GRAVE_WARNINGS = {
    "swapped_labels": "The labels look swapped",
    "misnamed_scores": "The scores look like another kind than they were given as",
}

Status = Literal["fail", "inconclusive", "pass", "not_evaluated"]
WORST_FIRST: tuple[Status, ...] = ("fail", "inconclusive", "pass", "not_evaluated")


class Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True)


class Estimate(Record):
    """A number with its interval at level 1 - alpha, or the reason that it is undefined."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int
    reason: str | None = None


class ReliabilityBin(Record):
    n: int
    confidence: float
    accuracy: float


class Recalibration(Record):
    temperature: float | None
    ece_before: float | None
    ece_after: float | None
    n_fitted: int
    n_judged: int
    reason: str | None


class Slice(Record):
    column: str
    value: str
    n: int
    macro_auc: float | None
    macro_f1: float | None
    ece: float
    small: bool
    reason: str | None


class Performance(Record):
    n: int
    accuracy: float
    macro_auc: Estimate
    macro_auc_se: float | None
    macro_f1: Estimate
    ece: Estimate
    class_auc: list[Estimate]
    class_f1: list[Estimate]
    confusion: list[list[int]]
    reliability: list[ReliabilityBin]
    recalibration: Recalibration
    slices: list[Slice]


class Significance(Record):
    auc_a: float | None = None
    auc_b: float | None = None
    delta: float | None = None
    se: float | None = None
    z: float | None = None
    p_value: float | None = None
    n_boot: int
    p_adjusted: float | None = None
    reject: bool | None = None
    reason: str | None = None


class ClassEquity(Record):
    disparate_impact: Estimate
    equalized_odds: Estimate
    fpr_gap: Estimate
    disparate_impact_adjusted: Estimate


class ClassAttribution(Record):
    n_texts: int
    top_tokens: list[str]
    jaccard: float | None = None
    baseline: float | None = None
    p_value: float | None = None
    reason: str | None = None


class Verdict(Record):
    model_config = ConfigDict(alias_generator=lambda name: "pass" if name == "passed" else name)

    passed: bool | None
    value: float | dict[str, list[int]] | None
    threshold: float
    source: str
    reason: str
    status: Status
    rows_needed: int | None = None


class Comparison(Record):
    """A platform against the reference."""

    delta_auc_pct: Estimate
    f1_drop: Estimate
    significance: Significance
    equity: list[ClassEquity]
    large_gaps: list[str]
    axes: dict[str, Verdict]
    ready: bool
    status: Status


class InputFile(Record):
    uri: str
    bytes: int


class Intake(Record):
    """What the job read for a platform: rows_read is the evaluated rows plus those left out."""

    files: list[InputFile]
    rows_read: int
    left_out: dict[str, int]
    label_classes: dict[str, str]
    truncated: int | None = None
    shared_with_reference: int | None = None


class Caution(Record):
    kind: str
    message: str


class Platform(Record):
    name: str
    fingerprint: str  # of the evaluated rows: their labels, and their texts or given scores
    performance: Performance
    attribution: list[ClassAttribution] | None = None
    comparison: Comparison | None = None  # None for the reference
    intake: Intake | None = None
    warnings: list[Caution] = []


class FailedPlatform(Record):
    name: str
    cause: str


class Stage(Record):
    name: str
    seconds: float
    count: int
    unit: str
    per_second: float
    nodes: list[str] = []


class ModelUsed(Record):
    name: str
    revision: str
    max_length: int
    precision: str
    devices: list[str] = []
    shards_scored: int = 0
    shards_reused: int = 0


class Provenance(Record):
    versions: dict[str, str]
    config: dict[str, Any] | None = None
    model: ModelUsed | None = None
    stages: list[Stage] = []


class Document(Record):
    schema_version: int = SCHEMA_VERSION
    run_id: str | None = None
    notice: str = NOTICE
    reference: str
    classes: list[str]
    settings: dict[str, int | float | None]
    findings: list[str] = []
    warnings: list[Caution] = []
    platforms: list[Platform]  # the reference first
    failed: list[FailedPlatform] = []
    provenance: Provenance

    @property
    def compared(self) -> list[tuple[Platform, Comparison]]:
        return [(p, p.comparison) for p in self.platforms if p.comparison]

    @property
    def worst_first(self) -> list[tuple[Platform, Comparison]]:
        def badness(entry: tuple[Platform, Comparison]) -> tuple[Any, ...]:
            comparison = entry[1]
            statuses = [comparison.axes[axis].status for axis in GATING_AXES]
            change = comparison.delta_auc_pct.value or 0
            return -statuses.count("fail"), -statuses.count("inconclusive"), change

        return sorted(self.compared, key=badness)


def parse(data: bytes, place: str) -> Document:
    try:
        stored = json.loads(data)
        version = stored["schema_version"]
        if version <= SCHEMA_VERSION:
            return Document.model_validate(stored)
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{place} is not a cpfe_ray report: {first_line(error)}") from None
    raise InputError(f"{place} has format {version}, which is newer than this cpfe_ray. Upgrade.")

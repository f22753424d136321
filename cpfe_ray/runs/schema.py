"""The stored form of a report. Per-class lists are in the order of `Document.classes`.

Released reports must open for good: add fields with defaults, and for any other change raise
SCHEMA_VERSION, migrate in migrations.py, and store a sample under tests/samples.
"""

from statistics import fmean
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from cpfe_ray.notice import Notice
from cpfe_ray.progress import Timing
from cpfe_ray.stats.intervals import alpha_in_round

SCHEMA_VERSION = 3
DISCLAIMER = (
    "This is a screening diagnostic, not a deployment decision or a compliance verdict. "
    "Degradation on a platform calls for validation there; alone it is not evidence of "
    "algorithmic bias."
)

Status = Literal["fail", "inconclusive", "pass", "not_evaluated"]
Action = Literal["check", "retrain", "refit", "threshold", "label", "keep", "nothing"]
MatchedBy = Literal["id", "text_hash", "position"]
WORST_FIRST: tuple[Status, ...] = ("fail", "inconclusive", "pass", "not_evaluated")
MEASURES = ("macro_auc", "macro_f1", "accuracy", "ece")
PRECOMPUTED = "precomputed scores"
NO_REVISION = "no stated revision"


class Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True)


class Estimate(Record):
    """A number with its interval at level 1 - alpha, or the reason that it is undefined."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int
    reason: str | None = None

    @property
    def ends(self) -> tuple[float, float, float] | None:
        """Return (value, low, high), or None if the number is undefined."""
        if self.value is None or self.low is None or self.high is None:
            return None
        return self.value, self.low, self.high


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


class SliceClass(Record):
    """One class's figures in a slice, and in the rest of its platform."""

    n: int
    recall: float | None = None
    recall_low: float | None = None
    recall_high: float | None = None
    fpr: float | None = None
    fpr_low: float | None = None
    fpr_high: float | None = None
    precision: float | None = None
    rest_recall: float | None = None
    rest_fpr: float | None = None
    auc: float | None = None
    bpsn_auc: float | None = None
    bnsp_auc: float | None = None
    reason: str | None = None  # why any of them is missing

    def ends(self, rate: str) -> tuple[float, float, float] | None:
        """Return "recall" or "fpr" as (value, low, high), or None if it is undefined."""
        value, low, high = (getattr(self, rate + end) for end in ("", "_low", "_high"))
        return None if value is None else (value, low, high)


class Slice(Record):
    """The rows of a platform that share a value in some column. Formats 1 and 2 judged none."""

    column: str
    value: str
    n: int
    macro_auc: float | None
    macro_f1: float | None
    ece: float
    small: bool  # it has too few rows, or too few of some class, for those three to be trusted
    reason: str | None
    groups: int | None = None
    status: Status | None = None
    rows_needed: int | None = None  # labelled rows in the slice, in all, that would settle it
    regressed: bool = False  # the regression gate found it worse than in an earlier run
    classes: list[SliceClass] = []


class WeakSpot(Record):
    """A word or trait whose texts, within one true class, the model gets wrong unusually often.

    Its figures leave out the texts of that class's earlier weak spots.
    """

    label: str
    kind: Literal["word", "trait"]
    value: str
    n: int
    errors: int
    error_rate: float
    rest_error_rate: float
    p_adjusted: float


class WeakSpots(Record):
    """What the search for weak spots found on one platform, the strongest first."""

    rows: int  # how many it searched
    found: list[WeakSpot]


class Performance(Record):
    """One platform's own figures, such as accuracy and AUC, which need no reference."""

    n: int
    accuracy: float
    accuracy_low: float
    accuracy_high: float
    macro_auc: Estimate
    macro_auc_se: float | None
    macro_f1: Estimate
    ece: Estimate
    class_auc: list[Estimate]
    class_f1: list[Estimate]
    class_recall: list[Estimate]
    class_precision: list[Estimate]
    class_fpr: list[Estimate]
    confusion: list[list[int | float]]  # under a design, weights whose mean is 1
    reliability: list[ReliabilityBin]
    recalibration: Recalibration
    slices: list[Slice]
    roc_curve: list[tuple[float, float]] = []  # the positive class's FPR and recall, if any

    @property
    def mean_recall(self) -> float:
        """Return the mean recall of the classes with examples, which no label mix can flatter."""
        return fmean(each.value for each in self.class_recall if each.value is not None)

    @property
    def class_rates(self) -> dict[str, list[Estimate]]:
        return {
            "recall": self.class_recall,
            "precision": self.class_precision,
            "fpr": self.class_fpr,
        }

    def ends(self, measure: str) -> tuple[float, float, float] | None:
        """Return a headline measure as (value, low, high), or None if it is undefined."""
        if measure == "accuracy":
            return self.accuracy, self.accuracy_low, self.accuracy_high
        return getattr(self, measure).ends


class ZTest(Record):
    """The CPFE paper's z test of a difference in macro AUC. `auc_a` is the reference's."""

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
    """How one class's rates differ between a platform and the reference."""

    disparate_impact: Estimate
    equalized_odds: Estimate
    fpr_gap: Estimate
    disparate_impact_adjusted: Estimate

    @property
    def impact(self) -> Estimate:
        """Return the adjusted disparate impact, or the raw one where that is undefined."""
        adjusted = self.disparate_impact_adjusted
        return self.disparate_impact if adjusted.value is None else adjusted


class ClassAttribution(Record):
    n_texts: int
    top_tokens: list[str]
    jaccard: float | None = None
    baseline: float | None = None
    p_value: float | None = None
    reason: str | None = None


class Verdict(Record):
    """One axis's status on one platform, with its limit and its reason in words."""

    model_config = ConfigDict(alias_generator=lambda name: "pass" if name == "passed" else name)

    passed: bool | None
    value: float | dict[str, list[int]] | None
    threshold: float | None  # None on an axis that needs labels, where there are none
    source: str
    reason: str
    status: Status
    rows_needed: int | None = None


class ErrorRatios(Record):
    """One class's rates as multiples of the reference's. Precision is at its label mix."""

    recall: Estimate
    precision: Estimate
    fpr: Estimate


class AdjustedRate(Record):
    """The two ratios by which format 2 judged a class's rate of prediction, at the reference's mix.

    `of_reference` divides that rate by the reference's rate of predicting the class, and `of_truth`
    divides it by the class's true share on the reference.
    """

    of_reference: Estimate
    of_truth: Estimate


class Fix(Record):
    """A refit, softmax(log p / temperature + bias), and the results it gives on held-out folds."""

    temperature: float | None = None
    bias: list[float] | None = None
    accuracy: float | None = None
    ece: float | None = None
    status: Status | None = None
    reason: str | None = None


class Advice(Record):
    """What goes wrong on a platform, and what to do, in plain words."""

    observed: list[str]
    action: Action
    todo: str
    refit: Fix | None = None  # the one that `todo` speaks of


class Policy(Record):
    """The lowest threshold that keeps false flags within `fpr_max`, and what it gives.

    Without a threshold, `reason` says why, and `rows_needed` how many labelled rows in all would
    give one. With a threshold, `reason` says why any of its figures is missing.
    """

    threshold: float | None = None
    recall: float | None = None
    recall_low: float | None = None
    recall_high: float | None = None
    fpr: float | None = None
    precision: float | None = None
    flagged_share: float | None = None
    review_from: float | None = None
    recall_with_review: float | None = None
    reason: str | None = None
    rows_needed: int | None = None


class Comparison(Record):
    """A platform's results against the reference. An axis may add any Estimate under a new name."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Estimate] = Field(init=False)

    delta_auc_pct: Estimate
    f1_drop: Estimate
    significance: ZTest
    equity: list[ClassEquity]
    large_gaps: list[str]
    axes: dict[str, Verdict]
    ready: bool
    status: Status
    error_ratios: list[ErrorRatios] = []
    adjusted_rates: list[AdjustedRate] = []  # no longer set; runs of format 2 have them
    fix: Fix = Fix(reason="the run was stored before there were fixes")
    advice: Advice | None = None

    @property
    def further_estimates(self) -> dict[str, Estimate]:
        return self.__pydantic_extra__

    def deciding(self, gates: list[str]) -> list[str]:
        """Return those of the gates whose status is the platform's."""
        return [gate for gate in gates if self.axes[gate].status == self.status]


class Delta(Record):
    """This run's value of a measure less the baseline's, with its error and interval."""

    delta: float | None = None
    se: float | None = None
    low: float | None = None
    high: float | None = None


class Versus(Record):
    """How a platform's results changed since an earlier run, as this run minus that one.

    The earlier run is the baseline, or the anchor if `anchor_run` is set. `fixed` counts the rows
    that were wrong and are now right, and `broken` the reverse; both are None unless rows were
    matched (`paired`). `reason` explains `status`, and why any figure is missing.
    """

    paired: bool
    n: int  # the matched rows
    macro_auc: Delta
    macro_f1: Delta
    accuracy: Delta
    ece: Delta
    classes: dict[str, dict[str, Delta]] = {}  # by class name: recall, precision and fpr
    fixed: int | None = None
    broken: int | None = None
    status: Status
    reason: str
    matched_by: MatchedBy | None = None
    relabelled: int | None = None
    slices: int | None = None  # how many were compared, if the run looked for a loss in any
    unpaired_because: str | None = None
    anchor_run: str | None = None  # its id, where these figures are against the anchor
    anchor: "Versus | None" = None  # the comparison with the anchor, where only that one fails

    @property
    def deciding(self) -> "Versus":
        """Return the comparison with the anchor if only that one failed, or else this one."""
        return self.anchor or self


class KeptRows(Record):
    """How many files hold a platform's stored rows, and whether those have the user's own ids."""

    files: int = 1  # how many of the run's files of rows are its, if the run has any
    has_ids: bool = False  # of the user's own


class InputFile(Record):
    uri: str
    bytes: int


class Intake(Record):
    """A platform's files, and how many of their rows were read, unlabelled or left out."""

    files: list[InputFile]
    rows_read: int
    left_out: dict[str, int]
    label_classes: dict[str, str]
    unlabelled: int = 0
    has_drawn_labels: bool = False  # they came from the `labels` file, and not from its own
    truncated: int | None = None
    shared_with_reference: int | None = None
    repeated_texts: int | None = None


class Sampling(Record):
    """How a platform's rows were drawn, if they have weights, groups or unlabelled rows beside
    them.
    """

    has_weights: bool
    groups: int | None
    unlabelled: int  # the rows that were used
    effective_rows: float  # how many rows of equal weight the labelled ones are worth


class ShareChange(Record):
    """One class's share of a platform's predictions, in this run and in its origin."""

    now: float
    before: float | None


class Drift(Record):
    """How a platform's traffic has changed since its *origin*, an earlier run of its series.

    That is the first with the same model and threshold. Without an origin,
    `reason` says why there is none, and the figures that need one are None.
    """

    status: Status
    reason: str
    shares: dict[str, ShareChange]  # by class name
    distance: float | None = None
    distance_low: float | None = None
    distance_high: float | None = None
    words: list[str] = []
    origin_run: str | None = None


class MonitoredPlatform(Record):
    """A platform without labels. It has the figures that need none, and cannot be shown to work."""

    name: str
    status: Status
    gates: list[str]
    axes: dict[str, Verdict]
    advice: Advice
    shares: list[Estimate]
    drift: Drift
    disparate_impact: list[Estimate]
    distance_from_reference: Estimate
    intake: Intake | None = None
    warnings: list[Notice] = []
    threshold: float | None = None  # its own, where it has one in place of the run's
    as_given: list[str] = []


class Platform(Record):
    name: str
    fingerprint: str  # of the evaluated rows: their labels, and their texts or given scores
    performance: Performance
    attribution: list[ClassAttribution] | None = None
    comparison: Comparison | None = None  # None for the reference
    intake: Intake | None = None
    sampling: Sampling | None = None
    warnings: list[Notice] = []
    versus: Versus | None = None
    threshold: float | None = None  # its own, where it has one in place of the run's
    policy: Policy | None = None
    advice: Advice | None = None  # the reference's, where it has got worse or a slice fails
    slices_verdict: Verdict | None = None  # the reference's; the others' is among their axes
    weak_spots: WeakSpots | None = None  # None where there was no search
    rows: KeptRows = KeptRows()
    as_given: list[str] = []  # the kinds of doubtful input that the override let through
    doubts: list[str] = []  # those that keep it from passing
    round: int = 1  # of labelling, here or on the reference, which sets the level of its intervals
    is_new_anchor: bool = False  # its macro F1 is clearly above that of its anchor so far
    shares: list[Estimate] = []  # of the predictions on all its rows, labelled or not
    drift: Drift | None = None

    @property
    def groups(self) -> int | None:
        return self.sampling.groups if self.sampling else None

    @property
    def unlabelled(self) -> int:
        return self.sampling.unlabelled if self.sampling else 0

    @property
    def statuses_as_reference(self) -> dict[str, Status]:
        """Return the reference's status on each axis that has judged it."""
        verdicts = {"regression": self.versus, "slices": self.slices_verdict}
        return {axis: verdict.status for axis, verdict in verdicts.items() if verdict}


class FailedPlatform(Record):
    name: str
    cause: str
    doubts: list[str] = []  # the kinds for as_given, where its input was only doubted


class ProbeResult(Record):
    """How far half precision moved the scores of some of the run's texts from those in float32."""

    precision: str
    texts: int
    largest_move: float
    changed_answers: int

    def __str__(self) -> str:
        return (
            f"On {self.texts:,} of the texts, {self.precision} moved a probability by at most "
            f"{self.largest_move:.2g} from float32's, and changed {self.changed_answers:,} of the "
            "answers."
        )


class ModelUsed(Record):
    name: str
    revision: str
    max_length: int | None = None
    precision: str | None = None
    probe: ProbeResult | None = None
    devices: list[str] = []
    shards_scored: int = 0
    shards_reused: int = 0


class Provenance(Record):
    versions: dict[str, str]
    config: dict[str, Any] | None = None
    model: ModelUsed | None = None
    stages: list[Timing] = []
    executor: Literal["in_process", "embedded", "existing"] | None = None  # None in the library
    former_fingerprint: str | None = None  # no longer set; runs of format 2 have it
    baseline_run: str | None = None  # its id, if it was stored
    continues_series: bool = False  # its baseline setting was its own name


class Document(Record):
    """A whole report, as report.json holds it."""

    schema_version: int = SCHEMA_VERSION
    run_id: str | None = None
    name: str | None = None  # the model's, where the user gave one
    notice: str = DISCLAIMER
    reference: str
    classes: list[str]
    settings: dict[str, Any]
    findings: list[str] = []
    warnings: list[Notice] = []
    platforms: list[Platform]  # those with labels, the reference first
    monitored: list[MonitoredPlatform] = []
    draw_command: str | None = None  # draws rows to label from the monitored ones that drifted
    failed: list[FailedPlatform] = []
    provenance: Provenance

    @property
    def compared(self) -> list[tuple[Platform, Comparison]]:
        return [(p, p.comparison) for p in self.platforms if p.comparison]

    @property
    def worst_first(self) -> list[tuple[Platform, Comparison]]:
        """Return the compared platforms by status, and then from the lowest mean recall up."""
        return sorted(
            self.compared,
            key=lambda p: (WORST_FIRST.index(p[1].status), p[0].performance.mean_recall),
        )

    @property
    def axes(self) -> list[str]:
        """Return the axes of the platforms with labels, which depend on the report's release."""
        return list(self.compared[0][1].axes) if self.compared else []

    @property
    def has_news_on_regression(self) -> bool:
        """Return whether the comparison with the baseline is worth showing.

        It is not if only the reference has labels, and the model is no worse there.
        """
        own = self.platforms[0].versus
        return "regression" in self.axes or bool(own and own.status != "pass")

    @property
    def monitored_worst_first(self) -> list[MonitoredPlatform]:
        return sorted(self.monitored, key=lambda each: WORST_FIRST.index(each.drift.status))

    @property
    def all_platforms(self) -> list[Platform | MonitoredPlatform]:
        return [*self.platforms, *self.monitored]

    @property
    def drifts(self) -> dict[str, Drift]:
        return {p.name: p.drift for p in self.all_platforms if p.drift}

    @property
    def drift_decides(self) -> set[str]:
        """Return the platforms that have no labels, or whose status comes from drift alone."""
        labelled = (p.name for p, c in self.compared if c.deciding(self.gates) == ["drift"])
        return {*labelled, *(each.name for each in self.monitored)}

    @property
    def model_name(self) -> str:
        model = self.provenance.model
        return self.name or (model.name if model else PRECOMPUTED)

    @property
    def statuses(self) -> list[Status]:
        """Return every status that `fail_on` looks at: each platform's, and the reference's."""
        own = self.platforms[0].statuses_as_reference
        gated = [status for axis, status in own.items() if axis in self.gates]
        compared = (comparison.status for _, comparison in self.compared)
        return [*gated, *compared, *(each.status for each in self.monitored)]

    def alpha_of(self, platform: Platform) -> float:
        """Return the alpha of a platform's intervals, which shrinks in later labelling rounds."""
        return alpha_in_round(self.settings["alpha"], platform.round)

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

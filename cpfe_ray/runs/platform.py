"""What a run stores of one platform. Lists by class are in the order of `Document.classes`."""

from statistics import fmean
from typing import Literal

from cpfe_ray.notice import Notice
from cpfe_ray.runs.provenance import Intake
from cpfe_ray.runs.verdicts import (
    WORST_FIRST,
    Advice,
    Check,
    Estimate,
    Record,
    Remedy,
    Status,
    Verdict,
)

MatchedBy = Literal["id", "text_hash", "position"]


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
    recall: Estimate
    fpr: Estimate
    precision: float | None = None
    rest_recall: float | None = None
    rest_fpr: float | None = None
    auc: float | None = None
    bpsn_auc: float | None = None
    bnsp_auc: float | None = None
    reason: str | None = None  # why any of them is missing

    @property
    def shortfall(self) -> float:
        """Return the least by which the recall is likely to trail the rest's, or -1 without one."""
        high, rest = self.recall.high, self.rest_recall
        return -1.0 if high is None or rest is None else rest - high


class Slice(Record):
    """The rows of a platform that share a value in some column."""

    column: str
    value: str
    n: int
    macro_auc: float | None
    macro_f1: float | None
    ece: float | None
    small: bool  # it has too few rows, or too few of some class, for those three to be trusted
    reason: str | None
    groups: int | None = None
    status: Status | None = None
    rows_needed: int | None = None  # labelled rows in the slice, in all, that would settle it
    regressed: bool = False  # the regression gate found it worse than in an earlier run
    classes: list[SliceClass] = []

    @property
    def worst_class(self) -> int:
        return max(range(len(self.classes)), key=lambda at: self.classes[at].shortfall, default=0)

    @property
    def rank(self) -> tuple[int, float]:
        """Return a key that sorts slices by status, and then with the surest shortfall first."""
        shortfall = max((each.shortfall for each in self.classes), default=0)
        return WORST_FIRST.index(self.status or "not_evaluated"), -shortfall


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


class ClassAttribution(Record):
    n_texts: int
    top_tokens: list[str]
    jaccard: float | None = None
    baseline: float | None = None
    p_value: float | None = None
    reason: str | None = None


class Policy(Record):
    """The lowest threshold that keeps false flags within `fpr_max`, and what it gives.

    Without a threshold, `reason` says why, and `rows_needed` how many labelled rows in all would
    give one. With a threshold, `reason` says why any of its figures is missing.
    """

    threshold: float | None = None
    recall: Estimate = Estimate()
    fpr: float | None = None
    precision: float | None = None
    flagged_share: float | None = None
    review_from: float | None = None
    recall_with_review: float | None = None
    reason: str | None = None
    rows_needed: int | None = None


class Versus(Record):
    """How a platform's results changed since an earlier run, as this run minus that one.

    The earlier run is the baseline, or the anchor if `anchor_run` is set. `fixed` counts the rows
    that were wrong and are now right, and `broken` the reverse; both are None unless rows were
    matched (`paired`).
    """

    paired: bool
    n: int  # the matched rows
    changes: dict[str, Estimate]  # in the headline measures
    classes: dict[str, dict[str, Estimate]] = {}  # by class name: recall, precision and fpr
    is_better: bool = False  # it clearly gained in macro F1, or with many classes in accuracy
    fixed: int | None = None
    broken: int | None = None
    matched_by: MatchedBy | None = None
    relabelled: int | None = None
    slices: int | None = None  # how many were compared, if the run looked for a loss in any
    unpaired_because: str | None = None
    has_new_rows: bool = True  # over 1% of today's are not known to be in the earlier run
    run_id: str | None = None  # of the earlier run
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


class Sampling(Record):
    """How a platform's rows were drawn, if they have weights, groups or unlabelled rows too."""

    has_weights: bool
    groups: int | None
    unlabelled: int  # the rows that were used
    effective_rows: float  # how many rows of equal weight the labelled ones are worth


class Drift(Record):
    """How a platform's traffic has changed since its *origin*, if its series has one for it."""

    origin_run: str | None = None
    shares_before: list[float] = []
    distance: Estimate = Estimate()
    words: list[str] = []


class Platform(Record):
    """One platform's results. A monitored one lacks the figures that need labels."""

    name: str
    role: Literal["reference", "labelled", "monitored"]
    status: Status
    ready: bool = False
    axes: dict[str, Verdict] = {}
    advice: Advice | None = None
    n: int = 0  # of evaluated rows
    estimates: dict[str, Estimate] = {}  # by their keys in the table of measures, as is the next
    by_class: dict[str, list[Estimate]] = {}
    absent_classes: list[str] = []  # left out of its checks, as they do not occur there
    confusion: list[list[int | float]] = []  # under a design, weights whose mean is 1
    reliability: list[ReliabilityBin] = []
    recalibration: Recalibration | None = None
    roc_curve: list[tuple[float, float]] = []  # the positive class's FPR and recall, if any
    significance: ZTest | None = None
    attribution: list[ClassAttribution] | None = None
    slices: list[Slice] = []
    weak_spots: WeakSpots | None = None  # None where there was no search
    fix: Remedy | None = None  # the refit, whether or not it is advised
    policy: Policy | None = None
    versus: Versus | None = None
    is_new_anchor: bool = False  # it is clearly better than its anchor so far
    drift: Drift | None = None
    answered: list[str] = []  # the axes on which this run ended an open failure
    threshold: float | None = None  # its own, where it has one in place of the run's
    round: int = 1  # of labelling, here or on the reference
    alpha: float  # of its intervals, which shrinks in later rounds
    fingerprint: str | None = None  # of the evaluated rows' labels, and texts or given scores
    intake: Intake | None = None
    sampling: Sampling | None = None
    rows: KeptRows = KeptRows(files=0)
    warnings: list[Notice] = []
    as_given: list[str] = []  # the kinds of doubtful input that the override let through
    doubts: list[str] = []  # those that keep it from passing

    @property
    def groups(self) -> int | None:
        return self.sampling.groups if self.sampling else None

    @property
    def unlabelled(self) -> int:
        return self.sampling.unlabelled if self.sampling else 0

    @property
    def checks(self) -> list[Check]:
        return [check for verdict in self.axes.values() for check in verdict.checks]

    @property
    def deciding(self) -> list[str]:
        """Return the gates whose status is the platform's."""
        return [axis for axis, v in self.axes.items() if v.is_gate and v.status == self.status]

    @property
    def errors(self) -> list[float]:
        """Return each true class's number of errors, or under a design their weight."""
        return [sum(row[:at]) + sum(row[at + 1 :]) for at, row in enumerate(self.confusion)]

    @property
    def is_better(self) -> bool:
        """Return whether it passes against its baseline, and has clearly gained on it."""
        has_gained = bool(self.versus and self.versus.is_better)
        return has_gained and self.status_on("regression") == "pass"

    @property
    def own_labels(self) -> int:
        """Return how many labels it has in its own files, as opposed to a filled-in one."""
        return 0 if self.intake and self.intake.has_drawn_labels else self.n

    @property
    def is_judged_on_drift(self) -> bool:
        """Return whether its status says what the model does there, and not how well."""
        return self.deciding == ["drift"] or (self.role == "monitored" and self.status != "fail")

    @property
    def has_drifted(self) -> bool:
        return self.status_on("drift") == "fail" and not self.axes["drift"].is_held

    @property
    def rank(self) -> tuple[int, float]:
        """Return a key that sorts platforms by status, and then from the lowest mean recall up."""
        recalls = [each.value for each in self.by_class.get("recall", ()) if each.value is not None]
        return WORST_FIRST.index(self.status), fmean(recalls or [1])

    def has_failed(self, gate: str) -> bool:
        return self.status_on(gate) == "fail" and self.axes[gate].is_gate

    def status_on(self, axis: str) -> Status:
        return self.axes[axis].status if axis in self.axes else "not_evaluated"

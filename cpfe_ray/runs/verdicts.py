"""What a run stores of its judgement: estimates, checks, verdicts and advice."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, computed_field

Status = Literal["fail", "inconclusive", "pass", "not_evaluated"]
Action = Literal["check", "retrain", "refit", "threshold", "label", "keep", "nothing"]
Against = Literal["reference", "rest", "baseline", "anchor", "origin"]
WORST_FIRST: tuple[Status, ...] = ("fail", "inconclusive", "pass", "not_evaluated")
EARLIER_FAILURE = "earlier_failure"  # the measure of a check that stands for an open failure


class Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True)

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)


class Estimate(Record):
    """A number with its interval at level 1 - alpha, or the reason that it is undefined."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    se: float | None = None
    n: int | None = None  # the rows that it rests on
    reason: str | None = None

    @property
    def ends(self) -> tuple[float, float, float] | None:
        """Return (value, low, high), or None if the number is undefined."""
        if self.value is None or self.low is None or self.high is None:
            return None
        return self.value, self.low, self.high

    def flat(self, key: str) -> dict[str, float | None]:
        """Return the value and its ends as columns, such as `accuracy` and `accuracy_low`."""
        return {key: self.value, f"{key}_low": self.low, f"{key}_high": self.high}


class Doubt(Record):
    """A reason why a check is unsettled. Without a `cause`, its interval reaches past a limit."""

    cause: str = ""  # a clause, such as "class spam has 3 examples here, where 10 are needed"
    action: Action | None = None  # set, with `fix`, where more of the same rows would not help
    fix: str = ""
    # The rest serves only while a run is judged. First, how many times its rows each side needs.
    growth: float = Field(math.inf, exclude=True, allow_inf_nan=True)
    reference_growth: float = Field(1.0, exclude=True, allow_inf_nan=True)
    # On a side with unlabelled rows: the share of the doubt that comes from each stratum's labels.
    strata: tuple[float, ...] = Field((), exclude=True)
    reference_strata: tuple[float, ...] = Field((), exclude=True)


class Check(Record):
    """One measure against its limit. Without doubts it is settled, as a pass or as a failure."""

    measure: str
    inside: bool  # whether the estimate itself is within the limit
    doubts: tuple[Doubt, ...] = ()
    class_index: int | None = None  # None for a measure of all the classes
    slice: tuple[str, str] | None = None  # its column and value, unless it is of the whole platform
    estimate: Estimate | None = None
    limit: float | None = None  # of two, the one on the estimate's side
    against: Against = "reference"
    figures: tuple[float, float] | None = None  # the rate behind it, here and on that other side
    remark: str = ""  # a qualifier, such as "at the same mix of classes"
    reference_misses_limit: bool = False
    stands_alone: bool = False  # doubts about the two sides' labelled rows do not touch it
    # It bears on no status and is not stored, as with an alarm that does not sound.
    is_silent: bool = Field(False, exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Status:
        if self.doubts:
            return "inconclusive"
        return "pass" if self.inside else "fail"

    @property
    def has_value(self) -> bool:
        """Return whether its measure is defined. An infinite ratio is, though it is not stored."""
        return bool(self.figures or (self.estimate and self.estimate.value is not None))

    @property
    def topic(self) -> tuple[str, int | None]:
        """Return its rate and class, which are the same whether a ratio or a difference decides."""
        return self.measure.removesuffix("_ratio").removesuffix("_change"), self.class_index

    def silenced(self) -> Self:
        return self.changed(is_silent=True)

    def doubting(self, doubts: Sequence[Doubt]) -> Self:
        """Return this check with doubts that keep it from both passing and failing."""
        return self.changed(doubts=(*doubts, *self.doubts)) if doubts else self

    def doubting_a_pass(self, doubts: Sequence[Doubt]) -> Self:
        """Return this check with doubts that keep it from passing. A failure stays a failure."""
        return self if self.status == "fail" else self.doubting(doubts)


def worst_first(checks: Iterable[Check]) -> list[Check]:
    """Return the checks by their status, and then with those past a limit first."""
    return sorted(checks, key=lambda check: (WORST_FIRST.index(check.status), check.inside))


class Verdict(Record):
    """One axis's status on one platform, with the checks that give it."""

    model_config = ConfigDict(alias_generator=lambda name: "pass" if name == "passed" else name)

    passed: bool | None = None  # the study's reading, which goes by point estimates alone
    value: float | dict[str, list[int]] | None = None
    threshold: float | None = None  # None on an axis that needs labels, where there are none
    source: str = ""
    reason: str = ""
    status: Status
    rows_needed: int | None = None
    is_gate: bool
    checks: list[Check] = []
    notes: list[str] = []  # what the checks do not tell, such as why there are none

    @property
    def is_held(self) -> bool:
        """Return whether it fails only because an earlier night's failure is still in force."""
        return any(check.measure == EARLIER_FAILURE for check in self.checks)


class Remedy(Record):
    """A threshold, or a refit of softmax(log p / temperature + bias), and what it would give."""

    temperature: float | None = None
    bias: list[float] | None = None
    accuracy: float | None = None
    ece: float | None = None
    status: Status | None = None
    reason: str | None = None
    threshold: float | None = None
    recalls: list[float | None] = []  # by class; empty if no answer would change


class Advice(Record):
    """What goes wrong on a platform and what to do: first as data, and then in plain words."""

    action: Action
    step: str = ""  # a key of STEPS in `report/wording/advice.py`
    causes: list[Check] = []  # the checks that most deserve a reader's attention
    doubt: Doubt | None = None  # the one that most keeps the platform from a verdict
    all_doubts: list[Doubt] = Field([], exclude=True)  # by which new labels are shared out
    notes: list[str] = []
    rows: tuple[int, int] = (0, 0)  # how many the step asks for, here and on the reference
    most_rows: int | None = None  # set if it would take more than so many on one side, in all
    remedy: Remedy | None = None  # the one that is advised, or a refit worth mentioning as well
    flags_and_finds: tuple[float, float] | None = None  # the FPR and recall of another threshold
    observed: list[str] = []
    todo: str = ""

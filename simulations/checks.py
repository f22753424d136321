"""A seeded simulation of each check's error rates, and of the rows that it needs.

Two classes, with Gaussian evidence, so that the truth is known in closed form. A report has five
platforms and a reference of the same size, all drawn afresh.

The error rates are the worst among ERROR_SIZES, with 400 reports at each. False fails are a share
of reports, and false passes a share of platforms. The rows needed are the smallest size in LADDER
at which 80% of the verdicts are right.

A harmless platform has the reference's model, which is right on 89% of texts, or on 69% for
`auc_min` and `ece_max`. Some cases give it another share of positives than the reference has.
"""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, ndtr, ndtri

from cpfe_ray.config import Settings
from cpfe_ray.judge import axes
from cpfe_ray.judge.gates import axes_of, judge_axis
from cpfe_ray.judge.pair import Pair
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.sample import Sample
from cpfe_ray.stats.summary import Summary, bootstrapped, summarise

PLATFORMS, CLASSES = 5, ["no", "yes"]
ERROR_SIZES = (50, 200, 1000, 5000)
LADDER = (50, 100, 200, 300, 500, 700, 1000, 1500, 2000, 3000, 5000, 10_000, 20_000)
_RANGES = {"skill": (1e-9, 5), "offset": (-20, 0), "sharpness": (1, 100)}
OTHERS_OFF = {
    "delta_auc_pct_max": 100,
    "auc_min": None,
    "adjusted_f1_drop_max": None,
    "disparate_impact_min": 1e-6,
}


@dataclass(frozen=True)
class Side:
    skill: float = 2.5  # between the two classes' means
    positives: float = 0.5
    offset: float = 0.0  # added to the log-odds
    sharpness: float = 1.0

    def logit(self, labels: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return self.sharpness * (self.skill * (noise + self.skill * (labels - 0.5)) + self.offset)

    def summary(self, rows: int, rng: np.random.Generator) -> Summary:
        labels = (rng.random(rows) < self.positives).astype(int)
        logits = self.logit(labels, rng.normal(size=rows))[:, None]
        sample = Sample.of(Predictions.from_scores(labels, logits, "logits").in_content_order())
        settings = Settings(n_boot=256)
        return bootstrapped(*summarise(sample, settings, may_refit=False), settings)

    @property
    def auc(self) -> float:
        return ndtr(self.skill / 2**0.5)

    def cells(self, positives: float | None = None) -> np.ndarray:
        """The true confusion matrix, in shares."""
        share = positives or self.positives
        no, yes = ndtr(self.skill / 2 + np.array([-1, 1]) * self.offset / self.skill)
        return np.array([[no, 1 - no], [1 - yes, yes]]) * [[1 - share], [share]]

    def f1(self, positives: float | None = None) -> float:
        cells = self.cells(positives)
        return np.mean(2 * cells.diagonal() / (cells.sum(0) + cells.sum(1)))

    def rate(self, positives: float | None = None) -> float:
        return self.cells(positives)[:, 1].sum()

    @property
    def recall(self) -> float:
        return self.cells()[1, 1] / self.positives

    @property
    def fpr(self) -> float:
        return self.cells()[0, 1] / (1 - self.positives)

    def precision(self, positives: float | None = None) -> float:
        return self.cells(positives)[1, 1] / self.rate(positives)

    @property
    def ece(self) -> float:
        """For even classes, where both have the same confidences."""
        logit = self.logit(np.ones(1), ndtri((np.arange(200_000) + 0.5) / 200_000))
        confidence = expit(np.abs(logit))
        gaps = np.bincount(np.minimum(10 * confidence, 9).astype(int), (logit > 0) - confidence)
        return np.abs(gaps).sum() / len(logit)


@dataclass(frozen=True)
class Case:
    """The harmless platform is made worse by one field, until its truth has a wanted value."""

    axis: str
    settings: dict
    truth: Callable[[Side], float]
    limit: float
    harmful: float
    harmless: Side = Side()
    field: str = "skill"
    reference: Side = Side()
    between: tuple[float, float] | None = None  # where to look for the field's value
    is_alarm: bool = False  # it lets a platform on its limit pass, so no pass is false

    def platform(self, value: float) -> Side:
        def varied(to: float) -> Side:
            return replace(self.harmless, **{self.field: to})

        ends = self.between or _RANGES[self.field]
        return varied(brentq(lambda to: self.truth(varied(to)) - value, *ends))

    def statuses(self, platform: Side, rows: int, reports: int) -> np.ndarray:
        """By report and platform. The other checks are off, but count in the joint correction."""
        settings = Settings(**OTHERS_OFF | self.settings)
        (axis,) = (each for each in axes.AXES if each.name == self.axis)
        found = []
        for report in range(reports):
            rng = np.random.default_rng([rows, report])
            reference = self.reference.summary(rows, rng)
            for _ in range(PLATFORMS):
                here = platform.summary(rows, rng)
                whole = Pair(here, reference, CLASSES, Settings(**self.settings), PLATFORMS)
                n_checks = PLATFORMS * sum(each.n_checks(whole) for each in axes_of(whole))
                pair = replace(whole, settings=settings, n_checks=n_checks)
                found.append(judge_axis(pair, axis.assess(pair)).status)
        return np.reshape(found, (reports, PLATFORMS))

    def error_rates(self, rows: int, reports: int) -> tuple[float, float]:
        """On the limit, the worst place: reports with a fail, and platforms that pass."""
        found = self.statuses(self.platform(self.limit), rows, reports)
        return (found == "fail").any(axis=1).mean(), (found == "pass").mean() * (not self.is_alarm)

    def rows_to_call(self, platform: Side, status: str) -> int | None:
        return next(
            (n for n in LADDER if (self.statuses(platform, n, 80) == status).mean() >= 0.8), None
        )


GOOD, RARER, WEAK = Side(), Side(positives=0.2), Side(skill=1.0)
RARE, SHY = Side(positives=0.1, offset=-2.2), Side(offset=-4.8)  # SHY finds a quarter
FOUR_FIFTHS, FLAGS_YES = {"disparate_impact_min": 0.8}, {"positive": "yes"}
MORE_FLAGS = {"field": "offset", "between": (-5, 5)}


def _discrimination(key: str, limit: object, *rest: object, **options: object) -> Case:
    return Case("discrimination", {key: limit}, *rest, **options)


CASES = {
    "delta_auc_pct_max=30": _discrimination(
        "delta_auc_pct_max", 30, lambda s: 100 * (1 - s.auc / GOOD.auc), 30, 45
    ),
    "auc_min=0.55": _discrimination(
        "auc_min", 0.55, lambda s: s.auc, 0.55, 0.5001, WEAK, reference=WEAK
    ),
    "adjusted_f1_drop_max=0.1": _discrimination(
        "adjusted_f1_drop_max", 0.1, lambda s: GOOD.f1() - s.f1(0.5), 0.1, 0.2, RARER
    ),
    "f1_drop_max=0.1": _discrimination("f1_drop_max", 0.1, lambda s: GOOD.f1() - s.f1(), 0.1, 0.2),
    "recall_min=0.8": _discrimination(
        "recall_min", {"yes": 0.8}, lambda s: s.recall, 0.8, 0.7, RARER
    ),
    "precision_min=0.8": _discrimination("precision_min", {"yes": 0.8}, Side.precision, 0.8, 0.7),
    "ece_max=0.1": Case("calibration", {}, lambda s: s.ece, 0.1, 0.2, WEAK, "sharpness"),
    "fpr_max=0.05": Case(
        "discrimination", {"fpr_max": {"yes": 0.05}}, lambda s: s.fpr, 0.05, 0.1, RARE, **MORE_FLAGS
    ),
    "equity: recall": Case(
        "equity", FOUR_FIFTHS, lambda s: s.recall / GOOD.recall, 0.8, 0.6, RARER, "offset"
    ),
    # At a recall of a quarter, the ratio and the difference are on their limits together.
    "equity: a low recall": Case(
        "equity", FOUR_FIFTHS, lambda s: s.recall / SHY.recall, 0.8, 0.5, SHY, "offset", SHY
    ),
    "equity: precision": Case(
        "equity",
        FOUR_FIFTHS,
        lambda s: s.precision(0.1) / RARE.precision(),
        0.8,
        0.6,
        replace(RARE, positives=0.2),
        reference=RARE,
        **MORE_FLAGS,
    ),
    "fpr_ratio_max=2": Case(
        "equity", FLAGS_YES, lambda s: s.fpr / GOOD.fpr, 2, 3.5, RARER, is_alarm=True, **MORE_FLAGS
    ),
    "equity_on=raw": Case(
        "equity",
        FOUR_FIFTHS | {"equity_on": "raw"},
        lambda s: s.rate(0.5) / 0.5,
        0.8,
        0.6,
        GOOD,
        "offset",
    ),
    "tpr_gap_max=0.1": Case(
        "equity", {"tpr_gap_max": 0.1}, lambda s: GOOD.recall - s.recall, 0.1, 0.2, RARER, "offset"
    ),
}


def table_row(name: str) -> str:
    case = CASES[name]
    false_fails, false_passes = np.max([case.error_rates(n, 400) for n in ERROR_SIZES], axis=0)
    harmless = case.rows_to_call(case.harmless, "pass")
    harmful = case.rows_to_call(case.platform(case.harmful), "fail")
    passes = "an alarm" if case.is_alarm else f"{false_passes:.1%}"
    return (
        f"| {name} | {false_fails:.1%} | {passes} | {harmless} | {harmful} | {case.harmful:.2g} |"
    )


def main() -> None:
    print("| Check | False fails | False passes | Harmless passes at | Harmful fails at |")
    with ProcessPoolExecutor(2) as pool:
        for row in pool.map(table_row, CASES):
            print(row, flush=True)


if __name__ == "__main__":
    main()

"""A sample: labelled rows and the way they were drawn. Any subset of one is a sample too."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cpfe_ray.stats.aucs import ClassAucs
from cpfe_ray.stats.calibration import Calibration
from cpfe_ray.stats.cells import Cells
from cpfe_ray.stats.census import OtherRows
from cpfe_ray.stats.design import Design
from cpfe_ray.stats.intervals import Statistic
from cpfe_ray.stats.predictions import Outcomes, Predictions
from cpfe_ray.stats.rates import Rates
from cpfe_ray.stats.sampling import Sampling, as_weighted, design_of


@dataclass(frozen=True)
class Sample:
    """Labelled rows, with the design that gives their statistics their errors."""

    rows: Predictions  # with the weights that the estimates use
    design: Design
    sampling: Sampling | None  # None for a plain sample: independent rows of equal weight
    others: OtherRows | None = None  # the unlabelled rows that `rows` stand for, if any

    @classmethod
    def of(cls, rows: Predictions, others: OtherRows | None = None) -> "Sample":
        """Return the sample of some labelled rows. `others` yields the platform's other rows."""
        design, sampling = design_of(rows.outcomes, others)
        weighted_others = None
        if others and sampling and sampling.unlabelled:
            weighted_others = partial(_as_weighted, others, sampling)
        return cls(as_weighted(rows, sampling), design, sampling, weighted_others)

    def subset(self, chosen: np.ndarray) -> "Sample":
        """Return the sample of the rows at these ascending positions, keeping their design."""
        rows, design = self.rows.take(chosen), self.design.subset(chosen)
        return Sample(
            rows, design, self.sampling and self.sampling.of_subset(rows.outcomes, design)
        )

    def as_if_independent(self) -> "Sample":
        """Return the sample of the same rows and weights, without their groups."""
        return Sample.of(replace(self.rows, groups=None))

    def rates(self) -> Rates:
        """Return the sample's confusion matrix and its statistics, with errors by its design."""
        rows = with_design_weights(self.rows.outcomes, self.design)
        return Rates(rows.confusion, Cells.of(rows, self.design))


@dataclass(frozen=True)
class Measurements:
    """Everything that a check reads of one sample, with errors that follow its design."""

    rates: Rates
    aucs: ClassAucs
    calibration: Calibration

    def macro_auc(self, classes: np.ndarray | None = None) -> Statistic:
        """Return the mean AUC of those classes, by default of all that have one."""
        return self.aucs.statistic(self.aucs.classes if classes is None else classes, self.rates)


def rates_and_calibration(rows: Outcomes, design: Design, n_bins: int) -> tuple[Rates, Calibration]:
    """Return the rates and the calibration of some rows, with errors that follow their design."""
    rows = with_design_weights(rows, design)
    return Rates(rows.confusion, Cells.of(rows, design)), Calibration.of(rows, design, n_bins)


def with_design_weights(rows: Outcomes, design: Design) -> Outcomes:
    """Return rows with their design's weights at a mean of 1. A plain sample keeps its counts."""
    if rows.weights is None and design.unit is None:
        return rows
    return replace(rows, weights=design.evaluated_weights * len(rows))


def _as_weighted(others: OtherRows, sampling: Sampling) -> Iterator[Predictions]:
    return (as_weighted(part, sampling) for part in others())

"""The error of any statistic of a confusion matrix, from a summary that holds no rows.

All the rows in one cell of the matrix have the same influence value. So the covariance of the
cells' weights gives every such statistic its variance, under any design. Only cells that have rows
are kept, which makes one statistic for each class cost no more than rows times classes.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from cpfe_ray.stats.design import Design, variance_shares
from cpfe_ray.stats.intervals import Statistic, excess_skew
from cpfe_ray.stats.predictions import BLOCK_CELLS, Outcomes

_LEAST_BLOCK = 16  # classes at a time; NumPy is slow along shorter rows


@dataclass(frozen=True)
class Cells:
    """The occupied cells of a sample's confusion matrix, with the covariance of their weights."""

    true: np.ndarray  # -1 for labelled rows that count in a stratum but are not evaluated
    predicted: np.ndarray
    weights: np.ndarray
    squares: np.ndarray  # the sum of the squares of the units' weights in each cell
    # The covariance is held in just one of the next two fields, to save memory. The columns of both
    # are the cells, and then any strata's counts.
    unit_weights: sparse.csr_array | None
    products: sparse.csr_array | None  # of `unit_weights` with itself
    count_products: sparse.csr_array | None  # of the strata's counts alone, if there are strata
    bessel_factors: np.ndarray  # by predicted class
    next_row_weights: np.ndarray  # by predicted class
    unseen_weights: np.ndarray  # the same, for a row that may be of a kind not seen so far
    unlabelled_weight: float
    freedom: float
    stratum_of: np.ndarray  # by predicted class, if there are strata
    has_many_classes: bool

    @classmethod
    def of(cls, rows: Outcomes, design: Design) -> "Cells":
        """Return the cells that some rows occupy, with their weights' covariance under a design."""
        k, labels = rows.n_classes, rows.labels.astype(np.int32)
        predicted, stratum_of = rows.predicted, np.arange(k)
        if design.stratum is not None and design.stratum_of is not None:
            predicted = np.append(predicted, design.stratum[len(labels) :])
            stratum_of = design.stratum_of
        codes = np.pad(labels + 1, (0, len(predicted) - len(labels))) * k + predicted
        weights = np.bincount(codes, design.weights)
        occupied = np.flatnonzero(weights)
        if design.unit is None:
            squares = np.bincount(codes, design.weights**2)[occupied]
            unit_weights, products = None, sparse.diags_array(squares, format="csr")
        else:
            by_unit = design.weights_by_unit(codes, len(weights))[:, occupied]
            squares = by_unit.power(2).sum(axis=0)
            if design.counts is not None:
                by_unit = sparse.hstack([by_unit, design.counts], "csr")
            unit_weights, products = _smaller_form(by_unit)
        return cls(
            occupied // k - 1,
            occupied % k,
            weights[occupied],
            squares,
            unit_weights,
            products,
            None if design.counts is None else (design.counts.T @ design.counts).tocsr(),
            np.broadcast_to(design.bessel_factors, k)[stratum_of],
            design.next_row_weights(rows.predicted, k),
            design.unseen_weights(rows),
            design.unlabelled_weight,
            design.freedom,
            stratum_of,
            rows.has_many_classes,
        )

    def bounding(self, share: float) -> "Cells":
        """Return cells that give upper bounds on the variances in any `share` of the sample."""
        bounds = replace(
            self,
            bessel_factors=self.bessel_factors / share,
            next_row_weights=self.next_row_weights / share,
            unseen_weights=self.unseen_weights / share,
        )
        vars(bounds)["recall_steps_and_biases"] = self.recall_steps_and_biases  # slow, and the same
        return bounds

    @cached_property
    def recall_steps_and_biases(self) -> tuple[np.ndarray, np.ndarray]:
        """Return how far one typical row or group moves each class's recall, and its bias.

        A weighted recall is a ratio of two sums, and so is biased in a small class. This is Tin's
        estimate of that bias, which is 0 for independent rows of equal weight.
        """
        at, k = np.flatnonzero(self.true >= 0), len(self.stratum_of)
        true, is_right = self.true[at], self.true[at] == self.predicted[at]
        totals = np.maximum(np.bincount(true, self.weights[at], k), 1e-100)
        recalls = np.bincount(true, self.weights[at] * is_right, k) / totals
        covariance = self.products if self.unit_weights is None else self.unit_weights
        assert covariance is not None
        ones, residuals = (
            sparse.csr_array((each / totals[true], (at, true)), (covariance.shape[1], k))
            for each in (1, recalls[true] - is_right)
        )
        left = ones if self.unit_weights is None else covariance @ ones
        steps, biases = (left.multiply(covariance @ x).sum(axis=0) for x in (ones, residuals))
        return steps, biases.round(12)

    def statistic(self, value: float, influence: np.ndarray) -> Statistic:
        """Return a value with its error, given a row's influence by true and predicted class."""
        in_cells = influence[self.true, self.predicted, None]
        lowest, highest = influence.min(axis=0)[:, None], influence.max(axis=0)[:, None]
        return self._statistics(np.array([value]), in_cells, lowest, highest)[0]

    def class_statistics(
        self,
        values: np.ndarray,
        if_predicted: np.ndarray,
        otherwise: np.ndarray,
        wanted: np.ndarray | bool = True,
    ) -> list[Any]:
        """Return each class's value as a Statistic, or None for a class that is not `wanted`.

        On class c's value, a row of true class t has the influence `if_predicted[t, c]` if it is
        predicted as c, and `otherwise[t, c]` if it is not.
        """
        classes, found = np.arange(len(values)), dict[int, Statistic]()
        step = max(_LEAST_BLOCK, BLOCK_CELLS // max(len(self.true), len(values)))
        chosen = classes[np.broadcast_to(wanted, len(values))]
        for block in (chosen[start : start + step] for start in range(0, len(chosen), step)):
            own, rest = if_predicted[:, block], np.ascontiguousarray(otherwise[:, block])
            in_cells = rest.take(self.true, axis=0)
            column_of = np.full(len(values), -1)
            column_of[block] = range(len(block))
            at = np.flatnonzero(column_of[self.predicted] >= 0)
            columns = column_of[self.predicted[at]]
            in_cells[at, columns] = own[self.true[at], columns]
            is_own = classes[:, None] == block
            lowest = np.where(is_own, own.min(axis=0), rest.min(axis=0))
            highest = np.where(is_own, own.max(axis=0), rest.max(axis=0))
            statistics = self._statistics(values[block], in_cells, lowest, highest)
            found.update(zip(block.tolist(), statistics, strict=True))
        return [found.get(index) for index in range(len(values))]

    def _statistics(
        self, values: np.ndarray, influence: np.ndarray, lowest: np.ndarray, highest: np.ndarray
    ) -> list[Statistic]:
        """Return some values with their errors. Every array has a column for each value.

        `influence` has a row for each occupied cell. `lowest` and `highest` have one for each
        predicted class, and bound the influence of any row that is predicted so, seen or not.
        """
        is_evaluated = self.true >= 0
        centre = np.einsum("c,cs->s", self.weights * is_evaluated, influence)
        residuals = influence - centre
        residuals[~is_evaluated] = 0
        means, stratum = np.zeros_like(lowest), self.stratum_of[self.predicted]
        if self.count_products is not None:
            stratum_weights = np.bincount(stratum, self.weights, len(means))
            means = self._sum_by_stratum(self.weights, residuals)
            means /= np.maximum(stratum_weights, 1e-300)[:, None]
            residuals -= means[stratum]
        # How far one more row, labelled or not, could move each value.
        expected = means[self.stratum_of]
        unseen = self.unseen_weights[:, None]
        down, up = ((end - centre - expected) * unseen for end in (lowest, highest))
        steps = np.vstack([down, up, means * self.unlabelled_weight])
        terms = residuals * self.bessel_factors[self.predicted, None]
        strata: list[tuple[float, ...]] = [()] * len(values)
        if self.count_products is not None:
            terms = np.vstack([terms, means])
            by_stratum = self._sum_by_stratum(self.squares, residuals**2)
            of_next_row = np.zeros_like(by_stratum)
            np.maximum.at(of_next_row, self.stratum_of, np.maximum(down**2, up**2))
            by_stratum += of_next_row
            from_counts = np.einsum("hs,hs->s", means, self.count_products @ means)
            strata = list(map(variance_shares, by_stratum.T, from_counts))
        values = values.clip(0, 1)
        columns = self._variances(terms), -steps.min(axis=0), steps.max(axis=0)
        rows = np.column_stack([values, *columns, self._excess_skews(values, residuals)]).tolist()
        return [
            Statistic(value, variance, self.freedom, down, up, shares, skew)
            for (value, variance, down, up, skew), shares in zip(rows, strata, strict=True)
        ]

    def _excess_skews(self, values: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """Return each value's third moment over its variance, less that of a plain proportion."""
        squared, row_weights = residuals**2, self.next_row_weights[self.predicted]
        second = np.einsum("c,cs->s", self.squares, squared)
        third = np.einsum("c,cs,cs->s", self.squares * row_weights, squared, residuals)
        return excess_skew(values, second, third)

    def _variances(self, terms: np.ndarray) -> np.ndarray:
        if self.unit_weights is None:
            return np.einsum("cs,cs->s", terms, self.products @ terms)
        unit_errors = self.unit_weights @ terms
        return np.einsum("us,us->s", unit_errors, unit_errors)

    def _sum_by_stratum(self, weights: np.ndarray, by_cell: np.ndarray) -> np.ndarray:
        shape = len(self.next_row_weights), len(weights)
        stratum = self.stratum_of[self.predicted]
        return sparse.csc_array((weights, stratum, np.arange(shape[1] + 1)), shape) @ by_cell


def _smaller_form(
    by_unit: sparse.csr_array,
) -> tuple[sparse.csr_array | None, sparse.csr_array | None]:
    """Return `unit_weights` and `products` for a Cells, with None in place of the larger one.

    With few classes the products are tiny, whatever the number of units. With many classes and
    large groups they would be far larger than the rows.
    """
    pairs = int((np.diff(by_unit.indptr).astype(np.int64) ** 2).sum())
    if min(pairs, by_unit.shape[1] ** 2) > 2 * by_unit.nnz:
        return by_unit, None
    return None, (by_unit.T @ by_unit).tocsr()

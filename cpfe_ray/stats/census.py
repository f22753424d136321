"""Counts of all a platform's rows by predicted class, made without holding the unlabelled ones."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from cpfe_ray.limits import FEW_CLASSES
from cpfe_ray.stats.predictions import DROPPED, Outcomes, Predictions

# Each call yields, a part at a time, the rows whose label is EMPTY or DROPPED.
OtherRows = Callable[[], Iterable[Predictions]]

# Groups without an evaluated row are pooled by their hash. That bounds the memory, and the variance
# of a sum of whole groups is still estimated without bias.
_POOLS = 4096
_LEVELS, _LEVELS_PER_NAT = 256, 16
_RARE = 0.1  # of the predictions


def pooled_strata(sizes: np.ndarray) -> np.ndarray:
    """Return each predicted class's stratum, where the rare ones among many form one together.

    `sizes` counts the rows by predicted class. A stratum goes by the index of its first class.
    """
    classes, is_rare = np.arange(len(sizes)), sizes < _RARE * sizes.sum()
    if len(sizes) <= FEW_CLASSES or not sizes[is_rare].any():
        return classes
    return np.where(is_rare, is_rare.argmax(), classes)


def strata_of(sizes: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """Return the pooled strata, or one for each class if the labels may have been drawn by class.

    `sizes` and `labelled` count the rows and the labels by predicted class.
    """
    pooled = pooled_strata(sizes)
    is_pooled = np.bincount(pooled)[pooled] > 1
    if is_pooled.any() and labelled[sizes > 0].all():
        own = labelled[is_pooled]
        # Keeping the classes apart only costs precision, so slight evidence is enough.
        if disproportion(own, sizes[is_pooled], own.sum()) > 2:
            return np.arange(len(sizes))
    return pooled


def disproportion(sampled: np.ndarray, sizes: np.ndarray, units: float) -> float:
    """Return how many standard errors a sample's mix of classes is from that of all the rows."""
    order = np.argsort(sizes, kind="stable")
    seen, expected = (units * each[order] / (each.sum() or 1) for each in (sampled, sizes))
    # The first test finds a quota for each class. The second, Pearson's, finds any other choice,
    # and its 1 keeps a single row of a tiny class from deciding it.
    trend = ((seen - expected) * (expected.cumsum() - expected / 2)).sum() / max(units, 1) ** 1.5
    excess = (((seen - expected) ** 2 - expected) / (expected + 1)).sum()
    return float(max(abs(trend) * 12**0.5, excess / (np.sqrt(2 * len(sizes)) + 4)))


def by_stratum(by_class: np.ndarray, stratum_of: np.ndarray) -> np.ndarray:
    """Add up an array's lines by stratum. A line that is no stratum's first is left at 0."""
    found = np.zeros_like(by_class)
    np.add.at(found, stratum_of, by_class)
    return found


def without_labels(sizes: np.ndarray, labelled: np.ndarray, stratum_of: np.ndarray) -> np.ndarray:
    """Return the predicted classes that have rows, and no labelled row in their stratum."""
    return np.flatnonzero((sizes > 0) & (by_stratum(labelled, stratum_of)[stratum_of] == 0))


@dataclass(frozen=True)
class Census:
    """Counts of labelled and unlabelled rows. A *unit* is a group, or else a single row."""

    units: sparse.csr_array  # the count of rows by unit and predicted class
    loose: np.ndarray  # by predicted class, the unlabelled rows that are in no unit
    confidences: np.ndarray  # all rows, by predicted class and level of confidence
    unlabelled: int
    # Of each labelled row: the evaluated ones, then those that label_map drops.
    unit: np.ndarray
    predicted: np.ndarray
    weights: np.ndarray
    level: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        """Return the number of rows, labelled or not, that are predicted as each class."""
        return self.confidences.sum(axis=1)

    @property
    def labelled(self) -> np.ndarray:
        return np.bincount(self.predicted, minlength=len(self.loose))

    @cached_property
    def stratum_of(self) -> np.ndarray:
        return strata_of(self.sizes, self.labelled)

    @property
    def unseen(self) -> np.ndarray:
        return without_labels(self.sizes, self.labelled, self.stratum_of)

    @property
    def scales(self) -> np.ndarray:
        """Return, by predicted class, the factor that makes the labelled rows stand for all."""
        weights = np.bincount(self.stratum_of[self.predicted], self.weights, len(self.sizes))
        scales = by_stratum(self.sizes, self.stratum_of) / np.where(weights > 0, weights, 1)
        return scales[self.stratum_of]

    @classmethod
    def of(cls, evaluated: Outcomes, others: OtherRows) -> "Census":
        k = evaluated.n_classes
        known = None if evaluated.groups is None else np.unique(evaluated.groups)
        n_units = len(evaluated) if known is None else len(known) + _POOLS
        units = sparse.csr_array((n_units, k), dtype=np.int64)
        confidences, loose = np.zeros((k, _LEVELS), np.int64), np.zeros(k, np.int64)
        parts, unlabelled = [_columns(evaluated, known)], 0
        for part in others():
            dropped = part.labels == DROPPED
            unit, predicted, _, level = columns = _columns(part.outcomes, known)
            parts.append(tuple(column[dropped] for column in columns))
            unit, predicted, level = unit[~dropped], predicted[~dropped], level[~dropped]
            unlabelled += len(unit)
            np.add.at(confidences, (predicted, level), 1)
            if part.groups is None:
                loose += np.bincount(predicted, minlength=k)
            else:
                units += _counts(unit, predicted, units.shape)
        unit, predicted, weights, level = _in_order(parts)
        if known is None:
            unit, units = np.arange(len(unit)), sparse.csr_array((len(unit), k), dtype=np.int64)
        np.add.at(confidences, (predicted, level), 1)
        units += _counts(unit, predicted, units.shape)
        return cls(units, loose, confidences, unlabelled, unit, predicted, weights, level)


def _columns(rows: Outcomes, known: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """Return each row's unit index, predicted class, weight and bin of confidence.

    `known` holds the sorted groups that are each a unit. Other groups are pooled into a few more.
    """
    unit = np.zeros(len(rows), np.int64)
    if known is not None and rows.groups is not None:
        place = np.minimum(np.searchsorted(known, rows.groups), len(known) - 1)
        pool = len(known) + (rows.groups % np.uint64(_POOLS)).astype(np.int64)
        unit = np.where(known[place] == rows.groups, place, pool)
    doubt = -np.log(np.maximum(1 - rows.confidence, 1e-300))
    level = np.minimum(doubt * _LEVELS_PER_NAT, _LEVELS - 1).astype(np.int16)
    return unit, rows.predicted, np.ones(len(rows)) if rows.weights is None else rows.weights, level


def _in_order(parts: list[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
    """Join the parts' columns, and sort all but the first part so that sums repeat exactly."""
    columns, first = [np.concatenate(each) for each in zip(*parts, strict=True)], len(parts[0][0])
    order = np.lexsort([column[first:] for column in columns])
    return tuple(np.concatenate([column[:first], column[first:][order]]) for column in columns)


def _counts(unit: np.ndarray, predicted: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(unit), np.int64), (unit, predicted)), shape)

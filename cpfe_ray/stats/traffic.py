"""Summarises a platform's *traffic*: what the model does with all its rows, labelled or not.

The rows stream through in bounded memory, and the result does not depend on their order.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from cpfe_ray.stats.intervals import Interval, Statistic, student
from cpfe_ray.stats.predictions import BLOCK_CELLS, Predictions
from cpfe_ray.stats.sample import MIN_GROUPS
from cpfe_ray.stats.score_quantiles import (
    N_BINS,
    N_QUANTILES,
    Quantiles,
    ScoreCounter,
    score_bins,
    score_keys,
)

GROUP = "group"  # the grouping that the rows come with, as opposed to one that is only likely
LIKELY_GROUP = "likely_group"  # a column such as author, which no setting names
TEXT = "text_hash"  # the likely grouping of rows that have the same text
ALONE = 0  # in place of a group's hash, on a row that is in no group
# Groups are pooled by their hash. The variance of a sum of whole groups is still estimated well.
_POOLS = 1024
_FLOOD_SHARE, _FLOOD_FACTOR = 0.01, 10  # a flood is over this share, and this many times the usual
_BUSIER = 5  # or, from an author, this many times the share of an earlier night's busiest
_MOST_FLOODS = 5  # from authors, that can be told without an earlier night
_TAIL = 0.05  # of the scores at each end, where the distance is seldom decided

# Some rows, with their groups' hashes under each likely grouping.
Part = tuple[Predictions, Mapping[str, np.ndarray]]


@dataclass(frozen=True)
class Traffic:
    """Each class's share of a platform's predictions, and the distribution of its scores."""

    n: int
    shares: Sequence[float]
    # Effective sample sizes: how many independent, unweighted rows would be as precise.
    rows_for_shares: Sequence[float]
    rows_for_scores: float
    freedom: float
    quantiles: Quantiles
    grouped_by: str | None  # the grouping that widens its intervals most, if any does
    groups: int | None  # counted only up to MIN_GROUPS
    busiest: float | None = None  # the share of its largest author or thread that is no flood
    has_scores: bool = True  # without them, only its shares mean anything

    def share(self, index: int) -> Statistic:
        """Return one class's share of the predictions."""
        return self._proportion(self.shares[index], self.rows_for_shares[index])

    def left_out(self, rows: int) -> Statistic:
        """Return the share of so many rows that were not scored, taken to cluster as scores do."""
        return self._proportion(1 - self.n / rows, self.rows_for_scores * rows / self.n)

    def _proportion(self, value: float, rows: float) -> Statistic:
        steps = value / rows, (1 - value) / rows
        return Statistic(value, value * (1 - value) / rows, self.freedom, *steps)

    def distance(self, other: "Traffic", z: float, tolerance: float = 0) -> Interval:
        """Return the Kolmogorov-Smirnov distance between two platforms' scores, with its interval.

        Noise anywhere can raise the distance, so the lower end allows for the largest (Smirnov's
        bound). The true distance lies at one score, so the upper end allows for the noise at one.
        Scores within `tolerance` of each other in log-odds count as equal.
        """
        value = self.quantiles.distance(other.quantiles, tolerance)
        ours, theirs = ((student(z, s.freedom) / z) ** 2 / s.rows_for_scores for s in (self, other))
        noise, rounding = math.sqrt(ours + theirs), 1 / N_QUANTILES
        low = value - noise * math.sqrt(-special.log_ndtr(-z) / 2) - rounding
        high = value + noise * z / 2 + rounding
        return Interval(value, max(low, 0.0), min(high, 1.0), theirs / (ours + theirs))


def measure_traffic(
    parts: Iterable[Part], has_positive: bool, busiest: float | None = None
) -> Traffic:
    """Return the traffic of some rows. Rows with weights must come as one part.

    A row's score is the positive class's probability if `has_positive`, and else its highest.
    `busiest` is that of an earlier night, which tells a flood from an author who is always busy.
    """
    scores, n, has_scores = ScoreCounter(), 0, True
    sums: dict[str | None, _Sums] = {}
    for batch in _batches(parts, has_positive):
        n, has_scores = n + len(batch.keys), batch.has_scores
        scores.add(batch.keys, batch.weights)
        bins = score_bins(batch.keys)
        for name, groups in batch.groupings.items():
            if name not in sums:
                sums[name] = _Sums(batch.n_classes)
            sums[name].add(batch.predicted, bins, batch.weights, groups)
    independent = sums.pop(None)
    authors = sums.get(GROUP) or sums.get(LIKELY_GROUP)
    if authors:
        authors.ungroup_floods(_BUSIER * busiest if busiest else _above_a_gap(authors.shares))
    if (texts := sums.get(TEXT)) and texts.shares.any():
        texts.ungroup_floods(_FLOOD_FACTOR * np.median(texts.shares[texts.shares > 0]))
    usable = {
        name: each.effective_rows()
        for name, each in sums.items()
        if name == GROUP or len(each.groups) >= MIN_GROUPS
    }
    rows = independent.effective_rows()
    name = min(usable, key=lambda each: usable[each].min(), default=None)
    if name is not None:
        rows = np.minimum(rows, usable[name])
    chosen = sums.get(name, independent)
    return Traffic(
        n,
        (independent.totals / independent.totals.sum()).tolist(),
        rows[:-1].tolist(),
        float(rows[-1]),
        max(chosen.units - 1, 1),
        scores.quantiles(),
        name,
        min(len(chosen.groups), MIN_GROUPS) or None,
        float(authors.shares.max()) if authors else None,
        has_scores,
    )


def _above_a_gap(shares: np.ndarray) -> float:
    """Return the share above which a few groups are each many times as large as any other."""
    largest = np.sort(shares)[::-1][: _MOST_FLOODS + 1]
    limits = _FLOOD_FACTOR * largest[1:]
    return limits[largest[:-1] > limits].min(initial=1.0)


class _Batch(NamedTuple):
    n_classes: int
    predicted: np.ndarray
    keys: np.ndarray
    weights: np.ndarray | None
    groupings: dict[str | None, np.ndarray]  # under None, every row is alone
    has_scores: bool


def _batches(parts: Iterable[Part], has_positive: bool) -> Iterator[_Batch]:
    """Yield the columns that are counted. Small parts are joined, as each batch has a cost."""
    waiting: list[_Batch] = []
    size = 0
    for rows, likely in parts:
        # Weighted rows are sorted, so that no sum depends on the input's order.
        order = slice(None) if rows.weights is None else rows.content_order(*likely.values())
        groupings: dict[str | None, np.ndarray] = {None: np.full(len(rows), ALONE, np.uint64)}
        groupings.update(likely.items() if rows.groups is None else [(GROUP, rows.groups)])
        probs = rows.probs  # not `positive_probs`, whose float32 scores differ from stored runs'
        keys = score_keys(probs[:, rows.rule.positive] if has_positive else probs.max(axis=1))
        weights = None if rows.weights is None else rows.weights[order] / rows.weights.max()
        groupings = {name: each[order] for name, each in groupings.items()}
        columns = rows.predicted[order], keys[order], weights, groupings
        waiting.append(_Batch(rows.n_classes, *columns, rows.has_scores))
        if (size := size + len(rows)) >= BLOCK_CELLS:
            yield _joined(waiting)
            waiting, size = [], 0
    if waiting:
        yield _joined(waiting)


def _joined(batches: Sequence[_Batch]) -> _Batch:
    first = batches[0]
    return first._replace(
        predicted=np.concatenate([each.predicted for each in batches]),
        keys=np.concatenate([each.keys for each in batches]),
        groupings={
            name: np.concatenate([each.groupings[name] for each in batches])
            for name in first.groupings
        },
    )


class _Sums:
    """The rows' weights under one grouping, by predicted class and by bin of scores.

    Each table has a line for each pool of groups, and then one for the rows that are alone. Its
    last line has the squared weights of those rows.
    """

    def __init__(self, n_classes: int) -> None:
        self._tables = np.zeros((_POOLS + 2, n_classes)), np.zeros((_POOLS + 2, N_BINS))
        self.groups: set[int] = set()  # at least MIN_GROUPS of them, if there are so many

    def add(
        self, classes: np.ndarray, bins: np.ndarray, weights: np.ndarray | None, groups: np.ndarray
    ) -> None:
        is_alone = groups == ALONE
        if len(self.groups) < MIN_GROUPS:
            self.groups.update(np.unique(groups[~is_alone])[:MIN_GROUPS].tolist())
        lines = np.where(is_alone, _POOLS, (groups % np.uint64(_POOLS)).astype(np.int64))
        squares = is_alone if weights is None else is_alone * weights**2
        for table, columns in zip(self._tables, (classes, bins), strict=True):
            width = table.shape[1]
            table += np.bincount(lines * width + columns, weights, table.size).reshape(-1, width)
            table[-1] += np.bincount(columns, squares, width)

    @property
    def shares(self) -> np.ndarray:
        """Return each pool's share of the weight."""
        return self._tables[0][:_POOLS].sum(axis=1) / self.totals.sum()

    def ungroup_floods(self, least: float) -> None:
        """Treat the rows of any group that has over the share `least` as independent.

        A flood from one text, author or thread is a change in the traffic, and not noise.
        """
        floods = np.flatnonzero(self.shares > max(_FLOOD_SHARE, least))
        for table in self._tables:
            table[_POOLS:] += table[floods].sum(axis=0)  # no weight is over 1, so nor is its square
            table[floods] = 0

    @property
    def totals(self) -> np.ndarray:
        """Return the weight of the rows that are predicted as each class."""
        return self._tables[0][:-1].sum(axis=0)

    @property
    def units(self) -> float:
        """Return how many groups of equal weight the groups and the lone rows are worth."""
        sizes = self._tables[0].sum(axis=1)
        # The spread of the pools' sizes estimates the sum of the groups' squared sizes.
        squares = _POOLS * sizes[:_POOLS].var() + sizes[-1]
        return float(self.totals.sum() ** 2 / max(squares, 1e-300))

    def effective_rows(self) -> np.ndarray:
        """Return the effective sample size of each class's share, and then that of the scores."""
        by_class, by_bin = self._tables
        by_bin = by_bin[:, by_bin.any(axis=0)]
        below, rows = self._shares_and_rows(by_bin.cumsum(axis=1))
        for_scores = min(rows[np.abs(below - 0.5) < 0.5 - _TAIL], default=self.units)
        shares, rows = self._shares_and_rows(by_class)
        return np.append(np.where((shares > 0) & (shares < 1), rows, for_scores), for_scores)

    def _shares_and_rows(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each column's share of the weight, and that share's effective sample size."""
        sizes, total = self._tables[0].sum(axis=1), self.totals.sum()
        shares = table[:-1].sum(axis=0) / total
        used = np.flatnonzero(sizes[:_POOLS])
        of_groups = ((table[used] - np.outer(sizes[used], shares)) ** 2).sum(axis=0)
        of_lone_rows = table[-1] * (1 - shares) ** 2 + (sizes[-1] - table[-1]) * shares**2
        units = max(self.units, 2)
        variances = (of_groups * units / (units - 1) + of_lone_rows) / total**2
        return shares, shares * (1 - shares) / np.maximum(variances, 1e-300)

"""What a designed sample is worth, and whether it looks as the method assumes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cpfe_ray.stats.census import Census, Others
from cpfe_ray.stats.design import Design, effective_size, scales
from cpfe_ray.stats.predictions import Predictions

_CLEAR = 4.0  # standard errors: there is a test for each class of each platform
_LEAST_SHIFT = 0.05  # in mean rank, or in a class's share
_HEAVY_ROWS, _HEAVY_SHARE = 0.05, 0.25


@dataclass(frozen=True)
class Sampling:
    has_weights: bool  # of its own, before any scaling
    effective_rows: float  # by the weights alone
    has_few_heavy_rows: bool
    groups: int | None = None
    class_groups: np.ndarray | None = None  # by true class, the groups that have it
    unlabelled: int = 0  # those that were used
    scales: np.ndarray | None = None  # by predicted class, from the given weights to those used
    has_loose_rows: bool = False  # the unlabelled rows have no groups, and the labelled have
    unlike: tuple[int, ...] = ()  # predicted classes whose labelled rows have other scores
    misweighted: tuple[int, ...] = ()  # those whose share by weight is not their share of rows
    unseen: tuple[int, ...] = ()  # those without a labelled row, so that no unlabelled row is used


def as_weighted(rows: Predictions, sampling: Sampling | None) -> Predictions:
    """With the weights that the estimates use."""
    if sampling is None or sampling.scales is None:
        return rows
    given = 1 if rows.weights is None else rows.weights
    return replace(rows, weights=given * sampling.scales[rows.predicted])


def design_of(rows: Predictions, others: Others | None) -> tuple[Design, Sampling]:
    census = Census.of(rows, others) if others else None
    if census is None or len(census.unseen):
        design = Design.of(rows)
        return design, Sampling(
            **_worth(rows, design), unseen=tuple(census.unseen.tolist()) if census else ()
        )
    design = Design.of(rows, census)
    return design, Sampling(
        **_worth(rows, design),
        unlabelled=census.unlabelled,
        scales=scales(census),
        has_loose_rows=rows.groups is not None and bool(census.loose.any()),
        unlike=_unlike(census, design),
        misweighted=_misweighted(census),
    )


def clearly_other_share(counts: np.ndarray, others: np.ndarray) -> int | None:
    """Return the class whose share differs most between two samples' counts, if clearly so."""
    pooled = (counts + others) / (counts.sum() + others.sum())
    noise = np.sqrt(pooled * (1 - pooled) * (1 / counts.sum() + 1 / others.sum()))
    gap = counts / counts.sum() - others / others.sum()
    is_clear = np.abs(gap) > np.maximum(_CLEAR * noise, _LEAST_SHIFT)
    return int(np.where(is_clear, gap, -np.inf).argmax()) if is_clear.any() else None


def _worth(rows: Predictions, design: Design) -> dict[str, Any]:
    weights = np.sort(design.weights[: len(rows)])
    heaviest, effective = weights[int((1 - _HEAVY_ROWS) * len(rows)) :], effective_size(weights)
    found = {
        "has_weights": rows.weights is not None,
        "effective_rows": effective,
        "has_few_heavy_rows": bool(effective < len(rows) / 2 and heaviest.sum() > _HEAVY_SHARE),
    }
    if rows.groups is None:
        return found
    unit, k = design.unit[: len(rows)], rows.n_classes
    class_groups = np.bincount(np.unique(unit * k + rows.labels) % k, minlength=k)
    return found | {"groups": int(unit.max()) + 1, "class_groups": class_groups}


def _unlike(census: Census, design: Design) -> tuple[int, ...]:
    """Where rows are drawn at random, their ranks by confidence among all rows are uniform."""
    counts = census.confidences
    ranks = (counts.cumsum(axis=1) - counts / 2) / np.maximum(census.sizes, 1)[:, None]
    shifts = design.weights * (ranks[census.predicted, census.level] - 0.5)
    shift = np.abs(np.bincount(census.predicted, shifts, len(counts))) / design.stratum_weights
    noise = 1 / np.sqrt(12 * np.maximum(design.stratum_units, 1))
    return tuple(np.flatnonzero(shift > np.maximum(_CLEAR * noise, _LEAST_SHIFT)).tolist())


def _misweighted(census: Census) -> tuple[int, ...]:
    """As when the unlabelled rows are only some of the rest. Equal weights claim nothing."""
    if not np.ptp(census.weights):
        return ()
    weights, true = census.weights / census.weights.max(), census.sizes / census.sizes.sum()
    claimed = np.bincount(census.predicted, weights, len(true)) / weights.sum()
    noise = np.sqrt(true * (1 - true) / effective_size(np.bincount(census.unit, weights)))
    is_off = np.abs(claimed - true) > np.maximum(_CLEAR * noise, _LEAST_SHIFT)
    return tuple(np.flatnonzero(is_off).tolist())

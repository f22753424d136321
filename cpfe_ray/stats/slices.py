"""Summarises each slice of a platform, beside the rest of that platform."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cpfe_ray.stats.calibration import bins_of
from cpfe_ray.stats.census import by_stratum
from cpfe_ray.stats.compared_rates import ComparedRates
from cpfe_ray.stats.grouping import Grouping, SliceName, members
from cpfe_ray.stats.intervals import Statistic
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.rates import CLASS_RATES, RECALL, Rates, class_f1, class_rates
from cpfe_ray.stats.sample import Sample
from cpfe_ray.stats.summary import Sizes

# On a platform of this many rows, a slice with at most this share of every class is a small part.
_MANY_ROWS, _SMALL_SHARE = 50_000, 1 / 3
SLICE_AUCS = "auc", "bpsn_auc", "bnsp_auc"
_HIGHEST = 0.8  # sides that have agreed in every group so far may still differ in the next


@dataclass(frozen=True)
class SliceSummary(Sizes):
    """One slice's figures and those of the rest of its platform, without any rows."""

    name: SliceName
    rest: Sizes
    rates: Mapping[str, list[Statistic | None]]  # by a key of CLASS_RATES, and then by class
    rest_rates: Mapping[str, np.ndarray]  # the same, as values or NaN
    compared: ComparedRates | None  # None where the slice is the whole platform
    if_independent: ComparedRates | None  # the same without groups, where those are too few
    aucs: np.ndarray  # by a kind in SLICE_AUCS, and then by class
    macro_f1: float | None  # over its true classes, if it has several
    ece: float

    @property
    def shared_classes(self) -> list[int]:
        """Return the classes that have examples both in the slice and in the rest."""
        return np.flatnonzero(np.minimum(self.class_sizes, self.rest.class_sizes)).tolist()

    @property
    def is_comparable(self) -> bool:
        """Return whether the slice has any rate to set beside the rest's."""
        return bool(self.shared_classes or (self.compared and self.compared.accuracy))


def summarise_slices(
    sample: Sample, whole: Rates, columns: Mapping[str, Grouping], n_bins: int
) -> list[SliceSummary]:
    """Return a summary of every slice of every column. `whole` has the sample's own rates."""
    if not (slices := dict(members(sample.rows, columns))):
        return []
    totals, found = GroupTotals.of(sample), []
    all_aucs = slice_aucs(sample.rows, list(slices.values()))
    confusion = sample.rows.confusion
    for (name, chosen), aucs in zip(slices.items(), all_aucs, strict=True):
        part = sample.subset(chosen)
        own, sizes, compared, if_independent = part.rates(), part.rows.class_sizes, None, None
        rest_sizes, rest_confusion = Sizes(0 * sizes, None), 0 * confusion
        if len(chosen) < len(sample.rows):
            rest_sizes, rest = _rest(sample, whole, confusion, chosen, part)
            if whole.cells.has_many_classes:  # most slices lack most of them
                rest = replace(rest, wanted=sizes > 0)
            correlations = recall_correlations(sample, totals, chosen, own, rest)
            compared, rest_confusion = ComparedRates.of(own, rest, correlations), rest.confusion
            if Sizes(sizes, part.sampling).is_from_few_groups:
                if_independent = ComparedRates.of(part.as_if_independent().rates(), rest)
        f1 = class_f1(own.confusion)[sizes > 0]
        summary = SliceSummary(
            sizes,
            part.sampling,
            name,
            rest_sizes,
            {measure: own.by_class(rate) for measure, rate in CLASS_RATES.items()},
            {measure: class_rates(rest_confusion, rate) for measure, rate in CLASS_RATES.items()},
            compared,
            if_independent,
            aucs,
            float(f1.mean()) if len(f1) > 1 else None,
            bins_of(part.rows.outcomes, n_bins).ece,
        )
        found.append(summary)
    return found


def _rest(
    sample: Sample, whole: Rates, confusion: np.ndarray, chosen: np.ndarray, part: Sample
) -> tuple[Sizes, Rates]:
    """Return the sizes and rates of the rows outside a slice. `confusion` is that of all the rows.

    For a small part of a large platform, this takes no pass over those rows. Their rates come by
    subtraction, and the whole platform's errors bound theirs from above.
    """
    own = part.rows.confusion
    is_small = (own.sum(axis=1) <= _SMALL_SHARE * confusion.sum(axis=1)).all()
    if is_small and len(sample.rows) >= _MANY_ROWS:
        sizes = Sizes(sample.rows.class_sizes - part.rows.class_sizes, sample.sampling)
        cells = whole.cells.bounding(1 - own.sum() / confusion.sum())
        return sizes, Rates(np.maximum(confusion - own, 0), cells)
    rest = sample.subset(np.delete(np.arange(len(sample.rows)), chosen))
    return Sizes(rest.rows.class_sizes, rest.sampling), rest.rates()


def slice_aucs(rows: Predictions, slices: Sequence[np.ndarray]) -> np.ndarray:
    """Return the subgroup, BPSN and BNSP AUCs (Borkan et al. 2019) by slice, kind and class.

    In the first, both rows of a pair are in the slice. In BPSN only the other class's row is, and
    in BNSP only the class's own. `slices` has each one's rows' positions.
    """
    found = np.full((len(slices), len(SLICE_AUCS), rows.n_classes), np.nan)
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    for index in np.flatnonzero(rows.class_sizes).tolist():
        is_own = rows.labels == index
        scores, positive, negative = rows.ranking_scores(index), weights * is_own, weights * ~is_own
        negatives_below = _weight_below(scores, negative)
        positives_above = positive.sum() - _weight_below(scores, positive)
        all_weights, all_rows = (positive.sum(), negative.sum()), (is_own.sum(), (~is_own).sum())
        for number, chosen in enumerate(slices):
            ours, others, n_own = positive[chosen], negative[chosen], is_own[chosen].sum()
            within = (ours * _weight_below(scores[chosen], others)).sum() if n_own else 0
            wins = (
                within,
                (others * positives_above[chosen]).sum() - within,
                (ours * negatives_below[chosen]).sum() - within,
            )
            pairs = _pairs(ours.sum(), others.sum(), *all_weights)
            # Counts tell exactly whether there is any pair, where sums of weights leave a trace.
            has_pairs = _pairs(n_own, len(chosen) - n_own, *all_rows) > 0
            np.divide(wins, pairs, found[number, :, index], where=has_pairs)
    return found.clip(0, 1)


def _pairs(
    positives: float, negatives: float, all_positives: float, all_negatives: float
) -> np.ndarray:
    """Return how many pairs each AUC compares, from a slice's totals and its platform's."""
    rest_positives, rest_negatives = all_positives - positives, all_negatives - negatives
    return np.array([positives * negatives, rest_positives * negatives, positives * rest_negatives])


def _weight_below(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return, for each row, the weight of the rows with a lower score. A tie counts half."""
    _, place = np.unique(scores, return_inverse=True)
    at_score = np.bincount(place, weights)
    return (at_score.cumsum() - at_score / 2)[place]


@dataclass(frozen=True)
class GroupTotals:
    """A grouped sample's weights and right answers, summed for each true class of each group."""

    total_of_row: np.ndarray  # the index of the total that each row adds to
    labels: np.ndarray  # each total's true class
    weights: np.ndarray
    hits: np.ndarray
    products: np.ndarray  # by class, the sums of hits², hits × weights, and weights²

    @classmethod
    def of(cls, sample: Sample) -> "GroupTotals | None":
        rows, design, k = sample.rows, sample.design, sample.rows.n_classes
        if rows.groups is None or design.unit is None:
            return None
        keys, of_row = np.unique(design.unit[: len(rows)] * k + rows.labels, return_inverse=True)
        weights = np.bincount(of_row, design.evaluated_weights)
        hits = np.bincount(of_row, design.evaluated_weights * design.correct)
        products = [np.bincount(keys % k, p, k) for p in (hits**2, hits * weights, weights**2)]
        return cls(of_row, keys % k, weights, hits, np.array(products))


def recall_correlations(
    sample: Sample, totals: GroupTotals | None, chosen: np.ndarray, own: Rates, rest: Rates
) -> np.ndarray:
    """Return, by class, the correlation between the recall of the `chosen` rows and the rest's.

    A group that spans both sides moves them the same way, which narrows the interval of their gap.
    Unlabelled rows fix each stratum's total, so one side's gain is the other's loss.
    """
    found = np.zeros(sample.rows.n_classes)
    if totals:
        found += _from_groups(sample, totals, chosen, own, rest)
    if sample.design.stratum is not None:
        found += _from_strata(sample.design.stratum_units, own, rest)
    return found.clip(-1, _HIGHEST)


def _from_groups(
    sample: Sample, totals: GroupTotals, chosen: np.ndarray, own: Rates, rest: Rates
) -> np.ndarray:
    """Return the correlations of the groups' errors, visiting only the groups in the slice."""
    ours, theirs = (np.nan_to_num(class_rates(side.confusion, RECALL)) for side in (own, rest))
    touched, of_row = np.unique(totals.total_of_row[chosen], return_inverse=True)
    labels, row_weights = totals.labels[touched], sample.design.weights[chosen]
    weights = np.bincount(of_row, row_weights)
    hits = np.bincount(of_row, row_weights * sample.design.correct[chosen])

    def by_class(values: np.ndarray) -> np.ndarray:
        return np.bincount(labels, values, len(ours))

    own_errors = hits - ours[labels] * weights
    whole_errors = totals.hits[touched] - theirs[labels] * totals.weights[touched]
    rest_errors = whole_errors - (hits - theirs[labels] * weights)
    of_whole = totals.products[0] - 2 * theirs * totals.products[1] + theirs**2 * totals.products[2]
    rest_variance = of_whole - by_class(whole_errors**2 - rest_errors**2)
    both_vary = (ours % 1 > 0) & (theirs % 1 > 0)  # or else the sums are only rounding errors
    variances = by_class(own_errors**2) * rest_variance * both_vary
    return _correlations(by_class(own_errors * rest_errors), variances)


def _from_strata(stratum_units: np.ndarray, own: Rates, rest: Rates) -> np.ndarray:
    """Return the correlations that come from weighting each stratum to a known total."""
    influences, variances = [], []
    for side in (own, rest):
        shares = side.confusion / np.maximum(side.confusion.sum(axis=1, keepdims=True), 1e-300)
        by_class = shares * (np.eye(len(shares)) - shares.diagonal()[:, None])
        influences.append(by_stratum(by_class.T, side.cells.stratum_of).T)
        variances.append([each.variance if each else 0.0 for each in side.by_class(RECALL)])
    covariances = -(np.prod(influences, axis=0) / np.maximum(stratum_units, 1)).sum(axis=1)
    return _correlations(covariances, np.prod(variances, axis=0))


def _correlations(covariances: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Divide covariances by the root of the two sides' multiplied variances, or give 0 for none."""
    spread = np.sqrt(np.maximum(variances, 0))
    return np.divide(covariances, spread, np.zeros(len(spread)), where=spread > 0)

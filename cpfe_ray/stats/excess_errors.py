"""Tests whether the texts that have some feature are wrong more often than the other texts.

A find must pass two tests, so the larger p value counts. On a plain sample, both are Fisher's exact
test. The first guards against texts that share their errors: either each group is one observation,
or texts are compared only within their group. The second follows the weights.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

_ROUNDING = 1e-6
_TERMS = 64


class Observations(NamedTuple):
    """The distinct texts of one true class."""

    wrong: np.ndarray  # the share of each one's copies that the model gets wrong
    weights: np.ndarray
    groups: np.ndarray  # numbered from 0


class _Side(NamedTuple):
    """For each feature, the number of observations on one side, and of errors among them."""

    size: np.ndarray
    errors: np.ndarray


class _Sums(NamedTuple):
    """Sums over some texts, for each group or for each pair of a feature and a group."""

    texts: np.ndarray
    wrong: np.ndarray
    weights: np.ndarray
    wrong_weights: np.ndarray
    squared_weights: np.ndarray

    @classmethod
    def of(cls, texts: Observations, chosen: np.ndarray, keys: np.ndarray) -> "_Sums":
        wrong, weights = texts.wrong[chosen], texts.weights[chosen]
        terms = np.ones(len(keys)), wrong, weights, weights * wrong, weights**2
        return cls(*(np.bincount(keys, term) for term in terms))


def p_values(texts: Observations, has: sparse.csc_array) -> np.ndarray:
    """Return the one-sided p value of each feature. `has` says which (columns) each text has."""
    n_groups, n_features = int(texts.groups.max()) + 1, has.shape[1]
    columns = np.repeat(np.arange(n_features), np.diff(has.indptr))
    pairs, pair_of = np.unique(columns * n_groups + texts.groups[has.indices], return_inverse=True)
    feature, group = np.divmod(pairs, n_groups)
    every = _Sums.of(texts, np.arange(len(texts.wrong)), texts.groups)
    own, whole = _Sums.of(texts, has.indices, pair_of), _Sums(*(each[group] for each in every))
    left = _Sums(*np.subtract(whole, own))
    correlation = _correlation_within_groups(texts, every)

    def totals(sums: _Sums) -> np.ndarray:
        """Return the terms that add up to a side's groups, errors, weights and variance."""
        mean_wrong = sums.wrong / np.maximum(sums.texts, 1)
        variance = (1 - correlation) * sums.squared_weights + correlation * sums.weights**2
        return np.array([sums.texts > 0, mean_wrong, sums.weights, sums.wrong_weights, variance])

    def by_feature(terms: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(feature, term, n_features) for term in terms])

    inside = by_feature(totals(own))
    outside = totals(every).sum(axis=1, keepdims=True) - by_feature(totals(whole) - totals(left))
    by_groups = _fisher(_Side(*inside[:2]), _Side(*outside[:2]))
    if every.texts.max() > 1:
        expected = own.texts * whole.wrong / whole.texts
        within = _binomial_tail(*by_feature(np.array([own.wrong, own.texts, expected])))
        by_groups = 2 * np.minimum(by_groups, within)
    return np.maximum(by_groups, _fisher(_effective(*inside[2:]), _effective(*outside[2:])))


def _correlation_within_groups(texts: Observations, by_group: _Sums) -> float:
    """Return how alike two texts of one group are in being wrong, from 0 to 1."""
    rate = np.average(texts.wrong, weights=texts.weights)
    of_texts = ((texts.weights * (texts.wrong - rate)) ** 2).sum()
    of_groups = ((by_group.wrong_weights - rate * by_group.weights) ** 2).sum()
    if_alike = rate * (1 - rate) * (by_group.weights**2 - by_group.squared_weights).sum()
    return float(np.clip((of_groups - of_texts) / if_alike, 0, 1)) if if_alike > 0 else 0.0


def _effective(weights: np.ndarray, wrong_weights: np.ndarray, variances: np.ndarray) -> _Side:
    """Return the size and errors of an unweighted sample with the same rate and variance."""
    scale = np.divide(weights, variances, np.zeros(len(weights)), where=variances > 0)
    return _Side(weights * scale, wrong_weights * scale)


def _binomial_tail(errors: np.ndarray, sizes: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return a bound on the chance of so many errors, were each group's shuffled among its texts.

    Such a count is no more spread out than a binomial one of the same mean (Hoeffding 1956).
    """
    errors = np.floor(errors + _ROUNDING)
    tail = special.betainc(errors, sizes - errors + 1, expected / sizes)
    return np.where(errors >= expected + 1, tail, 1.0)


def _fisher(own: _Side, rest: _Side) -> np.ndarray:
    """Return Fisher's one-sided p values, with every fraction rounded against a find."""
    own_errors = np.floor(own.errors + _ROUNDING)
    own_right = np.ceil(own.size - own.errors - _ROUNDING)
    rest_errors = np.ceil(rest.errors - _ROUNDING)
    rest_right = np.floor(rest.size - rest.errors + _ROUNDING)
    return fisher_tail(*np.maximum([own_errors, own_right, rest_errors, rest_right], 0))


def fisher_tail(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> np.ndarray:
    """Return the chance of at least `a` in tables [[a, b], [c, d]] with these margins.

    It is 1 where `a` is below the likeliest count. SciPy's `hypergeom.sf` takes seconds for the
    thousands of large tables in one search, so this sums the first terms and bounds the others.
    """

    def log_choose(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return -np.log1p(first + second) - special.betaln(first + 1, second + 1)

    chance = np.exp(log_choose(a, b) + log_choose(c, d) - log_choose(a + c, b + d))
    steps = np.arange(_TERMS)[:, None]
    ratios = np.maximum(b - steps, 0) * np.maximum(c - steps, 0) / (a + steps + 1) / (d + steps + 1)
    falls = ratios[0] < 1
    terms = np.cumprod(ratios * falls, axis=0)
    terms[-1] /= 1 - ratios[-1] * falls  # the ratios only fall, so a geometric series is a bound
    return np.where(falls, np.minimum(chance * (1 + terms.sum(axis=0)), 1), 1.0)

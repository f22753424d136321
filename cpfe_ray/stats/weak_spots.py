"""Searches for *weak spots*: words and traits whose texts the model gets wrong unusually often."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from cpfe_ray.stats.excess_errors import Observations, p_values
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.word_table import MIN_TEXTS, Chunks, WordTable

MIN_EXCESS = 0.10  # of a weak spot's error rate over that of the rest of its class
MOST_PER_CLASS = 10
_MOST_EXAMPLES = 200
_PATTERNS = {
    "email": r"[\pL\pM\pN_.+-]+@[\pL\pM\pN-]+\.[\pL\pM\pN.-]+",
    "link": r"(?i)\b(?:https?://|www\.|[\w.-]+\.[a-z]{2,}/)\S+",
    "handle": r"\B@[\pL\pM\pN_]+",
    "digits": r"\p{Nd}",
    "emoji": r"[\x{2600}-\x{27BF}\x{2B50}\x{1F000}-\x{1FAFF}]",
}
_PRIVATE_TRAITS = "email", "link", "handle"  # their digits and capitals are no further traits
_EXTREME_SHARE = 0.2  # of a platform's texts that are short, and that are long


class Feature(NamedTuple):
    kind: Literal["word", "trait"]
    value: str


class TextFeatures:
    """Collects the words and traits of a platform's texts, which may come in several batches."""

    def __init__(self) -> None:
        self._batches: list[Chunks] = []
        self._lengths: list[np.ndarray] = []

    def add(self, texts: pa.Array) -> None:
        self._lengths.append(pc.utf8_length(texts).to_numpy())
        self._batches.append(Chunks.of(texts))

    def table(self) -> tuple[list[Feature], sparse.csr_array]:
        """Return the features, and a matrix that says which of them (columns) each text has."""
        chunks, lengths = Chunks.joined(self._batches), np.concatenate(self._lengths)
        self._batches = [chunks]
        table = WordTable.of(chunks)
        short, usual, long = np.quantile(lengths, [_EXTREME_SHARE, 0.5, 1 - _EXTREME_SHARE])
        traits = _traits_of_chunks(chunks) | {
            "short": (lengths <= short) & (lengths < usual),
            "long": (lengths >= long) & (lengths > usual),
            "other_script": table.has_other_script,
        }
        features = [Feature("word", word) for word in table.words]
        features += [Feature("trait", name) for name in traits]
        has_trait = sparse.csr_array(np.column_stack(list(traits.values())))
        return features, sparse.hstack([table.has, has_trait], "csr")


@dataclass(frozen=True)
class WeakSpot:
    """A find in one true class. Its figures leave out the texts of that class's earlier finds."""

    class_index: int
    feature: Feature
    n: int
    errors: int
    error_rate: float
    rest_error_rate: float
    p_adjusted: float
    examples: np.ndarray  # the hashes of some of its wrong texts


class WeakSpots(NamedTuple):
    """The result of one platform's search."""

    rows: int  # how many were searched
    found: list[WeakSpot]  # the strongest first


class _Texts(NamedTuple):
    """The distinct texts of one true class, each with sums over the rows that have it."""

    has: sparse.csr_array  # which of the class's candidates (columns) each text has
    hashes: np.ndarray
    groups: np.ndarray
    rows: np.ndarray
    errors: np.ndarray
    weights: np.ndarray
    wrong_weights: np.ndarray

    def take(self, chosen: np.ndarray) -> "_Texts":
        return _Texts(*(each[chosen] for each in self))


def find_weak_spots(
    rows: Predictions,
    hashes: np.ndarray,
    features: Sequence[Feature],
    has: sparse.csr_array,
    alpha: float,
    n_searches: int = 1,
) -> WeakSpots:
    """Return the weak spots of some rows, given their texts' hashes and which features each has.

    The chance of any false find is at most `alpha`, over `n_searches` searches like this one.
    """
    order = rows.content_order(hashes)  # so that no sum depends on the input's order
    rows, hashes, has = rows.take(order), hashes[order], has[order]
    by_class = {}
    for index in np.flatnonzero(rows.class_sizes >= MIN_TEXTS).tolist():
        own = np.flatnonzero(rows.labels == index)
        texts = _distinct_texts(rows.take(own), hashes[own], has[own])
        candidates = np.flatnonzero(_is_common(texts.has, texts.groups)).tolist()
        by_class[index] = texts._replace(has=texts.has[:, candidates]), candidates
    n_tests = n_searches * sum(len(candidates) for _, candidates in by_class.values())
    found = [
        spot
        for index, (texts, candidates) in by_class.items()
        for spot in _search(index, texts, [features[i] for i in candidates], alpha, n_tests)
    ]
    return WeakSpots(len(rows), sorted(found, key=lambda spot: spot.p_adjusted))


def _distinct_texts(rows: Predictions, hashes: np.ndarray, has: sparse.csr_array) -> _Texts:
    """Merge the copies of each text, which show only once what the model does with it."""
    distinct, first, text_of = np.unique(hashes, return_index=True, return_inverse=True)
    groups = distinct if rows.groups is None else rows.groups[first]
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights / rows.weights.max()
    is_wrong = rows.predicted != rows.labels
    sums = (np.bincount(text_of, each) for each in (None, is_wrong, weights, weights * is_wrong))
    return _Texts(has[first], distinct, np.unique(groups, return_inverse=True)[1], *sums)


def _is_common(has: sparse.csr_array, groups: np.ndarray) -> np.ndarray:
    """Return which features occur in enough groups, and so also in enough distinct texts."""
    members = sparse.csr_array((np.ones(len(groups), bool), (groups, np.arange(len(groups)))))
    return np.bincount((members @ has).indices, minlength=has.shape[1]) >= MIN_TEXTS


def _search(
    class_index: int, texts: _Texts, features: Sequence[Feature], alpha: float, n_tests: int
) -> Iterator[WeakSpot]:
    """Yield one class's weak spots, each time taking the strongest and setting its texts aside."""
    p_adjusted = 0.0
    for _ in range(MOST_PER_CLASS):
        sums = np.column_stack([np.ones(len(texts.rows)), texts.weights, texts.wrong_weights])
        n_texts, weights, wrong = (texts.has.T @ sums).T
        all_texts, all_weights, all_wrong = sums.sum(axis=0)
        rates = wrong / np.maximum(weights, 1e-300)
        rest_rates = (all_wrong - wrong) / np.maximum(all_weights - weights, 1e-300)
        is_worse = (rates > rest_rates + MIN_EXCESS + 1e-9) & (n_texts < all_texts)
        suspects = np.flatnonzero(is_worse & (n_texts >= MIN_TEXTS))
        suspects = suspects[_is_common(texts.has[:, suspects], texts.groups)]
        if not len(suspects):
            return
        observed = Observations(texts.errors / texts.rows, texts.weights / texts.rows, texts.groups)
        p = p_values(observed, texts.has[:, suspects].tocsc())
        # The p values of very strong finds are all 0, so chi-squared tells those apart.
        strength = (rates - rest_rates) ** 2 * weights * (all_weights - weights)
        tied = suspects[p == p.min()].tolist()
        # A word says more than a trait of the same texts, as one emoji does beside "an emoji".
        best = min(tied, key=lambda at: (-strength[at], features[at].kind != "word", features[at]))
        if (p_adjusted := max(p_adjusted, float(p.min()) * n_tests)) > alpha:
            return
        is_in = texts.has[:, [best]].toarray()[:, 0]
        yield WeakSpot(
            class_index,
            features[best],
            int(texts.rows[is_in].sum()),
            int(texts.errors[is_in].sum()),
            float(rates[best]),
            max(float(rest_rates[best]), 0.0),
            p_adjusted,
            texts.hashes[is_in & (texts.errors > 0)][:_MOST_EXAMPLES],
        )
        texts = texts.take(np.flatnonzero(~is_in))


def _traits_of_chunks(chunks: Chunks) -> dict[str, np.ndarray]:
    """Return which texts match each pattern, and which are mostly in words of capitals."""
    traits, left = {}, chunks.distinct
    for name, pattern in _PATTERNS.items():
        matches = pc.match_substring_regex(left, pattern).to_numpy(zero_copy_only=False)
        traits[name] = chunks.has @ matches
        if name in _PRIVATE_TRAITS and matches.any():
            left = pc.replace_substring_regex(left, pattern, "")
    lengths = pc.utf8_length(left).to_numpy()
    in_capitals = lengths * pc.utf8_is_upper(left).to_numpy(zero_copy_only=False)
    return traits | {"capitals": 2 * (chunks.has @ in_capitals) > chunks.has @ lengths}

"""Counts the texts that have each word, and finds the words that are far commoner than before."""

import zlib
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from cpfe_ray.stats.excess_errors import fisher_tail
from cpfe_ray.stats.text_features import MIN_TEXTS, TextFeatures

MOST_WORDS = 8
_BUCKETS = 1 << 15
_LEAST_GROWTH = 2
_RARE = 0.005  # added to each earlier share, so that a few texts do not decide the order


class WordCounts(NamedTuple):
    """How many of a sample's texts have each word, by the word's hash.

    Many words share each hash, so a count is an upper bound.
    """

    n_texts: int
    compressed: bytes

    def of(self, buckets: np.ndarray) -> np.ndarray:
        """Return the counts of the words with these hashes."""
        return np.frombuffer(zlib.decompress(self.compressed), "<u2")[buckets].astype(float)


def count_words(
    texts: pa.Array, groups: np.ndarray, before: WordCounts | None, alpha: float
) -> tuple[WordCounts, list[str]]:
    """Return the word counts of some distinct texts, and the words that grew most since `before`.

    A word must have doubled its share, and be in MIN_TEXTS groups. The chance of naming any word
    whose share did not grow is at most `alpha`.
    """
    collected = TextFeatures()
    collected.add(texts)
    words, has = collected.words()
    n, counts = len(texts), np.bincount(has.indices, minlength=len(words))
    buckets = np.array([zlib.crc32(word.encode()) % _BUCKETS for word in words], int)
    by_bucket = np.minimum(np.bincount(buckets, counts, _BUCKETS), n).astype("<u2")
    now = WordCounts(n, zlib.compress(by_bucket.tobytes(), 1))
    if before is None:
        return now, []
    earlier_counts = before.of(buckets)
    # Every word that chance could have made common today counts as a test.
    n_tests = (counts + earlier_counts >= MIN_TEXTS).sum()
    common = np.flatnonzero(counts >= MIN_TEXTS)
    in_groups, effect = _groups_and_their_effect(has[:, common], groups)
    ours, theirs = counts[common], earlier_counts[common]
    # Each count is cut to what independent texts would give, and rounded against a find.
    p_values = fisher_tail(
        np.floor(ours / effect),
        np.ceil((n - ours) / effect),
        np.ceil(theirs / effect),
        np.floor((before.n_texts - theirs) / effect),
    )
    share, earlier = ours / n, theirs / before.n_texts
    grew = (p_values * n_tests <= alpha) & (share >= _LEAST_GROWTH * earlier)
    found = np.flatnonzero(grew & (in_groups >= MIN_TEXTS))
    # Ranking by ratio puts the words of a new subject before common ones such as "was".
    growth = share / (earlier + _RARE)
    ranked = sorted((-growth[at], words[common[at]]) for at in found)
    return now, [word for _, word in ranked[:MOST_WORDS]]


def _groups_and_their_effect(
    has: sparse.csr_array, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return how many groups have each word, and how many times larger they make its variance."""
    n = len(groups)
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    by_group = sparse.csr_array((np.ones(n), (group_of, np.arange(n)))) @ has
    shares = by_group.sum(axis=0) / n
    squares = by_group.power(2).sum(axis=0) - 2 * shares * (sizes @ by_group)
    effect = (squares + shares**2 * (sizes**2).sum()) / np.maximum(n * shares * (1 - shares), 1e-9)
    return np.bincount(by_group.indices, minlength=has.shape[1]), np.maximum(effect.round(6), 1)

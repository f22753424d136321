"""Counts the texts that have each word, and finds the words that are far commoner than before."""

import zlib
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from cpfe_ray.stats.excess_errors import fisher_tail
from cpfe_ray.stats.word_table import MIN_TEXTS, Chunks, WordTable, word_hashes
from cpfe_ray.stats.words import folded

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
    has_every_word: bool = False  # not so in format 3, which had no emoji and split at some marks

    @property
    def by_bucket(self) -> np.ndarray:
        return np.frombuffer(zlib.decompress(self.compressed), "<u2")

    def covers(self, word: str) -> bool:
        """Return whether these counts would include the word. If not, it must not be called new."""
        return self.has_every_word or (word.isalpha() and folded(word) == word.lower())


def count_words(
    texts: pa.Array, groups: np.ndarray, before: WordCounts | None, alpha: float
) -> tuple[WordCounts, list[str]]:
    """Return the word counts of some distinct texts, and the words that grew most since `before`.

    A word must have doubled its share, and be in MIN_TEXTS groups. The chance of naming any word
    whose share did not grow is at most `alpha`.
    """
    table, n = WordTable.of(Chunks.of(texts)), len(texts)
    by_hash = table.texts_by_hash.reshape(-1, _BUCKETS)
    by_bucket = np.minimum(by_hash.sum(axis=0), n).astype("<u2")
    now = WordCounts(n, zlib.compress(by_bucket.tobytes(), 1), has_every_word=True)
    if before is None:
        return now, []
    # Every word that chance could have made common today counts as a test.
    could_be_common = (by_hash > 0) & (by_hash + before.by_bucket >= MIN_TEXTS)
    n_tests = max(could_be_common.sum(), len(table.words))
    covered = np.flatnonzero(list(map(before.covers, table.words)))
    words, has = [table.words[at] for at in covered], table.has[:, covered]
    in_groups, effect = _groups_and_their_effect(has, groups)
    ours = has.sum(axis=0)
    theirs = before.by_bucket[[each % _BUCKETS for each in word_hashes(words)]].astype(float)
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
    ranked = sorted((-growth[at], words[at]) for at in found)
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

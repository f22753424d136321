"""Finds which texts have which words, and which words are new, in bounded memory.

Chinese alone can give millions of distinct words. So words are first counted by their hashes, and
only those whose hash is common are then kept as strings.
"""

import zlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import compress, count, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike
from scipy import sparse

from cpfe_ray.stats.excess_errors import fisher_tail
from cpfe_ray.stats.words import folded, script_of, words_in_chunks

MIN_TEXTS = 10  # a rarer word is no candidate
_BATCH_BYTES = 1 << 18
_HASH_BITS = 20, 23  # the fewest and the most
MOST_WORDS = 8
_BUCKETS = 1 << 15
_LEAST_GROWTH = 2
_RARE = 0.005  # added to each earlier share, so that a few texts do not decide the order


class Chunks(NamedTuple):
    """What lies between the spaces of some texts. It repeats often, so each is split only once."""

    distinct: pa.Array
    has: sparse.csr_array  # which of them (columns) each text has

    @classmethod
    def of(cls, texts: pa.Array) -> "Chunks":
        split = pc.utf8_split_whitespace(texts)
        encoded = pc.list_flatten(split).dictionary_encode()
        layout = encoded.indices.to_numpy(), split.offsets.to_numpy()
        return cls(encoded.dictionary, _incidence(*layout, len(encoded.dictionary)))

    @classmethod
    def joined(cls, batches: Sequence["Chunks"]) -> "Chunks":
        encoded = pa.chunked_array([each.distinct for each in batches]).dictionary_encode()
        distinct = encoded.chunks[0].dictionary
        parts = [
            _incidence(codes.indices.to_numpy()[each.has.indices], each.has.indptr, len(distinct))
            for each, codes in zip(batches, encoded.chunks, strict=True)
        ]
        return cls(distinct, sparse.vstack(parts, "csr"))

    def words(self) -> Iterator[tuple[pa.Array, np.ndarray]]:
        """Yield the distinct chunks' words in batches, with how many each chunk has."""
        batch_of = pc.binary_length(self.distinct).to_numpy().cumsum() // _BATCH_BYTES
        for start, end in pairwise([0, *np.flatnonzero(np.diff(batch_of)) + 1, len(batch_of)]):
            yield words_in_chunks(self.distinct[start:end])


class WordTable(NamedTuple):
    """The common words of some texts, and what is needed of the rare ones."""

    words: list[str]  # those in MIN_TEXTS texts, each in its commonest spelling
    has: sparse.csr_array  # which of them (columns) each text has
    texts_by_hash: np.ndarray  # how many texts have any word, by the last bits of its hash
    has_other_script: np.ndarray  # which texts have a word in another script than most words

    @classmethod
    def of(cls, chunks: Chunks) -> "WordTable":
        hashes, scripts, counts = array("I"), array("B"), []
        code_of = defaultdict(count(1).__next__, {"": 0})
        code_of_letter = cache(lambda letter: code_of[script_of(letter)])
        for words, per_chunk in chunks.words():
            hashes.extend(word_hashes(words.to_pylist()))
            letters = pc.utf8_slice_codeunits(words, 0, 1)
            scripts.frombytes(_coded(letters, code_of_letter, np.uint8))
            counts.append(per_chunk)
        starts = np.append(0, np.concatenate(counts).cumsum())
        has_other_script = _has_other_script(chunks, _incidence(scripts, starts, len(code_of) + 1))
        n_hashes = 1 << int(np.clip(len(hashes).bit_length(), *_HASH_BITS))
        cells = np.frombuffer(hashes, np.int32)
        cells &= n_hashes - 1
        by_hash = _texts_with(chunks.has @ _incidence(cells, starts, n_hashes))
        may_be_common = (by_hash >= MIN_TEXTS)[cells]
        del hashes, cells, scripts
        return cls(*_common_words(chunks, may_be_common), by_hash, has_other_script)


def word_hashes(words: Sequence[str]) -> Iterable[int]:
    """Return for each word a hash that all its spellings share."""
    return map(zlib.crc32, folded("\n".join(words)).encode().split(b"\n")) if words else ()


def _common_words(chunks: Chunks, may_be_common: np.ndarray) -> tuple[list[str], sparse.csr_array]:
    """Return the common words, and which texts have them, given a flag for every chunk's words."""
    spellings: dict[str, int] = defaultdict(count().__next__)
    columns, kept_starts, end = array("i"), array("i", [0]), 0
    for words, per_chunk in chunks.words():
        is_kept = may_be_common[end : (end := end + len(words))]
        kept_starts.extend(len(columns) + np.append(0, is_kept.cumsum())[per_chunk.cumsum()])
        columns.frombytes(_coded(words.filter(is_kept), spellings.__getitem__, np.int32))
    has_spelling = chunks.has @ _incidence(columns, kept_starts, len(spellings))
    by_use = sorted(zip(_texts_with(has_spelling).tolist(), spellings, strict=True))
    commonest = {folded(spelling): spelling for _, spelling in by_use}
    column_of = {word: column for column, word in enumerate(commonest)}
    word_of = np.array([column_of[folded(each)] for each in spellings], np.int32)
    has_word = has_spelling @ _incidence(word_of, np.arange(len(word_of) + 1), len(commonest))
    is_common = _texts_with(has_word) >= MIN_TEXTS
    return list(compress(commonest.values(), is_common)), has_word[:, np.flatnonzero(is_common)]


def _coded(strings: pa.Array, code_of: Callable[[str], int], dtype: type) -> bytes:
    """Return the strings' codes as the bytes of an array, looking each distinct one up once."""
    encoded = strings.dictionary_encode()
    codes: np.ndarray = np.fromiter(map(code_of, encoded.dictionary.to_pylist()), dtype)
    return codes[encoded.indices.to_numpy()].tobytes()


def _has_other_script(chunks: Chunks, has_script: sparse.csr_array) -> np.ndarray:
    """Return which texts have a word in a minor script. `has_script` has an entry for each word."""
    uses = has_script.T @ _texts_with(chunks.has).astype(np.float32)
    is_minor = np.ones(len(uses), bool)
    is_minor[[0, 1 + uses[1:].argmax()]] = False  # 0 stands for no script, as an emoji has
    return chunks.has @ (has_script @ is_minor)


def _texts_with(has: sparse.csr_array) -> np.ndarray:
    """Return how many entries each column has, without the 64-bit copy that `bincount` makes."""
    counts = np.zeros(has.shape[1], np.int32)
    np.add.at(counts, has.indices, np.int32(1))
    return counts


def _incidence(columns: ArrayLike, row_starts: ArrayLike, width: int) -> sparse.csr_array:
    """Return a matrix that is true in these columns of each row. A row may repeat a column."""
    columns, row_starts = np.asarray(columns, np.int32), np.asarray(row_starts, np.int32)
    shape = len(row_starts) - 1, width
    return sparse.csr_array((np.ones(len(columns), bool), columns, row_starts), shape)


class WordCounts(NamedTuple):
    """How many texts have each word. Words share hashes, so each count is an upper bound."""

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

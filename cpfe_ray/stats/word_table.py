"""Finds which texts have which words, in memory that does not grow with the rare words.

Chinese alone can give millions of distinct words. So words are first counted by their hashes, and
only those whose hash is common are then kept as strings.
"""

import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import compress, count
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike
from scipy import sparse

from cpfe_ray.stats.words import folded, script_of, words_in_chunk

MIN_TEXTS = 10  # a rarer word is no candidate
_HASH_BITS = 20, 23  # the fewest and the most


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
        """Return the chunks of all these batches' texts, one batch after another."""
        encoded = pa.chunked_array([each.distinct for each in batches]).dictionary_encode()
        distinct = encoded.chunks[0].dictionary
        parts = [
            _incidence(codes.indices.to_numpy()[each.has.indices], each.has.indptr, len(distinct))
            for each, codes in zip(batches, encoded.chunks, strict=True)
        ]
        return cls(distinct, sparse.vstack(parts, "csr"))

    def words(self) -> Iterator[list[str]]:
        """Yield each distinct chunk's words."""
        for start in range(0, len(self.distinct), 1024):
            yield from map(words_in_chunk, self.distinct[start : start + 1024].to_pylist())


class WordTable(NamedTuple):
    """The common words of some texts, and what is needed of the rare ones."""

    words: list[str]  # those in MIN_TEXTS texts, each in its commonest spelling
    has: sparse.csr_array  # which of them (columns) each text has
    texts_by_hash: np.ndarray  # how many texts have any word, by the last bits of its hash
    has_other_script: np.ndarray  # which texts have a word in another script than most words

    @classmethod
    def of(cls, chunks: Chunks) -> "WordTable":
        hashes, scripts, starts = array("I"), array("B"), array("i", [0])
        code_of = defaultdict(count(1).__next__, {"": 0})
        code_of_letter = cache(lambda letter: code_of[script_of(letter)])
        for words in chunks.words():
            hashes.extend(word_hashes(words))
            scripts.extend(map(code_of_letter, map(itemgetter(0), words)))
            starts.append(len(hashes))
        has_other_script = _has_other_script(chunks, _incidence(scripts, starts, len(code_of) + 1))
        n_hashes = 1 << int(np.clip(len(hashes).bit_length(), *_HASH_BITS))
        cells = np.frombuffer(hashes, np.int32)
        cells &= n_hashes - 1
        by_hash = _texts_with(chunks.has @ _incidence(cells, starts, n_hashes))
        may_be_common = (by_hash >= MIN_TEXTS)[cells].tobytes()
        del hashes, cells, scripts
        return cls(*_common_words(chunks, may_be_common, starts), by_hash, has_other_script)


def word_hashes(words: Sequence[str]) -> Iterable[int]:
    """Return for each word a hash that all its spellings share."""
    return map(zlib.crc32, folded("\n".join(words)).encode().split(b"\n")) if words else ()


def _common_words(
    chunks: Chunks, may_be_common: bytes, starts: Sequence[int]
) -> tuple[list[str], sparse.csr_array]:
    """Return the common words, and which texts have them.

    `may_be_common` has a flag for each word of each chunk, and `starts` says where a chunk's begin.
    """
    spellings: dict[str, int] = defaultdict(count().__next__)
    columns, kept_starts = array("i"), array("i", [0])
    for index, words in enumerate(chunks.words()):
        kept = compress(words, may_be_common[starts[index] : starts[index + 1]])
        columns.extend(map(spellings.__getitem__, kept))
        kept_starts.append(len(columns))
    has_spelling = chunks.has @ _incidence(columns, kept_starts, len(spellings))
    by_use = sorted(zip(_texts_with(has_spelling).tolist(), spellings, strict=True))
    commonest = {folded(spelling): spelling for _, spelling in by_use}
    column_of = {word: column for column, word in enumerate(commonest)}
    word_of = np.array([column_of[folded(each)] for each in spellings], np.int32)
    has_word = has_spelling @ _incidence(word_of, np.arange(len(word_of) + 1), len(commonest))
    is_common = _texts_with(has_word) >= MIN_TEXTS
    return list(compress(commonest.values(), is_common)), has_word[:, np.flatnonzero(is_common)]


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

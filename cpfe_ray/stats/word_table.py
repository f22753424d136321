"""Finds which texts have which words, in memory that does not grow with the rare words.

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

from cpfe_ray.stats.words import folded, script_of, words_in_chunks

MIN_TEXTS = 10  # a rarer word is no candidate
_BATCH_BYTES = 1 << 18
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

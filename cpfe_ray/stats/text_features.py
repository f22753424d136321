"""Finds which words and traits each text has, for weak spots and for drift's new words."""

from collections import defaultdict
from itertools import chain, count
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from cpfe_ray.stats.words import script_of, words_in

MIN_TEXTS = 10  # a rarer word is no candidate
_LINK = r"(?i)\b(?:https?://|www\.)\S+"
_PATTERNS = {"digits": r"\p{Nd}", "emoji": r"[\x{2600}-\x{27BF}\x{2B50}\x{1F000}-\x{1FAFF}]"}
_EXTREME_SHARE = 0.2  # of a platform's texts that are short, and that are long


class Feature(NamedTuple):
    kind: Literal["word", "trait"]
    value: str


class TextFeatures:
    """Collects the words and traits of a platform's texts, which may come in several batches."""

    def __init__(self) -> None:
        self._column_of: dict[str, int] = defaultdict(count().__next__)
        self._words: list[sparse.csr_array] = []
        self._traits: dict[str, list[np.ndarray]] = defaultdict(list)
        self._lengths: list[np.ndarray] = []

    def add(self, texts: pa.Array) -> None:
        """Note the words and traits of some more texts. A link gives no words and no digits."""
        self._lengths.append(pc.utf8_length(texts).to_numpy())
        traits = {"link": pc.match_substring_regex(texts, _LINK)}
        if pc.any(traits["link"]).as_py():
            texts = pc.replace_substring_regex(texts, _LINK, " ")
        traits |= {name: pc.match_substring_regex(texts, each) for name, each in _PATTERNS.items()}
        # What lies between spaces repeats often, so each distinct chunk is split only once.
        split = pc.utf8_split_whitespace(texts)
        encoded = pc.list_flatten(split).dictionary_encode()
        chunks = encoded.dictionary
        has_chunk = _incidence(encoded.indices.to_numpy(), split.offsets.to_numpy(), len(chunks))
        words = [words_in(chunk) for chunk in chunks.to_pylist()]
        columns = np.fromiter(map(self._column_of.__getitem__, chain(*words)), np.int32)
        has_word = _incidence(columns, np.cumsum([0, *map(len, words)]), len(self._column_of))
        self._words.append(has_chunk @ has_word)
        for name, has in traits.items():
            self._traits[name].append(has.to_numpy(zero_copy_only=False))
        self._traits["capitals"].append(_is_mostly_capitals(has_chunk, chunks))

    def words(self) -> tuple[list[str], sparse.csr_array]:
        """Return every word, and a matrix that says which of them (columns) each text has."""
        for batch in self._words:
            batch.resize(batch.shape[0], len(self._column_of))
        return list(self._column_of), sparse.vstack(self._words, "csr")

    def table(self) -> tuple[list[Feature], sparse.csr_array]:
        """Return the features, and a matrix that says which of them (columns) each text has."""
        words, has_word = self.words()
        lengths = np.concatenate(self._lengths)
        short, usual, long = np.quantile(lengths, [_EXTREME_SHARE, 0.5, 1 - _EXTREME_SHARE])
        traits = {name: np.concatenate(batches) for name, batches in self._traits.items()} | {
            "short": (lengths <= short) & (lengths < usual),
            "long": (lengths >= long) & (lengths > usual),
            "other_script": _has_other_script(words, has_word),
        }
        common = np.flatnonzero(np.bincount(has_word.indices) >= MIN_TEXTS).tolist()
        features = [Feature("word", words[column]) for column in common]
        features += [Feature("trait", name) for name in traits]
        has_trait = sparse.csr_array(np.column_stack(list(traits.values())))
        return features, sparse.hstack([has_word[:, common], has_trait], "csr")


def _incidence(columns: np.ndarray, row_starts: np.ndarray, width: int) -> sparse.csr_array:
    """Return a matrix that is true in these columns of each row. A row may repeat a column."""
    shape = len(row_starts) - 1, width
    return sparse.csr_array((np.ones(len(columns), bool), columns, row_starts), shape)


def _is_mostly_capitals(has_chunk: sparse.csr_array, chunks: pa.Array) -> np.ndarray:
    """Return which texts have most of their characters in words that are wholly in capitals."""
    lengths = pc.utf8_length(chunks).to_numpy()
    in_capitals = lengths * pc.utf8_is_upper(chunks).to_numpy(zero_copy_only=False)
    return 2 * (has_chunk @ in_capitals) > has_chunk @ lengths


def _has_other_script(words: list[str], has_word: sparse.csr_array) -> np.ndarray:
    """Return which texts have a word in another script than the one that most words are in."""
    code_of = {"": 0}  # for the words without a letter
    codes = np.array([code_of.setdefault(script_of(word), len(code_of)) for word in words], int)
    uses = np.bincount(codes[has_word.indices], minlength=len(code_of) + 1)
    return has_word @ ((codes > 0) & (codes != 1 + uses[1:].argmax()))

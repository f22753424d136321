"""Finds which words and traits each text has, for weak spots."""

from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from cpfe_ray.stats.word_table import Chunks, WordTable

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
        """Note some more texts."""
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

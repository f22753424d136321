"""Samples a platform's distinct texts by their hashes, so that the rows' order does not matter."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.data.rows import is_evaluated

SAMPLED_TEXTS = 10_000  # their words are counted, to show what is new on a platform


class TextSample:
    """Keeps track of the lowest hashes among the texts that it has seen."""

    def __init__(self) -> None:
        self.hashes = np.empty(0, np.uint64)

    def add(self, hashes: np.ndarray) -> np.ndarray:
        """Note some more texts, and return a mask of those that are now in the sample."""
        is_full = len(self.hashes) == SAMPLED_TEXTS
        lower = hashes[hashes < self.hashes[-1]] if is_full else hashes
        if len(lower):
            merged = np.sort(np.append(self.hashes, lower))
            self.hashes = merged[np.append(True, merged[1:] != merged[:-1])][:SAMPLED_TEXTS]
        return hashes <= self.hashes[-1]

    def thinned(self, table: pa.Table) -> pa.Table:
        """Return a row table with its texts emptied, but for evaluated rows and sampled ones."""
        if "text" not in table.column_names or (is_kept := is_evaluated(table)).all():
            return table
        is_kept = is_kept | self.add(table["text_hash"].to_numpy())
        for place, name in enumerate(table.column_names):
            if name in ("text", "text_pair"):
                table = table.set_column(place, name, pc.if_else(is_kept, table[name], ""))
        return table

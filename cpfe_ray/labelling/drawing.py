"""Picks a platform's next rows to label, in a random order that is the same in every round."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cpfe_ray.data.platforms import SheetRow
from cpfe_ray.data.validate import cells
from cpfe_ray.data.validate.labels import LabelMatcher
from cpfe_ray.labelling import sheet
from cpfe_ray.labelling.strata import Strata
from cpfe_ray.stats.predictions import EMPTY


class DrawRequest(NamedTuple):
    """How many rows to draw from each of one platform's strata, and the round they belong to."""

    strata: Strata
    shares: np.ndarray
    round: int


def draw_rows(request: DrawRequest, classes: Sequence[str], seed: int) -> list[SheetRow]:
    """Return a platform's next rows to label, and all its labelled ones.

    Each stratum gives its rows in the order of their ids' seeded hashes.
    """
    strata, shares, next_round = request
    platform, texts = strata.platform, strata.platform.form.texts
    salt = f"{seed} {platform.name}"
    waiting: list[pa.Table] = []
    labelled = []
    for table, part in strata.rows.all_rows(["id", *texts]):
        ids = table["id"].combine_chunks()
        turn = cells.text_hashes(pa.repeat(salt, len(ids)), ids)
        stratum = strata.stratum_of[part.predicted]
        table = table.append_column("stratum", [stratum]).append_column("turn", [turn])
        labelled.append(table.filter(part.labels != EMPTY))
        waiting = [_first(pa.concat_tables([*waiting, table.filter(part.labels == EMPTY)]), shares)]
    matcher = LabelMatcher(classes, platform.source.options.label_map)
    filled = platform.drawn.labels if platform.drawn else {}

    def entry(row: dict[str, Any]) -> SheetRow:
        earlier = filled.get(row["id"])
        own_round = next_round if row["label"] == EMPTY else 1
        return SheetRow(
            platform.name,
            row["id"],
            sheet.shown_text([row[name] for name in texts]),
            earlier.label if earlier else matcher.word_for(row["label"]),
            strata.names[row["stratum"]],
            int(strata.sizes[row["stratum"]]),
            earlier.round if earlier else own_round,
        )

    return [entry(row) for table in (*waiting, *labelled) for row in table.to_pylist()]


def _first(table: pa.Table, shares: np.ndarray) -> pa.Table:
    """Return the `shares[s]` rows of each stratum `s` with the lowest `turn`, a seeded hash."""
    stratum = table["stratum"].to_numpy()
    order = np.lexsort((table["turn"].to_numpy(), stratum))
    place = np.arange(len(order)) - np.searchsorted(stratum[order], stratum[order])
    return table.take(order[place < shares[stratum[order]]])

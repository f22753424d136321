"""The file in which a run stores each platform's traffic, for later runs to be compared with."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cpfe_ray.data.validate.labels import spelling
from cpfe_ray.stats.score_quantiles import Quantiles
from cpfe_ray.stats.traffic import Traffic
from cpfe_ray.stats.word_table import WordCounts

TRAFFIC_FILE = "traffic.parquet"


class StoredTraffic(NamedTuple):
    """All that a run keeps of one platform's traffic. It holds no row and no word."""

    traffic: Traffic
    words: WordCounts | None = None


class Past(NamedTuple):
    """What a series knows of one platform's traffic. It has no origin on its first night."""

    origin_run: str | None = None
    origin: StoredTraffic | None = None
    rows_offered: int | None = None  # on that night, with those that were left out
    busiest: float | None = None  # as in Traffic, even if only another model has an origin
    outgrown: int = 0  # the rows of an origin so small that this run replaces it


class Survey(NamedTuple):
    """A platform's traffic in this run, with what it can be compared with."""

    now: StoredTraffic
    past: Past | None = None  # None outside a series
    new_words: Sequence[str] = ()


def to_parquet(platforms: Mapping[str, StoredTraffic]) -> bytes:
    rows = [
        vars(traffic)
        | {"quantiles": traffic.quantiles._asdict(), "words": words and words._asdict()}
        | {"platform": name}
        for name, (traffic, words) in platforms.items()
    ]
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows), sink, use_dictionary=False, write_statistics=False)
    return sink.getvalue().to_pybytes()


def from_parquet(
    data: bytes, stored_classes: Sequence[str], classes: Sequence[str]
) -> dict[str, StoredTraffic]:
    """Return each platform's traffic in a stored file, in the order of `classes`."""
    theirs = list(map(spelling, stored_classes))
    order, found = [theirs.index(spelling(each)) for each in classes], {}
    for batch in pq.ParquetFile(pa.BufferReader(data)).iter_batches(64, use_threads=False):
        for row in batch.to_pylist():
            name, words, stored = (row.pop(key) for key in ("platform", "words", "quantiles"))
            row |= {key: [row[key][i] for i in order] for key in ("shares", "rows_for_shares")}
            quantiles = Quantiles(np.array(stored["keys"]), stored["dropped_bits"])
            counts = words and WordCounts(**words)
            found[name] = StoredTraffic(Traffic(**row, quantiles=quantiles), counts)
    return found

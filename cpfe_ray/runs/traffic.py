"""The file in which a run stores each platform's traffic, for later runs to be compared with."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cpfe_ray.stats.score_quantiles import Quantiles
from cpfe_ray.stats.traffic import Traffic
from cpfe_ray.stats.word_growth import WordCounts

TRAFFIC_FILE = "traffic.parquet"


class StoredTraffic(NamedTuple):
    """All that a run keeps of one platform's traffic. It holds no row and no word."""

    traffic: Traffic
    words: WordCounts | None


def to_parquet(platforms: Mapping[str, StoredTraffic]) -> bytes:
    """Return a Parquet file with one row for each platform."""
    rows = [
        vars(traffic)
        | {"quantiles": traffic.quantiles._asdict(), "words": words and words._asdict()}
        | {"platform": name}
        for name, (traffic, words) in platforms.items()
    ]
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows), sink, use_dictionary=False, write_statistics=False)
    return sink.getvalue().to_pybytes()


def read(data: bytes) -> dict[str, StoredTraffic]:
    """Return the traffic in a file that `to_parquet` made, by platform."""
    found = {}
    for batch in pq.ParquetFile(pa.BufferReader(data)).iter_batches(64, use_threads=False):
        for row in batch.to_pylist():
            name, words, stored = (row.pop(key) for key in ("platform", "words", "quantiles"))
            quantiles = Quantiles(np.array(stored["keys"]), stored["dropped_bits"])
            traffic = Traffic(**row, quantiles=quantiles)
            found[name] = StoredTraffic(traffic, words and WordCounts(**words))
    return found

"""Does a column such as author repeat heavily, although no group is named? A worker's job."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.errors import quoted
from cpfe_ray.notice import Notice

_ROWS_SEARCHED = 1_000_000
_FEW_REPEATS, _HEAVY_REPEATS = 20, 0.2


def unnamed_groups(platform: PlatformRows) -> list[Notice]:
    values: list[pa.Array] = []
    for shard in (shard for shard in platform.shards if shard.evaluated):
        table = shard.read(["label", "likely_group"])
        if "likely_group" in table.column_names:  # some of a folder's files may lack it
            kept = (table["label"].to_numpy() >= 0) & np.asarray(pc.not_equal(table[1], ""))
            values += table[1].filter(kept).chunks
        if sum(map(len, values)) >= _ROWS_SEARCHED:
            break
    column = pa.chunked_array(values, pa.large_string())
    count, distinct = len(column), pc.count_distinct(column).as_py()
    if distinct < 2 or count - distinct < max(_FEW_REPEATS, _HEAVY_REPEATS * count):
        return []
    name = quoted(platform.form.likely_group)
    message = (
        f"The {name} column has {distinct:,} values in {count:,} rows. Such rows are seldom "
        f"independent, which makes the intervals too narrow. Set columns.group to {name}."
    )
    return [Notice(kind="unnamed_groups", message=message)]

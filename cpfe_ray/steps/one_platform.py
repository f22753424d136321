"""What a worker does with one platform's scores: gather its shards and summarise them."""

import numpy as np
import pyarrow as pa

from cpfe_ray.config import Settings
from cpfe_ray.data import rows
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.validate import cells
from cpfe_ray.data.validate.slices import slice_grouping
from cpfe_ray.scoring.cached import Outputs
from cpfe_ray.scoring.scored_rows import ScoredRows
from cpfe_ray.stats.ranking import Ranking
from cpfe_ray.stats.summary import Grouping, Summary, summarise


def summarise_platform(
    platform: PlatformRows,
    n_classes: int,
    outputs: Outputs | None,
    settings: Settings,
    is_reference: bool,
) -> tuple[Summary, Ranking | None]:
    """Only the evaluated rows are held. The others pass by, a shard at a time."""
    size, form = platform.tally.rows, platform.form
    scored = ScoredRows.of(platform, outputs)
    scores, tables = np.empty((size, 1 if form.has_one_score else n_classes)), []
    groupings = {
        name: Grouping(sorted(platform.tally.slice_values[name]), np.empty(size, np.int16))
        for name in form.slices
    }
    end = 0
    for table, given in scored.evaluated(list(map(rows.slice_column, form.slices))):
        part, end = slice(end, end + len(table)), end + len(table)
        scores[part] = given
        tables.append(table.select(["label", *scored.design]))
        for name, grouping in groupings.items():
            values, codes = cells.distinct(table[rows.slice_column(name)].combine_chunks())
            grouping.codes[part] = np.array(list(map(grouping.values.index, values)))[codes]
    groupings = {name: slice_grouping(*each) for name, each in groupings.items()}
    predictions = scored.predictions(pa.concat_tables(tables), scores).in_content_order()
    del scores, tables
    others = scored.others if platform.uses_unlabelled else None
    return summarise(predictions, groupings, settings, is_reference, others)

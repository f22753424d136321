"""Reads a platform's texts with their scores, on a worker, and searches them for weak spots."""

import numpy as np
import pyarrow as pa

from cpfe_ray.config import MAX_SEARCHED_ROWS, Settings
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.judge.evidence import Evidence
from cpfe_ray.stats.fingerprint import scrambled
from cpfe_ray.stats.sampling import as_weighted
from cpfe_ray.stats.text_features import TextFeatures
from cpfe_ray.stats.weak_spots import WeakSpots, find_weak_spots
from cpfe_ray.steps.scoring.cached import Outputs
from cpfe_ray.steps.scoring.scored_rows import ScoredRows
from cpfe_ray.steps.scoring.texts import joined_texts


def search_texts(
    platform: PlatformRows,
    outputs: Outputs | None,
    evidence: Evidence | None,
    settings: Settings,
    n_searches: int,
) -> WeakSpots:
    """Return a platform's weak spots. A large one is sampled by the seeded hashes of its texts.

    `evidence` is needed only for a platform with unlabelled rows, which change the rows' weights.
    """
    scored, columns = ScoredRows.of(platform, outputs), platform.form.texts
    sizes, salt = platform.tally.class_sizes, np.uint64(settings.seed)
    shares = _sampled_shares(np.array([sizes[index] for index in range(max(sizes) + 1)]))
    collected, tables, scores = TextFeatures(), [], []
    for table, shard_scores in scored.evaluated(["text_hash", *columns]):
        draws = scrambled(table["text_hash"].to_numpy() ^ salt) / 2**64
        chosen = np.flatnonzero(draws <= shares[table["label"].to_numpy()])
        table = table.take(chosen).combine_chunks()
        if len(table):
            collected.add(joined_texts(table, columns))
            tables.append(table.drop_columns(columns))
            scores.append(shard_scores[chosen])
    if not tables:
        return WeakSpots(0, [])
    whole = pa.concat_tables(tables)
    sampling = evidence.sampling if evidence else None
    rows = as_weighted(scored.predictions(whole, np.concatenate(scores)), sampling)
    hashes = whole["text_hash"].to_numpy()
    return find_weak_spots(rows, hashes, *collected.table(), settings.alpha, n_searches)


def _sampled_shares(class_sizes: np.ndarray) -> np.ndarray:
    """Return the share of each class to search, so that only the largest classes lose rows."""
    ascending = np.sort(class_sizes)
    room = MAX_SEARCHED_ROWS - (ascending.cumsum() - ascending)
    most_per_class = (room / np.arange(len(ascending), 0, -1)).max()
    return np.minimum(most_per_class / np.maximum(class_sizes, 1), 1)

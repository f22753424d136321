"""Reads a platform's staged rows back with their scores, a shard at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from cpfe_ray.data import rows
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.shards import Shard
from cpfe_ray.data.validate.slices import as_codes, slice_grouping
from cpfe_ray.judge.evidence import PlatformArrays
from cpfe_ray.stats.predictions import DecisionRule, Predictions
from cpfe_ray.stats.scores import ScoreKind
from cpfe_ray.steps.scoring.cached import Outputs
from cpfe_ray.storage.parquet import read_parquet


@dataclass(frozen=True)
class ScoredRows:
    """A reader of one platform's rows and scores, whether those came from files or from a model."""

    shards: Sequence[Shard]
    outputs: Outputs | None  # None where the shards hold the scores
    kind: ScoreKind
    design_columns: list[str]  # "weight" and "group", where the rows have them
    rule: DecisionRule

    @classmethod
    def of(cls, platform: PlatformRows, outputs: Outputs | None) -> "ScoredRows":
        kind = outputs.score_kind if outputs else platform.form.score_kind
        assert kind, "a platform has scores or a model"
        return cls(platform.shards, outputs, kind, platform.design_columns, platform.rule)

    def all_rows(self, columns: Sequence[str] = ()) -> Iterator[tuple[pa.Table, Predictions]]:
        """Yield each shard's columns and predictions, for labelled and unlabelled rows alike."""
        for shard in self.shards:
            table, scores = self._read(shard, columns)
            yield table, self.predictions(table, scores)

    def evaluated(self, columns: Sequence[str] = ()) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """Yield each shard's evaluated rows: their columns, and their raw scores."""
        for shard in (shard for shard in self.shards if shard.evaluated):
            table, scores = self._read(shard, columns)
            if shard.evaluated < shard.rows:
                is_evaluated = rows.is_evaluated(table)
                table, scores = table.filter(is_evaluated), scores[is_evaluated]
            yield table, scores

    def all_evaluated(self, columns: Sequence[str]) -> tuple[pa.Table, Predictions]:
        """Return the columns and predictions of all the evaluated rows at once."""
        tables, scores = zip(*self.evaluated(columns), strict=True)
        table = pa.concat_tables(tables, promote_options="default")
        return table, self.predictions(table, np.concatenate(scores))

    def others(self) -> Iterator[Predictions]:
        """Yield each shard's predictions for the rows that are unlabelled or dropped."""
        for shard in (shard for shard in self.shards if shard.evaluated < shard.rows):
            predictions = self.predictions(*self._read(shard, ()))
            yield predictions.take(np.flatnonzero(predictions.labels < 0))

    def predictions(self, table: pa.Table, scores: np.ndarray) -> Predictions:
        """Combine raw scores with the labels, weights and groups of the same rows."""
        weights, groups = (
            table[name].to_numpy() if name in self.design_columns else None
            for name in ("weight", "group")
        )
        labels = table["label"].to_numpy()
        return Predictions.from_scores(labels, scores, self.kind, self.rule, weights, groups)

    def _read(self, shard: Shard, columns: Sequence[str]) -> tuple[pa.Table, np.ndarray]:
        wanted = ["label", *self.design_columns, *columns]
        if self.outputs is None:
            table = shard.read([*wanted, "scores"])
            return table.drop_columns("scores"), rows.scores_of(table)
        scores = rows.scores_of(read_parquet(self.outputs.scores_file(shard), ["scores"]))
        return shard.read(wanted), self.outputs.class_scores(scores)


def load_platform(
    platform: PlatformRows, outputs: Outputs | None, n_classes: int, with_keys: bool
) -> PlatformArrays:
    """Read a platform's evaluated rows into memory. Its other rows stay in their shards.

    `with_keys` also reads the ids and hashes of texts that match rows with an earlier run's.
    """
    size, form, scored = platform.tally.rows, platform.form, ScoredRows.of(platform, outputs)
    has_key = {"id": platform.has_ids, "text_hash": form.has_texts}
    keys = [key for key in has_key if with_keys and has_key[key]]
    n_columns = 1 if form.has_one_score else n_classes - platform.rule.adds_class
    scores, tables = np.empty((size, n_columns)), []
    values = {entry: sorted(platform.tally.slice_values[entry]) for entry in form.slices}
    coded: dict[str, list[pa.Array]] = {entry: [] for entry in values}
    end = 0
    for table, shard_scores in scored.evaluated([*keys, *map(rows.slice_column, form.slices)]):
        part, end = slice(end, end + len(table)), end + len(table)
        scores[part] = shard_scores
        tables.append(table.select(["label", *scored.design_columns, *keys]))
        for entry, lists in coded.items():
            lists.append(as_codes(table[rows.slice_column(entry)].combine_chunks(), values[entry]))
    whole = pa.concat_tables(tables)
    return PlatformArrays(
        scored.predictions(whole, scores),
        platform.tally.fingerprint,
        {entry: slice_grouping(values[entry], pa.concat_arrays(coded[entry])) for entry in values},
        {key: whole[key] for key in keys},
        scored.others if platform.uses_unlabelled else None,
        platform.notices,
        as_given=platform.as_given,
        round=platform.drawn.round if platform.drawn else None,
    )

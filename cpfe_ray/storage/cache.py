"""Names the cache's files by a hash of everything that determines their contents."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cpfe_ray.storage.location import Location

_LAYOUT = 4  # raise it when a change to the model pass would alter what is stored


@dataclass(frozen=True)
class ScoreCache:
    """The folder that holds one model's cached scores and saliency, with files for each shard."""

    folder: Location

    @classmethod
    def for_model(
        cls, root: Location, revision: str | None, options: Mapping[str, Any]
    ) -> "ScoreCache":
        """Return the cache under `root` for this revision of a model, with these options."""
        key = json.dumps([_LAYOUT, revision, options], sort_keys=True)
        return cls(root / "scores" / _digest(key.encode()))

    def scores(self, texts_digest: str) -> Location:
        """Return the file for the scores of the shard whose texts have this hash."""
        return self.folder / f"{texts_digest}.parquet"

    def saliency(self, texts_digest: str, rows: np.ndarray, outputs: np.ndarray) -> Location:
        """Return the file for the saliency of a shard's sampled rows, for these target outputs."""
        sample = np.concatenate([rows, outputs]).astype("<i8").tobytes()
        return self.folder / f"{texts_digest}-saliency-{_digest(sample)}.parquet"


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]

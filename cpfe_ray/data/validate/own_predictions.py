"""Compares the predictions that came with a model's scores with those that the audit makes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cpfe_ray.notice import DoubtfulInput
from cpfe_ray.stats.predictions import Predictions

_TOLERATED_SHARE = 0.01  # of rows whose predictions differ


@dataclass(frozen=True)
class OwnPredictions:
    """Counts the rows on which a model's own prediction is not its likeliest class."""

    rows: int = 0
    differing: int = 0
    # The positive class's probabilities nearest to the model's own threshold, on each side.
    lowest_flagged: float = 1.0
    highest_unflagged: float = 0.0

    @classmethod
    def of(cls, own_classes: np.ndarray, predictions: Predictions) -> "OwnPredictions":
        """Count the rows where `own_classes` is not the likeliest class, ignoring negative ones."""
        rows = len(own_classes)
        named = np.flatnonzero(own_classes >= 0)
        own_classes, predictions = own_classes[named], predictions.take(named)
        # Where scores tie, either class is the likeliest.
        own_scores = predictions.scores[np.arange(len(named)), own_classes]
        differs = own_scores < predictions.scores.max(axis=1)
        probs = predictions.positive_probs
        is_flagged = own_classes == predictions.rule.positive
        return cls(
            rows,
            int(differs.sum()),
            float(probs[is_flagged].min(initial=1.0)),
            float(probs[~is_flagged].max(initial=0.0)),
        )

    def __add__(self, other: "OwnPredictions") -> "OwnPredictions":
        return OwnPredictions(
            self.rows + other.rows,
            self.differing + other.differing,
            min(self.lowest_flagged, other.lowest_flagged),
            max(self.highest_unflagged, other.highest_unflagged),
        )

    def doubts(self, source: str, classes: Sequence[str], positive: int) -> Iterator[DoubtfulInput]:
        """Yield a doubt if the model's own predictions too often differ from the likeliest class.

        `source` names those predictions at the start of the message.
        """
        if self.differing <= _TOLERATED_SHARE * self.rows:
            return
        fix = "Give the scores from which those predictions follow."
        if len(classes) > 2:
            fix += " If unsure rows get a class of their own, set fallback and threshold."
        if len(classes) == 2 and (threshold := self._threshold()):
            fix = (
                f"A threshold on {classes[positive]} explains that. To audit those decisions, set "
                f"threshold={threshold} positive={classes[positive]}."
            )
        yield DoubtfulInput(
            kind="other_predictions",
            message=f"{source} differs from the likeliest class on {self.differing:,} of "
            f"{self.rows:,} rows, so the audit would judge other decisions than the model's own.",
            fix=fix,
        )

    def _threshold(self) -> float | None:
        """Return the threshold with the fewest digits that gives the model's own predictions."""
        low, high = self.highest_unflagged, self.lowest_flagged
        for digits in range(1, 16):
            threshold = math.floor(high * 10**digits) / 10**digits
            if low < threshold < 1:
                return threshold
        return high if 0 < low == high < 1 else None  # rounded scores can tie across the threshold

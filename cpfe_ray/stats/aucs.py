"""A platform's AUCs by class, with their errors."""

import math
from dataclasses import dataclass, replace

import numpy as np

from cpfe_ray.stats import intervals
from cpfe_ray.stats.bootstrap import auc_covariance


@dataclass(frozen=True)
class ClassAucs:
    class_sizes: np.ndarray
    values: np.ndarray
    covariance: np.ndarray | None = None
    freedom: float = math.inf  # the covariance's degrees of freedom

    def with_replicates(self, replicates: np.ndarray) -> "ClassAucs":
        return replace(self, covariance=auc_covariance(replicates))

    @property
    def classes(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.values))

    def only(self, classes: np.ndarray) -> "ClassAucs":
        """Return these AUCs as if only those classes had one. A single class has none."""
        is_kept = np.isin(np.arange(len(self.values)), classes) & (len(classes) > 1)
        return replace(self, values=np.where(is_kept, self.values, np.nan))

    def shared_with(self, other: "ClassAucs") -> np.ndarray:
        return np.intersect1d(self.classes, other.classes)

    def mean(self, classes: np.ndarray) -> float:
        return float(self.values[classes].mean())

    def error(self, classes: np.ndarray) -> float:
        assert self.covariance is not None, "the replicates come first"
        return math.sqrt(max(self.covariance[np.ix_(classes, classes)].sum(), 0)) / len(classes)

    def interval(self, classes: np.ndarray, z: float) -> intervals.Interval:
        sizes = self.class_sizes[classes]
        fewest = int(np.minimum(sizes, self.class_sizes.sum() - sizes).min())
        return intervals.bounded(self.mean(classes), self.error(classes), fewest, z)

"""A sample reduced to all that its verdicts need, so that its rows can stay on a worker."""

from dataclasses import dataclass, replace

import numpy as np

from cpfe_ray.config import Settings
from cpfe_ray.limits import MIN_CLASS_EXAMPLES
from cpfe_ray.stats.aucs import ClassAucs, Ranking, rank
from cpfe_ray.stats.bootstrap import all_replicate_aucs
from cpfe_ray.stats.predictions import Lookalike
from cpfe_ray.stats.refit import Refit, refit
from cpfe_ray.stats.sample import MIN_GROUPS, Measurements, Sample, Sampling, rates_and_calibration
from cpfe_ray.stats.swaps import Swap, find_swap
from cpfe_ray.stats.temperature import Recalibration, try_temperature
from cpfe_ray.stats.thresholds import Certified, Uncertified, roc_curve

FEW_ROWS = 100  # a slice with fewer is too small to be judged
NO_SCORES = "has answers, and no scores"
_MIN_AUC_EXAMPLES = 5  # the error of an AUC that rests on fewer cannot be estimated


@dataclass(frozen=True)
class Sizes:
    """How much evidence a sample holds: its rows of each class, and how they were drawn."""

    class_sizes: np.ndarray  # rows by true class
    sampling: Sampling | None  # None for a plain sample

    @property
    def n(self) -> int:
        return int(self.class_sizes.sum())

    @property
    def groups(self) -> int | None:
        return self.sampling.groups if self.sampling else None

    @property
    def has_enough_groups(self) -> bool:
        """Return whether the rows are independent, or else in enough groups for an interval."""
        return self.groups is None or self.groups >= MIN_GROUPS

    @property
    def is_from_few_groups(self) -> bool:
        """Return whether the rows would be enough to judge, were they not in too few groups."""
        return self.n >= FEW_ROWS and not self.has_enough_groups

    @property
    def class_units(self) -> np.ndarray:
        """Return each class's count of rows or, if rows are grouped, of groups that contain it."""
        return independent_examples(self.class_sizes, self.sampling)


@dataclass(frozen=True)
class Summary(Sizes, Measurements):
    """A sample's measurements, with its sizes, possible fixes and signs of doubtful input."""

    predicted_sizes: np.ndarray  # rows by predicted class
    recalibration: Recalibration
    refit: Refit | str  # a string is the reason why there is no refit
    rounded_rows: int
    lookalike: Lookalike | None
    swap: Swap | None
    from_one_column: bool
    threshold: float | None  # the one that made its predictions
    curve: list[tuple[float, float]]  # of FPR and recall; empty without a positive class
    has_scores: bool  # if not, its figures that need scores must not be reported
    fallback_share: float | None  # None without a fallback
    has_new_class: bool  # the last class is a fallback that the model does not have
    policy: Certified | Uncertified | None = None  # None without a budget of false flags

    @property
    def accuracy(self) -> float:
        return self.rates.accuracy.value

    @property
    def is_decided(self) -> bool:
        """Return whether it has only answers, or else scores that are all 0 or 1."""
        return self.lookalike == "decisions"

    def with_replicates(self, replicates: np.ndarray) -> "Summary":
        return replace(self, aucs=self.aucs.with_replicates(replicates))


def summarise(
    sample: Sample, settings: Settings, may_refit: bool = True
) -> tuple[Summary, Ranking | None]:
    """Return a sample's summary and, for a plain sample of scores, its bootstrap's ranking.

    A plain sample's AUCs have no errors until the summary's `with_replicates` is given the
    bootstrap's results, which several workers may compute.
    """
    rows, n_bins, seed = sample.rows, settings.n_bins, settings.seed
    is_decided = (lookalike := rows.lookalike) == "decisions"
    fitted: Refit | str = f"it {NO_SCORES}" if may_refit else "the reference stays as it is"
    if may_refit and not is_decided:
        fitted = refit(sample, n_bins, seed)
    fallback_share = None
    if rows.rule.fallback is not None:
        fallback_share = float(np.average(rows.falls_back, weights=rows.weights))
    rates, calibration = rates_and_calibration(rows.outcomes, sample.design, n_bins)
    ranking = None
    if sample.sampling is None:
        values, ranking = rank(rows)
        aucs = ClassAucs(values)
        if not rows.has_scores:  # no AUC of answers is reported, so none needs its error
            aucs, ranking = ClassAucs(values, np.zeros((len(values), len(values)))), None
    else:
        aucs = ClassAucs.from_influence(rows, sample.design)
    summary = Summary(
        rates,
        aucs,
        calibration,
        rows.class_sizes,
        sample.sampling,
        np.bincount(rows.predicted, minlength=rows.n_classes),
        Recalibration(reason=f"it {NO_SCORES}")
        if is_decided
        else try_temperature(sample, n_bins, seed),
        fitted,
        rows.rounded_rows,
        lookalike,
        find_swap(rows, MIN_CLASS_EXAMPLES),
        rows.from_one_column,
        rows.rule.threshold,
        [] if settings.positive is None or is_decided else roc_curve(rows),
        rows.has_scores,
        fallback_share,
        rows.rule.adds_class,
    )
    return summary, ranking


def bootstrapped(summary: Summary, ranking: Ranking | None, settings: Settings) -> Summary:
    if ranking is None:
        return summary
    return summary.with_replicates(all_replicate_aucs(ranking, settings.seed, settings.n_boot))


def independent_examples(class_sizes: np.ndarray, sampling: Sampling | None) -> np.ndarray:
    """Count each class's examples or, where rows are grouped, the groups that have any."""
    groups = sampling.class_groups if sampling else None
    return class_sizes if groups is None else groups


def has_sound_auc_error(*examples: np.ndarray) -> bool:
    """Return whether each sample has enough examples of every present class for its AUC's error."""
    return all((each[each > 0] >= _MIN_AUC_EXAMPLES).all() for each in examples)


def absent_classes(platform: Summary, reference: Summary) -> list[int]:
    """Return the classes, of three or more, that a platform clearly lacks."""
    if len(platform.class_sizes) < 3:
        return []
    expected = (platform.n * reference.rates.mix).round(6)
    is_telling = ((expected == 0) | (expected >= MIN_CLASS_EXAMPLES)) & (platform.n >= FEW_ROWS)
    is_telling[-1] |= platform.has_new_class and not expected[-1]
    return np.flatnonzero((platform.class_sizes == 0) & is_telling).tolist()


def common_classes(*examples: np.ndarray) -> np.ndarray:
    """Return the classes with enough examples in every sample, given each one's `class_units`."""
    return np.flatnonzero(np.min(examples, axis=0) >= MIN_CLASS_EXAMPLES)

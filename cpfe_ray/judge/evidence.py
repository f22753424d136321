"""Evaluates one platform's rows. The job's workers and `CPFEProtocol` call the same function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from cpfe_ray.config import Settings
from cpfe_ray.judge.input_notices import notices_about, unsplit_lists
from cpfe_ray.notice import Notice
from cpfe_ray.runs.baseline.comparison import Absent, EarlierRuns, Paired, TodaysRows, Unpaired
from cpfe_ray.runs.provenance import Intake
from cpfe_ray.runs.traffic import Survey
from cpfe_ray.stats.census import OtherRows
from cpfe_ray.stats.grouping import Grouping
from cpfe_ray.stats.intervals import alpha_in_round
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.ranking import Ranking
from cpfe_ray.stats.sample import Sample
from cpfe_ray.stats.sampling import Sampling
from cpfe_ray.stats.slices import SliceSummary, summarise_slices
from cpfe_ray.stats.summary import Summary, summarise
from cpfe_ray.stats.thresholds import certify
from cpfe_ray.stats.tokens import ClassTokens
from cpfe_ray.stats.weak_spots import WeakSpots


@dataclass(frozen=True)
class PlatformArrays:
    """One platform in memory, whether it was read from files or given as arrays."""

    rows: Predictions  # the evaluated ones
    fingerprint: str
    slices: Mapping[str, Grouping] = field(default_factory=dict)
    # Any "id" and "text_hash", in the input's order, to match the rows with an earlier run's.
    keys: Mapping[str, pa.ChunkedArray] = field(default_factory=dict)
    others: OtherRows | None = None
    notices: Sequence[Notice] = ()
    as_given: Sequence[str] = ()
    round: int | None = None  # of labelling; None outside the loop
    is_sorted: bool = False  # the rows are in content order already, which spares a copy

    def for_comparison(self) -> TodaysRows:
        return TodaysRows(self.rows.in_input_order(), self.keys, self.others, self.slices)


@dataclass(frozen=True)
class Evidence:
    """All that is known of a platform once its rows are summarised, before any verdict."""

    summary: Summary | None = None  # None for a monitored platform, which has no labels
    threshold: float | None = None
    fingerprint: str | None = None
    notices: Sequence[Notice] = ()
    as_given: Sequence[str] = ()
    round: int | None = None
    versus: Paired | Unpaired | Absent | None = None
    anchor: Paired | Unpaired | None = None  # the same object as `versus` if that is the anchor
    slices: Sequence[SliceSummary] = ()
    weak_spots: WeakSpots | None = None  # None where there was no search
    tokens: Sequence[ClassTokens] | None = None
    intake: Intake | None = None
    survey: Survey | None = None

    @property
    def sampling(self) -> Sampling | None:
        return self.summary.sampling if self.summary else None


def evaluate_platform(
    load: Callable[[], PlatformArrays],
    settings: Settings,
    is_reference: bool,
    earlier: EarlierRuns | None = None,
) -> tuple[Evidence, Ranking | None]:
    """Summarise one platform, and compare its rows with those of any earlier runs.

    For a plain sample, the summary still lacks its bootstrap, which needs the returned ranking.
    The rows come from `load`, so that they can be freed once they have been sorted.
    """
    platform = load()
    versus = anchor = None
    notices = list(platform.notices)
    if earlier:
        versus, anchor = earlier.compare(platform.for_comparison(), settings.n_bins)
        notices += earlier.notices_of(versus)
    if not platform.is_sorted:
        platform = replace(platform, rows=platform.rows.in_content_order(), keys={})
    sample = Sample.of(platform.rows, platform.others)
    summary, ranking = summarise(sample, settings, may_refit=not is_reference)
    if (budget := settings.fpr_budget) is not None:
        alpha = alpha_in_round(settings.alpha, platform.round or 1)
        summary = replace(summary, policy=certify(sample, budget, alpha, settings.review_share))
    facts = summary.threshold, platform.fingerprint, notices, platform.as_given, platform.round
    sliced = summarise_slices(sample, summary.rates, platform.slices, settings.n_bins)
    return Evidence(summary, *facts, versus, anchor, sliced), ranking


def with_input_notices(
    platforms: Mapping[str, Evidence], reference: str, classes: Sequence[str]
) -> dict[str, Evidence]:
    """Return the platforms, with notices added where statistics make their input suspect."""
    found, theirs = {}, platforms[reference].summary
    for name, each in platforms.items():
        notices = [*unsplit_lists([part.name for part in each.slices]), *each.notices]
        if each.summary and theirs:
            notices = [*notices_about(each.summary, theirs, classes, each.intake), *notices]
        found[name] = replace(each, notices=[notice.about(name) for notice in notices])
    return found

"""Evaluates one platform's rows. The job's workers and `CPFEProtocol` call the same function."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cpfe_ray.config import Settings
from cpfe_ray.data.roster import shared_rows
from cpfe_ray.judge.input_notices import missing_slices, notices_about, unsplit_lists
from cpfe_ray.notice import Notice
from cpfe_ray.runs.baseline.comparison import EarlierRuns, Paired, TodaysRows, Unpaired
from cpfe_ray.runs.document import OpenFailure
from cpfe_ray.runs.provenance import Intake
from cpfe_ray.runs.traffic import Survey
from cpfe_ray.stats import fingerprint
from cpfe_ray.stats.aucs import Ranking
from cpfe_ray.stats.census import OtherRows
from cpfe_ray.stats.grouping import Grouping
from cpfe_ray.stats.intervals import alpha_in_round, critical_value
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.sample import Sample, Sampling
from cpfe_ray.stats.slices import SliceSummary, summarise_slices
from cpfe_ray.stats.summary import Summary, summarise
from cpfe_ray.stats.thresholds import certify
from cpfe_ray.stats.tokens import ClassTokens
from cpfe_ray.stats.weak_spots import WeakSpots


class Rules(NamedTuple):
    """What a run's platforms are judged by."""

    reference: str
    classes: Sequence[str]
    settings: Settings  # as `resolve_settings` returns them
    has_default_gates: bool = True  # then axes that need no labels gate what labels do not pass
    failures: Sequence[OpenFailure] = ()  # of earlier nights
    n_heads: int = 1  # that the command audits, each in a run of its own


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
    is_sorted: bool = False  # the rows are in content order already, which spares a copy
    as_given: Sequence[str] = ()
    round: int | None = None  # of labelling; None outside the loop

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
    versus: Paired | Unpaired | None = None
    anchor: Paired | Unpaired | None = None  # None where that is the baseline itself
    awaits_anchor: bool = False  # it is, or will be, the first run that others are compared with
    some_rows: np.ndarray | None = None  # the lowest hashes of its labels and scores
    text_overlap: float | None = None  # the share of its distinct texts that the reference has
    slices: Sequence[SliceSummary] = ()
    weak_spots: WeakSpots | None = None  # None where there was no search
    tokens: Sequence[ClassTokens] | None = None
    intake: Intake | None = None
    survey: Survey | None = None

    @property
    def surveyed(self) -> Survey:
        assert self.survey, "every platform's traffic is surveyed"
        return self.survey

    @property
    def sampling(self) -> Sampling | None:
        return self.summary.sampling if self.summary else None

    def held_to(self, earlier: EarlierRuns, has_labels: bool) -> "Evidence":
        """Return a survey's evidence, with what follows from the platform's earlier runs."""
        notices = [*self.notices, *earlier.lost_traffic(self.surveyed.now.traffic.n, has_labels)]
        return replace(self, notices=notices, awaits_anchor=earlier.awaits_anchor)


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
    if not platform.is_sorted:
        platform = replace(platform, rows=platform.rows.in_content_order(), keys={})
    sample = Sample.of(platform.rows, platform.others)
    summary, ranking = summarise(sample, settings, may_refit=not is_reference)
    if (budget := settings.fpr_budget) is not None:
        alpha = alpha_in_round(settings.alpha, platform.round or 1)
        summary = replace(summary, policy=certify(sample, budget, alpha, settings.review_share))
    sliced = summarise_slices(sample, summary.rates, platform.slices, settings.n_bins)
    notices += earlier.notices_of(versus, summary, sliced) if earlier and versus else ()
    evidence = Evidence(
        summary,
        summary.threshold,
        platform.fingerprint,
        notices,
        platform.as_given,
        platform.round,
        versus,
        anchor,
        awaits_anchor=earlier.awaits_anchor if earlier else True,
        some_rows=fingerprint.lowest(platform.rows.hashes),
        slices=sliced,
    )
    return evidence, ranking


def with_input_notices(platforms: Mapping[str, Evidence], rules: Rules) -> dict[str, Evidence]:
    """Return the platforms, with notices added where statistics make their input suspect."""
    reference, classes, settings, *_ = rules
    found, base, z = {}, platforms[reference], critical_value(settings.alpha)
    for name, each in platforms.items():
        notices = [*unsplit_lists([part.name for part in each.slices]), *each.notices]
        if each.summary and base.summary:
            notices[:0] = notices_about(each.summary, base.summary, classes, each.intake, z)
        if each.summary and each is not base:
            notices += missing_slices(settings.slices or (), each.slices)
            notices += _shared_rows(each, base)
        found[name] = replace(each, notices=[notice.about(name) for notice in notices])
    return found


def _shared_rows(platform: Evidence, reference: Evidence) -> Iterator[Notice]:
    """Yield a doubt if most of a platform's texts, or else of its rows, are the reference's too."""
    share, what = platform.text_overlap, "texts"
    if share is None and platform.some_rows is not None and reference.some_rows is not None:
        share, what = fingerprint.overlap(platform.some_rows, reference.some_rows), "rows of scores"
    if (share or 0) > 0.5 and all(each.kind != "shared_rows" for each in platform.notices):
        yield shared_rows(f"The reference also has {share:.0%} of its distinct {what}.")

"""Evaluates one platform's rows. The job's workers and `CPFEProtocol` call the same function."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from cpfe_ray.config import Settings
from cpfe_ray.judge import slices
from cpfe_ray.judge.axes.regression import Regression
from cpfe_ray.judge.drift import Survey, judge_drift
from cpfe_ray.judge.gates import axes_of_run
from cpfe_ray.judge.input_notices import notices_about, unsplit_lists
from cpfe_ray.judge.monitored import Monitored
from cpfe_ray.judge.pair import Pair
from cpfe_ray.notice import Notice, blocking_doubts
from cpfe_ray.runs import schema
from cpfe_ray.runs.baseline.comparison import Absent, EarlierRuns, Paired, TodaysRows, Unpaired
from cpfe_ray.stats.census import OtherRows
from cpfe_ray.stats.grouping import Grouping
from cpfe_ray.stats.intervals import alpha_in_round
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.ranking import Ranking
from cpfe_ray.stats.sample import Sample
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

    summary: Summary
    fingerprint: str
    notices: Sequence[Notice] = ()
    as_given: Sequence[str] = ()
    round: int | None = None
    versus: Paired | Unpaired | Absent | None = None
    anchor: Paired | Unpaired | None = None  # the same object as `versus` if that is the anchor
    slices: Sequence[SliceSummary] = ()
    weak_spots: WeakSpots | None = None  # None where there was no search
    tokens: Sequence[ClassTokens] | None = None
    intake: schema.Intake | None = None
    rows: schema.KeptRows = field(default_factory=schema.KeptRows)
    survey: Survey | None = None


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
    facts = platform.fingerprint, notices, platform.as_given, platform.round
    sliced = summarise_slices(sample, summary.rates, platform.slices, settings.n_bins)
    return Evidence(summary, *facts, versus, anchor, sliced), ranking


def with_input_notices(
    platforms: Mapping[str, Evidence], reference: str, classes: Sequence[str]
) -> dict[str, Evidence]:
    """Return the platforms, with notices added where statistics make their input suspect."""
    found = {}
    for name, each in platforms.items():
        new = notices_about(each.summary, platforms[reference].summary, classes, each.intake)
        notices = *new, *unsplit_lists([s.name for s in each.slices]), *each.notices
        found[name] = replace(each, notices=[notice.about(name) for notice in notices])
    return found


def pairs_of(
    platforms: Mapping[str, Evidence],
    reference: str,
    classes: Sequence[str],
    settings: Settings,
    monitored: Iterable[Monitored] = (),
) -> dict[str, Pair]:
    """Pair every platform with the reference, which comes first and is paired with itself.

    The checks of the `monitored` platforms count in the correction for multiple comparisons.
    """
    base, n_compared = platforms[reference], len(platforms) - 1
    n_checks = sum(
        axis.n_checks(classes, settings) * (n_compared + axis.judges_reference)
        for axis in axes_of_run(settings)
    )
    anchors = sum(p.anchor is not None and p.anchor is not p.versus for p in platforms.values())
    n_checks += anchors * Regression().n_checks(classes, settings)
    surveys = [*(p.survey for p in platforms.values()), *(p.survey for p in monitored)]
    n_checks = max(n_checks + sum(each.n_checks for each in surveys if each), 1)
    n_slice_checks = max(sum(_n_slice_checks(each, settings) for each in platforms.values()), 1)
    found = {}
    for name, each in {reference: base, **platforms}.items():
        sides = {name: each, reference: base}.values()
        pair = Pair(
            each.summary,
            base.summary,
            classes,
            settings,
            n_compared,
            n_checks,
            each.tokens,
            reference,
            each.versus,
            each.anchor,
            n_slice_checks=n_slice_checks,
            round=max((side.round for side in sides if side.round), default=None),
            input_doubts=[
                d for side in sides for d in blocking_doubts(side.notices, side.as_given)
            ],
        )
        family = pair.slice_family
        own_doubts = blocking_doubts(each.notices, each.as_given)
        found[name] = replace(
            pair,
            slices=[slices.judge_slice(each_slice, family) for each_slice in each.slices],
            drift=judge_drift(each.survey, pair, own_doubts) if each.survey else None,
        )
    return found


def _n_slice_checks(platform: Evidence, settings: Settings) -> int:
    """Return how many checks a platform's slices make, against the rest and earlier runs."""
    count = sum(slices.n_checks(each, settings) for each in platform.slices)
    if settings.regression_class_margin is None:
        return count
    earlier = {
        id(e) for e in (platform.versus, platform.anchor) if isinstance(e, Paired | Unpaired)
    }
    return count + len(earlier) * sum(int((s.class_sizes > 0).sum()) for s in platform.slices)

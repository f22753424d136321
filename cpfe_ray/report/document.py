"""Judges every platform's evidence, and builds the document that a report stores and shows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cpfe_ray.config import Settings
from cpfe_ray.judge.advice import recommend
from cpfe_ray.judge.axes.drift import Drift
from cpfe_ray.judge.axes.regression import Regression, RegressionAssessment
from cpfe_ray.judge.axes.slices import Slices
from cpfe_ray.judge.axis import Assessment
from cpfe_ray.judge.evidence import Evidence
from cpfe_ray.judge.figures import (
    class_attribution,
    performance,
    policy,
    stored_delta,
    stored_weak_spots,
)
from cpfe_ray.judge.gates import assess, idle_limits, is_ready, judge_gates
from cpfe_ray.judge.judgement import round_up
from cpfe_ray.judge.monitored import Monitored
from cpfe_ray.judge.pair import Pair
from cpfe_ray.judge.remedies import refit_of
from cpfe_ray.judge.slice_figures import stored_slice
from cpfe_ray.notice import Notice, as_warning, blocking_doubts, overridden
from cpfe_ray.report.drift import drift_verdict, monitored_platform, stored_drift, stored_shares
from cpfe_ray.report.wording.advice import advice_in_words
from cpfe_ray.report.wording.drift import drift_advice
from cpfe_ray.report.wording.findings import findings
from cpfe_ray.report.wording.phrases import texts_of
from cpfe_ray.report.wording.slices import rows_needed
from cpfe_ray.report.wording.symptoms import shortfall_on_reference
from cpfe_ray.report.wording.verdict import gap_in_words, verdict_of
from cpfe_ray.runs import schema
from cpfe_ray.runs.baseline.comparison import Unpaired
from cpfe_ray.stats.cuts import Uncertified
from cpfe_ray.stats.rates import CLASS_RATES


def build_document(
    platforms: Mapping[str, Evidence],
    pairs: Mapping[str, Pair],
    provenance: schema.Provenance,
    failed: Sequence[schema.FailedPlatform] = (),
    notices: Sequence[Notice] = (),
    model_name: str | None = None,
    monitored: Mapping[str, Monitored] = {},
    has_default_gates: bool = True,
) -> schema.Document:
    """Judge every platform against the reference, and return the whole report as a document.

    `pairs` comes from `pairs_of`, for evidence that has been through `with_input_notices`. With
    `has_default_gates`, drift is a gate of the `monitored` platforms.
    """
    reference, own = next(iter(pairs.items()))
    classes, settings = own.classes, own.settings
    results: list[schema.Platform] = []
    shortfalls: list[str] = []
    more_labels = {reference: 0}
    for name, pair in pairs.items():
        assessed = assess(pair)
        judgement, refit = judge_gates(pair, assessed), refit_of(pair)
        advised = recommend(pair, judgement, refit)
        advice = advice_in_words(pair, assessed, judgement, advised)
        results.append(result := _platform(name, platforms[name], pair, assessed))
        if not pair.is_reference:
            fix = refit.fix if refit and refit.fix else schema.Fix(reason=str(pair.platform.refit))
            result.comparison = _comparison(
                pair, assessed, judgement.status, fix, advice, result.drift
            )
            if pair.drift and result.comparison.deciding(settings.gates or []) == [Drift.name]:
                result.comparison.advice = drift_advice(pair.drift, has_labels=True)
        elif advice.observed and judgement.status != "not_evaluated":
            result.advice = advice if result.statuses_as_reference else None
        # A limit by class is the user's own, so a miss on the reference is news by itself.
        by_class = (
            c for each in assessed.values() for c in each.checks if c.class_index is not None
        )
        shared = (c for c in (*by_class, *judgement.outside) if c.reference_misses_limit)
        shortfalls += (shortfall_on_reference(pair, check) for check in shared)
        if advised.labels:
            more_labels[name] = advised.labels.here
            more_labels[reference] = max(more_labels[reference], advised.labels.on_reference)
    watched = [monitored_platform(*each, own, has_default_gates) for each in monitored.items()]
    gates = watched[0].gates if watched else settings.gates or ()
    document = schema.Document(
        name=model_name,
        reference=reference,
        classes=list(classes),
        settings=settings.model_dump(),
        platforms=results,
        monitored=watched,
        failed=list(failed),
        warnings=[
            *notices,
            *idle_limits(settings, gates),
            *_unnamed_positive(platforms, classes, settings),
        ],
        provenance=provenance,
    )
    document.findings = findings(document, pairs, shortfalls, more_labels)
    return document


def _unnamed_positive(
    platforms: Mapping[str, Evidence], classes: Sequence[str], settings: Settings
) -> Iterator[Notice]:
    """Yield a warning if the run needed a positive class, and none was named or obvious."""
    is_used = {
        "threshold": any(p.summary.threshold is not None for p in platforms.values()),
        "a single column of scores": any(p.summary.from_one_column for p in platforms.values()),
    }
    if settings.positive is None and (uses := [use for use in is_used if is_used[use]]):
        yield Notice(
            kind="unnamed_positive",
            message=f"The second class, {classes[1]}, was taken as the class of "
            f"{' and '.join(uses)}. Set positive to confirm or change that.",
        )
    if settings.positive is None and settings.fpr_max is not None:
        remedy = "set positive to the class to find" if len(classes) == 2 else "audit two classes"
        message = f"To get the threshold that keeps to fpr_max, {remedy}."
        yield Notice(kind="unnamed_positive", message=message)


def _comparison(
    pair: Pair,
    assessed: Mapping[str, Assessment],
    status: schema.Status,
    fix: schema.Fix,
    advice: schema.Advice,
    drift: schema.Drift | None,
) -> schema.Comparison:
    # A loss of precision that comes from a rarer class is no fault, so only the advice names it.
    gaps = (gap for each in assessed.values() for gap in each.gaps if gap.measure != "precision")
    verdicts = {
        name: verdict_of(pair, name, each) for name, each in assessed.items() if name != Drift.name
    }
    if drift:
        verdicts[Drift.name] = drift_verdict(drift, pair)
    return schema.Comparison(
        **{key: value for each in assessed.values() for key, value in each.measurements.items()},
        large_gaps=[gap_in_words(pair, gap) for gap in gaps],
        axes=verdicts,
        ready=is_ready(assessed),
        status=status,
        fix=fix,
        advice=advice,
    )


def _platform(
    name: str, evidence: Evidence, pair: Pair, assessed: Mapping[str, Assessment]
) -> schema.Platform:
    notices, as_given, sampling = evidence.notices, evidence.as_given, pair.platform.sampling
    regression = assessed.get(Regression.name)
    regressed = {check.slice for check in regression.checks} if regression else set()
    slices = [
        stored_slice(
            s.summary, s.judgement.status, rows_needed(s), s.summary.name in regressed, pair.z
        )
        for s in pair.slices
    ]
    platform = schema.Platform(
        name=name,
        fingerprint=evidence.fingerprint,
        performance=performance(pair.platform, pair.classes, pair.z, slices),
        weak_spots=evidence.weak_spots and stored_weak_spots(evidence.weak_spots, pair.classes),
        attribution=[class_attribution(t, pair.is_reference) for t in pair.tokens or ()] or None,
        intake=evidence.intake,
        sampling=sampling and schema.Sampling.model_validate(sampling, from_attributes=True),
        warnings=[as_warning(each, as_given) for each in notices],
        rows=evidence.rows,
        as_given=overridden(notices, as_given),
        doubts=[each.kind for each in blocking_doubts(notices, as_given)],
        round=pair.round or 1,
    )
    if pair.platform.threshold != pair.settings.threshold:
        platform.threshold = pair.platform.threshold
    if pair.drift:
        platform.shares = stored_shares(pair.drift.survey.traffic, pair.z)
        platform.drift = stored_drift(pair.drift) if Drift.name in assessed else None
    platform.policy = _policy(pair, platform.doubts)
    if isinstance(regression, RegressionAssessment):
        platform.versus = _versus(pair, regression)
        platform.is_new_anchor = regression.is_new_anchor
    if pair.is_reference and pair.slices:
        platform.slices_verdict = verdict_of(pair, Slices.name, assessed[Slices.name])
    return platform


def _policy(pair: Pair, input_doubts: Sequence[str]) -> schema.Policy | None:
    """Return the platform's certified threshold or why it has none, if `fpr_max` asks for one."""
    if (found := pair.platform.policy) is None or pair.positive is None:
        return None
    if input_doubts:
        return schema.Policy(reason="its input is in doubt, as its warnings explain")
    if isinstance(found, Uncertified):
        rows = None if found.rows_needed is None else round_up(found.rows_needed)
        negatives = texts_of(pair.classes[1 - pair.positive])
        return schema.Policy(reason=found.reason.format(negatives=negatives), rows_needed=rows)
    return policy(found, pair.positive, pair.z)


def _versus(pair: Pair, found: RegressionAssessment) -> schema.Versus:
    """Return the stored comparison with the baseline, with the anchor's inside if only it fails."""
    verdict, earlier = verdict_of(pair, Regression.name, found), found.earlier
    fields: dict[str, Any] = {"status": verdict.status, "reason": verdict.reason}
    if isinstance(earlier, Unpaired):
        how: dict[str, Any] = {"paired": False, "n": 0, "unpaired_because": earlier.why}
    else:
        how = {
            key: getattr(earlier, key) for key in ("matched_by", "fixed", "broken", "relabelled")
        }
        how |= {"paired": True, "n": int(earlier.class_sizes.sum())}
    classes = {name: dict.fromkeys(CLASS_RATES, schema.Delta()) for name in pair.classes}
    for (measure, index), change in found.by_class.items():
        classes[pair.classes[index]][measure] = stored_delta(change.interval, pair.z, change.se)
    versus = schema.Versus(
        **fields,
        **found.deltas,
        **how,
        classes=classes,
        slices=found.n_slices,
        anchor_run=earlier.anchor_run,
    )
    if found.against_baseline is None:
        return versus
    return _versus(pair, found.against_baseline).model_copy(update=fields | {"anchor": versus})

"""Builds the stored form of a platform's traffic and drift, and of a platform without labels."""

from collections.abc import Sequence

from cpfe_ray.judge.axes.drift import Drift
from cpfe_ray.judge.drift import JudgedDrift, judge_drift
from cpfe_ray.judge.figures import estimate, impact_estimate
from cpfe_ray.judge.gates import axes_of_run
from cpfe_ray.judge.monitored import Monitored, monitored_status
from cpfe_ray.judge.pair import Pair
from cpfe_ray.notice import as_warning, blocking_doubts, overridden
from cpfe_ray.report.wording.axes import wording_of
from cpfe_ray.report.wording.drift import drift_advice, drift_reason
from cpfe_ray.runs import schema
from cpfe_ray.stats.compared_rates import ComparedRate
from cpfe_ray.stats.traffic import Traffic


def stored_shares(traffic: Traffic, z: float) -> list[schema.Estimate]:
    """Return each class's share of a platform's predictions, with its interval."""
    shares = (traffic.share(index) for index in range(len(traffic.shares)))
    return [estimate(each.interval(z), traffic.n) for each in shares]


def stored_drift(drift: JudgedDrift) -> schema.Drift:
    """Return a platform's drift as a report stores it."""
    now, origin = drift.survey.traffic, drift.survey.origin
    before = origin.traffic.shares if origin else [None] * len(now.shares)
    stored = schema.Drift(
        status=drift.judgement.status,
        reason=drift_reason(drift),
        shares={
            name: schema.ShareChange(now=ours, before=theirs)
            for name, ours, theirs in zip(drift.classes, now.shares, before, strict=True)
        },
        words=list(drift.survey.new_words),
    )
    if origin:
        stored.origin_run, found = origin.run_id, now.distance(origin.traffic, drift.z)
        stored.distance, stored.distance_low, stored.distance_high, *_ = found
    return stored


def drift_verdict(drift: schema.Drift, pair: Pair) -> schema.Verdict:
    """Return a platform's drift in the form that every axis's verdict has."""
    return schema.Verdict(
        passed=None,
        value=drift.distance,
        threshold=pair.settings.drift_max,
        source=wording_of(Drift.name).source(pair),
        reason=drift.reason,
        status=drift.status,
    )


def monitored_platform(
    name: str, found: Monitored, reference: Pair, has_default_gates: bool
) -> schema.MonitoredPlatform:
    """Judge a platform without labels. `reference` is the reference paired with itself."""
    assert reference.drift
    settings, notices, as_given = reference.settings, found.notices, found.as_given
    judged = judge_drift(found.survey, reference, blocking_doubts(notices, as_given))
    ours, theirs, z = found.survey.traffic, reference.drift.survey.traffic, judged.z
    gates = [*(settings.gates or ()), *[Drift.name] * has_default_gates]
    drift = stored_drift(judged)
    rates = (ComparedRate(ours.share(i), theirs.share(i)) for i in range(len(ours.shares)))
    return schema.MonitoredPlatform(
        name=name,
        status=monitored_status(drift.status, gates),
        gates=gates,
        axes=_axes_that_need_labels(reference, gates)
        | {Drift.name: drift_verdict(drift, reference)},
        advice=drift_advice(judged, has_labels=False),
        shares=stored_shares(ours, z),
        drift=drift,
        disparate_impact=[impact_estimate(each, z, ours.n) for each in rates],
        distance_from_reference=estimate(ours.distance(theirs, z), ours.n),
        intake=found.intake,
        warnings=[as_warning(each.about(name), as_given) for each in notices],
        threshold=None if found.threshold == settings.threshold else found.threshold,
        as_given=overridden(notices, as_given),
    )


def _axes_that_need_labels(reference: Pair, gates: Sequence[str]) -> dict[str, schema.Verdict]:
    return {
        axis.name: schema.Verdict(
            passed=None,
            value=None,
            threshold=None,
            source="",
            reason="The platform has no labels.",
            status="inconclusive" if axis.name in gates else "not_evaluated",
        )
        for axis in axes_of_run(reference.settings)
        if axis.name != Drift.name
    }

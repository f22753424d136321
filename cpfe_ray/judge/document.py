"""Judges every platform's evidence, and returns a document that has no sentences yet."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from cpfe_ray.config import Settings
from cpfe_ray.judge import figures
from cpfe_ray.judge.advice import Trial, advise, refit_of
from cpfe_ray.judge.axes import slices
from cpfe_ray.judge.checks import about_input, estimate, round_up
from cpfe_ray.judge.evidence import Evidence, Rules
from cpfe_ray.judge.figures import blank_what_needs_scores
from cpfe_ray.judge.gates import (
    NEED_SCORES,
    Assessed,
    advice_on,
    assess,
    axes_of,
    idle_limits,
    judge_axis,
    judge_gates,
    with_default_gates,
    with_open_failures,
)
from cpfe_ray.judge.pair import Assessment, Axis, Pair
from cpfe_ray.notice import Notice, as_warning, blocking_doubts, overridden
from cpfe_ray.runs.document import Document, OpenFailure
from cpfe_ray.runs.platform import Platform
from cpfe_ray.runs.provenance import Provenance
from cpfe_ray.runs.verdicts import Advice, Remedy, Verdict
from cpfe_ray.stats.intervals import alpha_in_round
from cpfe_ray.stats.summary import absent_classes
from cpfe_ray.stats.traffic import Traffic


def judged(platforms: Mapping[str, Evidence], rules: Rules, provenance: Provenance) -> Document:
    """Judge evidence that has been through `with_input_notices`, and return the results."""
    pairs = pairs_of(platforms, rules)
    theirs = platforms[rules.reference].surveyed.now.traffic
    results = [_platform(name, pair, theirs, rules) for name, pair in pairs.items()]
    gates = {axis for each in results for axis, verdict in each.axes.items() if verdict.is_gate}
    used = [g for g in rules.settings.gates or () if any(g in p.gates for p in pairs.values())]
    gates.update(used)
    answered = {(each.name, axis) for each in results for axis in each.answered}
    return Document(
        reference=rules.reference,
        classes=list(rules.classes),
        has_new_class=pairs[rules.reference].reference.has_new_class,
        settings=rules.settings.model_dump() | {"gates": used},
        platforms=[each for each in results if each.role != "monitored"],
        monitored=[each for each in results if each.role == "monitored"],
        warnings=[
            *idle_limits(rules.settings, gates, pairs[rules.reference].has_many_classes),
            *_unnamed_positive(platforms, rules),
        ],
        open_failures=[f for f in rules.failures if (f.platform, f.axis) not in answered],
        provenance=provenance,
    )


def pairs_of(platforms: Mapping[str, Evidence], rules: Rules) -> dict[str, Pair]:
    """Pair every platform with the reference, and count the report's checks for joint intervals."""
    base = platforms[rules.reference]
    names = dict.fromkeys([rules.reference, *platforms])
    pairs = {name: _pair(platforms[name], base, rules) for name in names}
    n_checks = sum(
        axis.n_checks(pair)
        for pair in pairs.values()
        for axis in axes_of(pair)
        if pair.role != "monitored" or not axis.needs_labels
    )
    n_compared = sum(pair.role == "labelled" for pair in pairs.values())
    n_slice_checks = max(sum(_n_slice_checks(p, rules.settings) for p in platforms.values()), 1)
    for name, pair in pairs.items():
        family = replace(pair, n_compared=n_compared, n_checks=n_slice_checks)
        parts = [slices.judge_slice(s, family, bool(rules.failures)) for s in pair.evidence.slices]
        family = replace(family, slices=parts, n_slice_checks=n_slice_checks)
        pairs[name] = replace(family, n_checks=max(n_checks, 1))
    return pairs


def _pair(own: Evidence, base: Evidence, rules: Rules) -> Pair:
    assert base.summary, "the reference has labels"
    how, gates = (rules.classes, rules.settings), list(rules.settings.gates or ())
    if rules.has_default_gates and (own.summary or base.summary).is_decided:
        gates = [name for name in gates if name not in NEED_SCORES]
    pair = Pair(
        base.summary,
        base.summary,
        *how,
        evidence=own,
        gates=gates,
        n_heads=rules.n_heads,
        has_many_classes=base.summary.rates.cells.has_many_classes,
    )
    if own.summary is None:
        return replace(pair, role="monitored")
    doubts = about_input(own.notices, own.as_given)
    if own is not base:
        doubts += about_input(base.notices, base.as_given, f"on {rules.reference}, ")
    return replace(
        pair,
        platform=own.summary,
        role="reference" if own is base else "labelled",
        round=max((side.round for side in (own, base) if side.round), default=None),
        input_doubts=doubts,
        absent=absent_classes(own.summary, base.summary),
    )


def _n_slice_checks(platform: Evidence, settings: Settings) -> int:
    """Return how many checks a platform's slices make, against the rest and earlier runs."""
    count = sum(slices.n_checks(each, settings) for each in platform.slices)
    if settings.regression_class_margin is None:
        return count
    n_earlier = bool(platform.versus) + bool(platform.anchor)
    return count + n_earlier * sum(int((s.class_sizes > 0).sum()) for s in platform.slices)


def _platform(name: str, own: Pair, reference_traffic: Traffic, rules: Rules) -> Platform:
    evidence, traffic = own.evidence, own.evidence.surveyed.now.traffic
    doubts = blocking_doubts(evidence.notices, evidence.as_given)
    tonight = {axis: assess(own, axis) for axis in axes_of(own)}
    gated = with_default_gates(own, tonight) if rules.has_default_gates else own
    refit = refit_of(own)
    failures = [each for each in rules.failures if each.platform == name]
    pair, assessed, answered = with_open_failures(gated, tonight, failures)
    if pair.role == "monitored":
        fields = figures.without_labels(traffic, reference_traffic, pair.z)
    else:
        fields = figures.with_labels(pair, any(not each.axes for each in doubts))
    shares = (traffic.share(index).interval(pair.z) for index in range(len(pair.classes)))
    fields["by_class"]["share"] = [estimate(each, traffic.n) for each in shares]
    for found in assessed.values():
        fields["estimates"] |= found.estimates
        fields["by_class"] |= found.by_class
        fields |= found.fields
    platform = Platform(
        **fields,
        name=name,
        role=pair.role,
        status=judge_gates(pair, assessed).status,
        answered=answered,
        axes={axis.name: _verdict(pair, axis, found) for axis, found in assessed.items()},
        threshold=None if evidence.threshold == pair.settings.threshold else evidence.threshold,
        round=pair.round or 1,
        alpha=alpha_in_round(pair.settings.alpha, pair.round or 1),
        fingerprint=evidence.fingerprint,
        intake=evidence.intake,
        warnings=[as_warning(each, evidence.as_given) for each in evidence.notices],
        as_given=overridden(evidence.notices, evidence.as_given),
        doubts=[each.kind for each in doubts],
    )
    blank_what_needs_scores(platform, pair)
    if pair.role == "labelled":
        platform.fix = refit.remedy if refit else Remedy(reason=str(pair.platform.refit))
        platform.ready = all(
            platform.axes[a.name].passed is not False for a in assessed if a.counts_for_ready
        )
    worse = {c.slice for c in platform.checks if c.against != "rest" and c.status == "fail"}
    for each in platform.slices:
        each.regressed = (each.column, each.value) in worse
    held = [each for each in failures if each.axis not in answered]
    platform.advice = _advice(own, gated, tonight, refit, held)
    return platform


def _advice(
    own: Pair, gated: Pair, tonight: Assessed, refit: Trial | None, held: Sequence[OpenFailure]
) -> Advice:
    """Return what to do about a platform. `gated` is `own` with any gates that need no labels."""
    by_own_gates, status = judge_gates(own, tonight), judge_gates(gated, tonight).status
    if held and status != "fail":
        return advice_on(held, has_passed=own.role == "labelled" and by_own_gates.status == "pass")
    for axis, advice in ((axis, found.advice) for axis, found in tonight.items() if found.advice):
        asks_for_labels = status != by_own_gates.status and advice.action == "label"
        if own.role == "monitored" or own.gates == [axis.name] or asks_for_labels:
            return advice
    return advise(gated, tonight, by_own_gates, refit)


def _verdict(pair: Pair, axis: Axis, found: Assessment) -> Verdict:
    judgement, settings = judge_axis(pair, found), pair.settings
    verdict = Verdict(status=judgement.status, is_gate=axis.name in pair.gates, value=found.value)
    verdict.passed, verdict.notes = found.passed, list(found.notes)
    verdict.checks = [check for check in found.checks if not check.is_silent]
    if judgement.status == "not_evaluated":
        verdict.notes.insert(0, f"Not evaluated: {found.why_not_evaluated}.")
    if pair.role == "monitored" and axis.needs_labels:
        return verdict
    verdict.threshold = getattr(settings, axis.limits[0])
    chosen = [key for key in axis.limits if settings.is_chosen(key)]
    sources = [f"{key} was set by the user" for key in chosen]
    verdict.source = "; ".join(sources if axis.limits[0] in chosen else [axis.source, *sources])
    if judgement.rows_needed and axis.needs_labels:
        here = judgement.rows_needed[0]
        verdict.rows_needed = round_up(here) if here > pair.platform.n else pair.platform.n
        if (there := judgement.rows_needed[1]) > pair.reference.n:
            verdict.notes.append(f"The reference would need about {round_up(there):,} in all.")
    return verdict


def _unnamed_positive(platforms: Mapping[str, Evidence], rules: Rules) -> Iterator[Notice]:
    """Yield a warning if the run needed a positive class, and none was named or obvious."""
    if rules.settings.positive is not None:
        return
    summaries = [each.summary for each in platforms.values() if each.summary]
    is_used = {
        "threshold": len(rules.classes) == 2 and any(s.threshold is not None for s in summaries),
        "a single column of scores": any(each.from_one_column for each in summaries),
    }
    if uses := [use for use in is_used if is_used[use]]:
        yield Notice(
            kind="unnamed_positive",
            message=f"The second class, {rules.classes[1]}, was taken as the class of "
            f"{' and '.join(uses)}. Set positive to confirm or change that.",
        )
    if rules.settings.fpr_max is not None:
        remedy = "audit two classes" if rules.classes[2:] else "set positive to the class to find"
        message = f"To get the threshold that keeps to fpr_max, {remedy}."
        yield Notice(kind="unnamed_positive", message=message)

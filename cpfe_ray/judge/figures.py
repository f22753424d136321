"""Turns a platform's own figures, which no axis adds, into the fields that a report stores."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cpfe_ray.errors import listed, texts_of
from cpfe_ray.judge.checks import estimate, round_up
from cpfe_ray.judge.pair import Pair
from cpfe_ray.runs import platform as stored
from cpfe_ray.runs.platform import Platform, ZTest
from cpfe_ray.runs.verdicts import Estimate
from cpfe_ray.stats.compared_rates import ComparedRate
from cpfe_ray.stats.intervals import Interval, folded
from cpfe_ray.stats.rates import (
    F1,
    FALSE_POSITIVES,
    PRECISION,
    PREDICTED,
    RECALL,
    Rate,
    disparate_impact,
)
from cpfe_ray.stats.summary import NO_SCORES, Summary
from cpfe_ray.stats.thresholds import Uncertified
from cpfe_ray.stats.tokens import ClassTokens, permutation_p
from cpfe_ray.stats.traffic import Traffic
from cpfe_ray.stats.weak_spots import WeakSpots

_NO_EXAMPLES = "the class has no examples"
_ONE_CLASS = "all rows have one true class, so there is nothing to rank"


def impact_estimate(rate: ComparedRate | None, z: float, n: int) -> Estimate:
    if rate is None or (value := disparate_impact(*rate.values)) is None:
        return estimate("the class is predicted on neither side", n)
    log = folded(rate.log_ratio(z))
    return estimate(Interval(value, math.exp(-log.high), math.exp(-log.low)), n)


def distance_estimate(ours: Traffic, theirs: Traffic, z: float) -> Estimate:
    """Return the distance between two sides' scores, unless one has none."""
    has_scores = ours.has_scores and theirs.has_scores
    return estimate(ours.distance(theirs, z) if has_scores else f"one side {NO_SCORES}", ours.n)


def without_labels(ours: Traffic, reference: Traffic, z: float) -> dict[str, Any]:
    """Return how the traffic of a platform without labels differs from the reference's."""
    rates = (ComparedRate(ours.share(i), reference.share(i)) for i in range(len(ours.shares)))
    return {
        "estimates": {"distance_from_reference": distance_estimate(ours, reference, z)},
        "by_class": {"disparate_impact": [impact_estimate(each, z, ours.n) for each in rates]},
    }


def with_labels(pair: Pair, is_in_doubt: bool) -> dict[str, Any]:
    """Return all that a platform's labelled rows show by themselves."""
    summary, evidence, bins = pair.platform, pair.evidence, pair.platform.calibration
    sums = zip(bins.rows.tolist(), bins.confidence.tolist(), bins.correct.tolist(), strict=True)
    sampling, n_own = summary.sampling, len(pair.classes) - summary.has_new_class
    scaled = summary.recalibration
    absent = [pair.classes[i] for i in pair.absent if i < n_own and not pair.has_many_classes]
    return {
        "n": summary.n,
        "estimates": _headline(summary, pair.classes, pair.z),
        "by_class": _by_class(summary, pair.z),
        "absent_classes": absent,
        "confusion": summary.rates.confusion.tolist(),
        "reliability": [
            stored.ReliabilityBin(n=round(rows), confidence=sure / rows, accuracy=right / rows)
            for rows, sure, right in sums
            if rows and summary.has_scores
        ],
        "recalibration": stored.Recalibration.model_validate(scaled, from_attributes=True),
        "roc_curve": summary.curve,
        "slices": [each.figures for each in pair.slices],
        "weak_spots": evidence.weak_spots and _weak_spots(evidence.weak_spots, pair.classes),
        "attribution": [_attribution(each, pair) for each in evidence.tokens or ()] or None,
        "sampling": sampling and stored.Sampling.model_validate(sampling, from_attributes=True),
        "policy": _policy(pair, is_in_doubt),
    }


def _headline(summary: Summary, classes: Sequence[str], z: float) -> dict[str, Estimate]:
    ranked, n = summary.aucs.classes, summary.n
    macro_auc = estimate(summary.macro_auc().interval(z) if len(ranked) else _ONE_CLASS, n)
    if len(ranked) and summary.groups != 1:
        macro_auc.se = float(summary.aucs.error(ranked))
    if 0 < len(ranked) < len(classes):
        covered = listed(classes[index] for index in ranked)
        macro_auc.reason = f"covers only the classes with examples: {covered}"
    found = {
        "macro_auc": macro_auc,
        "macro_f1": estimate(summary.rates.macro_f1().interval(z), n),
        "accuracy": estimate(summary.rates.accuracy.interval(z), n),
        "ece": estimate(summary.calibration.interval(z), n),
    }
    if summary.fallback_share is not None:
        found["fallback_share"] = Estimate(value=summary.fallback_share, n=n)
    return found


def _by_class(summary: Summary, z: float) -> dict[str, list[Estimate]]:
    def rates(rate: Rate, rows: np.ndarray, why_undefined: str) -> list[Estimate]:
        found = zip(summary.rates.by_class(rate), rows.tolist(), strict=True)
        return [estimate(each.interval(z) if each else why_undefined, n) for each, n in found]

    sizes, n = summary.class_sizes, summary.n
    return {
        "recall": rates(RECALL, sizes, _NO_EXAMPLES),
        "precision": rates(PRECISION, summary.predicted_sizes, "the class is never predicted"),
        "fpr": rates(FALSE_POSITIVES, n - sizes, "there is no row of another class"),
        "f1": rates(F1, sizes, "the class is neither present nor predicted"),
        "auc": [
            estimate(summary.macro_auc(np.array([index])).interval(z), size)
            if 0 < size < n
            else estimate(_ONE_CLASS if size else _NO_EXAMPLES, size)
            for index, size in enumerate(sizes.tolist())
        ],
    }


def _policy(pair: Pair, is_in_doubt: bool) -> stored.Policy | None:
    """Return the platform's certified threshold or why it has none, if `fpr_max` asks for one."""
    if (found := pair.platform.policy) is None or pair.positive is None:
        return None
    if not pair.platform.has_scores:
        return stored.Policy(reason=f"it {NO_SCORES}")
    if is_in_doubt:
        return stored.Policy(reason="its input is in doubt, as its warnings explain")
    if isinstance(found, Uncertified):
        rows = None if found.rows_needed is None else round_up(found.rows_needed)
        reason = found.reason.format(negatives=texts_of(pair.classes[1 - pair.positive]))
        return stored.Policy(reason=reason, rows_needed=rows)
    recall, precision, fpr, flagged = (
        found.rates.by_class(rate)[pair.positive]
        for rate in (RECALL, PRECISION, FALSE_POSITIVES, PREDICTED)
    )
    finds = estimate(recall.interval(pair.z) if recall else _NO_EXAMPLES)
    return stored.Policy(
        threshold=found.threshold,
        recall=finds,
        fpr=fpr.value if fpr else None,
        precision=precision.value if precision else None,
        flagged_share=flagged.value if flagged else None,
        review_from=found.review_from,
        recall_with_review=found.recall_with_review,
        reason=finds.reason or (None if precision else "it flags none of the labelled texts"),
    )


def _attribution(tokens: ClassTokens, pair: Pair) -> stored.ClassAttribution:
    result = stored.ClassAttribution(n_texts=tokens.n_texts, top_tokens=tokens.top_tokens)
    if tokens.jaccard is not None and tokens.resplit_jaccards is not None:
        result.jaccard = tokens.jaccard
        result.baseline = float(tokens.resplit_jaccards.mean())
        result.p_value = permutation_p(tokens.jaccard, tokens.resplit_jaccards)
    elif pair.role != "reference":
        result.reason = "one side has no scored tokens for this class"
    return result


def _weak_spots(search: WeakSpots, classes: Sequence[str]) -> stored.WeakSpots:
    spots = (
        vars(s) | s.feature._asdict() | {"label": classes[s.class_index]} for s in search.found
    )
    return stored.WeakSpots(rows=search.rows, found=[stored.WeakSpot(**spot) for spot in spots])


def blank_what_needs_scores(platform: Platform, pair: Pair) -> None:
    """Make null each figure that needs scores, as answers were counted as scores of 0 and 1."""
    if pair.role == "labelled" and not all(side.has_scores for side in pair.sides):
        platform.estimates["delta_auc_pct"] = Estimate(n=platform.n, reason=pair.why_no_scores)
        platform.significance = ZTest(n_boot=pair.settings.n_boot, reason=pair.why_no_scores)
        _blank_verdict(platform, "discrimination")
    if pair.role == "monitored" or pair.platform.has_scores:
        return
    reason = f"the platform {NO_SCORES}"
    platform.estimates |= dict.fromkeys(("macro_auc", "ece"), Estimate(n=platform.n, reason=reason))
    platform.by_class["auc"] = [Estimate(n=e.n, reason=reason) for e in platform.by_class["auc"]]
    _blank_verdict(platform, "calibration")
    for part in platform.slices:
        part.macro_auc, part.ece, part.reason = None, None, reason
        for each in part.classes:
            each.auc = each.bpsn_auc = each.bnsp_auc = None
            each.reason = "; ".join(filter(None, [each.reason, reason]))


def _blank_verdict(platform: Platform, axis: str) -> None:
    if verdict := platform.axes.get(axis):
        verdict.value = verdict.passed = None

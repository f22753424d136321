"""Axis 6, where there is a baseline: is the model worse than that one, on the same platform?"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cpfe_ray.axes import unpaired
from cpfe_ray.axes.axis import Assessment, Axis
from cpfe_ray.axes.checks import (
    Check,
    Doubt,
    Todo,
    held,
    too_few_examples,
    too_few_groups,
    undefined,
)
from cpfe_ray.axes.pair import Pair
from cpfe_ray.axes.regression_findings import against_baseline, broken_and_fixed
from cpfe_ray.axes.unpaired import Measures
from cpfe_ray.axes.verdict import judge, not_evaluated
from cpfe_ray.baseline.comparison import Absent, Paired, Unpaired
from cpfe_ray.config import Settings
from cpfe_ray.errors import counted
from cpfe_ray.result.schema import MEASURES, Comparison, Delta, Document, Versus
from cpfe_ray.stats.intervals import Interval
from cpfe_ray.stats.summary import common_classes, has_sound_auc_error
from cpfe_ray.storage.runs import run_time

_JUDGED = {"macro_auc": "macro AUC", "macro_f1": "macro F1"}
_MATCHED_BY = {"id": "id", "text_hash": "text", "position": "position"}
_RENAME = "Give it the name that it has in the baseline, or audit that model on it too."
_KEEP, _GO_BACK = "Keep the baseline's model.", "Go back to the model of the anchor's run."
_ACCEPT = "To accept the change, run once with this run's folder as baseline."


class Regression(Axis):
    name = "regression"
    limits = ("regression_margin",)
    counts_for_ready = False
    judges_reference = True
    outside, inside = "worse", "no worse"

    def lacks(self, settings: Settings) -> str | None:
        return None if settings.baseline else "it needs a baseline"

    def checks(self, classes: Sequence[str], settings: Settings) -> list[str]:
        return list(_JUDGED)

    def assess(self, pair: Pair) -> Assessment:
        margin, met = pair.settings.regression_margin, pair.versus
        source = pair.source("regression_margin", "illustrative")
        if met is None:
            verdict = not_evaluated("this run is the baseline's first", margin, source)
            return Assessment(verdict, is_waived=True)
        if isinstance(met, Absent):
            why = "the baseline has no platform of this name"
            check = undefined("the comparison", why, Todo("check", _RENAME))
            return Assessment(not_evaluated(why, margin, source), [check])
        assessed = _assess(pair, met)
        if pair.anchor is None:
            return assessed
        by_anchor = assessed if pair.anchor is met else _assess(pair, pair.anchor)
        if by_anchor.verdict.status == "fail" and assessed.verdict.status != "fail":
            changes = {"status": "fail", "reason": by_anchor.verdict.reason}
            versus = assessed.own["versus"].model_copy(
                update=changes | {"anchor": by_anchor.own["versus"]}
            )
            return replace(by_anchor, own={"versus": versus})
        return replace(assessed, own={**assessed.own, "is_new_anchor": _beats(pair, pair.anchor)})

    def findings(self, document: Document) -> list[str]:
        return against_baseline(document)

    def rules(self, threshold: float, settings: Mapping[str, Any]) -> list[str]:
        return [f"macro AUC and macro F1 drop by at most {threshold:g} from the baseline's"]

    def figure(self, value: float, comparison: Comparison) -> str:
        return f"at worst {0.0 - value:+.3f}"


def _assess(pair: Pair, met: Paired | Unpaired) -> Assessment:
    margin, measures = pair.settings.regression_margin, _measures(pair, met)
    deltas = {name: _delta(pair, met, name, measures.get(name)) for name in MEASURES}
    checks = _checks(pair, met, measures)
    changes = {name: d for name in _JUDGED if (d := deltas[name].delta) is not None}
    moved = " and ".join(f"{_JUDGED[name]} by {d:+.3f}" for name, d in changes.items())
    worst = min(changes.values(), default=None)
    no_auc = " One true class gives no AUC." if len(changes) < 2 else ""
    verdict = judge(
        pair,
        checks,
        passed=None if worst is None else worst >= -margin,
        value=None if worst is None else 0.0 - worst,
        threshold=margin,
        source=pair.source("regression_margin", "illustrative"),
        finding=f"It differs from {_earlier(pair, met)} in {moved or 'its true classes'}; "
        f"the limit is a drop of {margin:g}. {_basis(met)}{no_auc}",
    )
    versus = Versus(status=verdict.status, reason=verdict.reason, **deltas, **_counts(met))
    return Assessment(verdict, checks, own={"versus": versus})


def _measures(pair: Pair, met: Paired | Unpaired) -> Measures:
    if isinstance(met, Unpaired):
        return unpaired.differences(pair, met)
    return {name: each.interval for name, each in met.differences.items()}


def _beats(pair: Pair, met: Paired | Unpaired) -> bool:
    """Return whether macro F1 is above the earlier run's by its whole joint interval."""
    f1 = _measures(pair, met).get("macro_f1")
    return bool(f1 and f1(pair.joint_z).low > 0 and not _few_groups(pair, met))


def _earlier(pair: Pair, met: Paired | Unpaired) -> str:
    name = str(pair.settings.baseline)
    return f"{name}'s anchor of {run_time(met.anchor_run)}" if met.anchor_run else name


def _delta(
    pair: Pair, met: Paired | Unpaired, name: str, measure: Callable[[float], Interval] | None
) -> Delta:
    if measure is None:
        return Delta()
    delta, low, high, *_ = measure(pair.z)
    se = met.differences[name].se if isinstance(met, Paired) else (high - low) / (2 * pair.z)
    return Delta(delta=delta, se=se, low=low, high=high)


def _checks(pair: Pair, met: Paired | Unpaired, measures: Measures) -> list[Check]:
    if isinstance(met, Paired) and met.is_same:
        return [Check(True, is_certain=True)]
    few, checks = _few_examples(pair, met), _held(pair, met, measures)
    if (
        isinstance(met, Unpaired)
        and "macro_auc" in checks
        and not has_sound_auc_error(pair.platform.class_units, unpaired.earlier_sizes(met))
    ):
        checks["macro_auc"] = checks["macro_auc"].doubting(few)
    found = [check.doubting_a_pass(few) for check in checks.values()] or [Check(True, few)]
    if few and not any(check.has_failed for check in found):  # which a rare class could hide
        among_common = _held(pair, met, _among_common_classes(pair, met))
        found += [check for check in among_common.values() if check.has_failed]
    found = [check.doubting(_few_groups(pair, met)) for check in found]
    if isinstance(met, Paired):
        return found
    todo = Todo("check", met.remedy)  # more labels here would not narrow the baseline's half
    return [
        replace(c, doubts=[Doubt(d.text, math.inf, todo=todo) for d in c.doubts]) for c in found
    ]


def _held(pair: Pair, met: Paired | Unpaired, measures: Measures) -> dict[str, Check]:
    """Hold each judged measure to the margin. Every check's sentence names the largest drop."""
    margin, judged = pair.settings.regression_margin, [n for n in _JUDGED if n in measures]
    if not judged:
        return {}
    change, words = min((measures[name](pair.z).value, _JUDGED[name]) for name in judged)
    counts = f", with {broken_and_fixed(met.broken, met.fixed)}" if isinstance(met, Paired) else ""
    trouble = (
        f"It is {-100 * change:.1f} points below {_earlier(pair, met)} in {words} "
        f"(limit: {100 * margin:g}){counts}."
    )
    keep = Todo("keep", f"{_GO_BACK if met.anchor_run else _KEEP} {_ACCEPT}")
    checks = {
        name: held(
            pair, f"the change in {_JUDGED[name]}", measures[name], -margin, show="{:+.3f}".format
        )
        for name in judged
    }
    return {name: replace(check, trouble=trouble, todo=keep) for name, check in checks.items()}


def _among_common_classes(pair: Pair, met: Paired | Unpaired) -> Measures:
    if isinstance(met, Paired):
        return {name: each.interval for name, each in met.common.items()}
    common = common_classes(pair.platform.class_units, unpaired.earlier_sizes(met))
    return unpaired.differences_among(pair, met, common)


def _few_examples(pair: Pair, met: Paired | Unpaired) -> list[Doubt]:
    if isinstance(met, Paired):
        return too_few_examples(pair, "here", met.class_sizes, met.sampling)
    return [
        *too_few_examples(pair, "here", pair.platform.class_sizes, pair.platform.sampling),
        *too_few_examples(pair, "in the baseline", unpaired.earlier_sizes(met), None),
    ]


def _few_groups(pair: Pair, met: Paired | Unpaired) -> list[Doubt]:
    if isinstance(met, Paired):
        return too_few_groups(met.sampling.groups, "here")
    return too_few_groups(met.groups, "in the baseline")


def _basis(met: Paired | Unpaired) -> str:
    if isinstance(met, Unpaired):
        return f"The comparison is unpaired, as {met.why}; macro F1 is at the earlier label mix."
    rows = f"{counted(int(met.class_sizes.sum()), 'row')} matched by {_MATCHED_BY[met.matched_by]}"
    if met.is_same:
        return f"It gives the same scores on all {rows}."
    return f"Of {rows}, {met.broken:,} broke and {met.fixed:,} were fixed."


def _counts(met: Paired | Unpaired) -> dict[str, Any]:
    if isinstance(met, Unpaired):
        return {"paired": False, "n": 0, "unpaired_because": met.why, "anchor_run": met.anchor_run}
    keys = "matched_by", "fixed", "broken", "relabelled", "anchor_run"
    counts = {key: getattr(met, key) for key in keys}
    return {"paired": True, "n": int(met.class_sizes.sum()), **counts}

"""Axis 6, where there is a baseline: is the model worse than that one, on the same platform?"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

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
from cpfe_ray.axes.performance import headline
from cpfe_ray.axes.plain import some
from cpfe_ray.axes.verdict import judge, not_evaluated
from cpfe_ray.config import Settings
from cpfe_ray.errors import counted
from cpfe_ray.result.baseline import Absent, Paired, Unpaired
from cpfe_ray.result.schema import MEASURES, Comparison, Delta, Document, Platform, Versus
from cpfe_ray.stats import intervals
from cpfe_ray.stats.intervals import Interval

_JUDGED = {"macro_auc": "macro AUC", "macro_f1": "macro F1"}
_MATCHED_BY = {"id": "id", "text_hash": "text", "position": "position"}
_RENAME = "Give it the name that it has in the baseline, or audit that model on it too."
_ACCEPT = "To accept the change, run once with this run's folder as baseline."
_Measures = Mapping[str, Callable[[float], Interval]]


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
        if isinstance(met, Paired):
            measures: _Measures = {name: each.interval for name, each in met.differences.items()}
        else:
            measures = _unpaired(pair, met)
        deltas = {name: _delta(pair, met, name, measures.get(name)) for name in MEASURES}
        checks = _checks(pair, met, measures)
        changes = {name: d for name in _JUDGED if (d := deltas[name].delta) is not None}
        moved = " and ".join(f"{_JUDGED[name]} by {d:+.3f}" for name, d in changes.items())
        verdict = judge(
            pair,
            checks,
            passed=min(changes.values()) >= -margin,
            value=0.0 - min(changes.values()),
            threshold=margin,
            source=source,
            finding=f"It differs from {pair.settings.baseline} in {moved}; the limit is a drop of "
            f"{margin:g}. {_basis(met)}" + " One true class gives no AUC." * (len(changes) < 2),
        )
        versus = Versus(status=verdict.status, reason=verdict.reason, **deltas, **_counts(met))
        notices = met.notices if isinstance(met, Paired) else ()
        return Assessment(verdict, checks, own={"versus": versus}, notices=notices)

    def findings(self, document: Document) -> list[str]:
        compared = [(p, p.versus) for p in document.platforms if p.versus]
        baseline = document.settings["baseline"]
        if not compared:
            return [f"Nothing was compared: this run of {baseline} is the baseline for the next."]
        return [_answer(document, baseline), *_cautions(compared, baseline)]

    def rules(self, threshold: float, settings: Mapping[str, Any]) -> list[str]:
        return [f"macro AUC and macro F1 drop by at most {threshold:g} from the baseline's"]

    def figure(self, value: float, comparison: Comparison) -> str:
        return f"at worst {0.0 - value:+.3f}"


def _unpaired(pair: Pair, met: Unpaired) -> _Measures:
    """The two runs' own intervals, combined as those of independent samples."""

    def at(now: Interval, then: Interval, z: float) -> Interval:
        then = intervals.stretched(then, z / intervals.critical_value(met.alpha))
        return intervals.difference(intervals.stretched(now, z / pair.z), then)

    return {
        name: partial(at, now, Interval(*then))
        for name, now in headline(pair.platform, pair.z).items()
        if (then := met.performance.ends(name))
    }


def _delta(
    pair: Pair, met: Paired | Unpaired, name: str, measure: Callable[[float], Interval] | None
) -> Delta:
    if measure is None:
        return Delta()
    delta, low, high, *_ = measure(pair.z)
    se = met.differences[name].se if isinstance(met, Paired) else (high - low) / (2 * pair.z)
    return Delta(delta=delta, se=se, low=low, high=high)


def _checks(pair: Pair, met: Paired | Unpaired, measures: _Measures) -> list[Check]:
    if isinstance(met, Paired) and met.is_same:
        return [Check(True, is_certain=True)]
    baseline, margin = pair.settings.baseline, pair.settings.regression_margin
    checks = [
        held(pair, f"the change in {words}", measures[name], -margin, show="{:+.3f}".format)
        for name, words in _JUDGED.items()
        if name in measures
    ]
    change, words = min((measures[n](pair.z).value, _JUDGED[n]) for n in _JUDGED if n in measures)
    counts = f", with {_broken(met.broken, met.fixed)}" if isinstance(met, Paired) else ""
    trouble = (
        f"It is {-100 * change:.1f} points below {baseline} in {words} (limit: {100 * margin:g})"
        f"{counts}."
    )
    keep = Todo("keep", f"Keep the baseline's model. {_ACCEPT}")
    few = _few(pair, met)
    found = [replace(check.doubting(few), trouble=trouble, todo=keep) for check in checks]
    if isinstance(met, Paired):
        return found
    todo = Todo("check", met.remedy)  # more labels here would not narrow the baseline's half
    return [
        replace(c, doubts=[Doubt(d.text, math.inf, todo=todo) for d in c.doubts]) for c in found
    ]


def _few(pair: Pair, met: Paired | Unpaired) -> list[Doubt]:
    if isinstance(met, Paired):
        few = too_few_examples(pair, "here", met.class_sizes, met.sampling)
        return [*few, *too_few_groups(met.sampling.groups, "here")]
    theirs = np.array([each.n for each in met.performance.class_auc])[met.order]
    return [
        *too_few_examples(pair, "here", pair.platform.class_sizes, pair.platform.sampling),
        *too_few_examples(pair, "in the baseline", theirs, None),
        *too_few_groups(met.groups, "in the baseline"),
    ]


def _basis(met: Paired | Unpaired) -> str:
    if isinstance(met, Unpaired):
        return f"The comparison is unpaired, as {met.why}."
    rows = f"{counted(int(met.class_sizes.sum()), 'row')} matched by {_MATCHED_BY[met.matched_by]}"
    if met.is_same:
        return f"It gives the same scores on all {rows}."
    return f"Of {rows}, {met.broken:,} broke and {met.fixed:,} were fixed."


def _counts(met: Paired | Unpaired) -> dict[str, Any]:
    if isinstance(met, Unpaired):
        return {"paired": False, "n": 0, "unpaired_because": met.why}
    counts = {key: getattr(met, key) for key in ("matched_by", "fixed", "broken", "relabelled")}
    return {"paired": True, "n": int(met.class_sizes.sum()), **counts}


def _answer(document: Document, baseline: str) -> str:
    passing, worse, unsure, absent = (
        [p for p in document.platforms if (p.versus.status if p.versus else None) == status]
        for status in ("pass", "fail", "inconclusive", None)
    )
    clauses = []
    if passing:
        where = f"{len(passing):,} platforms" if passing[1:] else passing[0].name
        clauses.append(f"no worse on {where}")
    if worse:
        clauses.append(f"worse on {_with_counts(worse)}")
    if unsure:
        clauses.append(f"no verdict yet on {some([p.name for p in unsure])}")
    if names := [p.name for p in absent] + [each.name for each in document.failed]:
        clauses.append(f"not compared on {some(names)}")
    return f"Against {baseline}: {'; '.join(clauses)}."


def _with_counts(worse: Sequence[Platform]) -> str:
    found = [p.versus for p in worse if p.versus and p.versus.paired]
    broken, fixed = sum(each.broken or 0 for each in found), sum(each.fixed or 0 for each in found)
    counts = f": {_broken(broken, fixed)}" if len(found) == len(worse) else ""
    return some([p.name for p in worse]) + counts


def _broken(broken: int, fixed: int) -> str:
    return f"{counted(broken, 'text')} broken, {fixed:,} fixed"


def _cautions(compared: Sequence[tuple[Platform, Versus]], baseline: str) -> Iterator[str]:
    if unpaired := {p.name: why for p, v in compared if (why := v.unpaired_because)}:
        name, why = next(iter(unpaired.items()))
        example = f" (on {name})" * (len(set(unpaired.values())) > 1)
        yield (
            f"The comparison is unpaired on {some(list(unpaired))}, as {why}{example}. That needs "
            "more labels, and a difference may come from the rows and not the model."
        )
    if changed := {p.name: v.relabelled for p, v in compared if v.relabelled}:
        yield (
            f"{counted(sum(changed.values()), 'label')} changed since the baseline's run, on "
            f"{some(list(changed))}. Both models are judged on today's."
        )
    if left := {p.name: p.performance.n - v.n for p, v in compared if 0 < v.n < p.performance.n}:
        yield (
            f"The comparison leaves out {counted(sum(left.values()), 'row')} of "
            f"{some(list(left))} that the baseline lacks."
        )
    if {v.status for _, v in compared if v.paired} - {"pass"} == {"inconclusive"}:
        yield f"For a verdict, label more rows, and audit {baseline} on them as well as this model."

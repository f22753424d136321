"""Axis 3: is the change in AUC more than sampling noise? By default it is no gate."""

import math
from collections.abc import Mapping
from typing import Any

from scipy import special

from cpfe_ray.axes.axis import Assessment, Axis
from cpfe_ray.axes.checks import Check, few_examples
from cpfe_ray.axes.discrimination import shared_note, why_no_auc
from cpfe_ray.axes.pair import Pair
from cpfe_ray.axes.verdict import judge, not_evaluated
from cpfe_ray.config import Settings
from cpfe_ray.result.schema import Comparison, ZTest
from cpfe_ray.stats.aucs import ClassAucs


class Significance(Axis):
    name = "significance"
    counts_for_ready = False
    outside, inside = "a real drop", "no clear drop"

    def gates_by_default(self, settings: Settings) -> bool:
        return False

    def assess(self, pair: Pair) -> Assessment:
        return _assess(pair, _measure(pair))

    def rules(self, threshold: float, settings: Mapping[str, Any]) -> list[str]:
        return [f"no AUC drop is significant at {threshold:g}"]

    def figure(self, value: float, comparison: Comparison) -> str:
        return p_value(value)


def p_value(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def z_test(reference: ClassAucs, platform: ClassAucs, n_boot: int) -> ZTest:
    shared = reference.shared_with(platform)
    if not len(shared):
        return ZTest(n_boot=n_boot)
    a, b = reference.mean(shared), platform.mean(shared)
    se = math.hypot(reference.error(shared), platform.error(shared))
    result = ZTest(auc_a=a, auc_b=b, delta=a - b, se=se, n_boot=n_boot)
    if se == 0 and a != b:
        result.reason = "the AUCs differ but no resample varies, so there is no z test"
    else:
        result.z = (a - b) / se if se else 0.0
        # For Welch's test. A plain sample has infinite degrees of freedom, and adds nothing.
        doubt = sum(side.error(shared) ** 4 / side.freedom for side in (reference, platform))
        result.p_value = math.erfc(abs(result.z) / math.sqrt(2))
        if doubt:
            result.p_value = 2 * float(special.stdtr(se**4 / doubt, -abs(result.z)))
    return result


def _measure(pair: Pair) -> ZTest:
    result = z_test(pair.reference.aucs, pair.platform.aucs, pair.settings.n_boot)
    result.reason = result.reason or why_no_auc(pair) or shared_note(pair)
    if 1 in (pair.platform.groups, pair.reference.groups):
        result.se = result.z = result.p_value = None
        result.reason = "one side has a single group, so its error is unknown"
    if result.p_value is not None:
        result.p_adjusted = min(1.0, result.p_value * pair.n_compared)
        result.reject = result.p_adjusted <= pair.settings.alpha
    return result


def _assess(pair: Pair, result: ZTest) -> Assessment:
    alpha, measurements = pair.settings.alpha, {"significance": result}
    source = pair.source("alpha", "alpha") + f", Bonferroni over {pair.n_compared:,} compared"
    if result.p_adjusted is None or result.delta is None:
        return Assessment(not_evaluated(str(result.reason), alpha, source), [], measurements)
    dropped = result.delta > 0
    p = "p < 0.0001" if result.p_adjusted < 1e-4 else f"p = {result.p_adjusted:.2g}"
    check = Check(not (result.reject and dropped), few_examples(pair))
    if check.doubts and not check.inside:
        among_common = _measure(pair.without_rare_aucs())
        check = Check(False) if among_common.reject and (among_common.delta or 0) > 0 else check
    if Significance.name in (pair.settings.gates or ()):  # or any slight drop would be news
        check = check.meaning("It tells the classes apart less well, by more than chance.")
    verdict = judge(
        pair,
        [check],
        passed=check.inside,
        value=result.p_adjusted,
        threshold=alpha,
        source=source,
        finding=f"The AUC {'drop' if dropped else 'rise'} of {abs(result.delta):.3f} is "
        f"{'' if result.reject else 'not '}significant (adjusted {p}).",
    )
    return Assessment(verdict, [check], measurements)

"""Axis 3: is the change in AUC more than sampling noise? By default it is no gate."""

import math

from scipy import special

from cpfe_ray.judge.checks import few_examples
from cpfe_ray.judge.pair import Assessment, Axis, Pair
from cpfe_ray.runs.platform import ZTest
from cpfe_ray.runs.verdicts import Check, Doubt, Estimate
from cpfe_ray.stats.aucs import ClassAucs


class Significance(Axis):
    name = "significance"
    limits = ("alpha",)
    source = "alpha, with Bonferroni's correction for the platforms"
    counts_for_ready = is_default_gate = False
    is_a_fault = False  # with many rows, any slight drop is significant

    def assess(self, pair: Pair) -> Assessment:
        test, few = _adjusted_test(pair), few_examples(pair)
        if pair.why_no_scores or test.p_adjusted is None:
            why = pair.why_no_scores or test.reason
            return Assessment(fields={"significance": test}, why_not_evaluated=why)
        check = Check(
            measure="p_adjusted",
            inside=not _is_real_drop(test),
            estimate=Estimate(value=test.p_adjusted),
            limit=pair.settings.alpha,
            figures=(test.auc_b or 0, test.auc_a or 0),
            remark=f"which is {'a' if test.reject else 'no'} significant change",
        )
        if pair.has_many_classes and not check.inside:
            few = [Doubt(cause="the classes with enough examples do not show that drop")]
        # A rare class casts no doubt on a drop that the other classes show by themselves.
        if few and (check.inside or not _is_real_drop(_adjusted_test(pair.without_rare_aucs()))):
            check = check.doubting(few)
        return Assessment([check], test.p_adjusted, check.inside, fields={"significance": test})


def z_test(reference: ClassAucs, platform: ClassAucs, n_boot: int) -> ZTest:
    """Test whether two independent samples' macro AUCs differ, over the classes that both have."""
    shared = reference.shared_with(platform)
    if not len(shared):
        return ZTest(n_boot=n_boot)
    a, b = reference.mean(shared), platform.mean(shared)
    se = math.hypot(reference.error(shared), platform.error(shared))
    result = ZTest(auc_a=a, auc_b=b, delta=a - b, se=se, n_boot=n_boot)
    if se == 0 and a != b:
        result.reason = "the AUCs differ but no resample varies, so there is no z test"
        return result
    result.z = (a - b) / se if se else 0.0
    result.p_value = math.erfc(abs(result.z) / math.sqrt(2))
    # With a design it is Welch's test. A bootstrap's degrees of freedom are infinite.
    if terms := sum(side.error(shared) ** 4 / side.freedom for side in (reference, platform)):
        result.p_value = 2 * float(special.stdtr(se**4 / terms, -abs(result.z)))
    return result


def _adjusted_test(pair: Pair) -> ZTest:
    """Return the pair's z test, with its p value corrected for the number of platforms."""
    result = z_test(pair.reference.aucs, pair.platform.aucs, pair.settings.n_boot)
    result.reason = result.reason or pair.why_no_auc or pair.auc_caveat
    if 1 in (pair.platform.groups, pair.reference.groups):
        result.se = result.z = result.p_value = None
        result.reason = "one side has a single group, so its error is unknown"
    if result.p_value is not None:
        result.p_adjusted = min(1.0, result.p_value * pair.n_compared)
        result.reject = result.p_adjusted <= pair.settings.alpha
    return result


def _is_real_drop(test: ZTest) -> bool:
    return bool(test.reject and (test.delta or 0) > 0)

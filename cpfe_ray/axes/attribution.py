"""Axis 5: does the model lean on the same tokens as on the reference?"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cpfe_ray.axes.axis import Assessment, Axis
from cpfe_ray.axes.checks import Check, Doubt, Todo, few_examples
from cpfe_ray.axes.pair import Pair
from cpfe_ray.axes.verdict import judge, not_evaluated
from cpfe_ray.config import Settings
from cpfe_ray.result.schema import ClassAttribution, Comparison
from cpfe_ray.stats.summary import MIN_CLASS_EXAMPLES
from cpfe_ray.stats.tokens import SPLITS, ClassTokens, permutation_p

NEEDS = "it needs a model with gradients, texts and attribution.enabled"
_NO_DESIGN = " It takes the labelled texts as they are, without weights or groups."
_MORE_TEXTS = Todo("label", "Label more texts, or raise attribution.max_texts, to compare words.")


class Attribution(Axis):
    name = "attribution"
    limits = ("jaccard_min",)
    outside, inside = "other words matter", "similar words"

    def gates_by_default(self, settings: Settings) -> bool:
        return "jaccard_min" in settings.model_fields_set

    def assess(self, pair: Pair) -> Assessment:
        return _assess(pair)

    def rules(self, threshold: float, settings: Mapping[str, Any]) -> list[str]:
        return [f"the top tokens' mean Jaccard overlap is at least {threshold:g}"]

    def figure(self, value: float, comparison: Comparison) -> str:
        return f"Jaccard {value:.2f}"


def class_attribution(tokens: ClassTokens, is_reference: bool) -> ClassAttribution:
    result = ClassAttribution(n_texts=tokens.n_texts, top_tokens=tokens.top_tokens)
    if tokens.jaccard is not None and tokens.resplit_jaccards is not None:
        result.jaccard = tokens.jaccard
        result.baseline = float(tokens.resplit_jaccards.mean())
        result.p_value = permutation_p(tokens.jaccard, tokens.resplit_jaccards)
    elif not is_reference:
        result.reason = "one side has no scored tokens for this class"
    return result


def _assess(pair: Pair) -> Assessment:
    limit, tokens = pair.settings.jaccard_min, pair.tokens
    source = pair.source("jaccard_min", "the study's reference band")
    if tokens is None:
        return Assessment(not_evaluated(NEEDS, limit, source))
    jaccards = [each.jaccard for each in tokens if each.jaccard is not None]
    if not jaccards:
        return Assessment(not_evaluated("no class has scored tokens on both sides", limit, source))
    overlap = float(np.mean(jaccards))
    resplit = np.mean([t.resplit_jaccards for t in tokens if t.resplit_jaccards is not None], 0)
    few = few_examples(pair)
    if not few and min(each.n_texts for each in tokens) < MIN_CLASS_EXAMPLES:
        few.append(Doubt(f"attribution.max_texts is below {MIN_CLASS_EXAMPLES}", todo=_MORE_TEXTS))
    if missing := pair.names(c for c, each in enumerate(tokens) if each.jaccard is None):
        few.append(Doubt(f"there is no overlap to measure for {missing}", todo=_MORE_TEXTS))
    doubts, p = [], permutation_p(overlap, resplit)
    # However many platforms there are, an overlap below every re-split counts as distinct.
    if overlap < limit and p > max(pair.settings.alpha / pair.n_compared, 1 / (1 + SPLITS)):
        text = f"so low an overlap is not distinguishable from that baseline (p = {p:.2g})"
        doubts.append(Doubt(f"{text}, which more texts would raise", todo=_MORE_TEXTS))
    check = Check(overlap >= limit, doubts, "Other words matter here.").doubting_a_pass(few)
    verdict = judge(
        pair,
        [check],
        passed=check.inside,
        value=overlap,
        threshold=limit,
        source=source,
        finding=f"The top tokens overlap by {overlap:.2f} (mean Jaccard), which should be at least "
        f"{limit:g}; with no platform effect the baseline is {resplit.mean():.2f}."
        + _NO_DESIGN
        * any(side.sampling is not None for side in (pair.platform, pair.reference)),
    )
    return Assessment(verdict, [check])

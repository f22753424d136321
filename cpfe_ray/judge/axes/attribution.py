"""Axis 5: does the model lean on the same tokens as on the reference?"""

from collections.abc import Sequence

import numpy as np

from cpfe_ray.config import Settings
from cpfe_ray.judge.checks import few_examples
from cpfe_ray.judge.pair import Assessment, Axis, Pair
from cpfe_ray.limits import MIN_CLASS_EXAMPLES
from cpfe_ray.runs.verdicts import Check, Doubt, Estimate
from cpfe_ray.stats.tokens import SPLITS, ClassTokens, permutation_p

NEEDS_SALIENCY = "it needs a model with gradients, texts and attribution.enabled"
_AS_THEY_ARE = "It takes the labelled texts as they are, without weights or groups."


class Attribution(Axis):
    name = "attribution"
    limits = ("jaccard_min",)
    source = "the study's reference band"
    is_a_fault = False  # other subjects always have other words

    def gates_by_default(self, settings: Settings) -> bool:
        return "jaccard_min" in settings.model_fields_set

    def assess(self, pair: Pair) -> Assessment:
        if (tokens := pair.evidence.tokens) is None:
            return Assessment(why_not_evaluated=NEEDS_SALIENCY)
        if not (jaccards := [each.jaccard for each in tokens if each.jaccard is not None]):
            return Assessment(why_not_evaluated="no class has scored tokens on both sides")
        overlap = float(np.mean(jaccards))
        check = _check(pair, tokens, overlap)
        notes = [_AS_THEY_ARE] if any(side.sampling for side in pair.sides) else []
        return Assessment([check], overlap, check.inside, notes=notes)


def _check(pair: Pair, tokens: Sequence[ClassTokens], overlap: float) -> Check:
    """Check the mean overlap of top tokens. A low one is unsettled if chance could explain it."""
    limit, few = pair.settings.jaccard_min, few_examples(pair)
    judged = pair.judged_classes.tolist()
    if not few and any(tokens[index].n_texts < MIN_CLASS_EXAMPLES for index in judged):
        few.append(_few_texts(f"attribution.max_texts is below {MIN_CLASS_EXAMPLES}"))
    if missing := [index for index in judged if tokens[index].jaccard is None]:
        few.append(_few_texts(f"there is no overlap to measure for {pair.names(missing)}"))
    resplit = np.mean([t.resplit_jaccards for t in tokens if t.resplit_jaccards is not None], 0)
    check = Check(measure="jaccard", inside=overlap >= limit, estimate=Estimate(value=overlap))
    check.limit, check.remark = limit, f"where chance alone gives {resplit.mean():.2f}"
    p_value = permutation_p(overlap, resplit)
    # However many platforms there are, an overlap below every re-split counts as distinct.
    if not check.inside and p_value > max(pair.settings.alpha / pair.n_compared, 1 / (1 + SPLITS)):
        cause = f"so low an overlap is not distinguishable from chance (p = {p_value:.2g})"
        check = check.doubting([_few_texts(cause)])
    return check.doubting_a_pass(few)


def _few_texts(cause: str) -> Doubt:
    fix = "Label more texts, or raise attribution.max_texts, to compare words."
    return Doubt(cause=cause, action="label", fix=fix)

"""Axis 5: does the model lean on the same tokens as on the reference?"""

from collections.abc import Sequence

import numpy as np

from cpfe_ray.config import Settings
from cpfe_ray.judge.axis import Assessment, Axis
from cpfe_ray.judge.check import Check
from cpfe_ray.judge.doubts import FewTexts, NoOverlap, OverlapByChance, few_examples
from cpfe_ray.judge.pair import Pair
from cpfe_ray.stats.summary import MIN_CLASS_EXAMPLES
from cpfe_ray.stats.tokens import SPLITS, ClassTokens, permutation_p

NEEDS_SALIENCY = "it needs a model with gradients, texts and attribution.enabled"


class Attribution(Axis):
    name = "attribution"
    limits = ("jaccard_min",)

    def gates_by_default(self, settings: Settings) -> bool:
        return "jaccard_min" in settings.model_fields_set

    def assess(self, pair: Pair) -> Assessment:
        limit, tokens = pair.settings.jaccard_min, pair.tokens
        if tokens is None:
            return Assessment([], limit, why_not_evaluated=NEEDS_SALIENCY)
        jaccards = [each.jaccard for each in tokens if each.jaccard is not None]
        if not jaccards:
            why = "no class has scored tokens on both sides"
            return Assessment([], limit, why_not_evaluated=why)
        overlap = float(np.mean(jaccards))
        check = _check(pair, tokens, overlap)
        return Assessment([check], limit, overlap, check.inside)


def _check(pair: Pair, tokens: Sequence[ClassTokens], overlap: float) -> Check:
    """Check the mean overlap of top tokens. A low one is unsettled if chance could explain it."""
    limit, few = pair.settings.jaccard_min, few_examples(pair)
    if not few and min(each.n_texts for each in tokens) < MIN_CLASS_EXAMPLES:
        few.append(FewTexts(remedy="label"))
    if missing := [index for index, each in enumerate(tokens) if each.jaccard is None]:
        few.append(NoOverlap(missing, remedy="label"))
    resplit = np.mean([t.resplit_jaccards for t in tokens if t.resplit_jaccards is not None], 0)
    check = Check("overlap", overlap >= limit, lower=limit, figures=(overlap, resplit.mean()))
    p_value = permutation_p(overlap, resplit)
    # However many platforms there are, an overlap below every re-split counts as distinct.
    if not check.inside and p_value > max(pair.settings.alpha / pair.n_compared, 1 / (1 + SPLITS)):
        check = check.doubting([OverlapByChance(p_value, remedy="label")])
    return check.doubting_a_pass(few)

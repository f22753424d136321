"""Sentences for a reader who knows no statistics, each with the reference's figure beside it."""

from collections.abc import Sequence

import numpy as np

from cpfe_ray.axes.pair import Pair
from cpfe_ray.errors import counted
from cpfe_ray.stats.rates import PRECISION, RECALL
from cpfe_ray.stats.summary import Summary

_NAMED = 4


def percent(share: float) -> str:
    """Never 0% or 100% unless it is."""
    if share in (0, 1) or 0.01 <= share <= 0.99:
        return f"{share:.0%}"
    return f"{min(max(share, 0.001), 0.999):.1%}"


def some(names: Sequence[str], joiner: str = "and") -> str:
    """Platforms: a few by name, and more by their number."""
    if len(names) > _NAMED:
        return counted(len(names), "platform")
    return f"{', '.join(names[:-1])} {joiner} {names[-1]}" if names[1:] else names[0]


def beside(pair: Pair, figure: str) -> str:
    return f"({pair.reference_name}: {figure})"


def texts_of(name: str) -> str:
    return f"class {name} texts" if name.isdecimal() else f"{name} texts"


def recall(summary: Summary, index: int) -> float:
    return summary.rates.value(RECALL, index)


def precision(summary: Summary, index: int) -> float:
    return summary.rates.value(PRECISION, index)


def finds(pair: Pair, index: int) -> str:
    here, there = (percent(recall(side, index)) for side in (pair.platform, pair.reference))
    return f"It finds {here} of {texts_of(pair.classes[index])} {beside(pair, there)}."


def is_trusted(pair: Pair, index: int) -> str:
    here, there = (percent(precision(side, index)) for side in (pair.platform, pair.reference))
    name = pair.classes[index]
    return f"When it answers {name}, it is right {here} of the time {beside(pair, there)}."


def worst_class(pair: Pair, by_precision_too: bool) -> str:
    """Describe the class that loses most, among those with enough examples if there are any."""
    shared = pair.common_classes
    if not len(shared):
        shared = np.flatnonzero((pair.platform.class_sizes > 0) & (pair.reference.class_sizes > 0))
    kinds = [(recall, finds), (precision, is_trusted)] if by_precision_too else [(recall, finds)]
    losses = [
        (measure(pair.reference, index) - measure(pair.platform, index), sentence, index)
        for measure, sentence in kinds
        for index in shared.tolist()
    ]
    _, sentence, index = max(losses, key=lambda loss: loss[0])
    return sentence(pair, index)


def with_limit(sentence: str, limit: str) -> str:
    """Adds to the bracket that ends a sentence."""
    return f"{sentence.removesuffix(').')}; limit: {limit})."

"""The part of discrimination that goes by class: the user's floors on recall and precision."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from cpfe_ray.axes import plain
from cpfe_ray.axes.checks import Check, Todo, few_examples, held, undefined
from cpfe_ray.axes.pair import Pair
from cpfe_ray.axes.verdict import LARGE_GAP
from cpfe_ray.config import Settings
from cpfe_ray.errors import listed
from cpfe_ray.stats import intervals
from cpfe_ray.stats.rates import PRECISION, RECALL

_KINDS = {"recall": RECALL, "precision": PRECISION}


def names(classes: Sequence[str], settings: Settings) -> list[str]:
    return [f"{kind} of {classes[index]}" for kind, index, _ in _limits(classes, settings)]


def rules(settings: Mapping[str, Any]) -> Iterator[str]:
    for kind in _KINDS:
        limit = settings[f"{kind}_min"]
        if isinstance(limit, dict):
            yield f"{kind} is at least " + listed(f"{v:g} for {name}" for name, v in limit.items())
        elif limit is not None:
            yield f"every class's {kind} is at least {limit:g}"


def findings(pair: Pair) -> list[tuple[Check, str]]:
    return [_finding(pair, *each) for each in _limits(pair.classes, pair.settings)]


def lost_precision(pair: Pair) -> list[str]:
    """A class that is rarer here loses precision through no fault of the model."""
    sides = pair.platform, pair.reference
    here, there = (side.rates.by_class(PRECISION, pair.joint_z) for side in sides)
    shares = [side.rates.mix for side in sides]
    losses = [
        (ours.value - theirs.value, index)
        for index, (ours, theirs) in enumerate(zip(here, there, strict=True))
        if ours and theirs and intervals.difference(ours, theirs).high < -LARGE_GAP
        if 0 < shares[0][index] < (1 - LARGE_GAP) * shares[1][index]
    ]
    return [
        sentence
        for _, index in sorted(losses)[:1]
        for sentence in (
            plain.is_trusted(pair, index),
            f"That class is rarer here: {plain.percent(shares[0][index])} of texts "
            f"{plain.beside(pair, plain.percent(shares[1][index]))}.",
        )
    ]


def _limits(classes: Sequence[str], settings: Settings) -> Iterator[tuple[str, int, float]]:
    for kind in _KINDS:
        given = getattr(settings, f"{kind}_min")
        for index, name in enumerate(classes):
            if (limit := given.get(name) if isinstance(given, dict) else given) is not None:
                yield kind, index, limit


def _finding(pair: Pair, kind: str, index: int, limit: float) -> tuple[Check, str]:
    name, is_recall = pair.classes[index], kind == "recall"
    what, few = f"the {kind} of {name}", few_examples(pair, [index])
    (hits, trials), (their_hits, their_trials) = (
        side.rates.counts(_KINDS[kind], index) for side in (pair.platform, pair.reference)
    )
    if not trials:
        if is_recall:
            return undefined(what, "it has no examples").doubting(few), ""
        return undefined(what, "it is never predicted", never_predicted(name)).doubting(few), ""
    measure: Any = partial(pair.platform.rates.rate, _KINDS[kind], index)
    check = held(pair, what, measure, lower=limit).doubting_a_pass(few)
    on_reference = ""
    if their_hits < limit * their_trials:
        theirs = plain.percent(their_hits / their_trials)
        says = f"it finds {theirs} of {plain.texts_of(name)}"
        if not is_recall:
            says = f"it is right {theirs} of the time when it answers {name}"
        on_reference = f"{says}, where {100 * limit:g}% is asked"
    trouble = (plain.finds if is_recall else plain.is_trusted)(pair, index)
    check = check.meaning(plain.with_limit(trouble, f"{100 * limit:g}%"), on_reference)
    missed = f"The {kind} of {name} is {hits / trials:.3f}, below the user's limit of {limit:g}."
    return check, "" if check.inside else missed


def never_predicted(name: str) -> Todo:
    return Todo("retrain", f"Retrain: the model never answers {name} here.")

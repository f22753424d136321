"""Which axes decide a status, and by what limits, once the classes and the model are known."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cpfe_ray import axes
from cpfe_ray.axes.attribution import NEEDS, Attribution
from cpfe_ray.axes.axis import Assessment
from cpfe_ray.axes.checks import Outlook
from cpfe_ray.axes.pair import Pair
from cpfe_ray.config import Settings
from cpfe_ray.data.validate.labels import LabelMatcher
from cpfe_ray.errors import InputError, listed, quoted
from cpfe_ray.notice import Notice


def settled(
    settings: Settings, classes: Sequence[str], positive: str | None, has_saliency: bool
) -> Settings:
    """Return the settings with the gates listed, and every class under its own name."""
    changes: dict[str, Any] = {"gates": _gates(settings, has_saliency), "positive": positive}
    for key in ("recall_min", "precision_min"):
        if isinstance(limits := getattr(settings, key), dict):
            changes[key] = _by_class(key, limits, classes) or None
    return settings.model_copy(update=changes)


def outlook_of(pair: Pair, assessed: Mapping[str, Assessment] = {}) -> Outlook:
    """What the gates say together. Those that are not `assessed` yet are so now."""
    gates = [
        assessed.get(axis.name) or axis.assess(pair)
        for axis in axes.judging(pair)
        if axis.name in (pair.settings.gates or ())
    ]
    if all(each.is_waived for each in gates):
        return Outlook("not_evaluated", [], [])
    return Outlook.of(pair, [check for each in gates for check in each.checks])


def idle_limits(settings: Settings) -> Iterator[Notice]:
    for axis in axes.AXES:
        for key in () if axis.name in (settings.gates or ()) else axis.limits:
            if getattr(settings, key) is not None and not settings.is_default(key):
                cause = axis.lacks(settings) or f"{axis.name} is not in gates"
                message = f"{key} decides no status, as {cause}."
                yield Notice(kind="idle_limit", message=message)


def _gates(settings: Settings, has_saliency: bool) -> list[str]:
    if settings.gates is None:
        return [axis.name for axis in axes.in_force(settings) if axis.gates_by_default(settings)]
    names = [axis.name for axis in axes.AXES]
    for name in settings.gates:
        if name not in names:
            raise InputError(f"gates names {quoted(name)}, which is not an axis ({listed(names)}).")
        is_blind = name == Attribution.name and not has_saliency
        if lack := NEEDS if is_blind else axes.named(name).lacks(settings):
            raise InputError(f"gates names {name}, but {lack}. Leave it out of gates.")
    return [name for name in names if name in settings.gates]


def _by_class(key: str, limits: Mapping[str, Any], classes: Sequence[str]) -> dict[str, float]:
    matcher, found = LabelMatcher(classes, {}), {}
    for name, limit in limits.items():
        if (index := matcher.match(name)) < 0:
            raise InputError(
                f"{key} names {quoted(name)}, which is not one of the classes ({listed(classes)})."
            )
        if limit is not None:
            found[classes[index]] = limit
    return found

"""Lets the library's `threshold` be a dict by platform, as a suite's can be."""

from collections.abc import Collection, Mapping
from typing import Any

from cpfe_ray.config import Settings
from cpfe_ray.errors import InputError, listed, quoted


def pop_own_thresholds(settings: dict[str, Any], names: Collection[str]) -> dict[str, float | None]:
    """Take `threshold` out of the settings and return it, if it is a dict by platform."""
    if not isinstance(settings.get("threshold"), Mapping):
        return {}
    given = {str(name): value for name, value in settings.pop("threshold").items()}
    for name in given.keys() - names:
        raise InputError(
            f"threshold names {quoted(name)}, which is not one of the platforms ({listed(names)})."
        )
    return {name: Settings.checked({"threshold": value}).threshold for name, value in given.items()}

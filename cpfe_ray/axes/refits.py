"""What a platform's status would be if its scores were refitted."""

from dataclasses import replace
from typing import Any

from cpfe_ray.axes.gates import outlook_of
from cpfe_ray.axes.pair import Pair
from cpfe_ray.result.schema import Fix, Status


def fix_of(pair: Pair) -> Fix:
    refit = pair.platform.refit
    if isinstance(refit, str):
        return Fix(reason=refit)
    return Fix(
        temperature=refit.temperature,
        bias=refit.bias,
        accuracy=refit.rates.accuracy,
        ece=refit.bins.ece,
        status=_status_with(pair, rates=refit.rates, aucs=refit.aucs, bins=refit.bins),
    )


def temperature_alone(pair: Pair) -> Fix:
    """It moves no prediction, whereas a bias learns the label mix, which can cost a rare class."""
    scaling = pair.platform.recalibration
    if scaling.bins_after is None or pair.settings.threshold is not None:
        return Fix()
    status = _status_with(pair, bins=scaling.bins_after)
    return Fix(temperature=scaling.temperature, accuracy=pair.platform.accuracy, status=status)


def _status_with(pair: Pair, **changes: Any) -> Status:
    return outlook_of(replace(pair, platform=replace(pair.platform, **changes))).status

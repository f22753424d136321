"""The axes, one to a file. `AXES` is the only list of them."""

from cpfe_ray.axes.attribution import Attribution
from cpfe_ray.axes.axis import Axis
from cpfe_ray.axes.calibration import Calibration
from cpfe_ray.axes.discrimination import Discrimination
from cpfe_ray.axes.equity import Equity
from cpfe_ray.axes.pair import Pair
from cpfe_ray.axes.regression import Regression
from cpfe_ray.axes.significance import Significance
from cpfe_ray.config import Settings
from cpfe_ray.result.schema import WORST_FIRST, Comparison, Document, Platform

AXES: tuple[Axis, ...] = (
    Discrimination(),
    Calibration(),
    Significance(),
    Equity(),
    Attribution(),
    Regression(),
)


class _Unknown(Axis):
    """An axis that only a stored report knows."""

    def __init__(self, name: str) -> None:
        self.name = name


def named(name: str) -> Axis:
    return next((axis for axis in AXES if axis.name == name), None) or _Unknown(name)


def in_force(settings: Settings) -> list[Axis]:
    return [axis for axis in AXES if not axis.lacks(settings)]


def judging(pair: Pair) -> list[Axis]:
    return [a for a in in_force(pair.settings) if a.judges_reference or not pair.is_reference]


def held_by(document: Document) -> list[Axis]:
    """A stored report has the axes of the release that made it, whatever AXES is today."""
    return [named(name) for name in document.compared[0][1].axes]


def worst_first(document: Document) -> list[tuple[Platform, Comparison]]:
    def badness(entry: tuple[Platform, Comparison]) -> tuple[int, float]:
        return WORST_FIRST.index(entry[1].status), entry[0].performance.accuracy

    return sorted(document.compared, key=badness)

"""The axes, one to a file. `AXES` is the only list of them."""

from cpfe_ray.axes.attribution import Attribution
from cpfe_ray.axes.calibration import Calibration
from cpfe_ray.axes.discrimination import Discrimination
from cpfe_ray.axes.drift import Drift
from cpfe_ray.axes.equity import Equity
from cpfe_ray.axes.regression import Regression
from cpfe_ray.axes.significance import Significance
from cpfe_ray.axes.slices import Slices
from cpfe_ray.checks.axis import Axis

AXES: tuple[Axis, ...] = (
    Discrimination(),
    Calibration(),
    Significance(),
    Equity(),
    Attribution(),
    Regression(),
    Slices(),
    Drift(),
)

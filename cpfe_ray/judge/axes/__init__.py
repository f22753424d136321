"""The axes, one to a file. `AXES` is the only list of them."""

from cpfe_ray.judge.axes.attribution import Attribution
from cpfe_ray.judge.axes.calibration import Calibration
from cpfe_ray.judge.axes.discrimination import Discrimination
from cpfe_ray.judge.axes.drift import Drift
from cpfe_ray.judge.axes.equity import Equity
from cpfe_ray.judge.axes.regression import Regression
from cpfe_ray.judge.axes.significance import Significance
from cpfe_ray.judge.axes.slices import Slices
from cpfe_ray.judge.pair import Axis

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

"""Words and figures that the terminal and the pages show alike."""

from cpfe_ray.axes.axis import Axis
from cpfe_ray.result.schema import Comparison

STATUS_WORDS = {
    "fail": "FAIL",
    "inconclusive": "inconclusive",
    "pass": "pass",
    "not_evaluated": "not evaluated",
    "reference": "reference",
    "error": "ERROR",
}
PLACES = {
    "in_process": "in one process, without Ray (in_process)",
    "embedded": "on a private Ray on one machine (embedded)",
    "existing": "on a Ray cluster (existing)",
}


def number(value: float | None, spec: str = ".3f") -> str:
    return "n/a" if value is None else format(value, spec)


def axis_figure(comparison: Comparison, axis: Axis) -> str:
    value = comparison.axes[axis.name].value
    return "" if value is None else axis.figure(value, comparison)

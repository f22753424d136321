"""Words and figures that the terminal and the pages show alike."""

from cpfe_ray.axes.axis import Axis
from cpfe_ray.result.schema import Comparison, Document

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


def axis_status(document: Document, comparison: Comparison, axis: Axis) -> tuple[str, str]:
    """The style and the word. An axis that is no gate neither passes nor fails."""
    status = comparison.axes[axis.name].status
    if axis.name in document.gates:
        return status, STATUS_WORDS[status]
    informs = {"fail": axis.outside, "pass": axis.inside, "inconclusive": "unclear"}
    return "information", informs.get(status, STATUS_WORDS[status])


def number(value: float | None, spec: str = ".3f") -> str:
    return "n/a" if value is None else format(value, spec)


def axis_figure(comparison: Comparison, axis: Axis) -> str:
    value = comparison.axes[axis.name].value
    return "" if value is None else axis.figure(value, comparison)

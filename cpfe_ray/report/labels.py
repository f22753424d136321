"""Words and figures that the terminal and the pages show alike."""

from cpfe_ray.report.schema import Comparison

STATUS_WORDS = {
    "fail": "FAIL",
    "inconclusive": "inconclusive",
    "pass": "pass",
    "not_evaluated": "not evaluated",
    "reference": "reference",
    "error": "ERROR",
}


def number(value: float | None, spec: str = ".3f") -> str:
    return "n/a" if value is None else format(value, spec)


def p_value(value: float | None) -> str:
    return "p < 0.001" if value is not None and value < 0.001 else f"p = {number(value)}"


def axis_figure(comparison: Comparison, axis: str) -> str:
    """The one number that stands for an axis in a grid."""
    value = comparison.axes[axis].value
    if value is None:
        return ""
    if isinstance(value, dict):
        impacts = [each.disparate_impact.value for each in comparison.equity]
        return f"DI {min(impact for impact in impacts if impact is not None):.2f}"
    return {
        "discrimination": f"AUC {0.0 - value:+.1f}%",
        "calibration": f"ECE {value:.3f}",
        "significance": p_value(value),
        "attribution": f"Jaccard {value:.2f}",
    }[axis]

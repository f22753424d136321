"""Words and formats for figures that the sentences, the terminal and the pages share."""

from collections.abc import Sequence

from cpfe_ray.errors import counted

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
MOST_NAMED = 4  # platforms in one sentence


def percent(share: float) -> str:
    """Format a share as a percentage that reads 0% or 100% only if it is exactly that."""
    if share in (0, 1) or 0.01 <= share <= 0.99:
        return f"{share:.0%}"
    return f"{min(max(share, 0.001), 0.999):.1%}"


def number(value: float | None, spec: str = ".3f") -> str:
    return "n/a" if value is None else format(value, spec)


def p_value(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def some(names: Sequence[str], joiner: str = "and") -> str:
    """Name a few platforms, as in "a, b and c", or else say how many there are."""
    if len(names) > MOST_NAMED:
        return counted(len(names), "platform")
    return f"{', '.join(names[:-1])} {joiner} {names[-1]}" if names[1:] else names[0]


def texts_of(name: str) -> str:
    """Return "toxic texts" for a class with a name, and "class 1 texts" for a numbered one."""
    return f"class {name} texts" if name.isdecimal() else f"{name} texts"


def broken_and_fixed(broken: int, fixed: int) -> str:
    return f"{counted(broken, 'text')} broken, {fixed:,} fixed"

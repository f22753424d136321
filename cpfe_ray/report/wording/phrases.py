"""Words and formats for figures that the sentences, the terminal and the pages share."""

import math
from collections.abc import Sequence

from cpfe_ray.errors import counted, decimals_apart

STATUS_WORDS = {
    "fail": "FAIL",
    "inconclusive": "inconclusive",
    "pass": "pass",
    "not_evaluated": "not evaluated",
    "reference": "reference",
    "error": "ERROR",
}
MOST_NAMED = 4  # platforms in one sentence


def percent(share: float | None, *unlike: float) -> str:
    """Format a share as a percentage, with a decimal below 10% and above 99%.

    It gets as many more as it takes not to read as 0%, 100% or a share in `unlike` that it is not.
    """
    if share is None or math.isnan(share):
        return "n/a"
    share = round(share, 10) + 0.0  # so that 1 - 0.9625 reads as 0.0375 does
    least = int(0 < share < 0.0995 or 0.99 < share < 1)
    others = (100 * each for each in (0, 1, *unlike))
    return f"{share:.{decimals_apart(100 * share, *others, least=least)}%}"


def limit_percent(limit: float) -> str:
    """Format a limit as a percentage with all its digits, as the user gave it."""
    return f"{round(100 * limit, 8) + 0:g}%"


def apart_from(value: float, limit: float) -> str:
    """Format a value with three decimals, or with more if it would then read as its limit."""
    return f"{value:.{decimals_apart(value, limit, least=3)}f}"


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


def errs_on(true_class: int, positive: int | None) -> str:
    """Return the verb for getting texts of this class wrong, such as "misses"."""
    if positive is None:
        return "is wrong on"
    return "misses" if true_class == positive else "wrongly flags"


def capitalised(clause: str) -> str:
    """Return a clause with a capital first letter, and the rest as it is."""
    return clause[0].upper() + clause[1:]


def broken_and_fixed(broken: int, fixed: int) -> str:
    return f"{counted(broken, 'text')} broken, {fixed:,} fixed"

"""Formats for figures, and the small phrases that sentences and pages share."""

import math
from collections.abc import Sequence

from cpfe_ray.errors import counted, decimals_apart, quoted, texts_of
from cpfe_ray.runs.measures import PERCENT, POINTS, measure_of

MOST_NAMED = 4  # platforms in one sentence
_TRAITS = {
    "short": "that are among the shortest fifth",
    "long": "that are among the longest fifth",
    "capitals": "mostly in capitals",
    "link": "with a link",
    "email": "with an e-mail address",
    "handle": "with an @handle",
    "digits": "with digits",
    "emoji": "with an emoji",
    "other_script": "with letters of another script",
}


def percent(share: float | None, *unlike: float) -> str:
    """Format a share as a percentage, with a decimal below 10% and above 99%.

    It gets as many more as it takes not to read as 0%, 100% or a share in `unlike` that it is not.
    """
    if share is None or math.isnan(share):
        return "n/a"
    share = round(share, 10) + 0.0  # so that 1 - 0.9625 reads as 0.0375 does
    least = int(0 < share < 0.0995 or 0.99 < share < 1)
    others = (100 * round(each, 10) for each in (0, 1, *unlike))
    return f"{share:.{decimals_apart(100 * share, *others, least=least)}%}"


def limit_percent(limit: float) -> str:
    """Format a limit as a percentage with all its digits, as the user gave it."""
    return f"{round(100 * limit, 8) + 0:g}%"


def points(share: float, *unlike: float) -> str:
    """Format the size of a difference in points out of 100, apart from those in `unlike`."""
    size, others = 100 * abs(share), (100 * abs(each) for each in unlike)
    figure = f"{size:.{decimals_apart(size, *others, least=int(size < 9.95))}f}"
    return f"{figure} points"


def number(value: float | None, spec: str = ".3f") -> str:
    return "n/a" if value is None else format(value, spec)


def in_table(value: float | None, measure: str) -> str:
    spec = measure_of(measure).spec
    return percent(value) if spec == PERCENT else number(value, ".3f" if spec == POINTS else spec)


def some(names: Sequence[str], joiner: str = "and") -> str:
    """Name a few platforms, as in "a, b and c", or else say how many there are."""
    return counted(len(names), "platform") if len(names) > MOST_NAMED else joined(names, joiner)


def joined(names: Sequence[str], joiner: str = "and") -> str:
    return f"{', '.join(names[:-1])} {joiner} {names[-1]}" if names[1:] else names[0]


def as_sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def shown_value(value: str) -> str:
    return quoted(value, 60)


def where(column: str, value: str) -> str:
    return f"where {column} is {shown_value(value)}"


def kind_of_text(label: str, kind: str, value: str) -> str:
    """Return a weak spot as a noun phrase, such as "toxic texts with a link"."""
    feature = f'with the word "{value}"' if kind == "word" else _TRAITS[value]
    return f"{texts_of(label)} {feature}"

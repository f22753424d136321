"""The rows of a platform's plot of slices, worst first."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from cpfe_ray.runs.schema import WORST_FIRST, Slice, SliceClass


class Row(NamedTuple):
    """One slice, with the class whose rates are plotted. Formats 1 and 2 stored no rates."""

    slice: Slice
    class_index: int | None

    @property
    def figures(self) -> SliceClass | None:
        return None if self.class_index is None else self.slice.classes[self.class_index]


@dataclass(frozen=True)
class SlicePlot:
    """A platform's worst slices, each with the positive class's rates or else its worst class's."""

    rows: list[Row]
    n_left_out: int
    highest_fpr: float  # where the scale of false flags ends, as most are a few percent

    @classmethod
    def of(cls, slices: list[Slice], positive: int | None, most_rows: int) -> "SlicePlot":
        ranked = sorted(slices, key=_rank)[:most_rows]
        rows = [Row(each, _plotted_class(each, positive)) for each in ranked]
        figures = (row.figures for row in rows if row.figures)
        highest = max((r or 0 for each in figures for r in (each.fpr, each.rest_fpr)), default=0)
        return cls(rows, len(slices) - len(rows), min(math.floor(15 * highest + 1) / 10, 1))


def _shortfall(figures: SliceClass) -> float:
    """Return the least by which a class's recall in a slice is likely to trail the rest's."""
    if figures.recall_high is None or figures.rest_recall is None:
        return -1.0
    return figures.rest_recall - figures.recall_high


def _rank(each: Slice) -> tuple[bool, int, float]:
    status = WORST_FIRST.index(each.status or "not_evaluated")
    return not each.regressed, status, -max(map(_shortfall, each.classes), default=0)


def _plotted_class(each: Slice, positive: int | None) -> int | None:
    if not each.classes:
        return None
    shortfalls = [(_shortfall(figures), figures.n) for figures in each.classes]
    return shortfalls.index(max(shortfalls)) if positive is None else positive

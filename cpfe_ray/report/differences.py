"""The differences from the baseline, as one table for the page, Markdown and the terminal."""

from dataclasses import dataclass
from functools import cached_property

from cpfe_ray.judge.axes.regression import Regression
from cpfe_ray.report.wording.axes import wording_of
from cpfe_ray.runs.schema import MEASURES, WORST_FIRST, Delta, Document, Versus
from cpfe_ray.storage.runs import run_time

HEADINGS = "Platform", "Verdict", "Macro AUC", "Macro F1", "Accuracy", "ECE", "Broken", "Fixed"
_WORDING = wording_of(Regression.name)
_WORDS = {"fail": _WORDING.outside, "pass": _WORDING.inside, "inconclusive": "inconclusive"}
_WIDEST = 10  # margins each way: a platform far beyond does not squeeze the others' plots


@dataclass(frozen=True)
class Row:
    """One platform's row in the table of differences from the baseline."""

    name: str
    style: str
    versus: Versus

    @property
    def word(self) -> str:
        run = self.versus.anchor_run
        return _WORDS[self.versus.status] + (f" (anchor of {run_time(run)[:10]})" if run else "")

    @property
    def deltas(self) -> list[Delta]:
        return [getattr(self.versus, name) for name in MEASURES]

    @property
    def counts(self) -> list[str]:
        counts = self.versus.broken, self.versus.fixed
        return ["unpaired" if each is None else f"{each:,}" for each in counts]

    @property
    def figures(self) -> list[str]:
        return [*map(_ranged, self.deltas), *self.counts]


@dataclass(frozen=True)
class Differences:
    """The table of differences from the baseline, which has no rows if there is no baseline."""

    rows: list[Row]  # the worst first
    margin: float
    caption: str

    @classmethod
    def of(cls, document: Document) -> "Differences":
        settings, is_gate = document.settings, Regression.name in document.gates
        rows = [
            Row(p.name, p.versus.status if is_gate else "information", p.versus.deciding)
            for p in document.platforms
            if p.versus
        ]
        if not rows or not document.has_news_on_regression:
            return cls([], 0, "")
        rows.sort(key=lambda r: (WORST_FIRST.index(r.versus.status), r.versus.macro_f1.delta or 0))
        margin = settings["regression_margin"]
        run = document.provenance.baseline_run
        dated = f" of {run_time(run)}" if run else ""
        dated += ", or the anchor where that is named" * any(r.versus.anchor_run for r in rows)
        by_class = settings.get("regression_class_margin")
        alarms = (
            ""
            if by_class is None
            else f", and each class's recall and precision by {100 * by_class:g}"
        )
        caption = (
            f"This run minus {settings['baseline']}{dated}, in points "
            f"out of 100, with {100 * (1 - settings['alpha']):g}% intervals. AUC and F1 may each "
            f"fall by {100 * margin:g} (regression_margin={margin:g}){alarms}; to be called worse, "
            "a wider interval must be past that. A lower ECE is better. Broken texts are those "
            "that only the baseline gets right."
        )
        return cls(rows, margin, caption)

    @cached_property
    def reach(self) -> float:
        """Return how far the plots of differences go on each side of zero."""
        ends = (abs(end or 0) for r in self.rows for d in r.deltas[:2] for end in (d.low, d.high))
        return max(min(max(ends), max(_WIDEST * self.margin, 0.2)), 1.5 * self.margin, 0.01)

    def along(self, value: float) -> str:
        """Return a difference's position across its plot, as a CSS percentage."""
        return f"{50 + 50 * min(max(value / self.reach, -1), 1):.1f}%"


def points(share: float) -> str:
    """Format a difference of shares as signed percentage points, so that 0.012 is "+1.2"."""
    return f"{round(100 * share, 1) + 0.0:+.1f}"


def _ranged(each: Delta) -> str:
    if each.delta is None or each.low is None or each.high is None:
        return "n/a"
    return f"{points(each.delta)} ({points(each.low)} to {points(each.high)})"

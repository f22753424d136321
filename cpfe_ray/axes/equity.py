"""Axis 4: is each class predicted as often, and as well, as on the reference?"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cpfe_ray.axes import plain
from cpfe_ray.axes.axis import Assessment, Axis
from cpfe_ray.axes.checks import Check, Doubt, Todo, either, few_examples, held, undefined
from cpfe_ray.axes.class_limits import never_predicted
from cpfe_ray.axes.gaps import ClassGaps, Impact, adjusted_rate, class_equity, gaps
from cpfe_ray.axes.pair import Pair
from cpfe_ray.axes.verdict import LARGE_GAP, judge
from cpfe_ray.config import Settings
from cpfe_ray.result.schema import Comparison, Verdict
from cpfe_ray.stats import intervals

SEVERE_DI = 0.50
_RULES = {
    "adjusted": "at the reference's label mix, no class is predicted less than {0:g} times, or "
    "over 1 / {0:g} times, as often as both the reference's rate and its true share",
    "raw": "no class's disparate impact (DI) is below {0:g}",
    "both": "no class's disparate impact (DI) is below {0:g}, raw or adjusted for label mix",
}


class Equity(Axis):
    name = "equity"
    limits = ("disparate_impact_min", "tpr_gap_max")

    def checks(self, classes: Sequence[str], settings: Settings) -> list[str]:
        values = ["DI", "adjusted DI"] + ([] if settings.tpr_gap_max is None else ["TPR gap"])
        return [f"{value} of {name}" for value in values for name in classes]

    def assess(self, pair: Pair) -> Assessment:
        both = zip(gaps(pair, pair.z), gaps(pair, pair.joint_z), strict=True)
        classes = [_Class(pair, index, *each) for index, each in enumerate(both)]
        tpr_checks = [check for each in classes for check in each.tpr_checks()]
        # Missed texts first, as a reader can act on those.
        in_order = sorted(classes, key=lambda each: each.recall_change)
        checks = [check for each in in_order for check in each.impact_checks()] + tpr_checks
        n, sizes = pair.platform.n, pair.platform.class_sizes.tolist()
        clear = [each for each in in_order if each.has_clear_recall_gap]
        return Assessment(
            _verdict(pair, classes, checks, tpr_checks),
            checks,
            {
                "equity": [class_equity(each.shown, sizes[each.index], n) for each in classes],
                "adjusted_rates": [adjusted_rate(each.shown, n) for each in classes],
            },
            [
                f"recall of {each.name} {'rises' if each.recall_change > 0 else 'falls'} by "
                f"{abs(each.recall_change):.2f}"
                for each in clear
            ],
            [plain.finds(pair, each.index) for each in clear[:1] if each.recall_change < 0],
        )

    def rules(self, threshold: float, settings: Mapping[str, Any]) -> list[str]:
        gap = settings["tpr_gap_max"]
        further = [] if gap is None else [f"no class's recall differs by more than {gap:g}"]
        return [_RULES[settings["equity_on"]].format(threshold), *further]

    def figure(self, value: object, comparison: Comparison) -> str:
        figures = []
        for word, key in (("DI", "disparate_impact"), ("adjusted", "disparate_impact_adjusted")):
            values = [getattr(each, key).value for each in comparison.equity]
            if defined := [value for value in values if value is not None]:
                figures.append(f"{word} {min(defined):.2f}")
        return ", ".join(figures)


@dataclass(frozen=True)
class _Class:
    pair: Pair
    index: int
    shown: ClassGaps
    joint: ClassGaps

    @property
    def name(self) -> str:
        return self.pair.classes[self.index]

    @property
    def recall_change(self) -> float:
        return 0.0 if isinstance(self.shown.tpr, str) else self.shown.tpr.value

    @property
    def has_clear_recall_gap(self) -> bool:
        tpr = self.joint.tpr
        return not isinstance(tpr, str) and intervals.folded(tpr).low > LARGE_GAP

    def impact_checks(self) -> list[Check]:
        rule, few = self.pair.settings.equity_on, few_examples(self.pair, [self.index])
        if rule == "adjusted":
            checks = [
                either(self._held("adjusted", way), self._held("truthful", way)) for way in (-1, 1)
            ]
        else:
            checks = [self._held("raw") if rule == "raw" else self._agreed()]
        trouble = self._trouble(self.shown.adjusted if rule == "adjusted" else self.shown.raw)
        return [check.doubting_a_pass(few).meaning(trouble) for check in checks]

    def tpr_checks(self) -> Iterator[Check]:
        limit, what = self.pair.settings.tpr_gap_max, f"the TPR gap of {self.name}"
        if limit is None:
            return
        if isinstance(self.shown.tpr, str):
            check = undefined(what, self.shown.tpr)
        else:
            check = held(self.pair, what, lambda z: self._at(z, "tpr"), -limit, limit)
        few = few_examples(self.pair, [self.index])
        yield check.doubting_a_pass(few).meaning(plain.finds(self.pair, self.index))

    def label_mix_effect(self) -> str | None:
        """Only where the intervals put the raw and the adjusted DI on either side of the limit."""
        raw, adjusted = self._held("raw"), self._held("adjusted")
        if raw.doubts or adjusted.doubts or raw.inside == adjusted.inside:
            return None
        return "hides a gap" if raw.inside else "causes the gap"

    def _at(self, z: float, key: str) -> Any:
        return getattr(self.shown if z == self.pair.z else self.joint, key)

    def _held(self, key: str, way: int = 0) -> Check:
        """`way` is -1 to ask only whether the rate is too low, and 1 whether it is too high."""
        beside = "its true share" if key == "truthful" else "the reference's"
        what = f"the {'' if key == 'raw' else 'adjusted '}rate of {self.name} over {beside}"
        if isinstance(reason := getattr(self.shown, key), str):
            is_unused = isinstance(self.shown.raw, str)
            return undefined(what, reason, never_predicted(self.name) if is_unused else None)
        limit = math.log(self.pair.settings.disparate_impact_min)
        return held(
            self.pair,
            what,
            lambda z: self._at(z, key).signed,
            limit if way <= 0 else -math.inf,
            -limit if way >= 0 else math.inf,
            lambda log: f"{math.exp(log):.2f}",
        )

    def _agreed(self) -> Check:
        raw, adjusted = self._held("raw"), self._held("adjusted")
        if raw.inside == adjusted.inside or isinstance(self.shown.adjusted, str):
            return Check(raw.inside, [*raw.doubts, *adjusted.doubts])
        todo = Todo("check", "Set equity_on=adjusted, which allows for the mix of classes.")
        doubt = Doubt(f"the raw and adjusted DI of {self.name} disagree", todo=todo)
        return Check(raw.inside, [doubt, *raw.doubts, *adjusted.doubts])

    def _trouble(self, impact: Impact | str) -> str:
        if isinstance(impact, str):
            return ""
        is_adjusted = impact is self.shown.adjusted
        if is_adjusted and impact.rate < impact.other and self.recall_change < -0.01:
            return plain.finds(self.pair, self.index)
        way = "often" if impact.rate > impact.other else "rarely"
        mix = ", at the same mix of classes" if is_adjusted else ""
        return (
            f"It answers {self.name} too {way}: for {plain.percent(impact.rate)} of texts "
            f"{plain.beside(self.pair, plain.percent(impact.other))}{mix}."
        )


def _verdict(
    pair: Pair, classes: Sequence[_Class], checks: Sequence[Check], tpr_checks: Sequence[Check]
) -> Verdict:
    limit, tpr_limit = pair.settings.disparate_impact_min, pair.settings.tpr_gap_max
    source = pair.source("disparate_impact_min", "the four-fifths rule")
    raw, adjusted = (
        {c.index: i.value for c in classes if isinstance(i := getattr(c.shown, key), Impact)}
        for key in ("raw", "adjusted")
    )
    violations = [index for index, value in raw.items() if value < limit]
    severe = [index for index in violations if raw[index] < SEVERE_DI]
    lowest = [
        f"{min(values.values()):.2f} {kind} ({pair.classes[min(values, key=values.__getitem__)]})"
        for kind, values in (("raw", raw), ("adjusted for label mix", adjusted))
        if values
    ]
    finding = f"The lowest disparate impact is {' and '.join(lowest)}; the limit is {limit:g}."
    if severe:
        finding += f" Raw, it is below {SEVERE_DI:g} (severe) for {pair.names(severe)}."
    effects = {each.index: each.label_mix_effect() for each in classes}
    for effect in sorted(filter(None, set(effects.values()))):
        finding += (
            f" Label mix {effect} for {pair.names(c for c in effects if effects[c] == effect)}."
        )
    is_low = any(value < limit for value in adjusted.values())
    if is_low and pair.settings.equity_on == "adjusted" and all(check.inside for check in checks):
        finding += " Those rates are near the classes' true shares, which is no fault."
    over = [index for index, check in enumerate(tpr_checks) if not check.inside]
    if tpr_limit is not None:
        finding += f" Over the user's TPR gap limit of {tpr_limit:g}: {pair.names(over) or 'none'}."
        source += f"; TPR gap of at most {tpr_limit:g} set by the user (tpr_gap_max)"
    return judge(
        pair,
        checks,
        passed=not (violations or over),
        value={"violations": violations, "severe": severe},
        threshold=limit,
        source=source,
        finding=finding,
    )

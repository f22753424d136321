"""The words for each axis and its result. An axis without words of its own gets `Wording`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cpfe_ray.errors import counted, listed
from cpfe_ray.judge.axes.discrimination import CLASS_LIMITS
from cpfe_ray.judge.axes.equity import EquityAssessment
from cpfe_ray.judge.axes.regression import JUDGED, RegressionAssessment
from cpfe_ray.judge.axis import Assessment
from cpfe_ray.judge.check import Check
from cpfe_ray.judge.drift import SHARE_GAP_MAX
from cpfe_ray.judge.pair import Pair
from cpfe_ray.report.wording.doubts import measure_name
from cpfe_ray.report.wording.equity import equity_findings, error_rule
from cpfe_ray.report.wording.phrases import apart_from, p_value
from cpfe_ray.report.wording.slices import tally
from cpfe_ray.report.wording.symptoms import earlier_run_name, symptom_of
from cpfe_ray.runs.baseline.comparison import Paired, Unpaired
from cpfe_ray.runs.schema import Comparison

_MODERATE_ECE = 0.20
_MOST_ALARMS = 5
_StoredSettings = Mapping[str, Any]


@dataclass(frozen=True)
class Wording:
    """The sentences that describe an axis. Subclasses replace these generic ones with their own."""

    name: str
    outside = "past its limit"  # in place of "fail", where the axis is no gate
    inside = "within its limit"

    def finding(self, pair: Pair, found: Assessment) -> str:
        """Return the sentences that state what the axis measured on a platform, and its limit."""
        return " ".join(filter(None, (_check_finding(pair, check) for check in found.checks)))

    def source(self, pair: Pair) -> str:
        """Return a phrase that says who or what set the axis's main limit."""
        return "the axis's own rule"

    def rules(self, limit: float, settings: _StoredSettings) -> list[str]:
        """Return the conditions on which the axis passes, given a stored report's settings."""
        return [f"its value is within the limit of {limit:g}"]

    def figure(self, value: Any, comparison: Comparison) -> str:
        """Return the few characters that stand for a verdict's value in the report's grid."""
        return f"{value:.3g}" if isinstance(value, float) else ""


class _Discrimination(Wording):
    def finding(self, pair: Pair, found: Assessment) -> str:
        shown = [c for c in found.checks if c.measure not in CLASS_LIMITS or not c.inside]
        return " ".join(filter(None, (_check_finding(pair, check) for check in shown)))

    def source(self, pair: Pair) -> str:
        own = _source(pair, "delta_auc_pct_max", "illustrative: the study declines to set a limit")
        return own + _further_limit(pair, "f1_drop_max", "F1 drop")

    def rules(self, limit: float, settings: _StoredSettings) -> list[str]:
        macro = {
            "delta_auc_pct_max": "macro AUC drops by at most {:g}% of the reference's",
            "auc_min": "macro AUC is at least {:g}",
            "adjusted_f1_drop_max": "macro F1 at the reference's label mix drops by at most {:g}",
            "f1_drop_max": "macro F1 drops by at most {:g}",
        }
        rules = [rule.format(settings[k]) for k, rule in macro.items() if settings[k] is not None]
        for measure, key in CLASS_LIMITS.items():
            rule = (
                "false positive rate is at most" if measure == "fpr" else f"{measure} is at least"
            )
            if isinstance(bound := settings.get(key), dict):
                rules.append(f"{rule} {listed(f'{v:g} for {name}' for name, v in bound.items())}")
            elif bound is not None:
                rules.append(f"every class's {rule} {bound:g}")
        return rules

    def figure(self, value: float, comparison: Comparison) -> str:
        drop = comparison.further_estimates.get("adjusted_f1_drop")
        f1 = f", adjusted F1 {0.0 - drop.value:+.2f}" if drop and drop.value is not None else ""
        return f"AUC {0.0 - value:+.1f}%{f1}"


class _Calibration(Wording):
    def finding(self, pair: Pair, found: Assessment) -> str:
        ece, band = pair.platform.calibration.ece, ""
        if ece > _MODERATE_ECE:
            band = f", past the {_MODERATE_ECE:.2f} that marks moderate miscalibration"
        return f"ECE is {apart_from(ece, found.limit)}{band}; it should be below {found.limit:g}."

    def source(self, pair: Pair) -> str:
        return _source(pair, "ece_max", "the study's reference bands")

    def rules(self, limit: float, settings: _StoredSettings) -> list[str]:
        return [f"expected calibration error (ECE) is below {limit:g}"]

    def figure(self, value: float, comparison: Comparison) -> str:
        return f"ECE {value:.3f}"


class _Significance(Wording):
    outside, inside = "a real drop", "no clear drop"

    def finding(self, pair: Pair, found: Assessment) -> str:
        test = found.measurements["significance"]
        p = "p < 0.0001" if test.p_adjusted < 1e-4 else f"p = {test.p_adjusted:.2g}"
        return (
            f"The AUC {'drop' if test.delta > 0 else 'rise'} of {abs(test.delta):.3f} is "
            f"{'' if test.reject else 'not '}significant (adjusted {p})."
        )

    def source(self, pair: Pair) -> str:
        return f"{_source(pair, 'alpha', 'alpha')}, Bonferroni over {pair.n_compared:,} compared"

    def rules(self, limit: float, settings: _StoredSettings) -> list[str]:
        return [f"no AUC drop is significant at {limit:g}"]

    def figure(self, value: float, comparison: Comparison) -> str:
        test = comparison.significance
        return ("a rise, " if test.reject and (test.delta or 0) < 0 else "") + p_value(value)


class _Equity(Wording):
    def finding(self, pair: Pair, found: Assessment) -> str:
        assert isinstance(found, EquityAssessment)
        return " ".join(equity_findings(pair, found))

    def source(self, pair: Pair) -> str:
        own = _source(pair, "disparate_impact_min", "the four-fifths rule")
        return own + _further_limit(pair, "tpr_gap_max", "TPR gap")

    def rules(self, limit: float, settings: _StoredSettings) -> list[str]:
        raw = f"no class's disparate impact (DI) is below {limit:g}"
        on_rates = {
            "adjusted": error_rule(limit, settings),
            "raw": raw,
            "both": f"{raw}, raw or adjusted for label mix",
        }
        gap = settings["tpr_gap_max"]
        on_recall = [] if gap is None else [f"no class's recall differs by more than {gap:g}"]
        return [on_rates[settings["equity_on"]], *on_recall]

    def figure(self, value: object, comparison: Comparison) -> str:
        by_class = {
            "recall ratio": [each.recall for each in comparison.error_ratios],
            "precision ratio": [each.precision for each in comparison.error_ratios],
            "DI": [each.disparate_impact for each in comparison.equity],
        }
        return ", ".join(
            f"{name} {min(values):.2f}"
            for name, estimates in by_class.items()
            if (values := [each.value for each in estimates if each.value is not None])
        )


class _Attribution(Wording):
    outside, inside = "other words matter", "similar words"

    def finding(self, pair: Pair, found: Assessment) -> str:
        overlap, by_chance = found.checks[0].figures or (0, 0)
        finding = (
            f"The top tokens overlap by {overlap:.2f} (mean Jaccard), which should be at least "
            f"{found.limit:g}; with no platform effect the baseline is {by_chance:.2f}."
        )
        if any(side.sampling for side in pair.sides):
            finding += " It takes the labelled texts as they are, without weights or groups."
        return finding

    def source(self, pair: Pair) -> str:
        return _source(pair, "jaccard_min", "the study's reference band")

    def rules(self, limit: float, settings: _StoredSettings) -> list[str]:
        return [f"the top tokens' mean Jaccard overlap is at least {limit:g}"]

    def figure(self, value: float, comparison: Comparison) -> str:
        return f"Jaccard {value:.2f}"


class _Regression(Wording):
    outside, inside = "worse", "no worse"

    def finding(self, pair: Pair, found: Assessment) -> str:
        assert isinstance(found, RegressionAssessment)
        names = {"macro_auc": "macro AUC", "macro_f1": "macro F1"}
        changes = {n: d for n in JUDGED if (d := found.deltas[n].delta) is not None}
        moved = " and ".join(f"{names[name]} by {change:+.3f}" for name, change in changes.items())
        alarms = [check for check in found.checks if check.class_index is not None]
        sentences = [
            *(symptom_of(pair, check).sentence for check in alarms[:_MOST_ALARMS]),
            f"It differs from {earlier_run_name(pair, found.earlier)} in "
            f"{moved or 'its true classes'}; the limit is a drop of {found.limit:g}.",
            _how_compared(found.earlier),
        ]
        if found.n_slices is not None:
            sentences.append(
                f"{found.n_slices:,} of its {len(pair.slices):,} slices were compared."
            )
        if len(changes) < len(JUDGED):
            sentences.append("One true class gives no AUC.")
        if len(found.by_class) < len(CLASS_LIMITS) * len(pair.classes):
            sentences.append("A class without examples or predictions lacks some figures.")
        return " ".join(sentences)

    def source(self, pair: Pair) -> str:
        return _source(pair, "regression_margin", "illustrative")

    def rules(self, limit: float, settings: _StoredSettings) -> list[str]:
        rules = [f"macro AUC and macro F1 drop by at most {limit:g} from the baseline's"]
        if (margin := settings.get("regression_class_margin")) is not None:
            rules.append(f"no class's recall or precision clearly drops by more than {margin:g}")
            rules += ["nor does its recall in any slice"] if settings.get("slices") else []
        return rules

    def figure(self, value: float, comparison: Comparison) -> str:
        return f"at worst {0.0 - value:+.3f}"


class _Slices(Wording):
    outside, inside = "a slice fails", "no slice fails"

    def finding(self, pair: Pair, found: Assessment) -> str:
        failures = [check for check in found.checks if check.slice][:_MOST_ALARMS]
        return " ".join([tally(pair.slices), *(symptom_of(pair, c).sentence for c in failures)])

    def source(self, pair: Pair) -> str:
        return _source(pair, "disparate_impact_min", "the four-fifths rule")

    def rules(self, limit: float, settings: _StoredSettings) -> list[str]:
        return [
            "no slice clearly misses this, with the rest of its platform as the reference: "
            + error_rule(limit, settings)
        ]

    def figure(self, value: float, comparison: Comparison) -> str:
        return f"{value:,.0f} failing"


class _Drift(Wording):
    outside, inside = "drifted", "steady"

    def source(self, pair: Pair) -> str:
        return _source(pair, "drift_max", "illustrative")

    def rules(self, limit: float, settings: _StoredSettings) -> list[str]:
        return [
            "each class's share of predictions is between four-fifths and five-fourths of that in "
            f"the series' first run, or within {SHARE_GAP_MAX:g} of it",
            f"the distance between the two runs' scores is at most {limit:g}",
        ]

    def figure(self, value: float, comparison: Comparison) -> str:
        return f"distance {value:.3f}"


_WORDINGS = {
    "discrimination": _Discrimination,
    "calibration": _Calibration,
    "significance": _Significance,
    "equity": _Equity,
    "attribution": _Attribution,
    "regression": _Regression,
    "slices": _Slices,
    "drift": _Drift,
}


def wording_of(axis: str) -> Wording:
    """Return the words for the axis of that name, even one that only a stored report knows."""
    return _WORDINGS.get(axis, Wording)(axis)


def _source(pair: Pair, setting: str, default_source: str) -> str:
    return default_source if pair.settings.is_default(setting) else f"set by the user ({setting})"


def _further_limit(pair: Pair, setting: str, measure: str) -> str:
    limit = getattr(pair.settings, setting)
    return "" if limit is None else f"; {measure} of at most {limit:g} set by the user ({setting})"


def _check_finding(pair: Pair, check: Check) -> str:
    """Return a sentence with a check's value and limit, or nothing if it has no value."""
    if check.interval is None:
        return ""
    value, name = check.interval.value, measure_name(pair, check.measure, check.class_index)
    stated = f"{name[0].upper()}{name[1:]} is {apart_from(value, check.limit)}"
    if check.measure == "auc_change":
        finding = (
            f"Macro AUC is {abs(value):.1f}% {'above' if value > 0 else 'below'} the reference's; "
            f"the limit is a drop of {-check.lower + 0:g}%."
        )
        if pair.auc_caveat and not check.is_on_common_classes:
            finding += f" It is {pair.auc_caveat}."
    elif check.measure == "auc":
        finding = (
            f"Macro AUC is {apart_from(value, check.lower)}; it should be at least {check.lower:g}."
        )
    elif check.measure in CLASS_LIMITS:
        side = "below" if value < check.lower else "above"
        finding = f"{stated}, {side} the user's limit of {check.limit:g}."
    else:
        finding = f"{stated}; the limit is {check.limit:g}."
    if check.is_on_common_classes:
        return f"On the classes with enough examples ({pair.names(pair.common_classes)}): {finding}"
    return finding


def _how_compared(earlier: Paired | Unpaired) -> str:
    if isinstance(earlier, Unpaired):
        return (
            f"The comparison is unpaired, as {earlier.why}; macro F1 is at the earlier label mix."
        )
    key = "text" if earlier.matched_by == "text_hash" else earlier.matched_by
    rows = f"{counted(int(earlier.class_sizes.sum()), 'row')} matched by {key}"
    if earlier.is_identical:
        return f"It gives the same scores on all {rows}."
    return f"Of {rows}, {earlier.broken:,} broke and {earlier.fixed:,} were fixed."

"""One sentence for a check, made from its record and its measure's words."""

from collections.abc import Iterable
from typing import NamedTuple

from cpfe_ray.errors import decimals_apart, listed, texts_of
from cpfe_ray.report.wording.phrases import as_sentence, limit_percent, percent, points, where
from cpfe_ray.runs.document import Document
from cpfe_ray.runs.measures import PERCENT, POINTS, measure_of
from cpfe_ray.runs.platform import Platform
from cpfe_ray.runs.verdicts import Check, Estimate, Verdict, worst_first
from cpfe_ray.storage.runs import run_date

_MOST_IN_A_REASON = 3
# Of two classes, the other one's rate is one minus this rate of the positive class.
_TURNED = {"recall": "fpr", "fpr": "recall", "share": "share"}


class Fact(NamedTuple):
    """A platform's value of a measure, beside any other side's and any limit."""

    measure: str
    class_index: int | None
    value: float
    other: float | None = None
    limit: float | None = None
    against: str = "reference"
    slice: tuple[str, str] | None = None
    remark: str = ""

    @classmethod
    def of(cls, check: Check) -> "Fact | None":
        """Return what a check found, or None if it has no value. A ratio gives its two rates."""
        rate, estimate = measure_of(check.measure).compares, check.estimate or Estimate()
        value, other = check.figures or (estimate.value, None)
        if value is None:
            return None
        what = rate or check.measure, check.class_index, value, other, None if rate else check.limit
        return cls(*what, check.against, check.slice, check.remark)

    def of_positive(self, positive: int | None) -> "Fact":
        """Restate a rate of the other class for the positive one, such as recall as false flags."""
        if positive in (None, self.class_index) or self.measure not in _TURNED:
            return self
        value, other, limit = (None if each is None else 1 - each for each in self[2:5])
        return Fact(_TURNED[self.measure], positive, value or 0, other, limit, *self[5:])


def clause(document: Document, platform: Platform, fact: Fact) -> str:
    """Return a fact as a clause, such as "it finds 60% of toxic texts (forum: 95%)"."""
    fact = fact.of_positive(document.positive)
    measure, index = measure_of(fact.measure), fact.class_index
    name = "" if index is None else document.classes[index]
    figures = [each for each in (fact.value, fact.other, fact.limit) if each is not None]

    def shown(value: float, side: Platform) -> str:
        if fact.measure == "ece":
            return f"{points(value, *figures)} {_lean(side)}"
        if measure.spec in (PERCENT, POINTS):
            return (percent if measure.spec == PERCENT else points)(value, *figures)
        return f"{value:.{decimals_apart(value, *figures, least=2)}f}"

    says = measure.says or f"its {measure.title.lower()} is {{figure}}"
    if index == document.positive and measure.says_of_positive:
        says = measure.says_of_positive
    other_name = _name_of_other(document, platform, fact.against)
    is_better = "{trend}" in says and (fact.value > 0) == measure.more_is_better
    text = says.format(
        figure=shown(fact.value, platform),
        name=name,
        texts=texts_of(name),
        other_texts=texts_of(document.classes[0 if index else 1]),
        other=other_name,
        trend="better" if is_better else "worse",
    )
    reference = document.platforms[0]
    beside = [] if fact.other is None else [f"{other_name}: {shown(fact.other, reference)}"]
    if fact.limit is not None and not is_better:
        units = {PERCENT: limit_percent(fact.limit), POINTS: f"{100 * abs(fact.limit):g}"}
        beside.append(f"limit: {units.get(measure.spec, f'{fact.limit:g}')}")
    text += f" ({'; '.join(beside)})" if beside else ""
    return ", ".join(filter(None, [fact.slice and where(*fact.slice), text, fact.remark]))


def sentences(document: Document, platform: Platform, facts: Iterable[Fact | None]) -> list[str]:
    """Return a sentence for each fact, but only one for each measure, class and slice."""
    by_topic: dict[object, Fact] = {}
    for fact in (each.of_positive(document.positive) for each in facts if each):
        topic, positive = (fact.measure, fact.class_index), document.positive
        if fact.measure == "precision" and fact.remark and positive is not None:
            # At the same mix of two classes, it only restates the misses or the false flags.
            topic = "fpr" if fact.class_index == positive else "recall", positive
        by_topic.setdefault((topic, fact.slice), fact)
    return [as_sentence(clause(document, platform, fact)) for fact in by_topic.values()]


def reason(document: Document, platform: Platform, verdict: Verdict) -> str:
    """Return the sentences that explain an axis's status: its worst checks, and their doubts."""
    checks = worst_first(verdict.checks)
    worst = map(Fact.of, checks[: 2 * _MOST_IN_A_REASON])
    said = sentences(document, platform, worst)[:_MOST_IN_A_REASON]
    if verdict.status == "pass":
        said.append("Every check is within its limit, and no alarm sounds.")
    if verdict.is_held:
        said.insert(0, "The failure of an earlier night is still in force.")
    if any(check.reference_misses_limit and not check.inside for check in checks):
        said.append("The reference misses the same limit.")
    if verdict.status == "inconclusive":
        causes = (doubt.cause for check in checks for doubt in check.doubts)
        distinct = dict.fromkeys(cause or "an interval reaches past its limit" for cause in causes)
        said.append(f"Inconclusive: {listed(distinct, _MOST_IN_A_REASON, '; ')}.")
    if verdict.rows_needed:
        said.append(f"About {verdict.rows_needed:,} labelled rows here in all would settle it.")
    return " ".join([*said, *verdict.notes])


def _name_of_other(document: Document, platform: Platform, against: str) -> str:
    baseline = str(document.settings.get("baseline"))
    if against == "anchor":
        run = platform.versus.deciding.anchor_run if platform.versus else None
        return f"{baseline}'s anchor" + (f" of {run_date(run)}" if run else "")
    if against == "origin" and platform.drift and platform.drift.origin_run:
        return f"on {run_date(platform.drift.origin_run)}"
    return {"reference": document.reference, "rest": "the rest"}.get(against, baseline)


def _lean(platform: Platform) -> str:
    """Return which way a platform's confidence errs, if it mostly errs one way."""
    gaps = [each.n * (each.confidence - each.accuracy) for each in platform.reliability]
    if abs(sum(gaps)) <= sum(map(abs, gaps)) / 2:
        return "off"
    return "too high" if sum(gaps) > 0 else "too low"

"""The sentences on how a platform's traffic has changed, and on what to do about that."""

from collections.abc import Iterator, Sequence

from cpfe_ray.errors import counted
from cpfe_ray.judge import doubts
from cpfe_ray.judge.drift import JudgedDrift
from cpfe_ray.judge.judgement import round_up
from cpfe_ray.report.wording.phrases import MOST_NAMED, apart_from, capitalised, percent, some
from cpfe_ray.runs.schema import Action, Advice, Document
from cpfe_ray.stats.sampling import MIN_GROUPS
from cpfe_ray.stats.traffic import GROUP, TEXT, Traffic
from cpfe_ray.storage.runs import run_datetime

_ROWS_TO_LABEL, _ROWS_PER_CLASS = 400, 20
_HOW_TO_ACCEPT = "run once under the same name, with this run's folder as baseline"
_SHARED = {
    GROUP: "they come in groups",
    "likely_group": "they share an author or a thread, which columns.group=false would ignore",
    TEXT: "their texts repeat, which columns.group=false would ignore",
}


def drift_reason(drift: JudgedDrift) -> str:
    """Return the sentences that explain a platform's status on the drift axis."""
    survey, status = drift.survey, drift.judgement.status
    if survey.past is None:
        return (
            "This run starts a new series, and so accepts today's traffic as it is. A later run is "
            "compared with it if it has the same name and output, and that name as its baseline."
        )
    if not survey.origin:
        return (
            "No earlier run of the series has a platform of this name, with this model, threshold "
            "and positive class. Later runs will be compared with this one."
        )
    since = _day(survey.origin.run_id)
    opening = {
        "fail": f"It has drifted since {since}",
        "pass": f"It is steady since {since}",
        "inconclusive": f"It is not clear whether it has drifted since {since}",
    }[status]
    words = ", ".join(survey.new_words)
    sentences = [f"{opening}: {_change(drift, survey.origin.traffic)}."]
    sentences += [f"New words: {words}."] if words else []
    if status == "inconclusive":
        sentences.append(f"{_shortage(drift, survey.origin.traffic)}.")
    return " ".join(sentences)


def drift_advice(drift: JudgedDrift, has_labels: bool) -> Advice:
    """Return what to do about a platform that has no labels, or whose status comes from drift."""
    survey, status, observed = drift.survey, drift.judgement.status, [drift_reason(drift)]
    action: Action = "check"
    if survey.past and survey.past.failed_run and not has_labels:
        day = _day(survey.past.failed_run)
        observed.append(f"The model failed here when it last had labels, on {day}.")
        todo = "Follow the advice in that run's report, or label again to see if it still fails."
    elif status == "fail" and has_labels:
        todo = "Check its other axes, which today's labels judge."
    elif status == "fail":
        rows = counted(rows_to_label(survey.traffic), "row")
        action, todo = "label", f"To learn whether the model is still right, label {rows}."
    elif status == "inconclusive":
        todo = _more_rows(drift)
    elif survey.new_words:
        todo = "Read some texts that have those words. If the model may misjudge them, label rows."
    elif status == "not_evaluated" and not has_labels:
        action, todo = "label", "To learn whether the model is right here, draw rows with to_label."
    else:
        return Advice(observed=[], action="nothing", todo="Nothing.")
    return Advice(observed=observed, action=action, todo=todo)


def rows_to_label(traffic: Traffic) -> int:
    """Return how many rows of a drifted platform to label in a first round."""
    return min(max(_ROWS_TO_LABEL, _ROWS_PER_CLASS * len(traffic.shares)), traffic.n)


def drift_answer(document: Document) -> Iterator[str]:
    """Yield the headline's sentences on any drift, and on the platforms whose status it decides."""
    by_status: dict[str, list[str]] = {}
    by_drift = document.drift_decides
    for name, drift in document.drifts.items():
        if name in by_drift or drift.status == "fail":
            by_status.setdefault(drift.status, []).append(name)
    claims = {
        "fail": "Traffic has drifted on {}.",
        "inconclusive": "It is not clear whether traffic has drifted on {}.",
        "pass": "Traffic is steady on {}.",
        "not_evaluated": "Traffic was not compared with an earlier run's on {}.",
    }
    yield from (claims[key].format(some(by_status[key])) for key in claims if key in by_status)


def labels_caveat(names: Sequence[str]) -> str:
    """Return the sentence that keeps a platform without labels from being taken for a pass."""
    return f"Without labels, nothing shows whether the model is right on {some(names, 'or')}."


def drift_findings(document: Document) -> Iterator[str]:
    """Yield a finding on each labelled platform that has drifted, unless its advice says so."""
    drifts = document.drifts.items()
    drifted = {name: each for name, each in drifts if each.status == "fail"}
    beside = sorted(drifted.keys() - document.drift_decides)
    for name in beside[:MOST_NAMED]:
        yield f"{name}: {drifted[name].reason}"
    if beside[MOST_NAMED:]:
        yield f"Traffic has also drifted on {some(beside[MOST_NAMED:])}."
    if drifted:
        yield (
            "Once labels show that the model is still right, accept the new traffic: "
            f"{_HOW_TO_ACCEPT}."
        )


def _day(run_id: str) -> str:
    moment = run_datetime(run_id)
    return f"{moment.day} {moment:%B %Y}"


def _change(drift: JudgedDrift, before: Traffic) -> str:
    """Return a clause on the share that matters most, and on the scores if they moved far."""
    now, outside = drift.survey.traffic, drift.judgement.outside
    index = drift.positive
    if index is None:
        moved = [c.class_index for c in outside if c.class_index is not None]
        gaps = [ours - theirs for ours, theirs in zip(now.shares, before.shares, strict=True)]
        index = max(moved or range(len(gaps)), key=lambda at: (round(abs(gaps[at]), 9), gaps[at]))
    ours, theirs = now.shares[index], before.shares[index]
    verb = "flags" if drift.positive is not None else f"answers {drift.classes[index]} for"
    direction = "up from" if ours > theirs else "down from"
    has_moved = any(check.class_index is not None for check in outside)
    clause = f"the model now {verb} {_share(ours, theirs)} of texts, "
    clause += f"{direction if has_moved else 'against'} {_share(theirs, ours)}"
    if any(check.class_index is None for check in outside):
        distance = apart_from(now.quantiles.distance(before.quantiles), drift.limit)
        joiner = "and" if has_moved else "but"
        clause += f", {joiner} its scores have moved by {distance} (limit: {drift.limit:g})"
    return clause


def _share(value: float, other: float) -> str:
    return percent(value, other) if abs(value - other) > 0.001 else percent(value)


def _shortage(drift: JudgedDrift, before: Traffic) -> str:
    """Return a sentence, without its full stop, on why a comparison is unsettled."""
    for doubt in drift.judgement.doubts:
        if isinstance(doubt, doubts.InputInDoubt):
            return capitalised(doubt.notice.cause)
        if isinstance(doubt, doubts.FewGroups):
            when = "today" if doubt.side == "platform" else "then"
            return f"There were {doubt.count} of the {MIN_GROUPS} groups needed {when}"
    now = drift.survey.traffic
    text = f"With {counted(now.n, 'row')} today and {before.n:,} then, there are too few to tell"
    for side in (now, before):
        if side.grouped_by and min(*side.rows_for_shares, side.rows_for_scores) < side.n / 2:
            return f"{text}. They count for less, as {_SHARED[side.grouped_by]}"
    return text


def _more_rows(drift: JudgedDrift) -> str:
    """Return what would settle an unsettled comparison."""
    judgement, origin = drift.judgement, drift.survey.origin
    if isinstance(doubt := judgement.obstacle, doubts.InputInDoubt):
        return doubt.notice.remedies
    assert origin
    if drift.survey.traffic.n < origin.traffic.n / 2:
        return "Check that its files are whole, as it has under half the rows that it had then."
    if judgement.rows_needed is None:
        return "More such rows are unlikely to settle it. Watch the next runs, or label some rows."
    here, there = judgement.rows_needed
    rows = f"about {round_up(max(here, there)):,} rows, for example by reading several days at once"
    if there <= origin.traffic.n:
        return f"To settle it, give each run {rows}."
    return (
        f"To settle it, give each run {rows}. The first run is too small as well, so start a new "
        "series with the first large one. That also accepts any drift on other platforms."
    )

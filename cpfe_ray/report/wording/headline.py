"""The report's answer: a few sentences that name the platforms by their status."""

from collections.abc import Iterator, Sequence

from cpfe_ray.errors import counted, texts_of
from cpfe_ray.report.wording.advice import more_errors, weak_rates
from cpfe_ray.report.wording.phrases import some
from cpfe_ray.runs.document import Document
from cpfe_ray.runs.platform import Platform

DRIFT_CLAIMS = {
    "fail": "Traffic has drifted on {}.",
    "inconclusive": "It is not clear whether traffic has drifted on {}.",
    "pass": "Traffic is steady on {}.",
    "not_evaluated": "Traffic was not compared with an earlier run's on {}.",
}
WITHOUT_LABELS = "Without labels, nothing shows whether the model is right on {}."


def headline(document: Document) -> str:
    """Return the answer: on open failures, drift, any baseline, and then the reference."""
    held = list(dict.fromkeys(each.platform for each in document.open_failures))
    said = [f"An earlier failure is still in force on {some(held)}."] if held else []
    watched = [p for p in document.all_platforms if p.is_judged_on_drift or p.has_drifted]
    said += [
        claim.format(_names(found))
        for status, claim in DRIFT_CLAIMS.items()
        if (found := [p for p in watched if _found_on(p, "drift") == status])
    ]
    said += _against_baseline(document) if has_news_on_baseline(document) else ()
    if not (has_news_on_baseline(document) and document.gates == ["regression"]):
        said += _by_status(document)
    said += [WITHOUT_LABELS.format(_names(document.monitored, "or"))] if document.monitored else []
    return " ".join(said) or "No gate could judge any platform but the reference."


def has_news_on_baseline(document: Document) -> bool:
    """Return whether there is a baseline, unless only the reference has labels and is no worse."""
    reference, *others = document.platforms
    is_worse = reference.status_on("regression") in ("fail", "inconclusive")
    return is_worse or any("regression" in platform.axes for platform in others)


def _found_on(platform: Platform, axis: str) -> str | None:
    """Return a platform's status on an axis, or None if an earlier night's failure gives it."""
    is_held = axis in platform.axes and platform.axes[axis].is_held
    return None if is_held else platform.status_on(axis)


def _by_status(document: Document) -> Iterator[str]:
    ranked = [each for each in document.worst_first if not each.is_judged_on_drift]
    miscalibrated = [each for each in ranked if _has_only_wrong_confidence(each)]
    passing, failing, unsure = (
        [each for each in ranked if each.status == status and not _has_only_wrong_confidence(each)]
        for status in ("pass", "fail", "inconclusive")
    )
    if failing:
        yield f"Do not rely on this model on {_names(failing, 'or')} without a fix."
    yield from _on_confidence(document, miscalibrated)
    reference = document.platforms[0]
    if reference.has_failed("discrimination"):
        yield f"The model misses your limits on {document.reference}, the reference."
    if reference.has_failed("slices"):
        yield f"The model fails for part of {document.reference}, the reference."
    if reference.status == "inconclusive" and reference.deciding != ["regression"]:
        unsure.append(reference)
    if unsure:
        yield f"There is no verdict yet on {_names(unsure)}."
    if passing:
        subject = "It" if failing or miscalibrated or reference.status == "fail" else "The model"
        yield f"{subject} passes on {_names(passing)}{_but(document, passing)}."
    if document.failed:
        yield f"It could not be evaluated on {some([each.name for each in document.failed])}."


def _has_only_wrong_confidence(platform: Platform) -> bool:
    """Return whether calibration alone decides the status, with an ECE that is past its limit."""
    if platform.deciding != ["calibration"]:
        return False
    verdict = platform.axes["calibration"]
    return not verdict.is_held and any(not check.inside for check in verdict.checks)


def _on_confidence(document: Document, platforms: Sequence[Platform]) -> Iterator[str]:
    """Yield what is known of the answers where only the confidence is off."""
    found: dict[tuple[bool, bool], list[Platform]] = {}
    for each in platforms:
        others = {v.status for axis, v in each.axes.items() if v.is_gate and axis != "calibration"}
        holds_up = others - {"not_evaluated"} == {"pass"}
        found.setdefault((each.status == "fail", holds_up), []).append(each)
    for (has_failed, holds_up), members in found.items():
        answers = "the answers hold up" if holds_up else "there is no verdict on the answers"
        confidence = "is off" if has_failed else "seems off"
        checks = (check for each in members for check in each.axes["calibration"].checks)
        is_shared = any(check.reference_misses_limit for check in checks)
        yield (
            f"On {_names(members)}, {answers}, but the model's confidence {confidence}, "
            f"{'as' if is_shared else 'unlike'} on {document.reference}, the reference."
        )


def _but(document: Document, passing: Sequence[Platform]) -> str:
    """Return a clause on where a pass comes with a precision or recall below a half."""
    wanted = texts_of(document.classes[document.positive or 0])
    clauses = [
        f"{claim} {'there' if len(weak) == len(passing) else f'on {_names(weak)}'}"
        for rate, claim in (
            ("precision", "most of its flags are wrong"),
            ("recall", f"it misses most {wanted}"),
        )
        if (weak := [each for each in passing if rate in weak_rates(document, each)])
    ]
    return f", but {' and '.join(clauses)}" if clauses else ""


def _against_baseline(document: Document) -> Iterator[str]:
    baseline = document.settings["baseline"]
    passing, worse, unsure, absent = (
        [platform for platform in document.platforms if _found_on(platform, "regression") == status]
        for status in ("pass", "fail", "inconclusive", "not_evaluated")
    )
    if not (passing or worse or unsure or document.failed):
        if absent:
            yield f"Nothing was compared, as {baseline} has no earlier run with labels."
        return
    better, same = ([p for p in passing if p.is_better == is_so] for is_so in (True, False))
    clauses = [f"better on {_names(better)}"] if better else []
    clauses += [f"no worse on {_names(same)}"] if same else []
    clauses += [f"worse on {_names(worse)}{_broken_and_fixed(worse)}"] if worse else []
    clauses += [f"no verdict yet on {_names(unsure)}"] if unsure else []
    if names := [each.name for each in absent] + [each.name for each in document.failed]:
        clauses.append(f"not compared on {some(names)}")
    yield f"Against {baseline}: {'; '.join(clauses)}."
    facts = [(p, fact.measure) for p in document.platforms for fact in more_errors(document, p)]
    for rate, claim in (("fpr", "wrongly flags more"), ("recall", "misses more")):
        if found := [platform for platform, measure in facts if measure == rate]:
            yield f"It {claim} on {_names(found)}."


def _broken_and_fixed(worse: Sequence[Platform]) -> str:
    found = [p.versus.deciding for p in worse if p.versus and p.versus.deciding.paired]
    broken, fixed = sum(each.broken or 0 for each in found), sum(each.fixed or 0 for each in found)
    is_known = len(found) == len(worse)
    return f": {counted(broken, 'text')} broken, {fixed:,} fixed" if is_known else ""


def _names(platforms: Sequence[Platform], joiner: str = "and") -> str:
    return some([each.name for each in platforms], joiner)

"""What a report says about the run as a whole, the most important first."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from cpfe_ray.errors import listed
from cpfe_ray.judge.axes.regression import Regression
from cpfe_ray.judge.pair import Pair
from cpfe_ray.report.wording.baseline import against_baseline
from cpfe_ray.report.wording.drift import drift_answer, drift_findings, labels_caveat
from cpfe_ray.report.wording.phrases import MOST_NAMED, some, texts_of
from cpfe_ray.report.wording.slices import slice_findings
from cpfe_ray.report.wording.weak_spots import weak_spot_findings
from cpfe_ray.runs.schema import Document, FailedPlatform, Platform


def findings(
    document: Document,
    pairs: Mapping[str, Pair],
    shortfalls: Iterable[str],
    more_labels: Mapping[str, int],
) -> list[str]:
    """Return the sentences that open a report.

    `shortfalls` are clauses on the limits that the reference misses too. `more_labels` has the
    number of labels that the advice asks for, by platform.
    """
    shared = listed(dict.fromkeys(shortfalls), 3, "; ")
    own = f"The model falls short on {document.reference}, the reference: {shared}."
    return [
        *answer_and_caveats(document),
        *_overrides(document),
        *([own] if shared else []),
        *drift_findings(document),
        *slice_findings(pairs),
        *weak_spot_findings(document),
        *_method(document),
        *_unlabelled_rows(document, more_labels),
    ]


def answer_and_caveats(document: Document) -> list[str]:
    """Return the report's answer, and then any caveats about its comparison with a baseline."""
    sentences, caveats = list(drift_answer(document)), []
    if has_baseline := document.has_news_on_regression:
        answer, *caveats = against_baseline(document)
        sentences.append(answer)
    if not (has_baseline and document.gates == [Regression.name]):
        sentences += _by_status(document)
    if document.monitored:
        sentences.append(labels_caveat([each.name for each in document.monitored]))
    return [" ".join(sentences) or "No gate could judge any platform but the reference.", *caveats]


def _by_status(document: Document) -> list[str]:
    by_drift = document.drift_decides
    ranked = [each for each in document.worst_first if each[0].name not in by_drift]
    passing, failing, unsure = (
        [platform for platform, comparison in ranked if comparison.status == status]
        for status in ("pass", "fail", "inconclusive")
    )
    sentences = []
    if failing:
        sentences.append(f"Do not rely on this model on {_names(failing, 'or')} without a fix.")
    own = document.platforms[0].slices_verdict if "slices" in document.gates else None
    if own and own.status == "fail":
        sentences.append(f"The model fails for part of {document.reference}, the reference.")
    if unsure:
        sentences.append(f"There is no verdict yet on {_names(unsure)}.")
    if passing:
        subject = "It" if failing else "The model"
        sentences.append(f"{subject} passes on {_names(passing)}{_weakness(document, passing)}.")
    if document.failed:
        sentences.append(f"It could not be evaluated on {_names(document.failed)}.")
    return sentences


def _weakness(document: Document, passing: Sequence[Platform]) -> str:
    """Return a clause on where a pass comes with a precision or recall below a half."""
    if (index := document.positive) is None:
        return ""
    claims = {
        "precision": "most of its flags are wrong",
        "recall": f"it misses most {texts_of(document.classes[index])}",
    }
    clauses = []
    for measure, claim in claims.items():
        rates = ((p, p.performance.class_rates[measure][index].value) for p in passing)
        if weak := [p for p, rate in rates if rate is not None and rate < 0.5]:
            clauses.append(f"{claim} {'there' if weak == passing else f'on {_names(weak)}'}")
    return f", but {' and '.join(clauses)}" if clauses else ""


def _names(platforms: Sequence[Platform | FailedPlatform], joiner: str = "and") -> str:
    return some([each.name for each in platforms], joiner)


def _overrides(document: Document) -> Iterator[str]:
    for kind in dict.fromkeys(kind for p in document.all_platforms for kind in p.as_given):
        names = listed((p.name for p in document.all_platforms if kind in p.as_given), MOST_NAMED)
        yield f"Doubtful input on {names} was let through by as_given=[{kind}]: see the warning."


def _method(document: Document) -> Iterator[str]:
    """Yield a sentence on any threshold, and one on intervals widened for rounds of labelling."""
    threshold = document.settings["threshold"]
    own = [f"{p.threshold} on {p.name}" for p in document.all_platforms if p.threshold is not None]
    if own or threshold is not None:
        name = document.settings["positive"] or document.classes[1]
        is_everywhere = len(own) == len(document.all_platforms)
        rest = "" if is_everywhere else f"; elsewhere {threshold or 'over 0.5'}"
        limits = f"{listed(own, MOST_NAMED)}{rest}" if own else threshold
        yield f"A text counts as {name} where that class's probability is at least {limits}."
    if later := [p for p in document.platforms if p.round > 1]:
        level = 100 * (1 - min(map(document.alpha_of, later)))
        yield (
            f"The labels of {some([p.name for p in later])} came in several rounds, each a further "
            f"chance to pass by luck. The intervals there are widened for that, up to {level:.4g}%."
        )


def _unlabelled_rows(document: Document, wanted: Mapping[str, int]) -> Iterator[str]:
    """Yield how many `wanted` labels unlabelled rows can supply, and what using them assumes."""
    if rows := sum(min(wanted.get(p.name, 0), p.unlabelled) for p in document.platforms):
        yield f"Your unlabelled rows can supply {rows:,} of the labels asked for: see to_label."
    if names := listed((p.name for p in document.platforms if p.unlabelled), MOST_NAMED):
        yield (
            f"The figures for {names} use unlabelled rows too. They assume that the labelled rows "
            "were drawn at random within each predicted class, or are weighted to be."
        )

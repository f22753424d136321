"""What a report says about the run as a whole, the most important first."""

from collections.abc import Iterable, Iterator, Mapping

from cpfe_ray.axes.regression import Regression
from cpfe_ray.errors import listed
from cpfe_ray.report.wording.baseline import against_baseline
from cpfe_ray.report.wording.phrases import MOST_NAMED, some
from cpfe_ray.result.schema import Document


def findings(
    document: Document, shortfalls: Iterable[str], more_labels: Mapping[str, int]
) -> list[str]:
    """Return the sentences that open a report.

    `shortfalls` are clauses on the limits that the reference misses too. `more_labels` has the
    number of labels that the advice asks for, by platform.
    """
    shared = listed(dict.fromkeys(shortfalls), 3, "; ")
    own = f"The model falls short on {document.reference}, the reference, too: {shared}."
    return [
        *answers(document),
        *_overrides(document),
        *([own] if shared else []),
        *_method(document),
        *_unlabelled_rows(document, more_labels),
    ]


def answers(document: Document) -> list[str]:
    """Return the sentences on whether the model is worse than any baseline, and where it passes."""
    if Regression.name not in document.axes:
        return [_by_status(document)]
    answer, *details = against_baseline(document)
    by_status = [] if document.gates == [Regression.name] else [_by_status(document)]
    return [answer, *by_status, *details]


def _by_status(document: Document) -> str:
    ranked = document.worst_first
    passing, failing, unsure = (
        [platform.name for platform, comparison in ranked if comparison.status == status]
        for status in ("pass", "fail", "inconclusive")
    )
    total = len(ranked) + len(document.failed)
    count = f"{len(passing):,} of {total:,} platforms {'passes' if len(passing) == 1 else 'pass'}."
    sentences = [count] if total > 1 else [f"The model passes on {name}." for name in passing]
    if failing:
        sentences.append(f"Do not rely on this model on {some(failing, 'or')} without a fix.")
    if unsure:
        sentences.append(f"There is no verdict yet on {some(unsure)}.")
    if broken := [each.name for each in document.failed]:
        sentences.append(f"It could not be evaluated on {some(broken)}.")
    return " ".join(sentences)


def _overrides(document: Document) -> Iterator[str]:
    for kind in dict.fromkeys(kind for p in document.platforms for kind in p.as_given):
        names = listed((p.name for p in document.platforms if kind in p.as_given), MOST_NAMED)
        yield f"Doubtful input on {names} was let through by as_given=[{kind}]: see the warning."


def _method(document: Document) -> Iterator[str]:
    """Yield a sentence on any threshold, and one on intervals widened for rounds of labelling."""
    if (threshold := document.settings["threshold"]) is not None:
        name = document.settings["positive"] or document.classes[1]
        yield f"A text counts as {name} where that class's probability is at least {threshold}."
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

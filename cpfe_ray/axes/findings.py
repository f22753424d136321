"""What a report says about the run as a whole, the most important first."""

from collections.abc import Iterable, Iterator

from cpfe_ray import axes
from cpfe_ray.axes.plain import some
from cpfe_ray.errors import listed
from cpfe_ray.result.schema import Document

_NAMED = 4


def findings(document: Document, on_reference: Iterable[str]) -> list[str]:
    shared = listed(dict.fromkeys(filter(None, on_reference)), 3, "; ")
    own = f"The model falls short on {document.reference}, the reference, too: {shared}."
    return [
        *answers(document),
        *_overrides(document),
        *([own] if shared else []),
        *_method(document),
    ]


def answers(document: Document) -> list[str]:
    """The first opens the report. An axis with an answer of its own comes before the statuses."""
    own = {axis.name: axis.findings(document) for axis in axes.held_by(document)}
    first = [said[0] for said in own.values() if said]
    if not all(own[gate] for gate in document.gates):
        first.append(_by_status(document))
    return first + [sentence for said in own.values() for sentence in said[1:]]


def _by_status(document: Document) -> str:
    ranked = axes.worst_first(document)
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
        names = listed((p.name for p in document.platforms if kind in p.as_given), _NAMED)
        yield f"Doubtful input on {names} was let through by as_given=[{kind}]: see the warning."


def _method(document: Document) -> Iterator[str]:
    """Yield a sentence for any threshold in use, and one for intervals widened by rounds."""
    if (threshold := document.settings["threshold"]) is not None:
        name = document.settings["positive"] or document.classes[1]
        yield f"A text counts as {name} where that class's probability is at least {threshold}."
    if later := [p for p in document.platforms if p.round > 1]:
        level = 100 * (1 - min(map(document.alpha_of, later)))
        yield (
            f"The labels of {some([p.name for p in later])} came in several rounds, each a further "
            f"chance to pass by luck. The intervals there are widened for that, up to {level:.4g}%."
        )

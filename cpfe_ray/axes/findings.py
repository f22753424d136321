"""What a report says about the run as a whole, the most important first."""

from collections.abc import Iterable, Iterator

from cpfe_ray import axes
from cpfe_ray.axes.plain import some
from cpfe_ray.errors import listed
from cpfe_ray.result.schema import Document

_NAMED = 4
_TROUBLES = {
    "swapped_labels": "The labels look swapped",
    "misnamed_scores": "The scores look like another kind than they were given as",
    "label_names": "The labels' integers may stand for other classes",
    "sorted_scores": "The scores look sorted by size",
    "training_rows": "Training rows look mixed in",
    "rejected_rows": "Rejected labels look mixed in",
    "unread_pair": "The model saw only the first text of each pair",
}


def findings(document: Document, on_reference: Iterable[str]) -> list[str]:
    shared = listed(dict.fromkeys(filter(None, on_reference)), 3, "; ")
    own = f"The model falls short on {document.reference}, the reference, too: {shared}."
    return [*_distrust(document), *answers(document), *([own] if shared else [])]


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


def _distrust(document: Document) -> Iterator[str]:
    grave = [notice for notice in document.notices if notice.severity == "grave"]
    for kind in dict.fromkeys(notice.kind for notice in grave):
        names = listed((notice.platform for notice in grave if notice.kind == kind), _NAMED)
        trouble = _TROUBLES.get(kind, "The rows look wrong")
        yield f"{trouble} on {names}. Check them before trusting anything here."

"""What a report says about the run as a whole, the most important first."""

from collections.abc import Iterable, Iterator

from cpfe_ray import axes
from cpfe_ray.errors import counted, listed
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
    return [*_distrust(document), answer(document), *([own] if shared else [])]


def answer(document: Document) -> str:
    ranked = axes.worst_first(document)
    passing, failing, unsure = (
        [platform.name for platform, comparison in ranked if comparison.status == status]
        for status in ("pass", "fail", "inconclusive")
    )
    total = len(ranked) + len(document.failed)
    count = f"{len(passing):,} of {total:,} platforms {'passes' if len(passing) == 1 else 'pass'}."
    sentences = [count] if total > 1 else [f"The model passes on {name}." for name in passing]
    if failing:
        sentences.append(f"Do not rely on this model on {_some(failing, 'or')} without a fix.")
    if unsure:
        sentences.append(f"There is no verdict yet on {_some(unsure)}.")
    if broken := [each.name for each in document.failed]:
        sentences.append(f"It could not be evaluated on {_some(broken)}.")
    return " ".join(sentences)


def _some(names: list[str], joiner: str = "and") -> str:
    if len(names) > _NAMED:
        return counted(len(names), "platform")
    return f"{', '.join(names[:-1])} {joiner} {names[-1]}" if names[1:] else names[0]


def _distrust(document: Document) -> Iterator[str]:
    grave = [notice for notice in document.notices if notice.severity == "grave"]
    for kind in dict.fromkeys(notice.kind for notice in grave):
        names = listed((notice.platform for notice in grave if notice.kind == kind), _NAMED)
        trouble = _TROUBLES.get(kind, "The rows look wrong")
        yield f"{trouble} on {names}. Check them before trusting anything here."

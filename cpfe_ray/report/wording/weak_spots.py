"""The kinds of text that a model gets wrong, in words."""

from collections.abc import Iterator

from cpfe_ray.report.wording.phrases import errs_on, percent, texts_of
from cpfe_ray.runs.schema import Document, WeakSpot

_TRAITS = {
    "short": "that are among the shortest fifth",
    "long": "that are among the longest fifth",
    "capitals": "mostly in capitals",
    "link": "with a link",
    "email": "with an e-mail address",
    "handle": "with an @handle",
    "digits": "with digits",
    "emoji": "with an emoji",
    "other_script": "with letters of another script",
}


def kind_of_text(label: str, kind: str, value: str) -> str:
    """Return a weak spot as a noun phrase, such as "toxic texts with a link"."""
    feature = f'with the word "{value}"' if kind == "word" else _TRAITS[value]
    return f"{texts_of(label)} {feature}"


def weak_spot_findings(document: Document) -> Iterator[str]:
    """Yield a sentence on the strongest weak spot, and one on that of the worst failed platform."""
    searches = ((p.name, p.weak_spots) for p in document.platforms)
    strongest = {name: search.found[0] for name, search in searches if search and search.found}
    if not strongest:
        return
    first = min(strongest, key=lambda name: strongest[name].p_adjusted)
    yield f"The strongest weak spot is on {first}: {_errors(document, strongest[first])}"
    failed = (p.name for p, c in document.worst_first if c.status == "fail" and p.name in strongest)
    if (name := next(failed, first)) != first:
        yield f"On {name}, {_errors(document, strongest[name])}"


def _errors(document: Document, spot: WeakSpot) -> str:
    verb = errs_on(document.classes.index(spot.label), document.positive)
    texts = kind_of_text(spot.label, spot.kind, spot.value)
    return (
        f"it {verb} {percent(spot.error_rate)} of {texts}, against "
        f"{percent(spot.rest_error_rate)} of the others."
    )

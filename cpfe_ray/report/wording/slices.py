"""What the model misses or wrongly flags in a slice, in words."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from cpfe_ray.checks.judgement import round_up
from cpfe_ray.checks.pair import Pair
from cpfe_ray.checks.slices import JudgedSlice, worst_class
from cpfe_ray.errors import counted, listed, quoted
from cpfe_ray.report.wording.phrases import errs_on, percent, some, texts_of
from cpfe_ray.stats.grouping import SliceName

_MOST_NAMED = 3
_VERBS = {  # for one slice, and for several
    "fail": ("fails", "fail"),
    "inconclusive": ("is unsettled", "are unsettled"),
    "pass": ("passes", "pass"),
}


def shown_value(value: str) -> str:
    """Return a slice's value as a sentence shows it."""
    return quoted(value, 60)


def where(name: SliceName) -> str:
    """Return a clause that names a slice, such as `language is "fr"`."""
    return f"{name.column} is {shown_value(name.value)}"


def errors_in(pair: Pair, name: SliceName, index: int, recalls: Iterable[float], other: str) -> str:
    """Return a clause on a slice's errors in one true class, beside the same figure elsewhere.

    `recalls` has the class's recall in the slice, and then in what `other` names.
    """
    here, there = (1 - recall for recall in recalls)
    verb = errs_on(index, pair.positive)
    return (
        f"where {where(name)}, it {verb} {percent(here, there)} of "
        f"{texts_of(pair.classes[index])} ({other}: {percent(there, here)})"
    )


def against_rest(pair: Pair, judged: JudgedSlice) -> str:
    """Return a clause on the errors that count most against a slice, or on why it has none."""
    name, rates, index = judged.summary.name, judged.summary.compared, worst_class(judged)
    if rates is None or index is None or (recall := rates.recall[index]) is None:
        return f"where {where(name)}, no other rows have the same class to compare with"
    return errors_in(pair, name, index, recall.values, "the rest")


def tally(slices: Iterable[JudgedSlice]) -> str:
    """Return a sentence that counts the slices of each status."""
    counts = Counter[str](each.judgement.status for each in slices)
    parts = [f"{counts[s]:,} {verb[counts[s] > 1]}" for s, verb in _VERBS.items() if counts[s]]
    return f"Of {counted(counts.total(), 'slice')}, {some(parts)}."


def rows_needed(judged: JudgedSlice) -> int | None:
    """Return how many labelled rows in all would settle a slice, if more of its own would."""
    needed = judged.judgement.rows_needed
    return round_up(needed[0]) if needed and needed[0] > judged.summary.n else None


def slice_findings(pairs: Mapping[str, Pair]) -> Iterator[str]:
    """Yield the first screen's sentences on all the slices of a report, if it has any."""
    ranked = sorted(
        ((name, each) for name, pair in pairs.items() for each in pair.slices),
        key=lambda entry: entry[1].rank,
    )
    if not ranked:
        return
    sentences = [tally(each for _, each in ranked)]
    failing = [(name, each) for name, each in ranked if each.judgement.status == "fail"]
    if failing:
        names = (f"{where(each.summary.name)} on {name}" for name, each in failing)
        sentences.append(f"It fails where {listed(names, _MOST_NAMED, '; where ')}.")
    # More labels cannot settle a slice that has nothing to be compared with.
    others = [(name, each) for name, each in ranked[len(failing) :] if each.shortfalls]
    name, worst = others[0] if others else ("", None)
    if worst and worst.judgement.status == "inconclusive":
        rows = rows_needed(worst)
        sentences.append(f"Labels are most needed on {name}: {against_rest(pairs[name], worst)}.")
        if rows:
            sentences.append(
                f"About {rows:,} labelled rows in that slice would settle it; it has "
                f"{worst.summary.n:,}."
            )
    elif worst and not failing:
        sentences.append(f"The weakest is on {name}: {against_rest(pairs[name], worst)}.")
    if lacking := [name for name, pair in pairs.items() if not (pair.slices or pair.is_reference)]:
        sentences.append(f"Nothing is known of slices on {some(lacking)}, for want of the columns.")
    yield " ".join(sentences)

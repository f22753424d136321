"""What the model misses or wrongly flags in a slice, in words."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from cpfe_ray.data.validate.slices import NO_VALUE
from cpfe_ray.errors import counted, listed, quoted
from cpfe_ray.judge.judgement import round_up
from cpfe_ray.judge.pair import Pair
from cpfe_ray.judge.slices import JudgedSlice, worst_class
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


def where_and_on(slices: Iterable[tuple[str, SliceName]]) -> str:
    """Return a clause that names the first few of these slices, each with its platform."""
    return listed(
        (f"where {where(name)} on {platform}" for platform, name in slices), _MOST_NAMED, "; "
    )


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
    """Return a clause on the errors that count most against a slice, beside the rest's."""
    name, worst = judged.summary.name, next(iter(judged.judgement.outside), None)
    # With over two classes, errors that crowd into one answer need not lower any recall.
    if worst and worst.measure.startswith("precision") and len(pair.classes) > 2:
        assert worst.figures, "a precision is past its limit only if it has a value"
        assert worst.class_index is not None
        here, there = worst.figures
        return (
            f"where {where(name)}, its answer {pair.classes[worst.class_index]} is right "
            f"{percent(here, there)} of the time (the rest: {percent(there, here)}), at the "
            "same mix of classes"
        )
    rates, index = judged.summary.compared, worst_class(judged)
    assert index is not None, "only a slice that was compared is described"
    recall = rates and rates.recall[index]
    assert recall
    return errors_in(pair, name, index, recall.values, "the rest")


def tally(slices: Iterable[JudgedSlice]) -> str:
    """Return a sentence that counts the slices of each status."""
    counts = Counter[str](each.judgement.status for each in slices)
    parts = [f"{counts[s]:,} {verb[counts[s] > 1]}" for s, verb in _VERBS.items() if counts[s]]
    return f"Of {counted(counts.total(), 'slice')}, {some(parts)}."


def rows_needed(judged: JudgedSlice) -> int | None:
    """Return the size at which a slice's status would be settled, in labelled rows.

    It is None if the slice needs no more rows, or if the rest of the platform needs more too.
    """
    here, in_rest = judged.judgement.rows_needed or (0, 0)
    is_enough = here > judged.summary.n and in_rest <= judged.summary.rest.n
    return round_up(here) if is_enough else None


def slice_findings(pairs: Mapping[str, Pair]) -> Iterator[str]:
    """Yield the first screen's sentences on all the slices of a report, if it has any."""
    ranked = sorted(
        ((name, each) for name, pair in pairs.items() for each in pair.slices),
        key=lambda entry: entry[1].rank,
    )
    if not ranked:
        return
    sentences = [tally(each for _, each in ranked)]
    failing = [
        (name, each.summary.name) for name, each in ranked if each.judgement.status == "fail"
    ]
    if failing:
        sentences.append(f"It fails {where_and_on(failing)}.")
    others = [(name, each) for name, each in ranked[len(failing) :] if each.is_compared]
    if unsettled := [entry for entry in others if entry[1].judgement.status == "inconclusive"]:
        name, worst = min(unsettled, key=lambda entry: _is_background(entry[1]))
        sentences += _most_in_need_of_labels(name, pairs[name], worst)
    elif others and not failing:
        name, worst = others[0]
        sentences.append(f"The weakest is on {name}: {against_rest(pairs[name], worst)}.")
    if lacking := [name for name, pair in pairs.items() if not (pair.slices or pair.is_reference)]:
        sentences.append(f"Nothing is known of slices on {some(lacking)}, for want of the columns.")
    if uniform := [
        name for name, pair in pairs.items() if pair.slices and not pair.compared_slices
    ]:
        sentences.append(
            f"No slice of {some(uniform)} has a rest to be compared with, as no column in slices "
            "varies within a class there."
        )
    yield " ".join(sentences)


def _is_background(judged: JudgedSlice) -> bool:
    """Return whether a slice is over half of its platform, or is that of the empty cells."""
    return judged.summary.n > judged.summary.rest.n or judged.summary.name.value == NO_VALUE


def _most_in_need_of_labels(platform: str, pair: Pair, judged: JudgedSlice) -> Iterator[str]:
    yield f"Labels are most needed on {platform}: {against_rest(pair, judged)}."
    if judged.judgement.outside:
        yield "That is past the limit, but could be chance."
    if rows := rows_needed(judged):
        yield (
            f"About {rows:,} labelled rows in that slice would settle it; it has "
            f"{judged.summary.n:,}."
        )

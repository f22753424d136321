"""Finds the signs in a platform's statistics that its input is not what it seems."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from cpfe_ray.data.tally import MANY_UNLABELLED, NO_LABEL
from cpfe_ray.data.validate.slices import NO_VALUE
from cpfe_ray.errors import counted, decimals_apart, listed, quoted
from cpfe_ray.notice import DoubtfulInput, NoPass, Notice
from cpfe_ray.runs.provenance import Intake
from cpfe_ray.stats.aucs import macro
from cpfe_ray.stats.grouping import SliceName
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.rates import recalls_or_accuracy
from cpfe_ray.stats.slices import SliceSummary
from cpfe_ray.stats.summary import FEW_ROWS, Summary
from cpfe_ray.stats.swaps import Swap

_LEAST_AUC_AFTER_SWAP = 0.9  # of the reference's, for a swap to explain the trouble
_ROWS_TO_DOUBT_PERFECTION, _TELLING_ERRORS = 200, 10
_CHECK_FOR_LEAKS = (
    "Check that the labels are not the model's own answers, and that it was not trained on these "
    "rows."
)
_USE_THEM = (
    " If more of one of the model's answers were labelled, the figures are biased. unlabelled=true "
    "corrects that, and narrows the intervals."
)
_LOOKALIKES = {
    "probabilities": (
        "The logits look like probabilities: all lie between 0 and 1.",
        "Give them as probabilities.",
    ),
    "log_probabilities": (
        "The logits look like logs of probabilities: none is above 0, and many are close to it.",
        "Give their exponentials, as probabilities.",
    ),
    "confidences": (
        "The scores look like confidences in the predicted class: none is below 0.5.",
        "Give the positive class's probability instead.",
    ),
}


def notices_about(
    summary: Summary, reference: Summary, classes: Sequence[str], intake: Intake | None, z: float
) -> Iterator[Notice]:
    """Yield every warning and doubt that a platform's statistics give about its input."""
    yield from _about_scores(summary, reference, classes, intake)
    yield from _too_good(summary, reference, z)
    yield from _about_intake(intake, summary.n) if intake else ()
    yield from _about_sampling(summary, classes)


def missing_slices(entries: Sequence[str], slices: Sequence[SliceSummary]) -> Iterator[NoPass]:
    """Yield a doubt if some entry of the `slices` setting gives a platform nothing to compare."""
    # A few empty cells are no second value.
    parts = (s for s in slices if s.name.value != NO_VALUE or s.n >= FEW_ROWS)
    values = Counter(each.name.column for each in parts if each.is_comparable)
    if names := listed(entry for entry in entries if values[entry] < 2):
        yield NoPass(
            kind="missing_slices",
            message=f"There is nothing to compare by {names}: the column is missing or empty, or "
            "does not vary within a class.",
            cause=f"it has no slices of {names} to compare",
            fix="Give it that column, under that name.",
            axes=("slices", "regression"),
        )


def _too_good(summary: Summary, reference: Summary, z: float) -> Iterator[NoPass]:
    """Yield a doubt if a platform has far fewer errors than the reference would at its mix."""
    expected = float(summary.rates.mix @ (1 - recalls_or_accuracy(reference.rates.confusion)))
    is_telling = round(expected * summary.n, 6) >= _TELLING_ERRORS
    has_none = is_telling and round(summary.accuracy, 12) == 1
    if has_none or 1 - summary.rates.accuracy.interval(z).low < expected / 10:
        yield NoPass(
            kind="too_good",
            message=f"It is wrong on {abs(1 - summary.accuracy):.2%} of rows, where the reference "
            f"would be wrong on {expected:.2%} at this mix of labels.",
            cause="it has far fewer errors than the reference",
            fix=_CHECK_FOR_LEAKS,
        )


def notices_without_labels(some_rows: Predictions, intake: Intake | None) -> Iterator[Notice]:
    """Yield the warnings and doubts about a monitored platform's input that need no labels."""
    if some_rows.kind == "logits" and (lookalike := some_rows.lookalike):
        yield _misnamed_scores(lookalike)
    yield from _about_intake(intake, 0) if intake else ()


def _misnamed_scores(lookalike: str) -> DoubtfulInput:
    message, fix = _LOOKALIKES[lookalike]
    return DoubtfulInput(kind="misnamed_scores", message=message, fix=fix)


def unsplit_lists(slices: Sequence[SliceName]) -> Iterator[Notice]:
    """Yield a warning for each column with a value that looks like several of its others."""
    known, found = set(slices), {}
    for column, value in slices:
        parts = [part.strip() for part in re.split("[,;|]", value)]
        if parts[1:] and all(SliceName(column, part) in known for part in parts):
            found[column] = Notice(
                kind="unsplit_slice",
                message=f"In {column}, {quoted(value)} counts as one slice of its own. To put its "
                'rows in several, write it as a list, such as ["a", "b"].',
            )
    yield from found.values()


def _about_scores(
    summary: Summary, reference: Summary, classes: Sequence[str], intake: Intake | None
) -> Iterator[Notice]:
    if summary.swap:
        is_reference, reference_auc = summary is reference, macro(reference.aucs.values) or 0
        explains = summary.swap.macro_auc_after >= _LEAST_AUC_AFTER_SWAP * reference_auc
        yield _swapped_labels(summary.swap, is_reference or explains, classes, intake)
    if summary.is_decided and summary.has_scores:
        yield Notice(
            kind="decisions",
            message="Every probability is 0 or 1. These are decisions, not probabilities, so AUC "
            "and ECE mean little, and decide nothing. Give the model's scores if it has any.",
        )
    elif summary.lookalike and not summary.is_decided:
        yield _misnamed_scores(summary.lookalike)
    accuracy, majority = summary.accuracy, summary.rates.mix.max()
    if accuracy + 1e-9 < majority < 1:
        spec = f".{decimals_apart(100 * accuracy, 100 * majority, least=1)}%"
        yield Notice(
            kind="below_majority",
            message=f"Accuracy is {accuracy:{spec}}, below the {majority:{spec}} that always "
            f"answering {classes[int(summary.rates.mix.argmax())]} would get.",
        )
    if accuracy == 1 and summary is reference and summary.n >= _ROWS_TO_DOUBT_PERFECTION:
        message = f"All {summary.n:,} rows are predicted right. {_CHECK_FOR_LEAKS}"
        yield Notice(kind="no_errors", message=message)
    sizes = summary.class_sizes[: len(classes) - summary.has_new_class]
    # Beside answers the labels name the classes, so nothing else would catch a misspelt one.
    is_stray = (sizes == 1) & (summary.predicted_sizes[: len(sizes)] == 0)
    if summary is reference and not summary.has_scores and is_stray.any():
        names = listed(quoted(classes[c]) for c in np.flatnonzero(is_stray).tolist())
        message = f"Only one row has the label {names}, and no answer does. Is it misspelt?"
        yield Notice(kind="stray_label", message=message)
    absent = listed(classes[c] for c in np.flatnonzero(sizes == 0).tolist())
    if absent and summary.has_scores and not summary.rates.cells.has_many_classes:
        covered = listed(classes[c] for c in summary.aucs.classes)
        effect = f"macro AUC covers only {covered}" if covered else "one class alone has no AUC"
        yield Notice(kind="absent_class", message=f"No examples of {absent}: {effect}.")
    if summary.rounded_rows:
        yield Notice(
            kind="rounded",
            message=f"The probabilities in {counted(summary.rounded_rows, 'row')} look rounded: "
            "they sum to 1 only roughly. They are used as given; rounding adds ties to the AUC.",
        )


def _about_intake(intake: Intake, evaluated: int) -> Iterator[Notice]:
    if intake.left_out:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in intake.left_out.items())
        unlabelled = f"{intake.unlabelled:,} unlabelled + " if intake.unlabelled else ""
        could_use = intake.left_out.get(NO_LABEL, 0) > MANY_UNLABELLED * evaluated
        yield Notice(
            kind="left_out",
            message=f"{intake.rows_read:,} rows read = {evaluated:,} evaluated + {unlabelled}"
            f"{sum(intake.left_out.values()):,} left out ({reasons})."
            + (_USE_THEM if could_use else ""),
        )
    if intake.truncated:
        yield Notice(
            kind="truncated",
            message=f"{intake.truncated:,} of {evaluated:,} texts "
            f"({intake.truncated / evaluated:.1%}) were cut to the model's length limit, "
            "so the model saw only their start.",
        )
    if shared := intake.shared_with_reference:
        yield Notice(
            kind="shared_texts",
            message=f"{shared:,} of {evaluated:,} texts ({shared / evaluated:.1%}) are also in the "
            "reference. The z test and the intervals assume independent sets.",
        )


def _about_sampling(summary: Summary, classes: Sequence[str]) -> Iterator[Notice]:
    found = summary.sampling
    if found is None:
        return

    def named(indices: Sequence[int]) -> str:
        return listed((classes[index] for index in indices), 6)

    if found.has_few_heavy_rows:
        yield Notice(
            kind="heavy_weights",
            message=f"A few rows carry much of the weight, so the {summary.n:,} labelled rows have "
            f"an effective sample size of {found.effective_rows:,.0f}. Check that a weight is the "
            "inverse of the row's chance of being labelled, or label more rows like the heaviest.",
        )
    if found.unlike:
        yield NoPass(
            kind="unlike_unlabelled",
            message=f"Among rows predicted as {named(found.unlike)}, the labelled ones have "
            "clearly other scores than the rest. So they are not a random sample of these rows, "
            "as when the traffic has changed since they were labelled.",
            cause="the labelled rows are unlike the rest",
            action="label",
            fix="Label a fresh random sample, and use it in place of these labels.",
        )
    if found.misweighted:
        yield NoPass(
            kind="misweighted",
            message=f"By the weights, rows predicted as {named(found.misweighted)} are a clearly "
            "other share of the platform than by the count of all rows, which was used.",
            cause="the weights do not fit the unlabelled rows",
            action="label",
            fix="Label a fresh random sample. If the unlabelled rows are not all the rest, or a "
            "large random sample of it, leave them out instead.",
        )
    if found.unseen:
        yield Notice(
            kind="unused_unlabelled",
            message=f"No labelled row is predicted as {named(found.unseen)}, though other rows "
            "are. So only the labelled rows were used, with their weights.",
        )
    if found.has_loose_rows:
        yield NoPass(
            kind="ungrouped_unlabelled",
            message=f"The {counted(found.unlabelled, 'unlabelled row')} have no groups, so they "
            "count as independent, and the intervals of equity may be too narrow.",
            cause="the unlabelled rows have no groups",
            fix='Give "unlabelled" as a dict of their scores and their "groups".',
        )


def _swapped_labels(
    swap: Swap, explains: bool, classes: Sequence[str], intake: Intake | None
) -> Notice:
    """Return a refusal if swapped labels would explain the poor results, and else a warning."""
    moves = {classes[a]: classes[b] for a, b in swap.moves.items()}
    gain = (
        f"Reading {listed(f'{a} as {b}' for a, b in moves.items())} would take their mean recall "
        f"from {swap.recall_before:.0%} to {swap.recall_after:.0%}"
    )
    if not explains:
        return Notice(
            kind="other_meaning",
            message=f"The labels may mean something else than the model's classes. {gain}, but "
            f"macro AUC only to {swap.macro_auc_after:.2f}, so they are not simply swapped.",
        )
    fix = "Recode y_true"
    if intake:
        pairs = (f"{label}: {moves[c]}" for label, c in intake.label_classes.items() if c in moves)
        fix = f"Correct them, or give it alone the label_map {{{listed(pairs)}}} in a suite"
    return DoubtfulInput(
        kind="swapped_labels",
        message=f"The labels look swapped. {gain}.",
        fix=f"{fix}. If the labels are right, check which class each score is for.",
    )

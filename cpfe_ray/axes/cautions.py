"""Warnings about data that would make the conclusions misleading."""

from collections.abc import Iterator, Sequence

import numpy as np

from cpfe_ray.errors import counted, listed
from cpfe_ray.report.schema import Caution, Intake
from cpfe_ray.stats.summary import Summary

_SWAP_GAIN = 0.2  # in mean recall, from reading the labels another way


def about_scores(summary: Summary, classes: Sequence[str]) -> Iterator[Caution]:
    if swapped := _swapped_labels(summary, classes):
        yield swapped
    accuracy, majority = (
        summary.confusion.trace() / summary.n,
        summary.class_sizes.max() / summary.n,
    )
    if accuracy < majority < 1:
        yield Caution(
            kind="below_majority",
            message=f"Accuracy is {accuracy:.1%}, below the {majority:.1%} that always answering "
            f"{classes[int(summary.class_sizes.argmax())]} would get.",
        )
    if absent := listed(classes[c] for c in np.flatnonzero(summary.class_sizes == 0).tolist()):
        covered = listed(classes[c] for c in summary.aucs.classes)
        effect = f"macro AUC covers only {covered}" if covered else "one class alone has no AUC"
        yield Caution(kind="absent_class", message=f"No examples of {absent}: {effect}.")
    if summary.rounded_rows:
        yield Caution(
            kind="rounded",
            message=f"The probabilities in {counted(summary.rounded_rows, 'row')} look rounded: "
            "they sum to 1 only roughly. They are used as given; rounding adds ties to the AUC.",
        )


def about_intake(intake: Intake, evaluated: int) -> Iterator[Caution]:
    if intake.left_out:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in intake.left_out.items())
        yield Caution(
            kind="left_out",
            message=f"{intake.rows_read:,} rows read = {evaluated:,} evaluated + "
            f"{intake.rows_read - evaluated:,} left out ({reasons}).",
        )
    if intake.truncated:
        yield Caution(
            kind="truncated",
            message=f"{intake.truncated:,} of {evaluated:,} texts "
            f"({intake.truncated / evaluated:.1%}) were cut to the model's length limit, "
            "so the model saw only their start.",
        )
    if shared := intake.shared_with_reference:
        yield Caution(
            kind="shared_texts",
            message=f"{shared:,} of {evaluated:,} texts ({shared / evaluated:.1%}) are also in the "
            "reference. The z test and the intervals assume independent sets.",
        )


def _swapped_labels(summary: Summary, classes: Sequence[str]) -> Caution | None:
    present = np.flatnonzero(summary.class_sizes)
    # Recall, not accuracy: a model that always gives one answer gains nothing from any mapping.
    recall = summary.confusion[present] / summary.class_sizes[present, None]
    as_given = recall[np.arange(len(present)), present].mean()
    if len(present) < 2 or recall.max(axis=1).mean() - as_given < _SWAP_GAIN:
        return None
    from scipy.optimize import linear_sum_assignment  # slow to import, and rarely needed

    rows, best = linear_sum_assignment(recall, maximize=True)
    remapped = recall[rows, best].mean()
    if remapped - as_given < _SWAP_GAIN:
        return None
    moves = listed(
        f"{classes[a]} as {classes[b]}"
        for a, b in zip(present.tolist(), best, strict=True)
        if a != b
    )
    return Caution(
        kind="swapped_labels",
        message=f"THE LABELS LOOK SWAPPED. Mean recall is {as_given:.0%} as given, and would be "
        f"{remapped:.0%} reading {moves}. They were evaluated as given; if that is wrong, "
        "set label_map.",
    )

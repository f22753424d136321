"""Notices about rows that would make the conclusions misleading."""

from collections.abc import Iterator, Sequence

import numpy as np

from cpfe_ray.data.tally import NO_LABEL
from cpfe_ray.errors import counted, listed
from cpfe_ray.notice import Notice
from cpfe_ray.result.schema import Intake
from cpfe_ray.stats.summary import MIN_CLASS_EXAMPLES, Summary

_SWAP_GAIN = 0.2  # in mean recall, from reading the labels another way
_ROWS_TO_DOUBT_PERFECTION = 200
_REPEATS, _FEW_REPEATS = 0.05, 5  # below this share or count, intervals are barely affected
_MANY_UNLABELLED = 0.1
_USE_THEM = (
    " If more of one of the model's answers were labelled, the figures are biased. unlabelled=true "
    "corrects that, and narrows the intervals."
)
_LOOKALIKES = {
    "probabilities": "THE LOGITS LOOK LIKE PROBABILITIES: all lie between 0 and 1. They were "
    "evaluated as logits; if that is wrong, give them as probabilities.",
    "confidences": "THE SCORES LOOK LIKE CONFIDENCES in the predicted class: none is below 0.5. "
    "They were evaluated as the second class's probability; if that is wrong, give that instead.",
}


def about_scores(
    summary: Summary, classes: Sequence[str], intake: Intake | None
) -> Iterator[Notice]:
    if swapped := _swapped_labels(summary, classes, intake):
        yield swapped
    if summary.lookalike == "decisions":
        yield Notice(
            kind="decisions",
            message="Every probability is 0 or 1. These are decisions, not probabilities, so AUC "
            "and ECE mean little. Give the model's scores if it has any.",
        )
    elif summary.lookalike:
        yield Notice(
            kind="misnamed_scores", severity="grave", message=_LOOKALIKES[summary.lookalike]
        )
    accuracy, majority = summary.accuracy, summary.rates.mix.max()
    if accuracy < majority < 1:
        yield Notice(
            kind="below_majority",
            message=f"Accuracy is {accuracy:.1%}, below the {majority:.1%} that always answering "
            f"{classes[int(summary.rates.mix.argmax())]} would get.",
        )
    if accuracy == 1 and summary.n >= _ROWS_TO_DOUBT_PERFECTION:
        yield Notice(
            kind="no_errors",
            message=f"All {summary.n:,} rows are predicted right. Check that the labels are not "
            "the model's own predictions, and that it was not trained on these rows.",
        )
    if absent := listed(classes[c] for c in np.flatnonzero(summary.class_sizes == 0).tolist()):
        covered = listed(classes[c] for c in summary.aucs.classes)
        effect = f"macro AUC covers only {covered}" if covered else "one class alone has no AUC"
        yield Notice(kind="absent_class", message=f"No examples of {absent}: {effect}.")
    if summary.rounded_rows:
        yield Notice(
            kind="rounded",
            message=f"The probabilities in {counted(summary.rounded_rows, 'row')} look rounded: "
            "they sum to 1 only roughly. They are used as given; rounding adds ties to the AUC.",
        )


def about_intake(intake: Intake, summary: Summary) -> Iterator[Notice]:
    evaluated, has_groups = summary.n, summary.groups is not None
    if intake.left_out:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in intake.left_out.items())
        unlabelled = f"{intake.unlabelled:,} unlabelled + " if intake.unlabelled else ""
        could_use = intake.left_out.get(NO_LABEL, 0) > _MANY_UNLABELLED * evaluated
        yield Notice(
            kind="left_out",
            message=f"{intake.rows_read:,} rows read = {evaluated:,} evaluated + {unlabelled}"
            f"{sum(intake.left_out.values()):,} left out ({reasons})." + _USE_THEM * could_use,
        )
    if intake.truncated:
        yield Notice(
            kind="truncated",
            message=f"{intake.truncated:,} of {evaluated:,} texts "
            f"({intake.truncated / evaluated:.1%}) were cut to the model's length limit, "
            "so the model saw only their start.",
        )
    repeated = intake.repeated_texts or 0
    if repeated >= max(_FEW_REPEATS, _REPEATS * evaluated) and not has_groups:
        yield Notice(
            kind="repeated_texts",
            message=f"{repeated:,} of {evaluated:,} texts repeat an earlier row's, as when there "
            "is a row for each annotation. They count as independent, so the intervals are too "
            "narrow. Set columns.group to the text column, or keep one row for each text.",
        )
    if shared := intake.shared_with_reference:
        yield Notice(
            kind="shared_texts",
            message=f"{shared:,} of {evaluated:,} texts ({shared / evaluated:.1%}) are also in the "
            "reference. The z test and the intervals assume independent sets.",
        )


def _swapped_labels(
    summary: Summary, classes: Sequence[str], intake: Intake | None
) -> Notice | None:
    present = np.flatnonzero(summary.class_sizes)
    sizes, rows = summary.class_sizes[present], np.arange(len(present))
    # Recall, not accuracy: a model that always gives one answer gains nothing from any mapping.
    confusion = summary.rates.confusion[present]
    recall = confusion / confusion.sum(axis=1, keepdims=True)
    as_given = recall[rows, present]

    def is_far_better(reading: np.ndarray) -> bool:
        remapped = recall[rows, reading]
        # Two classes swapped among many barely move the mean.
        mostly_another = (reading != present) & (remapped > 0.5) & (sizes >= MIN_CLASS_EXAMPLES)
        return bool((remapped - as_given).mean() >= _SWAP_GAIN or mostly_another.sum() >= 2)

    if len(present) < 2 or not is_far_better(recall.argmax(axis=1)):
        return None
    from scipy.optimize import linear_sum_assignment  # slow to import, and rarely needed

    _, best = linear_sum_assignment(recall, maximize=True)
    if not is_far_better(best):
        return None
    moved = best != present
    moves = {classes[a]: classes[b] for a, b in zip(present[moved], best[moved], strict=True)}
    fix = "recode y_true"
    if intake:
        pairs = (f"{label}: {moves[c]}" for label, c in intake.label_classes.items() if c in moves)
        fix = f"give this platform the label_map {{{listed(pairs)}}}"
    return Notice(
        kind="swapped_labels",
        severity="grave",
        message="THE LABELS LOOK SWAPPED. Reading "
        f"{listed(f'{a} as {b}' for a, b in moves.items())} would take their mean recall from "
        f"{as_given[moved].mean():.0%} to {recall[rows, best][moved].mean():.0%}. They were "
        f"evaluated as given; if that is wrong, {fix}.",
    )

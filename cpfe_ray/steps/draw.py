"""Picks the next rows to label, and writes them with those labelled so far."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from cpfe_ray import console
from cpfe_ray.cluster.executor import Executor
from cpfe_ray.errors import InputError, counted, listed
from cpfe_ray.judge.pair import Pair
from cpfe_ray.labelling import allocation, sheet
from cpfe_ray.labelling.drawing import DrawRequest, draw_rows
from cpfe_ray.labelling.sheet import Sheet
from cpfe_ray.labelling.strata import Strata
from cpfe_ray.report.tables import to_csv
from cpfe_ray.runs.schema import Document
from cpfe_ray.storage.location import Location
from cpfe_ray.storage.runs import to_label_file


@dataclass(frozen=True)
class DrawOptions:
    """The settings of the step that draws rows to label."""

    rows: int
    classes: list[str]
    seed: int
    earlier: Sheet | None


def draw(
    strata: Sequence[Strata],
    pairs: Mapping[str, Pair],
    how: DrawOptions,
    run: Location,
    executor: Executor,
) -> str:
    """Write the file of rows to label, and return what to tell the user about it.

    `pairs` is empty if there is no report yet.
    """
    if moved := next((each for each in strata if each.moved_message), None):
        problem = (
            f"{moved.moved_message}. Draw every round with the model and threshold of the first. "
            "To audit another model on these labels, leave to_label out."
        )
        raise InputError(str(moved.platform.failure(problem)))
    shares = _shares(strata, pairs, how)
    if not shares.any():
        return "Every row has a label, so there is none to draw."
    requests = [
        DrawRequest(each, share, _next_round(each, pairs))
        for each, share in zip(strata, shares, strict=True)
    ]
    step = partial(draw_rows, classes=how.classes, seed=how.seed)
    found = list(chain.from_iterable(executor.gather(step, requests, "drawing rows to label")))
    new, old = ([e for e in found if bool(e.label) == is_filled] for is_filled in (False, True))
    if how.earlier:  # a platform that is not in this run keeps its labels
        names = [each.platform.name for each in strata]
        absent = (v for name, v in how.earlier.by_platform(names).items() if name not in names)
        old += [entry for entries in absent for entry in entries if entry.label]
    order = np.random.default_rng(how.seed).permutation(len(new))
    entries = [*(new[place] for place in order), *old]
    has_texts = any(entry.text is not None for entry in entries)
    columns = [name for name in sheet.COLUMNS if has_texts or name != "text"]
    file = to_label_file(run)
    # Excel takes a CSV for UTF-8 only if it starts with this mark.
    file.write("\ufeff".encode() + to_csv([sheet.cells_of(entry) for entry in entries], columns))
    is_all = ", which is all that are left" if len(new) < how.rows else ""
    earlier = f", followed in the file by the {len(old):,} labelled so far" if old else ""
    caution = " The file holds texts: share it with care." if has_texts else ""
    return (
        f"To label: {counted(len(new), 'row')}{is_all}{earlier}.{caution} Fill in its label "
        f"column ({listed(how.classes)}), then run again with labels={file}"
    )


def worth_labelling(strata: Sequence[Strata], document: Document) -> Sequence[Strata]:
    """Return the platforms to draw from, and say so if they are only some.

    If the run monitors platforms, and some have drifted or have labels from an earlier draw, only
    those are drawn from.
    """
    drifted = {each.name for each in document.monitored if each.drift.status == "fail"}
    chosen = [each for each in strata if each.platform.name in drifted or each.platform.drawn]
    if not (document.monitored and 0 < len(chosen) < len(strata)):
        return strata
    names = listed(each.platform.name for each in chosen)
    console.say(f"Drawing only from the platforms that drifted or are being labelled: {names}.")
    return chosen


def _shares(strata: Sequence[Strata], pairs: Mapping[str, Pair], how: DrawOptions) -> np.ndarray:
    """Return how many rows to draw, by platform and predicted class."""
    labelled = np.array([each.labelled for each in strata])
    left = np.array([each.sizes for each in strata]) - labelled
    if how.rows < (least := int(np.minimum(left, allocation.LEAST_ROWS).sum())):
        raise InputError(
            f"to_label is {how.rows:,}, but each predicted class of each platform gives at least "
            f"{allocation.LEAST_ROWS} rows in a round. Set it to {least:,} or more."
        )
    names = [each.platform.name for each in strata]
    return allocation.shares(how.rows, names, labelled, left, pairs)


def _next_round(strata: Strata, pairs: Mapping[str, Pair]) -> int:
    """Return the number of the round that a platform's new labels will belong to.

    Labels that came in the platform's own files count as round 1 if it has been evaluated on them.
    """
    drawn = strata.platform.drawn
    return 1 + (drawn.round if drawn else strata.platform.name in pairs)

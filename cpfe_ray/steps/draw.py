"""Counts each platform's strata, and writes the next rows to label with those labelled so far."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cpfe_ray import console
from cpfe_ray.cluster.executor import Executor
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.platforms import SheetRow
from cpfe_ray.data.validate import cells
from cpfe_ray.data.validate.labels import LabelMatcher
from cpfe_ray.errors import InputError, counted, listed
from cpfe_ray.labelling import allocation, sheet
from cpfe_ray.labelling.allocation import LEAST_LABELS
from cpfe_ray.labelling.strata import Strata, count_strata, missing_labels
from cpfe_ray.report.csv_files import to_csv
from cpfe_ray.runs.document import Document
from cpfe_ray.runs.verdicts import Doubt
from cpfe_ray.stats.predictions import EMPTY
from cpfe_ray.steps.plan import Plan
from cpfe_ray.steps.read import SoFar
from cpfe_ray.storage.location import Location
from cpfe_ray.storage.runs import to_label_file


def stratify(run: SoFar, plan: Plan, executor: Executor) -> tuple[list[Strata], list[Failure]]:
    """Count the rows by predicted class, on each platform with unlabelled or drawn rows.

    Also return a failure for each such platform that has no labels, or none in a stratum that needs
    them. A monitored platform is counted only if the run draws rows to label.
    """
    reference, classes = plan.rules.reference, plan.rules.classes
    platforms = run.roster.platforms if plan.config.to_label else run.roster.labelled
    chosen = [each for each in platforms if each.has_strata]
    step = partial(count_strata, outputs=run.outputs, classes=classes)
    strata = list(executor.gather(step, chosen, "counting the unlabelled rows"))
    return strata, [f for each in strata if (f := missing_labels(each, reference))]


class DrawRequest(NamedTuple):
    """How many rows to draw from each of one platform's strata, and the round they belong to."""

    strata: Strata
    shares: np.ndarray
    round: int


def draw(
    strata: Sequence[Strata],
    document: Document | None,
    plan: Plan,
    run: Location,
    executor: Executor,
) -> str:
    """Write the rows to label, and return what to tell the user. There may be no `document` yet."""
    wanted, classes, seed = plan.config.to_label, plan.rules.classes, plan.config.seed
    strata = _worth_labelling(strata, document) if document else strata
    judged = document.platforms if document else ()
    doubts = {each.name: each.advice.all_doubts for each in judged if each.advice}
    if moved := next((each for each in strata if each.moved_message), None):
        problem = (
            f"{moved.moved_message}. Draw every round with the model and threshold of the first. "
            "To audit another model on these labels, leave to_label out."
        )
        raise InputError(str(moved.platform.failure(problem)))
    shares = _shares(strata, doubts, wanted)
    if not shares.any():
        return "Every row has a label, so there is none to draw."
    requests = [
        DrawRequest(each, share, _next_round(each, doubts))
        for each, share in zip(strata, shares, strict=True)
    ]
    step = partial(draw_rows, classes=classes, seed=seed)
    found = list(chain.from_iterable(executor.gather(step, requests, "drawing rows to label")))
    new, old = ([e for e in found if bool(e.label) == is_filled] for is_filled in (False, True))
    if labels := plan.inputs.labels:  # a platform that is not in this run keeps its labels
        names = [each.platform.name for each in strata]
        absent = (v for name, v in labels.by_platform(names).items() if name not in names)
        old += [entry for entries in absent for entry in entries if entry.label]
    order = np.random.default_rng(seed).permutation(len(new))
    entries = [*(new[place] for place in order), *old]
    has_texts = any(entry.text is not None for entry in entries)
    columns = [name for name in sheet.COLUMNS if has_texts or name != "text"]
    file = to_label_file(run)
    # Excel takes a CSV for UTF-8 only if it starts with this mark.
    file.write("\ufeff".encode() + to_csv([sheet.cells_of(entry) for entry in entries], columns))
    is_all = ", which is all that are left" if len(new) < wanted else ""
    earlier = f", followed in the file by the {len(old):,} labelled so far" if old else ""
    caution = " The file holds texts: share it with care." if has_texts else ""
    return (
        f"To label: {counted(len(new), 'row')}{is_all}{earlier}.{caution} Fill in its label "
        f"column ({listed(classes)}), then run again with labels={file}"
    )


def draw_command(document: Document, command: str | None) -> str | None:
    """Return the run's command, made to draw rows from the platforms whose drift needs labels."""
    rows = sum(_drifted(document).values())
    return f"{command} to_label={rows}" if rows and command else None


def _drifted(document: Document) -> dict[str, int]:
    """Return how many rows to label on each platform that has drifted, and has unlabelled ones."""
    return {
        each.name: each.advice.rows[0]
        for each in document.all_platforms
        if each.advice
        and each.advice.step == "label_drift"
        and each.intake
        and each.intake.unlabelled
    }


def _worth_labelling(strata: Sequence[Strata], document: Document) -> Sequence[Strata]:
    """Return the platforms to draw from, and say so if they are only some.

    If the run monitors platforms, and some have drifted or have labels from an earlier draw, only
    those are drawn from.
    """
    drifted = _drifted(document)
    chosen = [each for each in strata if each.platform.name in drifted or each.platform.drawn]
    if not (document.monitored and 0 < len(chosen) < len(strata)):
        return strata
    names = listed(each.platform.name for each in chosen)
    console.say(f"Drawing only from the platforms that drifted or are being labelled: {names}.")
    return chosen


def _shares(
    strata: Sequence[Strata], doubts: Mapping[str, Sequence[Doubt]], wanted: int
) -> np.ndarray:
    """Return how many rows to draw, by platform and stratum."""
    labelled = np.array([each.labelled for each in strata])
    left = np.array([each.sizes for each in strata]) - labelled
    if wanted < (least := int(np.minimum(left, LEAST_LABELS).sum())):
        raise InputError(
            f"to_label is {wanted:,}, but each stratum of each platform gives at least "
            f"{LEAST_LABELS} rows in a round. Set it to {least:,} or more."
        )
    strata_of = {each.platform.name: each.stratum_of for each in strata}
    return allocation.shares(wanted, strata_of, labelled, left, doubts)


def _next_round(strata: Strata, doubts: Mapping[str, Sequence[Doubt]]) -> int:
    """Return the number of the round that a platform's new labels will belong to.

    Labels that came in the platform's own files count as round 1 if it has been evaluated on them.
    """
    drawn = strata.platform.drawn
    return 1 + (drawn.round if drawn else strata.platform.name in doubts)


def draw_rows(request: DrawRequest, classes: Sequence[str], seed: int) -> list[SheetRow]:
    """Return a platform's next rows to label, by seeded hashes of ids, and its labelled ones."""
    strata, shares, next_round = request
    platform, texts = strata.platform, strata.platform.form.texts
    salt = f"{seed} {platform.name}"
    waiting: list[pa.Table] = []
    labelled = []
    for table, part in strata.rows.all_rows(["id", *texts]):
        ids = table["id"].combine_chunks()
        turn = cells.text_hashes(pa.repeat(salt, len(ids)), ids)
        stratum = strata.stratum_of[part.predicted]
        table = table.append_column("stratum", [stratum]).append_column("turn", [turn])
        labelled.append(table.filter(part.labels != EMPTY))
        waiting = [_first(pa.concat_tables([*waiting, table.filter(part.labels == EMPTY)]), shares)]
    matcher = LabelMatcher(classes, platform.source.options.label_map)
    filled = platform.drawn.labels if platform.drawn else {}

    def entry(row: dict[str, Any]) -> SheetRow:
        earlier = filled.get(row["id"])
        own_round = next_round if row["label"] == EMPTY else 1
        return SheetRow(
            platform.name,
            row["id"],
            sheet.shown_text([row[name] for name in texts]),
            earlier.label if earlier else matcher.word_for(row["label"]),
            strata.names[row["stratum"]],
            int(strata.sizes[row["stratum"]]),
            earlier.round if earlier else own_round,
        )

    return [entry(row) for table in (*waiting, *labelled) for row in table.to_pylist()]


def _first(table: pa.Table, shares: np.ndarray) -> pa.Table:
    """Return the `shares[s]` rows of each stratum `s` with the lowest `turn`, a seeded hash."""
    stratum = table["stratum"].to_numpy()
    order = np.lexsort((table["turn"].to_numpy(), stratum))
    place = np.arange(len(order)) - np.searchsorted(stratum[order], stratum[order])
    return table.take(order[place < shares[stratum[order]]])

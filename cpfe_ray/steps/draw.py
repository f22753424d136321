"""Picks the next rows to label, and writes them with those labelled so far."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from cpfe_ray.cluster.executor import Crash, Executor
from cpfe_ray.config import Settings
from cpfe_ray.data.platforms import Entry
from cpfe_ray.data.validate import cells
from cpfe_ray.data.validate.labels import LabelMatcher
from cpfe_ray.errors import InputError, JobError, counted, listed
from cpfe_ray.labelling import allocation, sheet
from cpfe_ray.labelling.sheet import Sheet
from cpfe_ray.report.tables import to_csv
from cpfe_ray.stats.predictions import EMPTY
from cpfe_ray.steps.stratify import Strata
from cpfe_ray.storage.location import Location
from cpfe_ray.storage.runs import to_label_file
from cpfe_ray.verdicts.evidence import Evidence, pairs_of


@dataclass(frozen=True)
class DrawOptions:
    """The settings of the step that draws rows to label."""

    rows: int
    reference: str
    classes: list[str]
    settings: Settings
    earlier: Sheet | None


def draw(
    strata: Sequence[Strata],
    evidence: Mapping[str, Evidence],
    how: DrawOptions,
    run: Location,
    executor: Executor,
) -> str:
    """Write the file of rows to label, and return what to tell the user about it.

    `evidence` is empty if there is no report yet.
    """
    for each in (each for each in strata if each.drift):
        problem = (
            f"{each.drift}. Draw every round with the model and threshold of the first. To audit "
            "another model on these labels, leave to_label out."
        )
        raise InputError(str(each.platform.failure(problem)))
    shares = _shares(strata, evidence, how)
    if not shares.any():
        return "Every row has a label, so there is none to draw."
    step = executor.submit
    tasks = [
        step(_drawn, each, share, _next_round(each, evidence), how.classes, how.settings.seed)
        for each, share in zip(strata, shares, strict=True)
    ]
    try:
        found = [entry for task in tasks for entry in executor.result(task)]
    except Crash as crash:
        raise JobError(f"drawing rows to label broke: {crash}.") from None
    new, old = ([e for e in found if bool(e.label) == is_filled] for is_filled in (False, True))
    if how.earlier:  # a platform that is not in this run keeps its labels
        names = [each.platform.name for each in strata]
        absent = (v for name, v in how.earlier.by_platform(names).items() if name not in names)
        old += [entry for entries in absent for entry in entries if entry.label]
    order = np.random.default_rng(how.settings.seed).permutation(len(new))
    entries = [*(new[place] for place in order), *old]
    has_texts = any(entry.text is not None for entry in entries)
    columns = [name for name in sheet.COLUMNS if has_texts or name != "text"]
    file = to_label_file(run)
    # Excel takes a CSV for UTF-8 only if it starts with this mark.
    file.write("\ufeff".encode() + to_csv([sheet.cells_of(entry) for entry in entries], columns))
    return (
        f"To label: {counted(len(new), 'row')}"
        + ", which is all that are left" * (len(new) < how.rows)
        + f", followed in the file by the {len(old):,} labelled so far" * bool(old)
        + "."
        + " The file holds texts: share it with care." * has_texts
        + f" Fill in its label column ({listed(how.classes)}), then run again with labels={file}"
    )


def _shares(
    strata: Sequence[Strata], evidence: Mapping[str, Evidence], how: DrawOptions
) -> np.ndarray:
    """Return how many rows to draw, by platform and predicted class."""
    labelled = np.array([each.labelled for each in strata])
    left = np.array([each.sizes for each in strata]) - labelled
    if how.rows < (least := int(np.minimum(left, allocation.LEAST_ROWS).sum())):
        raise InputError(
            f"to_label is {how.rows:,}, but each predicted class of each platform gives at least "
            f"{allocation.LEAST_ROWS} rows in a round. Set it to {least:,} or more."
        )
    compared = pairs_of(evidence, how.reference, how.classes, how.settings) if evidence else {}
    names = [each.platform.name for each in strata]
    return allocation.shares(how.rows, names, labelled, left, compared)


def _next_round(strata: Strata, evidence: Mapping[str, Evidence]) -> int:
    """Return the number of the round that a platform's new labels will belong to.

    Labels in its own files are a first round, once a report has been made of them.
    """
    drawn = strata.platform.drawn
    return 1 + (drawn.round if drawn else strata.platform.name in evidence)


def _drawn(
    strata: Strata, shares: np.ndarray, next_round: int, classes: Sequence[str], seed: int
) -> list[Entry]:
    """Return a platform's next rows to label, and all its labelled ones.

    Each stratum gives its rows in the order of their ids' seeded hashes.
    """
    platform, texts = strata.platform, strata.platform.form.texts
    salt = f"{seed} {platform.name}"
    waiting: list[pa.Table] = []
    labelled = []
    for table, part in strata.rows.every(["id", *texts]):
        ids = table["id"].combine_chunks()
        turn = cells.text_hashes(pa.repeat(salt, len(ids)), ids)
        table = table.append_column("stratum", [part.predicted]).append_column("turn", [turn])
        labelled.append(table.filter(part.labels != EMPTY))
        waiting = [_first(pa.concat_tables([*waiting, table.filter(part.labels == EMPTY)]), shares)]
    matcher = LabelMatcher(classes, platform.source.options.label_map)
    filled = platform.drawn.labels if platform.drawn else {}

    def entry(row: dict[str, Any]) -> Entry:
        earlier = filled.get(row["id"])
        own_round = next_round if row["label"] == EMPTY else 1
        return Entry(
            platform.name,
            row["id"],
            sheet.shown_text([row[name] for name in texts]),
            earlier.label if earlier else matcher.word_for(row["label"]),
            classes[row["stratum"]],
            int(strata.sizes[row["stratum"]]),
            earlier.round if earlier else own_round,
        )

    return [entry(row) for table in (*waiting, *labelled) for row in table.to_pylist()]


def _first(table: pa.Table, shares: np.ndarray) -> pa.Table:
    """Return the rows whose turn comes first in each stratum, as many as `shares` asks of it."""
    stratum = table["stratum"].to_numpy()
    order = np.lexsort((table["turn"].to_numpy(), stratum))
    place = np.arange(len(order)) - np.searchsorted(stratum[order], stratum[order])
    return table.take(order[place < shares[stratum[order]]])

"""Puts the labels of a filled-in file on the platforms' rows, with their sampling weights."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.cluster.executor import Executor
from cpfe_ray.data import rows
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.platforms import DrawnSample, PlatformRows, SheetRow
from cpfe_ray.data.tally import DROPPED_BY_LABEL_MAP
from cpfe_ray.data.validate import ids
from cpfe_ray.data.validate.checking import boolean_label_notices, label_names_tally, labels_tally
from cpfe_ray.data.validate.labels import UNKNOWN, LabelMatcher, spelling
from cpfe_ray.errors import InputError, RowError, counted, listed, quoted
from cpfe_ray.labelling import sheet
from cpfe_ray.labelling.sheet import Sheet
from cpfe_ray.notice import NoPass, Notice
from cpfe_ray.stats.predictions import EMPTY

_TOLERATED_CHANGE = 0.1  # in a platform's number of rows, since its labelled ones were drawn


def join(
    results: Sequence[PlatformRows | Failure],
    sheet: Sheet,
    classes: Sequence[str],
    executor: Executor,
) -> list[PlatformRows | Failure]:
    """Return the results, with the labels file's labels on each platform that it has any for.

    A fault in the file stops the whole run, as the next round's file would lose those labels.
    """
    entries = sheet.by_platform([each.name for each in results])
    chosen = {}
    for index, each in enumerate(results):
        own_entries = entries.get(each.name, [])
        if isinstance(each, PlatformRows) and any(entry.label for entry in own_entries):
            _check_drawable(each, "labels")
            chosen[index] = each, own_entries
    step = partial(_joined, file=sheet.place, classes=classes)
    outcomes = list(executor.gather(step, list(chosen.values()), "joining the labels"))
    if failures := [str(each) for each in outcomes if isinstance(each, Failure)]:
        raise InputError(*failures)
    labelled = dict(zip(chosen, outcomes, strict=True))
    return [labelled.get(index, each) for index, each in enumerate(results)]


def unknown_platform_notices(sheet: Sheet | None, names: Sequence[str]) -> list[Notice]:
    """Warn if the labels file has platforms outside `names`, and refuse it if all are."""
    if sheet is None:
        return []
    in_file = sheet.by_platform(names)
    others = listed(quoted(name) for name in in_file if name not in names)
    if not others:
        return []
    if in_file.keys().isdisjoint(names):
        raise InputError(
            f"labels ({sheet.place}) is for {others}, but the platforms are {listed(names)}. Give "
            "them the names that they had when the rows were drawn."
        )
    message = f"The labels file has rows of {others}, which this run does not have."
    return [Notice(kind="other_labels", message=message)]


def check_any_to_draw(platforms: Sequence[PlatformRows]) -> None:
    """Refuse `to_label` if no platform has unlabelled rows, or if one cannot be drawn from."""
    if not (drawable := [each for each in platforms if each.has_strata]):
        raise InputError(
            "to_label draws rows without a label, and every row has one. Give a platform whose "
            "label column has empty cells or is missing, or leave to_label out."
        )
    for platform in drawable:
        _check_drawable(platform, "to_label")
        if platform.drawn and not platform.drawn.is_current:
            problem = (
                f"its {platform.tally.staged:,} rows are not what the labels file's strata add up "
                "to, and every round must be drawn from the same rows. Give its files as they were "
                "and the whole labels file, or audit the new rows as a platform of their own."
            )
            raise InputError(str(platform.failure(problem)))


def _check_drawable(platform: PlatformRows, setting: str) -> None:
    """Refuse a platform that has its own weights or no stable ids. `setting` is what needs them."""
    columns = platform.source.options.columns
    if columns.weight:
        problem = f"{setting} gives its rows weights of its own. Leave columns.weight out."
    elif platform.source.dataset and not columns.id:
        problem = f"{setting} needs ids that last, and a dataset has none. Set columns.id."
    else:
        return
    raise InputError(str(platform.failure(problem)))


class _Row(NamedTuple):
    """A staged row that an entry of the labels file may refer to."""

    shard: int
    position: int  # within the shard
    id: str
    text: str | None


def _joined(
    item: tuple[PlatformRows, list[SheetRow]], file: str, classes: Sequence[str]
) -> PlatformRows | Failure:
    """Return the platform with the labels of its entries in place of its own, or else a Failure.

    Its shards are rewritten. Each labelled row's weight is the number of rows in its stratum
    divided by the number of labels in it. `file` names the labels file in messages.
    """
    platform, entries = item
    matcher = LabelMatcher(classes, platform.source.options.label_map)
    try:
        sizes = _stratum_sizes(entries)
        filled = _matched(platform, [entry for entry in entries if entry.label], matcher)
        counts = Counter(spelling(entry.stratum) for entry in filled.values())
        has_texts = platform.form.has_texts and entries[0].text is not None
        _check_sizes(platform, has_texts, sizes, counts)
    except InputError as error:
        return Failure.of(platform.name, file, error)
    weights = {stratum: sizes[stratum] / count for stratum, count in counts.items()}
    by_shard = defaultdict(list)
    for row, entry in filled.items():
        weight = weights[spelling(entry.stratum)]
        by_shard[row.shard].append((row.position, matcher.match(entry.label), weight))
    tally = replace(platform.tally, class_sizes=Counter(), row_sum=0, unlabelled=0, dropped=0)
    tally.left_out = Counter({k: v for k, v in tally.left_out.items() if k != DROPPED_BY_LABEL_MAP})
    shards, unlisted = [], 0
    for index, shard in enumerate(platform.shards):
        table = shard.read(None)
        labels, row_weights = np.full(shard.rows, EMPTY, np.int16), np.ones(shard.rows)
        for position, label, weight in by_shard[index]:
            labels[position], row_weights[position] = label, weight
        unlisted += int(((table["label"].to_numpy() != EMPTY) & (labels == EMPTY)).sum())
        table = table.drop_columns("label").append_column("label", [labels])
        shards.append(shard.rewritten(table.append_column("weight", [row_weights])))
        content = rows.scores_of(table) if platform.form.score_kind else table["text_hash"]
        tally.add(labels_tally(labels, np.asarray(content)))
    spellings = list({entry.label for entry in filled.values()})
    tally.label_classes = {}
    tally.add(label_names_tally(spellings, matcher))
    drawn = DrawnSample(
        {row.id: entry for row, entry in filled.items()},
        sorted({entry.stratum for entry in entries if not counts[spelling(entry.stratum)]}),
        sum(sizes.values()) == tally.staged,
        has_texts,
    )
    empty = sum(not entry.label for entry in entries)
    notices = [*boolean_label_notices(spellings, matcher), *_notices(empty, unlisted)]
    notices += _changed_size_notices(sum(sizes.values()), tally.staged)
    # The file gives the weights, so a column of them is no longer in doubt.
    remaining = [notice for notice in platform.notices if notice.kind != "unnamed_weights"]
    labelled = replace(platform, shards=shards, tally=tally, notices=remaining, drawn=drawn)
    return labelled.with_notices(notices)


def _stratum_sizes(entries: Sequence[SheetRow]) -> dict[str, int]:
    first: dict[str, SheetRow] = {}
    for entry in entries:
        other = first.setdefault(spelling(entry.stratum), entry)
        if other.stratum_rows != entry.stratum_rows:
            raise RowError(
                f"its stratum_rows is {entry.stratum_rows:,}, but {other.stratum_rows:,} in row "
                f"{other.row}, of the same stratum. Give the latest file alone, with whole rows",
                entry.row,
            )
    return {stratum: entry.stratum_rows for stratum, entry in first.items()}


def _check_sizes(
    platform: PlatformRows, has_texts: bool, sizes: dict[str, int], filled: Counter[str]
) -> None:
    """Refuse strata with more labels than rows, or whose `sizes` show that row numbers shifted."""
    for stratum, count in filled.items():
        if count > sizes[stratum]:
            raise InputError(
                f"stratum {quoted(stratum)} has {count:,} labels, but its stratum_rows is "
                f"{sizes[stratum]:,}. Restore that column."
            )
    can_identify_rows = has_texts or platform.has_ids
    if not can_identify_rows and sum(sizes.values()) != platform.tally.staged:
        raise InputError(
            f"its strata have {sum(sizes.values()):,} rows, and the platform now has "
            f"{platform.tally.staged:,}. Its ids are row numbers, so they may no longer mean the "
            "same rows. Give the platform's files as they were, and every row of this one."
        )


def _matched(
    platform: PlatformRows, filled: Sequence[SheetRow], matcher: LabelMatcher
) -> dict[_Row, SheetRow]:
    """Return the filled-in entries by the row that each refers to, and refuse any bad label."""
    wanted = pa.array({sheet.normalised_name(entry.id) for entry in filled}, pa.large_string())
    candidates = defaultdict(list)
    for index, shard in enumerate(platform.shards):
        table = shard.read(["id", *platform.form.texts])
        normalised = sheet.normalised_ids(table["id"])
        positions = np.flatnonzero(pc.is_in(normalised, wanted))
        matches = table.take(positions).to_pylist()
        for position, cells in zip(positions.tolist(), matches, strict=True):
            row_id, *texts = cells.values()
            row = _Row(index, position, row_id, sheet.shown_text(texts))
            candidates[sheet.normalised_name(row_id)].append(row)
    by_row: dict[_Row, SheetRow] = {}
    for entry in filled:
        label = matcher.match(entry.label)
        if label == UNKNOWN:
            advice = "Correct it, leave it empty, or map or drop it with label_map"
            raise RowError(matcher.refusal([entry.label], advice), entry.row)
        row = _row_of(entry, candidates[sheet.normalised_name(entry.id)])
        other = by_row.setdefault(row, entry)
        if matcher.match(other.label) != label:
            problem = f"it has the id of row {other.row}, and another label. Keep one of them"
            raise RowError(problem, entry.row)
    return by_row


def _row_of(entry: SheetRow, candidates: list[_Row]) -> _Row:
    """Return the one candidate that has an entry's id and text, or raise a RowError."""
    name = entry.id.removeprefix("'")
    if not candidates:
        cause = "Give the platform's files, and columns.id, as they were when it was drawn"
        if ids.looks_rounded(name):
            cause = "A spreadsheet has rounded it. Copy the ids from the file that to_label wrote"
        raise RowError(f"the platform has no row with the id {quoted(name)}. {cause}", entry.row)
    # Only a bare number may have lost its zeros.
    if not re.fullmatch(r"[1-9]\d*|0", entry.id):
        candidates = [row for row in candidates if row.id in (name, entry.id)] or candidates
    if entry.text is not None:
        candidates = [r for r in candidates if not r.text or sheet.same_text(r.text, entry.text)]
    if not candidates:
        raise RowError(
            f"its text is not that of the platform's row {quoted(name)}. If the platform's files "
            "have changed, or a column was sorted by itself, restore them. If only a spreadsheet "
            "changed the text, delete the text column, and the ids alone are used",
            entry.row,
        )
    if len(candidates) > 1:
        a, b = (row.id for row in candidates[:2])
        raise RowError(
            f"its id could be {quoted(a)} or {quoted(b)}, as a spreadsheet drops leading zeros. "
            f"Write the one that is meant after an apostrophe: '{a} or '{b}",
            entry.row,
        )
    return candidates[0]


def _notices(empty: int, unlisted: int) -> Iterator[Notice]:
    """Yield warnings about rows left empty, and about labels that are not in the labels file."""
    if empty:
        yield Notice(
            kind="unfilled",
            message=f"The labels file leaves {counted(empty, 'row')} empty. That does no harm, "
            "unless they were passed over for being hard, which would flatter the model.",
        )
    if unlisted:
        yield Notice(
            kind="unlisted_labels",
            message=f"The labels of {counted(unlisted, 'row')} in the platform's own files were "
            "not used: only those in the labels file have a known chance of being drawn.",
        )


def _changed_size_notices(when_drawn: int, now: int) -> Iterator[Notice]:
    """Yield a notice if the platform's number of rows has changed since the rows were drawn."""
    message = (
        f"It has {now:,} rows, but the labels file's strata add up to {when_drawn:,}. So the "
        "figures are for the rows as they were drawn, and use no unlabelled row."
    )
    if abs(now - when_drawn) > _TOLERATED_CHANGE * when_drawn:
        yield NoPass(
            kind="changed_rows",
            message=message,
            cause="its rows have changed since the labelled ones were drawn",
            action="label",
            fix="Label a fresh random sample: run to_label without labels.",
        )
    elif now != when_drawn:
        yield Notice(kind="changed_rows", message=message)

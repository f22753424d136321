"""Assembles each platform from the parts that were read from its source's files."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cpfe_ray.data.discover.sources import Listing, Source
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.read_settings import ReadSettings
from cpfe_ray.data.reading import NO_ROWS, UNSPLIT_ADVICE, Part, Parts
from cpfe_ray.data.shards import Shard
from cpfe_ray.data.tally import MANY_UNLABELLED, Tally, copy_doubts
from cpfe_ray.data.validate import cells, unnamed_columns
from cpfe_ray.data.validate.columns import Form
from cpfe_ray.data.validate.labels import spelling
from cpfe_ray.errors import InputError, RowError, counted, listed, quoted
from cpfe_ray.notice import NoPass, Notice, as_warning, refusing_doubts
from cpfe_ray.stats.predictions import DecisionRule
from cpfe_ray.stats.sample import clearly_other_share


class SheetRow(NamedTuple):
    """One row of the labelling file, which `to_label` writes and the user fills in."""

    platform: str
    id: str
    text: str | None
    label: str  # as the user wrote it; empty if not filled in
    stratum: str
    stratum_rows: int
    round: int
    row: int = 0  # its row number in the filled-in file


@dataclass(frozen=True)
class DrawnSample:
    """The rows of one platform that were drawn for labelling, as read from the filled-in file."""

    labels: dict[str, SheetRow]  # the filled-in rows, by the platform's own ids
    unfilled: list[str]  # the strata that have no filled-in row
    is_current: bool  # the strata's sizes still add up to the platform's rows
    has_texts: bool  # the file has texts, against which its ids were checked

    @property
    def round(self) -> int:
        """The latest round of labelling in which a row was filled in."""
        return max(entry.round for entry in self.labels.values())


@dataclass(frozen=True)
class PlatformRows:
    """A platform that has been read: the shards that hold its rows, their counts, its notices."""

    name: str
    listing: Listing
    value: str  # its normalised value in the platform column; empty without that column
    form: Form
    shards: list[Shard]
    tally: Tally
    notices: list[Notice]
    rule: DecisionRule
    drawn: DrawnSample | None = None  # set if its labels come from a filled-in file
    has_default_groups: bool = False  # groups were found in its rows, not named by a setting

    @property
    def design_columns(self) -> list[str]:
        """The sampling columns that the rows have: `weight`, `group`, both or neither."""
        columns = self.source.options.columns
        named = {role for role in ("weight", "group") if getattr(columns, role)}
        named -= set(self.form.absent_roles)
        added = {"weight": self.drawn, "group": self.has_default_groups}
        return [role for role, is_added in added.items() if is_added or role in named]

    @property
    def as_given(self) -> Sequence[str]:
        return self.source.options.as_given

    @property
    def has_ids(self) -> bool:
        """Whether the rows' ids come from `columns.id`, rather than from their row numbers."""
        return bool(self.source.options.columns.id)

    @property
    def has_strata(self) -> bool:
        """Whether the labelled rows are treated as a stratified sample of a larger set."""
        return bool(self.tally.unlabelled or self.drawn)

    @property
    def uses_unlabelled(self) -> bool:
        """Whether it has unlabelled rows, and its size is as when its labels were drawn."""
        return self.tally.unlabelled > 0 and (self.drawn is None or self.drawn.is_current)

    def is_monitored(self, reference: str) -> bool:
        """Return whether the platform has no labels, and is watched for drift instead."""
        may_be = self.source.may_be_monitored and self.name != reference
        return may_be and not self.tally.rows and not self.drawn

    @property
    def is_plain(self) -> bool:
        """Whether the platform is a plain sample: it has no weights, groups or unlabelled rows."""
        return not self.design_columns and not self.tally.unlabelled

    @property
    def source(self) -> Source:
        return self.listing.source

    @property
    def place(self) -> str:
        return str(self.source.origin)

    def failure(self, problem: str) -> Failure:
        return Failure(self.name, self.place, problem)

    @property
    def warnings(self) -> list[Notice]:
        return [as_warning(notice, self.as_given) for notice in self.notices]

    def with_notices(self, notices: Iterable[Notice]) -> "PlatformRows":
        return replace(self, notices=[*self.notices, *(each.about(self.name) for each in notices)])

    def refusal(self, notices: Iterable[Notice]) -> Failure | None:
        """Return the failure that doubtful input among these notices causes, or None."""
        doubts = refusing_doubts(notices, self.as_given)
        return Failure.from_doubts(self.name, self.place, doubts) if doubts else None


def platforms_of(
    listing: Listing, files: Sequence[Parts], rules: ReadSettings
) -> list[PlatformRows | Failure]:
    """Combine what was read from each of a source's files into its platforms, or their failures."""
    source = listing.source
    parts: dict[str, list[Part]] = {}
    for file in files:
        if isinstance(file, Failure):
            return [file]
        for key, part in file.items():
            parts.setdefault(key, []).append(part)
    if "" in parts and len(parts) > 1:
        unnamed = parts[""][0]
        problem = f"it names no platform. Fill in that column, {UNSPLIT_ADVICE}"
        return [Failure.of(source.name, unnamed.file, RowError(problem, unnamed.first_row))]
    values = {key: each[0].value for key, each in parts.items()}
    try:
        names, notices = _platform_names(source, values)
    except InputError as error:
        return [Failure.of(source.name, source.origin, error)]
    platforms = []
    for key, name in names.items():
        platforms.append(_join_parts(name, listing, key, parts[key], rules, notices))
        if isinstance(platforms[-1], PlatformRows):
            notices = []  # only the source's first platform reports them
    return platforms


def _platform_names(source: Source, values: dict[str, str]) -> tuple[dict[str, str], list[Notice]]:
    """Return the name of each platform to audit, by its platform column's value, and any notice.

    `values` maps each normalised value to the file's spelling of it. Every value becomes a
    platform, unless the source is a suite's entry, which takes only the value that matches its
    name.
    """
    if not values:
        raise InputError(NO_ROWS)
    names = dict.fromkeys(values, source.name) if len(values) == 1 else dict(sorted(values.items()))
    if source.filter_by_name == "never" or "" in values:
        return names, []
    if spelling(source.name) in values:
        return {spelling(source.name): source.name}, []
    absent = f"platform column has no {quoted(source.name)}, only {listed(sorted(values.values()))}"
    if source.filter_by_name == "always":
        raise InputError(f"its {absent}. Rename the suite's entry, {UNSPLIT_ADVICE}.")
    message = f"The file's {absent}, so all its rows were read, as {listed(names.values())}."
    return names, [Notice(kind="other_name", message=message)]


def _join_parts(
    name: str,
    listing: Listing,
    value: str,
    parts: Sequence[Part],
    rules: ReadSettings,
    notices: Sequence[Notice],
) -> PlatformRows | Failure:
    """Join one platform's parts from all its files, or return a Failure.

    `value` is the platform's normalised value in the platform column, or empty without that column.
    The platform fails if a part failed, the parts' columns differ, their combined tally is over a
    limit, or every row is left out.
    """
    form, tally = parts[0].form, Tally()
    for part in parts:
        if part.failure:
            return replace(part.failure, name=name)
        try:
            part_form = part.form
            if part.needs_only_scores:  # so its text and slice columns may differ
                part_form = replace(part_form, texts=form.texts, slices=form.slices)
            if part_form != form:
                raise InputError(
                    "its score, text or slice columns differ from those of the platform's earlier "
                    "files. Give all the files the same columns."
                )
            tally.add(part.tally)
        except InputError as error:
            return Failure.of(name, part.file, error)
    if not tally.rows and not tally.unlabelled:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in tally.left_out.items())
        problem = f"all {counted(tally.rows_read, 'row')} are left out: {reasons}."
        return Failure(name, str(listing.source.origin), problem)
    marked = unnamed_columns.doubts(tally.marked_rows, tally.staged)
    found = [*tally.notices.values(), *marked, *listing.notices]
    if not any(notice.kind == "copied_files" for notice in found):
        found += copy_doubts(part.contents for part in parts)
    rule = rules.decision.overridden(listing.source.threshold).rule
    column = f"The {quoted(form.predicted)} column"
    found += tally.own_predictions.doubts(column, rules.classes, rule.positive)
    if not listing.source.options.columns.weight:
        found += _unlabelled_doubts(tally, rules.classes)
    found += [*_column_notices(form, rules.slices if rules.is_dry_run else ()), *notices]
    shards = [shard for part in parts for shard in part.shards]
    return PlatformRows(name, listing, value, form, shards, tally, [], rule).with_notices(found)


def _unlabelled_doubts(tally: Tally, classes: Sequence[str]) -> Iterator[NoPass]:
    """Yield a doubt if many rows lack a label, and their predictions differ from the others'."""
    sides = tally.predicted, tally.predicted_left_out
    counts = np.array([[side[index] for index in range(len(classes))] for side in sides])
    if not tally.rows or tally.predicted_left_out.total() <= MANY_UNLABELLED * tally.rows:
        return
    if (index := clearly_other_share(*counts)) is not None:
        labelled, rest = counts[:, index] / counts.sum(axis=1)
        yield NoPass(
            kind="unlike_unlabelled",
            message=f"The model answers {classes[index]} for {labelled:.0%} of the labelled rows, "
            f"but for {rest:.0%} of those with an empty label, so the figures are biased.",
            cause="the labelled rows are unlike the rest",
            fix="Set unlabelled=true, which corrects for that, or label a fresh random sample.",
        )


def _column_notices(form: Form, slices: Sequence[str]) -> Iterator[Notice]:
    """Yield notices about missing slice, weight or group columns, and about unused weights."""
    if absent := [name for name in slices if name not in form.slices]:
        message = f"There is no column to slice by for {listed(absent)}."
        yield Notice(kind="absent_slice", message=message)
    if form.absent_roles:
        message = f"It has no {' or '.join(form.absent_roles)} column, so it is evaluated without."
        yield Notice(kind="absent_design", message=message)
    if form.likely_weight:
        name = quoted(form.likely_weight)
        yield NoPass(
            kind="unnamed_weights",
            message=f"The {name} column was not used. If it holds sampling weights, the figures "
            "are biased.",
            cause=f"its {name} column may hold sampling weights",
            fix=f"Set columns.weight to {name}.",
        )


def repeated_id(platform: PlatformRows) -> Failure | None:
    """Return a failure if two of a platform's rows share an id. This reads every id into memory."""
    table = pa.concat_tables(shard.read(["id", "row"]) for shard in platform.shards)
    if not (found := cells.first_repeat(table["id"].combine_chunks())):
        return None
    repeat, original, count = found
    ends = np.cumsum([shard.rows for shard in platform.shards])
    repeat_place, original_place = (
        f"{platform.shards[np.searchsorted(ends, at, 'right')].file}, row {table['row'][at]}"
        for at in (repeat, original)
    )
    return Failure(
        platform.name,
        repeat_place,
        f"its id {quoted(table['id'][repeat])} is also that of {original_place}; in all, "
        f"{counted(count, 'row')} with an earlier row's id. Remove "
        "rows that were exported twice, and give the others ids of their own.",
    )

"""From the parts of a source's files to its platforms."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cpfe_ray.data.discover.sources import Listing, Source
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.reading import KEEP_WHOLE, NO_ROWS, Part, Parts
from cpfe_ray.data.rules import Rules
from cpfe_ray.data.shards import Shard
from cpfe_ray.data.tally import MANY_UNLABELLED, Tally
from cpfe_ray.data.validate import cells, unnamed_columns
from cpfe_ray.data.validate.columns import Form
from cpfe_ray.data.validate.labels import spelling
from cpfe_ray.errors import InputError, RowError, counted, listed, quoted
from cpfe_ray.notice import NoPass, Notice, as_warning, refusing
from cpfe_ray.stats.predictions import DecisionRule
from cpfe_ray.stats.sampling import clearly_other_share


class Entry(NamedTuple):
    """One row of the file that to_label writes."""

    platform: str
    id: str
    text: str | None
    label: str  # as typed; empty where it is not filled in
    stratum: str
    stratum_rows: int
    round: int
    row: int = 0  # in the file that it was read from


@dataclass(frozen=True)
class Drawn:
    """What a filled-in file of to_label says of a platform."""

    labels: dict[str, Entry]  # the filled-in rows, by the platform's own ids
    unfilled: list[str]  # the strata without any
    is_current: bool  # its strata add up to the platform's rows
    has_texts: bool  # by which its ids were checked

    @property
    def round(self) -> int:
        return max(entry.round for entry in self.labels.values())


@dataclass(frozen=True)
class PlatformRows:
    """Where a platform's rows are staged, and what is known of them without reading them."""

    name: str
    listing: Listing
    value: str  # the spelling of its value in the platform column, if there is one
    form: Form
    shards: list[Shard]
    tally: Tally
    notices: list[Notice]
    rule: DecisionRule
    drawn: Drawn | None = None
    has_default_groups: bool = False  # which were found in its rows, and not named by a setting

    @property
    def design(self) -> list[str]:
        """The columns of its rows that say how they were drawn."""
        columns = self.source.options.columns
        named = {r for r in ("weight", "group") if getattr(columns, r)} - set(self.form.lacking)
        added = {"weight": self.drawn, "group": self.has_default_groups}
        return [role for role, is_added in added.items() if is_added or role in named]

    @property
    def as_given(self) -> Sequence[str]:
        return self.source.options.as_given

    @property
    def has_ids(self) -> bool:
        return bool(self.source.options.columns.id)

    @property
    def has_strata(self) -> bool:
        return bool(self.tally.unlabelled or self.drawn)

    @property
    def uses_unlabelled(self) -> bool:
        """Not where they are no longer the rows that the labelled ones were drawn from."""
        return self.tally.unlabelled > 0 and (self.drawn is None or self.drawn.is_current)

    @property
    def is_plain(self) -> bool:
        return not self.design and not self.tally.unlabelled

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

    def noting(self, notices: Iterable[Notice]) -> "PlatformRows":
        return replace(self, notices=[*self.notices, *(each.about(self.name) for each in notices)])

    def refusal(self, notices: Iterable[Notice]) -> Failure | None:
        """Return the failure that any doubtful input among these notices causes."""
        doubts = refusing(notices, self.as_given)
        return Failure.doubting(self.name, self.place, doubts) if doubts else None


def platforms_of(
    listing: Listing, files: Sequence[Parts], rules: Rules
) -> list[PlatformRows | Failure]:
    """`files` is what was read of each of the listing's, in order."""
    source = listing.source
    parts: dict[str, list[Part]] = {}
    for file in files:
        if isinstance(file, Failure):
            return [file]
        for key, part in file.items():
            parts.setdefault(key, []).append(part)
    if "" in parts and len(parts) > 1:
        unnamed = parts[""][0]
        problem = f"it names no platform. Fill in that column, {KEEP_WHOLE}"
        return [Failure.of(source.name, unnamed.file, RowError(problem, unnamed.first_row))]
    try:
        names, notices = _names(source, {key: each[0].value for key, each in parts.items()})
    except InputError as error:
        return [Failure.of(source.name, source.origin, error)]
    platforms = []
    for key, name in names.items():
        platforms.append(_joined(name, listing, key, parts[key], rules, notices))
        if isinstance(platforms[-1], PlatformRows):
            notices = []  # once is enough
    return platforms


def _names(source: Source, values: dict[str, str]) -> tuple[dict[str, str], list[Notice]]:
    """Each value of the platform column is a platform, unless a suite's entry picks its own."""
    if not values:
        raise InputError(NO_ROWS)
    names = dict.fromkeys(values, source.name) if len(values) == 1 else dict(sorted(values.items()))
    if source.picks == "never" or "" in values:
        return names, []
    if spelling(source.name) in values:
        return {spelling(source.name): source.name}, []
    absent = f"platform column has no {quoted(source.name)}, only {listed(sorted(values.values()))}"
    if source.picks == "always":
        raise InputError(f"its {absent}. Rename the suite's entry, {KEEP_WHOLE}.")
    message = f"The file's {absent}, so all its rows were read, as {listed(names.values())}."
    return names, [Notice(kind="other_name", message=message)]


def _joined(
    name: str,
    listing: Listing,
    value: str,
    parts: Sequence[Part],
    rules: Rules,
    notices: Sequence[Notice],
) -> PlatformRows | Failure:
    form, tally = parts[0].form, Tally()
    for part in parts:
        if part.failure:
            return replace(part.failure, name=name)
        try:
            spared = replace(part.form, texts=form.texts, slices=form.slices)
            if (spared if part.needs_only_scores else part.form) != form:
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
    found = [
        *tally.notices.values(),
        *unnamed_columns.notices(tally.marks, tally.staged),
        *listing.notices,
    ]
    rule = rules.positive.rule
    column = f"The {quoted(form.predicted)} column"
    found += tally.own_predictions.doubts(column, rules.classes, rule.positive)
    if not listing.source.options.columns.weight:
        found += _unlike_left_out(tally, rules.classes)
    found += [*_about_columns(form, rules.slices), *notices]
    shards = [shard for part in parts for shard in part.shards]
    return PlatformRows(name, listing, value, form, shards, tally, [], rule).noting(found)


def _unlike_left_out(tally: Tally, classes: Sequence[str]) -> Iterator[NoPass]:
    """Yield a doubt if the rows without a label are many, and are predicted clearly otherwise."""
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


def _about_columns(form: Form, slices: Sequence[str]) -> Iterator[Notice]:
    if absent := [name for name in slices if name not in form.slices]:
        message = f"There is no column to slice by for {listed(absent)}."
        yield Notice(kind="absent_slice", message=message)
    if form.lacking:
        message = f"It has no {' or '.join(form.lacking)} column, so it is evaluated without."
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
    """Reads all the platform's ids, so it is a worker's job."""
    table = pa.concat_tables(shard.read(["id", "row"]) for shard in platform.shards)
    if not (found := cells.first_repeat(table["id"].combine_chunks())):
        return None
    repeat, original, count = found
    ends = np.cumsum([shard.rows for shard in platform.shards])
    here, there = (
        f"{platform.shards[np.searchsorted(ends, at, 'right')].file}, row {table['row'][at]}"
        for at in (repeat, original)
    )
    return Failure(
        platform.name,
        here,
        f"its id {quoted(table['id'][repeat])} is also that of {there}; in all, "
        f"{counted(count, 'row')} with an earlier row's id. Remove "
        "rows that were exported twice, and give the others ids of their own.",
    )

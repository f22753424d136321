"""Reads one file, once and in bounded memory, into shards of the row table."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow.compute as pc

from cpfe_ray.config import MAX_PLATFORMS
from cpfe_ray.data import cells
from cpfe_ray.data.checking import Cells, checked_rows
from cpfe_ray.data.columns import Form, find_layout
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.formats import open_table
from cpfe_ray.data.labels import LabelMatcher, check_classes, numbered_classes, spelling
from cpfe_ray.data.shards import Shard, ShardWriter
from cpfe_ray.data.sources import Listing, Source
from cpfe_ray.data.tally import Tally
from cpfe_ray.errors import InputError
from cpfe_ray.garbage import rarely_collected
from cpfe_ray.storage.location import Location

KEEP_WHOLE = "or set columns.platform=false to read the file as one platform"


@dataclass(frozen=True)
class Rules:
    """What holds for every file of a run."""

    classes: list[str]
    has_model: bool
    slices: list[str]
    only_checks: bool = False
    keeps_texts: bool = False  # even beside scores


@dataclass
class Part:
    """A file's rows with one value in the platform column; all its rows if it has none."""

    value: str
    file: Location
    first_row: int
    form: Form
    tally: Tally = field(default_factory=Tally)
    shards: list[Shard] = field(default_factory=list)
    failure: Failure | None = None


@rarely_collected()
def read_file(
    source: Source, file: Location, rules: Rules, folder: Location
) -> dict[str, Part] | Failure:
    """The parts by the spelling of their value. A bad row fails its own part alone."""
    try:
        matcher = LabelMatcher(rules.classes, source.options.label_map)
    except InputError as error:
        return Failure.of(source.name, source.location, error)
    kept = None
    if rules.only_checks:  # only a search for repeated ids reads anything back
        kept = ["id", "row"] if source.options.columns.id else []
    parts: dict[str, Part] = {}
    writers: dict[str, ShardWriter] = {}
    try:
        for value, batch in _batches(source, file, rules):
            key = spelling(value)
            if key not in parts:
                if len(parts) == MAX_PLATFORMS:
                    raise InputError(
                        f"its platform column has over {MAX_PLATFORMS:,} values, the limit. "
                        f"Split the file, {KEEP_WHOLE}."
                    )
                writers[key] = ShardWriter(file, folder / str(len(parts)), kept)
                parts[key] = Part(value, file, int(batch.numbers[0]), batch.layout.form)
            part = parts[key]
            if part.failure:
                continue
            try:
                table, tally = checked_rows(batch, matcher, rules.keeps_texts)
                part.tally.add(tally)
            except InputError as error:
                part.failure = Failure.of(source.name, file, error)
                if batch.layout.platform is None:
                    return part.failure
                continue
            if table is not None:
                writers[key].add(table)
    except InputError as error:
        return replace(Failure.of(source.name, file, error), is_about_form=True)
    for key, writer in writers.items():
        writer.flush()
        parts[key].shards = writer.shards
    return parts


def _batches(source: Source, file: Location, rules: Rules) -> Iterator[tuple[str, Cells]]:
    # A generator, so that a failure to write a shard is not blamed on the file being read.
    with open_table(file, source.options) as table:
        layout = find_layout(table.names, source.options.columns, rules.slices, rules.has_model)
        for numbers, columns in table.batches(layout.wanted):
            by_index = dict(zip(layout.wanted, columns, strict=True))
            batch = Cells(source.path_of(file), layout, numbers, by_index)
            if layout.platform is None:
                yield "", batch
                continue
            values, codes = cells.distinct(by_index[layout.platform])
            for code, value in enumerate(values):
                yield value.strip(), batch.take(np.flatnonzero(codes == code))


def classes_in(listing: Listing) -> list[str] | Failure:
    """The classes that a source's score columns name or, failing that, number."""
    source, file = listing.source, listing.files[0][0]
    try:
        with open_table(file, source.options) as table:
            layout = find_layout(table.names, source.options.columns, [], has_model=False)
            assert layout.scores
            classes = layout.scores.class_names or numbered_classes(2)
            if layout.scores.is_list:
                for _, (lists, _labels) in table.batches([*layout.scores.indices, layout.label]):
                    longest = pc.max(pc.list_value_length(cells.as_lists(lists))).as_py()
                    classes = numbered_classes(longest or 0)
                    break
        if all(name.isdecimal() for name in classes):
            classes.sort(key=int)
        check_classes(classes)
    except InputError as error:
        return Failure.of(source.name, file, error)
    return classes

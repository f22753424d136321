"""Reads a source once, in bounded memory, into staged platforms or the reasons they failed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.config import MAX_PLATFORMS
from cpfe_ray.data import cells
from cpfe_ray.data.arrays import numbered_classes
from cpfe_ray.data.columns import Layout, find_layout
from cpfe_ray.data.formats import open_table
from cpfe_ray.data.labels import LabelMatcher, check_classes, spelling
from cpfe_ray.data.sources import Source, namesakes
from cpfe_ray.data.staging import PlatformStager, Rules, StagedPlatform
from cpfe_ray.data.table import column_key
from cpfe_ray.errors import InputError, RowError, counted, listed, quoted
from cpfe_ray.redaction import redact
from cpfe_ray.storage.location import Location

_NO_ROWS = "it has a header but no rows."
_KEEP_WHOLE = "or set columns.platform=false to read the file as one platform"

Columns = dict[int, pa.Array]


@dataclass(frozen=True)
class Failure:
    name: str
    place: str
    problem: str

    @classmethod
    def of(cls, name: str, file: Location, error: InputError) -> "Failure":
        if isinstance(error, RowError):
            return cls(name, f"{file}, row {error.row}", f"{error.problem}.")
        return cls(name, str(file), redact(str(error)))

    def __str__(self) -> str:
        return f"platform {quoted(self.name, 80)} ({self.place}): {self.problem}"


def classes_in(source: Source) -> list[str]:
    """The classes that a source's score columns name or, failing that, number."""
    file = source.location
    try:
        file = source.files()[0][0][0]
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
        raise InputError(str(Failure.of(source.name, file, error))) from None
    return classes


def ingest(source: Source, rules: Rules, folder: Location | None) -> list[StagedPlatform | Failure]:
    """Stage the source's platforms under `folder`, or only check them if that is None."""
    stagers: dict[str, PlatformStager] = {}
    failures: dict[str, Failure] = {}
    names: dict[str, str] = {}
    file, unnamed = source.location, None
    try:
        matcher = LabelMatcher(rules.classes, source.options.label_map)
        files, ignored = source.files()
        for file, _ in files:
            for layout, header, numbers, columns in _batches(file, source, rules):
                for name, rows, part in _by_platform(layout, numbers, columns):
                    key = spelling(name)
                    if not key and unnamed is None:
                        unnamed = file, int(rows[0])
                    if key not in stagers:
                        if len(stagers) == MAX_PLATFORMS:
                            raise InputError(
                                f"its platform column has over {MAX_PLATFORMS:,} values, the "
                                f"limit. Split the file, {_KEEP_WHOLE}."
                            )
                        inner = folder / str(len(stagers)) if folder else None
                        stagers[key], names[key] = PlatformStager(rules, matcher, inner), name
                        used = [header[index].strip() for index in layout.wanted]
                    try:
                        if key not in failures:
                            stagers[key].add(layout, rows, part)
                    except InputError as error:
                        if layout.platform is None:
                            raise
                        failures[key] = Failure.of(name, file, error)
        if not stagers:
            raise InputError(_NO_ROWS)
        if unnamed and len(stagers) > 1:
            file, row = unnamed
            raise RowError(f"it names no platform. Fill in that column, {_KEEP_WHOLE}", row)
        chosen, surprise = _chosen(source, names)
    except InputError as error:
        return [Failure.of(source.name, file, error)]

    folder_warnings = _folder_warnings(source.location, [file for file, _ in files], ignored)
    results: list[StagedPlatform | Failure] = []
    for key, name in chosen.items():
        if failure := failures.get(key):
            results.append(Failure(name, failure.place, failure.problem))
            continue
        try:
            platform = stagers[key].finish(name, files, _picked_by(source, key), used)
            platform.warnings |= folder_warnings
            _note_slices(platform, rules.slices)
            results.append(platform)
        except InputError as error:
            results.append(Failure.of(name, source.location, error))
    first = next((result for result in results if isinstance(result, StagedPlatform)), None)
    if first and surprise:
        first.warnings["other_name"] = surprise
    return results


def column_pick(column: str) -> str:
    """A platform column's key in `StagedPlatform.picked_by`."""
    return f"column {column_key(column)}"


def _batches(
    file: Location, source: Source, rules: Rules
) -> Iterator[tuple[Layout, list[str], np.ndarray, Columns]]:
    # A generator, so that a failure to write a shard is not blamed on the file being read.
    with open_table(file, source.options) as table:
        layout = find_layout(table.names, source.options.columns, rules.slices, rules.has_model)
        for numbers, columns in table.batches(layout.wanted):
            yield layout, table.names, numbers, dict(zip(layout.wanted, columns, strict=True))


def _by_platform(
    layout: Layout, numbers: np.ndarray, columns: Columns
) -> Iterator[tuple[str, np.ndarray, Columns]]:
    if layout.platform is None:
        yield "", numbers, columns
        return
    values, codes = cells.distinct(columns[layout.platform])
    for code, value in enumerate(values):
        rows = np.flatnonzero(codes == code)
        yield value.strip(), numbers[rows], {i: column.take(rows) for i, column in columns.items()}


def _chosen(source: Source, names: dict[str, str]) -> tuple[dict[str, str], str | None]:
    """Which of the platform column's values become platforms, under what names, and any warning."""
    chosen = dict.fromkeys(names, source.name) if len(names) == 1 else dict(sorted(names.items()))
    if not source.named_by_suite or "" in names:
        return chosen, None
    if spelling(source.name) in names:
        return {spelling(source.name): source.name}, None
    absent = f"platform column has no {quoted(source.name)}, only {listed(sorted(names.values()))}"
    if source.shares_table:
        raise InputError(f"its {absent}. Rename the suite's entry, {_KEEP_WHOLE}.")
    if len(names) > 1:
        return chosen, f"The file's {absent}, so each of those is a platform in that entry's place."
    return chosen, f"The file's {absent}, so all its rows were taken for that entry of the suite."


def _picked_by(source: Source, key: str) -> dict[str, str]:
    column = source.options.columns.platform or ""
    choices = {"sheet": source.options.read.sheet, column_pick(column): key}
    return {means: choice for means, choice in choices.items() if choice}


def _folder_warnings(folder: Location, files: list[Location], ignored: list[str]) -> dict[str, str]:
    warnings = {}
    if ignored:
        warnings["ignored_files"] = (
            f"{counted(len(ignored), 'file')} of no known format in the folder went unread: "
            f"{listed(ignored, 5)}. Set read.format to read every file."
        )
    if copies := namesakes(files, folder):
        warnings["copied_files"] = (
            f"Files in the folder differ only in their ending: {listed(copies, 6)}. If they hold "
            "the same rows, those count twice and the intervals are too narrow: keep one."
        )
    return warnings


def _note_slices(platform: StagedPlatform, slices: Sequence[str]) -> None:
    if absent := [name for name in slices if name not in platform.slice_values]:
        platform.warnings["absent_slice"] = f"There is no column to slice by for {listed(absent)}."

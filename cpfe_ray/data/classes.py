"""Finds a run's classes, or its heads, in a table, where no model or setting names them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from cpfe_ray.data.discover.sources import Source
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.read_settings import ReadSettings
from cpfe_ray.data.reading import NO_ROWS, Piece, cell_batches
from cpfe_ray.data.validate import cells, scores
from cpfe_ray.data.validate.checking import CellBatch
from cpfe_ray.data.validate.label_column import written_labels
from cpfe_ray.data.validate.labels import check_classes, numbered_classes, spelling
from cpfe_ray.errors import InputError
from cpfe_ray.limits import MAX_CLASSES
from cpfe_ray.stats.scores import are_of_one_choice

_ANY_CLASSES = ReadSettings([], False, [])


def classes_in(source: Source, pieces: Sequence[Piece], reference: str) -> list[str] | Failure:
    """Return a source's classes: those of its scores or, if it has answers, of its labels."""
    try:
        batch = _first_batch(source, pieces[0])
        columns = batch.layout.scores
        assert columns
        found: list[str] | int = columns.class_names or 2
        if columns.kind == "answers":
            found = _labels_in(source, pieces, reference)
        elif columns.is_list:
            classes_of_lists = partial(scores.classes_of_lists, class_lists=batch.class_lists())
            found = batch.read(columns.indices[0], classes_of_lists)
        classes = numbered_classes(found) if isinstance(found, int) else found
        if all(name.isdecimal() for name in classes):
            classes.sort(key=int)
        check_classes(classes)
    except InputError as error:
        return Failure.of(source.name, pieces[0].place, error)
    return classes


def heads_in(source: Source, piece: Piece) -> list[str]:
    """Return the heads that a table has a column of scores for, or raise InputError."""
    columns = _first_batch(source, replace(piece, is_pool=True)).layout.scores
    if not (columns and columns.class_names):
        raise InputError("'head=*' needs a prob_<head> or logit_<head> column for each. List them.")
    names = columns.class_names
    return [name for name in names if name not in (f"not_{other}" for other in names)]


def has_one_choice(source: Source, piece: Piece) -> bool:
    """Return whether a table starts with a softmax's scores. Its faults are left for reading."""
    with suppress(InputError):
        batch = _first_batch(source, replace(piece, is_pool=True))
        if (columns := batch.layout.scores) and columns.class_names:
            found = [batch.read(index, scores.parse_numbers) for index in columns.indices]
            return are_of_one_choice(np.column_stack(found), columns.kind)
    return False


def _first_batch(source: Source, piece: Piece) -> CellBatch:
    if (batch := next(cell_batches(source, piece, _ANY_CLASSES), None)) is None:
        raise InputError(NO_ROWS)
    return batch


def _labels_in(source: Source, pieces: Sequence[Piece], reference: str) -> list[str]:
    """Return the classes that a source's labels name. Only the reference's count, if it has any."""
    of_reference, of_all = Counter[str](), Counter[str]()
    for batch in chain.from_iterable(cell_batches(source, p, _ANY_CLASSES) for p in pieces):
        of_all.update(_written(batch))
        if batch.layout.platform is not None:
            values, codes = batch.read(batch.layout.platform, cells.distinct)
            is_reference = np.array([spelling(each) == spelling(reference) for each in values])
            of_reference.update(_written(batch.take(np.flatnonzero(is_reference[codes]))))
    return classes_of_labels(of_reference or of_all, source.options.label_map)


def classes_of_labels(labels: Counter[str], label_map: Mapping[str, str | None]) -> list[str]:
    """Return the labels after `label_map`, sorted, each in its commonest spelling."""
    keys = {*map(spelling, label_map)}
    names = {spelling(to): to for to in label_map.values() if to is not None}
    for label, _ in labels.most_common():
        name = spelling(label)
        as_in_yaml = {"yes": "true", "no": "false"}.get(name)
        if keys.isdisjoint((name, as_in_yaml, "*")) and name not in ("", *cells.MISSING):
            names.setdefault(name, name if name.lstrip("-").isdecimal() else label.strip())
    if not 2 <= len(names) <= MAX_CLASSES:
        raise InputError(
            f"it has answers and no scores, so its labels name the classes, but there are "
            f"{len(names):,} of them. List from 2 to {MAX_CLASSES:,} with 'classes=[...]'."
        )
    order = sorted(names, key=lambda name: (int(name) if name.isdecimal() else -1, name))
    return [names[name] for name in order]


def _written(batch: CellBatch) -> list[str]:
    """Return each row's label as it is written."""
    if batch.layout.label is None or not len(batch.numbers):
        return []
    read = partial(written_labels, label_names=batch.label_names)
    labels, codes = batch.read(batch.layout.label, read)
    return [labels[code] for code in codes.tolist()]

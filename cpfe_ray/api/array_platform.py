"""Reads one platform as `CPFEProtocol` takes it: a dict of arrays."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cpfe_ray.api.arrays import (
    checked_answers,
    checked_groupings,
    checked_labels,
    checked_scores,
    column,
    in_order,
    refuse_misaligned,
)
from cpfe_ray.data.formats.table import cell_text
from cpfe_ray.data.validate import design_columns, ids
from cpfe_ray.data.validate.cells import first_repeat
from cpfe_ray.data.validate.decision import Decision
from cpfe_ray.errors import InputError, RowError, listed, quoted
from cpfe_ray.judge.evidence import PlatformArrays
from cpfe_ray.judge.input_notices import notices_without_labels
from cpfe_ray.notice import NoPass, Notice
from cpfe_ray.stats.census import OtherRows, strata_of, without_labels
from cpfe_ray.stats.predictions import BLOCK_CELLS, EMPTY, Predictions
from cpfe_ray.stats.scores import ScoreKind

_KEY_OF: dict[ScoreKind, str] = {"probs": "probs", "logits": "logits", "answers": "y_pred"}
_KEYS = ("y_true", "probs", "logits", "slices", "sample_weight", "groups", "unlabelled", "ids")
_DESIGN_KEYS = r"(sample_)?weights?|group|unlabeled"  # misspellings that would bias the figures


def platform_from_dict(
    name: str,
    data: Mapping[str, Any],
    classes: Sequence[str],
    reference_columns: list[str],
    decision: Decision,
    slice_entries: Sequence[str] | None = None,
) -> PlatformArrays:
    """Check one platform's dict of arrays, and return a copy of its rows, or raise InputError.

    A data frame's score columns are put in the order of `classes` or, failing that, of
    `reference_columns`, the names of the reference's score columns. `slice_entries` is the
    `slices` setting, without which each of the dict's slice columns is used.
    """
    place = f"platform {quoted(name)}"
    kind, scores = scores_in(name, data)
    if "slice" in data:
        raise InputError(f'{place} has a key "slice". Call it "slices".')
    slices = data.get("slices", {})
    refuse_misaligned(place, {**data, **(slices if isinstance(slices, Mapping) else {})})
    scores = _checked(place, scores, kind, classes, reference_columns, decision)
    labels = checked_labels(place, data["y_true"], len(scores), classes)
    rows = Predictions.from_scores(labels, scores, kind, decision.rule)
    n = len(rows)
    groupings = checked_groupings(place, slices, n, slice_entries)
    weights = _read(place, data, "sample_weight", n, design_columns.parse_weights)
    notices = _unknown_keys(data, list(dict.fromkeys([*_KEYS, _KEY_OF[kind]])))
    if (groups := _read(place, data, "groups", n, design_columns.parse_groups)) is not None:
        notices += design_columns.placeholder_notices(groups)
        groups = design_columns.split_placeholders(groups)
    evaluated = np.arange(n) if weights is None else np.flatnonzero(weights)
    if not len(evaluated):
        raise InputError(f"{place}: every sample_weight is 0. Give some rows a weight.")
    rows = replace(rows, weights=weights, groups=groups).in_content_order()
    if len(evaluated) < n:
        rows = rows.take(np.flatnonzero(np.isin(rows.input_rows, evaluated)))
    others = None
    if (pool := data.get("unlabelled")) is not None:
        pool = pool if isinstance(pool, Mapping) else {_KEY_OF[kind]: pool}
        notices += _unknown_keys(pool, (_KEY_OF[kind], "groups"))
        others = _unlabelled(
            f"{place}, unlabelled", pool, kind, decision, classes, reference_columns
        )
    if others:
        _check_against_labelled(f"{place}, unlabelled", others, rows, classes)
    row_ids = _read(place, data, "ids", n, _ids)
    keys = {} if row_ids is None else {"id": pa.chunked_array([row_ids[evaluated]])}
    return PlatformArrays(rows, rows.fingerprint, groupings, keys, others, notices, is_sorted=True)


class MonitoredArrays(NamedTuple):
    """A platform that has only unlabelled rows."""

    rows: OtherRows
    threshold: float | None
    notices: list[Notice]


def is_monitored(data: object) -> bool:
    """Return whether a platform's dict has unlabelled scores and nothing that is labelled."""
    return (
        isinstance(data, Mapping)
        and "unlabelled" in data
        and data.keys().isdisjoint(("y_true", *_KEY_OF.values()))
    )


def monitored_from_dict(
    name: str,
    data: Mapping[str, Any],
    reference_kind: ScoreKind,
    classes: Sequence[str],
    reference_columns: list[str],
    decision: Decision,
) -> MonitoredArrays:
    """Check the dict of a platform that has only `unlabelled`, or raise InputError.

    Scores that do not come under a key of their own are of the same kind as the reference's.
    """
    place, pool = f"platform {quoted(name)}, unlabelled", data["unlabelled"]
    if "groups" in data:
        raise InputError(f'{place}: put "groups" inside "unlabelled", beside the scores.')
    pool = pool if isinstance(pool, Mapping) else {_KEY_OF[reference_kind]: pool}
    kind = next((each for each, key in _KEY_OF.items() if key in pool), reference_kind)
    rows = _unlabelled(place, pool, kind, decision, classes, reference_columns)
    if rows is None:
        raise InputError(f"{place} has no rows. Give some, or leave the platform out.")
    first = next(iter(rows()))
    unknown = _unknown_keys(data, ["unlabelled"]) + _unknown_keys(pool, (_KEY_OF[kind], "groups"))
    return MonitoredArrays(
        rows, decision.threshold, [*unknown, *notices_without_labels(first, None)]
    )


def scores_in(name: str, data: Mapping[str, Any]) -> tuple[ScoreKind, Any]:
    """Return which kind of scores a platform's dict holds, and those scores."""
    if isinstance(data, Mapping) and "y_true" in data:
        for kind, key in _KEY_OF.items():
            if data.get(key) is not None:
                return kind, data[key]
    raise InputError(
        f'platform {quoted(name)} must be a dict of "y_true" and "probs" or "logits", or '
        '"y_pred" for answers without scores. One that is not the reference may have only '
        '"unlabelled".'
    )


def _checked(
    place: str,
    given: Any,
    kind: ScoreKind,
    classes: Sequence[str],
    reference_columns: list[str],
    decision: Decision,
) -> np.ndarray:
    """Return scores or answers as a checked matrix, with its columns in the classes' order."""
    if kind == "answers":
        scores = checked_answers(place, given, classes, decision)
    else:
        own = decision.without_new_class(classes)
        scores = checked_scores(
            place, in_order(place, given, own, reference_columns), kind, len(own)
        )
    try:
        decision.check(kind, scores.shape[1])
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    return scores


def _unlabelled(
    place: str,
    pool: Mapping[str, Any],
    kind: ScoreKind,
    decision: Decision,
    classes: Sequence[str],
    reference_columns: list[str],
) -> OtherRows | None:
    """Check the unlabelled scores in `pool`, and return a function that yields them in blocks.

    Return None if there are none.
    """
    given: Any = pool.get(key := _KEY_OF[kind])
    if not hasattr(given, "__len__"):
        raise InputError(f'{place} must be {key}, or a dict of "{key}" and "groups".')
    if not len(given):
        return None
    refuse_misaligned(place, pool)
    scores = _checked(place, given, kind, classes, reference_columns, decision)
    groups = _read(place, pool, "groups", len(scores), design_columns.parse_groups)
    groups = None if groups is None else design_columns.split_placeholders(groups)
    step = BLOCK_CELLS // len(classes)

    def part(start: int) -> Predictions:
        block = scores[start : start + step]
        own = None if groups is None else groups[start : start + step]
        labels = np.full(len(block), EMPTY)
        return Predictions.from_scores(labels, block, kind, decision.rule, groups=own)

    return lambda: map(part, range(0, len(scores), step))


def _check_against_labelled(
    place: str, others: OtherRows, labelled: Predictions, classes: Sequence[str]
) -> None:
    """Refuse unlabelled rows that have groups, or a predicted class, which the labelled lack."""
    if labelled.groups is None and next(iter(others())).groups is not None:
        raise InputError(f'{place} has "groups". Give the labelled rows theirs too.')
    counts = np.bincount(labelled.predicted, minlength=len(classes))
    sizes = counts + sum(np.bincount(part.predicted, minlength=len(classes)) for part in others())
    if unseen := [
        classes[index] for index in without_labels(sizes, counts, strata_of(sizes, counts))
    ]:
        raise InputError(f"{place}: {design_columns.unseen_classes(unseen)}.")


def _read(
    place: str,
    data: Mapping[str, Any],
    key: str,
    rows: int,
    check: Callable[[pa.Array], np.ndarray],
) -> np.ndarray | None:
    """Return `data[key]` as `check` converts it, or None if absent. It must have `rows` values."""
    if data.get(key) is None:
        return None
    values = column(place, key, data[key], rows)
    try:
        cells = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # of mixed types
        cells = pa.array(map(cell_text, values), pa.large_string())
    try:
        return check(cells)
    except RowError as error:
        raise InputError(f"{place}, {key}, row {error.row}: {error.problem}.") from None


def _ids(cells: pa.Array) -> np.ndarray:
    if cells.null_count:
        raise RowError("its id is missing. Fill it in", cells.is_null().index(True).as_py())
    if found := first_repeat(cells):
        row, original, _ = found
        problem = f"its id {quoted(cells[row])} is also that of row {original}"
        raise RowError(f"{problem}. Remove repeated rows, or give each an id of its own", row)
    return ids.parse_ids(cells).to_numpy(zero_copy_only=False)


def _unknown_keys(data: Mapping[str, Any], known: Sequence[str]) -> list[Notice]:
    """Return a warning for each key of `data` that is not in `known`.

    If the key seems to say how the rows were drawn, its warning also blocks a pass.
    """

    def notice(key: object) -> Notice:
        message = f"The key {quoted(key)} was ignored. Those that are read: {listed(known)}."
        if not re.fullmatch(_DESIGN_KEYS, str(key)):
            return Notice(kind="unknown_key", message=message)
        cause = f"its key {quoted(key)} seems to say how the rows were drawn"
        return NoPass(kind="unknown_key", message=message, cause=cause, fix="Rename or remove it.")

    return [notice(key) for key in data if key not in known]

"""Reads one platform as `CPFEProtocol` takes it: a dict of arrays."""

import re
from collections.abc import Callable, Mapping, Sequence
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
from cpfe_ray.errors import InputError, RowError, faults_in, listed, quoted
from cpfe_ray.judge.evidence import PlatformArrays
from cpfe_ray.judge.input_notices import notices_without_labels
from cpfe_ray.notice import NoPass, Notice
from cpfe_ray.stats.census import OtherRows, strata_of, without_labels
from cpfe_ray.stats.predictions import BLOCK_CELLS, EMPTY, Predictions
from cpfe_ray.stats.scores import ScoreKind

_KEY_OF: dict[ScoreKind, str] = {"probs": "probs", "logits": "logits", "answers": "y_pred"}
_KEYS = ("y_true", "probs", "logits", "slices", "sample_weight", "groups", "unlabelled", "ids")
_DESIGN_KEYS = r"(sample_)?weights?|group|unlabeled"  # misspellings that would bias the figures


class MonitoredArrays(NamedTuple):
    """A platform that has only unlabelled rows."""

    rows: OtherRows
    threshold: float | None
    notices: list[Notice]


class DictReader(NamedTuple):
    """Checks the dict of a platform, and copies its rows.

    A data frame's score columns are put in the order of `classes` or, failing that, of the
    reference's own columns.
    """

    classes: Sequence[str]
    decision: Decision
    reference_columns: Sequence[str] = ()
    reference_kind: ScoreKind = "probs"
    slices: Sequence[str] | None = None  # without that setting, every slice column is used

    def read(self, data: Mapping[str, Any]) -> PlatformArrays | MonitoredArrays:
        keys = {*data} if isinstance(data, Mapping) else set()
        is_monitored = "unlabelled" in keys and keys.isdisjoint(("y_true", *_KEY_OF.values()))
        return self._monitored(data) if is_monitored else self.labelled(data)

    def labelled(self, data: Mapping[str, Any]) -> PlatformArrays:
        kind, scores = scores_in(data)
        if "slice" in data:
            raise InputError('it has a key "slice". Call it "slices".')
        slices = data.get("slices", {})
        refuse_misaligned({**data, **(slices if isinstance(slices, Mapping) else {})})
        scores = self._scores(scores, kind)
        labels = checked_labels(data["y_true"], n := len(scores), self.classes)
        groupings = checked_groupings(slices, n, self.slices)
        weights = _read(data, "sample_weight", n, design_columns.parse_weights)
        notices = _unknown_keys(data, list(dict.fromkeys([*_KEYS, _KEY_OF[kind]])))
        if (groups := _read(data, "groups", n, design_columns.parse_groups)) is not None:
            notices += design_columns.placeholder_notices(groups)
            groups = design_columns.split_placeholders(groups)
        evaluated = np.arange(n) if weights is None else np.flatnonzero(weights)
        if not len(evaluated):
            raise InputError("every sample_weight is 0. Give some rows a weight.")
        rows = Predictions.from_scores(labels, scores, kind, self.decision.rule, weights, groups)
        rows, others = rows.in_content_order(), None
        if len(evaluated) < n:
            rows = rows.take(np.flatnonzero(np.isin(rows.input_rows, evaluated)))
        if (pool := data.get("unlabelled")) is not None:
            with faults_in("unlabelled"):
                if others := self._unlabelled(pool, kind, notices):
                    _check_against_labelled(others, rows, self.classes)
        row_ids = _read(data, "ids", n, _ids)
        keys = {} if row_ids is None else {"id": pa.chunked_array([row_ids[evaluated]])}
        how = groupings, keys, others, notices
        return PlatformArrays(rows, rows.fingerprint, *how, is_sorted=True)

    def _monitored(self, data: Mapping[str, Any]) -> MonitoredArrays:
        pool, notices = data["unlabelled"], _unknown_keys(data, ["unlabelled"])
        if "groups" in data:
            raise InputError('put "groups" inside "unlabelled", beside the scores.')
        named = (kind for kind, key in _KEY_OF.items() if isinstance(pool, Mapping) and key in pool)
        with faults_in("unlabelled"):
            if not (rows := self._unlabelled(pool, next(named, self.reference_kind), notices)):
                raise InputError("it has no rows. Give some, or leave the platform out.")
        notices += notices_without_labels(next(iter(rows())), None)
        return MonitoredArrays(rows, self.decision.threshold, notices)

    def _scores(self, given: Any, kind: ScoreKind) -> np.ndarray:
        """Return scores or answers as a checked matrix, with its columns in the classes' order."""
        if kind == "answers":
            scores = checked_answers(given, self.classes, self.decision)
        else:
            own = self.decision.without_new_class(self.classes)
            scores = checked_scores(in_order(given, own, self.reference_columns), kind, len(own))
        self.decision.check(kind, scores.shape[1])
        return scores

    def _unlabelled(self, pool: Any, kind: ScoreKind, notices: list[Notice]) -> OtherRows | None:
        """Return a function that yields any unlabelled rows in blocks, and add to `notices`."""
        key = _KEY_OF[kind]
        pool = pool if isinstance(pool, Mapping) else {key: pool}
        notices += _unknown_keys(pool, (key, "groups"))
        if not hasattr(pool.get(key), "__len__"):
            raise InputError(f'it must be {key}, or a dict of "{key}" and "groups".')
        if not len(pool[key]):
            return None
        refuse_misaligned(pool)
        scores, step = self._scores(pool[key], kind), BLOCK_CELLS // len(self.classes)
        groups = _read(pool, "groups", len(scores), design_columns.parse_groups)
        groups = None if groups is None else design_columns.split_placeholders(groups)

        def part(start: int) -> Predictions:
            block = scores[start : start + step]
            own = None if groups is None else groups[start : start + step]
            labels = np.full(len(block), EMPTY)
            return Predictions.from_scores(labels, block, kind, self.decision.rule, groups=own)

        return lambda: map(part, range(0, len(scores), step))


def scores_in(data: Mapping[str, Any]) -> tuple[ScoreKind, Any]:
    """Return which kind of scores a platform's dict holds, and those scores."""
    if isinstance(data, Mapping) and "y_true" in data:
        for kind, key in _KEY_OF.items():
            if data.get(key) is not None:
                return kind, data[key]
    raise InputError(
        'it must be a dict of "y_true" and "probs" or "logits", or "y_pred" for answers without '
        'scores. One that is not the reference may have only "unlabelled".'
    )


def _check_against_labelled(others: OtherRows, rows: Predictions, classes: Sequence[str]) -> None:
    """Refuse unlabelled rows that have groups, or a predicted class, which the labelled lack."""
    if rows.groups is None and next(iter(others())).groups is not None:
        raise InputError('it has "groups". Give the labelled rows theirs too.')
    counts = np.bincount(rows.predicted, minlength=len(classes))
    sizes = counts + sum(np.bincount(part.predicted, minlength=len(classes)) for part in others())
    if len(unseen := without_labels(sizes, counts, strata_of(sizes, counts))):
        raise InputError(f"{design_columns.unseen_classes([classes[at] for at in unseen])}.")


def _read(data: Mapping[str, Any], key: str, rows: int, parse: Callable[[pa.Array], Any]) -> Any:
    """Return `data[key]` as `parse` converts it, or None if absent. It must have `rows` values."""
    if data.get(key) is None:
        return None
    values = column(key, data[key], rows)
    try:
        cells = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # of mixed types
        cells = pa.array(map(cell_text, values), pa.large_string())
    with faults_in(key):
        return parse(cells)


def _ids(cells: pa.Array) -> np.ndarray:
    if cells.null_count:
        raise RowError("its id is missing. Fill it in", cells.is_null().index(True).as_py())
    if found := first_repeat(cells):
        row, original, _ = found
        problem = f"its id {quoted(cells[row])} is also that of row {original}"
        raise RowError(f"{problem}. Remove repeated rows, or give each an id of its own", row)
    return ids.parse_ids(cells).to_numpy(zero_copy_only=False)


def _unknown_keys(data: Mapping[str, Any], known: Sequence[str]) -> list[Notice]:
    """Warn of each unknown key. One that seems to say how rows were drawn also blocks a pass."""

    def notice(key: object) -> Notice:
        message = f"The key {quoted(key)} was ignored. Those that are read: {listed(known)}."
        if not re.fullmatch(_DESIGN_KEYS, str(key)):
            return Notice(kind="unknown_key", message=message)
        cause = f"its key {quoted(key)} seems to say how the rows were drawn"
        return NoPass(kind="unknown_key", message=message, cause=cause, fix="Rename or remove it.")

    return [notice(key) for key in data if key not in known]

"""Finds which row of an earlier run each of today's rows is."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.data.validate import ids
from cpfe_ray.errors import counted
from cpfe_ray.notice import Notice
from cpfe_ray.runs.platform import MatchedBy
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.swaps import are_unrelated

RERUN = "Audit the baseline's model again on these rows, and compare with that run."
_NAME_IDS = "Give each row one id for good, and set columns.id in both runs."
_LEAST_CORRELATION = 0.3  # of two models' scores within a class, on the same rows
_TELLING_CHANGES = 20  # from row to row: so many do not fit a pattern by chance


class KeyedRows(NamedTuple):
    """One run's rows of a platform, with the columns that identify them."""

    rows: Predictions
    keys: Mapping[str, pa.ChunkedArray]  # "id" if they are the user's own, and "text_hash"

    @property
    def labels(self) -> np.ndarray:
        return self.rows.labels


class Match(NamedTuple):
    by: MatchedBy
    partners: np.ndarray  # for each of today's rows, its position in the earlier run, or -1
    notices: tuple[Notice, ...] = ()


class NoMatch(NamedTuple):
    """The reason why two runs' rows cannot be matched, and what would let them be."""

    why: str
    remedy: str = RERUN
    found: int = 0  # how many of today's rows are known to be in the earlier run all the same


def match(now: KeyedRows, then: KeyedRows) -> Match | NoMatch:
    """Match today's rows with the earlier run's by id, else by text, and else by position.

    `then` must have only keys that `now` has too.
    """
    found = _by_id(now, then) if "id" in then.keys else None
    if "text_hash" in then.keys and not isinstance(found, Match):
        found = Match("text_hash", by_hash(*_hashes(now, then)))
    found = found or _by_position(now.rows, then.rows)
    if isinstance(found, Match) and 2 * (n := (found.partners >= 0).sum()) < len(now.labels):
        key = found.by.removesuffix("_hash")
        return NoMatch(f"only {n:,} of {len(now.labels):,} rows match by {key}")
    return found


def by_hash(now: np.ndarray, then: np.ndarray) -> np.ndarray:
    """Return each hash's position in `then`, or -1. Repeated hashes are matched in order."""
    ours, theirs = (np.argsort(each, kind="stable") for each in (now, then))
    now, then = now[ours], then[theirs]
    place = np.searchsorted(then, now) + np.arange(len(now)) - np.searchsorted(now, now)
    found = place < np.searchsorted(then, now, side="right")
    partners = np.full(len(now), -1)
    partners[ours[found]] = theirs[place[found]]
    return partners


def _by_id(now: KeyedRows, then: KeyedRows) -> Match | NoMatch:
    """Match rows by id, unless the labels show that the same ids now name different rows.

    Such ids would make any baseline look like chance, and so any model look better.
    """
    ours, theirs = (ids.comparable(side.keys["id"]) for side in (now, then))
    partners = pc.index_in(ours, value_set=theirs).fill_null(-1).to_numpy()
    here = np.flatnonzero(partners >= 0)
    there, rewritten = partners[here], None
    if "text_hash" in then.keys:
        texts, former = _hashes(now, then)
        rewritten = int((texts[here] != former[there]).sum())
    texts_vouch = rewritten is not None and 2 * rewritten < len(here)
    if not texts_vouch and are_unrelated(now.labels[here], then.labels[there]):
        return NoMatch("so many labels differ that its ids seem to name other rows", _NAME_IDS)
    message = f"{counted(rewritten or 0, 'row')} had another text under that id in the baseline."
    notices = (Notice(kind="other_texts", message=message),) if rewritten else ()
    return Match("id", partners, notices)


def _by_position(now: Predictions, then: Predictions) -> Match | NoMatch:
    """Match rows by their place, unless the labels or the scores show that some have moved."""
    changes = int(np.count_nonzero(np.diff(now.labels)))
    why = "the runs share neither ids nor texts, and"
    if len(now) != len(then):
        ends = then.labels[: len(now)], then.labels[-len(now) :]
        is_cut = changes >= _TELLING_CHANGES and any(np.array_equal(now.labels, e) for e in ends)
        return NoMatch(f"{why} have other numbers of rows", _NAME_IDS, len(now) * is_cut)
    if differing := int((now.labels != then.labels).sum()):
        return NoMatch(f"{why} differ in {counted(differing, 'label')}", _NAME_IDS)
    if changes < _TELLING_CHANGES and _scores_show_a_move(now, then):
        return NoMatch(f"{why} their rows seem to be in different orders", _NAME_IDS)
    return Match("position", np.arange(len(now)))


def _scores_show_a_move(now: Predictions, then: Predictions) -> bool:
    """Return whether the scores suggest that a class's rows are in another order than before."""
    if np.array_equal(now.scores, then.scores):
        return False
    centred, sizes = [], np.maximum(now.class_sizes, 1)
    for side in (now, then):
        own = side.probs[np.arange(len(side)), side.labels]
        steps = np.diff(own)[np.diff(side.labels) == 0]
        if max((steps > 0).sum(), (steps < 0).sum()) == np.count_nonzero(steps) >= _TELLING_CHANGES:
            return True  # each model has sorted them its own way
        centred.append(own - (np.bincount(side.labels, own, len(sizes)) / sizes)[side.labels])
    spread = np.linalg.norm(centred[0]) * np.linalg.norm(centred[1])
    return bool(spread > 1e-9 and centred[0] @ centred[1] < _LEAST_CORRELATION * spread)


def _hashes(*sides: KeyedRows) -> list[np.ndarray]:
    return [side.keys["text_hash"].to_numpy() for side in sides]

"""Which of an earlier run's rows is each of today's."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.errors import counted
from cpfe_ray.notice import Notice
from cpfe_ray.result.schema import MatchedBy

RERUN = "Audit the baseline's model again on these rows, and compare with that run."
_NAME_IDS = "Give each row one id for good, and set columns.id in both runs."
_LEAST_KAPPA = 0.5  # of two runs' labels, for their ids to be taken as the same rows'


class Side(NamedTuple):
    labels: np.ndarray
    keys: Mapping[str, pa.ChunkedArray]  # "id" if they are the user's own, and "text_hash"


class Match(NamedTuple):
    by: MatchedBy
    partners: np.ndarray  # -1 stands for none
    notices: tuple[Notice, ...] = ()


class NoMatch(NamedTuple):
    why: str
    remedy: str = RERUN


def match(now: Side, then: Side) -> Match | NoMatch:
    """`then` has only keys that `now` has too."""
    found = _by_id(now, then) if "id" in then.keys else None
    if "text_hash" in then.keys and not isinstance(found, Match):
        found = Match("text_hash", by_hash(*_hashes(now, then)))
    found = found or _by_position(now.labels, then.labels)
    if isinstance(found, Match) and 2 * (n := (found.partners >= 0).sum()) < len(now.labels):
        key = found.by.removesuffix("_hash")
        return NoMatch(f"only {n:,} of {len(now.labels):,} rows match by {key}")
    return found


def by_hash(now: np.ndarray, then: np.ndarray) -> np.ndarray:
    """Repeats are matched in order."""
    ours, theirs = (np.argsort(each, kind="stable") for each in (now, then))
    now, then = now[ours], then[theirs]
    place = np.searchsorted(then, now) + np.arange(len(now)) - np.searchsorted(now, now)
    found = place < np.searchsorted(then, now, side="right")
    partners = np.full(len(now), -1)
    partners[ours[found]] = theirs[place[found]]
    return partners


def _by_id(now: Side, then: Side) -> Match | NoMatch:
    """Ids that were dealt anew would make any baseline look like chance, and any model better."""
    ours, theirs = (side.keys["id"].cast(pa.large_string()) for side in (now, then))
    partners = pc.index_in(ours, value_set=theirs).fill_null(-1).to_numpy()
    here = np.flatnonzero(partners >= 0)
    there, rewritten = partners[here], None
    if "text_hash" in then.keys:
        texts, former = _hashes(now, then)
        rewritten = int((texts[here] != former[there]).sum())
    texts_vouch = rewritten is not None and 2 * rewritten < len(here)
    if not texts_vouch and _are_unrelated(now.labels[here], then.labels[there]):
        return NoMatch("so many labels differ that its ids seem to name other rows", _NAME_IDS)
    message = f"{counted(rewritten or 0, 'row')} had another text under that id in the baseline."
    return Match(
        "id", partners, (Notice(kind="other_texts", message=message),) if rewritten else ()
    )


def _are_unrelated(now: np.ndarray, then: np.ndarray) -> bool:
    """By Cohen's kappa, whose sign only says whether two classes were swapped."""
    if not (changed := (now != then).sum()):
        return False
    k = max(now.max(), then.max()) + 1
    by_chance = len(now) - np.bincount(now, minlength=k) @ np.bincount(then, minlength=k) / len(now)
    return abs(1 - changed / by_chance) < _LEAST_KAPPA


def _by_position(now: np.ndarray, then: np.ndarray) -> Match | NoMatch:
    """Only the labels can show that the rows are the same, so every one must agree."""
    if not np.array_equal(now, then):
        differ = (
            f"differ in {counted(int((now != then).sum()), 'label')}"
            if len(now) == len(then)
            else "have other numbers of rows"
        )
        return NoMatch(f"the runs share neither ids nor texts, and {differ}", _NAME_IDS)
    is_sorted = np.count_nonzero(np.diff(now)) < np.count_nonzero(np.bincount(now))
    message = (
        "Its rows were matched with the baseline's by position, but they are sorted by label, so "
        f"nothing shows that they are the same rows. {_NAME_IDS}"
    )
    notices = (Notice(kind="sorted_labels", message=message),) if is_sorted else ()
    return Match("position", np.arange(len(now)), notices)


def _hashes(*sides: Side) -> list[np.ndarray]:
    return [side.keys["text_hash"].to_numpy() for side in sides]

"""Chooses the errors that a report shows: of every kind, and not several copies of one."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cpfe_ray.data.rows import slice_column
from cpfe_ray.data.validate.labels import spelling
from cpfe_ray.data.validate.slices import grouping_of
from cpfe_ray.report.html import Example
from cpfe_ray.report.wording.phrases import kind_of_text, where
from cpfe_ray.runs.platform import Slice
from cpfe_ray.stats.grouping import Grouping, SliceName
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.weak_spots import WeakSpots
from cpfe_ray.stats.words import folded, words_in

_SHOWN_CHARACTERS = 600
_ALIKE = 0.5  # two texts that share this much of their words are near-copies
_CANDIDATES = 3000  # from one file of rows, shared among its topics and classes


class Topic(NamedTuple):
    """A failing slice or a weak spot, whose errors in one true class deserve an example."""

    title: str
    class_index: int | None
    slice: SliceName | None = None
    hashes: np.ndarray | None = None  # of a weak spot's wrong texts


def topics_of(
    slices: Sequence[Slice], weak_spots: WeakSpots | None, classes: Sequence[str], most: int
) -> list[Topic]:
    """Return up to `most` of a platform's failing slices, and then as many of its weak spots."""
    failing = sorted((each for each in slices if each.status == "fail"), key=lambda each: each.rank)
    topics = []
    for each in failing[:most]:
        name = SliceName(each.column, each.value)
        topics.append(Topic(f"Failing slice: {where(*name)}", each.worst_class, name))
    for spot in weak_spots.found[:most] if weak_spots else ():
        title = f"Weak spot: {kind_of_text(classes[spot.class_index], *spot.feature)}"
        topics.append(Topic(title, spot.class_index, hashes=spot.examples))
    return topics


def examples_in(
    table: pa.Table,
    texts: list[str],
    rows: Predictions,
    broken: np.ndarray,
    topics: Sequence[Topic],
    classes: Sequence[str],
    count: int,
) -> list[Example]:
    """Return the best `count` examples among some rows. `texts` names the table's text columns.

    `broken` has the positions of rows that the baseline got right.
    """
    confidence = rows.predicted_probability
    wrong = np.flatnonzero(rows.predicted != rows.labels)
    wrong = wrong[np.argsort(-confidence[wrong], kind="stable")]
    groupings = {
        column: grouping_of(column, table[slice_column(column)].combine_chunks())
        for column in {topic.slice.column for topic in topics if topic.slice}
    }
    in_topic = {topic.title: _is_in(topic, table, rows, groupings) for topic in topics}
    pools = [wrong[is_in[wrong]] for is_in in in_topic.values()]
    pools += [wrong[rows.labels[wrong] == index] for index in np.unique(rows.labels[wrong])]
    size = max(_CANDIDATES // max(len(pools), 1), 1)
    is_broken = np.isin(np.arange(len(rows)), broken)

    def example(row: int) -> Example:
        text = "\n\n".join(_shortened(table[name][row].as_py()) for name in texts)
        return Example(
            float(confidence[row]),
            table["id"][row].as_py(),
            classes[rows.labels[row]],
            classes[rows.predicted[row]],
            text if texts else None,
            bool(is_broken[row]),
            tuple(title for title, is_in in in_topic.items() if is_in[row]),
        )

    candidates = {*np.flatnonzero(is_broken).tolist(), *(r for p in pools for r in _some(p, size))}
    return choose(map(example, sorted(candidates)), count, list(in_topic))


def choose(candidates: Iterable[Example], count: int, topics: list[str]) -> list[Example]:
    """Return up to `count` examples, in the order to show them. `topics` has the worst first.

    Those that the baseline got right come first. The true classes then take turns, as do the topics
    within each. Near-copies come last, and the same text never twice.
    """
    left = sorted(candidates, key=lambda each: (-each.confidence, each.id))
    words = {each: set(map(folded, words_in(each.text or ""))) for each in left}
    chosen: list[Example] = []
    near_copies: set[Example] = set()
    of_label, of_topic = Counter[str](), Counter[str]()

    def priority(each: Example) -> tuple[bool, bool, int, tuple[int, int]]:
        turns = ((of_topic[topic], topics.index(topic)) for topic in each.topics)
        # Errors outside every topic get a turn too, after each topic has had one.
        turn = min(turns, default=(of_topic[each.label], len(topics)))
        return not each.is_broken, each in near_copies, of_label[each.label], turn

    while left and len(chosen) < count:
        chosen.append(best := min(left, key=priority))
        of_label[best.label] += 1
        of_topic.update(best.topics or [best.label])
        left = [e for e in left if e is not best and (e.text is None or e.text != best.text)]
        near_copies.update(each for each in left if _are_alike(words[each], words[best]))
    return chosen


def _are_alike(ours: set[str], theirs: set[str]) -> bool:
    shared = len(ours & theirs)
    return shared > 0 and shared >= _ALIKE * (len(ours) + len(theirs) - shared)


def _is_in(
    topic: Topic, table: pa.Table, rows: Predictions, groupings: Mapping[str, Grouping]
) -> np.ndarray:
    is_of_class = rows.labels == topic.class_index
    if topic.slice is None:
        assert topic.hashes is not None
        return is_of_class & np.isin(table["text_hash"].to_numpy(), topic.hashes)
    grouping, value = groupings[topic.slice.column], topic.slice.value
    is_value = np.array([spelling(each) == spelling(value) for each in grouping.values])
    members = grouping.input_rows[is_value[grouping.codes]]
    return is_of_class & np.isin(np.arange(len(rows)), members)


def _some(surest_first: np.ndarray, size: int) -> Iterator[int]:
    """Yield about `size` rows: the most confident, and others in case those are near-copies."""
    yield from surest_first[: -(-size // 2)].tolist()
    yield from surest_first[:: 2 * len(surest_first) // size + 1].tolist()


def _shortened(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…"

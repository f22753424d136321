"""Chooses the errors that a report shows: of every kind, and not several copies of one."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from cpfe_ray.stats.words import folded, words_in

_ALIKE = 0.5  # two texts that share this much of their words are near-copies


class Example(NamedTuple):
    """A row that the model got wrong."""

    confidence: float
    id: str
    label: str
    predicted: str
    text: str | None
    is_broken: bool  # the baseline got it right
    topics: tuple[str, ...] = ()  # the failing slices and the weak spots that it is in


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

"""Which of two classes is the one to find, so that a threshold never goes by their sort order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from cpfe_ray.data.validate.labels import LabelMatcher, spelling
from cpfe_ray.errors import InputError, listed, quoted
from cpfe_ray.stats.predictions import DecisionRule


@dataclass(frozen=True)
class Positive:
    index: int | None = None  # of the named class, or else of the obvious one
    threshold: float | None = None
    one_column_refusal: str | None = None  # why a single column of scores would be ambiguous

    @classmethod
    def of(
        cls, classes: Sequence[str], named: str | None, threshold: float | None, are_typed: bool
    ) -> "Positive":
        """Find the positive class, and refuse a threshold that could be for either class.

        `are_typed` says whether the user listed the classes, and so chose their order.
        """
        for key, value in (("threshold", threshold), ("positive", named)):
            if value is not None and len(classes) > 2:
                raise InputError(
                    f"{key} needs two classes, and there are {len(classes)}. Leave it out, and the "
                    "likeliest class is predicted."
                )
        if named is not None:
            return cls(_index_of(named, classes), threshold)
        obvious = obvious_class(classes)
        ask = (
            f"could be for either class ({listed(classes)}). Set positive to the class whose "
            f"probability it is, as in positive={classes[1 if obvious is None else obvious]}."
        )
        if threshold is not None and (obvious == 0 or (obvious is None and not are_typed)):
            raise InputError(f"threshold {ask}")
        return cls(obvious, threshold, f"its one column of scores {ask}" if obvious == 0 else None)

    @property
    def rule(self) -> DecisionRule:
        return DecisionRule(1 if self.index is None else self.index, self.threshold)

    def name_in(self, classes: Sequence[str]) -> str | None:
        return None if self.index is None else classes[self.index]


def obvious_class(classes: Sequence[str]) -> int | None:
    """Return the index of the class that two classes' names mark as the one to find, if they do."""
    if len(classes) != 2:
        return None
    names = list(map(spelling, classes))
    for is_marked in (_is_negated_by, _is_affirmative):
        marked = [index for index in (0, 1) if is_marked(names[index], names[1 - index])]
        if len(marked) == 1:
            return marked[0]
    return None


def _is_negated_by(name: str, other: str) -> bool:
    name, other = (re.sub(r"[\W_]+", "", each) for each in (name, other))
    return other in (f"not{name}", f"non{name}", f"no{name}")


def _is_affirmative(name: str, other: str) -> bool:
    return name in ("true", "yes", "positive") or (name == "1" and other in ("0", "-1"))


def _index_of(named: str, classes: Sequence[str]) -> int:
    if (index := LabelMatcher(classes, {}).match(named)) < 0:
        raise InputError(
            f"positive is {quoted(named)}, which is not one of the classes ({listed(classes)}). "
            "Give one of those, or name the classes with classes."
        )
    return index

"""Settles which of two classes is the positive one, to which a threshold applies."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from cpfe_ray.data.validate.labels import LabelMatcher, spelling
from cpfe_ray.errors import InputError, listed, quoted
from cpfe_ray.stats.predictions import DecisionRule


@dataclass(frozen=True)
class Positive:
    """The positive class of a two-class audit, if it is known, and any threshold on it."""

    index: int | None = None  # the class that `positive` names, or else the obvious one
    threshold: float | None = None
    one_column_refusal: str | None = None  # set if a single column of scores would be ambiguous

    @classmethod
    def of(
        cls,
        classes: Sequence[str],
        named: str | None,
        threshold: float | None,
        user_set_order: bool,
        own_thresholds: Iterable[float | None] = (),
    ) -> "Positive":
        """Find the positive class, and refuse a threshold that could be for either class.

        `named` is the `positive` setting. `user_set_order` says whether the user listed the
        classes, and so chose their order. `own_thresholds` are those of single platforms.
        """
        has_threshold = any(each is not None for each in (threshold, *own_thresholds))
        for key, is_set in (("threshold", has_threshold), ("positive", named is not None)):
            if is_set and len(classes) > 2:
                raise InputError(
                    f"{key} needs two classes, and there are {len(classes)}. Leave it out, and the "
                    "likeliest class is predicted."
                )
        if named is not None:
            return cls(_index_of(named, classes), threshold)
        obvious = obvious_class(classes)
        ambiguity = (
            f"could be for either class ({listed(classes)}). Set positive to the class whose "
            f"probability it is, as in positive={classes[1 if obvious is None else obvious]}."
        )
        if has_threshold and (obvious == 0 or (obvious is None and not user_set_order)):
            raise InputError(f"threshold {ambiguity}")
        return cls(
            obvious, threshold, f"its one column of scores {ambiguity}" if obvious == 0 else None
        )

    @property
    def rule(self) -> DecisionRule:
        """The rule that turns scores into predictions. The second class is positive by default."""
        return DecisionRule(1 if self.index is None else self.index, self.threshold)

    def overridden(self, threshold: float | None) -> "Positive":
        """Return this with a platform's own threshold in place of the run's, if it has one."""
        return self if threshold is None else replace(self, threshold=threshold)

    def name_in(self, classes: Sequence[str]) -> str | None:
        """Return the positive class's name, or None if no class is known to be positive."""
        return None if self.index is None else classes[self.index]


def obvious_class(classes: Sequence[str]) -> int | None:
    """Return the index of the class whose name marks it as positive, or None.

    Examples are `toxic` beside `not_toxic`, and `yes` beside `no`.
    """
    if len(classes) != 2:
        return None
    names = list(map(spelling, classes))
    for is_positive in (_is_negated_by, _is_affirmative):
        candidates = [index for index in (0, 1) if is_positive(names[index], names[1 - index])]
        if len(candidates) == 1:
            return candidates[0]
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

"""Settles how scores become a class: the positive class, any threshold, and any fallback."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from cpfe_ray.config import Settings
from cpfe_ray.data.validate.labels import LabelMatcher, check_classes, spelling
from cpfe_ray.errors import InputError, listed, quoted
from cpfe_ray.stats.predictions import DecisionRule
from cpfe_ray.stats.scores import ScoreKind


@dataclass(frozen=True)
class Decision:
    """What the settings say about turning a model's output into a class."""

    positive: int | None = None  # of two classes, the one that is named, or else the obvious one
    threshold: float | None = None
    one_column_refusal: str | None = None  # set if a single column of scores would be ambiguous
    fallback: int | None = None
    new_class: str | None = None  # the fallback's name, if the model does not have that class

    @classmethod
    def of(
        cls,
        classes: Sequence[str],
        settings: Settings,
        user_set_order: bool = False,
        own_thresholds: Iterable[float | None] = (),
    ) -> "Decision":
        """Find the positive class and the fallback among the model's `classes`.

        `user_set_order` says whether the user listed the classes, and so chose their order.
        `own_thresholds` are those of single platforms.
        """
        named, threshold, fallback = settings.positive, settings.threshold, settings.fallback
        has_threshold = any(each is not None for each in (threshold, *own_thresholds))
        if len(classes) > 2:
            return cls._of_several(classes, settings, has_threshold)
        index = None if fallback is None else _index_of("fallback", fallback, classes)
        if named is not None:
            return cls(_index_of("positive", named, classes), threshold, None, index)
        obvious = obvious_class(classes)
        ambiguity = (
            f"could be for either class ({listed(classes)}). Set positive to the class whose "
            f"probability it is, as in positive={classes[1 if obvious is None else obvious]}."
        )
        if has_threshold and (obvious == 0 or (obvious is None and not user_set_order)):
            raise InputError(f"threshold {ambiguity}")
        refusal = f"its one column of scores {ambiguity}" if obvious == 0 else None
        return cls(obvious, threshold, refusal, index)

    @classmethod
    def _of_several(cls, classes: Sequence[str], settings: Settings, has_threshold: bool) -> Self:
        named, threshold, fallback = settings.positive, settings.threshold, settings.fallback
        too_many = f"needs two classes, and there are {len(classes)}. Leave it out"
        if named is not None:
            raise InputError(f"positive {too_many}, and the likeliest class is predicted.")
        if fallback is None and has_threshold:
            raise InputError(f"threshold {too_many}, or set fallback to the class of unsure rows.")
        if fallback is None:
            return cls()
        if (index := LabelMatcher(classes, {}).match(fallback)) >= 0:
            return cls(None, threshold, None, index)
        check_classes([*classes, fallback])
        return cls(None, threshold, None, len(classes), fallback)

    @property
    def rule(self) -> DecisionRule:
        """The rule that turns scores into predictions. The second class is positive by default."""
        positive = 1 if self.positive is None else self.positive
        return DecisionRule(positive, self.threshold, self.fallback, self.new_class is not None)

    def overridden(self, threshold: float | None) -> "Decision":
        """Return this with a platform's own threshold in place of the run's, if it has one."""
        return self if threshold is None else replace(self, threshold=threshold)

    def with_new_class(self, classes: Sequence[str]) -> list[str]:
        """Return the audit's classes, given the model's."""
        return [*classes, *filter(None, [self.new_class])]

    def without_new_class(self, classes: Sequence[str]) -> list[str]:
        """Return the model's classes, given the audit's."""
        return [name for name in classes if name != self.new_class]

    def check(self, kind: ScoreKind, n_columns: int) -> None:
        """Refuse scores, in so many columns, to which these settings cannot apply."""
        if kind == "answers" and self.threshold is not None:
            raise InputError("threshold needs scores, and there are only answers. Leave it out.")
        if n_columns == 1 and self.one_column_refusal:
            raise InputError(self.one_column_refusal)
        if kind != "answers" and n_columns <= 2 and self.fallback is not None:
            raise InputError(
                "fallback is for answers, or for a threshold on three or more classes. With the "
                "scores of two, every row gets one of them. Leave it out."
            )


def obvious_class(classes: Sequence[str]) -> int | None:
    """Return the index of a class that is plainly positive, as `toxic` beside `not_toxic` is."""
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


def _index_of(key: str, named: str, classes: Sequence[str]) -> int:
    if (index := LabelMatcher(classes, {}).match(named)) < 0:
        raise InputError(
            f"{key} is {quoted(named)}, which is not one of the classes ({listed(classes)}). "
            "Give one of those, or name the classes with classes."
        )
    return index

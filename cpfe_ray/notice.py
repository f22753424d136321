"""Defines warnings about suspect input, and the doubts that refuse a platform or block its pass.

Code that finds input that is probably not what it seems adds a `DoubtfulInput` to the platform's
notices. The functions here decide what becomes of the platform, from those notices and from
`as_given`, the setting that lists the kinds of doubt to override.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal, Self, get_args

from pydantic import BaseModel, ConfigDict

from cpfe_ray.config import DoubtKind
from cpfe_ray.errors import listed

_MANY = 4  # platforms with one kind of warning, which is then shown once


class Notice(BaseModel):
    """A warning about one platform or the whole run, which the terminal and the report show."""

    model_config = ConfigDict(frozen=True)

    kind: str
    severity: Literal["warning", "grave"] = "warning"  # "grave" only in formats 1 and 2
    platform: str | None = None  # None where it is about the whole run
    message: str

    def about(self, platform: str) -> Self:
        return self.model_copy(update={"platform": platform})

    def __str__(self) -> str:
        return self.message if self.platform is None else f"{self.platform}: {self.message}"


class DoubtfulInput(Notice):
    """Evidence that keeps its platform from being evaluated, unless `as_given` lists its kind."""

    fix: str

    @property
    def remedies(self) -> str:
        """Return the fix, followed by how to override the doubt if its kind allows that."""
        override = f" To go on all the same, set 'as_given=[{self.kind}]'."
        return self.fix + (override if self.kind in get_args(DoubtKind) else "")


class NoPass(DoubtfulInput):
    """A lesser doubt: the platform is evaluated and can fail, but it cannot pass."""

    cause: str  # completes "It cannot be judged: ..."
    action: Literal["check", "label"] = "check"
    axes: tuple[str, ...] = ()  # those that it keeps from passing, unless it keeps them all


def refusing_doubts(notices: Iterable[Notice], as_given: Collection[str]) -> list[DoubtfulInput]:
    """Return the doubts that refuse a platform, leaving out the kinds that `as_given` overrides."""
    return [each for each in _not_overridden(notices, as_given) if not isinstance(each, NoPass)]


def blocking_doubts(notices: Iterable[Notice], as_given: Collection[str]) -> list[NoPass]:
    """Return the doubts that only block a pass, leaving out the kinds that `as_given` overrides."""
    return [each for each in _not_overridden(notices, as_given) if isinstance(each, NoPass)]


def refusal(doubts: Iterable[DoubtfulInput]) -> str:
    """Return the evidence, the fix and the override of each doubt, as one message."""
    return " ".join(f"{each.message} {each.remedies}" for each in doubts)


def overridden(notices: Iterable[Notice], as_given: Collection[str]) -> list[str]:
    """Return the kinds in `as_given` that overrode a doubt among these notices."""
    return sorted({n.kind for n in notices if isinstance(n, DoubtfulInput) and n.kind in as_given})


def as_warning(notice: Notice, as_given: Collection[str]) -> Notice:
    """Return a notice as a report stores it: a doubt's message gains its fix or its override."""
    if not isinstance(notice, DoubtfulInput):
        return notice
    allowed = f"It was evaluated as it is, because as_given has {notice.kind}."
    ending = allowed if notice.kind in as_given else notice.remedies
    return Notice(kind=notice.kind, platform=notice.platform, message=f"{notice.message} {ending}")


def _not_overridden(notices: Iterable[Notice], as_given: Collection[str]) -> list[DoubtfulInput]:
    return [n for n in notices if isinstance(n, DoubtfulInput) and n.kind not in as_given]


def grouped(notices: Iterable[Notice]) -> list[list[Notice]]:
    """Return the notices in groups: one for a kind that many platforms have, and else one each."""
    by_kind: dict[tuple[str, bool], list[Notice]] = {}
    for each in (notices := list(notices)):
        by_kind.setdefault((each.kind, each.platform is None), []).append(each)
    groups = []
    for each in notices:
        alike = by_kind[each.kind, each.platform is None]
        if len(alike) < _MANY or each.platform is None:
            groups.append([each])
        elif each is alike[0]:
            groups.append(alike)
    return groups


def of_group(notices: Sequence[Notice]) -> str:
    """Return one message for a group of notices of one kind."""
    first, *others = notices
    if not others:
        return str(first)
    if all(each.message == first.message for each in others):
        return f"{listed(each.platform for each in notices)}: {first.message}"
    return f"{first} The like holds on {listed(each.platform for each in others)}."

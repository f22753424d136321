"""The status that some checks give together, and the rows that would settle it."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cpfe_ray.judge.checks import growth_to_settle
from cpfe_ray.judge.sides import Sides
from cpfe_ray.runs.verdicts import Check, Doubt, Status

_HOPELESS_ROWS = 10**6


class Judgement(NamedTuple):
    """The status of some checks. One failure settles it, and a pass needs every check to pass."""

    status: Status
    outside: Sequence[Check] = ()  # the failures or, without any, the checks that lean that way
    doubts: Sequence[Doubt] = ()
    # The labelled rows in all, here and on the reference, that would settle it, if any would.
    rows_needed: tuple[float, float] | None = None

    @property
    def is_only_in_slices(self) -> bool:
        """Return whether something fails, and all that fails is in slices."""
        return self.status == "fail" and all(check.slice for check in self.outside)

    @property
    def obstacle(self) -> Doubt | None:
        """Return a doubt that needs some remedy other than more rows like these, or else None."""
        if self.rows_needed:
            return None
        return next((doubt for doubt in self.doubts if doubt.action), None)


def judge(sides: Sides, checks: Iterable[Check]) -> Judgement:
    """Return the status that these checks give together."""
    checks = [check for check in checks if not check.is_silent]
    if failed := [check for check in checks if check.status == "fail"]:
        return Judgement("fail", failed)
    outside = [check for check in checks if not check.inside and not check.stands_alone]
    doubts = [doubt for check in outside or checks for doubt in check.doubts]
    if not doubts:
        return Judgement("pass" if checks else "inconclusive")
    sizes = sides.platform.n, sides.reference.n
    growths = [growth_to_settle(check.doubts) for check in outside] or [growth_to_settle(doubts)]
    here, there = min(((sizes[0] * g, sizes[1] * h) for g, h in growths), key=sum)
    is_hopeless = here + there > max(_HOPELESS_ROWS, 100 * sum(sizes))
    return Judgement("inconclusive", outside, doubts, None if is_hopeless else (here, there))


def round_up(rows: float) -> int:
    """Round a number of rows up to two significant figures."""
    unit = 10 ** max(0, int(math.log10(max(rows, 1))) - 1)
    return math.ceil(rows / unit) * unit

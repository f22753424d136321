"""Holds a platform's traffic to that of its origin. The limits are on the size of the change."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cpfe_ray.judge.check import Check, check_limits, either
from cpfe_ray.judge.doubts import few_groups_on
from cpfe_ray.judge.judgement import Judgement, judge
from cpfe_ray.judge.sides import Sides
from cpfe_ray.notice import NoPass
from cpfe_ray.runs.baseline.origins import Origin, Past
from cpfe_ray.runs.traffic import StoredTraffic, to_parquet
from cpfe_ray.stats.compared_rates import ComparedRate
from cpfe_ray.stats.summary import Sizes
from cpfe_ray.stats.traffic import Traffic
from cpfe_ray.stats.word_growth import WordCounts

SHARE_RATIO_MAX, SHARE_GAP_MAX = 1.25, 0.005  # a class's share is steady within either
_DOUBTS_ABOUT_ROWS = "copied_files", "shared_rows", "unknown_key"  # the others are about labels


@dataclass(frozen=True)
class Survey:
    """A platform's traffic in this run, with what it can be compared with."""

    traffic: Traffic
    words: WordCounts | None = None
    past: Past | None = None  # None unless the run continues a series
    new_words: Sequence[str] = ()

    @property
    def origin(self) -> Origin | None:
        return self.past.origin if self.past else None

    @property
    def n_checks(self) -> int:
        return len(self.traffic.shares) + 1 if self.origin else 0


def traffic_file(surveys: Mapping[str, Survey]) -> bytes:
    """Return the file that keeps these platforms' traffic for later runs."""
    return to_parquet({name: StoredTraffic(s.traffic, s.words) for name, s in surveys.items()})


@dataclass(frozen=True)
class JudgedDrift:
    """A survey with its status, and the error level and limit that gave it."""

    survey: Survey
    judgement: Judgement
    classes: Sequence[str]
    positive: int | None
    z: float
    limit: float  # on the distance


def judge_drift(survey: Survey, report: Sides, input_doubts: Sequence[NoPass]) -> JudgedDrift:
    """Return whether a platform has drifted. `report` gives the settings and the error levels."""
    doubts = [each for each in input_doubts if each.kind in _DOUBTS_ABOUT_ROWS]
    sides, judgement = replace(report, round=None, input_doubts=doubts), Judgement("not_evaluated")
    limit = report.settings.drift_max
    if survey.origin:
        now, before = survey.traffic, survey.origin.traffic
        here, there = (Sizes(np.array([each.n]), None) for each in (now, before))
        sides = replace(sides, platform=here, reference=there)
        checks = [_share_check(sides, now, before, index) for index in range(len(now.shares))]
        checks.append(check_limits(sides, "distance", partial(now.distance, before), upper=limit))
        few = [*few_groups_on("platform", now.groups), *few_groups_on("baseline", before.groups)]
        judgement = judge(sides, [check.doubting(few) for check in checks])
    return JudgedDrift(survey, judgement, sides.classes, sides.positive, sides.z, limit)


def is_large_change(now: float, before: float) -> bool:
    """Return whether two values of a class's share are further apart than its limits allow."""
    low, high = sorted((now, before))
    return high > max(SHARE_RATIO_MAX * low, low + SHARE_GAP_MAX)


def _share_check(sides: Sides, now: Traffic, before: Traffic, index: int) -> Check:
    share = ComparedRate(now.share(index), before.share(index))
    forms = [("ratio", share.log_ratio, math.log(SHARE_RATIO_MAX))] if any(share.values) else []
    forms.append(("change", share.difference, SHARE_GAP_MAX))
    return either(
        *(
            check_limits(sides, f"share_{form}", interval_at, -limit, limit, index)
            for form, interval_at, limit in forms
        )
    )

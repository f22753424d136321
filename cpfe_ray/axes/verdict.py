"""An axis's checks as the verdict that a report stores."""

from collections.abc import Sequence

from cpfe_ray.axes.checks import Check, Outlook, round_up
from cpfe_ray.axes.pair import Pair
from cpfe_ray.result.schema import Verdict

LARGE_GAP = 0.10  # a gap whose whole joint interval is past this is named even without a limit


def judge(
    pair: Pair,
    checks: Sequence[Check],
    *,
    passed: bool | None,
    value: float | dict[str, list[int]] | None,
    threshold: float,
    source: str,
    finding: str,
) -> Verdict:
    """The checks give the status. `passed` is the study's reading of the point estimates."""
    outlook, rows_needed = Outlook.of(pair, checks), None
    if any(check.on_reference for check in outlook.outside):
        finding += " It misses a limit as on the reference."
    if texts := list(dict.fromkeys(doubt.text for doubt in outlook.doubts)):
        more = f"; and {len(texts) - 3} more" if len(texts) > 3 else ""
        finding += f" Inconclusive: {'; '.join(texts[:3])}{more}."
    if outlook.rows:
        here, there = outlook.rows
        rows_needed = round_up(here) if here > pair.platform.n else pair.platform.n
        also = f" and {round_up(there):,} on the reference" if there > pair.reference.n else ""
        finding += f" About {rows_needed:,} labelled rows here in all{also} would settle it."
    return Verdict(
        passed=passed,
        value=value,
        threshold=threshold,
        source=source,
        reason=finding,
        status=outlook.status,
        rows_needed=rows_needed,
    )


def not_evaluated(reason: str, threshold: float, source: str) -> Verdict:
    return Verdict(
        passed=None,
        value=None,
        threshold=threshold,
        source=source,
        reason=f"Not evaluated: {reason}.",
        status="not_evaluated",
    )

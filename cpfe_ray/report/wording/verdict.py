"""One axis's result on one platform, with its reason in words, as a report stores it."""

from cpfe_ray.judge.axis import Assessment, Gap
from cpfe_ray.judge.gates import judge_axis
from cpfe_ray.judge.judgement import Judgement, round_up
from cpfe_ray.judge.pair import Pair
from cpfe_ray.report.wording.axes import wording_of
from cpfe_ray.report.wording.doubts import cause
from cpfe_ray.runs.schema import Verdict

_MOST_DOUBTS = 3


def verdict_of(pair: Pair, axis: str, found: Assessment) -> Verdict:
    """Return an axis's status, with the sentences that explain it."""
    wording, judgement = wording_of(axis), judge_axis(pair, found)
    if judgement.status == "not_evaluated":
        reason = f"Not evaluated: {found.why_not_evaluated}."
    else:
        reason = wording.finding(pair, found) + _uncertainty(pair, judgement)
    return Verdict(
        passed=found.passed,
        value=found.value,
        threshold=found.limit,
        source=wording.source(pair),
        reason=reason,
        status=judgement.status,
        rows_needed=_rows_needed_here(pair, judgement),
    )


def gap_in_words(pair: Pair, gap: Gap) -> str:
    what = (
        "macro F1"
        if gap.class_index is None
        else f"{gap.measure} of {pair.classes[gap.class_index]}"
    )
    return f"{what} {'rises' if gap.change > 0 else 'falls'} by {abs(gap.change):.2f}"


def _uncertainty(pair: Pair, judgement: Judgement) -> str:
    """Return the sentences on why a finding is unsettled, and on what would settle it."""
    text = ""
    if any(check.reference_misses_limit for check in judgement.outside):
        text += " It misses a limit as on the reference."
    if causes := list(dict.fromkeys(cause(pair, doubt) for doubt in judgement.doubts)):
        more = f"; and {len(causes) - _MOST_DOUBTS} more" if causes[_MOST_DOUBTS:] else ""
        text += f" Inconclusive: {'; '.join(causes[:_MOST_DOUBTS])}{more}."
    if judgement.rows_needed:
        here, there = _rows_needed_here(pair, judgement), judgement.rows_needed[1]
        also = f" and {round_up(there):,} on the reference" if there > pair.reference.n else ""
        text += f" About {here:,} labelled rows here in all{also} would settle it."
    return text


def _rows_needed_here(pair: Pair, judgement: Judgement) -> int | None:
    if judgement.rows_needed is None:
        return None
    here = judgement.rows_needed[0]
    return round_up(here) if here > pair.platform.n else pair.platform.n

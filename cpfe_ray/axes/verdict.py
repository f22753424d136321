"""What the axes share: the pair under comparison, and how checks and doubts become a status."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from cpfe_ray.config import Settings
from cpfe_ray.errors import counted, listed
from cpfe_ray.result.schema import Estimate, Status, Verdict
from cpfe_ray.stats.intervals import Interval, critical_value
from cpfe_ray.stats.summary import MIN_CLASS_EXAMPLES, Summary
from cpfe_ray.stats.tokens import ClassTokens

LARGE_GAP = 0.10  # a gap whose whole joint interval is past this is named even without a limit
_HOPELESS_ROWS = 10**8


@dataclass(frozen=True)
class Pair:
    platform: Summary
    reference: Summary
    classes: Sequence[str]
    settings: Settings
    n_compared: int
    n_checks: int  # on each platform, over all axes
    tokens: Sequence[ClassTokens] | None

    @cached_property
    def z(self) -> float:
        """For the intervals that the report shows."""
        return critical_value(self.settings.alpha)

    @cached_property
    def joint_z(self) -> float:
        """For the intervals behind a status: Bonferroni over all that the report judges."""
        return critical_value(self.settings.alpha / (self.n_compared * self.n_checks))

    def names(self, classes: Iterable[int]) -> str:
        return listed((self.classes[index] for index in classes), 6)

    def source(self, setting: str, default_source: str) -> str:
        is_default = getattr(self.settings, setting) == Settings.model_fields[setting].default
        return default_source if is_default else f"set by the user ({setting})"


@dataclass(frozen=True)
class Doubt:
    """Why a reading is inconclusive, and how many times each side's rows would settle it."""

    text: str
    growth: float | None = None
    reference_growth: float = 1.0


@dataclass(frozen=True)
class Check:
    passed: bool
    doubts: list[Doubt] = field(default_factory=list)

    @property
    def growth(self) -> tuple[float, float]:
        return (
            max(doubt.growth or math.inf for doubt in self.doubts),
            max(doubt.reference_growth for doubt in self.doubts),
        )


def estimate(interval: Interval, n: int, reason: str | None = None) -> Estimate:
    return Estimate(value=interval.value, low=interval.low, high=interval.high, n=n, reason=reason)


def straddle(interval: Interval, lower: float, upper: float, text: str) -> list[Doubt]:
    """A doubt unless the interval lies wholly inside, or wholly outside, `lower` to `upper`."""
    value, low, high, share = interval
    crossed = [
        (limit, high if limit > value else low) for limit in (lower, upper) if low < limit < high
    ]
    if not crossed:
        return []
    if not all(math.isfinite(end) and limit != value for limit, end in crossed):
        return [Doubt(text)]
    # Widths shrink with the root of the rows, and the reference's part shrinks only with its own.
    factor = max(((end - value) / (limit - value)) ** 2 for limit, end in crossed)
    if share * factor < 0.8:
        return [Doubt(text, factor * (1 - share) / (1 - share * factor))]
    return [Doubt(text, factor, factor)]


def few_examples(pair: Pair, classes: Sequence[int] | None = None) -> list[Doubt]:
    doubts = []
    for side, summary in (("here", pair.platform), ("on the reference", pair.reference)):
        sizes = summary.class_sizes
        rarest = int(sizes.argmin()) if classes is None else min(classes, key=lambda c: sizes[c])
        size = int(sizes[rarest])
        if size >= MIN_CLASS_EXAMPLES:
            continue
        text = (
            f"class {pair.classes[rarest]} has {counted(size, 'example')} {side}, "
            f"where {MIN_CLASS_EXAMPLES} are needed"
        )
        if size == 0:
            doubts.append(Doubt(text))
        elif side == "here":
            doubts.append(Doubt(text, MIN_CLASS_EXAMPLES / size))
        else:
            doubts.append(Doubt(text, 1.0, MIN_CLASS_EXAMPLES / size))
    return doubts


def judge(
    pair: Pair,
    checks: Sequence[Check],
    *,
    value: float | dict[str, list[int]] | None,
    threshold: float,
    source: str,
    finding: str,
) -> Verdict:
    """One clear failure fails the axis; otherwise any doubt leaves it inconclusive."""
    failing = [check for check in checks if not check.passed]
    doubtful = [check for check in failing or checks if check.doubts]
    status: Status = "fail" if failing else "pass"
    rows_needed = None
    if doubtful and len(doubtful) >= len(failing):
        status = "inconclusive"
        texts = list(dict.fromkeys(doubt.text for check in doubtful for doubt in check.doubts))
        more = f"; and {len(texts) - 3} more" if len(texts) > 3 else ""
        finding += f" Inconclusive: {'; '.join(texts[:3])}{more}."
        growths = [check.growth for check in doubtful]
        # One settled failure settles the axis; a pass needs every check settled.
        every = max(g for g, _ in growths), max(g for _, g in growths)
        rows_needed, advice = _rows_advice(pair, *(min(growths) if failing else every))
        finding += advice
    return Verdict(
        passed=not failing,
        value=value,
        threshold=threshold,
        source=source,
        reason=finding,
        status=status,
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


def _rows_advice(pair: Pair, growth: float, reference_growth: float) -> tuple[int | None, str]:
    if math.isinf(growth):
        return None, ""
    if pair.platform.n * growth > max(_HOPELESS_ROWS, 100 * pair.platform.n):
        return None, " The value is too close to the limit for more rows to settle it."
    rows = _round_up(pair.platform.n * growth) if growth > 1 else pair.platform.n
    advice = f" About {rows:,} labelled rows here"
    if reference_growth > 1:
        advice += f" and {_round_up(pair.reference.n * reference_growth):,} on the reference"
    return rows, advice + " would settle it."


def _round_up(rows: float) -> int:
    unit = 10 ** max(0, int(math.log10(rows)) - 1)
    return math.ceil(rows / unit) * unit

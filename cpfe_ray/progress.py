"""Shows a stage's progress: as a live bar in a terminal, or as lines in a log."""

import math
import time
from datetime import timedelta
from typing import Self

from pydantic import BaseModel
from rich import progress as rich_progress

from cpfe_ray import console
from cpfe_ray.errors import counted

# The time left is shown this many steps and seconds after the first step, which includes start-up.
_TRUSTED_STEPS, _TRUSTED_SECONDS = 4, 10.0


class Timing(BaseModel):
    """How long a stage took, and how much it did."""

    name: str
    seconds: float
    count: int
    unit: str
    per_second: float
    nodes: list[str] = []


class Progress:
    """A context that shows and times one stage of the job, counting its work in `unit`."""

    def __init__(self, name: str, unit: str) -> None:
        self._name, self._unit = name, unit
        self._started = time.perf_counter()
        self._first_step_at = self._started
        self._seconds = 0.0
        self._done = self._total = self._steps = 0
        self._nodes: set[str] = set()
        screen = console.screen(stderr=True)
        self._bar = rich_progress.Progress(
            rich_progress.BarColumn(16),
            rich_progress.TextColumn("{task.description}", markup=False),
            rich_progress.TimeElapsedColumn(),
            console=screen,
            transient=True,
            disable=not screen.is_terminal,
            speed_estimate_period=math.inf,  # a shard may take longer than the default window
            get_time=time.perf_counter,
        )
        self._task = self._bar.add_task(name, total=None)

    def __enter__(self) -> Self:
        self._bar.start()
        console.activity.doing, console.activity.is_animated = self._name, not self._bar.disable
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._seconds = time.perf_counter() - self._started
        console.activity.doing, console.activity.is_animated = "Working", False
        if not self._bar.disable:
            self._bar.stop()
        if error is None and self._done and self._total and not console.activity.is_brief:
            rate = f"in {self._seconds:.1f} s, {self._done / self._seconds:,.0f}/s"
            console.say(f"{self._name}: {self._done:,} {self._unit} {rate}")

    def start(self, total: int, unit: str | None = None) -> None:
        """Announce the total to do. Pass `unit` if it is not in the stage's unit, as for tables."""
        self._total = total
        line = f"{self._name}: {counted(total, (unit or self._unit).removesuffix('s'))}"
        self._show(f"{line} to do")
        if self._bar.disable and total and not console.activity.is_brief:
            console.say(f"{line} to do")

    def expect(self, count: int) -> None:
        """Correct the total so that `count` is left to do, as after work was lost."""
        self._total = self._done + count

    def advance(self, count: int, node: str | None = None, steps: int | None = None) -> None:
        """Add `count` units that `node` did, and `steps` if the total has a unit of its own."""
        self._done += count
        if node:
            self._nodes.add(node)
        self._bar.update(self._task, total=self._total)
        self._bar.advance(self._task, count if steps is None else steps)
        if not self._steps:
            self._first_step_at = time.perf_counter()
        line = f"{self._name}: {self._done:,} {self._unit}"
        seconds, left = time.perf_counter() - self._first_step_at, self._bar.tasks[0].time_remaining
        if left and self._steps >= _TRUSTED_STEPS and seconds >= _TRUSTED_SECONDS:
            line += f", about {timedelta(seconds=left)} left"
        self._steps += 1
        self._show(line)

    def _show(self, line: str) -> None:
        console.activity.doing = line
        self._bar.update(self._task, description=line)

    def record(self) -> Timing:
        """Return the stage's timing for the report, once the stage has ended."""
        return Timing(
            name=self._name.lower(),
            seconds=self._seconds,
            count=self._done,
            unit=self._unit,
            per_second=self._done / self._seconds,
            nodes=sorted(self._nodes),
        )

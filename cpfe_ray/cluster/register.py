"""The actor that keeps a supervisor's counts. Every task waits for it, so it imports little."""

from collections import Counter
from typing import Any

import ray


@ray.remote(num_cpus=0)
class Register:
    """Counts the attempts of each task, and records the model actors and their progress, during one
    execution of a Dataset.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._attempts: Counter[str] = Counter()
        self._actors: list[tuple[Any, str]] = []
        self._pulses = 0

    def may_attempt(self, task: str) -> bool:
        """Count one more attempt of a task, and return whether it is within the limit."""
        self._attempts[task] += 1
        return self._attempts[task] <= self._limit

    def enrol(self, actor: Any, node: str) -> None:
        self._actors.append((actor, node))

    def pulse(self) -> None:
        self._pulses += 1

    def activity(self) -> int:
        """Return a number that grows when a task or actor starts, or an actor reports a batch."""
        return self._pulses + len(self._attempts) + len(self._actors)

    def actors(self) -> list[tuple[Any, str]]:
        """Return each enrolled actor with the id of its node."""
        return self._actors

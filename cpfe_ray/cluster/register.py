"""The actor that keeps a supervisor's counts. Every task waits for it, so it imports little."""

from collections import Counter

import ray


@ray.remote(num_cpus=0)
class Register:
    """Counts the attempts of each task, and the model actors' batches, during one step."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._attempts: Counter[str] = Counter()
        self._pulses = 0

    def may_attempt(self, task: str) -> bool:
        """Count one more attempt of a task, and return whether it is within the limit."""
        self._attempts[task] += 1
        return self._attempts[task] <= self._limit

    def pulse(self) -> None:
        self._pulses += 1

    def activity(self) -> int:
        return self._pulses + len(self._attempts)

"""The supervisor's record of an execution. It imports little, as every task waits for its start."""

from collections import Counter
from typing import Any

import ray


@ray.remote(num_cpus=0)
class Register:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._attempts: Counter[str] = Counter()
        self._actors: list[tuple[Any, str]] = []
        self._pulses = 0

    def may_attempt(self, task: str) -> bool:
        self._attempts[task] += 1
        return self._attempts[task] <= self._limit

    def enrol(self, actor: Any, node: str) -> None:
        self._actors.append((actor, node))

    def pulse(self) -> None:
        self._pulses += 1

    def signs_of_life(self) -> int:
        return self._pulses + len(self._attempts) + len(self._actors)

    def actors(self) -> list[tuple[Any, str]]:
        return self._actors

"""Simulated nights of traffic. It imports only NumPy, so that a peer's environment can run it."""

from typing import NamedTuple

import numpy as np


def night(rows: int, flagged: float, seed: list[int], shift: float = 0.0) -> np.ndarray:
    """Scores of which about this share are flags. `shift` moves them, but changes no flag."""
    rng = np.random.default_rng(seed)
    sureness = np.exp(rng.normal(1 + shift, 0.5, rows))
    return 1 / (1 + np.exp(np.where(rng.random(rows) < flagged, -sureness, sureness)))


class Case(NamedTuple):
    name: str
    rows: int
    flagged: float  # on the later night; 4% on the first
    trials: int
    shift: float = 0.0

    def nights(self, trial: int) -> tuple[np.ndarray, np.ndarray]:
        first = night(self.rows, 0.04, [trial, 0])
        return first, night(self.rows, self.flagged, [trial, 1], self.shift)


CASES = (
    Case("unchanged", 200, 0.04, 400),
    Case("unchanged", 1000, 0.04, 400),
    Case("unchanged", 5000, 0.04, 400),
    Case("unchanged", 1_000_000, 0.04, 20),
    Case("4.0% to 4.1%", 1_000_000, 0.041, 20),
    Case("4% to 5.5%", 1_000_000, 0.055, 20),
    Case("4% to 8%", 1000, 0.08, 400),
    Case("4% to 8%", 5000, 0.08, 400),
    Case("scores move by 0.05", 5000, 0.04, 400, shift=0.065),
    Case("scores move by 0.15", 5000, 0.04, 400, shift=0.197),
)

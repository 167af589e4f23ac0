"""Timing our side beside a peer. Each `rows_*.py` file has a dict `ROWS` of number to function."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import unitary_group


@dataclass(frozen=True)
class Row:
    """Seconds for the same work on both sides; the row is met if peer / ours reaches `target`.

    A target below 1 lets ours take longer, and one of 0 is no target.
    """

    work: str
    peer_name: str
    peer: float
    ours: float
    target: float


def best_time(work: Callable[[], Any], repeats: int = 5) -> float:
    """The least CPU time of `repeats` calls, after one that warms up."""
    work()
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def workload(modes: int, inputs: int, lossy: bool) -> tuple[dict[str, Any], Any, Any]:
    """A profile, a Haar unitary and inputs on [0, 1]. Lossy is a transmission on [0.6, 0.9]."""
    rng = np.random.default_rng(modes)
    profile: dict[str, Any] = {"driver": "simulator", "modes": modes}
    if lossy:
        sides = rng.uniform(0.6, 0.9, (2, modes)).tolist()
        profile["transmission"] = {"input": sides[0], "output": sides[1]}
    return profile, unitary_group.rvs(modes, random_state=rng), rng.random((inputs, modes))

"""Keeping the shots of some photon numbers, and the share of shots that this yields."""

from typing import NamedTuple

import numpy as np

from photonqrc.arrays import Bools, Floats, Ints, Patterns


class Total(NamedTuple):
    """A post-selection by the sum of the counts in some modes."""

    modes: tuple[int, ...]
    fewest: int
    most: int | None

    def missed(self, pattern: Patterns) -> Bools:
        total: Ints = pattern.take(self.modes, axis=1).sum(axis=1, dtype=np.int64)
        return (total < self.fewest) | (self.most is not None and total > self.most)


def yield_of(passed: Ints | Floats, offered: Ints | Floats) -> dict[str, Floats]:
    """The share that passed, and its binomial error. NaN where no shot was offered.

    The error counts two more shots on each side (Agresti and Coull), so that it is never 0.
    """
    shots = np.where(offered > 0, offered, np.nan)
    centre = (passed + 2) / (shots + 4)
    return {"yield": passed / shots, "yield_stderr": np.sqrt(centre * (1 - centre) / (shots + 4))}

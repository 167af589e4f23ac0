"""What is asked of a distribution of counts, as weighted sums over things that an engine knows.

A question has an entry for each mode: a count, `ANY` or `MEAN`. Its answer is the mean of a product
over the modes: of 1 where the detector reports that count and else 0, of 1, or of the count itself.
Shots that fail a condition add nothing, so the question of `ANY` throughout gives the yield.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import scipy

from photonqrc.arrays import Bools, Floats, Ints, Patterns, Sparse

ANY, MEAN = -1, -2


class Selection(Protocol):
    """Keeps the shots whose total count over `modes` is from `fewest` to `most`."""

    @property
    def modes(self) -> tuple[int, ...]: ...
    @property
    def fewest(self) -> int: ...
    @property
    def most(self) -> int | None: ...


class Detector(NamedTuple):
    #: Several pixels are click detectors that share the mode's events at random.
    pixels: int
    #: The largest count that it reports, or 0 for none.
    ceiling: int


@dataclass(frozen=True)
class Questions:
    """It can be hashed, since the weights that answer it take longer to find than to apply."""

    packed: bytes
    detectors: tuple[Detector, ...]
    conditions: tuple[Selection, ...]

    @property
    def entries(self) -> Patterns:
        """(question, mode)"""
        return np.frombuffer(self.packed, np.int16).reshape(-1, len(self.detectors))


class Answers(NamedTuple):
    #: (circuit, question)
    values: Floats
    #: (circuit,): how far rounding, or patterns that were left out, may have moved any of them.
    error: Floats

    def without_rounding(self) -> Floats:
        """`values`, with 0 for what is only rounding, which standardising would make a feature."""
        self.values[self.values < np.minimum(4 * self.error, 1e-10)[:, None]] = 0
        return self.values


def passes(patterns: Patterns, condition: Selection) -> Bools:
    total: Ints = patterns[:, condition.modes].sum(axis=1, dtype=np.int64)
    return (total >= condition.fewest) & (condition.most is None or total <= condition.most)


def distinct(rows: Patterns) -> tuple[Patterns, Ints]:
    """The different rows, and which of them each row is."""
    rows = np.ascontiguousarray(rows)
    whole = rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1])))[:, 0]
    _, first, which = np.unique(whole, return_index=True, return_inverse=True)
    return rows[first], which


def summed(rows: Patterns, owner: Ints, weight: Floats, owners: int) -> tuple[Patterns, Sparse]:
    """The different rows, and (owner, different row): the total weight of each."""
    rows, which = distinct(rows)
    return rows, scipy.sparse.csr_array((weight, (owner, which)), shape=(owners, len(rows)))


def substituted(rows: Patterns, rules: list[Floats]) -> tuple[Patterns, Sparse]:
    """Each row as a sum of new ones, where entry a of mode j stands for Σ_b rules[j][a, b] · b."""
    owners = len(rows)
    owner, weight = np.arange(owners), np.ones(owners)
    for mode, rule in enumerate(rules):
        options = scipy.sparse.csr_array(rule)[rows[:, mode]].tocoo()
        rows, owner = rows[options.row], owner[options.row]
        rows[:, mode], weight = options.col, weight[options.row] * options.data
    return summed(rows, owner, weight, owners)

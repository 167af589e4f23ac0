"""The probability of every pattern of a few photons.

Adding a photon multiplies a polynomial in the outputs by a linear one: that of its amplitudes if it
interferes, and else that of its probabilities. Coefficients are kept times ∏ nⱼ!, so that both
kinds are permanents, and each is a sum over the photons of its pattern (Laplace's expansion).
"""

from functools import lru_cache
from math import comb
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from photonqrc.arrays import Complexes, Floats, Patterns
from photonqrc.compiled import in_threads, kernel
from photonqrc.patterns.photons.state import Photons

MAX_ROWS = 500_000
_NUMBERS_AT_ONCE = 2**16

Indices = NDArray[np.uint32]
#: By the number of photons, (circuit, pattern).
Polynomial = dict[int, Floats]


class Shape(NamedTuple):
    """What fixes the rows of a table."""

    modes: int
    outputs: int
    fewest: int
    most: int

    @classmethod
    def of(cls, light: Photons) -> "Shape":
        return cls(light.modes, light.outputs, int((light.survival == 1).sum()), light.most)

    @property
    def rows(self) -> int:
        return sum(comb(self.outputs + k - 1, k) for k in range(self.fewest, self.most + 1))


def table_seconds(light: Photons) -> float:
    """Roughly, for one circuit. Infinite past the limit."""
    if (rows := Shape.of(light).rows) > MAX_ROWS:
        return np.inf
    passes = 2 + light.sources * (light.common.min() < 1)
    return 1e-6 + 1e-9 * rows * light.most * passes


@lru_cache(maxsize=32)
def _level(outputs: int, photons: int) -> tuple[Indices, Indices]:
    """(pattern, photon) each: its output, and the pattern that is left without it."""
    if photons == 0:
        return np.zeros((1, 0), np.uint32), np.zeros((1, 0), np.uint32)
    members, without = _level(outputs, photons - 1)
    children, shift = _children(members, outputs)
    parent = np.repeat(np.arange(len(members)), children)
    last = np.arange(len(parent)) - shift[parent]
    _, earlier = _children(_level(outputs, max(photons - 2, 0))[0], outputs)
    smaller = earlier[without[parent]] + last[:, None]
    return (
        np.column_stack([members[parent], last]).astype(np.uint32, order="C"),
        np.column_stack([smaller, parent]).astype(np.uint32, order="C"),
    )


def _children(members: Indices, outputs: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """How many outputs can follow each pattern. With output j it becomes pattern `shift + j`."""
    last = members.max(axis=1, initial=0).astype(np.int64)
    return outputs - last, np.cumsum(outputs - last) - outputs


@lru_cache(maxsize=2)
def table_rows(shape: Shape) -> tuple[Patterns, Floats]:
    """(row, mode): the photons at the detectors. And (row,): 1 / ∏ nⱼ!, over all outputs."""
    patterns, shares = [], []
    for photons in range(shape.fewest, shape.most + 1):
        members = _level(shape.outputs, photons)[0]
        counts, share = np.zeros((len(members), shape.outputs), np.int16), np.ones(len(members))
        for output in members.T:
            counts[np.arange(len(members)), output] += 1
            share /= counts[np.arange(len(members)), output]
        patterns.append(counts[:, : shape.modes])
        shares.append(share)
    return np.vstack(patterns), np.concatenate(shares)


def table_sums(light: Photons, weights: csr_array) -> Floats:
    """(circuit, sum): the probabilities of `table_rows`, added up by (sum, row) `weights`."""
    shape = Shape.of(light)
    scaled = weights.data * table_rows(shape)[1][weights.indices]
    sparse = weights.indptr.astype(np.uint32), weights.indices.astype(np.uint32), scaled
    sums, step = np.empty((len(light), weights.shape[0])), max(1, _NUMBERS_AT_ONCE // shape.rows)

    def work(part: slice) -> None:
        for start in range(part.start, part.stop, step):
            span = slice(start, min(start + step, part.stop))
            found = _polynomial(light[span])
            table = [found[photons] for photons in range(shape.fewest, shape.most + 1)]
            _add_up(np.hstack(table) if len(table) > 1 else table[0], *sparse, sums[span])

    in_threads(work, len(light), step)
    return sums


def _polynomial(light: Photons) -> Polynomial:
    columns = np.ascontiguousarray(light.with_loss_modes().transpose(2, 0, 1))
    good = light.survival * light.common

    def times(lower: NDArray[Any], photons: int, linear: NDArray[Any]) -> NDArray[Any]:
        members, without = _level(light.outputs, photons + 1)
        higher = np.empty((len(lower), len(members)), lower.dtype)
        _multiply(lower, linear, members, without, higher)
        return higher

    def with_lone(rest: Polynomial, source: int, absent: float, there: float) -> Polynomial:
        """Times a photon that interferes with no other."""
        found = {photons: absent * each for photons, each in rest.items()} if absent else {}
        for photons, each in rest.items() if there else ():
            _add(found, photons + 1, times(each, photons, there * abs(columns[source]) ** 2))
        return found

    def onwards(source: int, amplitudes: Complexes, photons: int) -> Polynomial:
        """Over all fates of the photons from `source` on, given those that interfere so far."""
        if source == light.sources:
            return {photons: _squares(amplitudes)}
        survives, found = light.survival[source], {}
        if good[source] < 1:
            rest = onwards(source + 1, amplitudes, photons)
            found = with_lone(rest, source, 1 - survives, survives - good[source])
        if good[source] > 0:
            more = times(amplitudes, photons, np.sqrt(good[source]) * columns[source])
            for total, each in onwards(source + 1, more, photons + 1).items():
                _add(found, total, each)
        return found

    found = onwards(0, np.ones((len(light), 1), complex), 0)
    for source in np.flatnonzero(light.second).tolist():
        there = light.second[source] * light.survival[source]
        found = with_lone(found, source, 1 - there, there)
    shape = Shape.of(light)
    for photons in set(range(shape.fewest, shape.most + 1)) - set(found):
        found[photons] = np.zeros((len(light), len(_level(light.outputs, photons)[0])))
    return found


def _add(polynomial: Polynomial, photons: int, more: Floats) -> None:
    if photons in polynomial:
        more += polynomial[photons]
    polynomial[photons] = more


@kernel
def _multiply(
    lower: NDArray[Any],
    linear: NDArray[Any],
    members: Indices,
    without: Indices,
    higher: NDArray[Any],
) -> None:
    for c in range(len(lower)):
        known, factor = lower[c], linear[c]
        for row in range(len(members)):
            total = factor[members[row, 0]] * known[without[row, 0]]
            for k in range(1, members.shape[1]):
                total += factor[members[row, k]] * known[without[row, k]]
            higher[c, row] = total


@kernel
def _squares(amplitudes: Complexes) -> Floats:
    squares = np.empty(amplitudes.shape)
    for c in range(len(squares)):
        for row in range(squares.shape[1]):
            squares[c, row] = amplitudes[c, row].real ** 2 + amplitudes[c, row].imag ** 2
    return squares


@kernel
def _add_up(table: Floats, edges: Indices, rows: Indices, weights: Floats, sums: Floats) -> None:
    for c in range(len(table)):
        for s in range(len(edges) - 1):
            total, k = 0.0, edges[s]
            while k < edges[s + 1]:
                total += weights[k] * table[c, rows[k]]
                k += np.uint32(1)
            sums[c, s] = total

"""The probability of every pattern of a few photons.

Adding a photon multiplies a polynomial in the outputs by a linear one: that of its amplitudes if it
interferes, and else that of its probabilities. Coefficients are kept times ∏ nⱼ!, so that both
kinds are permanents, and each is a sum over the photons of its pattern (Laplace's expansion).

Circuits are taken in groups of `LANES`, which are the last axis of every array.
"""

from functools import lru_cache
from math import comb
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from photonqrc.arrays import Floats, Patterns, Sparse
from photonqrc.compiled import in_threads
from photonqrc.patterns.photons.shots import event_chances
from photonqrc.patterns.photons.state import Photons

MAX_ROWS = 500_000
_MOST_EVENTS, _LOW_YIELD = 40, 1e-5
_NUMBERS_AT_ONCE = 2**17
_STEPS_WORTH_A_THREAD = 2

Indices = NDArray[np.uint32]
#: By the number of photons, (group, pattern, lane).
Polynomial = dict[int, Floats]


class Shape(NamedTuple):
    """What fixes the rows of a table."""

    modes: int
    outputs: int
    fewest: int
    most: int

    @classmethod
    def of(cls, light: Photons, fewest: int = 0) -> "Shape":
        """Without the patterns of fewer than `fewest` photons."""
        fewest = min(max(fewest, int((light.survival == 1).sum())), light.most)
        return cls(light.modes, light.outputs, fewest, light.most)

    @property
    def rows(self) -> int:
        return sum(comb(self.outputs + k - 1, k) for k in range(self.fewest, self.most + 1))


def table_seconds(light: Photons, shape: Shape) -> float:
    """Roughly, for one circuit. Infinite past the limit."""
    if shape.rows > MAX_ROWS:
        return np.inf
    passes = 2 + light.sources * (light.common.min() < 1) + shape.most * light.dark_counts.any()
    return float(1e-6 + 1e-9 * shape.rows * shape.most * passes)


def exact_shape(light: Photons, fewest: int) -> tuple[Shape, float] | None:
    """A table for the pulses of `fewest` events or more, and the chance of those that it lacks.

    It is whole where that fits. Else it is only for yields so low that a series would lose digits,
    and ends where the rest is less likely than the series' rounding.
    """
    shape = Shape.of(light, fewest)
    if shape.rows <= MAX_ROWS and not light.dark_counts.any():
        return shape, 0.0
    if (top := max(fewest, light.sources)) > _MOST_EVENTS or not fewest:
        return None
    reach = event_chances(light, _MOST_EVENTS + 1)[1][0]
    if reach[fewest] > _LOW_YIELD:
        return None
    while top < _MOST_EVENTS and reach[top + 1] > 1e-13 * reach[fewest]:
        if shape._replace(most=top + 1).rows > MAX_ROWS:
            break
        top += 1
    shape, rest = shape._replace(most=top), float(reach[top + 1])
    return (shape, rest) if shape.rows <= MAX_ROWS and rest < 1e-15 else None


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


def table_sums(light: Photons, shape: Shape, weights: Sparse) -> Floats:
    """(circuit, sum): the probabilities of `table_rows`, added up by (sum, row) `weights`."""
    from photonqrc.patterns.photons.table_kernels import LANES, add_up

    scaled = weights.data * table_rows(shape)[1][weights.indices]
    sparse = weights.indptr.astype(np.uint32), weights.indices.astype(np.uint32), scaled
    sums = np.empty((len(light), weights.shape[0]))
    step = LANES * max(1, _NUMBERS_AT_ONCE // (LANES * shape.rows))

    def work(part: slice) -> None:
        for span in (slice(k * step, (k + 1) * step) for k in range(part.start, part.stop)):
            table = _levels(light[span], shape)
            add_up(np.hstack(table) if len(table) > 1 else table[0], *sparse, sums[span])

    in_threads(work, -(-len(light) // step), _STEPS_WORTH_A_THREAD)
    return sums


def _levels(light: Photons, shape: Shape) -> list[Floats]:
    """The coefficients for each number of photons that `shape` has."""
    from photonqrc.patterns.photons.table_kernels import LANES, times_lone, times_shared

    groups, good = -(-len(light) // LANES), light.survival * light.common
    padded = np.zeros((groups * LANES, light.outputs, light.sources), complex)
    padded[: len(light)] = light.with_loss_modes()
    columns = padded.reshape(groups, LANES, *padded.shape[1:]).transpose(3, 0, 2, 1)

    def with_lone(rest: Polynomial, absent: float, there: Floats, fewest: int) -> Polynomial:
        """Times an event that interferes with no other, and has the chances `there`."""
        found = {n: absent * known for n, known in rest.items() if absent and n >= fewest}
        linear = np.ascontiguousarray(there)
        for n, known in rest.items() if linear.any() else ():
            if n < shape.most:
                _add(found, n + 1, times_lone(known, linear, *_level(light.outputs, n + 1)))
        return found

    def onwards(source: int, amplitudes: Floats, photons: int, fewest: int) -> Polynomial:
        """Over all fates of the photons from `source` on, given those that interfere so far."""
        if photons + light.sources - source < fewest:
            return {}
        if source == light.sources:
            return {photons: np.einsum("grpl,grpl->grl", amplitudes, amplitudes)}
        survives, found = light.survival[source], {}
        if good[source] < 1:
            lone = survives - good[source]
            rest = onwards(source + 1, amplitudes, photons, fewest - int(lone > 0))
            found = with_lone(rest, 1 - survives, lone * abs(columns[source]) ** 2, fewest)
        if good[source] > 0:
            linear, is_last = np.sqrt(good[source]) * columns[source], source + 1 == light.sources
            parts = np.ascontiguousarray(np.stack([linear.real, linear.imag, -linear.imag], axis=2))
            more = times_shared(amplitudes, parts, *_level(light.outputs, photons + 1), is_last)
            if is_last:
                _add(found, photons + 1, more[:, :, 0])
            else:
                for n, known in onwards(source + 1, more, photons + 1, fewest).items():
                    _add(found, n, known)
        return found

    vacuum, seconds = np.zeros((groups, 1, 2, LANES)), np.flatnonzero(light.second).tolist()
    vacuum[:, :, 0] = 1
    fewest = 0 if light.dark_counts.any() else shape.fewest
    found = onwards(0, vacuum, 0, fewest - len(seconds))
    for done, source in enumerate(seconds, 1):
        there = light.second[source] * light.survival[source]
        routes = there * abs(columns[source]) ** 2
        found = with_lone(found, 1 - there, routes, fewest - len(seconds) + done)
    if light.dark_counts.any():  # Times the power series of exp(Σ dⱼ (zⱼ − 1)).
        dark = np.zeros((groups, light.outputs, LANES))
        dark[:, : light.modes] = light.dark_counts[:, None]
        found = {n: np.exp(-light.dark_counts.sum()) * known for n, known in found.items()}
        term = dict(found)
        for k in range(1, shape.most + 1):
            term = with_lone(term, 0, dark / k, 0)
            for n, known in term.items():
                found[n] = found.get(n, 0) + known
    return [
        found[n] if n in found else np.zeros((groups, len(_level(light.outputs, n)[0]), LANES))
        for n in range(shape.fewest, shape.most + 1)
    ]


def _add(polynomial: Polynomial, photons: int, more: Floats) -> None:
    if photons in polynomial:
        more += polynomial[photons]
    polynomial[photons] = more

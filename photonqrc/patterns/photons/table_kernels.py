"""The loops of `table`. This imports Numba, so it is itself imported on first use."""

import numpy as np
from numpy.typing import NDArray

from photonqrc.arrays import Floats
from photonqrc.compiled import kernel
from photonqrc.patterns.photons.lanes import LANES as LANES
from photonqrc.patterns.photons.lanes import each, load, plus_product, store

_SUMS_AT_ONCE = 256

Indices = NDArray[np.uint32]


@kernel
def times_lone(lower: Floats, linear: Floats, members: Indices, without: Indices) -> Floats:
    higher = np.empty((len(lower), len(members), LANES))
    for group in range(len(lower)):
        known, factor, found = lower[group], linear[group], higher[group]
        for row in range(len(members)):
            total = each(0.0)
            for k in range(members.shape[1]):
                a, b = load(factor, members[row, k]), load(known, without[row, k])
                total = plus_product(total, a, b)
            store(found, row, total)
    return higher


@kernel
def times_shared(
    lower: Floats, linear: Floats, members: Indices, without: Indices, squared: bool
) -> Floats:
    """(group, pattern, part, lane): the amplitudes' Re and Im, or only their squared size.

    The parts of `linear` are Re, Im and −Im.
    """
    higher = np.empty((len(lower), len(members), 1 if squared else 2, LANES))
    for group in range(len(lower)):
        known, factor, found = lower[group], linear[group], higher[group]
        for row in range(len(members)):
            real = imag = each(0.0)
            for k in range(members.shape[1]):
                output, rest = 3 * members[row, k], 2 * without[row, k]
                x, y, u = load(known, rest), load(known, rest + 1), load(factor, output)
                real = plus_product(plus_product(real, u, x), load(factor, output + 2), y)
                imag = plus_product(plus_product(imag, u, y), load(factor, output + 1), x)
            if squared:
                store(found, row, plus_product(plus_product(each(0.0), real, real), imag, imag))
            else:
                store(found, 2 * row, real)
                store(found, 2 * row + 1, imag)
    return higher


@kernel
def add_up(table: Floats, edges: Indices, rows: Indices, weights: Floats, sums: Floats) -> None:
    block = np.empty((_SUMS_AT_ONCE, LANES))
    for group in range(len(table)):
        known = table[group]
        for first in range(0, len(edges) - 1, _SUMS_AT_ONCE):
            size = min(_SUMS_AT_ONCE, len(edges) - 1 - first)
            for s in range(size):
                total = each(0.0)
                for k in range(edges[first + s], edges[first + s + 1]):
                    total = plus_product(total, each(weights[k]), load(known, rows[k]))
                store(block, s, total)
            for lane in range(min(LANES, len(sums) - LANES * group)):
                own = sums[LANES * group + lane, first:]
                for s in range(size):
                    own[s] = block[s, lane]

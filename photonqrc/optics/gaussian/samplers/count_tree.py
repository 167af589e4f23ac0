"""Histograms of photon numbers, by splitting the shots mode after mode.

The shots that share a prefix (n₀ … nₖ₋₁) are dealt out to nₖ = 0, 1, 2, … by binomial draws until
none is left, so there is no cutoff and the work follows the distinct patterns.

The chances are the coefficients of G = exp(Σ dⱼ (zⱼ − 1)) ∏ₛ Dₛ^(−1/2), with dark counts d, a
polynomial Dₛ of degree 2 in each z for each Schmidt mode (see generating.py), and z = 1 on later
modes. Let θ = Σ zⱼ ∂/∂zⱼ, Hₛ = G θDₛ / Dₛ and Dₛ(0) = 1. Comparing coefficients gives

    Hₛ[n] = Σ Dₛ[m] (|m| G[n − m] − Hₛ[n − m])   over 0 < m ≤ n,
    |n| G[n] = Σⱼ dⱼ G[n − eⱼ] − ½ Σₛ Hₛ[n].

A mean adds the factor exp(−Q / 2D₁) to G, and so one more term like an Hₛ. It is L = G θ(Q / D₁):

    L[n] = −Q[0] H₁[n] + Σ (Q[m] (|m| G[n − m] − H₁[n − m]) − D₁[m] L[n − m])   over 0 < m ≤ n.

So a pattern needs the patterns below it. They are the nodes of one table, in which each comes after
those below it and points to its neighbours with one photon less.
"""

import math
import threading
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from photonqrc.arrays import Floats, Ints, Patterns
from photonqrc.compiled import kernel
from photonqrc.optics.budget import out_of_reach
from photonqrc.optics.gaussian.generating import (
    ONE,
    THREE,
    ZERO,
    determinant_grid,
    determinant_matrices,
    grid_scratch,
)
from photonqrc.optics.gaussian.state import Light
from photonqrc.optics.histograms import Histograms
from photonqrc.optics.random import Stream, binomial

Links = NDArray[np.uint32]
Room = tuple[Floats, Floats, Floats, Links]

#: Each Dₛ has 3^M coefficients.
MAX_MODES = 14
#: A node takes about 150 bytes.
MAX_NODES = 2**24

# Columns of `series`, after G, H₁ and H₂: |n|, a prefix's chance, and what of it is not dealt out.
# Displaced light has L as one more, and Q as a third column of `polynomial`.
_PHOTONS, _WHOLE, _UNDEALT, _OF_MEAN = 3, 4, 5, 6
# Columns of `tally`: a node's shots; and of a prefix, the shots not yet dealt out, its latest
# continuation, its latest one of any weight, and whether a prefix above it still needs it.
_SHOTS, _LEFT, _TIP, _WEIGHTY, _NEEDED = range(5)

# Coefficients below this share of the largest D are rounding errors. Dropping them keeps patterns
# that cannot occur, such as odd totals without loss, at a chance of exactly zero.
_ROUNDING = 2e-15
_LARGEST_COUNT = np.iinfo(np.int16).max


class _Nodes(NamedTuple):
    pattern: Patterns
    #: (node, mode): the node with one photon less in that mode, where it has any.
    below: Links
    series: Floats
    tally: Ints
    #: The prefixes still at work.
    live: Ints

    @classmethod
    def empty(cls, size: int, modes: int, displaced: bool) -> "_Nodes":
        return cls(
            np.empty((size, modes), np.int16),
            np.empty((size, modes), np.uint32),
            np.empty((size, 6 + displaced)),
            np.empty((size, 5), np.int64),
            np.empty(size, np.int64),
        )


def sample_count_tree(light: Light, shots: Ints, streams: Stream) -> Histograms:
    """A histogram of detected photon numbers for each circuit."""
    modes = light.modes
    covariance, displaced = determinant_matrices(light), light.displacement is not None
    work = _room(modes, covariance.shape[1], displaced)
    parts, done, size = [], 0, 2**18
    while done < len(light):
        found = Histograms.empty(len(light) - done, size, modes)
        blocks = (covariance[done:], light.dark_counts, shots[done:], streams[done:].copy())
        finished = _sample_blocks(*blocks, *work, _Nodes.empty(size, modes, displaced), *found)
        parts.append(found.first(finished))
        done += finished
        if not finished:
            size *= 8
        if size > MAX_NODES:
            raise out_of_reach(
                f"{shots[done]:,} shots of this light reach more than {MAX_NODES:,} patterns, or "
                f"a count above {_LARGEST_COUNT:,}"
            )
    return Histograms.join(parts).saturated(light.ceiling)


def sample_small_trees(
    covariance: Floats, schmidt_modes: int, dark: Floats, shots: Ints, streams: Stream
) -> Histograms | None:
    """From `determinant_matrices`, in memory that the next call reuses. None if that is too small.

    Rows past those of the last block are left over.
    """
    shape = len(dark), covariance.shape[1], covariance.shape[1] > schmidt_modes
    work, nodes, rows = _kept_room(threading.get_ident(), *shape)
    found = Histograms(rows.pattern, rows.multiplicity, np.zeros(len(shots), np.int64))
    finished = _sample_blocks(covariance, dark, shots, streams, *work, nodes, *found)
    return found if finished == len(shots) else None


def _room(modes: int, matrices: int, displaced: bool) -> Room:
    terms = 3**modes
    grids, polynomial = np.empty((matrices, terms)), np.zeros((terms, 2 + displaced))
    return grid_scratch(modes, 3), grids, polynomial, np.empty((2, terms), np.uint32)


@lru_cache(maxsize=8)
def _kept_room(
    thread: int, modes: int, matrices: int, displaced: bool
) -> tuple[Room, _Nodes, Histograms]:
    size = 2**15
    nodes, rows = _Nodes.empty(size, modes, displaced), Histograms.empty(0, size, modes)
    return _room(modes, matrices, displaced), nodes, rows


@kernel
def _sample_blocks(
    covariance: Floats,
    dark: Floats,
    shots: Ints,
    streams: Stream,
    scratch: Floats,
    grids: Floats,
    polynomial: Floats,
    near: Links,
    table: _Nodes,
    found: Patterns,
    multiplicity: Ints,
    rows: Ints,
) -> int:
    """Sample blocks until the nodes or the rows run out of room; return how many are whole."""
    pattern, _, series, tally, _ = table
    written = 0
    for block in range(len(shots)):
        for schmidt in range(covariance.shape[1]):
            determinant_grid(covariance[block, schmidt], THREE, scratch, grids[schmidt])
        if polynomial.shape[1] > 2:
            series[0, _OF_MEAN] = 0.0
            for i in range(grids.shape[1]):
                grids[-1, i] -= grids[0, i]
        for mode in range(len(dark)):
            pattern[0, mode] = 0
        series[0, 0], series[0, 1], series[0, 2], series[0, _PHOTONS] = 1.0, 0.0, 0.0, 0.0
        tally[0, _SHOTS] = shots[block]
        nodes, stride, dark_total = ONE, ONE, 0.0
        for mode in range(len(dark)):
            dark_total += dark[mode]
            vacuum = _expand(grids, stride, polynomial) * math.exp(-dark_total)
            nodes = _split(mode, nodes, vacuum, polynomial, dark, streams[block], near, table)
            if nodes < 0:
                return block
            stride *= 3
        if written + nodes > len(found):
            return block
        for node in range(nodes):
            if tally[node, _SHOTS] > 0:
                for mode in range(len(dark)):
                    found[written, mode] = pattern[node, mode]
                multiplicity[written] = tally[node, _SHOTS]
                written += 1
                rows[block] += 1
    return len(shots)


@kernel
def _expand(grids: Floats, stride: int, polynomial: Floats) -> float:
    """Turn values at z = 1, 0, −1 into coefficients along the mode with this `stride`.

    The start of each grid, where later modes have z = 1, is then Dₛ for the modes so far. Stores
    Dₛ / Dₛ(0) and Q / D₁(0) in `polynomial`, and returns the chance of no photon in those modes.
    """
    vacuum = 1.0
    for schmidt in range(len(grids)):
        grid = grids[schmidt]
        for start in range(0, len(grid), 3 * stride):
            for i in range(start, start + stride):
                plus, zero, minus = grid[i], grid[i + stride], grid[i + 2 * stride]
                grid[i] = zero
                grid[i + stride] = (plus - minus) / 2
                grid[i + 2 * stride] = (plus + minus) / 2 - zero
        is_mean = polynomial.shape[1] > 2 and schmidt == len(grids) - 1
        scale, column = (1.0 / grids[0, 0], 2) if is_mean else (1.0 / grid[0], schmidt)
        for i in range(3 * stride):
            coefficient = grid[i] * scale
            polynomial[i, column] = coefficient if math.fabs(coefficient) > _ROUNDING else 0.0
        vacuum *= math.exp(-polynomial[0, 2] / 2) if is_mean else math.sqrt(scale)
    return vacuum


@kernel
def _split(
    mode: int,
    nodes: int,
    vacuum: float,
    polynomial: Floats,
    dark: Floats,
    stream: Stream,
    near: Links,
    table: _Nodes,
) -> int:
    """Deal every prefix's shots out over the counts of `mode`. Returns the nodes, or −1 if full."""
    pattern, below, series, tally, live = table
    for prefix in range(nodes):
        live[prefix] = tally[prefix, _TIP] = tally[prefix, _WEIGHTY] = prefix
        tally[prefix, _LEFT] = tally[prefix, _SHOTS]
        tally[prefix, _SHOTS] = tally[prefix, _NEEDED] = 0
        series[prefix, _WHOLE] = series[prefix, _UNDEALT] = series[prefix, 0]
    series[0, 0] = vacuum
    first, end, count = ZERO, nodes, 0
    while first < end:
        first = _keep_needed(live, first, end, mode, pattern, below, tally)
        if nodes + end - first > len(live) or count > _LARGEST_COUNT:
            return -1
        for place in range(first, end):
            prefix = node = live[place]
            if count > 0:
                node = nodes
                nodes += 1
                _add_node(node, prefix, mode, pattern, below, series, tally)
            if node > 0:
                _recur(node, mode, polynomial, dark, near, pattern, below, series)
            if tally[prefix, _LEFT] > 0:
                _deal(node, prefix, stream, series, tally)
        count += 1
    return nodes


@kernel
def _keep_needed(
    live: Ints, first: int, end: int, mode: int, pattern: Patterns, below: Links, tally: Ints
) -> int:
    """Keep the prefixes with shots left and all below them, at the end of live[first:end]."""
    kept = end
    for place in range(end - 1, first - 1, -1):
        prefix = live[place]
        if tally[prefix, _LEFT] > 0 or tally[prefix, _NEEDED]:
            tally[prefix, _NEEDED] = 0
            kept -= 1
            live[kept] = prefix
            for j in range(mode):
                if pattern[prefix, j] > 0:
                    tally[below[prefix, j], _NEEDED] = 1
    return kept


@kernel
def _add_node(
    node: int, prefix: int, mode: int, pattern: Patterns, below: Links, series: Floats, tally: Ints
) -> None:
    """Make `node` the next continuation of `prefix`. Those below it have had theirs."""
    tip = tally[prefix, _TIP]
    for j in range(pattern.shape[1]):
        pattern[node, j] = pattern[tip, j]
        if pattern[prefix, j] > 0:
            below[node, j] = tally[below[prefix, j], _TIP]
    pattern[node, mode] += 1
    below[node, mode] = tip
    series[node, _PHOTONS] = series[tip, _PHOTONS] + 1.0
    tally[node, _SHOTS] = 0
    tally[prefix, _TIP] = node


@kernel
def _recur(
    node: int,
    mode: int,
    polynomial: Floats,
    dark: Floats,
    near: Links,
    pattern: Patterns,
    below: Links,
    series: Floats,
) -> None:
    """G and Hₛ at `node`. `near` lists each n − m beside the index of m, growing mode by mode."""
    near[0, 0], near[1, 0] = node, 0
    listed, stride = 1, 1
    photons = series[node, _PHOTONS]
    from_dark = leading = second = 0.0
    for j in range(mode + 1):
        if pattern[node, j] > 0:
            from_dark += dark[j] * series[below[node, j], 0]
            added = listed if pattern[node, j] == 1 else 2 * listed
            for i in range(added):
                lower = near[0, listed + i] = below[near[0, i], j]
                term = near[1, listed + i] = np.uint32(near[1, i] + stride)
                weighted = (photons - series[lower, _PHOTONS]) * series[lower, 0]
                leading += polynomial[term, 0] * (weighted - series[lower, 1])
                second += polynomial[term, 1] * (weighted - series[lower, 2])
            listed += added
        stride *= 3
    of_mean = 0.0
    if polynomial.shape[1] > 2:
        of_mean = -polynomial[0, 2] * leading
        for i in range(1, listed):
            lower, term = near[0, i], near[1, i]
            weighted = (photons - series[lower, _PHOTONS]) * series[lower, 0]
            of_mean += polynomial[term, 2] * (weighted - series[lower, 1])
            of_mean -= polynomial[term, 0] * series[lower, _OF_MEAN]
        series[node, _OF_MEAN] = of_mean
    series[node, 0] = (from_dark - (leading + second + of_mean) / 2) / photons
    series[node, 1], series[node, 2] = leading, second


@kernel
def _deal(node: int, prefix: int, stream: Stream, series: Floats, tally: Ints) -> None:
    """Give `node` its share of the shots that `prefix` has left."""
    share = series[node, 0] / series[prefix, _UNDEALT]
    series[prefix, _UNDEALT] -= series[node, 0]
    dealt = binomial(stream, tally[prefix, _LEFT], share)
    tally[node, _SHOTS] = dealt
    tally[prefix, _LEFT] -= dealt
    if share > 1e-9:
        tally[prefix, _WEIGHTY] = node
    elif _only_rounding_is_left(node, prefix, series, tally):
        tally[tally[prefix, _WEIGHTY], _SHOTS] += tally[prefix, _LEFT]
        tally[prefix, _LEFT] = 0


@kernel
def _only_rounding_is_left(node: int, prefix: int, series: Floats, tally: Ints) -> bool:
    """Whether the continuations have died out, short of the prefix's chance by a rounding error.

    A long run of unlikely counts is not enough: on bright light the likely ones can lie far ahead.
    """
    photons = series[node, _PHOTONS]
    died_out = photons > 2 * series[tally[prefix, _WEIGHTY], _PHOTONS] + 16
    negligible = series[prefix, _UNDEALT] < 1e-6 * series[prefix, _WHOLE] + 5 * _ROUNDING
    return bool(died_out and negligible)

"""Histograms of click patterns, by splitting the shots mode after mode.

The chance of vacuum on each of the 2^M sets of modes is D^(−1/2) (see generating.py), times the
factors of the second Schmidt mode, the mean and dark counts. "Click" is "anything" less "vacuum".
Taking that difference for one mode after another gives the chance of every prefix of a pattern,
and a binomial draw splits the shots of a prefix between its two continuations.
"""

import math

import numpy as np

from photonqrc.arrays import Floats, Ints, Patterns
from photonqrc.compiled import kernel
from photonqrc.optics.gaussian.generating import (
    TWO,
    determinant_grid,
    determinant_matrices,
    grid_scratch,
)
from photonqrc.optics.gaussian.overlaps import unsqueezed_vacuum_chances
from photonqrc.optics.gaussian.state import Light
from photonqrc.optics.histograms import Histograms
from photonqrc.optics.random import Stream, binomial

#: The table and its working memory take 140 bytes for each of the 2^M patterns.
MAX_MODES = 22

# A smaller share of a prefix is the rounding error of a difference that is truly zero.
_ROUNDING = 2e-15


def sample_click_tree(light: Light, shots: Ints, streams: Stream) -> Histograms:
    """A histogram of clicks for each circuit. Partly distinguishable light must be unsqueezed."""
    if light.common is not None:
        # Circuit by circuit, so that a block does not depend on its batch.
        return Histograms.join(
            [_of_beams(light[b : b + 1], shots[b], streams[b]) for b in range(len(light))]
        )
    state = (determinant_matrices(light), light.squeezing.shape[1], light.dark_counts)
    return sample_clicks(*state, shots, streams).first(len(light))


def sample_clicks(
    covariance: Floats, schmidt_modes: int, dark: Floats, shots: Ints, streams: Stream
) -> Histograms:
    """From `determinant_matrices`. Rows past those of the last block are left over."""
    modes, patterns = len(dark), 2 ** len(dark)
    found = Histograms.empty(len(shots), np.minimum(shots, patterns).sum(), modes)
    work = (grid_scratch(modes, 2), np.empty((3, patterns)), np.empty(patterns, np.int64))
    _sample_blocks(covariance, schmidt_modes, dark, shots, streams, *work, *found)
    return found


def _of_beams(light: Light, shots: int, stream: Stream) -> Histograms:
    chance, silent = unsqueezed_vacuum_chances(light), np.empty(2**light.modes, np.int64)
    held = np.empty(max(1, min(shots, len(silent))), np.int64)
    rows = _split(chance, light.modes, shots, stream, silent, held) if shots else 0
    clicks = 1 - (silent[:rows, None] >> np.arange(light.modes) & 1)
    return Histograms.of_block(clicks.astype(np.int16), held[:rows])


@kernel
def _sample_blocks(
    covariance: Floats,
    schmidt_modes: int,
    dark: Floats,
    shots: Ints,
    streams: Stream,
    scratch: Floats,
    tables: Floats,
    silent: Ints,
    pattern: Patterns,
    multiplicity: Ints,
    rows: Ints,
) -> None:
    start = 0
    for block in range(len(shots)):
        if shots[block] == 0:
            continue
        _vacuum_chances(covariance[block], schmidt_modes, dark, scratch, tables)
        held = multiplicity[start:]
        rows[block] = _split(tables[0], len(dark), shots[block], streams[block], silent, held)
        for row in range(rows[block]):
            for mode in range(len(dark)):
                pattern[start + row, mode] = 1 - (silent[row] >> mode & 1)
        start += rows[block]


@kernel
def _vacuum_chances(
    covariance: Floats, schmidt_modes: int, dark: Floats, scratch: Floats, tables: Floats
) -> None:
    """The chance that nothing clicks in each set of modes, indexed by its bits."""
    chance, grid, with_mean = tables[0], tables[1], tables[2]
    chance[0] = 1.0
    for mode in range(len(dark)):
        no_dark_count = math.exp(-dark[mode])
        for subset in range(1 << mode):
            chance[subset + (1 << mode)] = chance[subset] * no_dark_count
    for schmidt in range(schmidt_modes):
        determinant_grid(covariance[schmidt], TWO, scratch, grid)
        for subset in range(len(grid)):
            chance[subset] /= math.sqrt(grid[subset])
        if schmidt == 0 and len(covariance) > schmidt_modes:
            determinant_grid(covariance[-1], TWO, scratch, with_mean)
            for subset in range(len(grid)):
                chance[subset] *= math.exp((1 - with_mean[subset] / grid[subset]) / 2)


@kernel
def _split(chance: Floats, modes: int, shots: int, stream: Stream, silent: Ints, held: Ints) -> int:
    """List the patterns drawn, as bits set where nothing clicked, and the shots of each."""
    silent[0], held[0], rows = 0, shots, 1
    for mode in range(modes):
        bit = 1 << mode
        for row in range(rows):
            click = 1.0 - chance[silent[row] + bit] / chance[silent[row]]
            clicked = binomial(stream, held[row], click) if click > _ROUNDING else 0
            if 0 < clicked < held[row]:
                silent[rows], held[rows] = silent[row], clicked
                held[row] -= clicked
                silent[row] += bit
                rows += 1
            elif clicked == 0:
                silent[row] += bit
        for start in range(0, len(chance), 2 * bit):
            for subset in range(start, start + bit):
                chance[subset] -= chance[subset + bit]
    return rows

"""Which sampler suits a block, and roughly what it will cost.

All estimates come from the law of the total photon number. They depend on the block alone, never on
a clock, so the choice of sampler and hence the counts can be repeated. The constants are seconds on
one core of a current server.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from photonqrc.arrays import Floats, Ints
from photonqrc.compiled import kernel
from photonqrc.optics import click_tree, count_tree
from photonqrc.optics.draws import Stream
from photonqrc.optics.generating import single_mode_form
from photonqrc.optics.histograms import Histograms
from photonqrc.optics.light import Light
from photonqrc.optics.loop_hafnian import MAX_EXPANDED
from photonqrc.optics.photon_chain import MAX_PHOTONS
from photonqrc.optics.shot_by_shot import sample_shot_by_shot

Sampler = Callable[[Light, Ints, Stream], Histograms]

SAMPLERS: tuple[Sampler, ...] = (
    count_tree.sample_count_tree,
    click_tree.sample_click_tree,
    sample_shot_by_shot,
)

# Counts are stored in 16 bits, and no law is followed further.
_LONGEST_LAW = 2**15


class Forecast(NamedTuple):
    """Each is (block,)."""

    #: An index into `SAMPLERS`.
    sampler: Ints
    seconds: Floats
    #: Of the histogram; more often too many than too few.
    rows: Floats
    #: How many shots are expected to hold more photons than that sampler can take.
    beyond_reach: Floats
    #: The mean in a shot.
    photons: Floats


def forecast(light: Light, shots: Ints) -> Forecast:
    """The fastest sampler for each circuit's block of `shots`."""
    squeezing, transfer = single_mode_form(light)
    power = transfer.real**2 + transfer.imag**2
    means = (power @ (np.sinh(squeezing) ** 2).sum(axis=1)[:, :, None])[..., 0] + light.dark_counts
    photons = means.sum(axis=1)
    # Light that keeps to a few of the modes has the patterns of those few.
    lit_modes = np.sqrt(means + 1e-300).sum(axis=1) ** 2 / (photons + 1e-300 * light.modes)
    # The eigenvalues of the excess covariance, exactly so where output losses are equal.
    excess = np.concatenate([np.expm1(sign * squeezing) for sign in (2, -2)], axis=2)
    excess *= np.tile(power.sum(axis=1), 2)[:, None] / 2
    estimates = np.empty((5, len(light)))
    _estimate(
        excess, light.dark_counts.sum(), lit_modes, shots.astype(float), _shot_seconds(light.modes),
        np.empty((2, max(_LONGEST_LAW, excess[0].size))), estimates,
    )  # fmt: skip
    rows, nodes, terms, chain_seconds, too_bright = estimates
    if light.ceiling is not None:
        rows = np.minimum(rows, np.exp(min(np.log1p(light.ceiling).sum(), 100)))
    seconds = np.stack(
        [
            _count_tree_seconds(light, nodes, terms),
            _click_tree_seconds(light, rows),
            _shot_by_shot_seconds(light, shots, photons, chain_seconds, too_bright),
        ]
    )
    sampler = seconds.argmin(axis=0)
    beyond_reach = np.where(sampler == SAMPLERS.index(sample_shot_by_shot), shots * too_bright, 0)
    return Forecast(sampler, seconds.min(axis=0), rows, beyond_reach, photons)


def _count_tree_seconds(light: Light, nodes: Floats, terms: Floats) -> Floats:
    if light.modes > count_tree.MAX_MODES:
        return np.full_like(nodes, np.inf)
    set_up = 4e-8 * 3**light.modes * light.squeezing.shape[1]
    return np.where(nodes < count_tree.MAX_NODES, set_up + nodes * (1e-7 + 2e-9 * terms), np.inf)


def _click_tree_seconds(light: Light, rows: Floats) -> Floats:
    if light.modes > click_tree.MAX_MODES or light.ceiling is None or light.ceiling.max() > 1:
        return np.full_like(rows, np.inf)
    seconds: Floats = 3e-8 * 2**light.modes * light.squeezing.shape[1] + 5e-8 * rows
    return seconds


def _shot_by_shot_seconds(
    light: Light, shots: Ints, photons: Floats, chain_seconds: Floats, too_bright: Floats
) -> Floats:
    set_up = (5e-4 + 4e-7 * light.modes**2 + 6e-9 * light.modes**3) * light.squeezing.shape[1]
    bookkeeping = 5e-9 * light.modes * np.minimum(photons, 1) + 3e-8 * photons
    # Past its reach a shot would cost no less than the largest within it.
    each = chain_seconds + bookkeeping + too_bright * _shot_seconds(light.modes)[-1]
    seconds: Floats = set_up + shots * each
    return seconds


def _shot_seconds(modes: int) -> Floats:
    """The time for one Schmidt mode of one shot, by its number of photons."""
    photons = np.arange(MAX_PHOTONS + 1.0)
    expanded = 7e-10 * photons * 1.618 ** (photons - 1)
    sieved = 3e-3 + 3e-9 * photons**2 * 2 ** (photons / 2)
    hafnian = np.where(photons - 1 <= MAX_EXPANDED, expanded, sieved)
    displacement = (photons > 0) * (1.5e-8 * modes + 2e-10 * modes**2)
    return displacement + photons * (1e-7 + 4e-10 * modes * (photons + 3) + hafnian)


@kernel
def _estimate(
    excess: Floats,
    dark: float,
    lit_modes: Floats,
    shots: Floats,
    shot_seconds: Floats,
    scratch: Floats,
    estimates: Floats,
) -> None:
    law, memory = scratch[0], scratch[1]
    for block in range(len(shots)):
        length = _photon_law(excess[block], dark, 1e-2 / (shots[block] + 1), law, memory)
        rows, nodes, terms = _pattern_counts(law, length, lit_modes[block], shots[block])
        seconds = too_bright = 0.0
        for schmidt in range(excess.shape[1]):
            length = _photon_law(excess[block, schmidt : schmidt + 1], 0.0, 1e-18, law, memory)
            too_bright += length == 0
            for n in range(length):
                if n < len(shot_seconds):
                    seconds += law[n] * shot_seconds[n]
                else:
                    too_bright += law[n]
        estimates[0, block], estimates[1, block], estimates[2, block] = rows, nodes, terms
        estimates[3, block], estimates[4, block] = seconds, too_bright


@kernel
def _photon_law(excess: Floats, dark: float, floor: float, law: Floats, memory: Floats) -> int:
    """Fill `law` with P(N) until its tail is below `floor`. Returns the length, or 0 if too long.

    The generating function is exp(d (z − 1)) ∏ (1 + λ (1 − z))^(−1/2) over the eigenvalues λ. Its
    logarithmic derivative gives N P(N) = d P(N − 1) + ½ Σ_λ Σₖ (λ / (1 + λ))ᵏ P(N − k).
    """
    size = excess.shape[1]
    mean, inverse_square = dark, 1.0
    for i in range(excess.size):
        memory[i] = 0.0
        mean += excess[i // size, i % size] / 2
        inverse_square *= 1.0 + excess[i // size, i % size]
    law[0] = math.exp(-dark) / math.sqrt(inverse_square)
    for n in range(1, len(law) if law[0] > 1e-290 else 0):
        total = 2 * dark * law[n - 1]
        for schmidt in range(len(excess)):
            for i in range(size):
                ratio = excess[schmidt, i] / (1.0 + excess[schmidt, i])
                memory[schmidt * size + i] = ratio * (memory[schmidt * size + i] + law[n - 1])
                total += memory[schmidt * size + i]
        law[n] = math.fabs(total) / (2 * n)
        if n > mean and (law[n] + law[n - 1]) * (1.0 + mean) < floor:
            return n + 1
    return 0


@kernel
def _pattern_counts(
    law: Floats, length: int, modes: float, shots: float
) -> tuple[float, float, float]:
    """Patterns drawn, patterns at or below those, and the terms in the recurrence for each.

    Every pattern of N photons is taken to be as likely as any other.
    """
    if length == 0:
        return shots, math.inf, 1.0
    rows = nodes = up_to_here = 0.0
    patterns = below_each = terms = 1.0
    for n in range(length):
        rows -= patterns * math.expm1(-shots * law[n] / patterns)
        up_to_here += patterns
        nodes += shots * law[n] * below_each
        if up_to_here < nodes:
            nodes, terms = up_to_here, below_each
        if patterns < 1e100:
            patterns *= (n + modes) / (n + 1)
            below_each *= (n + 2 * modes) / (n + modes)
    return rows, nodes, 1.0 / (1.0 / terms + math.exp(-modes * math.log(3.0)))

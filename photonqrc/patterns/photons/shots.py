"""Shots of single photons one by one, where a table of all patterns would be too large.

The photons that interfere are placed as Clifford and Clifford do (SODA 2018, algorithm B).
"""

from collections.abc import Iterator

import numpy as np
import scipy

from photonqrc.arrays import Complexes, Floats, Ints, Patterns
from photonqrc.compiled import kernel
from photonqrc.patterns.photons.series import flipped
from photonqrc.patterns.photons.state import Photons

_SHOTS_AT_ONCE = 2**16


def event_chances(light: Photons, fewest: int) -> tuple[Floats, Floats]:
    """For each first photon, each second one and then all dark counts, the chances of its events.

    They are (emitter, k): that it gives k, and that it and all later ones give k or more.
    """
    dark = light.dark_counts.sum()
    counts = np.arange(int(fewest + dark + 12 * np.sqrt(dark) + 30) if dark else 2)
    there = np.concatenate([light.survival, light.survival * light.second])
    chances = np.zeros((len(there) + 1, len(counts)))
    chances[:-1, 0], chances[:-1, 1] = 1 - there, there
    chances[-1] = np.exp(
        scipy.special.xlogy(counts, dark) - dark - scipy.special.gammaln(counts + 1)
    )
    reach = np.zeros((len(chances) + 1, fewest + 1))
    reach[-1, 0] = 1
    short = (np.arange(fewest + 1)[:, None] - counts).clip(0)
    for emitter in range(len(chances) - 1, -1, -1):
        reach[emitter] = reach[emitter + 1][short] @ chances[emitter]
    return chances, reach


def shot_seconds(light: Photons, fewest: int) -> float:
    """Roughly, for a pulse with at least `fewest` events."""
    good = light.survival * light.common
    doublings = max(np.log2(1 + good).sum(), min(fewest, light.sources) * light.common.mean())
    photons = max(fewest, light.survival.sum())
    placing = 2 ** min(doublings, 500) * photons + light.outputs * photons * (photons + 2)
    return float(1e-7 + 3e-8 * light.sources + 3e-9 * placing)


def shots_of(
    light: Photons, pulses: int, fewest: int, rng: np.random.Generator
) -> Iterator[Patterns]:
    """(shot, mode): the events of one circuit, less pulses that are sure to be below `fewest`."""
    chances, reach = event_chances(light, fewest)
    shots, columns = rng.binomial(pulses, min(reach[0, -1], 1)), light.with_loss_modes()[0]
    for start in range(0, max(shots, 1), _SHOTS_AT_ONCE):
        events = np.zeros((min(_SHOTS_AT_ONCE, shots - start), light.outputs), np.int16)
        _shots(columns, light.common, light.dark_counts, chances, reach, rng, events)
        yield events[:, : light.modes]


@kernel
def _shots(
    columns: Complexes,
    common: Floats,
    dark: Floats,
    chances: Floats,
    reach: Floats,
    rng: np.random.Generator,
    events: Patterns,
) -> None:
    outputs, n = columns.shape
    routes = np.zeros((n + 1, outputs))
    for j in range(outputs):
        routes[n, j] = dark[j] if j < len(dark) else 0.0
        for a in range(n):
            routes[a, j] = columns[j, a].real ** 2 + columns[j, a].imag ** 2
    good, placed = np.empty(n, np.int64), np.empty(n, np.int64)
    work, weights = np.empty((3, n), np.complex128), np.empty(max(outputs, chances.shape[1]))
    for shot in range(len(events)):
        short, interfering = reach.shape[1] - 1, 0
        for emitter in range(len(chances)):
            if chances[emitter, 0] == 1 and chances[emitter, 1] == 0:
                continue
            options = chances.shape[1] if emitter == 2 * n else 2
            for k in range(options):
                weights[k] = chances[emitter, k] * reach[emitter + 1, max(short - k, 0)]
            count = _pick(weights, options, rng.random())
            short = max(short - count, 0)
            if count and emitter < n and rng.random() < common[emitter]:
                # The algorithm needs the photons in a random order.
                place = int(rng.random() * (interfering + 1))
                good[interfering] = good[place]
                good[place] = emitter
                interfering += 1
                continue
            for _ in range(count):
                route = routes[n if emitter == 2 * n else emitter % n]
                events[shot, _pick(route, outputs, rng.random())] += 1
        for k in range(interfering):
            _minors(columns, good, placed, k, work)
            for j in range(outputs):
                amplitude = 0j
                for a in range(k + 1):
                    amplitude += columns[j, good[a]] * work[0, a]
                weights[j] = amplitude.real**2 + amplitude.imag**2
            placed[k] = _pick(weights, outputs, rng.random())
            events[shot, placed[k]] += 1


@kernel
def _pick(weights: Floats, options: int, uniform: float) -> int:
    total = 0.0
    for k in range(options):
        total += weights[k]
    left, last = uniform * total, 0
    for k in range(options):
        if weights[k] > 0:
            left, last = left - weights[k], k
            if left < 0:
                break
    return last


@kernel
def _minors(columns: Complexes, good: Ints, placed: Ints, k: int, work: Complexes) -> None:
    """work[0, a]: up to a factor, the permanent of k placed rows and k + 1 photons less a."""
    for a in range(k + 1):
        work[0, a], work[1, a] = k == 0, 0
        for row in range(k):
            work[1, a] += columns[placed[row], good[a]]
    sign = 1.0
    for step in range(1, (1 << k) // 2 + 1):
        before = sign + 0j
        for a in range(k + 1):
            work[2, a] = before
            before *= work[1, a]
        row, change = flipped(step)
        after, sign = 1 + 0j, -sign
        for a in range(k, -1, -1):
            work[0, a] += work[2, a] * after
            after *= work[1, a]
            work[1, a] += change * columns[placed[row], good[a]]

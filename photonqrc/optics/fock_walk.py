"""Counting the photons of a pure state behind a lossless interferometer, one detector at a time.

Light from A sources never fills more than A modes. For each detector, rotations of neighbouring
modes bring the mode that it looks at to the front, and it takes each photon there with a chance η.
What it leaves is again a pure state of A modes, or of one fewer once there are no more detectors
than modes. A walk follows only the counts that are dealt some weight.

A state of N photons is a vector. With t_i photons in its last i modes, the basis state has the
index Σ_{0 < i < A} C(t_i + i − 1, i), whatever N is: the combinatorial number system.
"""

from math import comb
from typing import NamedTuple

import numpy as np

from photonqrc.arrays import Complexes, Floats, Ints, Patterns
from photonqrc.compiled import kernel
from photonqrc.optics.dealing import Dealer, Weighted, deal, thinning
from photonqrc.optics.draws import Stream

ROWS_BETWEEN_MERGES = 2**15


class Route(NamedTuple):
    """An interferometer as its detectors meet it, for states of up to `most_photons`."""

    #: (detector, i − 1, entry): the rotation that changes t_i, for 0, 1, 2, … photons in turn.
    rotations: Complexes
    #: (detector, n, k): the chance that the detector takes k of n photons.
    taking: Floats
    #: (i, t): C(t + i − 1, i).
    places: Ints

    @property
    def most_photons(self) -> int:
        return int(self.taking.shape[1]) - 1


def route_of(columns: Complexes, most_photons: int) -> Route:
    """The route for (detector, source) columns of a unitary."""
    detectors, sources = columns.shape
    rotations = np.empty((detectors - 1, sources - 1, _squares(most_photons + 1)), complex)
    taking = np.empty((detectors - 1, most_photons + 1, most_photons + 1))
    rest = columns.astype(complex)
    for detector in range(detectors - 1):
        for i, top in enumerate(range(rest.shape[1] - 2, -1, -1)):
            a, b = rest[0, top : top + 2]
            norm = np.hypot(abs(a), abs(b))
            turn = (
                np.array([[a, b], [-b.conj(), a.conj()]]) / norm
                if norm
                else np.eye(2, dtype=complex)
            )
            rest[:, top : top + 2] = rest[:, top : top + 2] @ turn.conj().T
            _represent(turn, most_photons, rotations[detector, i])
        taken, rest = abs(rest[0, 0]) ** 2, rest[1:]
        if rest.shape[1] > len(rest):
            taking[detector], rest = np.eye(most_photons + 1), rest[:, 1:]
            continue
        # The front column may be all rounding error. Taken last, QR still makes it orthonormal.
        basis, triangle = np.linalg.qr(rest[:, ::-1])
        rest = (basis * np.exp(1j * np.angle(triangle.diagonal())))[:, ::-1]
        taking[detector] = thinning(most_photons, taken, abs(triangle[-1, -1]) ** 2)
    places = [
        [comb(t + i - 1, i) if i else 1 for t in range(most_photons + 2)] for i in range(sources)
    ]
    return Route(rotations, taking, np.array(places, np.int64))


def walk(
    sectors: Weighted, amplitudes: Floats, labels: Ints, route: Route, dealer: Dealer
) -> Weighted:
    """Deal each sector's weight out to patterns of counts.

    A sector's pattern is a label for each source, then N. Its state is the part with N photons of
    the product of those (source, n) `amplitudes` whose `labels` match.
    """
    detectors = len(route.taking) + 1
    totals = sectors.pattern[:, -1].astype(np.int64)
    ways = np.cumprod([1.0, *(1 + (detectors - 1) / np.arange(1, route.most_photons + 1))])
    room = dealer.most_rows(sectors.weight, np.ceil(ways[totals])).astype(np.int64)
    states = np.empty((detectors, route.places[-1, totals.max(initial=0) + 1]), complex)
    found = [Weighted.empty(0, detectors)]
    # Only sectors of the same N can give the same pattern.
    for total in np.unique(totals):
        waiting = np.flatnonzero(totals == total)
        size = min(room[waiting].sum(), max(4 * room[waiting].max(), ROWS_BETWEEN_MERGES))
        held, rows = Weighted.empty(size, detectors), 0
        for sector in waiting:
            if rows + room[sector] > len(held.weight):
                kept = held.first(rows).merged()
                rows = len(kept.weight)
                held = Weighted.empty(max(size, 2 * (rows + room[sector])), detectors)
                held.pattern[:rows], held.weight[:rows] = kept
            _prepare(states[0], sectors.pattern[sector], amplitudes, labels, route.places)
            rows = _walk(states, total, sectors.weight[sector], *route, *dealer, *held, rows)
        found.append(held.first(rows).merged().copy() if len(waiting) > 1 else held.first(rows))
    return Weighted.join(found)


@kernel
def _squares(n: int) -> int:
    """1² + … + n²: where the rotation of n photons starts."""
    return n * (n + 1) * (2 * n + 1) // 6


@kernel
def _represent(turn: Complexes, most: int, matrices: Complexes) -> None:
    """⟨n − k, k| turn |n − m, m⟩ for each n, by adding a photon (Risbo, J. Geodesy 70, 383)."""
    matrices[0] = 1
    for n in range(1, most + 1):
        for k in range(n + 1):
            for m in range(n + 1):
                total = 0j
                for out in range(2):
                    for into in range(2):
                        ways = (k if out else n - k) * (m if into else n - m)
                        if ways:
                            fewer = matrices[_squares(n - 1) + (k - out) * n + m - into]
                            total += np.sqrt(ways) / n * turn[out, into] * fewer
                matrices[_squares(n) + k * (n + 1) + m] = total


@kernel
def _next_basis_state(t: Ints) -> None:
    """Step t_1, t_2, … on to their next values in the order of indices."""
    i = 1
    while i < len(t) - 2 and t[i] == t[i + 1]:
        i += 1
    t[i] += 1
    for j in range(1, i):
        t[j] = 0


@kernel
def _prepare(
    state: Complexes, sector: Patterns, amplitudes: Floats, labels: Ints, places: Ints
) -> None:
    sources, total = len(places), sector[-1]
    t = np.zeros(sources + 1, np.int64)
    t[sources] = total
    for index in range(places[-1, total + 1]):
        amplitude = 1.0
        for source in range(sources):
            n = t[sources - source] - t[sources - source - 1]
            amplitude *= amplitudes[source, n] if labels[source, n] == sector[source] else 0.0
        state[index] = amplitude
        _next_basis_state(t)


@kernel
def _rotate(
    state: Complexes,
    modes: int,
    photons: int,
    rotations: Complexes,
    places: Ints,
    t: Ints,
    old: Complexes,
) -> None:
    """Bring the detector's mode to the front. Rotation i mixes states that differ only in t_i."""
    for i in range(1, modes):
        for j in range(len(t)):
            t[j] = 0 if j < modes else photons
        for index in range(places[modes - 1, photons + 1]):
            if t[i] == t[i - 1]:
                n, base = t[i + 1] - t[i], index - places[i, t[i]]
                filled = 0
                for m in range(n + 1):
                    old[m] = state[base + places[i, t[i] + m]]
                    filled = m + 1 if old[m] != 0 else filled
                for k in range(n + 1):
                    row, total = np.uint64(_squares(n) + k * (n + 1)), 0j
                    for m in range(filled):
                        total += rotations[i - 1, row + np.uint64(m)] * old[m]
                    state[base + places[i, t[i] + k]] = total
                if modes == 2:
                    break
            _next_basis_state(t)


@kernel
def _count_chances(
    state: Complexes, photons: int, starts: Ints, taking: Floats, chances: Floats
) -> None:
    """The chance of each count. From `starts[t]` on, all but t photons are in the front mode."""
    for k in range(photons + 1):
        chances[k] = 0.0
    for t in range(photons + 1):
        norm = 0.0
        for index in range(starts[t], starts[t + 1]):
            norm += state[index].real ** 2 + state[index].imag ** 2
        for k in range(photons - t + 1):
            chances[k] += norm * taking[photons - t, k]


@kernel
def _walk(
    states: Complexes,
    total: int,
    weight: float,
    rotations: Complexes,
    taking: Floats,
    places: Ints,
    stream: Stream,
    floor: float,
    pattern: Patterns,
    found: Floats,
    rows: int,
) -> int:
    """Depth first, from `states[0]`. Appends to `pattern` and `found`, and returns their length."""
    last, sources = len(taking), len(places)
    dealt, chances = np.empty((last + 1, total + 1)), np.empty(total + 1)
    counts, ends = np.zeros(last + 1, np.int64), np.zeros(last + 1, np.int64)
    t, old = np.zeros(sources + 1, np.int64), np.empty(total + 1, np.complex128)
    detector, photons = 0, total
    while True:
        if detector == last or photons == 0:
            for j in range(last + 1):
                pattern[rows, j] = counts[j] if j < detector else photons
            found[rows] = weight
            rows += 1
            detector -= 1
        else:
            modes, state = min(sources, last + 1 - detector), states[detector]
            _rotate(state, modes, photons, rotations[detector], places, t, old)
            _count_chances(state, photons, places[modes - 1], taking[detector], chances)
            ends[detector] = deal(chances, photons + 1, weight, stream, floor, dealt[detector])
            counts[detector] = -1
            photons += 1

        # On to the next count that holds weight, at this detector or an earlier one.
        while detector >= 0:
            counts[detector] += 1
            photons -= 1
            if counts[detector] == ends[detector]:
                photons += counts[detector]
                detector -= 1
            elif dealt[detector, counts[detector]] > 0:
                break
        if detector < 0:
            return rows
        weight = dealt[detector, counts[detector]]
        if detector + 1 < last:
            _take(states, detector, counts[detector], photons, taking, places)
        detector += 1


@kernel
def _take(
    states: Complexes, detector: int, count: int, left: int, taking: Floats, places: Ints
) -> None:
    """The state that is left once the detector has taken `count` photons, not normalised."""
    modes = len(taking) + 1 - detector
    if modes <= len(places):
        start = places[modes - 1, left]
        for index in range(start, places[modes - 1, left + 1]):
            states[detector + 1, index - start] = states[detector, index]
        return
    for t in range(left + 1):
        amplitude = np.sqrt(taking[detector, left + count - t, count])
        for index in range(places[-1, t], places[-1, t + 1]):
            states[detector + 1, index] = amplitude * states[detector, index]

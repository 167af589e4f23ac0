"""A lossless interferometer, taken apart for counting photons one detector at a time.

Light from A sources never fills more than A modes. For each detector, rotations of neighbouring
modes bring the mode that it looks at to the front, and it takes each photon there with a chance η.
What it leaves fills A modes again, or one fewer once there are no more detectors than modes.
"""

from math import comb
from typing import NamedTuple

import numpy as np

from photonqrc.arrays import Complexes, Floats, Ints
from photonqrc.compiled import kernel
from photonqrc.optics.injected.dealing import thinning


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
    rotations = np.empty((detectors - 1, sources - 1, squares(most_photons + 1)), complex)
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


@kernel
def squares(n: int) -> int:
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
                            fewer = matrices[squares(n - 1) + (k - out) * n + m - into]
                            total += np.sqrt(ways) / n * turn[out, into] * fewer
                matrices[squares(n) + k * (n + 1) + m] = total

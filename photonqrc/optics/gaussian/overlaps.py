"""Partly distinguishable light, as indistinguishable light on more channels.

The part of each beam that is in the common internal mode interferes as usual. The rest is alone in
an internal mode of its own, so its photons fall on the detectors independently, in proportion to
the power. One more channel for each beam therefore holds all that is needed of it.
"""

from dataclasses import replace

import numpy as np

from photonqrc.arrays import Complexes, Floats
from photonqrc.compiled import kernel
from photonqrc.optics.gaussian.state import Light


def resolved(light: Light) -> Light:
    """The modes' common light, then each beam's own, with no ceiling."""
    if light.common is None:
        return light
    own = np.sqrt((1 - light.common) * _power(light).sum(axis=2))
    parts = [light.transfer * np.sqrt(light.common), own[:, :, None] * np.eye(light.beams)]
    dark_counts = np.append(light.dark_counts, np.zeros(light.beams))
    return replace(
        light, transfer=np.hstack(parts), dark_counts=dark_counts, ceiling=None, common=None
    )


def own_routes(light: Light) -> Floats:
    """(1 or circuit, beam, mode): where a photon of a beam's own channel is detected."""
    power = _power(light)
    total = power.sum(axis=2, keepdims=True)
    return power / np.where(total > 0, total, 1)


def unsqueezed_vacuum_chances(light: Light) -> Floats:
    """Of one circuit: the chance that nothing clicks in each set of modes, indexed by its bits.

    The beams' amplitudes a are Gaussian, of mean α and variances N. A set gets the intensity
    a† M a, where M sums T† T over its modes, times the overlaps of the beams' internal modes. The
    mean of exp(−a† M a) is exp(−α† M (I + N M)⁻¹ α) / det(I + N M).
    """
    assert light.common is not None
    zero = np.zeros(light.squeezing.shape[::2])
    photons, alpha = (
        light.by_beam(zero if each is None else each)[0]
        for each in (light.thermal, light.displacement)
    )
    overlap = np.sqrt(np.outer(light.common, light.common))
    np.fill_diagonal(overlap, 1)
    transfer = light.transfer[0]
    by_mode = transfer.conj()[:, :, None] * transfer[:, None, :] * overlap
    columns = np.column_stack([np.diag(np.sqrt(photons))[:, photons > 0], alpha])
    bordered = (columns.conj().T @ by_mode @ columns).astype(complex)
    bordered[:, -1, -1] += light.dark_counts
    return _eliminated(bordered)


@kernel
def _eliminated(bordered: Complexes) -> Floats:
    """For each sum of these matrices: the pivots give the determinant, and leave the exponent."""
    modes, size, _ = bordered.shape
    chance, total = np.empty(1 << modes), np.empty((size, size), np.complex128)
    # Row j holds the sum over a set's modes from j on. Each set changes only the first few.
    sums = np.zeros((modes + 1, size, size), np.complex128)
    chance[0] = 1.0
    for subset in range(1, len(chance)):
        lowest = 0
        while not subset >> lowest & 1:
            lowest += 1
        for a in range(size):
            for b in range(a, size):
                total[a, b] = sums[lowest + 1, a, b] + bordered[lowest, a, b]
                for mode in range(lowest + 1):
                    sums[mode, a, b] = total[a, b]
        determinant = 1.0
        for k in range(size - 1):
            pivot = 1 + total[k, k].real
            determinant *= pivot
            for a in range(k + 1, size):
                factor = total[k, a].conjugate() * (1 / pivot)
                for b in range(a, size):
                    total[a, b] -= factor * total[k, b]
        chance[subset] = np.exp(-total[-1, -1].real) / determinant
    return chance


def _power(light: Light) -> Floats:
    power: Floats = light.transfer.real**2 + light.transfer.imag**2
    return power.swapaxes(1, 2)

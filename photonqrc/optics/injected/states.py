"""Single-mode states that can be injected into a chip, each set by its kind and mean photon number.

Coherent states and cats have a real amplitude α ≥ 0, and cats are even: |α⟩ + |−α⟩. Arguments
broadcast against each other.
"""

from math import comb, prod

import numpy as np
from numpy.typing import ArrayLike

from photonqrc.arrays import Floats
from photonqrc.errors import InputError

#: The codes of `spec.circuits.STATE_KINDS`.
VACUUM, FOCK, COHERENT, CAT, THERMAL = range(5)


def check_states(kind: ArrayLike, photons: ArrayLike) -> None:
    """Refuse a kind that does not exist, or a mean photon number that its kind cannot have."""
    kinds, means = np.broadcast_arrays(kind, np.asarray(photons, float))
    if (unknown := (kinds < VACUUM) | (kinds > THERMAL)).any():
        raise InputError(
            f"State kind {kinds[unknown][0]} is unknown. The codes are 0 to {THERMAL}."
        )
    faults = {
        "a mean photon number must be finite and at least 0": ~(np.isfinite(means) & (means >= 0)),
        "a Fock state needs a whole number": (kinds == FOCK) & (means != np.round(means)),
        "vacuum has none. Give 0, or another kind": (kinds == VACUUM) & (means != 0),
    }
    for cause, wrong in faults.items():
        if wrong.any():
            raise InputError(f"An injected state has {means[wrong][0]:g} photons, but {cause}.")


def cat_amplitude(photons: ArrayLike) -> Floats:
    """The α of the even cat with this mean photon number, which is α² tanh α²."""
    mean = np.asarray(photons, float)
    intensity = np.maximum(mean, np.sqrt(mean))
    # Newton's method. The start is within 17%, so six steps reach rounding.
    for _ in range(6):
        tanh = np.tanh(intensity)
        slope = tanh + intensity * (1 - tanh**2)
        intensity = intensity - (intensity * tanh - mean) / np.where(slope > 0, slope, 1)
    amplitude: Floats = np.sqrt(intensity)
    return amplitude


def normal_moments(kind: ArrayLike, photons: ArrayLike, highest: int) -> Floats:
    """(…, p, q): ⟨a†^p a^q⟩ for p and q up to `highest`.

    Fock: δ_pq n! / (n − p)!. Thermal: δ_pq p! n^p. Coherent: α^(p + q). Cat: the same where p and q
    are both even, tanh α² times that where both are odd, and otherwise 0.
    """
    check_states(kind, photons)
    kinds, means = (a[..., None] for a in np.broadcast_arrays(kind, np.asarray(photons, float)))
    power = np.arange(highest + 1)

    steps = np.where(kinds == FOCK, np.maximum(means - power + 1, 0), means * power)
    diagonal = np.cumprod(np.where(power > 0, steps, 1.0), axis=-1)

    amplitude = np.where(kinds == CAT, cat_amplitude(means), np.sqrt(means))
    powers = amplitude**power
    left = powers * np.where((kinds == CAT) & (power % 2 == 1), np.tanh(amplitude**2), 1.0)
    same_parity = (power[:, None] - power) % 2 == 0
    kinds = kinds[..., None]
    waves = left[..., :, None] * powers[..., None, :] * (same_parity | (kinds == COHERENT))
    has_phase = (kinds == COHERENT) | (kinds == CAT)
    return np.where(has_phase, waves, diagonal[..., None] * np.eye(highest + 1))


def quadrature_moment(kind: ArrayLike, photons: ArrayLike, power: int, hbar: float = 2.0) -> Floats:
    """⟨x̂^power⟩ for x̂ = √(ħ/2) (a + a†). The default ħ = 2 gives vacuum a variance of 1.

    In normal order, (a + a†)^k = Σ_j C(k, 2j) (2j − 1)!! :(a + a†)^(k − 2j):.
    """
    moments = normal_moments(kind, photons, power)
    weights = np.zeros((power + 1, power + 1))
    for contracted in range(0, power + 1, 2):
        left = power - contracted
        pairings = comb(power, contracted) * prod(range(1, contracted, 2))
        for p in range(left + 1):
            weights[p, left - p] = pairings * comb(left, p)
    total: Floats = (hbar / 2) ** (power / 2) * (moments * weights).sum(axis=(-2, -1))
    return total

"""Chips to test on, and their features by routes that share no code with the product."""

from itertools import combinations, product

import mpmath
import numpy as np
from scipy.stats import unitary_group
from thewalrus import symplectic

from photonqrc.spec.profile import load_profile


def chip(modes, **settings):
    return load_profile({"driver": "simulator", "modes": modes, **settings})


def random_loss(modes, rng):
    return {side: rng.uniform(0.4, 0.95, modes).tolist() for side in ("input", "output")}


def haar(size, rng):
    return unitary_group.rvs(size, random_state=rng) if size > 1 else np.eye(1, dtype=complex)


def mode_sets(modes, order=None):
    return [s for k in range(1, (order or modes) + 1) for s in combinations(range(modes), k)]


def features_of(chances, ceiling=np.inf):
    """From a table of probabilities with an axis for each mode."""
    counts = np.minimum(np.indices(chances.shape).reshape(chances.ndim, -1).T, ceiling)
    return np.array([chances.ravel() @ counts[:, s].prod(axis=1) for s in mode_sets(chances.ndim)])


def walrus_covariance(profile, r, unitary):
    """One Schmidt mode at the detectors, built gate by gate."""
    modes = profile.modes
    gates = np.eye(2 * modes)
    for source, amount in enumerate(r):
        if profile.paired:
            gate, on = symplectic.two_mode_squeezing(amount, 0), [source, source + len(r)]
        else:
            gate, on = symplectic.squeezing(amount, 0), [source]
        gates = symplectic.expand(gate, on, modes) @ gates

    def lose(covariance, transmission):
        for mode, share in enumerate(np.full(modes, transmission)):
            covariance = symplectic.loss(np.zeros(2 * modes), covariance, share, mode)[1]
        return covariance

    mixer = symplectic.interferometer(np.kron(np.eye(modes // len(r)), unitary))
    mixed = mixer @ lose(gates @ gates.T, profile.transmission.input) @ mixer.T
    return lose(mixed, profile.transmission.output)


def precise_feature(profile, r, unitary, modes):
    """⟨Π min(n_j, c_j)⟩ or ⟨Π n_j⟩ from the generating function, in 250 digits.

    Each detector's response f(n) is written as Σ weight · zⁿ over a few points z.
    """
    with mpmath.workdps(250):
        ceilings = np.full(profile.modes, profile.detectors.ceiling or 0)
        dark = np.full(profile.modes, profile.detectors.dark_counts)
        lights = [_excess(profile, each, unitary, modes) for each in _schmidt_modes(profile, r)]
        total = 0
        for choice in product(*(_response_points(int(ceilings[j])) for j in modes)):
            term = mpmath.fprod(
                weight * mpmath.exp(dark[j] * (z - 1))
                for j, (z, weight) in zip(modes, choice, strict=True)
            )
            gaps = mpmath.diag([1 - z for z, _ in choice] * 2)
            for excess in lights:
                term /= mpmath.sqrt(mpmath.det(mpmath.eye(len(gaps)) + gaps * excess))
            total += term
        return float(total.real)


def _response_points(ceiling):
    tiny = mpmath.mpf("1e-15")
    if ceiling == 0:
        return [(1 + tiny, 1 / tiny), (mpmath.mpf(1), -1 / tiny)]
    circle = [tiny * root for root in mpmath.unitroots(ceiling)]
    below = [(z, -sum((ceiling - n) / z**n for n in range(ceiling)) / ceiling) for z in circle]
    return [(mpmath.mpf(1), ceiling), *below]


def _schmidt_modes(profile, r):
    """K = (1 + q²)² / (1 + q⁴) is a quadratic in q²."""
    (schmidt_number,) = profile.sources.schmidt_number
    if schmidt_number == 1:
        return [r]
    return [r, r * np.sqrt(np.roots([schmidt_number - 1, -2, schmidt_number - 1]).real.min())]


def _excess(profile, r, unitary, modes):
    """[[⟨a†a⟩, ⟨a†a†⟩], [⟨aa⟩, ⟨a†a⟩*]] on `modes`."""
    size, loss = profile.modes, profile.transmission
    full = np.kron(np.eye(size // len(r)), unitary)
    transfer = np.sqrt(loss.output)[:, None] * full * np.sqrt(loss.input)
    rows = mpmath.matrix(transfer[list(modes)].tolist())
    photons, pairs = mpmath.zeros(size), mpmath.zeros(size)
    for mode in range(size):
        amount = mpmath.mpf(r[mode % len(r)])
        photons[mode, mode] = mpmath.sinh(amount) ** 2
        pairs[mode, (mode + len(r)) % size] = mpmath.sinh(2 * amount) / 2
    photons, pairs = rows.conjugate() * photons * rows.T, rows * pairs * rows.T
    blocks = [[photons, pairs.conjugate()], [pairs, photons.conjugate()]]
    return mpmath.matrix(np.block([[np.array(b.tolist()) for b in row] for row in blocks]).tolist())

"""Exact features. A peer is timed on a few of the inputs, and its answers check ours."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import photonqrc as qrc
from benchmarks.harness import Row, best_time, workload
from photonqrc.counts.features import feature_modes
from photonqrc.optics.injected.states import CAT, COHERENT, FOCK, cat_amplitude

MAX_R = 0.3
ENCODING = {"kind": "squeezing", "max_r": MAX_R, "range": [0, 1]}


def _transfer(profile: dict[str, Any], unitary: Any) -> Any:
    loss = profile["transmission"]
    return np.sqrt(loss["output"])[:, None] * unitary * np.sqrt(loss["input"])


def _correlations(transfer: Any, r: Any) -> tuple[Any, Any]:
    """⟨a†a⟩ and ⟨aa⟩."""
    photons = (transfer.conj() * np.sinh(r) ** 2) @ transfer.T
    return photons, (transfer * np.sinh(r) * np.cosh(r)) @ transfer.T


def _row(
    work: str,
    peer_name: str,
    peer: Callable[[], Any],
    ours: Callable[[], Any],
    target: float,
    tolerance: float,
) -> Row:
    """`peer` and `ours` give (input, feature); the peer's inputs are the first of ours."""
    expected, found = np.array(peer()), np.asarray(ours())
    np.testing.assert_allclose(found[: len(expected)], expected, rtol=tolerance)
    seconds = best_time(peer, 2) / len(expected), best_time(ours, 3) / len(found)
    return Row(work, peer_name, *seconds, target)


def all_features(modes: int, inputs: int, peer_inputs: int, target: float) -> Row:
    from piquasso import NumpyConnector

    profile, unitary, x = workload(modes, inputs, lossy=True)
    reservoir = qrc.Reservoir(profile, unitary=unitary, encoding=ENCODING)
    transfer, hafnian = _transfer(profile, unitary), NumpyConnector().hafnian
    chosen = [np.tile(np.isin(range(modes), s), 2).astype(int) for s in feature_modes(modes, modes)]

    def by_hafnians(r: Any) -> list[float]:
        photons, pairs = _correlations(transfer, r)
        matrix = np.block([[pairs.conj(), photons], [photons.T, pairs]])
        return [hafnian(matrix, rows).real for rows in chosen]

    return _row(
        f"All exact features, lossy, {modes} modes",
        "Piquasso hafnian",
        lambda: [by_hafnians(r) for r in MAX_R * x[:peer_inputs]],
        lambda: reservoir.exact(x, modes),
        target,
        tolerance=1e-6,
    )


def second_order(modes: int = 400) -> Row:
    from thewalrus.quantum import photon_number_covmat, photon_number_mean_vector

    profile, unitary, x = workload(modes, 100, lossy=True)
    reservoir = qrc.Reservoir(profile, unitary=unitary, encoding=ENCODING)
    transfer = _transfer(profile, unitary)

    def by_covariance(r: Any) -> Any:
        photons, pairs = _correlations(transfer, r)
        plus, minus = photons + pairs, photons - pairs
        covariance = np.eye(2 * modes) + 2 * np.block(
            [[plus.real, plus.imag], [plus.imag.T, minus.real]]
        )
        mean = photon_number_mean_vector(np.zeros(2 * modes), covariance)
        second = photon_number_covmat(np.zeros(2 * modes), covariance) + np.outer(mean, mean)
        return np.concatenate([mean, second[np.triu_indices(modes, 1)]])

    return _row(
        f"Exact features to order 2, {modes} modes",
        "The Walrus photon_number_covmat",
        lambda: [by_covariance(MAX_R * x[0])],
        lambda: reservoir.exact(x, 2),
        target=70,
        tolerance=1e-9,
    )


def injected_states(modes: int = 5, cutoff: int = 13) -> Row:
    import piquasso as pq

    profile, unitary, x = workload(modes, 1000, lossy=False)
    kinds = np.tile([FOCK, CAT, COHERENT], (len(x), 1))
    # Weak enough that the peer's cutoff leaves it four digits.
    photons = np.column_stack([np.ones(len(x)), 0.1 + 0.2 * x[:, 1:3]])
    reservoir = qrc.Reservoir(profile, unitary=unitary, encoding={"kind": "states"})
    states = np.stack([kinds, photons], axis=2).reshape(len(x), -1)

    def by_simulation(cat: float, coherent: float) -> list[float]:
        n = np.arange(cutoff)
        root_factorial = np.sqrt(np.cumprod(np.maximum(n, 1.0)))
        even = (n % 2 == 0) * cat_amplitude(cat) ** n / root_factorial
        amplitudes = np.outer(even, np.sqrt(coherent) ** n / root_factorial)
        amplitudes /= np.linalg.norm(amplitudes)
        terms = {
            (1, j, k, 0, 0): amplitudes[j, k]
            for j in range(0, cutoff, 2)
            for k in range(cutoff - 1 - j)
        }
        steps = [pq.FockStateVector(terms), pq.Interferometer(unitary)]
        simulator = pq.PureFockSimulator(d=modes, config=pq.Config(cutoff=cutoff))
        chances = simulator.execute(pq.Program(steps)).state.fock_probabilities_map
        patterns, weights = np.array(list(chances)), np.array(list(chances.values()))
        return [weights @ patterns[:, s].prod(axis=1) for s in feature_modes(modes, modes)]

    return _row(
        "31 exact features of three non-Gaussian inputs",
        "Piquasso PureFockSimulator",
        lambda: [by_simulation(*photons[0, 1:])],
        lambda: reservoir.exact(states),
        target=2000,
        tolerance=1e-3,
    )


ROWS: dict[int, Callable[[], Row]] = {
    1: partial(all_features, 5, inputs=1000, peer_inputs=200, target=150),
    2: partial(all_features, 8, inputs=1000, peer_inputs=20, target=300),
    3: partial(all_features, 12, inputs=500, peer_inputs=1, target=300),
    4: second_order,
    13: injected_states,
}

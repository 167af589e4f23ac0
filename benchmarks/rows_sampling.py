"""Sampling. A peer is timed on one input, and both sides' means are checked against exact ones."""

import time
from collections.abc import Callable
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np

import photonqrc as qrc
from benchmarks.harness import Row, best_time, workload

SHOTS = 100_000
CLICK = {"detectors": {"kind": "click"}}

#: A profile, a unitary and inputs on [0, 1].
Setting = tuple[dict[str, Any], Any, Any]
#: Takes the covariance matrix (x then p, vacuum 1) and a number of shots; gives each mode's mean.
Peer = Callable[[Any, int], Any]


def _covariance(profile: dict[str, Any], unitary: Any, r: Any) -> Any:
    from thewalrus import symplectic

    modes, loss = profile["modes"], profile.get("transmission", {})
    transfer = np.kron(np.eye(modes // len(r)), unitary)
    transfer = transfer * np.sqrt(np.outer(loss.get("output", 1), loss.get("input", 1)))
    swap = np.roll(np.eye(modes), len(r), axis=0)
    r = np.resize(r, modes)
    photons, pairs = np.diag(np.cosh(2 * r) - 1), swap * np.sinh(2 * r)
    excess = np.block([[photons + pairs, 0 * swap], [0 * swap, photons - pairs]])
    real_map = symplectic.interferometer(transfer)
    return np.eye(2 * modes) + real_map @ excess @ real_map.T


def _from_table(patterns: Any, chances: Any, shots: int) -> Any:
    chances = np.maximum(np.ravel(chances).real, 0)
    return np.random.default_rng(1).multinomial(shots, chances / chances.sum()) @ patterns / shots


def walrus_numbers(covariance: Any, shots: int) -> Any:
    from thewalrus.quantum import probabilities

    chances = probabilities(np.zeros(len(covariance)), covariance, 8)
    drawn = np.random.default_rng(1).multinomial(shots, chances.ravel() / chances.sum())
    seen = np.flatnonzero(drawn)
    return np.array(np.unravel_index(seen, chances.shape)) @ drawn[seen] / shots


def walrus_clicks(covariance: Any, shots: int) -> Any:
    from thewalrus import threshold_detection_prob

    patterns = np.array(list(product((0, 1), repeat=len(covariance) // 2)))
    state = np.zeros(len(covariance)), covariance
    return _from_table(patterns, [threshold_detection_prob(*state, p) for p in patterns], shots)


def _piquasso(covariance: Any, steps: list[Any], shots: int, **config: Any) -> Any:
    import piquasso as pq

    modes = len(covariance) // 2
    interleaved = np.arange(2 * modes).reshape(2, modes).T.ravel()
    start = [pq.Vacuum(), pq.Covariance(covariance[np.ix_(interleaved, interleaved)])]
    simulator = pq.GaussianSimulator(d=modes, config=pq.Config(seed_sequence=1, **config))
    return simulator.execute(pq.Program(start + steps), shots=shots)


def piquasso_table(covariance: Any, shots: int) -> Any:
    chances = _piquasso(covariance, [], 1, cutoff=9).state.fock_probabilities_map
    return _from_table(np.array(list(chances)), list(chances.values()), shots)


def piquasso_numbers(cutoff: int, covariance: Any, shots: int) -> Any:
    from piquasso import ParticleNumberMeasurement

    result = _piquasso(covariance, [ParticleNumberMeasurement()], shots, measurement_cutoff=cutoff)
    return np.mean(result.samples, axis=0)


def piquasso_clicks(covariance: Any, shots: int) -> Any:
    from piquasso import ThresholdMeasurement

    config = {"use_torontonian": True, "cache_size": 10**6}
    return np.mean(_piquasso(covariance, [ThresholdMeasurement()], shots, **config).samples, axis=0)


def _row(
    work: str,
    setting: Setting,
    max_r: float,
    peer_name: str,
    peer: Peer,
    target: float,
    peer_shots: int = SHOTS,
    shots: int = SHOTS,
) -> Row:
    """Seconds for `SHOTS` shots of one input. Sides that draw shot by shot may be scaled up."""
    profile, unitary, x = setting
    encoding = {"kind": "squeezing", "max_r": max_r, "range": [0, 1]}
    reservoir = qrc.Reservoir(profile, unitary=unitary, seed=1, encoding=encoding)
    exact, found = reservoir.exact(x, 2).values, qrc.estimate(reservoir.sample(x, shots), 2)
    z = ((found["mean"] - exact) / found["stderr"]).values
    np.testing.assert_array_less([np.abs(z).max(), np.sqrt((z**2).mean())], [6, 1.3])
    ours = best_time(lambda: reservoir.sample(x, shots), 3) / len(x) * SHOTS / shots

    # The peer gets the input of median brightness.
    typical = np.argsort(exact[:, : profile["modes"]].sum(axis=1))[len(x) // 2]
    covariance = _covariance(profile, unitary, max_r * x[typical])
    peer(covariance, 100)
    start = time.process_time()
    photons = peer(covariance, peer_shots).sum()
    seconds = time.process_time() - start
    np.testing.assert_allclose(photons, exact[typical, : profile["modes"]].sum(), rtol=0.15)
    if seconds < 1:
        seconds = best_time(lambda: peer(covariance, peer_shots), 3)
    if peer_shots < SHOTS:
        peer_name += f", scaled from {peer_shots:,} shots"
    return Row(work, peer_name, seconds * SHOTS / peer_shots, ours, target)


def lossless() -> Row:
    peer_name = "The Walrus `probabilities` (cutoff 8), multinomial"
    setting = workload(5, 1000, lossy=False)
    return _row("1e5 shots, lossless, 5 modes", setting, 0.3, peer_name, walrus_numbers, 30)


@cache
def lossy() -> Row:
    peer_name = "Piquasso `fock_probabilities` (cutoff 9), multinomial"
    setting = workload(5, 1000, lossy=True)
    return _row("1e5 shots, lossy, 5 modes", setting, 0.3, peer_name, piquasso_table, 400)


def x8_setting() -> Setting:
    """For max_r = 1."""
    _, unitary, _ = workload(4, 1, lossy=False)
    transmission = np.random.default_rng(8).uniform(0.15, 0.3, 8).tolist()
    profile = {
        "driver": "simulator",
        "modes": 8,
        "sources": {"kind": "two-mode"},
        "transmission": {"output": transmission},
    }
    return profile, unitary, np.ones((20, 4))


def x8() -> Row:
    peer = "Piquasso `ParticleNumberMeasurement` (cutoff 14)", partial(piquasso_numbers, 14)
    work = "1e5 shots of X8: r = 1, transmission 0.15 to 0.3"
    return _row(work, x8_setting(), 1.0, *peer, 300, peer_shots=5000)


def clicks(modes: int, inputs: int, peer_name: str, peer: Peer) -> Row:
    profile, unitary, x = workload(modes, inputs, lossy=True)
    work = f"1e5 click shots, lossy, {modes} modes"
    return _row(work, (profile | CLICK, unitary, x), 0.3, peer_name, peer, 200)


def many_modes_setting(modes: int) -> Setting:
    """For max_r = 0.5."""
    profile, unitary, x = workload(modes, 3, lossy=False)
    return profile | {"transmission": {"output": 0.5}}, unitary, 0.6 + 0.4 * x


def many_modes(modes: int, shots: int, peer_shots: int, target: float) -> Row:
    peer = "Piquasso `ParticleNumberMeasurement` (cutoff 10)", partial(piquasso_numbers, 10)
    work = f"1e5 shots, r on [0.3, 0.5], transmission 0.5, {modes} modes"
    if shots < SHOTS:
        work += f", scaled from {shots:,}"
    return _row(work, many_modes_setting(modes), 0.5, *peer, target, peer_shots, shots)


def classical() -> list[Row]:
    """Against our own squeezed light of the same brightness, which is quickest without loss."""
    profile, unitary, x = workload(32, 20, lossy=False)
    photons = x / x.sum(axis=1, keepdims=True)

    def seconds(squeezing: Any = 0 * x, **light: Any) -> float:
        circuits = qrc.Circuits(squeezing, unitary, **light)
        found = qrc.estimate(qrc.sample(profile, circuits, 10_000, seed=1), 1)
        assert abs((found["mean"] - qrc.exact(profile, circuits, 1)) / found["stderr"]).max() < 5
        return best_time(lambda: qrc.sample(profile, circuits, 10_000, seed=1)) / len(x)

    squeezed = seconds(np.arcsinh(np.sqrt(photons)))
    ours = {"coherent": seconds(displacement=np.sqrt(photons)), "thermal": seconds(thermal=photons)}
    work = "1e4 shots of {} light, 32 modes, one photon in all"
    return [Row(work.format(k), "Our squeezed light", squeezed, t, 1) for k, t in ours.items()]


ROWS: dict[int, Callable[[], Row | list[Row]]] = {
    5: lossless,
    6: lossy,
    7: x8,
    8: partial(clicks, 8, 1000, "The Walrus `threshold_detection_prob` table", walrus_clicks),
    9: partial(clicks, 16, 50, "Piquasso `ThresholdMeasurement`, torontonian", piquasso_clicks),
    10: partial(many_modes, 16, SHOTS, 3000, 50),
    11: partial(many_modes, 32, SHOTS, 2000, 30),
    12: partial(many_modes, 64, 20_000, 1000, 10),
    28: classical,
}

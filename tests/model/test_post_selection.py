"""Pattern probabilities and post-selection of Gaussian light and injected states."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import kstest, nbinom, poisson, unitary_group
from thewalrus.quantum import probabilities
from thewalrus.symplectic import interferometer, squeezing

import photonqrc as qrc
from photonqrc.counts.post_selection import Total
from photonqrc.errors import LimitError
from photonqrc.model.exact import ANY, exact_features, exact_yield, pattern_probabilities
from photonqrc.model.sampling import check_cost, sample_counts, sampling_cost
from tests.model.test_single_photons import assert_shots_follow, moments

U = unitary_group.rvs(3, random_state=7)
SQUEEZED = qrc.Circuits([0.3, -0.2, 0.1], unitary=U)
DISPLACED = qrc.Circuits([0.2, 0.2j, 0], U, displacement=[0.3, 0, 0.2j], thermal=[0, 0.03, 0])
INJECTED = qrc.Circuits(np.zeros(3), U, state_kind=[1, 3, 0], state_photons=[2, 0.3, 0])
PHOTONS = qrc.Circuits(np.zeros(3), U)


def chip(**tables):
    return qrc.load_profile({"driver": "simulator", "modes": 3, **tables})


def test_gaussian_patterns_against_the_walrus():
    r, alpha, eta = (
        np.array([0.5, 0.2, 0.3]),
        np.array([0.3, 0.1j, -0.2]),
        np.array([0.9, 0.5, 0.7]),
    )
    passive = np.sqrt(np.tile(eta, 2))[:, None] * interferometer(U)
    squeeze = passive @ squeezing(r)
    covariance = squeeze @ squeeze.T + np.diag(1 - np.tile(eta, 2))
    theirs = probabilities(passive @ np.r_[2 * alpha.real, 2 * alpha.imag], covariance, 3)
    patterns = list(product(range(3), repeat=3))
    circuits = qrc.Circuits(r, U, displacement=alpha)
    ours = qrc.probabilities(chip(transmission={"output": eta}), circuits, patterns)
    np.testing.assert_allclose(ours[0], theirs.ravel(), rtol=1e-9)


def test_a_laser_is_poissonian_above_the_threshold():
    device = chip(detectors={"min_photons": 2, "dark_counts": [0.1, 0, 0]})
    laser = qrc.Circuits(np.zeros(3), np.eye(3), displacement=[0.5, 0, 0])
    assert exact_yield(device, laser) == pytest.approx(poisson.sf(1, 0.35))
    mean = 0.35 * poisson.sf(0, 0.35) / poisson.sf(1, 0.35)
    assert qrc.exact(device, laser).values[0, 0] == pytest.approx(mean)


@pytest.mark.parametrize(
    ("circuits", "sources", "detectors"),
    [
        (SQUEEZED, {"schmidt_number": 1.3}, {"kind": "click", "dark_counts": 0.02}),
        (DISPLACED, {"visibility": [0.8, 0.6, 1]}, {"saturation": [2, 3, 1]}),
        (DISPLACED, {}, {"pixels": [3, 1, 2], "dark_counts": 0.05}),
        (INJECTED, {}, {"saturation": 3, "dark_counts": 0.01}),
        (INJECTED, {}, {"pixels": 2}),
        (PHOTONS, {"kind": "single-photon", "visibility": 0.7}, {}),
        (PHOTONS, {"kind": "single-photon"}, {"pixels": 2, "dark_counts": 0.1}),
    ],
)
def test_every_condition_agrees_with_the_whole_distribution(circuits, sources, detectors):
    loss = {"input": 0.9, "output": [0.9, 0.6, 0.8]}
    every = chip(sources=sources, transmission=loss, detectors=detectors)
    device = chip(sources=sources, transmission=loss, detectors=detectors | {"min_photons": 2})
    patterns = np.array(list(product(range(4), repeat=3)), np.int16)
    chances, whole = pattern_probabilities(every, circuits, patterns)[0], qrc.exact(every, circuits)
    names = whole.feature.values
    assert chances.sum() == pytest.approx(1, abs=1e-12)
    np.testing.assert_allclose(moments(patterns, chances, names), whole[0], rtol=1e-6, atol=1e-12)
    views = (
        [],
        [Total((0, 1, 2), 1, 3)],
        [Total((0, 2), 1, None)],
        [Total((1,), 0, 1), Total((0, 1), 1, 2)],
    )
    for (profile, fewest), view in product([(every, 0), (device, 2)], views):
        kept = chances * (patterns.sum(axis=1) >= fewest)
        for condition in view:
            kept = kept * ~condition.missed(patterns)
        assert exact_yield(profile, circuits, view) == pytest.approx(kept.sum())
        kept /= kept.sum()
        found = exact_features(profile, circuits, 3, view)[0]
        np.testing.assert_allclose(found, moments(patterns, kept, names), rtol=1e-6, atol=1e-10)
        asked = np.vstack([patterns, [[1, ANY, 0]]])
        expected = [*kept, kept.reshape(4, 4, 4)[1, :, 0].sum()]
        np.testing.assert_allclose(
            pattern_probabilities(profile, circuits, asked, view)[0], expected, atol=1e-10
        )
    kept = pattern_probabilities(device, circuits, patterns)[0]
    assert_shots_follow(qrc.sample(device, circuits, 50_000, seed=1), patterns, kept)


@pytest.mark.parametrize("detectors", [{}, {"afterpulsing": 1e-12}])
def test_pulses_are_negative_binomial(detectors):
    device = chip(
        sources={"kind": "single-photon"},
        transmission={"input": 0.5},
        detectors=detectors | {"min_photons": 3},
    )
    counts = sample_counts(device, qrc.Batch.of(PHOTONS[np.zeros(600, int)], 5, seed=1))
    assert (counts.block_shots == 5).all()
    failed, spread = counts.block_pulses - 5, np.random.default_rng(0).random(600)
    ranks = nbinom.cdf(failed, 5, 1 / 8) - spread * nbinom.pmf(failed, 5, 1 / 8)
    assert kstest(ranks, "uniform").pvalue > 1e-3


def test_a_block_does_not_depend_on_its_batch():
    device = chip(detectors={"min_photons": 2})
    batch = qrc.Batch.of(qrc.Circuits(np.outer([0.01, 0.3, 0.1], [1, 1, 0]), U), 200, seed=4)
    whole, last = (
        sample_counts(device, batch).with_blocks(np.array([2])),
        sample_counts(device, batch[2:]),
    )
    assert whole.block_pulses == last.block_pulses
    np.testing.assert_array_equal(whole.multiplicity, last.multiplicity)
    assert check_cost(device, batch.circuits, 200) >= 1000
    assert sampling_cost(device, batch.circuits, 200).rows <= 200


def test_a_dark_input_is_refused_before_any_shot():
    device = chip(detectors={"min_photons": 2})
    circuits = qrc.Circuits(np.outer([0.3, 0.2, 0, 0.1, 0.4, 0.5, 0.2], [1, 1, 0]), U)
    with pytest.raises(LimitError, match="enough light"):
        check_cost(device, circuits, 10)
    with pytest.raises(LimitError, match="input 2"):
        qrc.exact(device, circuits)


@pytest.mark.parametrize(("kind", "fewest"), [("single-mode", 2), ("single-photon", 3)])
def test_error_bars_are_those_of_the_kept_shots(kind, fewest):
    sources, detectors = {"kind": kind, "ports": [0, 1, 3]}, {"min_photons": fewest}
    device = chip(modes=4, sources=sources, transmission={"input": 0.2}, detectors=detectors)
    X = np.random.default_rng(0).random((300, 2))
    reservoir = qrc.Reservoir(device, encoding="phase", seed=1).fit(X)
    found = qrc.estimate(reservoir.sample(X, shots=5000), max_order=1)
    misfit = (found["mean"] - reservoir.exact(X, 1)) / found["stderr"]
    assert (misfit**2).mean().item() == pytest.approx(1, abs=0.15)

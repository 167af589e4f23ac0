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
from photonqrc.model import kept_shots
from photonqrc.model.chip import light_of
from photonqrc.model.exact import ANY, exact_features, exact_yield, pattern_probabilities
from photonqrc.model.sampling import check_cost, sample_counts, sampling_cost
from photonqrc.optics.detectors import in_time
from photonqrc.optics.gaussian.samplers.click_tree import sample_click_tree
from photonqrc.optics.gaussian.samplers.forecast import SAMPLERS, forecast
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


def behind_dead_time(device, circuits, fewest):
    """Exact kept patterns, and the yield, of click detectors that are blind for one pulse."""
    patterns = np.array(list(product(range(2), repeat=3)))
    arriving = qrc.probabilities(device, circuits, patterns).values[0]
    step = np.zeros((8, 8))
    for before, now in product(range(8), repeat=2):
        step[before, now & ~before] += arriving[now]
    kept = np.linalg.matrix_power(step, 500)[0] * (patterns.sum(axis=1) >= fewest)
    return patterns, kept / kept.sum(), kept.sum()


@pytest.mark.parametrize(("transmission", "fewest"), [(0.5, 2), (0.2, 2), (0.9, 1), (0.01, 2)])
def test_dead_time_under_a_post_selection_is_the_markov_chain(transmission, fewest):
    light = {"sources": {"kind": "single-photon"}, "transmission": {"input": transmission}}
    click = {"kind": "click"}
    patterns, kept, share = behind_dead_time(chip(**light, detectors=click), PHOTONS, fewest)
    device = chip(**light, detectors=click | {"dead_pulses": 1, "min_photons": fewest})
    counts = qrc.sample(device, PHOTONS, 100_000, seed=1)
    assert counts.block_ordered.all() and (counts.multiplicity == 1).all()
    assert 100_000 / counts.block_pulses.sum() == pytest.approx(share, rel=0.012)
    found = (counts.pattern[:, None] == patterns).all(axis=2).mean(axis=0)
    assert (abs(found - kept) <= 4 * np.sqrt(kept / 100_000)).all()


def test_skipped_pulses_change_nothing_for_long_dead_times_and_pixels():
    """A trace of afterpulsing makes the detectors see every pulse."""
    detectors = {"pixels": [2, 1, 3], "dead_pulses": [4, 0, 2], "crosstalk": 0.05, "min_photons": 2}
    skipping, seeing = (
        qrc.sample(chip(detectors=detectors | more), DISPLACED, 100_000, seed=1)
        for more in ({}, {"afterpulsing": 1e-12})
    )
    assert skipping.block_pulses.sum() == pytest.approx(seeing.block_pulses.sum(), rel=0.015)
    one, other = qrc.estimate(skipping), qrc.estimate(seeing)
    assert (abs(one["mean"] - other["mean"]) < 4 * np.hypot(one["stderr"], other["stderr"])).all()


def test_a_low_yield_behind_dead_time_costs_no_more_pulses_in_order(monkeypatch):
    seen, detect = [], in_time._detect
    monkeypatch.setattr(in_time, "_detect", lambda *a: seen.append(len(a[0])) or detect(*a))
    detectors = {"kind": "click", "dead_pulses": 2, "min_photons": 2}
    device = chip(
        sources={"kind": "single-photon"}, transmission={"input": 1e-3}, detectors=detectors
    )
    assert qrc.sample(device, PHOTONS, 1000, seed=1).block_pulses.sum() > 1e8
    assert sum(seen) < 50_000


def test_an_input_that_blinded_detectors_never_pass_is_refused(monkeypatch):
    monkeypatch.setattr(kept_shots, "SEARCH_SECONDS", 0.2)
    device = chip(detectors={"kind": "click", "dead_pulses": 1, "min_photons": 2})
    with pytest.raises(LimitError, match="too rarely"):
        qrc.sample(device, qrc.Circuits([1.0, 0, 0], np.eye(3)), 10)


@pytest.mark.parametrize("kind", ["single-mode", "two-mode"])
@pytest.mark.parametrize(("alpha", "thermal"), [(1, 0), (0, 1), (1, 1)])
def test_the_click_tree_takes_partly_distinguishable_classical_light(kind, alpha, thermal):
    sources, lit = {"kind": kind, "visibility": 0.6}, 4 if kind == "single-mode" else 2
    device = chip(
        modes=4,
        sources=sources,
        transmission={"output": [0.9, 0.6, 0.8, 0.7]},
        detectors={"kind": "click", "dark_counts": [0.02, 0, 0, 0.1]},
    )
    circuits = qrc.Circuits(
        np.zeros(lit),
        unitary_group.rvs(lit, random_state=1),
        displacement=alpha * np.array([0.6, 0.5j, 0, -0.4])[:lit],
        thermal=thermal * np.array([0.3, 0, 0.5, 0.2])[:lit],
    )
    plan = forecast(light_of(device, circuits), np.array([10**10]))
    assert SAMPLERS[plan.sampler[0]] is sample_click_tree
    patterns = np.array(list(product(range(2), repeat=4)), np.int16)
    chances = pattern_probabilities(device, circuits, patterns)[0]
    assert_shots_follow(qrc.sample(device, circuits, 10**10, seed=1), patterns, chances)

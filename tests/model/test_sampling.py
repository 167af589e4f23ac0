"""Sampled counts have the right distribution, whichever sampler draws them."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from photonqrc.counts.estimate import estimate
from photonqrc.model.exact import exact_features
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.profile import load_profile
from tests.model.exact_oracles import chip, haar, random_loss
from tests.model.sampling_checks import (
    click_chances,
    draw,
    homogeneity,
    number_chances,
    one_circuit,
    p_value,
)

CLICK = {"detectors": {"kind": "click"}}
HALF = {"transmission": {"output": 0.5}}
PAIRED = {"sources": {"kind": "two-mode"}}
SYMMETRIC = np.array([[1, 1j], [1j, 1]]) / np.sqrt(2)
HADAMARD = np.array([[1, 1], [1, -1]]) / np.sqrt(2)
CHAINS = ("photon chain", "mode chain")


def z_scores(profile, circuits, counts, order):
    found = estimate(counts, order)
    exact = exact_features(profile, circuits, order)
    return ((found["mean"].values - exact) / found["stderr"].values)[0]


@pytest.mark.parametrize(
    ("modes", "settings", "r", "unitary", "last_feature"),
    [
        (1, {}, [1], None, 1.38110),
        (2, PAIRED, [1], None, 5.19596),
        (2, {}, [0.5, 0.5], SYMMETRIC, 0.41901),
        (2, {}, [0.5, 0.5], HADAMARD, 0.07373),
        (1, HALF, [0.5], None, 0.13577),
        (1, HALF | CLICK, [0.5], None, 0.08852),
        (1, CLICK, [0.3], None, 0.04337),
    ],
)
def test_known_answers(modes, settings, r, unitary, last_feature):
    counts = draw(chip(modes, **settings), one_circuit(r, unitary), 10**13)
    assert estimate(counts)["mean"].values[0, -1] == pytest.approx(last_feature, abs=2e-5)


@pytest.mark.parametrize(("sampler", "shots"), [(None, 10**13), *((c, 10**5) for c in CHAINS)])
def test_impossible_patterns_never_occur(sampler, shots):
    twins = draw(chip(2), one_circuit([0.5, 0.5], SYMMETRIC), shots, sampler).pattern
    assert (twins[:, 0] == twins[:, 1]).all()
    assert twins.max() > 5
    circuits = one_circuit([0.3, 0.1, 0.25, 0.0], haar(4, np.random.default_rng(0)))
    assert not (draw(chip(4), circuits, shots, sampler).pattern.sum(axis=1) % 2).any()


UNEVEN = {"input": [0.9, 0.5, 0.7], "output": [0.6, 0.95, 0.8]}
R3 = [0.5, 0.3, 0.45]
#: Modes, settings, squeezing, and the counts up to which The Walrus is asked.
CASES = {
    "ideal": (3, {}, R3, 20),
    "input loss": (3, {"transmission": {"input": UNEVEN["input"]}}, R3, 5),
    "output loss": (3, {"transmission": {"output": UNEVEN["output"]}}, R3, 30),
    "schmidt": (3, {"sources": {"schmidt_number": 1.6}}, R3, 20),
    "dark counts": (3, {"detectors": {"dark_counts": [0.3, 0.0, 0.05]}}, R3, 20),
    "saturation": (3, {"detectors": {"saturation": [1, 3, 2]}}, R3, 30),
    "two-mode": (4, PAIRED | {"transmission": {"output": [0.9, 0.5, 0.7, 0.8]}}, [0.4, 0.3], 14),
    "all at once": (
        3,
        {
            "sources": {"schmidt_number": 1.3},
            "transmission": UNEVEN,
            "detectors": {"dark_counts": [0.02, 0.1, 0.05]},
        },
        R3,
        5,
    ),
    "clicks": (3, CLICK, R3, None),
    "clicks, all at once": (
        4,
        {
            "sources": {"kind": "two-mode", "schmidt_number": 1.3},
            "transmission": {"input": [0.9, 0.5, 0.7, 0.6], "output": [0.6, 0.95, 0.8, 0.3]},
            "detectors": {"kind": "click", "dark_counts": [0.02, 0.1, 0.0, 0.05]},
        },
        [0.6, 0.4],
        None,
    ),
    "bright": (3, {}, [1.5, 1.5, 1.5], 30),
    "bright clicks": (3, CLICK | {"transmission": UNEVEN}, [3.0, 1.5, 2.0], None),
}
WEAK = [name for name in CASES if "bright" not in name]


@cache
def case(name):
    modes, settings, r, cutoff = CASES[name]
    profile, unitary = chip(modes, **settings), haar(len(r), np.random.default_rng(3))
    if cutoff is None:
        return profile, one_circuit(r, unitary), click_chances(profile, r, unitary)
    return profile, one_circuit(r, unitary), number_chances(profile, r, unitary, cutoff)


@pytest.mark.parametrize("name", CASES)
def test_patterns_match_the_walrus(name):
    profile, circuits, chances = case(name)
    for shots in (10**7, 10**9):
        assert p_value(draw(profile, circuits, shots), chances) > 1e-3


@pytest.mark.parametrize("name", CASES)
def test_that_test_fails_a_sampler_whose_light_is_one_percent_off(name):
    profile, circuits, chances = case(name)
    brighter = np.arcsinh(np.sinh(circuits.squeezing) * np.sqrt(1.01))
    assert p_value(draw(profile, Circuits(brighter, circuits.unitary), 10**7), chances) < 1e-6


@pytest.mark.parametrize("name", WEAK)
@pytest.mark.parametrize("sampler", CHAINS)
def test_chains_match_the_walrus(name, sampler):
    profile, circuits, chances = case(name)
    shots = {"photon chain": 10**7 if "all" in name else 2 * 10**6, "mode chain": 300_000}[sampler]
    assert p_value(draw(profile, circuits, shots, sampler), chances) > 1e-3


def test_the_mode_chain_matches_the_walrus_on_bright_light():
    profile, circuits, chances = case("bright")
    assert p_value(draw(profile, circuits, 30_000, "mode chain"), chances) > 1e-3


def test_the_mode_chain_finds_counts_far_above_the_earlier_ones():
    splitter = np.cos(1.3) * np.eye(2) + 1j * np.sin(1.3) * np.eye(2)[::-1]
    profile, circuits = chip(2), one_circuit([2.3, 0.1], splitter)
    table = draw(profile, circuits, 10**8, "count tree")
    assert homogeneity(draw(profile, circuits, 50_000, "mode chain"), table) > 1e-3


def test_the_brightest_source_follows_its_closed_form():
    pairs, tanh = np.arange(4000), np.tanh(3.0)
    ways = special.gammaln(2 * pairs + 1) - 2 * special.gammaln(pairs + 1)
    chances = np.zeros(2 * len(pairs))
    chances[::2] = np.exp(ways + 2 * pairs * np.log(tanh / 2)) / np.cosh(3.0)
    assert p_value(draw(chip(1), one_circuit([3.0]), 10**13), chances) > 1e-3


@pytest.mark.parametrize(
    ("r", "angle"),
    # Behind an uneven splitter, the second count lies far above the first.
    [([3.0, 2.5], 0.7), ([3.0, 0.1], 1.2), ([2.5, 0.0], 1.5)],
)
def test_the_brightest_pair_keeps_its_digits(r, angle):
    splitter = np.cos(angle) * np.eye(2) + 1j * np.sin(angle) * np.eye(2)[::-1]
    profile, circuits = chip(2), one_circuit(r, splitter)
    counts = draw(profile, circuits, 10**7, "count tree")
    assert np.abs(z_scores(profile, circuits, counts, 2)).max() < 4
    assert not (counts.pattern.sum(axis=1) % 2).any()


@given(
    paired=st.booleans(),
    schmidt=st.sampled_from([1.0, 1.2, 2.0]),
    lossy=st.sampled_from([(), ("input",), ("output",), ("input", "output")]),
    dark=st.sampled_from([0.0, 0.05]),
    detector=st.sampled_from([{}, {"kind": "click"}, {"saturation": [2, 1, 3, 2]}]),
    seed=st.integers(0, 1000),
)
def test_sampled_features_agree_with_exact_ones(paired, schmidt, lossy, dark, detector, seed):
    rng = np.random.default_rng(seed)
    profile = chip(
        4,
        sources={"kind": "two-mode" if paired else "single-mode", "schmidt_number": schmidt},
        transmission={side: loss for side, loss in random_loss(4, rng).items() if side in lossy},
        detectors=detector | {"dark_counts": dark},
    )
    r = rng.choice([0.0, 0.2, 0.4, 0.4, 0.5], profile.n_sources)
    circuits = one_circuit(r, haar(profile.n_sources, rng))
    for sampler, shots in ((None, 10**11), ("photon chain", 10**5), ("mode chain", 10**4)):
        counts = draw(profile, circuits, shots, sampler, seed)
        assert np.abs(z_scores(profile, circuits, counts, 4)).max() < 5


@pytest.mark.parametrize(
    ("sampler", "shots"), [("photon chain", 10**6), ("mode chain", 10**5), ("count tree", 10**7)]
)
def test_samplers_agree_on_x8(sampler, shots):
    profile = load_profile("x8-sim")
    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, (1, profile.n_phases))
    circuits = Circuits(np.array([[1.0, 1.0, 0.0, 1.0]]), phases=phases)
    reference = "count tree"
    if sampler == "count tree":
        detectors = {"kind": "click", "dark_counts": 0.01}
        profile, reference = profile.changed(detectors=detectors), "click tree"
    expected = draw(profile, circuits, 10**7, reference, seed=2)
    assert homogeneity(draw(profile, circuits, shots, sampler), expected) > 1e-3


def test_sixteen_click_detectors_agree_with_the_photon_chain():
    rng = np.random.default_rng(16)
    profile = chip(16, transmission=random_loss(16, rng), **CLICK)
    circuits = one_circuit(rng.uniform(0, 0.5, 16), haar(16, rng))
    table = draw(profile, circuits, 10**9, "click tree")
    assert homogeneity(draw(profile, circuits, 10**6, "photon chain"), table) > 1e-3


@pytest.mark.parametrize("sampler", CHAINS)
def test_a_blocked_source_and_a_dead_detector(sampler):
    profile = chip(3, transmission={"input": [0, 1, 0.5], "output": [1, 1, 0]})
    circuits = one_circuit([0.5, 0.5, 0.5], haar(3, np.random.default_rng(0)))
    counts = draw(profile, circuits, 10**5, sampler)
    assert not counts.pattern[:, 2].any()
    assert homogeneity(counts, draw(profile, circuits, 10**9)) > 1e-3


@pytest.mark.parametrize(
    ("modes", "detectors", "r", "shots"),
    [(32, {"kind": "click"}, 0.4, 600_000), (64, {"dark_counts": 0.002}, 0.3, 400_000)],
)
def test_many_modes_agree_with_exact_features_to_order_three(modes, detectors, r, shots):
    rng = np.random.default_rng(modes)
    profile = chip(
        modes,
        sources={"schmidt_number": 1.1},
        transmission=random_loss(modes, rng),
        detectors=detectors,
    )
    circuits = one_circuit(rng.uniform(r / 2, r, modes), haar(modes, rng))
    counts = draw(profile, circuits, shots)
    exact, found = exact_features(profile, circuits, 3)[0], estimate(counts, 3).isel(input=0)
    z = (found["mean"].values - exact) / found["stderr"].values
    edges = np.cumsum([0, *special.comb(modes, [1, 2, 3]).astype(int)])
    assert np.abs(z[: edges[2]]).max() < 5
    assert np.sqrt((z[edges[1] : edges[2]] ** 2).mean()) < 1.1
    assert np.sqrt((z[edges[2] :] ** 2).mean()) < 1.1

    # The sum of all features of one order is a symmetric polynomial of the counts of a shot.
    p1, p2, p3 = ((counts.pattern.astype(float) ** k).sum(axis=1) for k in (1, 2, 3))
    for order, total in enumerate([p1, (p1**2 - p2) / 2, (p1**3 - 3 * p1 * p2 + 2 * p3) / 6]):
        mean = total @ counts.multiplicity / shots
        stderr = np.sqrt((total - mean) ** 2 @ counts.multiplicity) / shots
        assert abs(mean - exact[edges[order] : edges[order + 1]].sum()) < 3 * stderr
        if order == 0:
            assert abs(1.01 * mean - exact[:modes].sum()) > 3 * stderr

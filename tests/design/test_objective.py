"""The objective against finite differences, sampled shots and closed forms."""

import numpy as np
import pytest
from scipy.linalg import eigh

from photonqrc.acquisition.prepare import prepare
from photonqrc.analysis.design.choice import blocks_to_vary
from photonqrc.analysis.design.goals import Goal
from photonqrc.analysis.design.models import goals_for
from photonqrc.analysis.design.noise import MARGIN, Covariances, PatternCovariances
from photonqrc.analysis.design.objective import Objective
from photonqrc.counts.covariance import mean_shot_covariance
from photonqrc.derivatives.features import ClickPatterns, Features
from photonqrc.feature_sets.moments import Moments
from photonqrc.model.encodings.choice import load_encoding
from photonqrc.model.encodings.designed import completed
from photonqrc.model.encodings.fitted import FittedEncoding
from photonqrc.model.exact import exact_features
from photonqrc.model.sampling import sample_counts
from photonqrc.spec.circuits import Batch, Circuits
from photonqrc.spec.profile import load_profile

ROUGH = {"couplers": 0.46, "gate_transmission": 0.95, "phase_offsets": 0.2}
LOSSY = {"transmission": {"output": 0.6}}
CHIPS = {
    "ideal": {},
    "clicks": {"detectors": {"kind": "click", "dark_counts": 0.01}},
    "mesh": {"mesh": ROUGH, "sources": {"schmidt_number": 1.2, "seed_real": 0.1}},
    "pairs": {"mesh": {}, "sources": {"kind": "two-mode", "visibility": 0.9}} | LOSSY,
}
ROWS = np.arange(30)


def set_up(chip, encoding="squeezing"):
    data = {"task": "polynomial", "inputs": 3, "train": len(ROWS), "test": 0}
    experiment = {"device": "chip", "shots": 1000, "seed": 1, "encoding": encoding, "data": data}
    return prepare(experiment, {"driver": "simulator", "modes": 4} | CHIPS[chip])


def objective_of(setup, vary="all", goal="score", light=None, features=None):
    twin, examples = setup.record.twin, setup.examples
    named = load_encoding(setup.record.experiment.encoding, twin)
    given, y = FittedEncoding(named, setup.encoder.state), examples.targets.values
    features = features or Moments((0, 1, 2, 3), 4)
    aims = goals_for(
        twin, setup.circuits, features, 1000, y / y.std() if goal == "score" else None, light
    )
    blocks = blocks_to_vary(given, twin, examples, vary)
    return given, Objective(given.state, blocks, examples.inputs, aims[goal == "patterns"])


def check_gradient(objective):
    rng = np.random.default_rng(0)
    x = objective.start + 0.2 * rng.normal(size=len(objective.start))
    gradient = objective(x, ROWS).gradient
    for direction in rng.normal(size=(2, len(x))):
        ahead, behind = (objective(x + step * direction, ROWS).value for step in (1e-3, -1e-3))
        assert gradient @ direction == pytest.approx((ahead - behind) / 2e-3, rel=2e-3, abs=1e-4)


@pytest.mark.parametrize("vary", ["all", "circuit", "inputs"])
@pytest.mark.parametrize("encoding", ["squeezing", "displacement", "phase"])
@pytest.mark.parametrize("chip", CHIPS)
def test_the_gradient_is_that_of_the_expected_error(chip, encoding, vary):
    check_gradient(objective_of(set_up(chip, encoding), vary)[1])


@pytest.mark.parametrize("light", [None, "coherent", "thermal"])
@pytest.mark.parametrize("goal", ["score", "capacity", "patterns"])
@pytest.mark.parametrize("chip", ["ideal", "mesh"])
def test_and_that_of_each_goal_with_each_light(chip, goal, light):
    check_gradient(objective_of(set_up(chip), goal=goal, light=light)[1])


@pytest.mark.parametrize("encoding", ["squeezing", "displacement", "phase"])
@pytest.mark.parametrize("chip", ["ideal", "mesh"])
def test_the_stored_settings_give_the_error_that_was_optimised(chip, encoding):
    """The loss is set beside a least-squares fit to sampled shots of the encoding's circuits."""
    setup = set_up(chip, encoding)
    (given, objective), twin = objective_of(setup), setup.record.twin
    x = objective.start + 0.3 * np.random.default_rng(1).normal(size=len(objective.start))
    designed = given.with_state(completed(given.state, objective.finished(x), twin))
    circuits, y = designed.circuits(setup.examples.inputs, twin), setup.examples.targets.values
    features = exact_features(twin, circuits, 2)
    noise = mean_shot_covariance(sample_counts(twin, Batch.of(circuits, 100_000, 1)), 2)
    covariance = np.cov(features.T, y.T / y.std(), bias=True)
    link = covariance[-1, :-1]
    error = 1 - link @ np.linalg.solve(covariance[:-1, :-1] + noise / 1000, link)
    assert objective(x, ROWS).on(ROWS) == pytest.approx(error, rel=0.05)


def test_the_noise_of_laser_light_is_exact():
    """Independent Poisson counts: ⟨n²⟩ = m + m²."""
    m = np.array([0.3, 0.7, 1.1])
    chip = load_profile({"driver": "simulator", "modes": 3})
    circuits = Circuits(np.zeros((1, 3)), unitary=np.eye(3), displacement=np.sqrt(m))
    powers = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]])
    moment = np.array([np.ones(3), m, m + m**2])
    means = moment[powers, range(3)].prod(axis=1)
    wanted = moment[powers[:, None] + powers, range(3)].prod(axis=2) - np.outer(means, means)
    noise = Covariances(Features(chip, circuits, ()).moments, 3, 6).noise
    assert noise - MARGIN * np.diag(means) == pytest.approx(wanted, abs=1e-9)


@pytest.mark.parametrize("chip", CHIPS)
def test_the_noise_of_squeezed_light_is_near_that_of_shots_in_every_direction(chip):
    setup = set_up(chip)
    twin, circuits = setup.record.twin, setup.circuits
    noise = Covariances(Features(twin, circuits, ()).moments, 4, 10).noise
    sampled = mean_shot_covariance(sample_counts(twin, Batch.of(circuits, 100_000, 1)), 2)
    ratios = eigh(noise, sampled, eigvals_only=True)
    assert ratios.min() > 0.7 and ratios.max() < 1.5


def test_click_patterns_are_those_of_shots():
    setup = set_up("clicks")
    twin, circuits = setup.record.twin, setup.circuits[0]
    counts = sample_counts(twin, Batch.of(circuits, 10**9, 1))
    dark = (1 - counts.pattern) @ 2 ** np.arange(4)
    seen = np.bincount(dark, counts.multiplicity, 16)[:-1] / 1e9
    chances = ClickPatterns(twin, circuits, ()).moments[0]
    assert abs((seen - chances) / np.sqrt(chances / 1e9)).max() < 4


def test_the_capacity_of_a_coin_of_uniform_bias():
    """C = 2 (S + 1) / (S + 2), from Hu et al."""
    bias = (np.arange(10_000)[:, None] + 0.5) / 10_000
    assert PatternCovariances(bias).noise.item() == pytest.approx(1 / 6)
    for shots in (1, 7):
        loss = Goal(None, PatternCovariances, shots).loss(bias, np.arange(len(bias)))
        assert 1 / loss.value == pytest.approx(2 * (shots + 1) / (shots + 2))

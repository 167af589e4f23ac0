"""A request for bright light is refused at once or finishes, and its forecast matches its work."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import photonqrc as qrc
from photonqrc.errors import LimitError
from photonqrc.model.chip import light_of
from photonqrc.model.sampling import check_cost, sample_counts
from photonqrc.optics.gaussian.samplers import count_tree, forecast, mode_chain
from photonqrc.optics.gaussian.samplers.displaced import displaced_light
from photonqrc.optics.gaussian.samplers.mock_shots import (
    count_tree_table,
    likely,
    mock_shots,
    mode_chain_steps,
)
from photonqrc.optics.gaussian.samplers.next_count import quick_law, stable_law
from photonqrc.optics.gaussian.total_photons import total_photon_chances
from photonqrc.spec.circuits import Circuits
from tests.model.exact_oracles import chip, haar
from tests.model.sampling_checks import batch_of, draw, one_circuit

UNEVEN = [1.9, 0.8, 0.1, 0.0, 2.4]


def lit(r, output=1.0, seed=1, **settings):
    profile = chip(len(r), transmission={"output": output}, **settings)
    circuits = one_circuit(r, haar(len(r), np.random.default_rng(seed)))
    return profile, circuits, light_of(profile, circuits)


def mock_of(light, shots):
    return mock_shots(light, 1e-10 / shots)


def bright_sim5(seed):
    encoding = {"kind": "squeezing", "max_r": 3, "range": [0, 3]}
    return qrc.Reservoir("sim5", seed=seed, encoding=encoding)


@pytest.mark.parametrize("seed", [0, 2, 3, 4])
def test_twenty_bright_shots_finish(seed):
    counts = bright_sim5(seed).sample([UNEVEN], 20)
    assert counts.block_shots.tolist() == [20]
    assert not (counts.pattern.sum(axis=1) % 2).any()


@pytest.mark.parametrize("seed", range(9))
def test_the_count_tree_is_not_given_shots_that_may_outgrow_it(seed):
    plan = forecast.forecast(lit(UNEVEN, seed=seed)[2], np.array([20]))
    assert forecast.SAMPLERS[plan.sampler[0]] in forecast.CHAINS
    assert plan.beyond_reach[0] < 0.005


def test_the_risk_adds_up_over_the_inputs():
    profile, circuit, _ = lit(UNEVEN)
    check_cost(profile, circuit, 20)
    circuits = circuit[np.zeros(100, int)]
    with pytest.raises(LimitError, match=r"each of 100 inputs.* \d+\.\d% chance of.*limit of 1%"):
        check_cost(profile, circuits, 20)
    with pytest.raises(LimitError, match=r"each of 100 inputs.* chance of"):
        sample_counts(profile, batch_of(circuits, 20))


def test_one_strong_source_is_not_missed_among_brighter_inputs():
    profile, circuit, _ = lit(UNEVEN, output=0.7)
    r = np.linspace(0, 2.0, 3000)[:, None] * np.ones(5)
    r[0] = [2.7, 0, 0, 0, 0]
    check_cost(profile, Circuits(r[1:], circuit.unitary), 10)
    r[:10] = r[0]
    with pytest.raises(LimitError, match="chance of"):
        check_cost(profile, Circuits(r, circuit.unitary), 10)


def test_a_large_hopeless_batch_is_refused_from_a_few_of_its_inputs(monkeypatch):
    judged, costs = [], forecast._bright_costs
    monkeypatch.setattr(forecast, "_bright_costs", lambda *a: judged.append(1) or costs(*a))
    with pytest.raises(LimitError, match="chance of"):
        bright_sim5(0).sample(np.random.default_rng(0).uniform(0, 3, (10_000, 5)), 20)
    assert len(judged) <= 33


@pytest.mark.parametrize(
    ("r", "output", "dark", "shots"),
    [
        ([0.9] * 5, 1.0, 0.0, 10**4),
        ([1.0, 0, 0, 0, 0], 1.0, 0.0, 10**5),
        ([1.5] * 5, [0.9, 0.1, 0.1, 0.5, 0.02], 0.0, 10**4),
        ([2.0] * 3, 1.0, 0.0, 300),
        ([0.4] * 10, 0.6, 0.0, 10**7),
        ([0.1] * 6, 1.0, 2.0, 10**4),
    ],
)
def test_the_count_tree_stays_within_its_forecast(r, output, dark, shots, monkeypatch):
    tables, empty = [], count_tree._Nodes.empty

    def marked(*shape):
        tables.append(empty(*shape))
        tables[-1].pattern[:, 0] = -1
        return tables[-1]

    monkeypatch.setattr(count_tree._Nodes, "empty", marked)
    profile, circuits, light = lit(r, output, detectors={"dark_counts": dark})
    draw(profile, circuits, shots, "count tree")
    nodes = tables[-1].pattern[tables[-1].pattern[:, 0] >= 0]
    most_nodes, most_terms, _ = count_tree_table(mock_of(light, shots), shots)
    assert 0.1 < len(nodes) / most_nodes < 0.7
    assert 0.05 < np.minimum(nodes + 1.0, 3).prod(axis=1).sum() / most_terms < 1


@pytest.mark.parametrize("r", [[2.5, 0.5, 0, 0], [1.9] * 4])
def test_the_count_tree_overflows_no_more_often_than_forecast(r, monkeypatch):
    """With a small table, so that it overflows quickly and often."""
    monkeypatch.setattr(count_tree, "MAX_NODES", 2**18)
    profile, circuits, light = lit(r)
    overflows = 0
    for seed in range(40):
        try:
            draw(profile, circuits, 5, "count tree", seed)
        except LimitError:
            overflows += 1
    expected = 40 * count_tree_table(mock_of(light, 5), 5)[2]
    assert expected / 5 <= overflows <= stats.poisson.ppf(0.99, expected)


@pytest.mark.parametrize(
    ("r", "output", "shots"),
    [([1.4] * 5, 0.5, 3000), ([1.5, 0, 0, 0, 0], 1.0, 10_000), ([0.8] * 8, 1.0, 3000)],
)
def test_mock_shots_have_the_boxes_of_real_ones(r, output, shots):
    profile, circuits, light = lit(r, output)
    real, mock = draw(profile, circuits, shots, "mode chain"), mock_of(light, shots)
    boxes = real.multiplicity @ (real.pattern[:, :-1] + 1.0).prod(axis=1)
    expected = shots * likely(mock.chance, shots) @ (mock.counts[:, :-1] + 1.0).prod(axis=1)
    assert 0.6 < boxes / expected < 1.6


def test_the_steps_of_the_stable_law_are_forecast(monkeypatch):
    """They are nearly all of the work on bright light without loss."""
    steps = []

    def counted(pairs, gamma, counts, size, law):
        length = stable_law(pairs, gamma, counts, size, law)
        steps.append(size * length)
        return length

    monkeypatch.setattr(mode_chain, "stable_law", counted)
    for name in ("_add_shots", "_draw_count"):
        monkeypatch.setattr(mode_chain, name, getattr(mode_chain, name).py_func)
    profile, circuits, light = lit([1.8] * 3)
    draw(profile, circuits, 400, "mode chain")
    mock = mock_of(light, 400)
    each = mode_chain_steps(mock.counts, displaced_light(light, 0))[2].sum(axis=1)
    assert 0.5 < sum(steps) / (400 * likely(mock.chance, 400) @ each) < 2


@pytest.mark.parametrize("method", [quick_law, stable_law])
def test_hundreds_of_photons_do_not_overflow(method):
    """Two coherent states, whose counts are Poisson and whose weights reach exp(800)."""
    counts, law = np.array([400]), np.empty(2000)
    room = np.empty(401, complex) if method is quick_law else 401
    gamma = np.sqrt([400, 400]) + 0j
    length = method(np.zeros((2, 2), complex), gamma, counts, room, law)
    assert_allclose(law[:length] / law[length - 1], stats.poisson.cdf(range(length), 400), 0, 1e-12)


def test_the_mode_chain_agrees_with_the_count_tree_on_hundreds_of_photons():
    profile, circuits, _ = lit([3.0, 3.0], output=0.4)
    chain, tree = (draw(profile, circuits, 3000, name) for name in ("mode chain", "count tree"))
    assert chain.pattern[:, 0].max() > 300
    for weights in ([1, 0], [0, 1], [1, 1], [1, -1]):
        both = (np.repeat(c.pattern @ weights, c.multiplicity) for c in (chain, tree))
        assert stats.ks_2samp(*both).pvalue > 1e-3


def test_the_total_photon_number_by_its_closed_form():
    """Two equal squeezers give a geometric number of pairs, and dark counts add to them."""
    light = lit([0.8, 0.8], detectors={"dark_counts": 0.25})[2]
    pairs = np.zeros(40)
    pairs[::2] = np.tanh(0.8) ** (2 * np.arange(20)) / np.cosh(0.8) ** 2
    expected = np.convolve(pairs, stats.poisson.pmf(range(40), 0.5))[:40]
    assert_allclose(total_photon_chances(light, 40)[0], expected, 1e-11)

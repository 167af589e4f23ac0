"""The amplitudes behind the photon chain and the mode chain."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import unitary_group

from photonqrc.errors import LimitError
from photonqrc.optics.gaussian.samplers import loop_hafnian, mode_chain, photon_chain
from photonqrc.optics.gaussian.samplers.displaced import displaced_light
from photonqrc.optics.gaussian.samplers.next_count import quick_law, stable_law
from photonqrc.optics.gaussian.state import Light
from photonqrc.optics.histograms import Histograms
from photonqrc.optics.random import block_streams


def by_definition(matrix, rows):
    if not rows:
        return 1
    first, *rest = rows
    total = matrix[first, first] * by_definition(matrix, rest)
    for j in rest:
        total += matrix[first, j] * by_definition(matrix, [k for k in rest if k != j])
    return total


def expanded(matrix):
    table = loop_hafnian.expansion()
    subsets, minors = len(table.first_term), np.empty(len(matrix) + 1, complex)
    work = np.empty((subsets, 2), complex), np.empty(subsets, bool)
    loop_hafnian.expand_minors(matrix, len(matrix), table, *work, minors)
    return minors


def random_matrix(rows, density=1.0):
    rng = np.random.default_rng(rows)
    lower = np.tril(rng.normal(size=(rows, rows)) + 1j * rng.normal(size=(rows, rows)))
    lower *= rng.random((rows, rows)) < density
    return lower + np.tril(lower, -1).T


@pytest.mark.parametrize("rows", range(9))
@pytest.mark.parametrize("density", [1.0, 0.6])
@pytest.mark.parametrize("minors", [expanded, loop_hafnian.sieve_minors])
def test_minors_by_their_definition(rows, density, minors):
    matrix = random_matrix(rows, density)
    kept = [[k for k in range(rows) if k != j] for j in range(rows + 1)]
    assert_allclose(minors(matrix), [by_definition(matrix, k) for k in kept], 1e-12, 1e-12)


@pytest.mark.parametrize("rows", [21, loop_hafnian.MAX_EXPANDED])
def test_the_sieve_agrees_with_the_expansion(rows):
    matrix = random_matrix(rows)
    assert_allclose(loop_hafnian.sieve_minors(matrix), expanded(matrix), 1e-9)


def conditioned_state(modes, r, seed):
    """B and γ for all modes but the last, whose heterodyne outcome is typical."""
    unitary = unitary_group.rvs(modes, random_state=seed)
    pairs = np.tanh(r) * unitary @ unitary.T
    return pairs[:-1, :-1].copy(), pairs[:-1, -1] * np.cosh(r) * np.exp(1j * seed)


def law_by(method, pairs, gamma, counts):
    law, size = np.empty(5000), math.prod(n + 1 for n in counts)
    room = np.empty(size, complex) if method is quick_law else size
    length = method(pairs, gamma, np.array(counts), room, law)
    return np.diff(law[:length], prepend=0) / law[length - 1]


@pytest.mark.parametrize("method", [quick_law, stable_law])
def test_the_law_of_the_next_count(method):
    pairs, gamma = conditioned_state(5, 0.8, 1)
    weights = []
    for count in range(6):
        photons = np.repeat(range(4), [2, 0, 1, count])
        matrix = pairs[np.ix_(photons, photons)]
        np.fill_diagonal(matrix, gamma[photons])
        weights.append(abs(by_definition(matrix, range(len(photons)))) ** 2 / math.factorial(count))
    law = law_by(method, pairs, gamma, [2, 0, 1])
    assert_allclose(law[:6] / law[0], np.array(weights) / weights[0], 1e-10)


def test_the_mode_chain_notices_when_the_quick_law_has_lost_its_digits():
    unitary = unitary_group.rvs(3, random_state=0)
    pairs, gamma, counts = np.tanh(2.0) * unitary @ unitary.T, np.zeros(3, complex), [90, 80]
    stable = law_by(stable_law, pairs, gamma, counts)
    turned = law_by(stable_law, pairs * np.exp(1j), gamma, counts)
    assert_allclose(turned[: len(stable) - 9], stable[:-9], atol=1e-13)
    quick = law_by(quick_law, pairs, gamma, counts)
    shared = min(len(quick), len(stable))
    assert np.abs(quick[:shared] - stable[:shared]).sum() > 0.1

    both = np.stack([pairs, pairs * mode_chain._TURN**2]), np.zeros((2, 3), complex)
    streams = block_streams(1, np.arange(5), np.zeros(5), np.ones(5))
    for stream in streams:
        generator = np.random.SFC64()
        generator.state = generator.state | {"state": {"state": stream.copy()}}
        expected = np.searchsorted(np.cumsum(stable), np.random.Generator(generator).random())
        drawn = mode_chain._draw_count(*both, np.array(counts), stream, np.empty((2, 5000)))
        assert drawn == expected


def add_shots(chain, r, transmission, shots):
    transfer = np.sqrt(transmission) * unitary_group.rvs(len(r), random_state=0)
    light = displaced_light(
        Light(np.array([[r]]), False, transfer[None], np.zeros(len(r)), None), 0
    )
    stream = block_streams(1, *np.ones((3, 1)))[0]
    pattern = np.zeros((shots, len(r)), np.int16)
    chain(light, light.draw_singles(stream, shots), stream, pattern, np.arange(shots))
    return pattern


def test_shots_too_large_for_the_table_come_out_the_same(monkeypatch):
    arguments = photon_chain.add_photon_by_photon, [0.7] * 6, 0.8, 100
    by_table = add_shots(*arguments)
    assert (by_table.sum(axis=1) > 5).sum() > 5
    monkeypatch.setattr(photon_chain, "MAX_EXPANDED", 4)
    assert_array_equal(add_shots(*arguments), by_table)


@pytest.mark.parametrize("chain", [photon_chain.add_photon_by_photon, mode_chain.add_mode_by_mode])
def test_a_shot_past_the_limits_is_refused(chain):
    with pytest.raises(LimitError, match=r"same shot again\. Lower the squeezing.*seed"):
        add_shots(chain, [5.0] * 30, 0.5, 100)


def test_saturation_merges_rows_within_a_block_only():
    pattern = np.array([[3, 0], [0, 1], [2, 0], [5, 0]], np.int16)
    found = Histograms(pattern, np.array([1, 2, 4, 8]), np.array([3, 0, 1]))
    found = found.saturated(np.array([2, 2])).take(np.array([2, 1, 0]))
    assert found.pattern.tolist() == [[2, 0], [2, 0], [0, 1]]
    assert found.multiplicity.tolist() == [8, 5, 2]
    assert found.rows.tolist() == [1, 0, 2]

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.linalg import matrix_power
from numpy.testing import assert_allclose

from photonqrc.errors import InputError
from photonqrc.optics.injected import states as injected
from photonqrc.optics.injected.states import CAT, COHERENT, FOCK, THERMAL, VACUUM
from photonqrc.spec.circuits import STATE_KINDS

N = np.arange(120)
LOWER = np.diag(np.sqrt(N[1:]), 1)
STATES = [(VACUUM, 0), (FOCK, 3), (COHERENT, 0.7), (CAT, 0.7), (CAT, 0), (THERMAL, 0.7)]


def density_matrix(kind, photons):
    if kind in (COHERENT, CAT):
        alpha = injected.cat_amplitude(photons) if kind == CAT else np.sqrt(photons)
        ket = np.cumprod([1, *(alpha / np.sqrt(N[1:]))]) * ((N % 2 == 0) | (kind == COHERENT))
        return np.outer(ket, ket) / (ket @ ket)
    if kind == THERMAL:
        return np.diag(photons**N / (1 + photons) ** (N + 1))
    return np.diag(photons == N)


def test_the_codes_are_those_of_circuits():
    assert [getattr(injected, kind.upper()) for kind in STATE_KINDS] == list(range(5))


@pytest.mark.parametrize(("kind", "photons"), STATES)
def test_moments_match_traces_in_the_fock_basis(kind, photons):
    state = density_matrix(kind, photons)
    lowered = [matrix_power(LOWER, power) for power in range(6)]
    normal = [[np.trace(state @ left.T @ right) for right in lowered] for left in lowered]
    assert normal[1][1] == pytest.approx(photons)
    assert_allclose(injected.normal_moments(kind, photons, 5), normal, rtol=1e-12)
    for power, hbar in [(0, 2), (1, 2), (4, 2), (5, 1), (6, 0.5)]:
        expected = np.trace(state @ matrix_power(np.sqrt(hbar / 2) * (LOWER + LOWER.T), power))
        assert injected.quadrature_moment(kind, photons, power, hbar) == pytest.approx(expected)


@given(st.floats(-100, 4))
def test_a_cat_has_the_mean_that_was_asked_for(exponent):
    intensity = injected.cat_amplitude(10**exponent) ** 2
    assert intensity * np.tanh(intensity) == pytest.approx(10**exponent, 1e-14, 0)


@pytest.mark.parametrize(
    ("kind", "photons", "message"),
    [
        (7, 1, "kind 7"),
        (FOCK, 1.5, "whole"),
        (CAT, -1, "at least 0"),
        (CAT, np.nan, "finite"),
        (VACUUM, 1, "vacuum"),
    ],
)
def test_impossible_states_are_refused(kind, photons, message):
    with pytest.raises(InputError, match=message):
        injected.normal_moments([COHERENT, kind], [1, photons], 2)

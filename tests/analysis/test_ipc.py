"""Information processing capacity, against closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import eval_legendre, ndtri

from photonqrc.analysis.capacity.ipc import processing_capacity, processing_of_features
from photonqrc.analysis.capacity.resolvable import resolvable_capacity
from photonqrc.errors import InputError, LimitError
from tests.analysis.readout_runs import acquired, imported, poisson_shots


def uniform(rows, columns, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (rows, columns))


def test_each_legendre_product_adds_one_to_its_degree():
    x, y, z = (inputs := uniform(20_000, 3)).T
    features = np.column_stack([x, y, x * z, eval_legendre(3, y), eval_legendre(2, x) * y * z])
    result = processing_of_features(features, inputs, 5)
    assert result.by_degree.values == pytest.approx([2, 1, 1, 1, 0], abs=0.005)
    assert result.capacity == pytest.approx(5)
    assert result.polynomials.values.tolist() == [3, 6, 10, 15, 21]


def test_a_cube_is_shared_between_degrees_one_and_three():
    # x³ = (3 P₁ + 2 P₃) / 5, and the mean of Pₙ² is 1 / (2n + 1).
    inputs = np.linspace(-1, 1, 20_001)[:, None]
    result = processing_of_features(inputs**3, inputs, 4)
    assert result.by_degree.values == pytest.approx([21 / 25, 0, 4 / 25, 0], abs=1e-3)


def test_chance_adds_nothing_though_noise_differs_between_inputs():
    def measured(seed):
        inputs = uniform(400, 4, seed)
        noise = np.random.default_rng([seed, 1]).normal(size=(400, 40)) * inputs[:, :1] ** 2
        # x has variance 1/3 and this noise 1/5, so each x is worth 5/8.
        noise[:, :4] += inputs
        return processing_of_features(noise, inputs, 3).by_degree

    # Uncorrected, these would be near 2.7, 1.1 and 2.2.
    mean = np.mean([measured(seed) for seed in range(20)], axis=0)
    assert mean == pytest.approx([2.5, 0, 0], abs=0.08)


def test_a_column_that_is_not_uniform_is_ranked():
    inputs = uniform(5_000, 2)
    skewed = np.column_stack([np.exp(2 * ndtri((inputs[:, 0] + 1) / 2)), inputs[:, 1]])
    result = processing_of_features(eval_legendre(2, inputs), skewed, 4)
    assert result.columns_ranked == 1
    assert result.by_degree.values == pytest.approx([0, 2, 0, 0], abs=0.01)


def test_dependent_and_two_valued_columns_are_not_counted_twice():
    x, y = uniform(2_000, 2).T
    inputs = np.column_stack([x, x, y > 0, np.ones_like(x)])
    result = processing_of_features(np.column_stack([x, y > 0]), inputs, 3)
    assert result.by_degree.values == pytest.approx([2, 0, 0], abs=1e-9)
    assert result.polynomials.values.tolist() == [2, 2, 2]


@given(st.integers(1, 4), st.integers(1, 12), st.sampled_from([0, 0.01, 1]), st.integers(0, 999))
def test_the_total_never_passes_the_rank(columns, rank, noise, seed):
    rng = np.random.default_rng(seed)
    inputs = rng.random((120, columns))
    features = np.sin(inputs @ rng.normal(size=(columns, rank)) * 3)
    features += noise * rng.normal(size=features.shape)
    result = processing_of_features(np.hstack([features, 2 * features + 1]), inputs)
    assert 0 <= result.capacity <= result["rank"] <= rank
    assert (result.by_degree >= 0).all()
    assert result.by_degree.sum() == pytest.approx(float(result.capacity))


def test_on_the_papers_run_it_agrees_with_resolvable_capacity(tmp_path):
    # Both count the signal's share of the features' variance, by unrelated routes.
    run = acquired(tmp_path / "r.zarr", data={"task": "polynomial"})
    without_constant = float(resolvable_capacity(run).capacity) - 1
    assert processing_capacity(run).capacity == pytest.approx(without_constant, abs=0.6)
    assert processing_capacity(run, exact=True).capacity == pytest.approx(31, abs=0.05)
    with pytest.raises(InputError, match="needs 1,644 distinct inputs"):
        processing_capacity(run, max_degree=7)
    with pytest.raises(LimitError, match="Degree 20"):
        processing_capacity(run, max_degree=20)


@pytest.mark.parametrize("features", [np.ones((2, 3)), np.eye(2)])
def test_two_inputs_are_told_only_to_acquire_more(features):
    words = r"2 input columns needs at least 6 distinct inputs, and has 2\. Acquire more inputs\.$"
    with pytest.raises(InputError, match=words):
        processing_of_features(features, np.eye(2))


def test_inputs_that_cannot_carry_polynomials_are_refused(tmp_path):
    with pytest.raises(InputError, match="no input values"):
        processing_capacity(imported(tmp_path / "r.zarr", poisson_shots(40)[0], None, 0))
    with pytest.raises(InputError, match="all equal"):
        processing_of_features(uniform(50, 2), np.ones((50, 1)))
    with pytest.raises(InputError, match="inputs dominate"):
        processing_of_features(uniform(50, 2), np.eye(50)[:, :1])

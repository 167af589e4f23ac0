"""NARMA-10, Mackey-Glass and parity, against their equations and ReservoirPy 0.4.3."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from photonqrc.data import series_tasks
from photonqrc.data.examples import load_examples
from photonqrc.data.series_tasks import mackey_glass, mackey_glass_from, narma10
from photonqrc.errors import InputError
from photonqrc.spec.data import Data


def examples(task, seed=1, **keys):
    return load_examples(Data.parse({"task": task} | keys, "test"), seed)


def narma_residual(u, y):
    sums = sliding_window_view(y[:-1], 10).sum(axis=1)
    return y[10:] - (0.3 * y[9:-1] + 0.05 * y[9:-1] * sums + 1.5 * u[:-10] * u[9:-1] + 0.1)


@pytest.mark.parametrize(
    ("task", "window"), [("narma10", 40), ("NARMA-10", 40), ("mackey_glass", 20), ("parity", 3)]
)
def test_a_task_needs_only_its_name(task, window):
    made = examples(task)
    assert made.series.window == window
    assert made.is_train.tolist() == [True] * 3_000 + [False] * 1_000


def test_narma_predicts_the_next_output_from_the_inputs_so_far():
    made = examples("narma10", test=0)
    u, y = made.inputs[:, -1], made.targets.values[:, 0]
    assert np.abs(narma_residual(u[1:], y[:-1])).max() < 1e-15
    assert (u.min(), u.max()) == pytest.approx((0, 0.5), abs=0.002)


def test_narma_has_forgotten_its_start():
    first = [narma10(1, np.random.default_rng(seed))[1][0] for seed in range(60)]
    assert np.mean(first) == pytest.approx(0.388, abs=0.04)


def test_a_narma_draw_that_diverges_is_mended_and_still_obeys_the_equation():
    u, y, diverged = narma10(100_000, np.random.default_rng(2))
    assert diverged > 0
    assert y.max() < 1.3
    assert np.abs(narma_residual(u, y)).max() < 1e-15
    assert u.mean() == pytest.approx(0.25, abs=0.002)


def test_the_redrawn_inputs_are_named(monkeypatch):
    assert examples("narma10").notes == ()
    monkeypatch.setattr(series_tasks, "DIVERGED", 0.7)
    assert "NARMA-10 diverged at" in examples("narma10").notes[0]


def test_mackey_glass_follows_its_closed_form_over_the_first_delay():
    level = 2 * 1.2 / (1 + 1.2**10)
    exact = level + (1.2 - level) * np.exp(-0.1 * np.arange(18))
    assert mackey_glass_from(1.2, 18) == pytest.approx(exact, abs=2e-7)


def test_mackey_glass_agrees_with_reservoirpy():
    # Its mackey_glass at h = 1/1024, with a = 0.2 h (it leaves h out of that term), from x = 1.2.
    theirs = [0.65241, 0.87665, 1.06098, 1.01389, 1.12646, 1.18698]
    ours = mackey_glass_from(1.2, 201)[[10, 25, 50, 100, 150, 200]]
    assert ours == pytest.approx(theirs, abs=3e-4)
    # The attractor, from 19,000 steps at its defaults.
    x = mackey_glass(20_000, np.random.default_rng(0))
    theirs = (0.4184, 1.3192, 0.9302, 0.2260)
    assert (x.min(), x.max(), x.mean(), x.std()) == pytest.approx(theirs, abs=0.002)


def test_mackey_glass_is_forecast_from_itself():
    made = examples("mackey-glass", horizon=84, test=0)
    assert np.array_equal(made.targets.values[:-84, 0], made.inputs[84:, -1])


@pytest.mark.parametrize(("order", "window"), [(2, 2), (3, 3), (4, 9)])
def test_parity_is_that_of_the_newest_bits(order, window):
    made = examples("parity", order=order, window=window)
    bits = made.inputs.astype(int)
    assert np.array_equal(made.targets.values[:, 0], np.bitwise_xor.reduce(bits[:, -order:], 1))
    assert bits.mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("task", "keys", "message"),
    [
        ("parity", {"window": 2}, "be predicted"),
        ("parity", {"horizon": 1}, "be predicted"),
        ("mackey-glass", {"horizon": 0}, "is a forecast"),
        ("narma10", {"split": "random"}, "would leak"),
        ("narma10", {"order": 20}, "order has no meaning"),
    ],
)
def test_settings_that_make_no_task_are_refused(task, keys, message):
    with pytest.raises(InputError, match=message):
        examples(task, **keys)

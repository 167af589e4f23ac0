"""Delay capacity and processing capacity over delays, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.special import eval_legendre

import photonqrc as qrc
from photonqrc.analysis.capacity.delay import delay_capacity_of_features as measure
from photonqrc.analysis.capacity.ipc import processing_over_delays
from photonqrc.analysis.capacity.past_inputs import past_inputs
from photonqrc.errors import InputError
from tests.analysis.readout_runs import acquired
from tests.commands import as_json, invoke


def uniform(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape)


def delayed(u, *delays):
    return np.column_stack([np.roll(u, delay) for delay in delays])


def smoothed(values, pole):
    return lfilter([1], [1, -pole], values, axis=0)


def test_a_delay_line_recalls_its_taps_and_nothing_else():
    u = uniform(4_000)
    result = measure(delayed(u, 0, 1, 2, 7) @ uniform(4, 6, seed=1), u, 12)
    assert result.curve.values == pytest.approx(1.0 * np.isin(range(13), [0, 1, 2, 7]), abs=0.005)
    assert (result["rank"], result.inputs_correlated, result.notes) == (4, False, "")


def test_a_leaky_integrator_forgets_geometrically():
    u = uniform(100_000)
    result = measure(smoothed(u, 0.8), u, 25)
    assert result.curve.values == pytest.approx(0.36 * 0.64 ** np.arange(26), abs=0.004)
    assert result.capacity == pytest.approx(1, abs=0.003)
    assert "lower bound" in measure(smoothed(u, 0.8), u, 3).notes


def test_chance_neither_adds_nor_takes_away():
    def curve(seed):
        u = uniform(1_000, seed=seed)
        features = uniform(1_000, 100, seed=seed + 100)
        features[:, :5] += delayed(u, *range(5))
        return measure(features, u, 20).curve.values

    # Uncorrected, held-out R² would be 0.44 and −0.13, and that of the fitted rows 0.55 and 0.1.
    mean = np.mean([curve(seed) for seed in range(10)], axis=0)
    assert mean[:5].mean() == pytest.approx(0.5, abs=0.012)
    assert mean[5:].sum() < 0.01


def test_many_delays_in_a_short_series_neither_dilute_nor_spread_the_recall():
    u = uniform(1_000)
    assert measure(delayed(u, 150), u, 200).curve[150] == pytest.approx(1, abs=0.04)
    line = measure(delayed(u, *range(100)), u, 200).curve.values
    assert (line[:100].sum(), line[100:].sum()) == pytest.approx((100, 0), abs=0.05)


def test_a_short_smooth_series_is_known_as_correlated():
    u = np.sin(np.arange(40) / 3) + uniform(40) / 10
    assert measure(u, u, 8).inputs_correlated


def test_correlated_inputs_are_not_taken_for_memory():
    u = smoothed(uniform(50_000), 0.9)
    result = measure(u, u, 30)
    assert result.r2.values[:20, 0] == pytest.approx(0.81 ** np.arange(20), abs=0.02)
    assert result.curve.values == pytest.approx([1] + [0] * 30, abs=1e-9)
    assert result.capacity_uncorrected == pytest.approx(1 / 0.19, rel=0.05)
    assert "correlated" in result.notes
    assert "not uniform" in result.notes


@pytest.mark.parametrize(("width", "pole"), [(2, 0.99), (30, 0.99), (60, 0.9)])
def test_slow_features_recall_nothing_of_an_unrelated_slow_signal(width, pole):
    for seed in range(10):
        walks = smoothed(uniform(1_500, width + 1, seed=seed), pole)
        assert measure(walks[:, 1:], walks[:, 0], 10).capacity < 0.02


@pytest.mark.parametrize("width", [1, 5, 20])
@pytest.mark.parametrize("sums", [1, 2])
def test_unrelated_random_walks_recall_nothing(width, sums):
    for seed in range(15):
        walks = uniform(600, width + 1, seed=seed)
        for _ in range(sums):
            walks = walks.cumsum(axis=0)
        assert measure(walks[:, 1:], walks[:, 0], 2).capacity == 0


def test_a_shared_trend_is_no_recall_but_a_walk_seen_through_noise_is():
    trends = uniform(1_000, 2) + np.linspace(0, 20, 1_000)[:, None]
    result = measure(trends[:, 1], trends[:, 0], 0)
    assert result.capacity == result.capacity_uncorrected == 0
    assert "drift" in result.notes
    walk = uniform(2_000).cumsum()
    noisy = walk + 0.25 * walk.std() * np.sqrt(3) * uniform(2_000, seed=1)
    assert measure(noisy, walk, 0).capacity == pytest.approx(16 / 17, abs=0.02)


def test_a_season_is_recalled_though_its_noise_is_not():
    u = np.sin(np.arange(400) / 9) + uniform(400) / 5
    result = measure(delayed(u, 0, 1, 2)[2:], u[2:], 8)
    assert result.r2.min() > 0.4
    assert "drift" not in result.notes


def test_a_sine_has_two_dimensions_to_recall():
    u = np.sin(0.3 * np.arange(1_000))
    assert measure(delayed(u, *range(8))[8:], u[8:], 20).capacity == pytest.approx(2)


def test_each_signal_has_its_share_and_a_copy_has_none():
    u, v = uniform(2, 3_000)
    features = np.hstack([delayed(u, 0, 1, 2), delayed(v, 1)])
    result = measure(features, np.column_stack([u, v, 3 * u, np.ones(3_000)]), 5)
    assert result.by_signal.values == pytest.approx([3, 1, 0, 0], abs=0.02)
    assert result.curve.values == pytest.approx([1, 2, 1, 0, 0, 0], abs=0.02)


@given(st.integers(1, 8), st.sampled_from([0, 0.5, 0.95]), st.integers(0, 999))
def test_it_is_bounded_by_the_rank_and_blind_to_units(rank, pole, seed):
    u = smoothed(uniform(300, seed=seed), pole)
    features = np.tanh(delayed(u, *range(6)) @ uniform(6, rank, seed=seed + 1) / 4)
    result = measure(features, u)
    assert 0 <= result.capacity <= result["rank"] + 1e-12 <= rank + 1e-12
    rescaled = measure(1e-6 * features + 1e-5, 1e4 * u - 7)
    assert rescaled.curve.values == pytest.approx(result.curve.values, abs=1e-6)


@pytest.mark.parametrize(
    ("features", "signals", "max_delay", "message"),
    [
        (uniform(100, 2), uniform(99), None, "a row for each step"),
        (uniform(100, 2), np.full(100, np.nan), None, "finite"),
        (uniform(100, 2), np.ones(100), None, "all equal"),
        (uniform(100, 2), uniform(100), 25, "max_delay = 24"),
        (uniform(100, 2), uniform(100), -1, "whole number"),
        (uniform(100, 40), uniform(100), 3, "needs 120 steps"),
    ],
)
def test_what_cannot_be_measured_is_refused(features, signals, max_delay, message):
    with pytest.raises(InputError, match=message):
        measure(features, signals, max_delay)


def test_processing_capacity_finds_products_across_delays():
    past = past_inputs(uniform(3_000, 1), np.arange(5, 3_000), 6)[:, :, 0]
    u = past.T
    features = np.column_stack([u[0], u[4], u[0] * u[1], u[1] * u[5], eval_legendre(3, u[1])])
    result = processing_over_delays(features, past[:, :, None], direct=2, max_degree=3)
    assert result.by_degree.values == pytest.approx([2, 2, 1], abs=0.02)
    assert (result.from_window, result.from_optics) == pytest.approx((3, 2), abs=0.02)


def narma(out, device, window):
    data = {"task": "narma10", "window": window, "train": 500, "test": 100}
    return acquired(out, device=device, data=data, shots=10_000)


def test_all_memory_of_a_chip_without_loops_is_the_windows(tmp_path):
    run = narma(tmp_path / "r.zarr", "sim5", 3)
    result = qrc.delay_capacity(run, exact=True)
    assert result.curve.values == pytest.approx([1] * 3 + [0] * 10, abs=0.01)
    assert (result.from_window, result.from_optics) == (result.capacity, 0)

    printed = as_json("capacity", run.path, "--measure", "delay", "--max-delay", 4)
    assert 2 < printed["capacity"] < result.capacity
    assert sum(printed["curve"]) == pytest.approx(printed["capacity"])
    assert printed["delay"] == [0, 1, 2, 3, 4]
    for name in ("delay", "ipc"):
        assert "the optics' own" in invoke("capacity", run.path, "--measure", name).stdout
    processing = qrc.processing_capacity(run, exact=True)
    assert processing.by_degree[0] == pytest.approx(float(result.capacity), abs=0.1)
    assert processing.from_optics == 0


def test_a_loop_recalls_each_pulse_by_the_light_that_is_left_of_it(tmp_path):
    # One time bin behind a 50:50 loop of delay 2 has 1/2, 1/4, 1/8, … of pulses 0, 2, 4, ….
    chip = tmp_path / "chip.toml"
    chip.write_text('driver = "simulator"\nmodes = 1\nloops.delays = 2')
    data = {"task": "narma10", "window": 9, "train": 6_000, "test": 0}
    run = acquired(tmp_path / "r.zarr", device=str(chip), data=data, shots=10)
    result = qrc.delay_capacity(run, exact=True)
    # The photon number goes as u², of which u explains 15/16.
    weights = np.where(np.arange(9) % 2, 0, 0.5 ** np.arange(9))
    expected = 15 / 16 * weights / weights.sum()
    assert result.curve.values[:9] == pytest.approx(expected, abs=0.015)
    assert result.from_optics == pytest.approx(expected[1:].sum(), abs=0.015)
    processing = qrc.processing_capacity(run, exact=True, max_degree=2)
    assert processing.capacity == pytest.approx(1, abs=1e-3)
    assert processing.from_optics == pytest.approx(1 - 1 / weights.sum(), abs=0.015)


def test_a_series_that_predicts_itself_gives_no_memory_beyond_the_window(tmp_path):
    data = {"task": "mackey-glass", "window": 5, "train": 600, "test": 0}
    run = acquired(tmp_path / "r.zarr", data=data)
    assert qrc.processing_capacity(run, max_delay=15).from_optics == 0
    result = qrc.delay_capacity(run, exact=True)
    assert result.inferred > 1
    assert result.from_optics == 0
    assert result.capacity <= 5 < result.capacity_uncorrected


def test_the_few_windows_of_parity_are_all_used(tmp_path):
    run = acquired(tmp_path / "r.zarr", data={"task": "parity", "train": 300, "test": 100})
    assert qrc.delay_capacity(run, exact=True).capacity == pytest.approx(3)
    by_degree = qrc.processing_capacity(run, exact=True).by_degree.values
    assert by_degree[:3] == pytest.approx([3, 3, 1], abs=0.1)


def test_a_table_has_no_delays(tmp_path):
    run = acquired(tmp_path / "r.zarr")
    with pytest.raises(InputError, match="does not hold a time series"):
        qrc.delay_capacity(run)
    with pytest.raises(InputError, match="max_delay is for a series"):
        qrc.processing_capacity(run, max_delay=3)


def test_a_recorded_train_remembers_past_its_window(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    u = uniform(300) + 1
    np.savetxt("u.csv", u, header="u", comments="")
    np.save("train.npy", np.random.default_rng(1).poisson(u + np.roll(u, 9), (500, 300)))
    options = {"bins": 1, "inputs": "u.csv", "table": {"window": 4}, "progress": False}
    result = qrc.delay_capacity(qrc.import_shots("train.npy", "r.zarr", **options), max_delay=12)
    assert result.direct_steps == 1
    assert result.curve.values.nonzero()[0].tolist() == [0, 9]
    assert (result.from_window, result.from_optics) == pytest.approx((0.5, 0.5), abs=0.1)


def imported(tmp_path, u, means, **table):
    groups = np.arange(len(u)) // 40
    pd.DataFrame({"u": u, "g": groups}).to_csv(tmp_path / "u.csv", index=False)
    np.save(tmp_path / "train.npy", np.random.default_rng(1).poisson(means, (1_000, len(u))))
    options = {"inputs": tmp_path / "u.csv", "table": {"window": 2, "columns": ["u"]} | table}
    paths = tmp_path / "train.npy", tmp_path / "r.zarr"
    return qrc.import_shots(*paths, bins=1, progress=False, **options)


def test_the_past_of_a_step_ends_where_its_group_starts(tmp_path):
    u = uniform(15, 40) + 1
    echo = np.hstack([np.ones((15, 12)), u[:, :-12]])
    run = imported(tmp_path, u.ravel(), 3 * echo.ravel(), group="g")
    assert qrc.delay_capacity(run).curve[12] == pytest.approx(1, abs=0.01)
    assert qrc.processing_capacity(run).from_optics == pytest.approx(1, abs=0.01)
    with pytest.raises(InputError, match="of a break"):
        qrc.delay_capacity(run, max_delay=45)


def test_polynomials_of_a_walk_are_not_fitted_to_the_drift_of_a_set_up(tmp_path):
    u, drift = uniform(2, 400).cumsum(axis=1)
    run = imported(tmp_path, u, 1 + (drift - drift.min()) / np.ptp(drift))
    assert qrc.delay_capacity(run).capacity == 0
    with pytest.raises(InputError, match="drift so slowly"):
        qrc.processing_capacity(run)

"""The last value and the echo state network, against closed forms and ReservoirPy 0.4.3."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import photonqrc as qrc
from photonqrc.analysis.readout.echo_state import EchoStateNetwork
from photonqrc.analysis.readout.series_baselines import echo_state, last_value
from photonqrc.analysis.readout.task import LearningTask
from photonqrc.data.arrays import Rows
from photonqrc.data.examples import load_examples
from photonqrc.spec.data import Data
from tests.analysis.readout_runs import acquired
from tests.commands import as_json


def task_of(rows=None, **keys):
    made = load_examples(Data.parse(keys, "test"), 1, rows=rows)
    each = np.arange(len(made))
    return LearningTask(made.targets.values, made.is_train, made.series, each, made.groups)


def test_the_network_is_reservoirpys():
    u = np.random.default_rng(0).uniform(-0.8, 0.8, (4_000, 1))
    states = EchoStateNetwork(u, 20, 0).states(u, np.array([[0.9, 0.3, 0.2, 0.7]]))[:, 0]
    # From its Reservoir with the same matrices, and its memory_capacity, which starts at delay 1.
    last = [-0.16200626355575, -0.08044456119979, -0.04248554540230, -0.09158607378215]
    assert states[-1, :4] == pytest.approx(last, abs=1e-12)
    recall = qrc.delay_capacity_of_features(states[50:], u[50:], 30).r2.values[1:, 0]
    assert recall[:5] == pytest.approx([0.999, 0.993, 0.986, 0.812, 0.551], abs=0.02)
    assert recall.sum() == pytest.approx(6.55, abs=0.25)


@pytest.mark.parametrize("horizon", [0, 1, 7])
@pytest.mark.parametrize("is_input", [False, True])
def test_the_last_value_of_a_sine(horizon, is_input):
    y, lag = np.sin(np.arange(4_000) * 2 * np.pi / 50), max(horizon, 1)
    X = y if is_input and horizon else np.random.default_rng(0).random(len(y))
    task = task_of(Rows(X[:, None], y, None), window=30, horizon=horizon)
    scores = last_value(task, task.series).scores["scaled_mse"]
    assert scores == pytest.approx(2 - 2 * np.cos(lag * 2 * np.pi / 50), rel=0.015)


def test_the_network_is_tuned_on_training_rows_alone():
    task = task_of(task="narma10", train=600, test=200)
    scores, _, _, radius = echo_state(task, task.series, 20, "ridge", 0)
    values, start = task.series.values.copy(), task.series.ends[599] + 1
    values[start:] *= 5
    truth = np.where(task.is_train[:, None], task.truth, -task.truth)
    other = replace(task, truth=truth, source=replace(task.series, values=values))
    other_scores, _, _, other_radius = echo_state(other, other.series, 20, "ridge", 0)
    assert (other_scores["r2"][0], other_radius) == (scores["r2"][0], radius)
    assert other_scores["r2"][1] < 0 < 0.5 < scores["r2"][1]


def test_the_network_scores_on_narma_as_a_tuned_one_should():
    task = task_of(task="narma10")
    scores = echo_state(task, task.series, 78, "ridge", 0).scores
    assert scores["scaled_mse"][1] < 0.06


def test_train_scores_every_held_out_step_of_parity_and_says_that_they_repeat(tmp_path):
    run = acquired(tmp_path / "r.zarr", data={"task": "parity", "train": 400, "test": 200})
    printed = as_json("train", run.path)
    assert np.sum(printed["test"]["confusion"]) == 200
    accuracy = {name: each["test"]["accuracy"] for name, each in printed["baselines"].items()}
    assert accuracy["echo_state"] == 1
    assert accuracy["last_value"] == pytest.approx(0.5, abs=0.12)
    assert accuracy["linear"] < 0.8
    assert printed["baselines"]["echo_state"]["n_features"] == 31
    assert any("200" in note and "training" in note for note in printed["notes"])


@pytest.mark.parametrize("keys", [{"group": "g", "time": False}, {"time": "t", "gaps": "skip"}])
def test_the_network_is_not_scored_on_what_came_before_a_break(tmp_path, keys):
    u = np.random.default_rng(0).normal(size=(6, 250))
    y, stretch = lfilter([1], [1, -0.8], u), np.arange(u.size) // 250
    table = {"u": u.ravel(), "y": y.ravel(), "g": stretch, "t": np.arange(u.size) + 9 * stretch}
    pd.DataFrame(table).to_csv(tmp_path / "s.csv", index=False)
    task = task_of(file=str(tmp_path / "s.csv"), columns=["u"], target="y", window=2, **keys)
    assert echo_state(task, task.series, 20, "ridge", 0).scores["scaled_mse"].max() < 1e-4

"""Saving a readout, and applying it only where it holds."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from photonqrc.acquisition.prepare import prepare
from photonqrc.analysis.readout.identity import ReservoirIdentity, differences
from photonqrc.analysis.readout.model_file import load_readout, save_readout
from photonqrc.analysis.readout.predict import predict
from photonqrc.analysis.readout.train import train
from photonqrc.errors import InputError
from photonqrc.run import Run
from photonqrc.spec.profile import load_profile
from photonqrc.store.memory import MemoryWriter
from tests.analysis.readout_runs import SMALL, acquired, imported, poisson_shots
from tests.commands import as_json, invoke

FIXTURE = Path(__file__).with_name("readout-v1.json")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return acquired(tmp_path_factory.mktemp("prediction") / "run.zarr")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"features": "covariances", "n_features": 4},
        {"method": "pinv", "n_features": 9},
        {"features": "covariances"},
        {"exact": True},
    ],
)
def test_a_saved_readout_repeats_the_predictions_of_training(run, tmp_path, options):
    result = train(run, out=tmp_path / "model.json", **options)
    for model in (result, tmp_path / "model.json"):
        prediction = predict(model, run, exact="exact" in options)
        np.testing.assert_allclose(prediction, result["prediction"], rtol=1e-12)


def test_a_file_of_version_1_still_gives_its_predictions(tmp_path):
    device = {"driver": "simulator", "modes": 2}
    (tmp_path / "chip.toml").write_text("".join(f"{k} = {v!r}\n" for k, v in device.items()))
    (tmp_path / "x.csv").write_text("a,b\n0.25,1\n0.5,0\n")
    run = acquired(
        tmp_path / "run.zarr",
        device=str(tmp_path / "chip.toml"),
        unitary="identity",
        encoding={"max_r": 0.5, "range": [0, 1]},
        data={"file": tmp_path / "x.csv", "test": 0},
    )
    n0, n1 = np.sinh(0.5 * run.examples.inputs.T) ** 2
    expected = 1 + 2 * n0 - 3 * n1 + 4 * n0 * n1
    np.testing.assert_allclose(predict(FIXTURE, run, exact=True)[:, 0], expected)
    read, written = load_readout(FIXTURE).model_dump(mode="json"), json.loads(FIXTURE.read_text())
    assert read["reservoir"].pop("chip")["name"] == written["reservoir"].pop("chip")["name"]
    assert [read["reservoir"].pop(key) for key in ("modes", "photons", "steps")] == [None, [], None]
    assert read["reservoir"].pop("unstated") is False and read.pop("share_outside") == 0
    assert read == written | {"version": 2, "trained_on": None, "patterns": None}


def test_new_inputs_go_through_the_same_reservoir(run, tmp_path):
    x = np.random.default_rng(0).random((50, 5))
    x[7, 0] = 1.05
    pd.DataFrame(x, columns=run.examples.columns).to_csv(tmp_path / "new.csv", index=False)
    data = {"file": tmp_path / "new.csv"}
    new = acquired(tmp_path / "new.zarr", seed=2, reservoir=run.path, data=data)
    prediction = predict(train(run), new)
    assert np.corrcoef(prediction[:, 0], x.sum(axis=1) ** 4)[0, 1] > 0.93
    assert np.flatnonzero(prediction["clipped"]).tolist() == [7]

    train(run, out=tmp_path / "model.json")
    for out, cause in [(data["file"], "not replaced"), (new.path / "p.csv", "inside the stored")]:
        assert cause in invoke("predict", tmp_path / "model.json", new.path, "--out", out).stderr


@pytest.mark.parametrize(
    ("settings", "difference"),
    [
        ({"seed": 2}, "the unitary"),
        ({"encoding": {"max_db": 2.7}}, "the squeezing"),
        ({"encoding": {"range": [0, 1.01]}}, "the scaling of the inputs"),
        ({"encoding": {"kind": "phase"}}, "the encoding: squeezing in training, phase here"),
        ({"device": "sim5-lossy"}, r"transmission.input: 1.0 in training, \[0.88, "),
    ],
)
def test_another_reservoir_is_refused_with_what_differs(run, tmp_path, settings, difference):
    other = acquired(tmp_path / "other.zarr", shots=10, **settings)
    with pytest.raises(InputError, match=difference):
        predict(train(run, baselines=False), other)


def identity(device, simulated, edit=lambda setup: setup, *, served=False, **changes):
    setup = edit(prepare({"device": device, "shots": 1, "seed": 1, "data": SMALL}))
    record = setup.record.changed(
        profile=load_profile(device).changed(**changes),
        simulated=simulated,
        dry_run=simulated and not served,
    )
    setup = replace(setup, record=record)
    return ReservoirIdentity.of(Run(MemoryWriter(setup).stored()))


@pytest.mark.parametrize("twin", ["x8-sim", "x8"])
def test_a_twin_stands_for_its_chip_even_once_the_profile_is_revised(twin):
    trained, revised = identity(twin, True), {"transmission": {"output": 0.2}}
    assert differences(trained, identity("x8", False)) == []
    assert differences(trained, identity("x8", False, **revised)) == []
    assert "transmission" in differences(trained, identity("x8", True, **revised))[0]


def test_a_served_chip_stays_itself_once_it_is_calibrated():
    calibrated = identity("x8", True, served=True, transmission={"output": 0.2})
    assert differences(identity("x8", True, served=True), calibrated) == []


def test_another_chip_is_no_twin():
    other = identity("x8", False, remote={"target": "X8_02"})
    assert "'X8_01' in training" in differences(identity("x8", False), other)[0]
    lab = identity("sim5-lossy", False, driver="lab")
    assert differences(identity("sim5", True), lab) != []
    clicking = identity("x8", False, detectors={"kind": "click"})
    assert "detectors.kind" in differences(identity("x8-sim", True), clicking)[0]


def test_rounding_and_whole_turns_are_no_difference_but_a_small_change_is():
    def shifted(by):
        def edit(setup):
            state = setup.encoder.state | {"phases": setup.encoder.state["phases"] + by}
            return replace(setup, encoder=replace(setup.encoder, state=state))

        return identity("x8-sim", True, edit)

    assert differences(shifted(0), shifted(2 * np.pi + 1e-12)) == []
    assert differences(shifted(0), shifted(1e-6)) == ["the mesh phases"]


def test_swapped_columns_are_a_difference():
    def swap(setup):
        examples = replace(setup.examples, columns=setup.examples.columns[::-1])
        return replace(setup, examples=examples)

    assert (
        "order of the input" in differences(identity("sim5", True), identity("sim5", True, swap))[0]
    )


def test_a_readout_belongs_to_its_noise_level(run, tmp_path):
    with pytest.raises(InputError, match="trained on exact features"):
        predict(train(run, exact=True), run)
    noisier = acquired(tmp_path / "few.zarr", shots=1_000)
    with pytest.raises(InputError, match="Train with --shots 1000"):
        predict(train(run), noisier)
    suited = train(run, shots=1_000)
    assert len(predict(suited, noisier)) == len(predict(suited, run)) == 180


def test_imported_runs_are_compared_as_far_as_is_known(run, tmp_path):
    shots, y = poisson_shots(30, modes=5)
    result = train(imported(tmp_path / "a", shots, y, test=5))
    prediction = predict(result, imported(tmp_path / "b", shots[:4], None, test=0))
    np.testing.assert_allclose(prediction, result["prediction"][:4])
    assert "Neither run has an encoding" in prediction.attrs["notes"]
    with pytest.raises(InputError, match="the shots or circuits"):
        predict(result, run)
    with pytest.raises(InputError, match="modes: 5 in training, 3 here"):
        predict(result, imported(tmp_path / "c", poisson_shots(2)[0], None, test=0))


def test_the_command_writes_a_row_an_input_with_labels_as_text(tmp_path):
    shots, y = poisson_shots(60)
    labels = pd.Series(np.where(y > 5, "=1+1", "\x1b[31m,é"), name="@class")
    model, out = tmp_path / "model.json", tmp_path / "out.csv"
    result = train(imported(tmp_path / "a", shots, None, test=10), targets=labels, out=model)
    bright, dim = shots[y.argmax()], shots[y.argmin()]
    new = imported(tmp_path / "b", [bright, dim[:0], dim, dim[:9], bright], None, test=0)
    assert result["accuracy"].min() > 0.85

    facts = as_json("predict", model, new.path, "--out", out)
    assert facts["predictions"] == ["=1+1", None, "\x1b[31m,é", None, "=1+1"]
    assert facts["inputs_missing"] == 2
    rows = list(csv.reader(out.read_text(encoding="utf-8").splitlines()))
    assert rows[:4] == [["input", "'@class"], ["0", "'=1+1"], ["1", ""], ["2", "\x1b[31m,é"]]
    assert "\\x1b[31m" in invoke("predict", model, new.path).stdout
    assert "not replaced" in invoke("predict", model, new.path, "--out", model).stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "format version 3"),
        ({"format": "other"}, "not a saved readout"),
        ({"intercept": [1, 2]}, "must have 1 output"),
        ({"intercept": [float("nan")]}, "finite"),
        ({"weights": {"shape": [3, 1], "values": [1]}}, "do not fill"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, change, message):
    (tmp_path / "model.json").write_text(json.dumps(json.loads(FIXTURE.read_text()) | change))
    with pytest.raises(InputError, match=message):
        load_readout(tmp_path / "model.json")


def test_saving_replaces_only_a_readout(run, tmp_path):
    result, table = train(run), tmp_path / "inputs.csv"
    table.write_text("a,b\n")
    for path in (table, run.path):
        with pytest.raises(InputError, match=r"is not replaced|is a folder"):
            save_readout(result, path)
    assert table.read_text() == "a,b\n"
    for _ in range(2):
        save_readout(result, tmp_path / "model.json")
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["inputs.csv", "model.json"]

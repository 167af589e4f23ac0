"""`predict` scores itself, and never calls a training row a test."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, r2_score

import photonqrc as qrc
from photonqrc.analysis.readout.training_rows import TrainingRows
from photonqrc.spec.data import Targets
from tests.analysis.readout_runs import acquired, imported, poisson_shots
from tests.commands import as_json, invoke


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scores")
    run = acquired(folder / "run.zarr", data={"task": "polynomial", "train": 40, "test": 20})
    return run, qrc.train(run, baselines=False, out=folder / "model.json"), folder / "model.json"


def test_on_the_training_run_the_scores_are_those_of_train(trained):
    run, result, model = trained
    facts = as_json("predict", model, run.path)
    assert (facts["train"]["inputs"], facts["test"]["inputs"], facts["unchecked"]) == (40, 20, None)
    for split in ("train", "test"):
        for name in ("r2", "scaled_mse", "nmse"):
            assert facts[split][name] == pytest.approx(result[name].sel(split=split).item())
    assert "trained on (not a test)" in invoke("predict", model, run.path).stdout


def test_training_rows_are_known_in_another_order_with_six_digits(trained, tmp_path):
    run, _, model = trained
    x = np.vstack([np.random.default_rng(0).random((15, 5)), run.examples.inputs[39:29:-1]])
    table = pd.DataFrame(x, columns=run.examples.columns).assign(Y=x.sum(axis=1) ** 4)
    table.to_csv(tmp_path / "new.csv", index=False, float_format="%g")
    data = {"file": tmp_path / "new.csv", "target": "Y", "split": "random"}
    result = qrc.predict(model, acquired(tmp_path / "new", seed=2, reservoir=run.path, data=data))
    assert result["part"].values.tolist() == ["test"] * 15 + ["train"] * 10
    assert result.attrs["test_r2"] == pytest.approx(r2_score(table.Y[:15], result[:15]), rel=1e-4)


@settings(max_examples=15)
@given(st.integers(1, 12), st.integers(-9, 9), st.integers(0, 99))
def test_single_precision_hides_no_training_row_and_others_are_new(columns, decade, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(60, columns)) * 10.0 ** rng.integers(decade - 3, decade + 3, columns)
    x[:, 1:2] = 0.1

    def holding(rows):
        circuits = qrc.Circuits(np.zeros((len(rows), 5)), unitary=np.eye(5))
        return qrc.Reservoir("sim5", encoding=lambda X: circuits[: len(X)]).run(
            rows, shots=1, test=0
        )

    known = TrainingRows.of(holding(x), np.arange(30), Targets(x[:, :1], ("y",)))
    seen, certain = known.seen_in(holding(x.astype(np.float32)))
    assert certain and seen.tolist() == [True] * 30 + [False] * 30


def test_a_readout_that_lists_no_training_rows_gives_no_test_score(trained, tmp_path):
    run, _, model = trained
    content = json.loads(model.read_text())
    del content["trained_on"]
    (tmp_path / "old.json").write_text(json.dumps(content))
    facts = as_json("predict", tmp_path / "old.json", run.path)
    assert (facts["test"], facts["unchecked"]["inputs"]) == (None, 60)
    assert "may include training data" in facts["notes"][-1]


def test_imported_rows_are_known_by_their_shots_or_are_unchecked(tmp_path):
    shots, y = poisson_shots(40)
    labels = np.where(y > 5, "high", "low")
    run = imported(tmp_path / "a", shots[:30], labels[:30], test=6)
    model = qrc.train(run)
    assert qrc.predict(model, run)["part"].values.tolist() == ["train"] * 24 + ["test"] * 6
    result = qrc.predict(model, imported(tmp_path / "b", shots[20:], labels[20:], test=20))
    assert result["part"].values.tolist() == ["train"] * 4 + ["unchecked"] * 16
    assert result.attrs["unchecked_accuracy"] == accuracy_score(labels[24:], result[4:])
    assert "test_accuracy" not in result.attrs


def test_only_the_targets_that_were_learnt_are_scored(trained, tmp_path):
    run = trained[0]
    other = run.examples.inputs[:, 0]
    for targets, cause in [
        (other, "other values of y"),
        (pd.Series(other, name="z"), "predicts z"),
    ]:
        model = qrc.train(run, targets=targets, baselines=False, out=tmp_path / "m.json")
        result = qrc.predict(model, run)
        assert "truth" not in result.coords and cause in result.attrs["notes"]
    pd.DataFrame({"w": 1, "Z": other}).to_csv(tmp_path / "z.csv", sep=";", decimal=",", index=False)
    facts = as_json("predict", tmp_path / "m.json", run.path, "--targets", tmp_path / "z.csv")
    assert facts["test"]["r2"] == pytest.approx(model["r2"].sel(split="test").item())
    with pytest.raises(qrc.InputError, match="one column for each"):
        qrc.predict(model, run, targets=run.examples.inputs)


def test_class_codes_match_by_value_and_unknown_labels_are_errors(tmp_path):
    shots, y = poisson_shots(30)
    run = imported(tmp_path / "a", shots, np.where(y > 5, 1.0, 0.5), test=6)
    model = qrc.train(run)
    result = qrc.predict(model, run, targets=[1] * 29 + [7])
    assert set(result["truth"].values) == {"1.0", "7"}
    assert result.attrs["train_accuracy"] == np.mean(result[:24] == "1.0") > 0
    assert "never learnt count as errors: '7'" in result.attrs["notes"]

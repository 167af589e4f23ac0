"""`train` and `score_curves` on stored runs."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from benchmarks.readouts import paper_medians
from photonqrc.analysis.readout.curves import score_curves
from photonqrc.analysis.readout.train import train
from photonqrc.errors import InputError
from photonqrc.spec.data import Targets
from tests.analysis.readout_runs import acquired, imported, poisson_shots
from tests.commands import as_json, invoke


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return acquired(tmp_path_factory.mktemp("training") / "run.zarr")


@pytest.fixture(scope="module")
def paper_scores(tmp_path_factory):
    return paper_medians(tmp_path_factory.mktemp("paper"), range(10))


def test_the_papers_function_is_learnt(paper_scores):
    assert (paper_scores["r2"].sel(way=["ridge, exact", "pinv, exact"]) > 0.98).all()
    assert (paper_scores["r2"].sel(way=["ridge", "pinv", "eigentask"]) > 0.93).all()


def test_relative_cuts_the_papers_nmse_threefold(paper_scores):
    assert 3 * paper_scores["nmse"].sel(way="relative") < paper_scores["nmse"].sel(way="pinv")


@pytest.mark.parametrize("n_features", [5, 12, 31])
def test_pinv_is_the_papers_recipe(run, n_features):
    result = train(run, method="pinv", n_features=n_features, shots=50_000, seed=4)
    features = run.features(50_000, seed=4)["mean"].values[:, :n_features]
    y, rows = run.examples.targets.values, run.examples.is_train
    expected = features @ np.linalg.pinv(features[rows]) @ y[rows]
    np.testing.assert_allclose(result["prediction"], expected, rtol=1e-7)
    assert result["nmse"].sel(split="test") == pytest.approx(
        np.mean((expected / y - 1)[~rows] ** 2)
    )
    assert result["baseline_n_features"].sel(baseline="elm") == n_features


@pytest.mark.parametrize("method", ["ridge", "pinv", "relative", "eigentask"])
def test_nothing_of_the_test_rows_reaches_the_readout(tmp_path, method):
    shots, y = poisson_shots(40)
    other_shots, other_y = [*shots[:30], *(3 * each[::2] for each in shots[30:])], y.copy()
    other_y[30:] = -7
    first = train(imported(tmp_path / "a", shots, y, test=10), method=method)
    second = train(imported(tmp_path / "b", other_shots, other_y, test=10), method=method)
    assert first["r2"].sel(split="test") > 0.8
    np.testing.assert_allclose(first["weights"], second["weights"], rtol=1e-9)


@pytest.mark.parametrize("method", ["ridge", "eigentask"])
def test_inputs_with_no_shots_are_left_out_and_counted(tmp_path, method):
    shots, y = poisson_shots(40)
    kept = [k for k in range(40) if k not in (3, 35)]
    holed = [each if k in kept else each[:0] for k, each in enumerate(shots)]
    result = train(imported(tmp_path / "a", holed, y, test=10), method=method)
    clean = imported(tmp_path / "b", [shots[k] for k in kept], y[kept], test=9)
    np.testing.assert_allclose(result["r2"], train(clean, method=method)["r2"])
    assert result["input"].values.tolist() == kept
    assert result.attrs["inputs_missing"] == 2
    assert "no shots are left out: 2" in result.attrs["notes"]
    assert "baseline" not in result.dims


def test_covariances_are_those_of_the_shots(tmp_path):
    shots, _ = poisson_shots(30)
    y = np.array([np.cov(each.T)[0, 2] for each in shots])
    result = train(imported(tmp_path / "a", shots, y, test=5), features="covariances")
    expected = result["feature"] == "cov(n0,n2)"
    np.testing.assert_allclose(result["weights"][:, 0], expected, atol=1e-9)


def test_quantum_inputs_have_no_classical_baseline(tmp_path):
    data = {"task": "quadrature", "train": 20, "test": 5}
    run = acquired(tmp_path / "q.zarr", shots=10, data=data, encoding={"kind": "states"})
    assert "baseline" not in train(run, exact=True).dims


def test_new_targets_in_any_form_give_one_result(run, tmp_path):
    x = run.examples.inputs
    table = pd.DataFrame({"sum": x.sum(axis=1), "=square": x[:, 0] ** 2})
    table.to_csv(tmp_path / "y.csv", index=False)
    expected = train(run, targets=table)
    assert expected["target"].values.tolist() == ["sum", "=square"]
    assert expected["r2"].equals(expected["r2_by_target"].mean("target"))
    for given in (
        {"targets": table.to_numpy()},
        {"targets": Targets(table.to_numpy(), ("a", "b"))},
        {"targets": tmp_path / "y.csv", "target": list(table)},
    ):
        np.testing.assert_allclose(train(run, **given)["weights"], expected["weights"], rtol=1e-6)
    alone = train(run, targets=table, target="SUM")["r2"]
    np.testing.assert_allclose(alone, expected["r2_by_target"].sel(target="sum"))


def test_targets_in_memory_are_checked_as_a_table_is(run):
    table = pd.DataFrame({"Flow rate": run.examples.inputs[:, 0]})
    assert train(run, targets=table, target="flow_rate", baselines=False).sizes["target"] == 1
    shuffled = table.sample(frac=1, random_state=0)
    for given in (shuffled, shuffled["Flow rate"], shuffled["Flow rate"].to_xarray()):
        with pytest.raises(InputError, match="index is not in order"):
            train(run, targets=given)
    with pytest.raises(InputError, match="input 179 is nan"):
        train(run, targets=["a"] * 90 + ["b"] * 89 + [np.nan])


def test_the_command_reads_a_table_as_told(run, tmp_path):
    y = run.examples.inputs.sum(axis=1).round(3)
    pd.DataFrame({"a": y}).to_csv(tmp_path / "y.csv", index=False, sep=";", decimal=",")
    table = ["--targets", tmp_path / "y.csv", "--target", "a"]
    facts = as_json("train", run.path, *table, "--decimal", ",", "--header", "1")
    assert facts["test"]["r2"] == pytest.approx(train(run, targets=y)["r2"].sel(split="test"))


def test_a_target_of_zero_leaves_the_nmse_undefined_and_says_so(run, tmp_path):
    y = run.examples.targets.values[:, 0].copy()
    y[-1] = 0
    pd.DataFrame({"y": y}).to_csv(tmp_path / "y.csv", index=False)
    facts = as_json("train", run.path, "--targets", tmp_path / "y.csv", "--target", "y")
    assert facts["test"]["nmse"] is None
    assert facts["train"]["nmse"] > 0
    assert facts["test"]["r2"] > 0.5
    assert "The paper's relative error is undefined: a test target is 0." in facts["notes"]


@pytest.mark.parametrize(("method", "least"), [("ridge", 0.75), ("eigentask", 0.75), ("pinv", 0.6)])
def test_labels_are_classified_and_an_unseen_one_counts_as_an_error(run, method, least):
    labels = np.where(run.examples.inputs.sum(axis=1) > 2.5, "bright", "dim").astype(object)
    labels[-2:] = "absent"
    result = train(run, targets=labels, method=method)
    test = result.sel(split="test")
    assert result["label"].values.tolist() == ["bright", "dim"]
    assert test["confusion"].sel(true_label="absent").sum() == 2
    assert test["confusion"].sel(predicted_label="absent").sum() == 0
    assert least < test["accuracy"] == np.trace(test["confusion"]) / 60
    assert "'absent'" in result.attrs["notes"]


@pytest.mark.parametrize("values", [(0, 7), (-0.5, 0.5)])
def test_two_values_are_classified(run, values):
    y = np.where(run.examples.inputs[:, 0] > 0.5, *values)
    assert train(run, targets=y, baselines=False)["label"].values.tolist() == [*map(str, values)]
    assert "r2" in train(run, targets=y, kind="regression", baselines=False)


def test_class_codes_are_asked_about_in_arrays_and_tables(run, tmp_path):
    codes = (run.examples.inputs[:, 0] * 3).astype(int)
    pd.DataFrame({"y": codes}).to_csv(tmp_path / "y.csv", index=False)
    for given in ({"targets": codes}, {"targets": tmp_path / "y.csv", "target": "y"}):
        with pytest.raises(InputError, match="--kind classification or --kind regression"):
            train(run, **given)
        assert "accuracy" in train(run, kind="classification", baselines=False, **given)
        assert "r2" in train(run, kind="regression", baselines=False, **given)
    assert "accuracy" in train(run, targets=pd.Series(codes, dtype="category"), baselines=False)


def test_class_codes_are_asked_about_at_train_and_not_at_run(tmp_path):
    x = np.random.default_rng(0).random((40, 2))
    table = pd.DataFrame(x, columns=["a", "b"]).assign(y=(3 * x[:, 0]).astype(int))
    table.to_csv(tmp_path / "t.csv", index=False)
    data, out = {"file": tmp_path / "t.csv", "target": "y"}, tmp_path / "run.zarr"
    acquired(out, shots=100, data=data)
    refusal = invoke("train", out)
    assert refusal.code and "--kind" in refusal.stderr
    assert "accuracy" in as_json("train", out, "--kind", "classification")["test"]
    assert acquired(out, shots=100, data=data | {"kind": "regression"}).shots_new == 0
    assert "r2" in as_json("train", out)["test"]


def test_scaled_mse_stands_beside_the_papers_relative_error(run):
    result = train(run)
    test = result.isel(input=~result["is_train"].values)
    expected = ((test["prediction"] - test["truth"]) ** 2).mean() / test["truth"].var()
    facts, text = as_json("train", run.path), invoke("train", run.path).stdout
    assert facts["test"]["scaled_mse"] == pytest.approx(float(expected))
    assert facts["baselines"]["linear"]["test"]["scaled_mse"] > 0
    assert "scaled_mse" in text and "paper's relative error" in text and "NMSE" not in text


def test_the_papers_relative_error_has_no_interval(run):
    assert train(run, baselines=False)["nmse_interval"].isnull().all()


def test_intervals_are_seeded_and_hold_the_score(run):
    first, again, other = (train(run, seed=seed) for seed in (0, 0, 1))
    assert first.identical(again)
    assert not first["r2_interval"].equals(other["r2_interval"])
    low, high = first["r2_interval"].T
    assert ((low < first["r2"]) & (first["r2"] < high)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exact": True, "shots": 10}, "not both"),
        ({"shots": 10**6}, "has only 100,000"),
        ({"n_features": 32}, "give 31 features"),
        ({"n_features": 0}, "at least 1"),
        ({"features": "cumulants"}, "no feature set"),
        ({"features": "covariances", "max_order": 3}, "of order 2"),
        ({"method": "eigentask", "exact": True}, "no exact features"),
        ({"targets": np.ones(5)}, "each of its 180 inputs"),
        ({"targets": np.r_[np.ones(179), np.inf]}, "input 179 is inf"),
        ({"targets": ["a"] * 179 + [None]}, "input 179 is None"),
        ({"targets": np.ones(180, complex)}, "real numbers or text"),
        ({"targets": ["a"] * 180, "kind": "regression"}, "holds text"),
        ({"targets": "y.csv"}, "--target COLUMN"),
        ({"target": "z"}, 'no target "z"'),
    ],
)
def test_mistakes_are_named(run, options, message):
    with pytest.raises(InputError, match=message):
        train(run, **options)


def test_a_run_without_targets_or_test_rows_says_so(tmp_path):
    shots, y = poisson_shots(10)
    run = imported(tmp_path / "a", shots, None, test=0)
    assert "--targets FILE" in invoke("train", run.path).stderr
    result = train(run, targets=y)
    assert np.isnan(result["r2"].sel(split="test"))
    assert "no test scores" in result.attrs["notes"]


@pytest.mark.parametrize("method", ["pinv", "eigentask"])
def test_each_point_of_a_curve_is_what_train_gives(run, method):
    curves = score_curves(run, n_features=[7, 31], shots=[1e3, 1e5], method=method, exact=True)
    point = curves.sel(n_features=7, shots=1_000)
    alone = train(run, n_features=7, shots=1_000, method=method)
    for name in ("nmse", "r2", "baseline_r2"):
        np.testing.assert_allclose(point[name], alone[name], rtol=1e-6)
    exact = train(run, n_features=7, exact=True, method=method.replace("eigentask", "ridge"))
    np.testing.assert_allclose(point["exact_r2"], exact["r2"])


def test_by_default_curves_cover_every_feature_and_each_decade(run):
    curves = score_curves(run, baselines=False)
    assert curves["shots"].values.tolist() == [100, 1_000, 10_000, 100_000]
    assert curves["n_features"].values.tolist() == list(range(1, 32))
    assert (curves["r2"].sel(split="test", n_features=31).diff("shots") > 0).all()


def test_the_command_prints_scores_beside_baselines(run):
    facts, result = as_json("train", run.path), train(run)
    for split in ("train", "test"):
        for name in ("nmse", "r2"):
            assert facts[split][name] == result[name].sel(split=split)
            baseline = result[f"baseline_{name}"].sel(split=split, baseline="linear")
            assert facts["baselines"]["linear"][split][name] == baseline
    text = invoke("train", run.path).stdout
    assert f"{facts['test']['r2']:.4g}" in text
    assert "linear fit" in text


def test_training_does_not_import_scikit_learn(run):
    code = (
        "import sys; from photonqrc.analysis.readout.train import train; train(sys.argv[1]);"
        "print('sklearn' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, run.path]).strip() == b"False"

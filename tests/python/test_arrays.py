"""Runs of arrays and DataFrames, in memory and stored."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import photonqrc as qrc
from tests.acquisition.runs import stored_rows

X = np.random.default_rng(0).random((160, 3))
Y = 1 + X**2 @ [1, 2, 3]
TABLE = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=Y, day=np.arange(160) // 8)
U = np.linalg.qr(np.random.default_rng(1).normal(size=(3, 3)) + 1j)[0]
CHIP = {"driver": "simulator", "modes": 3}


def linear(X, gain=0.5):
    return qrc.Circuits(gain * X, unitary=U)


class Referenced(qrc.Encoding):
    gain: float = 0.5
    reference_rows: int = 1
    by_phases: bool = False

    def encode(self, X, state):
        return linear(X, self.gain)

    def reference(self, state):
        mesh = {"phases": np.zeros(6)} if self.by_phases else {"unitary": U.T}
        return qrc.Circuits(np.ones((self.reference_rows, 3)), **mesh)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def acquire(out="run", **keys):
    return qrc.acquire(out=out, progress=False, **{"device": CHIP, "shots": 1000, "seed": 1} | keys)


@pytest.mark.parametrize("encoding", [None, {"signed": True}, "phase", linear])
def test_memory_and_disk_give_the_same_run(encoding):
    run = qrc.Reservoir(CHIP, encoding=encoding, seed=1).run(X, Y, shots=1000)
    assert (run.path, list(Path().iterdir())) == (None, [])
    saved, stored = run.save("saved"), acquire(X=X, y=Y, encoding=encoding)
    assert np.array_equal(stored_rows(saved.path), stored_rows(stored.path))
    xr.testing.assert_identical(qrc.train(run), qrc.train(stored))
    assert acquire("saved", X=X, y=Y, encoding=encoding, shots=1500).shots_new == 160 * 500
    with pytest.raises(qrc.PhotonQRCError, match="already exists"):
        run.save("saved")


def test_every_analysis_takes_a_run_in_memory():
    run = qrc.Reservoir(CHIP, encoding=linear, seed=1).run(X, Y, shots=100_000)
    assert qrc.train(run)["r2"].sel(split="test") > 0.8
    assert qrc.validate(run).attrs["verdict"] == "consistent"
    saved = run.save("saved")
    for analysis in (
        qrc.memory_capacity,
        qrc.resolvable_capacity,
        qrc.processing_capacity,
        qrc.score_curves,
        qrc.characterize,
    ):
        xr.testing.assert_equal(analysis(run), analysis(saved))
    page = qrc.write_report(run, "report.html", progress=False).read_text()
    assert "own: linear" in page
    with pytest.raises(qrc.InputError, match="Give out"):
        qrc.write_report(run)


def test_counts_in_memory_are_trained_on():
    counts = qrc.sample(CHIP, linear(X), 100_000, seed=1)
    assert qrc.train(counts, targets=Y)["r2"].sel(split="test") > 0.8
    with pytest.raises(qrc.InputError, match="Dataset is not a run"):
        qrc.train(qrc.estimate(counts))


def test_the_scaling_is_learnt_from_training_rows_and_later_runs_have_fresh_shots():
    reservoir = qrc.Reservoir(CHIP, seed=1)
    first, second = reservoir.run(X, Y, 1000), reservoir.run(X, Y, 1000)
    assert np.array_equal(first.setup.encoder.state["high"], X[first.examples.is_train].max(axis=0))
    noise = [(run.features()["mean"] - run.exact()).values[:, 0] for run in (first, second)]
    assert abs(np.corrcoef(*noise)[0, 1]) < 0.3
    new = reservoir.run(X[:5], shots=1000)
    assert not new.examples.is_train.any()
    assert qrc.predict(qrc.train(first), new).shape == (5, 1)


def test_a_dataframe_gives_the_run_that_its_file_does():
    TABLE.to_csv("table.csv", index=False)
    experiment = {"data": {"file": "table.csv", "target": "y", "group": "day", "test": 0.5}}
    from_file = acquire("file", experiment=experiment)
    for name, keys in {
        "replaced": {"experiment": experiment, "X": TABLE},
        "named": {"X": TABLE, "y": "y", "groups": "day", "test": 0.5},
        "apart": {"X": TABLE[list("abc")], "y": TABLE.y, "groups": TABLE.day, "test": 0.5},
    }.items():
        xr.testing.assert_identical(qrc.train(acquire(name, **keys)), qrc.train(from_file))


def test_new_rows_are_matched_by_their_columns_names():
    reservoir = qrc.Reservoir(CHIP, seed=1)
    run = reservoir.run(TABLE[list("abc")], TABLE.y, 10).save("first")
    shuffled = TABLE[list("cab")]
    for later in (reservoir.run(shuffled, shots=10), acquire(X=shuffled, reservoir=run)):
        assert later.exact().equals(run.exact())


def test_labels_and_categories_are_classified():
    for labels in (np.where(Y > 3, "high", "low"), pd.Series(X[:, 0] // 0.34, dtype="category")):
        assert "accuracy" in qrc.train(qrc.Reservoir(CHIP).run(X, labels, 1000), baselines=False)


def test_info_names_the_task_that_train_will_do():
    tasks = [
        qrc.run_info(qrc.Reservoir(CHIP).run(X, np.arange(160) % n, 1, kind=kind))["task"]
        for n, kind in ((2, None), (2, "regression"), (3, None))
    ]
    assert tasks == ["classification", "regression", "classes or a quantity"]


def test_an_input_with_one_shot_has_no_covariances():
    shots = np.random.default_rng(0).poisson(1, (160, 50, 3))
    counts = qrc.Counts.from_shots([shots[0, :1], *shots[1:]])
    result = qrc.train(counts, targets=Y, features="covariances")
    assert result.attrs["inputs_missing"] == 1


def test_a_series_is_asked_about():
    series = np.sin(np.arange(300)[:, None] / [17, 23, 31])
    with pytest.raises(qrc.InputError, match="very similar inputs"):
        qrc.Reservoir(CHIP).run(series, series[:, 0], 10)
    run = qrc.Reservoir(CHIP).run(series, series[:, 0], 10, split="ordered")
    assert run.examples.is_train.tolist() == [True] * 225 + [False] * 75


def test_a_readout_knows_its_function():
    readout = qrc.train(acquire("first", X=X, y=Y, encoding=linear), baselines=False)
    assert len(qrc.predict(readout, acquire("same", X=X[:9], encoding=lambda X: linear(X)))) == 9
    others = [
        lambda X: linear(X, 0.51),
        lambda X: linear(X / X.max()),
        lambda X: linear(X.clip(max=50)),
    ]
    for k, other in enumerate(others):
        with pytest.raises(qrc.InputError, match="the circuits that the encoding gives"):
            qrc.predict(readout, acquire(f"other{k}", X=X[:9], encoding=other))
    with pytest.raises(qrc.InputError, match="Give it again"):
        acquire("later", X=X, reservoir="first")
    assert (
        len(qrc.predict(readout, acquire("later", X=X, reservoir="first", encoding=linear))) == 160
    )


def test_new_inputs_are_refused_another_function_than_their_reservoirs():
    def wavelengths(X, width=40):
        return linear(np.clip((X - 1540) / width, 0, 1))

    first = acquire("first", X=1540 + 20 * X, encoding=wavelengths)
    with pytest.raises(qrc.InputError, match=r"another encoding: .* differs in squeezing"):
        acquire("later", X=X, reservoir=first, encoding=partial(wavelengths, width=41))
    assert not Path("later").exists()
    with pytest.raises(qrc.InputError, match=r"with run.save\(FOLDER\)"):
        acquire("later", X=X, reservoir=qrc.Reservoir(CHIP).run(X, Y, 1))


def test_a_run_records_the_keys_of_python_code_and_names_those_that_changed():
    for out, encoding in (("object", Referenced), ("function", partial(partial, linear))):
        run = acquire(out, X=X, encoding=encoding(gain=0.2))
        assert run.setup.record.experiment.encoding["gain"] == 0.2
        with pytest.raises(qrc.InputError, match=r"encoding.gain was 0.2 and is now 0.3"):
            acquire(out, X=X, encoding=encoding(gain=0.3))


def test_a_run_is_topped_up_when_it_has_grown_long_enough_for_a_reference():
    acquire(X=X, encoding=Referenced())
    assert acquire(X=X, encoding=Referenced(), shots=1001, reference_share=0.1).shots_new == 160


@pytest.mark.parametrize(
    ("encoding", "r"), [(linear, 0.5), ({"signed": True, "max_r": 0.4}, 0.2), ({"max_r": 0.4}, 0.2)]
)
def test_the_reference_circuit_is_lit(encoding, r):
    scan = np.linspace([0, 0, 0], 1, 8)
    run = acquire(X=scan, split="random", encoding=encoding, reference_share=0.1)
    assert run.setup.circuit_role[-1] == "reference"
    np.testing.assert_allclose(run.setup.circuits.squeezing[-1], r)


def test_a_readout_of_given_circuits_knows_their_shared_unitary():
    readout = qrc.train(acquire(circuits=linear(X), y=Y), baselines=False)
    for name, unitary in (("shared", U), ("each", np.tile(U, (9, 1, 1)))):
        assert len(qrc.predict(readout, acquire(name, circuits=qrc.Circuits(X[:9], unitary)))) == 9
    with pytest.raises(qrc.InputError, match="the unitary"):
        qrc.predict(readout, acquire("other", circuits=qrc.Circuits(X[:9], U.T)))


def test_columns_may_have_two_levels_of_names():
    table = pd.DataFrame(X, columns=pd.MultiIndex.from_product([["u"], ["a", "b", "c"]]))
    assert acquire(X=table, y=Y).examples.columns == ("('u', 'a')", "('u', 'b')", "('u', 'c')")


def test_a_refused_run_leaves_the_reservoir_unfitted():
    reservoir = qrc.Reservoir("sim32", seed=1)
    with pytest.raises(qrc.PhotonQRCError, match="Take fewer shots"):
        reservoir.run(1000 * X, Y, 10**13)
    fresh = qrc.Reservoir("sim32", seed=1)
    assert np.array_equal(reservoir.circuits(X).squeezing, fresh.circuits(X).squeezing)


def test_an_experiments_target_is_no_input_when_other_targets_are_given():
    experiment = {"data": {"file": "table.csv", "target": "Y", "group": "day"}}
    run = acquire(experiment=experiment, X=TABLE, y=Y**2, groups=np.arange(160) // 4)
    assert run.examples.columns == ("a", "b", "c")


def test_targets_as_a_list_of_names_or_a_table_of_categories():
    examples = qrc.Reservoir(CHIP).run(TABLE, ["y", "day"], 1).examples
    assert (examples.columns, examples.targets.names) == (("a", "b", "c"), ("y", "day"))
    labels = ["a", "b"] * 80
    assert (
        qrc.Reservoir(CHIP).run(TABLE, labels, 1).examples.targets.values[:, 0].tolist() == labels
    )
    classes = pd.DataFrame({"class": pd.Categorical([0, 1] * 80)})
    assert qrc.Reservoir(CHIP).run(X, classes, 1).examples.targets.are_labels


def test_circuits_keep_their_values_when_the_callers_array_is_filled_again():
    squeezing, unitary = np.full((2, 3), 0.1), U.copy()
    circuits = qrc.Circuits(squeezing, unitary=unitary)
    squeezing[:], unitary[:] = 0.2, 0
    assert (circuits.squeezing == 0.1).all()
    assert np.array_equal(circuits.unitary, U)


def test_a_function_that_scales_by_its_batch_matches_no_other_run():
    reservoir = qrc.Reservoir(CHIP, encoding=lambda X: linear(X / X.max()))
    run = reservoir.run(X, Y, 100)
    readout = qrc.train(run, baselines=False)
    assert len(qrc.predict(readout, run)) == 160
    with pytest.raises(qrc.InputError, match="different reservoir"):
        qrc.predict(readout, reservoir.run(X / 2, shots=100))


def test_an_encoding_cannot_change_the_stored_inputs():
    def in_place(X):
        X *= 0.5
        return linear(X)

    assert np.array_equal(qrc.Reservoir(CHIP, encoding=in_place).run(X, Y, 1).examples.inputs, X)


@pytest.mark.filterwarnings("ignore::photonqrc.reservoir.ClippedInputsWarning")
@pytest.mark.parametrize(
    ("encoding", "key", "values"),
    [
        (None, "max_db", [0.05, 5]),
        ({"max_r": 0.1}, "max_db", [0.05, 5]),
        (linear, "gain", [0.005, 0.5]),
        (Referenced, "gain", [0.005, 0.5]),
    ],
)
def test_a_grid_search_reaches_the_encodings_keys(encoding, key, values):
    reservoir = qrc.Reservoir(CHIP, encoding=encoding, shots=10_000, seed=1)
    name, before = f"reservoir__encoding__{key}", repr(encoding)
    search = GridSearchCV(make_pipeline(reservoir, qrc.Readout()), {name: values}, cv=2)
    poor, good = search.fit(X, Y).cv_results_["mean_test_score"]
    assert poor < 0.1 < 0.4 < good
    assert clone(search.best_estimator_).get_params()[name] == values[1]
    assert repr(reservoir.encoding) == before


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"encoding": lambda X: linear(X[:-1])}, "159 circuits for 160 inputs"),
        ({"encoding": lambda X: 0.3 * X}, "returned ndarray. Return photonqrc.Circuits"),
        ({"encoding": lambda X: linear(X * np.nan)}, r"squeezing\[0, 0\] is nan"),
        ({"encoding": lambda X: linear(X, 10)}, "past the limit of 3"),
        ({"encoding": "angles"}, "not installed. The installed kinds are: squeezing, phase, displ"),
        ({"encoding": 3}, "should be a table of keys"),
        ({"X": np.where(X > 0.99, np.nan, X)}, "has nan in column"),
        ({"X": np.ma.masked_greater(X, 0.99)}, r"X\[\d+, \d\] is masked"),
        ({"y": np.ma.masked_greater(Y, 5)}, r"targets\[\d+\] is masked"),
        ({"groups": np.ma.masked_greater(np.arange(160), 5)}, r"groups\[6\] is masked"),
        ({"encoding": lambda X: linear(np.ma.masked_greater(X, 0.9))}, r"squeezing.* is masked"),
        ({"X": [[1, 2], [3]]}, "rows of X differ in length"),
        ({"y": [[1]] * 159 + [[1, 2]]}, "rows of targets differ in length"),
        ({"X": TABLE, "y": TABLE.y}, 'The target "y" is also a column of X. Give y="y"'),
        ({"X": TABLE, "y": TABLE[["y"]]}, 'The target "y" is also a column of X'),
        ({"X": TABLE.rename(columns={"a": "y"}), "y": "y"}, '2 columns are named "y"'),
        ({"encoding": linear, "unitary": U}, "unitary would have no effect"),
        ({"encoding": lambda X, state: 0}, r"takes \(X, state\), but would be called with \(X\)"),
        ({"encoding": partial(linear, gian=1)}, r"gain=0.5\), but .* with \(X, gian=1\)"),
        ({"encoding": Referenced(reference_rows=2)}, "Return one circuit"),
        (
            {"encoding": Referenced(by_phases=True)},
            "settings that encode gives: squeezing, unitary",
        ),
        ({"device": linear(X)}, "should be a name"),
        ({"X": X + 0j}, "must be real numbers"),
        ({"X": TABLE.assign(name="a")}, 'Column "name" of X'),
        ({"X": X[:0], "y": None}, "0 rows"),
        ({"y": Y[:-1]}, "y has 159 rows, and there are 160"),
        ({"X": TABLE, "y": TABLE.y[::-1]}, "different indexes"),
        ({"X": TABLE, "y": "z"}, 'no column "z"'),
        ({"X": None}, "need X or circuits"),
        ({"X": None, "y": None}, "needs either task or file"),
        ({"circuits": linear(X), "encoding": linear}, "Leave out encoding"),
        ({"sead": 1}, 'Did you mean "seed"'),
    ],
)
def test_mistakes_are_named_before_anything_is_stored(keys, message):
    with pytest.raises(qrc.InputError, match=message):
        acquire(**{"X": X, "y": Y} | keys)
    assert not list(Path().iterdir())


def test_shots_are_imported_with_a_unitary_that_is_an_array():
    np.save("shots.npy", np.random.default_rng(0).poisson(0.5, (20, 50, 3)))
    Path("chip.toml").write_text('driver = "simulator"\nmodes = 3')
    data = {"task": "surface", "train": 15, "test": 5}
    experiment = {"device": "chip.toml", "shots": 50, "seed": 1, "unitary": U, "data": data}
    run = qrc.import_shots("shots.npy", "run", experiment, progress=False)
    assert np.array_equal(run.setup.circuits.unitary, U)

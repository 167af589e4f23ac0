import hashlib
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from photonqrc.acquisition import import_shots as importing
from photonqrc.acquisition.acquire import acquire
from photonqrc.acquisition.import_shots import import_shots
from photonqrc.analysis.readout.train import train
from photonqrc.data.shots import source as shot_source
from photonqrc.errors import InputError, PhotonQRCError, StoreError
from photonqrc.run import open_run
from tests.commands import as_json, invoke

SHOTS = [np.random.default_rng(k).poisson(0.2 + k / 10, (300 + k, 5)) for k in range(12)]
EXPERIMENT = {
    "device": "sim5",
    "shots": 1,
    "seed": 1,
    "data": {"task": "polynomial", "train": 8, "test": 4},
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shots").mkdir()
    for k, shots in enumerate(SHOTS):
        if k % 2:
            np.save(f"shots/in{k}.npy", shots)
        else:
            np.savetxt(f"shots/in{k}.csv", shots, "%d", ",")


def test_files_become_inputs_in_natural_order(monkeypatch):
    monkeypatch.setattr(shot_source, "MAX_BLOCK_ROWS", 100)
    monkeypatch.setattr("photonqrc.acquisition.import_blocks.BATCH_BYTES", 20_000)
    run = import_shots(sorted(Path("shots").iterdir()), "deep/run.zarr")
    for k, shots in enumerate(SHOTS):
        np.testing.assert_array_equal(run.shots(k), shots)
    record = run.setup.record
    assert (record.simulated, record.profile.driver, run.setup.circuits) == (False, "import", None)
    assert run.examples.inputs.shape == (12, 0)
    assert run.examples.is_train.sum() == 9
    last = record.provenance["files"][-1]
    assert last["name"] == "shots/in11.npy"
    assert last["sha256"] == hashlib.sha256(Path("shots/in11.npy").read_bytes()).hexdigest()
    stored = xr.open_zarr("deep/run.zarr", chunks=None)
    np.testing.assert_array_equal(stored["pattern"], np.concatenate(SHOTS))


def test_the_command_shows_the_order_and_the_run_trains():
    result = invoke("import", "shots/*", "--out", "run.zarr")
    assert result.code == 0, result.stderr
    assert "shots/in10.csv (310 shots)" in result.stdout.split("input 10")[1].splitlines()[0]
    facts = as_json("info", "run.zarr")
    assert [facts[key] for key in ("inputs", "modes", "complete", "simulated")] == [12, 5, 1, 0]
    assert facts["shots_total"] == sum(map(len, SHOTS))
    Path("y.csv").write_text("y\n" + "".join(f"{k + 0.5}\n" for k in range(12)))
    scores = as_json("train", "run.zarr", "--targets", "y.csv", "--target", "y", "--n-features", 5)
    assert scores["test"]["r2"] > 0.9


def test_borealis(public_data):
    file = public_data / "borealis" / "QCS_SV_r0.978.csv"
    facts = as_json("import", file, "--out", "run.zarr")
    assert (facts["inputs"], facts["modes"], facts["shots_total"]) == (1, 2, 993_000)
    as_json("features", "run.zarr", "--out", "f.csv")
    means = np.loadtxt("f.csv", delimiter=",", skiprows=1)[1:]
    assert means.tolist() == [total / 993_000 for total in (292_961, 245_948, 74_077)]


def test_a_bad_file_leaves_nothing_and_nothing_is_overwritten(tmp_path):
    np.save("shots/in12.npy", -SHOTS[0])
    result = invoke("import", "shots", "--out", "run.zarr")
    assert result.code == 1
    assert "in12.npy, shot" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["shots"]
    run = import_shots("shots/in1.npy", "run.zarr")
    with pytest.raises(StoreError, match="already exists"):
        import_shots("shots/in3.npy", "run.zarr")
    np.testing.assert_array_equal(run.shots(0), SHOTS[1])


def test_a_file_that_grows_meanwhile_is_refused(monkeypatch):
    write = importing.write_pieces

    def append_and_write(*arguments):
        with Path("shots/in0.csv").open("a") as file:
            file.write("0,0,0,0,0\n")
        write(*arguments)

    monkeypatch.setattr(importing, "write_pieces", append_and_write)
    with pytest.raises(InputError, match="changed while it was read"):
        import_shots("shots", "run.zarr")


def test_histograms_and_empty_files():
    Path("a.csv").write_text("n0,n1,count\n0,0,9000000000\n2,1,1000000000\n5,5,0\n")
    Path("b.csv").write_text("n0,n1\n")
    run = import_shots(["a.csv", "b.csv"], "run.zarr")
    np.testing.assert_array_equal(run.features()["mean"], [[0.2, 0.1, 0.2], [np.nan] * 3])
    assert not run.stored.blocks.ordered.any()
    with pytest.raises(InputError, match="holds no shots"):
        import_shots("b.csv", "other.zarr")


@pytest.mark.parametrize(
    ("text", "cause"), [("n0,n1,n2\n0,1,0\n", "has 3 modes"), ("idler,signal\n0,3\n", "columns")]
)
def test_files_must_agree_on_their_modes(text, cause):
    Path("a.csv").write_text("signal,idler\n1,0\n")
    Path("b.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        import_shots("?.csv", "run.zarr")


def test_an_experiment_gives_inputs_targets_and_circuits():
    run = import_shots("shots", "run.zarr", EXPERIMENT)
    twin = acquire(EXPERIMENT, out="twin.zarr")
    np.testing.assert_array_equal(run.examples.targets.values, twin.examples.targets.values)
    xr.testing.assert_identical(run.exact(), twin.exact())
    facts = as_json("info", "run.zarr")
    assert (facts["complete"], facts["simulated"]) == (True, False)
    with pytest.raises(PhotonQRCError):
        acquire(EXPERIMENT | {"shots": 1000}, out="run.zarr")
    assert as_json("info", "run.zarr")["shots_total"] == sum(map(len, SHOTS))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"data": {"task": "polynomial", "train": 8, "test": 5}}, "12 inputs, but .* has 13"),
        ({"device": "six.toml"}, "5 modes, but .* has 6"),
        ({"device": "clicks.toml"}, "more than the device's detectors"),
        ({"seed": None}, "no seed"),
    ],
)
def test_an_experiment_must_fit_the_shots(change, cause):
    Path("six.toml").write_text('driver = "simulator"\nmodes = 6')
    Path("clicks.toml").write_text('driver = "simulator"\nmodes = 5\ndetectors.kind = "click"')
    with pytest.raises(InputError, match=cause):
        import_shots("shots", "run.zarr", EXPERIMENT | change)


@pytest.mark.parametrize(
    ("header", "row", "order", "columns"),
    [
        ("x,y", "{k}.5,{k}.25", 1, ("x",)),
        ("y", "{k}.25", 1, ()),
        ("input,x,y", "{k},{k}.5,{k}.25", -1, ("x",)),
        ("File,x,y", "in{k},{k}.5,{k}.25", -1, ("x",)),
        ("file,notes,x,y", "in{k},fine,{k}.5,{k}.25", -1, ("x",)),
        ("path,y", "D:\\lab\\in{k}.{suffix},{k}.25", -1, ()),
    ],
)
def test_inputs_and_targets_from_a_table(header, row, order, columns):
    rows = [row.format(k=k, suffix=["csv", "npy"][k % 2]) for k in range(12)][::order]
    Path("shots/table.csv").write_text("\n".join([header, *rows]))
    examples = import_shots("shots", "run.zarr", inputs="shots/table.csv", target="y").examples
    assert examples.columns == columns
    assert examples.inputs.tolist() == [[k + 0.5] * len(columns) for k in range(12)]
    assert examples.targets.values[:, 0].tolist() == [k + 0.25 for k in range(12)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"inputs": "short.csv"}, "2 rows of values, but the run has 12"),
        ({"inputs": "names.csv"}, "no row for shots.in0"),
        ({"target": "y"}, "--inputs"),
        ({"experiment": EXPERIMENT, "test": 0.5}, "with --experiment"),
        ({"colums": "a"}, 'Did you mean "columns"'),
        ({"encoding": "hex"}, "no such text encoding"),
    ],
)
def test_mistaken_options_are_refused(options, cause):
    Path("short.csv").write_text("x\n0.5\n0.7\n")
    Path("names.csv").write_text("file,x\n" + "".join(f"in{k + 1},0.5\n" for k in range(12)))
    with pytest.raises(InputError, match=cause):
        import_shots("shots", "run.zarr", **options)


@pytest.mark.parametrize(("name", "cell"), [("file", "in{}"), ("input", "{}")])
def test_every_table_can_say_whose_shots_a_row_has(name, cell):
    order = [*range(5, 12), *range(5)]
    rows = "".join(f"{cell.format(k)},{k}.5,{k}.25\n" for k in order)
    Path("t.csv").write_text(f"{name},x,y\n{rows}")
    truth = train(import_shots("shots", "bare.zarr"), targets="t.csv", target="y")["truth"]
    assert truth.values[:, 0].tolist() == [k + 0.25 for k in range(12)]
    experiment = EXPERIMENT | {"data": {"file": "t.csv", "target": "y"}}
    if name == "input":
        with pytest.raises(InputError, match='Sort them by column "input"'):
            import_shots("shots", "run.zarr", experiment)
        return
    run = import_shots("shots", "run.zarr", experiment)
    assert run.examples.inputs[:, 0].tolist() == [k + 0.5 for k in order]
    assert run.shots_stored.tolist() == [len(SHOTS[k]) for k in order]


def test_the_table_of_inputs_takes_a_tables_keys():
    rows = "".join(f"{k + 1},125;Kim;0;{k + 1},250\n" for k in range(12))
    Path("t.csv").write_text(f"Größe;by;dark;y\n{rows}", encoding="cp1252")
    keys = [f"--table={key}" for key in ("encoding=cp1252", "decimal=,", "columns=dark,größe")]
    as_json("import", "shots", "--out", "run.zarr", "--inputs", "t.csv", "--target", "y", *keys)
    assert open_run("run.zarr").examples.inputs.tolist() == [[0, k + 1.125] for k in range(12)]

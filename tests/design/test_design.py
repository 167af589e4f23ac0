"""`design` as a user meets it."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import photonqrc as qrc
from photonqrc.acquisition.prepare import prepare
from photonqrc.errors import InputError, LimitError
from photonqrc.optics.mesh import mesh_unitary
from photonqrc.report.provenance import provenance_section
from photonqrc.spec.experiment import load_experiment
from photonqrc.store.calibrations import read_record, write_record
from tests.commands import as_json, invoke
from tests.mock_chip.driver import plugged_in
from tests.mock_chip.panel import panel

QUICK = {"steps": 25, "progress": False}
SMALL = {"device": "sim5", "shots": 1000, "seed": 1}
SMALL |= {"data": {"task": "polynomial", "train": 300, "test": 200}}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def designed():
    return qrc.design(SMALL, **QUICK)


def score(experiment, place="run.zarr", **keys):
    run = qrc.acquire(experiment, place, progress=False, **keys)
    result = qrc.train(run, baselines=False)
    return float(result["r2" if "r2" in result else "accuracy"].sel(split="test"))


def table(rows=120, seed=0):
    X = np.random.default_rng(seed).random((rows, 3))
    return pd.DataFrame(X * [1, 1000, 0.01], columns=["a", "b", "c"]).assign(y=X.sum(axis=1) ** 2)


def table_experiment(folder=Path()):
    folder.mkdir(exist_ok=True)
    table().to_csv(folder / "rows.csv", index=False)
    (folder / "chip.toml").write_text('driver = "simulator"\nmodes = 3\n')
    text = 'device = "chip.toml"\nshots = 1000\nnotes = "a \\"b\\"\\n[c]"\n'
    (folder / "given.toml").write_text(text + '[data]\nfile = "rows.csv"\ntarget = "y"\n')
    return folder / "given.toml"


def test_a_thousand_designed_shots_beat_a_hundred_thousand_random_ones(designed):
    assert score(designed) > 0.96 > score(SMALL, "given.zarr", shots=100_000)
    assert designed.design.after == pytest.approx(score(designed), abs=0.02)
    assert designed.design.before == pytest.approx(score(SMALL, "few.zarr"), abs=0.08)


def test_the_same_seed_gives_the_same_design(designed):
    assert qrc.design(SMALL, **QUICK) == designed


def test_held_out_rows_play_no_part():
    rows = table()
    keys = {"device": "sim5", "shots": 1000, "seed": 1, "split": "ordered", "test": 30} | QUICK
    first = qrc.design(X=rows, y="y", **keys)
    rows.iloc[-30:] = table(30, seed=1).to_numpy() * 3
    assert first.design.improved
    assert qrc.design(X=rows, y="y", **keys).design == first.design


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.integers(0, 100), st.sampled_from(["squeezing", "displacement"]), st.booleans())
def test_any_input_stays_within_the_brightness_that_the_experiment_allows(seed, kind, signed):
    key, setting = ("max_r", "squeezing") if kind == "squeezing" else ("max_alpha", "displacement")
    keys = {"encoding": {"kind": kind, key: 0.2, "signed": signed}, "seed": seed}
    found = qrc.design(SMALL, steps=5, progress=False, **keys)
    reservoir = qrc.Reservoir("sim5", encoding=found.encoding, design=found.design)
    X = np.random.default_rng(seed).normal(0.5, 3, (200, 5))
    with pytest.warns(UserWarning, match="beyond the encoding's range"):
        values = getattr(reservoir.circuits(X), setting).real
    assert -0.2 * signed - 1e-12 <= values.min() < values.max() <= 0.2 + 1e-12


def test_each_part_can_be_varied_alone():
    given = prepare(SMALL).circuits
    circuit, inputs = (qrc.design(SMALL, vary=vary, **QUICK) for vary in ("circuit", "inputs"))
    assert np.array_equal(prepare(circuit).circuits.squeezing, given.squeezing)
    assert np.array_equal(prepare(inputs).circuits.unitary, given.unitary)
    assert circuit.design.improved and inputs.design.improved
    both = qrc.design(circuit, vary="inputs", **QUICK)
    assert np.array_equal(prepare(both).circuits.unitary, prepare(circuit).circuits.unitary)
    assert both.design.after > circuit.design.after
    assert (both.design.vary, both.design.parameters) == ("all", 25 + 30)


@pytest.mark.parametrize("encoding", ["squeezing", "phase"])
@pytest.mark.parametrize("parts", [["circuit"], ["inputs"], ["inputs", "circuit"]])
def test_a_design_is_the_same_reservoir_under_any_seed(encoding, parts):
    rows, chip = table(), {"driver": "simulator", "modes": 4, "mesh": {}}
    # Little is left to gain after the inputs, so the check discards some seeds' second design.
    found = {"shots": 10**7, "seed": 4, "encoding": encoding}
    for vary in parts:
        found = qrc.design(found, device=chip, X=rows, y="y", vary=vary, steps=8, progress=False)
        assert found.design.improved
    keys = {"encoding": encoding, "design": found.design}
    one, other = (qrc.Reservoir(chip, seed=k, **keys).fit(table(40, k).iloc[:, :3]) for k in (1, 2))
    assert all(np.array_equal(a, other.encoding_.state[k]) for k, a in one.encoding_.state.items())
    state = one.encoding_.state
    assert state["unitary"] == pytest.approx(mesh_unitary(state["phases"][None], 4)[0])


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_target_of_pure_noise_is_not_learnt(seed):
    rng = np.random.default_rng(seed)
    rows = {"X": rng.random((60, 8)), "y": rng.normal(size=60)}
    found = qrc.design(device="sim5", shots=10**6, seed=seed, **rows, **QUICK).design
    assert found.before <= found.after < 0.15
    assert found.history[-1] > 1


def test_a_reservoir_that_cannot_be_bettered_is_kept():
    X = np.random.default_rng(0).random((80, 5)) * 0.2 + np.repeat([0, 0.8], 40)[:, None]
    rows = {"X": X, "y": np.repeat(["dim", "bright"], 40)}
    given = {"device": "sim5", "shots": 10_000, "seed": 1}
    kept = qrc.design(given, "kept.toml", **rows, **QUICK)
    assert (kept.design.before, kept.design.after, kept.design.settings) == (1, 1, {})
    runs = [qrc.acquire(each, f"{k}.zarr", **rows) for k, each in enumerate((given, "kept.toml"))]
    assert runs[0].setup.circuits.digest() == runs[1].setup.circuits.digest()
    assert qrc.run_info(runs[1])["design"] is None


def test_the_worst_mesh_of_x8_passes_after_a_design_and_a_dry_run():
    given = load_experiment("x8").changed(seed=2)
    found = qrc.design(given, **QUICK)
    assert score(found, dry_run=True) > 0.98
    assert np.array_equal(prepare(found).circuits.squeezing, prepare(given).circuits.squeezing)
    run = qrc.open_run("run.zarr")
    assert "mesh phases, over at most" in str(provenance_section(run, qrc.run_info(run)).tables)


@pytest.mark.parametrize(
    "detectors", [{"kind": "click"}, {"pixels": 2}, {"saturation": 2}, {"dead_pulses": 1}]
)
def test_other_detectors_gain_too(detectors):
    chip = {"driver": "simulator", "modes": 3, "detectors": detectors}
    found = qrc.design(SMALL, device=chip, **QUICK)
    assert score(found, device=chip) > max(0.9, score(SMALL, "given.zarr", device=chip))


def test_a_measured_matrix_stays_as_it_is():
    transfer = 0.8 * prepare(SMALL).circuits.unitary[:, :3]
    found = qrc.design(SMALL, transfer=transfer, **QUICK)
    assert found.design.improved
    assert np.array_equal(prepare(found).circuits.transfer, transfer)
    with pytest.raises(InputError, match="no circuit to design"):
        qrc.design(SMALL, transfer=transfer, vary="circuit")


def test_a_design_for_capacity_resolves_more_with_the_same_light():
    found = qrc.design(SMALL, vary="circuit", goal="capacity", **QUICK)
    runs = [qrc.acquire(each, f"{k}.zarr") for k, each in enumerate((SMALL, found))]
    before, after = (float(qrc.resolvable_capacity(run)["capacity"]) for run in runs)
    assert found.design.photons_after == pytest.approx(found.design.photons_before)
    assert after > 1.2 * before


def test_a_design_on_a_calibrated_twin_keeps_its_gain_on_the_mock_chip():
    with plugged_in(panel()["gate-loss"]) as bench:
        qrc.calibrate(bench.profile, yes=True, progress=False)
        given = {"shots": 10_000, "seed": 1, "data": {"task": "surface", "train": 150, "test": 150}}
        jobs, found = len(bench.jobs), qrc.design(given, device=bench.profile, **QUICK)
        assert len(bench.jobs) == jobs and "calibration" in found.design.twin
        gains = []
        for dry_run in (True, False):
            keys = {"device": bench.profile, "yes": True, "dry_run": dry_run}
            after = score(found, f"after-{dry_run}.zarr", **keys)
            gains.append(after - score(given, f"before-{dry_run}.zarr", **keys))
    assert gains[1] > 0.8 * gains[0] > 0.2


def test_the_file_runs_from_anywhere_and_the_run_knows_its_origin(monkeypatch):
    source = table_experiment(Path("lab"))
    facts = as_json("design", source, "--out", "lab/designs/new.toml", "--steps", 20)
    assert facts["after"] > facts["before"] and len(facts["history"]) == 21
    shutil.move("lab", "moved")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    invoke("run", "../moved/designs/new.toml", "--out", "new.zarr")
    assert as_json("run", "../moved/designs/new.toml", "--out", "new.zarr")["shots_new"] == 0
    info = as_json("info", "new.zarr")
    assert (info["design"]["origin"], info["design"]["after"]) == ("given.toml", facts["after"])
    assert 'a "b"\n[c]' in info["notes"]


def test_the_file_holds_the_design_to_the_last_bit(designed):
    qrc.design(SMALL, "new.toml", **QUICK)
    assert load_experiment("new.toml").changed(source=None) == designed


def test_redaction_leaves_the_hashes_of_a_design_whole(designed):
    """Among thousands of hashes in base 64, some look like paths."""
    others = prepare(SMALL | {"seed": 2, "data": {"task": "polynomial", "train": 5000}}).examples
    many = designed.design.having_seen(others, np.arange(5000))
    run = qrc.acquire(designed.changed(design=many), "run.zarr", progress=False)
    qrc.export_run(run, "run.zip")
    assert qrc.open_run("run.zip").setup.record.design.rows_seen == many.rows_seen


def test_no_file_of_the_user_is_replaced():
    source = table_experiment()
    text = source.read_text()
    with pytest.raises(InputError, match="not replaced"):
        qrc.design(source, source)
    assert source.read_text() == text


def test_rows_that_shaped_the_design_are_never_held_out():
    found = qrc.design(table_experiment(), seed=1, **QUICK)
    with pytest.raises(InputError, match="were training rows of the design"):
        qrc.acquire(found, "other.zarr", seed=2)
    reservoir = qrc.Reservoir("chip.toml", design=found.design, seed=2)
    with pytest.raises(InputError, match="were training rows of the design"):
        reservoir.run(pd.read_csv("rows.csv"), "y")
    run = qrc.acquire(found, "run.zarr")
    with pytest.raises(InputError, match="were training rows of the design"):
        qrc.acquire("given.toml", "lent.zarr", reservoir=run, seed=2, test=0.3)
    assert score(found, "new.zarr", X=table(seed=5), y="y", seed=2) > 0.8


def test_rows_that_shaped_the_design_are_known_to_every_run_that_borrows_it():
    keys = {"y": "y", "progress": False}
    found = qrc.design(device="sim5", shots=1000, seed=1, X=table(), y="y", **QUICK)
    other = qrc.acquire(found, "other.zarr", X=table(seed=5), **keys)
    qrc.train(other, out="readout.json", baselines=False)
    keys |= {"device": "sim5", "shots": 1000}
    lent = qrc.acquire(None, "lent.zarr", reservoir=other, X=table(), **keys)
    assert qrc.run_info(lent)["design"] == qrc.run_info(other)["design"]
    assert (qrc.predict("readout.json", lent)["part"] == "train").sum() == 90
    with pytest.raises(InputError, match="were training rows of the design"):
        qrc.acquire(None, "again.zarr", reservoir=lent, X=table(), test=0.5, **keys)
    with pytest.raises(InputError, match="would be a random one"):
        qrc.Reservoir("sim5", design=other.setup.record.design).fit(table().iloc[:, :3])


def test_a_series_is_known_by_its_steps_and_not_by_a_window_that_recurs():
    def bits(seed):
        x = np.random.default_rng(seed).integers(2, size=(400, 1)) * 1.0
        return {"X": x, "y": np.convolve(x[:, 0], [0.3, 1, 0.1, 0.7])[:400]}

    found = qrc.design(device="sim5", shots=1000, seed=1, window=9, **bits(0), **QUICK)
    assert found.design.improved and score(found, **bits(1)) > 0.8
    with pytest.raises(InputError, match="were training rows of the design"):
        qrc.acquire(found, "more.zarr", test=0.5, **bits(0))


def test_a_design_keeps_the_calibration_that_was_found_beside_its_experiment():
    shipped = read_record(min((Path(__file__).parents[2] / "calibration/x8-sim").glob("*.json")))
    record = write_record(shipped.changed(profile=qrc.load_profile("x8")))
    Path("lab").mkdir()
    shutil.move("calibration", "lab")
    Path("lab/a.toml").write_text('device = "x8"\nshots = 9\ndata = {task = "surface", train = 10}')
    with pytest.raises(InputError, match=r"Write new\.toml into .*lab"):
        qrc.design("lab/a.toml", "new.toml")
    assert prepare(qrc.design("lab/a.toml", steps=1)).record.calibration == record


def test_the_file_behind_a_run_is_not_replaced():
    qrc.design(SMALL, "new.toml", steps=1)
    qrc.design(SMALL, "new.toml", steps=2)
    invoke("run", "new.toml")
    with pytest.raises(InputError, match="needs it to resume"):
        qrc.design(SMALL, "new.toml", steps=3)


def test_the_file_names_the_device_that_was_designed_for():
    with pytest.raises(InputError, match="must name its device"):
        qrc.design(SMALL, "new.toml", device=qrc.load_profile("sim5").changed(modes=3))
    Path("lab/devices").mkdir(parents=True)
    Path("lab/devices/sim5.toml").write_text('driver = "simulator"\nmodes = 3\n')
    with pytest.raises(InputError, match="would have another profile"):
        qrc.design(SMALL, "lab/new.toml")
    Path("link.toml").symlink_to("lab/devices/sim5.toml")
    qrc.design(SMALL, "new.toml", device="link.toml", steps=1)
    assert prepare("new.toml").record.profile.name == "link"


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("input_matrix", None, "lacks input_matrix"),
        ("response_gain", None, "lacks response_gain"),
        ("unitary_imag", None, "unitary_real has the shape"),
        ("unitary_imag", [[0.0] * 4] * 5, "same shape"),
        ("unitary_imag", [[0.0] * 5] * 5, "not unitary"),
        ("scale", [0.0] * 5, "scale of 0"),
        ("high", [-1e9] * 5, "low is not below high"),
        ("center", [0.5] * 4, "center has the shape"),
    ],
)
def test_settings_that_were_edited_amiss_are_refused(designed, name, values, message):
    settings = {k: v for k, v in (designed.design.settings | {name: values}).items() if v}
    with pytest.raises(InputError, match=message):
        prepare(designed.changed(design=designed.design.model_dump() | {"settings": settings}))


def test_brightness_may_change_under_a_design(designed):
    dim, bright = (prepare(designed.changed(encoding={"max_r": r})).circuits for r in (0.1, 0.2))
    prepare(designed.changed(encoding={"signed": False, "scaling": "Auto"}))
    assert bright.squeezing == pytest.approx(2 * dim.squeezing)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"unitary": "identity"}, "unitary cannot be combined"),
        ({"encoding": "displacement"}, "made with encoding.kind = 'squeezing'"),
        ({"encoding": {"range": [0, 2]}}, "made with encoding.range left out"),
        ({"encoding": {"signed": True}}, "made with encoding.signed left out"),
        ({"device": "sim32"}, 'designed for the device "sim5"'),
        ({"X": table().assign(d=0.5, e=0.1), "y": "y"}, 'was "x0" in the design'),
    ],
)
def test_what_a_design_was_not_made_for_is_refused(designed, keys, message):
    with pytest.raises(InputError, match=message):
        qrc.acquire(designed, "run.zarr", **keys)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"vary": "both"}, "'all', 'circuit' or 'inputs'"),
        ({"data": {"task": "quadrature"}}, '"states" cannot be designed'),
        ({"encoding": lambda X: qrc.Circuits(X, unitary=np.eye(5))}, "cannot be designed"),
        ({"data": {"task": "surface", "train": 5}}, "needs 10 training rows"),
        ({"X": np.eye(20)}, "needs a target"),
        ({"out": "new.txt"}, "must end in .toml"),
    ],
)
def test_what_cannot_be_designed_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        qrc.design(SMALL, **keys)


def test_too_many_modes_are_refused():
    with pytest.raises(LimitError, match="limit of 64"):
        qrc.design(SMALL, device={"driver": "simulator", "modes": 65})


def test_plan_says_what_a_design_saves_and_its_command_bears_it_out():
    source = table_experiment()
    Path("my chip.toml").write_text('driver = "simulator"\nmodes = 3\n')
    text = invoke("plan", source, "--device", "my chip.toml", "--r2", 0.7, "--design").stdout
    assert float(re.search(r"([\d.]+) times fewer", text)[1]) > 3
    invoke(*shlex.split(text.partition("to design it")[2])[1:])
    shots = int(re.search(r"of runs reach it at (\d+)", text)[1])
    assert 0.7 < score("NEW.toml", shots=shots) < 0.95
    assert qrc.open_run("run.zarr").setup.record.profile.name == "my chip"

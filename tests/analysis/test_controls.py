import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import photonqrc as qrc
from photonqrc.analysis.readout import twin_shots
from photonqrc.analysis.readout.controls import controls_of
from photonqrc.analysis.readout.features import feature_table
from photonqrc.analysis.readout.twin_shots import SimulatedShots, Simulation, simulated_features
from photonqrc.cli.app import app
from photonqrc.errors import InputError
from photonqrc.model.sampling import Cost
from photonqrc.report import controls as report
from tests.analysis.readout_runs import acquired, imported, poisson_shots

X = np.random.default_rng(0).random((90, 3))
Y = X.sum(axis=1) ** 2 + X[:, 0]
CHIP = {"driver": "simulator", "modes": 3}
ALL = ["coherent", "thermal", "no_interferometer"]


def in_memory(device=CHIP, y=Y, shots=10_000, **settings):
    return qrc.Reservoir(device, seed=1, **settings).run(X, y, shots=shots)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return acquired(tmp_path_factory.mktemp("controls") / "run.zarr", shots=10_000)


def features_of(run, control, **options):
    chosen = {k: options.pop(k) for k in ("features", "max_order", "n_features") if k in options}
    table = feature_table(run, run.feature_set(**chosen), **options)
    light = controls_of(run, table.inputs).lights[control]
    return simulated_features(run, table, light, False, 0, lambda share: None)[0]


def test_exact_controls_are_the_readouts_of_their_closed_forms(run):
    circuits, examples = run.setup.circuits, run.examples
    U, n = circuits.unitary, np.sinh(circuits.squeezing) ** 2
    j, k = np.triu_indices(5, 1)
    coherence = np.einsum("js,cs,ks->cjk", U, n, U.conj())
    means = {"coherent": abs(np.sqrt(n) @ U.T) ** 2, "thermal": n @ abs(U.T) ** 2}
    result = qrc.train(run, exact=True, max_order=2, controls=True, baselines=False)
    assert result["control"].values.tolist() == ALL
    for name, m in (means | {"no_interferometer": n}).items():
        pairs = m[:, j] * m[:, k] + (name == "thermal") * abs(coherence[:, j, k]) ** 2
        F, rows = np.hstack([m, pairs]), examples.is_train
        expected = qrc.Readout().fit(F[rows], examples.targets.values[rows]).predict(F)
        np.testing.assert_allclose(result["control_prediction"].sel(control=name), expected, 1e-6)


@pytest.mark.parametrize("shots", [None, 100])
def test_a_control_has_the_poisson_noise_of_as_many_shots(run, shots):
    exact = features_of(run, "coherent", exact=True, max_order=1)
    sampled = features_of(run, "coherent", shots=shots, max_order=1)
    assert np.mean((sampled - exact) ** 2 / exact) * (shots or 10_000) == pytest.approx(1, abs=0.15)


def test_each_input_keeps_its_own_number_of_shots_over_blocks_and_batches(run, monkeypatch):
    monkeypatch.setattr(twin_shots, "check_cost", lambda *request: 100)
    light, shots = Simulation(run.profile, run.setup.circuits[:3]), np.array([250, 1, 100])
    source = replace(SimulatedShots.of(light, shots, 0, lambda share: None), blocks_at_once=2)
    blocks = qrc.Counts.join(list(source.batches()))
    assert blocks.block_shots.tolist() == [100, 100, 50, 1, 100]
    assert source.first_shot.tolist() == [0, 100, 200, 0, 0]
    assert qrc.estimate(source)["shots"].values.tolist() == shots.tolist()


@pytest.mark.parametrize("options", [{"exact": True}, {}, {"features": "covariances"}])
def test_a_control_sees_the_inputs_and_modes_in_view(run, options):
    view = run.select(inputs=range(10, 170), modes=[1, 4])
    whole = features_of(run, "thermal", **(options | {"exact": True}), max_order=2)
    seen = features_of(view, "thermal", **options)
    np.testing.assert_allclose(seen, whole[10:170, [1, 4, 11]], atol=0.012)
    assert abs((seen - whole[10:170, [1, 4, 11]]).mean(axis=0)).max() < 4e-4


def test_under_post_selection_a_control_gets_as_many_pulses(run):
    """Given two photons in all, each of a laser's falls on a mode in proportion to the power."""
    power = features_of(run, "coherent", exact=True, max_order=1)
    total = power.sum(axis=1, keepdims=True)
    share, kept = power / total, 10_000 * total**2 / 2 * np.exp(-total)
    seen = features_of(run.select(photons=2), "coherent", max_order=1)
    variance = 2 * share * (1 - share) / kept
    assert np.mean((seen - 2 * share) ** 2 / variance) == pytest.approx(1, abs=0.15)
    # Few of a laser's inputs have such a shot, and the others stay rows all the same.
    rare = qrc.train(run.select(photons=(5, None)), controls=True, baselines=False)
    assert rare["control_prediction"].notnull().all()


def test_controls_are_seeded_and_change_nothing_else(run):
    plain, first, again = (
        qrc.train(run, controls=each, method="eigentask", baselines=False) for each in (0, 1, 1)
    )
    assert first.identical(again)
    assert first[list(plain)].equals(plain)
    other = qrc.train(run, controls=True, method="eigentask", baselines=False, seed=1)
    assert (other["control_r2"] != first["control_r2"]).all()
    np.testing.assert_allclose(other["control_r2"], first["control_r2"], atol=0.1)


def test_no_control_is_fitted_to_a_test_target(run):
    truth, rows = run.examples.targets.values, run.examples.is_train
    results = [
        qrc.train(run, targets=y, controls=True, baselines=False)["control_prediction"]
        for y in (truth, np.where(rows[:, None], truth, -truth))
    ]
    assert results[0].equals(results[1])


def test_a_reservoir_of_laser_light_equals_its_coherent_control():
    run = in_memory(encoding={"kind": "displacement", "signed": True}, shots=1)
    result = qrc.train(run, exact=True, controls=True, baselines=False)
    laser = result["control_prediction"].sel(control="coherent")
    np.testing.assert_allclose(laser, result["prediction"], 1e-6)


def test_x8_is_simulated_with_light_that_it_cannot_make():
    run = in_memory("x8-sim", shots=100, encoding={"kind": "phase"})
    result = qrc.train(run, controls=True, baselines=False, max_order=1)
    assert result["control"].values.tolist() == ["coherent", "thermal"]
    assert "do not change the sources' brightness" in result.attrs["control_notes"]
    # Thermal light is what each half of a two-mode source is, so only saturation moves the means.
    thermal = features_of(run, "thermal", exact=True, max_order=1)
    np.testing.assert_allclose(thermal, run.exact(1), rtol=1e-3)


def test_a_chip_is_set_beside_its_own_light_on_the_twin(run, tmp_path):
    """These shots are of a chip far dimmer than its profile says."""
    dim = qrc.load_profile("sim5").with_imperfections({"transmission.output": (0.02,)})
    counts = qrc.sample(dim, run.setup.circuits, shots=1_000, seed=0)
    shots = np.repeat(counts.pattern, counts.multiplicity, axis=0).reshape(-1, 1_000, 5)
    np.save(tmp_path / "shots.npy", shots)
    experiment = run.setup.record.experiment
    chip = qrc.import_shots([tmp_path / "shots.npy"], tmp_path / "chip.zarr", experiment=experiment)
    result = qrc.train(chip, controls=True, baselines=False).sel(split="test")
    simulated = qrc.train(run, shots=1_000, baselines=False)["r2"].sel(split="test")
    assert result["control_r2"].sel(control="twin") == pytest.approx(simulated.item(), abs=0.15)
    assert result["r2"] < simulated - 0.3
    assert "same light, on the twin" in result.attrs["control_notes"]


def test_shots_with_no_circuits_are_refused_and_the_report_says_so(tmp_path):
    run = imported(tmp_path / "run.zarr", *poisson_shots(12), test=4)
    with pytest.raises(InputError, match=r"no circuits.*--experiment"):
        qrc.train(run, controls=True, out=tmp_path / "model.json")
    assert not (tmp_path / "model.json").exists()
    assert "no circuits" in report.controls_section(run, "ridge").notes[0]


@pytest.mark.parametrize("y", [Y, np.where(Y > 3, "high", "low")])
def test_the_command_gives_controls_in_the_shape_of_the_scores(y, tmp_path):
    clicks = CHIP | {"detectors": {"kind": "click"}}
    path = str(in_memory(clicks, y).save(tmp_path / "run.zarr").path)
    command = ["train", path, "--controls", "--no-baselines"]
    facts = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    assert list(facts["controls"]) == ALL
    score = "accuracy" if y.dtype.kind == "U" else "r2"
    for control in facts["controls"].values():
        assert list(control) == ["train", "test"]
        assert control["test"].keys() == facts["test"].keys()
        assert control["test"][score] > 0.5
    assert "coherent, no interferometer" in CliRunner().invoke(app, command).stdout


def test_the_report_takes_fewer_shots_for_every_row_or_none_at_all(run, monkeypatch):
    assert not report.controls_section(run, "ridge").notes
    monkeypatch.setattr(report, "sampling_cost", lambda *request: Cost(request[-1] * 1e-6, 1))
    monkeypatch.setattr(report, "SECONDS", 1.0)
    section = report.controls_section(run, "ridge")
    assert "only 1,000 shots" in section.notes[0]
    own = qrc.train(run, shots=1_000, baselines=False)["r2"].sel(split="test")
    assert float(section.tables[0].rows[0][2]) == pytest.approx(own.item(), abs=1e-4)
    monkeypatch.setattr(report, "SECONDS", 0.01)
    section = report.controls_section(run, "ridge")
    assert not section.tables
    assert "too long for a report" in section.notes[0]


@pytest.fixture(scope="module")
def designed(tmp_path_factory):
    """Two-mode sources on a mesh. The target is a ridge across the inputs, which needs a design."""
    folder = tmp_path_factory.mktemp("designed")
    chip = 'driver = "simulator"\nmodes = 6\n[sources]\nkind = "two-mode"\n[mesh]\n'
    (folder / "chip.toml").write_text(chip)
    x = np.random.default_rng(0).random((200, 3))
    rows = {"X": x, "y": 1 / (1 + np.exp(25 * (x[:, 0] - x[:, 1]))), "progress": False}
    settings = {"device": str(folder / "chip.toml"), "shots": 10_000, "seed": 1}
    experiment = qrc.design(settings, steps=15, **rows)
    return [
        qrc.acquire(each, folder / f"{k}.zarr", **rows)
        for k, each in enumerate([settings, experiment])
    ]


def test_a_designed_run_gets_designed_light_and_a_network_of_its_size(designed):
    plain, result = (qrc.train(each, controls=True, baselines=False) for each in designed)
    assert result["control"].values.tolist() == [*ALL, "network"]
    before, after = (1 - each["control_r2"].sel(split="test") for each in (plain, result))
    assert (after.sel(control=ALL) < before / 3).all()
    assert after.sel(control="network") < 0.01
    parameters = designed[1].setup.record.design.parameters + result.sizes["feature"] + 1
    photons = 2 * designed[1].setup.circuits.photons.sum(axis=1).mean()
    assert f"{photons:.3g} (reservoir)" in result.attrs["control_notes"]
    assert f"its readout have {parameters}." in result.attrs["control_notes"]


def test_the_report_never_sets_a_design_beside_undesigned_light(designed, monkeypatch):
    monkeypatch.setattr(report, "DESIGN_SECONDS", 0.01)
    section = report.controls_section(designed[1], "ridge")
    assert not section.tables
    assert "designed too, which takes too long" in section.notes[0]

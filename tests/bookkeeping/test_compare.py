from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import photonqrc as qrc
from photonqrc.report.comparison import comparison_plot
from photonqrc.spec.data import Examples
from photonqrc.store.blocks import JobStamp
from photonqrc.store.writer import building_run
from tests.bookkeeping.runs import simulated
from tests.commands import as_json, invoke

pytestmark = pytest.mark.filterwarnings("ignore:Excluded from every result")

DIMMED = qrc.load_profile("sim5").changed(transmission={"output": [1, 1, 0.5, 1, 1]})


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    first = simulated(folder / "mon/a$x$.zarr", shots=20_000)
    experiment = first.setup.record.experiment
    return first, qrc.acquire(experiment, folder / "tue/a$x$.zarr", device=DIMMED, progress=False)


def test_a_dimmed_detector_shows_in_the_set_up_the_rates_and_the_plot(runs):
    result = qrc.compare_runs(runs)
    assert result["run"].values.tolist() == ["mon/a$x$.zarr", "tue/a$x$.zarr"]
    assert result["setting"].values.tolist() == ["device.transmission.output"]
    assert result["setup"].values.tolist() == [["1", "1, 1, 0.5, 1, 1"]]
    truth = runs[0].exact(1).mean("input").values
    assert (abs(result["rate"][0] - truth) < 4 * result["rate_stderr"][0]).all()
    assert (abs(result["ratio"][1] - [1, 1, 0.5, 1, 1]) < 4 * result["ratio_stderr"][1]).all()
    assert result["rate_differs"].values.tolist() == [[0] * 5, [0, 0, 1, 0, 0]]
    for k, run in enumerate(runs):
        np.testing.assert_array_equal(result["r2"][k], qrc.train(run, baselines=False)["r2"])
    assert result.attrs["notes"] == ""
    ratios = comparison_plot(result).axes[1].lines[0].get_ydata()
    np.testing.assert_array_equal(ratios, result["ratio"][1])


def test_the_errors_of_ratios_are_those_of_shot_noise():
    rng, means = np.random.default_rng(0), np.linspace(0.1, 2, 10)[:, None, None]
    pair = [qrc.Counts.from_shots(rng.poisson(k * means, (10, 200, 300))) for k in (1, 0.5)]
    result = qrc.compare_runs(pair).isel(run=1)
    assert float(((result["ratio"] - 0.5) / result["ratio_stderr"]).std()) == pytest.approx(1, 0.12)
    assert "other than the chip" in result.attrs["notes"]
    assert "no targets have no score" in result.attrs["notes"]


def test_missing_inputs_do_not_pass_for_a_change_of_rates(runs, tmp_path):
    copy = runs[0].save(tmp_path / "copy.zarr").path
    brightest = np.argsort(runs[0].exact(1).sum("feature").values)[-12:]
    qrc.exclude(copy, inputs=brightest, why="latched")
    result = qrc.compare_runs([runs[0], copy], scores=False)
    assert (result["rate"][1] < 0.95 * result["rate"][0]).all()
    np.testing.assert_allclose(result["ratio"], 1)
    assert result["setup"].sel(setting="exclusions").values.tolist() == ["none", "latched"]
    assert result["shots_excluded"].values.tolist() == [0, 12 * 20_000]
    assert "copy.zarr: Excluded from every result" in result.attrs["notes"]
    assert "over the 20 inputs that both runs have" in result.attrs["notes"]
    legend = comparison_plot(result).legends[0].get_texts()
    assert legend[1].get_text() == "copy.zarr (240,000 shots excluded)"


def test_selected_inputs_and_detectors_keep_their_places(runs):
    view = runs[0].select(inputs=range(20, 32), modes=[1, 4])
    result = qrc.compare_runs([runs[0], view], scores=False)
    np.testing.assert_allclose(result["ratio"][1], [np.nan, 1, np.nan, np.nan, 1])
    assert result["setting"].values.tolist() == ["selection"]


def test_a_run_with_no_shots_left_is_compared_by_its_set_up(runs, tmp_path):
    copy = runs[0].save(tmp_path / "copy.zarr").path
    qrc.exclude(copy, inputs=slice(None), why="shutter")
    result = invoke("compare", copy, runs[1].path, "--out", tmp_path / "x.svg")
    assert result.code == 0 and "shutter" in result.stdout
    assert "copy.zarr has no shots" in result.stderr and "No rate differs" not in result.stdout


def test_the_settings_of_time_tags_are_compared_and_exported(tmp_path):
    pulses = np.arange(400) * 100_000
    lit = np.random.default_rng(0).permutation(pulses)
    times = np.concatenate([pulses, lit[:200] + 9_000, lit[200:300] + 10_500])
    order = np.argsort(times)
    np.savez(
        tmp_path / "t.npz",
        channel=np.repeat([1, 2, 2], [400, 200, 100])[order],
        time_ps=times[order],
    )
    for window in ("2ns", "4ns"):
        options = {"sync": 1, "channels": "2", "delays": "9ns", "window": window}
        qrc.import_shots(tmp_path / "t.npz", tmp_path / window, progress=False, **options)
    qrc.export_run(tmp_path / "4ns", tmp_path / "4ns.zip")
    result = qrc.compare_runs([tmp_path / "2ns", tmp_path / "4ns.zip"])
    assert result["setup"].to_pandas().T.to_dict("list") == {
        "tags.window_ps": ["2000", "4000"],
        "tags outside the windows": ["33.3%", "0.0%"],
    }
    np.testing.assert_allclose(result["rate"], [[0.5], [0.75]])


def test_runs_of_probes_are_compared_by_their_probes(runs, tmp_path):
    for k, run in enumerate(runs):
        nothing = Examples(np.empty((0, 0)), (), np.empty(0, bool))
        setup = replace(
            run.setup, examples=nothing, circuit_role=np.full(32, "probe"), encoder=None
        )
        with building_run(tmp_path / str(k), setup) as writer:
            (counts,), now = run.stored.select().batches(), run.setup.record.written
            writer.append(counts, [JobStamp("k", "", now, now)] * len(counts.block_circuit))
    probes = qrc.compare_runs([tmp_path / "0", tmp_path / "1"])
    np.testing.assert_allclose(probes["ratio"], qrc.compare_runs(runs, scores=False)["ratio"])


def test_the_command_compares_unlike_runs_and_keeps_the_users_files(runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chip = qrc.load_profile("sim5").changed(modes=3, options={"pw": "hunter2"})
    X, y = np.linspace(0, 1, 24)[:, None], ["setosa", "virginica"] * 12
    iris = qrc.acquire(out="iris", device=chip, X=X, y=y, shots=500, seed=1, split="ordered")
    result = invoke("compare", runs[0].path, iris.path)
    assert "hunter2" not in result.stdout and "device.options" in result.stdout
    assert "test rows of iris are not those of" in result.stderr
    assert Path("compare.png").read_bytes().startswith(b"\x89PNG")
    facts = as_json("compare", runs[0].path, iris.path, "--no-plot")
    assert facts["setup"]["data.task"] == ["polynomial", "not set"]
    assert facts["rates"]["rate"][1][3:] == [None, None]
    assert facts["scores"]["test"]["accuracy"][0] is facts["scores"]["test"]["r2"][1] is None
    Path("mine.png").write_text("mine")
    assert "not replaced" in invoke("compare", "iris", "iris", "--out", "mine.png").stderr
    assert "no kind of image" in invoke("compare", "iris", "iris", "--out", "iris.zarr").stderr
    assert "two runs or more" in invoke("compare", "iris").stderr
    assert "set-ups are the same" in invoke("compare", "iris", "iris", "--no-plot").stdout

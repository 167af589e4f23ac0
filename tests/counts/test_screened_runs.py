"""Impossible shots in stored runs, through every analysis."""

import json
import subprocess
import sys
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import xarray as xr

import photonqrc as qrc
from photonqrc.counts.table import Counts
from photonqrc.errors import InputError
from photonqrc.store.selection import Selection
from tests.calibration.validation_measures import Drifting
from tests.cluster.rig import cluster
from tests.counts.honest_light import squeezed

pytestmark = pytest.mark.filterwarnings("ignore:.*impossible shot")

CHIP = {"driver": "simulator", "modes": 4, "transmission": {"output": 0.8}}
CLICKS = CHIP | {"detectors": {"kind": "click"}}
INPUTS, SHOTS, REFERENCE = 60, 4_000, 60


class Glitching(Drifting):
    """Hardware that turns one shot of each of `circuits` into `glitch`."""

    def __init__(self, profile, truth, glitch, circuits):
        super().__init__(profile, lambda _: truth)
        self.glitch, self.due = glitch, set(circuits)

    def size_up(self, circuits, shots):
        return replace(super().size_up(circuits, shots), circuits_a_job=100)

    def _counts(self, job_id, batch):
        counts = super()._counts(job_id, batch)
        shots = [counts.shots(k).values for k in range(len(batch.index))]
        for circuit, own in zip(batch.index, shots, strict=True):
            if circuit in self.due:
                self.due.remove(circuit)
                own[5] = self.glitch
        return Counts.from_shots(shots)


def measured(out, chip=CHIP, glitch=255, circuits=(7, REFERENCE), truth=None):
    data = {"task": "polynomial", "train": INPUTS - 10, "test": 10}
    experiment = {"device": "sim5", "shots": SHOTS, "seed": 1, "data": data, "reference_share": 0.1}
    chip = qrc.load_profile(chip)
    device = Glitching(chip, qrc.load_profile(truth or chip), glitch, circuits)
    with mock.patch("photonqrc.acquisition.acquire.open_device", return_value=device):
        return qrc.acquire(experiment, out, device=chip, yes=True, progress=False).path


@pytest.fixture(scope="module")
def glitched(tmp_path_factory):
    return measured(tmp_path_factory.mktemp("runs") / "glitched.zarr")


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return measured(tmp_path_factory.mktemp("runs") / "clean.zarr", circuits=())


def test_the_shot_is_stored_and_shown_but_never_averaged_in(glitched):
    run = qrc.open_run(glitched)
    shots = run.shots(7).values
    assert (len(shots), shots.max(), run.shots_stored[7]) == (SHOTS, 255, SHOTS)
    assert run.histogram(7)["pattern"].max() == 255
    with pytest.warns(UserWarning, match="2 impossible shots set aside.* input 7, .* counts 255"):
        features = run.features()
    expected = qrc.estimate(Counts.from_shots(shots[shots[:, 0] < 255]))
    np.testing.assert_array_equal(features["mean"][7], expected["mean"][0])
    assert features.attrs["shots_set_aside"] == 2
    assert run.features(SHOTS - 1)["mean"].max() < 1
    assert qrc.open_run(glitched, screen=False).features()["mean"].max() > 1e6


@pytest.mark.parametrize("options", [{}, {"features": "covariances"}, {"method": "eigentask"}])
def test_the_score_is_that_of_the_clean_run(glitched, clean, options):
    scores = [qrc.train(run, baselines=False, **options)["r2"] for run in (glitched, clean)]
    np.testing.assert_allclose(*scores, atol=0.02)


def test_validate_names_them_and_judges_the_rest(glitched, clean):
    result = qrc.validate(glitched)
    assert result.verdict == "consistent"
    assert result["shots"] == qrc.validate(clean)["shots"] - 2
    assert "input 7, shot 5: mode 0 counts 255" in result.summary
    assert "The other shots agree" in result.summary
    strict = qrc.validate(glitched, tolerance=0)
    assert (strict.verdict, strict.cause_kind) == ("inconsistent", "impossible shots")
    assert not strict["consistent"]


def test_drift_leaves_them_out(glitched, clean):
    result = qrc.drift(glitched)
    assert result["shots"].sum() == qrc.drift(clean)["shots"].sum() - 1
    assert result.attrs["shots_set_aside"] == 2
    assert f"reference circuit {REFERENCE}, shot 5: mode 0 counts 255" in result.attrs["set_aside"]


def test_info_and_the_report_name_them(glitched, clean, tmp_path):
    facts = qrc.run_info(glitched)
    assert facts["complete"]
    named = {(row["input"], row["mode"], row["value"]) for row in facts["impossible_shots"]}
    assert named == {(7, 0, 255), (REFERENCE, 0, 255)}
    assert qrc.run_info(clean)["shots_set_aside"] == 0
    with mock.patch("photonqrc.report.page.capacity_section", mock.MagicMock()):
        page = qrc.write_report(glitched, tmp_path / "page.html", progress=False).read_text()
    assert "2 impossible shots set aside" in page
    assert "the largest is 1020" not in page


def test_a_command_warns_in_one_plain_line(glitched):
    command = [sys.executable, "-m", "photonqrc", "validate", str(glitched), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["shots_set_aside"] == 2
    assert done.stderr.startswith("Warning: 2 impossible shots")
    assert len(done.stderr.splitlines()) == 1


def test_a_two_on_a_click_detector(tmp_path):
    run = qrc.open_run(measured(tmp_path / "run.zarr", CLICKS, [0, 2, 0, 0], [3]))
    assert "mode 1 counts 2, but its detector stops at 1" in run.features().attrs["set_aside"]
    assert max(batch.pattern.max() for batch in run.counts.batches()) == 1


def test_a_wrong_profile_is_refused_and_its_shots_are_kept(tmp_path):
    path = measured(tmp_path / "run.zarr", CLICKS, circuits=(), truth=CHIP)
    for analysis in (qrc.train, qrc.validate, qrc.drift):
        with pytest.raises(InputError, match="profile is wrong"):
            analysis(path)
    assert "profile is wrong" in qrc.run_info(path)["set_aside"]
    assert qrc.validate(path, device=CHIP).verdict == "consistent"
    assert (qrc.open_run(path, screen=False).features()["shots"] == SHOTS).all()


def test_the_shots_are_read_once(clean):
    for analysis in (qrc.run_info, lambda path: qrc.open_run(path).features()):
        with mock.patch.object(
            Selection, "batches", autospec=True, side_effect=Selection.batches
        ) as read:
            analysis(clean)
        assert read.call_count == 1


def test_a_cluster_sets_the_same_shots_aside(glitched, tmp_path):
    with cluster(tmp_path / "cluster", 2) as (client, _):
        for shots in (None, 1_000):
            there = qrc.open_run(glitched).features(shots, scheduler=client)
            xr.testing.assert_identical(there, qrc.open_run(glitched).features(shots))
            assert there["mean"].max() < 1


@pytest.mark.parametrize("measure", ["memory", "resolvable", "processing"])
def test_each_capacity_is_that_of_the_clean_run(glitched, clean, measure):
    capacity = getattr(qrc, f"{measure}_capacity")
    result, expected = capacity(glitched, max_order=2), capacity(clean, max_order=2)
    name = "bits" if measure == "memory" else "capacity"
    assert float(result[name]) == pytest.approx(float(expected[name]), rel=0.15)
    assert result["shots"] == expected["shots"] - 1
    assert result.attrs["shots_set_aside"] == 2


def test_a_prediction_is_that_of_the_clean_run(glitched, clean):
    readout = qrc.train(clean, baselines=False)
    result = qrc.predict(readout, glitched)
    np.testing.assert_allclose(result, qrc.predict(readout, clean), rtol=1e-3)
    assert result.attrs["shots_set_aside"] == 2
    assert qrc.train(glitched, baselines=False).attrs["shots_set_aside"] == 2


def test_imported_shots_are_characterized_without_the_glitch(tmp_path):
    shots = squeezed(np.random.default_rng(0), 1.0, (50_000,), 0.5)
    np.save(tmp_path / "clean.npy", shots)
    np.save(tmp_path / "glitched.npy", np.insert(shots, 9, 255, axis=0))
    result, expected = (
        qrc.characterize(qrc.import_shots([file], file.with_suffix(".zarr"), progress=False))
        for file in (tmp_path / "glitched.npy", tmp_path / "clean.npy")
    )
    xr.testing.assert_equal(result, expected)
    assert "input 0, shot 9: mode 0 counts 255" in result.attrs["set_aside"]

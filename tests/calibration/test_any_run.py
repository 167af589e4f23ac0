"""Fitting runs that were not made to calibrate."""

from pathlib import Path

import numpy as np
import pytest
from scipy.stats import unitary_group

import photonqrc as qrc
from photonqrc.calibration.calibrate import CalibrationFailed
from photonqrc.calibration.twin.probes import design_probes
from photonqrc.errors import InputError
from photonqrc.spec.calibration import SCALE, SCHMIDT, SEEDS, VISIBILITY
from photonqrc.store.calibrations import record_in_force
from tests.calibration.panel_measures import as_profile, coverage
from tests.commands import as_json, invoke
from tests.mock_chip.driver import plugged_in
from tests.mock_chip.panel import drawn
from tests.mock_chip.shots import sample
from tests.mock_chip.truth import changed

QUIET = {"yes": True, "progress": False}
CLICKS = {"modes": 4, "detectors": {"kind": "click"}}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def said(record, words):
    return any(words in sentence for sentence in record.combinations)


def test_a_transfer_matrix_with_displaced_and_thermal_light():
    rng = np.random.default_rng(0)
    faults = {VISIBILITY: (0.7, 0.8), SEEDS[0]: (-0.2, -0.1)}
    truth = drawn(
        {"modes": 4, "sources": {"ports": [0, 1, 2]}, "detectors": {"pixels": 2}}, faults, 0
    )
    circuits = qrc.Circuits(
        rng.uniform(-0.6, 0.6, (28, 3)),
        transfer=0.9 * unitary_group.rvs(4, random_state=rng)[:, :3],
        displacement=rng.normal(0, 0.3, (28, 3, 2)) @ [1, 1j],
        thermal=rng.uniform(0, 0.1, (28, 3)),
    )
    with plugged_in(truth) as bench:
        options = {"device": bench.profile, "circuits": circuits, "shots": 300_000} | QUIET
        record = qrc.refit(qrc.acquire(out="first.zarr", **options))
        later = qrc.acquire(out="later.zarr", **options)
    assert coverage(record, truth).mean() > 0.85
    assert max(record.values[SEEDS[0]]) < -0.08
    assert record.values[VISIBILITY] == pytest.approx([0.75] * 3, abs=0.08)
    assert later.setup.record.calibration == record
    assert qrc.validate(later).verdict == "consistent"


def test_coherent_light_says_that_it_cannot_show_the_squeezers():
    rng, truth = np.random.default_rng(1), drawn(CLICKS, {}, 1)
    alpha = rng.normal(0, 0.5, (20, 4, 2)) @ [1, 1j]
    circuits = qrc.Circuits([0] * 4, unitary_group.rvs(4, random_state=rng), displacement=alpha)
    with plugged_in(truth) as bench:
        record = qrc.refit(
            qrc.acquire(
                device=bench.profile, circuits=circuits, shots=10**5, out="run.zarr", **QUIET
            )
        )
    assert said(record, f"cannot show {SCALE}, {SCHMIDT}")
    assert record.values[SCALE] == (1,) * 4
    assert min(record.stderr[SCALE]) > 0.3


def test_a_run_that_squeezes_nothing_does_not_displace_a_calibration():
    rng, truth = np.random.default_rng(1), drawn(CLICKS, {}, 1)
    alpha = rng.normal(0, 0.5, (20, 4, 2)) @ [1, 1j]
    circuits = qrc.Circuits([0] * 4, unitary_group.rvs(4, random_state=rng), displacement=alpha)
    with plugged_in(truth) as bench:
        options = {"device": bench.profile, "circuits": circuits, "shots": 10**5} | QUIET
        first = qrc.refit(qrc.acquire(out="first.zarr", **options))
        assert record_in_force(bench.profile) == first
        probed = qrc.calibrate(bench.profile, **QUIET)
        later = qrc.refit(qrc.acquire(out="later.zarr", **options))
        assert record_in_force(bench.profile) == probed
    assert later.quality.unsqueezed == (0, 1, 2, 3)
    assert said(later, "is used only until")


def test_imported_shots_through_the_command():
    truth = drawn(CLICKS, {}, 2)
    Path("lab.toml").write_text('driver = "simulator"\nmodes = 4\ndetectors.kind = "click"')
    Path("mine.toml").write_text(
        'device = "lab.toml"\nshots = 9\nseed = 1\ndata = {task = "surface", train = 12, test = 4}'
    )
    circuits = qrc.acquire("mine.toml", "plan.zarr", **QUIET).setup.circuits[:16]
    counts = sample(truth, circuits, 100_000, 0)
    np.save("shots.npy", np.array([counts.shots(k).values for k in range(16)], np.uint8))
    as_json("import", "shots.npy", "--experiment", "mine.toml", "--out", "run.zarr")
    with pytest.raises(CalibrationFailed, match="more varied circuits") as failure:
        qrc.refit("run.zarr")
    assert coverage(failure.value.record, truth).mean() > 0.85
    printed = invoke("calibrate", "--from", "run.zarr").stdout
    assert "2 held out of the fit" in printed
    assert "These circuits cannot show" in printed

    as_json("import", "shots.npy", "--out", "bare.zarr")
    assert "no circuits" in invoke("calibrate", "--from", "bare.zarr").stderr


def test_one_setting_of_a_mesh_is_no_twin():
    truth = drawn({"modes": 3, "mesh": {}, "detectors": {"kind": "click"}}, {}, 3)
    circuits = qrc.Circuits([0.5, 0.4, 0.6], phases=np.arange(6.0))
    with plugged_in(truth) as bench:
        run = qrc.acquire(
            device=bench.profile, circuits=circuits, shots=10**7, out="a.zarr", **QUIET
        )
    with pytest.raises(CalibrationFailed, match="other circuits are uncertain") as failure:
        qrc.refit(run)
    assert said(failure.value.record, "Too few circuits differ")
    with pytest.raises(InputError, match="every photon number"):
        qrc.refit(run.select(photons=2))


def test_pixels_behind_a_profile_that_says_clicks_are_found_and_shown():
    truth = changed(drawn(CLICKS, {}, 4), {"detectors.pixels": [1, 3, 1, 2]})
    with plugged_in(truth) as bench:
        chip = bench.profile.nominal()
        record = qrc.calibrate(chip, **QUIET)
        history = qrc.calibration_history(chip)
    assert record.twin.detectors.ceiling == (1, 3, 1, 2)
    assert history["pixels"].values.clip(1).tolist() == [[1, 3, 1, 2]]
    assert said(record, "higher counts than the profile allows")
    assert "pixels" in invoke("calibrate", "--from", record.run).stdout


def test_a_run_keeps_the_probes_that_it_began_with(monkeypatch):
    chip = as_profile(drawn(CLICKS, {}, 5))
    with monkeypatch.context() as patch:
        fewer = design_probes(chip)[:-2]
        patch.setattr("photonqrc.calibration.calibrate.design_probes", lambda *_: fewer)
        qrc.calibrate(chip, 10**7, "probes.zarr", **QUIET)
    assert qrc.calibrate(chip, 10**8, "probes.zarr", **QUIET).probes == len(fewer)


@pytest.mark.parametrize(
    ("fault", "stated", "remark"),
    [
        ({"detectors.pixels": 3}, True, "several pixels"),
        ({"detectors.crosstalk": 0.02}, True, "crosstalk"),
        ({"detectors.dead_pulses": 2}, False, "dead time"),
        ({"detectors.afterpulsing": 0.03}, False, "afterpulsing"),
        ({"sources.seed_real": 0.2}, True, "coherent seed"),
    ],
)
def test_characterize_fits_no_source_that_it_would_get_wrong(fault, stated, remark):
    truth = changed({"modes": 2, "transmission": {"output": 0.5}}, fault)
    circuits = qrc.Circuits([0.6, 0.6], unitary=np.eye(2))
    with plugged_in(truth) as bench:
        chip = as_profile(truth) if stated else bench.profile
        run = qrc.acquire(device=chip, circuits=circuits, shots=200_000, out="run.zarr", **QUIET)
    result = qrc.characterize(run)
    assert all(remark in each for each in result.remark.values)
    assert result.r.isnull().all()
    assert result.g2.isnull().all() == (remark != "coherent seed")


def test_characterize_finds_sources_on_some_ports():
    chip = as_profile(
        {"modes": 3, "sources": {"ports": [0, 2]}, "transmission": {"input": [0.5, 0.8]}}
    )
    circuits = qrc.Circuits([0.8, 0.6], unitary=np.eye(3))
    result = qrc.characterize(
        qrc.acquire(device=chip, circuits=circuits, shots=10**7, out="run.zarr", **QUIET)
    )
    assert result.r.values[[0, 2]] == pytest.approx([0.8, 0.6], rel=0.02)
    assert result.transmission.values[[0, 2]] == pytest.approx([0.5, 0.8], rel=0.02)
    assert "saw no light" in result.remark.values[1]

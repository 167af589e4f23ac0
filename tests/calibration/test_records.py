"""Calibrating through the loop, the records that it leaves, and which runs take them up."""

import json
import pickle
import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

import photonqrc as qrc
from photonqrc.acquisition.prepare import prepare
from photonqrc.calibration.calibrate import CalibrationFailed
from photonqrc.devices.contract import Description
from photonqrc.devices.simulator import Simulator
from photonqrc.errors import InputError, StoreError
from photonqrc.model.exact import exact_features
from photonqrc.model.sampling import sample_counts
from photonqrc.spec.calibration import SCALE
from photonqrc.store.calibrations import read_record, record_in_force, record_path, write_record
from tests.calibration.hidden_chips import hidden_chip
from tests.calibration.twin_measures import fit_directly
from tests.commands import as_json, invoke

ROOT = Path(__file__).parents[2]
CHIP = hidden_chip(0, 4)
PROFILE = """driver = "lab"
modes = 4
[sources]
kind = "two-mode"
squeezing_levels = [0, 1]
[mesh]
[options]
password = "hunter2"
"""
EXPERIMENT = {"device": "lab", "shots": 1000, "seed": 1, "data": {"task": "surface", "train": 4}}


class Lab(Simulator):
    """A chip that costs something, and that can be interrupted."""

    simulated = False
    fingerprint = None
    sent = 0
    stop_after = None

    def describe(self):
        limits = {"circuits_a_job": 20, "max_shots": 10**6, "jobs_in_flight": 1}
        return Description(self.simulated, fingerprint=self.fingerprint, idempotent=True, **limits)

    def size_up(self, circuits, shots):
        return self.describe()

    def submit(self, key, batch):
        if self.sent == self.stop_after:
            self.stop_after = None
            raise KeyboardInterrupt
        self.sent += len(batch)
        return super().submit(key, replace(batch, seed=self.sent))

    def collect(self, job_id):
        return sample_counts(CHIP, self._waiting.pop(job_id))


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("devices").mkdir()
    Path("devices/lab.toml").write_text(PROFILE)
    device = Lab(qrc.load_profile("lab"))
    for module in ("calibration.calibrate", "acquisition.acquire"):
        monkeypatch.setattr(f"photonqrc.{module}.open_device", lambda _: device)
    return device


@pytest.fixture(scope="module")
def fitted():
    return fit_directly(CHIP)


@pytest.fixture
def keep(lab, fitted):
    """Store a record of the lab's chip from some days ago."""

    def store(days, **changes):
        when = datetime.now(UTC) - timedelta(days=days)
        usual = {"profile": qrc.load_profile("lab"), "simulated": False, "measured": when}
        return write_record(fitted.changed(**usual | changes))

    return store


def acquire(out="run.zarr", **options):
    return qrc.acquire(EXPERIMENT, out, yes=True, progress=False, **options)


def in_force():
    return record_in_force(qrc.load_profile("lab"))


def listed():
    return next(each for each in as_json("devices")["devices"] if each["name"] == "lab")


def test_calibrating_asks_resumes_and_then_starts_afresh(lab):
    refused = invoke("calibrate", "lab")
    assert (refused.code, lab.sent, Path("runs").exists()) == (1, 0, False)
    assert "10,000,000 shots" in refused.stderr

    lab.stop_after = 20
    assert invoke("calibrate", "lab", "--yes", "--shots", "4e6").code == 130
    assert in_force() is None
    first = as_json("calibrate", "lab", "--yes")
    assert (lab.sent, first["shots"], first["good"]) == (40, 4_000_000, True)
    assert first["values"][SCALE] == pytest.approx(CHIP.sources.squeezing_scale, rel=0.03)
    assert "hunter2" not in Path(first["record"]).read_text()

    second = qrc.calibrate("lab", 4_000_000, yes=True)
    assert (lab.sent, first["run"][-8:], second.run[-8:]) == (80, "001.zarr", "002.zarr")
    assert in_force() == second

    again = as_json("calibrate", "--from", first["run"])
    assert (lab.sent, again["values"]) == (80, first["values"])
    assert in_force() == second


def test_probes_that_were_never_fitted_are_not_paid_for_twice(lab, monkeypatch):
    def full_disk(source, target):
        if "calibration/lab" in target.as_posix() and ".zarr" not in str(target):
            raise OSError(28, "No space left on device")
        source.replace(target)

    with monkeypatch.context() as patch, pytest.raises(StoreError, match="No space"):
        patch.setattr("photonqrc.atomic.replace", full_disk)
        qrc.calibrate("lab", yes=True)
    assert list(Path("calibration/lab").iterdir()) == []
    result = invoke("calibrate", "lab")
    assert (result.code, lab.sent) == (0, 40)
    assert "This resumed the calibration in runs/calibration/lab/001.zarr" in result.stderr


def test_a_failed_fit_is_kept_and_never_used(lab, keep):
    good = keep(days=3)
    with pytest.raises(CalibrationFailed, match="Take more shots") as failure:
        qrc.calibrate("lab", 6_000, "few.zarr", yes=True)
    assert read_record(record_path(failure.value.record)) == failure.value.record
    assert pickle.loads(pickle.dumps(failure.value)).record == failure.value.record
    assert in_force() == good
    assert "3 days old, a later fit failed" in invoke("devices").stdout
    shown = invoke("calibrate", "--from", "few.zarr", "--json")
    assert (shown.code, json.loads(shown.stdout)["good"]) == (1, False)
    assert qrc.calibrate("lab", 1_000_000, "few.zarr", yes=True) == in_force()


def test_a_dry_run_probes_the_twin_and_leaves_nothing(lab, keep):
    twin = keep(days=1)
    rehearsed = qrc.calibrate("lab", dry_run=True)
    assert rehearsed.vector == pytest.approx(twin.vector, abs=0.03)
    assert (lab.sent, Path("runs").exists(), in_force()) == (0, False, twin)
    assert len(list(Path("calibration/lab").iterdir())) == 1


def test_a_run_keeps_the_record_that_it_began_with(lab, keep, fitted):
    first = keep(days=2)
    run = acquire()
    wanted = exact_features(first.twin, run.setup.circuits, 4)
    assert np.array_equal(run.exact(), wanted)
    assert run.setup.record.twin.options == {"password": "hunter2"}

    later = keep(days=1, values=fitted.values | {SCALE: (0.5, 0.5)})
    assert np.array_equal(acquire(shots=2000).exact(), wanted)
    dry = acquire("dry.zarr", dry_run=True, shots=100_000)
    features = dry.features()
    assert dry.setup.record.calibration == later
    assert (abs(features["mean"] - dry.exact()) / features["stderr"])[:, :4].max() < 4.5
    shutil.rmtree("calibration")
    assert np.array_equal(qrc.open_run("run.zarr").exact(), wanted)


def test_a_run_stores_its_calibration_once(keep):
    record, _ = keep(days=1), acquire()
    acquire(shots=2000)
    qrc.exclude("run.zarr", inputs=[0], why="a door was open")
    qrc.export_run("run.zarr", "run.zip")
    for place in ("run.zarr", "run.zip"):
        stored = qrc.open_run(place).stored
        assert ["covariance" in text for text in stored.record_texts] == [True, False, False]
        assert [each.calibration.covariance for each in stored.records] == [record.covariance] * 3


def test_simulated_shots_never_make_the_twin_of_a_real_run(lab, keep):
    simulated = keep(days=1, simulated=True)
    assert "from simulated shots" in invoke("devices").stdout
    assert prepare(EXPERIMENT).record.calibration == simulated
    real = acquire().setup.record
    assert (real.calibration, real.twin) == (None, qrc.load_profile("lab"))
    assert "no calibration" in real.twin_origin
    lab.simulated = True
    assert acquire("served.zarr").setup.record.calibration == simulated

    measured = keep(days=2)
    assert in_force() == measured
    assert acquire("served-again.zarr").setup.record.calibration == simulated


def test_validation_takes_the_named_device_s_twin_whatever_took_the_shots(lab, keep):
    run = acquire(shots=20_000)
    assert not qrc.validate(run)["consistent"]
    keep(days=1, simulated=True)
    result = qrc.validate(run, device="lab")
    assert (result.verdict, "on simulated shots" in result.twin) == ("consistent", True)


def test_each_chip_at_one_address_has_its_own_twin(lab, keep):
    lab.fingerprint = "first"
    first = qrc.calibrate("lab", 10**6, yes=True, progress=False)
    second = keep(days=0, fingerprint="second")
    for fingerprint, record in {"first": first, "second": second, "new": None, None: None}.items():
        lab.fingerprint = fingerprint
        assert acquire(f"{fingerprint}.zarr").setup.record.calibration == record


@pytest.mark.parametrize(
    "change",
    [{"driver": "other"}, {"detectors": {"kind": "click"}}, {"remote": {"target": "X8_02"}}],
)
def test_a_record_of_another_chip_is_not_used(keep, change):
    keep(days=1, profile=qrc.load_profile("lab").changed(**change))
    assert in_force() is None
    assert "its records belong to another chip" in invoke("devices").stdout


def test_a_simulator_stays_its_own_truth(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = (qrc.calibrate(CHIP, progress=False) for _ in range(2))
    assert first.values != second.values
    record = prepare(EXPERIMENT, CHIP).record
    assert record.twin == record.changed(calibration=second).twin == CHIP


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-200], "not valid JSON"),
        (lambda text: "[]", "not a calibration record"),
        (lambda text: text.replace('"probes": 40', '"probes": 41'), "has changed"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "Upgrade"),
    ],
)
def test_a_damaged_record_is_reported_before_anything_is_spent(lab, keep, spoil, message):
    keep(days=2)
    path = record_path(keep(days=1))
    path.write_text(spoil(path.read_text()))
    for command in (acquire, lambda: qrc.calibrate("lab", yes=True)):
        with pytest.raises(StoreError, match=message):
            command()
    assert lab.sent == 0
    assert path.name in listed()["calibration"]["error"]


def test_a_record_survives_other_line_endings_and_stray_files(keep):
    record = keep(days=1)
    path = record_path(record)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7")
    assert in_force() == record
    assert listed()["calibration"]["age_seconds"] == pytest.approx(86_400, abs=600)


@pytest.mark.parametrize("name", ["..", "../up", "a/b", "", "chip: *β*."])
def test_any_name_stays_inside_the_folder(keep, name):
    profile = qrc.load_profile("lab").changed(name=name)
    record = keep(days=1, profile=profile)
    assert record_path(record).resolve().parents[1] == Path("calibration").resolve()
    assert record_in_force(profile) == record


@pytest.mark.parametrize("place", ["devices/lab.toml", "chips/lab.toml"])
def test_a_calibration_is_found_from_any_directory(lab, tmp_path, monkeypatch, place):
    Path(place).parent.mkdir(exist_ok=True)
    profile = Path("devices/lab.toml").replace(place).absolute()
    for name in ("first", "second", "third"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "first")
    lab.stop_after = 20
    with pytest.raises(KeyboardInterrupt):
        qrc.calibrate(profile, yes=True, progress=False)
    monkeypatch.chdir(tmp_path / "second")
    record = qrc.calibrate(profile, yes=True, progress=False)
    assert lab.sent == record.probes
    monkeypatch.chdir(tmp_path / "third")
    assert acquire(device=profile).setup.record.calibration == record

    record.file.unlink()
    refitted = qrc.refit(next(tmp_path.rglob("001.zarr")))
    assert refitted.file.parent == record.file.parent


def test_a_built_in_profile_finds_its_record_from_a_folder_below(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shipped = read_record(min((ROOT / "calibration/x8-sim").glob("*.json")))
    record = write_record(shipped.changed(profile=qrc.load_profile("x8")))
    Path("notebooks/today").mkdir(parents=True)
    monkeypatch.chdir("notebooks/today")
    assert prepare("x8").record.calibration == record


def test_a_record_in_the_working_directory_still_counts(keep, tmp_path):
    record = keep(days=1)
    Path("chips").mkdir()
    profile = Path("devices/lab.toml").replace("chips/lab.toml")
    assert acquire(device=profile).setup.record.calibration == record


@pytest.mark.parametrize(("options", "shared"), [("", True), ("rack = 2", False)])
def test_a_record_here_does_not_serve_a_namesake_with_other_options(keep, options, shared):
    record = keep(days=1)
    Path("elsewhere").mkdir()
    Path("elsewhere/lab.toml").write_text(PROFILE + options)
    assert record_in_force(qrc.load_profile("elsewhere/lab.toml")) == (record if shared else None)
    assert record_in_force(qrc.load_profile("lab")) == record


def test_an_experiment_finds_its_own_projects_device(keep, tmp_path, monkeypatch):
    record = keep(days=1)
    Path("runs").mkdir()
    Path("runs/mine.toml").write_text('device = "lab"\nshots = 9\ndata.task = "surface"')
    monkeypatch.chdir("runs")
    assert prepare("mine.toml").record.calibration == record


def test_a_file_holds_half_of_the_covariance_and_gives_back_all(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = write_record(fitted).file
    stored = json.loads(path.read_text())["covariance"]
    assert [len(row) for row in stored] == list(range(1, len(fitted.vector) + 1))
    assert read_record(path) == fitted


def test_a_record_that_lacks_a_parameter_means_its_nominal_value(fitted):
    kept = [k for k, name in enumerate(fitted.parameters.names) if "dark_counts" not in name]
    without = {
        table: {key: v for key, v in getattr(fitted, table).items() if "dark_counts" not in key}
        for table in ("values", "stderr")
    }
    covariance = [[fitted.covariance[i][j] for j in kept] for i in kept]
    record = fitted.changed(**without, covariance=covariance, profile=fitted.twin)
    assert record.twin == fitted.twin.with_imperfections({"detectors.dark_counts": (0.0,)})


@pytest.mark.parametrize(
    ("change", "message"),
    [({"name": "other"}, "name was 'lab'"), ({"options": {"rack": 2}}, r"options\] has changed")],
)
@pytest.mark.parametrize("shots", [1000, 2000])
def test_another_plug_in_chip_needs_the_users_word(lab, change, message, shots):
    acquire()
    sent, other = lab.sent, lab.profile.changed(**change)
    with pytest.raises(qrc.PhotonQRCError, match=f"{message}.*--same-chip"):
        acquire(device=other, shots=shots)
    assert lab.sent == sent
    acquire(device=other, shots=shots, same_chip=True)
    assert acquire(device=other, shots=3000).shots_stored.min() == 3000


def test_a_fingerprint_settles_which_chip_it_is(lab):
    lab.fingerprint = "A"
    acquire()
    renamed = lab.profile.changed(name="other", options={})
    assert acquire(device=renamed, shots=2000).shots_stored.min() == 2000
    for fingerprint in ("B", None):
        lab.fingerprint = fingerprint
        with pytest.raises(qrc.PhotonQRCError, match="fingerprint was 'A'"):
            acquire(device=renamed, shots=3000, same_chip=True)


def test_an_address_is_no_part_of_a_chip(lab, keep):
    record = keep(days=1)
    acquire()
    run = acquire(device=lab.profile.changed(remote={"port": 9000}), shots=2000)
    assert (run.shots_stored.min(), run.setup.record.calibration) == (2000, record)


def test_a_mistyped_number_of_shots_is_withdrawn(lab):
    acquire()
    lab.stop_after = lab.sent
    with pytest.raises(KeyboardInterrupt):
        acquire(shots=10**7)
    facts = qrc.run_info(acquire())
    assert (facts["complete"], facts["shots_asked"], facts["shots_most"]) == (True, 1000, 1000)


def test_the_report_lists_the_calibration(keep):
    keep(days=1)
    page = qrc.write_report(acquire(), progress=False).read_text()
    assert all(words in page for words in ("coupler reflectivity", "inner phase offset"))


def test_history_is_listed_and_drawn(keep, fitted):
    with pytest.raises(InputError, match="holds no record"):
        qrc.calibration_history("lab")
    keep(days=1, values=fitted.values | {SCALE: (0.5, 0.6)})
    keep(days=2, quality=fitted.quality.changed(problems=("No light.",)))
    keep(days=3)
    history = qrc.calibration_history("lab")
    assert history["good"].values.tolist() == [True, False, True]
    assert history["squeezing_scale"].isel(record=-1).values.tolist() == [0.5, 0.6]
    assert len(as_json("calibrate", "lab", "--history", "plots/lab.png")["records"]) == 3
    assert Path("plots/lab.png").read_bytes().startswith(b"\x89PNG")
    acquire(watch=False)
    assert (
        "inside the stored run" in invoke("calibrate", "lab", "--history", "run.zarr/h.png").stderr
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give DEVICE"),
        (["lab", "--from", "run.zarr"], "give DEVICE"),
        (["--from", "run.zarr", "--shots", "5"], "send no probes"),
        (["lab", "--shots", "50"], "at least 4,000"),
        (["lab", "--shots", "1e14"], "past the limit"),
        (["lab", "--history", "lab.txt"], "no kind of image"),
        (["lab", "--yes", "--out", "run.zarr"], "different experiment"),
    ],
)
def test_mistakes_get_a_message(keep, arguments, message):
    keep(days=1)
    if "run.zarr" in arguments[-1:]:
        acquire()
    result = invoke("calibrate", *arguments)
    assert result.code != 0
    assert message in result.stderr


def test_a_record_of_format_version_1_keeps_its_meaning():
    record, chip = read_record(Path(__file__).with_name("record_1.json")), hidden_chip(0, 4)
    assert (record.version, record.good, record.fingerprint) == (1, True, "0123456789ab")
    assert record.twin.sources.squeezing_scale == pytest.approx(chip.sources.squeezing_scale, 0.01)
    assert record.twin.mesh.phase_offsets[0] == pytest.approx(chip.mesh.phase_offsets[0], abs=0.01)
    transmission, error = record.overall_transmission()
    assert transmission == pytest.approx([0.149976, 0.186848, 0.162689, 0.1019], abs=1e-6)
    assert error == pytest.approx([0.000683, 0.000912, 0.000742, 0.000497], abs=1e-6)


def test_the_shipped_record_reads_and_changes_no_device(monkeypatch):
    monkeypatch.chdir(ROOT)
    record = read_record(min(Path("calibration/x8-sim").glob("*.json")))
    assert record.good
    assert record.values[SCALE] == pytest.approx([1] * 4, abs=0.03)
    assert prepare("x8", "x8-sim").record.twin == qrc.load_profile("x8-sim")

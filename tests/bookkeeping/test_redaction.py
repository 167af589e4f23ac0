"""Nothing of the lab's machines and accounts gets into an archive or a report."""

import json
import zipfile
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import xarray as xr
import zarr

import photonqrc as qrc
from photonqrc.acquisition.prepare import prepare
from photonqrc.report.redaction import Redactor
from photonqrc.store.blocks import JobStamp
from photonqrc.store.calibrations import read_record
from photonqrc.store.writer import building_run


def all_text(archive):
    """Chunks are compressed, so they are read with xarray, and all other files as they are."""
    run = xr.open_zarr(zarr.storage.ZipStore(archive, mode="r"))
    texts = [str(v.values.tolist()) for v in run.variables.values() if v.dtype.kind in "OTU"]
    with zipfile.ZipFile(archive) as files:
        texts += [f"{n} {'' if '/c' in n else files.read(n).decode()}" for n in files.namelist()]
    return "\n".join(texts).lower()


@pytest.fixture(autouse=True)
def account(monkeypatch):
    monkeypatch.setattr("getpass.getuser", lambda: "mcurie")
    monkeypatch.setattr("socket.gethostname", lambda: "bench7.optics.example")
    monkeypatch.setenv("XANADU_CLOUD_REFRESH_TOKEN", "t0ps3cr3t")


@pytest.mark.filterwarnings("ignore:Excluded from")
def test_a_hardware_run_loses_what_is_private_and_keeps_the_rest(tmp_path):
    home = tmp_path / "home/lmeitner"
    home.mkdir(parents=True)
    (home / "x.csv").write_text("a,b,y\n0,1,0.1\n1,0,0.5\n0.5,0.2,0.7\n")
    data = '[data]\nfile = "x.csv"\ntarget = "y"\ntest = 0\n'
    (home / "e.toml").write_text('device = "x8"\nshots = 5\n' + data)
    setup = prepare(home / "e.toml")
    calibration = read_record(Path(__file__).parents[1] / "calibration/record_1.json")
    profile = calibration.profile.changed(
        driver="lab",
        remote={"host": "chipserver", "port": 48_613, "target": "X8_02"},
        options={"pin": 975_310, "pw": "hunter2x", "spool": "D:\\jobs\\queue"},
    )
    device = {"address": "https://10.1.2.3:48613", "pin": 975_310, "apiKey": "zq9zq9", "kelvin": 4}
    device |= {"log": ["wrote /var/spool/chip/1.log", "login hunter2x at 10.1.2.3"]}
    fields = {
        "profile": profile,
        "calibration": calibration.changed(profile=profile, run=str(home / "probes.zarr")),
        "simulated": calibration.simulated,
        "provenance": {"device": device, "fingerprint": "10.1.2.3", "profile": "../../lmeitner/x"},
    }
    setup = replace(setup, record=setup.record.changed(**fields), circuits=None, encoder=None)
    now = datetime(2027, 1, 1, tzinfo=UTC)
    with building_run(home / "run.zarr", setup) as writer:
        shots = qrc.Counts.from_shots(np.ones((3, 5, profile.modes), int))
        writer.append(shots, [JobStamp("k", f"/srv/jobs/{k}", now, now) for k in range(3)])
        writer.log({"event": "closed", "key": "k", "reason": "chipserver refused"})
    run, why = home / "run.zarr", "see \\\\nas\\share\\day 1\\log.txt for the shutter"
    qrc.add_note(run, "LMeitner and mcurie moved chipserver to bench7; t0ps3cr3t. Pump at 3 mW.")
    qrc.exclude(run, inputs=1, why=why)
    facts = qrc.export_run(home / "run.zarr", tmp_path / "x.zip", description="By mcurie")

    text = all_text(tmp_path / "x.zip")
    private = "lmeitner mcurie bench7 t0ps3cr3t chipserver 48613 975310 hunter2x zq9zq9 10.1.2.3"
    private += f" spool /srv jobs\\ \\nas {tmp_path.name}"
    assert [word for word in private.split() if word in text] == []
    with mock.patch("photonqrc.report.page.data_url", lambda figure: ""):
        page = qrc.write_report(home / "run.zarr", progress=False).read_text().lower()
    assert "pump at 3 mw" in page and "not shown. run.zarr" in page
    assert [word for word in private.split() if word in page] == []
    record = qrc.open_run(tmp_path / "x.zip").stored.records[-1]
    assert record.logbook[0].text.endswith(". Pump at 3 mW.")
    assert (record.exclusions[0].why, record.exclusions[0].blocks) == (
        "see [removed] for the shutter",
        ((1, 1),),
    )
    assert (
        record.calibration.changed(profile=calibration.profile, run=calibration.run) == calibration
    )
    assert (record.profile.target, record.experiment.data.file) == ("X8_02", Path("x.csv"))
    assert record.provenance["device"]["kelvin"] == 4
    assert sum("[removed]" in note for note in facts["notes"]) == 3


def test_imported_files_keep_only_the_folders_that_tell_them_apart(tmp_path):
    rng, files = np.random.default_rng(0), [tmp_path / day / "s.npy" for day in ("mon", "tue")]
    for file in files:
        file.parent.mkdir()
        np.save(file, rng.poisson(1, (50, 3)))
    run = qrc.import_shots(files, tmp_path / "run.zarr", test=0, progress=False)
    qrc.export_run(run, tmp_path / "x.zip")
    assert tmp_path.name not in all_text(tmp_path / "x.zip")
    before, after = (qrc.run_info(r)["provenance"]["files"] for r in (run, tmp_path / "x.zip"))
    assert [file["name"] for file in after] == ["mon/s.npy", "tue/s.npy"]
    assert [file["sha256"] for file in after] == [file["sha256"] for file in before]


@pytest.mark.parametrize(
    "private",
    [
        "/data/run 5/a.csv",
        "~/lab-jobs",
        "../elsewhere/x",
        "C:\\Users\\Lise Meitner\\x.ptu",
        "C:/data/x.ptu",
        "https://me:pw@chip.example.org:8443/a?token=b",
        "s3://bucket/x",
        "me@example.org",
        "me@labpc:/data/x",
        "192.168.0.12:5025",
        "fe80::1",
        "chip.optics.example.edu",
        "qpu.uni.ac.uk",
        "tagger.uni-x.de:5000",
        "localhost:8080",
        "token=abc",
        "Password: abc",
        "Bearer abcdefgh12",
        "MCurie",
    ],
)
def test_private_text_is_removed(private):
    assert Redactor([]).text(f"see {private} too") == "see [removed] too"


@pytest.mark.parametrize(
    "text",
    [
        "50/50 splitter, 3 counts/s/mW, 50 /s/mW, and/or 1 / 2, on 01/02/2027",
        "at 12:30:45, 2027-01-02T12:30:45.5+00:00, ratio 1:2:3",
        "https://doi.org/10.1000/a/b, arXiv:2401.00001, https://arxiv.org/abs/2401.00001",
        "5mW@1550nm, r ~0.5, firmware 1.2.3, shots.2027.csv, mode:12",
        "pump@775nm, ~1/2 of the light, square root",
    ],
)
def test_a_physicists_words_stay(text):
    assert Redactor([]).text(text) == text


def test_an_option_that_is_a_word_of_photonqrc_leaves_the_record_valid(tmp_path):
    record = prepare({"device": "x8-sim", "shots": 1, "data": {"task": "moons"}}).record
    options = {"user": "two-mode", "host": "simulator", "key": "phase", "dir": "regression"}
    record = record.changed(
        profile=record.profile.changed(options=options), provenance={"kind": "regression"}
    )
    content = json.loads(record.model_dump_json())
    public = type(record).model_validate(Redactor([content]).record(content))
    assert public == record.changed(profile=record.profile.changed(options={}))


@pytest.mark.parametrize("variable", ["XANADU_CLOUD_REFRESH_TOKEN", "PCVL_CLOUD_TOKEN"])
def test_each_clouds_token_is_removed_from_a_note(variable, monkeypatch):
    monkeypatch.setenv(variable, "abc123xyz789")
    assert Redactor([]).text("ran with abc123xyz789 today") == "ran with [removed] today"

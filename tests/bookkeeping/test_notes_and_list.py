import shutil
import zipfile
from pathlib import Path

import pytest
import xarray as xr

import photonqrc as qrc
from photonqrc.store.files import Folder
from tests.bookkeeping.runs import simulated
from tests.commands import as_json, invoke


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return simulated("runs/a.zarr", notes="first light").path


def test_notes_are_dated_stay_text_and_outlive_a_top_up(run):
    assert "\\x1b[31m" in invoke("note", run, "é \x1b[31m\nsecond line").stdout
    invoke("note", run, "typed", "without", "quotes")
    simulated(run, notes="first light", shots=3_000)
    own, first, second = as_json("note", run)["notes"]
    assert own == {"time": None, "text": "first light"}
    assert (first["text"], second["text"]) == ("é \x1b[31m\nsecond line", "typed without quotes")
    assert qrc.run_info(run)["created"] <= first["time"] <= second["time"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [(" ", "must be text"), ("x" * 10_001, "limit is 10,000"), ("\udcff", "UTF-8")],
)
def test_what_is_no_note_is_refused(run, text, cause):
    assert cause in invoke("note", run, text).stderr
    assert len(qrc.run_notes(run)) == 1


def test_a_run_that_is_given_a_note_has_it_wherever_the_program_has_gone(run, monkeypatch):
    opened = qrc.open_run("runs/a.zarr")
    monkeypatch.chdir("runs")
    qrc.add_note(opened, "moved")
    assert qrc.run_info(opened)["logbook"][0]["text"] == "moved"


def test_list_counts_the_windows_of_a_series(tmp_path):
    x = [[step * 0.37 % 1] for step in range(60)]
    run = qrc.acquire(None, tmp_path / "a.zarr", device="sim5", shots=5, X=x, window=3, horizon=1)
    assert qrc.list_runs(tmp_path)[0]["inputs"] == len(run.examples) > 50


def test_list_marks_a_saved_view(run):
    qrc.open_run(run).select(photons=2).save("pairs.zarr")
    assert [row["path"] for row in qrc.list_runs() if row["is_view"]] == ["pairs.zarr"]
    assert invoke("list").stdout.count("a selection") == 1


def test_list_agrees_with_info_and_finds_runs_by_their_notes(run):
    other = simulated("runs/2027/b", device="sim5-lossy").path
    qrc.add_note(other, "Pump realigned")
    qrc.exclude(other, inputs=[0, 1], why="shutter")
    qrc.export_run(other, "b.zip")
    xr.Dataset({"x": ("i", [1])}).to_zarr("foreign.zarr", consolidated=False)
    with zipfile.ZipFile("foreign.zip", "w") as archive:
        archive.writestr("x", "1")
    shutil.copytree(run, ".hidden/c.zarr")
    for link, target in {"runs/loop": "..", "latest": "runs/2027/b", "self": "self"}.items():
        Path(link).symlink_to(target)

    rows = {row["path"]: row for row in as_json("list")["runs"]}
    assert rows.keys() == {"runs/a.zarr", "runs/2027/b", "b.zip"}
    for path, row in rows.items():
        facts = qrc.run_info(path)
        shared = row.keys() & facts.keys() - {"notes"}
        assert {"shots_total", "shots_excluded", "complete"} < shared
        assert {key: row[key] for key in shared} == {key: facts[key] for key in shared}
    assert (rows["b.zip"]["shots_excluded"], rows["b.zip"]["complete"]) == (4_000, False)
    assert {row["path"] for row in qrc.list_runs(find="LOSSY pump")} == {"runs/2027/b", "b.zip"}
    assert "Pump realigned" in invoke("list", "runs").stdout
    assert "No run" in invoke("list", "--find", "laser").stdout
    assert "does not exist" in invoke("list", "nowhere").stderr


def test_damaged_runs_are_named_and_the_others_listed(run):
    for name in ("lost", "corrupt", "record", "manifest"):
        shutil.copytree(run, name)
    Path("lost/pattern/c/0/0").unlink()
    Path("corrupt/pattern/c/0/0").write_bytes(b"nonsense")
    Path("record/record/c/0").write_bytes(b"")
    Path("manifest/zarr.json").unlink()
    shutil.rmtree("manifest/format_version")
    qrc.export_run(run, "cut.zip")
    Path("cut.zip").write_bytes(Path("cut.zip").read_bytes()[:5_000])

    result = invoke("list")
    assert result.code == 0
    assert "complete" in next(line for line in result.stdout.splitlines() if "a.zarr" in line)
    assert "lost is damaged: its file pattern/c/0/0 is missing" in result.stderr
    damaged = {"lost", "record", "manifest", "cut.zip"}
    assert {row["path"] for row in qrc.list_runs(find="zzz")} == damaged
    assert {row["path"] for row in qrc.list_runs(verify=True) if row["problem"]} == {
        "corrupt",
        *damaged,
    }


def test_list_reads_no_shot_input_or_circuit(run, monkeypatch):
    keys, read = [], Folder.read
    monkeypatch.setattr(Folder, "read", lambda self, key: keys.append(key) or read(self, key))
    assert len(qrc.list_runs()) == 1
    arrays = {key.partition("/")[0] for key in keys}
    assert "record" in arrays
    assert not arrays & {"pattern", "multiplicity", "inputs", "circuit_squeezing"}

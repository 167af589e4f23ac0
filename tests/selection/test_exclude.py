"""Marking shots and detectors as bad, and taking that back."""

import shutil
import warnings
from datetime import datetime
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import photonqrc as qrc
from photonqrc.counts.set_aside import ExclusionWarning
from photonqrc.errors import InputError, StoreError
from photonqrc.store.reader import StoredRun
from tests.bookkeeping.killed import after_kills, needs_fork
from tests.commands import as_json, invoke
from tests.selection.runs import CIRCUITS, EACH, INPUTS, assert_features, at, make_run
from tests.store.samples import file_contents, stored_blocks

pytestmark = pytest.mark.filterwarnings("ignore:Excluded from")

ROOT = Path(__file__).parents[2]
JOBS = np.arange(len(CIRCUITS))
ALL = JOBS >= 0
SMALL = {"device": "sim5", "seed": 1, "data": {"task": "polynomial", "train": 4, "test": 2}}


def marked(path):
    return np.flatnonzero(StoredRun(path).excluded).tolist()


@pytest.mark.parametrize(
    ("choice", "jobs", "modes"),
    [
        ({"inputs": [3, 7]}, [3, 7, 45, 49], range(4)),
        ({"between": (at(10.25), at(12))}, [10, 11, 12], range(4)),
        ({"inputs": "3-9", "between": (at(47), None)}, [47, 48, 49, 50, 51], range(4)),
        ({"mode": 1}, [], [0, 2, 3]),
        ({"mode": 1, "inputs": 3}, [3, 45], range(4)),
    ],
)
def test_features_obey_and_undo_restores_them(path, shots, choice, jobs, modes):
    stored = stored_blocks(path)
    qrc.exclude(path, why="the door was open", **choice)
    with pytest.warns(ExclusionWarning, match="the door was open"):
        features = qrc.open_run(path).features()
    assert_features(features, shots, ~np.isin(JOBS, jobs), modes)
    assert features.attrs["shots_excluded"] == EACH * len(jobs)
    restored = qrc.exclude(path, undo=True, **choice).features()
    assert_features(restored, shots, ALL)
    assert (restored.attrs["shots_excluded"], restored.attrs["excluded"]) == (0, "")
    assert stored_blocks(path) == stored


def test_the_command_records_lists_and_undoes(path):
    assert as_json("exclude", path)["exclusions"] == []
    first = as_json("exclude", path, "--inputs", "3, 7-8", "--why", "shutter")
    assert (first["shots_excluded"], first["shots_missing"]) == (6 * EACH, 6 * EACH)
    assert first["inputs_without_shots"] == [3, 7, 8]
    assert as_json("exclude", path, "--inputs", "7,3", "--inputs", 8, "--why", "shutter") == first
    assert (
        as_json("exclude", path, "--inputs", "8-9", "--why", "dust")["shots_excluded"] == 8 * EACH
    )
    assert as_json("exclude", path, "--mode", 0, "--why", "latched")["modes_excluded"] == [0]
    assert as_json("exclude", path, "--undo", 1, "--why", "no")["inputs_without_shots"] == [8, 9]
    assert as_json("exclude", path, "--undo")["modes_excluded"] == []
    last = as_json("exclude", path, "--undo", "all")
    assert last["shots_excluded"] == 0
    assert [each["why"] for each in last["exclusions"]] == ["shutter", "dust", "latched"]
    for each in last["exclusions"]:
        assert datetime.fromisoformat(each["time"]) <= datetime.fromisoformat(each["undone"])
    assert "undone" in invoke("exclude", path).stdout
    assert "nothing to undo" in invoke("exclude", path, "--undo").stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--inputs 3", "--why"),
        ("--why x", "Say what to exclude"),
        ("--inputs 40 --why x", "no input 40"),
        ("--inputs 0-99999999999999 --why x", "no input 99999999999999"),
        ("--inputs 9-3 --why x", "rising ranges"),
        ("--inputs 3:9 --why x", "rising ranges"),
        ("--inputs , --why x", "No input is picked"),
        ("--inputs 3 --why door open", "quotes"),
        ("--inputs 3 --why detector 2", "quotes"),
        ("--mode 4 --why x", "no mode 4"),
        ("--mode 1 --mode 2 --why x", "one detector"),
        ("--between 12:30Z 12:10Z --why x", "is after"),
        ("--between 01/03/2026 end --why x", "is not a time"),
        ("--between 2026-03-02 2026-03-03 --why x", "holds no shots"),
        ("--undo 2", "in force: 1"),
        ("--undo --inputs 1", "by its number"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(path, options, message):
    qrc.exclude(path, inputs=[1, 2], why="earlier")
    before = file_contents(path)
    result = invoke("exclude", path, *options.split())
    assert (result.code, message in result.stderr) == (1, True), result.stderr
    assert file_contents(path) == before


def test_the_last_detector_stays(path):
    for mode in range(3):
        qrc.exclude(path, mode=mode, why="dead")
    with pytest.raises(InputError, match="last detector"):
        qrc.exclude(path, mode=3, why="dead")
    assert qrc.train(path, baselines=False)["feature"].values.tolist() == ["n3"]


@pytest.mark.parametrize(
    "between",
    [
        ("2026-03-01T12:10:00Z", "2026-03-01 12:12 UTC"),
        ("2026-03-01T13:10+01:00", "2026-03-01t07:12-05:00"),
        ("2026-03-01 7:10", "7:12"),
        ("12:10Z", datetime(2026, 3, 1, 7, 12)),
        np.array(["2026-03-01T12:10", "2026-03-01T12:12"], "datetime64[ns]"),
        xr.DataArray(np.array(["2026-03-01T12:10", "2026-03-01T12:12"], "datetime64[ns]")),
        pd.to_datetime(["2026-03-01 21:10+09:00", "2026-03-01 21:12+09:00"]),
    ],
)
def test_every_way_to_give_a_time_marks_the_same_jobs(path, zone, between):
    zone("EST5")
    assert marked(qrc.exclude(path, between=between, why="x").path) == [10, 11, 12]


def test_a_time_that_can_be_read_in_two_ways_is_refused(path, zone):
    zone("CET-1CEST,M3.5.0,M10.5.0/3")
    with pytest.raises(InputError, match=r"13:10:00\+01:00.*for UTC, 2026-03-01T13:10:00Z"):
        qrc.exclude(path, between=("13:10", "13:12"), why="x")
    with pytest.raises(InputError, match="clocks changed"):
        qrc.exclude(path, between=("start", "2026-10-25 02:30"), why="x")
    zone("XXX-11:30")
    with pytest.raises(InputError, match="needs its day"):
        qrc.exclude(path, between=("23:40", "23:50"), why="x")
    zone("EST5")
    qrc.exclude(path, between=("2026-03-01", "2026-03-01"), why="the whole day")
    assert marked(path) == JOBS.tolist()


def test_imported_shots_have_no_times_and_a_stuck_counter_can_be_dropped(shots, path):
    stuck = shots[:3].copy()
    stuck[..., 1] = 255
    run = qrc.open_run(qrc.Counts.from_shots(stuck))
    with pytest.raises(InputError, match="in memory"):
        qrc.exclude(run, mode=1, why="stuck")
    run = run.save("imported.zarr")
    with pytest.raises(InputError, match="does not know when"):
        qrc.exclude(run, between=("start", "end"), why="x")
    with pytest.raises(InputError, match="exclude --mode"):
        run.features()
    qrc.exclude(run, mode=1, why="stuck")
    np.testing.assert_allclose(run.features(max_order=1)["mean"], stuck.mean(1)[:, [0, 2, 3]])


def test_impossible_shots_are_sought_among_those_that_are_left(tmp_path):
    def glitch(shots):
        shots[3, :200], shots[45, 5, 3], shots[50, 9, 0] = 255, 255, 255

    shots = make_run(tmp_path / "run.zarr", glitch)
    qrc.exclude(tmp_path / "run.zarr", mode=0, why="x")
    run = qrc.exclude(tmp_path / "run.zarr", between=(at(3), at(3)), why="x")
    with pytest.warns(UserWarning, match="1 impossible shot.*input 3, shot 5: mode 3 counts 255"):
        features = run.features()
    assert_features(features, shots, JOBS != 3, [1, 2, 3], lambda own: own[:, 3] < 255)
    assert run.set_aside.listed[0].block == 45
    assert run.shots(3).sel(mode=3)[5] == 255


def test_excluded_blocks_are_still_checked(path):
    run = qrc.exclude(path, inputs=[0], why="x")
    run.stored.blocks.crc32c[0] += 1
    run.features()
    with pytest.raises(StoreError, match="damaged"):
        run.verify()


@pytest.mark.parametrize(
    "command",
    [
        "features --out f.csv",
        "features --out f.csv --exact",
        "train --no-baselines",
        "train --no-baselines --exact",
        "capacity --n-features 3",
        "capacity --measure resolvable",
        "capacity --measure ipc --exact",
    ],
)
def test_every_command_states_them(path, command):
    qrc.exclude(path, inputs=[1], why="shutter")
    qrc.exclude(path, mode=1, why="latched")
    name, *options = command.split()
    with warnings.catch_warnings(action="default"):
        result = invoke(name, path, *options, "--json")
    assert result.stderr.count("Warning") == 1
    assert '"shots_excluded": 2000' in result.stdout
    assert all(why in text for why in ("shutter", "latched") for text in result[1:])


def test_analyses_of_a_run_with_nothing_left_say_why(path):
    qrc.exclude(path, between=("start", "end"), why="<b>no light</b>\x1b")
    for command in ("features --out f.csv", "train", "capacity"):
        result = invoke(*command.split(), path)
        assert "no shots left to use" in result.stderr and "no light</b>\\x1b" in result.stderr
    page = qrc.write_report(path, progress=False).read_text()
    assert "&lt;b&gt;no light" in page and "<b>" not in page
    assert f"{2 * EACH * INPUTS:,} shots excluded" in page


def test_a_run_that_was_open_follows_or_warns(path, monkeypatch):
    given, other = qrc.open_run("run.zarr"), qrc.open_run("run.zarr")
    assert given.shots_kept[0] == other.shots_kept[0] == 2 * EACH
    monkeypatch.chdir(path.parent.parent)
    qrc.exclude(given, inputs=0, why="x")
    assert given.shots_kept[0] == 0
    with pytest.warns(ExclusionWarning, match="changed since it was opened"):
        assert other.features()["shots"][0] == 2 * EACH
    other.reopen()
    assert other.features()["shots"][0] == 0


def test_a_sweep_makes_up_excluded_shots_obeys_a_dropped_detector_and_says_so(tmp_path):
    data = {"task": "polynomial", "train": 20, "test": 8}
    grid = SMALL | {"seed": [1, 2], "shots": [400], "max_order": 1, "data": data}
    with mock.patch("photonqrc.sweeps.sweep.save_sweep_plot"):
        before, run = qrc.sweep(grid, tmp_path), next(tmp_path.glob("seed=1*.zarr"))
        qrc.exclude(run, inputs=[0, 1], why="shutter")
        qrc.exclude(run, mode=4, why="latched")
        after = qrc.sweep(grid, tmp_path)
    assert after.attrs["shots_new"] == 2 * 400
    assert f"{run.name}: Excluded" in after.attrs["notes"] and "latched" in after.attrs["notes"]
    assert after["resolvable_features"].values.ravel().tolist() == [4, 5]
    assert after["test_r2"].sel(seed=1).item() == qrc.train(run, baselines=False)["r2"][1]
    assert after.sel(seed=2).equals(before.sel(seed=2))


def test_every_curve_is_of_the_same_inputs(path):
    options = {"n_features": [4], "exact": True, "baselines": False}
    part = qrc.score_curves(qrc.open_run(path).select(inputs=range(12, INPUTS)), **options)
    curves = qrc.score_curves(qrc.exclude(path, inputs=range(12), why="x"), **options)
    xr.testing.assert_allclose(curves, part)


def test_run_makes_up_excluded_shots_with_new_ones(tmp_path):
    run = qrc.acquire(SMALL, tmp_path / "run.zarr", shots=5_000)
    first = run.shots(2)
    assert not qrc.run_info(qrc.exclude(run, inputs=2, why="x"))["complete"]
    run = qrc.acquire(SMALL, run.path, shots=5_000)
    assert (run.shots_new, run.shots_kept.tolist()) == (5_000, [5_000] * 6)
    assert not np.array_equal(run.shots(2), first)
    assert qrc.exclude(run, undo=True).shots_kept[2] == 10_000


@needs_fork
@pytest.mark.parametrize("undo", [False, True])
def test_a_kill_at_any_step_loses_nothing_even_in_a_run_of_version_1(tmp_path, undo):
    shutil.unpack_archive(ROOT / "tests/store/runs_and_readouts_1.zip", tmp_path)
    run = shutil.copytree(tmp_path / "paper.zarr", tmp_path / "lab/run")
    blocks, choice = stored_blocks(run), {"inputs": [1, 2], "why": "shutter"}
    bad = [k for k, block in enumerate(blocks) if block[0] in (1, 2)]
    before, after, options = [], bad, ["--inputs", "1,2", "--why", "shutter"]
    if undo:
        qrc.exclude(run, **choice)
        before, after, options = bad, [], ["--undo"]
    copies = [copy / "run" for copy in after_kills(run.parent, "exclude", "run", *options)]
    states = [marked(copy) for copy in copies]
    turn = states.index(after)
    assert 0 < turn < len(copies) - 2
    assert states == [before] * turn + [after] * (len(copies) - turn)
    for copy in copies:
        assert stored_blocks(copy) == blocks
    for copy in copies[::4]:
        again = qrc.exclude(copy, **choice)
        assert again.left_out.excluded.count("shutter") == 1
        again.verify()

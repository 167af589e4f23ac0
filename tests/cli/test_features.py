import os
from pathlib import Path

import numpy as np
import pytest

from photonqrc.acquisition.acquire import acquire
from photonqrc.acquisition.import_shots import import_shots
from photonqrc.cli import features
from tests.commands import as_json, invoke


@pytest.fixture(autouse=True)
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shots = np.random.default_rng(0).poisson([0.7, 0.3, 0.0], (3, 997, 3))
    np.savez("shots.npz", shots[0], shots[1, :0], shots[2])
    return import_shots("shots.npz", "run.zarr")


def table(path):
    header, *rows = (line.split(",") for line in Path(path).read_text().splitlines())
    assert [row[0] for row in rows] == [str(k) for k in range(len(rows))]
    return header, [[float(cell) for cell in row[1:]] for row in rows]


def test_tables_hold_every_digit(run, monkeypatch):
    monkeypatch.setattr(features, "VALUES_PER_WRITE", 7)
    options = "--shots 7e2 --seed 3 --max-order 2 --out a/b/f.csv --errors c/e.csv"
    facts = as_json("features", "run.zarr", *options.split())
    expected = run.features(700, 2, seed=3)
    for path, name in (("a/b/f.csv", "mean"), ("c/e.csv", "stderr")):
        header, values = table(path)
        assert header == ["input", "n0", "n1", "n2", "n0*n1", "n0*n2", "n1*n2"]
        np.testing.assert_array_equal(values, expected[name])
    assert facts["missing_inputs"] == [1]
    assert facts["unresolved"] == {"n2": 2, "n0*n2": 2, "n1*n2": 2}


def test_people_are_told_what_is_missing_or_unresolved():
    text = invoke("features", "run.zarr", "--out", "f.csv").stdout
    assert "1 with no shots, written as NaN: 1" in text
    assert "n0*n1*n2, for 2 of 2 inputs" in text


def test_exact_features():
    data = {"task": "polynomial", "train": 6, "test": 2}
    run = acquire({"device": "sim5", "shots": 10, "data": data}, out="twin.zarr")
    assert invoke("features", "twin.zarr", "--exact", "--out", "f.csv").code == 0
    np.testing.assert_array_equal(table("f.csv")[1], run.exact())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--out f.csv --exact --shots 10", "--shots cannot"),
        ("--out f.csv --exact --errors e.csv", "--errors cannot"),
        ("--out f.csv --exact --scheduler unused", "--scheduler cannot"),
        ("--out f.csv --exact", "no circuits"),
        ("--out f.csv --errors ./f.csv", "a file of its own"),
        ("--out f.csv --shots 998", "only 997"),
        ("--out run.zarr", "is a folder"),
        ("--out run.zarr/zarr.json", "inside the stored run"),
        ("--out f.csv --errors run.zarr/new/e.csv", "inside the stored run"),
        ("--out shots.npz", "not replaced"),
    ],
)
def test_mistakes_are_refused_and_write_nothing(tmp_path, options, cause):
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    result = invoke("features", "run.zarr", *options.split())
    assert result.code == 1
    assert cause in result.stderr
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_replaced_by_a_file():
    os.mkfifo("pipe")
    assert "a device or a pipe" in invoke("features", "run.zarr", "--out", "pipe").stderr
    assert Path("pipe").is_fifo()

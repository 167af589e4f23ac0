import subprocess
import sys
from pathlib import Path

import pytest

import photonqrc as qrc
from photonqrc.cli.app import COMMANDS
from tests.commands import as_json, invoke


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_demo_can_be_run_twice():
    first = invoke("demo")
    assert first.code == 0
    assert first.stdout.split()[-1] == str(Path("photonqrc-demo/report.html"))
    assert "predicting zero scores 1" in first.stdout
    again = as_json("demo")
    assert f"{again['test']['r2']:.4g}" in first.stdout
    assert again["test"]["r2"] > 0.9
    assert 5 < again["capacity"]["bits"] < again["capacity"]["bound_bits"]
    page = Path(again["report"]).read_text(encoding="utf-8")
    assert f"{again['test']['r2']:.4g}" in page
    assert f"{again['capacity']['bits']:.1f} bits" in page
    assert "not shown" not in page


def test_a_built_in_experiment_runs_into_the_working_directory():
    facts = as_json("run", "iris", "--shots", "1e3")
    assert (facts["inputs"], facts["shots_total"], facts["shots_new"]) == (150, 150_000, 150_000)
    facts = as_json("info", "runs/iris.zarr")
    assert (facts["modes"], facts["complete"], facts["simulated"]) == (5, True, True)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run nothing.toml", "no experiment file at nothing.toml"),
        ("run paper --device sim9", 'no device named "sim9"'),
        ("run paper --device x8", 'Use kind = "phase"'),
        ("run states --device x8-sim", "cannot inject states"),
        ("run paper --shots 0.5", "not a whole number"),
        ("run paper --shots 1e20", "less than or equal to"),
        ("run paper --found photonqrc_1", "NAME=ID"),
        *((f"{command} nowhere", "nowhere") for command in ("info", "train", "capacity", "report")),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_nothing(command, message):
    result = invoke(*command.split(), "--json")
    assert result.code != 0
    assert message in result.stderr
    assert result.stdout == ""
    assert not list(Path().iterdir())


def test_devices_lists_a_broken_profile_beside_the_others():
    Path("devices").mkdir()
    Path("devices/mine.toml").write_text("modes = 3")
    listed = {device["name"]: device for device in as_json("devices")["devices"]}
    assert listed["x8"]["driver"] == "strawberryfields"
    assert "driver is required" in listed["mine"]["error"]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command):
    result = invoke(command, "--help")
    assert result.code == 0
    assert "--json" in result.stdout


def test_help_imports_no_numerical_library():
    program = "import sys, photonqrc.cli.app; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize("command", ["info", "train", "capacity"])
def test_a_quick_command_imports_no_slow_library(command):
    qrc.acquire({"device": "sim5", "shots": 100, "data": {"task": "polynomial", "train": 40}}, "r")
    slow = {"dask", "matplotlib", "scipy.linalg", "scipy.sparse", "scipy.special", "sklearn"}
    program = f"""
import atexit, sys, photonqrc.cli.app
atexit.register(lambda: print("Loaded:", sys.modules.keys() & {slow}))
photonqrc.cli.app.main()
"""
    assert invoke(command, "r").code == 0  # Compiling needs SciPy.
    output = subprocess.check_output([sys.executable, "-c", program, command, "r"], text=True)
    assert output.splitlines()[-1] == "Loaded: set()"


def test_a_plug_in_may_use_chunked_arrays(tmp_path):
    pytest.importorskip("dask.array")
    (info := tmp_path / "lab-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: lab\nVersion: 1")
    (info / "entry_points.txt").write_text("[photonqrc.drivers]\nlab = lab:Lab")
    program = f"""
import sys
sys.path.append({str(tmp_path)!r})
from photonqrc.cli.startup import with_xarray

@with_xarray
def command():
    import xarray
    print(xarray.DataArray([1, 2, 3]).chunk(2).sum().compute().item())

command()
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "6\n"


def test_every_public_name_is_there_and_documented():
    assert [name for name in qrc.__all__ if not getattr(qrc, name).__doc__] == []

"""The example driver, installed as a lab would install its own."""

import re
import shutil

import numpy as np
import pytest
from hatchling.builders.wheel import WheelBuilder

import photonqrc as qrc
from photonqrc.devices.conformance import CHECKS
from photonqrc.spec.profile import load_profile
from tests.commands import as_json
from tests.hardware.audit import assert_nothing_lost_or_doubled
from tests.hardware.rig import ROOT, Serve, small_experiment

EXAMPLE = ROOT / "examples/lab-driver"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with the example's wheel, built and installed with no network."""
    folder = tmp_path_factory.mktemp("site")
    wheel = next(WheelBuilder(str(EXAMPLE)).build(directory=str(folder), versions=["standard"]))
    # A pure wheel with no scripts is installed by unpacking it.
    shutil.unpack_archive(wheel, folder, "zip")
    return folder


@pytest.fixture(autouse=True)
def installed(site, monkeypatch, tmp_path):
    for home in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(home, str(tmp_path))
    monkeypatch.syspath_prepend(site)


def assert_follows_its_model(path):
    run = qrc.open_run(path)
    features = run.features(max_order=1)
    assert np.abs((features["mean"] - run.exact(max_order=1)) / features["stderr"]).max() < 5.5


@pytest.mark.parametrize("check", CHECKS)
def test_it_conforms(check):
    check(load_profile(EXAMPLE / "lab.toml"))


def test_it_runs_an_experiment(tmp_path):
    experiment = small_experiment(tmp_path, 1, shots=20_000)
    facts = as_json("run", experiment, "--device", EXAMPLE / "lab.toml", "--yes")
    assert (facts["driver"], facts["complete"]) == ("lab", True)
    assert_follows_its_model("small.zarr")


def test_its_jobs_are_found_from_another_working_directory(tmp_path, monkeypatch):
    command = ["run", small_experiment(tmp_path, 1), "--device", EXAMPLE / "lab.toml", "--yes"]
    as_json(*command, "--detach")
    monkeypatch.chdir(tmp_path / "lab-jobs")
    assert as_json(*command)["complete"]
    assert len(list(tmp_path.rglob("shots.npy"))) == 4


def test_it_runs_behind_serve(site, tmp_path):
    with Serve(tmp_path, EXAMPLE / "lab.toml", variables={"PYTHONPATH": str(site)}) as server:
        experiment = small_experiment(tmp_path, server.port, shots=20_000)
        chip = (EXAMPLE / "lab.toml").read_text().replace('"lab"', '"strawberryfields"')
        (tmp_path / "chip.toml").write_text(f"{chip}\n[remote]\nport = {server.port}\n")
        as_json("run", experiment, "--yes")
        assert_nothing_lost_or_doubled("small.zarr", server.port, 20_000)
    assert len(list(tmp_path.glob("lab-jobs/*"))) == len(qrc.open_run("small.zarr").stored.blocks)
    assert_follows_its_model("small.zarr")


def test_the_docs_show_the_example_as_it_is():
    page = (ROOT / "docs/drivers.md").read_text(encoding="utf-8")
    shown = dict(re.findall(r'^```\w+ title="(.+?)"\n(.*?)^```', page, re.MULTILINE | re.DOTALL))
    files = filter(lambda path: path.is_file(), EXAMPLE.iterdir())
    assert shown == {path.name: path.read_text(encoding="utf-8") for path in files}

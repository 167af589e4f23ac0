"""What runs, profiles, experiments and reservoirs show in a notebook."""

import pickle
import re
from html import unescape

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr

import photonqrc as qrc
from photonqrc.spec.lookup import named_files
from tests.commands import invoke

X = np.random.default_rng(0).random((60, 5))
MARKUP = "<script>alert(1)</script> & $x$"
PRIVATE = {
    "driver": "strawberryfields",
    "modes": 5,
    "Options": {"password": "hunter2"},
    "remote": {"host": "chip.lab.invalid", "port": 4321},
}


def rows(shown):
    cells = re.findall(r"<td[^>]*>(.*?)</td>", shown._repr_html_())
    return list(zip(map(unescape, cells[::2]), map(unescape, cells[1::2]), strict=True))


def test_a_run_shows_the_rows_of_info_and_reads_no_shots(tmp_path, monkeypatch):
    qrc.acquire("iris", tmp_path / "iris.zarr", shots=100, notes="first try")
    info = [
        " ".join(line.split()) for line in invoke("info", tmp_path / "iris.zarr").stdout.split("\n")
    ]
    run = qrc.open_run(tmp_path / "iris.zarr")
    read, whole = [], type(run.stored.folder).read
    monkeypatch.setattr(type(run.stored.folder), "read", lambda f, k: read.append(k) or whole(f, k))
    assert {("total shots", "15,000"), ("note", "first try")} <= set(rows(run))
    assert {name for name, value in rows(run) if f"{name} {value}" not in info} == {
        "sources",
        "detectors",
        "encoding",
    }
    view = dict(rows(run.select(photons=2)))
    assert "total count of 2" in view["selection"] and view["total stored shots"] == "15,000"
    assert "15,000" in repr(run)
    assert not [key for key in read if key.startswith("pattern")]
    run.features()
    assert [key for key in read if key.startswith("pattern")]


def test_single_photons_show_their_post_selection_and_its_yield(tmp_path, monkeypatch):
    chip = {
        "driver": "simulator",
        "modes": 5,
        "sources": {"kind": "single-photon", "ports": [0, 2]},
        "transmission": {"output": 0.5},
        "detectors": {"min_photons": 2},
    }
    reservoir = qrc.Reservoir(chip, seed=1)
    run = qrc.open_run(reservoir.run(X, shots=2_000).save(tmp_path / "run").path)
    read, whole = [], type(run.stored.folder).read
    monkeypatch.setattr(type(run.stored.folder), "read", lambda f, k: read.append(k) or whole(f, k))
    for each in (qrc.load_profile(chip), clone(reservoir), reservoir, run):
        shown = dict(rows(each))
        assert shown["sources"] == "2 single-photon sources, at the ports 0, 2"
        assert shown["post-selection"] == "shots with a total count of 2 or more"
    # Both photons survive in a quarter of the pulses.
    assert float(shown["yield"].split("%")[0]) == pytest.approx(25, abs=0.25)
    assert not [key for key in read if key.startswith("pattern")]


def test_a_reservoir_with_loops_names_them_as_its_interferometer():
    assert dict(rows(qrc.Reservoir("loops-sim")))["interferometer"].startswith("delay loops")


def test_users_text_stays_text():
    profile = qrc.load_profile("sim5").changed(name=MARKUP)
    reservoir = qrc.Reservoir(profile, seed=1)
    experiment = qrc.Experiment(device="sim5", shots=1, notes=MARKUP)
    for each in (profile, experiment, clone(reservoir), reservoir.run(X, shots=1), reservoir):
        assert "<script" not in each._repr_html_()
        assert MARKUP in unescape(each._repr_html_())


def test_a_long_summary_is_cut(tmp_path):
    run = qrc.Reservoir(seed=1).run(X, shots=1).save(tmp_path / "run")
    for _ in range(40):
        qrc.add_note(run, "word " * 200)
    assert len(rows(run)) == 40 and rows(run)[-1][1].endswith("more rows")
    assert max(len(value) for _, value in rows(run)) == 501


def test_options_and_addresses_never_show():
    profile, reservoir = qrc.load_profile(PRIVATE), qrc.Reservoir(PRIVATE, shots=None)
    pipeline = make_pipeline(clone(reservoir), qrc.Readout()).fit(X, X[:, 0])
    shown = [str(profile), estimator_html_repr(pipeline), repr(pipeline)]
    for each in (profile, reservoir, pipeline[0]):
        shown += [repr(each), each._repr_html_()]
    assert not re.search("hunter2|lab.invalid|4321", " ".join(shown))
    assert pickle.loads(pickle.dumps(reservoir)).device.options == PRIVATE["Options"]


@pytest.mark.parametrize("name", named_files("devices"))
def test_a_profile_shows_its_modes_and_driver(name):
    profile = qrc.load_profile(name)
    assert {("modes", str(profile.modes)), ("driver", profile.driver)} <= set(rows(profile))


def test_a_reservoir_shows_what_it_has_learnt_and_showing_fits_nothing():
    reservoir = qrc.Reservoir("sim5-lossy", encoding={"max_r": 0.4}, seed=7)
    assert {("encoding", "max_r = 0.4"), ("Schmidt number", "1.1")} <= set(rows(reservoir))
    assert "not fitted" in reservoir._repr_mimebundle_()["text/html"]
    assert not hasattr(reservoir, "encoding_")
    fitted = dict(rows(reservoir.fit(X[:, :3])))
    assert (fitted["input columns"], fitted["features"], fitted["seed"]) == ("3", "31 moments", "7")
    assert "no device named" in dict(rows(qrc.Reservoir("sim55")))["problem"]
    assert "Reservoir" in make_pipeline(reservoir, qrc.Readout())._repr_html_()


def test_the_reservoir_of_an_experiment_takes_the_same_shots(tmp_path):
    y = np.sin(2 * X.sum(axis=1))
    designed = qrc.design(device="sim5", shots=1000, seed=3, X=X, y=y, steps=10, max_order=2)
    reservoir = qrc.Reservoir.from_experiment(designed)
    stored = qrc.acquire(designed, tmp_path / "run", X=X, y=y)
    assert designed.design.improved and reservoir.run(X, y).features().equals(stored.features())
    for each in (designed, designed.design, reservoir, stored):
        assert f"to {designed.design.after:.4g}" in each._repr_html_()
        assert len(repr(each)) < 400
    with pytest.raises(qrc.InputError, match="from the stored run"):
        qrc.Reservoir.from_experiment({"device": "sim5", "shots": 1, "reservoir": stored.path})


def test_free_text_and_paths_lose_what_is_private(tmp_path):
    note = "see https://kim:hunter2@lab.invalid/log, token=hunter2, /home/kim/log at 12:30:05"
    run = qrc.Reservoir(seed=1).run(X, shots=1).save(tmp_path / "kim" / "run.zarr")
    qrc.add_note(run, note)
    data = {"file": "/home/kim/a.csv", "target": "y"}
    experiment = qrc.Experiment(device="/home/kim/chip.toml", shots=1, data=data, notes=note)
    for each, names in [
        (qrc.open_run(run.path), ["Run run.zarr"]),
        (experiment, ["chip.toml", "file = a.csv, target = y<"]),
    ]:
        assert not re.search("kim|hunter2|lab.invalid", each._repr_html_())
        assert all(name in each._repr_html_() for name in [*names, "at 12:30:05"])

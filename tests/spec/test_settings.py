import re
from pathlib import Path

import pytest

import photonqrc as qrc
from photonqrc.errors import InputError
from photonqrc.model.encodings.squeezing import SqueezingEncoding
from photonqrc.spec.experiment import load_experiment
from photonqrc.spec.lookup import default_place, locate, named_files
from photonqrc.spec.profile import load_profile
from photonqrc.sweeps.grid import load_grid

CLEAN = 'driver = "simulator"\nmodes = 2\n[detectors]\nkind = "click"\n'


def profile_from(tmp_path, text):
    path = tmp_path / "chip.toml"
    path.write_bytes(text.encode())
    return load_profile(path)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.upper(),
        CLEAN.replace("2", "2.0"),
        "# My chip\n\n" + CLEAN.replace('"click"', '" Click "'),
    ],
)
def test_a_profile_as_people_type_it(tmp_path, text):
    assert profile_from(tmp_path, text) == profile_from(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "dark_count = 1", 'unknown key "dark_count". Did you mean "dark_counts"?'),
        (CLEAN + "dark_counts = [0, 0, 0]", "detectors.dark_counts has 3 values"),
        (CLEAN + "dark_counts = nan", "detectors.dark_counts = nan"),
        (CLEAN + "saturation = 3", "a click detector stops at 1"),
        (CLEAN + "[transmission]\ninput = 85", "transmission.input = 85"),
        (CLEAN + "[transmission]\ninput = 0,85", "line 6"),
        (CLEAN.replace("2", "true"), "modes = True: should be a number"),
        (CLEAN.replace("2", "3") + '[sources]\nkind = "two-mode"', "an even number of modes"),
        ("transmission = 0.8\n" + CLEAN, "should be a table: a line [transmission]"),
        (CLEAN + "[[remote]]\nport = 1", "should be a table: a line [remote]"),
        ("modes = 2", "driver is required"),
        ("Modes = 3\n" + CLEAN, "given twice"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"chip\.toml.*{re.escape(message)}"):
        profile_from(tmp_path, text)


def test_a_token_in_a_profile_is_refused_and_not_echoed(tmp_path):
    with pytest.raises(InputError, match='unknown key "token"') as refusal:
        profile_from(tmp_path, CLEAN + '[remote]\ntoken = "hunter2"')
    assert "hunter2" not in str(refusal.value)


def test_the_working_directory_comes_before_the_built_ins(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_profile("sim5").modes == 5
    (tmp_path / "devices").mkdir()
    (tmp_path / "devices/sim5.toml").write_text(CLEAN)
    assert load_profile("SIM5").modes == 2
    with pytest.raises(InputError, match=r"one of: .*sim5, sim5-lossy.*x8, x8-sim"):
        load_profile("sim6")


def test_paths_are_relative_to_their_file(tmp_path):
    path = tmp_path / "experiment.toml"
    path.write_text('device = "chip.toml"\nshots = 1e5\nunitary = "u.npy"\ndata.file = "x.csv"')
    experiment = load_experiment(path)
    assert experiment.shots == 100_000
    assert experiment.device == str(tmp_path / "chip.toml")
    assert experiment.unitary == str(tmp_path / "u.npy")
    assert experiment.data.file == tmp_path / "x.csv"


def test_every_built_in_experiment_names_a_built_in_device():
    for name in named_files("runs"):
        assert load_grid(name).points[0].experiment.device in named_files("devices")


def test_x8_and_its_simulator_are_one_chip():
    ours = {"twin_of", "name", "driver", "remote"}
    chip, simulator = load_profile("x8"), load_profile("x8-sim")
    assert chip.model_dump(exclude=ours) == simulator.model_dump(exclude=ours)
    assert chip.remote.host == "127.0.0.1"


def test_decibels():
    assert SqueezingEncoding(max_db=2.6).largest_r == pytest.approx(0.29934, abs=5e-6)
    with pytest.raises(InputError, match="not both"):
        SqueezingEncoding.parse({"max_db": 2.6, "max_r": 0.3}, "encoding")
    with pytest.raises(InputError, match='unknown key "span"'):
        SqueezingEncoding.parse({"span": 1}, "encoding")


@pytest.fixture
def dotted_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    for name in ("r0", "r0.3"):
        (tmp_path / f"runs/{name}.toml").touch()


@pytest.mark.parametrize("spelling", ["r0.3", "R0.3", "runs/r0.3", "runs/r0.3.toml"])
def test_every_spelling_of_an_experiment_has_one_file_and_one_run(dotted_names, spelling):
    assert locate(spelling, "runs", "experiment") == Path("runs/r0.3.toml")
    assert default_place(spelling, ".zarr") == Path("runs/r0.3.zarr")


@pytest.mark.parametrize("path", ["runs/r0.5", "runs/paper.yaml"])
def test_a_missing_file_is_not_replaced_by_one_of_a_like_name(dotted_names, path):
    with pytest.raises(InputError, match="no experiment file"):
        locate(path, "runs", "experiment")


def test_a_constructor_s_error_does_not_echo_a_driver_s_options():
    with pytest.raises(ValueError, match="device") as refusal:
        qrc.Experiment(device={"options": {"pw": "hunter2"}}, shots=1)
    assert "hunter2" not in str(refusal.value)

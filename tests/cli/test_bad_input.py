"""Each mistake is named with its file and value, before any shot is taken."""

from pathlib import Path

import numpy as np
import pytest

from tests.commands import invoke

GOOD = 'device = "chip"\nshots = 10\nseed = 1\ndata = {file = "x.csv", test = 1}\n'
CHIP = 'driver = "simulator"\nmodes = 2\n'
TABLE = "a,b\n0.1,0.2\n0.3,0.9\n0.5,0.4\n"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("devices").mkdir()
    for name, text in {"e.toml": GOOD, "devices/chip.toml": CHIP, "x.csv": TABLE}.items():
        Path(name).write_text(text)
    np.save("u.npy", np.ones((2, 2)))


def test_the_files_are_good_as_they_stand():
    assert invoke("run", "e.toml").code == 0


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"e.toml": GOOD + "max_ordr = 2"}, ["e.toml", "max_ordr", '"max_order"']),
        ({"e.toml": GOOD + 'unitary = "u.npy"'}, ["u.npy", "not unitary", "[transmission]"]),
        ({"e.toml": GOOD + 'unitary = "~$u.npy"'}, ["e.toml", "~$u.npy"]),
        ({"e.toml": GOOD.replace("10", "-10")}, ["e.toml", "shots = -10", "or equal to 1"]),
        ({"x.csv": TABLE.replace("0.9", "nan")}, ["x.csv", "row 3", '"b"']),
        ({"devices/chip.toml": CHIP + "transmission.input = 1.2"}, ["chip.toml", "input = 1.2"]),
        (
            {"devices/chip.toml": CHIP.replace("2", "40"), "e.toml": GOOD + "max_order = 40"},
            ["e.toml", "order 40", "Lower max_order"],
        ),
        *(
            (
                {"e.toml": GOOD + "encoding.range = [0, 1]", "x.csv": TABLE.replace(value, "1.5")},
                ["e.toml", "1.5", "Widen the range"],
            )
            for value in ("0.1", "0.3", "0.5")
        ),
    ],
)
def test_a_mistake_in_a_file(changes, words):
    for name, text in changes.items():
        Path(name).write_text(text)
    result = invoke("run", "e.toml")
    assert result.code == 1
    assert [word for word in words if word not in result.stderr] == []
    assert not Path("e.zarr").exists()


def test_a_report_replaces_only_a_page():
    invoke("run", "e.toml")
    assert "x.csv" in invoke("report", "e.zarr", "--out", "x.csv").stderr
    assert Path("x.csv").read_text() == TABLE

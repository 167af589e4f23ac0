import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from photonqrc.data.export import check_output, write_csv
from photonqrc.errors import InputError
from photonqrc.spec.profile import load_profile
from photonqrc.spec.setup import RunRecord


def round_trip(folder, row):
    write_csv(folder / "table.csv", ["=name"], [row])
    with (folder / "table.csv").open(encoding="utf-8", newline="") as file:
        header, read = csv.reader(file)
    assert header == ["'=name"]
    return read


def test_only_formulas_are_quoted(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "\r1"]
    assert round_trip(tmp_path, formulas) == [f"'{text}" for text in formulas]
    plain = ["-1", "+2.5e3", "a=b", 'two\nlines, "quoted"', "猫", ""]
    assert round_trip(tmp_path, plain) == plain
    assert round_trip(tmp_path, [None, np.nan, np.int64(-3)]) == ["", "", "-3"]


@given(st.lists(st.floats(allow_nan=False), min_size=1))
def test_numbers_keep_every_bit(tmp_path_factory, numbers):
    assert (
        list(map(float, round_trip(tmp_path_factory.getbasetemp(), np.array(numbers)))) == numbers
    )


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def rows():
        yield [1]
        raise OSError(28, "No space left on device")

    (tmp_path / "table.csv").write_text("old")
    with pytest.raises(InputError, match="No space left"):
        write_csv(tmp_path / "table.csv", ["a"], rows())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_table_replaces_only_an_earlier_one(tmp_path):
    record, path = RunRecord(profile=load_profile("sim5"), seed=0, simulated=True), tmp_path / "t"
    write_csv(path, ["input", "=y"], [[0, 1.5]])
    check_output(path, record, ["=y"])
    for precious in (b"a;b;y\n1;2;3", b"input,x,=y\n", b'device = "sim5"', b"{\n", b"\x93NUMPY"):
        path.write_bytes(precious)
        with pytest.raises(InputError, match="not replaced"):
            check_output(path, record, ["=y"])

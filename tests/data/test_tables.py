"""Text tables as people save them: the clean file's result, or a message with the place."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from photonqrc.data.examples import load_examples
from photonqrc.data.tables import table
from photonqrc.data.tables import text as text_reader
from photonqrc.data.tables.grid import check_widths
from photonqrc.errors import InputError, LimitError
from photonqrc.spec.data import Data

CLEAN = "flow rate,temp,y\n0.5,1234.5,2.25\n1.25,-20.75,3.5\n0.125,15000,-1.75\n"
ROWS = CLEAN.partition("\n")[2]
INPUTS = [[0.5, 1234.5], [1.25, -20.75], [0.125, 15000]]
TARGETS = [[2.25], [3.5], [-1.75]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def each_line(template, text=CLEAN, first=None):
    lines = [template.format(line, row=i - 1) for i, line in enumerate(text.splitlines())]
    return "\n".join([first or lines[0], *lines[1:]])


def load(folder, text, **keys):
    path = folder / "t.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_examples(Data.parse({"file": path, **keys}, "test"), seed=1)


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "aligned with spaces": CLEAN.replace("flow rate", "flow_rate").replace(",", "   "),
    "numpy.savetxt": "# " + CLEAN.replace("flow rate", "flow_rate").replace(",", " "),
    "numpy.savetxt with commas": "# " + CLEAN,
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "quoted decimal commas": each_line('"{}"', GERMAN).replace(";", '","'),
    "all quoted": each_line('"{}"').replace(",", '","'),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("15000", '"15,000"'),
    "thousands points": GERMAN.replace("1234,5", "1.234,5").replace("15000", "15.000"),
    "thousands spaces": GERMAN.replace("1234,5", "1\u202f234,5").replace("15000", "15 000"),
    "thousands apostrophes": CLEAN.replace("1234.5", "1'234.5"),
    "typeset minus": CLEAN.replace("-", "−"),
    "exponents": CLEAN.replace("15000", "+1.5E+04").replace("0.5", ".5"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n , ,\n"),
    "title": "Run 5\n" + CLEAN,
    "title with a comma": "Pump test, March\n" + CLEAN,
    "padded title": "Run 5,,\n,,\n" + CLEAN,
    "settings above": "Operator,Kim\nTemperature,4.2\n\n" + CLEAN,
    "title above semicolons": "Pumps, valves, pipes\n" + GERMAN,
    "comments": "# made 2024\n# by hand, twice\n" + CLEAN,
    "Excel's separator line": "sep=;\n" + GERMAN,
    "other case and spaces": " Flow_Rate , TEMP ,Y \n" + ROWS.replace(",", " , "),
    "pandas index": each_line("{row},{}", first=",flow rate,temp,y"),
    "pandas index twice": each_line("{row},{row},{}", first=",Unnamed: 0,flow rate,temp,y"),
    "R row names": each_line('"r{row}",{}', first='"","flow rate","temp","y"'),
    "id column": each_line("10{row},{}", first="ID,flow rate,temp,y"),
    "sample numbers": each_line("{row},{}", first="Probe-Nr.,flow rate,temp,y"),
    "repeated id": each_line("7,{}", first="batch_id,flow rate,temp,y"),
    "text id": each_line("S{row},{}", first="SampleID,flow rate,temp,y"),
    "remarks": each_line('{},"fine,\nreally"', first="flow rate,temp,y,Remarks"),
    "trailing separators": each_line("{},,"),
    "trailing separators on rows only": each_line("{},", first="flow rate,temp,y"),
    "empty first column": each_line(",{}"),
    "no header": ROWS,
    "no header, with a title": "Run five\n" + ROWS,
    "no header, with a comment": "# saved by my own script\n" + ROWS.replace(",", " "),
    "pandas' numbered header": "0,1,2\n" + ROWS.replace("15000", "15000.0"),
    "pandas' numbered header and index": each_line("{row},{}", first=",0,1,2"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_result(tmp_path, form):
    assert load(tmp_path, FORMS[form]).inputs.tolist() == np.hstack([INPUTS, TARGETS]).tolist()
    target = 3 if "no header" in form else "2" if "numbered" in form else "y"
    examples = load(tmp_path, FORMS[form], target=target)
    assert examples.inputs.tolist() == INPUTS
    assert examples.targets.values.tolist() == TARGETS


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("", "empty"),
        ("NaN", "missing value"),
        ("n/a", "missing value"),
        ("-inf", "not a finite"),
        ("1e999", "not a finite"),
        ("#DIV/0!", "error of a formula"),
        ("2024-03-01", "date"),
        ("12%", "unit"),
        ("$3", "unit"),
        ("3 kg", "unit"),
        ("1_000", "not a number"),
        ("TRUE", "not a number"),
        ("oops", "not a number"),
        ('"3,5"', "decimal mark"),
    ],
)
@pytest.mark.parametrize(("old", "column"), [("-20.75", "temp"), ("3.5", "y")])
def test_a_bad_cell_is_named_by_the_files_own_row(tmp_path, old, column, cell, cause):
    with pytest.raises(InputError, match=f'row 5, column "{column}": .*{cause}'):
        load(tmp_path, "Title\n\n" + CLEAN.replace(old, cell), target="y")


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("", {}, "is empty"),
        ("a,b\n", {}, "no rows below"),
        ("#", {"separator": " "}, "no rows below"),
        (CLEAN + "1,2\n", {}, 'row 5, column "y": the row ends after 2 of 3'),
        (CLEAN + "1,2,3,4\n", {}, 'row 5, column 4: "4" lies beyond'),
        ("a,b\n1,5,2,5\n3,5,4,5\n", {}, "row 2.*Decimal commas"),
        ("a\n1,5\n3,5\n", {}, "row 2.*Decimal commas"),
        ("2,1\n3,4,5\n6,7,8\n", {}, "row 1, column 3"),
        (CLEAN + "End of file\n", {}, "row 5.*not a row of the table"),
        ("a,b,c\noops\n" + ROWS, {}, "row 2.*not a row of the table"),
        (CLEAN + CLEAN, {"target": "y"}, "row 5"),
        (",a\n0,1\n1,2\nTotal,3\n", {"columns": "a"}, "row 4.*summary"),
        (CLEAN.replace("3.5", '"3.5'), {}, "row 3.*quotation marks"),
        ("a,a,y\n" + ROWS, {"target": "y"}, 'columns 1 and 2 are both named "a"'),
        ("a,,y\n" + ROWS, {}, "column 2: the column has no name"),
        (",b,y\n" + ROWS, {}, "column 1: the column has no name"),
        (CLEAN, {"target": "tmp"}, 'no column "tmp".*Did you mean "temp"'),
        (CLEAN, {"target": "y", "columns": ["temp", "Y"]}, '"y" is chosen twice'),
        ("y\n1\n2\n", {"target": "y"}, "no input columns"),
        ('a\n1\n""\n2\n', {}, 'row 3, column "a": the cell is empty'),
        ("a,b,y\nm,K,s\n" + ROWS, {}, "row 2.*so could the row above"),
        ("a,b,y\nm,K,s\n" + ROWS, {"target": "y"}, 'row 2, column "a"'),
        ("NA,2,3\n" + ROWS, {}, 'row 1.*bad value "NA"'),
        ("NaN\n1\n2\n", {}, "row 1.*missing values"),
        ("0,1,2\n3,4,5\n", {}, "row 1.*numbers of the columns"),
        ("400,410,420\n" + ROWS.replace("15000", "1.5"), {}, "row 1.*header of numbers"),
        ("400.5,410.2\n" + "0.5,0.25\n0.1,0.7\n" * 3, {}, "row 1.*header of numbers"),
        ("430,420,410,400\n900,17,350,512\n", {}, "row 1.*header of numbers"),
        ("0,1\n17,4\n0,52\n", {}, "row 1.*numbers of the columns"),
        ("0\n0.5\n0.25\n0.75\n", {}, "row 1.*numbers of the columns"),
        ("".join(f"{k},0.5,0.25\n" for k in range(5)), {}, "column 1.*counts the rows"),
        ("cat,1\ncat,2,3\ndog,4,5\n", {"target": 1}, "row 2.*numbers above"),
        (ROWS + CLEAN, {"target": "y"}, "row 4.*numbers above"),
        (CLEAN, {"header": 9}, "header = 9"),
        (CLEAN, {"sheet": "Data"}, "sheet has no meaning"),
        (CLEAN, {"encoding": "klingon"}, "no such text encoding"),
        ("é,b\n1,2\n".encode("cp1252"), {}, "not UTF-8.*encoding ="),
        (CLEAN.encode("utf-16-le"), {}, "not UTF-8"),
    ],
)
def test_refusals_name_the_cause(tmp_path, text, keys, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text, **keys)


@pytest.mark.parametrize(("mark", "other"), [".,", ",."])
def test_one_mark_before_three_digits_is_settled_and_never_guessed(tmp_path, mark, other):
    text = f"a;b\n1{mark}234;5\n"
    with pytest.raises(InputError, match=r'row 2, column "a".*could be.*decimal ='):
        load(tmp_path, text)
    assert load(tmp_path, text, decimal=mark).inputs[0, 0] == 1.234
    assert load(tmp_path, text, decimal=other).inputs[0, 0] == 1234
    assert load(tmp_path, text + f"2;0{mark}5\n").inputs[0, 0] == 1.234
    assert load(tmp_path, text + f"2;0{other}5\n", columns="a").inputs[0, 0] == 1234


def test_points_between_commas_are_decimal_points(tmp_path):
    assert load(tmp_path, "a,b\n1.234,5.678\n").inputs.tolist() == [[1.234, 5.678]]


@pytest.mark.parametrize(
    ("text", "keys", "inputs"),
    [
        (CLEAN, {"columns": ["TEMP", "flow-rate"]}, [row[::-1] for row in INPUTS]),
        ("a,when,a2\n1,Monday,2\n", {"columns": ["a", "a2"]}, [[1, 2]]),
        ("x,X\n1,2\n", {"columns": "X"}, [[2]]),
        ("a\n1,5\n3,25\n", {"columns": "a"}, [[1.5], [3.25]]),
        ("a\n1,5\n3,25\n", {"separator": ";"}, [[1.5], [3.25]]),
        ("400,410\n1,2\n", {"header": True}, [[1, 2]]),
        ("a,b\nm,K\n1,2\n", {"header": 2}, [[1, 2]]),
        ("0,1,2\n3,4,5\n", {"header": False}, [[0, 1, 2], [3, 4, 5]]),
        ("input,output\n0,5\n1,7\n", {"target": "output"}, [[0], [1]]),
        ("acid,mass number\n1,2\n3,4\n", {}, [[1, 2], [3, 4]]),
        ("index,b\n1.5,2\n1.4,3\n", {}, [[1.5, 2], [1.4, 3]]),
        ("é,b\n1,2\n".encode("cp1252"), {"encoding": "cp1252", "columns": "É"}, [[1]]),
        ("a\tb\n1\t2\n".encode("utf-16"), {"encoding": "utf-16"}, [[1, 2]]),
    ],
)
def test_keys_and_names_settle_what_is_read(tmp_path, text, keys, inputs):
    assert load(tmp_path, text, **keys).inputs.tolist() == inputs


@pytest.mark.parametrize(
    ("form", "note"),
    [
        ("title", "above row 2"),
        ("blank rows", "blank rows"),
        ("id column", '"ID"'),
        ("remarks", '"Remarks"'),
        ("no header", "no header"),
    ],
)
def test_what_is_left_out_is_noted(tmp_path, form, note):
    assert load(tmp_path, CLEAN).notes == ()
    assert note in load(tmp_path, FORMS[form]).notes[0]


def test_a_bad_cell_in_a_later_batch_keeps_its_row(tmp_path, monkeypatch):
    monkeypatch.setattr(text_reader, "BLOCK_CHARACTERS", 30)
    assert load(tmp_path, CLEAN + ROWS * 4, target="y").inputs.tolist() == INPUTS * 5
    with pytest.raises(InputError, match='row 17, column "temp"'):
        load(tmp_path, CLEAN + ROWS * 4 + "1,x,3\n")


@pytest.mark.parametrize(
    ("module", "limit"),
    [(table, "MAX_ROWS"), (table, "MAX_COLUMNS"), (table, "MAX_CELLS"), (table, "MAX_TABLE_BYTES")],
)
def test_limits(tmp_path, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(LimitError):
        load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("name", "message"),
    [("gone.csv", "Cannot read"), ("", "Cannot read"), ("a.xls", "CSV or xlsx")],
)
def test_files_that_are_no_tables(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        load_examples(Data(file=tmp_path / name), seed=1)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("name", ["NO", "No.", "Nr", "number", "Index", "ID", "sample", "Probe"])
def test_a_quantity_named_like_an_index_is_not_dropped(tmp_path, name, separator):
    def text(numbers):
        rows = "".join(f"{n},{k}.5,{k}.25\n" for k, n in enumerate(numbers))
        return f"{name},CO,y\n{rows}".replace(",", separator)

    gas = [31, 12, 9, 20, 41, 47, 90, 15]
    with pytest.raises(InputError, match=f'"{name}" is named like an index.*columns = '):
        load(tmp_path, text(gas), target="y")
    both = load(tmp_path, text(gas), target="y", columns=[name, "CO"])
    assert both.inputs.tolist() == [[n, k + 0.5] for k, n in enumerate(gas)]
    assert load(tmp_path, text([3, 1, 2, 5, 4, 8, 7, 6]), target="y").columns == ("CO",)


@pytest.mark.parametrize("separator", " ,;\t")
@pytest.mark.parametrize("title", ['codes: aa is "owl", bb is "wren",', '"Calls of 5', 'a 3" dish'])
@pytest.mark.parametrize("header", [4, None])
def test_quotation_marks_in_a_title_are_no_cells(tmp_path, separator, title, header):
    rows = [[300 + 37 * (3 * k % 8), 2100 - 91 * (5 * k % 8)] for k in range(8)]
    body = "".join(f"{a} {b} {'ab'[k % 2] * 2}\n" for k, (a, b) in enumerate(rows))
    text = f"Bird calls\n{title}\n\n" + f"low high bird\n{body}".replace(" ", separator)
    assert load(tmp_path, text, target="bird", header=header).inputs.tolist() == rows


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,2,x\n3,4\n", "row 3.*ends after 2 of 3"),
        ("1,2,\n3,4\n", "row 3.*ends after 2 of 3"),
        ('1,2,"open\n3,4,x\n5,6,"too\n', "row 2.*quotation marks"),
        ('1,2,x\n"3"4,5,x\n', "row 3.*quotation marks"),
        ('1,2,"two\nlines"\n\n3,x,\n', 'row 5, column "b"'),
    ],
)
def test_what_pandas_would_pad_or_join_is_refused(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, "a,b,remarks\n" + rows, columns=["a", "b"])


def tables(cells):
    row_lists = st.integers(2, 5).map(lambda width: st.lists(cells, min_size=width, max_size=width))
    return row_lists.flatmap(lambda rows: st.lists(rows, min_size=1, max_size=8))


@given(
    values=tables(st.floats(allow_nan=False, allow_infinity=False)),
    separator=st.sampled_from(",;\t"),
    mark=st.sampled_from(".,"),
    quoted=st.booleans(),
    index=st.booleans(),
    top=st.sampled_from(["", "\ufeff", "Results\n", "\ufeffRun 5\n\n"]),
    end=st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_any_doubles_come_back_exactly(
    tmp_path_factory, values, separator, mark, quoted, index, top, end
):
    values = [*values, [0.5] * len(values[0])]
    rows = [[f"c{i}" for i in range(len(values[0]))]]
    rows += [[repr(value).replace(".", mark) for value in row] for row in values]
    if index:
        rows = [[str(i - 1) if i else "", *row] for i, row in enumerate(rows)]
    if quoted or separator == mark:
        rows = [[f'"{cell}"' for cell in row] for row in rows]
    text = top + end.join(map(separator.join, rows))
    assert load(tmp_path_factory.getbasetemp(), text).inputs.tobytes() == np.array(values).tobytes()


@given(values=tables(st.integers(-(10**9), 10**9)), marks=st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_thousands_come_back(tmp_path_factory, values, marks):
    local = str.maketrans(",.", marks)
    lines = [";".join(f"{v / 100:,.2f}".translate(local) for v in row) for row in values]
    inputs = load(tmp_path_factory.getbasetemp(), "\n".join(lines)).inputs
    assert inputs.tolist() == [[v / 100 for v in row] for row in values]


@given(
    damage=st.text('015.,;"\t -e#x%', max_size=4),
    at=st.integers(CLEAN.index("\n") + 1, len(CLEAN) - 1),
    target=st.sampled_from(["y", None]),
)
def test_damage_is_refused_or_loses_no_row(tmp_path_factory, damage, at, target):
    try:
        examples = load(
            tmp_path_factory.getbasetemp(), CLEAN[:at] + damage + CLEAN[at:], target=target
        )
    except InputError as error:
        assert "row " in str(error)
    else:
        assert examples.inputs.shape == (3, 2 if target else 3)
        assert not (target and examples.targets.are_labels)


@given(
    separator=st.sampled_from(",;\t "),
    cells=st.lists(
        st.lists(
            st.sampled_from(["1", "2.5", " 3", "4 ", "", "x", '"5"', '"a|b"', '"', "\t"]),
            max_size=4,
        ),
        max_size=4,
    ),
)
def test_pandas_gives_the_rows_and_cells_that_the_csv_module_does(separator, cells):
    text = "".join(separator.join(row) + "\n" for row in [["0"] * 3, *cells]).replace(
        "|", separator
    )
    lines, names = text.splitlines(keepends=True), ["a", "b", "c"]
    start = text_reader.split_rows(lines[:1], "t", separator)
    try:
        expected = text_reader.split_rows(lines, "t", separator, 1)
        check_widths(expected, names)
    except InputError:
        with pytest.raises(InputError):
            list(text_reader.text_blocks(io.StringIO(text), start, names, "."))
    else:
        (block,) = text_reader.text_blocks(io.StringIO(text), start, names, ".")
        assert block.cells([0, 1, 2]) == expected.cells([0, 1, 2])
        assert block.row_numbers == expected.row_numbers

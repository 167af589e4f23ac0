"""Targets, splits, row order and states, from users' tables."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from photonqrc.data.examples import load_examples, load_targets
from photonqrc.data.split import training_mask
from photonqrc.errors import InputError, LimitError
from photonqrc.spec.data import Data


@pytest.fixture
def write(tmp_path):
    def write(*lines):
        (tmp_path / "t.csv").write_text("\n".join(lines), encoding="utf-8")
        return tmp_path / "t.csv"

    return write


@pytest.fixture
def load(write):
    def load(targets, seed=1, **keys):
        path = write("x,y", *(f"{row}.5,{target}" for row, target in enumerate(targets)))
        return load_examples(Data(file=path, target="y", **keys), seed)

    return load


@pytest.mark.parametrize(
    "labels",
    [
        ["NA", "None", "007"],
        ["NA", "EU", "NA"],
        ["007", "042", "123"],
        ["True", "False", "True"],
        ["<script>", "=1+1", "Iris virginica"],
        ["cat", "dog", "dog", "1"],
    ],
)
def test_labels_stay_text(load, labels):
    assert load(labels, test=0).targets.values[:, 0].tolist() == labels


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "x", "4"], 'row 4, column "y": "x" is not a number.*kind ='),
        (["n/a", "n/a", "NaN", "4"], "row 2.*missing"),
        (["failed", "failed", "failed", "4"], "row 2.*not a number"),
        (["NaN", "NaN"], "row 2.*missing"),
        (["12", "05", "300"], "row 3.*number or a label"),
        (["12%", "15%", "12%"], "row 2.*unit"),
        (["2024-01-01", "2024-01-02"], "row 2.*date"),
        ([f"EUR {i}" for i in range(30)], "30 different texts"),
        (["cat", "", "dog"], "row 3.*empty"),
        (["cat", "dog", "Cat"], "row 4.*only in case"),
        (['"cat', 'dog"', "eel"], "row 2.*stray quotation"),
        (["cat", "d" * 201], "row 3.*limit is 200"),
        (["cat", "cat"], "needs two classes"),
        (["cat", "dog"], "left to train on"),
    ],
)
def test_doubtful_targets_are_refused(load, cells, message):
    with pytest.raises(InputError, match=message):
        load(cells)


def test_too_many_classes(load):
    with pytest.raises(LimitError, match="1,001 different labels"):
        load(range(1001), kind="classification")


def test_class_codes_are_numbers_until_kind_says_otherwise(load):
    codes = [0, 1, 2, 0] * 10
    unsaid, fitted = load(codes), load(codes, kind="regression")
    classified = load([f"{code}.0" for code in codes], kind="Classification")
    assert unsaid.targets.values[:, 0].tolist() == codes
    assert unsaid.notes == fitted.notes == classified.notes == ()
    assert classified.targets.values[:, 0].tolist() == list(map(str, codes))
    assert unsaid.is_train.tolist() == classified.is_train.tolist()


def test_several_targets(write):
    path = write("p,x,q,c", "1,2,3,a", "4,5,6,b")
    examples = load_examples(Data(file=path, target=["q", "P"], columns="x"), 1)
    assert examples.targets.values.tolist() == [[3, 1], [6, 4]]
    assert (examples.targets.names, examples.columns) == (("q", "p"), ("x",))
    with pytest.raises(InputError, match="Several targets must all be numbers"):
        load_targets(path, ["p", "c"])
    with pytest.raises(InputError, match="takes one target"):
        load_targets(path, ["p", "q"], kind="classification")


@pytest.mark.parametrize(
    ("test", "held_out"), [(None, 10), (0, 0), (0.1, 4), (0.001, 1), (0.999, 39), (1, 1), (7, 7)]
)
def test_test_is_a_share_or_a_count(load, test, held_out):
    examples = load(range(40), test=test)
    assert np.sum(~examples.is_train) == held_out
    assert examples.targets.values[:, 0].tolist() == list(range(40))


def test_the_split_follows_the_seed_and_leaves_training_rows(load):
    first, again, other = (load(range(40), seed).is_train.tolist() for seed in (1, 1, 2))
    assert first == again != other
    with pytest.raises(InputError, match="none of the 40 rows"):
        load(range(40), test=40)


@given(st.lists(st.integers(1, 60), min_size=2, max_size=5), st.floats(0, 0.5), st.integers(0, 99))
def test_each_class_is_held_out_in_proportion(sizes, share, seed):
    classes = np.repeat(np.arange(len(sizes)), sizes)
    held_out = min(int(share * len(classes)), len(classes) - len(sizes))
    is_train = training_mask(np.arange(len(classes)), held_out, seed, classes.astype(str))
    held = np.bincount(classes[~is_train], minlength=len(sizes))
    assert held.sum() == held_out
    assert np.all(held < sizes)
    assert np.abs(held - np.array(sizes) * held_out / len(classes)).max() <= len(sizes) / 2


def test_new_rows_follow_the_earlier_columns_and_are_all_held_out(write):
    path = write("B,extra,a,y", "1,x,2,cat", "3,x,4,cat")
    examples = load_examples(Data(file=path, target="y"), 1, columns=("a", "b"), new=True)
    assert examples.inputs.tolist() == [[2, 1], [4, 3]]
    assert examples.columns == ("a", "b")
    assert not examples.is_train.any()
    assert load_examples(Data(file=path, test=0), 1, columns=("a", "b"), new=True).is_train.all()
    with pytest.raises(InputError, match='no column "c"'):
        load_examples(Data(file=path), 1, columns=("a", "c"))
    with pytest.raises(InputError, match="earlier run's reservoir takes"):
        load_examples(Data(file=path, columns="a"), 1, columns=("a", "b"))


@pytest.mark.parametrize(
    "lines",
    [
        ["z", "0.5", "1.5", "2.25"],
        ["z", "0,5", "1,5", "2,25"],
        ["input,z", "2,2.25", "0,0.5", "1,1.5"],
        [",input,z", "2,2,2.25", "0,0,0.5", "1,1,1.5"],
        [",z", "0,0.5", "4,1.5", "9,2.25"],
        [",x,z", "9,0.5,0.5", "4,1.5,1.5", "0,2.5,2.25"],
        ["input,x,z", "2,0.5,0.5", "0,1.5,1.5", "1,2.5,2.25"],
        ["input,x,z", "2,2.5,2.25", "0,0.5,0.5", "1,1.5,1.5"],
    ],
)
def test_new_targets_line_up_with_the_runs_inputs(load, write, lines):
    examples = load([7, 8, 9])
    targets = load_targets(write(*lines), "z", examples=examples)
    assert targets.values.tolist() == [[0.5], [1.5], [2.25]]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["z", "1", "2"], "2 rows of values, but the run has 3"),
        ([",z", "0,1", "2,2", "1,3"], "row 4, column 1: the index falls from 2 to 1"),
        (["input,z", "0,1", "0,2", "1,3"], 'row 3, column "input"'),
        (["input,z", "0,1", "1,2", "7,3"], 'row 4, column "input"'),
        (["x,z", "2.5,1", "1.5,2", "0.5,3"], "in another order"),
    ],
)
def test_new_targets_that_may_not_line_up_are_refused(load, write, lines, message):
    examples = load([7, 8, 9])
    with pytest.raises(InputError, match=message):
        load_targets(write(*lines), "z", examples=examples)


def test_states_by_name_in_any_case_and_order(write):
    path = write("Photons 0,State 0,state1,photons1", "2,Fock,CAT,0.5", "0,vacuum,4,1.25")
    examples = load_examples(Data(file=path), 1, states=True)
    assert examples.inputs.tolist() == [[1, 2, 3, 0.5], [0, 0, 4, 1.25]]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["state0,photons0", "cat,1", "dog,1"], 'row 3, column "state0".*not a kind of state'),
        (["state0,photons0", "cat,1", "fock,1.5", "cat,1"], 'row 3, column "photons0".*whole'),
        (["state0,photons0", "cat,-1"], "row 2.*at least 0"),
        (["state0,photons0,state1", "cat,1,cat"], 'no column "photons1"'),
        (["a,b", "1,1"], '"a" is not one of state0, photons0'),
    ],
)
def test_impossible_states_are_named(write, lines, message):
    with pytest.raises(InputError, match=message):
        load_examples(Data(file=write(*lines)), 1, states=True)


def test_inputs_that_repeat_do_not_outrank_the_input_column(write):
    examples = load_examples(Data(file=write("x,w", "1,5", "1,6", "1,7")), 1)
    path = write("input,x,z", "2,1,2.5", "0,1,0.5", "1,1,1.5")
    assert load_targets(path, "z", examples=examples).values.tolist() == [[0.5], [1.5], [2.5]]


def test_an_accent_in_either_unicode_form_gives_one_class(load):
    labels = load(["caf\u00e9", "cafe\u0301", "tea", "tea"]).targets.values
    assert labels[:, 0].tolist() == ["café", "café", "tea", "tea"]

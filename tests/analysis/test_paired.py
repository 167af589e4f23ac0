"""The paired test behind the report's "better" and "worse"."""

from collections import Counter

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import binomtest

from photonqrc.analysis.readout.paired import compare_predictions
from photonqrc.analysis.readout.task import LearningTask
from photonqrc.data.arrays import Rows
from tests.analysis.test_series_baselines import task_of


def held_out(truth, groups=None):
    rows = np.arange(len(truth))
    return LearningTask(truth, rows < 0, None, rows, rows if groups is None else groups)


def verdicts(task, errors, ratio=1.0, trials=300):
    """Of two predictions whose errors are independent, and whose MSEs are as 1 to `ratio`."""
    rng = np.random.default_rng(0)
    pairs = ((errors(rng), np.sqrt(ratio) * errors(rng)) for _ in range(trials))
    return Counter(compare_predictions(task, task.truth + a, task.truth + b) for a, b in pairs)


@pytest.mark.parametrize(("wins", "losses"), [(7, 0), (9, 0), (12, 3), (16, 3), (4, 19), (20, 20)])
def test_for_labels_it_is_mcnemars_exact_test(wins, losses):
    rows, truth = np.arange(60)[:, None], np.full((60, 1), "a")
    ours, theirs = np.where(rows < losses, "b", "a"), np.where(rows >= 60 - wins, "b", "a")
    expected = "better" if wins > losses else "worse"
    if binomtest(wins, wins + losses).pvalue > 0.01:
        expected = "within noise"
    assert compare_predictions(held_out(truth), ours, theirs) == expected


TRUTH = np.linspace(0, 1, 200)[:, None]


@pytest.mark.parametrize(
    ("groups", "errors"),
    [
        (None, lambda rng: rng.normal(size=(200, 1))),
        (None, lambda rng: rng.standard_t(3, (200, 1))),
        (np.arange(200) // 10, lambda rng: rng.normal(size=(20, 1)).repeat(10, axis=0)),
    ],
    ids=["normal", "heavy tails", "groups"],
)
def test_equal_predictions_are_seldom_ranked(groups, errors):
    assert verdicts(held_out(TRUTH, groups), errors)["within noise"] >= 292


def test_nor_are_they_on_a_series_whose_errors_persist():
    steps = np.random.default_rng(0).random(4_000)
    task = task_of(Rows(steps[:, None], steps[::-1], None), window=2)

    def errors(rng):
        return lfilter([1], [1, -0.9], rng.normal(size=task.truth.shape), axis=0)

    found = verdicts(task, errors, trials=200)
    assert found["better"] + found["worse"] <= 6
    assert found["within noise"] > 150


def test_half_the_error_is_seen_and_never_reversed():
    found = verdicts(held_out(TRUTH), lambda rng: rng.normal(size=(200, 1)), ratio=2, trials=100)
    assert found["better"] >= 95
    assert not found["worse"]


def test_many_rows_in_a_few_groups_are_too_few():
    task = held_out(TRUTH, np.arange(200) // 40)
    assert compare_predictions(task, TRUTH, TRUTH + 1) == "too few"


@pytest.mark.parametrize(("miss", "verdict"), [(1.001, "within noise"), (1.05, "better")])
def test_a_steady_difference_counts_only_if_it_is_large_enough_to_matter(miss, verdict):
    assert compare_predictions(held_out(TRUTH), TRUTH + 1, TRUTH + miss) == verdict

import numpy as np
import pytest
from scipy.stats import binomtest, bootstrap
from sklearn.metrics import confusion_matrix, r2_score

from photonqrc.analysis import scores


def test_nmse_divides_each_point_by_its_own_square():
    assert scores.nmse(np.array([2.0, 9.0]), np.array([1.0, 10.0])) == pytest.approx(0.505)


def test_r2_is_scikit_learns_even_far_from_zero():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(50, 2)) + np.array([0, 1e9])
    guess = truth + 0.3 * rng.normal(size=(50, 2))
    expected = r2_score(truth, guess, multioutput="raw_values")
    np.testing.assert_allclose(scores.r2(guess, truth), expected, rtol=1e-10)


@pytest.mark.filterwarnings("error")
def test_undefined_scores_are_nan():
    assert np.isnan(scores.nmse(np.array([0.0, 1.0]), np.array([0.0, 1.0])))
    assert np.isnan(scores.r2(np.arange(3.0), np.full(3, 0.1)))
    nothing = np.empty((0, 1))
    assert np.isnan([scores.r2(nothing, nothing), scores.nmse(nothing, nothing)]).all()
    few = np.arange(1.0, 5)[:, None]
    assert np.isnan(scores.regression_intervals(few + 1, few, np.random.default_rng(0))).all()


@pytest.mark.parametrize("rows", [200, 3_500])
def test_intervals_are_scipys_bootstrap_also_when_rows_are_grouped(rows):
    rng = np.random.default_rng(rows)
    truth = np.sort(rng.uniform(1, 3, rows))
    guess = truth + 0.2 * rng.normal(size=rows)
    ours = scores.regression_intervals(guess[:, None], truth[:, None], rng)
    plain = [
        lambda a, y, axis: np.mean((a / y - 1) ** 2, axis),
        lambda a, y, axis: 1 - np.mean((a - y) ** 2, axis) / np.var(y, axis),
    ]
    for interval, score in zip(ours, plain, strict=True):
        theirs = bootstrap(
            (guess, truth), score, paired=True, n_resamples=2_000, method="percentile", rng=rng
        ).confidence_interval
        np.testing.assert_allclose(interval, theirs, atol=0.1 * (theirs.high - theirs.low))


@pytest.mark.parametrize(("correct", "rows"), [(0, 5), (36, 38), (38, 38)])
def test_the_interval_of_an_accuracy_is_wilsons(correct, rows):
    expected = binomtest(correct, rows).proportion_ci(method="wilson")
    np.testing.assert_allclose(scores.accuracy_interval(correct, rows), expected, atol=1e-12)


def test_confusion_has_true_labels_as_rows():
    labels = np.array(["a", "b", "c"])
    guess, truth = np.random.default_rng(0).choice(labels, (2, 40))
    assert (scores.confusion(guess, truth, labels) == confusion_matrix(truth, guess)).all()

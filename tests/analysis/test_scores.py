import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import stdtrit
from scipy.stats import binomtest, bootstrap
from sklearn.metrics import confusion_matrix, r2_score

from photonqrc.analysis.readout import scores
from photonqrc.analysis.readout.student import student_95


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
    assert np.isnan(interval(few + 1, few)).all()


def interval(guess, truth, groups=None):
    groups = np.arange(len(truth)) if groups is None else groups
    columns = guess.reshape(-1, 1), truth.reshape(-1, 1)
    return scores.scaled_mse_interval(*columns, groups, np.random.default_rng(0))


@pytest.mark.parametrize("rows", [400, 3_500])
def test_with_many_rows_the_interval_is_scipys_bootstrap(rows):
    rng = np.random.default_rng(rows)
    truth = np.sort(rng.uniform(1, 3, rows))
    guess = truth + 0.2 * rng.normal(size=rows)
    theirs = bootstrap(
        (guess, truth),
        lambda a, y, axis: np.mean((a - y) ** 2, axis) / np.var(y, axis),
        paired=True,
        n_resamples=2_000,
        method="percentile",
        rng=rng,
    ).confidence_interval
    np.testing.assert_allclose(interval(guess, truth), theirs, atol=0.1 * (theirs[1] - theirs[0]))


@pytest.mark.parametrize(("rows", "repeats", "trials"), [(30, 1, 800), (12, 5, 500), (500, 1, 120)])
def test_the_interval_of_r2_covers(rows, repeats, trials):
    """A plain bootstrap over rows covers 90% at 30 rows, and far less where rows repeat."""
    rng, covered = np.random.default_rng(1), 0
    groups = np.arange(rows).repeat(repeats)
    for _ in range(trials):
        truth, error = rng.normal(size=(2, rows))[:, groups]
        low, high = interval(truth + 0.4 * error, truth, groups)
        covered += low < 0.16 < high
    assert abs(covered / trials - 0.95) < 3 * np.sqrt(0.95 * 0.05 / trials)


@pytest.mark.parametrize(("correlation", "least_given"), [(0.5, 190), (0.95, 0), (0.99, 0)])
def test_a_series_gets_an_interval_that_covers_or_none(correlation, least_given):
    rng, stretches = np.random.default_rng(0), np.arange(120) // 20
    series = lfilter([1], [1, -correlation], rng.normal(size=(200, 2, 420, 1)), axis=2)[:, :, 300:]
    low, high = np.transpose(
        [scores.scaled_mse_interval(y + error / 2, y, stretches, rng) for y, error in series]
    )
    assert np.isfinite(low).sum() >= least_given
    assert np.sum((low > 0.25) | (high < 0.25)) <= 18


def test_the_interval_of_an_accuracy_covers_where_whole_groups_err_together():
    rng, covered = np.random.default_rng(1), 0
    groups = np.arange(10).repeat(30)
    for _ in range(400):
        correct = rng.random(300) < rng.beta(3, 1, 10)[groups]
        worth = scores.independent_rows(correct, np.arange(300), groups)
        low, high = scores.accuracy_interval(correct.mean(), worth)
        covered += low < 0.75 < high
    assert 0.92 < covered / 400 < 0.99


@pytest.mark.parametrize(("correct", "rows"), [(0, 5), (36, 38), (38, 38)])
def test_the_interval_of_an_accuracy_is_wilsons(correct, rows):
    expected = binomtest(correct, rows).proportion_ci(method="wilson")
    np.testing.assert_allclose(scores.accuracy_interval(correct / rows, rows), expected, atol=1e-12)


def test_confusion_has_true_labels_as_rows():
    labels = np.array(["a", "b", "c"])
    guess, truth = np.random.default_rng(0).choice(labels, (2, 40))
    assert (scores.confusion(guess, truth, labels) == confusion_matrix(truth, guess)).all()


@pytest.mark.parametrize("degrees", [*range(1, 12), 99, 100, 2_001, 100_000])
def test_students_point_is_scipys(degrees):
    assert student_95(degrees) == pytest.approx(stdtrit(degrees, 0.975), rel=1e-9)

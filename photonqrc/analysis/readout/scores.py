"""Scores of predictions against truth, and their uncertainty."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from photonqrc.analysis.readout.student import student_95
from photonqrc.arrays import Bools, Floats, Ints, Texts
from photonqrc.data.groups import numbered
from photonqrc.data.split import TEST_STRETCHES
from photonqrc.errors import LimitError
from photonqrc.spec.data import MAX_LABELS
from photonqrc.spec.series import Series

RESAMPLES = 1_000
#: Fewer independent groups of rows have so few resamples that their spread says nothing.
FEWEST_GROUPS = 5
#: More groups than this are merged at random into this many, which leaves the spread as it is.
MOST_GROUPS = 1_000
#: A stretch of a series must span this many correlation times.
CORRELATION_TIMES = 3.0
#: The windows of a series are scored in up to this many stretches, of this many correlation times
#: where they are that long. Fewer correlation times in all than the last give no interval.
MOST_STRETCHES, STRETCH_TIMES, FEWEST_TIMES = 30, 10, 4
#: The normal quantile of a two-sided 95% interval.
Z_95 = 1.959963984540054


def nmse(prediction: Floats, truth: Floats) -> Floats:
    """The paper's mean of (ŷ − y)² / y² over the first axis. NaN where any y is 0."""
    return _regression_scores(_terms(prediction, truth).sum(axis=0))[0]


def r2(prediction: Floats, truth: Floats) -> Floats:
    """1 − Σ(ŷ − y)² / Σ(y − ȳ)² over the first axis. NaN where y does not vary."""
    return 1 - scaled_mse(prediction, truth)


def scaled_mse(prediction: Floats, truth: Floats) -> Floats:
    """The mean squared error over the variance of y, which most of the field calls NMSE."""
    return _regression_scores(_terms(prediction, truth).sum(axis=0))[1]


def scaled_mse_interval(
    prediction: Floats, truth: Floats, groups: Ints | Series, rng: np.random.Generator
) -> Floats:
    """A 95% interval of `scaled_mse`, as a mean over the targets, from whole groups of rows.

    It spans the percentile bootstrap's interval and Student's from the jackknife of the logarithm.
    With 30 rows either alone is too narrow, and they fall short in different cases. The groups of
    a series are consecutive stretches.
    """
    columns, widening = np.hstack([truth, prediction - truth]), 1.0
    if isinstance(groups, Series):
        time = correlation_time(np.hstack([columns, (prediction - truth) ** 2]))
        groups = _stretches(len(truth), time)
        # Neighbouring stretches are alike near their border, which hides some of their scatter.
        widening += 2 * time * (groups.max(initial=0) + 1) / max(len(truth), 1)
        is_short = len(truth) < FEWEST_TIMES * time
    else:
        groups = numbered(groups)
        is_short = groups.max(initial=0) > 1 and _changes_slowly(columns, groups)
    count = min(groups.max(initial=-1) + 1, MOST_GROUPS)
    if count < FEWEST_GROUPS or is_short:
        return np.full(2, np.nan)
    terms = _terms(prediction, truth)
    sums = np.zeros((count, *terms.shape[1:]))
    np.add.at(sums, rng.permutation(groups.max() + 1)[groups] % count, terms)
    drawn = rng.integers(count, size=(RESAMPLES, count)) + count * np.arange(RESAMPLES)[:, None]
    times = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
    total = sums.sum(axis=0)
    score, resampled, left_out = (
        _regression_scores(each)[1].mean(axis=-1)
        for each in (total, np.tensordot(times.astype(float), sums, axes=1), total - sums)
    )
    if not np.isfinite(left_out).all():
        return np.full(2, np.nan)
    low, high = np.nanquantile(resampled, [0.025, 0.975])
    stderr = np.sqrt(widening * (count - 1) * np.log(np.maximum(left_out, 1e-300)).var())
    factor = np.exp(min(student_95(count - 1) * stderr, 100))
    return np.array([min(low, score / factor), max(high, score * factor)])


def correlation_time(columns: Floats) -> float:
    """How many consecutive rows count as one, in the slowest column of (row, column).

    It is 1 + 2 Σ ρ(lag), summed up to the first lag at which the correlation ρ is not positive.
    """
    time, size = 1.0, 1 << (2 * len(columns)).bit_length()
    for column in columns.T if len(columns) else ():
        spectrum = abs(np.fft.rfft(column - column.mean(), size)) ** 2
        covariance = np.fft.irfft(spectrum)[: len(column)]
        if np.ptp(column) > 0:
            time = max(time, 2 * covariance[: (covariance <= 0).argmax()].sum() / covariance[0] - 1)
    return float(time)


def _stretches(rows: int, time: float) -> Ints:
    count = int(np.clip(rows / (STRETCH_TIMES * time), FEWEST_GROUPS, MOST_STRETCHES))
    return np.arange(rows) * min(count, rows) // max(rows, 1)


def _changes_slowly(series: Floats, groups: Ints) -> bool:
    """Whether a column changes so slowly that consecutive stretches of rows are not independent.

    With a correlation ρ between neighbours, its correlation time is about 1 / (1 − ρ) rows.
    Independent groups, such as subjects, jump at their borders however steady they are inside.
    """
    count, borders = groups.max() + 1, np.diff(groups) != 0
    if count > TEST_STRETCHES or borders.sum() >= count:
        return False
    steps, variance = np.diff(series, axis=0) ** 2 / 2, series.var(axis=0)
    is_slow = steps.mean(axis=0) * len(groups) / count < CORRELATION_TIMES * variance
    return bool((is_slow & (steps[borders].mean(axis=0) < 0.2 * variance)).any())


def _terms(prediction: Floats, truth: Floats) -> Floats:
    """What each row adds to the five sums behind both scores, on a new last axis."""
    error = prediction - truth
    relative = error / np.where(truth == 0, np.nan, truth)
    # Measured from one of its own values, a constant target gives exactly 0.
    shifted = truth - truth[:1]
    return np.stack([np.ones_like(error), relative**2, error**2, shifted, shifted**2], axis=-1)


def _regression_scores(sums: Floats) -> tuple[Floats, Floats]:
    rows, relative, squared, first, second = np.moveaxis(sums, -1, 0)
    rows = np.where(rows > 0, rows, np.nan)
    variation = second - first**2 / rows
    return relative / rows, squared / np.where(variation > 1e-12 * second, variation, np.nan)


def accuracy(prediction: Texts, truth: Texts) -> float:
    return float(np.mean(prediction == truth)) if len(truth) else np.nan


def independent_rows(correct: Bools, repeats: Ints, groups: Ints) -> float:
    """The effective number of independent rows behind an accuracy.

    Equal inputs (`repeats`) count as one, by Kish's formula. Wider `groups` count for as much as
    the scatter between them shows (Korn and Graubard), and at least as one each.
    """
    if not len(correct):
        return 0
    groups, share = numbered(groups), correct.mean()
    most, least = (len(correct) ** 2 / np.sum(np.bincount(each) ** 2) for each in (repeats, groups))
    count, scatter = groups.max() + 1, np.sum(np.bincount(groups, correct - share) ** 2)
    if count < FEWEST_GROUPS or share in (0, 1):
        return float(least)
    variance = max(scatter, 1e-12) * count / (count - 1) / len(correct) ** 2
    shown = share * (1 - share) / variance * (Z_95 / student_95(count - 1)) ** 2
    return float(np.clip(shown, least, most))


def labels_interval(guess: Texts, truth: Texts, repeats: Ints, groups: Ints | Series) -> Floats:
    """A 95% interval of the accuracy of (row,) labels."""
    correct = guess == truth
    if not isinstance(groups, Series) or not len(truth):
        rows = 0.0 if isinstance(groups, Series) else independent_rows(correct, repeats, groups)
        return accuracy_interval(accuracy(guess, truth), rows)
    # Errors that have not occurred show no correlation, so the labels' own is the least assumed.
    codes = numbered(truth)
    time = correlation_time(np.column_stack([correct, codes, codes == 0]).astype(float))
    rows = len(truth) / (time if codes.any() else len(truth))
    if 0 < correct.sum() < len(correct):
        rows = min(rows, independent_rows(correct, repeats, _stretches(len(truth), time)))
    return accuracy_interval(accuracy(guess, truth), rows)


def accuracy_interval(share: float, rows: float) -> Floats:
    """Wilson's 95% interval. A bootstrap would call a perfect score certain, on any few rows."""
    if not rows:
        return np.full(2, np.nan)
    pull = Z_95**2 / rows
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return np.asarray(np.clip((share + pull / 2 + np.array([-half, half])) / (1 + pull), 0, 1))


def distinct_labels(labels: NDArray[Any]) -> NDArray[Any]:
    distinct = np.unique(labels)
    if len(distinct) > MAX_LABELS:
        raise LimitError(
            f"The target has {len(distinct):,} different labels, over the limit of {MAX_LABELS:,}. "
            "Is it a column of names, or of numbers read as text?"
        )
    return distinct


def confusion(prediction: Texts, truth: Texts, labels: Texts) -> Ints:
    """The number of rows over (true label, predicted label), for sorted `labels`."""
    cell = np.searchsorted(labels, truth) * len(labels) + np.searchsorted(labels, prediction)
    return np.bincount(cell, minlength=len(labels) ** 2).reshape(len(labels), len(labels))

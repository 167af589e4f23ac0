"""Whether one prediction of the test rows is better than another, or only luckier."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from photonqrc.analysis.readout.scores import correlation_time
from photonqrc.analysis.readout.task import LearningTask
from photonqrc.arrays import Bools, Floats, Ints
from photonqrc.data.groups import numbered

Verdict = Literal["better", "worse", "within noise", "too few"]

FALSE_ALARMS = 0.01
FLIPS = 4_000
#: Fewer groups cannot reach `FALSE_ALARMS`. More are merged, which leaves the test valid.
FEWEST_GROUPS, MOST_GROUPS = 8, 100
#: A stretch of a series spans this many correlation times of the difference.
STRETCH_TIMES = 8
#: Losses that differ by less than this share of the target's variance differ by rounding.
ROUNDING = 1e-12
#: Two nearly equal predictions can differ steadily. Under this share of the error, that is no win.
SMALLEST_GAIN = 0.02


def compare_predictions(task: LearningTask, ours: NDArray[Any], theirs: NDArray[Any]) -> Verdict:
    """Judge `ours`. Both are over (input, target), and NaN or "" where there is no prediction.

    Both meet the same easy and hard rows, so the test is on each row's difference of losses. These
    are summed over groups of dependent rows. If neither is better, each sum could as well have had
    the other sign; for independent labels that is McNemar's exact test.
    """
    rows = task.splits[1] & is_predicted(ours) & is_predicted(theirs)
    if rows.sum() < FEWEST_GROUPS:
        return "too few"
    own = _losses(ours[rows], task.truth[rows])
    gain = _losses(theirs[rows], task.truth[rows]) - own
    gain[abs(gain) < ROUNDING] = 0
    groups = _stretches(gain) if task.series is not None else numbered(task.groups[rows])
    if groups.max() + 1 < FEWEST_GROUPS or not np.isfinite(gain).all():
        return "too few"
    if abs(gain.sum()) < SMALLEST_GAIN * own.sum():
        return "within noise"
    sums = np.bincount(groups, gain)
    sums = sums[sums != 0]
    sums = np.bincount(np.arange(len(sums)) % MOST_GROUPS, sums)
    signs = 1.0 - 2 * np.random.default_rng(0).integers(2, size=(FLIPS, len(sums)), dtype=np.int8)
    if np.mean(abs(signs @ sums) >= abs(sums.sum()) * (1 - 1e-9)) >= FALSE_ALARMS:
        return "within noise"
    return "better" if sums.sum() > 0 else "worse"


def is_predicted(prediction: NDArray[Any]) -> Bools:
    known = prediction != "" if prediction.dtype.kind == "U" else ~np.isnan(prediction)
    return np.asarray(known.all(axis=1))


def blind_guess(task: LearningTask) -> NDArray[Any]:
    """(input, target): the training rows' commonest label, or their mean."""
    training = task.truth[task.is_train]
    if training.dtype.kind != "U":
        return np.broadcast_to(training.mean(axis=0), task.truth.shape)
    labels, counts = np.unique(training, return_counts=True)
    return np.full(task.truth.shape, labels[counts.argmax()])


def _losses(prediction: NDArray[Any], truth: NDArray[Any]) -> Floats:
    """(row,): their mean is the error rate, or 1 − R²."""
    if truth.dtype.kind == "U":
        return np.asarray(prediction != truth, float)[:, 0]
    variance = np.where(np.ptp(truth, axis=0) > 0, truth.var(axis=0), np.nan)
    return np.asarray(((prediction - truth) ** 2 / variance).mean(axis=1))


def _stretches(gain: Floats) -> Ints:
    time = correlation_time(np.nan_to_num(gain)[:, None])
    count = min(int(len(gain) / (STRETCH_TIMES * time)), MOST_GROUPS)
    return np.arange(len(gain)) * count // len(gain)

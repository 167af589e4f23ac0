"""Memory capacity of any table of features, by the supplement of arXiv:1908.01364."""

from collections.abc import Iterable

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from photonqrc.analysis.capacity.random_labels import MAX_LABELS, RandomLabelTrials, bits_of
from photonqrc.arguments import whole_number
from photonqrc.arrays import Floats
from photonqrc.errors import InputError
from photonqrc.seeds import stream

#: The paper's mean error below which labels count as memorized.
MEMORIZED_BELOW = 1e-10
#: Its square must fit in a double.
MAX_NOISE = 1e100
TIE = 1e-6
EVERY_SIZE_UP_TO = 32
SIZE_RATIO = 1.25


def memory_of_features(
    train: ArrayLike,
    fresh: ArrayLike | None = None,
    *,
    stderr: ArrayLike | None = None,
    noise: float = 0.0,
    labelling: str = "random",
    n_labels: Iterable[int] | None = None,
    sets: int | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Memory capacity in bits, C = max over N of N log2(1/ε(N)), from features of distinct inputs.

    A readout R⁺y learns labels y of N inputs from `train`, and recalls them from `fresh`, an
    independent estimate for the same inputs. Both are over (input, feature). Leave `fresh` out
    only for features without noise. ε(N) is the mean of |ŷ − y| / y over 100 labellings.

    `noise` adds noise uniform on ±`noise`, drawn anew for training and for recall. `labelling` is
    "random", "identical" or "all-but-one". `n_labels` fixes the N that are tried. `stderr`, over
    (input, feature), is for W; by default it is judged from the difference of the two estimates.

    The result holds medians over `sets` random sets of inputs:

    - `bits`, with its quartiles `bits_low` and `bits_high`, reached at N = `best_labels`;
    - `memorized`, the largest N with ε < 1e-10, and the paper's second estimate,
      `memorized_bits`: `precision_bits` per label or, with noise, as many of W's largest terms;
    - `bound_bits`, the paper's W: Σ log2(largest value / standard error) over features, each term
      between 0 and `precision_bits`;
    - `lower_bound`, true if the inputs ran out before N log2(1/ε) had fallen from its peak;
    - `error` (ε), `error_low`, `error_high` and `nmse`, over `labels` (N).

    >>> features = np.random.default_rng(0).random((40, 6))
    >>> int(qrc.memory_of_features(features, sets=3)["memorized"])  # one label per feature
    6
    """
    clean = _table(train, "train")
    shape = clean.shape
    second = clean if fresh is None else _table(fresh, "fresh", shape)
    if not 0 <= noise <= MAX_NOISE:
        raise InputError(f"noise = {noise} must be an amplitude from 0 to {MAX_NOISE:g}.")
    variance = (clean - second) ** 2 / 2 if stderr is None else _table(stderr, "stderr", shape) ** 2
    relative = _relative_noise(clean, variance.mean(axis=0) + noise**2 / 3)
    del variance

    executions = [clean, second]
    if noise:
        source = stream(seed, "added noise")
        executions = [table + source.uniform(-noise, noise, table.shape) for table in executions]
    trials = RandomLabelTrials(executions[0], executions[1], labelling, sets, seed)
    n_features = clean.shape[1]
    if n_labels is None:
        _scan(trials, n_features)
    else:
        for size in n_labels:
            trials.error(whole_number("n_labels", size))

    result = _summary(trials, n_features, float(relative.min(initial=1)))
    precision = trials.precision(clean)
    bits_of_weights = np.clip(bits_of(np.sort(relative)), 0, precision)
    return result.assign(
        memorized_bits=bits_of_weights[: int(result.memorized)].sum(),
        bound_bits=bits_of_weights.sum(),
        precision_bits=precision,
        n_features=n_features,
    ).assign_attrs(labelling=labelling, noise=noise, sets=trials.sets, seed=seed)


def _table(values: ArrayLike, name: str, shape: tuple[int, ...] | None = None) -> Floats:
    table = np.asarray(values, float)
    if table.ndim != 2 or not table.size or table.shape != (shape or table.shape):
        wanted = f"the shape of train, {shape}" if shape else "the axes (input, feature)"
        raise InputError(f"{name} has shape {table.shape}, but needs {wanted}.")
    if not np.isfinite(table).all():
        raise InputError(f"{name} holds NaN or infinity. Leave out the inputs that have no shots.")
    return table


def _scan(trials: RandomLabelTrials, n_features: int) -> None:
    """Try rising N until recall has failed, then find the last memorized N by bisection."""
    largest = min(trials.largest, 2 * n_features + 2, MAX_LABELS)
    sizes = {*range(1, EVERY_SIZE_UP_TO + 1), n_features, n_features + 1, largest}
    sizes |= {round(EVERY_SIZE_UP_TO * SIZE_RATIO**step) for step in range(20)}
    memorized, failures = 0, 0
    for size in sorted(size for size in sizes if size <= largest):
        error = np.median(trials.error(size))
        memorized = size if error < MEMORIZED_BELOW else memorized
        failures = failures + 1 if error >= 1 else 0
        if failures == 3:
            break
    beyond = min((size for size in trials.tried if size > memorized), default=memorized)
    while beyond - memorized > 1:
        middle = (memorized + beyond) // 2
        if np.median(trials.error(middle)) < MEMORIZED_BELOW:
            memorized = middle
        else:
            beyond = middle


def _relative_noise(features: Floats, variance: Floats) -> Floats:
    """Standard error over largest value, for each feature that is not 0 throughout."""
    largest = np.maximum(features.max(axis=0), -features.min(axis=0))
    return np.asarray(np.sqrt(variance[largest > 0]) / largest[largest > 0])


def _summary(trials: RandomLabelTrials, n_features: int, least_noise: float) -> xr.Dataset:
    sizes, errors, nmse = trials.curves()
    # Two sets of a few shots can give the very same counts. That is luck, and not 53 bits.
    tied = errors < TIE * least_noise
    errors[tied], nmse[tied] = least_noise, least_noise**2
    stored = sizes[:, None] * np.maximum(bits_of(errors), 0)
    # One constant fits any number of equal labels, so past N_w they measure no memory.
    counts = (sizes <= n_features) | (trials.labelling == "random")
    stored[~counts] = 0
    low, bits, high = np.quantile(stored.max(axis=0), [0.25, 0.5, 0.75])
    error_low, error, error_high = np.quantile(errors, [0.25, 0.5, 0.75], axis=1)
    typical = np.median(stored, axis=1)
    return xr.Dataset(
        {
            "bits": bits,
            "bits_low": low,
            "bits_high": high,
            "best_labels": sizes[typical.argmax()],
            "memorized": sizes[counts & (error < MEMORIZED_BELOW)].max(initial=0),
            "lower_bound": sizes[-1] < n_features and typical[-1] > typical.max() / 2,
            "error": ("labels", error),
            "error_low": ("labels", error_low),
            "error_high": ("labels", error_high),
            "nmse": ("labels", np.median(nmse, axis=1)),
        },
        {"labels": sizes},
    )

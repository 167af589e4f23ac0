"""Delay capacity: the short-term memory of Jaeger (GMD Report 152)."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from photonqrc.analysis.capacity.drift import drifts, follows_turns, power_spectra
from photonqrc.analysis.capacity.past_inputs import (
    Reach,
    delays_to_measure,
    innovations,
    input_notes,
    past_inputs,
    sample_past,
    standardised,
)
from photonqrc.analysis.capacity.sample import MAX_TERMS, sample_features, whitened
from photonqrc.analysis.inputs import choose_inputs
from photonqrc.arrays import Bools, Floats
from photonqrc.errors import InputError
from photonqrc.feature_sets.choice import FeaturesLike
from photonqrc.run import RunLike, open_run

FOLDS = 10
STEPS_PER_FEATURE = 3
THRESHOLD_SIGMAS = 4
#: The curve goes on for this many delays, to show that the memory has ended.
PAST_THE_WINDOW = 10


def delay_capacity(
    run: RunLike,
    *,
    shots: int | None = None,
    exact: bool = False,
    n_features: int | None = None,
    max_order: int | None = None,
    features: FeaturesLike = "moments",
    max_delay: int | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Σ over delays d = 0, 1, … of the held-out R² with which the features recall u(t − d).

    The run must be of a series. Beside the results of `delay_capacity_of_features`, `capacity` is
    split into `from_window`, the newest `direct_steps` inputs, which drive the detected light
    themselves, and `from_optics`, older ones that the chip carried. Where each step had its own
    circuit, recall of inputs older than the `window` is no memory: it is `inferred` from a series
    that predicts itself, and is left out of `capacity` and `curve`.

    `shots`, `exact`, `n_features`, `max_order` and `seed` choose the features as in `train`, and
    `max_delay` is the longest delay to try. A window of three steps recalls three inputs:

    >>> u = np.random.default_rng(0).random(400)
    >>> run = qrc.Reservoir("sim5", seed=1).run(u, u, shots=100, window=3, horizon=1)
    >>> round(qrc.delay_capacity(run, exact=True)["capacity"].item())
    3
    """
    run = open_run(run)
    if (series := run.examples.series) is None:
        raise InputError(
            f"Delay capacity is the memory of past steps, but {run.name} does not hold a time "
            'series. Give [data] a window, or use task = "narma10".'
        )
    reach, chosen = Reach.of(run), choose_inputs(run, shots, exact)
    inputs, past, tally = sample_past(run, chosen, max_delay, reach.delays + PAST_THE_WINDOW, seed)
    most = min(MAX_TERMS, len(inputs) // STEPS_PER_FEATURE)
    used, left_out = run.feature_chooser.within(features, max_order, n_features, most)
    table = sample_features(run, chosen, inputs, used, seed)
    result = _recall(table, past, reach)
    result.attrs |= run.account(exact) | used.account(table)
    return result.assign(
        tally | {"n_features": len(used), "features_left_out": left_out}
    ).assign_coords(signal=list(series.signals))


def delay_capacity_of_features(
    features: ArrayLike, signals: ArrayLike, max_delay: int | None = None
) -> xr.Dataset:
    """Delay capacity of `features` (step, feature), driven by `signals` (step,) or (step, signal).

    `r2` over (delay, signal) is the R² for recalling u(t − d) in held-out stretches, less what
    chance gives, and `capacity_uncorrected` is its sum. If `inputs_correlated`, that sum counts
    the same information many times, so `curve` over (delay) has the R² for only the part of each
    input that newer ones do not predict. For independent inputs the two agree to a few percent.
    `curve` and `by_signal` each sum to `capacity`, which cannot pass the features' `rank`. The
    attribute `notes` has what a reader must know.

    >>> u = np.random.default_rng(0).random(500)
    >>> features = np.column_stack([u, np.roll(u, 2)])
    >>> qrc.delay_capacity_of_features(features, u, max_delay=3)["curve"].values.round(2)
    array([1., 0., 1., 0.])
    """
    table, values = (np.asarray(each, float) for each in (features, signals))
    table, values = (each[:, None] if each.ndim == 1 else each for each in (table, values))
    are_tables = all(a.ndim == 2 and a.size and np.isfinite(a).all() for a in (table, values))
    if not are_tables or len(table) != len(values):
        raise InputError(
            f"Features of shape {table.shape} and signals of shape {values.shape} must be finite "
            "numbers, with a row for each step in both."
        )
    steps = np.arange(len(values))
    delays = delays_to_measure(max_delay, 2 * table.shape[1] + 10, steps + 1, values.shape[1])
    past = past_inputs(values, steps[delays - 1 :], delays)
    result = _recall(table[delays - 1 :], past, Reach(1, 1, is_closed=False))
    return result.drop_vars(["from_window", "from_optics", "inferred", "window", "direct_steps"])


def _recall(features: Floats, past: Floats, reach: Reach) -> xr.Dataset:
    basis = whitened(features)
    rows, rank = basis.shape
    if rows < STEPS_PER_FEATURE * max(rank, FOLDS):
        raise InputError(
            f"Delay capacity of {rank:,} features needs {STEPS_PER_FEATURE * max(rank, FOLDS):,} "
            f"steps with a known past to be distinguished from chance, and there are {rows:,}. Use "
            "a longer series, or lower n_features or max_delay."
        )
    delays, values = past.shape[1], past.reshape(rows, -1)
    new, are_correlated = innovations(values)
    both, chance, only_drifts = _held_out_r2(basis, np.hstack([standardised(values), new]))
    both[new.shape[1] :] = _undiluted(both[new.shape[1] :], np.count_nonzero(new, axis=0) > 0, rows)
    r2, shares = np.where(both > chance, both.clip(0, 1), 0.0).reshape(2, delays, -1)
    is_doubtful = only_drifts.reshape(2, delays, -1)[1] & (shares > 0)
    shares[is_doubtful] = 0
    r2[:, is_doubtful.any(axis=0) & ~shares.any(axis=0)] = 0
    inferred = shares[reach.window :].sum() if reach.is_closed else 0.0
    if reach.is_closed:
        shares[reach.window :] = 0
    if shares.sum() > rank:
        shares *= rank / shares.sum()
    notes = input_notes(past[:, 0], are_correlated)
    if is_doubtful.any():
        notes.append(
            "Some inputs drift so slowly that their recall cannot be distinguished from chance, "
            "and it counts as 0. Use a longer series, or drive the chip with its differences."
        )
    is_whole = reach.is_closed and delays >= reach.window
    if not is_whole and shares[-max(1, delays // 10) :].any():
        notes.append(
            f"The memory has not ended by delay {delays - 1:,}, so the capacity is a lower bound. "
            "Raise max_delay, on a longer series if need be."
        )
    return xr.Dataset(
        {
            "capacity": shares.sum(),
            "from_window": shares[: reach.direct].sum(),
            "from_optics": shares[reach.direct :].sum(),
            "inferred": inferred,
            "capacity_uncorrected": r2.sum(),
            "rank": rank,
            "window": reach.window,
            "direct_steps": reach.direct,
            "inputs_correlated": are_correlated,
            "curve": ("delay", shares.sum(axis=1)),
            "by_signal": ("signal", shares.sum(axis=0)),
            "r2": (("delay", "signal"), r2),
        },
        {"delay": np.arange(delays)},
        {"notes": "\n".join(notes)},
    )


def _undiluted(r2: Floats, is_new: Bools, rows: int) -> Floats:
    """By chance, each column's innovation trades 1/n of itself for each of the columns before."""
    mixed = is_new * (is_new.cumsum() - 1) / rows
    return np.asarray((r2 - is_new * (r2.clip(0).cumsum() - r2.clip(0)) / rows) / (1 - mixed))


def _held_out_r2(basis: Floats, targets: Floats) -> tuple[Floats, Floats, Bools]:
    """(target,): R² with each stretch of rows predicted from the others, and what chance reaches.

    Both tables have centred columns of length 1, and `basis` is orthonormal. A fit to finitely many
    rows misses a new row z by 1 + zᵀ(ZᵀZ)⁻¹z times the variance that the best readout leaves.
    Dividing by that puts chance at 0 and not at −K/n. It scatters by τ √(2K) / n, or more where a
    stretch lies far from the others, and reaches a few times that. That does not hold for a
    drifting target that fails `follows_turns`, which the third result marks.
    """
    rows, rank = basis.shape
    design = np.column_stack([basis, np.full(rows, rows**-0.5)])
    projected, terms = design.T @ targets, float(rank)
    error, unexplained = np.zeros((2, targets.shape[1]))
    spectra = power_spectra(targets)
    drifting, misses = drifts(spectra), []
    for held, truth in zip(*(np.array_split(a, FOLDS) for a in (design, targets)), strict=True):
        inverse = np.linalg.pinv(np.eye(rank + 1) - held.T @ held, 1e-10, hermitian=True)
        missed = held @ (inverse @ (projected - held.T @ truth)) - truth
        misses.append(missed[:, drifting])
        weights = 1 / (1 + (held @ inverse * held).sum(axis=1))
        error += np.square(missed).sum(axis=0)
        unexplained += weights @ np.square(missed)
        leverage = inverse @ (held.T * weights) @ held
        terms += np.sum(leverage * leverage.T)
    r2 = np.square(targets).sum(axis=0) - unexplained * (rows - 1) / rows
    # Bartlett's τ: the sum over lags of the features' autocorrelation times the target's.
    tau = (2 * power_spectra(basis).sum(axis=1) @ spectra / max(1, basis.size)).clip(1)
    scatter = tau * np.sqrt(2 * terms) / rows
    # A good prediction leaves less to chance, so it counts even on a series that changes slowly.
    chance, slow = THRESHOLD_SIGMAS * scatter * error, targets[:, drifting]
    drifting[drifting.copy()] = ~follows_turns(slow + np.vstack(misses), slow)
    return r2, chance, drifting

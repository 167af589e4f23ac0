"""Cutting rows that are the steps of a series into windows, and splitting those in order."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photonqrc.arrays import Bools
from photonqrc.data.groups import numbered
from photonqrc.data.split import held_out_rows, in_order, stretches
from photonqrc.errors import InputError, LimitError, SeriesTooShort
from photonqrc.spec.data import MAX_CELLS, MAX_COLUMNS, Examples, Targets
from photonqrc.spec.series import Series

#: The fewest training rows, besides a gap, that leave some to fit and some to validate on.
FEWEST_TRAINING_ROWS = 4
#: A target is an input if it follows from it linearly, up to this share of its variance.
LEAK = 1e-8


def windowed(
    steps: Examples,
    window: int,
    horizon: int,
    times: NDArray[Any] | None = None,
    breaks: Bools | None = None,
    *,
    first: int = 0,
    future: bool = False,
) -> Examples:
    """A row for each window of `steps` whose target is known. None is held out yet.

    `breaks` marks the steps that do not follow the one before. Steps before the `first` are no
    targets. With `future`, the last windows, whose targets lie beyond the last step, are rows too.
    """
    values, targets, notes = np.ascontiguousarray(steps.inputs), steps.targets, steps.notes
    if targets is None and horizon and not future:
        targets = Targets(values, steps.columns)
    stretch = np.zeros(len(values), int) if breaks is None else breaks.cumsum()
    ends = np.arange(max(window - 1, first - horizon), len(values) - (0 if future else horizon))
    reach = np.minimum(ends + horizon, len(values) - 1)
    whole = stretch[ends - window + 1] == stretch[reach]
    if not whole.any():
        longest, needed = (
            np.bincount(stretch[max(0, first - window - horizon + 1) :]).max(),
            window + horizon * (not future),
        )
        broken = ' in a row. Try gaps = "ignore"' if stretch[-1] else ". Give more rows"
        raise SeriesTooShort(
            f"window = {window} with horizon = {horizon} needs {needed:,} steps, and the series "
            f"has {longest:,}{broken}, or a shorter window." + "".join(f" {n}" for n in notes[-1:])
        )
    if not whole.all():
        across = "a gap in time" if steps.groups is None else "a gap or from one group to the next"
        notes += (f"Windows that reach across {across} are left out: {np.sum(~whole):,}.",)
    if targets is not None and not targets.are_labels:
        is_missing = whole & np.isnan(targets.values[reach]).any(axis=1) & (reach == ends + horizon)
        if is_missing.any():
            notes += (f"Windows whose target is missing are left out: {is_missing.sum():,}.",)
        if not (whole := whole & ~is_missing).any():
            raise InputError("No window has a target. To forecast it, leave target out.")
    series = Series(values, steps.columns, window, horizon, ends[whole], times)
    columns = window * values.shape[1]
    if columns > MAX_COLUMNS or len(series) * columns > MAX_CELLS:
        raise LimitError(
            f"window = {window} gives {len(series):,} rows of {columns:,} columns. The limits are "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells."
        )
    targets = targets and targets_of_windows(series, targets)
    groups = None if steps.groups is None else numbered(steps.groups[series.ends])
    is_train = np.ones(len(series), bool)
    return Examples(series, series.columns, is_train, targets, steps.input_range, notes, groups)


def targets_of_windows(series: Series, targets: Targets) -> Targets:
    """From a row for each step, or for each window whose target is known, to one for each window.

    A target in the future is NaN, or an empty label.
    """
    values, known = targets.values, series.has_target
    if len(values) == len(series.values):
        steps = series.ends[known] + series.horizon
        values = values[steps if series.order is None else series.order[steps]]
    if len(values) != known.sum():
        raise InputError(
            f"The targets have {len(values):,} rows. Give one for each of the series' "
            f"{len(series.values):,} steps, or for each of its {known.sum():,} windows."
        )
    if not series.horizon and not targets.are_labels:
        _refuse_leak(series, replace(targets, values=values))
    unknown = np.full(
        (len(series) - len(values), values.shape[1]), "" if targets.are_labels else np.nan
    )
    return replace(targets, values=np.vstack([values, unknown]))


def split_series(examples: Examples, test: float | None) -> Examples:
    """Hold out the last rows or groups, and drop the training rows that share a step with them."""
    series = examples.series
    assert series is not None
    groups = np.arange(len(series)) if examples.groups is None else examples.groups
    held_out = held_out_rows(test, len(series))
    if held_out and examples.groups is not None and not groups.any():
        raise InputError("No group can be held out, since only one has a window. Leave group out.")
    is_test = ~in_order(groups, held_out)
    kept = is_test | (series.ends + series.gap < series.ends[is_test].min(initial=2**62))
    is_train, targets = ~is_test[kept], examples.targets
    ends, least = series.ends[kept][is_train], FEWEST_TRAINING_ROWS
    if len(ends) < least or (targets is not None and ends[-1] - ends[least - 1] < series.gap):
        raise SeriesTooShort(
            f"The {len(series.values):,} steps leave {len(ends):,} windows to train on, and "
            f"validation in time order needs {series.gap + least:,} with window = {series.window} "
            f"and horizon = {series.horizon}. Give more rows, a shorter window or a smaller test."
        )
    return replace(
        examples,
        source=series.of_inputs(kept),
        is_train=is_train,
        targets=targets and replace(targets, values=targets.values[kept]),
        groups=stretches(groups[kept], is_train),
    )


def _refuse_leak(series: Series, targets: Targets) -> None:
    """A target that is an input of the same step, in any unit. A few rows may agree by chance."""
    now, values = series.values[series.ends], np.asarray(targets.values, float)
    now, values = now - now.mean(axis=0), values - values.mean(axis=0)
    sizes = np.outer(np.sum(values**2, axis=0), np.sum(now**2, axis=0))
    for target, signal in np.argwhere((values.T @ now) ** 2 > (1 - LEAK) * sizes)[:1]:
        if len(now) > 2 * FEWEST_TRAINING_ROWS:
            raise InputError(
                f'The target "{targets.names[target]}" is the input "{series.signals[signal]}", so '
                "at horizon = 0 each window holds its own answer, which is a leak. Set horizon = 1 "
                "or more to forecast it, or leave it out of the inputs."
            )

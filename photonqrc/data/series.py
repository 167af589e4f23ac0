"""A user's series as examples: its steps are checked, joined to an earlier run's, and cut."""

from dataclasses import replace

import numpy as np

from photonqrc.arrays import Ints
from photonqrc.data.arrays import Rows
from photonqrc.data.continuation import Join, earlier_step, find_join, join_notes, led_by
from photonqrc.data.steps import read_steps
from photonqrc.data.tables.header import name_key
from photonqrc.data.times import find_breaks
from photonqrc.data.windows import split_series, windowed
from photonqrc.errors import InputError
from photonqrc.spec.data import Data, Examples, Targets
from photonqrc.spec.series import Series
from photonqrc.wording import counted


def series_examples(
    data: Data, rows: Rows | None, earlier: Examples | None, states: bool, new: bool
) -> Examples:
    """The windows of a file or of `rows`. `earlier` lends its signals, its window and its past.

    Rows that are `new`, or that continue the earlier series, are all held out, unless `data.test`
    is given. They include the last windows, whose targets lie in the future.
    """
    before = None if earlier is None else earlier.series
    if before is None and data.continues:
        raise InputError("continues needs an earlier series, named in reservoir. Leave it out.")
    steps, clock = read_steps(data, rows, None if before is None else before.signals, states)
    window, horizon = _window_and_horizon(data, steps, before)
    groups = np.zeros(len(steps)) if steps.groups is None else steps.groups
    order = np.argsort(groups, kind="stable")
    breaks = np.diff(groups[order], prepend=groups.min()) > 0
    times = None if clock is None or clock.only_counts else clock.times
    # Row numbers say nothing of groups, which may alternate.
    if clock is not None and (times is not None or steps.groups is None):
        joins = np.append(False, ~breaks[1:])
        breaks |= find_breaks(clock.in_order(order), joins, data.gaps, earlier_step(before, times))

    if (is_missing := np.isnan(steps.rows(order).sum(axis=1))).any():
        if is_missing.all():
            raise InputError("Every row lacks the value of a signal. Choose others in columns.")
        breaks = np.diff((breaks | is_missing).cumsum()[~is_missing], prepend=0) > 0
        order = order[~is_missing]
        steps = _noted(steps, f"Rows with a missing signal count as gaps: {is_missing.sum():,}.")
    steps, times = _picked(steps, order), None if times is None else times[order]
    steps = _with_own_targets(steps, earlier, horizon, data)

    join = Join()
    if before is not None:
        join = find_join(before, steps, times, data)
        steps = _noted(steps, *join_notes(join, window, data))
        if join.past:
            steps, times = led_by(before, join.past, steps, times)
            breaks = np.append(np.zeros(len(join.past), bool), breaks)
    first = len(join.past) + (join.repeated if data.continues else 0)
    if first == len(steps) and not horizon:
        raise InputError(
            "The earlier run covers all these rows, and with horizon = 0 there is nothing to "
            "forecast."
        )
    is_new = (new or first > 0) and data.test is None
    examples = windowed(steps, window, horizon, times, breaks, first=first, future=is_new)
    if steps.groups is not None and examples.series is not None:
        rank = np.argsort(np.argsort(order))
        examples = replace(examples, source=replace(examples.series, order=rank))
    if is_new:
        return replace(examples, is_train=np.zeros(len(examples), bool))
    return split_series(examples, data.test)


def _window_and_horizon(data: Data, steps: Examples, before: Series | None) -> tuple[int, int]:
    if before is None:
        window, horizon = data.window or 1, int(steps.targets is None)
    elif data.window in (None, before.window):
        window, horizon = before.window, before.horizon
    else:
        raise InputError(
            f"window = {data.window}, but the reservoir was set up for a window of "
            f"{before.window}. Leave window out."
        )
    return window, horizon if data.horizon is None else data.horizon


def _with_own_targets(
    steps: Examples, earlier: Examples | None, horizon: int, data: Data
) -> Examples:
    """With no target, a series is forecast from itself, as far as the earlier one was."""
    keys, notes = [name_key(name) for name in steps.columns], []
    targets = steps.targets
    if targets is None and horizon:
        names = steps.columns if earlier is None else earlier.targets and earlier.targets.names
        if names and {*map(name_key, names)} <= {*keys}:
            targets = Targets(steps.inputs[:, [keys.index(name_key(n)) for n in names]], names)
        if earlier is None:
            ahead = counted(horizon, "step")
            notes.append(f"With no target, the series is forecast from itself, {ahead} ahead.")
    elif (
        targets and horizon and data.target and not (data.columns or earlier or targets.are_labels)
    ):
        unused = [name for name in targets.names if name_key(name) not in keys]
        notes += [
            f'The past of "{name}" is not an input. List it in columns to use it.'
            for name in unused
        ]
    if not (earlier or data.columns) and len(steps) > 2:
        slopes = np.diff(steps.inputs, axis=0)
        straight = (np.ptp(slopes, axis=0) < 1e-6 * abs(slopes[0])).tolist()
        notes += [
            f'"{name}" is a straight line. If it is the time, name it in time.'
            for name, is_straight in zip(steps.columns, straight, strict=True)
            if is_straight
        ]
    return _noted(replace(steps, targets=targets), *notes)


def _noted(steps: Examples, *notes: str) -> Examples:
    return replace(steps, notes=(*steps.notes, *notes))


def _picked(steps: Examples, rows: Ints) -> Examples:
    targets = steps.targets and replace(steps.targets, values=steps.targets.values[rows])
    groups = None if steps.groups is None else steps.groups[rows]
    return replace(steps, source=steps.rows(rows), targets=targets, groups=groups)

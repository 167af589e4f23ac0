"""Joining new rows to the series of an earlier run, whose last steps fill their first windows."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from photonqrc.errors import InputError
from photonqrc.spec.data import Data, Examples
from photonqrc.spec.series import RECENT_STEPS, UNEVEN, Series, usual_step
from photonqrc.wording import counted

Times = NDArray[Any] | None


class Join(NamedTuple):
    #: The earlier steps that lead without a gap into the first new row.
    past: range = range(0)
    #: How many of the first new rows the earlier series has already reached.
    repeated: int = 0


def earlier_step(before: Series | None, times: Times) -> float | None:
    """The step of the earlier series, if its times can be compared with these."""
    if before is None or before.times is None or times is None or times.dtype != before.times.dtype:
        return None
    steps = np.diff(before.times).astype(float)
    return usual_step(steps) if (steps > 0).any() else None


def find_join(before: Series, steps: Examples, times: Times, data: Data) -> Join:
    if steps.groups is not None or before.order is not None or data.continues is False:
        if data.continues:
            raise InputError("continues = true joins two series, and cannot be used with groups.")
        return Join()
    # More than a window needs, so that a chain of short files keeps its calendar.
    most, end = max(before.gap, RECENT_STEPS), len(before.values)
    following = Join(range(max(0, end - most), end)) if data.continues else Join()
    if (step := earlier_step(before, times)) is None:
        # With no times, a file that has grown holds the earlier values at the steps they count.
        counts = before.times
        start = 0 if counts is None or counts.dtype.kind == "M" else max(0, int(counts[0]))
        has_grown = np.array_equal(steps.inputs[start : start + end], before.values)
        return Join(repeated=start + end) if has_grown else following
    assert times is not None and before.times is not None
    repeated = int(np.searchsorted(times, before.times[-1], "right"))
    if data.continues and not repeated:
        return following
    _, theirs, ours = np.intersect1d(before.times, times, return_indices=True)
    agree = np.allclose(before.values[theirs], steps.rows(ours), rtol=1e-5, atol=0)
    if repeated and not (len(ours) and agree):
        if data.continues:
            raise InputError(
                "continues = true, but the rows begin before the earlier run ends, and have other "
                "values there. Leave those rows out or, if each file starts its own clock, add "
                "time = false."
            )
        return Join()
    end, old = int(np.searchsorted(before.times, times[0])), np.diff(before.times).astype(float)
    longest = max(UNEVEN * step, old.max() if data.gaps == "ignore" else 0)
    leading = np.diff(np.append(before.times[max(0, end - most) : end], times[0])).astype(float)
    is_even = (leading > 0) & (leading <= longest)
    return Join(range(end - int(np.cumprod(is_even[::-1]).sum()), end), repeated)


def join_notes(join: Join, window: int, data: Data) -> tuple[str, ...]:
    if join.repeated and data.continues:
        return (
            f"The earlier run covers {counted(join.repeated, 'row')}, so only later ones get "
            "shots.",
        )
    if join.repeated and data.continues is None:
        return (
            f"The earlier run covers {counted(join.repeated, 'row')}. To spend shots only on what "
            "lies beyond it, add continues = true.",
        )
    if join.past:
        return ("The rows continue the earlier run, whose last steps fill the first windows.",)
    if window > 1 and data.continues is None:
        return (
            f"The rows are not known to follow the earlier run's, so the first {window - 1:,} only "
            "fill a window. If they follow directly, add continues = true.",
        )
    return ()


def led_by(before: Series, past: range, steps: Examples, times: Times) -> tuple[Examples, Times]:
    """The steps, after the `past` ones. Those are no window's target, so any value will do."""
    targets = steps.targets
    if targets is not None:
        padded: Any = np.pad(targets.values, ((len(past), 0), (0, 0)), "edge")
        targets = replace(targets, values=padded)
    if times is not None and before.times is not None and times.dtype == before.times.dtype:
        times = np.append(before.times[past], times)
    else:
        # The earlier run's count of steps goes on.
        is_counted = before.times is None or before.times.dtype.kind == "M"
        old: Any = np.arange(len(before.values), dtype=float) if is_counted else before.times
        step = usual_step(np.diff(old)) if len(old) > 1 else 1
        times = np.append(old[past], old[-1] + step * np.arange(1, len(steps) + 1))
    values = np.vstack([before.values[past], steps.inputs])
    return replace(steps, source=values, targets=targets), times

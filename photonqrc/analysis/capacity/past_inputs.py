"""The past inputs of a series' steps, and by which way each can reach the features."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy
import xarray as xr

from photonqrc.analysis.capacity.polynomials import uniform_columns
from photonqrc.analysis.capacity.sample import MAX_INPUTS
from photonqrc.analysis.inputs import InputChoice, series_sample, unbroken_steps
from photonqrc.arguments import whole_number
from photonqrc.arrays import Floats, Ints
from photonqrc.errors import InputError, LimitError
from photonqrc.model.encodings.projection import varying_columns
from photonqrc.model.loops import steps_without_loops
from photonqrc.run import Run
from photonqrc.wording import counted

MAX_PAST_VALUES = 3_000
#: By default there are at least this many steps for each past value.
STEPS_PER_VALUE = 4
#: How far past their window imported shots are searched by default.
UNKNOWN_MEMORY = 100
#: What is left of a past input of unit size, once newer ones are taken out, if they decide it.
DECIDED = 1e-7
#: How often independent inputs may be called correlated.
FALSE_ALARM = 1e-5


@dataclass(frozen=True)
class Reach:
    """How many of the newest steps can be in a step's features."""

    window: int
    #: Those that drive the detected light themselves, so that recalling them takes no memory.
    direct: int
    #: Whether each step had a circuit of its own, which no input older than its window reached.
    is_closed: bool

    @classmethod
    def of(cls, run: Run) -> Self:
        series = run.examples.series
        assert series is not None
        if "steps" in run.setup.record.provenance:  # Cut from a train, which ran on unbroken.
            return cls(series.window, run.profile.modes, is_closed=False)
        direct = steps_without_loops(run.profile, series.window)
        return cls(series.window, direct, run.setup.circuits is not None)

    @property
    def delays(self) -> int:
        """How many are worth measuring."""
        return self.window + (0 if self.is_closed else UNKNOWN_MEMORY)


def sample_past(
    run: Run, chosen: InputChoice, max_delay: int | None, default: int, seed: int
) -> tuple[Ints, Floats, dict[str, float]]:
    """Inputs, their past over (input, delay, signal), and the counts that a result reports."""
    assert run.examples.series is not None
    series = run.examples.series.of_inputs(chosen.inputs)
    # A circuit of its own holds nothing from before its window, and no break lies within that.
    known = series.ends + 1 if Reach.of(run).is_closed else unbroken_steps(series)
    delays = delays_to_measure(max_delay, default, known, len(series.signals))
    inputs, tally = series_sample(chosen, known >= delays, MAX_INPUTS, seed)
    return inputs, past_inputs(series.values, run.examples.series.ends[inputs], delays), tally


def delays_to_measure(max_delay: int | None, default: int, known: Ints, signals: int) -> int:
    """How many delays there are from 0: up to `max_delay`, or as many of `default` as fit.

    `known` over (step) is the length of each step's past. Half of the steps must have all delays.
    """
    steps, longest = len(known), int(np.median(known))
    room = min(steps // (STEPS_PER_VALUE * signals), longest)
    if max_delay is None:
        delays = max(1, min(default, room, MAX_PAST_VALUES // signals))
    else:
        delays = whole_number("max_delay", max_delay, least=0) + 1
    if delays * signals > MAX_PAST_VALUES:
        raise LimitError(
            f"{delays:,} delays of {signals:,} signals are past the limit of {MAX_PAST_VALUES:,} "
            "values. Lower max_delay, or use fewer signals."
        )
    if delays > room:
        breaks = f", half of them within {longest:,} of a break" * (room == longest)
        raise InputError(
            f"Delays up to {delays - 1:,} need {STEPS_PER_VALUE * signals * delays:,} steps to be "
            f"distinguished from chance, and there are {steps:,}{breaks}. Use a longer series"
            + (f", or max_delay = {room - 1}." if room else ".")
        )
    return delays


def past_inputs(values: Floats, steps: Ints, delays: int) -> Floats:
    """(row, delay, signal): u(t), u(t−1), … for each step t, of `values` over (step, signal)."""
    past = values[steps[:, None] - np.arange(delays)]
    if not varying_columns(past.reshape(len(steps), -1)).any():
        raise InputError("Capacity needs inputs that differ, and these are all equal.")
    return np.asarray(past)


def standardised(table: Floats) -> Floats:
    """Columns of mean 0 and length 1. A constant one is 0."""
    centred = table - table.mean(axis=0)
    length = np.where(varying_columns(table), np.linalg.norm(centred, axis=0), np.inf)
    return np.asarray(centred / length)


def innovations(past: Floats) -> tuple[Floats, bool]:
    """Of each column, the part that those before it do not predict linearly, with length 1.

    Also whether they predict more than chance does: for column j, R² is Beta(j/2, (n − 1 − j)/2).
    """
    varies, new = varying_columns(past), np.zeros(past.shape)
    basis, triangle = np.linalg.qr(standardised(past)[:, varies])
    left, before = np.abs(np.diag(triangle)), np.arange(len(triangle))
    new[:, varies] = basis * (left > DECIDED)
    chance = scipy.special.betainc(
        (len(past) - 1 - before[1:]) / 2, before[1:] / 2, left[1:].clip(max=1) ** 2
    )
    return new, bool((chance < FALSE_ALARM / len(before)).any())


def input_notes(values: Floats, are_correlated: bool) -> list[str]:
    """What keeps a capacity from being compared with published ones."""
    notes = []
    if are_correlated:
        notes.append(
            "The inputs are correlated, so older ones can partly be inferred from recent ones. "
            "Each counts only for what newer ones do not predict. The result depends on this "
            'series: to compare chips, use independent inputs, such as those of task = "narma10".'
        )
    if uniform_columns(values[:, varying_columns(values)])[1].any():
        notes.append(
            "The inputs are not uniform. Capacity depends on their distribution, and most "
            "published figures are for uniform ones."
        )
    return notes


def memory_origins(result: xr.Dataset) -> Iterator[tuple[str, str]]:
    """Rows for people: which part of a capacity is the window's, and which the optics' own."""
    direct, window = int(result["direct_steps"]), int(result["window"])
    own = result["from_optics"].item()
    given = f"the last {counted(direct, 'step')}, which set the detected light directly"
    yield "from the window", f"{result['from_window'].item():.2f}, in {given}"
    reason = ", in older steps" if own or direct < window else ": nothing older is recalled"
    # Such a series can give its older steps away nonlinearly, to a chip that remembers nothing.
    bound = "at most " if own and result["inputs_correlated"] else ""
    yield "the optics' own", f"{bound}{own:.2f}{reason}"
    if (inferred := float(result.get("inferred", 0))) >= 0.05:
        yield (
            "not counted",
            f"{inferred:.2f}, in steps before the window, which are inferred from the series "
            "itself",
        )

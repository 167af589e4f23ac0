"""Which inputs of a run a capacity measure can use, and at how many shots."""

from dataclasses import dataclass

import numpy as np

from photonqrc.arguments import whole_number
from photonqrc.arrays import Bools, Ints
from photonqrc.errors import InputError
from photonqrc.run import Run
from photonqrc.seeds import stream
from photonqrc.spec.series import Series
from photonqrc.spec.setup import Setup


@dataclass(frozen=True, eq=False)
class InputChoice:
    """Inputs that all have the shots that a measure asks for."""

    inputs: Ints
    #: N_s, or None for exact features.
    shots: int | None
    #: How many inputs have no shots, or too few.
    left_out: int


def choose_inputs(run: Run, shots: int | None, exact: bool = False, parts: int = 1) -> InputChoice:
    """The inputs that hold `parts` disjoint sets of `shots` shots.

    By default that is as many shots as all inputs can give, not counting inputs with under half of
    the median, which would lower it for all the others.
    """
    shots = None if shots is None else whole_number("shots", shots)
    if exact:
        if shots is not None:
            raise InputError(f"Exact features take no shots. Give exact or shots = {shots:,}.")
        return InputChoice(run.inputs, None, 0)
    if run.left_out.note:
        run.require_shots()
    stored = run.shots_kept
    most = int(stored.max(initial=0))
    if most < parts * (shots or 1):
        reason = " Training and recall need separate shots." if parts > 1 else ""
        fewer = f", or use at most {most // parts:,}" if most >= parts else ""
        raise InputError(
            f"{run.name} holds at most {most:,} shots per input, and this needs "
            f"{parts * (shots or 1):,}.{reason} Acquire more shots{fewer}."
        )
    if shots is None:
        enough = stored[stored >= parts]
        shots = int(enough[enough >= np.median(enough) / 2].min()) // parts
    inputs = np.flatnonzero(stored >= parts * shots)
    return InputChoice(inputs, int(shots), len(run.inputs) - len(inputs))


def distinct_sample(
    setup: Setup, chosen: InputChoice, most: int, seed: int
) -> tuple[Ints, dict[str, float]]:
    """At most `most` distinct inputs of those chosen, and the counts that a result reports."""
    distinct = _distinct(setup, chosen.inputs)
    return _sample(distinct, chosen, len(chosen.inputs) - len(distinct), most, seed)


def series_sample(
    chosen: InputChoice, has_past: Bools, most: int, seed: int
) -> tuple[Ints, dict[str, float]]:
    """The same for the chosen steps that have a past. Equal windows differ in theirs."""
    return _sample(chosen.inputs[has_past], chosen, 0, most, seed)


def unbroken_steps(series: Series, joins: Bools | bool = False) -> Ints:
    """(input,): how many steps, up to its newest, surely follow one another.

    No window spans a gap in time or two groups, so a break shows as windows that share no step.
    `joins` over (input) marks those that are known to continue the one before all the same.
    """
    jumps = np.diff(series.ends, prepend=series.ends[0]) >= max(2, series.window)
    starts = np.where(jumps & ~np.asarray(joins), series.ends - series.window + 1, 0)
    return np.asarray(series.ends + 1 - np.maximum.accumulate(starts))


def _sample(
    usable: Ints, chosen: InputChoice, repeats: int, most: int, seed: int
) -> tuple[Ints, dict[str, float]]:
    inputs = np.sort(stream(seed, "capacity inputs").permutation(usable)[:most])
    return inputs, {
        "shots": chosen.shots or np.nan,
        "inputs": len(inputs),
        "inputs_left_out": chosen.left_out,
        "inputs_repeated": repeats,
    }


def _distinct(setup: Setup, inputs: Ints) -> Ints:
    """The first of `inputs` with each circuit or, if the circuits are unknown, each value."""
    if setup.circuits is None and not setup.examples.columns:
        return inputs
    circuits = setup.circuits
    rows = setup.examples.rows(inputs) if circuits is None else circuits[inputs].as_rows()
    return inputs[np.sort(np.unique(rows, axis=0, return_index=True)[1])]

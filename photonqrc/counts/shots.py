"""One input's shots, back out of their blocks."""

from collections.abc import Iterator
from numbers import Integral

import numpy as np
import xarray as xr

from photonqrc.arrays import Ints, Patterns
from photonqrc.counts.table import BlockSource, shots_by_circuit
from photonqrc.errors import InputError, LimitError
from photonqrc.seeds import stream

MAX_LISTED_COUNTS = 1_000_000_000


def _blocks(source: BlockSource, circuit: int) -> Iterator[tuple[Patterns, Ints, bool]]:
    """The patterns, multiplicities and orderedness of each block of a circuit."""
    own = source.block_circuit == circuit
    due = np.count_nonzero(own)
    # A stored run can pick its blocks, so that only those are read.
    source = source[own] if hasattr(source, "__getitem__") else source
    for batch in source.batches() if due else ():
        for block in np.flatnonzero(batch.block_circuit == circuit):
            rows = slice(*batch.block_edges[block : block + 2])
            yield batch.pattern[rows], batch.multiplicity[rows], bool(batch.block_ordered[block])
            due -= 1
        if not due:
            return


def _check_input(source: BlockSource, number: int) -> None:
    if not isinstance(number, Integral) or not 0 <= number < source.n_circuits:
        raise InputError(
            f"There is no input {number!r}. Inputs are numbered 0 to {source.n_circuits - 1}."
        )


def labelled_shots(source: BlockSource, input: int, *, seed: int = 0) -> xr.DataArray:
    """An input's shots over (shot, mode), in time order where that was kept.

    A histogram has no order, so its shots come in a seeded random one; the coordinate
    `in_time_order` is false for them.
    """
    _check_input(source, input)
    total = int(shots_by_circuit(source)[input])
    if total * source.modes > MAX_LISTED_COUNTS:
        raise LimitError(
            f"{total:,} shots on {source.modes} modes are more than the limit of "
            f"{MAX_LISTED_COUNTS:,} counts in one array. Ask for the histogram instead."
        )
    shots, in_time_order = np.empty((total, source.modes), np.int16), np.empty(total, bool)
    rng, done = stream(seed, "shot order"), 0
    for pattern, multiplicity, ordered in _blocks(source, input):
        if not ordered:
            rows = np.repeat(np.arange(len(pattern), dtype=np.int32), multiplicity)
            rng.shuffle(rows)
            pattern = pattern.take(rows, axis=0)
        span = slice(done, done + len(pattern))
        shots[span], in_time_order[span], done = pattern, ordered, span.stop
    coords = {"mode": range(source.modes), "in_time_order": ("shot", in_time_order)}
    return xr.DataArray(shots, coords, ("shot", "mode"), name="counts")


def labelled_histogram(source: BlockSource, input: int) -> xr.Dataset:
    """An input's distinct patterns, commonest first: `pattern` (row, mode) and `shots` (row)."""
    _check_input(source, input)
    patterns, shots = [np.empty((0, source.modes), np.int16)], [np.empty(0, np.int64)]
    for block_patterns, multiplicity, _ in _blocks(source, input):
        pattern, times = _merged(block_patterns, multiplicity)
        patterns.append(pattern)
        shots.append(times)
    pattern, times = _merged(np.concatenate(patterns), np.concatenate(shots))
    ranking = np.argsort(-times, kind="stable")
    variables = {"pattern": (("row", "mode"), pattern[ranking]), "shots": ("row", times[ranking])}
    return xr.Dataset(variables, {"mode": range(source.modes)})


def _merged(pattern: Patterns, multiplicity: Ints) -> tuple[Patterns, Ints]:
    rows = np.lexsort(pattern.T[::-1])
    pattern = pattern[rows]
    starts = np.flatnonzero(np.diff(pattern, axis=0, prepend=-1).any(axis=1))
    return pattern[starts], np.add.reduceat(multiplicity[rows], starts)

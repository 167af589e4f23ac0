"""Counts: rows of (pattern, multiplicity), in blocks that each belong to one circuit."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Protocol, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from photonqrc.arrays import Bools, Floats, Ints, Patterns
from photonqrc.counts.checks import MAX_COUNT as MAX_COUNT
from photonqrc.counts.given import stacked_shots
from photonqrc.counts.shots import Block, labelled_histogram, labelled_shots
from photonqrc.errors import InputError
from photonqrc.wording import counted


@dataclass(frozen=True, eq=False, repr=False)
class Counts:
    """Shots in memory, from `sample` or `Counts.from_shots`. `estimate` turns them into features.

    Each row of `pattern` (row, mode) holds a count per detector, and `multiplicity` (row,) says how
    many shots gave it. The rows are grouped into blocks: the shots of one circuit from one job. A
    block is either a histogram, or single shots in time order.

    >>> qrc.Counts.from_shots([[1, 0], [0, 2], [1, 0]])
    <Counts: 1 input, 2 modes, 3 shots per input, in time order in 3 rows>
    """

    #: (row, mode)
    pattern: Patterns
    #: (row,): how many shots gave the pattern; 1 throughout an ordered block.
    multiplicity: Ints
    #: (block + 1,): block b holds the rows from `block_edges[b]` up to `block_edges[b + 1]`.
    block_edges: Ints
    #: (block,)
    block_circuit: Ints
    block_ordered: Bools
    #: Circuits are numbered below this; some may have no block.
    n_circuits: int
    #: (block,): under post-selection, the pulses that it took to get the shots; NaN if unknown.
    block_pulses: Floats | None = None
    #: Whether the pulses follow from a yield that the device estimated, and were not counted.
    pulses_estimated: bool = False

    @property
    def modes(self) -> int:
        """The number of detectors.

        >>> qrc.Counts.from_shots([[1, 0], [0, 2], [1, 0]]).modes
        2
        """
        return int(self.pattern.shape[1])

    def pulses(self) -> Floats:
        """`block_pulses`, with NaN where there are none."""
        unknown = np.full(len(self.block_circuit), np.nan)
        return unknown if self.block_pulses is None else self.block_pulses

    @cached_property
    def block_shots(self) -> Ints:
        """(block,): the number of shots in each block.

        >>> qrc.Counts.from_shots(np.zeros((2, 10, 3), int)).block_shots
        array([10, 10])
        """
        shots = np.diff(self.block_edges).astype(np.int64)
        if not self.block_ordered.all():
            filled = shots > 0
            shots[filled] = np.add.reduceat(self.multiplicity, self.block_edges[:-1][filled])
        return shots

    def batches(self) -> Iterator["Counts"]:
        """These counts as one batch. A stored run yields many, so the same loop reads both.

        >>> [len(batch.pattern) for batch in qrc.Counts.from_shots([[1, 0], [0, 2]]).batches()]
        [2]
        """
        yield self

    def kernel_arrays(self) -> tuple[Patterns, Ints, Ints]:
        """Pattern, multiplicity and edges in one memory layout, so that a kernel compiles once."""
        return (
            np.require(self.pattern, np.int16, ["C", "W"]),
            np.require(self.multiplicity, np.int64, ["C", "W"]),
            np.require(self.block_edges, np.int64, ["C", "W"]),
        )

    def with_rows(self, rows: Ints) -> Self:
        """The same blocks with only these rows, which are in order."""
        return replace(
            self,
            pattern=self.pattern.take(rows, axis=0),
            multiplicity=self.multiplicity[rows],
            block_edges=np.searchsorted(rows, self.block_edges),
        )

    def with_blocks(self, blocks: Ints) -> Self:
        """Only these blocks, in the order given."""
        sizes = np.diff(self.block_edges)[blocks]
        edges = np.concatenate([[0], np.cumsum(sizes)])
        rows = np.arange(edges[-1]) + np.repeat(self.block_edges[blocks] - edges[:-1], sizes)
        return replace(
            self.with_rows(rows),
            block_edges=edges,
            block_circuit=self.block_circuit[blocks],
            block_ordered=self.block_ordered[blocks],
            block_pulses=None if self.block_pulses is None else self.block_pulses[blocks],
        )

    def shots(self, input: int = 0, *, seed: int = 0) -> xr.DataArray:
        """An input's shots over (shot, mode). A histogram's come in a seeded random order.

        >>> qrc.Counts.from_shots([[[1, 0]], [[0, 2]]]).shots(1).values.tolist()
        [[0, 2]]
        """
        return shots_of_input(self, input, seed=seed)

    def histogram(self, input: int = 0) -> xr.Dataset:
        """An input's distinct patterns, commonest first: `pattern` (row, mode), `shots` (row).

        >>> histogram = qrc.Counts.from_shots([[1, 0], [0, 2], [1, 0]]).histogram()
        >>> histogram["pattern"].values.tolist(), histogram["shots"].values.tolist()
        ([[1, 0], [0, 2]], [2, 1])
        """
        return histogram_of_input(self, input)

    def __repr__(self) -> str:
        shots = shots_by_circuit(self)
        low, high = (shots.min(), shots.max()) if len(shots) else (0, 0)
        each = f"{low:,}" if low == high else f"{low:,} to {high:,}"
        ordered = self.block_ordered
        form = "in time order" if ordered.all() else "mixed" if ordered.any() else "as histograms"
        return (
            f"<Counts: {counted(self.n_circuits, 'input')}, {counted(self.modes, 'mode')}, "
            f"{each} shots per input, {form} in {counted(len(self.pattern), 'row')}>"
        )

    @classmethod
    def from_shots(cls, shots: ArrayLike) -> Self:
        """A checked copy of shots in time order, shaped (shot, mode) or (input, shot, mode).

        A list of (shot, mode) arrays may have a different number of shots for each input.

        >>> qrc.Counts.from_shots([np.zeros((10, 3), int), np.ones((20, 3), int)]).block_shots
        array([10, 20])
        """
        pattern, each = stacked_shots(shots)
        inputs = len(each)
        return cls(
            pattern,
            np.broadcast_to(np.int64(1), len(pattern)),
            np.concatenate([[0], np.cumsum(each)]),
            np.arange(inputs),
            np.ones(inputs, bool),
            inputs,
        )

    @classmethod
    def join(cls, parts: Sequence["Counts"]) -> Self:
        """The blocks of all `parts`, in order, each still with its own circuit number.

        >>> early, late = qrc.Counts.from_shots([[1, 0]]), qrc.Counts.from_shots([[0, 2]])
        >>> qrc.Counts.join([early, late]).shots().values.tolist()
        [[1, 0], [0, 2]]
        """
        rows = np.concatenate([np.diff(part.block_edges) for part in parts])
        stated = any(part.block_pulses is not None for part in parts)
        return cls(
            np.concatenate([part.pattern for part in parts]),
            np.concatenate([part.multiplicity for part in parts]),
            np.concatenate([[0], np.cumsum(rows)]),
            np.concatenate([part.block_circuit for part in parts]),
            np.concatenate([part.block_ordered for part in parts]),
            max(part.n_circuits for part in parts),
            np.concatenate([part.pulses() for part in parts]) if stated else None,
            any(part.pulses_estimated for part in parts),
        )


class BlockSource(Protocol):
    """Counts that need not fit in memory: `Counts` itself, or the shots of a stored run."""

    @property
    def modes(self) -> int: ...

    @property
    def n_circuits(self) -> int: ...

    @property
    def block_circuit(self) -> Ints: ...

    @property
    def block_shots(self) -> Ints: ...

    def batches(self) -> Iterator[Counts]:
        """Every block once, whole and in order, a few at a time."""
        ...


def mode_numbers(source: BlockSource) -> tuple[int, ...]:
    """The chip's number for each column. A source that lacks some detectors has `columns`."""
    return getattr(source, "columns", None) or tuple(range(source.modes))


def shots_by_circuit(source: BlockSource) -> Ints:
    shots = np.zeros(source.n_circuits, np.int64)
    np.add.at(shots, source.block_circuit, source.block_shots)
    return shots


def places_of(circuits: Iterable[int], total: int) -> Ints:
    """For each of `total` circuits, its place among `circuits`, or −1."""
    chosen = np.fromiter(circuits, np.int64)
    if (stray := chosen[(chosen < 0) | (chosen >= total)]).size:
        raise InputError(f"The run has {total} circuits, and no circuit {stray[0]}.")
    place = np.full(total, -1)
    place[chosen] = np.arange(len(chosen))
    if (twice := chosen[place[chosen] != np.arange(len(chosen))]).size:
        raise InputError(f"Circuit {twice[0]} is selected twice. Give each circuit once.")
    return place


def shots_of_input(source: BlockSource, input: int, *, seed: int = 0) -> xr.DataArray:
    _check_input(source, input)
    total = int(shots_by_circuit(source)[input])
    return labelled_shots(_blocks(source, input), total, mode_numbers(source), seed)


def histogram_of_input(source: BlockSource, input: int) -> xr.Dataset:
    _check_input(source, input)
    return labelled_histogram(_blocks(source, input), mode_numbers(source))


def _blocks(source: BlockSource, circuit: int) -> Iterator[Block]:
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

"""Counts: rows of (pattern, multiplicity), in blocks that each belong to one circuit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from photonqrc.arrays import Bools, Ints, Patterns

if TYPE_CHECKING:
    import xarray as xr

MAX_COUNT = int(np.iinfo(np.int16).max)


@dataclass(frozen=True, eq=False, repr=False)
class Counts:
    """A histogram for each block or, where a block is ordered, its shots one by one in time."""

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

    @property
    def modes(self) -> int:
        return int(self.pattern.shape[1])

    @cached_property
    def block_shots(self) -> Ints:
        shots = np.diff(self.block_edges).astype(np.int64)
        if not self.block_ordered.all():
            filled = shots > 0
            shots[filled] = np.add.reduceat(self.multiplicity, self.block_edges[:-1][filled])
        return shots

    def batches(self) -> Iterator["Counts"]:
        yield self

    def kernel_arrays(self) -> tuple[Patterns, Ints, Ints]:
        """Pattern, multiplicity and edges in one memory layout, so that a kernel compiles once."""
        return (
            np.require(self.pattern, np.int16, ["C", "W"]),
            np.require(self.multiplicity, np.int64, ["C", "W"]),
            np.require(self.block_edges, np.int64, ["C", "W"]),
        )

    def shots(self, input: int = 0, *, seed: int = 0) -> "xr.DataArray":
        """An input's shots over (shot, mode). A histogram's come in a seeded random order."""
        from photonqrc.counts.shots import labelled_shots

        return labelled_shots(self, input, seed=seed)

    def histogram(self, input: int = 0) -> "xr.Dataset":
        """An input's distinct patterns, commonest first: `pattern` (row, mode), `shots` (row)."""
        from photonqrc.counts.shots import labelled_histogram

        return labelled_histogram(self, input)

    def __repr__(self) -> str:
        shots = shots_by_circuit(self)
        low, high = (shots.min(), shots.max()) if len(shots) else (0, 0)
        each = f"{low:,}" if low == high else f"{low:,} to {high:,}"
        ordered = self.block_ordered
        form = "in time order" if ordered.all() else "mixed" if ordered.any() else "as histograms"
        return (
            f"<Counts: {self.n_circuits:,} inputs, {self.modes} modes, {each} shots an input, "
            f"{form} in {len(self.pattern):,} rows>"
        )

    @classmethod
    def from_shots(cls, shots: ArrayLike) -> Self:
        """A checked copy of shots in time order, shaped (shot, mode) or (input, shot, mode).

        A list of (shot, mode) arrays may have a different number of shots for each input.
        """
        from photonqrc.counts.given import stacked_shots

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
        """The blocks of all `parts`, in order, each still with its own circuit number."""
        rows = np.concatenate([np.diff(part.block_edges) for part in parts])
        return cls(
            np.concatenate([part.pattern for part in parts]),
            np.concatenate([part.multiplicity for part in parts]),
            np.concatenate([[0], np.cumsum(rows)]),
            np.concatenate([part.block_circuit for part in parts]),
            np.concatenate([part.block_ordered for part in parts]),
            max(part.n_circuits for part in parts),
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


def shots_by_circuit(source: BlockSource) -> Ints:
    shots = np.zeros(source.n_circuits, np.int64)
    np.add.at(shots, source.block_circuit, source.block_shots)
    return shots

"""Counts: rows of (pattern, multiplicity), in blocks that each belong to one circuit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from photonqrc.arrays import Bools, Ints, Patterns
from photonqrc.errors import InputError

MAX_COUNT = np.iinfo(np.int16).max


@dataclass(frozen=True, eq=False)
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
        running = np.concatenate([[0], np.cumsum(self.multiplicity)])
        return np.diff(running[self.block_edges])

    def batches(self) -> Iterator["Counts"]:
        yield self

    def kernel_arrays(self) -> tuple[Patterns, Ints, Ints]:
        """Pattern, multiplicity and edges in one memory layout, so that a kernel compiles once."""
        return (
            np.require(self.pattern, np.int16, "CW"),
            np.require(self.multiplicity, np.int64, "CW"),
            np.require(self.block_edges, np.int64, "CW"),
        )

    @classmethod
    def from_shots(cls, shots: ArrayLike) -> Self:
        """Counts from shots in time order, shaped (shot, mode) or (input, shot, mode)."""
        array = np.asarray(shots)
        pattern = array.astype(np.int16)
        if array.ndim not in (2, 3) or (pattern != array).any() or (pattern < 0).any():
            raise InputError("Shots must be whole numbers, as (shot, mode) or (input, shot, mode).")
        inputs, each, modes = pattern.shape if pattern.ndim == 3 else (1, *pattern.shape)
        return cls(
            pattern.reshape(-1, modes),
            np.ones(inputs * each, np.int64),
            np.arange(inputs + 1) * each,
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

"""Streaming the shots of some blocks of a run, each checked against its checksum."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from photonqrc.arrays import Bools, Floats, Ints
from photonqrc.counts.table import Counts
from photonqrc.errors import StoreError
from photonqrc.store.blocks import block_checksums
from photonqrc.store.chunks import Array, Cursor
from photonqrc.store.files import Folder

BATCH_BYTES = 2**25


@dataclass(frozen=True, eq=False)
class Selection:
    """A `BlockSource` over stored blocks. A slice of it is small, and can be sent to a worker."""

    folder: Folder
    pattern: Array
    multiplicity: Array
    n_circuits: int
    block_circuit: Ints
    block_shots: Ints
    block_ordered: Bools
    block_first_row: Ints
    block_rows: Ints
    block_crc32c: Ints
    block_pulses: Floats
    block_pulses_estimated: Bools

    @property
    def modes(self) -> int:
        return self.pattern.shape[1]

    def __getitem__(self, blocks: slice | Ints | Bools) -> Self:
        """Some of the blocks, whose circuits keep their numbers."""
        columns = {name: a[blocks] for name, a in vars(self).items() if name.startswith("block_")}
        return replace(self, **columns)

    def batches(self) -> Iterator[Counts]:
        """Whole blocks, as many at a time as fit in `BATCH_BYTES`, and at least one."""
        cursors = Cursor(self.folder, self.pattern), Cursor(self.folder, self.multiplicity)
        most_rows = BATCH_BYTES // (2 * self.modes + 8)
        edges = np.concatenate([[0], np.cumsum(self.block_rows)])
        start = 0
        while start < len(self.block_rows):
            fitting = int(np.searchsorted(edges, edges[start] + most_rows, "right")) - 1
            stop = max(start + 1, fitting)
            yield self[start:stop]._read(*cursors)
            start = stop

    def _read(self, patterns: Cursor, multiplicities: Cursor) -> Counts:
        edges = np.concatenate([[0], np.cumsum(self.block_rows)])
        pattern = np.empty((edges[-1], self.modes), np.int16)
        multiplicity = np.empty(edges[-1], np.int64)
        # Blocks that lie end to end on the disk are read as one.
        shifts = self.block_first_row - edges[:-1]
        seams = [0, *(np.flatnonzero(np.diff(shifts)) + 1).tolist(), len(shifts)]
        for first, end in pairwise(seams):
            rows, first_row = slice(edges[first], edges[end]), int(self.block_first_row[first])
            patterns.read_into(pattern[rows], first_row)
            multiplicities.read_into(multiplicity[rows], first_row)
        found = block_checksums(pattern, multiplicity, edges)
        if len(wrong := np.flatnonzero(found != self.block_crc32c)):
            first_row = int(self.block_first_row[wrong[0]])
            raise self._mismatch(first_row, first_row + int(self.block_rows[wrong[0]]) - 1)
        return Counts(
            pattern,
            multiplicity,
            edges,
            self.block_circuit,
            self.block_ordered,
            self.n_circuits,
            None if np.isnan(self.block_pulses).all() else self.block_pulses,
            bool(self.block_pulses_estimated.any()),
        )

    def _mismatch(self, first_row: int, last_row: int) -> StoreError:
        places = (
            " to ".join(dict.fromkeys(a.key(row // a.chunk_rows) for row in (first_row, last_row)))
            for a in (self.pattern, self.multiplicity)
        )
        return self.folder.damaged(
            f"rows {first_row} to {last_row} do not hold the shots that were stored. A chunk is "
            f"out of date or misplaced, among {' and '.join(places)}"
        )

"""Sums over shots of each feature's product of counts.

Only sets of modes that all saw light give a product above zero, so a pattern costs as much as the
features that it fires. Products and sums are floats, which hold 32,767 to any order in reach.
"""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from photonqrc.arrays import Floats, Ints, Patterns
from photonqrc.compiled import in_threads, kernel
from photonqrc.counts.features import count_features, feature_steps
from photonqrc.counts.pairs import matrices_pay, pair_sums
from photonqrc.counts.table import BlockSource, Counts
from photonqrc.counts.tally import tallied

ROWS_WORTH_ONE_THREAD = 5_000


@dataclass(frozen=True, eq=False)
class Sums:
    """Over (circuit, feature): Σx, Σx², and the number of shots with x > 0."""

    total: Floats
    squares: Floats
    events: Ints


@kernel
def expand(
    counts: Patterns | Floats, row: int, steps: Ints, index: Ints, product: Floats, growing: Ints
) -> int:
    """List the features that a row fires in `index` and `product`, from 1 up to the result.

    Entry 0 is the empty set. Each lit mode, from the last to the first, goes in front of every set
    so far that may still grow; `growing` holds the entries and sizes of those.
    """
    modes, order = steps.shape
    index[0], product[0], growing[0, 0], growing[0, 1] = -1, 1.0, 0, 0
    end = n_growing = 1
    for mode in range(modes - 1, -1, -1):
        count = counts[row, mode]
        if count == 0:
            continue
        for k in range(n_growing):
            entry, size = growing[k, 0], growing[k, 1]
            index[end] = index[entry] + steps[mode, size]
            product[end] = product[entry] * count
            if size + 1 < order:
                growing[n_growing, 0], growing[n_growing, 1] = end, size + 1
                n_growing += 1
            end += 1
    return end


def expansion_room(features: int) -> tuple[Ints, Floats, Ints]:
    """The working arrays of `expand`."""
    room = features + 1
    return np.empty(room, np.int64), np.empty(room), np.empty((room, 2), np.int64)


@kernel
def _add_blocks(
    pattern: Patterns,
    multiplicity: Ints,
    edges: Ints,
    block_circuit: Ints,
    blocks: Ints,
    steps: Ints,
    total: Floats,
    squares: Floats,
    events: Ints,
    index: Ints,
    product: Floats,
    growing: Ints,
) -> None:
    for block in blocks:
        circuit = block_circuit[block]
        for row in range(edges[block], edges[block + 1]):
            shots = multiplicity[row]
            for entry in range(1, expand(pattern, row, steps, index, product, growing)):
                feature, x = index[entry], product[entry]
                total[circuit, feature] += shots * x
                squares[circuit, feature] += shots * x * x
                events[circuit, feature] += shots


def _add_batch(batch: Counts, steps: Ints, sums: Sums) -> None:
    # All blocks of a circuit go to one thread, in order, so threads never change a sum.
    by_circuit = np.argsort(batch.block_circuit, kind="stable")
    starts = np.flatnonzero(np.diff(batch.block_circuit[by_circuit], prepend=-1, append=-1))
    arrays = (*batch.kernel_arrays(), np.array(batch.block_circuit, np.int64))

    def add(circuits: slice) -> None:
        blocks = by_circuit[starts[circuits.start] : starts[circuits.stop]]
        room = expansion_room(sums.total.shape[1])
        _add_blocks(*arrays, blocks, steps, sums.total, sums.squares, sums.events, *room)

    if len(batch.pattern):
        circuits = len(starts) - 1
        in_threads(add, circuits, 1 + circuits * ROWS_WORTH_ONE_THREAD // len(batch.pattern))


def histogram_sums(pattern: Patterns, multiplicity: Ints, rows: Ints, order: int) -> Floats:
    """Σx over (block, feature) for a few blocks of so many `rows` each, with the least set-up."""
    modes, blocks = pattern.shape[1], np.arange(len(rows))
    shape = len(rows), count_features(modes, order)
    total, edges = np.zeros(shape), np.array([0, *accumulate(rows.tolist())])
    squares, events = np.zeros(shape), np.zeros(shape, np.int64)
    steps, room = feature_steps(modes, order), expansion_room(shape[1])
    _add_blocks(pattern, multiplicity, edges, blocks, blocks, steps, total, squares, events, *room)
    return total


def feature_sums(source: BlockSource, order: int) -> Sums:
    shape = (source.n_circuits, count_features(source.modes, order))
    sums = Sums(np.zeros(shape), np.zeros(shape), np.zeros(shape, np.int64))
    steps = feature_steps(source.modes, order)
    for batch in tallied(source):
        if order != 2 or not matrices_pay(batch):
            _add_batch(batch, steps, sums)
            continue
        for circuit, (total, squares, events) in pair_sums(batch):
            sums.total[circuit] += total
            sums.squares[circuit] += squares
            sums.events[circuit] += events.astype(np.int64)
    return sums

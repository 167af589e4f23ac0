"""Merging repeated patterns, so that a common one is expanded into features once."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from photonqrc.arrays import Ints, Patterns
from photonqrc.compiled import in_threads, kernel
from photonqrc.counts.table import BlockSource, Counts

#: A 64-bit word holds four counts, and four words interleave into a key of four bits per mode.
COUNTS_PER_WORD = 4
MAX_KEYED_MODES = 16
ROWS_WORTH_TALLYING = 20_000
MAX_SLOT_BITS = 18
STRETCH = 512

Words = NDArray[np.uint64]
Rows = NDArray[np.uint32]

_ABOVE_FOUR_BITS = np.uint64(0xFFF0_FFF0_FFF0_FFF0)
FIBONACCI = np.uint64(0x9E3779B97F4A7C15)
_NO_KEY = np.uint64(2**64 - 1)
_4, _8, _12 = np.uint64(4), np.uint64(8), np.uint64(12)


def tallied(source: BlockSource) -> Iterator[Counts]:
    """The tally of each batch. A screened source may have them already."""
    return iter(source.tallied()) if hasattr(source, "tallied") else map(tally, source.batches())


def tally(counts: Counts) -> Counts:
    """The same shots in fewer rows, where that pays. A pattern may still have several rows."""
    rows, blocks = len(counts.pattern), len(counts.block_circuit)
    if not ROWS_WORTH_TALLYING <= rows < 2**32 or counts.modes > MAX_KEYED_MODES:
        return counts
    if not counts.block_ordered.all():
        return counts
    words, edges = as_words(counts.pattern), np.array(counts.block_edges, np.int64)
    slot_bits = min(MAX_SLOT_BITS, counts.modes + 9)

    def merge(some: slice) -> tuple[Rows, Rows]:
        own_edges = edges[some.start : some.stop + 1]
        room = 1 + int(own_edges[-1] - own_edges[0])
        first_row, times = np.empty(room, np.uint32), np.empty(room, np.uint32)
        slots = np.zeros((1 << slot_bits, 2), np.uint64)
        shift, stretch = np.uint64(64 - slot_bits), np.empty(STRETCH, np.uint64)
        end = _merge(words, own_edges, slots, shift, stretch, first_row, times)
        return first_row[1:end], times[1:end]

    parts = in_threads(merge, blocks, 1 + blocks * ROWS_WORTH_TALLYING // rows)
    first_row, times = (
        np.concatenate(column, dtype=np.int64) for column in zip(*parts, strict=True)
    )
    return replace(
        counts,
        pattern=counts.pattern.take(first_row, axis=0),
        multiplicity=times,
        block_edges=np.searchsorted(first_row, edges),
        block_ordered=np.zeros(blocks, bool),
    )


def as_words(pattern: Patterns) -> Words:
    """(row, m): the counts of modes m to m + 3 as one word. The words overlap in memory."""
    rows, modes = pattern.shape
    if modes < COUNTS_PER_WORD:
        padded = np.zeros((rows, COUNTS_PER_WORD), np.int16)
        for mode in range(modes):
            padded[:, mode] = pattern[:, mode]
        pattern = padded
    pattern = np.require(pattern, np.int16, ["C", "W"])
    shape = (rows, pattern.shape[1] - COUNTS_PER_WORD + 1)
    return np.ndarray(shape, np.uint64, pattern, strides=pattern.strides)


@kernel
def _merge(
    words: Words,
    edges: Ints,
    slots: Words,
    shift: np.uint64,
    stretch: Words,
    first_row: Rows,
    times: Rows,
) -> int:
    """Fill entries 1 up to the result with a row and how often its block repeats it.

    A slot remembers the (key, entry) that last hashed to it. A pattern that was pushed out, or
    that has no key, gets a new entry. `stretch` holds a few rows' keys, and then their entries.
    """
    end = 1
    for block in range(len(edges) - 1):
        block_start, stop = np.uint64(end), edges[block + 1]
        for start in range(edges[block], stop, STRETCH):
            size = STRETCH if start + STRETCH < stop else stop - start
            _keys(words, start, size, stretch)
            for k in range(size):
                key = stretch[k]
                slot = key * FIBONACCI >> shift
                stretch[k] = slots[slot, 1]
                if slots[slot, 0] != key or stretch[k] < block_start:
                    if key != _NO_KEY:
                        slots[slot, 0], slots[slot, 1] = key, end
                    stretch[k], first_row[end], times[end] = end, start + k, 0
                    end += 1
            _count(stretch, size, times)
    return end


@kernel
def _keys(words: Words, start: int, size: int, keys: Words) -> None:
    last = words.shape[1] - 1
    second, third = 4 if last > 4 else last, 8 if last > 8 else last
    for k in range(size):
        # An unsigned index spares Numba its check for a negative one.
        row = np.uint64(start + k)
        a, b, c, d = words[row, 0], words[row, second], words[row, third], words[row, last]
        too_bright = (a | b | c | d) & _ABOVE_FOUR_BITS
        keys[k] = _NO_KEY if too_bright else a | b << _4 | c << _8 | d << _12


@kernel
def _count(entries: Words, size: int, times: Rows) -> None:
    """In fours, because a load may have to wait for the address of every earlier store."""
    for k in range(size >> 2):
        a, b, c, d = entries[4 * k], entries[4 * k + 1], entries[4 * k + 2], entries[4 * k + 3]
        times[a] += 1
        times[b] += 1
        times[c] += 1
        times[d] += 1
    for k in range(size & ~3, size):
        times[entries[k]] += 1

"""Counting the shots of whole patterns, in a hash table of bounded size."""

import numpy as np

from photonqrc.arrays import Ints, Patterns
from photonqrc.compiled import in_threads, kernel
from photonqrc.counts.patterns import in_pattern_order
from photonqrc.counts.table import BlockSource, Counts
from photonqrc.counts.tally import tallied

#: The most that the search for common patterns holds. Rarer patterns make room for new ones.
TABLE_BYTES = 2**26
FIRST_ROOM = 2**12
ROWS_WORTH_ONE_THREAD = 50_000

_FIBONACCI = np.uint64(0x9E3779B97F4A7C15)
_32 = np.uint64(32)


def pattern_events(source: BlockSource, patterns: Patterns) -> Ints:
    """(circuit, pattern): the number of shots that gave each of these distinct patterns."""
    known = np.array(patterns, np.int16, order="C")
    slots = _slots_of(known, len(known))
    events = np.zeros((source.n_circuits, len(known)), np.int64)
    for batch in tallied(source):
        circuits = np.array(batch.block_circuit, np.int64)
        entries = _entries_of(batch, known, slots)
        _add_events(entries, *batch.kernel_arrays()[1:], circuits, events)
    return events


def commonest_patterns(source: BlockSource, most: int) -> tuple[Patterns, Ints]:
    """Up to `most` patterns and their shots over all circuits, from the commonest down.

    A full table takes the median count off every entry, and drops those that reach 0 (Misra and
    Gries). So it keeps every pattern with over 2 / room of the shots, and then counts them again.
    """
    largest = max(2 * most, TABLE_BYTES // (2 * source.modes + 40))
    known, shots = np.empty((FIRST_ROOM, source.modes), np.int16), np.zeros(FIRST_ROOM, np.int64)
    slots, size, is_exact = _slots_of(known, 0), 0, True
    for batch in tallied(source):
        pattern, multiplicity, _ = batch.kernel_arrays()
        row = 0
        while row < len(pattern):
            if size == len(known):
                cut = int(np.median(shots)) if size >= largest else 0
                kept, room = np.flatnonzero(shots > cut), min(4 * size, max(size, largest))
                size, is_exact = len(kept), is_exact and not cut
                known = np.pad(known[kept], ((0, room - size), (0, 0)))
                shots = np.pad(shots[kept] - cut, (0, room - size))
                slots = _slots_of(known, size)
            row, size = _add_rows(pattern, multiplicity, row, known, shots, size, slots)
    known, shots = known[:size], shots[:size]
    if not is_exact:
        slots, shots = _slots_of(known, size), np.zeros(size + 1, np.int64)
        for batch in tallied(source):
            np.add.at(shots, _entries_of(batch, known, slots), batch.multiplicity)
        shots = shots[:size]
    if size > most:
        contenders = shots >= np.partition(shots, -most)[-most]
        known, shots = known[contenders], shots[contenders]
    ties = in_pattern_order(known)
    ranked = ties[np.argsort(-shots[ties], kind="stable")[:most]]
    return known[ranked], shots[ranked]


def _slots_of(known: Patterns, size: int) -> Ints:
    """The index of the first `size` patterns, at most half full once all of `known` are in it."""
    slots = np.full(1 << (2 * len(known)).bit_length(), -1, np.int64)
    _index(known, size, slots)
    return slots


def _entries_of(batch: Counts, known: Patterns, slots: Ints) -> Ints:
    """(row,): each row's place in `known`, or −1."""
    pattern = batch.kernel_arrays()[0]
    entries = np.empty(len(pattern), np.int64)
    in_threads(
        lambda rows: _look_up(pattern[rows], known, slots, entries[rows]),
        len(pattern),
        ROWS_WORTH_ONE_THREAD,
    )
    return entries


@kernel
def _slot(pattern: Patterns, row: int, known: Patterns, slots: Ints) -> int:
    """The slot that holds this row's pattern, or else the free one where it belongs."""
    modes, last = pattern.shape[1], len(slots) - 1
    key = np.uint64(0)
    for mode in range(modes):
        key = (key + np.uint64(pattern[row, mode])) * _FIBONACCI
    slot = np.int64((key ^ key >> _32) * _FIBONACCI >> _32) & last
    while slots[slot] >= 0:
        entry, differs = slots[slot], 0
        for mode in range(modes):
            differs |= known[entry, mode] ^ pattern[row, mode]
        if not differs:
            break
        slot = (slot + 1) & last
    return slot  # type: ignore[return-value]


@kernel
def _index(known: Patterns, size: int, slots: Ints) -> None:
    for entry in range(size):
        slots[_slot(known, entry, known, slots)] = entry


@kernel
def _look_up(pattern: Patterns, known: Patterns, slots: Ints, entries: Ints) -> None:
    for row in range(len(pattern)):
        entries[row] = slots[_slot(pattern, row, known, slots)]


@kernel
def _add_events(
    entries: Ints, multiplicity: Ints, edges: Ints, block_circuit: Ints, events: Ints
) -> None:
    for block in range(len(block_circuit)):
        own = events[block_circuit[block]]
        for row in range(edges[block], edges[block + 1]):
            if entries[row] >= 0:
                own[entries[row]] += multiplicity[row]


@kernel
def _add_rows(
    pattern: Patterns,
    multiplicity: Ints,
    row: int,
    known: Patterns,
    shots: Ints,
    size: int,
    slots: Ints,
) -> tuple[int, int]:
    """From `row` on, until the rows or the room run out. Gives the next row, and the new size."""
    while row < len(pattern) and size < len(known):
        slot = _slot(pattern, row, known, slots)
        if slots[slot] < 0:
            for mode in range(pattern.shape[1]):
                known[size, mode] = pattern[row, mode]
            slots[slot] = size
            size += 1
        shots[slots[slot]] += multiplicity[row]
        row += 1
    return row, size

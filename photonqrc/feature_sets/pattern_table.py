"""Counting the shots of whole patterns, in a hash table of bounded size."""

import numpy as np

from photonqrc.arrays import Floats, Ints, Patterns
from photonqrc.compiled import in_threads, kernel
from photonqrc.counts.patterns import in_pattern_order
from photonqrc.counts.table import BlockSource, Counts
from photonqrc.counts.tally import COUNTS_PER_WORD, FIBONACCI, STRETCH, Words, as_words, tallied

#: The search for common patterns holds this many, or this many bytes, or twice those asked for.
ROOM, ROOM_BYTES = 2**17, 2**26
FIRST_ROOM = 2**11
ROWS_WORTH_ONE_THREAD = 50_000

_32, _LOW, _ONE = np.uint64(32), np.uint64(2**32 - 1), np.uint64(1)


class PatternTable:
    """Numbers distinct patterns in the order in which they are added."""

    def __init__(self, patterns: Patterns, room: int) -> None:
        self._modes, self.size, self.room = patterns.shape[1], 0, room
        self._known = np.zeros((room, max(self._modes, COUNTS_PER_WORD)), np.int16)
        self._slots = np.zeros(1 << (3 * room).bit_length(), np.uint64)
        self.add(patterns)

    @property
    def patterns(self) -> Patterns:
        return self._known[: self.size, : self._modes]

    def add(self, patterns: Patterns) -> Ints:
        """The number of each row, up to the first one that finds no room."""
        entries = np.empty(len(patterns), np.int64)
        words = as_words(patterns), as_words(self._known)
        rows, self.size = _number(*words, self._slots, self.size, True, entries)
        return entries[:rows]

    def find(self, patterns: Patterns) -> Ints:
        """The number of each row, or −1."""
        entries, known = np.empty(len(patterns), np.int64), as_words(self._known)

        def look_up(rows: slice) -> None:
            _number(as_words(patterns[rows]), known, self._slots, self.size, False, entries[rows])

        in_threads(look_up, len(patterns), ROWS_WORTH_ONE_THREAD)
        return entries


def pattern_events(source: BlockSource, patterns: Patterns) -> Floats:
    """(circuit, pattern): the shots that gave each distinct pattern, ready to divide in place."""
    table = PatternTable(patterns, len(patterns))
    events = np.zeros((source.n_circuits, len(patterns)))
    for batch in tallied(source):
        circuits = np.array(batch.block_circuit, np.int64)
        _add_events(table.find(batch.pattern), *batch.kernel_arrays()[1:], circuits, events)
    return events


def commonest_patterns(source: BlockSource, most: int) -> tuple[Patterns, Ints]:
    """Up to `most` patterns and their shots over all circuits, from the commonest down.

    A full table drops its rarer half (Misra and Gries), so it keeps every pattern with over
    2 / room of the shots. One that came in after that may have `missed` some of its shots. If it
    could be among the commonest, they are all counted again.
    """
    largest = max(2 * most, min(ROOM, ROOM_BYTES // (2 * source.modes)))
    table = PatternTable(np.empty((0, source.modes), np.int16), FIRST_ROOM)
    shots, missed = np.zeros((2, table.room), np.int64)
    for batch in tallied(source):
        done = _add_rows(table, shots, batch, 0)
        while done < len(batch.pattern):
            cut = int(np.median(shots + missed)) if table.room >= largest else 0
            kept = np.flatnonzero(shots + missed > cut)
            room = min(8 * table.room, max(table.room, largest))
            table, free = PatternTable(table.patterns[kept], room), (0, room - len(kept))
            shots, missed = (
                np.pad(shots[kept], free),
                np.pad(missed[kept], free, constant_values=cut),
            )
            done = _add_rows(table, shots, batch, done)
    least = np.partition(shots, -most)[-most] if table.size > most else 0
    contenders = np.flatnonzero((shots + missed)[: table.size] >= least)
    patterns, shots = table.patterns[contenders], shots[contenders]
    if missed[contenders].any():
        table, shots = PatternTable(patterns, len(patterns)), np.zeros(len(patterns) + 1, np.int64)
        for batch in tallied(source):
            np.add.at(shots, table.find(batch.pattern), batch.multiplicity)
        least = np.partition(shots[:-1], -most)[-most] if len(patterns) > most else 0
        contenders = np.flatnonzero(shots[:-1] >= least)
        patterns, shots = patterns[contenders], shots[contenders]
    ties = in_pattern_order(patterns)
    ranked = ties[np.argsort(-shots[ties], kind="stable")[:most]]
    return patterns[ranked], shots[ranked]


def _add_rows(table: PatternTable, shots: Ints, batch: Counts, first: int) -> int:
    """From row `first` on, while there is room. Gives the next row."""
    entries = table.add(batch.pattern[first:])
    np.add.at(shots, entries, batch.multiplicity[first : first + len(entries)])
    return first + len(entries)


@kernel
def _hash(words: Words, start: int, keys: Words) -> None:
    """Of some rows ahead, apart from the search, whose branches would hold this work up."""
    size = min(STRETCH, len(words) - start)
    keys[:] = 0
    for word in range(0, words.shape[1] + COUNTS_PER_WORD - 1, COUNTS_PER_WORD):
        column = words[start : start + size, min(word, words.shape[1] - 1)]
        for k in range(size):
            key = keys[k] + column[k]
            keys[k] = (key ^ key >> _32) * FIBONACCI


@kernel
def _number(
    words: Words, known: Words, slots: Words, size: int, adds: bool, entries: Ints
) -> tuple[int, int]:
    """Give each row its entry in `known`. Returns the number of rows done, and the new size.

    A slot is 0, or holds half of a pattern's hash above 1 + its entry. Counts are always compared,
    so two patterns of one hash stay apart. Unsigned indices spare Numba a check for their sign.
    """
    last, mask = np.uint64(words.shape[1] - 1), np.uint64(len(slots) - 1)
    step, keys = np.uint64(COUNTS_PER_WORD), np.empty(STRETCH, np.uint64)
    for row in range(len(words)):
        if not row % STRETCH:
            _hash(words, row, keys)
        key = keys[row % STRETCH]
        slot, found = key >> _32 & mask, -1
        while slots[slot]:
            if slots[slot] >> _32 == key >> _32:
                entry, at = (slots[slot] & _LOW) - _ONE, np.uint64(0)
                differs = known[entry, last] ^ words[row, last]
                while at < last:
                    differs, at = differs | known[entry, at] ^ words[row, at], at + step
                if not differs:
                    found = int(np.int64(entry))
                    break
            slot = slot + _ONE & mask
        if found < 0 and adds:
            if size == len(known):
                return row, size
            for word in range(0, words.shape[1], COUNTS_PER_WORD):
                known[size, word] = words[row, word]
            known[size, last], found, size = words[row, last], size, size + 1
            slots[slot] = key & ~_LOW | np.uint64(size)
        entries[row] = found
    return len(words), size


@kernel
def _add_events(
    entries: Ints, multiplicity: Ints, edges: Ints, block_circuit: Ints, events: Floats
) -> None:
    for block in range(len(block_circuit)):
        own = events[block_circuit[block]]
        for row in range(edges[block], edges[block + 1]):
            if entries[row] >= 0:
                own[entries[row]] += multiplicity[row]

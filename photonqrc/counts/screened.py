"""A source of counts without the shots and detectors that are left out. Analyses read one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, cast

import numpy as np

from photonqrc.arrays import Bools, Ints, Patterns
from photonqrc.counts.impossible import LEAST_JUDGED, NO_LIMIT, impossible_levels
from photonqrc.counts.post_selection import Total
from photonqrc.counts.set_aside import MAX_LISTED, ImpossibleShot, SetAside
from photonqrc.counts.survey import AT, FAR_ABOVE, JUST_ABOVE, Survey, survey
from photonqrc.counts.table import MAX_COUNT, BlockSource, Counts, places_of
from photonqrc.counts.tally import tally

#: Light, and not a glitch, passes a ceiling in more than this share of the shots that reach it.
STRAY_SHARE = 1e-3
STRAY_SHOTS = 10


class ScreenedSource(BlockSource, Protocol):
    """`Screened`, or a source that draws from one and passes its account on."""

    @property
    def set_aside(self) -> SetAside: ...


@dataclass(frozen=True, eq=False)
class Screened:
    """A `BlockSource` of some blocks and modes of `source`, less some of their shots.

    In turn: `blind` modes are set to 0, the shots that reach a limit or miss one of the `totals`
    go, and the `columns` are taken.
    """

    source: BlockSource
    #: (block,): each block's number in `source`.
    blocks: Ints
    n_circuits: int
    block_circuit: Ints
    block_shots: Ints
    #: (block,): the row of `limits` that holds for the block, or −1.
    block_limits: Ints
    #: (row, mode + 1): the least impossible count of each mode, and then of their total.
    limits: Ints
    #: Of the whole source, whichever blocks are picked.
    set_aside: SetAside
    #: (block,): each block's number in `tallies`.
    block_tally: Ints
    #: (block,): the shots before post-selection.
    block_offered: Ints
    #: The blocks that the survey read, tallied, where it kept them.
    tallies: tuple[Counts, ...] | None = None
    blind: tuple[int, ...] = ()
    totals: tuple[Total, ...] = ()
    #: None for all modes.
    columns: tuple[int, ...] | None = None

    @property
    def modes(self) -> int:
        return self.source.modes if self.columns is None else len(self.columns)

    @property
    def block_ordered(self) -> Bools:
        """Of a source that says so, as `Counts` and stored runs do."""
        return cast(Counts, self.source).block_ordered[self.blocks]

    def __getitem__(self, blocks: slice | Ints | Bools) -> Self:
        """Some of the blocks, whose circuits keep their numbers."""
        columns = {name: a[blocks] for name, a in vars(self).items() if name.startswith("block")}
        return replace(self, **columns)

    def select(self, circuits: Iterable[int]) -> Self:
        """The blocks of these circuits, each renumbered by its place among them."""
        place = places_of(circuits, self.n_circuits)
        renumbered = place[self.block_circuit]
        whole = replace(self, block_circuit=renumbered, n_circuits=int((place >= 0).sum()))
        return whole[renumbered >= 0]

    def batches(self) -> Iterator[Counts]:
        return self._filtered(self._unfiltered())

    def tallied(self) -> Iterator[Counts]:
        """The batches for a reader that needs no time order."""
        if self.tallies is None or (np.diff(self.block_tally) < 0).any():
            return map(tally, self.batches())
        return self._filtered(_picked(self.tallies, self.block_tally))

    def count_shots(self) -> Ints:
        """(block,): the shots that each gives, by reading them."""
        return np.concatenate([np.zeros(0, np.int64), *(b.block_shots for b in self.tallied())])

    def __getstate__(self) -> dict[str, Any]:
        """A worker gets only its own blocks, and reads their shots itself."""
        own = {"tallies": None, "set_aside": SetAside()}
        if not hasattr(self.source, "__getitem__"):
            return vars(self) | own
        blocks = np.arange(len(self.blocks))
        return vars(self) | own | {"source": self.source[self.blocks], "blocks": blocks}

    def _unfiltered(self) -> Iterator[Counts]:
        # A stored run can pick its blocks, so that only those are read.
        if hasattr(self.source, "__getitem__"):
            own: BlockSource = self.source[self.blocks]
            return map(self._blinded, own.batches())
        return map(self._blinded, _picked(self.source.batches(), self.blocks))

    def _blinded(self, batch: Counts) -> Counts:
        if not self.blind:
            return batch
        pattern = batch.pattern.copy()
        pattern[:, self.blind] = 0
        return replace(batch, pattern=pattern)

    def _with_limits(
        self, batches: Iterable[Counts]
    ) -> Iterator[tuple[slice, Counts, Bools | None]]:
        """Each batch with its blocks and, if any has limits, which of its rows reach them."""
        done = 0
        for batch in batches:
            own = slice(done, done + len(batch.block_circuit))
            done, limits = own.stop, self.block_limits[own]
            bad = np.zeros(len(batch.pattern), bool) if (limits >= 0).any() else None
            for block in np.flatnonzero(limits >= 0):
                assert bad is not None
                rows, limit = (
                    slice(*batch.block_edges[block : block + 2]),
                    self.limits[limits[block]],
                )
                pattern = batch.pattern[rows]
                bad[rows] = (pattern >= limit[:-1]).any(axis=1) | (pattern.sum(axis=1) >= limit[-1])
            yield own, batch, bad

    def _filtered(self, batches: Iterable[Counts]) -> Iterator[Counts]:
        for own, batch, bad in self._with_limits(batches):
            for total in self.totals:
                bad = total.missed(batch.pattern) | (False if bad is None else bad)
            if bad is not None:
                batch = batch.with_rows(np.flatnonzero(~bad))
            if self.columns is not None:
                batch = replace(batch, pattern=batch.pattern.take(self.columns, axis=1))
            yield replace(batch, block_circuit=self.block_circuit[own], n_circuits=self.n_circuits)


def _picked(batches: Iterable[Counts], blocks: Ints) -> Iterator[Counts]:
    """These blocks of the batches. They may be out of order only within a batch."""
    done = 0
    for batch in batches:
        size = len(batch.block_circuit)
        own = blocks[(blocks >= done) & (blocks < done + size)] - done
        done += size
        if len(own):
            yield batch if np.array_equal(own, np.arange(size)) else batch.with_blocks(own)


def trusted(source: BlockSource) -> Screened:
    """All shots of `source`, with no screening: for those that our own simulator drew."""
    blocks = np.arange(len(source.block_circuit))
    no_limits = np.full_like(blocks, -1), np.zeros((0, source.modes + 1), np.int64)
    columns = source.block_circuit, source.block_shots
    return Screened(
        source,
        blocks,
        source.n_circuits,
        *columns,
        *no_limits,
        SetAside(),
        blocks,
        source.block_shots,
    )


def screened(source: BlockSource) -> ScreenedSource:
    """`source` if it has been screened. Else screen it, and warn of what is set aside."""
    if hasattr(source, "set_aside"):
        return cast(ScreenedSource, source)
    result = screen(source)
    result.set_aside.announce()
    return result


def ceilings(modes: int, ceiling: Sequence[int] | None) -> Patterns:
    return np.full(modes, MAX_COUNT if ceiling is None else ceiling, np.int16)


def screen(source: BlockSource, ceiling: Sequence[int] | None = None) -> Screened:
    """Set aside the shots above the detectors' `ceiling`, or impossible beside the other shots."""
    return without_impossible(trusted(source), ceiling)


def without_impossible(
    source: Screened, ceiling: Sequence[int] | None, found: Survey | None = None, fewest: int = 0
) -> Screened:
    """`screen` for picked blocks, which have no limits, totals or columns yet.

    `found` is the survey of `source`, if that was made elsewhere. `fewest` is the total that
    the device post-selected on, which makes counts up to it far commoner than their mean suggests.
    """
    highest = ceilings(source.modes, ceiling)
    found = found or survey(source, highest)
    whole = replace(source, tallies=found.tallies, block_tally=np.arange(len(source.blocks)))
    shots = sum(source.block_shots.tolist())
    above = found.at_ceiling[:, JUST_ABOVE] + found.at_ceiling[:, FAR_ABOVE]
    levels = impossible_levels(found.suspects, found.small_sums, shots - int(above.sum()))
    levels = levels.where(levels.value >= fewest + LEAST_JUDGED)
    if not len(levels.value) and not above.any():
        return whole

    circuits = np.union1d(levels.circuit, np.flatnonzero(above))
    row = places_of(circuits, source.n_circuits)
    limits = np.tile(np.append(highest.astype(np.int64) + 1, NO_LIMIT), (len(circuits), 1))
    np.minimum.at(limits, (row[levels.circuit], levels.mode), levels.value)
    whole = replace(whole, block_limits=row[source.block_circuit], limits=limits)
    lost, listed = _find_shots(whole, highest)
    total = sum(lost.tolist())
    account = SetAside(total, listed, _refusal(found.at_ceiling, shots, total, listed, highest))
    kept = source.block_shots - lost
    return replace(whole, block_shots=kept, block_offered=kept, set_aside=account)


def _find_shots(whole: Screened, ceiling: Patterns) -> tuple[Ints, tuple[ImpossibleShot, ...]]:
    """The shots that each block loses, and the first of them. Only suspect inputs are read."""
    places = np.flatnonzero(whole.block_limits >= 0)
    suspect = whole[places]
    lost, earlier = np.zeros(len(whole.blocks), np.int64), np.zeros(whole.n_circuits, np.int64)
    listed: list[ImpossibleShot] = []
    for own, batch, bad in suspect._with_limits(suspect._unfiltered()):
        assert bad is not None
        for k, block in enumerate(places[own].tolist()):
            first, end = batch.block_edges[k : k + 2]
            rows, circuit = first + np.flatnonzero(bad[first:end]), int(whole.block_circuit[block])
            lost[block] = batch.multiplicity[rows].sum()
            for row in rows[: MAX_LISTED - len(listed)]:
                shot = int(earlier[circuit] + row - first) if batch.block_ordered[k] else None
                what = _worst(batch.pattern[row], whole.limits[whole.block_limits[block]], ceiling)
                stored, shots = int(whole.blocks[block]), int(batch.multiplicity[row])
                listed.append(ImpossibleShot(circuit, stored, shot, shots, *what))
            earlier[circuit] += whole.block_shots[block]
    return lost, tuple(listed)


def _worst(pattern: Patterns, limits: Ints, ceiling: Patterns) -> tuple[int, int, str]:
    """The mode, value and reason that a shot is named by."""
    above, beyond = pattern > ceiling, pattern >= limits[:-1]
    mode = int(np.argmax(pattern * (above if above.any() else beyond if beyond.any() else 1)))
    reason = "far beyond the other shots"
    if above.any():
        reason = f"but its detector stops at {ceiling[mode]}"
    elif (total := pattern.sum()) > pattern[mode]:
        reason = f"of {total} in all, {reason}"
    return mode, int(pattern[mode]), reason


def _refusal(
    at_ceiling: Ints, shots: int, lost: int, listed: Sequence[ImpossibleShot], ceiling: Patterns
) -> str | None:
    at, just_above, far_above = (
        sum(at_ceiling[:, k].tolist()) for k in (AT, JUST_ABOVE, FAR_ABOVE)
    )
    stray = min(STRAY_SHOTS, 1 + at // STRAY_SHOTS) + STRAY_SHARE * at
    as_stored = "To use them as they are, give screen=False to open_run or estimate."
    if just_above > stray or 2 * (just_above + far_above) > shots:
        first = next((row for row in listed if row.value > ceiling[row.mode]), listed[0])
        return (
            f"{just_above + far_above:,} of {shots:,} shots count more than the device's detectors "
            f"report ({first}). That is too many for glitches, so the profile is wrong. Correct "
            f"kind or saturation in its [detectors], and import the shots with it. {as_stored}"
        )
    if lost == shots:
        return (
            f"Every shot is impossible ({listed[0]}). If that counter is stuck, import the shots "
            f"without its column, or drop it with `exclude --mode`. {as_stored}"
        )
    return None

"""Judging a run's blocks one by one: which have a fault, and where a fault begins and ends."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from photonqrc.acquisition.health.dimming import pairs_vanished
from photonqrc.acquisition.health.faults import PLAIN, Doubt, Fault
from photonqrc.acquisition.health.latches import latched_high, without_dark_counts, without_light
from photonqrc.acquisition.health.leaps import Leaps
from photonqrc.acquisition.health.opening import is_above_the_model, opening_doubt
from photonqrc.acquisition.health.readings import Expectation, Reading
from photonqrc.acquisition.health.steps import is_partly_bad, step_inside
from photonqrc.acquisition.health.yields import yield_fault

#: A fault is traced back over at most this many blocks.
BLOCKS_KEPT = 200
#: A run is held against its model alone for this many blocks.
OPENING_BLOCKS = 100
#: A doubt that this many blocks have not settled no longer slows the run.
DOUBTFUL_BLOCKS = 12
#: A fault has passed once this many blocks in a row speak against it. Some circuits hide it.
RECOVERED_BLOCKS = 5


@dataclass(eq=False)
class Episode:
    """A fault, and the blocks that have it."""

    fault: Fault
    readings: list[Reading]
    #: Whether later blocks are taken to have it, until they show that they do not.
    is_open: bool
    #: Whether it was there in the run's first good block.
    from_start: bool = False
    #: The last blocks, as long as they speak for a recovery, and the evidence of each.
    recovering: list[tuple[Reading, float]] = field(default_factory=list)


class Monitor:
    def __init__(self, expectation: Expectation, earlier: Iterable[Reading], whole: bool) -> None:
        """`earlier` are the run's last good blocks, and `whole` says that it has no others."""
        self._expectation = expectation
        self._whole = whole
        self.episodes: list[Episode] = []
        self._is_doubtful = False
        # A driver may list a histogram's shots pattern by pattern, and then all blocks have steps.
        self._steady_blocks = 0
        self._has_time_order = True
        self._begin(earlier)
        for reading in self._good:
            self._step(reading)

    @property
    def is_suspicious(self) -> bool:
        return self._is_doubtful or self._leaps.is_suspicious

    def add(self, reading: Reading) -> None:
        if self.episodes and self.episodes[-1].is_open:
            self._follow(self.episodes[-1], reading)
            return
        self._good.append(reading)
        self._whole &= len(self._good) <= OPENING_BLOCKS
        self._leaps.add(reading, self._age)
        self._age += 1
        readings = self._in_order()
        fault = (
            self._leap_or_latch(readings)
            or without_dark_counts(readings, self._expectation)
            or yield_fault(readings, self._expectation, self._whole)
            or self._settled_doubt(readings)
            or self._step(reading)
        )
        if fault is not None:
            self._open(fault)

    def conclude(self) -> None:
        """Decide on the last blocks, since none will follow."""
        if self.episodes and self.episodes[-1].is_open:
            return
        if (fault := self._leaps.fault(self._in_order(), is_last=True)) is not None:
            self._open(fault)

    def _in_order(self) -> list[Reading]:
        """Jobs run in the order that they were sent, but need not be collected in it."""
        return sorted(self._good, key=lambda reading: reading.sent)

    def _begin(self, good: Iterable[Reading]) -> None:
        """Learn the chip from blocks that are accepted. What changed among them is no fault."""
        self._good: deque[Reading] = deque(maxlen=BLOCKS_KEPT)
        self._leaps, self._age = Leaps(self._expectation), 0
        for age, reading in enumerate(good):
            self._good.append(reading)
            self._leaps.add(reading, age)
            self._leaps.accept_changes()

    def _leap_or_latch(self, readings: list[Reading]) -> Fault | None:
        latch = latched_high(readings, self._expectation)
        leap = self._leaps.fault(readings, is_last=latch is not None)
        if latch is None or leap is None:
            return latch or leap
        # Far too much light keeps its brightest detectors firing, and they are not at fault.
        named = latch if leap.modes else leap
        assert leap.evidence is not None
        early = (reading for reading in leap.readings if leap.evidence(reading) > 1)
        first = min(map(readings.index, [latch.readings[0], *early]))
        return replace(named, readings=readings[first:])

    def _settled_doubt(self, readings: list[Reading]) -> Fault | None:
        doubts = [*self._doubts_of(readings), pairs_vanished(readings, self._expectation)]
        self._is_doubtful = any(d and len(d.fault.readings) < DOUBTFUL_BLOCKS for d in doubts)
        return next((each.fault for each in doubts if each and each.is_sure), None)

    def _doubts_of(self, readings: list[Reading]) -> tuple[Doubt | None, Doubt | None]:
        opening = opening_doubt(readings, self._expectation) if self._whole else None
        return opening, without_light(readings, self._expectation)

    def _may_have_ended_a_fault(self, rise: Fault, before: list[Reading]) -> bool:
        if not (self._whole and before):
            return False
        opening, silence = self._doubts_of(before)
        if silence and len(silence.fault.readings) == len(before) and rise.modes:
            return set(rise.modes) <= set(silence.fault.modes)
        return bool(opening) and not is_above_the_model(rise.readings, self._expectation)

    def _step(self, reading: Reading) -> Fault | None:
        if (fault := step_inside(reading, self._expectation)) is None:
            self._steady_blocks += 1
        elif self._steady_blocks < 2:
            self._has_time_order = False
        return fault if self._has_time_order else None

    def _open(self, fault: Fault) -> None:
        bad = list(fault.readings)
        good = [reading for reading in self._in_order() if reading not in bad]
        # A circuit with no light cannot show that the fault had not begun.
        while fault.evidence and good and not good[-1].is_lit and self._expectation.typical:
            bad.insert(0, good.pop())
        if fault.evidence and good and self._straddles(good[-1], fault):
            bad.insert(0, good.pop())
        if fault.is_rise and self._may_have_ended_a_fault(fault, good):
            # The rise may have ended a fault, so neither side of it can be trusted.
            figures = f"{fault.figures}; the fault may instead be the low counts before"
            fault, bad, good = replace(fault, figures=figures), good + bad, []
        from_start = self._whole and not good and not fault.is_rise
        self.episodes.append(Episode(fault, bad, fault.evidence is not None, from_start))
        self._is_doubtful = False
        self._begin(good)

    def _follow(self, episode: Episode, reading: Reading) -> None:
        assert episode.fault.evidence is not None
        episode.readings.append(reading)
        tail = episode.recovering
        tail.append((reading, max(episode.fault.evidence(reading), -PLAIN)))
        total = sum(evidence for _, evidence in tail)
        # The first good block must be plainly so, and wholly.
        is_good = tail[0][1] <= -PLAIN / 3 and not self._straddles(tail[0][0], episode.fault)
        if total >= 0 or tail[-1][1] > PLAIN / 3 or not is_good:
            tail.clear()
        elif total < -1.5 * PLAIN and len(tail) >= RECOVERED_BLOCKS:
            del episode.readings[-len(tail) :]
            episode.is_open = False
            for recovered, _ in tail:
                self.add(recovered)

    def _straddles(self, reading: Reading, fault: Fault) -> bool:
        return self._has_time_order and is_partly_bad(reading, fault, self._expectation)

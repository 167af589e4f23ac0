"""The watch on a run: it reads each job before it is stored, and excludes the faulty blocks."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import numpy as np

from photonqrc.acquisition.health.faults import RunStopped, detectors, job_of
from photonqrc.acquisition.health.monitor import Episode, Monitor
from photonqrc.acquisition.health.readings import Expectation, Reading
from photonqrc.arrays import Ints
from photonqrc.counts.table import Counts, shots_by_circuit
from photonqrc.spec.remarks import Exclusion, as_ranges
from photonqrc.store.blocks import JobStamp
from photonqrc.store.writer import RunWriter
from photonqrc.wording import counted

#: A rerun learns the chip from this many of the last good blocks, or from as many as hold
#: `COUNTS_REREAD` numbers, but from no fewer than the least.
MOST_BLOCKS_REREAD, LEAST_BLOCKS_REREAD = 60, 8
COUNTS_REREAD = 50_000_000


class Watch:
    def __init__(self, writer: RunWriter) -> None:
        self._writer = writer
        setup, self._excluded = writer.setup, writer.excluded
        self._expectation = Expectation(setup)
        self._earlier = setup.record.exclusions
        self._held = writer.shots_good()
        #: After a fault, the first job goes out alone, to see whether it is still there.
        self._is_after_fault = bool(self._excluded[-1:].any())
        good = np.flatnonzero(~self._excluded)
        sizes = np.cumsum(writer.blocks.rows[good[::-1]]) * setup.record.profile.modes
        reread = np.clip((sizes <= COUNTS_REREAD).sum(), LEAST_BLOCKS_REREAD, MOST_BLOCKS_REREAD)
        earlier = self._reread(good[-reread:])
        self._monitor = Monitor(self._expectation, earlier, whole=len(good) <= reread)

    @property
    def has_found_fault(self) -> bool:
        return bool(self._marked())

    @property
    def is_wary(self) -> bool:
        """Whether no job should be sent before those that are out have come back."""
        return self._is_after_fault or self._monitor.is_suspicious

    def review(self, counts: Counts, stamps: Sequence[JobStamp]) -> tuple[Exclusion, ...] | None:
        """Judge blocks that are about to be stored. Gives the run's exclusions if they change."""
        numbers = range(first := len(self._writer.blocks), first + len(stamps))
        if self._is_after_fault:
            self._take_up_fault(min(stamp.submitted for stamp in stamps))
        for reading in self._expectation.readings(counts, numbers, stamps):
            self._monitor.add(reading)
        self._is_after_fault = False
        self._held += shots_by_circuit(counts)
        setup = self._writer.setup
        # Decided in the commit that completes the run, so that no crash can come between.
        if (self._held >= setup.shots_due(setup.record.shots_asked[-1])).all():
            self._monitor.conclude()
        return self._changed_exclusions()

    def conclude(self) -> None:
        """Decide on the last blocks of a command that ends before the run is complete."""
        self._monitor.conclude()
        if (exclusions := self._changed_exclusions()) is not None:
            self._writer.amend(exclusions=exclusions)

    def findings(self) -> list[str]:
        """A sentence for each fault."""
        return [f"{why[0].upper()}{why[1:]}." for why in map(self._why, self._marked())]

    def error(self) -> RunStopped:
        episodes, path = self._marked(), self._writer.path
        bad = [reading for readings in episodes.values() for reading in readings]
        jobs = counted(len({reading.job_id for reading in bad}), "job")
        shots = counted(sum(reading.shots for reading in bad), "shot")
        lines = [
            *self.findings(),
            f"No more jobs were sent. All shots are stored, and {shots} of {jobs} are marked as "
            "bad. Check the chip, then run the same command again: it replaces those shots.",
        ]
        modes = sorted({mode for episode in episodes for mode in episode.fault.modes})
        # A calibration needs every detector.
        if modes and "probe" not in self._writer.setup.circuit_role:
            options = " ".join(f"--exclude-mode {mode}" for mode in modes)
            lines.append(
                f"To go on without {detectors(modes)}, add {options} (in Python, "
                f"exclude_modes={modes})."
            )
        numbers = " ".join(str(len(self._earlier) + 1 + k) for k in range(len(episodes)))
        lines.append(
            "If you expect these rates, add --no-watch (watch=False). To use the marked "
            f"shots too: photonqrc exclude {path} --undo {numbers}"
        )
        return RunStopped("\n".join(lines))

    def _take_up_fault(self, sent: datetime) -> None:
        """Jobs that were out when a stopped command ended are judged with the fault in mind."""
        if sent <= self._writer.blocks.collected[-1].item().replace(tzinfo=UTC):
            first = np.flatnonzero(~self._excluded).max(initial=-1) + 1
            bad = np.arange(first, len(self._excluded))[-MOST_BLOCKS_REREAD:]
            for reading in self._reread(bad):
                self._monitor.add(reading)

    def _marked(self) -> dict[Episode, list[Reading]]:
        """Each fault that has blocks which no earlier command marked, and those blocks."""
        marked = set(np.flatnonzero(self._excluded).tolist()) if self._monitor.episodes else ()
        new = {e: [r for r in e.readings if r.block not in marked] for e in self._monitor.episodes}
        return {episode: readings for episode, readings in new.items() if readings}

    def _reread(self, blocks: Ints) -> Iterator[Reading]:
        table, left = self._writer.blocks, blocks.tolist()
        for batch in self._writer.stored().select()[blocks].batches():
            numbers, left = left[: len(batch.block_circuit)], left[len(batch.block_circuit) :]
            times = (table.submitted[k].item().replace(tzinfo=UTC) for k in numbers)
            stamps = [
                JobStamp(str(table.batch[k]), str(table.job_id[k]), time, time)
                for k, time in zip(numbers, times, strict=True)
            ]
            yield from self._expectation.readings(batch, numbers, stamps)

    def _changed_exclusions(self) -> tuple[Exclusion, ...] | None:
        def gist(exclusions: Sequence[Exclusion]) -> list[object]:
            return [(each.why, each.blocks) for each in exclusions]

        own = [
            Exclusion(
                why=self._why(episode),
                blocks=as_ranges([reading.block for reading in readings]),
                mode=episode.fault.modes[0] if len(episode.fault.modes) == 1 else None,
            )
            for episode, readings in self._marked().items()
        ]
        stored = self._writer.setup.record.exclusions[len(self._earlier) :]
        return None if gist(own) == gist(stored) else (*self._earlier, *own)

    def _why(self, episode: Episode) -> str:
        fault, roles = episode.fault, self._writer.setup.circuit_role
        ends = episode.readings[0], episode.readings[-1]
        first, last = (job_of(r, roles[r.circuit]) for r in ends)
        when = f"from the start, which is {first}" if episode.from_start else f"in {first}"
        if not episode.is_open and first != last:
            when += f", until {last}"
        return f"{fault.what} {when}: {fault.figures}"

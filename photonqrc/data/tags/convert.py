"""Time tags to shots, for an import and for a driver."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from photonqrc.arrays import Patterns
from photonqrc.counts.table import Counts
from photonqrc.data.shots.source import Piece, ShotFile, ShotOptions
from photonqrc.data.tags.delays import earliest, find_delays
from photonqrc.data.tags.files import open_tags
from photonqrc.data.tags.markers import Span, find_inputs
from photonqrc.data.tags.options import TagOptions, split_options, time_text
from photonqrc.data.tags.peaks import phase_of
from photonqrc.data.tags.pulses import Pulses
from photonqrc.data.tags.stream import channels_held
from photonqrc.data.tags.summary import Summary
from photonqrc.data.tags.timing import Timing, find_timing
from photonqrc.errors import InputError, LimitError

#: Files of one run may differ by this share in their laser's period.
PERIOD_TOLERANCE = 0.02
MAX_COUNTS_IN_MEMORY = 10**9


class Recording:
    """Files of tags from one set-up. Their delays are known, and their shots still to be read."""

    def __init__(self, files: Sequence[Any], layout: ShotOptions, options: TagOptions) -> None:
        streams = [open_tags(file, layout, options) for file in files]
        if not options.channels or options.window is None:
            raise InputError(
                f"{streams[0].source} needs --channels, which lists each mode's channel, and "
                f"--window, such as --channels 1,2,3+4 --window 2ns. {channels_held(streams[0])}"
            )
        self._options = options
        self._timings = timings = [find_timing(stream, options) for stream in streams]
        for timing in timings:
            if abs(timing.period / timings[0].period - 1) > PERIOD_TOLERANCE:
                raise InputError(
                    f"{timing.stream.source} has pulses {time_text(timing.period)} apart, but "
                    f"{streams[0].source} has {time_text(timings[0].period)}. The files of one run "
                    "need the same laser, divider and unit."
                )
        self._inputs = [find_inputs(timing, options) for timing in timings]
        self.delays = find_delays(timings, options)
        self.summary = Summary(timings[0], options, self.delays)

    def shot_files(self) -> list[ShotFile]:
        """Reading their pieces fills the summary."""
        options, files = self._options, []
        for timing, inputs in zip(self._timings, self._inputs, strict=True):
            stream = timing.stream
            places = tuple(f"pulse {span.first:,}" if options.marker else "" for span in inputs)
            unused = stream.is_t3 and options.sync is not None
            notes = stream.notes + ("did not use --sync: each tag has its pulse's number",) * unused
            pieces = partial(self._pieces, timing, inputs)
            files.append(
                ShotFile(Path(stream.source), len(options.channels), places, pieces, (), notes)
            )
        return files

    def _pieces(self, timing: Timing, inputs: list[Span]) -> Iterator[Piece]:
        delays = self.delays.times
        if len(self._timings) > 1 and (phase := phase_of(timing, self._options, delays)):
            delays = earliest(delays + phase, timing.period, self._options.window or 0)
        pulses = Pulses(timing, self._options, delays, inputs)
        yield from pulses.pieces()
        self.summary.add(pulses)


@dataclass(frozen=True, eq=False)
class TagShots:
    """The shots in some time tags, and what became of the tags."""

    #: One input, or one for each stretch between markers.
    counts: Counts
    #: Of each channel, in the form that the option `delays` takes.
    delays: tuple[str, ...]
    #: The share of the channels' tags that lie outside their windows.
    outside: float
    #: The settings, tallies and arrival histograms, as an imported run stores them.
    summary: dict[str, Any]
    notes: tuple[str, ...]

    @property
    def shots(self) -> Patterns:
        """(shot, mode), in time order."""
        return self.counts.pattern


def shots_from_tags(tags: Any, **options: Any) -> TagShots:
    """Count time tags into shots: one for each laser pulse, with a count for each mode.

    `tags` is a file's path, or arrays by name, such as `channel` and `time_ps`. The options are
    those of `photonqrc import`: `channels` and `window`, `sync` or `period`, and as needed
    `delays`, `divider`, `filtered_sync`, `unit`, `pulses`, `repeats`, `marker`, `marker_at`,
    `settle`, `overflow` and `allow_incomplete`. Times are text with a unit.

    >>> tags = {"channel": [1, 2, 1, 1, 3], "time_ns": [0, 7, 100, 200, 209]}
    >>> found = qrc.shots_from_tags(tags, sync=1, channels="2,3", window="2ns", delays="7ns,9ns")
    >>> found.shots.tolist()  # (shot, mode)
    [[1, 0], [0, 0], [0, 1]]
    """
    layout, settings = split_options(options, "shots_from_tags")
    recording = Recording([tags], layout, settings or TagOptions())
    (file,) = recording.shot_files()
    rows, parts = np.zeros(len(file.places), np.int64), [np.empty((0, file.modes), np.int16)]
    held = 0
    for number, pattern, _ in file.pieces():
        rows[number] += len(pattern)
        parts.append(pattern)
        if (held := held + pattern.size) > MAX_COUNTS_IN_MEMORY:
            raise LimitError(
                f"{file.path} has over {MAX_COUNTS_IN_MEMORY:.0e} counts, the limit for shots in "
                "memory. Use import_shots, which streams them to a run."
            )
    recording.summary.check()
    shots, facts, inputs = np.concatenate(parts), recording.summary.facts(), len(rows)
    ones, edges = np.broadcast_to(np.int64(1), len(shots)), np.concatenate([[0], np.cumsum(rows)])
    return TagShots(
        Counts(shots, ones, edges, np.arange(inputs), np.ones(inputs, bool), inputs),
        tuple(time_text(delay, 9) for delay in recording.delays.times),
        facts["outside"],
        facts,
        (*file.notes, *recording.summary.notes()),
    )

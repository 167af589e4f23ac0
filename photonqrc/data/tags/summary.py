"""What became of the tags: the checks on each file, and the account that a run keeps."""

from collections import Counter
from typing import Any

import numpy as np

from photonqrc.arrays import Floats, Ints
from photonqrc.data.tags.delays import Delays
from photonqrc.data.tags.options import MARKERS, TagOptions, channel_name, time_text
from photonqrc.data.tags.pulses import CAUSES, Pulses
from photonqrc.data.tags.stream import channels_held, listed_channels, tags_by_channel
from photonqrc.data.tags.timing import Timing
from photonqrc.data.tags.windows import NEAR_BINS, PERIOD_BINS
from photonqrc.errors import InputError
from photonqrc.wording import counted

#: Repeats in a window, beyond those of stray tags, that are too many to pass over.
MOST_REPEATS, FEWEST_REPEATS = 0.01, 5
#: A window that cuts off more of its peak than this is worth a note.
MOST_CLIPPED = 0.02
_LEFT_OUT = {
    "at_the_ends": "with a window outside the recording",
    "without_sync": "with no sync tag, or with a window in a gap of the sync",
    "in_overflows": "in overflows",
    "outside_inputs": "outside the inputs",
}


class Summary:
    """The sums over the files that have been read."""

    def __init__(self, timing: Timing, options: TagOptions, delays: Delays) -> None:
        self._timing, self._options, self._delays = timing, options, delays
        self._names = [channel_name(channel) for channel in options.detectors]
        size = len(self._names)
        self._over_period = np.zeros((size, PERIOD_BINS), np.int64)
        self._near = np.zeros((size, NEAR_BINS), np.int64)
        self._inside, self._repeats = np.zeros(size, np.int64), np.zeros(size, np.int64)
        self._seen, self._left_out = Counter[int](), Counter[str]()
        self._shots = self._overflows = self._stray_syncs = 0
        self._moves: dict[int, str] = {}

    def add(self, pulses: Pulses) -> None:
        windows, clock = pulses.windows, pulses.clock
        self._over_period += windows.over_period
        self._near += windows.near
        self._inside += windows.inside
        self._repeats += windows.repeats
        self._seen.update(tags_by_channel(clock.seen))
        self._left_out.update(pulses.left_out)
        self._shots += pulses.shots
        self._overflows += pulses.overflows
        self._stray_syncs += clock.stray_syncs
        moves = dict.fromkeys(_peaks_elsewhere(windows.over_period, windows.inside), "lies outside")
        moves |= {d: f"has by pulse {pulse:,} left" for d, pulse in windows.moved.items()}
        for d, how in moves.items():
            self._moved(clock.timing, d, how)

    def _moved(self, timing: Timing, d: int, how: str) -> None:
        found = f"{timing.stream.source}: the peak of channel {self._names[d]} {how} its window"
        if not timing.has_sync:
            raise InputError(
                f"{found}. A --period must be exact, from a laser that is locked to the tagger's "
                "clock, and --delays count from time 0. Otherwise record a sync, which may be "
                "divided."
            )
        if not self._options.delays:
            raise InputError(
                f"{found}, so its delay has changed. Widen the --window, or import the files "
                "from before and after the change separately. If that peak is stray light, give "
                "--delays."
            )
        self._moves.setdefault(d, found)

    def check(self) -> None:
        """Refuse settings that the tags as a whole contradict."""
        options, stream = self._options, self._timing.stream
        if not self._over_period.any() and self._seen.keys() - self._used():
            raise InputError(
                f"{stream.source} has no tags on any of the --channels. {channels_held(stream)}"
            )
        for d in _peaks_elsewhere(self._over_period, self._inside):
            peak = self._bin_times(d)[self._over_period[d].argmax()]
            if self._inside[d] <= 2 * self._background(d) + 5 * np.sqrt(self._background(d) + 1):
                raise InputError(
                    f"{stream.source}: channel {self._names[d]} has no peak at its delay of "
                    f"{time_text(self._delays.times[d])}, but one near {time_text(peak, 3)}. "
                    "Correct --delays, or leave it out to have the peaks found."
                )
        is_lone = [len(mode) == 1 for mode in options.channels for _ in mode]
        stray = np.array([*map(self._background, range(len(is_lone)))]) / max(1, self._shots)
        unexplained = self._repeats - 1.5 * stray * self._inside
        many = unexplained >= np.maximum(MOST_REPEATS * self._inside, FEWEST_REPEATS)
        for d in np.flatnonzero(many & is_lone).tolist() if options.repeats is None else ():
            raise InputError(
                f"{stream.source}: {self._repeats[d]:,} of the {self._inside[d]:,} tags in the "
                f"windows of channel {self._names[d]} follow another in the same window. Say "
                "--repeats count if each is a photon, or --repeats once for a click detector."
            )

    def _used(self) -> set[int | None]:
        options = self._options
        named = {*options.detectors, *options.marker, *options.overflow, self._timing.sync}
        bits = sum(channel - MARKERS for channel in named if channel and channel > MARKERS)
        return named | {MARKERS + together for together in range(16) if together & bits}

    def _bin_times(self, d: int) -> Floats:
        turns = (np.arange(PERIOD_BINS) + 0.5) / PERIOD_BINS - 0.5
        return np.asarray(self._delays.times[d] + turns * self._timing.period)

    def _background(self, d: int) -> float:
        """The tags in a window's width, in the emptiest quarter of the period."""
        bins = PERIOD_BINS * float(self._options.window or 0) / self._timing.period
        quarter = PERIOD_BINS // 4
        sums = np.cumsum(np.tile(self._over_period[d], 2))
        return float((sums[quarter:] - sums[:-quarter]).min()) / quarter * bins

    def notes(self) -> list[str]:
        notes = [*self._delays.notes, *self._moves.values()]
        for cause, pulses in (+self._left_out).items():
            notes.append(f"left out {counted(pulses, 'pulse')} {_LEFT_OUT[cause]}")
        if self._stray_syncs:
            notes.append(f"{counted(self._stray_syncs, 'sync tag')} came out of step")
        used = self._used()
        if unread := {c: tags for c, tags in sorted(self._seen.items()) if c not in used}:
            notes.append(f"did not read the tags of {listed_channels(unread)}")
        pixels = np.repeat(self._options.pixels, [*map(len, self._options.channels)])
        if merged := int(self._repeats[pixels > 0].sum()):
            notes.append(
                f"{counted(merged, 'tag')} followed another in the same window, and counted once "
                "with it"
            )
        for d, name in enumerate(self._names):
            outside = int(self._over_period[d].sum() - self._inside[d])
            even = self._background(d) * (self._timing.period / (self._options.window or 1) - 1)
            pulsed = outside - even
            if not self._over_period[d].any():
                notes.append(f"channel {name} has no tags")
            elif pulsed > MOST_CLIPPED * self._inside[d] + 0.1 * even + 8 * np.sqrt(even + 1):
                share = pulsed / (pulsed + self._inside[d])
                notes.append(
                    f"the window cuts off about {share:.0%} of channel {name}'s tags above an even "
                    "background: see its histogram for a broad peak, or for several"
                )
        return [f"Time tags: {note}." for note in notes]

    def facts(self) -> dict[str, Any]:
        """Plain values, as docs/time-tags.md describes them."""
        options, timing, tags = self._options, self._timing, self._over_period.sum(axis=1)
        modes = [number for number, mode in enumerate(options.channels) for _ in mode]
        sync = None if timing.sync is None else channel_name(timing.sync)
        return {
            "clock": "T3" if timing.stream.is_t3 else "sync" if sync else "period",
            "sync": sync,
            "period_ps": timing.period,
            "divider": timing.divider,
            "filtered_sync": options.filtered_sync,
            "window_ps": options.window,
            "delays_given": bool(options.delays),
            "repeats": options.repeats or "once",
            "marker": [*map(channel_name, options.marker)],
            "marker_at": options.marker_at,
            "settle_ps": options.settle or 0.0,
            "overflow": [*map(channel_name, options.overflow)],
            "pulses": options.pulses,
            "shots": self._shots,
            "overflows": self._overflows,
            "pulses_left_out": {cause: self._left_out[cause] for cause in CAUSES},
            "tags": int(tags.sum()),
            "outside": float((tags - self._inside).sum() / max(1, tags.sum())),
            "channels": [
                {
                    "channel": name,
                    "mode": modes[d],
                    "delay_ps": float(self._delays.times[d]),
                    "confirmed": bool(self._delays.confirmed[d]),
                    "tags": int(tags[d]),
                    "outside": float((tags[d] - self._inside[d]) / max(1, tags[d])),
                    "repeats": int(self._repeats[d]),
                    "histogram_period": self._over_period[d].tolist(),
                    "histogram_near": self._near[d].tolist(),
                }
                for d, name in enumerate(self._names)
            ],
        }


def _peaks_elsewhere(over_period: Ints, inside: Ints) -> list[int]:
    """The detectors with a peak that holds over twice the tags of their window."""
    background = np.quantile(over_period, 0.5, axis=1, keepdims=True)
    above = over_period - background
    in_peak = above > 8 * np.sqrt(background + 1)
    centre = above[:, PERIOD_BINS // 2]
    stands_out = above.max(axis=1) > 2 * centre
    return [int(d) for d in np.flatnonzero(stands_out & ((above * in_peak).sum(1) > 3 * inside))]

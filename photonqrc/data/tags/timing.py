"""When the laser's pulses come, judged from the start of a stream."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from photonqrc.arrays import Ints
from photonqrc.data.tags.options import (
    MAX_DIVIDER,
    TagOptions,
    channel_name,
    time_text,
)
from photonqrc.data.tags.stream import (
    TagStream,
    channels_held,
    unsorted,
)
from photonqrc.errors import InputError

#: The period follows the laser as a running mean over about this many sync tags.
SYNCS_AVERAGED = 64
SYNCS_SURVEYED = 2_000
#: A first tag that comes this many mean spacings after time 0 shows that recording began later.
LATE_START = 20


@dataclass(frozen=True)
class Timing:
    """What the start of a stream shows of its pulses."""

    stream: TagStream
    #: Picoseconds between laser pulses.
    period: float
    divider: int = 1
    #: The channel of sync tags, if they are used.
    sync: int | None = None
    #: The time of pulse 0, in ticks.
    origin: int = 0
    #: How many ticks a sync tag may be early or late.
    tolerance: float = 0.0
    #: For a filtered sync, the usual number of pulses from one of its tags to the next.
    filter_spacing: float = 0.0

    @property
    def reach(self) -> float:
        """How long after a sync tag, in picoseconds, the pulses are still known."""
        is_counted = self.sync is not None and not self.filter_spacing
        return (self.divider + 1) * self.period if is_counted else np.inf

    @property
    def has_sync(self) -> bool:
        return self.sync is not None or self.stream.is_t3


def find_timing(stream: TagStream, options: TagOptions) -> Timing:
    sync = options.sync if options.sync is not None or options.period else stream.sync
    if stream.is_t3:
        divider = _divider(stream, stream.tick, options)
        if divider > 1 and stream.time_range < stream.tick - stream.tick / divider / 50:
            raise InputError(
                f"{stream.source} holds only the first {time_text(stream.time_range)} of each sync "
                f"period of {time_text(stream.tick)}, so not all of its {divider:,} pulses. Leave "
                "out --divider and --period, and choose one pulse's peaks with --delays."
            )
        timing = Timing(stream, stream.tick / divider, divider, None, _start(stream, 1, options))
    elif sync is not None:
        timing = _by_sync(stream, sync, options)
    elif options.period:
        if options.divider:
            raise InputError("--divider is for a sync. With --period alone, leave it out.")
        origin = _start(stream, options.period / stream.tick, options)
        timing = Timing(stream, options.period, origin=origin)
    else:
        raise InputError(
            f"{stream.source} has no sync to identify its pulses. Name the laser's channel with "
            f"--sync, or give its --period. {channels_held(stream)}"
        )
    # A window of one whole period is fine, and a measured period is a little off.
    if options.window and options.window > timing.period * 1.001:
        raise InputError(
            f"{stream.source}: windows of {time_text(options.window)} overlap, since the pulses "
            f"are {time_text(timing.period)} apart. Give a narrower --window."
        )
    return timing


def _divider(stream: TagStream, sync_period: float, options: TagOptions) -> int:
    if options.period is None:
        return options.divider or 1
    ratio = sync_period / options.period
    divider = options.divider or min(max(1, round(ratio)), MAX_DIVIDER)
    if abs(ratio - divider) > min(0.01 * divider, 0.25):
        raise InputError(
            f"{stream.source}: its syncs are {time_text(sync_period)} apart, which is {ratio:.6g} "
            f"times the --period and not {divider}. Correct --period or --divider, or leave it out."
        )
    return divider


def _start(stream: TagStream, period: float, options: TagOptions) -> int:
    """Time 0, or the pulse of the first tag if the clock was running long before that."""
    if stream.starts_at_zero or not (tags := next(stream.chunks(), None)):
        return 0
    first, last = int(tags.time[0]), int(tags.time[-1])
    if options.pulses and not -period <= first < options.pulses * period:
        raise InputError(
            f"{stream.source}: its first tag lies outside the {options.pulses:,} pulses that "
            "--pulses counts from time 0. Subtract the time of the first pulse from all times."
        )
    spacing = max((last - first) / len(tags.time), period)
    if options.pulses or 0 <= first <= LATE_START * spacing:
        return 0
    return round(first // Fraction(period) * Fraction(period))


def _by_sync(stream: TagStream, sync: int, options: TagOptions) -> Timing:
    name = f"channel {channel_name(sync)}"
    if options.pulses:
        raise InputError(f"--pulses cannot be combined with a sync: {name} counts the pulses.")
    if sync in (*options.detectors, *options.marker, *options.overflow):
        raise InputError(f"{stream.source}: {name} is its sync. Name another with --sync.")
    times, done = np.empty(0, np.int64), 0
    for tags in stream.chunks():
        own = np.flatnonzero(tags.channel == sync)[: SYNCS_SURVEYED - len(times)]
        times = np.concatenate([times, tags.time[own]])
        if (back := np.flatnonzero(np.diff(times) < 0)).size:
            raise unsorted(stream.source, done + int(own[back[0] + 1 - len(times)]))
        done += len(tags.time)
        if len(times) == SYNCS_SURVEYED:
            break
    if len(times) < 2:
        raise InputError(
            f"{stream.source} has no sync: {name} has {'one tag' if len(times) else 'no tags'}. "
            f"Name the laser's channel with --sync, or give its --period. {channels_held(stream)}"
        )
    steps = np.diff(times)
    if options.filtered_sync:
        return _by_filtered_sync(stream, sync, times, float(options.period or 0))
    usual = float(np.quantile(steps, 0.5, method="lower"))
    scatter = float(np.quantile(abs(steps - usual), 0.5, method="lower"))
    if usual <= 0 or scatter > 0.05 * usual:
        raise irregular_sync(stream, sync)
    # Times that were rounded may show no scatter in most steps, and a whole unit in the rest.
    rounding = float(np.gcd.reduce(steps)) if (steps != usual).any() else 1.0
    tolerance = min(max(12 * scatter, 2 * rounding, 0.002 * usual), 0.25 * usual)
    regular = steps[abs(steps - usual) <= tolerance]
    if len(regular) < 0.75 * len(steps):
        raise irregular_sync(stream, sync)
    sync_period = float(regular[: 4 * SYNCS_AVERAGED].mean()) * stream.tick
    divider = _divider(stream, sync_period, options)
    # A stray tag may come first, and pulse 0 is the first sync that the next one confirms.
    first = int(np.argmax(steps >= usual - tolerance))
    return Timing(stream, sync_period / divider, divider, sync, int(times[first]), tolerance)


def _by_filtered_sync(stream: TagStream, sync: int, times: Ints, period: float) -> Timing:
    """Short steps between sync tags correct the period, until it can count the long ones."""
    ticks, elapsed, pulses, misfits = period / stream.tick, 0, 0, 0
    for step in np.sort(np.diff(times)).tolist():
        whole = round(step / ticks)
        if not whole or abs(step / ticks - whole) > 0.25:
            misfits += 1
            continue
        elapsed, pulses = elapsed + step, pulses + whole
        ticks = elapsed / pulses
    if misfits > 0.05 * len(times) or abs(ticks * stream.tick / period - 1) > 0.01 or not pulses:
        raise InputError(
            f"{stream.source}: the tags of channel {channel_name(sync)} are not whole periods of "
            f"{time_text(period)} apart. Give the --period more exactly, or another --sync."
        )
    spacing = pulses / (len(times) - 1 - misfits)
    return Timing(stream, ticks * stream.tick, 1, sync, int(times[0]), ticks / 4, spacing)


def irregular_sync(stream: TagStream, sync: int) -> InputError:
    return InputError(
        f"{stream.source} has no sync on channel {channel_name(sync)}: its tags do not come at "
        "even intervals. Name the laser's channel with --sync, and check that each pulse triggers "
        "it once. If the tagger kept only the sync tags "
        f"next to detections, say --filtered-sync. {channels_held(stream)}"
    )

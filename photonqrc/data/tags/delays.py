"""Each channel's whole delay. Its peak gives the part within a period, coincidences the rest."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from photonqrc.arrays import Bools, Floats, Ints
from photonqrc.compiled import kernel
from photonqrc.data.tags.clock import Clock
from photonqrc.data.tags.options import MAX_DELAY_PULSES, TagOptions, channel_name, time_text
from photonqrc.data.tags.peaks import find_phases, phase_of
from photonqrc.data.tags.stream import Channels
from photonqrc.data.tags.timing import Timing
from photonqrc.data.tags.windows import Hits, Windows
from photonqrc.errors import InputError, LimitError
from photonqrc.wording import counted

#: Coincidences are counted between pulses up to this far apart.
MOST_LAG = 128
#: The search ends once every channel is tied to the others, or at this many pairs per channel.
MOST_PAIRS = 10_000_000
#: Given delays are only checked, and one channel may be dark, so fewer tags are read for them.
MOST_TAGS_CHECKED = 5_000_000
#: Standard errors by which one lag must stand out from the next best.
CLEAR = 3.5


class Delays(NamedTuple):
    #: Picoseconds from a pulse to each detector's window.
    times: Floats
    #: Whether coincidences tie each detector's pulses to those of the others.
    confirmed: Bools
    notes: tuple[str, ...]


def find_delays(timings: Sequence[Timing], options: TagOptions) -> Delays:
    period, window = timings[0].period, float(options.window or 0)
    names = np.array([channel_name(channel) for channel in options.detectors])
    if options.delays:
        times = np.broadcast_to(options.delays, len(names)).copy()
        if abs(times).max() > MAX_DELAY_PULSES * period:
            raise LimitError(f"--delays may be at most {MAX_DELAY_PULSES:,} periods.")
    else:
        times = _together(find_phases(timings, options), timings[0], options)
    lags, confirmed, doubts = _lags(timings, options, times)
    better = ",".join(time_text(time) for time in np.rint(times + lags * period))
    if options.delays:
        note = f"the channels' coincidences lie in different pulses; they fit --delays {better}"
        return Delays(times, confirmed & ~lags.any(), (note,) * bool(lags.any()))
    if doubts:
        raise InputError(
            f"{timings[0].stream.source}: channel {names[doubts[0]]} and another are correlated "
            "both within a pulse and between pulses, so their delays are ambiguous by whole "
            f"periods. Give them with --delays. The peaks are at {','.join(map(time_text, times))}."
        )
    notes = [
        f"by its coincidences, channel {name} lags by {counted(lag, 'whole period')}"
        for name, lag in zip(names, lags.tolist(), strict=True)
        if lag
    ]
    if not confirmed.all():
        notes.append(
            f"no coincidences show which pulse the tags of channel {', '.join(names[~confirmed])} "
            "belong to, as is normal for laser light. Give --delays only if the cables' delays "
            "differ by a period or more"
        )
    return Delays(np.rint(earliest(times + lags * period, period, window)), confirmed, tuple(notes))


def earliest(delays: Floats, period: float, window: float) -> Floats:
    """The delays less whole periods, so that the first peak is the first after its pulse."""
    return delays - float(_whole_periods(delays, period, window).min())


def _whole_periods(delays: Floats, period: float, window: float) -> Floats:
    """A peak that is only just before a pulse belongs to it."""
    return np.asarray((delays + min(window / 2, period / 50)) // period * period)


def _together(phases: Floats, timing: Timing, options: TagOptions) -> Floats:
    """Peaks follow their sync, but those that lie close together around one share a pulse."""
    period, window = timing.period, float(options.window or 0)
    phases = phases - _whole_periods(phases, period, window)
    rising = np.sort(phases)
    gaps = np.diff(rising, append=rising[0] + period)
    # With a period alone, time 0 may fall anywhere, unless the pulses are counted from it.
    if (timing.has_sync or options.pulses) and gaps.max() < 0.75 * period:
        return phases
    first = rising[(gaps.argmax() + 1) % len(rising)]
    return np.where(phases < first, phases + period, phases)


def _hits(timings: Sequence[Timing], options: TagOptions, delays: Floats) -> Iterator[Hits]:
    for timing in timings:
        windows = Windows(timing, options, delays + phase_of(timing, options, delays))
        yield from map(windows.hits, Clock(timing, options).chunks())


def _lags(
    timings: Sequence[Timing], options: TagOptions, delays: Floats
) -> tuple[Ints, Bools, list[int]]:
    """The result of `_link`, from as many tags as it takes."""
    size, tags, judged, counted_pairs = len(delays), 0, 0, 0
    pairs = np.zeros((size, size, MOST_LAG + 1), np.int32)
    is_open = np.ones(size, bool)
    for hits in _hits(timings, options, delays) if size > 1 else ():
        order = np.argsort(hits.pulse, kind="stable")
        counted_pairs += _count_pairs(hits.detector[order], hits.pulse[order], is_open, pairs)
        tags += len(order)
        if counted_pairs > MOST_PAIRS * size or (options.delays and tags > MOST_TAGS_CHECKED):
            break
        if tags > 2 * judged:
            judged, links = tags, _link(pairs)
            if not (is_open := ~links[1]).any():
                return links
    return _link(pairs)


@kernel
def _count_pairs(detector: Channels, pulse: Ints, is_open: Bools, pairs: NDArray[np.int32]) -> int:
    """Add to pairs[a, b, k] each tag of b that comes k pulses after one of a.

    Only pairs with an open detector count, so a dim one can be followed through a bright file.
    """
    added, any_settled = 0, not is_open.all()
    for i in range(len(pulse)):
        own = np.uint16(detector[i])
        if not is_open[own]:
            continue
        for j in range(i + 1, len(pulse)):
            if pulse[j] - pulse[i] > MOST_LAG:
                break
            pairs[own, np.uint16(detector[j]), np.uint64(pulse[j] - pulse[i])] += 1
            added += 1
        for j in range(i - 1 if any_settled else -1, -1, -1):
            if pulse[i] - pulse[j] > MOST_LAG:
                break
            if not is_open[detector[j]]:
                pairs[detector[j], own, pulse[i] - pulse[j]] += 1
                added += 1
    return added


def _link(pairs: NDArray[np.int32]) -> tuple[Ints, Bools, list[int]]:
    """Each detector's lag in pulses, whether coincidences confirm it, and the ambiguous ones.

    Photons of one pulse are correlated and those of different pulses are not, so the coincidences
    of two detectors have one peak, or one dip, at the difference of their lags.
    """
    size = len(pairs)
    a, b = np.triu_indices(size, 1)
    lag, clarity, also_same = _best_lags(_by_lag(pairs, a, b))
    lags, group, doubts = np.zeros(size, np.int64), np.arange(size), []
    for k in np.argsort(-clarity)[: np.count_nonzero(clarity > CLEAR)]:
        if group[a[k]] != group[b[k]]:
            doubts += [int(a[k])] * bool(lag[k] and also_same[k])
            moved = group == group[b[k]]
            lags[moved] += lags[a[k]] + lag[k] - lags[b[k]]
            both = moved | (group == group[a[k]])
            group[both] = group[both].min()
    for number in np.unique(group):
        lags[group == number] -= lags[group == number].min()
    members = np.bincount(group)
    confirmed = (group == members.argmax()) & (members.max() > 1 or size == 1)
    # Among many modes each pair is correlated only weakly, but one with all the others is not.
    for d in np.flatnonzero((members[group] == 1) & ~confirmed).tolist():
        others = np.delete(np.arange(size), d)
        each = zip(_by_lag(pairs, others, np.full(size - 1, d)), lags[others], strict=True)
        pooled = np.sum([np.roll(counts, shift) for counts, shift in each], axis=0)
        (own,), (clear,), (is_ambiguous,) = _best_lags(pooled[None])
        if clear > CLEAR:
            lags[d], confirmed[d] = own, True
            doubts += [d] * bool(own and is_ambiguous)
    return lags - lags.min(), confirmed, doubts


def _by_lag(pairs: NDArray[np.int32], a: Ints, b: Ints) -> NDArray[np.int32]:
    """(pair, lag): the tags of b from MOST_LAG pulses before one of a to as many after."""
    same = pairs[a, b, :1] + pairs[b, a, :1]
    return np.hstack([pairs[b, a, :0:-1], same, pairs[a, b, 1:]])


def _best_lags(by_lag: NDArray[np.integer]) -> tuple[Ints, Floats, Bools]:
    """For each row: its peak's or dip's lag, how clear that is, and whether 0 has a peak too."""
    ranked = np.sort(by_lag).astype(float)
    # Bunched light scatters more than Poisson counts do, which the quartiles show.
    variance = ((ranked[:, 3 * MOST_LAG // 2] - ranked[:, MOST_LAG // 2]) / 1.35) ** 2

    def apart(more: Floats, fewer: Floats) -> Floats:
        return np.asarray((more - fewer) / np.sqrt(np.maximum(more + fewer + 1, 2 * variance)))

    peak, dip = apart(ranked[:, -1], ranked[:, -2]), apart(ranked[:, 1], ranked[:, 0])
    lag = np.where(peak >= dip, by_lag.argmax(axis=1), by_lag.argmin(axis=1)) - MOST_LAG
    also_same = (by_lag[:, MOST_LAG] == ranked[:, -2]) & (
        apart(ranked[:, -2], ranked[:, -3]) > CLEAR
    )
    return lag, np.maximum(peak, dip), also_same

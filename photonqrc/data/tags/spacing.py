"""Noticing a clock that ticks more often than the laser fires, which would invent vacuum shots."""

import numpy as np

from photonqrc.arrays import Ints
from photonqrc.data.tags.options import time_text
from photonqrc.data.tags.timing import Timing
from photonqrc.data.tags.windows import Hits
from photonqrc.errors import InputError

HITS_SURVEYED, FEWEST_HITS = 5_000, 100
#: A file may start dark, so samples are taken throughout, but ever more rarely.
SAMPLE_GROWTH = 1.25
#: The share of a channel's clicks that shows a pattern. Stray tags fall in every pulse.
IN_STEP = 0.8


class SpacingCheck:
    """Refuses light that comes only in every nth pulse, judged from samples of hits."""

    def __init__(self, timing: Timing) -> None:
        self._timing = timing
        self._sample: list[Hits] = []
        self._size = self._seen = self._next_sample = 0

    def add(self, hits: Hits) -> None:
        self._seen += len(hits.pulse)
        if len(hits.pulse) and self._seen >= self._next_sample:
            self._sample.append(Hits(hits.detector[:HITS_SURVEYED], hits.pulse[:HITS_SURVEYED]))
            self._size += len(hits.pulse)
        if self._size >= HITS_SURVEYED:
            self._next_sample = int(SAMPLE_GROWTH * self._seen)
            self.judge()

    def judge(self) -> None:
        sample, self._sample, self._size = self._sample, [], 0
        if sample:
            detector, pulse = map(np.concatenate, zip(*sample, strict=True))
            busiest = np.unique(pulse[detector == np.bincount(detector).argmax()])
            if (every := _spacing(busiest)) > 1:
                raise self._refusal(every)

    def _refusal(self, every: int) -> InputError:
        timing = self._timing
        if not timing.has_sync:
            fix = "Correct --period, and check that the times were saved with all their digits."
        elif timing.divider % every == 0:
            fix = f"Say --divider {timing.divider // every}, and no --period."
        else:
            fix = "After a pulse picker, take the sync from the picker, or give only its --period."
        return InputError(
            f"{timing.stream.source} has light in only one of every {every:,} pulses of "
            f"{time_text(timing.period)}, so the others would be mistaken for shots of vacuum. "
            f"The light comes every {time_text(every * timing.period)}. {fix}"
        )


def _spacing(pulses: Ints) -> int:
    """The n for which nearly all of these pulses leave one remainder on division by n."""
    if len(pulses) < FEWEST_HITS:
        return 1
    # Two random steps are coprime in 6 of 10 cases, so their commonest divisor is the spacing.
    steps = np.diff(pulses)
    every, _ = _commonest(np.gcd(steps[1:], steps[:-1]))
    return every if _commonest(pulses % every)[1] >= IN_STEP * len(pulses) else 1


def _commonest(values: Ints) -> tuple[int, int]:
    distinct, times = np.unique(values, return_counts=True)
    return int(distinct[times.argmax()]), int(times.max())

"""Shots in order, from detectors with dead time or afterpulsing."""

import numpy as np

from photonqrc.arrays import Floats, Ints, Patterns
from photonqrc.compiled import in_threads, kernel
from photonqrc.optics.detectors.detection import Detection
from photonqrc.optics.detectors.shortened_train import shortened_train
from photonqrc.optics.histograms import Histograms
from photonqrc.optics.random import Stream, binomial, uniform

# A detector has settled once its start shows by no more than this.
_LEFT_OF_START = 1e-9


def settling_pulses(clicks: Floats, detection: Detection) -> Floats:
    """(…, mode): the pulses in which a detector forgets its start, given its chance of a click.

    Its rhythm has about the frequency ω = 2π / (d + 1). The geometric wait for each click damps it
    by the factor |c / (1 − (1 − c) exp(iω))|, which is near 1 for bright light or a long dead time.
    """
    miss, cycle = (1 - clicks).clip(0) * (1 - detection.afterpulsing), detection.dead_pulses + 1
    with np.errstate(divide="ignore"):
        damping = np.log1p(4 * miss * (np.sin(np.pi / cycle) / (1 - miss)) ** 2) / 2
        return np.where(cycle > 1, -np.log(_LEFT_OF_START) * cycle / damping, 0)


def pulse_seconds(modes: int) -> float:
    """Roughly, for each pulse that the detectors see."""
    return 3e-8 + 5e-9 * modes


def skips_pulses(detection: Detection, fewest: int) -> bool:
    """Dead time only takes counts away, but an afterpulse may let any pulse pass."""
    return fewest > 0 and not detection.afterpulsing.any()


def in_time(
    events: Histograms, warm_up: Ints, detection: Detection, streams: Stream, fewest: int = 0
) -> Histograms:
    """A row for each shot after each block's `warm_up`, from histograms of independent pulses.

    A stretch of pulses that cannot give `fewest` counts may stand as one empty row.
    """
    blocks = events.blocks()
    faults = (detection.pixels, detection.largest, detection.dead_pulses, detection.afterpulsing)

    def detect(block: int) -> Histograms:
        pattern, multiplicity, _ = blocks[block]
        rng = np.random.Generator(np.random.SFC64(streams[block].tolist()))
        if skips_pulses(detection, fewest):
            quiet = int(detection.dead_pulses.max())
            shots, pulses = shortened_train(pattern, multiplicity, fewest, quiet, rng)
        else:
            rows = np.repeat(np.arange(len(pattern)), multiplicity)
            rng.shuffle(rows)
            shots, pulses = pattern.take(rows, axis=0), np.ones(len(rows), np.int64)
        fired = np.zeros((pattern.shape[1], detection.dead_pulses.max() + 1), np.int64)
        _detect(shots, *faults, streams[block], fired)
        recorded = np.minimum(pulses, np.cumsum(pulses) - warm_up[block])
        first = np.count_nonzero(recorded <= 0)
        # A copy lets go of the warm-up.
        return Histograms.of_block(shots[first:].copy(), recorded[first:].copy())

    parts = in_threads(lambda part: list(map(detect, range(part.start, part.stop))), len(blocks))
    return Histograms.join([block for part in parts for block in part])


@kernel
def _detect(
    shots: Patterns,
    pixels: Ints,
    largest: Ints,
    dead_pulses: Ints,
    afterpulsing: Floats,
    stream: Stream,
    fired: Ints,
) -> None:
    """Replace events by counts. `fired` is a ring of how many pixels fired in each recent pulse."""
    blind, oldest = np.zeros(len(pixels), np.int64), np.zeros(len(pixels), np.int64)
    for shot in range(len(shots)):
        for mode in range(len(pixels)):
            recovered, events = fired[mode, oldest[mode]], shots[shot, mode]
            blind[mode] -= recovered
            count = binomial(stream, recovered, afterpulsing[mode]) if recovered else 0
            if pixels[mode] > 1:
                for _ in range(events):
                    count += uniform(stream) * pixels[mode] >= blind[mode] + count
            else:
                count = 0 if blind[mode] else min(count + events, largest[mode])
            shots[shot, mode] = count
            fired[mode, oldest[mode]] = min(count, pixels[mode])
            blind[mode] += min(count, pixels[mode])
            oldest[mode] = oldest[mode] + 1 if oldest[mode] < dead_pulses[mode] else 0

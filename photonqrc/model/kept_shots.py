"""Shots under post-selection: pulses are offered until enough have passed.

A block takes the first shots that pass from a stream of pulses, so both they and the number of
pulses have their true distribution.
"""

from collections.abc import Callable

import numpy as np

from photonqrc.arrays import Floats, Ints
from photonqrc.compiled import thread_count
from photonqrc.counts.hypergeometric import draw_from_urns
from photonqrc.errors import LimitError
from photonqrc.model.engines.base import block_rows, row_bytes
from photonqrc.optics.budget import (
    MAX_COUNTS_BYTES,
    MAX_SAMPLING_SECONDS,
    require_memory,
    require_time,
)
from photonqrc.optics.detectors.in_time import pulse_seconds
from photonqrc.optics.histograms import Histograms
from photonqrc.optics.random import Stream, forked
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.experiment import MAX_SHOTS
from photonqrc.spec.profile import DeviceProfile

MAX_PULSES = 100 * MAX_SHOTS
#: The search for a block's first shot ends where its next round would take longer.
SEARCH_SECONDS = 10.0
_GROWTH = 30
_UNSEEN_ROWS = 100
# The purposes of forked streams: one for each round, and one within it.
_FIRST_ROUND, _CHOOSING = 1 << 32, 3

Pulses = Callable[[DeviceProfile, Circuits, Ints, Stream], Histograms]
Seconds = Callable[[DeviceProfile, Circuits, int], float]


def kept_shots(
    profile: DeviceProfile,
    circuits: Circuits,
    shots: Ints,
    streams: Stream,
    pulses_of: Pulses,
    seconds_of: Seconds,
) -> tuple[Histograms, Floats]:
    """The shots, and (block,) the pulses. `pulses_of` may leave out those that are sure to fail.

    `seconds_of` leaves out the pulses' passage through detectors with memory.
    """
    in_order, most_rows = profile.detectors.have_memory, block_rows(profile.modes)
    # Pulses in order take a row each, unless the last round shows that most are skipped.
    rows_per_pulse = np.full(len(shots), float(in_order))

    def most(blocks: Ints) -> Floats:
        return np.asarray(most_rows / rows_per_pulse[blocks].clip(most_rows / MAX_SHOTS))

    def seconds_for(b: int, pulses: float) -> float:
        seen = pulses * rows_per_pulse[b] * pulse_seconds(profile.modes)
        return float(seconds_of(profile, circuits[b], int(pulses)) + seen)

    request = f"Sampling {shots.sum():,} shots that pass detectors.min_photons"
    if in_order:
        size = shots.sum(dtype=float) * row_bytes(profile.modes)
        require_memory(request, size, "counts", MAX_COUNTS_BYTES, "Take fewer in one call.")
    missing, pulses = shots.copy(), np.zeros(len(shots))
    offered = np.minimum(shots, most(np.arange(len(shots)))).astype(np.int64)
    rounds = np.zeros(len(shots), np.uint64)
    parts = [[Histograms.empty(1, 0, profile.modes)] for _ in shots]
    while len(active := np.flatnonzero(missing)):
        # Until one block has a shot, it searches alone, so that a hopeless request ends soon.
        active = active[: 1 if (missing == shots).all() else None]
        room = np.cumsum((offered * rows_per_pulse)[active]) <= thread_count() * most_rows
        active = active[: max(1, np.count_nonzero(room))]
        own = forked(streams[active] + rounds[active, None], _FIRST_ROUND)
        choosing = forked(own, _CHOOSING)
        found = pulses_of(profile, circuits[active], offered[active], own)
        for b, block, stream in zip(active, found.blocks(), choosing, strict=True):
            passed = block.pattern.sum(axis=1) >= profile.detectors.min_photons
            if in_order:
                rows = np.flatnonzero(passed)[: missing[b]]
                end = rows[-1] + 1 if len(rows) == missing[b] else None
                used = block.multiplicity[:end].sum()
                # A few more rows allow for those that so short a round may have missed.
                rows_per_pulse[b] = min(1, (len(passed) + _UNSEEN_ROWS) / offered[b])
                kept = Histograms.of_block(block.pattern[rows], block.multiplicity[rows])
            else:
                kept = Histograms.of_block(block.pattern[passed], block.multiplicity[passed])
                kept, used = _first(kept, missing[b], offered[b], stream)
            parts[b].append(kept)
            missing[b] -= kept.multiplicity.sum()
            pulses[b] += used
        rounds[active] += np.uint64(1)
        got, left = (shots - missing)[active], missing[active]
        needed = left * pulses[active] / np.maximum(got, 1)
        spare = 1 + 2 * np.sqrt(1 / np.maximum(got, 1) + 1 / np.maximum(left, 1))
        wanted = np.where(got > 0, needed * spare, _GROWTH * pulses[active])
        offered[active] = wanted.clip(1, most(active))
        for b in active[needed > MAX_PULSES]:
            raise _too_rare(profile, shots[b] - missing[b], pulses[b])
        # An engine judges only the round that it is given.
        if (to_go := needed / most(active)).max() > _GROWTH:
            b = active[to_go.argmax()]
            seconds = to_go.mean() * np.count_nonzero(missing) * seconds_for(b, offered[b])
            require_time(
                request, seconds, MAX_SAMPLING_SECONDS, "Take fewer, or lower min_photons."
            )
        if len(empty := active[got == 0]):
            b = empty[pulses[empty].argmax()]
            seconds = seconds_for(b, offered[b])
            if pulses[b] >= MAX_SHOTS or seconds * max(1, pulses[b] / offered[b]) > SEARCH_SECONDS:
                raise _too_rare(profile, 0, pulses[b])
    if in_order:
        return Histograms.join(
            [Histograms.of_block(*Histograms.join(p)[:2]) for p in parts]
        ), pulses
    return Histograms.join([Histograms.pooled(each) for each in parts]), pulses


def _first(passed: Histograms, wanted: int, offered: int, stream: Stream) -> tuple[Histograms, int]:
    """The first `wanted` of the shots that passed, and the pulses up to the last of those."""
    total = passed.multiplicity.sum()
    if total < wanted:
        return passed, offered
    rng = np.random.Generator(np.random.SFC64(stream.tolist()))
    failed = rng.binomial(offered - total, rng.beta(wanted, total - wanted + 1))
    taken, edges = np.empty_like(passed.multiplicity), np.array([0, len(passed.pattern)])
    urn = np.array([total]), np.array([wanted]), rng.integers(2**64, size=1, dtype=np.uint64)
    draw_from_urns(passed.multiplicity, edges, *urn, taken)
    return Histograms.of_block(passed.pattern[taken > 0], taken[taken > 0]), wanted + failed


def _too_rare(profile: DeviceProfile, got: int, pulses: float) -> LimitError:
    return LimitError(
        f"One of these inputs passes detectors.min_photons = {profile.detectors.min_photons} of "
        f'device "{profile.name}" too rarely to be simulated: {got or "none"} of {pulses:.2g} '
        "pulses did. Lower min_photons, or see that every input gives enough light."
    )

"""A detector that fires in every shot, or that gives no counts where some are due."""

from collections.abc import Sequence

import numpy as np
from scipy.special import rel_entr

from photonqrc.acquisition.health.faults import PLAIN, Doubt, Fault, detectors, onset
from photonqrc.acquisition.health.readings import Expectation, Reading
from photonqrc.arrays import Floats

#: The log likelihood ratio at which a detector is taken to be latched high, or silent.
_LATCHED, _SILENT = 25.0, 12.0
_BLOCKS_POOLED = 5
#: A latched detector reports nothing in less than this share of the shots.
_NEVER_EMPTY = 0.05
#: Below this share of the mean rate, a detector's light may be an error of the model.
_FAINT = 0.1
#: An unknown mesh may by chance keep a detector dark in fewer blocks in a row than this.
_BLOCKS_BY_CHANCE = 3


def latched_high(readings: Sequence[Reading], expectation: Expectation) -> Fault | None:
    """Detectors that have lately fired in more of the shots than any light of the circuits can."""
    streak, going = np.zeros(len(expectation.modes)), np.ones(len(expectation.modes), bool)
    for reading in readings[: -_BLOCKS_POOLED - 1 : -1]:
        surprise = _surprise(reading, expectation)
        going &= surprise > 0
        streak += going * surprise
        if not going.any():
            break
    if not (stuck := streak > _LATCHED).any():
        return None

    def evidence(reading: Reading) -> float:
        least = max(_least_empty(reading, expectation).min(), _NEVER_EMPTY)
        return PLAIN if (reading.empty < least * reading.shots)[stuck].any() else -PLAIN

    modes, last = tuple(expectation.modes[stuck].tolist()), readings[-1]
    figures = f"counts in {1 - last.empty[stuck].mean() / last.shots:.0%} of the shots"
    bad = readings[onset(readings, evidence) :]
    # If most detectors fire at once, it is the light.
    if stuck.sum() > max(1, len(stuck) / 2):
        return Fault("the detectors were flooded with light", figures, (), bad, evidence)
    return Fault(f"{detectors(modes)} latched high", figures, modes, bad, evidence)


def without_light(readings: Sequence[Reading], expectation: Expectation) -> Doubt | None:
    """Detectors that have lately reported nothing, though any mesh would send them light."""
    if readings[-1].counts.all():
        return None
    counts = np.array([reading.counts for reading in readings])
    in_streak = np.cumsum(counts[::-1], axis=0)[::-1] == 0
    doubts = []
    for j in np.flatnonzero(in_streak[-1]):
        streak = readings[(first := int(in_streak[:, j].argmax())) :]
        lit = [reading for reading in streak if reading.is_lit]
        if not (seen := sum(reading.counts.sum() for reading in lit)):
            continue
        gain = seen / sum(reading.shots * reading.brightness * len(counts.T) for reading in lit)
        surely_lit = (r for r in lit if r.expected[j] > _FAINT * r.brightness)
        if (due := gain * sum(r.shots * r.expected[j] for r in surely_lit)) <= 10:
            continue
        on_meshes = gain * np.sum([r.shots * expectation.on_any_mesh(r)[:, j] for r in lit], axis=0)
        on_meshes[0] = due
        # With room for a detector that is several times weaker than the others.
        is_sure = np.exp(-on_meshes / 5).mean() < 1e-3
        is_long = not first or len(on_meshes) == 1 or len(lit) >= _BLOCKS_BY_CHANCE
        doubts.append((bool(is_sure and is_long), j, first, np.median(on_meshes)))
    if not doubts:
        return None
    is_sure = any(doubt[0] for doubt in doubts)
    _, silent, firsts, missed = map(list, zip(*(d for d in doubts if d[0] == is_sure), strict=True))

    def evidence(reading: Reading) -> float:
        return -PLAIN if reading.counts[silent].all() else 1.0

    modes = tuple(expectation.modes[silent].tolist())
    verb = "went" if min(firsts) else "was" if len(modes) == 1 else "were"
    figures = f"no counts, where about {np.mean(missed):,.0f} were expected"
    bad = readings[min(firsts) :]
    return Doubt(Fault(f"{detectors(modes)} {verb} silent", figures, modes, bad, evidence), is_sure)


def without_dark_counts(readings: Sequence[Reading], expectation: Expectation) -> Fault | None:
    """Detectors that have lately reported nothing, though dark circuits gave them counts."""
    if readings[-1].counts.all() or not readings[-1].counts.any():
        return None
    counts, shots = np.array([r.counts for r in readings]), np.array([r.shots for r in readings])
    in_streak = np.cumsum(counts[::-1], axis=0)[::-1] == 0
    is_dark = np.array([reading.brightness == 0 for reading in readings])[:, None] & ~in_streak
    dark, before, since = (counts * is_dark).sum(axis=0), shots @ is_dark, shots @ in_streak
    # The chance that all dark counts fell before the streak, if their rate has at most halved.
    surprise = dark * np.log1p(since / 2 / np.maximum(before, 1))
    if not (dead := surprise > _SILENT).any():
        return None
    floor = dark[dead] / before[dead]

    def evidence(reading: Reading) -> float:
        return -PLAIN if reading.counts[dead].all() else min(PLAIN, floor.max() * reading.shots)

    modes, first = tuple(expectation.modes[dead].tolist()), in_streak[:, dead].any(axis=1).argmax()
    figures = f"no counts, where dark counts alone gave {floor.mean():.3g} per shot"
    return Fault(f"{detectors(modes)} went silent", figures, modes, readings[first:], evidence)


def _least_empty(reading: Reading, expectation: Expectation) -> Floats:
    """(detector,): the least chance of an empty shot, with sources far brighter than stated."""
    circuits, sources = expectation.circuits, expectation.twin.sources
    photons = expectation.photons[reading.circuit]
    if expectation.min_photons or expectation.twin.single_photons:
        # A healthy detector may then fire in every shot.
        least = (0.9 - expectation.on_any_mesh(reading).max(axis=0)).clip(0)
    elif not circuits.is_gaussian:
        least = max(0.0, 1 - 2 * reading.brightness * expectation.twin.modes)
    elif circuits.displacement is not None or any(sources.seed_real + sources.seed_imag):
        least = np.exp(-2 * max(photons.sum(), reading.expected.sum()))
    else:
        least = 1 / (1 + 3 * max(photons.max(), reading.expected.max()))
    return np.asarray(np.minimum(least * np.exp(-2 * expectation.dark_counts), 0.5))


def _surprise(reading: Reading, expectation: Expectation) -> Floats:
    """(detector,): how strongly a lack of empty shots speaks against any healthy chip."""
    share = reading.empty / reading.shots
    if not (firing := share < _NEVER_EMPTY).any():
        return np.zeros(len(firing))
    chance = _least_empty(reading, expectation)
    divergence = rel_entr(share, chance) + rel_entr(1 - share, 1 - chance)
    return np.where(firing & (share < chance / 4), reading.shots * divergence, 0)

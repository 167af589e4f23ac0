"""The chance of each event on a chip, from the model, and which events have an exact one."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import combinations, compress

import numpy as np
from scipy.sparse import csr_array

from photonqrc.arrays import Floats, Ints
from photonqrc.calibration.tables import count_distribution
from photonqrc.calibration.validation.by_patterns import (
    counts_below,
    marginals,
    needs_patterns,
    total_tails,
)
from photonqrc.calibration.validation.events import HIGHEST_ORDER, Events, bits, each_detector
from photonqrc.counts.features import count_features, feature_modes, features_among
from photonqrc.derivatives.generating import Points, generating
from photonqrc.model.chip import detection_of, interferometer, light_of
from photonqrc.model.exact import exact_features
from photonqrc.model.questions import require_exact_patterns
from photonqrc.optics.detectors.detection import Detection
from photonqrc.optics.detectors.steady_state import steady_features, steady_state_cost
from photonqrc.optics.gaussian.total_photons import total_photon_chances
from photonqrc.optics.subsets import subsets_up_to
from photonqrc.spec.calibration import AFTERPULSING, DARK, DEAD_PULSES, OUTPUT
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.parts import PARAMETERS
from photonqrc.spec.profile import DeviceProfile

#: Whole click patterns are counted on this many detectors.
WATCHED = 8
LEVELS = np.array([1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 24, 32, 48, 64, 96, 128])
LARGEST_TOTAL = 200
ENTRIES_AT_ONCE = 2_000_000
#: What the steady state of pairs, and of larger sets, may take for all circuits.
PAIR_SECONDS, LARGER_SECONDS = 20.0, 2.0
#: The rounding error of a probability.
ROUNDING = 1e-14


def events_for(chip: DeviceProfile, circuits: Circuits, detectors: Iterable[int]) -> Events:
    """Events that span the chip's light, and have an exact chance. No shot has a say in them."""
    detectors = tuple(detectors)
    half = chip.modes // 2 if chip.paired else chip.modes
    watched = tuple(sorted(sorted(detectors, key=lambda d: d % half)[:WATCHED]))
    if needs_patterns(chip):
        require_exact_patterns(chip, "A validation")
        # One count more than the chip is meant to give shows second photons.
        most = 1 + (chip.n_sources if chip.single_photons else chip.detectors.min_photons)
        levels = LEVELS[min(most, max(chip.detectors.ceiling or [most]), 4) >= LEVELS]
        order = min(most, HIGHEST_ORDER) if chip.single_photons else 2
        return Events(
            detectors, levels, np.ones(len(detectors), int), watched, order, most, "photons"
        )
    brightest = circuits[circuits.photons.sum(axis=1).argmax(keepdims=True)]
    unlimited = with_detectors(chip, kind="number", pixels=(0,), saturation=None)
    means = exact_features(rested(unlimited), brightest, 1)[0, list(detectors)]
    ceiling = np.full(chip.modes, chip.detectors.ceiling or LARGEST_TOTAL)[list(detectors)]
    levels = LEVELS[min(ceiling.max() + 1, 8 + 8 * means.max()) >= LEVELS]
    events = Events(detectors, levels, np.ones_like(ceiling), watched, HIGHEST_ORDER)
    if chip.detectors.have_memory:
        events = events if is_exact(chip, events.simple()) else fired_pixels(chip, events)
        return within_reach(chip, len(circuits), events)
    if ceiling.max() == 1 or any(chip.detectors.pixels) or any(chip.detectors.crosstalk):
        return replace(events, largest_total=len(watched), total_of="clicks")
    # Saturation leaves "a total of k or more" as it is while k is within every ceiling.
    total = int(min(ceiling.min(), LARGEST_TOTAL, 10 + 4 * means.sum()))
    return replace(events, largest_total=total, total_of="photons")


def within_reach(chip: DeviceProfile, circuits: int, events: Events) -> Events:
    """Without the orders whose steady state would take too long."""
    while events.highest_order > 1:
        allowed = PAIR_SECONDS if events.highest_order == 2 else LARGER_SECONDS
        if circuits * steady_state_seconds(chip, events) <= allowed:
            break
        events = replace(events, highest_order=events.highest_order - 1)
    return events


def steady_state_seconds(chip: DeviceProfile, events: Events) -> float:
    """What the highest order takes for one circuit."""
    if not chip.detectors.have_memory:
        return 0.0
    detectors = events.watched if events.highest_order > 2 else events.detectors
    return steady_state_cost(
        _detection(chip, detectors), min(events.highest_order, len(detectors))
    )[0]


def fired_pixels(chip: DeviceProfile, events: Events) -> Events:
    """The events that have an exact chance whatever the memory of the chip's detectors."""
    return replace(events, levels=LEVELS[:1], pixels=_pixels(chip, events))


def is_exact(chip: DeviceProfile, events: Events) -> bool:
    """Whether `probabilities` holds for these events of one or two detectors."""
    detectors = chip.detectors
    by_pixel = events.pixels.max() > 1 or detectors.have_memory
    if by_pixel and not np.array_equal(events.pixels, _pixels(chip, events)):
        return False
    clicks_only = events.levels[-1] == 1 or max(detectors.ceiling or (2,)) == 1
    return clicks_only or not any(detectors.afterpulsing)


def untested(chip: DeviceProfile, events: Events) -> str:
    """The evidence that is left out for this chip, in a sentence."""
    if needs_patterns(chip):
        return (
            "Not tested for single photons or under a post-selection: correlations beyond the "
            "rates of sets of detectors, and rival light."
        )
    if not chip.detectors.have_memory:
        return ""
    orders = range(events.highest_order + 1, min(HIGHEST_ORDER, len(events.watched)) + 1)
    lacking = [f"order {k}" for k in orders] + ["counts above 1"] * (len(events.levels) == 1)
    return (
        "Not tested, because of the detectors' dead time or afterpulsing: "
        f"{', '.join([*lacking, 'totals', 'correlations'])} and rival light."
    )


def probabilities(chip: DeviceProfile, circuits: Circuits, events: Events) -> Floats:
    """(circuit, event)."""
    parts = in_parts(len(circuits), max(chip.modes, chip.n_beams))
    return np.vstack([_chances(chip, circuits[part], events) for part in parts]).clip(0, 1)


def _chances(chip: DeviceProfile, circuits: Circuits, events: Events) -> Floats:
    found, (sets, signs, groups) = np.zeros((len(circuits), len(events.each))), dark_sets(events)
    if needs_patterns(chip):
        dark = marginals(chip, circuits, [events.each[k].detectors for k in sets], [0] * len(sets))
        found[:, sets] = 1 + dark @ signs.T
        found[:, : events.n_alone] = 1 - counts_below(chip, circuits, events).reshape(len(dark), -1)
        found[:, events.larger.stop :] = total_tails(chip, circuits, events)
        return found
    if chip.detectors.have_memory:
        found[:, sets] = _steady_state(chip, circuits, events)
    else:
        found[:, sets] = 1 + np.hstack([generating(chip, circuits, p) for p in groups]) @ signs.T
    clicks = found[:, : events.modes]
    if len(events.levels) > 1:
        below = count_distribution(chip, circuits, int(events.levels[-1])).cumsum(axis=0)
        tails = (1 - below[events.levels - 1][..., events.detectors]) * within_ceiling(chip, events)
        # Whether a detector is ready has no bearing on the light of this pulse.
        ready = clicks / tails[0].clip(ROUNDING) if chip.detectors.have_memory else 1
        found[:, events.modes : events.n_alone] = np.hstack(tails[1:] * ready)
    if events.total_of == "clicks":
        patterns = click_patterns(chip, circuits, events.watched)
        found[:, events.larger.stop :] = events.click_totals(patterns)
    if events.total_of == "photons":
        seen = np.isin(np.arange(chip.modes), events.detectors).astype(float)
        chances = total_photon_chances(
            light_of(scaled(chip, seen, OUTPUT, DARK), circuits), events.largest_total
        )
        found[:, events.larger.stop :] = 1 - chances.cumsum(axis=1)
    return found


def _steady_state(chip: DeviceProfile, circuits: Circuits, events: Events) -> Floats:
    """(circuit, set): the chance that each set of detectors fires, or one pixel of each."""
    clicking = as_clicks(chip, whole=False)
    found = [features_of(clicking, circuits, events.detectors, 1 + events.has_pairs)]
    if events.highest_order > 2:
        high = features_of(clicking, circuits, events.watched, events.highest_order)
        found.append(high[:, count_features(len(events.watched), 2) :])
    return np.hstack(found) / events.copies[dark_sets(events)[0]]


@lru_cache(maxsize=4)
def dark_sets(events: Events) -> tuple[Ints, csr_array, list[Points]]:
    """For inclusion and exclusion: the events that a set fires, their signs over the sets that
    stay dark, and those sets by size.
    """
    chosen = [k for k, event in enumerate(events.each) if event.photons == len(event.detectors)]
    sets = [events.each[k].detectors for k in chosen]
    return np.array(chosen), *_by_dark_sets(sets, events.detectors, events.pixels)


@lru_cache(maxsize=4)
def _sets_up_to(
    order: int, detectors: tuple[int, ...], pixels: tuple[int, ...]
) -> tuple[csr_array, list[Points]]:
    sets = [tuple(detectors[k] for k in own) for own in feature_modes(len(detectors), order)]
    return _by_dark_sets(sets, detectors, np.array(pixels))


def _by_dark_sets(
    sets: list[tuple[int, ...]], detectors: tuple[int, ...], pixels: Ints
) -> tuple[csr_array, list[Points]]:
    place = {members: k for k, members in enumerate(sets)}
    rows, columns, signs = np.transpose(
        [
            (row, place[subset], (-1) ** size)
            for row, members in enumerate(sets)
            for size in range(1, len(members) + 1)
            for subset in combinations(members, size)
        ]
    )
    share = np.bincount(detectors, 1 / pixels)
    by_size = (np.array([s for s in sets if len(s) == n]) for n in range(1, len(sets[-1]) + 1))
    groups = [Points(members, share[members]) for members in by_size]
    return csr_array((signs.astype(float), (rows, columns))), groups


def click_patterns(chip: DeviceProfile, circuits: Circuits, detectors: tuple[int, ...]) -> Floats:
    """(circuit, pattern): the chance that just those `detectors` fire whose bits are set."""
    return from_dark(dark_chances(chip, circuits, detectors))


def dark_chances(chip: DeviceProfile, circuits: Circuits, detectors: tuple[int, ...]) -> Floats:
    """(circuit, set): the chance that none of the `detectors` fires whose bits are set."""
    return generating(chip, circuits, _all_sets(detectors))


def from_dark(dark: Floats) -> Floats:
    """Click patterns from `dark_chances`, to about 1e-15."""
    return each_detector(dark, ((0, 1), (1, -1)))


@lru_cache(maxsize=4)
def _all_sets(detectors: tuple[int, ...]) -> Points:
    return Points.dark([tuple(compress(detectors, row)) for row in bits(len(detectors))])


def features_of(
    chip: DeviceProfile, circuits: Circuits, detectors: tuple[int, ...], order: int
) -> Floats:
    """(circuit, feature): the exact features of some detectors, at the cost of only those."""
    order = min(order, len(detectors))
    if needs_patterns(chip):
        return exact_features(chip, circuits, order)[
            :, features_among(chip.modes, order, detectors)
        ]
    if ((detection := _detection(chip, detectors)).ceiling == 1).all():
        return _click_features(chip, circuits, detectors, order, detection)
    if len(detectors) == chip.modes:
        return exact_features(chip, circuits, order)
    part, own, places = _part_of(chip, circuits, detectors)
    return exact_features(part, own, order)[:, features_among(part.modes, order, places)]


def _click_features(
    chip: DeviceProfile,
    circuits: Circuits,
    detectors: tuple[int, ...],
    order: int,
    detection: Detection,
) -> Floats:
    """Right to `ROUNDING`, which counts cannot see. The model's own keep every digit of the rarest
    feature, and so take far longer with many distinguishable sources.
    """
    signs, groups = _sets_up_to(order, detectors, tuple(detection.pixels.tolist()))
    subsets = subsets_up_to(len(detectors), order)
    fired = (1 + np.hstack([generating(chip, circuits, p) for p in groups]) @ signs.T).clip(0)
    if detection.has_memory:
        fired = steady_features(fired, fired, detection, subsets)
    return np.asarray(fired * subsets.products(detection.pixels))


def _detection(chip: DeviceProfile, detectors: tuple[int, ...]) -> Detection:
    return Detection._make(values[list(detectors)] for values in detection_of(chip))


def _part_of(
    chip: DeviceProfile, circuits: Circuits, detectors: tuple[int, ...]
) -> tuple[DeviceProfile, Circuits, tuple[int, ...]]:
    """A chip of these detectors and those that talk to them, its circuits, and their places."""
    reach = [-1, 0, 1] if any(chip.detectors.crosstalk) else [0]
    rows = np.unique(np.add.outer(detectors, reach).clip(0, chip.modes - 1))
    per_mode = {
        key: tuple(np.full(chip.modes, values)[rows].tolist())
        for key, values in chip.imperfections().items()
        if PARAMETERS[key].per == "mode"
    }
    part = chip.with_imperfections(per_mode | {"sources.ports": tuple(range(chip.n_sources))})
    light = {k: a for k, a in circuits.settings().items() if k not in ("unitary", "phases")}
    transfer = interferometer(chip, circuits)[:, rows]
    own = Circuits.from_settings(
        light | {"transfer": transfer[0] if len(transfer) == 1 else transfer}
    )
    places = tuple(np.searchsorted(rows, detectors).tolist())
    return part.model_copy(update={"modes": len(rows), "mesh": None}), own, places


def within_ceiling(chip: DeviceProfile, events: Events) -> Floats:
    """(level, 1, detector): 1 where the detector can count that far."""
    ceiling = np.full(chip.modes, chip.detectors.ceiling or np.inf)[list(events.detectors)]
    return np.asarray(events.levels[:, None, None] <= ceiling, float)


def as_clicks(chip: DeviceProfile, *, whole: bool) -> DeviceProfile:
    """With click detectors: one for each `whole` detector, or else one for each pixel."""
    pixels = (0,) if whole else chip.detectors.pixels
    return with_detectors(chip, kind="click", saturation=None, pixels=pixels)


def rested(chip: DeviceProfile) -> DeviceProfile:
    return chip.with_imperfections({DEAD_PULSES: (0,), AFTERPULSING: (0.0,)})


def with_detectors(chip: DeviceProfile, **values: object) -> DeviceProfile:
    return chip.with_imperfections({f"detectors.{name}": v for name, v in values.items()})


def scaled(chip: DeviceProfile, factor: float | Floats, *keys: str) -> DeviceProfile:
    values = chip.imperfections()
    return chip.with_imperfections(
        {key: tuple(np.multiply(values[key], factor).tolist()) for key in keys}
    )


def in_parts(circuits: int, modes: int) -> Iterator[slice]:
    """As many circuits at a time as keep their covariance matrices small."""
    step = max(1, ENTRIES_AT_ONCE // (8 * max(modes, WATCHED) ** 2))
    return (slice(start, start + step) for start in range(0, circuits, step))


def _pixels(chip: DeviceProfile, events: Events) -> Ints:
    return np.full(chip.modes, chip.detectors.pixels).clip(1)[list(events.detectors)]

"""The features, pattern probabilities and yield that infinitely many shots of a chip would give."""

from collections.abc import Sequence

import numpy as np

from photonqrc.arrays import Floats, Patterns
from photonqrc.counts.features import count_features, resolve_order
from photonqrc.counts.post_selection import Total
from photonqrc.errors import InputError, LimitError
from photonqrc.model.chip import detection_of
from photonqrc.model.engines.choice import engine_for
from photonqrc.model.questions import (
    conditions_of,
    moment_entries,
    questions_of,
    require_no_crosstalk,
)
from photonqrc.optics.budget import MAX_RESULT_BYTES, require_affordable, require_memory
from photonqrc.optics.detectors.detection import Detection
from photonqrc.optics.detectors.steady_state import steady_features, steady_state_cost
from photonqrc.optics.subsets import subsets_up_to
from photonqrc.patterns.questions import ANY as ANY
from photonqrc.patterns.questions import Selection
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.profile import DeviceProfile

#: The most that rounding may move a post-selected value. It nears that only at the smallest yields.
TOLERANCE = 1e-4


def exact_features(
    profile: DeviceProfile, circuits: Circuits, order: int, selections: Sequence[Selection] = ()
) -> Floats:
    """(circuit, feature): ⟨Π n_j⟩ of the reported counts, on each set of up to `order` modes.

    Every imperfection of the profile counts, and no photon number is cut off. The shots are those
    that pass `detectors.min_photons` and all `selections`. A request past the limits of
    `optics.budget` raises a `LimitError`.
    """
    order = resolve_order(profile.modes, order)
    shape = (len(circuits), count_features(profile.modes, order))
    _require_room(shape, "features", "Lower max_order")
    if not len(circuits):
        return np.empty(shape)
    if conditions := conditions_of(profile, selections):
        return _given(profile, circuits, moment_entries(profile.modes, order), conditions)[0]
    engine, detection = engine_for(profile, circuits), detection_of(profile)
    if detection.has_memory:
        _require_steady_state(profile, detection, len(circuits), order)
    features = engine.exact(profile, circuits, order)
    if detection.has_memory:
        clicks = features
        if (detection.ceiling != 1).any():
            as_clicks = profile.with_imperfections({"detectors.pixels": tuple(detection.pixels)})
            clicks = engine.exact(as_clicks, circuits, order)
        features = steady_features(features, clicks, detection, subsets_up_to(profile.modes, order))
    # The pixels of a mode are alike, and no feature has two counts of one mode.
    if detection.pixels.max() > 1:
        features *= subsets_up_to(profile.modes, order).products(detection.pixels)
    return features


def pattern_probabilities(
    profile: DeviceProfile,
    circuits: Circuits,
    patterns: Patterns,
    selections: Sequence[Selection] = (),
) -> Floats:
    """(circuit, pattern), among the shots that pass `detectors.min_photons` and all `selections`.

    `patterns` are reported counts over (pattern, mode), with `ANY` for a mode that is ignored.
    """
    return patterns_and_yield(profile, circuits, patterns, selections)[0]


def exact_yield(
    profile: DeviceProfile, circuits: Circuits, selections: Sequence[Selection] = ()
) -> Floats:
    """(circuit,): the share of pulses that pass `detectors.min_photons` and all `selections`."""
    return patterns_and_yield(
        profile, circuits, np.empty((0, profile.modes), np.int16), selections
    )[1]


def patterns_and_yield(
    profile: DeviceProfile,
    circuits: Circuits,
    patterns: Patterns,
    selections: Sequence[Selection] = (),
) -> tuple[Floats, Floats]:
    """`pattern_probabilities` and `exact_yield`, for the work of one."""
    shape, conditions = (len(circuits), len(patterns)), conditions_of(profile, selections)
    _require_room(shape, "probabilities", "Ask for fewer patterns")
    if not (len(circuits) and (len(patterns) or conditions)):
        return np.empty(shape), np.ones(len(circuits))
    return _given(profile, circuits, patterns, conditions)


def _given(
    profile: DeviceProfile, circuits: Circuits, entries: Patterns, conditions: tuple[Total, ...]
) -> tuple[Floats, Floats]:
    """The answers to `entries` among the shots that pass, and the yield."""
    what = "Exact values under post-selection" if conditions else "Exact pattern probabilities"
    require_no_crosstalk(profile, what)
    if profile.detectors.have_memory:
        key = "dead_pulses" if any(profile.detectors.dead_pulses) else "afterpulsing"
        raise InputError(
            f'{what} would leave out the detectors.{key} of device "{profile.name}". Use shots.'
        )
    if conditions:
        entries = np.insert(entries, 0, ANY, axis=0)
    questions = questions_of(profile, entries, conditions)
    answers = engine_for(profile, circuits).answers(profile, circuits, questions)
    values, error = answers.without_rounding(), answers.error
    kept = values[:, 0].copy() if conditions else np.ones(len(values))
    if len(doubtful := np.flatnonzero(~(error < TOLERANCE * kept))):
        c = doubtful[0]
        cause = f"cancellation in its sums leaves a rounding error of {error[c]:.1g}. Use shots"
        if kept[c] < 1e-3:
            share = max(kept[c], 0) + error[c]
            cause = (
                f"at most {share:.1g} of its pulses would pass. Lower detectors.min_photons, "
                "select more photon numbers, or see that every input gives enough light"
            )
        raise LimitError(f"{what} cannot be given for input {c}: {cause}.")
    if conditions:
        values *= 1 / kept[:, None]
    return values[:, bool(conditions) :], kept.clip(0, 1)


def _require_room(shape: tuple[int, int], of: str, advice: str) -> None:
    work = f"{shape[0]:,} inputs with {shape[1]:,} exact {of} each"
    size = 8 * shape[0] * shape[1]
    require_memory(work, size, "memory", MAX_RESULT_BYTES, f"{advice}, or take fewer inputs.")


def _require_steady_state(
    profile: DeviceProfile, detection: Detection, circuits: int, order: int
) -> None:
    if ((detection.ceiling > 1) & (detection.afterpulsing > 0)).any():
        raise InputError(
            f'Device "{profile.name}" has afterpulsing on detectors that saturate. What an '
            "afterpulse adds then depends on the count, which exact features do not follow. Use "
            "shots, or leave out detectors.saturation if the counts stay below it."
        )
    seconds, working_bytes = steady_state_cost(detection, order)
    work = f"Exact features of {circuits:,} inputs up to order {order}, with the detectors' memory,"
    require_affordable(work, circuits * seconds, working_bytes)

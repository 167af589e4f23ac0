"""What exact values ask of a chip's counts, and under which post-selection."""

from collections.abc import Sequence

import numpy as np

from photonqrc.arrays import Patterns
from photonqrc.counts.post_selection import Total
from photonqrc.errors import InputError
from photonqrc.model.chip import detection_of
from photonqrc.optics.subsets import subsets_up_to
from photonqrc.patterns.questions import ANY, MEAN, Detector, Questions, Selection
from photonqrc.spec.profile import DeviceProfile


def conditions_of(profile: DeviceProfile, selections: Sequence[Selection]) -> tuple[Total, ...]:
    """The profile's post-selection and these, with one for each set of modes that is bounded."""
    found: dict[tuple[int, ...], Total] = {}
    own = Total(tuple(range(profile.modes)), profile.detectors.min_photons, None)
    for each in (own, *selections):
        modes = tuple(sorted(each.modes))
        known = found.get(modes, Total(modes, 0, None))
        most = min((n for n in (known.most, each.most) if n is not None), default=None)
        found[modes] = Total(modes, max(known.fewest, each.fewest), most)
    return tuple(each for each in found.values() if each.fewest or each.most is not None)


def questions_of(
    profile: DeviceProfile, entries: Patterns, conditions: tuple[Total, ...] = ()
) -> Questions:
    detection = detection_of(profile)
    ceilings = detection.ceiling * detection.pixels
    detectors = tuple(map(Detector, detection.pixels.tolist(), ceilings.tolist()))
    return Questions(entries.astype(np.int16, copy=False).tobytes(), detectors, conditions)


def moment_entries(modes: int, order: int) -> Patterns:
    """(feature, mode): the question that each feature answers."""
    subsets = subsets_up_to(modes, order)
    entries = np.full((subsets.n_features, modes), ANY, np.int16)
    entries[np.repeat(np.arange(len(entries)), np.diff(subsets.edges[1:])), subsets.member] = MEAN
    return entries


def require_no_crosstalk(profile: DeviceProfile, what: str) -> None:
    if detection_of(profile).crosstalk.any():
        raise InputError(
            f'{what} would leave out the detectors.crosstalk of device "{profile.name}". Use '
            "shots, which have it."
        )


def require_exact_patterns(profile: DeviceProfile, purpose: str) -> None:
    """For work in which shots are no way out. `purpose` begins the refusal: "A validation"."""
    for key in ("crosstalk", "dead_pulses", "afterpulsing"):
        if any(getattr(profile.detectors, key)):
            raise InputError(
                f"{purpose} needs the exact probabilities of patterns here, and they would leave "
                f'out the detectors.{key} of device "{profile.name}". If its effect is small, use '
                "a copy of the profile without that key."
            )

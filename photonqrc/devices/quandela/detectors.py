"""Whether a profile's detectors are ones that a platform has."""

from typing import Any

import numpy as np

from photonqrc.arrays import Floats
from photonqrc.devices.quandela.experiments import detectors_of
from photonqrc.devices.quandela.library import pcvl
from photonqrc.errors import InputError
from photonqrc.spec.profile import DeviceProfile

_MOST_PHOTONS_TRIED = 6


def require_detectors(profile: DeviceProfile, platform: str, theirs: list[Any]) -> None:
    """Any detector can serve as a click detector. One that counts must count as the profile's.

    `theirs` has one for each of the profile's modes, or None where the platform states none.
    """
    for mode, (own, real) in enumerate(zip(detectors_of(profile), theirs, strict=True)):
        if own.max_detections == 1 or (real is not None and _alike(own, real)):
            continue
        found = f"{platform} does not say how detector {mode} counts"
        if real is not None:
            most = real.max_detections
            counts = "counts every photon" if most is None else f"counts up to {most}"
            found = f"Detector {mode} of {platform} {counts}"
        raise InputError(
            f'{found}, and device "{profile.name}" describes another. In [detectors], set '
            f'{_counting_like(theirs)}kind = "click".'
        )


def _counting_like(theirs: list[Any]) -> str:
    """The setting that describes these detectors, if there is one."""
    if None in theirs:
        return ""
    most = [each.max_detections or 0 for each in theirs]
    if not any(most):
        return "no pixels or saturation, or "
    with_pixels = (pcvl.Detector.ppnr(each or None) for each in most)
    if max(most) > 1 and all(map(_alike, with_pixels, theirs)):
        return f"pixels = {most}, or "
    if most[0] > 1 and all(_alike(pcvl.Detector.ppnr(None, most[0]), each) for each in theirs):
        return f"saturation = {most[0]}, or "
    return ""


def _alike(one: Any, other: Any) -> bool:
    if one.max_detections != other.max_detections:
        return False
    return bool(np.allclose(_resolving(one), _resolving(other), atol=0.01))


def _resolving(detector: Any) -> Floats:
    """The chance that n photons give n counts if none is lost, which is the profile's matter."""
    photons = range(1, _MOST_PHOTONS_TRIED + 1)[: detector.max_detections]
    chances = np.array(
        [pcvl.BSDistribution(detector.detect(n))[pcvl.FockState([n])] for n in photons]
    )
    return np.asarray(chances / chances[0] ** np.array(photons))

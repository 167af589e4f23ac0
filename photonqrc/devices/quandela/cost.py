"""The billed shots that a run is expected to take."""

from collections.abc import Mapping

import numpy as np

from photonqrc.model.sampling import sample_counts
from photonqrc.spec.circuits import Batch, Circuits
from photonqrc.spec.profile import DeviceProfile

_COUNTING = ("detectors.pixels", "detectors.saturation")
#: Interference can forbid a coincidence, but on a real chip never wholly.
_MOST_VISIBILITY = 0.9
_PILOT_SHOTS = 400


def light_of(profile: DeviceProfile) -> dict[str, float]:
    """The profile's values of the figures that a platform states."""
    loss, sources = profile.transmission, profile.sources
    return {
        "transmission": float(np.mean(loss.input) * np.mean(loss.output)),
        "visibility": float(np.mean(sources.visibility)),
        "g2": float(np.mean(sources.g2)),
    }


def billed_per_shot(
    profile: DeviceProfile, circuits: Circuits, stated: Mapping[str, float]
) -> float:
    """The pulses with any detection, for each that passes the post-selection.

    It is simulated, with the platform's own figures where it has `stated` them.
    """
    light = light_of(profile) | dict(stated)
    kept = {key: each for key, each in profile.imperfections().items() if key in _COUNTING}
    kept["transmission.output"] = (light["transmission"],)
    kept["sources.visibility"] = (min(light["visibility"], _MOST_VISIBILITY),)
    model = profile.nominal().with_imperfections(kept)
    pulses = sample_counts(model, Batch.of(circuits, _PILOT_SHOTS, seed=0)).pulses()
    detecting = 1 - (1 - light["transmission"]) ** profile.n_sources
    return float(np.maximum(1, detecting * pulses / _PILOT_SHOTS).mean())

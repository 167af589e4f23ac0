"""How many unrecorded pulses bring detectors with memory to their steady state."""

import numpy as np

from photonqrc.arrays import Ints
from photonqrc.errors import LimitError
from photonqrc.model.engines.base import row_bytes
from photonqrc.model.engines.choice import engine_for
from photonqrc.optics.budget import MAX_WORKING_BYTES
from photonqrc.optics.detectors.detection import Detection
from photonqrc.optics.detectors.in_time import settling_pulses
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.parts import Detectors
from photonqrc.spec.profile import DeviceProfile

# In dead times. It is enough for faint light, and for any afterpulsing.
_LEAST_CYCLES = 200


def warm_up_pulses(profile: DeviceProfile, detection: Detection, circuits: Circuits) -> Ints:
    """(circuit,), or a `LimitError` where they would not fit in memory."""
    least = _LEAST_CYCLES * (int(detection.dead_pulses.max()) + 1) * detection.has_memory
    pulses = np.full(len(circuits), float(least))
    # Fock and cat states have no exact features behind crosstalk, which changes the rates little.
    is_gaussian = circuits.is_gaussian and not profile.single_photons
    kept = ("dark_counts", "crosstalk") if is_gaussian else ("dark_counts",)
    counting = Detectors().model_copy(update={key: getattr(profile.detectors, key) for key in kept})
    clicking = counting.model_copy(update={"pixels": tuple(detection.pixels)})
    # The mean count is cheap, and bounds the chance of a click. That settles most circuits.
    doubtful = np.arange(len(circuits) * detection.dead_pulses.any())
    for detectors, share in ((counting, 1 / detection.pixels), (clicking, 1)):
        if len(doubtful):
            chip = profile.model_copy(update={"detectors": detectors})
            clicks = share * engine_for(profile, circuits).exact(chip, circuits[doubtful], 1)
            pulses[doubtful] = settling_pulses(clicks, detection).max(axis=1).clip(least)
            doubtful = np.flatnonzero(pulses > least)
    if pulses.max(initial=0) > (most := MAX_WORKING_BYTES // row_bytes(profile.modes)) + least:
        raise LimitError(
            "This light makes a detector fire almost as soon as its dead time ends, so it keeps "
            f"the rhythm that it began with for over {most:,} pulses. Its shots would depend on "
            "when it started. Lower the brightness or detectors.dead_pulses."
        )
    return np.asarray(np.ceil(pulses), np.int64)

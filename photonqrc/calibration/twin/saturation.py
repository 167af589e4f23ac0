"""Where the detectors stop counting. The fit does not depend on it, but the twin does."""

import numpy as np

from photonqrc.calibration.tables import count_distribution
from photonqrc.calibration.twin.evidence import Evidence
from photonqrc.counts.table import MAX_COUNT
from photonqrc.spec.profile import DeviceProfile

#: That none of so many expected shots came has a chance of 5 in 100,000.
SHOTS_MISSED = 10
LARGEST_LOOKED_AT = 200


def find_saturation(chip: DeviceProfile, evidence: Evidence) -> tuple[int, ...] | None:
    """A detector stops at its largest count if the light of `chip` should often have passed it.

    Otherwise the profile's own saturation stands, unless the detector counted further.
    """
    if chip.detectors.kind == "click":
        return None
    largest = evidence.largest
    looked_at = np.minimum(largest, LARGEST_LOOKED_AT)
    chances = count_distribution(chip, evidence.circuits, looked_at.max() + 1)
    within = chances.cumsum(axis=0)[looked_at, :, np.arange(chip.modes)]
    stops = ((1 - within) @ evidence.shots > SHOTS_MISSED) & (largest == looked_at) & (largest > 0)
    stated = np.full(chip.modes, chip.detectors.saturation or MAX_COUNT)
    found = np.where(stops, largest, np.where(largest > stated, MAX_COUNT, stated))
    return None if (found == MAX_COUNT).all() else tuple(found.tolist())

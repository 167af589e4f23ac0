"""Features of a single-photon chip under its post-selection, and their gradient."""

from collections.abc import Callable, Collection, Iterator

import numpy as np
from scipy.sparse import csr_array

from photonqrc.arrays import Floats, Patterns
from photonqrc.counts.patterns import all_patterns, count_patterns
from photonqrc.derivatives.chain import Slopes, through_interferometer
from photonqrc.derivatives.features import Statistics
from photonqrc.derivatives.photon_patterns import PhotonPatterns
from photonqrc.errors import InputError, LimitError
from photonqrc.model.chip import detection_of, interferometer
from photonqrc.model.questions import questions_of
from photonqrc.patterns.by_table import table_weights
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.profile import DeviceProfile

#: Of the photons before the detectors, those that lost some included: 6 photons in 12 modes.
MAX_PATTERNS = 20_000
#: The permanent takes memory for each pattern and each set of sources.
MAX_PHOTONS = 8


class ReportedPatterns:
    """The `patterns` that a chip keeps of its own photons, over (pattern, mode).

    Second photons, dark counts and the other faults that add or hide counts are refused.
    """

    def __init__(self, profile: DeviceProfile) -> None:
        detection, photons = detection_of(profile), profile.n_sources
        adds = (*profile.sources.g2, *profile.detectors.dark_counts, *detection.crosstalk)
        if any(adds) or detection.has_memory:
            raise InputError(
                "Derivatives of single photons are for chips with no g2, dark counts, crosstalk, "
                f'dead time or afterpulsing. Take those out of the profile of "{profile.name}".'
            )
        size = count_patterns(profile.modes, 0, photons)
        if size > MAX_PATTERNS or photons > MAX_PHOTONS:
            raise LimitError(
                f"{photons} photons in {profile.modes} modes give {size:,} patterns. The limit for "
                f"a design is {MAX_PHOTONS} photons and {MAX_PATTERNS:,} patterns. List fewer "
                "sources.ports."
            )
        least, ceiling = profile.detectors.min_photons, detection.ceiling * detection.pixels
        self.patterns: Patterns = all_patterns(
            profile.modes, least, photons, np.where(ceiling, ceiling, photons).tolist()
        )
        if not len(self.patterns):
            raise InputError(
                f"detectors.min_photons = {least} is more than the {photons} photons of "
                f'"{profile.name}" can give. Lower it.'
            )
        events = all_patterns(profile.modes, 0, photons)
        #: (pattern of photons, reported pattern): the chance that one gives the other.
        self.response = csr_array(table_weights(events, questions_of(profile, self.patterns)).T)


def photon_features(
    reported: ReportedPatterns, values: csr_array, chip: DeviceProfile
) -> Callable[[Circuits, Collection[str]], Statistics]:
    """`moments` are the means of `values`, and then the chance of each of the kept patterns.

    `values` is (pattern, feature). Gradients are for settings of the interferometer.
    """
    return lambda circuits, names: Statistics(
        _ByPatterns(reported, values, chip, circuits, names), circuits, names
    )


class _ByPatterns:
    def __init__(
        self,
        reported: ReportedPatterns,
        values: csr_array,
        profile: DeviceProfile,
        circuits: Circuits,
        names: Collection[str],
    ) -> None:
        self._response, self._of_pattern = reported.response, values
        self._chip = profile, circuits
        self._names, loss = names, profile.transmission
        transfer = np.sqrt(loss.output)[:, None] * interferometer(profile, circuits)
        shape = len(circuits), profile.modes, profile.n_sources
        self._photons = PhotonPatterns(
            np.broadcast_to(transfer * np.sqrt(loss.input), shape),
            np.full(profile.n_sources, profile.sources.visibility),
        )
        passed = self._photons.chances @ self._response
        # A circuit that keeps no shot then has no features, and no slope.
        self._yield = passed.sum(axis=1, keepdims=True).clip(1e-100)
        self._chances = passed / self._yield
        self.values: Floats = np.hstack([self._chances @ values, self._chances])

    def gradients(self, weights: Floats) -> Iterator[Slopes]:
        width = self._of_pattern.shape[1]
        d_chances = weights[:, width:] + weights[:, :width] @ self._of_pattern.T
        d_chances -= (d_chances * self._chances).sum(axis=1, keepdims=True)
        d_transfer = self._photons.gradient((d_chances / self._yield) @ self._response.T)
        rows = np.arange(d_transfer.shape[1])[None]
        slopes = through_interferometer(*self._chip, d_transfer[:, None], rows, self._names)
        yield {name: slopes[name] for name in self._names}

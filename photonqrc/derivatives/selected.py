"""Features of Gaussian light among the shots with one count or more, or two, and their gradient.

The shots that fail are empty, or have one count. They add to no product of two detectors, so
⟨f⟩ among those that pass is (⟨f⟩ − the chance of f's lone count) / yield.
"""

from collections.abc import Collection

import numpy as np

from photonqrc.arrays import Floats
from photonqrc.derivatives.chain import Slopes
from photonqrc.derivatives.features import Features, LoneCounts, Statistics
from photonqrc.errors import InputError
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.profile import DeviceProfile

MOST_MIN_PHOTONS = 2
#: A smaller yield is mostly rounding.
_LEAST_YIELD = 1e-9


class SelectedFeatures(Statistics):
    """`moments` begin with `exact_features(profile, circuits, 2)`.

    Their shot noise depends on the rest: the `Features.moments` of all pulses, each detector's
    chance of a lone count that fails, and 1 / yield.
    """

    def __init__(self, profile: DeviceProfile, circuits: Circuits, names: Collection[str]) -> None:
        if not 0 < (least := profile.detectors.min_photons) <= MOST_MIN_PHOTONS:
            raise InputError(f"These derivatives are for min_photons = 1 or 2, not {least}.")
        self._every = Features(profile.unselected(), circuits, names)
        self._failing = LoneCounts(profile.unselected(), circuits, names, least - 1)
        self._modes, failing = profile.modes, self._failing.moments
        self._pulses = 1 / (1 - failing.sum(axis=1, keepdims=True)).clip(_LEAST_YIELD)
        lone = failing[:, 1:] if least > 1 else np.zeros((len(failing), profile.modes))
        self._values = self._every.values * self._pulses
        self._values[:, : self._modes] -= lone * self._pulses
        self.moments = np.hstack([self._values, self._every.moments, lone, self._pulses])

    def gradient(self, weights: Floats) -> Slopes:
        width, modes = self._values.shape[1], self._modes
        weights = np.pad(weights, [(0, 0), (0, self.moments.shape[1] - weights.shape[1])])
        d_values, d_every, d_lone, d_pulses = np.split(weights, [width, -1 - modes, -1], axis=1)
        d_every[:, :width] += d_values * self._pulses
        d_lone -= d_values[:, :modes] * self._pulses
        d_logarithm = (d_values * self._values).sum(axis=1, keepdims=True) + d_pulses * self._pulses
        d_failing = np.pad(d_lone, [(0, 0), (1, 0)]) + d_logarithm * self._pulses
        slopes = self._failing.gradient(d_failing[:, : self._failing.moments.shape[1]])
        return {name: slopes[name] + slope for name, slope in self._every.gradient(d_every).items()}

"""Moments of one input at a time, as a feedback loop asks for them.

Setting up a batch takes ten times as long as sampling a small chip. Where only the squeezing
changes from call to call, that is done once here. The shots are those of `sample_counts`.
"""

import math

import numpy as np

from photonqrc.arrays import Floats
from photonqrc.counts.sums import histogram_sums
from photonqrc.model.chip import detection_of, light_of
from photonqrc.optics.gaussian.generating import real_map
from photonqrc.optics.gaussian.samplers.click_tree import sample_click_tree, sample_clicks
from photonqrc.optics.gaussian.samplers.count_tree import sample_small_trees
from photonqrc.optics.gaussian.samplers.forecast import Sampler, small_tree
from photonqrc.optics.random import block_streams
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.profile import DeviceProfile

#: More inputs than this share the set-up of a batch well enough, and gain from its threads.
FEW_INPUTS = 16
# The largest squeezing of a call is rounded up to a multiple of this, and each is judged once.
_STEP = 1 / 16


class FeedbackMoments:
    """For `shots` of circuits that differ from `circuit` in their squeezing alone."""

    def __init__(self, profile: DeviceProfile, circuit: Circuits, shots: int, order: int) -> None:
        self._profile, self._circuit, self._shots, self._order = profile, circuit, shots, order
        self._rest = _all_but_squeezing(circuit)
        self._tree: dict[int, Sampler | None] = {}
        detection = detection_of(profile)
        self._applies = circuit.is_gaussian and not (
            profile.single_photons
            or profile.detectors.min_photons
            or detection.is_random
            or detection.has_memory
        )
        if not self._applies:
            return
        light = self._light = light_of(profile, self._squeezed_by(1.0))
        self._applies = all(a is None for a in (light.common, light.displacement, light.thermal))
        if self._applies:
            # A quadrature's excess is expm1(±2r) / 2, as in `source_excess`. r may have a sign.
            self._source = np.arange(2 * light.beams) % light.squeezing.shape[2]
            gain = 2 * light.by_beam(light.squeezing[0])
            self._gain = np.hstack([gain, -gain])[:, None]
            to_modes = real_map(light)[0]
            self._left, self._right = to_modes / 2, to_modes.T.copy()

    def means(self, circuits: Circuits, seed: int) -> Floats | None:
        """(circuit, feature), or None if these circuits need the general way."""
        r = circuits.squeezing
        if not (
            self._applies and r.dtype.kind == "f" and self._rest == _all_but_squeezing(circuits)
        ):
            return None
        level = math.ceil(np.maximum.reduce(abs(r), None) / _STEP)
        if level not in self._tree:
            brightest = light_of(self._profile, self._squeezed_by(level * _STEP))
            self._tree[level] = small_tree(brightest, self._shots)
        if self._tree[level] is None:
            return None
        excess = np.expm1(r.take(self._source, 1)[:, None, None] * self._gain)
        covariance = (self._left * excess) @ self._right
        shots = np.array([self._shots] * len(r))
        streams = block_streams(seed, np.arange(len(r)), 0, shots)
        dark, ceiling = self._light.dark_counts, self._light.ceiling
        if self._tree[level] is sample_click_tree:
            found = sample_clicks(covariance, covariance.shape[1], dark, shots, streams)
        elif (counted := sample_small_trees(covariance, dark, shots, streams)) is None:
            return None
        else:
            found = counted if ceiling is None else counted.first(len(r)).saturated(ceiling)
        return histogram_sums(*found, self._order) / self._shots

    def _squeezed_by(self, r: float) -> Circuits:
        squeezing = np.full(self._circuit.squeezing.shape, r)
        return Circuits.from_settings(self._circuit.settings() | {"squeezing": squeezing})


def _all_but_squeezing(circuits: Circuits) -> dict[str, bytes]:
    return {name: a.tobytes() for name, a in vars(circuits).items() if name != "squeezing"}

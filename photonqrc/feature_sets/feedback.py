"""Moments of one input at a time, as a feedback loop asks for them.

Setting up a batch takes ten times as long as sampling a small chip. What does not change from call
to call is done once here. The shots are those of `sample_counts`.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photonqrc.arrays import Floats
from photonqrc.counts.estimate import feature_means
from photonqrc.counts.screened import trusted
from photonqrc.counts.sums import ROWS_WORTH_ONE_THREAD, histogram_sums
from photonqrc.model.chip import detection_of, light_of
from photonqrc.model.sampling import sample_counts
from photonqrc.optics.gaussian.generating import determinant_matrices, real_map
from photonqrc.optics.gaussian.samplers.click_tree import sample_click_tree, sample_clicks
from photonqrc.optics.gaussian.samplers.count_tree import sample_small_trees
from photonqrc.optics.gaussian.samplers.forecast import Sampler, small_tree
from photonqrc.optics.histograms import Histograms
from photonqrc.optics.random import block_streams
from photonqrc.spec.circuits import Batch, Circuits
from photonqrc.spec.profile import DeviceProfile

#: More inputs than this share the set-up of a batch well enough, and gain from its threads.
FEW_INPUTS = 16
# A call's largest value of each of these is rounded up to a multiple of the step, and judged once.
_BRIGHTNESS = ("squeezing", "displacement", "thermal")
_STEP = 1 / 16


class FeedbackMoments:
    """For `shots` of a few circuits. It is quickest where they differ from `circuit` only in r."""

    def __init__(self, profile: DeviceProfile, circuit: Circuits, shots: int, order: int) -> None:
        self._profile, self._shots, self._order = profile, shots, order
        self._trees: dict[tuple[int, ...], Sampler | None] = {}
        self._rest = None
        detection = detection_of(profile)
        self._takes_trees = circuit.is_gaussian and not (
            profile.single_photons
            or profile.detectors.min_photons
            or min(profile.sources.visibility) < 1
            or detection.is_random
            or detection.has_memory
        )
        if not self._takes_trees:
            return
        light = self._light = light_of(profile, _evenly_lit(circuit, {"squeezing": 1.0}))
        if light.displacement is None and light.thermal is None:
            self._rest = _all_but_squeezing(circuit)
            # A quadrature's excess is expm1(±2r) / 2, as in `source_excess`. r may have a sign.
            self._source = np.arange(2 * light.beams) % light.squeezing.shape[2]
            gain = 2 * light.by_beam(light.squeezing[0])
            self._gain = np.hstack([gain, -gain])[:, None]
            to_modes = real_map(light)[0]
            self._left, self._right = to_modes / 2, to_modes.T.copy()

    def means(self, circuits: Circuits, seed: int) -> Floats:
        """(circuit, feature)"""
        if (found := self._from_tree(circuits, seed)) is None:
            counts = sample_counts(self._profile, Batch.of(circuits, self._shots, seed))
            if len(counts.pattern) > ROWS_WORTH_ONE_THREAD:
                return feature_means(trusted(counts), self._order)
            pattern, multiplicity, edges = counts.kernel_arrays()
            found = Histograms(pattern, multiplicity, edges[1:] - edges[:-1])
        return histogram_sums(*found, self._order) / self._shots

    def _from_tree(self, circuits: Circuits, seed: int) -> Histograms | None:
        """None if these circuits need the general way."""
        if not (self._takes_trees and circuits.is_gaussian):
            return None
        levels = tuple([_level(getattr(circuits, name)) for name in _BRIGHTNESS])
        if levels not in self._trees:
            largest = {name: k * _STEP for name, k in zip(_BRIGHTNESS, levels, strict=True)}
            brightest = light_of(self._profile, _evenly_lit(circuits[:1], largest))
            self._trees[levels] = small_tree(brightest, self._shots)
        if (tree := self._trees[levels]) is None:
            return None
        shots, light = np.array([self._shots] * len(circuits)), self._light
        streams = block_streams(seed, np.arange(len(shots)), 0, shots)
        given = self._matrices(circuits), light.squeezing.shape[1], light.dark_counts
        if tree is sample_click_tree:
            return sample_clicks(*given, shots, streams)
        found = sample_small_trees(*given, shots, streams)
        if found is None or light.ceiling is None:
            return found
        return found.first(len(shots)).saturated(light.ceiling)

    def _matrices(self, circuits: Circuits) -> Floats:
        r = circuits.squeezing
        if r.dtype.kind != "f" or self._rest != _all_but_squeezing(circuits):
            return determinant_matrices(light_of(self._profile, circuits))
        excess = np.expm1(r.take(self._source, 1)[:, None, None] * self._gain)
        covariance: Floats = (self._left * excess) @ self._right
        return covariance


def _level(values: NDArray[Any] | None) -> int:
    return 0 if values is None else math.ceil(np.maximum.reduce(abs(values), None) / _STEP)


def _evenly_lit(circuit: Circuits, values: dict[str, float]) -> Circuits:
    even = {name: np.full(circuit.squeezing.shape, value) for name, value in values.items()}
    return Circuits.from_settings(circuit.settings() | even)


def _all_but_squeezing(circuits: Circuits) -> dict[str, bytes]:
    return {name: a.tobytes() for name, a in vars(circuits).items() if name != "squeezing"}

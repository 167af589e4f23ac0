"""Features to order 2 and click patterns, and the gradient of any weighted sum of them."""

from collections.abc import Callable, Collection, Iterator
from functools import reduce
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array

from photonqrc.arrays import Floats
from photonqrc.derivatives.beams import beams_of
from photonqrc.derivatives.chain import Slopes, pull_back, smooth
from photonqrc.derivatives.generating import Generating, Points
from photonqrc.derivatives.grid import Grid
from photonqrc.derivatives.moments import Moments
from photonqrc.errors import InputError
from photonqrc.model.chip import detection_of, light_of
from photonqrc.spec.calibration import AFTERPULSING, CROSSTALK, VISIBILITY
from photonqrc.spec.circuits import SETTINGS, Circuits
from photonqrc.spec.parts import UNLIMITED
from photonqrc.spec.profile import DeviceProfile

#: n = [(1 + h)ⁿ − (1 − h)ⁿ] / 2h, to within h² n³ / 6. A smaller h loses more to rounding.
COUNTING_NODE = 2e-4
#: The same for a one-sided difference, whose error is h times the chance of two photons.
LONE_NODE = 1e-5
#: Arrays of this many numbers stay in the cache.
ENTRIES_AT_ONCE = 130_000


class Route(Protocol):
    #: (circuit, statistic)
    values: Floats

    def gradients(self, weights: Floats) -> Iterator[Slopes]:
        """(circuit, 1, …) for each name, a few circuits at a time."""
        ...


class Statistics:
    """Means over shots for each circuit, with the gradient of any weighted sum of them."""

    def __init__(self, route: Route, circuits: Circuits, names: Collection[str]) -> None:
        self._route, self._circuits, self._names = route, circuits, names
        #: (circuit, statistic)
        self.moments: Floats = route.values

    def gradient(self, weights: Floats) -> Slopes:
        """Of Σ weights · moments, shaped as each setting, or with an entry per value of a key.

        `weights` may stop short of the last. For a complex z the gradient is
        ∂/∂Re z + i ∂/∂Im z, with no regard to unitarity.
        """
        if lacking := self.moments.shape[1] - weights.shape[1]:
            weights = np.pad(weights, [(0, 0), (0, lacking)])
        own = {name for name in self._names if name in SETTINGS}
        own -= self._circuits.settings().keys() - self._circuits.per_circuit().keys()
        parts = [
            {name: a[:, 0] if name in own else a.sum(axis=(0, 1)) for name, a in slopes.items()}
            for slopes in self._route.gradients(weights)
        ]
        each = {name: [part[name] for part in parts] for name in self._names}
        return {n: np.concatenate(a) if n in own else np.sum(a, axis=0) for n, a in each.items()}


Model = Callable[[DeviceProfile, Circuits, Collection[str]], Statistics]


class Features(Statistics):
    """`values` is `exact_features(profile, circuits, 2)`, and `gradient` its pull-back.

    `moments` are `values` and then each detector's ⟨n²⟩, which their shot noise depends on.
    `names` are keys of the profile and settings of the circuits. A saturation, dead time and
    afterpulsing are refused.

    >>> from photonqrc import load_profile
    >>> chip = load_profile({"driver": "simulator", "modes": 1})
    >>> features = Features(chip, Circuits([[0.5]], unitary=[[1]]), ["squeezing"])
    >>> features.gradient(np.ones((1, 1)))["squeezing"].round(4)  # sinh 2r
    array([[1.1752]])
    """

    def __init__(self, profile: DeviceProfile, circuits: Circuits, names: Collection[str]) -> None:
        _require_every_pulse(profile)
        detection = detection_of(profile)
        saturates = (detection.ceiling > 1) & (detection.ceiling < UNLIMITED)
        if saturates.any() or detection.has_memory or AFTERPULSING in names:
            raise InputError(
                "Derivatives of features are for detectors with no saturation, dead time or "
                f'afterpulsing. Take those out of the profile of "{profile.name}".'
            )
        pixels = np.where(detection.ceiling == 1, detection.pixels, 0)
        faults = pixels.any() or detection.crosstalk.any() or min(profile.sources.visibility) < 1
        route: Route
        if faults or CROSSTALK in names or VISIBILITY in names:
            route = _ByGenerating(profile, circuits, names, *_to_order_2(pixels))
        else:
            route = _ByMoments(profile, circuits, names)
        super().__init__(route, circuits, names)
        #: (circuit, feature)
        self.values: Floats = self.moments[:, : -profile.modes]


class ClickPatterns(Statistics):
    """`moments` are the chances of each set of detectors that fire, all but the empty one."""

    def __init__(self, profile: DeviceProfile, circuits: Circuits, names: Collection[str]) -> None:
        _require_every_pulse(profile)
        modes = range(profile.modes)
        dark = Points.dark([[j for j in modes if mask >> j & 1] for mask in range(2 ** len(modes))])
        # Inclusion and exclusion, from "these are dark" to "just these are dark".
        rule = reduce(np.kron, [np.array([[1.0, -1], [0, 1]])] * len(modes))[:-1]
        super().__init__(_ByGenerating(profile, circuits, names, dark, rule), circuits, names)


class LoneCounts(Statistics):
    """`moments` are the chance of no count and, if `most` is 1, of one at each detector alone."""

    def __init__(
        self, profile: DeviceProfile, circuits: Circuits, names: Collection[str], most: int
    ) -> None:
        _require_every_pulse(profile)
        detection, modes = detection_of(profile), profile.modes
        # G(z) has the slope P(1) at z = 0. With k pixels, a count of 1 has k [G(1/k) − G(0)].
        share = np.where(detection.ceiling == 1, 1 / detection.pixels, LONE_NODE)
        z = np.vstack([np.zeros(modes), np.diag(share)])[: 1 + most * modes]
        rule = np.diag([1, *1 / share])
        rule[1:, 0] = -1 / share
        points = Points(np.tile(np.arange(modes), (len(z), 1)), 1 - z)
        route = _ByGenerating(profile, circuits, names, points, rule[: len(z), : len(z)])
        super().__init__(route, circuits, names)


def _require_every_pulse(profile: DeviceProfile) -> None:
    if profile.detectors.min_photons:
        raise InputError(
            "Derivatives of Gaussian light are for every pulse. Take detectors.min_photons out of "
            f'the profile of "{profile.name}".'
        )


def _to_order_2(pixels: Floats) -> tuple[Points, csr_array]:
    """The count of k pixels is k (1 − (1 − 1/k)ⁿ) on average, and a click detector has k = 1."""
    counting, k, h = pixels[:, None] == 0, pixels[:, None].clip(1), COUNTING_NODE
    nodes = 1 + counting.any()
    u = np.where(counting, [-h, h], np.minimum([1, 2] / k, 1))
    rule = np.where(counting, [0, 0.5 / h, -0.5 / h], k * [1, -1, 0])
    # n² = n + n(n − 1), and j pixels are dark with the chance G(j/k).
    square = np.hstack([k**2, k - 2 * k**2, k * (k - 1)])
    square = np.where(counting, rule + np.array([-2, 1, 1]) / h**2, square)
    grid, (first, second) = Grid.of(u, nodes), np.triu_indices(len(pixels), 1)
    both = rule[first, : 1 + nodes, None] * rule[second, None, : 1 + nodes]
    terms = np.concatenate([rule, both, square], axis=None)
    sizes = np.repeat([3, (1 + nodes) ** 2, 3], [len(rule), len(first), len(rule)])
    columns = np.concatenate([grid.alone, grid.together, grid.alone], axis=None)
    places = columns, np.append(0, sizes.cumsum())
    return grid.points, csr_array((terms, *places), (len(sizes), len(grid.points.u)))


class _ByGenerating:
    """Statistics that a `rule`, (statistic, point), makes of the generating function's values."""

    def __init__(
        self,
        profile: DeviceProfile,
        circuits: Circuits,
        names: Collection[str],
        points: Points,
        rule: csr_array | Floats,
    ) -> None:
        self._rule = rule
        self._function, self._circuits = Generating(profile, points, names), circuits
        self._parts = list(self._function.parts(len(circuits), profile.modes))
        self._at_points = np.vstack([self._function.values(circuits[p]) for p in self._parts])
        self.values: Floats = self._at_points @ self._rule.T

    def gradients(self, weights: Floats) -> Iterator[Slopes]:
        of_logarithm = (weights @ self._rule) * self._at_points
        for part in self._parts:
            yield self._function.gradient(self._circuits[part], of_logarithm[part])


class _ByMoments:
    """Perfect counting of indistinguishable photons has a closed form."""

    def __init__(self, profile: DeviceProfile, circuits: Circuits, names: Collection[str]) -> None:
        self._profile, self._circuits, self._names = smooth(profile, names), circuits, names
        self._light, modes = light_of(self._profile, circuits), profile.modes
        shared = len(self._light.transfer) == 1
        step = max(1, ENTRIES_AT_ONCE // (modes * (modes if shared else 4 * profile.n_beams)))
        self._parts = [slice(start, start + step) for start in range(0, len(circuits), step)]
        dark = self._light.dark_counts
        self._moments = [Moments(beams_of(self._light[part]), dark) for part in self._parts]
        self.values: Floats = np.vstack([each.values for each in self._moments])

    def gradients(self, weights: Floats) -> Iterator[Slopes]:
        for part, moments in zip(self._parts, self._moments, strict=True):
            chip = self._profile, self._circuits[part], self._light[part]
            yield pull_back(*chip, moments.pull_back(weights[part]), self._names)

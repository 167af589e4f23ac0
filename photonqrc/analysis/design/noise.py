"""The covariance of features over inputs and over shots, from moments to order 2 alone.

Photons are taken to arrive singly and in pairs, as independent Poisson events, which holds for dim
light. With the means m and covariance C of the counts, a shot's f = a·n + ½ nᵀ B n has the variance

    gᵀ C g + ½ tr(B C B C) + Σ over j < k of Cⱼₖ Bⱼₖ (2gⱼ + 2gₖ + Bⱼₖ),   where g = a + B m.

Its mean over inputs is linear in two Gram matrices: that of the moments, and that of the same
products of the means.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array, eye_array

from photonqrc.arrays import Floats
from photonqrc.derivatives.moments import pair_numbers, pairs_of, through_products

#: This share of a feature's Poisson noise is added for the larger events that the formula lacks.
#: Without it, a search finds combinations of features that only seem to have no noise.
MARGIN = 0.02


class Covariances:
    """Of the first `width` features. `moments` are those of `Features`."""

    def __init__(self, moments: Floats, modes: int, width: int) -> None:
        self._modes, (first, second) = modes, pairs_of(modes)
        means, rows = moments[:, :modes], len(moments)
        self._tables = np.ones((2, rows, moments.shape[1] + 1))
        self._tables[0, :, :-1], self._tables[1, :, :modes] = moments, means
        products = self._tables[1, :, modes:-1]
        np.multiply(means.take(first, axis=1), means.take(second, axis=1), out=products)
        grams = np.array([table.T @ table for table in self._tables]) / rows
        forward, self._back = _noise_map(modes, width)
        #: (feature,)
        self.mean: Floats = grams[0, -1, :width]
        #: (feature, feature): over inputs.
        self.signal: Floats = grams[0, :width, :width] - np.outer(self.mean, self.mean)
        #: (feature, feature): over single shots, averaged over inputs.
        self.noise: Floats = (forward @ grams.ravel()).reshape(width, width)

    def through_noise(self, d_noise: Floats) -> Floats:
        """(input, moment), from the symmetric gradient for `noise`."""
        (_, rows, size), modes = self._tables.shape, self._modes
        # Most of a step's time goes here, and a slope needs no more than single precision.
        unit = abs(d_noise.diagonal()).max() or 1.0
        d_grams = (self._back @ (d_noise.ravel() / unit)).astype(np.float32).reshape(2, size, size)
        d_grams = d_grams + d_grams.swapaxes(1, 2)
        d_moments, d_products = self._tables.astype(np.float32) @ d_grams[:, :, :-1]
        d_moments[:, :modes] += d_products[:, :modes]
        d_moments[:, :modes] += through_products(self._tables[1, :, :modes], d_products[:, modes:])
        return np.asarray(d_moments * np.float64(unit / rows))


class PatternCovariances:
    """The same from the chances of whole patterns, whose noise is exactly multinomial.

    `moments` are those chances. With `values` over (pattern, feature), they are those of
    `PhotonFeatures`.
    """

    def __init__(self, moments: Floats, values: csr_array | None = None) -> None:
        self._values = eye_array(moments.shape[1], format="csr") if values is None else values
        self._shape, (patterns, width) = moments.shape, self._values.shape
        self._features = moments[:, :width]
        gram = self._features.T @ self._features / len(moments)
        chances = moments[:, -patterns:].mean(axis=0)
        self.mean: Floats = self._features.mean(axis=0)
        self.signal: Floats = gram - np.outer(self.mean, self.mean)
        self.noise: Floats = ((self._values.T * chances) @ self._values).toarray() - gram

    def through_noise(self, d_noise: Floats) -> Floats:
        (patterns, width), rows = self._values.shape, self._shape[0]
        gradient = np.zeros(self._shape)
        gradient[:, :width] = self._features @ (-2 / rows * d_noise)
        gradient[:, -patterns:] += (self._values * (self._values @ d_noise)).sum(axis=1) / rows
        return gradient


@lru_cache(maxsize=2)
def _noise_map(modes: int, width: int) -> tuple[csr_array, csc_array]:
    """From the entries of the two Gram matrices to those of the noise, and its transpose."""
    (first, second), pair = pairs_of(modes), modes + pair_numbers(modes)
    one = modes + len(first)
    size, terms = one + 1, []

    def add(a: Any, b: Any, weight: float, left: Any, right: Any, gram: int = 0) -> None:
        """To noise[a, b] and noise[b, a], each half of `weight` × grams[gram, left, right]."""
        a, b, entry = np.broadcast_arrays(a, b, (gram * size + left) * size + right)
        for place in (a * width + b, b * width + a):
            terms.append(np.broadcast_arrays(weight / 2, place.ravel(), entry.ravel()))

    def add_covariance(a: Any, b: Any, weight: float, of: Any, times: Any = one) -> None:
        add(a, b, weight, of, times)
        add(a, b, -weight, of, times, gram=1)

    single, every = np.arange(modes), np.arange(width)
    both, j, k = every[modes:], first[: width - modes], second[: width - modes]
    add_covariance(single[:, None], single, 1, pair)
    add(every, every, MARGIN, every, one)

    add(single[:, None], both, -4, single[:, None], both, gram=1)
    add(both[:, None], both, -2, both[:, None], both, gram=1)
    add_covariance(both, both, 1, both)
    for near, far in ((j, k), (k, j)):
        add(single[:, None], both, 2, far, pair[:, near])
        add(both[:, None], both, 1, pair[j[:, None], near], pair[k[:, None], far])
        add_covariance(near, both, 2, both)
        own, third = np.nonzero(near[:, None] != single)
        add_covariance(both[own], pair[near[own], third], 2, both[own], third)
    weights, rows, columns = map(np.concatenate, zip(*terms, strict=True))
    forward = csr_array((weights, (rows, columns)), (width**2, 2 * size**2))
    return forward, forward.T

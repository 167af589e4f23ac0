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
from photonqrc.counts.features import count_features
from photonqrc.derivatives.moments import pair_numbers, pairs_of, through_products

#: This share of a feature's Poisson noise is added for the larger events that the formula lacks.
#: Without it, a search finds combinations of features that only seem to have no noise.
MARGIN = 0.02


class Covariances:
    """Of the first `width` features. `moments` are those of `Features`.

    With `weights` over (input, 1), each input's terms count that many times.
    """

    def __init__(
        self, moments: Floats, modes: int, width: int, weights: Floats | None = None
    ) -> None:
        self._modes, (first, second) = modes, pairs_of(modes)
        means, rows = moments[:, :modes], len(moments)
        self._tables = np.ones((2, rows, moments.shape[1] + 1))
        self._tables[0, :, :-1], self._tables[1, :, :modes] = moments, means
        products = self._tables[1, :, modes:-1]
        np.multiply(means.take(first, axis=1), means.take(second, axis=1), out=products)
        self._weights = weights
        scaled = self._tables if weights is None else self._tables * np.sqrt(weights)
        grams = np.array([table.T @ table for table in scaled]) / rows
        forward, self._back = _noise_map(modes, width)
        #: (feature,)
        self.mean: Floats = grams[0, -1, :width]
        #: (feature, feature): over inputs.
        self.signal: Floats = grams[0, :width, :width] - np.outer(self.mean, self.mean)
        #: (feature, feature): over single shots, averaged over inputs.
        self.noise: Floats = (forward @ grams.ravel()).reshape(width, width)

    def through_noise(self, d_noise: Floats) -> Floats:
        """(input, moment), from the symmetric gradient for `noise`. Any weight is a last moment."""
        (_, rows, size), modes = self._tables.shape, self._modes
        # Most of a step's time goes here, and a slope needs no more than single precision.
        unit = abs(d_noise.diagonal()).max() or 1.0
        d_grams = (self._back @ (d_noise.ravel() / unit)).astype(np.float32).reshape(2, size, size)
        d_grams = d_grams + d_grams.swapaxes(1, 2)
        d_tables = self._tables.astype(np.float32) @ d_grams
        if self._weights is not None:
            d_weights = (d_tables * self._tables).sum(axis=(0, 2)) / 2
            d_tables *= self._weights
            d_tables[0, :, -1] = d_weights
        d_moments, d_products = d_tables[:, :, :-1]
        d_moments[:, :modes] += d_products[:, :modes]
        d_moments[:, :modes] += through_products(self._tables[1, :, :modes], d_products[:, modes:])
        found = d_moments if self._weights is None else d_tables[0]
        return np.asarray(found * np.float64(unit / rows))


class SelectedCovariances:
    """The same for `SelectedFeatures`: a kept shot has all pulses' ⟨f fᵀ⟩, less that of the lone
    counts, over the yield.

    Two clicks tie the features together, and the little noise that is left in such combinations is
    below the formula's error. Where that makes a variance negative, its size is taken.
    """

    def __init__(self, moments: Floats, modes: int, width: int) -> None:
        self._start, self._shape, rows = count_features(modes, 2), moments.shape, len(moments)
        kept, every, self._lone, self._pulses = np.split(moments, [self._start, -1 - modes, -1], 1)
        self._kept, self._every = kept[:, :width], every[:, :width]
        self._of_pulses = Covariances(every, modes, width, self._pulses)
        gram = self._kept.T @ self._kept / rows
        self.mean: Floats = self._kept.mean(axis=0)
        self.signal: Floats = gram - np.outer(self.mean, self.mean)
        noise = self._of_pulses.noise + (self._every * self._pulses).T @ self._every / rows - gram
        noise[np.diag_indices(modes)] -= (1 + MARGIN) * (self._lone * self._pulses).mean(axis=0)
        margin = np.diag(MARGIN * self.mean)
        self._variances, self._axes = np.linalg.eigh(noise - margin)
        self.noise: Floats = (self._axes * abs(self._variances)) @ self._axes.T + margin

    def through_noise(self, d_whole: Floats) -> Floats:
        # The divided differences of |λ|.
        each, axes = self._variances, self._axes
        divided = (each[:, None] + each) / (abs(each[:, None]) + abs(each)).clip(1e-300)
        d_noise = axes @ (divided * (axes.T @ d_whole @ axes)) @ axes.T
        gradient, (rows, modes) = np.empty(self._shape), self._lone.shape
        kept, every, lone, pulses = np.split(gradient, [self._start, -1 - modes, -1], 1)
        every[:], pulses[:] = np.split(self._of_pulses.through_noise(d_noise), [-1], 1)
        width, pulled = len(d_noise), self._every @ d_noise / rows
        d_lone = -(1 + MARGIN) / rows * d_noise.diagonal()[:modes]
        kept[:, :width], kept[:, width:] = self._kept @ (-2 / rows * d_noise), 0
        kept[:, :width] += MARGIN / rows * (d_whole - d_noise).diagonal()
        every[:, :width] += 2 * pulled * self._pulses
        lone[:] = d_lone * self._pulses
        pulses[:, 0] += (pulled * self._every).sum(axis=1) + self._lone @ d_lone
        return gradient


class PatternCovariances:
    """The same from the chances of whole patterns, whose noise is exactly multinomial.

    `moments` are those chances. With `values` over (pattern, feature), they are those of
    `photon_features`.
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

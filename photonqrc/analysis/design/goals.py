"""What a design minimises, as a function of the features' moments.

G is the covariance of the features over inputs, V that of one shot, and S the shots per input.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from photonqrc.analysis.design.noise import Covariances, PatternCovariances, SelectedCovariances
from photonqrc.arrays import Floats, Ints
from photonqrc.derivatives.classical import OfClassicalLight
from photonqrc.derivatives.features import Statistics
from photonqrc.spec.circuits import Circuits

#: More shots than this leave a noise that is lost in the rounding of G.
MOST_SHOTS = 1e9
_TINY = 1e-300
Table = Covariances | PatternCovariances | SelectedCovariances
OnChip = Callable[[Circuits, Collection[str]], Statistics | OfClassicalLight]


class Loss(NamedTuple):
    value: float
    #: (input, moment)
    gradient: Floats
    #: The value that other rows give, from their moments and their numbers.
    on: Callable[[Floats, Ints], float]


@dataclass(frozen=True)
class Goal:
    """The expected error of the best linear readout or, with no targets, 1 / capacity."""

    #: From circuits, and the settings to differentiate for, to moments. The features come first.
    model: OnChip
    #: From those moments to the features' covariances.
    table: Callable[[Floats], Table]
    shots: int
    #: (input, target), with a variance of 1 in all.
    targets: Floats | None = None

    def loss(self, moments: Floats, rows: Ints) -> Loss:
        table = self.table(moments)
        features = moments[:, : len(table.mean)]
        if self.targets is None:
            return self._of_capacity(table, features)
        return self._of_readout(table, features, self.targets, rows)

    @property
    def _per_shot(self) -> float:
        return 1 / min(self.shots, MOST_SHOTS)

    def _of_readout(self, table: Table, features: Floats, y: Floats, rows: Ints) -> Loss:
        """|F w − y|² / N + wᵀ V w / S. At its minimum over w, the slope through w is zero."""
        level = y[rows].mean(axis=0)
        centred = (y[rows] - level) / len(rows)
        weights = self._solved(table, features.T @ centred)
        outer, intercept = weights @ weights.T, level - table.mean @ weights
        # A noise below zero would be the formula's error.
        noise = abs(np.vdot(outer, table.noise)) * self._per_shot

        def residuals(moments: Floats, rows: Ints) -> Floats:
            return np.asarray(moments[:, : len(table.mean)] @ weights + intercept - y[rows])

        def error(missed: Floats) -> float:
            return float(np.vdot(missed, missed) / len(missed) + noise)

        missed, gradient = residuals(features, rows), table.through_noise(outer * self._per_shot)
        gradient[:, : len(table.mean)] += missed @ (2 / len(rows) * weights.T)
        return Loss(error(missed), gradient, lambda *other: error(residuals(*other)))

    def _of_capacity(self, table: Table, features: Floats) -> Loss:
        """C = 1 + tr[(G + V/S)⁻¹ G] (Hu et al., Phys. Rev. X 13, 041020)."""
        inverse = self._solved(table, np.eye(len(table.mean)))
        resolved = inverse @ table.signal
        capacity, blurred = 1 + np.trace(resolved), resolved @ inverse

        def on(moments: Floats, rows: Ints) -> float:
            other = self.table(moments)
            return float(1 / (1 + np.trace(self._solved(other, other.signal))))

        gradient = table.through_noise(blurred * self._per_shot)
        d_signal = 2 / len(features) * (blurred - inverse)
        gradient[:, : len(table.mean)] += (features - table.mean) @ d_signal
        return Loss(float(1 / capacity), gradient / capacity**2, on)

    def _solved(self, table: Table, right: Floats) -> Floats:
        """(G + V/S)⁻¹ `right`. A feature that never fires takes no part."""
        total = table.signal + table.noise * self._per_shot
        scale = 1 / np.sqrt(abs(total.diagonal()) + _TINY)[:, None]
        total *= scale
        total *= scale.T
        np.fill_diagonal(total, 1 + 1e-12)
        return np.asarray(scale * np.linalg.solve(total, scale * right))

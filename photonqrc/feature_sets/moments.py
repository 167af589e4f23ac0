"""The feature sets of moments, and of means with covariances."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from photonqrc.arrays import Floats, Ints
from photonqrc.counts.centred import covariance_names, means_and_covariances
from photonqrc.counts.covariance import mean_shot_covariance
from photonqrc.counts.estimate import estimate, feature_means
from photonqrc.counts.features import count_features, feature_names, features_among
from photonqrc.counts.labelled import label_features
from photonqrc.counts.post_selection import Total
from photonqrc.counts.table import BlockSource
from photonqrc.errors import InputError
from photonqrc.feature_sets.base import FeatureSet
from photonqrc.model.exact import exact_features
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.profile import DeviceProfile


@dataclass(frozen=True, eq=False, repr=False)
class Moments(FeatureSet):
    """⟨Π n_j⟩ over each set of up to `order` modes: all of them, or the first `width`."""

    order: int
    width: int | None = None

    kind = "moments"

    @property
    def names(self) -> tuple[str, ...]:
        return feature_names(self.modes, self.order)[: self.width]

    def __len__(self) -> int:
        return self.width or self.computed

    @property
    def computed(self) -> int:
        return count_features(len(self.modes), self.order)

    @property
    def orders(self) -> Ints:
        ends = [count_features(len(self.modes), order) for order in range(self.order + 1)]
        return np.searchsorted(ends, np.arange(len(self)), "right")

    def first(self, n_features: int) -> Self:
        modes = len(self.modes)
        order = next(k for k in range(1, modes + 1) if count_features(modes, k) >= n_features)
        is_whole = count_features(modes, order) == n_features
        return replace(self, order=order, width=None if is_whole else n_features)

    def estimate(self, counts: BlockSource, shots: int | None = None, seed: int = 0) -> xr.Dataset:
        result = estimate(counts, self.order, shots=shots, seed=seed)
        return result if self.width is None else result.isel(feature=slice(self.width))

    def means(self, counts: BlockSource) -> Floats:
        return feature_means(counts, self.order)[:, : self.width]

    def exact(
        self, profile: DeviceProfile, circuits: Circuits, totals: tuple[Total, ...] = ()
    ) -> Floats:
        values = exact_features(profile, circuits, self.order, totals)
        if len(self.modes) < profile.modes:
            values = values[:, features_among(profile.modes, self.order, self.modes)]
        return values[:, : self.width]

    def shot_covariance(self, counts: BlockSource, inputs: ArrayLike | None = None) -> Floats:
        return mean_shot_covariance(counts, self.order, inputs)[: self.width, : self.width]

    def labelled(self, values: Floats) -> xr.DataArray:
        if self.width is None and self.kind == Moments.kind:  # These labels are kept ready.
            return label_features(values, self.modes, self.order)
        return super().labelled(values)


@dataclass(frozen=True, eq=False, repr=False)
class Covariances(Moments):
    """⟨n_i⟩, then the covariance of each pair of counts. They have no standard errors."""

    kind = "covariances"
    fewest_shots = 2

    @property
    def names(self) -> tuple[str, ...]:
        return covariance_names(self.modes)[: len(self)]

    def first(self, n_features: int) -> Self:
        return replace(self, width=n_features)

    def estimate(self, counts: BlockSource, shots: int | None = None, seed: int = 0) -> xr.Dataset:
        moments = estimate(counts, 2, shots=shots, seed=seed)
        used = moments["shots"].values
        # Where no input has two shots, this refuses.
        each = np.maximum(used, 2) if used.max(initial=0) != 1 else used
        values = means_and_covariances(moments["mean"].values, len(self.modes), each)
        values[used == 1, len(self.modes) :] = np.nan
        tables = {"mean": values[:, : self.width], "shots": used}
        return self._dataset(tables).assign_attrs(moments.attrs)

    def means(self, counts: BlockSource) -> Floats:
        return self.estimate(counts)["mean"].values

    def exact(
        self, profile: DeviceProfile, circuits: Circuits, totals: tuple[Total, ...] = ()
    ) -> Floats:
        moments = Moments(self.modes, 2).exact(profile, circuits, totals)
        return means_and_covariances(moments, len(self.modes))[:, : self.width]

    def shot_covariance(self, counts: BlockSource, inputs: ArrayLike | None = None) -> Floats:
        raise InputError(
            "Eigentasks rank features by the noise of a single shot, which covariances do not "
            'have. Use the feature set "moments" or "patterns".'
        )

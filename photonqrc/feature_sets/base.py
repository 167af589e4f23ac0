"""What every feature set gives: its columns from shots and from the model, and their noise."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from photonqrc.arrays import Floats, Ints
from photonqrc.counts.labelled import DIMS
from photonqrc.counts.post_selection import Total
from photonqrc.counts.table import BlockSource
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.profile import DeviceProfile


@dataclass(frozen=True, eq=False)
class FeatureSet(ABC):
    """Named columns, each a function of one input's shots.

    The counts that its methods take have a column for each of `modes`.
    """

    #: The chip's numbers of the detectors that the features read.
    modes: tuple[int, ...]

    #: As in `--features`.
    kind: ClassVar[str]
    #: An input with fewer shots has no features.
    fewest_shots: ClassVar[int] = 1

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def orders(self) -> Ints:
        """(feature,): how many modes each joins or, of a pattern, its total count."""

    @abstractmethod
    def first(self, n_features: int) -> Self:
        """The set of only so many of these columns."""

    @abstractmethod
    def estimate(self, counts: BlockSource, shots: int | None = None, seed: int = 0) -> xr.Dataset:
        """As `counts.estimate.estimate`: from all shots, or from a seeded subset per input."""

    @abstractmethod
    def exact(
        self, profile: DeviceProfile, circuits: Circuits, totals: tuple[Total, ...] = ()
    ) -> Floats:
        """(circuit, feature), given the profile's post-selection and these further `totals`."""

    @abstractmethod
    def shot_covariance(self, counts: BlockSource, inputs: ArrayLike | None = None) -> Floats:
        """(feature, feature): that of one shot, averaged over all inputs or over some."""

    def __len__(self) -> int:
        return len(self.names)

    @property
    def computed(self) -> int:
        """How many columns it takes to find these."""
        return len(self)

    def means(self, counts: BlockSource) -> Floats:
        """(input, feature): the `mean` of `estimate`."""
        return self.estimate(counts)["mean"].values

    def account(self, values: Floats) -> dict[str, Any]:
        """The attributes by which a result from these `values` says what the set leaves out."""
        return {}

    def settle_impossible(
        self, estimates: xr.Dataset, profile: DeviceProfile, totals: tuple[Total, ...]
    ) -> None:
        """A feature that takes more counts than a shot can have is 0, with no error.

        Where one has fired all the same, the profile is not the whole truth, and the errors stay.
        """
        bounds = [t.most for t in totals if t.most is not None and set(t.modes) >= set(self.modes)]
        if profile.single_photons:
            detectors = profile.detectors
            if not any(detectors.dark_counts + detectors.crosstalk + detectors.afterpulsing):
                bounds.append(profile.n_sources * (1 + any(profile.sources.g2)))
        if bounds and "stderr" in estimates:
            beyond = self.orders > min(bounds)
            if not estimates["events"].values[:, beyond].any():
                cells = np.ix_(estimates["shots"].values > 0, beyond)
                estimates["stderr"].values[cells], estimates["resolved"].values[cells] = 0, True

    def labelled(self, values: Floats) -> xr.DataArray:
        return self._dataset({"mean": values})["mean"].rename(None)

    def _dataset(self, tables: Mapping[str, NDArray[Any]]) -> xr.Dataset:
        """Of arrays over (input, feature) or (input)."""
        coords = {
            "input": np.arange(len(tables["mean"])),
            "feature": pd.Index(self.names, dtype=object),
            "order": ("feature", self.orders),
        }
        return xr.Dataset({name: (DIMS[: a.ndim], a) for name, a in tables.items()}, coords)

    def __repr__(self) -> str:
        listed = ", ".join(self.names[:3]) + ", …" * (len(self) > 3)
        return f"<{len(self):,} features, {self.kind}: {listed}>"

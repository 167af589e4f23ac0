"""A batch of circuits with single photons, as the physics sees them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from photonqrc.arrays import Complexes, Floats, Ints


@dataclass(frozen=True, eq=False)
class Photons:
    """Each source emits one photon, and at times a second that interferes with no other.

    The first is either in the internal mode that all sources share, or in one of its own.
    """

    #: (circuit, mode, source): the amplitudes of a photon that survives.
    columns: Complexes
    #: Whether the columns are orthonormal, so that `survival` is all of the loss.
    lossless: bool
    #: (source,) each: the chances to survive, to be in the shared mode, and of a second photon.
    survival: Floats
    common: Floats
    second: Floats
    #: (mode,): Poisson means.
    dark_counts: Floats

    @property
    def modes(self) -> int:
        return len(self.dark_counts)

    @property
    def sources(self) -> int:
        return len(self.survival)

    @property
    def outputs(self) -> int:
        """The rows of `with_loss_modes`."""
        return self.modes + self.sources * (not self.lossless)

    @property
    def most(self) -> int:
        return self.sources + int(np.count_nonzero(self.second))

    @property
    def transfer(self) -> Complexes:
        return np.asarray(self.columns * np.sqrt(self.survival))

    def with_loss_modes(self) -> Complexes:
        """(circuit, output, source): orthonormal columns, with rows for the light that is lost."""
        if self.lossless:
            return np.ascontiguousarray(self.columns)
        kept, vectors = np.linalg.eigh(self.columns.conj().swapaxes(1, 2) @ self.columns)
        lost = np.sqrt((1 - kept).clip(0))[:, :, None] * vectors.conj().swapaxes(1, 2)
        return np.ascontiguousarray(np.hstack([self.columns, lost]))

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, part: slice | Ints) -> Self:
        return replace(self, columns=self.columns[part])


def second_photon_chance(g2: Floats) -> Floats:
    """The p that solves g²(0) = 2p / (1 + p)²."""
    return np.asarray(g2 / (1 - g2 + np.sqrt(1 - 2 * g2)))

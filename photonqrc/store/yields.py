"""What a run's post-selection is, and which share of the pulses passed it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from photonqrc.arrays import Floats
from photonqrc.counts.post_selection import yield_of
from photonqrc.counts.screened import Screened
from photonqrc.store.view import Viewed


def condition_of(viewed: Viewed) -> str:
    """What a shot had to have to be kept, by the device and by the view. Empty if all are kept."""
    blocks, fewest = viewed.stored.blocks, viewed.stored.setup.record.profile.detectors.min_photons
    rules = [f"a total count of {fewest} or more"] * bool(fewest)
    if not fewest and (blocks.pulses > blocks.shots).any():
        rules.append("a condition that the profile does not state")
    return " and ".join([*rules, *map(str, viewed.photons)])


def condition_attrs(viewed: Viewed) -> dict[str, Any]:
    """What every result says of it, if there is one."""
    fewest = viewed.stored.setup.record.profile.detectors.min_photons
    condition = condition_of(viewed)
    return {"post_selection": condition, "min_photons": fewest} if condition else {}


@dataclass(frozen=True, eq=False)
class Yields:
    """Over (circuit), and only of the blocks whose pulses are known."""

    shots: Floats
    pulses: Floats
    #: Whether the device estimated any of its pulses, which leaves their error unknown.
    estimated: Floats
    #: Whether it has shots from pulses that nobody knows.
    unknown: Floats

    @classmethod
    def of(cls, viewed: Viewed, kept: Screened) -> Self:
        """`kept` has blocks of `viewed.stored`, under their numbers there."""
        blocks = viewed.stored.blocks
        pulses = blocks.pulses[kept.blocks]
        if not viewed.stored.setup.record.profile.detectors.min_photons:
            pulses = np.where(pulses > blocks.shots[kept.blocks], pulses, kept.block_offered)
        known = pulses >= 0
        estimated = known & blocks.pulses_estimated[kept.blocks]
        columns = kept.block_shots * known, pulses * known, estimated, kept.block_shots * ~known
        return cls(*(np.bincount(kept.block_circuit, each, kept.n_circuits) for each in columns))

    def by_input(self) -> xr.Dataset:
        shares = _shares(self.shots, self.pulses, self.estimated)
        return xr.Dataset({name: ("input", values) for name, values in shares.items()})

    @property
    def attrs(self) -> dict[str, Any]:
        """Of all circuits together."""
        sums = (each.sum(keepdims=True) for each in (self.shots, self.pulses, self.estimated))
        source = "estimated by the device" if self.estimated.any() else "counted"
        if self.unknown.any():
            known = self.shots.sum() / (self.shots + self.unknown).sum()
            source += f", for {known:.1%} of the shots"
        overall = {f"overall_{name}": value.item() for name, value in _shares(*sums).items()}
        return overall | {"yield_source": source if self.pulses.any() else "unknown"}


def _shares(shots: Floats, pulses: Floats, estimated: Floats) -> dict[str, Floats]:
    shares = yield_of(np.asarray(np.minimum(shots, pulses), np.int64), pulses)
    shares["yield_stderr"][estimated > 0] = np.nan
    return shares

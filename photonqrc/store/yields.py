"""What a run's post-selection is, and which share of the pulses passed it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from photonqrc.arrays import Bools, Floats
from photonqrc.counts.post_selection import yield_of
from photonqrc.counts.screened import Screened
from photonqrc.errors import InputError
from photonqrc.store.reader import StoredRun
from photonqrc.store.view import Viewed

UNSTATED = "a condition that the profile does not state"


def is_unstated(stored: StoredRun) -> bool:
    """Whether the device dropped pulses, although its profile keeps them all."""
    return not stored.setup.record.profile.detectors.min_photons and bool(_thinned(stored).any())


def _thinned(stored: StoredRun) -> Bools:
    """(block,): which have fewer shots than pulses. A yield of 1 may come back rounded."""
    return stored.blocks.pulses > stored.blocks.shots * (1 + 1e-6)


def require_stated(stored: StoredRun) -> None:
    """The model can only follow a condition that it knows."""
    if is_unstated(stored):
        raise InputError(
            f"{stored.path} has fewer shots than pulses, and its profile does not say which were "
            "kept, so the model cannot do the same. Set detectors.min_photons in the profile."
        )


def condition_of(viewed: Viewed) -> str:
    """What a shot had to have to be kept, by the device and by the view. Empty if all are kept."""
    fewest = viewed.stored.setup.record.profile.detectors.min_photons
    rules = [f"a total count of {fewest} or more"] * bool(fewest)
    rules += [UNSTATED] * is_unstated(viewed.stored)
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
    #: The shots that the device went on until it had; None if it took a given number of pulses.
    asked: Floats | None
    #: Whether the inputs were cut from the same trains, which leaves their joint error unknown.
    shared: bool

    @classmethod
    def of(cls, viewed: Viewed, kept: Screened) -> Self:
        """`kept` has blocks of `viewed.stored`, under their numbers there."""
        blocks, record = viewed.stored.blocks, viewed.stored.setup.record
        pulses, fewest = blocks.pulses[kept.blocks], record.profile.detectors.min_photons
        if not (fewest or is_unstated(viewed.stored)):
            pulses = kept.block_offered.astype(float)
        known = pulses >= 0
        estimated = known & blocks.pulses_estimated[kept.blocks]
        columns = kept.block_shots * known, pulses * known, estimated, kept.block_shots * ~known
        *sums, held = (
            np.bincount(kept.block_circuit, each, kept.n_circuits).astype(float)
            for each in (*columns, blocks.shots[kept.blocks] * known)
        )
        shots, pulses, estimates, unknown = sums
        asked = held if fewest and record.shots_asked else None
        cut = record.provenance.get("steps")
        shared = isinstance(cut, dict) and not cut["independent"]
        return cls(shots, pulses, estimates, unknown, asked, shared)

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
        if self.asked is not None and self.shots.any() and not self.estimated.any():
            stderr = overall["overall_yield"] * self._relative_error(self.asked)
            overall["overall_yield_stderr"] = max(overall["overall_yield_stderr"], stderr)
        if self.shared:
            overall["overall_yield_stderr"] = np.nan
        return overall | {"yield_source": source if self.pulses.any() else "unknown"}

    def _relative_error(self, asked: Floats) -> float:
        """Inputs of low yield take most of the pulses, whose number is then negative binomial."""
        shots, pulses, asked = (each[asked > 0] for each in (self.shots, self.pulses, asked))
        of_pulses = (pulses * (pulses / asked - 1)).sum() / pulses.sum() ** 2
        of_view = (shots * (1 - shots / asked)).sum() / shots.sum() ** 2
        return float(np.sqrt(max(0, of_pulses + of_view)))


def _shares(shots: Floats, pulses: Floats, estimated: Floats) -> dict[str, Floats]:
    shares = yield_of(np.minimum(shots, pulses), pulses)
    shares["yield_stderr"][estimated > 0] = np.nan
    return shares

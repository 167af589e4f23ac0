"""Exact features behind click or saturating detectors, each right to `TOLERANCE` of its own size.

Inclusion and exclusion gives a tiny feature as a difference of terms near 1. It runs in
double-doubles, and again in as many decimal digits as it takes for the features that those leave
in doubt.
"""

from dataclasses import dataclass
from decimal import localcontext

import numpy as np

from photonqrc.arrays import Bools, Floats, Ints
from photonqrc.compiled import in_threads, kernel
from photonqrc.optics.budget import require_affordable
from photonqrc.optics.correlations import count_links, links_of
from photonqrc.optics.headroom import capped_moments
from photonqrc.optics.light import Light
from photonqrc.optics.subsets import Subsets
from photonqrc.optics.wide import DOUBLE_DOUBLE_DIGITS, Wides, decimals, double_doubles

TOLERANCE = 1e-10
# A ceiling that changes no feature by this share is out of the light's reach.
NEGLIGIBLE = 1e-12
SECONDS_A_STEP = 2.5e-9
DECIMAL_SLOWDOWN = 200
LINK_BYTES_AT_A_TIME = 2**24


def saturate(features: Floats, light: Light, subsets: Subsets, transmission: float) -> None:
    """Turn (circuit, feature) ⟨Π n_j⟩ into ⟨Π min(n_j, c_j)⟩, in place.

    No photon reaches a detector with a probability above `transmission`.
    """
    assert light.ceiling is not None
    reach = _reach(features, light, subsets, transmission)
    reached = np.flatnonzero(reach > light.ceiling.min())
    if not len(reached):
        return
    ceilings = np.minimum(light.ceiling, reach[reached, None]).astype(np.int64)
    job = _Job(light, subsets, len(reached))
    job.require_affordable(ceilings)
    link_bytes = 64 * light.squeezing.shape[1] * count_links(light.modes, subsets.order)
    step = max(1, LINK_BYTES_AT_A_TIME // link_bytes)

    def work(part: slice) -> None:
        for start in range(part.start, part.stop, step):
            span = slice(start, min(start + step, part.stop))
            circuits = reached[span]
            links = links_of(light[circuits], subsets.order).transpose(3, 0, 1, 2)
            features[circuits] = job.features(links, ceilings[span], features[circuits])

    in_threads(work, len(reached))


def _reach(moments: Floats, light: Light, subsets: Subsets, transmission: float) -> Floats:
    """(circuit,): a count from which on a ceiling changes each feature by less than `NEGLIGIBLE`.

    A ceiling c alters a product of k counts only in shots of N ≥ L = c + k photons, where the
    product is at most (N/k)^k. By Chernoff's bound, these add at most (L/k)^k ⟨z^N⟩ / z^L for any z
    with L ln z ≥ k. A squeezer has ⟨z^N⟩ ≤ (1 − sinh²r (w² − 1))^(−½), where
    w = 1 + transmission (z − 1).
    """
    photons = np.sinh(light.squeezing.reshape(len(light), -1)) ** 2
    brightest = np.maximum(photons.max(axis=1), 1e-100)
    pole = np.log1p((np.sqrt(1 + 1 / brightest) - 1) / max(transmission, 1e-10))
    lit = np.where(moments > 0, moments, 1.0)
    allowed = np.log(
        np.minimum.reduceat(lit, subsets.levels[1:-1] - 1, axis=1) * NEGLIGIBLE + 1e-320
    )
    size = np.arange(1, subsets.order + 1)
    reach = np.full(len(light), np.inf)
    for share in (0.97, 0.85, 0.5, 0.1, 0.01):
        log_z = share * pole[:, None]
        w = 1 + transmission * np.expm1(log_z)
        log_mean = -np.log1p(-photons * (w**2 - 1)).sum(axis=1, keepdims=True)
        log_mean *= 1.0 if light.paired else 0.5
        log_mean += light.dark_counts.sum() * np.expm1(log_z)
        # ln L lies below its tangents, so each step gives an L that is large enough.
        total = 2 * size / log_z
        for _ in range(3):
            excess = np.maximum(log_mean - allowed + size * (np.log(total / size) - 1), 0)
            total = np.maximum(excess / (log_z - size / total), 2 * size / log_z)
        reach = np.minimum(reach, np.ceil(total - size).max(axis=1))
    return np.maximum(reach, 1)


@dataclass(frozen=True)
class _Job:
    light: Light
    subsets: Subsets
    circuits: int

    def require_affordable(self, ceilings: Ints, slowdown: float = 1) -> None:
        """Estimate from the number of patterns below these (circuit, mode) ceilings."""
        order, schmidt_modes = self.subsets.order, self.light.squeezing.shape[1]
        distinct, repeats = np.unique(ceilings.max(axis=1), return_counts=True)
        size = np.arange(order + 1)
        steps = 0.0
        for top, repeat in zip(distinct, repeats, strict=True):
            patterns = np.poly(-np.minimum(ceilings.max(axis=0), top))[: order + 1]
            steps += repeat * schmidt_modes * patterns @ (8 * size**2 + 20 * size)
        largest = np.sort(ceilings.max(axis=0))[::-1][:order].astype(float)
        held = largest.prod() + 4 * order * schmidt_modes * largest[:-1].prod()
        require_affordable(
            f"Exact features of {len(ceilings):,} inputs up to order {order} on {self.light.modes} "
            f"modes whose detectors stop at {np.max(np.asarray(self.light.ceiling))}",
            steps * SECONDS_A_STEP * slowdown,
            held * (16 if slowdown == 1 else 120),
        )

    def features(self, links: Floats, ceilings: Ints, moments: Floats) -> Floats:
        """(circuit, feature), from links over (circuit, schmidt mode, link, 4)."""
        dark = self.light.dark_counts
        with localcontext(prec=40):
            quiet = double_doubles(np.exp(-decimals(dark)))
        values, scale = np.empty_like(moments), np.empty_like(moments)
        wide = np.ascontiguousarray(links, complex)
        _in_double_doubles(wide, dark + 0j, quiet, ceilings, self.subsets, values, scale)
        # Rounding in the factors grows with the brightness of the light.
        scale *= 1 + links[:, :, : self.light.modes, 0].sum(axis=1).max(axis=1, keepdims=True)
        doubtful = (moments > 0) & _in_doubt(values, scale, DOUBLE_DOUBLE_DIGITS)
        for circuit in np.flatnonzero(doubtful.any(axis=1)):
            lost = np.log10(scale[circuit]) - np.log10(np.where(doubtful, moments, 1)[circuit])
            # A feature lies below its moment, so two doublings at most are ever left to do.
            digits = max(int(lost.max()), DOUBLE_DOUBLE_DIGITS) + 18
            wanted = doubtful[circuit]
            while wanted.any():
                again = self._in_decimals(links[circuit], ceilings[circuit], wanted, digits)
                values[circuit, wanted] = again[wanted]
                wanted = wanted & _in_doubt(again, scale[circuit], digits)
                digits *= 2
        return np.clip(values, 0, moments)

    def _in_decimals(self, links: Floats, ceiling: Ints, features: Bools, digits: int) -> Floats:
        self.require_affordable(ceiling[None], DECIMAL_SLOWDOWN)
        subsets = self.subsets
        wanted = np.concatenate([[True], features])
        for size in range(subsets.order, 1, -1):
            smaller = subsets.without[subsets.entries(size)].reshape(-1, size)
            wanted[smaller[wanted[subsets.sets(size)]]] = True
        with localcontext(prec=digits):
            dark = decimals(self.light.dark_counts)
            values = capped_moments(decimals(links), dark, np.exp(-dark), ceiling, subsets, wanted)
        rounded: Floats = values[1:].astype(float)
        return rounded


def _in_doubt(values: Floats, scale: Floats, digits: int) -> Bools:
    return scale * 10.0 ** (1 - digits) > TOLERANCE * np.abs(values)


@kernel
def _in_double_doubles(
    links: Wides,
    dark: Wides,
    quiet: Wides,
    ceilings: Ints,
    subsets: Subsets,
    values: Floats,
    scale: Floats,
) -> None:
    """Each feature, and the root sum of squares of the terms that it is a difference of."""
    every = np.ones(subsets.levels[-1], np.bool_)
    for circuit in range(len(links)):
        wide = capped_moments(links[circuit], dark, quiet, ceilings[circuit], subsets, every)
        for feature in range(values.shape[1]):
            values[circuit, feature] = wide[feature + 1].real + wide[feature + 1].imag
            entry = subsets.edges[feature + 1]
            rest = scale[circuit, subsets.without[entry] - 1] if subsets.without[entry] else 1.0
            scale[circuit, feature] = rest * np.sqrt(2) * ceilings[circuit, subsets.member[entry]]

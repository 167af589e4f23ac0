"""What the probes cannot show, and where the errors may not cover the truth: a sentence each."""

from collections.abc import Iterator, Sequence

import numpy as np

from photonqrc.arrays import Floats
from photonqrc.calibration.twin.likelihood import Likelihood
from photonqrc.calibration.twin.quality import Misfit
from photonqrc.calibration.twin.search import is_displaced
from photonqrc.calibration.twin.uncertainty import UNCONSTRAINED, Estimate
from photonqrc.spec.calibration import INPUT, OFFSETS, OUTPUT, PIXELS, SCALE, SEEDS

#: A combination whose error is below this share is worth stating.
CONSTRAINED = 0.05
#: The error of an output transmission is taken relative to its value, or to this if that is less.
LEAST_TRANSMISSION = 1e-3
#: A source with less than this share of the brightest one's light counts as dark.
DARK_SOURCE = 0.01
NAMES_LISTED = 8
TERMS_LISTED = 5


def degeneracies(likelihood: Likelihood, found: Estimate, misfit: Misfit) -> Iterator[str]:
    yield from _conventions(likelihood, found.vector)
    if likelihood.data.memory is None:
        yield (
            "The shots are not in time order, so dead time and afterpulsing cannot be told apart "
            "from loss and from the light's own statistics. The twin has none, and the errors do "
            "not cover what they would shift."
        )
    if misfit.significant:
        yield (
            "This chip has an effect that the model lacks. The errors are widened for it, but the "
            "values may be off by more."
        )
    yield from _dark_sources(likelihood, found.vector)
    yield from _at_bounds(likelihood, found)
    yield from _unsettled_pixels(likelihood, found)
    yield from _unconstrained(likelihood, found)


def _conventions(likelihood: Likelihood, vector: Floats) -> Iterator[str]:
    parts = likelihood.unknowns.parts
    by_halves = likelihood.profile.paired and likelihood.data.circuits.transfer is None
    yield (
        "Loss that all inputs share looks the same before and after the interferometer, so the "
        "probes fix only the products of input and output transmission. The best input"
        f"{' of each half' * by_halves} is set to 1, and the outputs carry the rest."
    )
    yield (
        "Noise that comes with the pump is not separated from a second Schmidt mode or from dark "
        "counts. The Schmidt numbers and dark counts together stand for the noise that was seen."
    )
    if is_displaced(likelihood):
        return
    if OFFSETS in parts:
        yield (
            "Counting cannot see the sign of a source's light, so some outer phases are fixed only "
            "up to π added to them together. The smallest offsets are given. All these choices "
            "give the same twin for squeezed and thermal light, but not for displaced light."
        )
    if any(vector[parts[key]].any() for key in SEEDS):
        yield (
            "No circuit is displaced, so the seeds are fixed only up to their common sign. The "
            "twin is valid for squeezed and thermal light, but may not be for displaced light."
        )


def _dark_sources(likelihood: Likelihood, vector: Floats) -> Iterator[str]:
    values, parts = likelihood.unknowns.values(vector), likelihood.unknowns.parts
    scale = values[parts[SCALE]]
    light = scale**2 * values[parts[INPUT]].reshape(-1, len(scale)).max(axis=0)
    for source in np.flatnonzero(light < DARK_SOURCE * light.max()):
        yield (
            f"Almost no light came from source {source}. The shots cannot tell whether its "
            "squeezing or its input is at fault, and the error bars of its values are not reliable."
        )


def _at_bounds(likelihood: Likelihood, found: Estimate) -> Iterator[str]:
    unknowns, vector = likelihood.unknowns, found.vector
    room = np.minimum(vector - unknowns.low, unknowns.high - vector) * unknowns.slopes(vector)
    near = room < 0.01 * found.stderr
    names = [
        unknowns.parameters.names[place]
        for key, places in unknowns.places.items()
        if key != PIXELS and (vector[places] != unknowns.nominal[places]).any()
        for place in places[near[places]]
    ]
    if names:
        yield (
            "At the end of the allowed range, so that the error bar is one-sided: "
            f"{_listed(names)}."
        )


def _unsettled_pixels(likelihood: Likelihood, found: Estimate) -> Iterator[str]:
    part = likelihood.unknowns.parts[PIXELS]
    share, error = found.vector[part], found.stderr[part]
    unsure = np.flatnonzero((share > 0) & (4 * error > share**2))
    if len(unsure):
        each = [
            f"{1 / share[k]:.0f} ± {error[k] / share[k] ** 2:.2g} at detector {k}" for k in unsure
        ]
        yield f"The number of pixels is uncertain: {_listed(each)}. Give it in the profile."


def _unconstrained(likelihood: Likelihood, found: Estimate) -> Iterator[str]:
    unknowns, covariance = likelihood.unknowns, found.unaided
    vector = unknowns.values(found.vector)
    width = np.concatenate([[unknowns.widths[k]] * len(own) for k, own in unknowns.places.items()])
    width[unknowns.parts[OUTPUT]] *= vector[unknowns.parts[OUTPUT]].clip(LEAST_TRANSMISSION)
    is_loose = covariance.diagonal() > (UNCONSTRAINED * width) ** 2
    is_unseen = found.stderr > UNCONSTRAINED * width
    unseen: list[str] = []
    loose: list[int] = []
    for key, own in unknowns.places.items():
        if (found.vector[own] != unknowns.nominal[own]).any():
            loose += [] if key == PIXELS else own[is_loose[own]].tolist()
        elif is_unseen[own].all() and (key != PIXELS or likelihood.data.largest.max() > 1):
            unseen.append(key)
    if unseen:
        yield (
            f"These circuits cannot show {', '.join(unseen)}. Nominal values are assumed, and if "
            "they are wrong, other values may be off by more than their errors."
        )
    names = np.array(unknowns.parameters.names)
    if loose:
        yield (
            f"These probes do not fix {_listed(names[loose].tolist())} by themselves. Their values "
            "and errors assume that each is similar to the other parameters of its kind."
        )
    if not 0 < len(loose) <= TERMS_LISTED:
        return
    among = covariance[np.ix_(loose, loose)]
    variances, directions = np.linalg.eigh(among / np.outer(width[loose], width[loose]))
    for direction in directions.T[variances < CONSTRAINED**2] / width[loose]:
        factors = (direction / direction[abs(direction).argmax()]).round(3)
        terms = " ".join(
            f"{f:+g} {name}" for f, name in zip(factors, names[loose], strict=True) if f
        )
        error = np.sqrt(max(factors @ among @ factors, 0))
        yield f"Near those values they fix {terms} = {factors @ vector[loose]:.4g} ± {error:.2g}."


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_LISTED} more" if len(names) > NAMES_LISTED else ""
    return ", ".join(names[:NAMES_LISTED]) + more

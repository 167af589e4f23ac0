"""How well a twin fits its probes, and how well it is known."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from photonqrc.arrays import Floats
from photonqrc.calibration.twin.likelihood import Likelihood
from photonqrc.calibration.twin.probes import other_circuits
from photonqrc.calibration.twin.unknowns import Model
from photonqrc.derivatives.generating import generating_jacobian
from photonqrc.derivatives.grid import Grid
from photonqrc.spec.calibration import OUTPUT, SCALE, FitQuality

PRECISION_NEEDED = 0.05
#: The sources must add at least this much to the log-likelihood, per detector.
MIN_LIKELIHOOD_GAIN = 200
#: Tables share their shots, which widens the variance of χ² by up to this factor.
SHARED_SHOTS = 3
CIRCUITS = 12
_CHECK = (
    "Check the profile's kinds of sources and detectors, the order of the detectors, and whether "
    "the chip drifted. If those are right, this chip has an effect that the model lacks. To accept "
    "a less accurate twin, fit these shots again with --from and a wider --tolerance."
)


class Misfit(NamedTuple):
    chi_square: float
    expected: float
    #: The relative root-mean-square error of the rates of one detector, and of two. It is 0 where
    #: shot noise explains it.
    by_order: tuple[float, ...]

    @property
    def significant(self) -> bool:
        return any(self.by_order)


def misfit(likelihood: Likelihood, vector: Floats, model: Model) -> Misfit:
    """A relative error ε in the rate of E events adds ε² E to χ²."""
    chances, squares, by_noise, errors = likelihood.chances(vector), [], [], []
    for tables, own in zip(likelihood.tables, chances, strict=True):
        squares.append((tables.residuals(own) ** 2).sum())
        by_noise.append(tables.variances(own.clip(0)).sum())
        excess, spread = squares[-1] - by_noise[-1], np.sqrt(2 * SHARED_SHOTS * (by_noise[-1] + 1))
        errors.append(np.sqrt(excess / max(tables.events(own), 1)) if excess > 4 * spread else 0.0)
    expected = max(sum(by_noise) - model.ties.shape[1], sum(by_noise) / 4, 1)
    return Misfit(float(sum(squares)), float(expected), tuple(map(float, errors)))


def precision(likelihood: Likelihood, vector: Floats, covariance: Floats) -> float:
    """The relative standard error of clicks on other circuits: the worse of orders 1 and 2."""
    parameters, modes = likelihood.unknowns.parameters, likelihood.profile.modes
    circuits = other_circuits(likelihood.profile, likelihood.data.circuits, CIRCUITS)
    grid, chip = Grid.of(np.ones((modes, 1)), 1), likelihood.unknowns.chip(vector)
    dark, slopes = generating_jacobian(chip, circuits, grid.points, parameters.parts)
    errors = []
    for index, signs in ((grid.alone, [1, -1]), (grid.together.reshape(-1, 4), [1, -1, -1, 1])):
        chances, jacobian = dark[:, index] @ signs, np.array(signs) @ slopes[:, index]
        variance = ((jacobian @ covariance) * jacobian).sum().clip(0)
        errors.append(np.sqrt(variance / max((chances**2).sum(), 1e-30)))
    return float(max(errors))


def problems(
    likelihood: Likelihood, vector: Floats, converged: bool, found: Misfit, quality: FitQuality
) -> Iterator[str]:
    """Why the fit cannot be a twin, given what `misfit` and `precision` found.

    Validation allows the tolerance for each photon of an event, in its worst circuit. A typical
    error of half of that would pass it only for want of shots.
    """
    unlit, squeezed = vector.copy(), likelihood.data.circuits.squeezing.any()
    unlit[likelihood.unknowns.parts[SCALE if squeezed else OUTPUT]] = -np.inf
    gain = likelihood.cost(unlit) - likelihood.cost(vector)
    error, allowed = quality.precision, np.array([1, 2]) * (quality.tolerance or 0) / 2
    excess = found.by_order / allowed.clip(1e-9)
    if gain < MIN_LIKELIHOOD_GAIN * likelihood.profile.modes:
        yield "Too little light came from the sources. Check the pump, or take more shots."
    elif excess.max() > 1:
        order = int(excess.argmax())
        yield (
            f"The best twin misses the probes' {('rates', 'coincidences')[order]} by "
            f"{found.by_order[order]:.1%}, and {100 * allowed[order]:g}% is allowed. {_CHECK}"
        )
    elif error > PRECISION_NEEDED:
        yield (
            f"The twin's features on other circuits are uncertain by {error:.1%}, and "
            f"{PRECISION_NEEDED:.0%} is allowed. Take more shots, or more varied circuits."
        )
    elif not converged:
        yield "The fit did not converge. Take more shots."


def failed_validation(disagreement: str, held_out: bool) -> str:
    which = "the probes that were held out of the fit" if held_out else "its own probes"
    return f"The best twin fails validation on {which}: {disagreement.rstrip('.')}. {_CHECK}"

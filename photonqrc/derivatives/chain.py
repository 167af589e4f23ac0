"""The chain rule through `model.chip`: from a gradient for the light to the chip and the circuits.

Names are the keys of a profile, such as "mesh.couplers", and the settings of `Circuits`.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photonqrc.arrays import Complexes, Floats, Ints
from photonqrc.derivatives.beams import Gradient, on_modes
from photonqrc.derivatives.mesh import through_mesh
from photonqrc.model.chip import second_schmidt_ratio
from photonqrc.optics.gaussian.state import Light
from photonqrc.optics.mesh import heater_neighbours
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.parts import PARAMETERS, Mesh
from photonqrc.spec.profile import DeviceProfile

Slopes = dict[str, NDArray[Any]]

#: The light holds square roots of these, so they are kept off the ends of their ranges.
UNDER_A_ROOT = (
    *("sources.schmidt_number", "sources.visibility", "mesh.couplers", "mesh.gate_transmission"),
    *("transmission.input", "transmission.output"),
)
MARGIN = 1e-13
#: A chip set by phases needs no [mesh] to be a perfect one.
_OF_A_MESH = ("phases", *(key for key in PARAMETERS if key.startswith("mesh.")))


def smooth(profile: DeviceProfile, names: Collection[str]) -> DeviceProfile:
    """The chip at which to take derivatives. One of a Schmidt number gets both Schmidt modes."""
    values, moved = profile.imperfections(), {}
    for key in values.keys() & UNDER_A_ROOT:
        declared = PARAMETERS[key]
        if key in names or key != "sources.schmidt_number":
            at_both_ends = key in ("sources.schmidt_number", "mesh.couplers")
            low, high = declared.low + MARGIN, declared.high - MARGIN if at_both_ends else np.inf
            if min(values[key]) < low or max(values[key]) > high:
                moved[key] = tuple(np.clip(values[key], low, high).tolist())
    return profile.with_imperfections(moved) if moved else profile


def pull_back(
    profile: DeviceProfile,
    circuits: Circuits,
    light: Light,
    gradient: Gradient,
    names: Collection[str],
) -> Slopes:
    """(circuit, output, …) for each name, given the `light` of a `smooth` profile.

    A parameter has an entry for each of its values, even where the profile gives one for all.
    """
    shape = gradient.photons.shape[:2]
    slopes: dict[str, Any] = _sources(profile, circuits, light, gradient, names)
    slopes |= _transmissions(profile, light, gradient, names)
    slopes |= through_interferometer(profile, circuits, gradient.transfer, gradient.rows, names)
    slopes["detectors.dark_counts"] = gradient.dark_counts
    slopes["detectors.crosstalk"] = gradient.crosstalk
    # Detectors that are ready have no afterpulse, and a mesh plays no part beside a matrix.
    for key in ("detectors.afterpulsing", *_OF_A_MESH[1:]):
        if key in names and key not in slopes:
            slopes[key] = np.zeros((*shape, profile.size_of(key)))
    return {name: slopes[name] for name in names}


def _by_source(values: NDArray[Any], paired: bool) -> NDArray[Any]:
    return np.asarray(np.add(*np.split(values, 2, axis=-1))) if paired else values


def _sources(
    profile: DeviceProfile,
    circuits: Circuits,
    light: Light,
    gradient: Gradient,
    names: Collection[str],
) -> Slopes:
    """n = (2n̄ + 1) sinh²ρ + n̄ and m = (2n̄ + 1) exp(iφ) sinh(2ρ) / 2, where ρ = scale · q · r."""
    sources, paired = profile.sources, profile.paired
    phase = np.ones(1) if light.pump_phase is None else light.pump_phase[:, None]
    d_photons = _by_source(gradient.photons, paired)
    d_pairs = _by_source(gradient.pairs, paired) * phase.conj()[..., None, :]
    twice = 2 * light.squeezing[:, None]
    sinh, cosh = np.sinh(twice), np.cosh(twice)
    gain = light.with_thermal(np.ones_like(light.squeezing))[0][:, None]
    d_rho = gain * (d_photons * sinh + d_pairs.real * cosh)

    scale = np.array(sources.squeezing_scale)
    q = second_schmidt_ratio(np.full(twice.shape[-1], sources.schmidt_number))
    ratio = np.stack([np.ones_like(q), q])[: twice.shape[2]]
    d_leading, r = (d_rho * ratio).sum(axis=2), circuits.r[:, None]
    d_alpha = _by_source(gradient.alpha, paired) * (1 if paired else -1j)
    slopes = {"sources.squeezing_scale": d_leading * r, "displacement": d_alpha}
    slopes |= {"sources.seed_real": d_alpha.real, "sources.seed_imag": d_alpha.imag}
    if "sources.schmidt_number" in names:
        # K = 1 + 2q² / (1 + q⁴)
        d_q = d_rho[:, :, 1] * (scale * r)
        slopes["sources.schmidt_number"] = d_q * ((1 + q**4) ** 2 / (4 * q * (1 - q**4)))
    if "sources.visibility" in names:
        assert gradient.common is not None
        d_common = _by_source(gradient.common, paired)
        slopes["sources.visibility"] = d_common / (2 * np.sqrt(sources.visibility))
    if "thermal" in names:
        slopes["thermal"] = (d_photons * cosh + d_pairs.real * sinh)[:, :, 0]
    if "squeezing" in names:
        d_squeezing = d_leading
        if circuits.squeezing.dtype.kind == "c":
            size = np.divide(sinh, twice, out=np.ones_like(twice), where=twice > 0)
            d_squeezing = d_leading + 1j * (d_pairs.imag * (gain * size * ratio)).sum(axis=2)
        slopes["squeezing"] = d_squeezing * (scale * phase)
    return slopes


def _transmissions(
    profile: DeviceProfile, light: Light, gradient: Gradient, names: Collection[str]
) -> Slopes:
    if "transmission.input" not in names and "transmission.output" not in names:
        return {}
    loss, d_transfer = profile.transmission, np.ascontiguousarray(gradient.transfer).view(float)
    along = d_transfer * np.ascontiguousarray(light.transfer[:, gradient.rows]).view(float)
    by_beam = np.einsum("cosb->cob", along)
    by_mode = on_modes(np.einsum("cosb->cos", along), gradient.rows, profile.modes)
    return {
        "transmission.input": (by_beam[..., 0::2] + by_beam[..., 1::2]) / loss.input / 2,
        "transmission.output": by_mode / loss.output / 2,
    }


def through_interferometer(
    profile: DeviceProfile,
    circuits: Circuits,
    d_transfer: Complexes,
    rows: Ints,
    names: Collection[str],
) -> Slopes:
    """`d_transfer` and `rows` are as in `Gradient`. The transfer matrix includes all loss."""
    by_phases = circuits.phases is not None and not set(names).isdisjoint(_OF_A_MESH)
    if not by_phases and "unitary" not in names and "transfer" not in names:
        return {}
    loss, size = profile.transmission, profile.n_ports
    output = np.full(profile.modes, loss.output)[rows]
    d_matrix = d_transfer * np.sqrt(output[..., None] * loss.input)
    if circuits.transfer is not None:
        return {"transfer": _whole(d_matrix, rows, profile.modes)}
    if profile.paired:
        first, second = np.split(d_matrix, 2, axis=-1)
        d_matrix, rows = np.where(rows[..., None] < size, first, second), rows % size
    if circuits.phases is None:
        d_unitary = np.zeros((*d_matrix.shape[:2], size, size), complex)
        d_unitary[..., profile.ports] = _whole(d_matrix, rows, size)
        return {"unitary": d_unitary}

    mesh, ports = profile.mesh or Mesh(), np.array(profile.ports)
    # One row of phases may hold for all circuits.
    sent = np.broadcast_to(circuits.phases, (len(d_matrix), profile.n_phases))
    only_phases = not any(key in names for key in ("mesh.couplers", "mesh.gate_transmission"))
    d_phases, d_couplers, d_loss = through_mesh(
        mesh, size, sent, ports, rows, d_matrix, only_phases
    )
    slopes = {"phases": d_phases, "mesh.phase_offsets": d_phases, "mesh.couplers": d_couplers}
    slopes["mesh.gate_transmission"] = d_loss
    if "mesh.phase_crosstalk" in names or "phases" in names:
        beside: Floats = d_phases @ heater_neighbours(size)
        slopes["mesh.phase_crosstalk"] = beside * sent[:, None]
        if "phases" in names:
            slopes["phases"] = d_phases + beside * mesh.phase_crosstalk
    return slopes


def _whole(d_rows: Complexes, rows: NDArray[Any], size: int) -> Complexes:
    """From (circuit, output, slot, column) to (circuit, output, row, column)."""
    if rows.shape == (1, size) and (rows == np.arange(size)).all():
        return d_rows
    whole = np.zeros((*d_rows.shape[:2], size, d_rows.shape[3]), complex)
    for slot in range(rows.shape[1]):
        whole[:, np.arange(len(rows)), rows[:, slot]] += d_rows[:, :, slot]
    return whole

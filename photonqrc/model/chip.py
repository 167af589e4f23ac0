"""What a chip does to the circuits that it is sent: the one place where a profile meets them."""

import numpy as np

from photonqrc.arrays import Complexes, Floats
from photonqrc.errors import InputError
from photonqrc.optics.detectors.detection import Detection
from photonqrc.optics.gaussian.state import Light
from photonqrc.optics.mesh import heater_neighbours, mesh_unitary
from photonqrc.patterns.photons.state import Photons, second_photon_chance
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.parts import Mesh
from photonqrc.spec.profile import DeviceProfile


def light_of(profile: DeviceProfile, circuits: Circuits) -> Light:
    """The true sources, transfer matrices and dark counts behind `circuits`."""
    if profile.single_photons:
        raise InputError(
            f'Device "{profile.name}" has single-photon sources, and this needs Gaussian light.'
        )
    ceiling, squeezing, thermal = profile.detectors.ceiling, circuits.squeezing, circuits.thermal
    is_plain = squeezing.dtype.kind != "c" and squeezing.min(initial=0) >= 0
    common = None
    if min(profile.sources.visibility) < 1:
        visibility = np.full(squeezing.shape[1], profile.sources.visibility)
        common = np.tile(np.sqrt(visibility), 1 + profile.paired)
    return Light(
        squeezing=_true_squeezing(profile, circuits),
        paired=profile.paired,
        transfer=_transfer(profile, circuits),
        dark_counts=np.full(profile.modes, profile.detectors.dark_counts),
        ceiling=None if ceiling is None else np.full(profile.modes, ceiling, np.int64),
        pump_phase=None if is_plain else np.where(squeezing == 0, 1, np.sign(squeezing)),
        displacement=_displacement(profile, circuits),
        thermal=thermal if thermal is not None and thermal.any() else None,
        common=common,
    )


def photons_of(profile: DeviceProfile, circuits: Circuits) -> Photons:
    """The true light behind `circuits`, on a chip with single-photon sources."""
    matrix, sources, output = (
        interferometer(profile, circuits),
        profile.sources,
        profile.transmission.output,
    )
    size, is_even = matrix.shape[2], min(output) == max(output)
    if not is_even:
        matrix = matrix * np.sqrt(np.divide(output, max(output)))[:, None]
    gates = (profile.mesh or Mesh()).gate_transmission
    return Photons(
        columns=np.broadcast_to(matrix, (len(circuits), *matrix.shape[1:])),
        lossless=is_even and circuits.transfer is None and min(gates) == 1,
        survival=np.full(size, profile.transmission.input) * max(output),
        common=np.sqrt(np.full(size, sources.visibility)),
        second=second_photon_chance(np.full(size, sources.g2)),
        dark_counts=np.full(profile.modes, profile.detectors.dark_counts),
    )


def source_photons(profile: DeviceProfile, circuits: Circuits) -> Floats:
    """(circuit, source): the mean photons that each beam of an ideal source holds."""
    return circuits.photons + profile.single_photons


def detection_of(profile: DeviceProfile) -> Detection:
    detectors, modes = profile.detectors, profile.modes
    pixels = np.full(modes, detectors.pixels, np.int64)
    plain = 1 if detectors.kind == "click" else detectors.saturation or 0
    return Detection(
        crosstalk=np.full(modes, detectors.crosstalk) * (modes > 1),
        pixels=np.maximum(pixels, 1),
        ceiling=np.where(pixels > 0, 1, plain).astype(np.int64),
        dead_pulses=np.full(modes, detectors.dead_pulses, np.int64),
        afterpulsing=np.full(modes, detectors.afterpulsing),
    )


def second_schmidt_ratio(schmidt_number: Floats) -> Floats:
    """The q = r₂ / r₁ that solves K = (1 + q²)² / (1 + q⁴)."""
    excess = schmidt_number - 1
    ratio: Floats = np.sqrt(excess / (1 + np.sqrt(1 - excess**2)))
    return ratio


def true_phases(mesh: Mesh, phases: Floats, ports: int) -> Floats:
    """(circuit, phase): what the mesh applies when it is sent `phases`."""
    applied: Floats = phases + mesh.phase_offsets
    if any(mesh.phase_crosstalk):
        applied += (phases * mesh.phase_crosstalk) @ heater_neighbours(ports)
    return applied


def interferometer(profile: DeviceProfile, circuits: Circuits) -> Complexes:
    """(1 or circuit, mode, beam): the amplitudes between the input and the output transmission."""
    if circuits.transfer is not None:
        return circuits.transfer.reshape(-1, *circuits.transfer.shape[-2:])
    ports = profile.n_ports
    if circuits.phases is None:
        matrix = np.asarray(circuits.unitary).reshape(-1, ports, ports)
        if profile.sources.ports:
            matrix = matrix[:, :, profile.ports]
    else:
        mesh = profile.mesh or Mesh()
        phases = true_phases(mesh, np.atleast_2d(circuits.phases), ports)
        matrix = mesh_unitary(phases, ports, mesh.couplers, mesh.gate_transmission, profile.ports)
    return np.asarray(np.kron(np.eye(2)[None], matrix), complex) if profile.paired else matrix


def _true_squeezing(profile: DeviceProfile, circuits: Circuits) -> Floats:
    leading = circuits.r * np.array(profile.sources.squeezing_scale)
    ratio = second_schmidt_ratio(np.array(profile.sources.schmidt_number))
    return np.stack([leading, leading * ratio], axis=1) if ratio.any() else leading[:, None]


def _displacement(profile: DeviceProfile, circuits: Circuits) -> Complexes | None:
    sources, asked = profile.sources, circuits.displacement
    if asked is None and not any(sources.seed_real) and not any(sources.seed_imag):
        return None
    alpha = np.add(sources.seed_real, np.multiply(1j, sources.seed_imag))
    alpha = alpha + (np.zeros(circuits.squeezing.shape) if asked is None else asked)
    # S(r) gives ⟨aa⟩ < 0 and `Light` has ⟨aa⟩ > 0, a quarter turn apart. Two-mode sources agree.
    return np.asarray(alpha * (1 if profile.paired else 1j)) if alpha.any() else None


def _transfer(profile: DeviceProfile, circuits: Circuits) -> Complexes:
    loss, matrix = profile.transmission, interferometer(profile, circuits)
    return np.ascontiguousarray(np.sqrt(loss.output)[:, None] * matrix * np.sqrt(loss.input))

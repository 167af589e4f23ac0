"""A profile and its circuits, as Perceval's experiments."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from photonqrc.arrays import Floats
from photonqrc.devices.quandela.library import pcvl
from photonqrc.errors import InputError
from photonqrc.model.abilities import require_mesh_size
from photonqrc.model.chip import detection_of
from photonqrc.optics.mesh import gate_modes, mesh_phases, wrap
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.profile import DeviceProfile

#: A phase behind the mesh, which counting cannot see. It holds an input's place in its job, and
#: comes back with the result, so that an input which the platform skips shifts no other.
PLACE, _RADIANS_PER_PLACE = "place", 1e-4
MAX_INPUTS_PER_JOB = 10_000


def require_single_photons(profile: DeviceProfile) -> None:
    if not profile.single_photons:
        raise InputError(
            f'Device "{profile.name}" has {profile.sources.kind} squeezers, and the driver '
            '"perceval" takes only single photons. Set kind = "single-photon" in [sources].'
        )


def detectors_of(profile: DeviceProfile, efficiency: Floats | float = 1.0) -> list[Any]:
    """Perceval's detector for each mode. It calls a pixel a wire."""
    detection, efficiencies = detection_of(profile), np.full(profile.modes, efficiency).tolist()
    pixels, ceilings = detection.pixels.tolist(), detection.ceiling.tolist()
    return list(map(_detector, pixels, ceilings, efficiencies))


def _detector(pixels: int, ceiling: int, efficiency: float) -> Any:
    if (pixels, ceiling, efficiency) == (1, 1, 1):
        return pcvl.Detector.threshold()
    if (ceiling, efficiency) == (0, 1):
        return pcvl.Detector.pnr()
    wires, most = (pixels, None) if ceiling == 1 else (None, ceiling or None)
    return pcvl.Detector.ppnr(wires, most, efficiency)


def measured(profile: DeviceProfile, experiment: Any, detectors: list[Any]) -> Any:
    """`experiment`, with a photon at each source's port, the detectors and the post-selection."""
    for mode, detector in enumerate(detectors):
        experiment.add(mode, detector)
    experiment.with_input(pcvl.FockState([int(k in profile.ports) for k in range(profile.modes)]))
    experiment.min_detected_photons_filter(profile.detectors.min_photons)
    return experiment


def mesh_experiment(profile: DeviceProfile) -> Any:
    """The mesh with its phases left open, since only those can vary within a job."""
    require_mesh_size(profile)
    mesh = pcvl.Circuit(profile.modes)
    for gate, port in enumerate(gate_modes(profile.modes)):
        for phase in (2 * gate + 1, 2 * gate):  # light meets the outer phase first
            mesh.add(port, pcvl.PS(pcvl.P(f"phase{phase}"))).add(port, pcvl.BS.Rx())
    mesh.add(0, pcvl.PS(pcvl.P(PLACE)))
    return measured(profile, pcvl.Experiment(mesh), detectors_of(profile))


def parameters_of(profile: DeviceProfile, circuits: Circuits) -> list[dict[str, float]]:
    """For each circuit, the values of the parameters of `mesh_experiment`."""
    phases = circuits.phases
    if phases is None:
        phases = mesh_phases(np.asarray(circuits.unitary))
    rows = np.full((len(circuits), profile.n_phases), wrap(phases)).tolist()
    names = [f"phase{k}" for k in range(profile.n_phases)]
    return [
        dict(zip(names, row, strict=True)) | {PLACE: place * _RADIANS_PER_PLACE}
        for place, row in enumerate(rows)
    ]


def place_of(parameters: Mapping[str, float]) -> int:
    return round(parameters[PLACE] / _RADIANS_PER_PLACE)

"""What a chip can take. No value is ever rounded to one that it allows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from photonqrc.arrays import Complexes, Floats, Ints
from photonqrc.errors import InputError, LimitError
from photonqrc.model.loops import require_loop_transfer
from photonqrc.optics.mesh import mesh_phases, mesh_unitary, wrap
from photonqrc.spec.circuits import INTERFEROMETERS, Circuits
from photonqrc.spec.parts import MAX_R
from photonqrc.spec.profile import DeviceProfile

MAX_MESH_SIZE = 64
#: The mean in one beam. Counts are stored in 16 bits, and thermal light has a long tail.
MAX_PHOTONS = 1_000
# The size of r·exp(iφ) is r only to this accuracy.
_ROUNDING = 1e-12


def as_sent(profile: DeviceProfile, circuits: Circuits) -> Circuits:
    """Checked circuits that give the same counts, in the form that the chip is set in.

    A mesh takes phases in place of a unitary, and hardware takes r ≥ 0. The counts are the same on
    a perfect chip. A seed or the faults of a mesh act on what is sent.
    """
    if not isinstance(circuits, Circuits):
        raise InputError(
            f"{circuits!r:.80} is not a photonqrc.Circuits. Give Circuits(squeezing, ...)."
        )
    if circuits.transfer is not None:
        profile = profile.fed_by(circuits.transfer)
        circuits = _with(circuits, transfer=lit_columns(profile, circuits.transfer))
    if profile.single_photons and not circuits.squeezing.shape[1]:
        circuits = _with(circuits, squeezing=np.zeros((len(circuits), profile.n_sources)))
    check_circuits(profile, circuits)
    if profile.stands_for_hardware and circuits.transfer is None:
        circuits = _unsigned(profile, circuits)
    phases, unitary = circuits.phases, circuits.unitary
    if profile.mesh is not None and unitary is not None:
        require_mesh_size(profile)
        phases, unitary = np.full((len(circuits), profile.n_phases), mesh_phases(unitary)), None
    return _with(circuits, unitary=unitary, phases=None if phases is None else wrap(phases))


def _unsigned(profile: DeviceProfile, circuits: Circuits) -> Circuits:
    """A squeezer's sign or phase φ becomes the phase φ/2 on its input of the interferometer."""
    sent = _with(circuits, squeezing=_nearest_levels(profile, circuits.r))
    angles = np.where(circuits.squeezing == 0, 0, np.angle(circuits.squeezing))
    if not len(signed := np.flatnonzero(angles.any(axis=1))):
        return sent
    turns = np.ones((len(circuits), 1, profile.n_ports), complex)
    turns[:, 0, profile.ports] = np.exp(0.5j * angles)
    if circuits.displacement is not None:
        sent = _with(sent, displacement=circuits.displacement * np.exp(-0.5j * angles))
    if circuits.phases is None:
        return _with(sent, unitary=np.asarray(circuits.unitary) * turns)
    # The other circuits keep their phases: on a real mesh, two ways to set a unitary differ.
    require_mesh_size(profile)
    phases = circuits.phases.copy()
    phases[signed] = mesh_phases(mesh_unitary(phases[signed], profile.n_ports) * turns[signed])
    return _with(sent, phases=phases)


def _with(circuits: Circuits, **changed: NDArray[Any] | None) -> Circuits:
    settings = circuits.settings() | changed
    return Circuits.from_settings({name: a for name, a in settings.items() if a is not None})


def lit_columns(profile: DeviceProfile, transfer: Complexes) -> Complexes:
    """A transfer matrix may have a column for each input, and not only for those with a source."""
    inputs = transfer.shape[-1]
    ports, unpaired = divmod(inputs, 1 + profile.paired)
    if inputs == profile.n_beams or profile.ports[-1] >= ports or unpaired:
        return transfer
    return transfer.take(profile.columns_of(inputs), axis=-1)


def check_circuits(profile: DeviceProfile, circuits: Circuits) -> None:
    require_interferometer(profile, is_transfer=circuits.transfer is not None)
    profile = profile.fed_by(circuits.transfer)
    _require_light(profile, circuits)
    sizes = dict.fromkeys(("port_in", "port_out"), profile.n_ports)
    sizes |= {"source": profile.n_sources, "beam": profile.n_beams, "mode": profile.modes}
    sizes |= {"phase": profile.n_phases, "circuit": len(circuits)}
    for name, values in circuits.settings().items():
        if values.shape != (shape := tuple(sizes[dim] for dim in circuits.dims(name))):
            raise InputError(
                f'{name} has shape {values.shape}, but device "{profile.name}" has '
                f"{profile.n_sources} sources and {profile.modes} modes. Give it the shape {shape}."
            )
    if profile.loops is not None and circuits.transfer is not None:
        require_loop_transfer(profile, circuits.transfer)
    if circuits.state_kind is not None:
        require_injection(profile)
        _require_sources(profile, circuits.state_kind)
    if (r := circuits.r).max(initial=0) > MAX_R + _ROUNDING:
        circuit, source = np.unravel_index(r.argmax(), r.shape)
        raise InputError(
            f"Circuit {circuit} asks source {source} for r = {r.max():g}, past the limit of "
            f"{MAX_R:g}. Scale the squeezing down."
        )
    if not circuits.only_squeezed and (most := circuits.photons.max(initial=0)) > MAX_PHOTONS:
        raise InputError(
            f"A circuit asks a source for {most:,.0f} photons on average, past the limit of "
            f"{MAX_PHOTONS:,}. Lower the displacement or the thermal photons."
        )
    require_levels(profile, r, "A circuit")


def _require_light(profile: DeviceProfile, circuits: Circuits) -> None:
    settings = circuits.settings().items()
    asked = [name for name, a in settings if name not in INTERFEROMETERS and a.any()]
    if profile.single_photons and asked:
        raise InputError(
            f'Device "{profile.name}" has single-photon sources, which have no {asked[0]} to set. '
            "Give only the interferometer, as in Circuits(phases=...) or Circuits(unitary=...)."
        )
    if not profile.single_photons and not circuits.squeezing.shape[1]:
        raise InputError(
            f'Circuits need squeezing on device "{profile.name}", whose sources are squeezers. '
            f"Give it the shape (circuit, {profile.n_sources}), with zeros for none."
        )


def require_interferometer(profile: DeviceProfile, is_transfer: bool) -> None:
    """Refuse a transfer matrix, or a unitary, where the chip has no place for one."""
    if is_transfer and profile.mesh is not None:
        raise InputError(
            f'Device "{profile.name}" is set by the phases of its mesh, and a transfer matrix '
            "describes a fixed interferometer. Give a unitary, or take [mesh] out of the profile."
        )
    if not is_transfer and profile.loops is not None:
        raise InputError(
            f'Device "{profile.name}" has delay loops, which cannot be set to a unitary or to mesh '
            "phases, nor to the probes of a calibration. Run a series on it, or give your own "
            "circuits transfer=photonqrc.loop_transfer(device, pulses)."
        )
    if not is_transfer and profile.n_sources > profile.n_ports:
        raise InputError(
            f'Device "{profile.name}" has {profile.n_sources} sources, and a unitary on it has '
            f"only {profile.n_ports} inputs. Give a transfer matrix, or correct sources.ports."
        )


def _require_sources(profile: DeviceProfile, state_kind: Ints) -> None:
    if stray := set(np.flatnonzero(state_kind.any(axis=0)).tolist()) - set(profile.ports):
        raise InputError(
            f'A state is injected at port {min(stray)}, but device "{profile.name}" has sources '
            f"only at the ports {profile.ports}."
        )


def require_injection(profile: DeviceProfile) -> None:
    if not profile.injects_states or profile.paired:
        raise InputError(
            f'Device "{profile.name}" has only its squeezers and cannot inject states. Use a '
            'simulator with single-mode sources, such as "sim5".'
        )
    if profile.n_sources > profile.modes:
        raise InputError("Injected states need at least as many detectors as sources.")


def require_mesh_size(profile: DeviceProfile) -> None:
    if profile.n_ports > MAX_MESH_SIZE:
        raise LimitError(f"A mesh of {profile.n_ports} modes is past the limit of {MAX_MESH_SIZE}.")


def require_levels(profile: DeviceProfile, r: ArrayLike, asker: str) -> None:
    if profile.sources.squeezing_levels:
        asked = np.unique(r)
        if len(stray := asked[abs(asked - _nearest_levels(profile, asked)) > _ROUNDING]):
            raise InputError(
                f"{asker} asks for r = {stray[0]}, but {allowed_levels(profile)}. Keep to those "
                "values, and put the inputs into the interferometer."
            )


def allowed_levels(profile: DeviceProfile) -> str:
    levels = " or ".join(f"{r:g}" for r in profile.sources.squeezing_levels or ())
    return f'device "{profile.name}" allows only r = {levels}'


def _nearest_levels(profile: DeviceProfile, r: Floats) -> Floats:
    if not profile.sources.squeezing_levels:
        return r
    levels = np.array(profile.sources.squeezing_levels)
    return np.asarray(levels[abs(r[..., None] - levels).argmin(axis=-1)])

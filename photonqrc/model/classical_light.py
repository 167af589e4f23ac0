"""Classical light with the mean photon number of a chip's own: the controls of an experiment."""

from typing import Literal

import numpy as np

from photonqrc.arrays import Complexes, Floats
from photonqrc.errors import InputError
from photonqrc.model.chip import interferometer, light_of
from photonqrc.model.engines.injected import states_of
from photonqrc.patterns.photons.state import second_photon_chance
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.parts import Sources
from photonqrc.spec.profile import SIMULATOR, DeviceProfile

Kind = Literal["coherent", "thermal", "distinguishable"]
KINDS: tuple[Kind, ...] = ("coherent", "thermal")
_OF_SOURCES = ("squeezing", "displacement", "thermal", "state_kind", "state_photons")


def kinds_for(profile: DeviceProfile) -> tuple[Kind, ...]:
    """Single photons also have the control of photons that do not interfere."""
    return (*KINDS, "distinguishable") if profile.single_photons else KINDS


def classical_light(
    twin: DeviceProfile, circuits: Circuits, kind: Kind
) -> tuple[DeviceProfile, Circuits]:
    """A simulator and its circuits, in which each beam holds as many photons as on `twin`.

    The photons are the true ones, with the squeezing scale, both Schmidt modes and the seed. All
    that lies behind the sources stays, the post-selection too. "distinguishable" keeps single
    photons, with a visibility of 0. Otherwise each source's `displacement` or `thermal` photons,
    over (circuit, source), depend only on that source's own settings, and smoothly on real ones.

    >>> from photonqrc import load_profile
    >>> squeezed = Circuits([1.0, 0, 0, 0, 0], unitary=np.eye(5))
    >>> classical_light(load_profile("sim5"), squeezed, "thermal")[1].thermal.round(4)
    array([[1.3811, 0.    , 0.    , 0.    , 0.    ]])
    """
    if kind not in (kinds := kinds_for(twin)):
        raise InputError(f'There is no classical light "{kind}". Choose from: {", ".join(kinds)}.')
    chip: dict[str, object] = {"driver": SIMULATOR, "remote": None, "twin_of": None, "options": {}}
    twin = twin.fed_by(circuits.transfer).model_copy(update=chip)
    if kind == "distinguishable":
        return twin.with_imperfections({"sources.visibility": (0.0,)}), circuits
    alpha = _amplitudes(twin, circuits)
    light = {"displacement": alpha} if kind == "coherent" else {"thermal": abs(alpha) ** 2}
    kept = {name: a for name, a in circuits.settings().items() if name not in _OF_SOURCES}
    settings = {"squeezing": np.zeros(alpha.shape)} | kept | light
    shared = {key: getattr(twin.sources, key) for key in ("ports", "visibility")}
    shared["kind"] = "two-mode" if twin.paired else "single-mode"
    sources = Sources().model_copy(update=shared)
    return twin.model_copy(update={"sources": sources}), Circuits.from_settings(settings)


def without_interferometer(
    twin: DeviceProfile, circuits: Circuits
) -> tuple[DeviceProfile, Circuits]:
    """Each beam goes straight to the detector of its port, with the loss that it had.

    Without its loops, a chip detects its last pulses, as brightly as it did those time bins.
    """
    twin = twin.fed_by(circuits.transfer)
    modes, beams, detectors = twin.modes, twin.n_beams, twin.columns_of(twin.modes)
    power = (abs(interferometer(twin, circuits)) ** 2).mean(axis=0)
    if twin.loops is not None:
        transfer = np.eye(modes, beams, beams - modes) * np.sqrt(power.sum(axis=1))[:, None]
    elif max(detectors) < modes and beams <= modes:
        transfer = np.eye(modes)[:, detectors] * np.sqrt(power.sum(axis=0))
    else:
        raise InputError(f"The {modes} detectors cannot give each of {beams} beams its own.")
    kept = {name: a for name, a in circuits.settings().items() if name in _OF_SOURCES}
    straight = Circuits.from_settings(kept | {"transfer": transfer + 0j})
    return twin.model_copy(update={"mesh": None, "loops": None}), straight


def _amplitudes(twin: DeviceProfile, circuits: Circuits) -> Complexes:
    """(circuit, source): a laser's α, with all the photons of one of the source's beams.

    The displacement stays. The other photons join it in the quadrature that r > 0 stretches, with
    the sign or phase of r, so a laser keeps what signed inputs say.
    """
    if twin.single_photons:
        second = second_photon_chance(np.array(twin.sources.g2))
        return np.full(circuits.squeezing.shape, np.sqrt(1 + second), complex)
    light = light_of(twin, circuits)
    mean = np.zeros(circuits.squeezing.shape, complex)
    if light.displacement is not None:
        mean += light.displacement * (1 if twin.paired else -1j)
    of_squeezing, thermal = light.with_thermal(np.sinh(light.squeezing) ** 2)
    noise: Floats = (of_squeezing + thermal).sum(axis=1)
    if circuits.state_kind is not None or circuits.state_photons is not None:
        injected = states_of(twin, circuits)[1][:, twin.ports]
        return np.asarray(np.sqrt(injected + noise + abs(mean) ** 2), complex)
    turn = 1j if light.pump_phase is None else 1j * light.pump_phase
    direction = np.exp(1j * np.angle(mean + turn * np.sqrt(noise)))
    return np.asarray(direction * np.sqrt(noise + abs(mean) ** 2))

"""Refusing what a chip cannot do. No value is ever rounded to one that it can."""

import numpy as np
from numpy.typing import ArrayLike

from photonqrc.errors import InputError
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.experiment import Encoding
from photonqrc.spec.profile import DeviceProfile


def check_encoding(profile: DeviceProfile, encoding: Encoding) -> None:
    if encoding.kind == "states":
        _check_injection(profile)
    elif encoding.kind == "squeezing" and profile.sources.squeezing_levels:
        raise InputError(
            f'encoding.kind = "squeezing" needs continuous squeezing, but {_allowed(profile)}. '
            'Use kind = "phase".'
        )
    elif encoding.kind == "phase" and profile.n_sources < 2:
        raise InputError(
            f'encoding.kind = "phase" needs a mesh, but "{profile.name}" has 1 source.'
        )
    elif encoding.squeezing is not None:
        if len(encoding.squeezing) not in (1, profile.n_sources):
            raise InputError(
                f"encoding.squeezing has {len(encoding.squeezing)} values, but device "
                f'"{profile.name}" has {profile.n_sources} sources.'
            )
        _check_levels(profile, encoding.squeezing, "encoding.squeezing")


def check_circuits(profile: DeviceProfile, circuits: Circuits) -> None:
    if circuits.squeezing.shape[1] != profile.n_sources:
        raise InputError(
            f"The circuits set {circuits.squeezing.shape[1]} sources, but device "
            f'"{profile.name}" has {profile.n_sources}.'
        )
    if circuits.state_kind is not None:
        _check_injection(profile)
    if profile.mesh is not None and circuits.phases is None:
        raise InputError(f'Device "{profile.name}" is set by mesh phases, and not by a unitary.')
    _check_levels(profile, circuits.squeezing, "A circuit")


def _check_injection(profile: DeviceProfile) -> None:
    if not profile.injects_states or profile.paired:
        raise InputError(
            f'Device "{profile.name}" has only its squeezers and cannot inject states. Use a '
            'simulator with single-mode sources, such as "sim5".'
        )


def _check_levels(profile: DeviceProfile, squeezing: ArrayLike, asker: str) -> None:
    if profile.sources.squeezing_levels:
        stray = np.setdiff1d(squeezing, profile.sources.squeezing_levels)
        if len(stray):
            raise InputError(f"{asker} asks for r = {stray[0]}, but {_allowed(profile)}.")


def _allowed(profile: DeviceProfile) -> str:
    levels = " or ".join(f"{r:g}" for r in profile.sources.squeezing_levels or ())
    return f'device "{profile.name}" allows only r = {levels}'

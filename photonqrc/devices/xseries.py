"""The circuit that every chip of the X8 family runs, for any number of modes.

Squeezers on the pairs (i, i + modes/2), one Mach-Zehnder mesh on each half, a rotation on each
mode that counting cannot see, and photon counting. The driver writes it and the server reads it.
"""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from photonqrc.arrays import Floats
from photonqrc.errors import InputError
from photonqrc.optics.mesh import TURN, gate_modes, mesh_phases, mesh_unitary, wrap
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.parts import MAX_R
from photonqrc.spec.profile import DeviceProfile

#: A value this near an allowed one differs from it only by a compiler's rounding.
ROUNDING = 1e-9
#: Strawberry Fields compiles a value that is this near an allowed one (`compilers.Range`).
CLIENT_TOLERANCE = 1e-5
#: The target that `sf.RemoteEngine` asks for when it is given a chip's short name.
FULL_TARGETS = {"X8": "X8_01", "X12": "X12_02"}

#: What a specification allows a parameter: single values and [low, high] ranges.
Allowed = Sequence[float | Sequence[float]]


class Gate(NamedTuple):
    name: str
    #: Numbers or, in a layout, also the names of parameters.
    arguments: tuple[float | str, ...]
    modes: tuple[int, ...]

    def __str__(self) -> str:
        shown = (f"{{{value}}}" if isinstance(value, str) else value for value in self.arguments)
        return f"{self.name}({', '.join(map(str, shown))}) | {list(self.modes)}"


def require_family(profile: DeviceProfile) -> None:
    if not profile.paired:
        raise InputError(
            f'Device "{profile.name}" has {profile.sources.kind} sources, but the Strawberry '
            "Fields protocol carries only circuits of the X8 family. Use a profile with "
            'sources.kind = "two-mode", such as x8-sim.'
        )


def default_target(profile: DeviceProfile) -> str:
    return FULL_TARGETS.get(f"X{profile.modes}", f"X{profile.modes}_01")


def layout(profile: DeviceProfile) -> list[Gate]:
    half = profile.n_ports
    squeezers = [
        Gate("S2gate", (f"squeezing_amplitude_{i}", 0.0), (i, i + half)) for i in range(half)
    ]
    meshes = [
        Gate("MZgate", (f"phase_{2 * k}", f"phase_{2 * k + 1}"), (first + top, first + top + 1))
        for first in (0, half)
        for k, top in enumerate(gate_modes(half))
    ]
    rotations = [Gate("Rgate", (f"final_phase_{i}",), (i,)) for i in range(profile.modes)]
    return [*squeezers, *meshes, *rotations, Gate("MeasureFock", (), tuple(range(profile.modes)))]


def allowed_values(profile: DeviceProfile) -> dict[str, Allowed]:
    """Each parameter of the layout, with what the profile allows it."""
    levels = profile.sources.squeezing_levels
    squeezing: Allowed = list(levels) if levels else [[0, MAX_R]]
    of_port = dict.fromkeys(profile.ports, squeezing)
    return {
        name: of_port.get(gate.modes[0], [0]) if gate.name == "S2gate" else [0, [0, TURN]]
        for gate in layout(profile)
        for name in gate.arguments
        if isinstance(name, str)
    }


def specification(profile: DeviceProfile, target: str) -> dict[str, Any]:
    """What Strawberry Fields compiles against. It holds none of the profile's imperfections."""
    header = [f"name template_{target}", "version 1.0", f"target {target} (shots=1)", ""]
    return {
        "target": target,
        "layout": "\n".join([*header, *map(str, layout(profile)), ""]),
        "modes": profile.modes,
        "compiler": ["Xunitary"],
        "gate_parameters": allowed_values(profile),
    }


def parameters_of(profile: DeviceProfile, circuits: Circuits) -> dict[str, Floats]:
    """Each parameter of the layout, with its value in each circuit."""
    phases = circuits.phases
    if phases is None:
        phases = mesh_phases(np.asarray(circuits.unitary)) * np.ones((len(circuits), 1))
    squeezing = np.zeros((len(circuits), profile.n_ports))
    squeezing[:, profile.ports] = circuits.squeezing
    columns = {
        "squeezing_amplitude": squeezing,
        "phase": phases,
        "final_phase": np.zeros((len(circuits), profile.modes)),
    }
    return {
        f"{kind}_{k}": column
        for kind, values in columns.items()
        for k, column in enumerate(values.T)
    }


def circuits_of(profile: DeviceProfile, settings: Sequence[Mapping[str, float]]) -> Circuits:
    """A circuit for each setting of the layout's parameters."""

    def gather(kind: str, size: int) -> Floats:
        rows = [[setting[f"{kind}_{k}"] for k in range(size)] for setting in settings]
        return np.array(rows, float).reshape(len(settings), size)

    squeezing = gather("squeezing_amplitude", profile.n_ports)[:, profile.ports]
    return Circuits(squeezing, phases=wrap(gather("phase", profile.n_phases)))


def as_set_on(profile: DeviceProfile, circuits: Circuits) -> Circuits:
    """Circuits of mesh phases or, on a chip with no mesh, of their unitaries."""
    if profile.mesh is not None or circuits.phases is None:
        return circuits
    unitaries = mesh_unitary(circuits.phases, profile.n_ports)
    is_shared = (circuits.phases == circuits.phases[0]).all()
    return Circuits(circuits.squeezing, unitary=unitaries[0] if is_shared else unitaries)


def pair_gates(expected: Sequence[Gate], gates: Sequence[Gate]) -> list[tuple[Gate, Gate]]:
    """Each gate beside its place in a layout. Gates that share no mode may come in any order."""
    waiting: dict[int, deque[Gate]] = defaultdict(deque)
    for place in expected:
        for mode in place.modes:
            waiting[mode].append(place)
    pairs = []
    for gate in gates:
        for mode in gate.modes:
            if not waiting[mode]:
                raise InputError(f"{gate!s:.200} is not in the layout, on mode {mode}.")
            place = waiting[mode].popleft()
            if _shape(place) != _shape(gate):
                raise InputError(f"{gate!s:.200} stands where the layout has {place}.")
        pairs.append((place, gate))
    if missing := [queue[0] for queue in waiting.values() if queue]:
        raise InputError(f"The layout's {missing[0]} is missing.")
    return pairs


def _shape(gate: Gate) -> tuple[str, int, tuple[int, ...]]:
    return gate.name, len(gate.arguments), gate.modes


def read_setting(expected: Sequence[Gate], gates: Sequence[Gate]) -> dict[str, float]:
    """The value that `gates` give each parameter of a layout, which they must follow."""
    setting: dict[str, float] = {}
    for place, gate in pair_gates(expected, gates):
        for slot, value in zip(place.arguments, map(float, gate.arguments), strict=True):
            due = setting.setdefault(slot, value) if isinstance(slot, str) else slot
            if abs(value - due) > ROUNDING:
                why = "both halves share one mesh" if isinstance(slot, str) else "it is fixed"
                raise InputError(f"{gate} has {value} where {place} needs {due}: {why}.")
    return setting


def bounds(allowed: Allowed) -> Floats:
    """(choice, 2): the low and the high end of each choice."""
    return np.array([np.broadcast_to(choice, 2) for choice in allowed], float).reshape(-1, 2)


def require_allowed(
    name: str, values: Floats, allowed: Allowed, tolerance: float = ROUNDING
) -> None:
    low, high = bounds(allowed).T
    within = (values[:, None] >= low - tolerance) & (values[:, None] <= high + tolerance)
    refused = values[~within.any(axis=1)]
    if len(refused):
        choices = (f"{a:g}" if a == b else f"{a:g} to {b:g}" for a, b in bounds(allowed))
        raise InputError(
            f"{name} = {refused[0]} is not possible: the device allows {' or '.join(choices)}."
        )

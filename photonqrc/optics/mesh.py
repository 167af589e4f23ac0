"""The rectangular mesh of Mach-Zehnder gates (Clements et al., Optica 3, 1460), as on X8.

A gate is an outer phase φ on its first mode, a 50:50 splitter, an inner phase θ on its first mode
and another splitter: Strawberry Fields' `MZgate(θ, φ)`. Phases are listed θ, φ, gate by gate.
A real splitter lets a share R of the power cross: [[√(1 − R), i√R], [i√R, √(1 − R)]].
"""

import numpy as np
from numpy.typing import ArrayLike

from photonqrc.arrays import Complexes, Floats

TURN = 2 * np.pi
# Keeps the work on a batch within the cache.
_NUMBERS_AT_ONCE = 2**14


def gate_modes(size: int) -> list[int]:
    """The first mode of each gate, in the order that light meets them."""
    return [top for layer in range(size) for top in range(layer % 2, size - 1, 2)]


def wrap(phases: Floats) -> Floats:
    """Phases in [0, 2π). A tiny negative one first rounds to 2π itself, hence twice."""
    wrapped = np.asarray(phases + 0.0)
    outside = (wrapped < 0) | (wrapped >= TURN)
    wrapped[outside] = np.mod(np.mod(wrapped[outside], TURN), TURN)
    return wrapped


def heater_neighbours(size: int) -> Floats:
    """(phase, phase): 1 for the two heaters of a gate, and for like ones adjacent in a layer."""
    tops = np.array(gate_modes(size))
    beside = np.diag(np.diff(tops) == 2, 1)[: len(tops), : len(tops)]
    in_layer = np.kron(beside | beside.T, np.eye(2))
    return np.asarray(in_layer + np.kron(np.eye(len(tops)), 1 - np.eye(2)))


def gate_matrices(
    inner: Floats, outer: Floats, first: Floats | float = 0.5, second: Floats | float = 0.5
) -> Complexes:
    """(…, 2, 2): gates whose splitters have the reflectivities `first` and `second`."""
    # Not `_phasors`, so that `mesh_phases` gives the phases of stored runs to the last bit.
    entries = _gate_entries(np.exp(1j * inner), np.exp(1j * outer), first, second)
    return np.stack(entries, axis=-1).reshape(*np.shape(inner), 2, 2)


def _gate_entries(
    arm: Complexes,
    turn: Complexes,
    first: Floats | float,
    second: Floats | float,
    amplitude: Floats | float = 1.0,
) -> list[Complexes]:
    """Row by row, from exp(iθ) and exp(iφ), times the `amplitude` that a lossy gate passes."""
    straight = amplitude * np.sqrt((1 - first) * (1 - second))
    crossed = amplitude * np.sqrt(first * second)
    early = 1j * amplitude * np.sqrt(first * (1 - second))
    late = 1j * amplitude * np.sqrt((1 - first) * second)
    upper = [(straight * arm - crossed) * turn, early * arm + late]
    return [*upper, (late * arm + early) * turn, straight - crossed * arm]


def _phasors(phases: Floats) -> Complexes:
    """exp(iφ), from t = tan(φ/2). NumPy has vector code for that, and none for exp(iφ)."""
    tangent = np.tan(0.5 * phases)
    scale, phasors = 2 / (1 + tangent**2), np.empty(np.shape(phases), complex)
    phasors.real, phasors.imag = scale - 1, scale * tangent
    return phasors


def mesh_unitary(
    phases: Floats,
    size: int,
    couplers: ArrayLike = 0.5,
    transmission: ArrayLike = 1.0,
    inputs: list[int] | None = None,
) -> Complexes:
    """(circuit, phase) to (circuit, size, size), or only to the columns of some `inputs`.

    Gates that lose power leave it not unitary.
    """
    first, second = np.full(phases.shape[1], couplers).reshape(-1, 2, 1, 1).swapaxes(0, 1)
    amplitude = np.sqrt(transmission).reshape(-1, 1, 1)
    start = np.eye(size, dtype=complex)[:, slice(None) if inputs is None else inputs, None]
    found = np.empty((len(phases), *start.shape[:2]), complex)
    step = max(16, _NUMBERS_AT_ONCE // size**2)
    for part in (slice(k, k + step) for k in range(0, len(phases), step)):
        # Circuits are the last axis, so that each operation runs along many of them.
        inner, outer = (np.ascontiguousarray(phases[part, k::2].T[:, None]) for k in (0, 1))
        entries = _gate_entries(_phasors(inner), _phasors(outer), first, second, amplitude)
        light, done = start.repeat(inner.shape[2], axis=2), 0
        for layer in range(size):
            upper, lower = light[layer % 2 : size - 1 : 2], light[layer % 2 + 1 :: 2]
            a, b, c, d = (entry[done : done + len(upper)] for entry in entries)
            upper[:], lower[:] = a * upper + b * lower, c * upper + d * lower
            done += len(upper)
        found[part] = light.transpose(2, 0, 1)
    return found


def mesh_phases(unitary: Complexes) -> Floats:
    """Phases whose mesh is `unitary`, up to a phase on each output, which counting cannot see.

    A stack of unitaries gives (circuit, phase).
    """
    size = unitary.shape[-1]
    stack = np.array(unitary, complex).reshape(-1, size, size)
    early, diagonal, late = _clements(stack)
    settings: dict[int, list[tuple[Floats, Floats]]] = {top: [] for top in range(size)}
    carried = np.ones((len(stack), 1, size), complex)

    def place(rotations: list[tuple[int, Complexes]]) -> None:
        # Any 2×2 unitary is a gate followed by two phases, which move on to the next gates.
        for top, rotation in rotations:
            block = rotation * carried[..., top : top + 2]
            (a, b), (c, d) = block.transpose(1, 2, 0)
            inner, outer = 2 * np.arctan2(abs(a), abs(b)), np.angle(a * b.conj() - c * d.conj())
            rest = block @ _adjoint(gate_matrices(inner, outer))
            carried[:, 0, top : top + 2] = rest.diagonal(axis1=1, axis2=2)
            settings[top].append((inner, outer))

    place(early)
    carried *= diagonal[:, None]
    place(late)
    phases = np.array([settings[top].pop(0) for top in gate_modes(size)], float)
    count = size * (size - 1)
    return wrap(phases.reshape(count, len(stack)).T.reshape(*unitary.shape[:-2], count))


def _clements(
    rest: Complexes,
) -> tuple[list[tuple[int, Complexes]], Complexes, list[tuple[int, Complexes]]]:
    """Rotations of neighbouring modes, a diagonal, and more rotations, in the order of light.

    Each has an entry for every matrix of the stack `rest`, which is overwritten.
    """
    size = rest.shape[-1]
    early, late = [], []
    for sweep in range(size - 1):
        for step in range(sweep + 1):
            if sweep % 2 == 0:
                row, top = size - 1 - step, sweep - step
                rotation = _rotation(rest[:, row, top + 1], -rest[:, row, top])
                rest[..., top : top + 2] = rest[..., top : top + 2] @ rotation
                early.append((top, _adjoint(rotation)))
            else:
                top = size - 2 - sweep + step
                rotation = _rotation(rest[:, top, step], rest[:, top + 1, step])
                rest[:, top : top + 2] = _adjoint(rotation) @ rest[:, top : top + 2]
                late.append((top, rotation))
    return early, rest.diagonal(axis1=1, axis2=2), late[::-1]


def _rotation(upper: Complexes, lower: Complexes) -> Complexes:
    """(circuit, 2, 2): unitaries whose first columns lie along (upper, lower)."""
    norm = np.hypot(abs(upper), abs(lower))[:, None, None]
    entries = np.stack([upper, -lower.conj(), lower, upper.conj()], axis=1).reshape(-1, 2, 2)
    return np.where(norm == 0, np.eye(2), entries / np.where(norm == 0, 1, norm))


def _adjoint(matrices: Complexes) -> Complexes:
    return matrices.conj().swapaxes(1, 2)

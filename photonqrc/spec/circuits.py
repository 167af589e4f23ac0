"""Settings for a chip, and a request for shots of them."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from photonqrc.arguments import regular_array
from photonqrc.arrays import Complexes, Floats, Ints
from photonqrc.errors import InputError

#: What `Circuits.state_kind` counts through. New kinds go at the end: the codes are stored.
STATE_KINDS = ("vacuum", "fock", "coherent", "cat", "thermal")
# Loose enough for a matrix that was saved in single precision.
UNITARITY_TOLERANCE = 1e-6


class Setting(NamedTuple):
    #: The dimensions of one circuit's value. A matrix may be shared by all circuits.
    dims: tuple[str, ...]
    #: The types that it is kept in: the first that holds the values given.
    types: tuple[type, ...]
    description: str


SETTINGS = {
    "squeezing": Setting(("source",), (float, complex), "Squeezing r·exp(iφ) of each source"),
    "unitary": Setting(("port_out", "port_in"), (complex,), "The interferometer, as sent"),
    "phases": Setting(("phase",), (float,), "Mesh phases as sent, in radians"),
    "transfer": Setting(("mode", "beam"), (complex,), "Amplitudes from sources to detectors"),
    "displacement": Setting(("source",), (complex,), "Displacement α of each source"),
    "thermal": Setting(("source",), (float,), "Mean thermal photons of each source"),
    "state_kind": Setting(("mode",), (np.int64,), "Kind of state injected into each mode"),
    "state_photons": Setting(("mode",), (float,), "Mean photon number of each injected state"),
}
INTERFEROMETERS = ("unitary", "phases", "transfer")
SQUEEZED_LIGHT = frozenset({"squeezing", "unitary", "phases"})
GAUSSIAN_LIGHT = SQUEEZED_LIGHT | {"transfer", "displacement", "thermal"}
INJECTED_LIGHT = SQUEEZED_LIGHT | {"state_kind", "state_photons"}


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Circuits:
    """A batch of settings for a chip, with a row per circuit.

    `squeezing` is (circuit, source): a signed r, or a complex r·exp(iφ). The interferometer is a
    `unitary`, whose entry [j, k] leads from input k to output j, or the mesh's `phases`, inner then
    outer for each Mach-Zehnder gate, or a `transfer` matrix (detector, source), which may be lossy.
    A source emits D(α) S(r) on thermal light, with the `displacement` α and `thermal` mean photons
    shaped as `squeezing`. A setting given without the circuit axis holds for all. Single-photon
    sources have nothing to set, so their circuits leave `squeezing` out.

    >>> len(qrc.Circuits([[0.1, 0.2], [0.3, -0.3], [0.5j, 0]], unitary=np.eye(2)))
    3
    >>> qrc.Circuits([0.5, 0], phases=[[0.1, 0], [0.2, 0]]).squeezing.shape
    (2, 2)
    """

    squeezing: NDArray[Any]
    unitary: Complexes | None = None
    phases: Floats | None = None
    transfer: Complexes | None = None
    displacement: Complexes | None = None
    thermal: Floats | None = None
    state_kind: Ints | None = None
    state_photons: Floats | None = None

    def __init__(
        self,
        squeezing: ArrayLike | None = None,
        unitary: ArrayLike | None = None,
        phases: ArrayLike | None = None,
        state_kind: ArrayLike | None = None,
        state_photons: ArrayLike | None = None,
        **others: ArrayLike | None,
    ) -> None:
        given = {"squeezing": squeezing, "unitary": unitary, "phases": phases, **others}
        given |= {"state_kind": state_kind, "state_photons": state_photons}
        arrays = {name: _checked(name, each) for name, each in given.items() if each is not None}
        if sum(name in arrays for name in INTERFEROMETERS) != 1:
            raise InputError("Circuits need one of unitary, phases and transfer.")
        arrays = {"squeezing": np.zeros(0)} | arrays
        rows = {name: len(a) for name, a in arrays.items() if _has_rows(name, a)}
        if len(set(rows.values())) > 1:
            listed = ", ".join(f"{name} has {count:,}" for name, count in rows.items())
            raise InputError(f"Each setting needs a row per circuit, but {listed}.")
        for name, values in arrays.items():
            if values.ndim == 1:
                arrays[name] = np.tile(values, (max(rows.values(), default=1), 1))
        if "unitary" in arrays:
            require_unitary(arrays["unitary"], "unitary")
        if "transfer" in arrays:
            require_passive(arrays["transfer"], "transfer")
        if "thermal" in arrays and (least := arrays["thermal"].min(initial=0)) < 0:
            raise InputError(f"thermal holds {least:g}. A mean photon number is at least 0.")
        vars(self).update(arrays)

    @classmethod
    def from_settings(cls, settings: Mapping[str, NDArray[Any]]) -> Self:
        """From arrays that were checked before."""
        circuits = cls.__new__(cls)
        vars(circuits).update(settings)
        return circuits

    @classmethod
    def join(cls, parts: Sequence["Circuits"]) -> Self:
        """The circuits of all `parts`, which have the same settings.

        >>> one = qrc.Circuits([0.1, 0.2], unitary=np.eye(2))
        >>> qrc.Circuits.join([one, one, one])
        <Circuits: squeezing (3, 2), unitary (2, 2)>
        """
        joined = parts[0].settings()
        for name, first in parts[0].settings().items():
            each = [getattr(part, name) for part in parts]
            if _has_rows(name, first) or not all(np.array_equal(first, a) for a in each):
                shapes = ((len(part), *first.shape[-len(SETTINGS[name].dims) :]) for part in parts)
                joined[name] = np.concatenate(list(map(np.broadcast_to, each, shapes)))
        return cls.from_settings(joined)

    def settings(self) -> dict[str, NDArray[Any]]:
        """The arrays that were given, by name.

        >>> list(qrc.Circuits([0.1, 0.2], unitary=np.eye(2)).settings())
        ['squeezing', 'unitary']
        """
        return dict(vars(self))

    def per_circuit(self) -> dict[str, NDArray[Any]]:
        """The settings that hold a row for each circuit.

        >>> list(qrc.Circuits([[0.1, 0.2], [0.3, 0.4]], unitary=np.eye(2)).per_circuit())
        ['squeezing']
        """
        return {name: a for name, a in vars(self).items() if _has_rows(name, a)}

    def dims(self, name: str) -> tuple[str, ...]:
        return ("circuit",) * _has_rows(name, getattr(self, name)) + SETTINGS[name].dims

    def as_rows(self) -> Floats:
        """(circuit, number): rows that are equal where the circuits are."""
        flat = [a.reshape(len(a), np.prod(a.shape[1:])) for a in self.per_circuit().values()]
        rows = np.ascontiguousarray(np.hstack(flat))
        return np.asarray(rows.view(float) + 0.0)

    def digest(self) -> str:
        """A hash of all settings."""
        return hashlib.sha256(
            b"".join(a.tobytes() for _, a in sorted(vars(self).items()))
        ).hexdigest()

    @property
    def has_unitary_per_circuit(self) -> bool:
        return "unitary" in self.per_circuit()

    @property
    def r(self) -> Floats:
        """(circuit, source): the size of the squeezing.

        >>> qrc.Circuits([-0.5, 0.3j], unitary=np.eye(2)).r
        array([[0.5, 0.3]])
        """
        return np.asarray(np.abs(self.squeezing), float)

    @property
    def photons(self) -> Floats:
        """(circuit, source): the mean photons that each beam of an ideal source holds.

        >>> qrc.Circuits([1, 0], unitary=np.eye(2), displacement=[0, 2]).photons.round(3)
        array([[1.381, 4.   ]])
        """
        photons = self.r
        np.square(np.sinh(photons, out=photons), out=photons)
        if self.thermal is not None:
            photons = (2 * self.thermal + 1) * photons + self.thermal
        if self.displacement is not None:
            photons += abs(self.displacement) ** 2
        return photons

    @property
    def is_gaussian(self) -> bool:
        """Whether the light is Gaussian: squeezed, displaced or thermal.

        >>> qrc.Circuits([0.5], unitary=np.eye(1), thermal=[0.1]).is_gaussian
        True
        """
        return vars(self).keys() <= GAUSSIAN_LIGHT

    @property
    def only_squeezed(self) -> bool:
        """Whether the light is squeezed vacuum that is sent through a unitary or a mesh."""
        return vars(self).keys() <= SQUEEZED_LIGHT

    def __len__(self) -> int:
        return len(self.squeezing)

    def __getitem__(self, index: int | slice | Ints) -> Self:
        rows = [index] if isinstance(index, int | np.integer) else index
        chosen = {name: values[rows] for name, values in self.per_circuit().items()}
        return self.from_settings(vars(self) | chosen)

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name} {values.shape}" for name, values in vars(self).items())
        return f"<Circuits: {shapes}>"


def _has_rows(name: str, values: NDArray[Any]) -> bool:
    return values.ndim > len(SETTINGS[name].dims)


def _checked(name: str, given: ArrayLike) -> NDArray[Any]:
    if name not in SETTINGS:
        raise InputError(f'Circuits have no setting "{name}". They have: {", ".join(SETTINGS)}.')
    dims, types, _ = SETTINGS[name]
    values = regular_array(name, given)
    fitting = [each for each in types if np.can_cast(values.dtype, each, "same_kind")]
    if not fitting:
        wanted = np.dtype(types[-1])
        raise InputError(f"{name} holds {values.dtype} values. Give numbers that fit in {wanted}.")
    if values.ndim not in (len(dims), len(dims) + 1):
        each = ", ".join(dims)
        raise InputError(
            f"{name} has shape {values.shape}. Give (circuit, {each}), or ({each}) for all."
        )
    # A copy, since the caller may fill the same array again for the next circuits.
    values = np.array(values, fitting[0], order="C")
    if not np.isfinite(values).all():
        place = tuple(np.argwhere(~np.isfinite(values))[0].tolist())
        raise InputError(f"{name}{list(place)} is {values[place]}. Give a finite number.")
    return values


def require_unitary(matrices: Complexes, source: str) -> None:
    """Refuse a matrix, or one of a stack, that is not unitary."""
    size = matrices.shape[-1]
    if matrices.shape[-2] != size:
        raise InputError(f"{source} has shape {matrices.shape}. A unitary is square.")
    # One generic vector clears a good matrix at a fraction of the cost of U U†.
    vector = np.exp(1j * np.arange(size) ** 1.5)
    back = ((matrices @ vector).conj()[..., None, :] @ matrices)[..., 0, :].conj()
    if abs(back - vector).max(initial=0) < 1e-10:
        return
    errors = abs(matrices @ matrices.conj().swapaxes(-1, -2) - np.eye(size)).max(axis=(-1, -2))
    if not errors.max() <= UNITARITY_TOLERANCE:
        which = f"[{errors.argmax()}]" if errors.ndim else ""
        raise InputError(
            f"{source}{which} is not unitary: U U† is {errors.max():.2g} away from the identity, "
            f"and the limit is {UNITARITY_TOLERANCE:g}. Loss belongs in the device's "
            "[transmission], or give a lossy matrix as transfer."
        )


def require_passive(matrices: Complexes, source: str) -> None:
    """Refuse a transfer matrix, or one of a stack, that would amplify some light."""
    if not all(matrices.shape[-2:]):
        raise InputError(f"{source} has shape {matrices.shape}. Give (detector, source).")
    gains = np.linalg.matrix_norm(matrices, ord=2)
    if gains.max(initial=0) > 1 + UNITARITY_TOLERANCE:
        which = f"[{gains.argmax()}]" if gains.ndim else ""
        raise InputError(
            f"{source}{which} has a singular value of {gains.max():.7g}, so it would give out more "
            "light than it takes in. Give amplitudes with all loss included."
        )


@dataclass(frozen=True, eq=False)
class Batch:
    """A request for one block of shots from each of `circuits`.

    A simulator keys each block's random stream by (seed, index, first_shot, shots), and by
    nothing else. Hardware needs only `circuits` and `shots`.

    `shots`, `index` and `first_shot` each have one number per circuit.

    >>> batch = qrc.Batch.of(qrc.Circuits(np.zeros((3, 2)), unitary=np.eye(2)), shots=100, seed=1)
    >>> batch[1:].index
    array([1, 2])
    """

    circuits: Circuits
    shots: Ints
    #: Each circuit's number in its run.
    index: Ints
    #: How many shots of each circuit come before this block.
    first_shot: Ints
    seed: int
    #: The most shots that each block may bill, if the device's description has a `billing`.
    max_billed: Ints | None = None

    @classmethod
    def of(cls, circuits: Circuits, shots: int, seed: int) -> Self:
        """A request for the first `shots` shots of each circuit.

        >>> qrc.Batch.of(qrc.Circuits(np.zeros((3, 2)), unitary=np.eye(2)), shots=100, seed=1).shots
        array([100, 100, 100])
        """
        index = np.arange(len(circuits))
        return cls(circuits, np.full_like(index, shots), index, np.zeros_like(index), seed)

    def __len__(self) -> int:
        return len(self.shots)

    def __getitem__(self, part: slice | Ints) -> Self:
        rows = (self.shots[part], self.index[part], self.first_shot[part])
        caps = None if self.max_billed is None else self.max_billed[part]
        return type(self)(self.circuits[part], *rows, self.seed, caps)

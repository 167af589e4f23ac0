"""Whether two runs went through the same reservoir."""

from collections.abc import Iterator
from dataclasses import fields
from math import prod
from typing import Any, Self

import numpy as np
from pydantic import JsonValue, model_validator

from photonqrc.arrays import Floats
from photonqrc.run import Run
from photonqrc.spec.base import Frozen
from photonqrc.spec.profile import DeviceProfile

#: Far above what rounding does to an encoder, and far below what shots can see.
TOLERANCE = 1e-8

_ENCODER_PARTS = {
    "the unitary": ("unitary_real", "unitary_imag"),
    "the scaling of the inputs": ("center", "scale", "low", "high"),
    "the input matrix": ("input_matrix",),
    "the squeezing": ("squeezing", "squeezing_gain"),
    "the mesh phases": ("phases", "phase_gain"),
}


class Array(Frozen):
    """Real numbers in row-major order."""

    shape: tuple[int, ...]
    values: list[float]

    @classmethod
    def of(cls, array: Floats) -> Self:
        return cls(shape=array.shape, values=array.ravel().tolist())

    @property
    def array(self) -> Floats:
        return np.array(self.values, float).reshape(self.shape)

    @model_validator(mode="after")
    def _fills_its_shape(self) -> Self:
        if prod(self.shape) != len(self.values) or min(self.shape, default=0) < 0:
            raise ValueError(f"{len(self.values)} values do not fill shape {list(self.shape)}")
        return self


class Chip(Frozen):
    """What of a profile shapes the features. It says nothing of how to reach the chip."""

    name: str
    driver: str
    #: Which chip of a remote service it is.
    target: str | None
    #: Whether the shots were drawn from these very numbers. A served chip's are not.
    simulated: bool
    structure: dict[str, JsonValue]
    #: A value for each mode, source or phase. A saturation of 0 stands for none.
    imperfections: dict[str, list[float]]

    @classmethod
    def of(cls, profile: DeviceProfile, simulated: bool) -> Self:
        sources, detectors, modes = profile.sources, profile.detectors, profile.modes
        offsets = profile.mesh.phase_offsets if profile.mesh else (0.0,)
        lists: dict[str, tuple[Any, int]] = {
            "sources.schmidt_number": (sources.schmidt_number, profile.n_sources),
            "sources.squeezing_scale": (sources.squeezing_scale, profile.n_sources),
            "mesh.phase_offsets": (offsets, len(offsets)),
            "transmission.input": (profile.transmission.input, modes),
            "transmission.output": (profile.transmission.output, modes),
            "detectors.dark_counts": (detectors.dark_counts, modes),
            "detectors.saturation": (detectors.saturation or 0, modes),
        }
        return cls(
            name=profile.name,
            driver=profile.driver,
            target=profile.remote.target if profile.remote else None,
            simulated=simulated,
            structure={
                "modes": modes,
                "sources.kind": sources.kind,
                "detectors.kind": detectors.kind,
            },
            imperfections={k: np.full(n, each, float).tolist() for k, (each, n) in lists.items()},
        )

    @property
    def hardware(self) -> tuple[str, str] | None:
        """The physical chip that the profile stands for, even in a dry run."""
        return None if self.driver == "simulator" else (self.driver, self.target or self.name)

    def is_twin_of(self, other: "Chip") -> bool:
        """A profile's numbers are only beliefs about real hardware, and may have been revised."""
        if other.simulated:
            return False
        if self.hardware is None:
            return self.name == f"{other.name}-sim"
        return self.hardware == other.hardware


class ReservoirIdentity(Frozen):
    """A chip and an encoder. Shots imported without an experiment have no `encoding`."""

    chip: Chip
    encoding: str | None
    columns: tuple[str, ...]
    encoder: dict[str, Array]

    @classmethod
    def of(cls, run: Run) -> Self:
        record, encoder = run.setup.record, run.setup.encoder
        arrays = (
            {} if encoder is None else {f.name: getattr(encoder, f.name) for f in fields(encoder)}
        )
        if encoder is not None:
            arrays |= {"unitary_real": encoder.unitary.real, "unitary_imag": encoder.unitary.imag}
        names = (name for part in _ENCODER_PARTS.values() for name in part)
        # A simulator's profile is the truth, whatever a calibration made of it.
        profile = record.profile if record.profile.driver == "simulator" else record.twin
        return cls(
            chip=Chip.of(profile, record.from_twin),
            encoding=None if encoder is None else encoder.kind,
            columns=run.examples.columns,
            encoder={n: Array.of(arrays[n]) for n in names if arrays.get(n) is not None},
        )


def differences(trained: ReservoirIdentity, given: ReservoirIdentity) -> list[str]:
    """What differs, a phrase each."""
    found = list(_chip_differences(trained.chip, given.chip))
    if trained.encoding != given.encoding:
        unknown = "unknown (imported without --experiment)"
        return [
            *found,
            _versus("the encoding", trained.encoding or unknown, given.encoding or unknown),
        ]
    first, second = (
        [name.strip().casefold() for name in each.columns] for each in (trained, given)
    )
    if first != second and sorted(first) == sorted(second):
        orders = (", ".join(each.columns) for each in (trained, given))
        found.append(_versus("the order of the input columns", *orders))
    for part, names in _ENCODER_PARTS.items():
        if not all(_same(name, trained.encoder, given.encoder) for name in names):
            found.append(part)
    return found


def _chip_differences(trained: Chip, given: Chip) -> Iterator[str]:
    if trained.structure != given.structure:
        for key, value in given.structure.items():
            if trained.structure.get(key) != value:
                yield _versus(key, trained.structure.get(key), value)
    elif trained.hardware and given.hardware and trained.hardware != given.hardware:
        yield _versus("the chip", " ".join(trained.hardware), " ".join(given.hardware))
    elif not (trained.is_twin_of(given) or given.is_twin_of(trained)):
        for key, values in given.imperfections.items():
            before = trained.imperfections.get(key, [])
            if len(before) != len(values) or not np.allclose(before, values, TOLERANCE, 0):
                yield _versus(key, _brief(before), _brief(values))


def _same(name: str, first: dict[str, Array], second: dict[str, Array]) -> bool:
    if name not in first or name not in second:
        return (name in first) == (name in second)
    if first[name].shape != second[name].shape:
        return False
    gap = second[name].array - first[name].array
    if name == "phases":
        gap = np.angle(np.exp(1j * gap))
    return bool(np.all(np.abs(gap) <= TOLERANCE * _unit(name, first)))


def _unit(name: str, encoder: dict[str, Array]) -> Floats | float:
    """The size against which a change counts. Columns may differ in size by many decades."""
    if name in ("center", "scale") and "scale" in encoder:
        return np.abs(encoder["scale"].array)
    if name in ("low", "high") and {"low", "high"} <= encoder.keys():
        return np.abs(encoder["high"].array - encoder["low"].array)
    return 1.0


def _versus(what: str, trained: object, given: object) -> str:
    return f"{what}: {trained} in training, {given} here"


def _brief(values: list[float]) -> str:
    if len(set(values)) == 1:
        return f"{values[0]:.9g}"
    return "[" + ", ".join(f"{value:.9g}" for value in values[:8]) + ", …" * (len(values) > 8) + "]"

"""Whether two runs went through the same reservoir."""

from math import prod
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from photonqrc.arrays import Floats
from photonqrc.errors import InputError
from photonqrc.model.encodings.choice import BUILT_IN
from photonqrc.model.encodings.fitted import RESPONSE, TEST_ROWS
from photonqrc.run import Run
from photonqrc.spec.base import Frozen
from photonqrc.spec.data import SERIES_KEYS
from photonqrc.spec.identity import ChipIdentity, shown
from photonqrc.spec.setup import Setup
from photonqrc.spec.view import PostSelection
from photonqrc.store.yields import UNSTATED, is_unstated

#: Far above what rounding does to an encoder, and far below what shots can see.
TOLERANCE = 1e-8

USERS_OWN = "the user's own"

_ENCODER_PARTS = {
    "the unitary": ("unitary_real", "unitary_imag"),
    "the transfer matrix": ("transfer_real", "transfer_imag"),
    "the displacement": ("displacement", "displacement_gain"),
    "the ports": ("ports",),
    "the scaling of the inputs": ("center", "scale", "low", "high"),
    "the input matrix": ("input_matrix", "response_gain", "response_bias"),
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


class ReservoirIdentity(Frozen):
    """A chip and an encoder. Shots imported without an experiment have no `encoding`."""

    chip: ChipIdentity
    encoding: str | None
    columns: tuple[str, ...]
    encoder: dict[str, Array]
    #: The detectors that the features come from. None for all.
    modes: tuple[int, ...] | None = None
    photons: tuple[PostSelection, ...] = ()
    #: Whether the device dropped pulses by a rule that its profile does not state.
    unstated: bool = False
    #: Of a series: its window and its horizon.
    steps: tuple[int, int] | None = None

    def view_of(self, run: Run) -> Run:
        """`run` through these detectors and this post-selection. Refused if it cannot be so."""
        if self.chip.structure["modes"] != run.profile.modes:
            return run  # `differences` says so.
        modes, held = self.modes or tuple(range(run.profile.modes)), set(run.viewed.photons)
        if other := held - set(self.photons):
            raise InputError(
                f"{run.name} keeps only the shots with {min(map(str, other))}, and the readout was "
                "not trained on those. Use the run without `photons`, or train on the same view."
            )
        needed = set(modes).union(*(each.modes for each in set(self.photons) - held))
        if lacking := sorted(needed - set(run.modes)):
            raise InputError(
                f"The readout needs detector {lacking[0]}, which {run.name} leaves out. Exclude "
                f"it from the training run too, and train again. {run.left_out.note}"
            )
        if modes == run.modes and held == set(self.photons):
            return run
        return run.through(run.viewed.view.changed(modes=self.modes, photons=self.photons))

    @classmethod
    def of(cls, run: Run) -> Self:
        record, encoder = run.setup.record, run.setup.encoder
        kind = None if encoder is None else encoder.kind if encoder.kind in BUILT_IN else USERS_OWN
        series = run.examples.series
        arrays: dict[str, Any] = {}
        for name, values in _state(run.setup).items():
            if np.iscomplexobj(values):
                arrays |= {f"{name}_real": values.real, f"{name}_imag": values.imag}
            elif name != TEST_ROWS:
                arrays[name] = values
        return cls(
            chip=record.chip.without("options"),
            encoding=kind,
            columns=run.examples.columns,
            encoder={name: Array.of(values.astype(float)) for name, values in arrays.items()},
            modes=None if len(run.modes) == run.profile.modes else run.modes,
            photons=run.viewed.photons,
            unstated=is_unstated(run.stored),
            steps=None if series is None else (series.window, series.horizon),
        )


def _state(setup: Setup) -> dict[str, Any]:
    """Of given circuits, only a matrix that all of them share tells the reservoir."""
    if setup.encoder is not None:
        return setup.encoder.state
    circuits = setup.circuits
    if circuits is None:
        return {}
    return {
        name: a for name, a in circuits.settings().items() if name not in circuits.per_circuit()
    }


def differences(trained: ReservoirIdentity, given: ReservoirIdentity) -> list[str]:
    """A phrase for each thing that differs."""
    chips = trained.chip.feature_differences(given.chip)
    found = [_versus(key, *map(shown, pair)) for key, pair in chips.items()]
    if trained.modes != given.modes:
        used = (list(each.modes) if each.modes else "all" for each in (trained, given))
        found.append(_versus("the detectors in use", *used))
    rules = [{*map(str, each.photons), *[UNSTATED] * each.unstated} for each in (trained, given)]
    if rules[0] != rules[1]:
        worded = (" and ".join(sorted(each)) or "none" for each in rules)
        found.append(_versus("the post-selection", *worded))
    if trained.steps and given.steps:
        pairs = zip(SERIES_KEYS, trained.steps, given.steps, strict=True)
        found += [_versus(f"the {key}", *pair) for key, *pair in pairs if pair[0] != pair[1]]
    if trained.encoding != given.encoding:
        unknown = "unknown (the shots or circuits were given)"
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
    if given.encoding is None and not (trained.encoder and given.encoder):
        return found
    names = trained.encoder | given.encoder
    changed = [name for name in names if not _same(name, trained.encoder, given.encoder)]
    if given.encoding == USERS_OWN:
        own = "the circuits that the encoding gives for the same rows"
        return found + [own if name == RESPONSE else f"the encoding's {name}" for name in changed]
    return found + [part for part, names in _ENCODER_PARTS.items() if set(names) & set(changed)]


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
    if "input_matrix" not in encoder:
        return np.abs(encoder[name].array).max(initial=0) or 1.0
    if name in ("center", "scale") and "scale" in encoder:
        return np.abs(encoder["scale"].array)
    if name in ("low", "high") and {"low", "high"} <= encoder.keys():
        return np.abs(encoder["high"].array - encoder["low"].array)
    return 1.0


def _versus(what: str, trained: object, given: object) -> str:
    return f"{what}: {trained} in training, {given} here"

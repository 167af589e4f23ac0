"""The names, dimensions and descriptions of what a run holds."""

import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from photonqrc.spec.circuits import SETTINGS, STATE_KINDS
from photonqrc.store.chunks import Values

FORMAT_VERSION = 2

ROOT = "zarr.json"
#: The array whose attributes hold the manifest: a user's `to_zarr` may wipe those of the root.
MANIFEST = "format_version"
# Zarr warns of any file in a group's folder that is no array, but never looks inside an array's.
JOURNAL = "record/journal.jsonl"
LOCK = "record/lock"
INBOX = "record/inbox.json"
INBOX_LOCK = "record/inbox.lock"
STAGING = "record/staging"


class Variable(NamedTuple):
    dims: tuple[str, ...]
    description: str


def _over(dims: str, description: str) -> Variable:
    return Variable(tuple(dims.split()), description)


#: Beside these, a run holds each setting of its circuits and each array of its encoder's state.
VARIABLES = {
    MANIFEST: _over("", "Version of the photonqrc run format"),
    "record": _over(
        "revision", "Experiment, device profile and provenance, as JSON; last is current"
    ),
    "revision_targets": _over("revision", "Name of the variable with this revision's targets"),
    "pattern": _over("row mode", "Photons, or clicks, counted in each mode"),
    "multiplicity": _over("row", "Number of shots that gave this row's pattern"),
    "block_circuit": _over("block", "Circuit that the block's shots came from"),
    "block_shots": _over("block", "Number of shots in the block"),
    "block_rows": _over("block", "Number of rows in the block; blocks lie end to end along row"),
    "block_ordered": _over("block", "Whether the rows are single shots in time order"),
    "block_batch": _over("block", "Key that the job was submitted under"),
    "block_job_id": _over("block", "The device's name for the job"),
    "block_submitted": _over("block", "When the job was submitted, in UTC"),
    "block_collected": _over("block", "When the job's result was collected, in UTC"),
    "block_crc32c": _over("block", "CRC-32C of the block's patterns and then its multiplicities"),
    "block_pulses": _over("block", "Pulses that post-selected shots were kept from; -1 if unknown"),
    "block_pulses_estimated": _over("block", "Whether block_pulses follows from an estimate"),
    "inputs": _over("input column", "Inputs, before scaling and encoding"),
    "series": _over("step signal", "A time series, in place of inputs, which are its windows"),
    "signal": _over("signal", "Name of each signal of the series"),
    "step_date": _over("step", "Date and time of each step"),
    "step_time": _over("step", "Time of each step, where it is a number"),
    "step_row": _over("step", "Row of the table that the step came from, with several series"),
    "input_step": _over("input", "Newest step of the input's window"),
    "window": _over("", "Number of steps in each input"),
    "horizon": _over("", "Number of steps from an input's newest step to its target"),
    "column": _over("column", "Name of each column of the inputs"),
    "split": _over("input", "train or test"),
    "groups": _over("input", "Inputs with the same number are validated together"),
    "input_range": _over("bound", "Lowest and highest input, where the task fixes them"),
    "targets": _over("input target", "What a readout learns; revision_targets names the current"),
    "target": _over("target", "Name of each target"),
    "circuit_role": _over("circuit", "data, probe or reference"),
    "circuit_input": _over("circuit", "Input that the circuit encodes, or -1"),
    "circuit_weight": _over("circuit", "Shots of this circuit divided by the shots per input"),
    "encoder_kind": _over("", "The kind of encoding"),
}

_UNPREFIXED = ("unitary", "input_matrix")

# Attributes that xarray decodes, or that follow the CF conventions.
_TIME = {"units": "microseconds since 1970-01-01", "calendar": "proleptic_gregorian"}
_CONVENTIONS: dict[str, dict[str, Any]] = {
    "block_rows": {"sample_dimension": "row"},
    "block_ordered": {"dtype": "bool"},
    "block_pulses_estimated": {"dtype": "bool"},
    "block_submitted": _TIME,
    "block_collected": _TIME,
    "step_date": _TIME,
    "circuit_state_kind": {
        "flag_values": list(range(len(STATE_KINDS))),
        "flag_meanings": " ".join(STATE_KINDS),
    },
}

_STORED_TYPES = {
    "b": np.int8,
    "i": np.int64,
    "u": np.int64,
    "M": np.int64,
    "f": np.float64,
    "c": np.complex128,
    "U": object,
}


def description(name: str) -> str | None:
    """None for an array that this version does not know. `targets_2` is described as `targets`."""
    if (general := re.sub(r"^(targets?)_\d+$", r"\1", name)) in VARIABLES:
        return VARIABLES[general].description
    if (key := state_key(name)) is not None:
        return f"The fitted encoding's {key}"
    setting = SETTINGS.get(name.removeprefix("circuit_")) if name.startswith("circuit_") else None
    return setting and setting.description


def state_array(key: str) -> str:
    """The name of the array that holds a key of the encoder's state."""
    return key if key in _UNPREFIXED else f"encoder_{key}"


def state_key(name: str) -> str | None:
    key = name.removeprefix("encoder_")
    return key if state_array(key) == name else None


def attributes(name: str) -> dict[str, Any]:
    return {"description": description(name)} | _CONVENTIONS.get(name, {})


def as_stored(values: ArrayLike) -> Values:
    """Values in the type that holds their kind on disk."""
    array = np.asarray(values)
    return array.astype(_STORED_TYPES[array.dtype.kind])

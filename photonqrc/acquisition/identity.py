"""Whether a set-up continues a stored run.

A run is its device and its circuits. Shots can be topped up, and targets can change.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from photonqrc.errors import InputError
from photonqrc.spec.profile import DeviceProfile
from photonqrc.spec.setup import RunRecord, Setup

# These say which circuits a chip accepts, and change no shot of those that it does.
_ABILITIES = {"squeezing_levels", "injects_states"}


def require_same_run(path: Path, stored: Setup, wanted: Setup) -> None:
    """Refuse `wanted` unless it is the run at `path`, saying what differs."""
    if differences := list(_differences(stored, wanted)):
        lines = "".join(f"\n  - {difference}" for difference in differences)
        raise InputError(
            f"{path} holds a different experiment, and its shots are left as they are:{lines}\n"
            "Choose another place with --out, or restore the earlier settings."
        )


def _differences(stored: Setup, wanted: Setup) -> Iterator[str]:
    if stored.record.dry_run != wanted.record.dry_run:
        yield f"it is {'a' if stored.record.dry_run else 'no'} dry run, and the two never mix"
    if not stored.record.shots_asked:
        yield "its shots were imported"
        return
    yield from _changed_keys(
        "device", _device(stored.record.profile), _device(wanted.record.profile)
    )
    if stored.record.seed != wanted.record.seed:
        yield f"seed was {stored.record.seed} and is now {wanted.record.seed}"
    if changes := list(_changed_arrays(stored, wanted)):
        yield from _changed_keys("", _settings(stored.record), _settings(wanted.record))
        yield from changes


def _device(profile: DeviceProfile) -> dict[str, Any]:
    """A simulator is its whole model. A real chip stays itself when its profile is corrected."""
    if profile.driver == "simulator":
        return profile.model_dump(include={"driver", "modes"}) | {
            part: _collapsed(getattr(profile, part))
            for part in ("sources", "mesh", "transmission", "detectors")
        }
    return {
        "driver": profile.driver,
        "modes": profile.modes,
        "sources": {"kind": profile.sources.kind},
        "detectors": {"kind": profile.detectors.kind},
        "remote": {"target": profile.remote and profile.remote.target},
    }


def _collapsed(part: Any) -> dict[str, Any] | None:
    """A part of a profile, with a list of equal values written as that one value."""
    return part and {
        key: value[0] if isinstance(value, tuple) and len(set(value)) == 1 else value
        for key, value in part
        if key not in _ABILITIES
    }


def _settings(record: RunRecord) -> dict[str, Any]:
    if record.experiment is None:
        return {}
    keys = {"unitary", "reservoir", "encoding", "data"}
    settings = record.experiment.model_dump(mode="json", include=keys, exclude={"data": {"target"}})
    # A path changes with the working directory, and when the project is moved.
    for table, key in ((settings, "unitary"), (settings, "reservoir"), (settings["data"], "file")):
        table[key] = table[key] and Path(table[key]).name
    return settings


def _changed_keys(key: str, before: Any, after: Any) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            yield from _changed_keys(f"{key}.{name}".lstrip("."), before.get(name), after.get(name))
    elif before != after:
        yield f"{key} was {_shown(before)} and is now {_shown(after)}"


def _shown(value: Any) -> str:
    return "not set" if value is None else repr(list(value) if isinstance(value, tuple) else value)


def _changed_arrays(stored: Setup, wanted: Setup) -> Iterator[str]:
    before, after = stored.examples, wanted.examples
    if before.inputs.shape != after.inputs.shape:
        (rows, columns), (new_rows, new_columns) = before.inputs.shape, after.inputs.shape
        yield f"there were {rows} inputs of {columns} columns, and now {new_rows} of {new_columns}"
        return
    if (moved := ~np.isclose(before.inputs, after.inputs, rtol=1e-12, atol=0).all(axis=1)).any():
        yield f"{moved.sum()} inputs have other values, the first being input {moved.argmax()}"
    if not np.array_equal(before.is_train, after.is_train):
        yield "other rows are held out for testing"
    old, new = _sent(stored), _sent(wanted)
    for name in old | new:
        if not _agree(name, old.get(name), new.get(name)):
            yield f"the circuits differ in their {name.replace('_', ' ')}"


def _sent(setup: Setup) -> dict[str, Any]:
    """A reference circuit is chosen once, when the run is made, so it is not compared."""
    if setup.circuits is None:
        return {}
    circuits = setup.circuits[np.flatnonzero(setup.circuit_role != "reference")]
    return circuits.settings() | ({} if circuits.unitary is None else {"unitary": circuits.unitary})


def _agree(name: str, before: Any, after: Any) -> bool:
    """Equal to within the rounding by which linear algebra libraries differ."""
    if before is None or after is None or before.shape != after.shape:
        return False
    gap = np.sin((before - after) / 2) if name == "phases" else before - after
    return bool(abs(gap).max(initial=0) < 1e-9)

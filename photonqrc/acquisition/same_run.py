"""Whether a set-up continues a stored run.

A run is its device and its circuits. Shots can be topped up, and targets can change.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from photonqrc.arrays import Bools, Floats
from photonqrc.devices.contract import Description
from photonqrc.errors import DeviceError, InputError
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.identity import Differences, shown
from photonqrc.spec.series import Series
from photonqrc.spec.setup import RunRecord, Setup
from photonqrc.store.writer import RunWriter
from photonqrc.wording import counted


def require_same_run(path: Path, stored: Setup, wanted: Setup) -> None:
    """Refuse `wanted` unless it is the run at `path`, saying what differs."""
    if differences := list(_differences(stored, wanted)):
        lines = "".join(f"\n  - {difference}" for difference in differences)
        raise InputError(
            f"{path} holds a different experiment, and its shots are left as they are:{lines}\n"
            "Choose another place with --out, or restore the earlier settings."
        )


def require_same_chip(
    writer: RunWriter, answer: Description, today: RunRecord | None = None, vouched: bool = False
) -> None:
    """One address may serve one chip today and another tomorrow, and one driver several.

    `vouched` is the user's word that it is the same chip, which settles doubts and nothing else.
    """
    path, stored = writer.path, writer.setup.record.chip
    said = {"simulated": answer.simulated, "fingerprint": answer.fingerprint}
    chip = (stored if today is None else today.chip).model_copy(update=said)
    if found := stored.differences(chip):
        difference = f"began on another chip: {'; '.join(_changes(found))}"
        if "simulated" in found:
            was, now = ("simulated" if each else "measured" for each in found["simulated"])
            difference = f"holds {was} shots, and the device now gives {now} ones"
        raise DeviceError(
            f"{path} {difference}. A run cannot hold both: go back to the earlier device, or "
            "choose another place with --out."
        )
    if not vouched and (doubts := stored.doubts(chip)):
        changes = ["[options] has changed"] if doubts.pop("options", None) else []
        raise DeviceError(
            f"{path} may have begun on another chip: {'; '.join([*_changes(doubts), *changes])}, "
            "and the device gives no fingerprint. If it is the same chip, add --same-chip (in "
            "Python, same_chip=True). If not, choose another place with --out."
        )


def _changes(found: Differences, prefix: str = "") -> Iterator[str]:
    for key, (before, after) in found.items():
        yield f"{prefix}{key} was {shown(before)} and is now {shown(after)}"


def _differences(stored: Setup, wanted: Setup) -> Iterator[str]:
    if stored.record.dry_run != wanted.record.dry_run:
        yield (
            f"it is {'a' if stored.record.dry_run else 'not a'} dry run, and a run cannot hold "
            "both real and dry-run shots"
        )
    if not stored.record.shots_asked:
        yield "its shots were imported"
        return
    unasked = wanted.record.chip.without("simulated")
    yield from _changes(stored.record.chip.differences(unasked), "device.")
    if stored.record.seed != wanted.record.seed:
        yield f"seed was {stored.record.seed} and is now {wanted.record.seed}"
    if changes := list(_changed_arrays(stored, wanted)):
        yield from _changed_keys("", _settings(stored.record), _settings(wanted.record))
        yield from changes


def _settings(record: RunRecord) -> dict[str, Any]:
    if record.experiment is None:
        return {}
    keys = {"unitary", "transfer", "reservoir", "encoding", "data"}
    settings = record.experiment.model_dump(mode="json", include=keys, exclude={"data": {"target"}})
    # A path changes with the working directory, and when the project is moved.
    paths = [(settings, key) for key in ("unitary", "transfer", "reservoir")]
    for table, key in [*paths, (settings["data"], "file")]:
        table[key] = table[key] and Path(table[key]).name
    return settings


def _changed_keys(key: str, before: Any, after: Any) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            yield from _changed_keys(f"{key}.{name}".lstrip("."), before.get(name), after.get(name))
    elif before != after:
        yield from _changes({key: (before, after)})


def _changed_arrays(stored: Setup, wanted: Setup) -> Iterator[str]:
    before, after = stored.examples, wanted.examples
    (rows, columns), (new_rows, new_columns) = ((len(e), len(e.columns)) for e in (before, after))
    if (rows, columns) != (new_rows, new_columns):
        yield f"there were {rows} inputs of {columns} columns, and now {new_rows} of {new_columns}"
        return
    if before.series is not None and after.series is not None:
        yield from _changed_series(before.series, after.series)
    elif before.series is not after.series:
        yield "only one of the two is a series"
    elif (moved := _moved(before.inputs, after.inputs)).any():
        yield (
            f"other values are in {counted(int(moved.sum()), 'input')}, the first being input "
            f"{moved.argmax()}"
        )
    if not np.array_equal(before.is_train, after.is_train):
        yield "other rows are held out for testing"
    elif before.groups is not None and not np.array_equal(before.groups, np.array(after.groups)):
        yield "the rows are grouped differently"
    for name in changed_settings(_sent(stored), _sent(wanted)):
        yield f"the circuits differ in their {name.replace('_', ' ')}"


def _moved(before: Floats, after: Floats) -> Bools:
    return np.asarray(~np.isclose(before, after, rtol=1e-12, atol=0).all(axis=1))


def _changed_series(before: Series, after: Series) -> Iterator[str]:
    """A series is stored once, so its horizon and times must hold as well as its windows."""
    if before.horizon != after.horizon:
        yield f"the horizon was {before.horizon} and is now {after.horizon}"
    elif before.values.shape != after.values.shape or (before.ends != after.ends).any():
        yield "the windows end on other steps"
    elif (moved := _moved(before.values, after.values)).any():
        yield (
            f"other values are in {counted(int(moved.sum()), 'step')}, the first being step "
            f"{moved.argmax()}"
        )
    elif not np.array_equal(np.asarray(before.times, object), np.asarray(after.times, object)):
        yield "the steps have other times"


def _sent(setup: Setup) -> Circuits:
    """A reference circuit is chosen once, when the run is made, so it is not compared."""
    assert setup.circuits is not None
    is_sent = setup.circuit_role != "reference"
    return setup.circuits if is_sent.all() else setup.circuits[np.flatnonzero(is_sent)]


def changed_settings(before: Circuits, after: Circuits) -> list[str]:
    """The settings that differ by more than the rounding of linear algebra libraries."""
    old, new = before.settings(), after.settings()
    if before.squeezing.shape != after.squeezing.shape:
        return ["squeezing"]

    def agree(name: str) -> bool:
        if np.array_equal(old[name], new[name]):  # This spares two copies of a long series.
            return True
        # A shared matrix broadcasts, so it equals the same one repeated for each circuit.
        gap = old[name] - new[name]
        return bool(abs(np.sin(gap / 2) if name == "phases" else gap).max(initial=0) < 1e-9)

    return [name for name in old | new if not (name in old and name in new and agree(name))]

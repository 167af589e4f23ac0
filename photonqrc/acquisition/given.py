"""The experiment and the rows that the arguments of a Python call stand for."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from photonqrc.data.arrays import Rows
from photonqrc.errors import InputError
from photonqrc.run import Run
from photonqrc.spec.base import in_lower_case
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.data import SERIES_KEYS, Data
from photonqrc.spec.experiment import Experiment, ExperimentLike, load_experiment
from photonqrc.spec.profile import DeviceLike, load_profile

_KEYS_OF_ARRAYS = ("test", "split", "kind", *SERIES_KEYS, "gaps", "continues")
_KEYS_OF_DATA = (*_KEYS_OF_ARRAYS, "target", "columns", "group", "time", "time_format")


def given_experiment(
    experiment: ExperimentLike | None,
    device: DeviceLike | None,
    shots: int | None,
    X: ArrayLike | None,
    y: ArrayLike | None,
    groups: ArrayLike | None,
    circuits: Circuits | None = None,
    *,
    keys: dict[str, Any],
) -> tuple[Experiment, Rows | None]:
    rows = None if X is None and circuits is None else Rows(X, y, groups, circuits)
    if rows is None and (y is not None or groups is not None):
        raise InputError("y and groups need X or circuits, whose rows they belong to.")
    if circuits is not None and not isinstance(circuits, Circuits):
        raise InputError(f"circuits = {circuits!r:.80} must be a photonqrc.Circuits.")
    if device is not None:
        is_named = isinstance(device, str | Path)
        keys["device"] = str(device) if is_named else load_profile(device).name
    return _with_keys(experiment, keys | ({} if shots is None else {"shots": shots}), rows), rows


def _with_keys(
    experiment: ExperimentLike | None, keys: dict[str, Any], rows: Rows | None
) -> Experiment:
    """The experiment with `keys` in place of its own, and with no table where `rows` are given."""
    own = {key: keys.pop(key) for key in _KEYS_OF_DATA if key in keys}
    if isinstance(keys.get("reservoir"), Run):
        if keys["reservoir"].path is None:
            raise InputError(
                "reservoir is a run in memory. Store it with run.save(FOLDER), and give that "
                "folder."
            )
        keys["reservoir"] = keys["reservoir"].path
    if experiment is None or isinstance(experiment, Mapping):
        settings = load_experiment(in_lower_case(experiment or {}) | keys)
    else:
        settings = load_experiment(experiment).changed(**keys)
    data = settings.data
    if rows is not None and (data.task or data.file):
        # A task's keys count its own rows, and only a DataFrame has the columns that a file had.
        kept = _KEYS_OF_DATA if hasattr(rows.X, "columns") else _KEYS_OF_ARRAYS
        data = Data.parse({} if data.task else {key: getattr(data, key) for key in kept}, "data")
    return settings.changed(data=data.changed(**own))

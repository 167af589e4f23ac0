"""An experiment: a device, an encoding, data, and a number of shots."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from photonqrc.errors import InputError
from photonqrc.paths import user_path
from photonqrc.spec.base import Frozen, Number, Whole, in_lower_case, read_toml
from photonqrc.spec.data import SERIES_KEYS, Data
from photonqrc.spec.design import Design
from photonqrc.spec.lookup import is_path, locate, project_of
from photonqrc.summary import Rows, Summarised, file_name, keys_text
from photonqrc.wording import counted

MAX_SHOTS = 10**13
DB_PER_R = 20 / math.log(10)
NAMED_UNITARIES = ("haar", "identity")
#: The numbers that a sweep's table shows even where they are not listed.
SWEPT_KEYS = ("seed", "shots", "transmission")
SWEPT_ENCODING_KEYS = ("max_db", "max_r", "max_alpha", "span")


def as_table_of_keys(given: Any) -> Any:
    """The keys of `[encoding]`, which the encoding itself checks. Python code passes as it is."""
    if isinstance(given, str):
        return {"kind": given}
    if isinstance(given, Mapping):
        return {key: value for key, value in in_lower_case(given).items() if value is not None}
    return given


def _unitary_or_name(given: Any) -> Any:
    if not isinstance(given, str | Path | np.ndarray | list):
        raise ValueError('should be "haar", "identity", a .npy file or an array')
    return str(given) if isinstance(given, Path) else given


def _file_or_array(given: Any) -> Any:
    if not isinstance(given, str | Path | np.ndarray | list | None):
        raise ValueError("should be a .npy file or an array")
    return str(given) if isinstance(given, Path) else given


def is_haar(unitary: Any) -> bool:
    """Whether the unitary is left to be drawn from the seed."""
    return isinstance(unitary, str) and unitary.lower() == "haar"


class Experiment(Frozen, Summarised):
    """The settings of an experiment file.

    `acquire`, `design` and `plan` take one in place of a file. `shots` are per input.

    >>> experiment = qrc.Experiment(device="sim5", shots=100, seed=1, data={"task": "iris"})
    >>> qrc.acquire(experiment, "iris.zarr").features()["mean"].shape  # (input, feature)
    (150, 31)
    """

    device: str
    shots: Whole = Field(ge=1, le=MAX_SHOTS)
    #: Left out: drawn once, and reused on a rerun.
    seed: Whole | None = Field(default=None, ge=0, lt=2**63)
    #: "haar", "identity", or a .npy file, or an array. A run's record has "array" for the last.
    unitary: Annotated[Any, BeforeValidator(_unitary_or_name)] = "haar"
    #: In place of `unitary`: measured amplitudes (detector, source), given in the same ways.
    transfer: Annotated[Any, BeforeValidator(_file_or_array)] = None
    max_order: Whole | None = Field(default=None, ge=1)
    #: An earlier run whose unitary, encoding and input scaling these inputs go through.
    reservoir: Path | None = None
    #: Keys, an `Encoding` or a function; a run's record has only keys. Left out: the kind that the
    #: data and the device call for.
    encoding: Annotated[Any, BeforeValidator(as_table_of_keys)] = None
    #: Shots of a reference circuit, as a share of all shots. Left out: 2% in long hardware runs.
    reference_share: Number | None = Field(default=None, ge=0, le=0.5)
    data: Data = Field(default={}, validate_default=True)
    #: What `photonqrc design` found, in place of the interferometer and the encoding's own map.
    design: Design | None = None
    #: The user's own words, which `info` and the report show.
    notes: str | None = None
    #: The file that these settings were read from.
    source: Path | None = None

    @property
    def gives_interferometer(self) -> bool:
        return self.transfer is not None or not is_haar(self.unitary)

    def storable(self) -> Self:
        """As a run's record holds it. The run has the matrices among its arrays."""
        given = {key: getattr(self, key) for key in ("unitary", "transfer")}
        arrays = {key: "array" for key, each in given.items() if not isinstance(each, str | None)}
        return self.model_copy(update=arrays | {"design": self.design and self.design.storable()})

    def __repr__(self) -> str:
        designed = "" if self.design is None else ", designed"
        return f"<Experiment on {self.device}: {counted(self.shots, 'shot')} per input{designed}>"

    def _summary(self) -> tuple[str, Rows]:
        data = {k: v for k, v in self.data if k in self.data.model_fields_set and v is not None}
        rows = {
            "device": file_name(self.device),
            "shots per input": self.shots,
            "seed": "drawn when it is run" if self.seed is None else str(self.seed),
            "data": keys_text(data) or "given in Python",
            "reservoir of": self.reservoir and file_name(self.reservoir),
            **({} if self.reservoir else reservoir_rows(self, "Haar-random, or the chip's loops")),
            "highest order": self.max_order,
            "note": self.notes,
        }
        given = [(name, value) for name, value in rows.items() if value is not None]
        title = "Experiment" if self.source is None else f"Experiment {self.source.name}"
        return title, [*given, *(self.design._summary()[1] if self.design else ())]

    @model_validator(mode="after")
    def _design_stands_alone(self) -> Self:
        given = {"unitary": not is_haar(self.unitary), "reservoir": self.reservoir is not None}
        if self.design is not None and self.design.settings and any(given.values()):
            raise ValueError(
                f"[design] sets the reservoir, so {max(given, key=given.__getitem__)} cannot be "
                "combined with it. Remove one of them."
            )
        return self

    def rooted_at(self, folder: Path) -> Self:
        """A copy whose paths are taken relative to `folder`."""

        def rooted(path: str | Path) -> Path:
            return folder / user_path(path)

        paths: dict[str, Any] = {}
        if isinstance(self.unitary, str):
            named = self.unitary.strip().lower()
            paths["unitary"] = named if named in NAMED_UNITARIES else str(rooted(self.unitary))
        if isinstance(self.transfer, str):
            paths["transfer"] = str(rooted(self.transfer))
        if is_path(self.device):
            paths["device"] = str(rooted(self.device))
        elif (project := project_of(self.source)) and project != Path.cwd():
            # From another directory, a built-in device must not replace the project's own.
            own = Path("devices", f"{self.device}.toml")
            if (project / own).is_file() and not own.is_file():
                paths["device"] = str(project / own)
        if self.reservoir is not None:
            paths["reservoir"] = rooted(self.reservoir)
        if self.data.file is not None:
            paths["data"] = self.data.model_copy(update={"file": rooted(self.data.file)})
        return self.model_copy(update=paths)


ExperimentLike = str | Path | Mapping[str, Any] | Experiment


def load_experiment(experiment: ExperimentLike) -> Experiment:
    """The experiment with this name, at this path, or with these settings."""
    if isinstance(experiment, Experiment | Mapping):
        return Experiment.parse(experiment, "experiment").rooted_at(Path())
    path = locate(experiment, "runs", "experiment")
    settings = read_toml(path)
    if _is_sweep(settings):
        raise InputError(
            f"{path} has lists, which make it a sweep. Use: photonqrc sweep {experiment}"
        )
    return Experiment.parse(settings | {"source": path}, path).rooted_at(path.parent)


def _is_sweep(settings: dict[str, Any]) -> bool:
    tables = settings.get("data"), settings.get("encoding")
    data, encoding = (t if isinstance(t, dict) else {} for t in tables)
    both = settings | encoding
    choices = "kind", "scaling", "components", "signed"
    swept = [both.get(k) for k in (*SWEPT_KEYS, *SWEPT_ENCODING_KEYS, *choices)]
    swept += map(data.get, SERIES_KEYS)
    return any(isinstance(value, list) for value in swept) or bool(listed_names(settings))


def listed_names(settings: Mapping[str, Any]) -> list[str]:
    """Which of device, unitary and transfer are lists of names or files. Numbers are a matrix."""
    return [
        key
        for key in ("device", "unitary", "transfer")
        if isinstance(given := settings.get(key), list | tuple)
        and (key == "device" or not given or any(isinstance(each, str | Path) for each in given))
    ]


def reservoir_rows(given: Any, default: str) -> dict[str, str]:
    """The encoding and the interferometer that an `Experiment` or a `Reservoir` asks for.

    `default` describes the interferometer where none is given.
    """
    encoding = given.encoding or {}
    if isinstance(encoding, Mapping):
        encoding = keys_text(encoding) or "the device's default"
    elif not isinstance(encoding, str):
        encoding = f"your own: {getattr(encoding, '__name__', type(encoding).__name__)}"
    key = "unitary" if given.transfer is None else "transfer"
    matrix = getattr(given, key)
    words = file_name(matrix) if isinstance(matrix, str | Path) else f"a given {key} matrix"
    if is_haar(matrix):
        is_designed = given.design is not None and given.design.settings
        words = "from the design" if is_designed else default
        if encoding.startswith("your own"):
            words = "set by the encoding"
    return {"encoding": encoding, "interferometer": words}

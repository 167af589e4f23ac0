"""A trained readout as a JSON file."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import xarray as xr
from pydantic import Field, model_validator

from photonqrc.analysis.readout.identity import Array, ReservoirIdentity
from photonqrc.analysis.readout.least_squares import Fit, LinearMap
from photonqrc.analysis.readout.methods import Trained
from photonqrc.analysis.readout.training_rows import TrainingRows
from photonqrc.errors import InputError, LimitError
from photonqrc.feature_sets.base import FeatureSet
from photonqrc.feature_sets.patterns import PatternSet
from photonqrc.outputs import writing_output
from photonqrc.paths import user_path
from photonqrc.run import Run
from photonqrc.spec.base import Frozen
from photonqrc.spec.identity import beyond_nominal, twin_by_name
from photonqrc.spec.profile import DEFAULT_TARGET

FORMAT = "photonqrc-readout"
VERSION = 2
MAX_BYTES = 1_000_000_000
PATTERN_NAME = r"^\|[0-9]{1,4}(,[0-9]{1,4})*>$"


class TrainingShots(Frozen):
    """Over the training inputs."""

    median: int = Field(ge=1)
    fewest: int = Field(ge=1)


class SavedReadout(Frozen):
    format: str = FORMAT
    version: int = VERSION
    method: str
    features: Literal["moments", "covariances", "patterns"]
    max_order: int = Field(ge=1)
    #: Their names, for the feature set of patterns.
    patterns: tuple[Annotated[str, Field(pattern=PATTERN_NAME)], ...] | None = None
    #: The share of the training run's shots that gave other patterns.
    share_outside: float = Field(0, ge=0, le=1)
    #: None for exact features.
    shots: TrainingShots | None
    targets: tuple[str, ...] = Field(min_length=1)
    #: None for regression.
    labels: tuple[str, ...] | None = Field(min_length=1)
    #: (feature, output), with an output for each label or else for each target.
    weights: Array
    intercept: list[float]
    reservoir: ReservoirIdentity
    #: None in version 1.
    trained_on: TrainingRows | None = None

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        outputs = len(self.labels or self.targets)
        if self.weights.shape[1:] != (outputs,) or len(self.intercept) != outputs:
            raise ValueError(f"weights and intercept must have {outputs} output(s)")
        if self.features == PatternSet.kind:
            names, reservoir = self.patterns or (), self.reservoir
            modes = len(reservoir.modes or ()) or reservoir.chip.structure["modes"]
            sizes = {name.count(",") + 1 for name in names}
            if sizes != {modes} or not len(names) == len(set(names)) == self.weights.shape[0]:
                raise ValueError(f"each row of weights must have its own pattern, of {modes} modes")
        return self

    @classmethod
    def of(cls, result: xr.Dataset) -> Self:
        """The readout in a result of `train`."""
        attrs = result.attrs
        if "reservoir" not in attrs or "weights" not in result:
            raise InputError("This Dataset holds no readout. Give the result of train().")
        classifies = attrs["kind"] == "classification"
        shots = None
        if attrs["source"] == "shots":
            shots = TrainingShots(median=attrs["shots"], fewest=attrs["shots_fewest"])
        return cls(
            method=attrs["method"],
            features=attrs["features"],
            max_order=attrs["max_order"],
            patterns=result["feature"].values.tolist()
            if attrs["features"] == PatternSet.kind
            else None,
            share_outside=attrs.get("share_outside", 0),
            shots=shots,
            targets=(attrs["target_name"],) if classifies else tuple(result["target"].values),
            labels=result["label"].values.tolist() if classifies else None,
            weights=Array.of(result["weights"].transpose("feature", ...).values),
            intercept=result["intercept"].values.tolist(),
            reservoir=ReservoirIdentity.model_validate_json(attrs["reservoir"]),
            trained_on=TrainingRows.model_validate_json(attrs["trained_on"]),
        )

    def feature_set(self, run: Run) -> FeatureSet:
        """The columns that the weights belong to, for a run with the readout's detectors."""
        if self.features == PatternSet.kind:
            return PatternSet.named(run.modes, self.patterns or ())
        return run.feature_set(self.features, self.max_order, self.weights.shape[0])

    def trained(self) -> Trained:
        linear = LinearMap(self.weights.array, np.array(self.intercept))
        labels = None if self.labels is None else np.array(self.labels)
        return Trained(Fit(linear, np.full(len(self.intercept), np.nan)), labels)


def save_readout(result: xr.Dataset, path: str | Path) -> None:
    """Save the readout in a result of `train`, with what `predict` needs to check a run.

    `path` is a JSON file, which `predict` takes in place of the result.

    >>> X = np.random.default_rng(0).random((200, 5))
    >>> run = qrc.Reservoir("sim5", seed=1).run(X, X.sum(axis=1), shots=10_000)
    >>> result = qrc.train(run, baselines=False)
    >>> qrc.save_readout(result, "model.json")
    >>> assert np.allclose(qrc.predict("model.json", run), result["prediction"])
    """
    text = SavedReadout.of(result).model_dump_json(indent=1)
    with writing_output(path, "readout") as file:
        file.write(text.encode() + b"\n")


def load_readout(path: str | Path) -> SavedReadout:
    content = _read(user_path(path))
    if content.get("version") == 1:
        with suppress(KeyError, TypeError, AttributeError):  # Parsing names what is amiss.
            content["reservoir"]["chip"] = _chip_of_version_1(content["reservoir"]["chip"])
        content["version"] = VERSION
    if content.get("version") != VERSION:
        raise InputError(
            f"{path} has format version {content.get('version')}, and this photonqrc reads "
            f"versions up to {VERSION}. Upgrade photonqrc, or train again."
        )
    return SavedReadout.parse(content, path)


def _chip_of_version_1(chip: dict[str, Any]) -> dict[str, Any]:
    imperfections = dict(chip["imperfections"])
    if not any(imperfections["detectors.saturation"]):
        del imperfections["detectors.saturation"]
    return chip | {
        "structure": chip["structure"] | {"detectors.min_photons": 0},
        "target": chip["target"] or DEFAULT_TARGET,
        "imperfections": beyond_nominal(imperfections),
        "modelled": chip["simulated"],
        "simulated": None,
        "twin_of": twin_by_name(chip["name"], chip["driver"]),
    }


def _read(path: Path) -> dict[str, Any]:
    not_one = f"{path} is not a saved readout. Make one with: photonqrc train RUN --out MODEL"
    if path.is_dir():
        raise InputError(not_one)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise LimitError(f"{path} is over {MAX_BYTES:,} bytes, too large for a readout.")
        text = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(not_one) from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(not_one)
    return content

"""The `[design]` table of an experiment: designed settings, and how they were found."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, JsonValue, field_validator

from photonqrc.arrays import Bools, Floats, Ints
from photonqrc.spec.base import AnyCase, Frozen, Number, Whole
from photonqrc.spec.data import Examples
from photonqrc.summary import Rows, Summarised

Vary = Literal["all", "circuit", "inputs"]
Aim = Literal["score", "capacity"]
MEASURE_TITLES = {"r2": "R^2", "accuracy": "accuracy", "resolvable": "resolvable capacity"}
#: What `info` tells of a run's design.
DESIGN_FACTS = {"origin", "device", "twin", "shots", "vary", "goal", "features"}
DESIGN_FACTS |= {"measure", "before", "after", "parameters"}
MAX_STEPS = 100_000
STEPS_MARKED = 48
_MARK = np.dtype("S6")


class DesignOptions(Frozen):
    #: The shots per input that the reservoir is designed for.
    shots: Whole = Field(ge=1)
    vary: Annotated[Vary, AnyCase] = "all"
    goal: Annotated[Aim, AnyCase] = "score"
    features: Annotated[Literal["moments", "patterns"], AnyCase] = "moments"
    #: The most steps of each search.
    steps: Whole = Field(default=500, ge=1, le=MAX_STEPS)
    seed: Whole = Field(default=0, ge=0, lt=2**63)


class Design(DesignOptions, Summarised):
    #: The name of the experiment's file, of its device, and where the twin's values came from.
    origin: str | None = None
    device: str
    twin: str
    version: str
    #: On validation rows and simulated shots, for the given reservoir and for this one.
    measure: Literal["r2", "accuracy", "resolvable"]
    before: Number
    after: Number
    #: False where the reservoir is kept as it was given.
    improved: bool
    #: Mean photons sent into the chip per shot, over the training rows.
    photons_before: Number
    photons_after: Number
    #: Under a post-selection: kept shots per pulse, over the training rows.
    yield_before: Number | None = None
    yield_after: Number | None = None
    #: How many numbers were optimised, besides the readout's.
    parameters: Whole = Field(ge=0)
    #: The validation loss at the start and after each step: 1 − R², or 1 / capacity.
    history: tuple[Number, ...] = Field((), repr=False)
    best_step: Whole = Field(ge=0)
    #: What the settings were made for, and which must not change under them.
    columns: tuple[str, ...] = Field(repr=False)
    encoding: dict[str, JsonValue] = Field(repr=False)
    #: A short hash of each row that the design saw. No such row may be held out later.
    rows_seen: str = Field("", pattern=r"^([0-9a-f]{12})*$", repr=False)
    #: Arrays that replace those of the encoding. Complex ones end in _real and _imag.
    settings: dict[str, list[Any]] = Field(default_factory=dict, repr=False)

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        found = {name: np.array(values, float) for name, values in self.settings.items()}
        if {"unitary_real", "unitary_imag"} <= found.keys():
            found["unitary"] = found.pop("unitary_real") + 1j * found.pop("unitary_imag")
        return found

    def with_arrays(self, arrays: dict[str, NDArray[Any]]) -> Self:
        real = {name: values for name, values in arrays.items() if name != "unitary"}
        if "unitary" in arrays:
            real |= {"unitary_real": arrays["unitary"].real, "unitary_imag": arrays["unitary"].imag}
        return self.changed(settings={name: values.tolist() for name, values in real.items()})

    def saw(self, examples: Examples) -> Bools:
        """(input,)"""
        return np.isin(row_marks(examples), self._seen)

    def having_seen(self, examples: Examples, inputs: Ints) -> Self:
        marks = np.union1d(self._seen, row_marks(examples)[inputs]).astype(_MARK)
        return self.changed(rows_seen=marks.tobytes().hex())

    def storable(self) -> Self:
        """As a run's record holds it. The run has the settings among its arrays."""
        return self.changed(settings={}, columns=())

    def __repr__(self) -> str:
        return f"<Design for {self.shots:,} shots per input: {_gain(vars(self))}>"

    def _summary(self) -> tuple[str, Rows]:
        kept = [("kept as given", "no design did better on the validation rows")]
        return "Design", [*design_rows(vars(self)), *kept * (not self.improved)]

    @property
    def _seen(self) -> NDArray[np.bytes_]:
        return np.frombuffer(bytes.fromhex(self.rows_seen), _MARK)

    @field_validator("settings")
    @classmethod
    def _arrays_of_numbers(cls, settings: dict[str, list[Any]]) -> dict[str, list[Any]]:
        for name, values in settings.items():
            try:
                is_finite = np.isfinite(np.array(values, float)).all()
            except (TypeError, ValueError):
                is_finite = False
            if not is_finite:
                raise ValueError(f"{name} should be an array of finite numbers")
        parts = (settings.get(f"unitary_{part}") for part in ("real", "imag"))
        if len({np.shape(part) for part in parts if part is not None}) > 1:
            raise ValueError("unitary_real and unitary_imag should have the same shape")
        return settings


def design_rows(facts: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """`DESIGN_FACTS` as rows of a table."""
    what = {"all": "circuit and input layer", "inputs": "input layer"}.get(facts["vary"], "circuit")
    origin = f", from {facts['origin']}" if facts["origin"] else ""
    goal = facts["goal"] + " of patterns" * (facts["features"] == "patterns")
    yield "designed", f"the {what}, for the {goal} at {facts['shots']:,} shots per input{origin}"
    yield "", f"{facts['parameters']:,} parameters, on {facts['device']}: {facts['twin']}"
    yield "", _gain(facts)


def _gain(facts: Mapping[str, Any]) -> str:
    title = MEASURE_TITLES[facts["measure"]]
    return f"validation {title} from {facts['before']:.4g} to {facts['after']:.4g}"


def row_marks(examples: Examples) -> NDArray[np.bytes_]:
    """(input,): a short hash, which is the same for values that agree to about ten digits.

    In a series it is of the steps that lead up to the target. So it holds under another horizon,
    and a short window of bits, which recurs by chance, is not taken for one that was seen.
    """
    series = examples.series
    fractions, exponents = np.frexp((examples.inputs if series is None else series.values) + 0.0)
    values = np.ldexp(np.round(fractions * 2**32), exponents - 32)
    rows: Iterable[Floats] = values
    if series is not None:
        # A target in the future has no step, and is told from the last one by a shorter stretch.
        stops = (series.ends + series.horizon + 1).tolist()
        rows = (values[max(stop - STEPS_MARKED, 0) : stop] for stop in stops)
    hashes = (hashlib.blake2b(row.tobytes(), digest_size=_MARK.itemsize) for row in rows)
    return np.array([each.digest() for each in hashes], _MARK)

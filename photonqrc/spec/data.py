"""Where an experiment's inputs come from, and the examples that result."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from photonqrc.arrays import Bools, Floats, Texts
from photonqrc.spec.base import AnyCase, Frozen, Number, OneOrMany, Whole


class Data(Frozen):
    """The `[data]` table of an experiment: a built-in task, or a table with a row an input."""

    task: Annotated[str, AnyCase] | None = None
    file: Path | None = None
    target: Annotated[tuple[str, ...], OneOrMany] | None = None
    train: Whole | None = Field(None, ge=1)
    #: A number of rows or, below 1, the share held out.
    test: Number | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.task is None) == (self.file is None):
            raise ValueError("needs either task or file")
        return self


@dataclass(frozen=True, eq=False)
class Targets:
    """What a readout learns: numbers to regress on, or one column of text labels to classify."""

    #: (input, target)
    values: Floats | Texts
    names: tuple[str, ...]

    @property
    def are_labels(self) -> bool:
        return self.values.dtype.kind == "U"


@dataclass(frozen=True, eq=False)
class Examples:
    """Inputs, with their targets and their split."""

    #: (input, column). Imported shots whose inputs are unknown have no columns.
    inputs: Floats
    columns: tuple[str, ...]
    #: (input,): false for held-out rows.
    is_train: Bools
    targets: Targets | None = None
    #: The range of every column, where the task itself fixes one.
    input_range: tuple[float, float] | None = None

    def __len__(self) -> int:
        return len(self.inputs)

"""Cutting shots of a train of time bins into steps, each with its own last bins.

Time bin t is step t of the series. Neighbouring steps share time bins of the same shots, unless
each shot is dealt to one step alone.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from photonqrc.arrays import Ints
from photonqrc.data.examples import load_examples
from photonqrc.data.shots.examples import bare_examples
from photonqrc.data.shots.source import Piece
from photonqrc.errors import InputError
from photonqrc.spec.base import AnyCase, Frozen, Whole
from photonqrc.spec.data import Data, Examples
from photonqrc.spec.parts import MAX_MODES
from photonqrc.wording import counted

MAX_TRAIN_BINS = 20_000
#: So many counts are gathered before they are cut, or long trains would give tiny blocks.
COUNTS_CUT_AT_ONCE = 20_000_000


class StepOptions(Frozen):
    """How to cut shots of many time bins."""

    #: How many of the last time bins a step's features come from. Left out: no cutting.
    bins: Whole | None = Field(None, ge=1, le=MAX_MODES)
    #: Whether several files or arrays repeat one train of pulses, or follow on in the series.
    trains: Annotated[Literal["same", "consecutive"], AnyCase] | None = None
    #: Whether each shot serves one step alone.
    independent: bool = False

    @model_validator(mode="after")
    def _need_bins(self) -> Self:
        if self.bins is None and (self.trains or self.independent):
            raise ValueError("--trains and --independent are for cutting time bins. Add --bins")
        return self


@dataclass(frozen=True, eq=False)
class Cutting:
    options: StepOptions
    bins: int
    #: The time bins of one shot.
    length: int
    #: How many stretches of the series the files hold.
    stretches: int

    @classmethod
    def of(cls, options: StepOptions, length: int, trains: int) -> Self | None:
        if options.bins is None:
            return None
        if options.bins > length:
            raise InputError(
                f"--bins {options.bins} is more than the {length:,} time bins of a shot. The files "
                "need a row per shot and a column per time bin."
            )
        if trains > 1 and options.trains is None:
            raise InputError(
                f"The files hold {trains:,} sets of shots. Say --trains same if all repeat one "
                "train of pulses, or --trains consecutive if each is the next part of the series."
            )
        return cls(options, options.bins, length, trains if options.trains == "consecutive" else 1)

    @property
    def steps(self) -> int:
        return self.length * self.stretches

    def examples(self, data: Data | None, test: float | None, seed: int) -> Examples:
        """The windows of a table with a row per time bin or, with none, numbered steps."""
        if data is None:
            return bare_examples(self.steps - self.bins + 1, test, seed, "ordered")
        return load_examples(data.changed(window=data.window or self.bins), seed)

    def into(self, examples: Examples) -> "Steps":
        series, ends, window = examples.series, np.arange(self.bins - 1, self.steps), self.bins
        if series is not None:
            ends, window = series.ends, series.window
            if len(series.values) != self.steps:
                raise InputError(
                    f"The shots hold {self.steps:,} time bins, but the series has "
                    f"{len(series.values):,} steps. Give a row for each time bin, and leave out "
                    "bins that no input drove with --columns."
                )
            if series.order is not None and (np.diff(series.order) < 0).any():
                raise InputError(
                    "The groups alternate from row to row, so a step's time bins would belong to "
                    "several series. Each group's pulses must follow one another. Leave group out."
                )
        if not self.bins <= window <= self.length:
            raise InputError(
                f"window = {window} must be from --bins ({self.bins}) to the {self.length:,} time "
                "bins of a shot: a step's features depend on every pulse that its bins detect."
            )
        # A train starts with empty loops, so no shots stand for a window that spans two trains.
        is_cut = ends % self.length >= window - 1
        first_held_out = ends[~examples.is_train].min(initial=self.steps + self.bins)
        is_cut &= ~examples.is_train | (ends + self.bins <= first_held_out)
        return Steps(self, ends, np.flatnonzero(is_cut))


@dataclass(frozen=True, eq=False)
class Steps:
    cutting: Cutting
    #: (input,): each one's newest time bin, counted over all stretches.
    ends: Ints
    #: The inputs that get shots.
    served: Ints

    @cached_property
    def _borders(self) -> Ints:
        starts = np.arange(self.cutting.stretches + 1) * self.cutting.length
        return np.searchsorted(self.ends, starts)

    def inputs_of(self, train: int) -> range:
        stretch = train % self.cutting.stretches
        return range(*self._borders[stretch : stretch + 2])

    def cut(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        """From pieces that are numbered by train to pieces that are numbered by input."""
        cutting = self.cutting
        dealt = np.zeros(cutting.stretches, int)
        for train, pattern, repeats in _gathered(pieces):
            span, stretch = self.inputs_of(train), train % cutting.stretches
            inputs = self.served[slice(*np.searchsorted(self.served, [span.start, span.stop]))]
            if cutting.options.independent and repeats is not None:
                raise InputError(
                    "--independent divides single shots among the steps, so it takes no histogram."
                )
            for turn, number in enumerate(inputs.tolist()):
                shots, end = slice(None), self.ends[number] % cutting.length + 1
                if cutting.options.independent:
                    shots = slice((turn - dealt[stretch]) % len(inputs), None, len(inputs))
                if len(own := pattern[shots, end - cutting.bins : end]):
                    yield Piece(number, own, repeats)
            dealt[stretch] += len(pattern)

    def facts(self) -> dict[str, Any]:
        cutting = self.cutting
        return {
            "bins": cutting.bins,
            "bins_per_shot": cutting.length,
            "stretches": cutting.stretches,
            "independent": cutting.options.independent,
        }

    def notes(self) -> Iterator[str]:
        cutting = self.cutting
        sharing = (
            "Each shot is used for one step, so the steps are independent."
            if cutting.options.independent
            else "Each shot is used and counted for every step, so the steps' noise is not "
            "independent. The split is in order, and no time bin lies on both sides of it."
        )
        yield f"The {cutting.length:,} time bins were cut into steps of {cutting.bins}. {sharing}"
        if unserved := len(self.ends) - len(self.served):
            yield (
                f"No shots go to {counted(unserved, 'step')}: such steps would share time bins "
                "with held-out steps, or their window would reach back into another train."
            )


def _gathered(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """The pieces of each train, joined up to `COUNTS_CUT_AT_ONCE`. Histograms pass as they are."""
    for (train, is_ordered), own in groupby(pieces, lambda p: (p.input, p.multiplicity is None)):
        if not is_ordered:
            yield from own
            continue
        waiting, size = [], 0
        for piece in own:
            waiting.append(piece.pattern)
            if (size := size + piece.pattern.size) >= COUNTS_CUT_AT_ONCE:
                joined, waiting, size = np.concatenate(waiting), [], 0
                yield Piece(train, joined)
        if waiting:
            yield Piece(train, np.concatenate(waiting))

"""The goal as a function of a design's variables, with its gradient from the model."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from photonqrc.analysis.design.goals import Goal
from photonqrc.analysis.design.input_layer import InputLayer
from photonqrc.analysis.design.variables import Block
from photonqrc.arrays import Floats, Ints
from photonqrc.derivatives.classical import OfClassicalLight
from photonqrc.derivatives.features import Statistics
from photonqrc.model.encodings.affine import circuits_at, drives_of, logistic
from photonqrc.model.encodings.base import State
from photonqrc.model.encodings.pulses import of_one_step
from photonqrc.spec.circuits import Circuits

#: Each setting that drives can move, and the array of the state by which they do.
GAINS = {"squeezing": "squeezing_gain", "displacement": "displacement_gain", "phases": "phase_gain"}


class Step(NamedTuple):
    #: The logarithm of the loss, plus the blocks' penalties.
    value: float
    gradient: Floats
    #: The loss of other rows, with the readout of these.
    on: Callable[[Ints], float]


class Objective:
    """`blocks` vary the `state` of an affine encoding. Rows are numbered as in `X`."""

    def __init__(self, state: State, blocks: Sequence[Block], X: Floats, goal: Goal) -> None:
        state = of_one_step(state)
        self._state, self._blocks, self._goal = state, blocks, goal
        self.start: Floats = np.concatenate([block.start for block in blocks])
        edges = np.cumsum([0, *(len(block.start) for block in blocks)])
        self._parts = [slice(*edges[k : k + 2]) for k in range(len(blocks))]
        layers = [block for block in blocks if isinstance(block, InputLayer)]
        steps = X.reshape(-1, len(state["center"]))
        inputs = layers[0].standard(steps) if layers else drives_of(state, steps)
        #: (row, step, input). A row has several steps where each drives a pulse of its own.
        self._inputs = inputs.reshape(len(X), -1, inputs.shape[1])
        self._driven = [name for name, gain in GAINS.items() if np.any(state.get(gain, 0))]
        varied = {name for block in blocks for name in block.arrays(block.start)}
        moved = self._driven if varied & {"layer", "phase_gain"} else []
        self._names = {*moved, *(varied & {"unitary", "phases", "transfer"})}

    def __call__(self, x: Floats, rows: Ints) -> Step:
        state = self._state.copy()
        for block, part in zip(self._blocks, self._parts, strict=True):
            state |= block.arrays(x[part])
        inputs = self._steps(rows)
        drives = self._drives(state, inputs)
        features = self._features(state, drives, self._names)
        loss = self._goal.loss(features.moments, rows)

        slopes = features.gradient(loss.gradient / loss.value)
        if "layer" in state:
            d_drives = sum(
                slopes[name].real.reshape(len(drives), -1) @ state[GAINS[name]]
                for name in self._driven
            )
            slopes["layer"] = (d_drives * drives * (1 - drives)).T @ inputs
        if "phases" in self._driven:
            slopes["phase_gain"] = slopes["phases"].T @ (drives - 0.5)
            slopes["phases"] = slopes["phases"].sum(axis=0)
        value, gradient = float(np.log(loss.value)), np.empty(len(x))
        for block, part in zip(self._blocks, self._parts, strict=True):
            penalty, slope = block.penalty(x[part])
            value += penalty / len(rows)
            gradient[part] = block.pull_back(x[part], slopes) + slope / len(rows)

        def on(others: Ints) -> float:
            drives = self._drives(state, self._steps(others))
            return loss.on(self._features(state, drives, set()).moments, others)

        return Step(value, gradient, on)

    def finished(self, x: Floats) -> State:
        """The arrays that `x` gives the encoding."""
        pairs = zip(self._blocks, self._parts, strict=True)
        return {name: a for block, part in pairs for name, a in block.finished(x[part]).items()}

    def _steps(self, rows: Ints) -> Floats:
        return self._inputs[rows].reshape(-1, self._inputs.shape[2])

    def _drives(self, state: State, inputs: Floats) -> Floats:
        return logistic(inputs @ state["layer"].T) if "layer" in state else inputs

    def _features(
        self, state: State, drives: Floats, names: set[str]
    ) -> Statistics | OfClassicalLight:
        circuits, rows = circuits_at(state, drives), len(drives) // self._inputs.shape[1]
        joined = {name: a.reshape(rows, -1) for name, a in circuits.per_circuit().items()}
        circuits = Circuits.from_settings(circuits.settings() | joined)
        if circuits.phases is not None and "phases" not in self._driven:
            # The mesh is then multiplied out once, and not for each circuit.
            circuits = Circuits.from_settings(circuits.settings() | {"phases": circuits.phases[0]})
        return self._goal.model(circuits, names)

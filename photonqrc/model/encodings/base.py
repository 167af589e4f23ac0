"""What an encoding does. Built-in ones, plug-ins and plain functions all fit it."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict

from photonqrc.arrays import Bools, Complexes, Floats
from photonqrc.errors import InputError
from photonqrc.spec.base import Frozen
from photonqrc.spec.circuits import Circuits
from photonqrc.spec.profile import DeviceProfile

#: What an encoding learns from its training rows: arrays of numbers, which a run stores.
State = dict[str, NDArray[Any]]


class Context(NamedTuple):
    """What an encoding is fitted to, besides the training rows."""

    device: DeviceProfile
    #: The experiment's unitary, (port, port), or its transfer matrix, (mode, beam).
    unitary: Complexes
    seed: int
    #: The range of every column, where a built-in task fixes one.
    input_range: tuple[float, float] | None = None
    is_transfer: bool = False
    #: A row holds this many steps of a series, oldest first, each of columns / window signals.
    window: int = 1


class Encoding(Frozen):
    """Turns rows of inputs into circuits. Its fields are the keys of `[encoding]`.

    >>> class Proportional(qrc.Encoding):
    ...     gain: float = 0.3
    ...
    ...     def encode(self, X, state):
    ...         return qrc.Circuits(self.gain * X, unitary=state["unitary"])
    >>> qrc.Reservoir("sim5", encoding=Proportional(gain=0.5)).circuits(np.ones((1, 5))).squeezing
    array([[0.5, 0.5, 0.5, 0.5, 0.5]])
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    #: Names for the dimensions of the state's arrays, as a stored run shows them.
    dims: ClassVar[dict[str, tuple[str, ...]]] = {}
    #: Whether the inputs describe quantum states, which have no classical baseline.
    takes_states: ClassVar[bool] = False
    #: Whether there is no light without the squeezers.
    needs_squeezing: ClassVar[bool] = True

    def fit(self, X: Floats, context: Context) -> State:
        """Learn the state from training rows, shaped (input, column).

        The state is a dict of arrays, which the run stores and `encode` gets back. `context` has
        the nominal `device`, and the experiment's `unitary` and `seed`.

        >>> class Scaled(qrc.Encoding):
        ...     def fit(self, X, context):
        ...         return {"largest": X.max(), "unitary": context.unitary}
        ...
        ...     def encode(self, X, state):
        ...         return qrc.Circuits(X / state["largest"], unitary=state["unitary"])
        >>> qrc.Reservoir("sim5", encoding=Scaled()).circuits([[0, 1, 2, 3, 4]]).squeezing
        array([[0.  , 0.25, 0.5 , 0.75, 1.  ]])
        """
        return dict.fromkeys(["unitary"] + ["transfer"] * context.is_transfer, context.unitary)

    @abstractmethod
    def encode(self, X: Floats, state: State) -> Circuits:
        """A circuit for each row, which must depend on that row and on `state` alone.

        `X` is (input, column), and `state` is what `fit` returned.

        >>> class Direct(qrc.Encoding):
        ...     def encode(self, X, state):
        ...         return qrc.Circuits(X, unitary=state["unitary"])
        >>> Direct().encode(np.ones((4, 2)), {"unitary": np.eye(2)})
        <Circuits: squeezing (4, 2), unitary (2, 2)>
        """

    def reference(self, state: State) -> Circuits | None:
        """One circuit to repeat through a long run, to show drift. None means the run's brightest.

        >>> fitted = qrc.Reservoir("sim5").fit(np.eye(5)).encoding_
        >>> len(fitted.encoding.reference(fitted.state))
        1
        """
        return None

    def check(self, state: State, device: DeviceProfile, order: int) -> None:
        """Refuse a reservoir whose features, up to `order`, would not depend on its inputs.

        >>> dark = {"driver": "simulator", "modes": 2, "transmission": {"output": 0}}
        >>> qrc.Reservoir(dark).fit(np.eye(2))  # which calls check
        Traceback (most recent call last):
        photonqrc.errors.InputError: No light reaches the detectors of device "device", ...
        """
        loss, scale = device.transmission, device.sources.squeezing_scale
        lit = any(scale) or self.takes_states or not self.needs_squeezing
        if not (lit and any(loss.input) and any(loss.output)):
            raise InputError(
                f'No light reaches the detectors of device "{device.name}", so the features would '
                "not depend on the inputs. Check its transmission and squeezing_scale."
            )

    @classmethod
    def clipped(cls, X: Floats, state: State) -> Bools:
        """For each row of `X` (input, column), whether `encode` moves it to the edge of its range.

        >>> fitted = qrc.Reservoir("sim5", encoding={"range": [0, 1]}).fit(np.eye(5)).encoding_
        >>> fitted.encoding.clipped(np.array([[0.5] * 5, [9.0] * 5]), fitted.state)
        array([False,  True])
        """
        return np.zeros(len(X), bool)

    @classmethod
    def describe(cls, state: State) -> str:
        """The encoding in a few words, for the report.

        >>> qrc.Encoding.describe({})
        "the user's own"
        """
        return "the user's own"

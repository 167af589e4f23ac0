"""Settings for a chip, and a request for shots of them."""

from dataclasses import dataclass, fields
from typing import Any, Self

from numpy.typing import NDArray

from photonqrc.arrays import Complexes, Floats, Ints

#: What `Circuits.state_kind` counts through. New kinds go at the end: the codes are stored.
STATE_KINDS = ("vacuum", "fock", "coherent", "cat", "thermal")


@dataclass(frozen=True, eq=False)
class Circuits:
    """A batch of settings, as they are sent. Exactly one of `unitary` and `phases` is given."""

    #: (circuit, source): the r that each squeezer is asked for.
    squeezing: Floats
    #: (source, source), shared by the batch. `unitary[j, k]` leads from input k to output j.
    unitary: Complexes | None = None
    #: (circuit, phase): the inner then the outer phase of each Mach-Zehnder gate, in [0, 2π).
    phases: Floats | None = None
    #: (circuit, mode): an index into `STATE_KINDS`, where states are injected.
    state_kind: Ints | None = None
    #: (circuit, mode): the mean photon number of each injected state.
    state_photons: Floats | None = None

    def __post_init__(self) -> None:
        if (self.unitary is None) == (self.phases is None):
            raise ValueError("Circuits need a unitary or mesh phases, and not both.")

    def __len__(self) -> int:
        return len(self.squeezing)

    def __getitem__(self, index: slice | Ints) -> Self:
        chosen = {name: values[index] for name, values in self.settings().items()}
        return type(self)(unitary=self.unitary, **chosen)

    def settings(self) -> dict[str, NDArray[Any]]:
        """The arrays that hold a row for each circuit."""
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: a for name, a in arrays.items() if name != "unitary" and a is not None}


@dataclass(frozen=True, eq=False)
class Batch:
    """A request for one block of shots from each of `circuits`.

    A simulator keys each block's random stream by (seed, index, first_shot, shots), and by
    nothing else. Hardware needs only `circuits` and `shots`.
    """

    circuits: Circuits
    shots: Ints
    #: Each circuit's number in its run.
    index: Ints
    #: How many shots of each circuit come before this block.
    first_shot: Ints
    seed: int

    def __len__(self) -> int:
        return len(self.shots)

    def __getitem__(self, part: slice | Ints) -> Self:
        rows = (self.shots[part], self.index[part], self.first_shot[part])
        return type(self)(self.circuits[part], *rows, self.seed)

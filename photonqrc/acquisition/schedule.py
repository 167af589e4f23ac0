"""Which blocks of shots a run still lacks, and the order in which to ask for them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from photonqrc.arrays import Ints
from photonqrc.devices.contract import Description
from photonqrc.errors import LimitError
from photonqrc.seeds import stream
from photonqrc.spec.setup import Setup

MAX_BLOCKS = 5_000_000
#: A reference circuit is measured at no fewer than this many points in time.
REFERENCE_BLOCKS = 10


@dataclass(frozen=True, eq=False)
class Request:
    """Blocks of shots to ask for: each one's circuit, the shots before it, and its size."""

    circuit: Ints
    first_shot: Ints
    shots: Ints
    #: The most that each may bill, where shots are billed. A block's top-up keeps its cap.
    max_billed: Ints | None = None

    def __len__(self) -> int:
        return len(self.circuit)

    def __getitem__(self, part: slice | Ints) -> Self:
        return replace(self, **{name: values[part] for name, values in self.columns().items()})

    def columns(self) -> dict[str, Ints]:
        return {name: values for name, values in vars(self).items() if values is not None}

    @property
    def most_billed(self) -> int:
        return 0 if self.max_billed is None else sum(self.max_billed.tolist())


def missing_blocks(
    setup: Setup,
    shots_asked: tuple[int, ...],
    held: Ints,
    device: Description,
    excluded: Ints | None = None,
) -> Request:
    """The blocks that bring each circuit from `held` good shots to what was last asked.

    They are numbered on from the `excluded` shots too, or a simulator would draw those again.

    A simulator's blocks end at every number of shots that was ever asked for, so they, and with
    them the random streams, are the same wherever the run was interrupted.
    """
    goals = shots_asked if device.repeatable else shots_asked[-1:]
    largest = np.full(len(held), device.max_shots)
    references = setup.circuit_role == "reference"
    spread = -(-setup.shots_due(goals[0]) // REFERENCE_BLOCKS)
    largest[references] = np.minimum(largest, spread)[references]
    stages = []
    for goal in goals:
        due = np.maximum(held, setup.shots_due(goal))
        stages.append(_cut(held, due, largest))
        held = due
    circuit, first_shot, shots = map(np.concatenate, zip(*stages, strict=True))
    first_shot = first_shot + (0 if excluded is None else excluded[circuit])
    caps = None if device.billing is None else device.billing.caps(shots)
    blocks = Request(circuit, first_shot, shots, caps)
    return blocks if device.repeatable else blocks[_interleaved(setup, blocks)]


def _cut(start: Ints, end: Ints, largest: Ints) -> tuple[Ints, Ints, Ints]:
    pieces = -((start - end) // largest)
    if pieces.sum(dtype=float) > MAX_BLOCKS:
        raise LimitError(
            f"At {largest.max():,} shots per block this takes {pieces.sum(dtype=float):.2g} "
            f"blocks, past the limit of {MAX_BLOCKS:,}. Ask for fewer shots or inputs."
        )
    circuit = np.repeat(np.arange(len(start)), pieces)
    turn = np.arange(len(circuit)) - np.repeat(np.cumsum(pieces) - pieces, pieces)
    first_shot = start[circuit] + turn * largest[circuit]
    return circuit, first_shot, np.minimum(largest[circuit], end[circuit] - first_shot)


def _interleaved(setup: Setup, blocks: Request) -> Ints:
    """An order that spreads training, held-out and other circuits each evenly over time.

    Within each group, circuits come in random order, and all get one block before any gets two.
    """
    group = np.where(setup.circuit_role == "reference", 2, 3)
    group[: len(setup.examples)] = setup.examples.is_train
    turn = np.arange(len(blocks)) - np.searchsorted(blocks.circuit, blocks.circuit)
    shuffle = stream(setup.record.seed, "order", len(blocks)).random(len(blocks))
    moment = np.empty(len(blocks))
    for kind in range(4):
        members = np.flatnonzero(group[blocks.circuit] == kind)
        members = members[np.argsort(turn[members] + shuffle[members])]
        moment[members] = (np.arange(len(members)) + 0.5) / max(1, len(members))
    return np.argsort(moment, kind="stable")

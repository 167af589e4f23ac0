"""Fewer shots from stored ones."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from photonqrc.arguments import whole_number
from photonqrc.arrays import Ints
from photonqrc.compiled import in_threads
from photonqrc.counts.hypergeometric import State, draw_from_urns, substreams
from photonqrc.counts.screened import screened
from photonqrc.counts.table import BlockSource, Counts, mode_numbers, shots_by_circuit
from photonqrc.errors import InputError
from photonqrc.seeds import derive_seed

ROWS_WORTH_ONE_THREAD = 5_000


class Subset:
    """`shots` shots of each input, drawn without replacement. An input with none stays empty.

    Impossible shots are set aside before the draw.

    Parts 0, 1, … with the same `shots` and `seed` never overlap: each is drawn from what the
    earlier ones left. An input's shots are first shared out among its blocks, and then among each
    block's rows, so the draw depends neither on batches and threads nor on other inputs' blocks.

    >>> from photonqrc.counts.subsets import Subset
    >>> counts = qrc.Counts.from_shots([[0], [1], [1], [2]])
    >>> halves = [qrc.estimate(Subset(counts, 2, seed=0, part=k))["mean"].item() for k in (0, 1)]
    >>> sum(halves) / 2  # together they hold each shot once
    1.0
    """

    def __init__(self, source: BlockSource, shots: int, seed: int, part: int = 0) -> None:
        shots, part = whole_number("shots", shots), whole_number("part", part, 0)
        source = screened(source)
        self.set_aside = source.set_aside
        stored = shots_by_circuit(source)
        _require(stored, shots, part + 1)
        self.source = source
        self.modes, self.n_circuits = source.modes, source.n_circuits
        self.block_circuit, self.columns = source.block_circuit, mode_numbers(source)

        by_circuit = np.argsort(self.block_circuit, kind="stable")
        back = np.argsort(by_circuit)
        circuits = np.arange(self.n_circuits)
        edges = np.searchsorted(self.block_circuit[by_circuit], np.arange(self.n_circuits + 1))
        place_in_circuit = back - edges[self.block_circuit]
        circuit_draws, self._block_draws = [], []
        for number in range(part + 1):
            root = np.array([derive_seed(seed, "subset", number)], np.uint64)
            streams = substreams(root, circuits)
            circuit_draws.append(
                (np.where(stored > 0, shots, 0), substreams(streams, 0 * circuits))
            )
            self._block_draws.append(substreams(streams[self.block_circuit], 1 + place_in_circuit))
        shares = _draws(source.block_shots[by_circuit], edges, stored, circuit_draws)
        self._block_shares = [share[back] for share in shares]
        self.block_shots: Ints = self._block_shares[-1]

    def batches(self) -> Iterator[Counts]:
        """The drawn shots as `Counts`, a few blocks at a time.

        >>> from photonqrc.counts.subsets import Subset
        >>> subset = Subset(qrc.Counts.from_shots([[0], [1], [1], [2]]), 3, seed=0)
        >>> [batch.block_shots.tolist() for batch in subset.batches()]
        [[3]]
        """
        done = 0
        for batch in self.source.batches():
            blocks = slice(done, done + len(batch.block_circuit))
            done = blocks.stop
            draws = [
                (share[blocks], streams[blocks])
                for share, streams in zip(self._block_shares, self._block_draws, strict=True)
            ]
            for taken in _draws(batch.multiplicity, batch.block_edges, batch.block_shots, draws):  # noqa: B007
                pass
            kept = np.flatnonzero(taken)
            # A subset has the yield of its source.
            share = self.block_shots[blocks] / np.maximum(batch.block_shots, 1)
            yield replace(
                batch,
                pattern=batch.pattern.take(kept, axis=0),
                multiplicity=taken[kept],
                block_edges=np.searchsorted(kept, batch.block_edges),
                block_pulses=None if batch.block_pulses is None else batch.block_pulses * share,
            )


def _draws(
    balls: Ints, edges: Ints, totals: Ints, draws: list[tuple[Ints, State]]
) -> Iterator[Ints]:
    """What each (wanted, streams) takes from the urns, once the earlier ones are out."""
    balls, edges, totals = (np.array(array, np.int64) for array in (balls, edges, totals))
    for wanted, streams in draws:
        taken = draw_in_threads(balls, edges, totals, wanted, streams.copy())
        yield taken
        balls -= taken
        totals -= wanted


def draw_in_threads(balls: Ints, edges: Ints, totals: Ints, wanted: Ints, streams: State) -> Ints:
    """What `draw_from_urns` takes. The `streams` move on."""
    taken = np.empty_like(balls)

    def draw(urns: slice) -> None:
        own_edges = edges[urns.start : urns.stop + 1]
        draw_from_urns(balls, own_edges, totals[urns], wanted[urns], streams[urns], taken)

    in_threads(draw, len(wanted), 1 + len(wanted) * ROWS_WORTH_ONE_THREAD // (len(balls) + 1))
    return taken


def _require(stored: Ints, shots: int, parts: int) -> None:
    present = np.flatnonzero(stored)
    if len(present) == 0:
        raise InputError(f"{shots:,} shots per input were asked for, but no input has any yet.")
    poorest = present[stored[present].argmin()]
    fewest = int(stored[poorest])
    if fewest < shots * parts:
        asked = f"{shots:,} shots" if parts == 1 else f"{parts} separate sets of {shots:,} shots"
        fix = f"Ask for at most {fewest // parts:,}, or collect" if fewest >= parts else "Collect"
        raise InputError(
            f"{asked} per input were asked for, but input {poorest} has only {fewest:,}. "
            f"{fix} more shots."
        )

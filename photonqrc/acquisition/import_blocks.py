"""Storing imported shots as blocks, with the pulses behind them where they are post-selected."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain
from typing import NamedTuple

import numpy as np

from photonqrc.arrays import Floats
from photonqrc.counts.table import Counts
from photonqrc.data.shots.source import Piece
from photonqrc.errors import InputError, LimitError
from photonqrc.spec.experiment import MAX_SHOTS
from photonqrc.store.blocks import JobStamp
from photonqrc.store.writer import RunWriter

BATCH_BYTES = 2**21
BATCH_BLOCKS = 20_000


class Offered(NamedTuple):
    """Over (input), for files that hold only the shots that passed."""

    pulses: Floats
    shots: Floats

    def of_blocks(self, counts: Counts) -> Floats:
        """An input's pulses are shared among its blocks as its shots are."""
        shots = self.shots[counts.block_circuit]
        share = np.divide(counts.block_shots, shots, out=np.ones(len(shots)), where=shots > 0)
        return self.pulses[counts.block_circuit] * share


def write_pieces(
    writer: RunWriter,
    pieces: Iterator[Piece],
    names: list[str],
    every_pulse: bool,
    offered: Offered | None,
) -> None:
    """Each batch is compressed and synced while the pieces of the next are read.

    Pieces that hold `every_pulse` are post-selected here, if the run's profile asks for that.
    """
    modes, inputs = writer.setup.record.profile.modes, len(writer.setup.examples)
    now, fewest = datetime.now(UTC), writer.setup.record.profile.detectors.min_photons
    if offered is not None:  # The pulses of an input count even if none of them passed.
        dark = np.flatnonzero((offered.shots == 0) & (offered.pulses > 0)).tolist()
        pieces = chain(pieces, (Piece(k, np.empty((0, modes), np.int16)) for k in dark))

    with writer.appending() as append, ThreadPoolExecutor(1) as pool:
        under_way = pool.submit(lambda: None)
        for batch in _batches(pieces, names, modes):
            stamps = [JobStamp("import", names[piece.input], now, now) for piece in batch]
            counts = _joined(batch, inputs)
            if fewest:
                counts = _post_selected(counts, fewest, names, every_pulse)
            if offered is not None:
                counts = replace(counts, block_pulses=offered.of_blocks(counts))
            under_way.result()
            under_way = pool.submit(append, counts, stamps)
        under_way.result()


def _post_selected(counts: Counts, fewest: int, names: list[str], every_pulse: bool) -> Counts:
    totals = counts.pattern.sum(axis=1)
    if every_pulse:
        kept = counts.with_rows(np.flatnonzero(totals >= fewest))
        return replace(kept, block_pulses=counts.block_shots.astype(float))
    if totals.min(initial=fewest) < fewest:
        row = totals.argmin()
        name = names[counts.block_circuit[np.searchsorted(counts.block_edges, row, "right") - 1]]
        raise InputError(
            f"{name} has a shot with a total count of {totals[row]}, so it was not post-selected "
            f"on min_photons = {fewest}. Give the number that it was post-selected on. If it holds "
            f"every pulse, import it without one, and use run.select(photons=({fewest}, None))."
        )
    return counts


def _batches(pieces: Iterator[Piece], names: list[str], modes: int) -> Iterator[list[Piece]]:
    shots, rows = np.zeros(len(names)), 0
    waiting: list[Piece] = []
    for piece in pieces:
        number, pattern, _ = piece
        shots[number] += piece.shots
        if shots[number] > MAX_SHOTS:
            raise LimitError(f"{names[number]} has over {MAX_SHOTS:,} shots per input, the limit.")
        waiting.append(piece)
        rows += len(pattern)
        if rows * (2 * modes + 8) >= BATCH_BYTES or len(waiting) >= BATCH_BLOCKS:
            yield waiting
            waiting, rows = [], 0
    if waiting:
        yield waiting


def _joined(pieces: list[Piece], inputs: int) -> Counts:
    rows = [len(piece.pattern) for piece in pieces]
    repeats = [np.broadcast_to(np.int64(1), len(p)) if t is None else t for _, p, t in pieces]
    return Counts(
        np.concatenate([piece.pattern for piece in pieces]) if pieces[1:] else pieces[0].pattern,
        np.concatenate(repeats) if pieces[1:] else repeats[0],
        np.cumsum([0, *rows]),
        np.array([piece.input for piece in pieces]),
        np.array([piece.multiplicity is None for piece in pieces]),
        inputs,
    )

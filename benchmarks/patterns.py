"""Speed of counting whole patterns: `python -m benchmarks.patterns`."""

import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.harness import best_time
from photonqrc.counts.patterns import all_patterns
from photonqrc.counts.screened import trusted
from photonqrc.counts.table import Counts
from photonqrc.feature_sets.pattern_table import commonest_patterns
from photonqrc.feature_sets.patterns import PatternSet

RNG = np.random.default_rng(0)
ODD = RNG.integers(2**63, size=8, dtype=np.uint64) * np.uint64(2) + np.uint64(1)
KEPT = 1_000


def histograms(patterns: np.ndarray, inputs: int, shots: int) -> Counts:
    events = RNG.multinomial(shots, RNG.dirichlet(np.ones(len(patterns)), inputs))
    circuit, column = np.nonzero(events)
    edges, blocks = np.searchsorted(circuit, np.arange(inputs + 1)), np.arange(inputs)
    return Counts(patterns[column], events[circuit, column], edges, blocks, blocks < 0, inputs)


def with_numpy(counts: Counts, patterns: np.ndarray) -> np.ndarray:
    """Each pattern as one number, a hash join, and a weighted count."""
    radix = (int(patterns.max()) + 1) ** np.arange(counts.modes)
    column = pd.Index(patterns @ radix).get_indexer(counts.pattern @ radix)
    cell = np.repeat(counts.block_circuit, np.diff(counts.block_edges)) * len(patterns) + column
    events = np.bincount(cell, counts.multiplicity, counts.n_circuits * len(patterns))
    return events.reshape(-1, len(patterns)) / counts.block_shots[:, None]


def ranked(counts: Counts) -> np.ndarray:
    source = trusted(counts)
    return PatternSet(tuple(range(counts.modes)), commonest_patterns(source, KEPT)[0]).means(source)


def ranked_with_numpy(counts: Counts) -> np.ndarray:
    """Each shot as one random 64-bit sum of its words, which pandas then numbers."""
    words = counts.pattern.view(np.uint64)
    keys = np.einsum("ij,j->i", words ^ words >> np.uint64(29), ODD[: words.shape[1]])
    number = pd.factorize(keys)[0]
    shots = np.bincount(number)
    column = np.full(len(shots), KEPT)
    column[np.argpartition(-shots, KEPT)[:KEPT]] = np.arange(KEPT)
    rows = column[number].reshape(counts.n_circuits, -1)
    return np.array([np.bincount(row, minlength=KEPT + 1)[:KEPT] for row in rows]) / rows.shape[1]


def report(work: str, *sides: Callable[[], np.ndarray]) -> None:
    """The best CPU time of each side, in turns, and its peak memory."""
    seconds = np.min([[best_time(side, 1) for side in sides] for _ in range(3)], axis=0)
    cells = []
    for side, each in zip(sides, seconds, strict=True):
        tracemalloc.start()
        side()
        cells.append(f"{1e3 * each:.0f} ms, {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
        tracemalloc.stop()
    print(f"| {work} | {' | '.join(cells)} | {seconds[1] / seconds[0]:.1f} |")


def main() -> None:
    print("| Work | Ours | NumPy and pandas | Ratio |")
    for modes, photons, inputs in ((12, 3, 1_800), (14, 4, 10_000)):
        patterns = all_patterns(modes, photons, photons)
        counts = histograms(patterns, inputs, 1_000)
        ours = partial(PatternSet(tuple(range(modes)), patterns).means, trusted(counts))
        peer = partial(with_numpy, counts, patterns)
        np.testing.assert_allclose(ours(), peer(), rtol=1e-15)
        report(f"{len(patterns):,} patterns of {inputs:,} inputs, 1,000 shots each", ours, peer)
    for modes, mean in ((8, 0.3), (32, 0.05), (32, 0.2)):
        counts = Counts.from_shots([RNG.poisson(mean, (10**5, modes)) for _ in range(50)])
        ours, peer = partial(ranked, counts), partial(ranked_with_numpy, counts)
        commonest = (np.sort(side().sum(axis=0))[-20:] for side in (ours, peer))
        np.testing.assert_allclose(*commonest, rtol=1e-12)
        report(f"The commonest {KEPT:,} of 5e6 shots, {modes} modes of mean {mean}", ours, peer)


if __name__ == "__main__":
    main()

"""Speed of counting whole patterns: `python -m benchmarks.patterns`."""

import time
import tracemalloc
from collections.abc import Iterator
from dataclasses import dataclass, replace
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


@dataclass(frozen=True)
class Stream:
    """1e8 shots in time order, which are ten batches with their modes turned, ten times over."""

    parts: list[Counts]
    modes: int
    n_circuits = 100
    block_circuit = np.arange(100)
    block_shots = np.full(100, 10**6)

    def batches(self) -> Iterator[Counts]:
        for k in range(100):
            part = self.parts[k % 10]
            turned = np.roll(part.pattern, k // 10, axis=1)
            yield replace(part, pattern=turned, block_circuit=np.array([k]), n_circuits=100)


def main() -> None:
    print("| Patterns | Inputs | Shots per input | Ours | NumPy and pandas |")
    for modes, photons, inputs, shots in ((12, 3, 1_800, 1_000), (14, 4, 10_000, 1_000)):
        patterns = all_patterns(modes, photons, photons)
        counts = histograms(patterns, inputs, shots)
        ours = partial(PatternSet(tuple(range(modes)), patterns).means, trusted(counts))
        peer = partial(with_numpy, counts, patterns)
        np.testing.assert_allclose(ours(), peer(), rtol=1e-15)
        times = " | ".join(f"{1e3 * best_time(work, 3):.0f} ms" for work in (ours, peer))
        print(f"| {len(patterns):,} | {inputs:,} | {shots:,} | {times} |")
    for modes, mean in ((8, 0.3), (32, 0.2)):
        parts = [Counts.from_shots(RNG.poisson(mean, (10**6, modes))) for _ in range(10)]
        source = trusted(Stream(parts, modes))
        tracemalloc.start()
        start = time.process_time()
        PatternSet(tuple(range(modes)), commonest_patterns(source, 1_000)[0]).means(source)
        seconds = time.process_time() - start
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"1e8 shots of {modes} modes, ranked and counted: {seconds:.1f} s, {peak:.0f} MB")


if __name__ == "__main__":
    main()

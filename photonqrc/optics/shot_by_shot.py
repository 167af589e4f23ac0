"""Histograms of many modes, from the shots that are not empty.

One binomial draw sets the empty shots aside. The others are drawn in chunks, each from a stream of
its own, so that threads can share a block without changing its counts.
"""

from functools import cache
from typing import Any

import numpy as np

from photonqrc.arrays import Floats, Ints, Patterns
from photonqrc.compiled import in_threads
from photonqrc.optics.displaced import DisplacedLight, displaced_light, first_to_fire
from photonqrc.optics.draws import Stream, binomial
from photonqrc.optics.histograms import Histograms
from photonqrc.optics.light import Light
from photonqrc.optics.photon_chain import add_photons

# Shots times modes in a chunk of weak light.
_CHUNK_COUNTS = 2**17
# With fewer blocks than this, threads share each block.
_BLOCKS_FOR_THREADS = 16


def sample_shot_by_shot(light: Light, shots: Ints, streams: Stream) -> Histograms:
    """A histogram of detected counts for each circuit."""
    few = len(light) < _BLOCKS_FOR_THREADS

    def sample(part: slice) -> Histograms:
        blocks = range(len(light))[part]
        return Histograms.join(
            [_block(light[b : b + 1], shots[b], streams[b], few) for b in blocks]
        )

    # Eigenvectors of equal eigenvalues, and so the shots, would change with the threads of BLAS.
    with _thread_pools().limit(limits=1, user_api="blas"):
        return sample(slice(None)) if few else Histograms.join(in_threads(sample, len(light)))


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _block(light: Light, shots: int, stream: Stream, threaded: bool) -> Histograms:
    parts = [displaced_light(light, schmidt) for schmidt in range(light.squeezing.shape[1])]
    hazards = np.array([*(part.hazards.sum() for part in parts), light.dark_counts.sum()])
    lit = binomial(stream, shots, -np.expm1(-hazards.sum()))
    # Bright shots are slow, so it takes fewer to keep a thread busy.
    size = max(16, int(_CHUNK_COUNTS / light.modes * 0.7 ** max(0, hazards[0] - 3)))

    def sample(part: slice) -> Histograms:
        found: list[Histograms] = []
        pending = 0
        for start in range(0, lit, size)[part]:
            rng = np.random.Generator(np.random.SFC64([*stream.tolist(), start]))
            pattern = _lit_shots(parts, light.dark_counts, hazards, rng, min(size, lit - start))
            if light.ceiling is not None:
                np.minimum(pattern, light.ceiling.astype(np.int16), out=pattern)
            found.append(_one_block(pattern, np.ones(len(pattern), np.int64)))
            pending += len(pattern)
            if pending > 64 * size + len(found[0].pattern):
                found, pending = [_pooled(found)], 0
        return _pooled(found)

    empty = np.array([shots - lit] if shots > lit else [], np.int64)
    found = [_one_block(np.zeros((len(empty), light.modes), np.int16), empty)]
    if lit:
        found += in_threads(sample, -(-lit // size)) if threaded else [sample(slice(None))]
    return _pooled(found)


def _lit_shots(
    parts: list[DisplacedLight], dark: Floats, hazards: Floats, rng: np.random.Generator, shots: int
) -> Patterns:
    """Shots in which a Schmidt mode or the dark counts gave something."""
    pattern = np.zeros((shots, len(dark)), np.int16)
    first = first_to_fire(rng, hazards, shots)
    stream = rng.bit_generator.random_raw(4)
    for index in np.flatnonzero(hazards):
        also = (first < index) & (rng.random(shots) < -np.expm1(-hazards[index]))
        rows = np.flatnonzero((first == index) | also)
        if index == len(parts):
            _add_dark_counts(dark, rng, pattern, rows)
        else:
            singles = parts[index].draw_singles(rng, len(rows))
            add_photons(parts[index], singles, stream, pattern, rows)
    return pattern


def _add_dark_counts(dark: Floats, rng: np.random.Generator, pattern: Patterns, rows: Ints) -> None:
    """At least one in each of `rows`: the first of a Poisson process, and those that follow it."""
    total = dark.sum()
    arrival = -np.log1p(rng.random(len(rows)) * np.expm1(-total))
    events = np.repeat(rows, 1 + rng.poisson(np.maximum(total - arrival, 0)))
    np.add.at(pattern, (events, rng.choice(len(dark), len(events), p=dark / total)), np.int16(1))


def _one_block(pattern: Patterns, multiplicity: Ints) -> Histograms:
    return Histograms(pattern, multiplicity, np.array([len(pattern)]))


def _pooled(found: list[Histograms]) -> Histograms:
    pattern, multiplicity, _ = Histograms.join(found)
    merged = _one_block(pattern, multiplicity).merged()
    # A copy lets go of the room that the repeats took.
    return _one_block(merged.pattern.copy(), merged.multiplicity.copy())

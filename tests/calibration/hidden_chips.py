"""Chips with random imperfections of X8's size, and their probes' shots."""

import numpy as np

from photonqrc.calibration.twin.probes import design_probes
from photonqrc.model.sampling import sample_counts
from photonqrc.spec.circuits import Batch
from photonqrc.spec.profile import load_profile


def hidden_chip(seed, modes=8, *, paired=True, mesh=True, clicks=False, levels=(0, 1), offsets=0.2):
    """r from 0.8 to 1.3 times the nominal one, and 8 to 20% of the light arriving."""
    rng = np.random.default_rng(seed)
    sources = modes // 2 if paired else modes

    def between(low, high, size):
        return rng.uniform(low, high, size).tolist()

    settings = {
        "name": "hidden",
        "driver": "simulator",
        "modes": modes,
        "sources": {
            "kind": "two-mode" if paired else "single-mode",
            "squeezing_levels": levels,
            "squeezing_scale": between(0.8, 1.3, sources),
            "schmidt_number": between(1.05, 1.35, sources),
        },
        "transmission": {"input": between(0.4, 0.55, modes), "output": between(0.2, 0.36, modes)},
        "detectors": {"dark_counts": between(0.002, 0.02, modes)}
        | ({"kind": "click"} if clicks else {"saturation": rng.integers(5, 8, modes).tolist()}),
    }
    if mesh:
        settings["mesh"] = {"phase_offsets": rng.normal(0, offsets, sources * (sources - 1))}
    return load_profile(settings)


def shots_of(chip, circuits, each, seed=0):
    index = np.arange(len(circuits))
    return sample_counts(chip, Batch(circuits, np.full(len(index), each), index, 0 * index, seed))


def probed(chip, shots=10_000_000, seed=0):
    """The counts and circuits of a calibration, with no run on disk."""
    circuits = design_probes(chip)
    return shots_of(chip, circuits, shots // len(circuits), seed), circuits

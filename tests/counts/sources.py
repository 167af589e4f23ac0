"""Counts to test on, and features worked out the slow way."""

from dataclasses import dataclass

import numpy as np

from photonqrc.counts.features import feature_modes
from photonqrc.counts.table import Counts


def products(shots, order):
    """(…, shot, feature)"""
    subsets = feature_modes(shots.shape[-1], order)
    return np.stack([shots[..., subset].prod(-1, dtype=float) for subset in subsets], -1)


def block(circuit, pattern, multiplicity=None, n_circuits=None):
    ordered = multiplicity is None
    return Counts(
        np.array(pattern, np.int16),
        np.ones(len(pattern), np.int64) if ordered else np.array(multiplicity, np.int64),
        np.array([0, len(pattern)]),
        np.array([circuit]),
        np.array([ordered]),
        n_circuits or circuit + 1,
    )


def histograms(patterns, multiplicity):
    """An input for each row of `multiplicity`, all with the same patterns."""
    inputs, rows = np.shape(multiplicity)
    return Counts(
        np.tile(np.array(patterns, np.int16), (inputs, 1)),
        np.array(multiplicity, np.int64).ravel(),
        np.arange(inputs + 1) * rows,
        np.arange(inputs),
        np.zeros(inputs, bool),
        inputs,
    )


def scattered(shots):
    """Each input's shots in four blocks, two of them histograms, among other inputs' blocks."""
    blocks = []
    for k, part in enumerate(np.array_split(shots, 4, axis=1)):
        for circuit, rows in enumerate(part):
            content = np.unique(rows, axis=0, return_counts=True) if k % 2 else [rows]
            blocks.append(block(circuit, *content, n_circuits=len(shots)))
    return blocks


@dataclass
class Batched:
    """A source that hands its blocks out `size` at a time."""

    blocks: list
    size: int

    def __getattr__(self, name):
        return getattr(Counts.join(self.blocks), name)

    def batches(self):
        for start in range(0, len(self.blocks), self.size):
            yield Counts.join(self.blocks[start : start + self.size])

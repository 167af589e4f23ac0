"""The features that processing and delay capacity regress on."""

import numpy as np

from photonqrc.analysis.capacity.polynomials import span_of
from photonqrc.analysis.inputs import InputChoice
from photonqrc.analysis.readout.least_squares import EPSILON
from photonqrc.arrays import Floats, Ints
from photonqrc.counts.subsets import Subset
from photonqrc.errors import LimitError
from photonqrc.feature_sets.base import FeatureSet
from photonqrc.run import Run

MAX_INPUTS = 20_000
#: The most features, and the most polynomials.
MAX_TERMS = 3_000


def sample_features(
    run: Run, chosen: InputChoice, inputs: Ints, features: FeatureSet, seed: int
) -> Floats:
    """(input, feature)"""
    if len(features) > MAX_TERMS:
        raise LimitError(
            f"This capacity of {len(features):,} features is past the limit of {MAX_TERMS:,}. "
            "Lower n_features or max_order."
        )
    if chosen.shots is None:
        return run.exact_of(inputs, features)
    return features.means(Subset(run.counts_of(inputs), chosen.shots, seed))


def whitened(features: Floats) -> Floats:
    """An orthonormal basis of the features' variation, without what is only rounding."""
    size = np.linalg.norm(features, axis=0)
    scaled = features[:, size > 0] / size[size > 0]
    return span_of(scaled - scaled.mean(axis=0), 1_000 * EPSILON * np.sqrt(features.shape[1]))

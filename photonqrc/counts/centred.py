"""The feature set of means with covariances."""

from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from photonqrc.arrays import Floats
from photonqrc.counts.features import Modes, count_features, feature_names, numbers_of
from photonqrc.errors import InputError


def means_and_covariances(moments: Floats, modes: int, shots: ArrayLike | None = None) -> Floats:
    """⟨n_i⟩, then ⟨n_i n_j⟩ − ⟨n_i⟩⟨n_j⟩ for i < j, over (input, feature).

    `moments` holds features to order 2 or more. Where they are estimates, `shots` (one number, or
    one per input) removes the bias of the covariances by the factor S / (S − 1).
    """
    features = np.array(moments[:, : count_features(modes, 2)], float)
    means, covariances = features[:, :modes], features[:, modes:]
    start = 0
    for mode in range(modes - 1):
        later = means[:, mode + 1 :]
        covariances[:, start : start + later.shape[1]] -= means[:, [mode]] * later
        start += later.shape[1]
    if shots is not None:
        each = np.reshape(shots, (-1, 1))
        if covariances.size and (each < 2).any():
            raise InputError(
                "A covariance needs two shots per input, and some inputs have only one. Use more "
                'shots, or the feature set "moments".'
            )
        covariances *= each / np.maximum(each - 1, 1)
    return features


def covariance_names(modes: Modes) -> tuple[str, ...]:
    """n0, n1, …, cov(n0,n1), cov(n0,n2), …."""
    pairs = (f"cov(n{i},n{j})" for i, j in combinations(numbers_of(modes), 2))
    return (*feature_names(modes, 1), *pairs)

"""The reservoir's classical counterpart: the extreme learning machine of arXiv:1908.01364."""

import numpy as np
from numpy.typing import ArrayLike

from photonqrc.arrays import Floats
from photonqrc.errors import InputError
from photonqrc.model.encodings.projection import varying_columns
from photonqrc.seeds import stream


class ExtremeLearningMachine:
    """A random hidden layer, R = tanh(ρ (W_in x + b)) + noise, called on (input, column) arrays.

    Each column of x is mapped so that `train_inputs` span [−1, 1]. W_in is uniform on [−1, 1].
    The paper's has b = 0, which makes every feature an odd function; with `bias`, b is drawn like
    W_in. The noise is uniform on ±`noise` and drawn anew at each call. For one seed, a smaller
    machine's nodes are the first nodes of a larger one.

    >>> X = np.random.default_rng(0).random((200, 5))
    >>> qrc.ExtremeLearningMachine(X, n_features=31)(X[:10]).shape  # (input, feature)
    (10, 31)
    """

    def __init__(
        self,
        train_inputs: ArrayLike,
        n_features: int,
        *,
        rho: float = 1.0,
        noise: float = 0.0,
        bias: bool = False,
        seed: int = 0,
    ) -> None:
        inputs = _table(train_inputs)
        if n_features < 1 or not 0 < rho < np.inf or not 0 <= noise < np.inf:
            raise InputError(
                f"n_features = {n_features} and rho = {rho} must be above 0, "
                f"and noise = {noise} at least 0."
            )
        low, high = inputs.min(axis=0), inputs.max(axis=0)
        self._center = (low + high) / 2
        self._half_range = np.where(varying_columns(inputs), (high - low) / 2, np.inf)
        self.input_matrix = stream(seed, "elm matrix").uniform(-1, 1, (n_features, len(low)))
        self.bias = stream(seed, "elm bias").uniform(-1, 1, n_features) * bias
        self.rho = rho
        self.noise = noise
        self._noise_source = stream(seed, "elm noise")

    def __call__(self, inputs: ArrayLike) -> Floats:
        """One execution: the hidden layer over (input, feature)."""
        table = _table(inputs)
        if table.shape[1] != len(self._center):
            raise InputError(
                f"The inputs have {table.shape[1]} columns, but the training inputs had "
                f"{len(self._center)}."
            )
        normalised = (table - self._center) / self._half_range
        hidden: Floats = np.tanh(self.rho * (normalised @ self.input_matrix.T + self.bias))
        if self.noise:
            hidden += self._noise_source.uniform(-self.noise, self.noise, hidden.shape)
        return hidden


def _table(inputs: ArrayLike) -> Floats:
    table = np.asarray(inputs, float)
    if table.ndim != 2 or not table.size or not np.isfinite(table).all():
        raise InputError(
            f"Inputs of shape {table.shape} must be finite numbers over (input, column), "
            "with at least one of each."
        )
    return table

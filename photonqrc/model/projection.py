"""The input matrix and scaling that take any number of columns to a chip's drives."""

from typing import NamedTuple

import numpy as np

from photonqrc.arrays import Floats
from photonqrc.errors import InputError

Range = tuple[float, float]


class Projection(NamedTuple):
    """drive = (input_matrix @ ((x − center) / scale) − low) / (high − low)."""

    center: Floats
    scale: Floats
    input_matrix: Floats
    low: Floats
    high: Floats


def one_to_one(rows: Floats, limits: Range | None) -> Projection:
    """Each column is a drive, over `limits` or else over its own range in `rows`."""
    columns = rows.shape[1]
    if limits is None:
        _require_variation(rows)
        low, high = rows.min(axis=0), rows.max(axis=0)
        # A column that never changes sits in the middle of its drive.
        margin = np.where(low == high, np.maximum(abs(low), 1), 0)
        low, high = low - margin, high + margin
    else:
        low, high = np.full(columns, limits[0], float), np.full(columns, limits[1], float)
    return Projection(np.zeros(columns), np.ones(columns), np.eye(columns), low, high)


def principal(
    rows: Floats, drives: int, limits: Range | None, rng: np.random.Generator
) -> Projection:
    """Principal components of the standardised rows, then their negatives, then random mixtures.

    Each drive spans what `rows` reach or, given `limits`, all that any input within them can reach.
    """
    _require_variation(rows)
    center = rows.mean(axis=0)
    scale = np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1.0)
    standard = (rows - center) / scale
    components = _components(standard)[:drives]
    mixtures = rng.normal(size=(drives, len(components))) @ components
    mixtures /= np.linalg.norm(mixtures, axis=1, keepdims=True)
    matrix = np.concatenate([components, -components, mixtures])[:drives]
    if limits is None:
        reached = standard @ matrix.T
        return Projection(center, scale, matrix, reached.min(axis=0), reached.max(axis=0))
    ends = np.array([matrix * (end - center) / scale for end in limits])
    low, high = ends.min(axis=0).sum(axis=1), ends.max(axis=0).sum(axis=1)
    return Projection(center, scale, matrix, low, high)


def _components(standard: Floats) -> Floats:
    _, strengths, directions = np.linalg.svd(standard, full_matrices=False)
    directions = directions[strengths > 1e-8 * strengths[0]]
    # LAPACK leaves each sign open. Fix it on the first sizeable entry: the largest may be a tie.
    sizes = abs(directions)
    anchors = (sizes > 0.5 * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    signs = np.sign(directions[np.arange(len(directions)), anchors])
    return np.asarray(directions * signs[:, None])


def _require_variation(rows: Floats) -> None:
    if len(rows) == 0 or not np.ptp(rows, axis=0).any():
        raise InputError(
            "The scaling of the inputs cannot be learnt: no two training rows differ (n_samples = "
            f"{len(rows)}). Give more rows, or set encoding.range with a column for each source."
        )

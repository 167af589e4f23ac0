"""The input matrix and scaling that take any number of columns to a chip's drives."""

from collections.abc import Iterator
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np

from photonqrc.arrays import Bools, Floats
from photonqrc.errors import InputError

Range = tuple[float, float]
Scaling = Literal["auto", "standard", "shared"]
#: Values that differ by no more than this share of their size differ only by rounding.
ROUNDING = 8 * float(np.finfo(np.float64).eps)
#: The bounds of `share_a_unit`: on the columns, on Geary's ratio, and on neighbours' spreads.
FEWEST_CHANNELS, ROUGHEST, STEEPEST = 16, 0.85, 3.0
FEWEST_COMPONENTS = 12
_BLOCK_ROWS = 4096


class Projection(NamedTuple):
    """drive = (input_matrix @ ((x − center) / scale) − low) / (high − low).

    A column of zeros in `input_matrix` marks an input that stayed at `center` in training.
    """

    center: Floats
    scale: Floats
    input_matrix: Floats
    low: Floats
    high: Floats


def varying_columns(rows: Floats) -> Bools:
    low, high = rows.min(axis=0), rows.max(axis=0)
    return np.asarray(high - low > ROUNDING * np.maximum(-low, high))


def one_to_one(rows: Floats, limits: Range | None, scaling: Scaling) -> Projection:
    """Each column is a drive, over `limits`, or else over its own or the shared range in `rows`."""
    columns = rows.shape[1]
    if limits is not None:
        low, high = np.full(columns, limits[0], float), np.full(columns, limits[1], float)
        return Projection(np.zeros(columns), np.ones(columns), np.eye(columns), low, high)
    varies = _require_variation(rows)
    low, high = rows.min(axis=0), rows.max(axis=0)
    if scaling == "shared":
        low, high = low[varies].min(), high[varies].max()
    # The drive of a constant column stays in the middle of its range.
    low, high = np.where(varies, low, -1), np.where(varies, high, 1)
    center = np.where(varies, 0, rows[0])
    return Projection(center, np.ones(columns), np.diag(varies.astype(float)), low, high)


def principal(
    rows: Floats,
    drives: int,
    limits: Range | None,
    scaling: Scaling,
    window: int,
    rng: np.random.Generator,
    share: float = 1.0,
) -> Projection:
    """Principal components of the scaled rows, then their negatives, then random mixtures.

    Each drive spans what `rows` reach or, given `limits`, all that any input within them can reach.
    That makes a weak component as loud as a strong one. So past the first `FEWEST_COMPONENTS`, only
    those are taken that make up this `share` of the variance.
    """
    varies = _require_variation(rows)
    center = np.where(varies, rows.mean(axis=0), rows[0])
    spread = np.sqrt(
        sum(((block - center) ** 2).sum(axis=0) for block in _blocks(rows)) / len(rows)
    )
    scale = np.where(varies, _column_scales(rows, spread * varies, scaling, window), 1.0)

    def scaled() -> Iterator[Floats]:
        return ((block - center) / scale * varies for block in _blocks(rows))

    components = _components(scaled(), share)[:drives] * varies
    mixtures = rng.normal(size=(drives, len(components))) @ components
    mixtures /= np.linalg.norm(mixtures, axis=1, keepdims=True)
    matrix = np.concatenate([components, -components, mixtures])[:drives]
    # Where columns are varied one at a time, the leading components can miss a column altogether.
    missed = varies & (abs(matrix).max(axis=0) < 1e-12)
    matrix[:, missed] = rng.normal(size=(drives, missed.sum())) / np.sqrt(len(varies))
    if limits is None:
        reached = np.vstack([_ends(block @ matrix.T) for block in scaled()])
        return Projection(center, scale, matrix, *_ends(reached))
    return Projection(center, scale, matrix, *reach_within(limits, center, scale, matrix))


def reach_within(
    limits: Range, center: Floats, scale: Floats, matrix: Floats
) -> tuple[Floats, Floats]:
    """The least and the most of each projection, over all inputs within `limits`."""
    ends = np.array([matrix * (end - center) / scale for end in limits])
    return ends.min(axis=0).sum(axis=1), ends.max(axis=0).sum(axis=1)


def share_a_unit(rows: Floats) -> bool:
    """Whether the columns are plainly pixels, channels or time steps, in their order.

    Where in doubt the answer is no, since one scale for mixed units loses whole columns.
    """
    rows = rows[:, varying_columns(rows)]
    if rows.shape[1] < FEWEST_CHANNELS or _flags(rows).any():
        return False
    # Geary's ratio is 1 where neighbours move together no more than distant columns do.
    moves = rows - rows.mean(axis=0)
    if np.mean(np.diff(moves) ** 2) > ROUGHEST * 2 * moves.var(axis=1, ddof=1).mean():
        return False
    # A change of unit shows as a step in spread or in level. An image's black edge is no such step.
    black = rows == rows.min()
    lit = rows[:, (black.mean(axis=0) <= 0.5) | (black.any(axis=0).mean() <= 0.5)]
    low, high = _ends(lit)
    steep = abs(np.diff(np.log(lit.std(axis=0)))) > np.log(STEEPEST)
    apart = (low[1:] > high[:-1]) | (high[1:] < low[:-1])
    return lit.size > 0 and not (steep | apart).any()


def _flags(rows: Floats) -> Bools:
    """Columns of two values. A pixel that is lit in a stray row or two is none."""
    low, high = (rows == _ends(rows)[:, None]).sum(axis=1)
    return np.asarray((low + high == len(rows)) & (np.minimum(low, high) > 2 + len(rows) / 200))


def _column_scales(rows: Floats, spread: Floats, scaling: Scaling, window: int) -> Floats:
    """What each column is divided by: the widest spread among the columns that share its unit.

    Standardising makes a dark pixel as loud as a bright one, so the leading components hold noise.
    """
    if scaling == "standard":
        return spread
    signals = spread.reshape(window, -1).max(axis=0)
    if scaling == "shared" or share_a_unit(thinned(rows)[:, -len(signals) :]):
        return np.full_like(spread, spread.max())
    return np.tile(signals, window)


def thinned(rows: Floats, most: int = _BLOCK_ROWS) -> Floats:
    """Evenly spaced rows, enough to judge them all by."""
    return rows[:: len(rows) // most + 1]


def _blocks(rows: Floats) -> list[Floats]:
    """The windows of a series overlap in memory, so they are never copied all at once."""
    return np.array_split(rows, len(rows) // max(_BLOCK_ROWS, 4 * rows.shape[1]) + 1)


def _ends(values: Floats) -> Floats:
    return np.array([values.min(axis=0), values.max(axis=0)])


def _components(blocks: Iterator[Floats], share: float) -> Floats:
    # The R of a QR has the same components as the rows that it stands for.
    rows = reduce(lambda done, block: np.vstack([np.linalg.qr(done, mode="r"), block]), blocks)
    _, strengths, directions = np.linalg.svd(rows, full_matrices=False)
    variance = np.cumsum(strengths**2)
    leading = max(FEWEST_COMPONENTS, 1 + np.count_nonzero(variance < share * variance[-1]))
    directions = directions[strengths > 1e-8 * strengths[0]][: leading if share < 1 else None]
    # LAPACK leaves each sign open. Fix it on the first sizeable entry: the largest may be a tie.
    sizes = abs(directions)
    anchors = (sizes > 0.5 * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    signs = np.sign(directions[np.arange(len(directions)), anchors])
    return np.asarray(directions * signs[:, None])


def _require_variation(rows: Floats) -> Bools:
    if len(rows) == 0 or not (varies := varying_columns(rows)).any():
        raise InputError(
            "The scaling of the inputs cannot be learnt: no two training rows differ (n_samples = "
            f"{len(rows)}). Give more rows, or set encoding.range with a column for each source."
        )
    return varies

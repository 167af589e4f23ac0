"""Features and their uncertainties, from counts."""

import numpy as np
import xarray as xr

from photonqrc.arrays import Bools, Floats, Ints
from photonqrc.compiled import in_threads, kernel
from photonqrc.counts.features import count_features, feature_steps, resolve_order
from photonqrc.counts.labelled import label_tables
from photonqrc.counts.screened import screened, trusted
from photonqrc.counts.subsets import Subset
from photonqrc.counts.sums import expand, expansion_room, feature_sums
from photonqrc.counts.table import BlockSource, mode_numbers, shots_by_circuit
from photonqrc.errors import InputError, LimitError

MAX_TABLE_VALUES = 250_000_000
UNSEEN_EVENTS = 2.0
RESOLVED_SIGMAS = 3.0
VALUES_WORTH_ONE_THREAD = 50_000


def estimate(
    counts: BlockSource,
    max_order: int | None = None,
    *,
    shots: int | None = None,
    seed: int = 0,
    screen: bool = True,
) -> xr.Dataset:
    """Features from all shots, or from a seeded subset of `shots` per input.

    With x the product of a feature's counts in each of an input's S shots, the result holds, over
    (input, feature):

    - `mean`: Σx / S.
    - `stderr`: √(s²/S + 2d²/S²). s² is the sample variance. The second term allows for two events
      that went unseen, each d away from the mean, so that the error is not 0 without events.
    - `events`: the number of shots with x > 0.
    - `resolved`: whether the mean is at least three standard errors.

    `shots` over (input) is S. An input with no shots has NaN for `mean` and `stderr`.

    Shots that the others make impossible are left out with a warning, unless `screen` is false.
    The attribute `shots_set_aside` counts them, and `set_aside` names them.

    >>> features = qrc.estimate(qrc.Counts.from_shots([[1, 0], [2, 1], [0, 0], [1, 0]]))
    >>> features["feature"].values.tolist(), features["mean"].values.tolist()
    (['n0', 'n1', 'n0*n1'], [[1.0, 0.25, 0.5]])
    """
    if not hasattr(counts, "batches"):
        raise InputError(
            f"estimate takes Counts, not {type(counts).__name__}. For an array of shots, call "
            "Counts.from_shots first; for a stored run, use run.features()."
        )
    order = resolve_order(counts.modes, max_order)
    features = _table_width(counts, order)
    kept = screened(counts) if screen else trusted(counts)
    source = kept if shots is None else Subset(kept, shots, seed)
    used = shots_by_circuit(source)
    sums = feature_sums(source, order)
    resolved = np.zeros(sums.total.shape, bool)
    steps = feature_steps(source.modes, order)

    def finish(inputs: slice) -> None:
        tables = sums.total[inputs], sums.squares[inputs], resolved[inputs]
        sizes = np.empty((1, source.modes))
        _sums_to_estimates(*tables, used[inputs], steps, sizes, *expansion_room(features))

    in_threads(finish, len(used), 1 + VALUES_WORTH_ONE_THREAD // features)
    tables = {"mean": sums.total, "stderr": sums.squares, "events": sums.events}
    tables |= {"resolved": resolved, "shots": used}
    result = label_tables(tables, mode_numbers(counts), order)
    result.attrs = kept.set_aside.attrs
    return result


def feature_means(counts: BlockSource, order: int) -> Floats:
    """The `mean` of `estimate`, without the time that its errors and labels take."""
    _table_width(counts, order)
    kept = screened(counts)
    used = shots_by_circuit(kept)
    means = feature_sums(kept, order).total
    means /= np.where(used, used, np.nan)[:, None]
    return means


def _table_width(counts: BlockSource, order: int) -> int:
    features = count_features(counts.modes, order)
    if counts.n_circuits * features > MAX_TABLE_VALUES:
        raise LimitError(
            f"{counts.n_circuits:,} inputs with {features:,} features each give more than the "
            f"limit of {MAX_TABLE_VALUES:,} values. Lower max_order."
        )
    return features


@kernel
def _sums_to_estimates(
    total: Floats,
    squares: Floats,
    resolved: Bools,
    shots: Ints,
    steps: Ints,
    mode_size: Floats,
    index: Ints,
    product: Floats,
    growing: Ints,
) -> None:
    """Turn `total` into the mean and `squares` into the standard error, in place.

    An unseen event is taken to be as large as a typical one, Σx²/Σx, and no smaller than the
    product of the typical counts of its modes, which are known long before it is first seen.
    """
    for row in range(len(shots)):
        n = shots[row]
        for mode in range(mode_size.shape[1]):
            seen = total[row, mode] > 0
            mode_size[0, mode] = squares[row, mode] / total[row, mode] if seen else 1.0
        for entry in range(1, expand(mode_size, 0, steps, index, product, growing)):
            feature, size = index[entry], product[entry]
            sum_x, sum_xx = total[row, feature], squares[row, feature]
            if sum_xx > size * sum_x:
                size = sum_xx / sum_x
            mean = sum_x / n
            scatter = sum_xx - sum_x * mean
            scatter = scatter * n / (n - 1) if n > 1 and scatter > 0 else 0.0
            unseen = size - sum_x / (n + UNSEEN_EVENTS)
            unseen = unseen if unseen > 1 else 1.0
            stderr = np.sqrt(scatter + UNSEEN_EVENTS * unseen * unseen) / n if n else np.nan
            total[row, feature], squares[row, feature] = mean, stderr
            resolved[row, feature] = mean >= RESOLVED_SIGMAS * stderr

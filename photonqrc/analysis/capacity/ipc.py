"""Information processing capacity (Dambre et al., Sci. Rep. 2, 514), by degree."""

from collections.abc import Iterator
from math import comb

import numpy as np
import xarray as xr

from photonqrc.analysis.capacity.drift import drifts, power_spectra
from photonqrc.analysis.capacity.past_inputs import (
    Reach,
    innovations,
    input_notes,
    sample_past,
    standardised,
)
from photonqrc.analysis.capacity.polynomials import (
    count_polynomials,
    orthonormal_polynomials,
    uniform_columns,
)
from photonqrc.analysis.capacity.sample import MAX_INPUTS, MAX_TERMS, sample_features, whitened
from photonqrc.analysis.inputs import choose_inputs, distinct_sample
from photonqrc.arguments import whole_number
from photonqrc.arrays import Floats, Ints
from photonqrc.errors import InputError, LimitError
from photonqrc.feature_sets.choice import FeaturesLike
from photonqrc.model.encodings.choice import stored_encoding
from photonqrc.run import RunLike, open_run
from photonqrc.wording import counted

MAX_DEGREE = 50
DEFAULT_DEGREE, DEFAULT_POLYNOMIALS = 10, 500
#: The defaults for a series, which have room for all pairs among 40 steps.
SERIES_DEGREE, SERIES_POLYNOMIALS = 5, 1_400
#: Inputs for each feature and polynomial. With fewer, chance is most of what a fit explains.
INPUTS_PER_TERM = 2
THRESHOLD_SIGMAS = 3
#: The most that leaving an input out may magnify the variance of its residual, on average.
MAX_INFLATION = 10


def processing_capacity(
    run: RunLike,
    *,
    shots: int | None = None,
    exact: bool = False,
    n_features: int | None = None,
    max_order: int | None = None,
    features: FeaturesLike = "moments",
    max_degree: int | None = None,
    max_delay: int | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Σ R² of a linear readout over orthogonal polynomials of the inputs, less what chance gives.

    `capacity` is the total, which cannot pass the features' `rank`. Over `degree` are `by_degree`,
    the number of `polynomials`, and the `threshold` below which a degree counts as 0. By default,
    degrees go as high as the number of inputs supports; what lies above is left out of the total.
    So are orders of features that the inputs do not support, counted in `features_left_out`.

    Columns that are not uniform are replaced by their ranks, and counted in `columns_ranked`.
    Polynomials are made orthogonal over the inputs at hand, so columns may depend on each other.

    The columns of a series are its past inputs up to `max_delay`, and none that its circuits never
    held. The result then has what `processing_over_delays` adds.

    `shots`, `exact`, `n_features`, `max_order` and `seed` choose the features as in `train`. Five
    mean counts hold five functions of the inputs:

    >>> X = np.random.default_rng(0).random((200, 5))
    >>> run = qrc.Reservoir("sim5", seed=1).run(X, X.sum(axis=1), shots=10_000)
    >>> result = qrc.processing_capacity(run, exact=True, max_order=1, max_degree=2)
    >>> round(result["capacity"].item())
    5
    """
    run = open_run(run)
    if not run.examples.columns or stored_encoding(run.setup).takes_states:
        held = "kinds of state as its inputs" if run.examples.columns else "no input values"
        raise InputError(
            f"Processing capacity is built on polynomials of the inputs, but {run.name} holds "
            f"{held}. Use resolvable capacity, which needs only the shots."
        )
    chosen = choose_inputs(run, shots, exact)
    if (series := run.examples.series) is not None:
        reach = Reach.of(run)
        if reach.is_closed and max_delay is not None:
            # No older input reached the circuit, though a smooth series would seem to show them.
            max_delay = min(whole_number("max_delay", max_delay, least=0), reach.window - 1)
        inputs, past, tally = sample_past(run, chosen, max_delay, reach.delays, seed)
        values = past.reshape(len(past), -1)
        if not reach.is_closed and drifts(power_spectra(standardised(past[:, 0]))).any():
            raise InputError(
                f"The inputs of {run.name} drift so slowly that their polynomials would fit any "
                "drift of the set-up by chance. Use a longer series, or independent inputs."
            )
    elif max_delay is None:
        inputs, tally = distinct_sample(run.setup, chosen, MAX_INPUTS, seed)
        values = run.examples.inputs[inputs]
    else:
        raise InputError(
            f"max_delay is for a series, and {run.name} does not hold one. Leave it out."
        )
    most = min(MAX_TERMS, len(inputs) // INPUTS_PER_TERM - values.shape[1])
    used, left_out = run.feature_chooser.within(features, max_order, n_features, most)
    table = sample_features(run, chosen, inputs, used, seed)
    if series is None:
        result = processing_of_features(table, values, max_degree)
    else:
        result = processing_over_delays(table, past, reach.direct, max_degree)
        notes = input_notes(series.values, bool(result["inputs_correlated"]))
        result = result.assign(window=reach.window).assign_attrs(notes="\n".join(notes))
    result.attrs |= run.account(exact) | used.account(table)
    return result.assign(tally | {"n_features": len(used), "features_left_out": left_out})


def processing_over_delays(
    features: Floats, past: Floats, direct: int, max_degree: int | None = None
) -> xr.Dataset:
    """`processing_of_features` for past inputs over (input, delay, signal), the newest first.

    Without `max_degree`, a higher degree covers fewer `delays`, as in Dambre et al. `from_window`
    is the part in polynomials of the first `direct` delays alone, and `from_optics` is the rest.
    """
    past = past[:, :, np.ptp(past, axis=0).all(axis=0)]
    rows, delays, signals = past.shape
    values, basis = past.reshape(rows, -1), whitened(features)
    if max_degree is None:
        covered = _delays_by_degree(rows, delays, signals, basis.shape[1])
    else:
        covered = np.full(
            _highest_degree(rows, values.shape[1], basis.shape[1], max_degree), delays
        )
    result = processing_of_features(basis, values, max_degree, covered * signals)
    total = from_window = result["capacity"].item()
    covered = covered[: result.sizes["degree"]]
    if direct < delays:
        newest = processing_of_features(basis, values, None, np.minimum(covered, direct) * signals)
        from_window = min(total, newest["capacity"].item())
    return result.assign(
        delays=("degree", covered),
        from_window=from_window,
        from_optics=total - from_window,
        direct_steps=direct,
        inputs_correlated=innovations(values)[1],
    )


def _delays_by_degree(rows: int, delays: int, signals: int, rank: int) -> Ints:
    """All delays at degree 1. Each further degree takes up to two thirds of the room left."""
    covered, room = [delays], min(rows // INPUTS_PER_TERM - rank, rows // 3, SERIES_POLYNOMIALS)
    room -= delays * signals
    for degree in range(2, SERIES_DEGREE + 1):
        sizes = [comb(steps * signals + degree - 1, degree) for steps in range(1, covered[-1] + 1)]
        if not (fitting := [size for size in sizes if 3 * size <= 2 * room]):
            break
        covered.append(len(fitting))
        room -= fitting[-1]
    return np.array(covered)


def processing_of_features(
    features: Floats, inputs: Floats, max_degree: int | None = None, columns: Ints | None = None
) -> xr.Dataset:
    """`processing_capacity` of features over (input, feature), for inputs over (input, column).

    `columns` over (degree) sets the degrees, and limits each to that many of the first columns.

    Let the K whitened features have the variance u left in each direction that D polynomials do
    not span. If C of them are polynomials and the rest unrelated, that rest is spread over the
    n − C other directions, where n + 1 is the number of inputs. So u = (K − C) / (n − C), and
    C = (K − n u) / (1 − u). Without this step, Σ R² would gain about K D / n by chance.
    """
    inputs = inputs[:, np.ptp(inputs, axis=0) > 0]
    if not inputs.size:
        raise InputError("Processing capacity needs inputs that differ, and these are all equal.")
    uniform, ranked = uniform_columns(inputs)
    basis = whitened(features)
    rows, rank = basis.shape
    # This also refuses inputs that are too few for degree 1.
    degrees = _highest_degree(rows, inputs.shape[1], rank, max_degree)
    columns = np.full(degrees, inputs.shape[1]) if columns is None else columns
    fits = list(_fits_by_degree(basis, uniform, columns))
    if len(fits) < (max_degree or 1):
        fix = "Lower max_degree, or acquire" if fits else "Acquire"
        raise InputError(
            f"A few of the {rows:,} inputs dominate the polynomials of degree {len(fits) + 1}, "
            f"so a fit cannot be distinguished from chance. {fix} independent, uniform inputs."
        )
    polynomials, variance = map(np.array, zip(*fits, strict=True))
    up_to_degree = (rank - (rows - 1) * variance) / (1 - variance)
    gains = np.diff(up_to_degree, prepend=0)
    unexplained = np.maximum(rank - up_to_degree, 0)
    chance = np.sqrt(2 * unexplained * polynomials) / (rows - 1 - polynomials.cumsum())
    threshold = THRESHOLD_SIGMAS * chance
    totals = np.minimum(np.where(gains > threshold, gains, 0).cumsum(), rank)
    return xr.Dataset(
        {
            "capacity": totals[-1],
            "rank": rank,
            "columns_ranked": ranked.sum(),
            "by_degree": ("degree", np.diff(totals, prepend=0)),
            "polynomials": ("degree", polynomials),
            "threshold": ("degree", threshold),
        },
        {"degree": np.arange(1, len(fits) + 1)},
    )


def _fits_by_degree(basis: Floats, inputs: Floats, columns: Ints) -> Iterator[tuple[int, float]]:
    """Each degree's number of polynomials and the u left after it, while u can be estimated.

    An input's value times its leave-one-out residual is unbiased for its noise variance, even
    though bright and dim inputs differ in noise. The squared residual is not.
    """
    residual, freedom = basis, np.full(len(inputs), 1 - 1 / len(inputs))
    for block in orthonormal_polynomials(inputs, columns):
        residual = residual - block @ (block.T @ residual)
        freedom -= np.square(block).sum(axis=1)
        if freedom.min() <= 0 or np.mean(1 / freedom) > MAX_INFLATION:
            return
        yield block.shape[1], float(np.mean((basis * residual).sum(axis=1) / freedom))


def _highest_degree(rows: int, columns: int, rank: int, asked: int | None) -> int:
    asked = None if asked is None else whole_number("max_degree", asked)
    room = rows // INPUTS_PER_TERM - rank
    fitting = min(room, rows // 3, DEFAULT_POLYNOMIALS)
    degrees = range(1, DEFAULT_DEGREE + 1)
    degree = asked or max(1, sum(count_polynomials(columns, d) <= fitting for d in degrees))
    if degree > MAX_DEGREE or (terms := count_polynomials(columns, degree)) > MAX_TERMS:
        raise LimitError(
            f"Degree {degree} in {columns:,} columns is past the limit of degree {MAX_DEGREE} and "
            f"{MAX_TERMS:,} polynomials. Lower max_degree, or use fewer columns or delays."
        )
    fewest = INPUTS_PER_TERM * (1 + count_polynomials(columns, 1))
    if terms > room and rows < fewest:  # No lower degree and no fewer features would do.
        raise InputError(
            f"Processing capacity of {counted(columns, 'input column')} needs at least {fewest:,} "
            f"distinct inputs, and has {rows:,}. Acquire more inputs."
        )
    if terms > room:
        lower = "max_degree or n_features" if degree > 1 else "n_features"
        raise InputError(
            f"Processing capacity of {counted(rank, 'feature')} up to degree {degree} "
            f"({counted(terms, 'polynomial')}) needs {INPUTS_PER_TERM * (rank + terms):,} distinct "
            f"inputs to be distinguished from chance, and there are {rows:,}. Acquire more inputs, "
            f"or lower {lower}."
        )
    return degree
